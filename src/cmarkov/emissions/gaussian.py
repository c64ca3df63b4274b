"""Gaussian observations with spherical, diagonal, tied or full covariance."""

from typing import Any, NamedTuple, Self

import numpy as np

from cmarkov._native.gaussian import best_means, best_spread, sum_of_ratios
from cmarkov._native.kmeans import deviations, least_distance
from cmarkov._native.sample import DIAGONAL, NORMAL
from cmarkov._native.small import inverse_cholesky
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions import covariances
from cmarkov.emissions.clustering import column_means, completed, kmeans
from cmarkov.emissions.covariances import Floor
from cmarkov.emissions.family import Emissions
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.parameters import check_axes, finite
from cmarkov.emissions.sampling import Emitter
from cmarkov.emissions.scale import DataScale
from cmarkov.inference import densities

#: The defaults of ``min_covar`` and ``covars_prior``, for data on an ordinary scale.
MIN_COVAR, COVARS_PRIOR = 1e-3, 1e-2
# The most standard deviations between the two closest states at the start.
_OVERLAP = 4.0
# With more features, diagonal covariances do not keep to NumPy's order of draws.
_WIDEST_ORDERED = 256


def default_scatter(scale: DataScale, covariance_type: str, n_states: int) -> FloatArray:
    """The default ``covars_prior`` in the units of the data, as each state's share of it."""
    if not covariances.has_matrices(covariance_type):
        return COVARS_PRIOR * scale.unit
    size = np.sqrt(scale.unit)
    return size[:, None] * (size * (COVARS_PRIOR / (n_states if covariance_type == "tied" else 1)))


class GaussianPrior(NamedTuple):
    """A conjugate prior as imaginary data, for C components. None adds nothing.

    Attributes:
        floor: the least covariance.
        scatter: added to the sums of squares; shaped like a spread, or broadcasting to it.
        scatter_weight: added to the weight that they are divided by; likewise.
        means: (C, D) where the means are pulled to.
        means_weight: (C, D) the number of imaginary rows there.
        weights: (n_states, n_mix) pseudocounts of a mixture's components.

    Components that are tied hold equal shares of their common scatter and its weight.
    """

    floor: Floor | None = None
    scatter: FloatArray | None = None
    scatter_weight: FloatArray | None = None
    means: FloatArray | None = None
    means_weight: FloatArray | None = None
    weights: FloatArray | None = None

    @classmethod
    def default(cls, scale: DataScale, covariance_type: str, n_states: int) -> "GaussianPrior":
        """GaussianHMM's default regularisation for data of this scale."""
        scatter = default_scatter(scale, covariance_type, n_states)
        return cls(Floor.relative(MIN_COVAR, scale, covariance_type), scatter)

    @property
    def is_flat(self) -> bool:
        """Whether it is at most a floor."""
        return self.scatter is self.scatter_weight is self.means is self.weights is None

    def imaginary_scatter(self, means: FloatArray, matrices: bool) -> FloatArray | float:
        """The sums of squares of the imaginary data about these means."""
        scatter = 0.0 if self.scatter is None else self.scatter
        if self.means is None or self.means_weight is None:
            return scatter
        gap = np.sqrt(self.means_weight) * (means - self.means)
        squares: FloatArray = gap[:, :, None] * gap[:, None, :] if matrices else gap * gap
        return squares + scatter


