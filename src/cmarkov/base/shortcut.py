"""EM for a model that nothing can change between iterations, so that it is checked only once.

The arithmetic is that of ``_expect`` and ``_maximize``. On short data their checks, repeated for
the sake of hooks, take longer than it does.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.base.expectations import Expectations
from cmarkov.base.fitting import total
from cmarkov.base.hooks import is_overridden
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import dirichlet
from cmarkov.emissions.parameters import is_number
from cmarkov.inference import engine

if TYPE_CHECKING:
    from cmarkov.base.em import BaseHMM

_OTHER_HOOKS = ("_estep_begin", "_do_estep", "_do_mstep", "_compute_lower_bound")


def applies(model: "BaseHMM") -> bool:
    """Whether this is a dense, built-in model with no hook, monitor, smoothing or prior added."""
    return (
        type(model).__module__.startswith("cmarkov.hmm.")
        and type(model.monitor_) is ConvergenceMonitor
        and not any(is_overridden(getattr(model, n)) for n in (*model._ESTEP_HOOKS, *_OTHER_HOOKS))
        and not getattr(model, "smoothing_", 0)
        and type(model.transmat_) is np.ndarray
        and is_number(model.startprob_prior, 1)
        and is_number(model.transmat_prior, 1)
        and not model._has_emission_prior()
    )


class Iteration:
    """Each call is one iteration. It returns the objective before it, and the expectations."""

    def __init__(self, model: "BaseHMM", X: Array, lengths: IntArray | None) -> None:
        self.model, self.X, self.lengths = model, X, lengths
        emissions: Any = model._emissions()
        self.emissions = emissions
        self.prior, self.least = model._emission_prior(), model._least_variances()
        startprob, transmat, endprob = model._training_chain()
        first = engine.Model(startprob, transmat, self.emissions.density(), endprob)
        self.estep = engine.RepeatedExpectation(first, X, lengths, model.n_jobs)

    def __call__(self) -> tuple[float, Expectations]:
        model, params = self.model, self.model.params
        density = self.emissions.density()
        log_prob, start, trans, sums = self.estep(model.startprob_, model.transmat_, density)
        moments = self.emissions.moments(sums)
        stats = Expectations(start=start, trans=trans, moments=moments)
        if moments.is_off_center(self.least):
            stats = model._expect(self.X, self.lengths)
        self.emissions = self.emissions.updated(stats["moments"], self.prior, params)
        if "s" in params:
            model.startprob_ = dirichlet.normalized(start, model.startprob_, None, True)
        if "t" in params:
            model.transmat_ = dirichlet.normalized(trans, model.transmat_, None, True)
        model._store(self.emissions, params)
        return total(log_prob), stats
