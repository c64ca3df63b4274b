"""Checks the timed readings of a hidden model, and puts them in the form the kernels read."""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_bounds, as_table
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray
from cmarkov.chain.events import column_values
from cmarkov.chain.labels import MISSING, States, encode_labels, preview
from cmarkov.chain.times import as_duration, read_times
from cmarkov.ctmc.steps import NOT_ENTERED, Timeline
from cmarkov.ctmc.structure import Structure
from cmarkov.inference import engine
from cmarkov.inference.densities import Density
from cmarkov.inference.errors import check_data


class Readings(NamedTuple):
    X: Array  #: NaN at the rows that record an exact entry
    known: IntArray  #: each row's place among the live states, or MISSING
    timeline: Timeline
    is_dated: bool

    def log_emissions(self, density: Density, rows: slice) -> FloatArray:
        """The log density of each of these rows in each live state that `known` leaves open."""
        try:
            values = engine.log_densities(density, self.X[rows], n_jobs=1)
        except ValueError:
            check_data(density, self.X)  # names the row within all of X
            raise
        known = self.known[rows]
        fixed = (known != MISSING).nonzero()[0]
        if len(fixed):
            kept = values[fixed, known[fixed]]
            values[fixed] = -np.inf
            values[fixed, known[fixed]] = kept
        return values

    def every(self, stride: int) -> "Readings":
        """Every ``stride``-th sequence."""
        bounds, *per_row = self.timeline
        lengths = np.diff(bounds)
        kept = np.repeat(np.arange(len(lengths)) % stride == 0, lengths)
        timeline = Timeline(np.r_[0, lengths[::stride].cumsum()], *(part[kept] for part in per_row))
        return Readings(self.X[kept], self.known[kept], timeline, self.is_dated)


def column_names(X: Any) -> list[str] | None:
    names = getattr(X, "column_names", None) or getattr(X, "columns", None)
    return None if names is None else [str(name) for name in names]


def check_columns(X: Any, fitted: list[str] | None) -> None:
    names = column_names(X)
    if names is not None and fitted is not None and names != fitted:
        raise ValueError(f"X has the columns {preview(names)}, but the fit had {preview(fitted)}")


def read_readings(
    structure: Structure, X: Any, times: Any, lengths: ArrayLike | None, known: Any, unit: Any
) -> Readings:
    table, sure = _read_values(structure, X, known)
    size = len(table)
    bounds = np.array([0, size]) if lengths is None else as_bounds(lengths, size)
    lasts = bounds[bounds > 0] - 1
    entered, places = np.empty((2, size), np.int64)
    entered.fill(NOT_ENTERED)
    places.fill(MISSING)
    if sure is not None:
        places = _live_places(structure)[sure]
        timed = (sure != MISSING) & (places == MISSING)
        if timed.any():
            table, entered[timed] = np.where(timed[:, None], np.nan, table), sure[timed]
        timed[lasts] = False
        if timed.any():
            row = int(timed.argmax())
            label = structure.states.labels[sure[row]]
            raise ValueError(
                f"{_place(bounds, row)} enters the exact state {label!r}, but more rows follow; "
                "end the sequence there, and check lengths"
            )
    stamps = read_times(_one_column(times, "times"), "times")
    _check_rows("times", len(stamps), size)
    waits = _waits(stamps, bounds, lasts, unit)
    timeline = Timeline(bounds, waits, np.zeros(size, np.int64), entered)
    return Readings(table, places, timeline, stamps.dtype.kind in "Mm")


def _live_places(structure: Structure) -> IntArray:
    """Each state's place among the live ones, and then one more entry for MISSING."""
    places = np.full(len(structure.is_exact) + 1, MISSING)
    places[structure.live] = np.arange(len(structure.live))
    return places


def _read_values(structure: Structure, X: Any, known: Any) -> tuple[Array, IntArray | None]:
    """The readings as numbers, and each row's certain state if any row can have one."""
    states, sure = structure.states, None
    if structure.emission == "misclassification":
        seen = _read_states(X, states, "X")
        places = _live_places(structure)[seen]
        table: Array = np.where(places == MISSING, np.nan, places)[:, None]
        sure = np.where(places == MISSING, seen, MISSING)
    else:
        table = as_table(X)
    if known is None:
        return table, sure
    stated = _read_states(known, states, "known")
    _check_rows("known", len(stated), len(table))
    if sure is None:
        return table, stated
    conflict = (sure != MISSING) & (stated != MISSING) & (sure != stated)
    if conflict.any():
        row = int(conflict.argmax())
        raise ValueError(
            f"row {row}: X has the exact state {states.labels[sure[row]]!r}, but known has "
            f"{states.labels[stated[row]]!r}"
        )
    return table, np.maximum(sure, stated)


def _waits(stamps: Array, bounds: IntArray, lasts: IntArray, unit: Any) -> FloatArray:
    """The time from each row to the next of its sequence."""
    waits, backward = np.empty(len(stamps)), np.empty(len(stamps), bool)
    np.less(stamps[1:], stamps[:-1], out=backward[:-1])
    with np.errstate(over="ignore"):
        waits[:-1] = time_between(stamps[:-1], stamps[1:], unit)
    waits[lasts], backward[lasts] = 0, False
    if np.count_nonzero(backward):
        row = int(backward.argmax()) + 1
        raise ValueError(
            f"{_place(bounds, row)} has the time {stamps[row]}, earlier than {stamps[row - 1]} in "
            "the row before; sort each sequence by time, and give lengths if there are several"
        )
    if len(waits) and waits[row := int(waits.argmax())] == np.inf:
        raise ValueError(f"{_place(bounds, row + 1)} comes after a wait too long for a float")
    return waits


def time_between(earlier: Array, later: Array, unit: Any) -> FloatArray:
    """Subtracted before rounding, so that large integer stamps lose nothing."""
    if later.dtype.kind in "Mm":
        return np.asarray((later - earlier) / as_duration(unit, "the time unit"))
    if later.dtype.kind in "iu" and earlier.dtype.kind in "iu":
        earlier, later = earlier.astype(np.uint64), later.astype(np.uint64)
    return np.asarray(later - earlier, np.float64)


def _one_column(values: Any, name: str) -> Array:
    if type(values) is np.ndarray and values.ndim == 1:
        return values
    shape = getattr(values, "shape", (0,))
    column = np.asarray(values) if len(shape) != 1 else column_values(values)
    if column.ndim == 0 or column.shape[1:] not in ((), (1,)):
        raise ValueError(f"{name} must have one value a row, not shape {column.shape}")
    return column.ravel()


def _read_states(values: Any, states: States, name: str) -> IntArray:
    """Each row's state, or MISSING for None, NaN and, unless it is a state, -1."""
    labels, codes = encode_labels(_one_column(values, name))
    places = [
        MISSING if label == -1 and -1 not in states else states.find(label) for label in labels
    ]
    if None in places:
        code = places.index(None)
        raise ValueError(
            f"{name} has {labels[code]!r:.60} in row {np.argmax(codes == code)}, but the states "
            f"are {preview(states.labels)}"
        )
    return np.array([*places, MISSING], np.int64)[codes]


def _check_rows(name: str, rows: int, expected: int) -> None:
    if rows != expected:
        raise ValueError(f"{name} has {rows:,} rows, but X has {expected:,}")


def _place(bounds: IntArray, row: int) -> str:
    return f"row {row} (sequence {np.searchsorted(bounds, row, side='right') - 1})"
