"""Where to start a model of symbols.

One symbol says little about its state, so a start must come from what occurs near it. If states
last, whole stretches differ in their frequencies, and are clustered. If they change at every step,
as vowels and consonants do, symbols are grouped by their neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from cmarkov._checks import as_integers
from cmarkov._native.symbols import count_pairs, count_repeats, symbol_sums, window_sums
from cmarkov._typing import Array, FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet
from cmarkov.emissions.clustering import kmeans, stretches
from cmarkov.emissions.parameters import check_table_size

_BLOCK = 2**18
_COMMON_SYMBOLS = 256
_WIDTHS = (4, 8, 16, 32, 64, 128, 256, 512, 1024)
# A symbol seen less often has no frequency to compare a window with.
_RARE = 3
_MOST_CONTRASTS, _FEW_SYMBOLS = 32, 32


class SymbolStart(NamedTuple):
    """Emission probabilities, and the steps that a state lasts; 1 is no longer than by chance."""

    probabilities: FloatArray
    duration: float = 1.0


class _Stretches(NamedTuple):
    """The best width of window, and the log-likelihood per row that it promises."""

    width: int
    gain: float


def symbol_start(
    X: Array, n_states: int, n_symbols: int, random: Random, restart: int = 0
) -> SymbolStart:
    """The more promising kind of start, then the other, then random ones of both kinds in turn."""
    check_table_size(n_states, n_symbols)
    symbols = _integers(X[excerpt(len(X)), 0])
    counts = _tally(symbols, n_symbols)
    frequencies = 1 + (counts if len(symbols) == len(X) else _tally(X[:, 0], n_symbols))
    if n_states == 1:
        return SymbolStart(frequencies[None] / frequencies.sum())
    found, neighbours = _find_stretches(symbols, counts, n_states), None
    lasting = restart % 2 == 1
    if restart < 2:
        neighbours = _Neighbours(symbols, counts)
        lasting ^= found is not None and neighbours.gains_less(found.gain, n_states - 1)
    if lasting:
        width = 16 if found is None else found.width
        if restart > 1:
            width = int(width * 2 ** random.uniform(-1, 1))
        windows = _windows(symbols, width, max(512, 64 * n_states, 32 * n_symbols))
        if len(windows) >= n_states:
            weights = _clustered(windows, frequencies, n_states, random, restart < 2)
            return SymbolStart(dirichlet.normalized(weights, weights), 2.0 * width)
    noise = 0.05 + n_symbols * random.dirichlet(np.full(n_symbols, 1 / 3), n_states)
    if restart and restart % 4 == 0:
        weights = frequencies * noise
    else:
        neighbours = neighbours or _Neighbours(symbols, counts)
        weights, common = frequencies * noise**0.1, neighbours.common
        weights[:, common] *= np.exp(neighbours.preferences(np.log(noise[:, common])))
    return SymbolStart(dirichlet.normalized(weights, weights))


def _integers(symbols: Array) -> IntArray:
    """Missing symbols become -1."""
    if symbols.dtype.kind == "f":
        symbols = np.where(symbols == symbols, symbols, -1)
    return as_integers(symbols, "X") if symbols.dtype.kind == "i" else symbols.astype(np.int64)


def excerpt(n_rows: int) -> slice | IntArray:
    """The rows whose order the start looks at."""
    return stretches(n_rows, 4096, 64)


def _windows(symbols: IntArray, width: int, most: int) -> IntArray:
    """A view of at most so many runs of symbols, evenly spaced and not overlapping."""
    count = min(len(symbols) // width, most)
    step = len(symbols) // max(count, 1)
    return symbols[: count * step].reshape(count, step)[:, :width]


def _tally(symbols: Array, n_symbols: int) -> FloatArray:
    counts = np.zeros(n_symbols + 1)
    for first in range(0, len(symbols), _BLOCK):
        counts += np.bincount(_integers(symbols[first : first + _BLOCK]) + 1, None, n_symbols + 1)
    return counts[1:]


def _find_stretches(symbols: IntArray, counts: FloatArray, n_states: int) -> _Stretches | None:
    """Whether symbols repeat within windows more often than chance explains."""
    usable = counts >= _RARE
    n_usable = int(np.count_nonzero(usable))
    if n_usable < 2:
        return None
    weights = usable * ((counts @ usable - 1) / np.maximum(counts - 1, 1))
    contrasts, best, clearest, gain = min(n_states, n_usable) - 1, 0, 0.0, 0.0
    for width in _WIDTHS:
        windows = _windows(symbols, width, max(512, 16 * n_usable))
        if len(windows) < 2 * n_states:
            break
        equal, pairs = count_repeats(windows, weights)
        # This estimates the chi-squared distance from a window's frequencies to the overall ones.
        excess = equal / pairs - 1 if pairs else 0.0
        if excess <= 0 or excess * excess * pairs < 4 * n_usable:
            continue
        # What a Gaussian model of the windows would gain, doubled: a chain finds their edges too.
        signal = excess * (width - 1)
        gain = max(gain, (signal - contrasts * math.log1p(signal / contrasts)) / width)
        # A power of 0.5 would be the signal over its noise; narrower windows mix fewer states.
        clarity = excess * (width - 1) ** 0.4
        if clarity > clearest:
            best, clearest = width, clarity
        elif clearest > 0.5:
            break
    return _Stretches(best, gain) if best else None


def _clustered(
    windows: IntArray, frequencies: FloatArray, n_states: int, random: Random, thorough: bool
) -> FloatArray:
    """Each state's weights for the symbols, from k-means on the contents of the windows."""
    n_symbols, shares = len(frequencies), frequencies / frequencies.sum()
    points = _contrasts(windows, shares, min(n_states - 1, _MOST_CONTRASTS), random)
    _, labels = kmeans(points, n_states, random, thorough=thorough, most_runs=n_states)
    cells = (labels[:, None] * (n_symbols + 1) + 1 + windows).ravel()  # -1 is missing
    counts = np.bincount(cells, None, n_states * (n_symbols + 1)).reshape(n_states, -1)[:, 1:]
    # No symbol may start at zero, which EM could never leave, and no two states may be the same.
    pull = 0.1 * windows.size / n_states + 3 * n_symbols
    return np.asarray(counts + pull * shares * (1 + 0.2 * random.random(counts.shape)))


