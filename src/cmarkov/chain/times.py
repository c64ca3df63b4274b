"""Reads a column of times: numbers, dates, durations or ISO 8601 text."""

import datetime
import numbers
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import repeat
from operator import floordiv
from typing import Any, NoReturn

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.chain.labels import is_missing

_SECONDS = {
    **dict.fromkeys(["ms", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "sec", "second"], 1.0),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hr", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
    **dict.fromkeys(["w", "week"], 7 * 86400.0),
    **dict.fromkeys(["y", "year"], 365.25 * 86400),
}
_MICROSECOND = datetime.timedelta(microseconds=1)
_LONGEST = (2**63 - 1) * _MICROSECOND
_BELOW_MICROSECONDS = re.compile(r"[.,]\d{6}(\d{1,3})")


def as_duration(value: Any, what: str) -> np.timedelta64:
    """A timedelta of any library, or text such as "hour" or "30 min". A year is 365.25 days."""
    found = value
    if isinstance(value, str):
        unit = value.strip().lstrip("0123456789.")
        amount, unit = value.strip().removesuffix(unit) or "1", unit.strip().lower()
        seconds = _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"))
        if seconds and amount.replace(".", "", 1).isdecimal() and float(amount) * seconds < 9e12:
            found = datetime.timedelta(seconds=float(amount) * seconds)
    if getattr(found, "nanoseconds", 0):
        found = found.to_timedelta64()
    elif isinstance(found, datetime.timedelta) and found.days >= 0:
        found = np.timedelta64(min(found, _LONGEST))
    # NumPy's months and years have no fixed length, and a generic unit has none at all.
    is_fixed = isinstance(found, np.timedelta64) and _unit(found) not in ("Y", "M", "generic")
    if is_fixed and found.view(np.int64) > 0:
        return np.timedelta64(found)
    raise ValueError(
        f"{what} must be a positive duration: a timedelta, or text such as 'hour' or '30 min' in "
        f"ms, s, min, h, d, w or y; not {value!r}"
    )


def read_times(values: Array, column: Any) -> Array:
    """The column as numbers, datetime64 (in UTC if it has time zones) or timedelta64."""
    if values.dtype.kind not in "iufMm":
        values = _parse(values.tolist(), column)
    elif values.dtype.kind == "M" and _unit(values) in ("Y", "M"):
        values = values.astype("M8[D]")
    known = np.isfinite(values)
    if not known.all():
        _refuse_missing(int(np.argmin(known)), column)
    if values.dtype.kind in "Mm" and _unit(values) == "ns" and values.size:
        return _without_overflow(values, column)
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def _unit(times: Any) -> str:
    return str(np.datetime_data(times.dtype)[0])


def _refuse_missing(row: int, column: Any) -> NoReturn:
    raise ValueError(f"row {row}: the time in column {column!r} is missing or infinite")


def _without_overflow(values: Array, column: Any) -> Array:
    """Differences in nanoseconds wrap after 292 years, which a placeholder date can span."""
    ticks = values.view(np.int64)
    if int(ticks.max()) - int(ticks.min()) < 2**63:
        return values
    if (ticks % 1000).any():
        raise ValueError(
            f"rows {ticks.argmin()} and {ticks.argmax()} of column {column!r} are over 292 years "
            "apart, too far for nanoseconds; round the times to microseconds"
        )
    return values.astype(f"{values.dtype.kind}8[us]")


