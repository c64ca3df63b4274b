"""The likelihood of pairs of consecutive observations whose states are both known.

A pair needs one entry of P(t), which a Poisson series gives cheaply. Only a wait that spans very
many jumps is left to squaring, of matrices that the waits share.
"""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.history import History
from cmarkov.ctmc.intervals import LEAST_PROBABILITY, distinct_intervals
from cmarkov.ctmc.transitions import Transitions

# States x powers that all threads may hold together, at 128 bytes each; one may hold half.
_MAX_POWER_ENTRIES = 2**23
_CACHED_POWER_ENTRIES = 2**16
_CHUNK_NANOSECONDS = 1e6


class _Pairs(NamedTuple):
    """Distinct pairs, sorted by pattern and then by the state before."""

    patterns: IntArray
    before: IntArray
    after: IntArray
    waits: FloatArray
    counts: FloatArray

    def only(self, kept: slice | IntArray) -> "_Pairs":
        return _Pairs._make(column[kept] for column in self)


class _Chunk:
    """Some of the pairs, in order."""

    def __init__(
        self, pairs: _Pairs, own: slice | IntArray, transitions: Transitions, is_exact: BoolArray
    ) -> None:
        patterns, before, after, waits, counts = pairs.only(own)
        self.own, self.patterns = own, slice(patterns[0], patterns[-1] + 1)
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

    def evaluate(
        self, method: Callable[..., None], rates: FloatArray, limit: float
    ) -> tuple[FloatArray, FloatArray]:
        """Its entries, and its part of the derivative by the rates of its patterns."""
        rates = np.ascontiguousarray(rates[self.patterns])
        entries, by_rate = np.empty(self._size), np.zeros(rates.shape)
        method(self._panel, rates, limit, entries, by_rate)
        return entries, by_rate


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
        _, times, interval = distinct_intervals(pattern, history.gaps)
        cells = (pattern * n + history.before) * n + history.after
        cells = np.unique(cells, return_inverse=True)[1]
        _, self._of_row, counts = np.unique(
            cells * len(times) + interval, return_inverse=True, return_counts=True
        )
        rows = np.empty(len(counts), np.int64)
        rows[self._of_row] = np.arange(len(cells))
        self._pairs = pairs = _Pairs(
            pattern[rows],
            history.before[rows],
            history.after[rows],
            history.gaps[rows],
            counts.astype(np.float64),
        )
        bounds = _run_bounds(pairs.patterns * n + pairs.before)
        per_power = 0.3 * (transitions.size + 2 * n)  # nanoseconds, for one origin
        n_patterns = len(_run_bounds(pairs.patterns)) - 1
        self._longest = _longest_series(n, per_power, len(bounds) - 1, len(rows), n_patterns)
        cuts = _cut(bounds, 40 * per_power)
        self._series = [_Chunk(pairs, slice(*own), transitions, is_exact) for own in cuts]
        self._stiff: tuple[IntArray, list[_Chunk]] = np.empty(0, np.int64), []

    def _stiff_chunks(self, left: IntArray) -> list[_Chunk]:
        """A chunk builds its own matrices, so its pairs should cost several times more."""
        if not np.array_equal(left, self._stiff[0]):
            per_pattern, per_pair = _stiff_nanoseconds(self._transitions.n, 20)
            patterns = self._pairs.patterns[left]
            spent = np.cumsum(per_pair + per_pattern * (np.diff(patterns, prepend=-1) != 0))
            parts = (spent // max(2 * _CHUNK_NANOSECONDS, 8 * per_pattern)).astype(np.int64)
            model = self._transitions, self._is_exact
            groups = np.split(left, _run_bounds(parts)[1:-1])
            self._stiff = left, [_Chunk(self._pairs, own, *model) for own in groups]
        return self._stiff[1]

    def _evaluate(self, rates: FloatArray) -> tuple[FloatArray, FloatArray]:
        entries, by_rate = np.empty(len(self._pairs.waits)), np.zeros(rates.shape)

        def collect(chunks: list[_Chunk], method: Any, limit: float, threads: int) -> None:
            results = map_chunks(lambda own: own.evaluate(method, rates, limit), chunks, threads)
            for chunk, found in zip(chunks, results, strict=True):
                entries[chunk.own] = found[0]
                by_rate[chunk.patterns] += found[1]

        # A bound on the jumps in any wait sizes the workspace; the slack covers rounding.
        fastest = float(rates.max(initial=0)) * (self._transitions.n - 1)
        longest_wait = float(self._pairs.waits.max())
        longest = min(self._longest, 2 + 1.01 * fastest * longest_wait)
        room = _MAX_POWER_ENTRIES / (self._transitions.n * longest)
        collect(self._series, native.Panel.entries, longest, min(self._threads, int(room)))
        if entries.min() < 0:
            levels = math.frexp(fastest)[1] + math.frexp(longest_wait)[1] + 2
            chunks = self._stiff_chunks(np.flatnonzero(entries < 0))
            collect(chunks, native.Panel.stiff_entries, levels, self._threads)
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


def _stiff_nanoseconds(n: int, levels: Any) -> tuple[Any, Any]:
    """For the matrices of one pattern, and for one pair."""
    per_pattern = (4 * levels + 2 * n + 50) * (0.04 * n**3 + 15)
    return per_pattern, levels * (0.06 * n * n + n + 5) + 60 * n


def _longest_series(n: int, per_power: float, origins: int, pairs: int, patterns: int) -> float:
    """The mean number of jumps in a wait beyond which squaring is cheaper, or memory runs out."""
    means = np.geomspace(4, _MAX_POWER_ENTRIES / 2 / n, 32)
    slowdown = np.where(n * means > _CACHED_POWER_ENTRIES, 4, 1)
    series = per_power * origins * means * slowdown + 40 * pairs * np.sqrt(means)
    per_pattern, per_pair = _stiff_nanoseconds(n, np.log2(means))
    return float(means[series <= patterns * per_pattern + pairs * per_pair].max(initial=4))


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
