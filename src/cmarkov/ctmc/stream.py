"""Filters a hidden continuous-time chain one reading at a time."""

import math
from typing import Any

import numpy as np

from cmarkov import inference
from cmarkov._checks import as_doubles
from cmarkov._typing import Array, FloatArray
from cmarkov.chain.labels import is_missing
from cmarkov.chain.times import as_duration, read_times
from cmarkov.ctmc.generator import as_dense, as_times
from cmarkov.ctmc.hidden_model import HiddenModel
from cmarkov.ctmc.passage import FirstPassage
from cmarkov.ctmc.readings import check_columns
from cmarkov.inference import engine


class Stream:
    """The state of one subject given its readings so far, in constant memory.

    Made by `HiddenCTMC.stream`. A refused reading changes nothing, and a stream can be pickled.

    Attributes:
        probabilities: the current distribution over all the states.
        log_likelihood: that of the readings so far.
        time: that of the last reading, or None.
    """

    def __init__(self, model: HiddenModel, unit: Any) -> None:
        self._model, self._unit = model, as_duration(unit, "unit")
        structure = model.structure
        self._live, self._density = structure.live, model.values.emissions.density()
        self._live_cells = np.ix_(self._live, self._live)
        self._ones = np.ones(len(self._live))
        self._wait, self._matrix = 0.0, np.eye(len(self._live))
        # Logarithms, so that a state can come back from any improbability.
        with np.errstate(divide="ignore"):
            self._log_filtered = np.log(model.values.start)
        self._stamp: Any = None
        self._ended = False
        self.probabilities: FloatArray = structure.widened(model.values.start.copy())
        self.log_likelihood = 0.0
        self.time: Any = None

    def update(self, x: Any, time: Any, known: Any = None) -> FloatArray:
        """Take in a reading, None if it is missing, and return the new `probabilities`."""
        if self._ended:
            raise ValueError("this stream has entered an exact state; start another")
        structure = self._model.structure
        stamp, wait = self._wait_until(time)
        x, state = self._read(x, known)
        ended = state is not None and bool(structure.is_exact[state])
        rows = np.zeros((2, len(self._live)))
        rows[0] = self._log_filtered
        if ended:
            with np.errstate(divide="ignore"):
                rows[1] = np.log(as_dense(self._model.chain.generator)[self._live, state])
        elif x is not None:
            rows[1] = engine.log_densities(self._density, x)[0]
        if state is not None and not ended:
            rows[1, self._live != state] = -np.inf
        if wait != self._wait:
            matrix = self._model.chain.transition_matrix(wait)[self._live_cells]
            self._wait, self._matrix = wait, matrix
        (log_prob,), log_alpha = inference.forward(self._ones, self._matrix, rows)
        if log_prob == -np.inf:
            raise ValueError(f"no state that can be reached by time {time} explains this reading")
        self._log_filtered = log_alpha[1] - log_prob
        self._stamp, self._ended, self.time = stamp, ended, time
        self.log_likelihood += float(log_prob)
        self.probabilities = probabilities = np.zeros(len(structure.states))
        if ended:
            probabilities[state] = 1
        else:
            weights = np.exp(self._log_filtered)
            probabilities[self._live] = weights / weights.sum()
        return probabilities.copy()

    def remaining_life(self, *, targets: Any = None, elapsed: float = 0.0) -> FirstPassage:
        """The time left after the last reading; see `HiddenCTMC.remaining_life`."""
        wait = as_times(elapsed, "elapsed")
        if wait.ndim:
            raise ValueError(f"elapsed must be one number, not shape {wait.shape}")
        now = self._model.after_waiting(self.probabilities[None].copy(), wait)
        return FirstPassage(self._model.stopped_chain(targets), now[0])

    def _wait_until(self, time: Any) -> tuple[Any, float]:
        """The time as a Python number or a NumPy date, and how long after the last it is."""
        stamp: Any
        if type(time) is int or (isinstance(time, float) and math.isfinite(time)):
            stamp, is_dated = time, False
        elif np.ndim(time):
            raise ValueError(f"time must be one number or date, not {time!r:.60}")
        else:
            stamp = read_times(np.array([time]), "time")[0]
            is_dated = stamp.dtype.kind in "Mm"
            stamp = stamp if is_dated else stamp.item()
            self._model.check_times(is_dated)
        if self._stamp is None:
            return stamp, 0.0
        dates = np.datetime64 | np.timedelta64
        if type(stamp) is not type(self._stamp) and (is_dated or isinstance(self._stamp, dates)):
            raise ValueError(
                f"the time {time!r} is not of the same kind as the last, {self.time!r}"
            )
        if stamp < self._stamp:
            raise ValueError(f"the time {time} is earlier than the last reading's, {self.time}")
        return stamp, float((stamp - self._stamp) / self._unit if is_dated else stamp - self._stamp)

    def _read(self, x: Any, known: Any) -> tuple[Array | None, int | None]:
        """The reading as one row, and the state that is certain; either may be None."""
        structure = self._model.structure
        state = self._state(known, "known state")
        if structure.emission == "misclassification":
            seen = self._state(x, "reading")
            if seen is None or not structure.is_exact[seen]:
                return None if seen is None else np.searchsorted(self._live, [[seen]]) * 1.0, state
            if state not in (None, seen):
                raise ValueError(f"the reading is the exact state {x!r}, but known is {known!r}")
            return None, seen
        if x is None:
            return None, state
        check_columns(x, self._model.columns)
        row = as_doubles(x, "the reading").reshape(1, -1)
        self._model.check_width(row.shape[1])
        return row, state

    def _state(self, label: Any, what: str) -> int | None:
        states = self._model.structure.states
        if label not in states and not np.ndim(label) and (is_missing(label) or label == -1):
            return None
        return states.index(label, what)
