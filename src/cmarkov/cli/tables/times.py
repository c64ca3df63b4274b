"""Reads a column of times: numbers, or dates in the one spelling that fits every row."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.columns import Column, distinct
from cmarkov.cli.tables.dates import DAY, UNREAD, read_clocks, read_days, spaced_date
from cmarkov.cli.tables.numbers import is_numeric, read_numbers
from cmarkov.cli.tables.table import Table

ORDERS = ("ymd", "dmy", "mdy")
_YEAR, _MONTH, _MONTH_DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_STAMP = re.compile(rf"{_YEAR}{_MONTH}{_MONTH_DAY}[012]\d[0-5]\d([0-5]\d)?")
#: Dates that are numbers too, whose order or gaps would be wrong if they were read as such.
_DISGUISED = (
    _STAMP,
    re.compile(rf"{_YEAR}{_MONTH}{_MONTH_DAY}?(\.0)?"),
    re.compile(rf"[0-3]?\d{_MONTH_DAY}{_YEAR}"),
    re.compile(rf"(0?[1-9]|1[0-2])\.{_YEAR}"),
    re.compile(rf"{_YEAR}\.(0?[1-9]|1[0-2])"),
)
_TENTHS = re.compile(r"\d{4}(\.\d)?")
_SAMPLE = 2000
_NUMBER = re.compile(r"[+−-]?[\d.,'’\s]+(e[+-]?\d+)?", re.IGNORECASE)
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\. ?(\d\d|\d{4})\.?|\d{4}\.\d\d?\.\d\d?")
_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:[\d:.]+(?P<zone>Z|[+-][\d:]+)?)?")
_YEAR_1000 = np.datetime64("1000-01-01", "us").astype(np.int64)


def read_times(table: Table, column: int) -> Array:
    """Numbers, datetime64 (in UTC if the rows have time zones) or timedelta64."""
    kind = table.columns[column].kind
    if pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_duration(kind):
        return _typed_times(table, column)
    if not (first := table.cell(column, 0)):
        table.refuse(column, 0, "is not a time")
    if is_numeric(kind) or (_NUMBER.fullmatch(first) and not _DOTTED_DATE.fullmatch(first)):
        if form := _disguise(table, column):
            table.note("the times are read as dates; give --dates none if they are plain numbers")
            return _spelled_times(table, column, form)
        return _numeric_times(table, column)
    if table.options.dates in ("serial", "none"):
        table.refuse(column, 0, f"is not a number, which --dates {table.options.dates} needs")
    if (stamps := _iso_times(table, column, first)) is not None:
        return stamps
    return _spelled_times(table, column)


def _disguise(table: Table, column: int) -> re.Pattern[str] | None:
    """The form of dates like 202401 or 12.2023, if most of the column has it."""
    sample = list(map(str.strip, table.columns[column].texts(0, _SAMPLE).to_pylist()))
    if table.options.dates in ("serial", "none") or all(map(_TENTHS.fullmatch, sample)):
        return None
    for form in _DISGUISED:
        if 2 * len(list(filter(form.fullmatch, sample))) > len(sample):
            return form
    return None


def _typed_times(table: Table, column: int) -> Array:
    kind = table.columns[column].kind
    is_date = pa.types.is_date32(kind)
    unit: Any = "D" if is_date else getattr(kind, "unit", "ms")
    stored: Any = np.int32 if is_date else np.int64
    limits = np.iinfo(stored)
    pieces = table.columns[column].pieces
    ticks = np.concatenate([arrow.to_numpy(cells, stored, limits.min) for cells in pieces])
    # Databases write the ends of the range for infinity.
    finer: Any = "ns" if unit == "ns" else "us"
    end = min(limits.max, (2**63 - 1) // int(np.timedelta64(1, unit) // np.timedelta64(1, finer)))
    if ticks.min() <= -end or ticks.max() >= end:
        table.refuse(column, int(np.argmax((ticks <= -end) | (ticks >= end))), "is not a time")
    code = "m8" if pa.types.is_duration(kind) else "M8"
    stamps = ticks.astype(np.int64, copy=False).view(f"{code}[{unit}]")
    return stamps.astype(f"{code}[{finer}]", copy=False)


def _numeric_times(table: Table, column: int) -> Array:
    values = read_numbers(table, column, "every time must be a number, like the first")
    if (missing := np.isnan(values)).any():
        table.refuse(column, int(missing.argmax()), "is not a time")
    if table.options.dates == "serial":
        if (wrong := (values < 61) | (values >= 2_958_466)).any():
            table.refuse(column, int(wrong.argmax()), "is not a spreadsheet's date")
        since = np.rint(values * 86_400_000).astype("m8[ms]")
        return np.asarray(np.datetime64("1899-12-30") + since)
    if (values % 1).any() or np.abs(values).max() >= 2.0**63:
        return values
    whole = values.astype(np.int64)
    if np.abs(whole).max() >= 2**53:  # floats would round nanoseconds since 1970
        exact = _cast_all(table, column, pa.int64(), arrow.trim)
        return values if exact is None else exact
    return whole


def _cast_all(
    table: Table, column: int, kind: Any, prepare: Callable[[Cells], Cells] = lambda text: text
) -> IntArray | None:
    """The integers behind a type of 64 bits, if every cell fits it."""

    def cast(piece: Cells) -> IntArray | None:
        found = arrow.try_cast(prepare(arrow.as_text(piece)), kind)
        return None if found is None else arrow.to_numpy(found, np.int64)

    ticks: IntArray | None = table.columns[column].convert(cast, table.options.jobs)
    return ticks


def _iso_times(table: Table, column: int, first: str) -> Array | None:
    """The quick way, if every row is in ISO 8601 form, and either all or none have a zone."""
    if not (found := _ISO.fullmatch(first)):
        return None
    ticks = _cast_all(table, column, pa.timestamp("us", "UTC" if found["zone"] else None))
    return None if ticks is None or ticks.min() < _YEAR_1000 else ticks.view("M8[us]")


def _spelled_times(table: Table, column: int, disguise: re.Pattern[str] | None = None) -> Array:
    """Dates and clock times repeat, so each distinct one is read once."""
    texts = table.columns[column]
    (dates, date_codes), (clocks, clock_codes) = _dates_and_clocks(
        texts, disguise, table.options.jobs
    )
    days = _days(table, column, dates, date_codes)[date_codes]
    ticks, zoned = read_clocks(clocks)
    if (ticks == UNREAD).any():
        table.refuse(
            column,
            texts.first_row((ticks == UNREAD)[clock_codes]),
            "has no time of day like 13:45, 1:45:30 PM or 13:45:30+02:00",
        )
    if zoned.any() and not zoned.all():
        row = texts.first_row(zoned[clock_codes] != zoned[clock_codes[texts.cell_of(0)]])
        first = table.cell(column, 0)
        table.refuse(column, row, f"cannot be compared with {first!r}: only one has a time zone")
    if (ticks % 1000).any() and np.abs(days).max() < 2**63 // DAY - 2:
        return texts.per_row(days * DAY + ticks[clock_codes]).view("M8[ns]")
    return texts.per_row(days * (DAY // 1000) + (ticks // 1000)[clock_codes]).view("M8[us]")


def _dates_and_clocks(
    texts: Column, disguise: re.Pattern[str] | None, n_jobs: int | None
) -> list[tuple[list[str], Array]]:
    """The distinct parts before and from the hour, and each text's position among them."""
    halves = texts.map(lambda cells: _halves(arrow.as_text(cells), disguise is _STAMP), n_jobs)
    found = [(each.to_pylist(), codes) for each, codes in map(distinct, zip(*halves, strict=True))]
    (dates, _), (clocks, _) = found
    if disguise is _STAMP:
        clocks[:] = (f"{each[:2]}:{each[2:4]}:{each[4:]}".rstrip(":") for each in clocks)
    elif disguise:
        dates[:] = (date.strip().removesuffix(".0") for date in dates)
    return found


