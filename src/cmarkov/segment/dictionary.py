"""The user's words, and files of them in jieba's format."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from numbers import Real
from typing import NamedTuple

from cmarkov._native.segment import KEEP, MAX_WORD, NAT
from cmarkov.segment.textfile import Source, name_of, read_lines

_NUMBER = r"[-+]?\d[\d.,]*(?:[eE][-+]?\d+)?"
_TAG = r"[A-Za-z][A-Za-z0-9_-]*"
# Nearly every line is like this, and needs none of the checks in _parse.
_USUAL_LINE = rf"([\u4e00-\u9fff]{{1,{MAX_WORD}}})(?:[ \t]([0-9]{{1,15}}))?(?:[ \t]([a-z]+))?"
# After a Latin word and no frequency, a longer field is more likely the phrase's last word.
_SHORT_TAG = r"[a-z]{1,2}|eng|nrt|nrfg"
_OTHER_SEPARATOR = r'[^\x00-\x7f]"?\s*[,;|，]\s*"?(?:\d+|[a-z]*)"?(?:[,;|，]|$)|^".*"$'

# What is left of the word when the fields come in another order, or there are more of them.
_TAG_BEFORE_FREQUENCY = r"[^\x00-\x7f]\s+[a-z]{1,4}$"
_FIELDS_AFTER_FREQUENCY = rf"[^\x00-\x7f]\s+{_NUMBER}\s"


class Entry(NamedTuple):
    """A dictionary word. See `Segmenter.add_word`."""

    word: str
    frequency: float | None = None
    tag: str | None = None


def checked_entry(word: object, frequency: object = None, tag: object = None) -> Entry:
    """An entry that the decoder can hold."""
    if not isinstance(word, str) or not word.strip():
        raise ValueError(f"a word must be a string with more than spaces, not {word!r:.40}")
    word = word.strip()
    if len(word) > MAX_WORD or len(word.splitlines()) > 1:
        raise ValueError(f"{word[:20]!r}... must be one line of at most {MAX_WORD} characters")
    if not (tag is None or isinstance(tag, str)):
        raise ValueError(f"the tag of {word!r} must be a string, not {tag!r:.40}")
    if frequency is None:
        return Entry(word, None, tag)
    if not isinstance(frequency, Real) or not (frequency >= 0 and frequency < 1e300):  # type: ignore[operator]
        raise ValueError(f"the frequency of {word!r} must be 0 or more, not {frequency!r:.40}")
    return Entry(word, float(frequency), tag)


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
        elif line := line.strip():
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
        if counted or not rest[0][-1].isascii() or re.fullmatch(_SHORT_TAG, last):
            word, tag = rest[0], last
            *rest, last = before
    if rest and re.fullmatch(_NUMBER, last):
        try:
            word, frequency = rest[0], float(last)
        except ValueError:
            raise ValueError(f"the frequency {last!r:.40} is not a plain number") from None
    entry = checked_entry(word, frequency, tag)
    if not word.isalpha():
        if re.search(_OTHER_SEPARATOR, word):
            raise ValueError("write word, frequency and tag with spaces or tabs between, unquoted")
        stray = _FIELDS_AFTER_FREQUENCY if frequency is None else _TAG_BEFORE_FREQUENCY
        if "\t" in word or (not (frequency is not None and tag) and re.search(stray, word)):
            raise ValueError(
                "the fields are word, frequency and a tag in Latin letters, in that order; "
                f"if {word!r:.40} is one word, give it both"
            )
    return entry
