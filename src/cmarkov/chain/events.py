"""Reads an event table into sequences sorted by id and time."""

import numbers
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from cmarkov._loaded import is_instance
from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.labels import MISSING, encode_labels
from cmarkov.chain.tables import select_columns
from cmarkov.chain.times import as_duration, read_times


@dataclass(frozen=True)
class Events:
    """Rows sorted by id, then time. Sequence ``i`` is ``offsets[i]:offsets[i + 1]``."""

    ids: list[Any]
    offsets: IntArray
    states: list[Any]  #: the distinct labels, sorted
    codes: IntArray  #: each row's position in ``states``, or MISSING
    stamps: Array  #: each row's exact time: a number, datetime64 or timedelta64
    rows: IntArray  #: each row's position in the original table
    extra: dict[Any, Array]
    precision: Any = np.float64  #: the type that fractional times were rounded to

    @property
    def lengths(self) -> IntArray:
        """The number of rows of each id."""
        return np.diff(self.offsets)

    @property
    def is_dated(self) -> bool:
        """Whether the times are dates or durations, not plain numbers."""
        return self.stamps.dtype.kind in "Mm"

    def gaps(self, unit: Any = "day") -> FloatArray:
        """The time since the id's previous row, 0 at its first; subtracted before rounding."""
        return self._in_unit(self._exact_gaps(), unit)

    def follows_gap(self, max_gap: Any) -> BoolArray:
        """Whether each row comes more than ``max_gap`` after the id's previous one."""
        if self.is_dated:
            max_gap = as_duration(max_gap, "with dated times, max_gap")
            # The comparison is made in the finer unit, where a long duration would overflow.
            finer = np.result_type(self.stamps[:0] - self.stamps[:0], max_gap.dtype)
            max_gap = min(max_gap, np.array(2**63 - 1).astype(finer).astype(max_gap.dtype)[()])
        elif isinstance(max_gap, np.timedelta64) or not (
            isinstance(max_gap, numbers.Real) and float(max_gap) > 0
        ):
            raise ValueError(
                f"the times are plain numbers, so max_gap must be a positive number in their "
                f"unit, not {max_gap!r}"
            )
        elif self.stamps.dtype.kind == "f" and (self.stamps != self.stamps.round()).any():
            # 0.8 - 0.7 exceeds 0.1 by rounding alone.
            rounding = np.spacing(np.abs(self.stamps).astype(self.precision))
            max_gap = max_gap + 2 * rounding.astype(np.float64)
        return np.asarray(self._exact_gaps() > max_gap)

    def place(self, position: int) -> str:
        """Names a sorted row for a message: "id 'a', row 17"."""
        owner = self.ids[int(np.searchsorted(self.offsets, position, "right")) - 1]
        row = f"row {self.rows[position]}"
        return row if owner is None else f"id {owner!r}, {row}"

    def _exact_gaps(self) -> Array:
        stamps = self.stamps.astype(np.uint64) if self.stamps.dtype.kind in "iu" else self.stamps
        gaps = np.diff(stamps, prepend=stamps[:1])
        gaps[self.offsets[:-1]] = 0
        return gaps

    def _in_unit(self, values: Array, unit: Any) -> FloatArray:
        if self.is_dated:
            values = values / as_duration(unit, "the time unit")
        return np.asarray(values, np.float64)


