"""Counts of several categories out of a known number of trials."""

import numpy as np

from cmarkov._native.kmeans import cluster_means
from cmarkov._native.sample import MULTINOMIAL
from cmarkov._native.small import all_finite_above
from cmarkov._typing import ArrayLike, FloatArray, Random
from cmarkov.emissions.categorical import ProbabilityTable
from cmarkov.emissions.clustering import kmeans
from cmarkov.emissions.dirichlet import normalized
from cmarkov.emissions.sampling import Emitter
from cmarkov.inference import densities


class Multinomial(ProbabilityTable):
    """Category probabilities per state. Only sampling needs ``n_trials``: rows have totals."""

    def __init__(self, probabilities: ArrayLike, n_trials: ArrayLike | None = None) -> None:
        super().__init__(probabilities)
        self.n_trials = n_trials

    @classmethod
    def initial(
        cls, rows: FloatArray, n_states: int, random: Random, thorough: bool = True
    ) -> "Multinomial":
        """Starting values from k-means on the shares in a `subsample` of the data."""
        totals = rows.sum(axis=1, keepdims=True)
        if not all_finite_above(totals, 0):
            rows, totals = rows[totals[:, 0] > 0], totals[totals[:, 0] > 0]
        weights = np.ones((n_states, rows.shape[1]))
        if len(rows):
            shares = rows / totals
            _, labels = kmeans(np.sqrt(shares), n_states, random, thorough=thorough)
            # No category may start at zero, which EM could never leave.
            weights = cluster_means(shares, labels, n_states, 0.2 * len(shares) / n_states)
            weights += 0.01 / shares.shape[1]
        weights *= 1 + 0.1 * random.random(weights.shape)
        return cls(normalized(weights, weights))

    def density(self) -> densities.Density:
        return densities.multinomial(self.probabilities)

    def emitter(self, n_rows: int) -> Emitter:
        trials = np.asarray([] if self.n_trials is None else self.n_trials, dtype=float).ravel()
        trials = np.unique(trials) if len(trials) > 1 else trials
        if len(trials) != 1 or not 0 <= trials[0] < 2**62 or trials[0] % 1:
            raise ValueError("sampling needs n_trials to be a single non-negative integer")
        table = normalized(self.probabilities, self.probabilities)
        return Emitter(MULTINOMIAL, parameters=table, n_trials=int(trials[0]))