def _halves(cells: Cells, is_stamp: bool) -> tuple[Cells, Cells]:
    """Each text before and from its hour, which precedes the first colon or follows 8 digits."""
    offsets, content = arrow.to_bytes(arrow.trim(cells) if is_stamp else cells)
    starts, ends = offsets[:-1], offsets[1:]
    if is_stamp:
        cuts = np.minimum(starts + 8, ends)
    else:
        colons = np.append(np.flatnonzero(content == ord(":")), len(content))
        colons = colons[colons.searchsorted(starts)]
        cuts = np.where(colons < ends, np.maximum(colons - 2, starts), ends)
    while (
        len(content)
        and (inside := (content.take(cuts, mode="clip") >> 6 == 2) & (cuts < ends)).any()
    ):
        cuts += inside  # to the end of a character of several bytes
    both = arrow.from_bytes(np.append(np.column_stack([starts, cuts]), ends[-1]), content)
    dates, clocks = (arrow.take(both, np.arange(half, len(both), 2)) for half in (0, 1))
    return dates, clocks


def _days(table: Table, column: int, dates: list[str], codes: Array) -> IntArray:
    """Days since 1970 of each distinct date."""
    texts, spaced = table.columns[column], list(map(spaced_date, dates))
    # Spreadsheets write 02-Jan-24 with the day first.
    usual = ["dmy"] if re.search("[a-z]", spaced[codes[texts.cell_of(0)]]) else ORDERS
    orders = [table.options.dates] if table.options.dates else usual
    readings = read_days(spaced, orders)

    def refuse(wrong: Array, problem: Callable[[int], str]) -> None:
        if wrong.any():
            row = texts.first_row(wrong[codes])
            table.refuse(column, row, problem(int(codes[texts.cell_of(row)])))

    fitting = [days for days in readings if days.min() > UNREAD]
    if not fitting:
        how = f" in the order {orders[0]}" if table.options.dates else ""
        refuse(
            np.max(readings, axis=0) == UNREAD,
            lambda _: f"is not a date{how}; write it like 2024-01-31 13:45:00",
        )
        best = min(
            readings, key=lambda days: np.count_nonzero(texts.per_row(days[codes]) == UNREAD)
        )
        refuse(best == UNREAD, lambda _: "has its day and month in another order than other rows")
    days: IntArray = fitting[0]
    for other in fitting[1:]:
        refuse(
            days != other,
            lambda at, other=other: (  # type: ignore[misc]
                f"may mean {np.datetime64(int(days[at]), 'D')} or "
                f"{np.datetime64(int(other[at]), 'D')}; say which with --dates dmy, mdy or ymd"
            ),
        )
    if np.ptp(days) > 50 * 365:
        is_short = np.array([not re.search(r"\d{4}", date) for date in spaced])
        refuse(is_short, lambda _: "leaves its century in doubt; write years with four digits")
    return days
