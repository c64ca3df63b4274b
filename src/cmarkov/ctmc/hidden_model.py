"""A hidden model with all its parameters set. It never changes, so threads and streams share it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._checks import as_table, check_distributions
from cmarkov._native.carry import Carrier
from cmarkov._native.timed import TimedChain
from cmarkov._typing import FloatArray
from cmarkov.chain.events import column_values
from cmarkov.ctmc.generator import as_dense
from cmarkov.ctmc.hidden_likelihood import Values
from cmarkov.ctmc.intervals import LEAST_PROBABILITY
from cmarkov.ctmc.model import CTMC
from cmarkov.ctmc.passage import StoppedChain
from cmarkov.ctmc.saved import saved_array, saved_value
from cmarkov.ctmc.structure import Structure
from cmarkov.ctmc.uncertainty import Estimate, plain_estimate, positive_estimate
from cmarkov.emissions import Categorical, Emissions, Gaussian, Poisson


def kind_of(emissions: Emissions, misclassification: bool) -> str:
    if isinstance(emissions, Categorical):
        return "misclassification" if misclassification else "categorical"
    if type(emissions) not in (Gaussian, Poisson) or misclassification:
        wanted = "a Categorical" if misclassification else "a Gaussian, Poisson or Categorical"
        raise ValueError(
            f"emissions must be {wanted} from cmarkov.emissions, not {type(emissions).__name__}"
        )
    return type(emissions).__name__.lower()


@dataclass(frozen=True, eq=False)
class HiddenModel:
    structure: Structure
    chain: CTMC
    values: Values
    errors: dict[str, FloatArray] | None = None  #: of means, and of the roots of other values
    columns: list[str] | None = None  #: of the frame that was fitted
    is_dated: bool | None = None  #: whether the fit's times were dates

    @classmethod
    def checked(
        cls, structure: Structure, chain: CTMC, start: FloatArray, emissions: Emissions, *rest: Any
    ) -> "HiddenModel":
        k, (_, sources, targets) = len(structure.live), structure.transitions
        if emissions.n_states != k:
            raise ValueError(
                f"the emissions have {emissions.n_states} rows, but {k} states are not exact"
            )
        if structure.emission == "misclassification" and emissions.n_features != k:
            raise ValueError(f"misclassification needs a {k} x {k} table of probabilities")
        generator = as_dense(chain.generator)
        if (
            chain.states != list(structure.states.labels)
            or ((generator > 0) & ~structure.transitions.mask()).any()
        ):
            raise ValueError("the chain does not have the model's states and transitions")
        return cls(structure, chain, Values(generator[sources, targets], start, emissions), *rest)

    def check_width(self, columns: int) -> None:
        is_vector = self.structure.emission in ("gaussian", "poisson")
        expected = self.values.emissions.n_features if is_vector else 1
        if columns != expected:
            raise ValueError(
                f"the readings have {columns} columns, but the model's have {expected}"
            )

    def check_times(self, is_dated: bool) -> None:
        if is_dated and self.is_dated is False:
            raise ValueError(
                "the model was fitted on times that were plain numbers, so it does not know how "
                "long their unit is; give numbers in that unit, not dates"
            )

    @cached_property
    def generator(self) -> FloatArray:
        return np.ascontiguousarray(as_dense(self.chain.generator))

    @cached_property
    def compiled(self) -> TimedChain:
        return self.structure.live_chain.compiled(self.generator, self.values.start.copy())

    @cached_property
    def carrier(self) -> Carrier:
        return self.structure.live_chain.carrier(self.generator)

    def infer_short(
        self, task: int, X: Any, times: Any, lengths: Any, known: Any
    ) -> tuple[FloatArray, Any] | None:
        """As `TimedChain.infer`, which takes no labels of states."""
        if known is not None or self.structure.emission == "misclassification":
            return None
        if type(lengths) is list:
            lengths = column_values(lengths)
        if type(X) is list:
            X = as_table(X)
        if type(times) is list:
            times = column_values(times)
        return self.compiled.infer(task, self.values.emissions.density(), X, times, lengths)

    @cached_property
    def _until_failure(self) -> StoppedChain:
        ends = self.structure.is_exact
        if not ends.any():
            ends = np.bincount(self.structure.transitions.sources, minlength=len(ends)) == 0
        if not ends.any():
            raise ValueError("the model has no absorbing state; name what ends a life in targets")
        return StoppedChain(self.chain.generator, ends, self.chain.time_unit)

    def stopped_chain(self, targets: Any) -> StoppedChain:
        return self._until_failure if targets is None else self.chain._stopped_at(targets)

    def after_waiting(self, distributions: FloatArray, waits: FloatArray) -> FloatArray:
        """Each distribution after its wait, given that no exact state was entered during it."""
        if not np.count_nonzero(waits):
            return distributions
        is_exact = self.structure.is_exact
        later = (distributions[:, None] @ self.chain.transition_matrix(waits))[:, 0] * ~is_exact
        ended = distributions[:, is_exact].any(axis=1)
        later[ended] = distributions[ended]
        live, generator = self.structure.live_chain, self.generator
        for row in np.flatnonzero(later.sum(axis=1) < 1e20 * LEAST_PROBABILITY):
            with np.errstate(divide="ignore"):
                logs = np.log(distributions[row, live.states])
            logs = live.log_carry(generator, logs, float(waits[row] if waits.ndim else waits))
            if logs.max() == -np.inf:
                raise ValueError("elapsed is so long that even the log of lasting it overflows")
            later[row, live.states] = np.exp(logs - logs.max())
        return np.asarray(later / later.sum(axis=1, keepdims=True))

    def parameters(self) -> dict[str, FloatArray]:
        """Everything but the rates, under the names of `errors`."""
        emissions = self.values.emissions
        if isinstance(emissions, Gaussian):
            covars = emissions.covars
            deviations = np.sqrt(covars if covars.ndim == 2 else covars.diagonal(0, 1, 2))
            named = {"means": emissions.means, "standard_deviations": deviations}
        elif isinstance(emissions, Poisson):
            named = {"rates": emissions.rates.copy()}
        else:
            assert isinstance(emissions, Categorical)
            named = {"probabilities": emissions.probabilities.copy()}
        if self.structure.start is None:
            named["startprob"] = self.values.start.copy()
        return named

    def emission_estimates(self, level: float) -> dict[str, Estimate]:
        assert self.errors is not None
        return {
            name: plain_estimate(values, self.errors[name], level)
            if name == "means"
            else positive_estimate(values, self.errors[name], level, "prob" in name)
            for name, values in self.parameters().items()
        }

    def saved(self) -> dict[str, Any]:
        emissions = self.values.emissions
        return {
            "chain": self.chain._to_state(),
            "start": self.values.start,
            "table": next(iter(self.parameters().values())),
            "covars": emissions.covars if isinstance(emissions, Gaussian) else None,
            "errors": self.errors,
            "columns": self.columns,
            "is_dated": self.is_dated,
        }

    @classmethod
    def restored(cls, structure: Structure, state: dict[str, Any]) -> "HiddenModel":
        k = len(structure.live)
        table = saved_array(state, "table", np.float64, (k, None))
        emissions: Emissions
        if structure.emission == "gaussian":
            covars = saved_value(state, "covars", np.ndarray)
            emissions = Gaussian(table, covars, structure.covariance_type)
        else:
            emissions = Poisson(table) if structure.emission == "poisson" else Categorical(table)
        errors = saved_value(state, "errors", dict | None)
        model = cls.checked(
            structure,
            CTMC._from_state(saved_value(state, "chain", dict)),
            check_distributions("start", saved_array(state, "start", np.float64, (k,))),
            emissions,
            errors,
            saved_value(state, "columns", list | None),
            saved_value(state, "is_dated", bool | None),
        )
        if errors is not None:
            for name, values in model.parameters().items():
                saved_array(errors, name, np.float64, values.shape)
        return model
