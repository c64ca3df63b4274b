"""Reads a column of numbers, with a decimal point or comma and any separator of thousands."""

import re
from itertools import zip_longest

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.cli.tables.database import quote
from cmarkov.cli.tables.table import MISSING_NUMBERS, Table

NUMERIC_TYPE = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|FLOAT|DOUBLE|BOOLEAN|DECIMAL\(.*\)")
_GROUPERS = " '’\xa0\u202f\u2009"
_MARKS = {"point": (".", ","), "comma": (",", ".")}
#: A number in which the comma cannot be a separator of thousands.
_DECIMAL_COMMA = re.compile(r"\s*[+-]?[\d.]+,(\d\d?|\d{4,})\s*")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})?")
_ADVICE = "say which with --decimal point or --decimal comma"


def read_numbers(table: Table, column: int, advice: str = "") -> FloatArray:
    """Finite numbers, with NaN where they are missing. ``advice`` is for a cell of text."""
    cell, kind = f"c{column}", table.types[column]
    if NUMERIC_TYPE.fullmatch(kind):
        values = _fetch(table, f"{cell}::DOUBLE", "'nan'")
    elif kind == "VARCHAR":
        values = _parse(table, column, advice)
    else:
        raise ValueError(f"{table.name}: column {table.names[column]!r} holds {kind}, not numbers")
    for code in filter(_is_float, table.options.missing):  # -999 may be written -999.0
        values[values == float(code.replace(",", "."))] = np.nan
    if (infinite := np.isinf(values)).any():
        table.refuse(column, int(infinite.argmax()), "is not a finite number")
    return values


def may_group_with_points(rows: list[list[str]]) -> bool:
    """Whether some rows hint that 1.234 is over a thousand."""
    for column in zip_longest(*rows, fillvalue=""):
        cells = [cell for cell in map(str.strip, column) if cell not in ("", "0")]
        if any(map(_DECIMAL_COMMA.fullmatch, cells)):
            return True
        # No format for fractions writes both 987 and 12.500, or never needs fewer digits.
        pointed = [cell for cell in cells if "." in cell]
        is_padded = len(pointed) >= 20 or any(cell.endswith("0") for cell in pointed)
        if is_padded and len(pointed) < len(cells) and all(map(_THOUSANDS.fullmatch, cells)):
            return True
    return False


def _is_float(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d+([.,]\d{0,2}|\.\d*)?", text) is not None


def _fetch(table: Table, *attempts: str) -> FloatArray:
    return np.require(table.each(f"coalesce({', '.join(attempts)})"), np.float64, "W")


def _parse(table: Table, column: int, advice: str) -> FloatArray:
    """In each reading, a missing value is NaN and a cell that does not fit is infinite."""
    cell = f"c{column}"
    if codes := ", ".join(map(quote, table.options.missing)):
        cell = f"(CASE WHEN trim({cell}) NOT IN ({codes}) THEN {cell} END)"
    words = ", ".join(map(quote, MISSING_NUMBERS))
    rest = f"(CASE WHEN lower(trim({cell})) NOT IN ({words}) THEN 'inf' ELSE 'nan' END)::DOUBLE"

    def read(decimal: str) -> FloatArray:
        return _fetch(table, _plain(cell, decimal), _grouped(cell, decimal), rest)

    if given := table.options.decimal:
        values = read(given)
        _refuse_text(table, column, np.isinf(values), f" with a decimal {given}", advice)
        return values
    # Most columns are settled by one cast.
    if not table.doubts_point:
        if not np.isinf(values := _fetch(table, _plain(cell, "point"), rest)).any():
            return values
    elif _shows_decimal_comma(table, cell) and not np.isinf(values := read("comma")).any():
        table.decimal = "comma"
        return values
    return _choose(table, column, read("point"), read("comma"), advice)


def _choose(
    table: Table, column: int, point: FloatArray, comma: FloatArray, advice: str
) -> FloatArray:
    """The one reading that fits every cell."""
    not_point, not_comma = np.isinf(point), np.isinf(comma)
    _refuse_text(table, column, not_point & not_comma, "", advice)
    if not_point.any() and not_comma.any():
        common, rare = sorted((not_point, not_comma), key=np.count_nonzero, reverse=True)
        other = table.cell(column, int(common.argmax()))
        table.refuse(column, int(rare.argmax()), f"and {other!r} have different decimal marks")
    if not_point.any():
        table.decimal = "comma"
        return comma
    differ = (point != comma) & ~np.isnan(point)
    if differ.any() and not not_comma.any():
        row = int(differ.argmax())
        table.refuse(column, row, f"may mean {point[row]:.12g} or {comma[row]:.12g}; {_ADVICE}")
    return point


def _refuse_text(table: Table, column: int, wrong: BoolArray, how: str, advice: str) -> None:
    if wrong.any():
        problem = f"is not a number{how}; correct it or name it with --missing"
        table.refuse(column, int(wrong.argmax()), f"{problem}; {advice}" if advice else problem)


def _shows_decimal_comma(table: Table, cell: str) -> bool:
    shows = f"contains({cell}, ',') AND regexp_full_match({cell}, {quote(_DECIMAL_COMMA.pattern)})"
    return bool(table.database.rows(f"SELECT 1 FROM cells WHERE {shows} LIMIT 1"))


def _plain(cell: str, decimal: str) -> str:
    """SQL for a number whose thousands are not separated, or null."""
    fits = f"NOT contains({cell}, '_')"  # the cast would read 1_2 as 12
    if decimal == "comma":
        fits, cell = f"{fits} AND NOT contains({cell}, '.')", f"replace({cell}, ',', '.')"
    return f"CASE WHEN {fits} THEN try_cast({cell} AS DOUBLE) END"


def _grouped(cell: str, decimal: str) -> str:
    """SQL for a number with separators of thousands or a typeset minus, or null."""
    mark, grouper = _MARKS[decimal]
    groupers = grouper + _GROUPERS
    # Groups of two, before the last, are the Indian way.
    form = rf"[+−-]?([1-9]\d{{0,2}}([{groupers}]\d\d\d?)*[{groupers}]\d\d\d|\d*)(\{mark}\d*)?"
    digits = f"translate(trim({cell}), {quote(f'−{mark}{groupers}')}, '-.')"
    fits = f"regexp_full_match(trim({cell}), {quote(form)})"
    return f"CASE WHEN {fits} THEN try_cast({digits} AS DOUBLE) END"
