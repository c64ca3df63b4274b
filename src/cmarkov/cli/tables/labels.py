"""Reads a column of ids, states or symbols."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, BoolArray
from cmarkov.chain.labels import MISSING, encode_labels
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.columns import distinct
from cmarkov.cli.tables.header import LOOKS_NUMERIC, fold
from cmarkov.cli.tables.table import MISSING_NUMBERS, Table

_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_WHOLE = re.compile(r"(-?(?:0|[1-9][0-9]{0,17}))[.,]0{1,2}|-?[0-9]([.,][0-9]+)?[eE]\+[0-9]{2}")
_EMPTY_FRACTION = r"^-?(0|[1-9][0-9]*)[.,]00?$"
_INVISIBLE = {0xA0: " ", **dict.fromkeys([0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF])}
_SPOILT = {
    r"^#(DIV/0!|REF!|VALUE!|NAME\?|NUM!|NULL!|SPILL!|N/A|#{4,})$": (
        "is a spreadsheet's error; correct it, or name it with --missing"
    ),
    r"^[0-9][.,][0-9]{1,5}E\+(1[1-9]|[2-9][0-9])$": (
        "has lost digits in a spreadsheet; export the column as text"
    ),
}


class Labels(NamedTuple):
    """The distinct labels in sorted order, and each row's position among them, or MISSING."""

    labels: list[Any]
    codes: Array

    def values(self) -> Array:
        """Each row's label, or None."""
        if self.codes.min() > MISSING and all(type(label) is int for label in self.labels):
            return np.array(self.labels)[self.codes]
        return np.fromiter([*self.labels, None], object)[self.codes]

    def in_order(self, rows: Array) -> "Labels":
        """Some rows, with the codes of 64 bits that models take."""
        narrow = np.min_scalar_type(-len(self.labels) - 1)  # more of them stay in the cache
        return Labels(self.labels, self.codes.astype(narrow).take(rows).astype(np.int64))

    def first_row(self, code: int) -> int:
        return int(np.argmax(self.codes == code))


def read_labels(table: Table, column: int, allow_missing: bool = True) -> Labels:
    """Text as it is, but for spaces round it; integers if all are, and none has a leading zero."""
    written, codes = table.columns[column].distinct()
    absent = ["", *map(tidy, table.options.missing)]
    is_unusual = arrow.holds(written, _is_unusual)
    texts = _without_empty_fractions(arrow.rewrite(written, is_unusual, tidy), absent)
    texts = arrow.rewrite(texts, is_absent := arrow.is_among(texts, absent), lambda _: "")
    texts = _one_spelling(table, column, texts, codes, is_unusual)
    is_word = ~(is_absent | _matches(texts, f"^({_INTEGER.pattern})$"))
    # Among numbers, NA is a missing value. Among words, it may be Namibia.
    is_marker = is_word & arrow.is_among(arrow.call("ascii_lower", texts), MISSING_NUMBERS)
    if all(map(LOOKS_NUMERIC.fullmatch, _each(texts, is_word & ~is_marker))):
        is_absent, is_word = is_absent | is_marker, is_word & ~is_marker
    elif marker := min(_each(texts, is_marker), default=""):
        table.note(
            f"{marker!r} in column {table.names[column]!r} is read as a label; if it means a "
            f"missing value, give --missing {marker}"
        )
    for pattern, problem in _SPOILT.items():
        if (is_spoilt := is_word & _matches(texts, pattern)).any():
            table.refuse(column, int(is_spoilt[codes].argmax()), problem)
    if len(table.names) == 1 and arrow.is_among(texts, [name := table.names[0]]).any():
        table.note(f"{name!r} is read as a label too; delete those rows if they repeat the header")
    renumbered = np.full(len(texts), MISSING, np.int32)
    are_integers = None not in map(whole_number, _each(texts, is_word))
    if are_integers:
        texts = arrow.rewrite(texts, is_word, lambda word: str(whole_number(word)))
    present = arrow.select(texts, ~is_absent)
    labels, renumbered[~is_absent] = _sorted(present, are_integers, texts is written)
    found = Labels(labels, arrow.look_up(renumbered, codes))
    if not allow_missing and renumbered.min() == MISSING:
        table.refuse(column, found.first_row(MISSING), "is a missing value, but one is needed here")
    return found


