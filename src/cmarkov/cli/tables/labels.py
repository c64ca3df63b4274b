"""Reads a column of ids, states or symbols."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.chain.labels import MISSING, encode_labels
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.header import LOOKS_NUMERIC, fold
from cmarkov.cli.tables.table import MISSING_NUMBERS, Table

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))[.,]0{1,2}|-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}")
_EMPTY_FRACTION = re.compile(r"-?(0|[1-9][0-9]*)[.,]00?")
_INVISIBLE = {0xA0: " ", **dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])}
_ROUNDED = re.compile(r"[0-9][.,][0-9]{1,5}E\+(1[1-9]|[2-9][0-9])")
_SHEET_ERROR = re.compile(r"#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|N/A|#{4,})")


class Labels(NamedTuple):
    """The distinct labels in sorted order, and each row's position among them, or MISSING."""

    labels: list[Any]
    codes: IntArray

    def values(self) -> Array:
        """Each row's label, or None."""
        if self.codes.min() > MISSING and all(type(label) is int for label in self.labels):
            return np.array(self.labels)[self.codes]
        return np.fromiter([*self.labels, None], object)[self.codes]

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def read_labels(table: Table, column: int, allow_missing: bool = True) -> Labels:
    """Text as it is, but for spaces round it; integers if all are, and none has a leading zero."""
    cells, codes = arrow.distinct(table.columns[column])
    raw = cells.to_pylist()
    absent = {"", *map(tidy, table.options.missing)}
    texts = _without_empty_fractions(list(map(tidy, raw)), absent)
    texts = ["" if text in absent else text for text in texts]
    texts = _one_spelling(table, column, texts, codes)
    words = [text for text in texts if text and not _INTEGER.fullmatch(text)]
    # Among numbers, NA is a missing value. Among words, it may be Namibia.
    markers = {word for word in words if word.lower() in MISSING_NUMBERS}
    words = [word for word in words if word not in markers]
    if all(map(LOOKS_NUMERIC.fullmatch, words)):
        absent |= markers
    elif markers:
        marker = min(markers)
        words.append(marker)
        table.note(
            f"{marker!r} in column {table.names[column]!r} is read as a label; if it means a "
            f"missing value, give --missing {marker}"
        )
    for word in words:
        if _SHEET_ERROR.fullmatch(word) or _ROUNDED.fullmatch(word):
            problem = (
                "is a spreadsheet's error; correct it, or name it with --missing"
                if word.startswith("#")
                else "has lost digits in a spreadsheet; export the column as text"
            )
            table.refuse(column, int(np.argmax(codes == texts.index(word))), problem)
    whole = {word: whole_number(word) for word in words[:1]}
    if None not in whole.values():
        whole = {word: whole_number(word) for word in words}
    values: list[Any] = [None if text in absent else text for text in texts]
    if None not in whole.values():
        values = [text and (whole[text] if text in whole else int(text)) for text in values]
    if len(table.names) == 1 and texts.count(name := table.names[0]):
        table.note(f"{name!r} is read as a label too; delete those rows if they repeat the header")
    labels, renumbered = encode_labels(values)
    found = Labels(labels, renumbered.take(codes))
    if not allow_missing and renumbered.min() == MISSING:
        table.refuse(column, found.first_row(MISSING), "is a missing value, but one is needed here")
    return found


def _without_empty_fractions(texts: list[str], absent: set[str]) -> list[str]:
    """7.0 as 7, where that is a label too or means a missing value."""
    if not (padded := list(filter(_EMPTY_FRACTION.fullmatch, texts))):
        return texts
    known = {*texts, *absent}
    short = {text: re.split("[.,]", text)[0] for text in padded if text not in absent}
    return [short[text] if short.get(text) in known else text for text in texts]


def tidy(text: str) -> str:
    """Without the differences that cannot be seen: outer spaces, and how accents are encoded."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()


def plainest(text: str) -> str:
    """What the spellings Up, UP, ｕｐ and up. have in common."""
    return (text.lower() if text.isascii() and "  " not in text else fold(text)).rstrip(".") or text


def _one_spelling(table: Table, column: int, texts: list[str], codes: Array) -> list[str]:
    """Refuse labels that differ as typing slips do, or give each its commonest spelling."""
    keys = list(map(plainest, texts))
    if table.options.spelling == "exact" or len(set(keys)) == len(set(texts)):
        return texts
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
        counts[text] += count
    usual = {plainest(text): text for text in sorted(counts, key=lambda t: (counts[t], t))}
    merged = [usual[key] for key in keys]
    if table.options.spelling != "merge":
        row = int(np.argmax((np.array(merged, object) != np.array(texts, object))[codes]))
        table.refuse(
            column,
            row,
            f"may be another spelling of {merged[codes[row]]!r:.60}; give --spelling merge if it "
            "is, and --spelling exact if not",
        )
    return merged


def whole_number(text: str) -> int | None:
    """The integer that pandas writes as 3.0 once a column has a gap, and R as 1e+05."""
    if not (_INTEGER.fullmatch(text) or _WHOLE.fullmatch(text)):
        return None
    value = Decimal(text.replace(",", "."))
    return int(value) if abs(value) < 10**18 and value % 1 == 0 else None


def label_finder(labels: Iterable[Any], merge: bool = False) -> Callable[[object], int | None]:
    """A function from a label of another file, or typed as an option, to a position, or None."""

    def spell(label: object) -> str:
        return plainest(tidy(str(label))) if merge else tidy(str(label))

    exact = {spell(label): at for at, label in enumerate(labels)}
    loose: dict[int | None, int] = {}

    def find(label: object) -> int | None:
        text = spell(label)
        if text in exact or (number := whole_number(text)) is None:
            return exact.get(text)
        if not loose:
            loose.update((whole_number(known), at) for known, at in exact.items())
        return loose.get(number)

    return find
