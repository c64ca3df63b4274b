"""Reads a column of times: numbers, or dates in the one spelling that fits every row."""

import datetime
import re
import unicodedata
from collections.abc import Callable

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.cli.tables.database import quote
from cmarkov.cli.tables.labels import distinct_texts
from cmarkov.cli.tables.numbers import NUMERIC_TYPE, read_numbers
from cmarkov.cli.tables.table import Table

ORDERS = ("ymd", "dmy", "mdy")
_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    name[:size]: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for size in (3, 4, len(name))
}
_NUMBER = re.compile(r"[+−-]?[\d.,'’\s]+(e[+-]?\d+)?", re.IGNORECASE)
_DOTTED_DATE = re.compile(r"\d\d?\. ?\d\d?\. ?(\d\d|\d{4})\.?|\d{4}\.\d\d?\.\d\d?")
_ISO_DAY = r"[12]\d\d\d-\d\d-\d\d"
_ISO_CLOCK = r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"t?(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])\.?m\.?)? ?"
    r"(z|utc|gmt|(?:utc|gmt)?([+-])([01]\d):?([0-5]\d)?)?",
    re.ASCII,
)
_EPOCH = datetime.date(1970, 1, 1).toordinal()
_UNREAD = -(2**63)
_DAY = 86_400 * 10**9


def read_times(table: Table, column: int) -> Array:
    """Numbers, datetime64 (in UTC if the rows have time zones) or timedelta64."""
    cell, kind = f"c{column}", table.types[column]
    if kind.startswith(("TIMESTAMP", "DATE")) or kind == "INTERVAL":
        return _typed_times(table, column, kind)
    if not (first := table.cell(column, 0)):
        table.refuse(column, 0, "is not a time")
    if NUMERIC_TYPE.fullmatch(kind) or (
        _NUMBER.fullmatch(first) and not _DOTTED_DATE.fullmatch(first)
    ):
        return _numeric_times(table, column)
    if kind == "VARCHAR" and (stamps := _iso_times(table, cell, first)) is not None:
        return stamps
    return _spelled_times(table, column)


def _typed_times(table: Table, column: int, kind: str) -> Array:
    cell, unit = f"c{column}", "ns" if kind == "TIMESTAMP_NS" else "us"
    known = f"{cell} IS NOT NULL" if kind == "INTERVAL" else f"isfinite({cell})"
    ticks = table.each(f"CASE WHEN {known} THEN epoch_{unit}({cell}) ELSE {_UNREAD} END")
    if ticks.min() == _UNREAD:
        table.refuse(column, int(ticks.argmin()), "is not a time")
    return np.asarray(ticks).view(f"{'m' if kind == 'INTERVAL' else 'M'}8[{unit}]")