def _contrasts(windows: IntArray, shares: FloatArray, count: int, random: Random) -> FloatArray:
    """The windows' coordinates along the contrasts of symbols in which they differ most."""
    n_symbols, size = len(shares), np.sqrt(shares)
    if n_symbols <= _FEW_SYMBOLS:
        points = (window_sums(windows, np.eye(n_symbols)) - windows.shape[1] * shares) / size
        return np.asarray(points @ np.linalg.eigh(points.T @ points)[1][:, -count:])
    size = size[:, None]
    scores = random.standard_normal((n_symbols, count)) / size
    own = symbol_sums(windows, np.ones((len(windows), 1)), n_symbols)
    for _ in range(12):  # power iteration, without each symbol's agreement with itself
        scores -= shares @ scores
        others = symbol_sums(windows, window_sums(windows, scores), n_symbols) - own * scores
        others -= shares[:, None] * others.sum(axis=0)
        scores = np.ascontiguousarray(np.linalg.qr(others / size)[0] / size)
    return window_sums(windows, scores)


class _Neighbours:
    """How far the common symbols depend on the one before."""

    def __init__(self, symbols: IntArray, counts: FloatArray) -> None:
        self.common = np.argsort(-counts, kind="stable")[:_COMMON_SYMBOLS]
        ranks = np.full(len(counts), len(self.common), np.int64)
        ranks[self.common] = np.arange(len(self.common))
        pairs = count_pairs(symbols, ranks, len(self.common))
        before, after = pairs.sum(axis=1), pairs.sum(axis=0)
        self.n_pairs = max(float(after.sum()), 1.0)
        self.size = np.sqrt(1 + (before + after) / 2)
        expected = before[:, None] * (after / self.n_pairs)
        self.surprise = (pairs - expected) / (self.size[:, None] * self.size)
        # What independent symbols would give as the sum of its squares.
        self.chance = (
            float((before @ self.size**-2.0 - 1) * (after @ self.size**-2.0 - 1)) / self.n_pairs
        )

    def gains_less(self, gain: float, n_contrasts: int) -> bool:
        """Whether so many contrasts promise less log-likelihood per row than this."""
        if np.vdot(self.surprise, self.surprise) - self.chance < 2 * gain:
            return True
        strengths = np.linalg.svd(self.surprise, compute_uv=False)[:n_contrasts]
        chance = self.chance * min(1, 3 * n_contrasts / len(self.common))
        return bool(strengths @ strengths - chance < 2 * gain)

    def preferences(self, scores: FloatArray) -> FloatArray:
        """Each state's scores of the symbols, made alike for symbols with similar neighbours."""
        size = self.size
        scores = scores - scores.sum(axis=0) / len(scores)
        both_ways = np.concatenate([self.surprise, self.surprise.T], axis=1)
        for _ in range(5):  # power iteration, towards the contrasts that predict neighbours best
            scores = scores @ both_ways @ both_ways.T
        # Equal strength in each contrast sets the states evenly apart.
        states, strengths, symbols = np.linalg.svd(scores, full_matrices=False)
        scores = (states * (strengths > 1e-10 * strengths[0])) @ symbols
        spread = np.sqrt(np.einsum("ij,ij->i", scores, scores) / (size @ size))
        return np.asarray(np.clip(scores / (size * (spread[:, None] + 1e-12)), -3, 3))
