"""The nearly normal distribution of a long sequence's log-likelihood.

It is a sum over blocks of rows. If the model forgets within a block, the blocks of a few hundred
simulations fix the spread and the tails far better than the ranks of their totals do.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from cmarkov._typing import FloatArray

N_BLOCKS = 16
_N_QUANTILES = 10_000
# Beyond these, two terms of the Cornish-Fisher expansion are not enough.
_MOST_SKEW, _MOST_KURTOSIS = 0.25, 0.2


class Bell(NamedTuple):
    """The first four cumulants, and whether every block adds the same to the mean."""

    cumulants: FloatArray
    steady: bool

    def quantiles(self, share: float = 1.0) -> FloatArray:
        """Evenly spaced quantiles, for sequences of this share of the simulated length."""
        mean, variance, third, fourth = self.cumulants * share
        skew, kurtosis = third / variance**1.5, fourth / variance**2
        terms = math.sqrt(variance) * np.array([1, skew / 6, kurtosis / 24, -(skew**2) / 36])
        return np.asarray(mean + terms @ _cornish_fisher_terms())


def fit_bell(blocks: FloatArray) -> Bell | None:
    """From (simulations, blocks) log-likelihoods given the past. None if they contradict a bell."""
    count, means = len(blocks), blocks.mean(axis=0)
    centered = blocks - means
    variances = centered.var(axis=0, ddof=1)
    if not variances.sum() > (1e-9 * (1 + np.abs(means).sum())) ** 2:
        return None
    near, far = ((centered[:, lag:] * centered[:, :-lag]).sum() / (count - 1) for lag in (1, 2))
    variance = variances.sum() + 2 * near
    third = (centered**3).mean(axis=0).sum()
    fourth = ((centered**4).mean(axis=0) - 3 * variances**2).sum()
    # Each statistic may be about three standard errors from what a short memory implies.
    forgets = (
        abs(near) < 0.15 * variances.sum()
        and abs(far) < 3.3 * math.sqrt(variances[2:] @ variances[:-2] / count)
        and abs(centered.sum(axis=1).var(ddof=1) / variance - 1) < 3.3 * math.sqrt(2 / count)
    )
    if not forgets or abs(third) > _MOST_SKEW * variance**1.5:
        return None
    if abs(fourth) > _MOST_KURTOSIS * variance**2:
        return None
    steady = np.abs(means - means.mean()).max() < 4.5 * math.sqrt(variances.mean() / count)
    return Bell(np.array([means.sum(), variance, third, fourth]), bool(steady))


@functools.cache
def _cornish_fisher_terms() -> FloatArray:
    from statistics import NormalDist

    levels = np.arange(1, _N_QUANTILES + 1) / (_N_QUANTILES + 1)
    z = np.array(list(map(NormalDist().inv_cdf, levels.tolist())))
    return np.array([z, z**2 - 1, z**3 - 3 * z, 2 * z**3 - 5 * z])
