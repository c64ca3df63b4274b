"""Fits a hidden model by maximum likelihood, with one forward-backward pass for each gradient."""

import operator
from functools import reduce
from itertools import islice, permutations
from typing import NamedTuple

import numpy as np

from cmarkov._typing import FloatArray, Random
from cmarkov.ctmc.covariates import Design
from cmarkov.ctmc.emission_parameters import Simplex
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.guesses import EmissionGuesser, reordered
from cmarkov.ctmc.optimize import Optimum, check_parameter_count, climb, maximize
from cmarkov.ctmc.rates import RateParameters
from cmarkov.ctmc.readings import Readings
from cmarkov.ctmc.steps import Batches, Steps
from cmarkov.ctmc.structure import Structure
from cmarkov.ctmc.uncertainty import propagate
from cmarkov.emissions import Emissions, Moments
from cmarkov.inference import ImpossibleSequenceError, engine

_TRIAL_ROUNDS, _TRIAL_ITERATIONS = 4, 12
_TRIAL_SLOPE, _TRIAL_GAIN = 0.1, 1.0
_MAX_REORDERED_STATES = 10
_WORTH_MOVING = 0.01  # in log-likelihood
_TRIAL_ROWS, _TRIAL_SEQUENCES = 10_000, 200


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


class _Likelihood:
    def __init__(self, structure: Structure, readings: Readings, n_jobs: int | None) -> None:
        self.structure, self.readings = structure, readings
        self._batches = Batches(
            structure.transitions, structure.is_exact, readings.timeline, n_jobs
        )

    def score(self, values: Values) -> float:
        density = values.emissions.density()

        def work(steps: Steps) -> float:
            log_emissions = self.readings.log_emissions(density, steps.rows)
            return float(
                steps.run(engine.score, values.rates[None], values.start, log_emissions).sum()
            )

        return sum(self._batches.map(work))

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


class _Search:
    """All the free parameters, centred on some values and scaled by what the data say there."""

    def __init__(self, likelihood: _Likelihood, guesser: EmissionGuesser, values: Values) -> None:
        self._likelihood = likelihood
        structure, sums = likelihood.structure, likelihood.sums(values)
        transitions = structure.transitions
        # A state that explains little now may explain much later.
        exposure = structure.widened(sums.exposure + 0.05 * sums.exposure.mean())
        rows = sums.moments.occupancy + 0.05 * sums.moments.occupancy.mean()
        rates = np.maximum(values.rates, 0.01 / exposure[transitions.sources])
        self.rates = RateParameters(transitions, Design.plain(transitions.size), rates, exposure)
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
            errors[name] = propagate(jacobian, optimum.covariance, optimum.identified)
            errors[name] = errors[name].reshape(values.shape)
        return errors


def fit_hidden(
    structure: Structure,
    readings: Readings,
    initial: Values | None,
    *,
    n_init: int,
    max_iter: int,
    random: Random,
    n_jobs: int | None,
) -> tuple[Values, Estimates, dict[str, FloatArray]]:
    if not readings.timeline.waits.any():
        raise ValueError(
            "no sequence has readings at two different times, so no rate can be fitted"
        )
    likelihood = _Likelihood(structure, readings, n_jobs)
    guesser = EmissionGuesser(structure, readings)
    n_sequences = int(np.count_nonzero(np.diff(readings.timeline.bounds)))
    if initial is None:
        stride = min(len(readings.X) // _TRIAL_ROWS, n_sequences // _TRIAL_SEQUENCES)
        trial = likelihood
        if stride > 1 and (fewer := readings.every(stride)).timeline.waits.any():
            trial = _Likelihood(structure, fewer, n_jobs)
        guesses = [_with_rates(trial, guess) for guess in islice(guesser.guesses(random), n_init)]
        if trial is not likelihood:
            likelihood.sums(guesses[0])  # an impossible row is then named by its place in all of X
        initial = _best_start(trial, guesser, guesses)
    search = _Search(likelihood, guesser, initial)
    optimum = maximize(search, search.start, max_iter)
    estimates = search.rates.estimates(optimum, n_sequences, len(readings.X), snap_to_zero=False)
    return search.values(optimum.parameters), estimates, search.errors(optimum)


def _best_start(likelihood: _Likelihood, guesser: EmissionGuesser, guesses: list[Values]) -> Values:
    """The guess that leads highest.

    Climbing cannot make two states trade readings, so each is also tried in a better order.
    """
    trials = [_try(likelihood, guesser, guess) for guess in guesses]
    k = len(likelihood.structure.live)
    if len(guesses) > 1 and k <= _MAX_REORDERED_STATES:
        for values in [guesses[0], max(trials, key=operator.itemgetter(1))[0]]:
            if moved := _in_better_order(likelihood, values.emissions):
                trials.append(_try(likelihood, guesser, moved))
    return max(trials, key=operator.itemgetter(1))[0]


def _in_better_order(likelihood: _Likelihood, emissions: Emissions) -> Values | None:
    """Swaps or moves one state's readings at a time, while that suits the allowed jumps better."""
    plain, k = _with_rates(likelihood, emissions), emissions.n_states
    moves = set()
    for i, j in permutations(range(k), 2):
        swapped, shifted = list(range(k)), list(range(k))
        swapped[i], swapped[j] = j, i
        shifted.insert(j, shifted.pop(i))
        moves |= {tuple(swapped), tuple(shifted)}
    best, best_score = plain, likelihood.score(plain)
    for _ in range(k):
        before = best
        for move in sorted(moves):
            moved = best._replace(emissions=reordered(best.emissions, list(move)))
            if (score := likelihood.score(moved)) > best_score + _WORTH_MOVING:
                best, best_score = moved, score
        if best is before:
            break
    return None if best is plain else best


def _with_rates(likelihood: _Likelihood, emissions: Emissions) -> Values:
    """Adds equal exit rates, at the best of several paces from a jump a sequence to one a row."""
    structure, timeline = likelihood.structure, likelihood.readings.timeline
    sources, k = structure.transitions.sources, len(structure.live)
    start = np.full(k, 1 / k) if structure.start is None else structure.start
    shares = 1 / (np.bincount(sources)[sources] * timeline.waits.sum())
    few, many = len(timeline.bounds) - 1, np.count_nonzero(timeline.waits) / 3
    jumps = np.geomspace(min(few, many), many, 1 + max(0, int(np.log(many / few) / 1.5)))
    return max((Values(count * shares, start, emissions) for count in jumps), key=likelihood.score)


def _try(likelihood: _Likelihood, guesser: EmissionGuesser, guess: Values) -> tuple[Values, float]:
    """Climbs in short rounds, each scaled afresh, until one gains little."""
    reached = -np.inf
    for _ in range(_TRIAL_ROUNDS):
        search = _Search(likelihood, guesser, guess)
        if not len(search.start):
            return guess, 0.0
        parameters, log_likelihood, arrived = climb(
            search, search.start, _TRIAL_ITERATIONS, _TRIAL_SLOPE
        )
        guess, before, reached = search.values(parameters), reached, log_likelihood
        if arrived or reached < before + _TRIAL_GAIN:
            break
    return guess, reached
