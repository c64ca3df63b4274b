"""Variational hidden Markov models with Gaussian emissions."""

import math
from typing import Any

import numpy as np

from cmarkov._checks import require
from cmarkov._native.gaussian import best_means
from cmarkov._native.kmeans import deviations
from cmarkov._native.small import all_finite_above, inverse_roots
from cmarkov._native.variational import doubt, has_gaps, normal_wishart_divergence, posterior_scale
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random, Seed
from cmarkov.base import VariationalBaseHMM
from cmarkov.emissions import Gaussian, Moments, covariances
from cmarkov.emissions.clustering import column_means, completed, kmeans, matching, subsample
from cmarkov.emissions.covariances import Floor
from cmarkov.emissions.gaussian import MIN_COVAR, starting_covars
from cmarkov.emissions.parameters import check_shape, finite, spread_over
from cmarkov.hmm.normal import OneGaussianModel
from cmarkov.inference import densities

# Beyond this ratio of the data's variance to their noise, the default prior on the means weakens.
_FAR_APART = 1e3

_LETTERS = {"means": "m", "beta": "m", "dof": "c", "scale": "c"}


class VariationalGaussianHMM(OneGaussianModel, VariationalBaseHMM):
    """A Gaussian model with normal-Wishart posteriors, which lets states not needed fade.

    The other arguments and attributes are those of `cmarkov.base.VariationalBaseHMM`.

    Args:
        covariance_type: "spherical", "diag", "full" or "tied".
        means_prior: (n_components, n_features); by default the mean of the data.
        beta_prior: how many rows the prior on each mean is worth; by default 1.
        dof_prior: the Wishart degrees of freedom; by default ``n_features``.
        scale_prior: the prior sums of squares, in the compact shape of the covariance type. The
            default is 0.001 on the diagonal, and shrinks with the data.
        params, init_params: "s", "t", "m" (means) and "c" (covariances).

    Attributes:
        means_prior_, beta_prior_, dof_prior_, scale_prior_: the prior in use.
        means_posterior_, beta_posterior_, dof_posterior_, scale_posterior_: the posterior.
        means_, covars_: the point estimates, which scoring and decoding use.
    """

    means_prior_: Any
    means_posterior_: Any
    beta_prior_: Any
    beta_posterior_: Any
    dof_prior_: Any
    dof_posterior_: Any
    scale_prior_: Any
    scale_posterior_: Any

    def __init__(
        self,
        n_components: int = 1,
        covariance_type: str = "full",
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        means_prior: ArrayLike | None = None,
        beta_prior: ArrayLike | None = None,
        dof_prior: ArrayLike | None = None,
        scale_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-6,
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
        self.means_prior = means_prior
        self.beta_prior = beta_prior
        self.dof_prior = dof_prior
        self.scale_prior = scale_prior

    @property
    def means_(self) -> Any:
        """The posterior means."""
        return self.means_posterior_

    @means_.setter
    def means_(self, means: ArrayLike) -> None:
        self.means_posterior_ = means

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        states, kind = (self.n_components,), self.covariance_type
        return {
            "means": (*states, self.n_features),
            "beta": states,
            "dof": () if kind == "tied" else states,
            "scale": covariances.compact_shape(kind, states, self.n_features),
        }

    def _init_emissions(self, X: Array, random: Random) -> None:
        priors, posteriors = (
            [name for name, code in _LETTERS.items() if self._needs_init(code, f"{name}_{role}_")]
            for role in ("prior", "posterior")
        )
        if not priors and not posteriors:
            return
        rows = completed(subsample(X, self.n_components), self.n_components)
        center = rows[0] + column_means(rows - rows[0])
        variances = deviations(rows, center[None], np.zeros(len(rows), np.int64), True) / len(rows)
        apart = float(np.maximum.reduce(variances / self._scale(X).noise))
        defaults, shapes = self._default_priors(X, center, apart), self._shapes()
        for name in priors:
            given = getattr(self, f"{name}_prior")
            prior = spread_over(
                f"{name}_prior", defaults[name] if given is None else given, shapes[name]
            )
            if name == "scale" and given is not None and not np.ndim(given) and self._matrices:
                prior = prior * np.eye(self.n_features)
            setattr(self, f"{name}_prior_", prior if prior.ndim else float(prior))
        if posteriors:
            start = self._starting_posteriors(X, rows, apart, random)
            vars(self).update({f"{name}_posterior_": start[name] for name in posteriors})
            if "dof" in posteriors or "scale" in posteriors:
                vars(self).pop("_covars_", None)

    @property
    def _matrices(self) -> bool:
        return covariances.has_matrices(self.covariance_type)

    def _default_priors(self, X: Array, center: FloatArray, apart: float) -> dict[str, Any]:
        """``apart`` is the largest ratio of a column's variance to its noise."""
        scatter = MIN_COVAR * self._scale(X).unit
        if self.covariance_type == "spherical":
            scatter = scatter.mean()
        return {
            "means": _column_means(X, center),
            # The distance from a state to the prior mean counts towards its variance.
            "beta": 1.0 if apart < _FAR_APART else 1 / apart,
            "dof": self.n_features,
            "scale": np.diag(scatter) if self._matrices else scatter,
        }

    def _starting_posteriors(
        self, X: Array, rows: FloatArray, apart: float, random: Random
    ) -> dict[str, Any]:
        n_states, scale = self.n_components, self._scale(X)
        means, labels = kmeans(rows, n_states, random, np.sqrt(scale.noise), not self._restart)
        if self.means_prior is not None:
            order = matching(means, self.means_prior_, np.sqrt(scale.noise))
            means, labels = means[order], order.argsort()[labels]
        counts = np.bincount(labels, minlength=n_states) * (len(X) / len(rows))
        dof = np.maximum(
            counts.sum() if self.covariance_type == "tied" else counts, self.n_features
        )
        # Broad states compete for the data, so that those not needed fade. But states that lie
        # far from the rest must not make the others so broad that they merge.
        clusters = (means, labels) if apart > 10 else None
        covars = starting_covars(rows, scale, self.covariance_type, (n_states,), clusters)
        return {
            "means": means,
            "beta": np.maximum(counts, 1.0),
            "dof": dof,
            "scale": (covars.T * dof).T.copy(),
        }

    def _start(self, X: Array, lengths: IntArray, columns: Array | None = None) -> None:
        super()._start(X, lengths, columns)
        if not hasattr(self, "_covars_"):
            self._covars_ = self._expected_covars()

    def _check(self) -> None:
        super()._check()
        if getattr(self, "n_features", None) is None:
            self.n_features = self._fitted("means_posterior_").shape[-1]
        shapes = self._shapes()
        for role in ("prior_", "posterior_"):
            means = finite(f"means_{role}", self._fitted(f"means_{role}"))
            check_shape(f"means_{role}", means, shapes["means"])
            setattr(self, f"means_{role}", means)
            self._check_positive(f"beta_{role}", shapes["beta"])
            self._check_positive(f"dof_{role}", shapes["dof"])
            dof = np.atleast_1d(getattr(self, f"dof_{role}"))
            require(dof > self.n_features - 1, dof, f"dof_{role}", "must exceed n_features - 1")
            name = f"scale_{role}"
            check_shape(name, self._fitted(name), shapes["scale"])
            scale = covariances.check_values(name, self._fitted(name), self.covariance_type)
            if self._matrices:
                covariances.check_definite(name, scale)
            setattr(self, name, scale)

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        n_states, shapes = self.n_components, self._shapes()
        n_scales = covariances.n_free(self.covariance_type, (n_states,), self.n_features)
        return {
            "s": n_states - 1,
            "t": n_states * (n_states - 1),
            "m": n_states * (self.n_features + 1),
            "c": n_scales + math.prod(shapes["dof"]),
        }

    def _expected_covars(self) -> FloatArray:
        """The inverse of the expected precision."""
        return np.ascontiguousarray((self.scale_posterior_.T / self.dof_posterior_).T)

    def _spread(self, compact: FloatArray) -> FloatArray:
        states = (self.n_components,)
        return covariances.to_spread(compact, self.covariance_type, states, self.n_features)

    def _training_emissions(self) -> Gaussian:
        emissions = Gaussian(self.means_posterior_, self._expected_covars(), self.covariance_type)
        emissions.log_weights = doubt(self.dof_posterior_, self.beta_posterior_, self.n_features)
        return emissions

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        super()._do_mstep(stats)
        moments = self._with_gaps_filled(self._moments(stats))
        targets, weight = self.means_prior_, self.beta_prior_
        if "m" in self.params:
            self.beta_posterior_ = weight + moments.occupancy
            each = weight.repeat(self.n_features)
            self.means_posterior_ = best_means(moments, self.means_posterior_, targets, each)
        if "c" not in self.params:
            return
        kind, states = self.covariance_type, (self.n_components,)
        prior, sharing = self._spread(self.scale_prior_), covariances.sharing(kind, states)
        scale = posterior_scale(moments, self.means_posterior_, targets, weight, prior, *sharing)
        # Only rounding could take the posterior below the prior, or leave it singular.
        least = 1e-12 * np.minimum.reduce(prior if prior.ndim == 2 else prior.diagonal(0, 1, 2))
        scale = Floor(least if prior.ndim == 2 else np.diag(least)).apply(scale)
        self.scale_posterior_ = covariances.to_compact(scale, kind, states)
        seen = moments.occupancy.sum() if kind == "tied" else moments.occupancy
        self.dof_posterior_ = self.dof_prior_ + seen
        self._covars_ = self._expected_covars()

    def _with_gaps_filled(self, moments: Moments) -> Moments:
        """Missing values as latent ones, since a posterior has one weight for all its features."""
        if not has_gaps(moments.occupancy, moments.weights):
            return moments
        missing = moments.occupancy[:, None] - moments.weights
        known = moments.about(self.means_posterior_)
        assert known.second is not None
        spread = self._spread(self._expected_covars())
        second = known.second + spread * (missing[:, :1, None] if self._matrices else missing)
        return Moments(known.occupancy, None, known.first, second, known.centers)

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        posterior, prior = self._spread(self.scale_posterior_), self._spread(self.scale_prior_)
        whitening = densities.whitening if self._matrices else inverse_roots
        divergence = normal_wishart_divergence(
            (
                self.means_posterior_,
                self.beta_posterior_,
                self.dof_posterior_,
                whitening(posterior),
            ),
            (self.means_prior_, self.beta_prior_, self.dof_prior_, whitening(prior), prior),
        )
        return super()._compute_lower_bound(curr_logprob) - divergence


def _column_means(X: Array, origin: FloatArray) -> FloatArray:
    """The mean of each column, taken about a sample's so that an offset costs no digits."""
    sums, counts = np.zeros(X.shape[1]), np.zeros(X.shape[1])
    step = max(1, 2**16 // X.shape[1])
    for first in range(0, len(X), step):
        gaps = np.subtract(X[first : first + step].T, origin[:, None], order="C")
        known = True if all_finite_above(gaps, -np.inf) else np.isfinite(gaps)
        sums += np.add.reduce(gaps, 1, where=known)
        counts += gaps.shape[1] if known is True else np.count_nonzero(known, axis=1)
    return np.asarray(origin + sums / counts)
