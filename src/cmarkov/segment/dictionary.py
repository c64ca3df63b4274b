"""The user's words, and files of them in jieba's format."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

from cmarkov._native.segment import KEEP, MAX_WORD, NAT
from cmarkov.segment.characters import HAN_PATTERN as _HAN
from cmarkov.segment.textfile import Source, name_of, read_lines

_NUMBER = r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_TAG = r"[A-Za-z][A-Za-z0-9_-]*"
# Nearly every line is like this, and needs none of the checks in _parse.
_USUAL_LINE = rf"({_HAN}{{1,{MAX_WORD}}})(?:[ \t]([0-9]{{1,15}}))?(?:[ \t]([a-z]+))?"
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


def checked_entry(word: object, frequency: object = None, tag: object = None) -> Entry:
    """An entry that the decoder can hold."""
    if not isinstance(word, str) or not word.strip():
        raise ValueError(f"a word must be a string with more than spaces, not {word!r:.40}")
    word = _trim(word) or word.strip()
    if len(word) > MAX_WORD or len(word.splitlines()) > 1:
        raise ValueError(f"{word[:20]!r}... must be one line of at most {MAX_WORD} characters")
    if not (tag is None or isinstance(tag, str)):
        raise ValueError(f"the tag of {word!r} must be a string, not {tag!r:.40}")
    if frequency is None:
        return Entry(word, None, tag)
    if not isinstance(frequency, Real) or not (frequency >= 0 and frequency < 1e300):  # type: ignore[operator]
        raise ValueError(
            f"the frequency of {word!r} must be a number, 0 or more, not {frequency!r:.40}"
        )
    return Entry(word, float(frequency), tag)


def _trim(text: str) -> str:
    return text.strip().strip(_PADDING).strip()


@lru_cache(1 << 12)
def decoder_value(frequency: float | None) -> int:
    """What `Decoder.set_word` takes for a word of this frequency."""
    if frequency is None:
        return KEEP
    return round(NAT * (3 + math.log1p(frequency) / 2)) if frequency else -1


def is_proper_noun(tag: str | None) -> bool:
    """Whether this tag marks a name in the PKU, jieba, Penn or Universal Dependencies sets."""
    return tag is not None and tag.startswith(("nr", "ns", "nt", "nz", "NR", "NNP", "PROPN"))


def read_dictionary(source: Source, encoding: str = "utf-8") -> Iterator[Entry]:
    """The entries of a file whose lines are ``word [frequency] [tag]``."""
    is_usual = re.compile(_USUAL_LINE).fullmatch
    for number, line in read_lines(source, encoding):
        if usual := is_usual(line):
            word, frequency, tag = usual.groups()
            yield Entry(word, float(frequency) if frequency else None, tag)
        elif (line := _trim(line)) and not line.startswith("# "):
            try:
                yield _parse(line)
            except ValueError as error:
                raise ValueError(f"{name_of(source)}, line {number}: {error}") from None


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
