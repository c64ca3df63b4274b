"""Hidden Markov models with one Gaussian per state."""

from typing import Any

import numpy as np

from cmarkov._native.small import all_finite_above
from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base.estimator import Default, Scaled
from cmarkov.emissions import Gaussian, GaussianPrior, covariances
from cmarkov.emissions.clustering import completed, matching, subsample
from cmarkov.emissions.gaussian import COVARS_PRIOR, default_scatter, starting_covars
from cmarkov.emissions.parameters import is_number, spread_over
from cmarkov.hmm.normal import DEFAULT_MIN_COVAR, OneGaussianModel, RegularizedModel

DEFAULT_COVARS_PRIOR = Default(COVARS_PRIOR)


class GaussianHMM(OneGaussianModel, RegularizedModel):
    """A hidden Markov model with Gaussian emissions.

    The other arguments and attributes are those of `cmarkov.base.BaseHMM`.

    Args:
        covariance_type: "spherical" (one variance per state), "diag", "full", or "tied" (one
            matrix for all states).
        min_covar: the least variance in any direction. The default is relative to the data.
        means_prior: where the means are pulled to.
        means_weight: how many rows that pull is worth.
        covars_prior: added to each state's sums of squares. The default shrinks with the data.
        covars_weight: what exceeds 1 (for matrices, ``n_features``) is added to their weight.
        params, init_params: "s", "t", "m" (means) and "c" (covariances).

    Attributes:
        means_: (n_components, n_features).
        covars_: read as (n_components, n_features, n_features). Set it in that shape or as
            (n_components,) if spherical, (n_components, n_features) if diag, or
            (n_features, n_features) if tied.
    """

    _STARTED = ("transmat_", "means_", "covars_")
    covars_prior: Any = Scaled(DEFAULT_COVARS_PRIOR)

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "diag",
        min_covar: float | None = DEFAULT_MIN_COVAR,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        means_prior: ArrayLike = 0,
        means_weight: ArrayLike = 0,
        covars_prior: ArrayLike | None = DEFAULT_COVARS_PRIOR,
        covars_weight: ArrayLike = 1,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stmc",
        init_params: str = "stmc",
        implementation: str = "log",
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        rest = (algorithm, random_state, n_iter, tol, verbose, params, init_params, implementation)
        super().__init__(
            n_components, startprob_prior, transmat_prior, *rest, n_init=n_init, n_jobs=n_jobs
        )
        self.covariance_type = covariance_type
        self.min_covar = min_covar
        self.means_prior = means_prior
        self.means_weight = means_weight
        self.covars_prior = covars_prior
        self.covars_weight = covars_weight

    def _init_emissions(self, X: Array, random: Random) -> None:
        letters = "m" * self._needs_init("m", "means_") + "c" * self._needs_init("c", "covars_")
        if not letters:
            return
        n_states, kind = self.n_components, self.covariance_type
        rows, scale = subsample(X, n_states), self._scale(X)
        if "m" in letters:
            start = Gaussian.initial(rows, scale, n_states, kind, random, self._restart)
            self._store(start, letters)
            if (targets := self._explicit_prior().means) is not None:
                self.means_ = start.means[matching(start.means, targets, np.sqrt(scale.noise))]
        else:
            self._covars_ = starting_covars(completed(rows, n_states), scale, kind, (n_states,))

    def _store(self, emissions: Gaussian, letters: str) -> None:
        if "m" in letters:
            self.means_ = emissions.centers
        if "c" in letters:
            self._covars_ = emissions.covars

    def _regularized(self, prior: GaussianPrior | None) -> GaussianPrior:
        prior = super()._regularized(prior)
        if not isinstance(self.covars_prior, Default):
            return prior
        scatter = default_scatter(self._scale(), self.covariance_type, self.n_components)
        return GaussianPrior(prior.floor, scatter, *prior[2:])

    def _explicit_prior(self) -> GaussianPrior:
        n_states, n_features = self.n_components, self.n_features
        matrices = covariances.has_matrices(self.covariance_type)
        shape = (n_states, n_features, n_features) if matrices else (n_states, n_features)
        shares = n_states if self.covariance_type == "tied" else 1
        scatter = weight = None
        if not isinstance(self.covars_prior, Default):
            scatter = checked_scatter("covars_prior", self.covars_prior, shape)
            scatter = scatter if shares == 1 else scatter / shares
        if not is_number(self.covars_weight, 1):
            given = spread_over("covars_weight", self.covars_weight, (n_states,))
            weight = np.maximum(given - (n_features if matrices else 1), 0) / shares
            weight = weight[:, None, None] if matrices else weight[:, None]
        prior = GaussianPrior(None, scatter, weight)
        return self._with_means_prior(prior, (n_states, n_features))


def checked_scatter(name: str, values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """Prior sums of squares for (C, D) variances or (C, D, D) matrices."""
    scatter = spread_over(name, values, shape)
    if not all_finite_above(scatter if scatter.ndim == 2 else scatter.diagonal(0, 1, 2), 0, True):
        raise ValueError(f"{name} must not make a variance negative")
    return scatter if scatter.ndim == 2 else (scatter + scatter.transpose(0, 2, 1)) / 2
