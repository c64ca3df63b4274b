"""The base of the estimators that are trained by expectation-maximisation."""

import math
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.em import Iteration
from cmarkov._native.plain import overrides_any
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random, Seed
from cmarkov.base import shortcut, smoothing, starts, transitions
from cmarkov.base.abstract import _AbstractHMM
from cmarkov.emissions import dirichlet

_LETTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"


class BaseHMM(_AbstractHMM):
    """A hidden Markov model trained by Baum-Welch, to the maximum of likelihood times prior.

    To define your own emissions, override ``_compute_log_likelihood`` and, as needed, ``_init``,
    ``_check``, ``_generate_sample_from_state``, ``_initialize_sufficient_statistics``,
    ``_accumulate_sufficient_statistics`` and ``_do_mstep``.

    Args:
        n_components: the number of states.
        startprob_prior: the concentration of a Dirichlet prior on ``startprob_``; 1 is flat.
        transmat_prior: the same for each row of ``transmat_``.
        algorithm: how `predict` decodes, "viterbi" or "map".
        random_state: None, an integer, a RandomState or a Generator.
        n_iter: the most iterations of one fit.
        tol: stop when an iteration gains less than this in log probability.
        verbose: print each iteration to standard error.
        params: the letters of the parameters that `fit` updates: "s" for the start, "t" for the
            transitions, and those of the emissions.
        init_params: the letters of the parameters that `fit` initialises even if they are set.
        implementation: whether hooks receive "log" or "scaling" lattices. Results are the same.
        n_init: the number of starts, of which the best fit is kept.
        n_jobs: the number of threads; None for all CPUs.

    Attributes:
        startprob_: (n_components,) probabilities of the first state.
        transmat_: (n_components, n_components) transition probabilities, dense or SciPy sparse.
        endprob_: optional (n_components,) weights of the last state, which `fit` does not change.
        monitor_: the `ConvergenceMonitor` of the last fit.
        converged_: whether the last fit met ``tol``.
    """

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = _LETTERS,
        init_params: str = _LETTERS,
        implementation: str = "log",
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        common = (algorithm, random_state, n_iter, tol, verbose, params, init_params)
        super().__init__(n_components, *common, implementation, n_init=n_init, n_jobs=n_jobs)
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior

    def get_stationary_distribution(self) -> FloatArray:
        """The long-run share of each state. Raises ValueError if it depends on the start."""
        from cmarkov.chain.solvers import stationary_distribution

        transmat = transitions.checked(self._fitted("transmat_"), self.n_components)
        return stationary_distribution(transmat)

    def aic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """Akaike's information criterion. Lower is better."""
        return -2 * self.score(X, lengths) + 2 * sum(self._get_n_fit_scalars_per_param().values())

    def bic(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """The Bayesian information criterion, counting the rows not wholly missing."""
        deviance, table = -2 * self.score(X, lengths), self._table(X)
        n_rows = len(table)
        if table.dtype.kind == "f" and table.size and np.isnan(table.min()):
            n_rows -= int(np.isnan(table).all(axis=1).sum())
        n_free = sum(self._get_n_fit_scalars_per_param().values())
        return deviance + n_free * math.log(max(n_rows, 1))

    def _init_parameters(self, X: Array, lengths: Any, random: Random) -> None:
        n_states = self.n_components
        fresh = self._needs_init("t", "transmat_")
        sparse = fresh and is_sparse(getattr(self, "transmat_", None))
        if fresh:
            if sparse:
                self.transmat_ = transitions.near_uniform_like(self.transmat_, random)
            else:
                self.transmat_ = transitions.near_uniform(n_states, n_states, random)
        if self._needs_init("s", "startprob_"):
            self.startprob_ = transitions.near_uniform(1, n_states, random)[0]
        duration = self._init_emissions(X, random)
        if fresh and not sparse and (duration := duration or self._restart_duration()):
            self.transmat_ = transitions.lasting(self.transmat_, duration)

    def _improve_start(self, X: Array, lengths: IntArray | None, fresh: str) -> None:
        hooks = ("_init", "_do_estep", "_compute_log_likelihood", "_compute_likelihood")
        if not {"m", "e", "l"}.isdisjoint(fresh) and not overrides_any(self, hooks):
            starts.improve(self, X, lengths, fresh)

    def _bounded(self, emissions: Any) -> Any:
        """Starting emissions from which the default regularisation cannot make EM descend."""
        return emissions

    def _clustering_space(self, rows: FloatArray) -> FloatArray:
        """The rows on a scale on which equal distances mean about the same."""
        return rows

    def _shortcut(self, X: Array, lengths: IntArray | None) -> Iteration | None:
        return shortcut.iteration(self, X, lengths)

    def _emission_prior(self) -> Any:
        """The prior in the form that the family's ``updated`` takes, or None if it is flat."""
        return None

    def _regularized(self, prior: Any) -> Any:
        """That prior with the default regularisation, which the objective leaves out."""
        return prior

    def _store(self, emissions: Any, letters: str) -> None:
        """Set the attributes with these letters from a built-in family."""

    def _check(self) -> None:
        if self._reader.read(self) is not None:
            return
        self._chain()
        emissions = self._emissions()
        if emissions is not None:
            emissions.check_definite()

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        emissions = self._emissions()
        if emissions is None:
            return super()._get_n_fit_scalars_per_param()
        n_transitions = transitions.n_free(getattr(self, "transmat_", None), self.n_components)
        return {"s": self.n_components - 1, "t": n_transitions, **emissions.n_parameters()}

    def _start_pseudocounts(self) -> FloatArray | None:
        return dirichlet.pseudocounts("startprob_prior", self.startprob_prior, (self.n_components,))

    def _update_chain(self, stats: dict[str, Any]) -> None:
        if "s" in self.params:
            self.startprob_ = dirichlet.posterior_mode(
                stats["start"], self._start_pseudocounts(), self._fitted("startprob_"), True
            )
        if "t" in self.params:
            self.transmat_ = transitions.updated(
                self._fitted("transmat_"), stats["trans"], self.transmat_prior
            )

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        self._update_chain(stats)
        emissions = self._emissions()
        if emissions is not None:
            prior = self._regularized(self._emission_prior())
            self._store(emissions.updated(self._moments(stats), prior, self.params), self.params)

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        objective = curr_logprob + self._emission_log_prior() + smoothing.log_prior(self)
        if "s" in self.params:
            extra = self._start_pseudocounts()
            objective += dirichlet.log_density(self._fitted("startprob_"), extra, keep_zeros=True)
        if "t" in self.params:
            objective += transitions.log_prior(self._fitted("transmat_"), self.transmat_prior)
        return objective

    def _emission_log_prior(self) -> float:
        prior = self._emission_prior()
        emissions = None if prior is None else self._emissions()
        if emissions is None or not emissions.is_among(self.params):
            return 0.0
        return emissions.log_prior(prior)
