"""hmmlearn's Gaussian density function."""

from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.emissions import Gaussian
from cmarkov.emissions.covariances import from_any_form

__all__ = ["log_multivariate_normal_density"]


def log_multivariate_normal_density(
    X: ArrayLike, means: ArrayLike, covars: ArrayLike, covariance_type: str = "diag"
) -> FloatArray:
    """The (n_samples, n_components) log densities of the rows of X.

    ``covars`` has shape (n_components,) if spherical, (n_components, n_features) if diag,
    (n_features, n_features) if tied, and (n_components, n_features, n_features) if full.
    """
    compact = from_any_form("covars", covars, covariance_type)
    return Gaussian(means, compact, covariance_type).log_densities(X)