def read_events(
    table: Any,
    *,
    id: Hashable | None,
    time: Hashable | None,
    state: Hashable,
    extra: Iterable[Hashable] = (),
    allow_missing_states: bool = False,
    allow_empty: bool = False,
    ties: Literal["raise", "keep"] = "raise",
) -> Events:
    """Read a pandas, Polars or Arrow table, or a dict of columns, in any row order.

    Without ``id`` the table is one sequence; without ``time`` its rows are in order. A row that
    repeats another's id, time, state and extra values is dropped, and one that contradicts it
    raises ValueError, unless ``ties="keep"`` takes both in table order. Messages count rows from 0.
    """
    if ties not in ("raise", "keep"):
        raise ValueError(f"ties must be 'raise' or 'keep', not {ties!r}")
    extra = list(extra)
    names = [state, *(name for name in (id, time) if name is not None), *extra]
    columns = select_columns(table, names)
    size = len(columns[state])
    if not size and allow_empty:
        none = np.empty(0, np.int64)
        return Events([], np.zeros(1, np.int64), [], none, none, none, dict.fromkeys(extra, none))
    if not size:
        raise ValueError("the table has no rows")
    states, codes = _encode(columns, state, allow_missing_states)
    ids, owners = ([None], np.zeros(size, np.int64)) if id is None else _encode(columns, id, False)
    given = np.arange(size) if time is None else column_values(columns[time])
    stamps = read_times(given, time)
    rows = sort_rows(owners, stamps, stable=ties == "keep")
    sizes = np.bincount(owners)
    events = Events(
        ids,
        np.r_[0, np.cumsum(sizes)],
        states,
        codes[rows],
        stamps[rows],
        rows,
        {name: column_values(columns[name])[rows] for name in extra},
        given.dtype if given.dtype in (np.float16, np.float32) else np.float64,
    )
    return events if ties == "keep" else _drop_repeats(events, state)


def _encode(columns: dict[Any, Any], name: Any, allow_missing: bool) -> tuple[list[Any], IntArray]:
    try:
        labels, codes = encode_labels(columns[name])
    except ValueError as error:
        raise ValueError(f"column {name!r}: {error}") from None
    if not allow_missing and codes.min() == MISSING:
        raise ValueError(f"row {codes.argmin()}: the value in column {name!r} is missing")
    return labels, codes


def column_values(column: Any) -> Array:
    """A column of any library as an array, with zoned times in UTC."""
    if is_instance(column, "numpy.ma", "MaskedArray"):
        column = column.tolist()
    if isinstance(column, np.ndarray):
        return column
    if isinstance(column, list | tuple | range):
        numeric = {int, float, bool}.issuperset(map(type, column))
        return np.array(column) if numeric else np.fromiter(column, object, len(column))
    import narwhals as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return np.asarray(column)
    if getattr(series.dtype, "time_zone", None):
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    return np.asarray(series.to_numpy())


def sort_rows(owners: IntArray, stamps: Array, stable: bool) -> IntArray:
    """The rows by owner, then time. Logs mostly arrive sorted by one of the two."""
    keys = stamps.view(np.int64) if stamps.dtype.kind in "Mm" else stamps
    rows = np.arange(owners.size)
    backward = keys[1:] < keys[:-1]
    if (owners[1:] >= owners[:-1]).all() and not (backward & (owners[1:] == owners[:-1])).any():
        return rows
    by_time = np.argsort(keys, kind="stable" if stable else None) if backward.any() else None
    # Sorting owner and position as one integer is a stable sort, and far quicker than argsort.
    bits = owners.size.bit_length()
    packed = (owners if by_time is None else owners[by_time]) << bits | rows
    packed.sort()
    packed &= (1 << bits) - 1
    return packed if by_time is None else by_time[packed]


def _drop_repeats(events: Events, state: Any) -> Events:
    tied = events.stamps[1:] == events.stamps[:-1]
    tied[events.offsets[1:-1] - 1] = False
    earlier = np.flatnonzero(tied)
    if not earlier.size:
        return events
    pairs = np.r_[earlier, earlier + 1]
    compared = {name: encode_labels(values[pairs]) for name, values in events.extra.items()}
    for name, (labels, codes) in {state: (events.states, events.codes[pairs]), **compared}.items():
        before, after = codes.reshape(2, -1)
        if (before != after).any():
            pair = int(np.argmax(before != after))
            position, shown = int(earlier[pair]), [*labels, None]
            raise ValueError(
                f"{events.place(position)} and row {events.rows[position + 1]} have the same time "
                f"{events.stamps[position]} but conflicting values in column {name!r}: "
                f"{shown[before[pair]]!r} and {shown[after[pair]]!r}"
            )
    keep = np.r_[True, ~tied]
    return replace(
        events,
        offsets=events.offsets - np.searchsorted(earlier + 1, events.offsets),
        codes=events.codes[keep],
        stamps=events.stamps[keep],
        rows=events.rows[keep],
        extra={name: values[keep] for name, values in events.extra.items()},
    )