def _parse(given: list[Any], column: Any) -> Array:
    if not given:
        return np.empty(0)
    times = _read_texts(given)
    samples = {(type(time), getattr(time, "tzinfo", None) is None): time for time in times}
    kinds, types = set(map(_kind, samples.values())), {kind for kind, _ in samples}
    if len(kinds) > 1 or None in kinds:
        _refuse_odd_row(given, times, column)
    if kinds == {"a number"}:
        # Floats would round nanoseconds since 1970, and so make ties.
        whole = all(issubclass(kind, numbers.Integral) for kind in types)
        return np.array(times, "i8" if whole and max(map(abs, times)) < 2**63 else "f8")
    if all(issubclass(kind, datetime.datetime) for kind in types):
        epoch = datetime.datetime(1970, 1, 1, tzinfo=times[0].tzinfo and datetime.UTC)
        spans = map(datetime.datetime.__sub__, times, repeat(epoch))
        stamps = np.fromiter(map(floordiv, spans, repeat(_MICROSECOND)), np.int64).view("M8[us]")
    else:
        code, scalar = ("m8", np.timedelta64) if kinds == {"a duration"} else ("M8", np.datetime64)
        stamps = np.array([scalar(time) for time in times])
        stamps = stamps if _unit(stamps) == "ns" else stamps.astype(f"{code}[us]")
    extra = _nanoseconds(given)
    if extra is not None and extra.any():
        microseconds = stamps.astype(f"{stamps.dtype.kind}8[us]").view(np.int64)
        if np.abs(microseconds).max() < 2**63 // 1000:  # the years are from 1678 to 2262
            return np.asarray(stamps.astype(f"{stamps.dtype.kind}8[ns]") + extra.view("m8[ns]"))
    return stamps


def _nanoseconds(given: list[Any]) -> IntArray | None:
    """What text and pandas' times hold below the microseconds that Python's keep."""
    types = set(map(type, given))
    if types == {str} and not _BELOW_MICROSECONDS.search(" ".join(given)):
        return None
    if types <= {datetime.datetime, datetime.date, datetime.timedelta}:
        return None

    def of(time: Any) -> int:
        if not isinstance(time, str):
            return getattr(time, "nanosecond", 0) or getattr(time, "nanoseconds", 0)
        digits = _BELOW_MICROSECONDS.search(time)
        return int(digits[1].ljust(3, "0")) if digits else 0

    return np.fromiter(map(of, given), np.int64)


def _kind(time: Any) -> str | None:
    if isinstance(time, list | np.ndarray) or is_missing(time):
        return None
    if isinstance(time, datetime.timedelta | np.timedelta64):
        return "a duration"
    if isinstance(time, datetime.date | np.datetime64):
        return f"a time {'with' if getattr(time, 'tzinfo', None) else 'without'} a zone"
    is_number = isinstance(time, numbers.Number) and not isinstance(time, bool | complex)
    return "a number" if is_number else None


def _refuse_odd_row(given: list[Any], times: list[Any], column: Any) -> NoReturn:
    expected = _kind(times[0])
    kinds = enumerate(map(_kind, times))
    row, kind = next((row, kind) for row, kind in kinds if kind is None or kind != expected)
    value = given[row]
    if not value.strip() if isinstance(value, str) else not np.ndim(value) and is_missing(value):
        _refuse_missing(row, column)
    problem = (
        f"is {kind}, but row 0 holds {expected}"
        if kind
        else "is not a number or an ISO 8601 date such as 2024-01-31 13:45:00; "
        "convert the column first"
    )
    raise ValueError(f"row {row}: {value!r:.60} in column {column!r} {problem}")


def _read_texts(given: list[Any]) -> list[Any]:
    """The values, with text replaced by what it spells."""
    first = _read_text(given[0]) if isinstance(given[0], str) else None
    if first is not None and set(map(type, given)) == {str}:
        with suppress(ValueError):  # a column is mostly spelt one way
            return list(map(getattr(first, "fromisoformat", type(first)), given))
    return [_read_text(value.strip()) if isinstance(value, str) else value for value in given]


def _read_text(text: str) -> Any:
    """Digits are a number, but for a date such as 20240131. Unreadable text gives None."""
    date = datetime.datetime.fromisoformat
    is_date = ":" in text or (len(text) == 8 and text.startswith(("19", "20")))
    readers: list[Callable[[str], Any]] = [date, int, float] if is_date else [int, float, date]
    for reader in readers:
        with suppress(ValueError):
            return reader(text)
    return None
