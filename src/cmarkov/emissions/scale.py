"""Measures the data, so that default regularisation does not depend on their units."""

from typing import NamedTuple

import numpy as np

from cmarkov._native.gaussian import least_variances, measure_columns, units
from cmarkov._typing import FloatArray
from cmarkov.emissions.clustering import column_means

#: The least noise variance of data on an ordinary scale.
ORDINARY = 0.02
# Groups lie far apart when they hold less than this share of the variance within them.
_FAR_APART = 0.01
# A state this many distinct values wide is narrow, not collapsed.
_NARROW_STATE = 10


class DataScale(NamedTuple):
    """Variances that describe each column.

    Attributes:
        noise: (D,) the variance, less that between groups of values which lie far apart.
        finest: (D,) the variance of the tightest run of distinct values.
        correlation: (D, D), or None when no full covariance is fitted.
    """

    noise: FloatArray
    finest: FloatArray
    correlation: FloatArray | None = None

    @classmethod
    def of(cls, rows: FloatArray, n_groups: int, correlated: bool = False) -> "DataScale":
        """Measure float64 rows, in which NaN is missing, for a model of ``n_groups`` Gaussians."""
        noise, finest = measure_columns(rows, n_groups, _NARROW_STATE, _FAR_APART)
        return cls(noise, finest, _correlation(rows) if correlated else None)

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
