"""Reads a column of numbers, with a decimal point or comma and any separator of thousands."""

import re
from itertools import zip_longest
from typing import Any

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.table import MISSING_NUMBERS, Table

_GROUPERS = "[, '’\xa0\u202f\u2009]"
#: With separators of thousands or a typeset minus. Groups of two are the Indian way.
_GROUPED = rf"^[+−-]?(([1-9]\d{{0,2}}({_GROUPERS}\d\d\d?)*{_GROUPERS}\d\d\d|\d+)(\.\d*)?|\.\d+)$"
_PLAIN = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan)$"
_SWAP_MARKS = bytes.maketrans(b".,", b",.")
_SAMPLE = 200
#: A number in which the comma cannot be a separator of thousands.
_DECIMAL_COMMA = re.compile(r"\s*[+-]?[\d.]+,(\d\d?|\d{4,})\s*")
_THOUSANDS = re.compile(r"|0|-?[1-9]\d{0,2}(\.\d{3})?")
_ADVICE = "say which with --decimal point or --decimal comma"


def read_numbers(table: Table, column: int, advice: str = "") -> FloatArray:
    """Finite numbers, with NaN where they are missing. ``advice`` is for a cell of text."""
    cells = table.columns[column]
    if is_numeric(cells.kind):
        values: FloatArray = cells.convert(_typed, table.options.jobs)
        if (infinite := np.isinf(values)).any():
            table.refuse(column, int(infinite.argmax()), "is not a finite number")
    elif is_text(cells.kind):
        values = _parse(table, column, advice)
    else:
        raise ValueError(
            f"{table.name}: column {table.names[column]!r} holds {cells.kind}, not numbers"
        )
    for code in filter(_is_float, table.options.missing):  # -999 may be written -999.0
        values[values == float(code.replace(",", "."))] = np.nan
    return values


def is_numeric(kind: Any) -> bool:
    tests = pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean
    return any(test(kind) for test in tests)


def is_text(kind: Any) -> bool:
    return str(kind) in ("string", "large_string", "string_view", "null")


def may_group_with_points(rows: list[list[str]]) -> bool:
    """Whether some rows hint that 1.234 is over a thousand."""
    for column in zip_longest(*rows, fillvalue=""):
        if "," in "".join(column) and any(map(_DECIMAL_COMMA.fullmatch, column)):
            return True
        # No format for fractions writes both 987 and 12.500, or never needs fewer digits.
        if all(map(_THOUSANDS.fullmatch, map(str.strip, column))):
            cells = [cell for cell in map(str.strip, column) if cell not in ("", "0")]
            pointed = [cell for cell in cells if "." in cell]
            is_padded = len(pointed) >= 20 or any(cell.endswith("0") for cell in pointed)
            if is_padded and len(pointed) < len(cells):
                return True
    return False


def _is_float(text: str) -> bool:
    return re.fullmatch(r"[+-]?\d+([.,]\d{0,2}|\.\d*)?", text) is not None


def _typed(cells: Cells) -> FloatArray:
    if pa.types.is_decimal(cells.type):  # the direct cast does not give the nearest float
        cells = arrow.cast(cells, pa.string())
    return arrow.to_numpy(arrow.cast(cells, pa.float64(), exact=False), np.float64, np.nan)


def _parse(table: Table, column: int, advice: str) -> FloatArray:
    """In each reading, a missing value is NaN and a cell that does not fit is infinite."""
    cells, codes, n_jobs = table.columns[column], table.options.missing, table.options.jobs

    def read(decimal: str) -> FloatArray:
        return np.asarray(
            cells.convert(lambda piece: _read(arrow.as_text(piece), decimal, codes), n_jobs)
        )

    if given := table.options.decimal:
        values = read(given)
        _refuse_text(table, column, np.isinf(values), f" with a decimal {given}", advice)
        return values
    # Most columns are settled by one cast.
    if not table.doubts_point:
        values = cells.convert(lambda piece: _plain(arrow.as_text(piece), codes), n_jobs)
        if values is not None and not np.isinf(values).any():
            return np.asarray(values)
    # The first rows mostly rule one mark out.
    sample = cells.texts(0, _SAMPLE)
    fitting = [
        mark for mark in ("point", "comma") if not np.isinf(_read(sample, mark, codes)).any()
    ]
    if len(fitting) == 1 and not np.isinf(values := read(fitting[0])).any():
        table.decimal = "comma" if fitting == ["comma"] else table.decimal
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


def _read(cells: Cells, decimal: str, codes: list[str]) -> FloatArray:
    if decimal == "comma":
        offsets, content = arrow.to_bytes(cells)
        cells = arrow.from_bytes(offsets, content.tobytes().translate(_SWAP_MARKS))
        codes = [code.translate(_SWAP_MARKS) for code in codes]
    if (values := _plain(cells, codes)) is not None:
        return values
    cells = arrow.trim(cells)
    is_missing, is_grouped = _is_missing(cells, codes), arrow.matches(cells, _GROUPED)
    fits = is_grouped | arrow.matches(cells, _PLAIN)
    digits = arrow.replace(arrow.replace(cells, _GROUPERS, "", is_pattern=True), "−", "-")
    values = arrow.to_numpy(arrow.cast(_only(digits, fits), pa.float64()), np.float64, np.inf)
    return np.where(is_missing, np.nan, values)


def _plain(cells: Cells, codes: list[str]) -> FloatArray | None:
    """The numbers, if each has at most a decimal point."""
    numbers = None
    if not codes:
        offsets, _ = arrow.to_bytes(cells)
        numbers = arrow.try_cast(_only(cells, offsets[1:] > offsets[:-1]), pa.float64())
    if numbers is None:
        cells = arrow.trim(cells)
        numbers = arrow.try_cast(_only(cells, ~_is_missing(cells, codes)), pa.float64())
    return None if numbers is None else arrow.to_numpy(numbers, np.float64, np.nan)


def _is_missing(cells: Cells, codes: list[str]) -> BoolArray:
    found = arrow.is_among(arrow.call("ascii_lower", cells), MISSING_NUMBERS)
    return found | arrow.is_among(cells, codes) if codes else found


def _only(cells: Cells, kept: BoolArray) -> Cells:
    """Text with nulls, which a cast passes over, in place of the other cells."""
    if kept.all():
        return cells
    offsets, content = map(pa.py_buffer, arrow.to_bytes(cells))
    validity = arrow.from_numpy(kept).buffers()[1]
    return pa.Array.from_buffers(cells.type, len(cells), [validity, offsets, content])
