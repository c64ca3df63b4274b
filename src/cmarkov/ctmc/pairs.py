"""The likelihood of pairs of consecutive observations whose states are both known.

A pair needs one entry of P(t), which a Poisson series gives cheaply. Only a wait that spans very
many jumps is left to squaring: of matrices that the waits share if they are many, or of its own.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.history import History
from cmarkov.ctmc.intervals import (
    LEAST_PROBABILITY,
    Intervals,
    distinct_intervals,
    matrices_per_chunk,
)
from cmarkov.ctmc.stiff import stiff_entries
from cmarkov.ctmc.transitions import Transitions

# States x powers that all threads may hold together, at 128 bytes each; one may hold half.
_MAX_POWER_ENTRIES = 2**23
_CACHED_POWER_ENTRIES = 2**16
_CHUNK_NANOSECONDS = 1e6
_STATES_TO_SHARE, _WAITS_TO_SHARE = 8, 100
_SHARED_ENTRIES = 2**20  # pairs x states of one chunk


class _Pairs(NamedTuple):
    """Distinct pairs, sorted by pattern and then by the state before."""

    patterns: IntArray
    before: IntArray
    after: IntArray
    waits: FloatArray
    counts: FloatArray

    def only(self, kept: slice | IntArray) -> "_Pairs":
        return _Pairs._make(column[kept] for column in self)


class _Found(NamedTuple):
    """The entries of some pairs, and their part of the derivative by the rates of some patterns."""

    pairs: slice | IntArray
    entries: FloatArray
    patterns: slice | IntArray
    by_rate: FloatArray


class _SeriesChunk:
    def __init__(
        self, pairs: _Pairs, own: slice, transitions: Transitions, is_exact: BoolArray
    ) -> None:
        patterns, before, after, waits, counts = pairs.only(own)
        self._own, self._patterns = own, slice(patterns[0], patterns[-1] + 1)
        bounds = _run_bounds(patterns * transitions.n + before)
        self._panel = native.Panel(
            *transitions.compressed(),
            is_exact.view(np.uint8),
            patterns[-1] - patterns[0] + 1,
            patterns[bounds[:-1]] - patterns[0],
            before[bounds[:-1]],
            bounds,
            after,
            waits,
            counts,
        )
        self._size = len(waits)

    def evaluate(self, rates: FloatArray, longest: float) -> _Found:
        rates = np.ascontiguousarray(rates[self._patterns])
        entries, by_rate = np.empty(self._size), np.zeros(rates.shape)
        self._panel.entries(rates, longest, entries, by_rate)
        return _Found(self._own, entries, self._patterns, by_rate)


class _MatrixChunk:
    def __init__(
        self,
        pairs: _Pairs,
        own: IntArray,
        transitions: Transitions,
        is_exact: BoolArray,
    ) -> None:
        patterns, before, after, waits, self._counts = pairs.only(own)
        patterns, times, of_pair = distinct_intervals(patterns, waits)
        self._own, self._transitions = own, transitions
        self._intervals = Intervals(transitions, patterns, times)
        n, rows = transitions.n, of_pair * transitions.n + before
        self._timed = timed = is_exact[after]
        self._cells = rows * n + after
        # An exactly timed entry has density sum_k P[before, k] Q[k, after].
        self._timed_cells = rows[timed, None] * n + np.arange(n)
        groups = self._intervals.group[of_pair[timed]]
        self._timed_rates = (groups[:, None] * n + np.arange(n)) * n + after[timed, None]

    def evaluate(self, rates: FloatArray) -> _Found:
        generators = self._intervals.generators(rates)
        matrices = self._intervals.matrices(generators)
        entries = matrices.take(self._cells)
        reached, hazards = matrices.take(self._timed_cells), generators.take(self._timed_rates)
        entries[self._timed] = np.einsum("ij,ij->i", reached, hazards)

        weights = self._counts / np.maximum(entries, LEAST_PROBABILITY)
        of_timed = weights[self._timed, None]
        by_matrix = matrices  # its memory is free again
        by_matrix.fill(0)
        by_matrix.ravel()[self._cells] = np.where(self._timed, 0, weights)
        np.add.at(by_matrix.ravel(), self._timed_cells.ravel(), (of_timed * hazards).ravel())
        gradients = self._intervals.gradients(generators, by_matrix)
        np.add.at(gradients.ravel(), self._timed_rates.ravel(), (of_timed * reached).ravel())
        _, sources, targets = self._transitions
        return _Found(self._own, entries, self._intervals.patterns, gradients[:, sources, targets])


class _StiffChunk(NamedTuple):
    """Pairs of one pattern."""

    pairs: _Pairs
    own: IntArray
    transitions: Transitions
    is_exact: BoolArray

    def evaluate(self, rates: FloatArray) -> _Found:
        patterns, before, after, waits, counts = self.pairs.only(self.own)
        entries, by_rate = stiff_entries(
            self.transitions, self.is_exact, rates[patterns[:1]], before, after, waits, counts
        )
        return _Found(self.own, entries, patterns[:1], by_rate)


class PairLikelihood:
    """Takes the rates of each covariate pattern, and gives the log-likelihood and its gradient."""

    def __init__(
        self,
        history: History,
        pattern: IntArray,
        transitions: Transitions,
        is_exact: BoolArray,
        n_jobs: int | None,
    ) -> None:
        n = transitions.n
        self._history, self._transitions, self._is_exact = history, transitions, is_exact
        self._threads = thread_count(n_jobs)
        patterns, times, interval = distinct_intervals(pattern, history.gaps)
        cells = (pattern * n + history.before) * n + history.after
        cells = np.unique(cells, return_inverse=True)[1]
        _, self._of_row, counts = np.unique(
            cells * len(times) + interval, return_inverse=True, return_counts=True
        )
        rows = np.empty(len(counts), np.int64)
        rows[self._of_row] = np.arange(len(cells))
        self._interval = interval[rows]
        self._pairs = pairs = _Pairs(
            pattern[rows],
            history.before[rows],
            history.after[rows],
            history.gaps[rows],
            counts.astype(np.float64),
        )
        bounds = _run_bounds(pairs.patterns * n + pairs.before)
        per_power = 0.3 * (transitions.size + 2 * n)  # nanoseconds, for one origin
        self._longest = _longest_series(n, per_power * (len(bounds) - 1), len(rows), patterns)
        cuts = _cut(bounds, 40 * per_power)
        self._series = [_SeriesChunk(pairs, slice(*own), transitions, is_exact) for own in cuts]
        self._squared: tuple[IntArray, list[_MatrixChunk | _StiffChunk]] = np.empty(0, np.int64), []

    def _squaring_chunks(self, left: IntArray) -> list[_MatrixChunk | _StiffChunk]:
        if np.array_equal(left, self._squared[0]):
            return self._squared[1]
        n, patterns = self._transitions.n, self._pairs.patterns[left]
        _, examples, ranks = np.unique(self._interval[left], return_index=True, return_inverse=True)
        shared = (np.bincount(patterns[examples]) >= _WAITS_TO_SHARE)[patterns]
        shared &= n >= _STATES_TO_SHARE
        model = self._transitions, self._is_exact
        chunks: list[_MatrixChunk | _StiffChunk] = [
            _StiffChunk(self._pairs, own, *model)
            for group in _split(left[shared], patterns[shared])
            for own in np.array_split(group, 1 + len(group) * n // _SHARED_ENTRIES)
        ]
        order = np.flatnonzero(~shared)[np.argsort(ranks[~shared], kind="stable")]
        groups = _split(left[order], ranks[order] // matrices_per_chunk(n))
        chunks += [_MatrixChunk(self._pairs, own, *model) for own in groups]
        self._squared = left, chunks
        return chunks

    def _evaluate(self, rates: FloatArray) -> tuple[FloatArray, FloatArray]:
        entries, by_rate = np.empty(len(self._interval)), np.zeros(rates.shape)

        def collect(results: Iterator[_Found]) -> None:
            for found in results:
                entries[found.pairs] = found.entries
                by_rate[found.patterns] += found.by_rate

        # A bound on the jumps in any wait sizes the workspace; the slack covers rounding.
        fastest = float(rates.max(initial=0)) * (self._transitions.n - 1)
        longest = min(self._longest, 2 + 1.01 * fastest * float(self._pairs.waits.max()))
        room = _MAX_POWER_ENTRIES / (self._transitions.n * longest)
        threads = min(self._threads, int(room))
        collect(map_chunks(lambda chunk: chunk.evaluate(rates, longest), self._series, threads))
        if entries.min() < 0:
            chunks = self._squaring_chunks(np.flatnonzero(entries < 0))
            collect(map_chunks(lambda chunk: chunk.evaluate(rates), chunks, self._threads))
        return entries, by_rate

    def __call__(self, rates: FloatArray) -> tuple[float, FloatArray]:
        entries, by_rate = self._evaluate(rates)
        return float(self._pairs.counts @ np.log(np.maximum(entries, LEAST_PROBABILITY))), by_rate

    def require_possible(self, rates: FloatArray) -> None:
        """Refuse a pair too improbable for the likelihood to have counted it rightly."""
        self._history.refuse(
            (self._evaluate(rates)[0] <= LEAST_PROBABILITY)[self._of_row],
            "has a probability below 1e-280 at the rates of the other rows; check its time",
        )


def _run_bounds(keys: IntArray) -> IntArray:
    """Where each run of equal keys starts, and the end."""
    return np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]])


def _split(values: IntArray, keys: IntArray) -> list[IntArray]:
    return np.split(values, _run_bounds(keys)[1:-1]) if len(values) else []


def _longest_series(n: int, per_power: float, n_pairs: int, patterns: IntArray) -> float:
    """The mean number of jumps in a wait beyond which squaring is cheaper, or memory runs out."""
    means = np.geomspace(4, _MAX_POWER_ENTRIES / 2 / n, 32)
    series = per_power * means * np.where(
        n * means > _CACHED_POWER_ENTRIES, 4, 1
    ) + 40 * n_pairs * np.sqrt(means)
    matrices, vectors = np.bincount(patterns), 0
    if n >= _STATES_TO_SHARE and matrices.mean() >= _WAITS_TO_SHARE:
        matrices, vectors = np.minimum(matrices, 30), n_pairs
    squaring = (3 * np.log2(means) + 6) * (
        matrices.sum() * (0.05 * n**3 + 15) + vectors * (0.03 * n * n + 4 * n)
    )
    return float(means[series <= squaring].max(initial=4))


def _cut(bounds: IntArray, per_origin: float) -> Iterator[tuple[int, int]]:
    """Ranges of pairs worth a thread's while. Eight origins fill the widest vector."""
    groups = np.append(bounds[:-1:8], bounds[-1])
    # Where a group has very many pairs, repeating its powers costs little.
    stride = max(int(_CHUNK_NANOSECONDS / 100), int(per_origin))
    spent = 100 * groups + 8 * per_origin * np.arange(len(groups))
    cuts = groups[_run_bounds((spent[:-1] // _CHUNK_NANOSECONDS).astype(np.int64))].tolist()
    for first, last in pairwise(cuts):
        pieces = max((last - first) // stride, 1)
        yield from pairwise(np.linspace(first, last, pieces + 1).round().astype(int).tolist())
