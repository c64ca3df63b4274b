"""EM for a model that nothing can change between iterations, so that it is checked only once.

The arithmetic is that of ``_expect`` and ``_maximize``. On short data their checks, repeated for
the sake of hooks, take longer than it does.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._typing import Array, IntArray
from cmarkov.base.expectations import Expectations
from cmarkov.base.fitting import total
from cmarkov.base.hooks import overrides_any
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import Moments, dirichlet
from cmarkov.inference import engine

if TYPE_CHECKING:
    from cmarkov.base.em import BaseHMM

_OTHER_HOOKS = ("_estep_begin", "_do_estep", "_do_mstep", "_compute_lower_bound")


def applies(model: "BaseHMM") -> bool:
    """Whether this is a dense, built-in model with no hook, monitor or smoothing added."""
    return (
        type(model).__module__.startswith("cmarkov.hmm.")
        and type(model.monitor_) is ConvergenceMonitor
        and type(model.transmat_) is np.ndarray
        and not getattr(model, "smoothing_", 0)
        and not overrides_any(model, model._ESTEP_HOOKS + _OTHER_HOOKS)
    )


class Iteration:
    """Each call is one iteration. It returns the objective before it, and the expectations."""

    def __init__(self, model: "BaseHMM", X: Array, lengths: IntArray | None) -> None:
        self.model, self.X, self.lengths = model, X, lengths
        emissions: Any = model._emissions()
        self.emissions = emissions
        prior = model._emission_prior()
        self.prior = model._regularized(prior)
        self.objective_prior = (
            None if prior is None or not emissions.is_among(model.params) else prior
        )
        startprob, transmat, endprob = model._training_chain()
        #: The chain's parameters to update: each one's name, key in the statistics and prior.
        self.chain = []
        if "s" in model.params:
            self.chain.append(("startprob_", "start", model._start_pseudocounts()))
        if "t" in model.params:
            extra = dirichlet.pseudocounts("transmat_prior", model.transmat_prior, transmat.shape)
            self.chain.append(("transmat_", "trans", extra))
        first = engine.Model(startprob, transmat, emissions.density(), endprob)
        self.estep = engine.RepeatedExpectation(first, X, lengths, model.n_jobs)

    def __call__(self) -> tuple[float, Expectations]:
        model, emissions = self.model, self.emissions
        density = emissions.density()
        log_prob, start, trans, sums = self.estep(model.startprob_, model.transmat_, density)
        objective, moments = total(log_prob), Moments(*sums, emissions.centers)
        if moments.second is not None and self.prior.is_imprecise_with(moments):
            data = self.X, self.lengths, None, None
            moments = model._expect_fused(emissions, *data, moments.sample_means())["moments"]
        stats = Expectations(start=start, trans=trans, moments=moments)
        if self.objective_prior is not None:
            objective += emissions.log_prior(self.objective_prior)
        for name, key, extra in self.chain:
            current = getattr(model, name)
            if extra is not None:
                objective += dirichlet.log_density(current, extra, keep_zeros=True)
            setattr(model, name, dirichlet.posterior_mode(stats[key], extra, current, True))
        self.emissions = emissions.updated(moments, self.prior, model.params)
        model._store(self.emissions, model.params)
        return objective, stats
