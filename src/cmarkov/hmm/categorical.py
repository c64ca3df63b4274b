"""Hidden Markov models of symbols."""

import warnings
from typing import Any

from cmarkov._checks import as_table
from cmarkov._typing import Array, ArrayLike, FloatArray, Random, Seed
from cmarkov.base import BaseHMM, _AbstractHMM
from cmarkov.base.abstract import plain_reader
from cmarkov.base.estimator import Inferred, check_integer
from cmarkov.emissions import Categorical, dirichlet
from cmarkov.emissions.categorical import count_symbols
from cmarkov.emissions.symbols import symbol_start
from cmarkov.inference.densities import TABLE


class SymbolModel(_AbstractHMM):
    """What the EM and the variational model of one column of symbols share."""

    n_features = Inferred()
    _reader = plain_reader(TABLE, "emissionprob_")
    emissionprob_: Any

    def _table(self, X: ArrayLike) -> Array:
        table = as_table(X)
        if table.shape[1] == 1:
            return table
        if len(table) != 1 or table.dtype.kind == "f":
            raise ValueError(
                f"X must be one column of symbols, but it has {table.shape[1]} features; "
                "for rows of counts use MultinomialHMM"
            )
        message = "pass the symbols as a column or a 1-D array, not as a row"
        warnings.warn(message, DeprecationWarning, stacklevel=4)
        return table.T

    def _before_init(self, X: Array) -> None:
        vars(self).pop("_found_n_features", None)

    def _check_and_set_n_features(self, X: Array) -> None:
        n_symbols = self._given("n_features")
        if n_symbols is not None:
            check_integer("n_features", n_symbols, 1)
        elif "e" not in self.init_params and hasattr(self, "emissionprob_"):
            n_symbols = Categorical(self.emissionprob_).n_features
        self._found_n_features = count_symbols(self._table(X), n_symbols)

    def _emissions(self) -> Categorical:
        emissions = Categorical(self._fitted("emissionprob_"))
        self._check_family("emissionprob_", emissions)
        given = self.__dict__.get("n_features")
        if given is not None and given != emissions.n_features:
            raise ValueError(
                f"emissionprob_ has {emissions.n_features} columns, but n_features is {given}"
            )
        self._found_n_features = emissions.n_features
        return emissions


class CategoricalHMM(SymbolModel, BaseHMM):
    """A hidden Markov model that emits one symbol, 0 to ``n_features - 1``, at each step.

    The other arguments and attributes are those of `cmarkov.base.BaseHMM`.

    Args:
        emissionprob_prior: the concentration of a Dirichlet prior on each row of ``emissionprob_``.
        n_features: the size of the alphabet. By default the width of an ``emissionprob_`` that is
            kept, or else the largest symbol plus 1.
        params, init_params: "s", "t" and "e" (emissions).

    Attributes:
        emissionprob_: (n_components, n_features) probabilities of each symbol.
    """

    _STARTED = ("transmat_", "emissionprob_")

    def __init__(
        self,
        n_components: int = 1,
        startprob_prior: ArrayLike = 1.0,
        transmat_prior: ArrayLike = 1.0,
        *,
        emissionprob_prior: ArrayLike = 1.0,
        n_features: int | None = None,
        algorithm: str = "viterbi",
        random_state: Seed = None,
        n_iter: int = 100,
        tol: float = 1e-2,
        verbose: bool = False,
        params: str = "ste",
        init_params: str = "ste",
        implementation: str = "log",
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        rest = (algorithm, random_state, n_iter, tol, verbose, params, init_params, implementation)
        super().__init__(
            n_components, startprob_prior, transmat_prior, *rest, n_init=n_init, n_jobs=n_jobs
        )
        self.emissionprob_prior = emissionprob_prior
        self.n_features = n_features

    def _init_emissions(self, X: Array, random: Random) -> float | None:
        if not self._needs_init("e", "emissionprob_"):
            return None
        start = symbol_start(X, self.n_components, self.n_features, random, self._restart)
        self.emissionprob_ = start.probabilities
        return start.duration

    def _emission_prior(self) -> FloatArray | None:
        shape = (self.n_components, self.n_features)
        return dirichlet.pseudocounts("emissionprob_prior", self.emissionprob_prior, shape)

    def _store(self, emissions: Categorical, letters: str) -> None:
        if "e" in letters:
            self.emissionprob_ = emissions.probabilities
