"""Finds the rows of a spreadsheet that would pass for data: units, totals and footnotes."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, takewhile

import numpy as np

from cmarkov._typing import FloatArray
from cmarkov.cli.tables.header import LOOKS_NUMERIC, fold
from cmarkov.cli.tables.table import MISSING_NUMBERS

SUMMARY_ADVICE = "delete it and any like it, or give --all-rows if it is data"
_FOOTER_ROWS, _FEWEST_TERMS = 8, 5
_TOTAL = re.compile(
    r"\b((sub-?|sous-)?tota(ls?|le|al|ux)|gesamt(ergebnis|summe)?|(zwischen)?summe|итого|всего)\b"
    r"|[合总總小][计計]"
)
_STATISTIC = re.compile(r"(sum|suma|soma|average|avg|mean|median|min|max|count|mittelwert)[.:]?")
_DATE = re.compile(r"\d+[-/. ]\w+[-/. ]\d\d?|\d{4}[-/]\d")
_SENTENCE = re.compile(r"[^\W\d]: |^\*|([^\W\d]{2,} ){2}[^\W\d]{2}")

Rows = Sequence[list[str]]


def unit_in(rows: Rows, used: Sequence[int], missing: Sequence[str]) -> str | None:
    """A first row without figures is one of units if it has text above a column of numbers."""
    if len(rows) < 4 or len(rows[0]) < 2 or any(map(LOOKS_NUMERIC.match, rows[0])):
        return None
    absent = {*MISSING_NUMBERS, *map(fold, missing)}
    for at, (first, *rest) in enumerate(zip(*rows, strict=False)):
        # In a column that is read, text among numbers is a label or has its own error.
        is_unit = first.startswith(("(", "[")) if at in used else fold(first) not in absent
        if is_unit and all(map(LOOKS_NUMERIC.fullmatch, rest)):
            return str(first)
    return None


def summaries(head: Rows, tail: Rows, used: Sequence[int]) -> Iterator[list[str]]:
    """Those of the first row and the last few whose label says that they are not data.

    Subtotals need no search, since the last of them is at the end too.
    """
    for rows, ends in ((head, range(len(head))[:1]), (tail, range(len(tail))[-_FOOTER_ROWS:])):
        yield from (rows[at] for at in ends if _is_summary(rows, at, used))
    if 0 not in used and (footer := nameless_end(head, tail)):
        columns = zip(*tail[: -len(footer)], strict=False)
        if any(
            not cell.strip() and _is_key(above)
            for cell, above in zip(footer[0], columns, strict=False)
        ):
            yield from footer


def nameless_end(head: Rows, tail: Rows) -> Rows:
    """The last few rows, if they hold only figures and all others start with a name or a key."""
    named = list(takewhile(lambda row: row[0].strip(), tail))
    footer = tail[len(named) :]
    if not 0 < len(footer) <= _FOOTER_ROWS or len(named) < _FEWEST_TERMS:
        return []
    cells = (cell for row in footer for cell in row if cell.strip())
    if any(row[0].strip() for row in footer) or not all(map(LOOKS_NUMERIC.fullmatch, cells)):
        return []
    if not all(row[0].strip() for row in head[: -len(footer)]):
        return []
    names = [row[0] for row in named]
    return footer if _is_key(names) or not any(map(LOOKS_NUMERIC.fullmatch, names)) else []


def _is_key(column: Sequence[str]) -> bool:
    """Whether cells are dates, running numbers or different names, which no row of data lacks.

    A reading or a category may simply be missing.
    """
    cells = [cell.strip() for cell in column]
    if all(map(_DATE.match, cells)):
        return True
    if all(map(str.isdecimal, cells)):
        steps = {float(later) - float(cell) for cell, later in pairwise(cells)}
        return len(steps) == 1 and steps != {0}
    are_names = all(cells) and not any(map(LOOKS_NUMERIC.fullmatch, cells))
    return are_names and len(set(cells)) == len(cells)


def _is_summary(rows: Rows, at: int, used: Sequence[int]) -> bool:
    row = rows[at]
    filled = [column for column, cell in enumerate(row) if fold(cell) not in MISSING_NUMBERS]
    texts = [column for column in filled if not LOOKS_NUMERIC.fullmatch(row[column])]
    if len(row) < 2 or not texts:
        return False
    column, label = texts[0], fold(row[texts[0]])
    others = [other for other in (*rows[:at], *rows[at + 1 :]) if len(other) == len(row)]
    twins = any(other[column] == row[column] for other in others)
    if twins and column in used:
        return False
    if len(filled) == 1 and _SENTENCE.search(label) and (column not in used or ":" in label):
        usual = [other[column] for other in others if sum(map(bool, other)) > 1]
        return bool(usual) and not any(map(_SENTENCE.search, usual))
    has_hole = any(
        not cell.strip() and 2 * sum(bool(other[hole]) for other in others) > len(others)
        for hole, cell in enumerate(row)
    )
    if not (has_hole or (column == 0 and any(map(LOOKS_NUMERIC.match, row[1:])))):
        return False
    if _TOTAL.search(label):
        # A firm may be called Total, and then it has a run of rows.
        return sum(near[column:][:1] == [row[column]] for near in rows[max(at - 1, 0) : at + 2]) < 2
    if column in used and not has_hole:  # a user called Max
        return False
    return not twins and _STATISTIC.fullmatch(label) is not None


def sum_among(values: FloatArray) -> int | None:
    """The first row, or one of the last few, if it holds the sum of the rest, in any language."""
    start = max(len(values) - _FOOTER_ROWS, 1)
    bulk = values[:start].sum()
    ends = [float(np.nansum(values[:start]) if np.isnan(bulk) else bulk), *values[start:].tolist()]
    before = list(accumulate(0 if math.isnan(term) else term for term in ends))
    sums = {0: before[-1] - values[0], **dict(enumerate(before[:-1], start))}
    for row, total in sums.items():
        # The cells may have been rounded after they were added up.
        if total and abs(values[row] - total) <= 1e-3 * abs(total):
            terms = np.abs(values[:row] if row else values[1:])
            if np.count_nonzero(terms > 0) >= _FEWEST_TERMS and abs(total) > 2 * np.nanmax(terms):
                return row
    return None


def mean_among(values: FloatArray, n_last: int) -> int | None:
    """One of the last few rows, if it holds the mean of the rows before those."""
    start = len(values) - n_last
    if not n_last or len(terms := values[:start][~np.isnan(values[:start])]) < _FEWEST_TERMS:
        return None
    is_mean = np.abs(values[start:] - terms.mean()) < 0.01 * terms.std()
    return start + int(is_mean.argmax()) if is_mean.any() else None
