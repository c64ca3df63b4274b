"""Reads a column of numbers, with a decimal point or comma and any separator of thousands."""

import re

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.cli.tables.database import quote
from cmarkov.cli.tables.table import MISSING_NUMBERS, Table

NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(.*\)")
_GROUPERS = " '’\xa0\u202f\u2009"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
_ADVICE = "say which with --decimal point or --decimal comma"


def read_numbers(table: Table, column: int, advice: str = "") -> FloatArray:
    """Finite numbers, with NaN where they are missing. ``advice`` is for a cell of text."""
    cell, kind = f"c{column}", table.types[column]
    if NUMERIC_TYPE.fullmatch(kind):
        values = _fetch(table, f"{cell}::DOUBLE")
        if codes := [code for code in table.options.missing if _is_float(code)]:
            values[np.isin(values, list(map(float, codes)))] = np.nan
    elif kind == "VARCHAR":
        values = _parse(table, column, advice)
    else:
        raise ValueError(f"{table.name}: column {table.names[column]!r} holds {kind}, not numbers")
    if (infinite := np.isinf(values)).any():
        table.refuse(column, int(infinite.argmax()), "is not a finite number")
    return values


def _is_float(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d+(\.\d*)?", text) is not None


def _fetch(table: Table, expression: str) -> FloatArray:
    (values,) = table.database.arrays(f"SELECT coalesce({expression}, 'nan') FROM cells")
    return np.require(values, np.float64, "W")


def _parse(table: Table, column: int, advice: str) -> FloatArray:
    cell = f"c{column}"
    if codes := ", ".join(map(quote, table.options.missing)):
        cell = f"(CASE WHEN trim({cell}) NOT IN ({codes}) THEN {cell} END)"
    given = table.options.decimal
    first = given or "point"
    readings = {first: _fetch(table, _reading(cell, first))}
    unread = np.isnan(readings[first])
    if unread.any():
        unread &= ~_is_missing(table, cell)
    if given is None and (unread.any() or table.doubts_point or _has_comma(table, cell)):
        readings["comma"] = _fetch(table, _reading(cell, "comma"))
        return _choose(table, column, readings["point"], readings["comma"], unread, advice)
    if unread.any():
        how = f" with a decimal {given}" if given else ""
        table.refuse(column, int(unread.argmax()), _not_a_number(how, advice))
    return readings[first]


def _not_a_number(how: str, advice: str) -> str:
    return f"is not a number{how}; {advice or 'correct it, or name it with --missing'}"


def _choose(
    table: Table, column: int, point: FloatArray, comma: FloatArray, unread: BoolArray, advice: str
) -> FloatArray:
    """The one reading that fits every cell. ``unread`` marks those that a point does not fit."""
    if (neither := unread & np.isnan(comma)).any():
        table.refuse(column, int(neither.argmax()), _not_a_number("", advice))
    only_point = np.isnan(comma) & ~np.isnan(point)
    if unread.any() and only_point.any():
        common, rare = sorted((unread, only_point), key=np.count_nonzero, reverse=True)
        other = table.cell(column, int(common.argmax()))
        table.refuse(column, int(rare.argmax()), f"and {other!r} have different decimal marks")
    if unread.any():
        table.decimal = "comma"
        return comma
    differ = (point != comma) & ~np.isnan(point)
    if differ.any() and not only_point.any():
        row = int(differ.argmax())
        table.refuse(column, row, f"may mean {point[row]:.12g} or {comma[row]:.12g}; {_ADVICE}")
    return point


def _has_comma(table: Table, cell: str) -> bool:
    return bool(table.database.rows(f"SELECT 1 FROM cells WHERE contains({cell}, ',') LIMIT 1"))


def _is_missing(table: Table, cell: str) -> BoolArray:
    words = ", ".join(map(quote, MISSING_NUMBERS))
    query = f"SELECT {cell} IS NULL OR lower(trim({cell})) IN ({words}) FROM cells"
    return np.asarray(table.database.arrays(query)[0], bool)


def _reading(cell: str, decimal: str) -> str:
    """SQL for the value under one convention, or null. Most cells need only the first cast."""
    mark, grouper = _MARKS[decimal]
    groupers = grouper + _GROUPERS
    # Groups of two, before the last, are the Indian way.
    grouped = rf"[+−-]?([1-9]\d{{0,2}}([{groupers}]\d\d\d?)*[{groupers}]\d\d\d|\d*)(\{mark}\d*)?"
    plain = f"try_cast({cell} AS DOUBLE)"
    if decimal == "comma":
        plain = f"try_cast(replace({cell}, ',', '.') AS DOUBLE)"
        plain = f"CASE WHEN NOT contains({cell}, '.') THEN {plain} END"
    trimmed = f"trim({cell})"
    digits = f"translate({trimmed}, {quote(f'−{mark}{groupers}')}, '-.')"
    is_grouped = f"regexp_full_match({trimmed}, {quote(grouped)})"
    return f"coalesce({plain}, CASE WHEN {is_grouped} THEN try_cast({digits} AS DOUBLE) END)"
