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

from cmarkov._threads import map_chunks
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.chain.limits import check_result_size
from cmarkov.ctmc.intervals import Intervals, distinct_intervals, matrices_per_chunk
from cmarkov.ctmc.transitions import Transitions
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


class Steps:
    """Some whole sequences. Methods take the log emissions of its `rows`, and overwrite them."""

    def __init__(
        self, transitions: Transitions, live: IntArray, timeline: Timeline, first: int, last: int
    ) -> None:
        self._transitions, self._live, self._first = transitions, live, first
        bounds = timeline.bounds[first : last + 1]
        self.rows = rows = slice(int(bounds[0]), int(bounds[-1]))
        self._lengths = np.diff(bounds)
        n = transitions.n
        check_result_size((rows.stop - rows.start, n, n), "the transition matrices of one sequence")
        patterns, times, self._of_row = distinct_intervals(
            timeline.patterns[rows], timeline.waits[rows]
        )
        self.intervals = Intervals(transitions, patterns, times)
        self._live_cells = (live[:, None] * n + live).ravel()
        self._timed = np.flatnonzero(timeline.entered[rows] != NOT_ENTERED)
        self._timed_later = self._timed[~np.isin(self._timed, bounds - bounds[0])]
        groups = self.intervals.group[self._of_row[self._timed]]
        entered = timeline.entered[rows][self._timed]
        self._timed_rates = (groups[:, None] * n + live) * n + entered[:, None]

    @cached_property
    def _summing(self) -> Any:
        """Multiplying by this adds up the rows that share an interval."""
        from scipy.sparse import csc_array

        size = len(self._of_row)
        return csc_array((np.ones(size), self._of_row, np.arange(size + 1)))

    def _prepare(
        self, rates: FloatArray, start: FloatArray, log_emissions: FloatArray
    ) -> tuple[engine.Model, FloatArray, FloatArray]:
        k = len(self._live)
        generators = self.intervals.generators(rates)
        matrices = self.intervals.matrices(generators).reshape(-1, self._transitions.n**2)
        if k < self._transitions.n:
            matrices = matrices.take(self._live_cells, axis=1)
        with np.errstate(divide="ignore"):
            log_emissions[self._timed] = np.log(generators.take(self._timed_rates))
        per_step = matrices.take(self._of_row, axis=0).reshape(-1, k, k)
        return engine.Model(start, per_step, given()), generators, matrices

    def _call(
        self, task: Callable[..., Result], model: engine.Model, rows: FloatArray, **options: Any
    ) -> Result:
        try:
            return task(model, rows, self._lengths, n_jobs=1, **options)
        except ImpossibleSequenceError as error:
            row = self.rows.start + int(self._lengths[: error.sequence].sum()) + error.step
            cause = f"no state that can be reached by then explains row {row}"
            raise ImpossibleSequenceError(self._first + error.sequence, error.step, cause) from None

    def run(
        self,
        task: Callable[..., Result],
        rates: FloatArray,
        start: FloatArray,
        log_emissions: FloatArray,
    ) -> Result:
        """One of the engine's score, filter and smooth."""
        return self._call(task, self._prepare(rates, start, log_emissions)[0], log_emissions)

    def decode(
        self, rates: FloatArray, start: FloatArray, log_emissions: FloatArray
    ) -> engine.Decoded:
        """The best path. The state just before an exact entry is summed out."""
        model = self._prepare(rates, start, log_emissions)[0]
        timed = self._timed_later
        with np.errstate(divide="ignore"):
            densities = np.einsum(
                "tij,tj->ti", model.transmat[timed - 1], np.exp(log_emissions[timed])
            )
            log_emissions[timed - 1] += np.log(densities)
        log_emissions[timed] = 0
        model.transmat[timed - 1] = np.eye(len(self._live))
        return self._call(engine.viterbi, model, log_emissions)

    def expect(
        self, rates: FloatArray, start: FloatArray, log_emissions: FloatArray
    ) -> Expectation:
        """The derivative of the log-likelihood by any weight is its expected count over itself."""
        n, sources, targets = self._transitions
        model, generators, matrices = self._prepare(rates, start, log_emissions)
        found = self._call(engine.smooth, model, log_emissions, counts=True)
        counts = self._summing @ found.transition_counts.reshape(len(self._of_row), -1)
        by_matrix = np.zeros((len(matrices), n * n))
        by_matrix[:, self._live_cells] = counts / np.maximum(matrices, 1e-290)
        gradients = self.intervals.gradients(generators, by_matrix.reshape(-1, n, n))
        hazards = np.maximum(generators.take(self._timed_rates), 1e-290)
        by_hazard = found.posteriors[self._timed] / hazards
        np.add.at(gradients.ravel(), self._timed_rates.ravel(), by_hazard.ravel())
        return Expectation(
            float(found.log_prob.sum()),
            found.posteriors,
            found.start_counts,
            gradients[:, sources, targets],
        )


class Batches:
    """A timeline cut into `Steps` of bounded size, whatever the number of threads."""

    def __init__(
        self, transitions: Transitions, is_exact: BoolArray, timeline: Timeline, n_jobs: int | None
    ) -> None:
        bounds = timeline.bounds
        marks = np.arange(0, bounds[-1], matrices_per_chunk(transitions.n))[1:]
        # Empty sequences join a neighbour, so that every part has rows.
        inner = np.searchsorted(bounds, marks)
        cuts = sorted({0, *inner[bounds[inner] < bounds[-1]].tolist(), len(bounds) - 1})
        live = np.flatnonzero(~is_exact)
        self.parts = [Steps(transitions, live, timeline, *pair) for pair in pairwise(cuts)]
        self._n_jobs = n_jobs

    def map(self, work: Callable[[Steps], Result]) -> Iterator[Result]:
        return map_chunks(work, self.parts, self._n_jobs)
