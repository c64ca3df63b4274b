"""Filters a hidden continuous-time chain one reading at a time."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cmarkov._checks import as_doubles
from cmarkov._typing import FloatArray
from cmarkov.chain.labels import is_missing, preview
from cmarkov.chain.times import as_duration, read_times
from cmarkov.ctmc.generator import as_times
from cmarkov.ctmc.matrices import product_seconds
from cmarkov.ctmc.passage import FirstPassage
from cmarkov.ctmc.readings import check_columns
from cmarkov.ctmc.saved import saved_value
from cmarkov.inference import ImpossibleSequenceError, engine
from cmarkov.inference.stream import Filter, beliefs_of, logs_of

if TYPE_CHECKING:
    from cmarkov.ctmc.hidden import HiddenCTMC

_LEAST_STATES_TO_CARRY = 24


class TimedStream:
    """The state of one subject given its readings so far, in constant memory.

    Made by `HiddenCTMC.stream`. A refused reading changes nothing, and `cmarkov.save` keeps a
    stream for later.

    Attributes:
        time: that of the last reading, as a number or a NumPy date in UTC; None before the first.
    """

    def __init__(self, owner: "HiddenCTMC") -> None:
        self._model = model = owner._model
        self._owner = owner.__copy__()
        self._generator, self._chain = model.generator, model.structure.live_chain
        self._live, self._live_place = self._chain.states, self._chain.places
        # The last wait, and its matrix if that was computed and has no faint entries.
        self._wait, self._is_faint = 0.0, False
        self._matrix: FloatArray | None = self._chain.identity
        self._filter = Filter(
            engine.Model(model.values.start, None, model.values.emissions.density())
        )
        # After a blank step, even the first reading has a matrix, which can carry a known state.
        self._filter._restore(model.values.start[None], 1, 0.0)
        self._entered: int | None = None
        self.time: Any = None

    @cached_property
    def _unit(self) -> np.timedelta64:
        return as_duration(self._owner.unit, "unit")

    @property
    def probabilities(self) -> FloatArray:
        """The current distribution over all the states."""
        filtered = self._filter.filtered
        assert filtered is not None
        return self._over_all_states(filtered)

    @property
    def log_likelihood(self) -> float:
        """That of the readings so far."""
        return float(self._filter.log_prob)

    def update(self, x: Any, time: Any, known: Any = None) -> FloatArray:
        """Take in a reading, None if it is missing, and return the new `probabilities`."""
        if self._entered is not None:
            raise ValueError("this stream has entered an exact state; start another")
        stamp, wait = self._wait_until(time)
        x, state = self._read(x, known)
        step = self._matrix_for(wait)
        matrix, entered = self._chain.identity if step is None else step, None
        if state in self._live_place:
            matrix = matrix * (self._live == state)
        elif state is not None:
            x, matrix, entered = None, matrix * self._generator[self._live, state], state
        try:
            if step is None:
                filtered = self._carry_and_update(wait, x, matrix)
            else:
                filtered = self._filter.update(x, matrix)
        except ImpossibleSequenceError as error:
            cause = f"no state that can be reached by time {time} explains this reading"
            raise ImpossibleSequenceError(0, error.step - 1, cause) from None
        self.time, self._entered = stamp, entered
        return self._over_all_states(filtered)

    def _matrix_for(self, wait: float) -> FloatArray | None:
        """P(wait); None if it has faint entries, or would cost more than carrying the belief."""
        if wait != self._wait:
            self._wait, self._matrix, self._is_faint = wait, None, False
            # A wait that comes a second time is likely to repay its matrix.
            if len(self._live) >= _LEAST_STATES_TO_CARRY and self._can_carry(wait, 12):
                return None
        if self._matrix is None and not self._is_faint:
            self._matrix = self._model.compiled.matrix(wait)
            self._is_faint = self._matrix is None
        return self._matrix

    def _can_carry(self, wait: float, products: int) -> bool:
        """Whether that costs less than so many products of matrices."""
        cost = self._model.carrier.seconds(wait)
        return wait > 0 and cost < products * product_seconds(len(self._live))

    def _carried(self, beliefs: FloatArray, wait: float) -> tuple[FloatArray, float]:
        """The belief after a wait, as one row, and the log probability of lasting it."""
        if self._can_carry(wait, 300) and (found := self._model.carrier.carry(beliefs, wait)):
            return found
        logs = self._chain.log_carry(self._generator, logs_of(beliefs), wait)
        total = float(np.logaddexp.reduce(logs))
        if total == -math.inf:
            cause = "the logarithm of its probability overflows"
            raise ImpossibleSequenceError(0, self._filter.n_steps, cause)
        return beliefs_of(logs[None] - total), total

    def _carry_and_update(self, wait: float, x: Any, matrix: FloatArray) -> FloatArray:
        """An update whose matrix leaves out the wait."""
        before = window, n_steps, log_prob = self._filter._snapshot()
        beliefs, total = self._carried(window[0], wait)
        try:
            self._filter._restore(beliefs, n_steps, log_prob + total)
            return self._filter.update(x, matrix)
        except BaseException:
            self._filter._restore(*before)
            raise

    def _over_all_states(self, filtered: FloatArray) -> FloatArray:
        if len(filtered) == len(self._generator):
            return filtered
        probabilities = np.zeros(len(self._generator))
        if self._entered is None:
            probabilities[self._live] = filtered
        else:
            probabilities[self._entered] = 1
        return probabilities

    def remaining_life(self, *, targets: Any = None, elapsed: float = 0.0) -> FirstPassage:
        """The time left after the last reading; see `HiddenCTMC.remaining_life`."""
        wait = as_times(elapsed, "elapsed", self._model.chain.time_unit)
        if wait.ndim:
            raise ValueError(f"elapsed must be one number, not shape {wait.shape}")
        now = self._model.after_waiting(self.probabilities[None], wait)
        return FirstPassage(self._model.stopped_chain(targets), now[0])

    def _wait_until(self, time: Any) -> tuple[Any, float]:
        """The time as a Python number or a NumPy date, and how long after the last it is."""
        stamp: Any
        if type(time) is int or (isinstance(time, float) and math.isfinite(time)):
            stamp, is_dated = time if type(time) is int else float(time), False
        elif np.ndim(time):
            raise ValueError(f"time must be one number or date, not {time!r:.60}")
        else:
            stamp = read_times(np.array([time]), "time")[0]
            is_dated = stamp.dtype.kind in "Mm"
            stamp = stamp if is_dated else stamp.item()
            self._model.check_times(is_dated)
        if self.time is None:
            return stamp, 0.0
        if type(stamp) is not type(self.time) and (is_dated or isinstance(self.time, np.generic)):
            raise ValueError(
                f"the time {time!r} is not of the same kind as the last, {self.time!r}"
            )
        if stamp < self.time:
            raise ValueError(f"the time {time} is earlier than the last reading's, {self.time}")
        wait = float((stamp - self.time) / self._unit if is_dated else stamp - self.time)
        if wait == math.inf:
            raise ValueError(f"the time {time} comes after a wait too long for a float")
        return stamp, wait

    def _read(self, x: Any, known: Any) -> tuple[Any, int | None]:
        """The reading as the filter takes it, and the state that is certain; either may be None."""
        structure = self._model.structure
        state = None if known is None else self._state(known, "known state")
        if structure.emission == "misclassification":
            seen = self._state(x, "reading")
            if seen is None or seen in self._live_place:
                return self._live_place.get(seen), state
            if state not in (None, seen):
                raise ValueError(f"the reading is the exact state {x!r}, but known is {known!r}")
            return None, seen
        if x is None or isinstance(x, (float, int)):
            return x, state
        if type(x) is not np.ndarray or x.dtype == object:
            cells = np.asarray(_in_column_order(x, self._model.columns), object).ravel()
            if len(cells) == 1 and not np.ndim(x) and is_missing(x):
                return None, state
            x = [np.nan if is_missing(cell) else cell for cell in cells]
        row = as_doubles(x, "the reading").ravel()
        self._model.check_width(len(row))
        return row, state

    def _state(self, label: Any, what: str) -> int | None:
        states = self._model.structure.states
        if label is None:
            return None
        if label not in states and not np.ndim(label) and (is_missing(label) or label == -1):
            return None
        return states.index(label, what)

    def __repr__(self) -> str:
        return f"TimedStream({self._filter.n_steps - 1:,} readings, the last at {self.time})"

    def _to_state(self) -> dict[str, Any]:
        progress = self._filter._get_progress()
        return {
            "model": self._owner,
            "filter": progress,
            "entered": self._entered,
            "time": self.time,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        from cmarkov.ctmc.hidden import HiddenCTMC

        stream = cls(saved_value(state, "model", HiddenCTMC))
        stream._filter._set_progress(saved_value(state, "filter", dict))
        stream._entered = saved_value(state, "entered", int | None)
        exact = np.flatnonzero(stream._model.structure.is_exact).tolist()
        if stream._entered not in (None, *exact) or not stream._filter.n_steps:
            raise ValueError("the saved state of the stream is inconsistent")
        if (time := saved_value(state, "time", object)) is not None:
            stream.time = stream._wait_until(time)[0]
        return stream

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)


def _in_column_order(x: Any, columns: list[str] | None) -> Any:
    """The values of a reading that names them, such as a dict or a row of a frame."""
    check_columns(x, columns)
    if columns is None or not hasattr(x, "keys") or hasattr(x, "columns"):
        return x
    named = {str(name): value for name, value in x.items()}
    for column in columns:
        if column not in named:
            raise ValueError(f"the reading has no {column!r}; the fit had {preview(columns)}")
    return [named[column] for column in columns]