class Gaussian(Emissions):
    """One Gaussian per state.

    Args:
        means: (n_states, D).
        covars: (n_states,) if spherical, (n_states, D) if diag, (D, D) if tied, or
            (n_states, D, D) if full.
    """

    letters = "mc"
    centers: FloatArray
    #: Added to the log density of each component.
    log_weights: FloatArray | None = None
    _density: densities.Density | None = None

    def __init__(self, means: ArrayLike, covars: ArrayLike, covariance_type: str = "diag") -> None:
        checked = finite("means_", means)
        check_axes("means_", checked, "n_components", "n_features")
        self._set(checked, covars, covariance_type)

    def _set(self, means: FloatArray, covars: ArrayLike, covariance_type: str) -> None:
        self.covariance_type = covariance_type
        self.components, self.n_features = means.shape[:-1], means.shape[-1]
        self.n_states = len(means)
        self.centers = (means if means.ndim == 2 else means.reshape(-1, self.n_features)).copy()
        checked = covariances.check_values("covars_", covars, covariance_type)
        shape = covariances.compact_shape(covariance_type, self.components, self.n_features)
        if checked.shape != shape:
            raise ValueError(
                f"{covariance_type!r} covars_ must have shape {shape} to match means_, "
                f"not {checked.shape}"
            )
        self.spread = covariances.to_spread(
            checked, covariance_type, self.components, self.n_features
        )

    @classmethod
    def initial(
        cls,
        rows: FloatArray,
        scale: DataScale,
        n_states: int,
        covariance_type: str,
        random: Random,
        restart: int = 0,
    ) -> "Gaussian":
        """Starting values from k-means on a `subsample` of the data. Restarts vary more."""
        rows = completed(rows, n_states)
        means, labels = kmeans(rows, n_states, random, np.sqrt(scale.noise), not restart)
        covars = starting_covars(rows, scale, covariance_type, (n_states,), (means, labels))
        return cls(means, covars, covariance_type)

    @property
    def means(self) -> FloatArray:
        return self.centers.reshape(*self.components, self.n_features).copy()

    @property
    def covars(self) -> FloatArray:
        """The covariances in the compact form of their type."""
        return covariances.to_compact(self.spread, self.covariance_type, self.components)

    def density(self) -> densities.Density:
        if self._density is None:
            n_mix = len(self.centers) // self.n_states
            try:
                self._density = densities.gaussian(
                    self.centers, self.spread, self.log_weights, n_mix
                )
            except np.linalg.LinAlgError:
                covariances.check_definite("covars_", self.covars)
                raise
        return self._density

    def check_definite(self) -> None:
        if self.spread.ndim == 3:
            self.density()

    def _with(self, centers: FloatArray, spread: FloatArray) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        twin.centers, twin.spread, twin._density = centers, spread, None
        return twin

    def widened(self, variances: FloatArray) -> Self:
        """The same Gaussians, with (D,) variances added."""
        extra = np.diag(variances) if self.spread.ndim == 3 else variances
        pooled = covariances.pool(extra[None], self.covariance_type, 1)
        return self._with(self.centers, self.spread + pooled)

    def floored(self, floor: Floor) -> Self:
        """The same Gaussians, widened where they are below the floor."""
        return self._with(self.centers, floor.apply(self.spread))

    def updated(
        self, moments: Moments, prior: GaussianPrior | None = None, params: str | None = None
    ) -> Self:
        prior = prior or GaussianPrior()
        means, spread = self.centers, self.spread
        if params is None or "m" in params:
            means = best_means(moments, means, prior.means, prior.means_weight)
        if params is None or "c" in params:
            spread = self._best_spread(moments, means, prior)
        return self._with(means, spread)

    def from_labels(self, rows: Array, labels: IntArray, params: str, random: Random) -> Self:
        # A few imaginary rows of the present spread keep a state with few rows from collapsing.
        weight = np.full((1,) * self.spread.ndim, 5.0)
        prior = GaussianPrior(Floor(1e-3 * self.spread[0]), weight * self.spread, weight)
        return self.updated(self._label_moments(rows, labels, 0.0), prior, params)

    def _best_spread(self, moments: Moments, means: FloatArray, prior: GaussianPrior) -> FloatArray:
        scatter = prior.imaginary_scatter(means, self.spread.ndim == 3)
        imaginary = scatter, prior.scatter_weight, prior.scatter is not None
        sharing = covariances.sharing(self.covariance_type, self.components)
        spread = best_spread(moments, means, self.spread, *imaginary, *sharing)
        return spread if prior.floor is None else prior.floor.apply(spread)

    def log_prior(self, prior: GaussianPrior | None) -> float:
        if prior is None or prior.is_flat:
            return 0.0
        matrices, weight = self.spread.ndim == 3, prior.scatter_weight
        scatter = prior.imaginary_scatter(self.centers, matrices)
        if matrices:
            whitening: Any = self.density().whitening
            misfit = 0.0 if isinstance(scatter, float) else whitened_trace(whitening, scatter)
        else:
            misfit = sum_of_ratios(scatter, self.spread)
        if weight is not None and matrices:
            misfit -= 2 * (weight[:, 0] * np.log(whitening.diagonal(0, 1, 2))).sum()
        elif weight is not None:
            misfit += (weight * np.log(self.spread)).sum()
        return -0.5 * float(misfit)

    def n_parameters(self) -> dict[str, int]:
        n_covars = covariances.n_free(self.covariance_type, self.components, self.n_features)
        return {"m": self.centers.size, "c": n_covars}

    def emitter(self, n_rows: int) -> Emitter:
        self.check_definite()
        means, spread = np.ascontiguousarray(self.centers), self.spread
        if spread.ndim == 2:
            order = None if self.n_features > _WIDEST_ORDERED else _order_of_draws(spread)
            return Emitter(DIAGONAL, None, means, np.sqrt(spread, order="C")[:, None], order)
        if self.covariance_type == "tied":
            n_tied = self.components[-1]
            return Emitter(NORMAL, None, means, _factors(spread[::n_tied]).repeat(n_tied, axis=0))
        if n_rows >= len(means):
            return Emitter(NORMAL, None, means, _factors(spread))

        def finish(deviates: FloatArray, components: IntArray) -> FloatArray:
            used, places = np.unique(components, return_inverse=True)
            noise = deviates[:, None] @ _factors(spread[used])[places]
            return np.asarray(means[components] + noise[:, 0])

        standard = np.zeros(means.shape), np.ones(means.shape)[:, None]
        return Emitter(DIAGONAL, None, *standard, finish=finish)


