"""What the estimators with Gaussian emissions share."""

from typing import Any

import numpy as np

from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray
from cmarkov._utils import _validate_covars
from cmarkov.base import BaseHMM, _AbstractHMM
from cmarkov.base.abstract import plain_reader
from cmarkov.base.estimator import Default, Scaled, constructor_defaults, not_fitted
from cmarkov.emissions import DataScale, Gaussian, GaussianPrior, Moments, covariances
from cmarkov.emissions.clustering import subsample
from cmarkov.emissions.covariances import Floor
from cmarkov.emissions.gaussian import MIN_COVAR
from cmarkov.emissions.parameters import is_number, non_negative, spread_over
from cmarkov.inference.densities import DIAGONAL
from cmarkov.utils import fill_covars

DEFAULT_MIN_COVAR = Default(MIN_COVAR)


class MeasuringModel(_AbstractHMM):
    """A model whose default regularisation follows the scale of its training data."""

    covariance_type: str
    means_: Any

    def _n_gaussians(self) -> int:
        return self.n_components

    def _check_arguments(self) -> None:
        super()._check_arguments()
        covariances.has_matrices(self.covariance_type)

    def _before_init(self, X: Array) -> None:
        self._check_and_set_n_features(X)
        matrices, n_groups = covariances.has_matrices(self.covariance_type), self._n_gaussians()
        covariances.check_size(self.covariance_type, n_groups, X.shape[1])
        self._data_scale = DataScale.of(subsample(X, n_groups), n_groups, matrices)

    def _scale(self, X: Array | None = None) -> DataScale:
        """The scale of the last training data; without any, that of X, or an ordinary one."""
        scale: DataScale | None = self.__dict__.get("_data_scale")
        if scale is not None and len(scale.noise) == self.n_features:
            return scale
        if X is None:
            return DataScale(np.ones(self.n_features), np.full(self.n_features, 1e-12))
        self._before_init(X)
        return self._data_scale


class OneGaussianModel(MeasuringModel):
    """A model with one Gaussian per state."""

    _covars_: Any
    _reader = plain_reader(DIAGONAL, "means_")

    @property
    def covars_(self) -> Any:
        """The covariances as (n_components, n_features, n_features) matrices, whatever the type.

        They can be set in that form or in the compact one of the type.
        """
        if not hasattr(self, "_covars_"):
            raise not_fitted(self, "covars_")
        n_features = getattr(self, "n_features", None) or 1
        if np.ndim(getattr(self, "means_", ())) == 2:
            n_features = np.shape(self.means_)[1]
        return fill_covars(self._covars_, self.covariance_type, self.n_components, n_features)

    @covars_.setter
    def covars_(self, covars: ArrayLike) -> None:
        self._covars_ = _validate_covars(covars, self.covariance_type, self.n_components).copy()

    @covars_.deleter
    def covars_(self) -> None:
        del self._covars_

    def _is_set(self, name: str) -> bool:
        # Reading covars_ would build its matrices.
        return (name == "covars_" and hasattr(self, "_covars_")) or hasattr(self, name)

    def _emissions(self) -> Gaussian:
        covars = getattr(self, "_covars_", None)
        if covars is None:
            raise not_fitted(self, "covars_")
        if self.covariance_type == "spherical" and np.ndim(covars) > 1:  # as hmmlearn stores them
            covars = covariances.from_any_form("covars_", covars, "spherical")
        emissions = Gaussian(self._fitted("means_"), covars, self.covariance_type)
        self._check_family("means_", emissions)
        self.n_features = emissions.n_features
        return emissions

    def _raw_sums(self, moments: Moments) -> dict[str, FloatArray]:
        raw = moments.about(np.zeros_like(moments.first))
        sums = {"post": raw.occupancy.copy(), "obs": raw.first, "obs**2": raw.squares.copy()}
        if raw.second is not None and raw.second.ndim == 3:
            sums["obs*obs.T"] = raw.second
        return sums

    def _from_raw_sums(self, stats: dict[str, Any]) -> Moments:
        second = stats["obs*obs.T" if covariances.has_matrices(self.covariance_type) else "obs**2"]
        return Moments(stats["post"], None, stats["obs"], second, np.zeros_like(stats["obs"]))


class RegularizedModel(MeasuringModel, BaseHMM):
    """An EM model with a floor under its covariances and a prior on its means."""

    min_covar: Any = Scaled(DEFAULT_MIN_COVAR)
    means_prior: ArrayLike
    means_weight: ArrayLike

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if "n_init" not in state:  # pickled by hmmlearn, whose defaults are plain numbers
            for name, default in constructor_defaults(type(self).__init__).items():
                if isinstance(default, Default) and is_number(state.get(name), default):
                    setattr(self, name, default)

    def _explicit_prior(self) -> GaussianPrior:
        """The prior without the default regularisation, which the objective leaves out."""
        raise NotImplementedError

    def _emission_prior(self) -> GaussianPrior | None:
        prior = self._explicit_prior()
        return None if prior.is_flat else prior

    def _regularized(self, prior: GaussianPrior | None) -> GaussianPrior:
        return GaussianPrior(self._floor(), *(prior[1:] if prior else ()))

    def _bounded(self, emissions: Gaussian) -> Gaussian:
        return emissions.widened(MIN_COVAR * self._scale().unit).floored(self._floor())

    def _clustering_space(self, rows: FloatArray) -> FloatArray:
        return np.asarray(rows / np.sqrt(self._scale().noise))

    def _floor(self) -> Floor:
        if isinstance(self.min_covar, Default):
            return Floor.relative(self.min_covar, self._scale(), self.covariance_type)
        least = non_negative("min_covar", self.min_covar)
        if least.ndim:
            raise ValueError(f"min_covar must be one number, not shape {least.shape}")
        return Floor.fixed(float(least), self._scale(), self.covariance_type)

    def _with_means_prior(self, prior: GaussianPrior, shape: tuple[int, ...]) -> GaussianPrior:
        if is_number(self.means_weight, 0):
            return prior
        weight = non_negative("means_weight", self.means_weight)
        if weight.ndim and len(shape) == 3:  # one weight per component
            weight = spread_over("means_weight", weight, shape[:2])[..., None]
        return prior._replace(
            means=spread_over("means_prior", self.means_prior, shape).reshape(-1, shape[-1]),
            means_weight=spread_over("means_weight", weight, shape).reshape(-1, shape[-1]),
        )

    def _start(self, X: Array, lengths: IntArray, columns: Array | None = None) -> None:
        super()._start(X, lengths, columns)
        emissions = self._emissions()
        # From below the floor, the first iteration would descend and so end the fit.
        if "c" in self.params and isinstance(emissions, Gaussian):
            if emissions.n_features != X.shape[1]:
                raise ValueError(
                    f"X has {X.shape[1]} features, but the model has {emissions.n_features}"
                )
            self._store(emissions.floored(self._floor()), "c")
