"""Irregularly timed rows as a hidden Markov model with one transition matrix per step.

The hidden chain runs on the *live* states, those that are not exact. A row that records an exactly
timed entry into state d stands for the instant before it, and "emits" the rate from each live
state into d.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cmarkov._native.faint import reverse_steps
from cmarkov._threads import map_chunks
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.limits import check_result_size
from cmarkov.ctmc.intervals import (
    ABOVE_FAINT,
    LEAST_PROBABILITY,
    Intervals,
    distinct_intervals,
    matrices_per_chunk,
)
from cmarkov.ctmc.live import LiveChain
from cmarkov.inference import ImpossibleSequenceError, engine
from cmarkov.inference.densities import given

Result = TypeVar("Result")
NOT_ENTERED = -1


class Timeline(NamedTuple):
    """Sequence ``s`` is rows ``bounds[s]:bounds[s + 1]``. The other fields have one value a row."""

    bounds: IntArray
    waits: FloatArray  #: the time to the next row; 0 at a sequence's last
    patterns: IntArray  #: the covariate pattern of that wait, or of the one before a last row
    entered: IntArray  #: the exact state entered, which only a last row may, or NOT_ENTERED


class Expectation(NamedTuple):
    log_likelihood: float
    posteriors: FloatArray  #: over the live states
    start_counts: FloatArray
    by_rate: FloatArray  #: the derivative by the rates of the patterns that occur


class _Weights(NamedTuple):
    generators: FloatArray
    matrices: FloatArray  #: a flat one for each interval
    faint: list[int]  #: intervals with faint entries. If any, all the matrices are logarithms


class Steps:
    """Some whole sequences. Methods take the log emissions of its `rows`, and overwrite them."""

    def __init__(self, live: LiveChain, timeline: Timeline, first: int, last: int) -> None:
        self._live, self._first = live, first
        bounds = timeline.bounds[first : last + 1]
        self.rows = rows = slice(int(bounds[0]), int(bounds[-1]))
        self._lengths = bounds[1:] - bounds[:-1]
        n = live.transitions.n
        check_result_size((rows.stop - rows.start, n, n), "the transition matrices of one sequence")
        patterns, times, self._of_row = distinct_intervals(
            timeline.patterns[rows], timeline.waits[rows]
        )
        self.intervals = Intervals(live.transitions, patterns, times)
        self._timed = (timeline.entered[rows] != NOT_ENTERED).nonzero()[0]
        self._entered = timeline.entered[rows]

    @cached_property
    def _timed_rates(self) -> IntArray:
        """Where the generators hold the rates from the live states into each one entered."""
        n, groups = self._live.transitions.n, self.intervals.group[self._of_row[self._timed]]
        entered = self._entered[self._timed, None]
        places: IntArray = (groups[:, None] * n + self._live.states) * n + entered
        return places

    @cached_property
    def _summing(self) -> Any:
        """Multiplying by this adds up the rows that share an interval."""
        from scipy.sparse import csc_array

        size = len(self._of_row)
        return csc_array((np.ones(size), self._of_row, np.arange(size + 1)))

    def _per_step(self, matrices: FloatArray) -> FloatArray:
        k = len(self._live.states)
        return matrices.take(self._of_row, axis=0).reshape(-1, k, k)

    def _weights(
        self, task: Callable[..., Any], rates: FloatArray, start: FloatArray, emissions: FloatArray
    ) -> _Weights:
        """The matrices, as logarithms if their faint entries could change the task's result."""
        live, times = self._live, self.intervals.times
        generators = self.intervals.generators(rates)
        matrices = self.intervals.matrices(generators).reshape(len(times), -1)
        if len(live.cells) < matrices.shape[1]:
            matrices = matrices.take(live.cells, axis=1)
        if len(self._timed):
            emissions[self._timed] = _log(generators.take(self._timed_rates))
        n_waits = int(np.count_nonzero(times))
        if not live.has_faint_entries(matrices, n_waits, len(times) - n_waits):
            return _Weights(generators, matrices, [])
        is_faint = (matrices < LEAST_PROBABILITY) & live.possible & (times > 0)[:, None]
        if self._agree(task, start, emissions, matrices, np.where(is_faint, ABOVE_FAINT, matrices)):
            return _Weights(generators, matrices, [])
        logs, faint = _log(matrices), np.flatnonzero(is_faint.any(axis=1)).tolist()
        for own in faint:
            logs[own] = live.log_matrix(generators[self.intervals.group[own]], times[own])
        return _Weights(generators, logs, faint)

    def _agree(
        self,
        task: Callable[..., Any],
        start: FloatArray,
        emissions: FloatArray,
        *bounds: FloatArray,
    ) -> bool:
        """Whether the likelihoods that a task rests on are the same under both sets of matrices."""

        def likelihoods(matrices: FloatArray) -> FloatArray:
            problem = engine.Model(start, self._per_step(matrices), given()), emissions
            if task is engine.filter:
                return engine.filter(*problem, self._lengths, n_jobs=1).running_log_prob
            if task is engine.viterbi:
                return engine.viterbi(*problem, self._lengths, n_jobs=1).log_prob
            return engine.score(*problem, self._lengths, n_jobs=1)

        try:
            low, high = map(likelihoods, bounds)
        except ImpossibleSequenceError:
            return False
        if task is not engine.score and low.min() == -np.inf:
            return False  # the error should name the row that is truly impossible
        return np.allclose(low, high, rtol=1e-14, atol=1e-13)

    def _call(
        self,
        task: Callable[..., Result],
        start: FloatArray,
        steps: FloatArray,
        are_logs: bool,
        emissions: FloatArray,
        **options: Any,
    ) -> Result:
        if are_logs:
            forward, best = np.empty_like(emissions), task is engine.viterbi
            reverse_steps(_log(start), self._lengths, best, steps, emissions, forward)
            start = np.ones(len(start))
        try:
            model = engine.Model(start, steps, given())
            found = task(model, emissions, self._lengths, n_jobs=1, **options)
        except ImpossibleSequenceError as error:
            row = self.rows.start + int(self._lengths[: error.sequence].sum()) + error.step
            cause = f"no state that can be reached by then explains row {row}"
            raise ImpossibleSequenceError(self._first + error.sequence, error.step, cause) from None
        if are_logs and isinstance(found, engine.Filtered):  # reversed steps suit whole paths only
            shares = np.exp(forward)
            np.divide(shares, shares.sum(axis=1, keepdims=True), out=found.probabilities)
        return found

    def run(
        self,
        task: Callable[..., Result],
        rates: FloatArray,
        start: FloatArray,
        log_emissions: FloatArray,
    ) -> Result:
        """One of the engine's score, filter and smooth."""
        _, matrices, faint = self._weights(task, rates, start, log_emissions)
        return self._call(task, start, self._per_step(matrices), bool(faint), log_emissions)

    def decode(
        self, rates: FloatArray, start: FloatArray, log_emissions: FloatArray
    ) -> engine.Decoded:
        """The best path. The state just before an exact entry is summed out."""
        _, matrices, faint = self._weights(engine.viterbi, rates, start, log_emissions)
        steps = self._per_step(matrices)
        if len(self._timed):
            timed = self._timed[~np.isin(self._timed, self._lengths.cumsum() - self._lengths)]
            last, stay = steps[timed - 1], np.eye(len(start))
            joint = (last if faint else _log(last)) + log_emissions[timed, None]
            log_emissions[timed - 1] += np.logaddexp.reduce(joint, axis=2)
            log_emissions[timed] = 0
            steps[timed - 1] = _log(stay) if faint else stay
        return self._call(engine.viterbi, start, steps, bool(faint), log_emissions)

    def expect(
        self, rates: FloatArray, start: FloatArray, log_emissions: FloatArray
    ) -> Expectation:
        """The derivative of the log-likelihood by any weight is its expected count over itself."""
        live, intervals = self._live, self.intervals
        n, sources, targets = live.transitions
        generators, matrices, faint = self._weights(engine.smooth, rates, start, log_emissions)
        steps = self._per_step(matrices)
        found = self._call(engine.smooth, start, steps, bool(faint), log_emissions, counts=True)
        counts = self._summing @ found.transition_counts.reshape(len(self._of_row), -1)
        by_matrix = counts / np.maximum(np.exp(matrices) if faint else matrices, 1e-290)
        by_matrix[faint] = 0
        if len(live.cells) < n * n:
            by_live, by_matrix = by_matrix, np.zeros((len(matrices), n * n))
            by_matrix[:, live.cells] = by_live
        gradients = intervals.gradients(generators, by_matrix.reshape(-1, n, n))
        for own in faint:
            group, wait = intervals.group[own], intervals.times[own]
            gradients[group] += live.log_gradient(generators[group], wait, counts[own])
        hazards = np.maximum(generators.take(self._timed_rates), 1e-290)
        by_hazard = found.posteriors[self._timed] / hazards
        np.add.at(gradients.ravel(), self._timed_rates.ravel(), by_hazard.ravel())
        return Expectation(
            float(found.log_prob.sum()),
            found.posteriors,
            found.start_counts,
            gradients[:, sources, targets],
        )


def _log(values: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.log(values)


class Batches:
    """A timeline cut into `Steps` of bounded size, whatever the number of threads."""

    def __init__(self, live: LiveChain, timeline: Timeline, n_jobs: int | None) -> None:
        bounds, size = timeline.bounds, matrices_per_chunk(live.transitions.n)
        cuts = [0, len(bounds) - 1]
        if bounds[-1] > size:
            # Empty sequences join a neighbour, so that every part has rows.
            inner = bounds.searchsorted(np.arange(size, bounds[-1], size))
            cuts = sorted({*cuts, *inner[bounds[inner] < bounds[-1]].tolist()})
        self.parts = [Steps(live, timeline, *pair) for pair in pairwise(cuts)]
        self._n_jobs = n_jobs

    def map(self, work: Callable[[Steps], Result]) -> Iterator[Result]:
        return map_chunks(work, self.parts, self._n_jobs)
