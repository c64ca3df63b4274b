"""What a fit found out about the rates."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.chain.graph import Matrix
from cmarkov.ctmc.covariates import Term, term_values
from cmarkov.ctmc.saved import saved_array, saved_value
from cmarkov.ctmc.transitions import Transitions
from cmarkov.ctmc.uncertainty import Estimate, plain_estimate, positive_estimate, propagate


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Estimates:
    """A maximum-likelihood fit: its size, its quality and the uncertainty of its rates.

    Attributes:
        log_likelihood: at the estimates, given each subject's first observed state.
        n_parameters: the free parameters.
        n_subjects: the ids or sequences.
        n_observations: the rows that the fit used.
        converged: whether the curvature confirmed a maximum.
    """

    log_likelihood: float
    n_parameters: int
    n_subjects: int
    n_observations: int
    converged: bool
    _transitions: Transitions
    _roots: FloatArray  # of the rates, where the terms have the values `_at`
    _terms: list[Term]
    _at: FloatArray
    _acts_on: BoolArray  # terms x transitions
    _effects: FloatArray  # the log hazard ratios where `_acts_on` is true
    _covariance: FloatArray  # of the roots, then the effects; 1-D if they are independent
    _identified: BoolArray
    _flat: FloatArray | None  # the directions that the data leave open, if they are known
    _sparse: bool = False

    @property
    def aic(self) -> float:
        """Akaike's information criterion: lower is better, among fits to the same data."""
        return 2 * (self.n_parameters - self.log_likelihood)

    @property
    def covariates(self) -> dict[str, float]:
        """The covariate values at which the rates hold: their means, unless `CTMC.at` set them."""
        return dict(zip((term.name for term in self._terms), self._at.tolist(), strict=True))

    def rates(self, level: float = 0.95) -> Estimate:
        """The generator, with intervals made on the log scale."""
        jumps, exits = self._jump_rates(level), self._exit_rates(level)
        diagonal = 0 - exits.value, exits.standard_error, 0 - exits.upper, 0 - exits.lower
        pairs = zip(jumps, diagonal, strict=True)
        return Estimate(*(self._transitions.matrix(*pair, self._sparse) for pair in pairs))

    def sojourn_times(self, level: float = 0.95) -> Estimate:
        """The mean length of one stay in each state; inf in an absorbing one."""
        value, error, lower, upper = self._exit_rates(level)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            errors = np.where(error == 0, 0, error / value / value)
            return Estimate(1 / value, errors, 1 / upper, 1 / lower)

    def hazard_ratios(self, level: float = 0.95) -> dict[str, Estimate]:
        """For each covariate, the factor by which one more unit multiplies each rate.

        A text or categorical column has an entry "column=level" for each level but the first, to
        which they are compared. The matrices are n x n, with NaN where there is no effect.
        """
        m = self._transitions.size
        errors = self._errors()[m:]
        logs = plain_estimate(self._effects, errors, level)
        with np.errstate(over="ignore", invalid="ignore"):
            ratios = np.exp(logs.value)
            parts = ratios, ratios * errors, np.exp(logs.lower), np.exp(logs.upper)
        n, sources, targets = self._transitions
        term, jump = np.nonzero(self._acts_on)
        tables: Any = np.full((len(self._terms), 4, n, n), np.nan) if self._terms else []
        for place, table in enumerate(tables):
            own = term == place
            table[:, sources[jump[own]], targets[jump[own]]] = [part[own] for part in parts]
        return {
            term.name: Estimate(*table) for term, table in zip(self._terms, tables, strict=True)
        }

    def __repr__(self) -> str:
        return (
            f"Estimates(log_likelihood={self.log_likelihood:.4f}, "
            f"n_parameters={self.n_parameters}, converged={self.converged})"
        )

    def _errors(self) -> FloatArray:
        variances = self._covariance if self._covariance.ndim == 1 else self._covariance.diagonal()
        return np.where(self._identified, np.sqrt(np.maximum(variances, 0)), np.inf)

    def _jump_rates(self, level: float) -> Estimate:
        return positive_estimate(self._roots**2, self._errors()[: len(self._roots)], level)

    def _exit_rates(self, level: float) -> Estimate:
        n, sources, _ = self._transitions
        m = len(sources)
        totals = np.bincount(sources, self._roots**2, n).astype(np.float64)
        # At a total of zero the root has no derivative; one rate's bound then serves for all.
        slopes = 1 / np.sqrt(np.bincount(sources, minlength=n)[sources])
        np.divide(self._roots, np.sqrt(totals[sources]), out=slopes, where=totals[sources] > 0)
        if self._covariance.ndim == 1:
            spreads = np.sqrt(np.bincount(sources, (slopes * self._errors()) ** 2, n))
        else:
            jacobian = np.zeros((n, len(self._covariance)))
            jacobian[sources, np.arange(m)] = slopes
            spreads = propagate(jacobian, self._covariance, self._identified, self._flat)
        return positive_estimate(totals, spreads, level)

    def _rate_matrix(self) -> Matrix:
        nothing = np.zeros(self._transitions.n)
        return self._transitions.matrix(self._roots**2, nothing, self._sparse)

    def _moved_to(self, given: Mapping[Any, Any]) -> "Estimates":
        """The same fit, expressed at other covariate values."""
        at = term_values(self._terms, self._at, given)
        m = len(self._roots)
        term, jump = np.nonzero(self._acts_on)
        half_shift = (at - self._at)[term] / 2
        logs = np.bincount(jump, half_shift * self._effects, m)
        if not (np.abs(logs) < 150).all():
            raise ValueError(f"the rates overflow at {dict(given)!r}, which is far from the data")
        roots = self._roots * np.exp(logs)
        jacobian = np.diag(np.r_[np.exp(logs), np.ones(len(jump))])
        jacobian[jump, m + np.arange(len(jump))] = roots[jump] * half_shift
        errors = propagate(jacobian[:m], self._covariance, self._identified, self._flat)
        return dataclasses.replace(
            self,
            _roots=roots,
            _at=at,
            _covariance=jacobian @ self._covariance @ jacobian.T,
            _identified=np.r_[errors < np.inf, self._identified[m:]],
            _flat=None if self._flat is None else jacobian @ self._flat,
        )

    def _saved(self) -> dict[str, Any]:
        state = {name.lstrip("_"): value for name, value in vars(self).items()}
        terms = [list(term) for term in self._terms]
        return state | {"transitions": self._transitions.keys, "terms": terms}

    @classmethod
    def _restored(cls, state: dict[str, Any], n: int) -> "Estimates":
        keys = saved_array(state, "transitions", np.int64, (None,))
        transitions = Transitions.from_keys(n, keys)
        m = transitions.size
        if m < len(keys) or not (np.diff(np.r_[-1, keys, n * n]) > 0).all():
            raise ValueError("the saved transitions are not distinct pairs of states")
        terms = [Term(*term) for term in saved_value(state, "terms", list)]
        acts_on = saved_array(state, "acts_on", np.bool_, (len(terms), m))
        size = m + int(acts_on.sum())
        independent = not terms and np.ndim(state.get("covariance", 0)) == 1
        has_flat = state.get("flat") is not None
        return cls(
            saved_value(state, "log_likelihood", float),
            saved_value(state, "n_parameters", int),
            saved_value(state, "n_subjects", int),
            saved_value(state, "n_observations", int),
            saved_value(state, "converged", bool),
            transitions,
            saved_array(state, "roots", np.float64, (m,)),
            terms,
            saved_array(state, "at", np.float64, (len(terms),)),
            acts_on,
            saved_array(state, "effects", np.float64, (size - m,)),
            saved_array(state, "covariance", np.float64, (size,) if independent else (size, size)),
            saved_array(state, "identified", np.bool_, (size,)),
            saved_array(state, "flat", np.float64, (size, None)) if has_flat else None,
            saved_value(state, "sparse", bool),
        )
