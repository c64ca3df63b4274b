"""The spellings of dates and of times of day. Texts of one shape are read together."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from cmarkov._typing import BoolArray, IntArray

UNREAD = -(2**63)
DAY = 86_400 * 10**9
#: Formats, as for strptime, once each separator is a space. Those under "" leave no doubt.
_FORMATS = {
    "": "%Y %m %d,%Y%m%d,%Y %b %d,%b %d %Y,%b %d %y,%d %b %Y,%Y %m,%Y%m,%m %Y,%b %Y,%Y %b",
    "ymd": "%y %m %d,%y %b %d",
    "dmy": "%d %m %Y,%d %m %y,%d%m%Y,%d %b %y",
    "mdy": "%m %d %Y,%m %d %y,%m%d%Y,%d %b %y",
}
_FIELDS = {"%Y": "1111", "%y": "11", "%m": "11?", "%d": "11?", "%b": "[a-z]+"}
#: In a shape, every digit is a 1.
_SHAPE = bytes.maketrans(b"0123456789", b"1" * 10)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, None)
}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ")
_CLOCK = re.compile(
    r"\s*(t?(?P<hour>11?):(?P<minute>11)(:(?P<second>11)([.,](?P<fraction>1{1,9}))?)?\s*"
    r"((?P<half>[ap])\.?m\.?)?\s*"
    r"(?P<zone>z|utc|gmt|(utc|gmt)?(?P<sign>[+-])(?P<zone_hour>11):?(?P<zone_minute>11)?)?\s*)?"
)


def spaced_date(date: str) -> str:
    """The day, month and year alone, with a space for each separator."""
    text = _WEEKDAY.sub("", unicodedata.normalize("NFKC", date).strip().lower())
    text = re.sub(r"(?<=\d)(st|nd|rd|th|t$)|[年月日]|(?<=sep)t\b", " ", text)
    text = " ".join(re.findall(r"\d+|[^\d\s/.,-]+", text))
    return text.zfill(8) if len(text) == 7 and text.isdecimal() else text


def read_days(dates: list[str], orders: Sequence[str]) -> list[IntArray]:
    """For each order, the days since 1970 of dates from `spaced_date`, or UNREAD."""
    shapes = _shapes(dates)
    readings = [np.full(len(dates), UNREAD) for _ in orders]
    for days, order in zip(readings, orders, strict=True):
        for form in f"{_FORMATS['']},{_FORMATS[order]}".split(","):
            fields = re.sub("%(.)", lambda field: f"(?P<{field[1]}>{_FIELDS[field[0]]})", form)
            pattern = re.compile(fields if " " in form else fields.replace("11?", "11"))
            for found in filter(None, map(pattern.fullmatch, shapes)):
                rows = [at for at in shapes[found.string] if days[at] == UNREAD]
                days[rows] = _days(_numbers([dates[at] for at in rows], found), found)
    return readings


def _days(fields: dict[str, Any], found: re.Match[str]) -> IntArray:
    year = fields["Y"] if "Y" in fields else (fields["y"] + 31) % 100 + 1969
    month = fields["m"] if "m" in fields else _MONTH_NUMBERS.get(found["b"], 0)
    months = (12 * (year - 1970) + month - 1).astype("M8[M]")
    days = months.astype("M8[D]") + (fields.get("d", 1) - 1) * np.timedelta64(1, "D")
    exists = (year >= 1000) & (month >= 1) & (month <= 12) & (days.astype("M8[M]") == months)
    return np.where(exists, days.view(np.int64), UNREAD)


def read_clocks(clocks: list[str]) -> tuple[IntArray, BoolArray]:
    """Nanoseconds since midnight less the zone's offset, or UNREAD; and whether there is a zone."""
    ticks, is_zoned = np.full(len(clocks), UNREAD), np.zeros(len(clocks), bool)
    for shape, rows in _shapes(clocks).items():
        if found := _CLOCK.fullmatch(shape):
            fields = defaultdict(int, _numbers([clocks[at] for at in rows], found))
            ticks[rows], is_zoned[rows] = _ticks(fields, found), bool(found["zone"])
    return ticks, is_zoned


def _ticks(fields: dict[str, Any], found: re.Match[str]) -> IntArray:
    hour, minute, second = fields["hour"], fields["minute"], fields["second"]
    exists = (
        (minute < 60) & (second < 60) & (fields["zone_hour"] < 20) & (fields["zone_minute"] < 60)
    )
    if found["half"]:
        exists &= (hour >= 1) & (hour <= 12)
        hour = hour % 12 + 12 * (found["half"] == "p")
    fraction = fields["fraction"] * 10 ** (9 - len(found["fraction"] or ""))
    ticks = (3600 * hour + 60 * minute + second) * 10**9 + fraction
    offset = (3600 * fields["zone_hour"] + 60 * fields["zone_minute"]) * 10**9
    offset = -offset if found["sign"] == "-" else offset
    return np.where(exists & (ticks <= DAY), ticks - offset, UNREAD)


def _shapes(texts: list[str]) -> dict[str, list[int]]:
    """The positions of the texts of each shape."""
    shapes = defaultdict(list)
    for at, text in enumerate(texts):
        shapes[text.encode().translate(_SHAPE).lower()].append(at)
    return {shape.decode(): rows for shape, rows in shapes.items()}


def _numbers(texts: list[str], found: re.Match[str]) -> dict[str, Any]:
    """The fields of digits, in texts of the shape that was matched."""
    joined = "".join(texts).encode("ascii", "replace")  # a byte for each character
    digits = np.frombuffer(joined, np.uint8).reshape(len(texts), found.end()) - ord("0")
    return {
        name: digits[:, slice(*found.span(name))] @ 10 ** np.arange(len(text))[::-1]
        for name, text in found.groupdict("").items()
        if text.isdecimal()
    }
