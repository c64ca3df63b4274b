"""Maximum likelihood from analytic gradients, with the covariance of the estimates.

Callers scale their parameters so that one unit is roughly one standard error. Every tolerance
here is in those units, which makes a fit independent of the units of its data.
"""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from cmarkov._typing import BoolArray, FloatArray

# Parameters -> (log-likelihood, gradient).
Objective = Callable[[FloatArray], tuple[float, FloatArray]]

MAX_PARAMETERS = 2000
_ROUNDS = 6
_DIFFERENCE_STEP = 1e-5
_GRADIENT_TOLERANCE = 1e-3
_REMAINING_GAIN = 1e-5
_NO_CURVATURE = 1e-6
_FLAT_CORRELATION = 1e-4
_SUSPECT_VARIANCE = 100.0
# A plateau is not quite flat, so only what correlates with it by about 0.1 counts as lying in it.
_PLATEAU_SCALE = 0.01


class Optimum(NamedTuple):
    """The data leave the columns of `flat` open; a parameter along one is not `identified`."""

    parameters: FloatArray
    log_likelihood: float
    covariance: FloatArray
    identified: BoolArray
    flat: FloatArray
    converged: bool


def check_parameter_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise ValueError(
            f"the model has {count:,} free parameters and the limit is {MAX_PARAMETERS:,}; allow "
            "fewer transitions or use fewer covariates"
        )


def climb(
    objective: Objective, start: FloatArray, max_iter: int, slope: float = _GRADIENT_TOLERANCE
) -> tuple[FloatArray, float, bool]:
    """Where L-BFGS gets to, the log-likelihood there, and whether it is as flat as ``slope``."""
    from scipy.optimize import minimize

    first: float | None = None

    def loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        nonlocal first
        value, gradient = objective(parameters)
        if first is None:
            first = value if np.isfinite(value) else 0.0
        if not np.isfinite(value + gradient.sum()):
            # The line search backs away from a poor value, but gives up at an infinite one.
            return 1e3 + abs(first) - first, np.zeros_like(parameters)
        return -value, -gradient

    with np.errstate(all="ignore"):
        result = minimize(
            loss,
            start,
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": max_iter, "maxcor": 30, "ftol": 1e-14, "gtol": slope},
        )
    return result.x, -float(result.fun), bool(np.abs(result.jac).max() <= slope)


def maximize(objective: Objective, start: FloatArray, max_iter: int) -> Optimum:
    """Climb, then check by the curvature that this is a maximum and finish with a Newton step."""
    if not len(start):
        nothing = np.empty((0, 0))
        return Optimum(start, objective(start)[0], nothing, np.empty(0, bool), nothing, True)
    parameters = start
    for rounds_left in reversed(range(_ROUNDS)):
        parameters = climb(objective, parameters, max_iter)[0]
        value, gradient = objective(parameters)
        information = _information(objective, parameters, gradient)
        covariance, identified, flat, uphill = _invert(information)
        step = covariance @ gradient
        converged = bool(gradient @ step < 2 * _REMAINING_GAIN)
        escapes = [] if uphill is None else [size * uphill for size in (1, -1, 0.1, -0.1)]
        with np.errstate(all="ignore"):
            moves = [(objective(parameters + move)[0], move) for move in (step, *escapes)]
        better = [move for move in moves if move[0] > value]
        if better:
            best, move = max(better, key=lambda pair: pair[0])
            converged &= best - value < 10 * _REMAINING_GAIN
            parameters, value = parameters + move, best
        if converged or not better or not rounds_left:
            break
    if not converged:
        warnings.warn(
            "the fit did not converge; the data may not determine every parameter. Allow fewer "
            "transitions, or raise max_iter",
            RuntimeWarning,
            stacklevel=4,
        )
    for place in np.flatnonzero(identified & (covariance.diagonal() > _SUSPECT_VARIANCE)):
        move = covariance[place] / np.sqrt(covariance[place, place])
        if not _is_quadratic(objective, parameters, value, move):
            identified[place], flat = False, np.column_stack([flat, _PLATEAU_SCALE * move])
    return Optimum(parameters, value, covariance, identified, flat, converged)


def _is_quadratic(objective: Objective, centre: FloatArray, value: float, move: FloatArray) -> bool:
    """Whether the log-likelihood falls roughly as a standard error of ``move`` implies.

    It does not where an estimate is running off to infinity, and has stopped on a plateau.
    """
    with np.errstate(all="ignore"):
        falls = [value - objective(centre + share * move)[0] for share in (0.1, -0.1)]
    return all(0.1 < fall / (0.1**2 / 2) < 100 for fall in falls)


def _information(objective: Objective, parameters: FloatArray, gradient: FloatArray) -> FloatArray:
    """The observed information: minus the Hessian, by differences of the analytic gradient."""
    steps = _DIFFERENCE_STEP * np.eye(len(parameters))
    rows = np.array([gradient - objective(parameters + step)[1] for step in steps])
    information: FloatArray = np.nan_to_num((rows + rows.T) / (2 * _DIFFERENCE_STEP))
    return information


def _invert(information: FloatArray) -> tuple[FloatArray, BoolArray, FloatArray, FloatArray | None]:
    """The covariance, the parameters it holds for, the flat directions and a way off a saddle."""
    curvature = np.abs(information.diagonal())
    widths = 1 / np.sqrt(np.maximum(curvature, _NO_CURVATURE))
    scale = np.where(curvature > _NO_CURVATURE, widths, 0)
    values, vectors = np.linalg.eigh(information * np.outer(scale, scale))
    kept = values > _FLAT_CORRELATION
    identified = (vectors[:, ~kept] ** 2).sum(axis=1) < 1e-3
    flat = vectors[:, ~kept] * widths[:, None]
    vectors *= scale[:, None]
    covariance = (vectors[:, kept] / values[kept]) @ vectors[:, kept].T
    return covariance, identified, flat, vectors[:, 0] if values[0] < -_FLAT_CORRELATION else None
