"""One symbol per step, from an alphabet 0 .. n_symbols - 1."""

from typing import Self

import numpy as np

from cmarkov._checks import as_doubles, check_distributions
from cmarkov._native.sample import SYMBOL
from cmarkov._native.small import largest_count
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet
from cmarkov.emissions.family import Emissions
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.parameters import check_axes
from cmarkov.emissions.sampling import Emitter
from cmarkov.emissions.symbols import symbol_start
from cmarkov.inference import densities

_BLOCK = 2**14


class ProbabilityTable(Emissions):
    """An (n_states, n_features) table whose rows sum to 1. Its prior is pseudocounts."""

    letters = "e"

    def __init__(self, probabilities: ArrayLike) -> None:
        table = as_doubles(probabilities, "emissionprob_")
        if table.ndim == 1:
            table = table[None]
        check_axes("emissionprob_", table, "n_components", "n_features")
        self.probabilities = check_distributions("emissionprob_", table)
        self.n_states, self.n_features = table.shape

    def updated(
        self, moments: Moments, prior: FloatArray | None = None, params: str | None = None
    ) -> Self:
        if params is not None and "e" not in params:
            return self
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.probabilities = dirichlet.posterior_mode(moments.first, prior, self.probabilities)
        return twin

    def from_labels(self, rows: Array, labels: IntArray, params: str, random: Random) -> Self:
        # The rows are a sample, which may lack a symbol.
        typical = self.probabilities.sum(axis=0) / self.n_states
        return self.updated(self._label_moments(rows, labels, 0.05), typical, params)

    def log_prior(self, prior: FloatArray | None) -> float:
        return dirichlet.log_density(self.probabilities, prior)

    def n_parameters(self) -> dict[str, int]:
        return {"e": self.n_states * (self.n_features - 1)}


class Categorical(ProbabilityTable):
    """A distribution over symbols per state. ``n_features`` is the size of the alphabet."""

    @classmethod
    def initial(cls, X: Array, n_states: int, n_symbols: int, random: Random) -> "Categorical":
        """Starting values for a column that `count_symbols` accepted."""
        return cls(symbol_start(X, n_states, n_symbols, random).probabilities)

    def density(self) -> densities.Density:
        return densities.table(self.probabilities)

    def emitter(self, n_rows: int) -> Emitter:
        return Emitter(SYMBOL, self.probabilities)


def check_counts(X: Array, what: str, limit: float = np.inf) -> int:
    """The largest value of a table of whole numbers from 0 to below ``limit``; -1 if all NaN."""
    largest = -1
    step = max(1, _BLOCK // max(X.shape[1], 1))
    for start in range(0, len(X), step):
        block = X[start : start + step]
        top = largest_count(block)
        if not top < limit:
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
