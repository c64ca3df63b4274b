"""Standard errors and confidence intervals by the delta method.

A quantity that cannot be negative is fitted as its square root. Zero is then an ordinary point
that the optimiser can reach and leave, and the standard error of the root, its *spread*, is
defined there too.
"""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import BoolArray, FloatArray

# A root within this many standard errors of zero is on the boundary.
BOUNDARY = 0.01
_SHARE_ALONG_FLAT = 1e-6  # of a variance; less is the error in the directions themselves


class Estimate(NamedTuple):
    """Estimates, their standard errors and their confidence intervals, all of one shape.

    Where the data do not determine a value, its standard error is inf. Where the estimate is on
    a boundary, such as a rate of 0, it is NaN and the interval runs to the likelihood-ratio bound.
    """

    value: Any
    standard_error: Any
    lower: Any
    upper: Any


def propagate(
    jacobian: FloatArray, covariance: FloatArray, identified: BoolArray, flat: FloatArray | None
) -> FloatArray:
    """The standard errors of quantities with these (quantities x parameters) derivatives.

    Parameters that are not identified may still combine into a quantity that is: one that stays
    the same along each column of ``flat``, the directions that the data leave open.
    """
    variances = np.maximum(((jacobian @ covariance) * jacobian).sum(axis=1), 0)
    unknown = (jacobian[:, ~identified] != 0).any(axis=1)
    if flat is not None:
        unknown &= ((jacobian @ flat) ** 2).sum(axis=1) >= _SHARE_ALONG_FLAT * variances
    return np.where(unknown, np.inf, np.sqrt(variances))


def _normal_quantile(level: float) -> float:
    from statistics import NormalDist

    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95, not {level!r}")
    return -NormalDist().inv_cdf((1 - level) / 2)


def plain_estimate(values: FloatArray, errors: FloatArray, level: float) -> Estimate:
    margin = _normal_quantile(level) * errors
    return Estimate(values, errors, values - margin, values + margin)


def positive_estimate(
    values: FloatArray, spreads: FloatArray, level: float, probability: bool = False
) -> Estimate:
    """Intervals on the log scale, or for rows of probabilities on the logit scale.

    Within a standard error of zero these would span dozens of orders of magnitude, so there the
    interval is that of the root.
    """
    z = _normal_quantile(level)
    roots = np.sqrt(values)
    unknown, at_zero, near_zero = np.isinf(spreads), roots < BOUNDARY * spreads, roots < spreads
    with np.errstate(all="ignore"):
        errors = 2 * roots * spreads
        if probability:
            factor = np.exp(z * errors / (values * (1 - values)))
            odds_against = (1 - values) / values
            lower, upper = 1 / (1 + odds_against * factor), 1 / (1 + odds_against / factor)
        else:
            factor = np.exp(z * errors / values)
            lower, upper = values / factor, values * factor
        bound = np.minimum((roots + z * spreads) ** 2, 1 if probability else np.inf)
    errors = np.select([unknown, at_zero], [np.inf, np.nan], errors)
    lower = np.select([near_zero, spreads == 0], [0.0, values], lower)
    upper = np.select([near_zero, spreads == 0], [bound, values], upper)
    if probability:
        # Where all the rest of a row is near 0, the one large entry is as certain as they are.
        rest = near_zero | (values == 0)
        alone = (
            ~rest & ((~rest).sum(axis=-1, keepdims=True) == 1) & near_zero.any(-1, keepdims=True)
        )
        lower = np.where(
            alone, np.maximum(1 - (upper * rest).sum(axis=-1, keepdims=True), 0), lower
        )
        upper[alone] = 1
        errors[alone & (at_zero == near_zero).all(axis=-1, keepdims=True)] = np.nan
    return Estimate(values, errors, lower, upper)
