"""EM for a model that nothing can change between iterations, so that it is checked only once.

The arithmetic is that of ``_expect`` and ``_maximize``. On short data their checks and new arrays,
which are there for the sake of hooks, take several times as long as it does.
"""

from typing import Any

from cmarkov._native.em import Gaussians, Rows
from cmarkov._native.shortcut import Shortcut, only_adds, own_copy
from cmarkov.base.hooks import Hooks
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import GaussianMixture, GaussianPrior, covariances
from cmarkov.emissions.gaussian import whitened_trace
from cmarkov.inference.densities import Density
from cmarkov.inference.problem import Model, Task

_HOOKS = (*Hooks._ESTEP_HOOKS, "_estep_begin", "_do_estep", "_do_mstep", "_compute_lower_bound")


def _own_gaussians(
    model: Any, explicit: GaussianPrior | None, floored: bool
) -> tuple[Any, Any, Any] | None:
    """The density, and what updates the Gaussians and their weights; None for a rare prior."""
    params = model.params
    if explicit is not None:
        if not (explicit.scatter_weight is explicit.means is None and only_adds(explicit.weights)):
            return None
        if "w" not in params and explicit.weights is not None:
            return None  # whose constant term is part of the objective
    emissions = model._emissions()
    if not emissions.is_among(params):
        return emissions.density(), None, None
    prior, mixture = model._regularized(explicit), isinstance(emissions, GaussianMixture)
    compact = weights = None
    if "c" in params:
        emissions.spread = own_copy(
            emissions.spread if floored else prior.floor.apply(emissions.spread)
        )
    if mixture and "w" in params:
        emissions.weights = own_copy(emissions.weights)
        weights = Rows(emissions.weights, prior.weights, False)
    model._store(emissions, params)
    if "c" in params:
        compact = model.covars_ if mixture else model._covars_
    counted, density = explicit is not None and explicit.scatter is not None, emissions.density()
    gaussians = Gaussians(
        density,
        emissions.spread,
        compact,
        "m" in params,
        covariances.sharing(emissions.covariance_type, emissions.components),
        (prior.floor.variances, prior.floor.apply),
        prior.scatter,
        whitened_trace if counted else None,
    )
    return density, gaussians, weights


SHORTCUT = Shortcut((ConvergenceMonitor, Task, Model, Density), _HOOKS, _own_gaussians)
