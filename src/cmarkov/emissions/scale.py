"""Measures the data, so that default regularisation does not depend on their units."""

from typing import NamedTuple

import numpy as np

from cmarkov._typing import FloatArray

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
        columns = np.sort(np.ascontiguousarray(rows.T))
        measured = [_measure(column, index, n_groups) for index, column in enumerate(columns)]
        noise, finest = np.array(measured).T.copy()
        # A constant column has no scale of its own.
        noise[noise == 0] = noise[noise > 0].min() if noise.any() else 1.0
        return cls(noise, finest, _correlation(rows) if correlated else None)

    @property
    def unit(self) -> FloatArray:
        """What default priors are multiplied by: 1 on an ordinary scale, else the noise."""
        return np.where(self.noise >= ORDINARY, 1.0, self.noise)

    def least_variances(self, share: float) -> FloatArray:
        """A share of the noise, or less where the data show finer detail."""
        return np.minimum(share * self.noise, self.finest)


def _measure(ascending: FloatArray, index: int, n_groups: int) -> tuple[float, float]:
    values = ascending[: ascending.searchsorted(np.nan)]
    if not len(values) or values[0] == values[-1]:
        return 0.0, np.inf
    extent = float(values[-1]) - float(values[0])
    if not 1e-140 < extent < 1e140:
        raise ValueError(
            f"column {index} of X spans {extent:.3g}, so its variance is beyond float64; rescale it"
        )
    gaps = values[1:] - values[:-1]
    deviations = values - values.sum() / len(values)
    noise = float(deviations @ deviations) / len(values)
    # Cutting at gaps can only remove nearly all the variance if one of them is wide.
    if n_groups > 1 and gaps.max() ** 2 > _FAR_APART * noise:
        within = _variance_within(values, gaps, min(n_groups, len(values) // 3))
        if 0 < within < _FAR_APART * noise:
            noise = within
    distinct = values[np.concatenate([[True], gaps > 0])]
    spans = distinct[_NARROW_STATE - 1 :] - distinct[: 1 - _NARROW_STATE]
    finest = float(spans.min()) ** 2 / 12 if len(spans) else np.inf
    return noise, max(finest, 1e-16 * noise)


def _variance_within(values: FloatArray, gaps: FloatArray, n_groups: int) -> float:
    """The pooled variance of the groups left by cutting at the widest gaps."""
    if n_groups < 2:
        return 0.0
    cuts = np.sort(gaps.argpartition(1 - n_groups)[1 - n_groups :]) + 1
    edges = np.concatenate([[0], cuts, [len(values)]])
    starts, sizes = edges[:-1], edges[1:] - edges[:-1]
    offsets = values - values[starts].repeat(sizes)
    deviations = offsets - (np.add.reduceat(offsets, starts) / sizes).repeat(sizes)
    return float(deviations @ deviations) / len(values)


def _correlation(rows: FloatArray) -> FloatArray:
    present = ~np.isnan(rows)
    means = np.where(present, rows, 0.0).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    deviations = np.where(present, rows - means, 0.0)
    products = deviations.T @ deviations
    norms = np.sqrt(products.diagonal())
    norms = np.where(norms > 0, norms, 1.0)
    correlation: FloatArray = products / norms / norms[:, None]
    np.fill_diagonal(correlation, 1.0)
    return correlation
