"""The rates as free parameters, scaled so that one unit is about one standard error."""

from collections.abc import Callable

import numpy as np

from cmarkov._typing import FloatArray
from cmarkov.ctmc.covariates import Design
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.optimize import Optimum, check_parameter_count, maximize
from cmarkov.ctmc.transitions import Transitions

# Rates (patterns x transitions) -> the log-likelihood and its derivative by each.
RateLikelihood = Callable[[FloatArray], tuple[float, FloatArray]]

_LARGEST_LOG_FACTOR = 100.0


def times_at_risk(transitions: Transitions, exposure: FloatArray) -> FloatArray:
    """From the time spent in each state, kept clear of zero."""
    at_risk: FloatArray = np.maximum(exposure, 1e-3 * exposure.mean())[transitions.sources]
    return at_risk


class RateParameters:
    """The square roots of the rates, then the covariate effects.

    The root of a Poisson rate observed for a time T has standard error 1 / (2 sqrt(T)), whatever
    the rate, so ``at_risk``, a guess at that time for each transition, is all that scaling needs.
    """

    def __init__(
        self, transitions: Transitions, design: Design, rates: FloatArray, at_risk: FloatArray
    ) -> None:
        self._transitions, self._design = transitions, design
        self._m = transitions.size
        self._term, self._jump = np.nonzero(design.acts_on)
        events = np.maximum(rates * at_risk, 1)
        self._units = np.r_[0.5 / np.sqrt(at_risk), 1 / np.sqrt(events[self._jump])]
        self.start: FloatArray = np.r_[np.sqrt(rates), np.zeros(len(self._jump))] / self._units
        check_parameter_count(len(self.start))

    def rates(
        self, parameters: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """The rates of each pattern, and the chain rule from their gradient to the parameters'."""
        values = parameters * self._units
        roots, patterns = values[: self._m], self._design.patterns
        if not len(self._jump):
            plain = np.broadcast_to(roots * roots, (len(patterns), self._m))
            return plain, lambda by_rate: 2 * roots * by_rate.sum(axis=0) * self._units
        effects = np.zeros(self._design.acts_on.shape)
        effects[self._term, self._jump] = values[self._m :]
        factors = np.exp(np.minimum(patterns @ effects, _LARGEST_LOG_FACTOR))

        def chain_rule(by_rate: FloatArray) -> FloatArray:
            by_baseline = by_rate * factors
            by_effect = (patterns.T @ by_baseline) * roots * roots
            by_root = 2 * roots * by_baseline.sum(axis=0)
            by_value: FloatArray = np.concatenate([by_root, by_effect[self._term, self._jump]])
            by_value *= self._units
            return by_value

        return factors * (roots * roots), chain_rule

    def estimates(
        self, optimum: Optimum, n_subjects: int, n_observations: int, snap_to_zero: bool
    ) -> Estimates:
        """From an optimum whose first parameters are these."""
        size, m = len(self.start), self._m
        parameters = optimum.parameters[:size].copy()
        units = self._units.copy()
        units[:m] *= np.where(parameters[:m] < 0, -1, 1)
        units[m:] /= self._design.scales[self._term]
        if snap_to_zero:
            errors = np.sqrt(optimum.covariance.diagonal()[:m])
            parameters[:m][np.abs(parameters[:m]) < 1e-3 * np.minimum(errors, 1)] = 0
        values = parameters * units
        return Estimates(
            float(optimum.log_likelihood),
            len(optimum.parameters),
            n_subjects,
            n_observations,
            optimum.converged,
            self._transitions,
            values[:m],
            self._design.terms,
            self._design.means,
            self._design.acts_on,
            values[m:],
            optimum.covariance[:size, :size] * np.outer(units, units),
            optimum.identified[:size],
            optimum.flat[:size] * units[:, None],
        )

    def maximize(self, likelihood: RateLikelihood, max_iter: int) -> Optimum:
        """The optimum of a likelihood that has no other parameters."""

        def objective(parameters: FloatArray) -> tuple[float, FloatArray]:
            rates, chain_rule = self.rates(parameters)
            value, by_rate = likelihood(rates)
            return value, chain_rule(by_rate)

        return maximize(objective, self.start, max_iter)
