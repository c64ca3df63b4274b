"""Reads a column of times: numbers, or dates in the one spelling that fits every row."""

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
#: Formats for strptime, once each separator is a space. Those under "" leave no doubt.
_FORMATS = {
    "": "%Y %m %d,%Y%m%d,%Y %b %d,%b %d %Y,%b %d %y,%d %b %Y,%Y %m,%Y%m,%m %Y,%b %Y,%Y %b",
    "ymd": "%y %m %d,%y %b %d",
    "dmy": "%d %m %Y,%d %m %y,%d%m%Y,%d %b %y",
    "mdy": "%m %d %Y,%m %d %y,%m%d%Y,%d %b %y",
}
_SHAPES = {"%Y": r"[1-9]\d{3}", "%y": r"\d\d", "%m": r"\d\d?", "%d": r"\d\d?", "%b": "[a-z]+"}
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
_ISO_DAY = r"[12]\d\d\d-\d\d-\d\d"
_ISO_CLOCK = r"[ T]\d\d:\d\d:\d\d(\.\d{1,6})?"
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"t?(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?(?:([ap])\.?m\.?)? ?"
    r"(z|utc|gmt|(?:utc|gmt)?([+-])([01]\d):?([0-5]\d)?)?",
    re.ASCII,
)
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
        if text := _disguised_dates(table, cell):
            return _spelled_times(table, column, text)
        return _numeric_times(table, column)
    if table.options.dates in ("serial", "none"):
        table.refuse(column, 0, f"is not a number, which --dates {table.options.dates} needs")
    if kind == "VARCHAR" and (stamps := _iso_times(table, cell, first)) is not None:
        return stamps
    return _spelled_times(table, column, f"{cell}::VARCHAR")


def _disguised_dates(table: Table, cell: str) -> str | None:
    """SQL for the text of dates like 202401 or 12.2023, if most of the column is in such a form."""
    text = f"trim({cell}::VARCHAR)"
    query = f"SELECT coalesce({text}, '') FROM cells ORDER BY rowid LIMIT {_SAMPLE}"
    sample = [row[0] for row in table.database.rows(query)]
    if table.options.dates in ("serial", "none") or all(map(_TENTHS.fullmatch, sample)):
        return None
    for form in _DISGUISED:
        if 2 * len(list(filter(form.fullmatch, sample))) > len(sample):
            table.note("the times are read as dates; give --dates none if they are plain numbers")
            if form is not _STAMP:
                return rf"regexp_replace({text}, '\.0$', '')"
            minutes = f"{text}[:8] || ' ' || {text}[9:10] || ':' || {text}[11:12]"
            return f"({minutes} || rtrim(':' || {text}[13:], ':'))"
    return None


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
    if table.options.dates == "serial":
        if (wrong := (values < 61) | (values >= 2_958_466)).any():
            table.refuse(column, int(wrong.argmax()), "is not a spreadsheet's date")
        since = np.rint(values * 86_400_000).astype("m8[ms]")
        return np.asarray(np.datetime64("1899-12-30") + since)
    if (values % 1).any() or np.abs(values).max() >= 2.0**63:
        return values
    whole = values.astype(np.int64)
    if np.abs(whole).max() >= 2**53:  # floats would round nanoseconds since 1970
        exact = table.each(f"try_cast(c{column} AS BIGINT)")
        return values if np.ma.is_masked(exact) else np.asarray(exact)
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


def _spelled_times(table: Table, column: int, text: str) -> Array:
    """Dates and clock times repeat, so each distinct one is read once."""
    (dates, date_codes), (clocks, clock_codes) = _dates_and_clocks(table, text)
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


def _dates_and_clocks(table: Table, text: str) -> list[tuple[list[str], Array]]:
    """The distinct texts before and from the hour, and each row's position among them."""
    colon = f"strpos({text}, ':')"
    cut = f"CASE WHEN {colon} > 0 THEN greatest({colon} - 3, 0) ELSE length({text}) END"
    n_distinct = table.database.rows(f"SELECT approx_count_distinct({text}) FROM cells")[0][0]
    if n_distinct > table.n_rows // 50:
        parts = f"left({text}, {cut})", f"substr({text}, {cut} + 1)"
        return [distinct_texts(table, part) for part in parts]
    # Many sequences share their times, and each is then cut once.
    texts, codes = distinct_texts(table, text)
    cuts = [(each, max(each.find(":") - 2, 0) if ":" in each else len(each)) for each in texts]
    return [([each[:at] for each, at in cuts], codes), ([each[at:] for each, at in cuts], codes)]


def _days(table: Table, column: int, dates: list[str], codes: Array) -> IntArray:
    """Days since 1970 of each distinct date."""
    spaced = list(map(_spaced, dates))
    # Spreadsheets write 02-Jan-24 with the day first.
    usual = ["dmy"] if re.search("[a-z]", spaced[codes[0]]) else ORDERS
    orders = [table.options.dates] if table.options.dates else usual
    readings = table.database.arrays(
        f"SELECT {', '.join(map(_reading, orders))} FROM (SELECT unnest(string_split("
        f"{quote(','.join(spaced))}, ',')) AS date)"
    )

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


def _spaced(date: str) -> str:
    """The day, month and year alone, with a space for each separator."""
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", date).strip().lower())
    text = re.sub(r"(?<=\d)(st|nd|rd|th|t$)|[年月日]|(?<=sep)t\b", " ", text)
    text = " ".join(re.findall(r"\d+|[^\d\s/.,-]+", text))
    return text.zfill(8) if len(text) == 7 and text.isdecimal() else text


def _reading(order: str) -> str:
    """SQL for the day of ``date``. Unguarded, strptime would take 24 for a year of four digits."""
    attempts = []
    for form in f"{_FORMATS['']},{_FORMATS[order]}".split(","):
        shape = re.sub("%.", lambda field: _SHAPES[field[0]], form)
        shape = shape if " " in form else shape.replace("?", "")
        attempts.append(
            f"CASE WHEN regexp_full_match(date, '{shape}') "
            f"THEN try_strptime(date, ['{form}', '{form.replace('%b', '%B')}']) END"
        )
    return f"coalesce(coalesce({', '.join(attempts)})::DATE - DATE '1970-01-01', {_UNREAD})"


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
