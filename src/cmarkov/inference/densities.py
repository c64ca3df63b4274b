"""The emission densities that the kernels evaluate, as plain arrays.

NaN in the data is a missing value. It is marginalised, one feature at a time.
"""

from typing import NamedTuple

import numpy as np

from cmarkov._native.small import covariance_factors, inverse_cholesky, inverse_roots
from cmarkov._typing import ArrayLike, FloatArray

# The values of cm_family in csrc/hmm.h.
GIVEN, TABLE, DIAGONAL, FULL, POISSON, MULTINOMIAL = range(6)


class Density(NamedTuple):
    """One emission density per state. Build it with the functions of this module.

    ``whitening`` holds inverse standard deviations, or the `covariance_factors` of matrices. Those
    have the inverse Cholesky factors' diagonals.
    """

    family: int
    parameters: FloatArray | None = None
    whitening: FloatArray | None = None
    log_weights: FloatArray | None = None
    centers: FloatArray | None = None
    n_mix: int = 1


class Statistics(NamedTuple):
    """Posterior-weighted sums over the rows. They add up across batches.

    There are ``C = n_states * n_mix`` components, state by state, and ``D`` features or symbols.

    Attributes:
        occupancy: (C,) total posterior weight, rows with missing values included.
        observed: (C, D) the weight behind each feature's sums. Under a full covariance, missing
            features of a partly observed row enter through their conditional moments, so all
            features have the same weight. None for a table.
        first: (C, D) sums of ``x - center`` (Gaussian), of ``x`` (counts), or per symbol (table).
        second: (C, D) or (C, D, D) sums of squares of ``x - center``. None unless Gaussian.
    """

    occupancy: FloatArray
    observed: FloatArray | None
    first: FloatArray
    second: FloatArray | None


def _doubles(values: ArrayLike) -> FloatArray:
    return np.ascontiguousarray(values, dtype=np.float64)


def given() -> Density:
    """The data are the log densities themselves, one column per state."""
    return Density(GIVEN)


def table(probabilities: ArrayLike) -> Density:
    """One column of symbols, with (n_states, n_symbols) weights that need not sum to 1."""
    return Density(TABLE, _doubles(probabilities))


def _factors(matrices: FloatArray) -> FloatArray:
    factors = covariance_factors(matrices)
    if factors is None:
        raise np.linalg.LinAlgError("a covariance matrix is not positive definite")
    return factors


def whitening(matrices: FloatArray) -> FloatArray:
    """The inverse Cholesky factors. Raises ``numpy.linalg.LinAlgError`` if there are none."""
    return inverse_cholesky(_factors(matrices))


def gaussian(
    means: ArrayLike,
    covariances: ArrayLike,
    log_weights: ArrayLike | None = None,
    n_mix: int = 1,
    centers: ArrayLike | None = None,
) -> Density:
    """Gaussians, or mixtures of ``n_mix`` of them per state.

    Args:
        means: (C, D).
        covariances: (C, D) variances or (C, D, D) matrices. Raises ``numpy.linalg.LinAlgError``
            if a matrix is not positive definite.
        log_weights: (C,) added to the log densities: mixture weights or variational terms.
        n_mix: components per state.
        centers: (C, D) the points that statistics are taken about; the means by default.
    """
    spread = _doubles(covariances)
    return Density(
        DIAGONAL if spread.ndim == 2 else FULL,
        _doubles(means),
        inverse_roots(spread) if spread.ndim == 2 else _factors(spread),
        None if log_weights is None else _doubles(log_weights),
        None if centers is None else _doubles(centers),
        n_mix,
    )


def poisson(rates: ArrayLike) -> Density:
    """Independent counts with (n_states, D) rates."""
    return Density(POISSON, _doubles(rates))


def multinomial(probabilities: ArrayLike) -> Density:
    """Counts of D categories; each row's total is its number of trials.

    A row with NaN is missing as a whole, since its total is unknown.
    """
    return Density(MULTINOMIAL, _doubles(probabilities))