def _factors(matrices: FloatArray) -> FloatArray:
    """What RandomState.multivariate_normal multiplies its deviates by."""
    _, values, vectors = np.linalg.svd(matrices)
    factors = np.sqrt(values)[:, :, None] * vectors
    # It loses the small directions when columns differ greatly in scale.
    uneven = values[:, -1] < 1e-10 * values[:, 0]
    if uneven.any():
        factors[uneven] = np.linalg.cholesky(matrices[uneven]).transpose(0, 2, 1)
    return np.ascontiguousarray(factors)


def _order_of_draws(variances: FloatArray) -> IntArray | None:
    """The feature that each deviate goes to under `_factors` of the diagonal matrices."""
    if variances.shape[1] == 1:
        return None
    order = (-variances).argsort(kind="stable")
    if variances.shape[1] > 2:
        ascending = np.sort(variances)
        ties = np.add.reduce(ascending[:, 1:] == ascending[:, :-1], 1)
        # LAPACK leaves some equal values in another order.
        for index in (ties % (variances.shape[1] - 1)).nonzero()[0]:
            order[index] = np.abs(np.linalg.svd(np.diag(variances[index]))[2]).argmax(axis=1)
    return order.astype(np.int64, "C", copy=False)


def whitened_trace(factors: FloatArray, scatter: FloatArray) -> float:
    """The sum over the components of trace(inverse covariance @ scatter)."""
    whitening = inverse_cholesky(factors)
    return float(np.vdot(whitening @ scatter, whitening))


def starting_covars(
    rows: FloatArray,
    scale: DataScale,
    covariance_type: str,
    components: tuple[int, ...],
    clusters: tuple[FloatArray, IntArray] | None = None,
) -> FloatArray:
    """One covariance for all components: the data's, or given centers and labels, the clusters'."""
    n_features, matrices = rows.shape[1], covariances.has_matrices(covariance_type)
    centers, labels = clusters or (column_means(rows)[None], np.zeros(len(rows), np.int64))
    spread = deviations(rows, centers, labels, not matrices)
    spread = (spread.T @ spread if matrices else spread) / max(len(rows) - 1, 1)
    variances = spread.ravel()[:: n_features + 1] if matrices else spread
    # From below what the default prior makes of a few rows, the first iteration would descend.
    variances += max(MIN_COVAR, 2 * COVARS_PRIOR * components[0] / len(rows)) * scale.unit
    # Let neighbours overlap a little, so that the transitions have a say in the first step.
    spread *= max(1.0, least_distance(centers, variances) / _OVERLAP**2)
    floor = Floor.relative(MIN_COVAR, scale, covariance_type)
    shared = floor.apply(covariances.pool(spread[None], covariance_type, 1))
    shape = covariances.compact_shape(covariance_type, components, n_features)
    return np.full(shape, shared[0, 0] if covariance_type == "spherical" else shared[0])
