"""Hidden Markov models with a mixture of Gaussians per state."""

from typing import Any

import numpy as np

from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base.estimator import check_integer
from cmarkov.emissions import GaussianMixture, GaussianPrior, Moments, covariances, dirichlet
from cmarkov.emissions.clustering import completed, matching, subsample
from cmarkov.emissions.gaussian import starting_covars
from cmarkov.emissions.parameters import spread_over
from cmarkov.hmm.gaussian import checked_scatter
from cmarkov.hmm.normal import DEFAULT_MIN_COVAR, RegularizedModel

MAX_MIX = 2**14


class GMMHMM(RegularizedModel):
    """A hidden Markov model whose states each emit from a mixture of Gaussians.

    The other arguments and attributes are those of `cmarkov.base.BaseHMM`.

    Args:
        n_mix: the number of components per state.
        min_covar: the least variance in any direction. The default is relative to the data.
        weights_prior: the concentration of a Dirichlet prior on each row of ``weights_``.
        means_prior: where the means are pulled to.
        means_weight: how many rows that pull is worth.
        covars_prior, covars_weight: the shape and scale of an inverse gamma prior if spherical or
            diag; the scale and degrees of freedom of an inverse Wishart prior if full or tied.
            None gives maximum likelihood.
        covariance_type: "spherical", "diag", "full", or "tied" (one matrix per state).
        params, init_params: "s", "t", "m" (means), "c" (covariances) and "w" (weights).

    Attributes:
        weights_: (n_components, n_mix).
        means_: (n_components, n_mix, n_features).
        covars_: (n_components, n_mix) if spherical, (n_components, n_mix, n_features) if diag,
            (n_components, n_features, n_features) if tied, and
            (n_components, n_mix, n_features, n_features) if full.
    """

    _STARTED = ("transmat_", "means_", "covars_", "weights_")
    weights_: Any
    covars_: Any

    def __init__(
        self,
        n_components: int = 1,
        n_mix: int = 1,
        min_covar: float | None = DEFAULT_MIN_COVAR,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        weights_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0.0,
        means_weight: ArrayLike = 0.0,
        covars_prior: ArrayLike | None = None,
        covars_weight: ArrayLike | None = None,
        algorithm: str = "viterbi",
        covariance_type: str = "diag",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmcw",
        init_params: str = "stmcw",
        implementation: str = "log",
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        rest = (algorithm, random_state, n_iter, tol, verbose, params, init_params, implementation)
        super().__init__(
            n_components, startprob_prior, transmat_prior, *rest, n_init=n_init, n_jobs=n_jobs
        )
        self.n_mix = n_mix
        self.min_covar = min_covar
        self.weights_prior = weights_prior
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight
        self.covariance_type = covariance_type

    def _n_gaussians(self) -> int:
        return self.n_components * check_integer("n_mix", self.n_mix, 1, MAX_MIX)

    def _init_emissions(self, X: Array, random: Random) -> None:
        components = n_states, n_mix = self.n_components, self.n_mix
        if self._needs_init("w", "weights_"):
            self.weights_ = np.full(components, 1 / n_mix)
        letters = "m" * self._needs_init("m", "means_") + "c" * self._needs_init("c", "covars_")
        if not letters:
            return
        rows, scale, kind = subsample(X, n_states * n_mix), self._scale(X), self.covariance_type
        if "m" in letters:
            start = GaussianMixture.initial(
                rows, scale, n_states, kind, random, self._restart, n_mix
            )
            self._store(start, letters)
            if (targets := self._explicit_prior().means) is not None:
                order = matching(start.centers, targets, np.sqrt(scale.noise))
                self.means_ = start.centers[order].reshape(start.means.shape)
        else:
            self.covars_ = starting_covars(completed(rows, n_states), scale, kind, components)

    def _emissions(self) -> GaussianMixture:
        parameters = self._fitted("weights_"), self._fitted("means_"), self._fitted("covars_")
        emissions = GaussianMixture(*parameters, self.covariance_type)
        self._check_family("means_", emissions)
        if emissions.components[1] != self.n_mix:
            raise ValueError(
                f"means_ has {emissions.components[1]} per state, but n_mix is {self.n_mix}"
            )
        self.n_features = emissions.n_features
        return emissions

    def _store(self, emissions: GaussianMixture, letters: str) -> None:
        if "w" in letters:
            self.weights_ = emissions.weights
        if "m" in letters:
            self.means_ = emissions.centers.reshape(*emissions.components, -1)
        if "c" in letters:
            self.covars_ = emissions.covars

    def _explicit_prior(self) -> GaussianPrior:
        components = (self.n_components, self.n_mix)
        weights = dirichlet.pseudocounts("weights_prior", self.weights_prior, components)
        prior = GaussianPrior(None, *self._imaginary_squares(), weights=weights)
        return self._with_means_prior(prior, (*components, self.n_features))

    def _imaginary_squares(self) -> tuple[FloatArray | None, FloatArray | None]:
        """The sums of squares that the prior on the covariances stands for, and their weight."""
        if self.covars_prior is None and self.covars_weight is None:
            return None, None
        kind, n_features, n_mix = self.covariance_type, self.n_features, self.n_mix
        components = (self.n_components, n_mix)
        shape = covariances.compact_shape(kind, components, n_features)
        scatter = weight = None
        if covariances.has_matrices(kind):
            shares = n_mix if kind == "tied" else 1
            if self.covars_prior is not None:
                given = spread_over("covars_prior", self.covars_prior, shape)
                given = covariances.to_spread(given, kind, components, n_features)
                scatter = checked_scatter("covars_prior", given, given.shape) / shares
            if self.covars_weight is not None:
                freedom = spread_over("covars_weight", self.covars_weight, shape[:-2])
                weight = (freedom + n_features + 1 + shares).repeat(shares)[:, None, None] / shares
            return scatter, weight
        shares = n_features if kind == "spherical" else 1
        if self.covars_weight is not None:
            given = spread_over("covars_weight", self.covars_weight, shape)
            given = covariances.to_spread(given, kind, components, n_features)
            scatter = 2 * checked_scatter("covars_weight", given, given.shape) / shares
        if self.covars_prior is not None:
            given = spread_over("covars_prior", self.covars_prior, shape)
            weight = (
                1 + 2 * (covariances.to_spread(given, kind, components, n_features) + 1) / shares
            )
        return scatter, weight

    def _raw_sums(self, moments: Moments) -> dict[str, FloatArray]:
        emissions, prior = self._emissions(), self._explicit_prior()
        sums = moments.about(np.zeros_like(moments.first)).first
        if prior.means is not None and prior.means_weight is not None:
            sums = sums + prior.means_weight * prior.means
        squares = moments.about(emissions.centers).second
        assert squares is not None
        kind, components = self.covariance_type, emissions.components
        pooled = covariances.pool(squares, kind, self.n_mix) * self._shares()
        occupancy = moments.occupancy.reshape(components)
        return {
            "post_mix_sum": occupancy.copy(),
            "post_sum": occupancy.sum(axis=1),
            "m_n": sums.reshape(*components, -1),
            "c_n": covariances.to_compact(pooled, kind, components),
        }

    def _from_raw_sums(self, stats: dict[str, Any]) -> Moments:
        emissions, prior = self._emissions(), self._explicit_prior()
        occupancy = stats["post_mix_sum"].ravel()
        first = stats["m_n"].reshape(len(occupancy), -1) - occupancy[:, None] * emissions.centers
        if prior.means is not None and prior.means_weight is not None:
            first -= prior.means_weight * prior.means
        second = covariances.to_spread(
            stats["c_n"], self.covariance_type, emissions.components, self.n_features
        )
        return Moments(occupancy, None, first, second / self._shares(), emissions.centers)

    def _shares(self) -> int:
        """How many entries of a spread share one parameter."""
        return int({"spherical": self.n_features, "tied": self.n_mix}.get(self.covariance_type, 1))
