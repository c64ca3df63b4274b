"""Reads a column of times: numbers, dates, durations or ISO 8601 text."""

import datetime
import numbers
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from cmarkov._typing import Array
from cmarkov.chain.labels import MISSING, encode_labels

_SECONDS = {
    **dict.fromkeys(["ms", "millisecond"], 1e-3),
    **dict.fromkeys(["s", "second"], 1.0),
    **dict.fromkeys(["min", "minute"], 60.0),
    **dict.fromkeys(["h", "hour"], 3600.0),
    **dict.fromkeys(["d", "day"], 86400.0),
    **dict.fromkeys(["w", "week"], 7 * 86400.0),
    **dict.fromkeys(["y", "year"], 365.25 * 86400),
}


def as_duration(value: Any, what: str) -> np.timedelta64:
    """A timedelta of any library, or text such as "hour" or "30 min". A year is 365.25 days."""
    if isinstance(value, str):
        unit = value.strip().lstrip("0123456789.")
        amount, unit = value.strip().removesuffix(unit) or "1", unit.strip().lower()
        seconds = _SECONDS.get(unit) or _SECONDS.get(unit.removesuffix("s"))
        if seconds and amount.replace(".", "", 1).isdecimal() and float(amount) * seconds < 9e12:
            value = datetime.timedelta(seconds=float(amount) * seconds)
    if isinstance(value, datetime.timedelta):
        value = np.timedelta64(value)
    if isinstance(value, np.timedelta64) and value > np.timedelta64(0, "s"):
        return value
    raise ValueError(
        f"{what} must be a positive duration, such as a timedelta, 'hour' or '30 min', "
        f"not {value!r}"
    )


def read_times(values: Array, column: Any) -> Array:
    """The column as numbers, datetime64 (in UTC if it has time zones) or timedelta64."""
    if values.dtype.kind not in "iufMm":
        values = _parse(values, column)
    elif values.dtype.kind == "M" and np.datetime_data(values.dtype)[0] in "YM":
        values = values.astype("M8[D]")
    known = np.isfinite(values)
    if not known.all():
        row = int(np.argmin(known))
        raise ValueError(f"row {row}: the time in column {column!r} is missing or infinite")
    return values.astype(np.float64, copy=False) if values.dtype.kind == "f" else values


def _parse(values: Array, column: Any) -> Array:
    distinct, codes = encode_labels(values)
    if (codes == MISSING).any():
        return np.where(codes == MISSING, np.nan, 0.0)
    parsed = [_parse_one(value) for value in distinct]
    kinds = [kind for kind, _ in parsed]
    expected = kinds[codes[0]]
    odd = np.array([kind is None or kind != expected for kind in kinds])[codes]
    if odd.any():
        row = int(np.argmax(odd))
        problem = (
            f"is {kinds[codes[row]]}, but row 0 holds {expected}"
            if kinds[codes[row]]
            else "is not a number or an ISO 8601 date such as 2024-01-31 13:45:00; "
            "convert the column first"
        )
        raise ValueError(f"row {row}: {distinct[codes[row]]!r:.60} in column {column!r} {problem}")
    dtype = {"a number": "f8", "a duration": "m8[us]"}.get(expected or "", "M8[us]")
    found = [value for _, value in parsed]
    # Floats would round nanoseconds since 1970, and so make ties.
    exact = all(type(value) is int and abs(value) < 2**63 for value in found)
    return np.asarray(np.array(found, "i8" if exact else dtype)[codes])


def _parse_one(value: Any) -> tuple[str | None, Any]:
    """What kind of time this is, and its value."""
    if isinstance(value, str):
        value = _read_text(value.strip())
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return "a duration", value
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return "a time with a zone", value.astimezone(datetime.UTC).replace(tzinfo=None)
    if isinstance(value, datetime.date | np.datetime64):
        return "a time without a zone", value
    if isinstance(value, numbers.Number) and not isinstance(value, bool | complex):
        return "a number", value
    return None, None


def _read_text(text: str) -> Any:
    """Digits are a number, but for a date such as 20240131. Unreadable text gives None."""
    date = datetime.datetime.fromisoformat
    is_date = ":" in text or (len(text) == 8 and text.startswith(("19", "20")))
    readers: list[Callable[[str], Any]] = [date, int, float] if is_date else [int, float, date]
    for reader in readers:
        with suppress(ValueError):
            return reader(text)
    return None
