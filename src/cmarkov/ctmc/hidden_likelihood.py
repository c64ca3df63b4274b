"""The likelihood of a hidden model, with one forward-backward pass for each gradient."""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np

from cmarkov._typing import FloatArray
from cmarkov.ctmc.covariates import Design
from cmarkov.ctmc.emission_parameters import Simplex
from cmarkov.ctmc.guesses import EmissionGuesser
from cmarkov.ctmc.optimize import Optimum, check_parameter_count
from cmarkov.ctmc.rates import RateParameters, times_at_risk
from cmarkov.ctmc.readings import Readings
from cmarkov.ctmc.steps import Batches, Result, Steps
from cmarkov.ctmc.structure import Structure
from cmarkov.ctmc.uncertainty import propagate
from cmarkov.emissions import Emissions, Moments
from cmarkov.inference import ImpossibleSequenceError, engine


class Values(NamedTuple):
    """A model's parameters. `start` and `emissions` cover the live states."""

    rates: FloatArray
    start: FloatArray
    emissions: Emissions


class _Sums(NamedTuple):
    log_likelihood: float
    by_rate: FloatArray
    start_counts: FloatArray
    exposure: FloatArray
    moments: Moments


class Likelihood:
    def __init__(self, structure: Structure, readings: Readings, n_jobs: int | None) -> None:
        self.structure, self.readings = structure, readings
        self._batches = Batches(structure.live_chain, readings.timeline, n_jobs)

    def _run(self, task: Callable[..., Result], values: Values) -> Iterator[Result]:
        density = values.emissions.density()

        def work(steps: Steps) -> Result:
            log_emissions = self.readings.log_emissions(density, steps.rows)
            return steps.run(task, values.rates[None], values.start, log_emissions)

        return self._batches.map(work)

    def score(self, values: Values) -> float:
        return sum(float(scores.sum()) for scores in self._run(engine.score, values))

    def posteriors(self, values: Values) -> FloatArray:
        return np.concatenate([found.posteriors for found in self._run(engine.smooth, values)])

    def sums(self, values: Values) -> _Sums:
        readings, density = self.readings, values.emissions.density()

        def work(steps: Steps) -> _Sums:
            rows = steps.rows
            found = steps.expect(
                values.rates[None], values.start, readings.log_emissions(density, rows)
            )
            statistics = engine.statistics(density, readings.X[rows], found.posteriors, n_jobs=1)
            exposure = readings.timeline.waits[rows] @ found.posteriors
            moments = values.emissions.moments(statistics)
            return _Sums(found.log_likelihood, found.by_rate, found.start_counts, exposure, moments)

        return reduce(lambda a, b: _Sums(*map(operator.add, a, b)), self._batches.map(work))


class Search:
    """All the free parameters, centred on some values and scaled by what the data say there."""

    def __init__(self, likelihood: Likelihood, guesser: EmissionGuesser, values: Values) -> None:
        self._likelihood = likelihood
        structure, sums = likelihood.structure, likelihood.sums(values)
        transitions = structure.transitions
        # A state that explains little now may explain much later.
        exposure = structure.widened(sums.exposure + 0.05 * sums.exposure.mean())
        rows = sums.moments.occupancy + 0.05 * sums.moments.occupancy.mean()
        rates = np.maximum(values.rates, 0.01 / exposure[transitions.sources])
        at_risk = times_at_risk(transitions, exposure)
        self.rates = RateParameters(transitions, Design.plain(transitions.size), rates, at_risk)
        self._emissions = guesser.parameters(values.emissions, rows)
        self._first = None
        if structure.start is None:
            every, total = np.ones((1, len(rows)), bool), sums.start_counts.sum(keepdims=True)
            self._first = Simplex(values.start[None], every, total)
        first = self._first.start if self._first else np.empty(0)
        self.start = np.concatenate([self.rates.start, self._emissions.start, first])
        a, b = len(self.rates.start), len(self.start) - len(first)
        self._of_rates, self._of_emissions, self._of_first = slice(a), slice(a, b), slice(b, None)
        check_parameter_count(len(self.start))

    def values(self, parameters: FloatArray) -> Values:
        start = self._likelihood.structure.start
        if self._first:
            start = self._first.decode(parameters[self._of_first])[0][0]
        assert start is not None
        rates = self.rates.rates(parameters[self._of_rates])[0][0]
        return Values(rates, start, self._emissions.decode(parameters[self._of_emissions])[0])

    def __call__(self, parameters: FloatArray) -> tuple[float, FloatArray]:
        rates, by_rates = self.rates.rates(parameters[self._of_rates])
        emissions, by_emissions = self._emissions.decode(parameters[self._of_emissions])
        start, by_start = self._likelihood.structure.start, None
        if self._first:
            (start,), by_start = self._first.decode(parameters[self._of_first])
        assert start is not None
        try:
            sums = self._likelihood.sums(Values(rates[0], start, emissions))
        except ImpossibleSequenceError:  # by underflow, at a trial point far from the optimum
            return -np.inf, np.zeros_like(parameters)
        parts = [by_rates(sums.by_rate), by_emissions(sums.moments)]
        if by_start:
            parts.append(by_start(sums.start_counts[None]))
        return sums.log_likelihood, np.concatenate(parts)

    def _reported(self, parameters: FloatArray) -> dict[str, FloatArray]:
        reported = self._emissions.reported(parameters[self._of_emissions])
        if self._first:
            reported["startprob"] = self._first.roots(parameters[self._of_first])[0][0]
        return reported

    def errors(self, optimum: Optimum) -> dict[str, FloatArray]:
        """The standard errors of what `EmissionParameters.reported` gives, and of the start."""
        step, centre = 1e-2, optimum.parameters
        moves = step * np.eye(len(centre))
        pairs = [(self._reported(centre + move), self._reported(centre - move)) for move in moves]
        errors = {}
        for name, values in self._reported(centre).items():
            slopes = np.array([(up[name] - down[name]) / (2 * step) for up, down in pairs])
            jacobian = slopes.reshape(len(centre), values.size).T
            errors[name] = propagate(jacobian, optimum.covariance, optimum.identified, optimum.flat)
            errors[name] = errors[name].reshape(values.shape)
        return errors
