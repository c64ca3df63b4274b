"""Measures the data, so that default regularisation does not depend on their units."""

from typing import NamedTuple

import numpy as np

from cmarkov._native.gaussian import least_variances, units
from cmarkov._native.scale import measure_smooth, measure_sorted
from cmarkov._typing import Array, FloatArray
from cmarkov.emissions.clustering import column_means, rows_at, sample_size, scattered, subsample

#: The least noise variance of data on an ordinary scale.
ORDINARY = 0.02
# Groups lie far apart when they hold less than this share of the variance within them.
_FAR_APART = 0.01
# A state this many distinct values wide is narrow, not collapsed.
_NARROW_STATE = 10
# In a smaller table, sorting every column takes no time worth saving.
_WIDE, _LONG = 8, 256


class DataScale(NamedTuple):
    """Variances that describe each column.

    Attributes:
        noise: (D,) the variance, less that between groups of values which lie far apart.
        finest: (D,) the variance of the tightest run of distinct values. For a column of a wide
            table in which no values crowd together, a bound on it that is some 30 times lower.
        correlation: (D, D), or None when no full covariance is fitted.
    """

    noise: FloatArray
    finest: FloatArray
    correlation: FloatArray | None = None

    @classmethod
    def of(cls, X: Array, n_groups: int, correlated: bool = False) -> "DataScale":
        """Measure a sample of the rows, for a model of ``n_groups`` Gaussians. NaN is missing."""
        n_rows, width = X.shape
        found = np.zeros(width), np.zeros(width)
        # Gaps too fine for a histogram could still divide the values into so many groups.
        least_share = _FAR_APART * max(2, n_groups**2 / 3)
        if width >= _WIDE and n_rows >= _LONG and least_share < 1:
            table, index = X, scattered(n_rows, min(sample_size(n_rows, n_groups), 2**24))
            if X.dtype != np.float64 or not X.flags.c_contiguous:
                table, index = rows_at(X, index), slice(None)
            measure_smooth(table, index, _NARROW_STATE, least_share, *found)
            if found[0].all() and not correlated:
                return cls(*found)
        rows = subsample(X, n_groups)
        measure_sorted(rows, n_groups, _NARROW_STATE, _FAR_APART, *found)
        return cls(*found, _correlation(rows) if correlated else None)

    @property
    def unit(self) -> FloatArray:
        """What default priors are multiplied by: 1 on an ordinary scale, else the noise."""
        return units(self.noise, ORDINARY)

    def least_variances(self, share: float) -> FloatArray:
        """A share of the noise, or less where the data show finer detail."""
        return least_variances(self.noise, self.finest, share)


def _correlation(rows: FloatArray) -> FloatArray:
    means = column_means(rows)
    if np.isnan(means).any():
        present = ~np.isnan(rows)
        shares = np.maximum(column_means(present), 1 / len(rows))
        means = column_means(np.where(present, rows, 0.0)) / shares
        rows = np.where(present, rows, means)
    deviations = rows - means
    products = deviations.T @ deviations
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1.0)
    correlation: FloatArray = products / norms / norms[:, None]
    np.fill_diagonal(correlation, 1.0)
    return correlation