def _numeric_times(table: Table, column: int) -> Array:
    values = read_numbers(table, column, "every time must be a number, like the first")
    if (missing := np.isnan(values)).any():
        table.refuse(column, int(missing.argmax()), "is not a time")
    if (values % 1).any() or np.abs(values).max() >= 2.0**63:
        return values
    whole = values.astype(np.int64)
    if np.abs(whole).max() >= 2**53:  # floats would round nanoseconds since 1970
        exact = table.each(f"try_cast(c{column} AS BIGINT)")
        return values if np.ma.is_masked(exact) else np.asarray(exact)
    if whole.min() >= 1900_01_01 and whole.max() <= 2099_12_31:
        distinct, codes = np.unique(whole, return_inverse=True)
        days = [_day(day // 10_000, day // 100 % 100, day % 100) for day in distinct.tolist()]
        if _UNREAD not in days:
            return np.array(days, "M8[D]")[codes].astype("M8[us]")
    return whole


def _iso_times(table: Table, cell: str, first: str) -> Array | None:
    """The quick way, if every row is in the plain ISO 8601 form of the first."""
    forms = {
        f"{_ISO_DAY}({_ISO_CLOCK})?": "TIMESTAMP",
        rf"{_ISO_DAY}{_ISO_CLOCK}(Z|[+-][01]\d(:?[0-5]\d)?)": "TIMESTAMPTZ",
    }
    for pattern, kind in forms.items():
        if re.fullmatch(pattern, first):
            # The cast alone would take 01-02-03 for the year 1, and drop a time zone.
            shape = re.sub(r"\d", "_", first) if len(first) in (10, 19) else ""
            stamp = f"epoch_us(try_cast({cell} AS {kind}))"
            ticks = table.each(
                f"coalesce(CASE WHEN {cell} LIKE {quote(shape)} THEN {stamp} WHEN "
                f"regexp_full_match({cell}, {quote(pattern)}) THEN {stamp} END, {_UNREAD})"
            )
            return None if ticks.min() == _UNREAD else np.asarray(ticks).view("M8[us]")
    return None


def _spelled_times(table: Table, column: int) -> Array:
    """Dates and clock times repeat, so each distinct one is read once."""
    text = f"c{column}::VARCHAR"
    colon = f"strpos({text}, ':')"
    cut = f"CASE WHEN {colon} > 0 THEN greatest({colon} - 3, 0) ELSE length({text}) END"
    dates, date_codes = distinct_texts(table, f"left({text}, {cut})")
    clocks, clock_codes = distinct_texts(table, f"substr({text}, {cut} + 1)")
    days = _days(table, column, dates, date_codes)[date_codes]
    ticks, zoned = np.array([_clock(clock) for clock in clocks], np.int64).T
    if (ticks == _UNREAD).any():
        table.refuse(
            column,
            int(np.argmax((ticks == _UNREAD)[clock_codes])),
            "has no time of day like 13:45, 1:45:30 PM or 13:45:30+02:00",
        )
    if zoned.any() and not zoned.all():
        row = int(np.argmax(zoned[clock_codes] != zoned[clock_codes[0]]))
        first = table.cell(column, 0)
        table.refuse(column, row, f"cannot be compared with {first!r}: only one has a time zone")
    if (ticks % 1000).any() and np.abs(days).max() < 2**63 // _DAY - 2:
        return np.asarray(days * _DAY + ticks[clock_codes]).view("M8[ns]")
    return np.asarray(days * (_DAY // 1000) + ticks[clock_codes] // 1000).view("M8[us]")


def _days(table: Table, column: int, dates: list[str], codes: Array) -> IntArray:
    """Days since 1970 of each distinct date."""
    fields = [_fields(date) for date in dates]
    # Spreadsheets write 02-Jan-24 with the day first.
    usual = ["dmy"] if any(field in _MONTHS for field in fields[codes[0]]) else ORDERS
    orders = [table.options.dates] if table.options.dates else usual
    readings = [np.array([_read_date(each, order) for each in fields]) for order in orders]

    def refuse(wrong: Array, problem: Callable[[int], str]) -> None:
        if wrong.any():
            row = int(np.argmax(wrong[codes]))
            table.refuse(column, row, problem(int(codes[row])))

    fitting = [days for days in readings if days.min() > _UNREAD]
    if not fitting:
        how = f" in the order {orders[0]}" if table.options.dates else ""
        refuse(
            np.max(readings, axis=0) == _UNREAD,
            lambda _: f"is not a date{how}; write it like 2024-01-31 13:45:00",
        )
        best = min(readings, key=lambda days: np.count_nonzero((days == _UNREAD)[codes]))
        refuse(best == _UNREAD, lambda _: "has its day and month in another order than other rows")
    days = fitting[0]
    for other in fitting[1:]:
        refuse(
            days != other,
            lambda at, other=other: (  # type: ignore[misc]
                f"may mean {np.datetime64(int(days[at]), 'D')} or "
                f"{np.datetime64(int(other[at]), 'D')}; say which with --dates dmy, mdy or ymd"
            ),
        )
    if np.ptp(days) > 50 * 365:
        is_short = np.array(
            [all(len(field) != 4 or field.isalpha() for field in f) for f in fields]
        )
        refuse(is_short, lambda _: "leaves its century in doubt; write years with four digits")
    return days


def _fields(date: str) -> list[str]:
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", date).strip().lower())
    text = re.sub(r"(?<=\d)(st|nd|rd|th|t$)|[年月日]", " ", text)
    if re.fullmatch(r"(19|20)\d{6} ?", text):
        return [text[:4], text[4:6], text[6:8]]
    return re.findall(r"\d+|[^\d\s/.,-]+", text)


def _read_date(fields: list[str], order: str) -> int:
    """A year of four digits that comes first, or a month's name, overrides the order."""
    if not all((field.isdecimal() and len(field) <= 4) or field in _MONTHS for field in fields):
        return _UNREAD
    is_year = [field.isdecimal() and len(field) == 4 for field in fields]
    if len(fields) == 2 and any(is_year):  # a month stands for its first day
        fields, order = [*(fields if is_year[0] else fields[::-1]), "1"], "ymd"
    elif len(fields) != 3:
        return _UNREAD
    elif is_year[0]:
        order = "ymd"
    elif fields[0] in _MONTHS:
        order = "mdy"
    elif fields[1] in _MONTHS and (order == "mdy" or is_year[2]):
        order = "dmy"
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    if not (year.isdecimal() and day.isdecimal() and len(year) in (2, 4) and len(day) <= 2):
        return _UNREAD
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
    return _day(century + int(year), _MONTHS.get(month) or int(month), int(day))


def _day(year: int, month: int, day: int) -> int:
    try:
        return datetime.date(year, month, day).toordinal() - _EPOCH
    except ValueError:
        return _UNREAD


def _clock(text: str) -> tuple[int, bool]:
    """Nanoseconds since midnight, less the zone's offset, and whether there is a zone."""
    if not (text := " ".join(text.lower().split())):
        return 0, False
    if not (found := _CLOCK.fullmatch(text)):
        return _UNREAD, False
    hours, minutes, seconds, fraction, half, zone, sign, zone_hours, zone_minutes = found.groups("")
    hour = int(hours)
    if not (1 <= hour <= 12 if half else hour < 24):
        return _UNREAD, False
    if half:
        hour = hour % 12 + 12 * (half == "p")
    offset = int(f"{sign}1") * (60 * int(zone_hours or 0) + int(zone_minutes or 0))
    second = 60 * (60 * hour + int(minutes) - offset) + int(seconds or 0)
    return second * 10**9 + int(fraction.ljust(9, "0")), bool(zone)
