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


class Estimate(NamedTuple):
    """Estimates, their standard errors and their confidence intervals, all of one shape.

    Where the data do not determine a value, its standard error is inf. Where the estimate is on
    the boundary, 0, it is NaN and the interval runs up to the likelihood-ratio bound.
    """

    value: Any
    standard_error: Any
    lower: Any
    upper: Any


def propagate(jacobian: FloatArray, covariance: FloatArray, identified: BoolArray) -> FloatArray:
    """The standard errors of quantities with these (quantities x parameters) derivatives."""
    variances = np.maximum(((jacobian @ covariance) * jacobian).sum(axis=1), 0)
    return np.where((jacobian[:, ~identified] != 0).any(axis=1), np.inf, np.sqrt(variances))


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
    """Intervals on the log scale, or for probabilities on the logit scale."""
    z = _normal_quantile(level)
    roots = np.sqrt(values)
    unknown, fixed = np.isinf(spreads), spreads == 0
    at_zero = roots < BOUNDARY * spreads
    with np.errstate(all="ignore"):
        errors = 2 * roots * spreads
        if probability:
            factor = np.exp(z * errors / (values * (1 - values)))
            odds_against = (1 - values) / values
            lower, upper = 1 / (1 + odds_against * factor), 1 / (1 + odds_against / factor)
            fixed |= (1 - values < BOUNDARY * errors) | (values == 1)
        else:
            factor = np.exp(z * errors / values)
            lower, upper = values / factor, values * factor
        bound = np.minimum((z * spreads) ** 2, 1 if probability else np.inf)
    return Estimate(
        values,
        np.select([unknown, at_zero], [np.inf, np.nan], errors),
        np.select([at_zero, fixed], [0.0, values], lower),
        np.select([at_zero, fixed], [bound, values], upper),
    )
