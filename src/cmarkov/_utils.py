"""The private helpers of hmmlearn that subclasses are known to import."""

from itertools import pairwise

import numpy as np

from cmarkov._checks import as_lengths
from cmarkov._typing import Array, ArrayLike, FloatArray
from cmarkov.emissions import covariances


def split_X_lengths(X: Array, lengths: ArrayLike | None) -> list[Array]:
    """One view of X for each sequence."""
    ends = as_lengths(lengths, len(X)).cumsum().tolist()
    return [X[first:end] for first, end in pairwise([0, *ends])]


def logdet(a: ArrayLike) -> FloatArray:
    """The log determinant; NaN where the determinant is negative."""
    sign, size = np.linalg.slogdet(np.asarray(a, dtype=np.float64))
    return np.where(sign < 0, np.nan, size)


def _validate_covars(covars: ArrayLike, covariance_type: str, n_components: int) -> FloatArray:
    """The compact form of valid covariances."""
    compact = covariances.from_any_form("covars_", covars, covariance_type, n_components)
    covariances.check_values("covars_", compact, covariance_type)
    if covariances.has_matrices(covariance_type):
        covariances.check_definite("covars_", compact)
    return compact


def distribute_covar_matrix_to_match_covariance_type(
    tied_cv: FloatArray, covariance_type: str, n_components: int
) -> FloatArray:
    """One matrix as the compact covariances of every state."""
    shape = covariances.compact_shape(covariance_type, (n_components,), len(tied_cv))
    if covariances.has_matrices(covariance_type):
        return np.full(shape, tied_cv)
    variances = np.diagonal(tied_cv)
    return np.full(shape, variances if covariance_type == "diag" else variances.mean())
