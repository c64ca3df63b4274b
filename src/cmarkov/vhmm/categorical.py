"""Variational hidden Markov models of symbols."""

from typing import Any

import numpy as np

from cmarkov._native.variational import expected_log, relative_weights
from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base import VariationalBaseHMM
from cmarkov.base.expectations import Expectations
from cmarkov.emissions import Categorical, Emissions
from cmarkov.emissions.categorical import count_symbols
from cmarkov.emissions.symbols import symbol_start
from cmarkov.hmm.categorical import SymbolModel


class RelativeWeights(Categorical):
    """Weights that need not sum to 1, each symbol's in a unit whose logarithm is given."""

    def __init__(self, weights: FloatArray, log_units: FloatArray) -> None:
        self.probabilities, self.log_units = weights, log_units
        self.n_states, self.n_features = weights.shape


class VariationalCategoricalHMM(SymbolModel, VariationalBaseHMM):
    """A model of symbols with Dirichlet posteriors, which lets states that are not needed fade.

    The other arguments and attributes are those of `cmarkov.base.VariationalBaseHMM`.

    Args:
        emissionprob_prior: the concentration for each symbol; ``1 / n_features`` by default.
        n_features: the size of the alphabet; by default the largest symbol plus 1.
        params, init_params: "s", "t" and "e" (emissions).

    Attributes:
        emissionprob_prior_, emissionprob_posterior_: (n_components, n_features) concentrations.
        emissionprob_: the posterior mean, which scoring and decoding use.
    """

    emissionprob_prior_: Any
    emissionprob_posterior_: Any

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike | None = None,
        transmat_prior: ArrayLike | None = None,
        emissionprob_prior: ArrayLike | None = None,
        n_features: int | None = None,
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
        rest = (algorithm, random_state, n_iter, tol, verbose, params, init_params, implementation)
        super().__init__(
            n_components, startprob_prior, transmat_prior, *rest, n_init=n_init, n_jobs=n_jobs
        )
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features

    def _dirichlet_shapes(self) -> dict[str, tuple[int, ...]]:
        n_symbols = self.n_features or self._fitted("emissionprob_posterior_").shape[-1]
        return {**super()._dirichlet_shapes(), "emissionprob": (self.n_components, n_symbols)}

    def _init_emissions(self, X: Array, random: Random) -> float | None:
        n_states, n_symbols = self.n_components, self.n_features
        if self._needs_init("e", "emissionprob_posterior_"):
            shares, duration = symbol_start(X, n_states, n_symbols, random, self._restart)
            self._init_dirichlet("emissionprob", shares * (len(X) / n_states) + 1 / n_symbols)
            return duration
        if self._fitted("emissionprob_posterior_").shape[-1:] != (n_symbols,):
            raise ValueError(
                f"emissionprob_posterior_ has shape {self.emissionprob_posterior_.shape}, but "
                f"there are {n_symbols} symbols; pass n_features if some are absent from the data"
            )
        return None

    def _get_n_fit_scalars_per_param(self) -> dict[str, int]:
        n_states = self.n_components
        emissions = n_states * (self.n_features - 1)
        return {"s": n_states - 1, "t": n_states * (n_states - 1), "e": emissions}

    def _estep_begin(self) -> None:
        super()._estep_begin()
        self.emissionprob_log_subnorm_ = expected_log(self.emissionprob_posterior_)

    def _training_emissions(self) -> Categorical:
        # A rare symbol's weights can all underflow, so each is taken relative to its largest.
        return RelativeWeights(*relative_weights(self.emissionprob_log_subnorm_))

    def _expect_fused(self, emissions: Emissions, *data: Any) -> Expectations:
        stats = super()._expect_fused(emissions, *data)
        assert isinstance(emissions, RelativeWeights)
        stats.log_prob += sum(stats["moments"].first.dot(emissions.log_units).tolist())
        return stats

    def _compute_subnorm_log_likelihood(self, X: Array) -> FloatArray:
        logs = self.emissionprob_log_subnorm_
        count_symbols(X, logs.shape[1])
        missing = np.isnan(X)
        return np.where(missing, 0.0, logs.T[np.where(missing, 0, X)[:, 0].astype(np.intp)])

    def _do_mstep(self, stats: dict[str, Any]) -> None:
        super()._do_mstep(stats)
        if "e" in self.params:
            counts = self._moments(stats).first
            self._set_dirichlet("emissionprob", self.emissionprob_prior_ + counts)
