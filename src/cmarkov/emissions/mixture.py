"""Mixtures of Gaussians."""

from typing import Self

import numpy as np

from cmarkov._checks import as_doubles, check_distributions
from cmarkov._native.small import flat_logs
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet
from cmarkov.emissions.clustering import completed, kmeans
from cmarkov.emissions.gaussian import Gaussian, GaussianPrior, starting_covars
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.parameters import check_axes, check_shape, finite
from cmarkov.emissions.sampling import Emitter
from cmarkov.emissions.scale import DataScale


class GaussianMixture(Gaussian):
    """Several weighted Gaussians per state. Tied ones share a matrix within their state.

    Args:
        weights: (n_states, n_mix).
        means: (n_states, n_mix, D).
        covars: (n_states, n_mix) if spherical, (n_states, n_mix, D) if diag, (n_states, D, D) if
            tied, or (n_states, n_mix, D, D) if full.
    """

    letters = "mcw"

    def __init__(
        self, weights: ArrayLike, means: ArrayLike, covars: ArrayLike, covariance_type: str = "diag"
    ) -> None:
        checked = finite("means_", means)
        check_axes("means_", checked, "n_components", "n_mix", "n_features")
        self._set(checked, covars, covariance_type)
        weights = as_doubles(weights, "weights_")
        check_shape("weights_", weights, self.components)
        self._weigh(check_distributions("weights_", weights))

    @classmethod
    def initial(
        cls,
        rows: FloatArray,
        scale: DataScale,
        n_states: int,
        covariance_type: str,
        random: Random,
        restart: int = 0,
        n_mix: int = 1,
    ) -> "GaussianMixture":
        """Starting values from k-means for the states, then within each state."""
        rows, size = completed(rows, n_states * n_mix), np.sqrt(scale.noise)
        centers, labels = kmeans(rows, n_states, random, size, not restart)
        means = np.empty((n_states, n_mix, rows.shape[1]))
        for state in range(n_states):
            members = rows[labels == state]
            if len(members):
                means[state] = kmeans(members, n_mix, random, size, not restart)[0]
            else:
                means[state] = centers[state]
        covars = starting_covars(rows, scale, covariance_type, (n_states, n_mix), (centers, labels))
        return cls(np.full((n_states, n_mix), 1 / n_mix), means, covars, covariance_type)

    def from_labels(self, rows: Array, labels: IntArray, params: str, random: Random) -> Self:
        means, whole = self.means, ~np.isnan(rows).any(axis=1)
        size = np.sqrt(self.spread[0] if self.spread.ndim == 2 else self.spread[0].diagonal())
        for state in range(self.n_states):
            members = rows[whole & (labels == state)].astype(np.float64)
            if len(members):
                means[state] = kmeans(members, means.shape[1], random, size, most_runs=3)[0]
        moved = self._with(means.reshape(self.centers.shape), self.spread)
        return Gaussian.from_labels(moved, rows, labels, params.replace("w", ""), random)

    def _weigh(self, weights: FloatArray) -> None:
        self.weights, self.log_weights = weights, flat_logs(weights)

    def updated(
        self, moments: Moments, prior: GaussianPrior | None = None, params: str | None = None
    ) -> Self:
        result = super().updated(moments, prior, params)
        if params is None or "w" in params:
            counts = moments.occupancy.reshape(self.components)
            extra = prior.weights if prior else None
            result._weigh(dirichlet.posterior_mode(counts, extra, self.weights))
        return result

    def log_prior(self, prior: GaussianPrior | None) -> float:
        extra = prior.weights if prior else None
        return super().log_prior(prior) + dirichlet.log_density(self.weights, extra)

    def n_parameters(self) -> dict[str, int]:
        return {**super().n_parameters(), "w": self.weights.size - self.n_states}

    def emitter(self, n_rows: int) -> Emitter:
        chances = dirichlet.normalized(self.weights, self.weights)
        return super().emitter(n_rows)._replace(chances=chances)
