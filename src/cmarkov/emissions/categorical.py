"""One symbol per step, from an alphabet 0 .. n_symbols - 1."""

from typing import Self

import numpy as np

from cmarkov._checks import as_doubles, check_distributions
from cmarkov._native.sample import SYMBOL
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet
from cmarkov.emissions.clustering import scattered
from cmarkov.emissions.family import Emissions
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.parameters import MAX_TABLE_SIZE, check_axes
from cmarkov.emissions.sampling import Emitter
from cmarkov.inference import densities

_BLOCK = 2**18
# The start looks at the neighbours of this many of the most common symbols, at this many rows.
_COMMON_SYMBOLS, _PAIRS = 256, 2**16


class ProbabilityTable(Emissions):
    """An (n_states, n_features) table whose rows sum to 1. Its prior is pseudocounts."""

    def __init__(self, probabilities: ArrayLike) -> None:
        table = as_doubles(probabilities, "emissionprob_")
        if table.ndim == 1:
            table = table[None]
        check_axes("emissionprob_", table, "n_components", "n_features")
        self.probabilities = check_distributions("emissionprob_", table)
        self.n_states, self.n_features = table.shape

    @classmethod
    def unchecked(cls, weights: FloatArray) -> Self:
        """A table of weights that are known to be valid, and need not sum to 1."""
        table = object.__new__(cls)
        table.probabilities = weights
        table.n_states, table.n_features = weights.shape
        return table

    def updated(
        self, moments: Moments, prior: FloatArray | None = None, params: str | None = None
    ) -> Self:
        if params is not None and "e" not in params:
            return self
        twin = object.__new__(type(self))
        table = dirichlet.posterior_mode(moments.first, prior, self.probabilities)
        twin.__dict__.update(self.__dict__, probabilities=table)
        return twin

    def log_prior(self, prior: FloatArray | None) -> float:
        return dirichlet.log_density(self.probabilities, prior)

    def n_parameters(self) -> dict[str, int]:
        return {"e": self.n_states * (self.n_features - 1)}


class Categorical(ProbabilityTable):
    """A distribution over symbols per state. ``n_features`` is the size of the alphabet."""

    @classmethod
    def initial(
        cls, X: Array, n_states: int, n_symbols: int, random: Random, thorough: bool = True
    ) -> "Categorical":
        """The frequencies of the symbols in a column that `count_symbols` accepted, perturbed.

        A thorough start gives each state symbols that have similar neighbours. From a purely random
        one, EM may gain so little at first that it stops.
        """
        check_table_size(n_states, n_symbols)
        frequencies = np.ones(n_symbols)
        for start in range(0, len(X), _BLOCK):
            block = X[start : start + _BLOCK, 0]
            known = block[block == block] if block.dtype.kind == "f" else block
            frequencies += np.bincount(known.astype(np.intp, copy=False), minlength=n_symbols)
        noise = 0.05 + n_symbols * random.dirichlet(np.full(n_symbols, 1 / 3), n_states)
        weights = frequencies * (noise**0.1 if thorough else noise)
        if thorough:
            common = np.argsort(-frequencies, kind="stable")[:_COMMON_SYMBOLS]
            pairs = _count_pairs(X[:, 0], common, n_symbols)
            weights[:, common] *= np.exp(_preferences(pairs, np.log(noise[:, common])))
        return cls(dirichlet.normalized(weights, weights))

    def density(self) -> densities.Density:
        return densities.table(self.probabilities)

    def emitter(self) -> Emitter:
        return Emitter(SYMBOL, self.probabilities.cumsum(axis=1))


def _count_pairs(symbols: Array, common: IntArray, n_symbols: int) -> FloatArray:
    """How often each of the common symbols follows each, at rows all over the data."""
    rows, other = scattered(len(symbols) - 1, _PAIRS), len(common)
    first, second = symbols[:-1][rows], symbols[1:][rows]
    if symbols.dtype.kind == "f":
        known = ~np.isnan(first + second)
        first, second = first[known], second[known]
    rank = np.full(n_symbols, other)
    rank[common] = np.arange(other)
    codes = (rank * (other + 1)).take(first.astype(np.intp)) + rank.take(second.astype(np.intp))
    counts = np.bincount(codes, minlength=(other + 1) ** 2).reshape(other + 1, -1)
    return counts[:other, :other].astype(np.float64)


def _preferences(pairs: FloatArray, scores: FloatArray) -> FloatArray:
    """Each state's scores of the symbols, made alike for symbols with similar neighbours."""
    before, after = pairs.sum(axis=1), pairs.sum(axis=0)
    size = np.sqrt(1 + (before + after) / 2)
    surprise = (pairs - before[:, None] * (after / max(after.sum(), 1))) / (size[:, None] * size)
    scores = scores - scores.sum(axis=0) / len(scores)
    both_ways = np.concatenate([surprise, surprise.T], axis=1)
    for _ in range(5):  # power iteration, towards the contrasts that predict neighbours best
        scores = scores @ both_ways @ both_ways.T
    # Equal strength in each contrast sets the states evenly apart.
    states, strengths, symbols = np.linalg.svd(scores, full_matrices=False)
    scores = (states * (strengths > 1e-10 * strengths[0])) @ symbols
    spread = np.sqrt(np.einsum("ij,ij->i", scores, scores) / (size @ size))
    return np.asarray(np.clip(scores / (size * (spread[:, None] + 1e-12)), -3, 3))


def check_table_size(n_states: int, n_symbols: int) -> None:
    if n_states * n_symbols > MAX_TABLE_SIZE:
        raise ValueError(
            f"{n_states} states with symbols up to {n_symbols - 1} need more than "
            f"{MAX_TABLE_SIZE:,} emission probabilities; number the symbols from 0 without gaps"
        )


def check_counts(X: Array, what: str, limit: float = np.inf) -> int:
    """The largest value of a table of whole numbers from 0 to below ``limit``; -1 if all NaN."""
    largest = -1
    step = max(1, _BLOCK // max(X.shape[1], 1))
    for start in range(0, len(X), step):
        block = X[start : start + step]
        top = np.fmax.reduce(block, axis=None).item()
        whole = block.dtype.kind != "f" or not (np.floor(block) < block).any()
        if top >= limit or np.fmin.reduce(block, axis=None) < 0 or not whole:
            values = block.astype(np.float64)
            wrong = (values < 0) | (values >= limit) | (np.floor(values) < values)
            row, column = np.argwhere(wrong)[0]
            bounds = "0 or more" if limit == np.inf else f"from 0 to {limit - 1}"
            raise ValueError(
                f"X has {block[row, column]} in row {start + row}, column {column}, "
                f"but {what} must be integers, {bounds}"
            )
        if top > largest:
            largest = int(top)
    return largest


def count_symbols(X: Array, n_symbols: int | None = None) -> int:
    """The size of the alphabet: ``n_symbols`` once the data fit it, else what the data need."""
    if n_symbols is not None:
        check_counts(X, "symbols", n_symbols)
        return n_symbols
    largest = check_counts(X, "symbols")
    if largest < 0:
        raise ValueError("every symbol in X is missing, so the size of the alphabet is unknown")
    return largest + 1
