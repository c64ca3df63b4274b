"""Where the fit of a hidden model begins: the best of some short climbs.

A climb cannot make two states trade readings, nor free one of two states that share the same, so
the best is also tried with its states rearranged.
"""

import operator
from itertools import islice, permutations

import numpy as np

from cmarkov._typing import Array, BoolArray, FloatArray, Random
from cmarkov.ctmc.guesses import EmissionGuesser, fitted_to, reordered
from cmarkov.ctmc.hidden_likelihood import Likelihood, Search, Values
from cmarkov.ctmc.optimize import climb
from cmarkov.emissions import Categorical, Emissions

_TRIAL_ROUNDS, _TRIAL_ITERATIONS = 4, 12
_TRIAL_SLOPE, _TRIAL_GAIN = 0.1, 1.0
_MAX_REORDERED_STATES = 10
_WORTH_MOVING = 0.01  # in log-likelihood
_TRIAL_ROWS, _TRIAL_SEQUENCES = 10_000, 200


# Some values, and their log-likelihood.
Trial = tuple[Values, float]
_height = operator.itemgetter(1)


def find_start(
    whole: Likelihood, guesser: EmissionGuesser, n_init: int, random: Random, n_jobs: int | None
) -> Values:
    """The values that the best trial reaches, on some of the sequences if there are very many."""
    likelihood, readings = whole, whole.readings
    n_sequences = int(np.count_nonzero(np.diff(readings.timeline.bounds)))
    stride = min(len(readings.X) // _TRIAL_ROWS, n_sequences // _TRIAL_SEQUENCES)
    if stride > 1 and (fewer := readings.every(stride)).timeline.waits.any():
        likelihood = Likelihood(whole.structure, fewer, n_jobs)
    guesses = [_with_rates(likelihood, guess) for guess in islice(guesser.guesses(random), n_init)]
    if likelihood is not whole:
        whole.sums(guesses[0])  # an impossible row is then named by its place in all of X

    def higher(trial: Trial, guess: Values | None) -> Trial:
        return trial if guess is None else max(trial, _try(likelihood, guesser, guess), key=_height)

    best = max((_try(likelihood, guesser, guess) for guess in guesses), key=_height)
    k = len(whole.structure.live)
    if len(guesses) == 1 or k > _MAX_REORDERED_STATES:
        return best[0]
    best = higher(best, _in_better_order(likelihood, guesses[0].emissions))
    for _ in range(k):
        before = best[1]
        best = higher(best, _in_better_order(likelihood, best[0].emissions))
        if k > 2 and not isinstance(best[0].emissions, Categorical):
            split = _with_a_state_split(likelihood, best[0])
            best = higher(best, _in_better_order(likelihood, split.emissions) or split)
        if best[1] < before + _TRIAL_GAIN:
            break
    return best[0]


def _with_a_state_split(likelihood: Likelihood, values: Values) -> Values:
    """Merges the two states whose readings are most alike, and divides the best other."""
    X, family, k = likelihood.readings.X, values.emissions, values.emissions.n_states
    weights, logs = likelihood.posteriors(values), family.log_densities(X)
    shares = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares /= shares.sum(axis=1, keepdims=True)
    shares /= np.maximum(np.linalg.norm(shares, axis=0), 1e-150)
    kept, freed = divmod(int(np.argmax(shares.T @ shares - 2 * np.eye(k))), k)
    weights[:, kept] += weights[:, freed]
    plain, candidates = _with_rates(likelihood, family), []
    for state in set(range(k)) - {kept, freed}:
        divided = weights.copy()
        divided[:, freed] = weights[:, state] * _upper_half(X, weights[:, state])
        divided[:, state] -= divided[:, freed]
        emissions = fitted_to(family, X, divided + 1e-3 / len(X))
        others = [other for other in range(k) if other != freed]
        for place in (others.index(state), others.index(state) + 1):
            order = [*others[:place], freed, *others[place:]]
            candidates.append(plain._replace(emissions=reordered(emissions, order)))
    return max(candidates, key=likelihood.score)


def _upper_half(X: Array, weights: FloatArray) -> BoolArray:
    """The rows above the weighted mean, along the direction in which they vary most."""
    seen, values = X == X, np.nan_to_num(X.astype(np.float64))
    deviations = (values - weights @ values / np.maximum(weights @ seen, 1e-300)) * seen
    deviations /= np.maximum(np.sqrt(weights @ deviations**2), 1e-150)
    direction = np.linalg.eigh((deviations.T * weights) @ deviations)[1][:, -1]
    return np.asarray(deviations @ direction > 0)


def _in_better_order(likelihood: Likelihood, emissions: Emissions) -> Values | None:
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


def _with_rates(likelihood: Likelihood, emissions: Emissions) -> Values:
    """Adds equal exit rates, at the best of several paces from a jump a sequence to one a row."""
    structure, timeline = likelihood.structure, likelihood.readings.timeline
    sources, k = structure.transitions.sources, len(structure.live)
    start = np.full(k, 1 / k) if structure.start is None else structure.start
    shares = 1 / (np.bincount(sources)[sources] * timeline.waits.sum())
    few, many = len(timeline.bounds) - 1, np.count_nonzero(timeline.waits) / 3
    jumps = np.geomspace(min(few, many), many, 1 + max(0, int(np.log(many / few) / 1.5)))
    return max((Values(count * shares, start, emissions) for count in jumps), key=likelihood.score)


def _try(likelihood: Likelihood, guesser: EmissionGuesser, guess: Values) -> Trial:
    """Climbs in short rounds, each scaled afresh, until one gains little."""
    reached = -np.inf
    for _ in range(_TRIAL_ROUNDS):
        search = Search(likelihood, guesser, guess)
        if not len(search.start):
            return guess, 0.0
        parameters, log_likelihood, arrived = climb(
            search, search.start, _TRIAL_ITERATIONS, _TRIAL_SLOPE
        )
        guess, before, reached = search.values(parameters), reached, log_likelihood
        if arrived or reached < before + _TRIAL_GAIN:
            break
    return guess, reached
