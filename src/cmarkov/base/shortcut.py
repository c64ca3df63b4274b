"""EM for a model that nothing can change between iterations, so that it is checked only once.

The arithmetic is that of ``_expect`` and ``_maximize``. On short data their checks and new arrays,
which are there for the sake of hooks, take several times as long as it does.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._native.em import Gaussians, Iteration, Rows
from cmarkov._native.plain import overrides_any
from cmarkov._native.small import all_finite_above
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import (
    Gaussian,
    GaussianMixture,
    GaussianPrior,
    Poisson,
    covariances,
    dirichlet,
)
from cmarkov.emissions.gaussian import whitened_trace
from cmarkov.inference.problem import EXPECT, Model, Task

if TYPE_CHECKING:
    from cmarkov.base.em import BaseHMM

_OTHER_HOOKS = ("_estep_begin", "_do_estep", "_do_mstep", "_compute_lower_bound")


def iteration(model: "BaseHMM", X: Array, lengths: IntArray | None) -> Iteration | None:
    """Give the model copies of its parameters, and return what updates those in place.

    None unless this is a dense, built-in model with no hook, monitor, smoothing or rare prior.
    """
    if not (
        type(model).__module__.startswith("cmarkov.hmm.")
        and type(model.monitor_) is ConvergenceMonitor
        and not overrides_any(model.monitor_, ("report", "_reset"))
        and type(model.transmat_) is np.ndarray
        and not getattr(model, "smoothing_", 0)
        and not overrides_any(model, model._ESTEP_HOOKS + _OTHER_HOOKS)
    ):
        return None
    params, emissions = model.params, model._emissions()
    assert emissions is not None
    prior, shape = model._emission_prior(), model.transmat_.shape
    of_start = of_moves = start = moves = None
    if "s" in params:
        of_start = model._start_pseudocounts()
    if "t" in params:
        of_moves = dirichlet.pseudocounts("transmat_prior", model.transmat_prior, shape)
    if not (_is_common(prior) and _is_common(of_start) and _is_common(of_moves)):
        return None
    if "w" not in params and isinstance(prior, GaussianPrior) and prior.weights is not None:
        return None  # whose constant term is part of the objective
    if "s" in params:
        model.startprob_ = _copy(model.startprob_)
        start = Rows(model.startprob_, of_start, True)
    if "t" in params:
        model.transmat_ = _copy(model.transmat_)
        moves = Rows(model.transmat_, of_moves, True)
    updates: tuple[Any, ...] = (None,)
    if emissions.is_among(params):
        updates = (_own_gaussians if isinstance(emissions, Gaussian) else _own_table)(
            model, emissions, prior
        )
    chain = Model(model.startprob_, model.transmat_, emissions.density(), model._endprob(), True)
    return Iteration(Task(EXPECT, chain, X, lengths), model.n_jobs, start, moves, *updates)


def _is_common(prior: Any) -> bool:
    """Whether a prior is at most pseudocounts that are not negative, and sums of squares."""
    if isinstance(prior, GaussianPrior):
        return prior.scatter_weight is prior.means is None and _is_common(prior.weights)
    return prior is None or (isinstance(prior, np.ndarray) and all_finite_above(prior, 0, True))


def _copy(values: Array) -> FloatArray:
    return values.astype(np.float64, "C")


def _own_table(model: "BaseHMM", emissions: Any, prior: Any) -> tuple[Any, ...]:
    if isinstance(emissions, Poisson):
        emissions.rates = update = _copy(emissions.rates)
    else:
        emissions.probabilities = _copy(emissions.probabilities)
        update = Rows(emissions.probabilities, prior, False)  # type: ignore[assignment]
    model._store(emissions, model.params)
    return (update,)


def _own_gaussians(model: "BaseHMM", emissions: Any, explicit: Any) -> tuple[Any, ...]:
    params, prior = model.params, model._regularized(explicit)
    compact = weights = None
    if "c" in params:
        emissions.spread = _copy(emissions.spread)
    if isinstance(emissions, GaussianMixture) and "w" in params:
        emissions.weights = _copy(emissions.weights)
        weights = Rows(emissions.weights, prior.weights, False)
    model._store(emissions, params)
    if "c" in params:
        compact = getattr(
            model, "covars_" if isinstance(emissions, GaussianMixture) else "_covars_"
        )
    counted = explicit is not None and explicit.scatter is not None
    gaussians = Gaussians(
        emissions.density(),
        emissions.spread,
        compact,
        "m" in params,
        covariances.sharing(emissions.covariance_type, emissions.components),
        (prior.floor.variances, prior.floor.apply),
        prior.scatter,
        whitened_trace if counted else None,
    )
    return gaussians, weights
