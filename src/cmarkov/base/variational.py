"""The base of the estimators that are trained by variational Bayes."""

from typing import Any

import numpy as np

from cmarkov import _hmmc
from cmarkov._loaded import is_sparse
from cmarkov._native.variational import geometric_means, kl_dirichlet
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random, Seed
from cmarkov.base import smoothing, transitions
from cmarkov.base.abstract import _AbstractHMM
from cmarkov.base.hooks import is_overridden
from cmarkov.emissions import dirichlet
from cmarkov.emissions.parameters import check_shape, positive, spread_over


def dirichlet_prior(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> FloatArray:
    """The concentrations from a constructor argument; by default each row's sum to 1."""
    return spread_over(name, 1 / shape[-1] if given is None else positive(name, given), shape)


class VariationalBaseHMM(_AbstractHMM):
    """A hidden Markov model with Dirichlet posteriors on its start and transitions.

    The arguments are those of `BaseHMM`, but the priors default to ``1 / n_components``. A subclass
    with its own emissions also overrides ``_compute_subnorm_log_likelihood`` and
    ``_compute_lower_bound``.

    Attributes:
        startprob_prior_, startprob_posterior_: (n_components,) concentrations.
        transmat_prior_, transmat_posterior_: (n_components, n_components) concentrations.
        startprob_, transmat_: the posterior means, which scoring and decoding use.
    """

    startprob_prior_: Any
    startprob_posterior_: Any
    transmat_prior_: Any
    transmat_posterior_: Any

    _ESTEP_HOOKS = (
        *_AbstractHMM._ESTEP_HOOKS,
        "_compute_subnorm_log_likelihood",
        "_compute_subnorm_likelihood",
    )

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-6,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        common = (algorithm, random_state, n_iter, tol, verbose, params, init_params)
        super().__init__(n_components, *common, implementation, n_init=n_init, n_jobs=n_jobs)
        self.startprob_prior = startprob_prior
        self.transmat_prior = transmat_prior

    def _dirichlet_shapes(self) -> dict[str, tuple[int, ...]]:
        """The parameters that have Dirichlet posteriors."""
        return {"startprob": (self.n_components,), "transmat": (self.n_components,) * 2}

    def _init_parameters(self, X: Array, lengths: Any, random: Random) -> None:
        n_states = self.n_components
        if is_sparse(getattr(self, "transmat_", None)):
            raise ValueError("a variational model cannot fit a sparse transmat_; use cmarkov.hmm")
        fresh = self._needs_init("t", "transmat_posterior_")
        moves = transitions.near_uniform(n_states, n_states, random) if fresh else None
        if self._needs_init("s", "startprob_posterior_"):
            shares = transitions.near_uniform(1, n_states, random)[0]
            self._init_dirichlet("startprob", shares * max(np.count_nonzero(lengths), n_states))
        duration = self._init_emissions(X, random) or self._restart_duration()
        if moves is not None:
            weight = max(len(X) / n_states, n_states)
            if duration:  # an expected count far below 1 would all but forbid a move
                moves = transitions.lasting(moves, min(duration, weight / n_states))
            self._init_dirichlet("transmat", moves * weight)
        for name, shape in self._dirichlet_shapes().items():
            if not hasattr(self, f"{name}_prior_"):
                prior = dirichlet_prior(f"{name}_prior", getattr(self, f"{name}_prior"), shape)
                setattr(self, f"{name}_prior_", prior)

    def _init_dirichlet(self, name: str, posterior: FloatArray) -> None:
        if name[0] in self.init_params:
            vars(self).pop(f"{name}_prior_", None)
        self._set_dirichlet(name, posterior)

    def _set_dirichlet(self, name: str, posterior: FloatArray) -> None:
        setattr(self, f"{name}_posterior_", posterior)
        setattr(self, f"{name}_", dirichlet.normalized(posterior, posterior))

    def _start(self, X: Array, lengths: IntArray, columns: Array | None = None) -> None:
        super()._start(X, lengths, columns)
        # A posterior that was set by hand has no mean yet, and `params` may never give it one.
        for name in self._dirichlet_shapes():
            if not hasattr(self, f"{name}_"):
                self._set_dirichlet(name, getattr(self, f"{name}_posterior_"))

    def _check(self) -> None:
        for name, shape in self._dirichlet_shapes().items():
            for attribute in (f"{name}_prior_", f"{name}_posterior_"):
                self._check_positive(attribute, shape)

    def _check_positive(self, name: str, shape: tuple[int, ...]) -> None:
        values = positive(name, self._fitted(name))
        check_shape(name, values, shape)
        setattr(self, name, values if shape else float(values))

    def _estep_begin(self) -> None:
        self.startprob_subnorm_ = geometric_means(self.startprob_posterior_)
        self.transmat_subnorm_ = geometric_means(self.transmat_posterior_)

    def _training_chain(self) -> tuple[FloatArray, Any, FloatArray | None]:
        return self.startprob_subnorm_, self.transmat_subnorm_, self._endprob()

    def _compute_subnorm_log_likelihood(self, X: Array) -> FloatArray:
        """The (n_samples, n_components) log densities, averaged over the posterior."""
        emissions = self._training_emissions()
        if emissions is not None:
            return emissions.log_densities(X)
        if not is_overridden(self._compute_subnorm_likelihood):
            raise NotImplementedError("override _compute_subnorm_log_likelihood")
        return _hmmc.log_of(self._compute_subnorm_likelihood(X))

    def _compute_subnorm_likelihood(self, X: Array) -> FloatArray:
        return _hmmc.exp_of(self._compute_subnorm_log_likelihood(X))

    def _training_log_emissions(self, X: Array) -> FloatArray:
        return self._either_hook(
            "_compute_subnorm_log_likelihood", "_compute_subnorm_likelihood", X
        )

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        if "s" in self.params:
            self._set_dirichlet("startprob", self.startprob_prior_ + stats["start"])
        if "t" in self.params:
            self._set_dirichlet("transmat", self.transmat_prior_ + stats["trans"])

    def _compute_lower_bound(self, curr_logprob: float) -> float:
        curr_logprob += smoothing.log_prior(self)
        for name in self._dirichlet_shapes():
            prior = getattr(self, name + "_prior_")
            curr_logprob -= kl_dirichlet(getattr(self, name + "_posterior_"), prior)
        return curr_logprob
