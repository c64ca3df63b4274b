"""Kullback-Leibler divergences KL(q || p), under hmmlearn's names.

Those of vectors and matrices accept stacks of them, and return the sum.
"""

import numpy as np

from cmarkov._native.variational import kl_dirichlet as kl_dirichlet
from cmarkov._native.variational import wishart_divergence
from cmarkov._typing import ArrayLike, FloatArray


def _floats(*arguments: ArrayLike) -> list[FloatArray]:
    return [np.asarray(values, dtype=np.float64) for values in arguments]


def kl_normal_distribution(
    mean_q: float, variance_q: float, mean_p: float, variance_p: float
) -> float:
    """Between univariate normal distributions."""
    ratio = variance_q / variance_p
    return float(0.5 * (ratio - 1 - np.log(ratio) + (mean_q - mean_p) ** 2 / variance_p))


def _mismatch(a: FloatArray, b: FloatArray) -> tuple[FloatArray, FloatArray]:
    """trace(a^-1 b) - D and log det(a^-1 b)."""
    excess = np.trace(np.linalg.solve(a, b - a), axis1=-2, axis2=-1)
    return excess, np.linalg.slogdet(b)[1] - np.linalg.slogdet(a)[1]


def kl_multivariate_normal_distribution(
    mean_q: ArrayLike, covar_q: ArrayLike, mean_p: ArrayLike, covar_p: ArrayLike
) -> float:
    """Between multivariate normal distributions."""
    mean_q, covar_q, mean_p, covar_p = _floats(mean_q, covar_q, mean_p, covar_p)
    gap = (mean_q - mean_p)[..., None]
    excess, log_ratio = _mismatch(covar_p, covar_q)
    return 0.5 * float((excess - log_ratio).sum() + (gap * np.linalg.solve(covar_p, gap)).sum())


def kl_gamma_distribution(b_q: float, c_q: float, b_p: float, c_p: float) -> float:
    """Between gamma distributions of shape b and rate c."""
    from scipy.special import digamma, gammaln

    shapes = (b_q - b_p) * digamma(b_q) + gammaln(b_p) - gammaln(b_q)
    return float(shapes + b_p * np.log(c_q / c_p) + b_q * (c_p / c_q - 1))


def kl_wishart_distribution(
    dof_q: ArrayLike, scale_q: ArrayLike, dof_p: ArrayLike, scale_p: ArrayLike
) -> float:
    """Between Wishart distributions of precisions, given their inverse scale matrices."""
    dof_q, scale_q, dof_p, scale_p = _floats(dof_q, scale_q, dof_p, scale_p)
    dof_q, dof_p, *mismatch = np.broadcast_arrays(dof_q, dof_p, *_mismatch(scale_q, scale_p))
    return wishart_divergence(dof_q, dof_p, scale_q.shape[-1], *mismatch)
