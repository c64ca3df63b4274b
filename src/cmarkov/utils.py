"""hmmlearn's array helpers."""

import numpy as np

from cmarkov._hmmc import log_sum_exp
from cmarkov._typing import Array
from cmarkov.emissions.covariances import has_matrices, to_matrices

__all__ = ["fill_covars", "log_normalize", "normalize"]


def normalize(a: Array, axis: int | None = None) -> None:
    """Divide an array in place by its sums along ``axis``. Slices that sum to 0 are left."""
    totals = a.sum(axis=axis, keepdims=True)
    a /= np.where(totals == 0, 1, totals)


def log_normalize(a: Array, axis: int | None = None) -> None:
    """Shift an array in place so that its exponentials sum to 1 along ``axis``."""
    if axis is not None and a.shape[axis] == 1:
        a[...] = 0  # even from -inf
    else:
        a -= log_sum_exp(a, axis)


def fill_covars(
    covars: Array, covariance_type: str = "full", n_components: int = 1, n_features: int = 1
) -> Array:
    """(n_components, n_features, n_features) matrices from the compact form of any type."""
    if has_matrices(covariance_type):
        return covars if covariance_type == "full" else np.tile(covars, (n_components, 1, 1))
    variances = np.asarray(covars)
    if covariance_type == "spherical":
        variances = variances.reshape(len(variances), -1)[:, :1].repeat(n_features, axis=1)
    return to_matrices(variances)
