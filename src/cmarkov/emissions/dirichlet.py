"""Rows of probabilities from expected counts and a Dirichlet prior."""

import numpy as np

from cmarkov._native.small import NO_EVIDENCE, normalized_rows
from cmarkov._typing import ArrayLike, FloatArray, IntArray
from cmarkov.emissions.parameters import is_number, non_negative, spread_over

# What a prior below 1 leaves of something that was seen. Zero could make the data impossible.
_LEAST = 1e-30


def pseudocounts(name: str, concentration: ArrayLike, shape: tuple[int, ...]) -> FloatArray | None:
    """The counts that a prior adds to the data's, or None for the flat prior."""
    if is_number(concentration, 1):
        return None
    return spread_over(name, non_negative(name, concentration), shape) - 1


def normalized(
    weights: FloatArray,
    fallback: FloatArray,
    rows: IntArray | None = None,
    keep_zeros: bool = False,
) -> FloatArray:
    """Rows that sum to 1. Those with no weight come from ``fallback``, as zeros may.

    ``rows`` gives the row of each entry when the arrays are the values of a sparse matrix.
    """
    if rows is None:
        return normalized_rows(weights, fallback, keep_zeros)
    if keep_zeros:
        weights = np.where(fallback, weights, 0.0)
    totals = np.bincount(rows, weights)[rows]
    return np.where(totals > NO_EVIDENCE, weights / np.maximum(totals, NO_EVIDENCE), fallback)


def posterior_mode(
    counts: FloatArray,
    extra: FloatArray | None,
    current: FloatArray,
    keep_zeros: bool = False,
    rows: IntArray | None = None,
) -> FloatArray:
    """The most probable rows. A row that its prior cancels entirely follows the counts alone."""
    plain = normalized(counts, current, rows, keep_zeros)
    if extra is None:
        return plain
    if keep_zeros:
        counts, extra = np.where(current, counts, 0.0), np.where(current, extra, 0.0)
    mode = normalized(np.maximum(counts + extra, 0.0), plain, rows)
    return np.where((mode == 0) & (counts > 0), _LEAST, mode)


def log_density(
    probabilities: FloatArray, extra: FloatArray | None, keep_zeros: bool = False
) -> float:
    """The log prior, up to a constant."""
    if extra is None:
        return 0.0
    if keep_zeros:
        extra = np.where((probabilities == 0) & (extra > 0), 0.0, extra)
    return float((extra * np.log(np.maximum(probabilities, _LEAST))).sum())
