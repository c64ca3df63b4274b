"""Hidden Markov models of counts over categories."""

from typing import Any

import numpy as np

from cmarkov._checks import as_doubles, as_table
from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base import BaseHMM
from cmarkov.base.abstract import plain_reader
from cmarkov.base.estimator import Inferred
from cmarkov.emissions import Multinomial
from cmarkov.emissions.categorical import check_counts
from cmarkov.emissions.clustering import subsample
from cmarkov.inference.densities import MULTINOMIAL


class MultinomialHMM(BaseHMM):
    """A hidden Markov model that emits how often each category came up in a number of trials.

    A row with any missing count is missing as a whole. The other arguments and attributes are
    those of `cmarkov.base.BaseHMM`.

    Args:
        n_trials: the total of every row, or of each, which `fit` checks and `sample` needs. By
            default the totals may differ; if they do not, `fit` notes their value.
        params, init_params: "s", "t" and "e" (emissions).

    Attributes:
        emissionprob_: (n_components, n_features) probabilities of each category.
    """

    _STARTED = ("transmat_", "emissionprob_")
    n_trials = Inferred()
    _reader = plain_reader(MULTINOMIAL, "emissionprob_")
    emissionprob_: Any

    def __init__(
        self,
        n_components: int = 1,
        n_trials: ArrayLike | None = None,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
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
        self.n_trials = n_trials

    def _table(self, X: ArrayLike) -> Array:
        table = as_table(X)
        if table.shape[1] == 1:
            raise ValueError(
                "X has one column, but MultinomialHMM takes one column of counts per category; "
                "for a sequence of symbols use CategoricalHMM"
            )
        return table

    def _before_init(self, X: Array) -> None:
        vars(self).pop("_found_n_trials", None)

    def _check_and_set_n_features(self, X: Array) -> None:
        super()._check_and_set_n_features(X)
        check_counts(X, "counts")
        totals = np.einsum("ij->i", X, dtype=np.float64, casting="unsafe")
        if self.n_trials is None:
            least = np.fmin.reduce(totals)
            if least == np.fmax.reduce(totals) < 2**53:
                self._found_n_trials = np.int64(least)
            return
        expected = as_doubles(self.n_trials, "n_trials")
        if expected.size != 1 and expected.shape != totals.shape:
            raise ValueError(f"n_trials must be one number or {len(X)}, not shape {expected.shape}")
        expected = np.broadcast_to(expected.ravel(), totals.shape)
        for row in np.flatnonzero((totals != expected) & ~np.isnan(totals))[:1]:
            raise ValueError(
                f"row {row} of X adds up to {totals[row]:.0f}, but n_trials is {expected[row]:g}"
            )

    def _init_emissions(self, X: Array, random: Random) -> None:
        if self._needs_init("e", "emissionprob_"):
            rows = subsample(X, self.n_components)
            self._store(
                Multinomial.initial(rows, self.n_components, random, not self._restart), "e"
            )

    def _clustering_space(self, rows: FloatArray) -> FloatArray:
        return np.asarray(np.sqrt(rows / np.maximum(rows.sum(axis=1, keepdims=True), 1)))

    def _emissions(self) -> Multinomial:
        emissions = Multinomial(self._fitted("emissionprob_"), self.n_trials)
        self._check_family("emissionprob_", emissions)
        self.n_features = emissions.n_features
        return emissions

    def _store(self, emissions: Multinomial, letters: str) -> None:
        if "e" in letters:
            self.emissionprob_ = emissions.probabilities
