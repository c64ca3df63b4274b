"""Where to start a model of symbols.

One symbol says little about its state, so a start must come from what occurs near it. If states
last, whole stretches differ in their frequencies, and are clustered. If they change at every step,
as vowels and consonants do, symbols are grouped by their neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from cmarkov._native.symbols import (
    Windows,
    even_scores,
    find_stretches,
    orthonormal,
    surprises,
    tally,
)
from cmarkov._typing import Array, FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet
from cmarkov.emissions.clustering import kmeans, stretches
from cmarkov.emissions.parameters import check_table_size

_BLOCK = 2**18
_COMMON_SYMBOLS = 256
_MOST_CONTRASTS, _FEW_SYMBOLS = 32, 32


class SymbolStart(NamedTuple):
    """Emission probabilities, and the steps that a state lasts; 1 is no longer than by chance."""

    probabilities: FloatArray
    duration: float = 1.0


def symbol_start(
    X: Array, n_states: int, n_symbols: int, random: Random, restart: int = 0
) -> SymbolStart:
    """The more promising kind of start, then the other, then random ones of both kinds in turn."""
    check_table_size(n_states, n_symbols)
    symbols = _integers(X[excerpt(len(X)), 0])
    counts = totals = tally(symbols, n_symbols)
    if len(symbols) < len(X):
        blocks = (X[first : first + _BLOCK, 0] for first in range(0, len(X), _BLOCK))
        totals = sum((tally(_integers(block), n_symbols) for block in blocks), np.zeros(n_symbols))
    frequencies = 1 + totals
    if n_states == 1:
        return SymbolStart(frequencies[None] / frequencies.sum())
    (width, gain), neighbours = find_stretches(symbols, counts, n_states), None
    lasting = restart % 2 == 1
    if restart < 2 and width:
        neighbours = _Neighbours(symbols, totals)
        lasting ^= neighbours.gains_less(gain, n_states - 1)
    if lasting:
        width = width or 16
        if restart > 1:
            width = int(width * 2 ** random.uniform(-1, 1))
        windows = Windows(symbols, width, max(512, 64 * n_states, 32 * n_symbols))
        if windows.count >= n_states:
            weights = _clustered(windows, frequencies, n_states, random, restart < 2)
            return SymbolStart(dirichlet.normalized(weights, weights), 2.0 * width)
    if restart and restart % 4 == 0:
        weights = frequencies * _noise(n_states, n_symbols, random)
    else:
        weights = (neighbours or _Neighbours(symbols, totals)).preferences(n_states, random)
        weights *= frequencies
    return SymbolStart(dirichlet.normalized(weights, weights))


def _integers(symbols: Array) -> IntArray:
    """Missing symbols become -1."""
    if symbols.dtype.kind == "f":
        symbols = np.fmax(symbols, -1)
    return symbols.astype(np.int64, "C")


def excerpt(n_rows: int) -> slice | IntArray:
    """The rows whose order the start looks at."""
    return stretches(n_rows, 4096, 64)


def _noise(n_states: int, n_symbols: int, random: Random) -> FloatArray:
    """Very uneven factors of about 1."""
    return 0.05 + 3 * random.standard_gamma(1 / 3, (n_states, n_symbols))


def _clustered(
    windows: Windows, frequencies: FloatArray, n_states: int, random: Random, thorough: bool
) -> FloatArray:
    """Each state's weights for the symbols, from k-means on the contents of the windows."""
    n_symbols, shares = len(frequencies), dirichlet.normalized(frequencies, frequencies)
    points = _contrasts(windows, shares, min(n_states - 1, _MOST_CONTRASTS), random)
    _, labels = kmeans(points, n_states, random, thorough=thorough, most_runs=n_states)
    counts = windows.tally(labels, n_states, n_symbols)
    # No symbol may start at zero, which EM could never leave, and no two states may be the same.
    pull = 0.1 * windows.count * windows.width / n_states + 3 * n_symbols
    return np.asarray(counts + shares * random.uniform(pull, 1.2 * pull, counts.shape))


def _contrasts(windows: Windows, shares: FloatArray, count: int, random: Random) -> FloatArray:
    """The windows' coordinates along the contrasts of symbols in which they differ most."""
    n_symbols = len(shares)
    if n_symbols > _FEW_SYMBOLS:
        # With two to spare, a contrast that the guesses all but miss is still found in few steps.
        guesses = random.standard_normal((n_symbols, count + 2)).T
        # Narrow windows hold too few pairs to show the weaker contrasts between many symbols.
        source = windows.doubled() if windows.width <= 16 else windows
        return source.coordinates(windows, guesses, shares, 12)
    counts = windows.tally(np.arange(windows.count), windows.count, n_symbols)
    points = (counts - windows.width * shares) / np.sqrt(shares)
    if count >= n_symbols - 1:
        return points
    return np.asarray(points @ np.linalg.eigh(points.T @ points)[1][:, -count:])


class _Neighbours:
    """How far the common symbols depend on the one before."""

    def __init__(self, symbols: IntArray, counts: FloatArray) -> None:
        seen = counts.nonzero()[0]
        seen = seen if len(seen) else np.arange(len(counts))
        # Few rows fill too little of a large table of pairs to tell anything.
        most = min(_COMMON_SYMBOLS, max(_FEW_SYMBOLS, int(3 * math.sqrt(len(symbols)))))
        if len(seen) > most:
            seen = seen[np.argsort(-counts[seen], kind="stable")]
        self.n_symbols, self.common, self.others = len(counts), seen[:most], seen[most:]
        found = surprises(symbols, self.common.astype(np.int64, copy=False), len(counts))
        self.size, self.both_ways, self.squares, self.chance = found

    def gains_less(self, gain: float, n_contrasts: int) -> bool:
        """Whether so many contrasts promise less log-likelihood per row than this."""
        n_common = len(self.common)
        if self.squares - self.chance < 2 * gain:
            return True
        strength, surprise = self.squares, self.both_ways[:, :n_common]
        if n_contrasts < n_common - 1:
            images = np.sin(np.arange(n_contrasts * n_common) ** 2).reshape(n_contrasts, -1)
            for _ in range(4):  # power iteration, towards the strongest contrasts
                images = orthonormal(images @ surprise.T) @ surprise
            strength = float(np.vdot(images, images))
        return strength - self.chance * min(1, 3 * n_contrasts / n_common) < 2 * gain

    def preferences(self, n_states: int, random: Random) -> FloatArray:
        """Each state's factors for the symbols, made alike for symbols with similar neighbours."""
        noise = np.log(_noise(n_states, len(self.common), random))
        scores = noise - np.add.reduce(noise) / n_states
        for _ in range(5):  # power iteration, towards the contrasts that predict neighbours best
            scores = scores.dot(self.both_ways).dot(self.both_ways.T)
        # Equal strength in each contrast sets the states evenly apart.
        contrasts = orthonormal(scores)
        mixes = orthonormal(contrasts.dot(scores.T))
        scores = mixes.T.dot(contrasts[: len(mixes)])
        common = np.exp(even_scores(scores, self.size) + 0.1 * noise)
        if len(self.common) == self.n_symbols:
            return np.asarray(common)
        factors = np.ones((n_states, self.n_symbols))
        factors[:, self.common] = common
        if len(self.others):
            factors[:, self.others] = random.uniform(0.75, 1.25, (n_states, len(self.others)))
        return factors
