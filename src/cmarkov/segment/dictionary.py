"""The user's words, and files of them in jieba's format."""

import re
from collections.abc import Iterator
from itertools import compress, count
from typing import Any, NamedTuple

from cmarkov._loaded import is_instance
from cmarkov._native.segment import MAX_WORD, REMOVED, Decoder
from cmarkov.segment.characters import HAN_PATTERN as _HAN
from cmarkov.segment.characters import characters
from cmarkov.segment.textfile import Source, name_of, read_whole_lines

_BATCH = 1 << 12
_NUMBER = r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_TAG = r"[A-Za-z][A-Za-z0-9_-]*"
# With no frequency before it, a last field of another shape is more likely part of the phrase.
_TAG_AFTER_LATIN = r"[a-z]{1,2}|eng|nrt|nrfg"
_TAG_AFTER_HAN = r"[a-z][a-z0-9_-]*|[A-Z][A-Z_-]+|[A-Z]g"
# Text copied from web pages brings invisible characters along.
_PADDING = " \t\u3000\xa0\x1a\u200b\u200e\u200f\u2060\ufeff"

# Signs that what was left as the word holds other fields.
_OTHER_SEPARATOR = (
    rf'(?:{_HAN}|[^\d\s](?=,\d+$))"?\s*[,;|，]\s*"?(?:\d+|[a-z]*)"?(?:[,;|，]|$)|^".*"$'
    rf"|{_HAN}[/:：=]\s*(?:\d+|[a-z]{{1,4}})$"
)
_STRAY_FIELD = rf"{_HAN}\s+(?:{_HAN}|{_NUMBER}(?:\s|%$)|[a-z]{{1,4}}$)|^{_NUMBER}\s+{_HAN}"
_LIST_OF_WORDS = rf"""{_HAN}['"]?\s*([,;|，；、]).*{_HAN}['"]?\s*\1"""


class Entry(NamedTuple):
    """A dictionary word. See `Segmenter.add_word`."""

    word: str
    frequency: float | None = None
    tag: str | None = None


# Entries as three lists, which are far quicker to make than an object for each.
Columns = tuple[list[str], list[float | None], list[str | None]]


def catch_up(by_word: dict[str, Entry], decoder: Decoder) -> dict[str, Entry]:
    """Brings the latest entry of each folded word up to date. Cutting never asks for them."""
    changes = decoder.settled_changes()
    for words, frequencies, tags in changes:
        last_places = dict(zip(words, count()))
        folded = characters().fold("\n".join(last_places)).split("\n")
        latest: dict[str, int] = {}
        for key, at in zip(folded, last_places.values(), strict=False):
            if at >= latest.get(key, 0):
                latest[key] = at
        for key, at in latest.items():
            if (frequency := frequencies[at]) == REMOVED:
                by_word.pop(key, None)
            else:
                frequency = None if frequency is None else float(frequency)
                by_word[key] = Entry(words[at], frequency, tags[at])
    del decoder.changes[: len(changes)]  # only now, so that Ctrl-C loses nothing
    return by_word


def as_columns(entries: list[Entry]) -> Iterator[Columns]:
    """The entries, a few thousand at a time."""
    for start in range(0, len(entries), _BATCH):
        words, frequencies, tags = zip(*entries[start : start + _BATCH], strict=True)
        yield list(words), list(frequencies), list(tags)


def checked_entry(word: object, frequency: Any = None, tag: object = None) -> Entry:
    """An entry that the decoder can hold."""
    if not (type(word) is str and word.isalpha() and len(word) <= MAX_WORD):  # most are
        word = _checked_word(word)
    if not (tag is None or isinstance(tag, str)):
        raise ValueError(f"the tag of {word!r} must be a string, not {tag!r:.40}")
    if frequency is None:
        return Entry(word, None, tag)
    is_real = isinstance(frequency, (int, float)) or is_instance(frequency, "numbers", "Real")
    if not (is_real and 0 <= frequency < 1e300):
        raise ValueError(
            f"the frequency of {word!r} must be a number, 0 or more, not {frequency!r:.40}"
        )
    return Entry(word, float(frequency), tag)


def _checked_word(word: object) -> str:
    if not isinstance(word, str) or not word.strip():
        raise ValueError(f"a word must be a string with more than spaces, not {word!r:.40}")
    word = _trim(word) or word.strip()
    if len(word) > MAX_WORD or len(word.splitlines()) > 1:
        raise ValueError(f"{word[:20]!r}... must be one line of at most {MAX_WORD} characters")
    return word


def _trim(text: str) -> str:
    return text.strip().strip(_PADDING).strip()


def is_proper_noun(tag: str | None) -> bool:
    """Whether this tag marks a name in the PKU, jieba, Penn or Universal Dependencies sets."""
    return tag is not None and tag.startswith(("nr", "ns", "nt", "nz", "NR", "NNP", "PROPN"))


def read_dictionary(source: Source, encoding: str = "utf-8") -> Iterator[Entry]:
    """The entries of a file whose lines are ``word [frequency] [tag]``."""
    for columns in read_columns(source, encoding):
        yield from map(Entry, *columns)


def read_columns(source: Source, encoding: str) -> Iterator[Columns]:
    """`read_dictionary`, for a block of the file at a time."""
    from cmarkov._native.segment_lines import split_usual_lines

    first_line = 1
    for text in read_whole_lines(source, encoding):
        columns: Columns = [], [], []
        words, frequencies, tags = columns
        unusual = split_usual_lines(text, *columns)
        for i in unusual:
            line = _trim(words[i].lstrip("\ufeff"))
            try:
                is_entry = line and not line.startswith("# ")
                words[i], frequencies[i], tags[i] = _parse(line) if is_entry else Entry("")
            except ValueError as error:
                raise ValueError(f"{name_of(source)}, line {first_line + i}: {error}") from None
        first_line += len(words)
        if unusual and not all(words):
            columns = (
                list(filter(None, words)),
                list(compress(frequencies, words)),
                list(compress(tags, words)),
            )
        yield columns


def _parse(line: str) -> Entry:
    word, frequency, tag = line, None, None
    *rest, last = word.rsplit(maxsplit=1)
    if rest and re.fullmatch(_TAG, last):
        before = rest[0].rsplit(maxsplit=1)
        counted = len(before) == 2 and re.fullmatch(_NUMBER, before[1])
        usual_tag = _TAG_AFTER_LATIN if rest[0][-1].isascii() else _TAG_AFTER_HAN
        if counted or line.endswith(f"\t{last}") or re.fullmatch(usual_tag, last):
            word, tag = rest[0], last
            *rest, last = before
    if rest and re.fullmatch(_NUMBER, last):
        try:
            word, frequency = rest[0], float(last)
        except ValueError:
            raise ValueError(f"the frequency {last!r:.40} is not a plain number") from None
    if not word.isalpha() and (problem := _misreading(word, frequency, tag)):
        raise ValueError(f"{problem}; if {word!r:.40} is one word, give it a frequency and a tag")
    return checked_entry(word, frequency, tag)


def _misreading(word: str, frequency: float | None, tag: str | None) -> str | None:
    """Why this is probably more than a word. As one, it would never match anything."""
    if frequency is not None and tag and "\t" not in word:
        return None
    if re.search(_OTHER_SEPARATOR, word):
        return "write word, frequency and tag with spaces or tabs between, unquoted"
    if "\t" in word or re.search(_STRAY_FIELD, word):
        return "the fields are word, frequency and a tag in Latin letters, for one word a line"
    if frequency is None and re.search(_LIST_OF_WORDS, word[:MAX_WORD]):
        return "write one word on each line"
    return None
