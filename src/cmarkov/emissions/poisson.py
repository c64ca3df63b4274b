"""Independent Poisson counts."""

from typing import NamedTuple, Self

import numpy as np

from cmarkov._checks import require
from cmarkov._native.kmeans import cluster_means
from cmarkov._native.sample import POISSON
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions.clustering import column_means, completed, kmeans
from cmarkov.emissions.family import Emissions
from cmarkov.emissions.moments import NO_EVIDENCE, Moments
from cmarkov.emissions.parameters import check_axes, non_negative
from cmarkov.emissions.sampling import Emitter
from cmarkov.inference import densities


class GammaPrior(NamedTuple):
    """Imaginary data: ``counts`` events over ``weight`` rows. Both are (n_states, D)."""

    counts: FloatArray
    weight: FloatArray


class Poisson(Emissions):
    """A rate per state and feature."""

    letters = "l"

    def __init__(self, rates: ArrayLike) -> None:
        self.rates = non_negative("lambdas_", rates)
        if self.rates.ndim < 2:
            self.rates = self.rates.reshape(1, -1)
        check_axes("lambdas_", self.rates, "n_components", "n_features")
        self.n_states, self.n_features = self.rates.shape

    @classmethod
    def initial(
        cls, rows: FloatArray, n_states: int, random: Random, thorough: bool = True
    ) -> "Poisson":
        """Starting values from k-means on a `subsample` of the data."""
        rows = completed(rows, n_states)
        # The square root of a count has about the same variance at every rate.
        _, labels = kmeans(np.sqrt(rows), n_states, random, thorough=thorough)
        # No rate may start at zero, which EM could never leave.
        least = np.minimum(np.maximum(0.1 * column_means(rows), 1 / len(rows)), 0.5)
        rates = np.maximum(cluster_means(rows, labels, n_states, 1e-9), least)
        # Clusters can coincide when there are few distinct counts.
        return cls(rates * (1 + 0.1 * random.random(rates.shape) / np.sqrt(1 + rates)))

    def from_labels(self, rows: Array, labels: IntArray, params: str, random: Random) -> Self:
        # The rows are a sample, which may lack the few events of a feature.
        typical = GammaPrior(self.rates.min(axis=0), np.ones(self.n_features))
        return self.updated(self._label_moments(rows, labels, 0.0), typical, params)

    def density(self) -> densities.Density:
        return densities.poisson(self.rates)

    def updated(
        self, moments: Moments, prior: GammaPrior | None = None, params: str | None = None
    ) -> Self:
        if params is not None and "l" not in params:
            return self
        counts, weights = moments.first, moments.weights
        if prior is not None:
            counts, weights = counts + prior.counts, weights + prior.weight
        rates = counts / np.maximum(weights, NO_EVIDENCE)
        return type(self)(np.where(weights > NO_EVIDENCE, rates, self.rates))

    def log_prior(self, prior: GammaPrior | None) -> float:
        if prior is None:
            return 0.0
        logs = np.log(np.maximum(self.rates, NO_EVIDENCE))
        return float((prior.counts * logs - prior.weight * self.rates).sum())

    def n_parameters(self) -> dict[str, int]:
        return {"l": self.rates.size}

    def emitter(self, n_rows: int) -> Emitter:
        require(
            self.rates < 1e18, self.rates, "lambdas_", "must be below 1e18 for counts to fit int64"
        )
        return Emitter(POISSON, parameters=np.ascontiguousarray(self.rates))
