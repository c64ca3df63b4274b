"""Rows of probabilities from expected counts and a Dirichlet prior."""

import numpy as np

from cmarkov._typing import ArrayLike, FloatArray, IntArray
from cmarkov.emissions.moments import NO_EVIDENCE
from cmarkov.emissions.parameters import is_number, non_negative, spread_over

# What a prior below 1 leaves of something that was seen. Zero could make the data impossible.
_LEAST = 1e-30


def pseudocounts(name: str, concentration: ArrayLike, shape: tuple[int, ...]) -> FloatArray | None:
    """The counts that a prior adds to the data's, or None for the flat prior."""
    if is_number(concentration, 1):
        return None
    return spread_over(name, non_negative(name, concentration), shape) - 1


def normalized(
    weights: FloatArray, fallback: FloatArray, rows: IntArray | None = None
) -> FloatArray:
    """Rows that sum to 1. Those with no weight come from ``fallback``.

    ``rows`` gives the row of each entry when the arrays are the values of a sparse matrix.
    """
    if rows is None:
        totals = weights.sum(axis=-1, keepdims=True)
    else:
        totals = np.bincount(rows, weights)[rows]
    known = totals > NO_EVIDENCE
    if np.count_nonzero(known) == known.size:
        return np.asarray(weights / totals)
    return np.where(known, weights / np.maximum(totals, NO_EVIDENCE), fallback)


def posterior_mode(
    counts: FloatArray,
    extra: FloatArray | None,
    current: FloatArray,
    keep_zeros: bool = False,
    rows: IntArray | None = None,
) -> FloatArray:
    """The most probable rows. A row that its prior cancels entirely follows the counts alone."""
    if keep_zeros:
        counts = np.where(current, counts, 0.0)
    plain = normalized(counts, current, rows)
    if extra is None:
        return plain
    weights = counts + (np.where(current, extra, 0.0) if keep_zeros else extra)
    mode = normalized(np.maximum(weights, 0.0), plain, rows)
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
