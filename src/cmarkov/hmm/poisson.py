"""Hidden Markov models of Poisson counts."""

from typing import Any

import numpy as np

from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base import BaseHMM
from cmarkov.base.abstract import plain_reader
from cmarkov.emissions import GammaPrior, Poisson
from cmarkov.emissions.categorical import check_counts
from cmarkov.emissions.clustering import matching, subsample
from cmarkov.emissions.parameters import is_number, non_negative, spread_over
from cmarkov.inference.densities import POISSON


class PoissonHMM(BaseHMM):
    """A hidden Markov model that emits independent Poisson counts.

    The other arguments and attributes are those of `cmarkov.base.BaseHMM`.

    Args:
        lambdas_prior: events added to each state's own count, as a gamma prior.
        lambdas_weight: steps added to the time that each state was occupied.
        params, init_params: "s", "t" and "l" (rates).

    Attributes:
        lambdas_: (n_components, n_features) expected counts per step.
    """

    _STARTED = ("transmat_", "lambdas_")
    lambdas_: Any
    _reader = plain_reader(POISSON, "lambdas_")

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        lambdas_prior: ArrayLike = 0.0,
        lambdas_weight: ArrayLike = 0.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "stl",
        init_params: str = "stl",
        implementation: str = "log",
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        rest = (algorithm, random_state, n_iter, tol, verbose, params, init_params, implementation)
        super().__init__(
            n_components, startprob_prior, transmat_prior, *rest, n_init=n_init, n_jobs=n_jobs
        )
        self.lambdas_prior = lambdas_prior
        self.lambdas_weight = lambdas_weight

    def _init_emissions(self, X: Array, random: Random) -> None:
        if self._needs_init("l", "lambdas_"):
            check_counts(X, "counts")
            rows = subsample(X, self.n_components)
            self._store(Poisson.initial(rows, self.n_components, random, not self._restart), "l")
            if (prior := self._emission_prior()) is not None and prior.weight.all():
                targets = np.sqrt(prior.counts / prior.weight)
                self.lambdas_ = self.lambdas_[matching(np.sqrt(self.lambdas_), targets)]

    def _clustering_space(self, rows: FloatArray) -> FloatArray:
        return np.sqrt(rows)

    def _emissions(self) -> Poisson:
        emissions = Poisson(self._fitted("lambdas_"))
        self._check_family("lambdas_", emissions)
        self.n_features = emissions.n_features
        return emissions

    def _emission_prior(self) -> GammaPrior | None:
        if is_number(self.lambdas_prior, 0) and is_number(self.lambdas_weight, 0):
            return None
        shape = (self.n_components, self.n_features)
        names = ("lambdas_prior", "lambdas_weight")
        return GammaPrior(
            *(spread_over(name, non_negative(name, getattr(self, name)), shape) for name in names)
        )

    def _store(self, emissions: Poisson, letters: str) -> None:
        if "l" in letters:
            self.lambdas_ = emissions.rates