def _matches(texts: Cells, pattern: str) -> BoolArray:
    """For a pattern that no text fits which starts with a letter, as most labels do."""
    found = arrow.first_bytes(texts) <= ord("9")
    if found.any():
        found[found] = arrow.matches(arrow.select(texts, found), pattern)
    return found


def _is_unusual(content: Array) -> BoolArray:
    """Spaces, control characters and all that is not ASCII."""
    return np.asarray(content.view(np.int8) <= ord(" "))


def _each(texts: Cells, where: BoolArray) -> Iterator[str]:
    """Some of the texts, for a search that mostly ends at the first."""
    chosen = np.flatnonzero(where)
    for part in (chosen[:1], chosen[1:]):
        yield from arrow.take(texts, part).to_pylist()


def _sorted(texts: Cells, are_integers: bool, are_distinct: bool) -> tuple[list[Any], Array]:
    """The distinct labels in order, and each text's position among them."""
    if are_integers:
        return encode_labels(arrow.to_numpy(arrow.cast(texts, pa.int64()), np.int64))
    texts, codes = (texts, slice(None)) if are_distinct else distinct([texts])
    order = arrow.to_numpy(arrow.call("array_sort_indices", texts), np.int64)
    ranks = np.empty_like(order)
    ranks[order] = np.arange(len(order))
    return arrow.take(texts, order).to_pylist(), ranks[codes]


def _without_empty_fractions(texts: Cells, absent: list[str]) -> Cells:
    """7.0 as 7, where that is a label too or means a missing value."""
    if not (is_padded := _matches(texts, _EMPTY_FRACTION)).any():
        return texts
    known = {*texts.to_pylist(), *absent}

    def shortened(text: str) -> str:
        short = text.rstrip("0")[:-1]
        return short if short in known and text not in absent else text

    return arrow.rewrite(texts, is_padded, shortened)


def tidy(text: str) -> str:
    """Without the differences that cannot be seen: outer spaces, and how accents are encoded."""
    if text.isascii():
        return text.strip()
    return unicodedata.normalize("NFC", text).translate(_INVISIBLE).strip()


def plainest(text: str) -> str:
    """What the spellings Up, UP, ｕｐ and up. have in common."""
    return (text.lower() if text.isascii() and "  " not in text else fold(text)).rstrip(".") or text


def _one_spelling(
    table: Table, column: int, cells: Cells, codes: Array, is_unusual: BoolArray
) -> Cells:
    """Refuse labels that differ as typing slips do, or give each its commonest spelling."""
    if table.options.spelling == "exact":
        return cells
    is_unusual = is_unusual | arrow.ends_with(cells, ".")
    keys = arrow.call("ascii_lower", arrow.rewrite(cells, is_unusual, plainest))
    if keys == cells or len(distinct([keys])[0]) == len(distinct([cells])[0]):
        return cells
    texts = cells.to_pylist()
    counts: Counter[str] = Counter()
    for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
        counts[text] += count
    usual = {plainest(text): text for text in sorted(counts, key=lambda t: (counts[t], t))}
    merged = [usual[key] for key in keys.to_pylist()]
    if table.options.spelling != "merge":
        row = int(np.argmax((np.array(merged, object) != np.array(texts, object))[codes]))
        table.refuse(
            column,
            row,
            f"may be another spelling of {merged[codes[row]]!r:.60}; give --spelling merge if it "
            "is, and --spelling exact if not",
        )
    return arrow.from_texts(merged)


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
