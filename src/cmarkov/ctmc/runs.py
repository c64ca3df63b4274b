"""Short runs of censored rows: a vector is carried across each wait, and no matrix is formed."""

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._threads import map_chunks
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.intervals import LEAST_PROBABILITY, TRUNCATION, distinct_intervals
from cmarkov.ctmc.steps import NOT_ENTERED, Timeline
from cmarkov.ctmc.transitions import Transitions

_USUAL_LIKELIHOOD = 1e-8  # below it, a run is summed again with more terms
_CHUNK_NANOSECONDS = 4e6
_CALL_NANOSECONDS = 3e4
_MATRIX_NANOSECONDS = 1.5  # for each of states³


def _waits_panel(
    transitions: Transitions,
    is_exact: BoolArray,
    n_patterns: int,
    patterns: IntArray,
    waits: FloatArray,
) -> native.Panel:
    """A panel for `carry`, which reads nothing of a pair but its pattern and its wait."""
    size = len(waits)
    unused = np.zeros(size, np.int64)
    return native.Panel(
        *transitions.compressed(),
        is_exact.view(np.uint8),
        n_patterns,
        patterns,
        unused,
        np.arange(size + 1),
        unused,
        waits,
        np.ones(size),
    )


class _Chunk:
    """Runs from the longest to the shortest, so that those which take a given step come first."""

    def __init__(
        self,
        transitions: Transitions,
        is_exact: BoolArray,
        timeline: Timeline,
        allows: BoolArray,
        runs: IntArray,
    ) -> None:
        firsts = timeline.bounds[runs]
        n_waits = timeline.bounds[runs + 1] - firsts - 1
        rows = [firsts[n_waits > step] + step for step in range(n_waits[0])]
        self.patterns = np.unique(timeline.patterns[np.concatenate(rows)])
        self._first, self._allows = allows[firsts], [allows[own + 1] for own in rows]
        self._timed = timeline.entered[firsts + n_waits] != NOT_ENTERED
        places = [np.searchsorted(self.patterns, timeline.patterns[own]) for own in rows]
        self._panels = [
            _waits_panel(transitions, is_exact, len(self.patterns), patterns, timeline.waits[own])
            for own, patterns in zip(rows, places, strict=True)
        ]

    def _forward(
        self, rates: FloatArray, longest: float, tolerances: FloatArray
    ) -> tuple[list[FloatArray], FloatArray]:
        """The joint probability of each state and the rows so far, and each run's likelihood."""
        forward = [self._first / self._first.sum(axis=1, keepdims=True)]
        totals = np.empty(len(tolerances))
        for panel, allows in zip(self._panels, self._allows, strict=True):
            reached, size = np.empty(allows.shape), len(allows)
            panel.carry(rates, longest, forward[-1][:size], tolerances[:size], reached, None)
            reached *= allows
            totals[:size] = reached.sum(axis=1)
            forward.append(reached)
        return forward, totals

    def evaluate(self, rates: FloatArray, longest: float) -> tuple[float, FloatArray] | None:
        rates = rates[self.patterns]
        # What a series leaves out lowers a likelihood by its weight at most, times a rate if timed.
        shares = TRUNCATION / np.where(self._timed, max(rates.max(initial=0), 1e-290), 1)
        tolerances = np.full(len(shares), TRUNCATION * _USUAL_LIKELIHOOD)
        forward, totals = self._forward(rates, longest, tolerances)
        if (shares * totals < tolerances).any():
            forward, totals = self._forward(rates, longest, np.minimum(shares * totals, tolerances))
        if not totals.min() > LEAST_PROBABILITY:
            return None
        backward, by_rate = np.ones(self._first.shape) / totals[:, None], np.zeros(rates.shape)
        tolerances = shares * totals
        for step in reversed(range(len(self._panels))):
            size = len(self._allows[step])
            backward[:size] *= self._allows[step]
            self._panels[step].carry(
                rates, longest, forward[step][:size], tolerances[:size], backward[:size], by_rate
            )
        return float(np.log(totals * self._first.sum(axis=1)).sum()), by_rate


class Runs:
    """Each sequence of the timeline is a run; ``allows`` has the states that each row may be in."""

    def __init__(
        self,
        transitions: Transitions,
        is_exact: BoolArray,
        timeline: Timeline,
        allows: BoolArray,
        n_jobs: int | None,
    ) -> None:
        n, lengths = transitions.n, np.diff(timeline.bounds)
        self._transitions, self._n_jobs = transitions, n_jobs
        self._longest_waits = np.zeros(timeline.patterns.max() + 1)
        np.maximum.at(self._longest_waits, timeline.patterns, timeline.waits)
        per_row = 20 * (transitions.size + 3 * n)  # nanoseconds
        size = 8 * max(int(_CHUNK_NANOSECONDS / (8 * per_row * lengths.mean())), 1)
        order = np.argsort(-lengths, kind="stable")
        by_vectors = per_row * len(allows) + _CALL_NANOSECONDS * lengths[order[::size]].sum()
        n_intervals = len(distinct_intervals(timeline.patterns, timeline.waits)[0])
        by_matrices = n_intervals * _MATRIX_NANOSECONDS * (n**3 + 250) + len(allows) * (
            4 * n * n + 50
        )
        self._chunks = [
            _Chunk(transitions, is_exact, timeline, allows, order[first : first + size])
            for first in range(0, len(order) if by_vectors < by_matrices else 0, size)
        ]

    def evaluate(self, rates: FloatArray) -> tuple[float, FloatArray] | None:
        """The log-likelihood and its gradient; None where matrices are cheaper or are needed."""
        if not self._chunks:
            return None
        starts = np.unique(self._transitions.sources, return_index=True)[1]
        exits = np.add.reduceat(rates[: len(self._longest_waits)], starts, axis=1)
        longest = 2 + float((exits * self._longest_waits[:, None]).max(initial=0))
        if not longest <= native.LONGEST_CARRY:
            return None
        total, by_rate = 0.0, np.zeros(rates.shape)
        results = list(
            map_chunks(lambda chunk: chunk.evaluate(rates, longest), self._chunks, self._n_jobs)
        )
        for chunk, found in zip(self._chunks, results, strict=True):
            if found is None:
                return None
            total += found[0]
            by_rate[chunk.patterns] += found[1]
        return total, by_rate
