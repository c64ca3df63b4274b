"""Estimates the rates from states seen at arbitrary times, with unseen jumps in between."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from cmarkov._threads import map_chunks
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.chain.events import Events
from cmarkov.chain.labels import MISSING, States, plain_labels
from cmarkov.ctmc.covariates import read_design
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.history import History, find_states, read_codes, read_history
from cmarkov.ctmc.intervals import (
    Intervals,
    check_fit_states,
    distinct_intervals,
    matrices_per_chunk,
)
from cmarkov.ctmc.rates import RateLikelihood, RateParameters
from cmarkov.ctmc.transitions import Transitions, as_list, read_exact, read_transitions

# Below this, P(t) loses its relative accuracy.
_LEAST_PROBABILITY = 1e-280
_UNDERFLOW = "has a probability below 1e-280 at the rates of the other rows; check its time"


def fit_panel(
    events: Events,
    *,
    states: Any,
    allowed: Any,
    exact: Any,
    censored: Mapping[Any, Any] | None,
    covariates: Any,
    unit: Any,
    max_iter: int,
    n_jobs: int | None,
) -> tuple[States, Estimates]:
    if censored is not None and not isinstance(censored, Mapping):
        raise ValueError("censored must map each label to the states it may mean: {99: [1, 2]}")
    vague = plain_labels(censored or {})
    states = find_states(events, states, allowed, vague)
    n = len(states)
    check_fit_states(n)
    codes = read_codes(events, states, vague)
    history = read_history(events, states, codes, unit)
    if allowed is None:
        definite = (history.before < n) & (history.after < n)
        seen = np.unique((history.before * n + history.after)[definite])
        is_exact = states.mask(() if exact is None else exact, "state in exact")
        transitions = Transitions.from_keys(n, seen[~is_exact[seen // n]])
    else:
        transitions = read_transitions(allowed, states)
    is_exact = read_exact(exact, states, transitions)
    meanings = _read_meanings(censored or {}, states, is_exact)
    possible = (meanings @ transitions.reach()) @ meanings.T
    history.refuse(
        ~possible[history.before, history.after], "is impossible under the allowed transitions"
    )
    # What follows an exactly timed absorption is certain.
    history = history.only(~(meanings @ is_exact)[history.before])
    if not len(history.gaps):
        raise ValueError("no id is observed at two different times, so no rate can be estimated")

    design, pattern = read_design(covariates, events, history.starts, states, transitions)
    parameters = RateParameters(transitions, design, *_crude_rates(history, meanings, transitions))
    likelihood: RateLikelihood
    if max(history.before.max(), history.after.max()) < n:
        likelihood = pairs = _PairLikelihood(history, pattern, transitions, is_exact, n_jobs)
        optimum = parameters.maximize(likelihood, max_iter)
        history.refuse(pairs.underflows(parameters.rates(optimum.parameters)[0]), _UNDERFLOW)
    else:
        from cmarkov.ctmc.censoring import CensoredLikelihood

        likelihood = CensoredLikelihood(history, pattern, transitions, is_exact, meanings, n_jobs)
        likelihood.require_possible(parameters.rates(parameters.start)[0])
        optimum = parameters.maximize(likelihood, max_iter)
    n_rows = int(np.count_nonzero(codes != MISSING))
    return states, parameters.estimates(optimum, len(events.ids), n_rows, snap_to_zero=True)


def _read_meanings(censored: Mapping[Any, Any], states: States, is_exact: BoolArray) -> BoolArray:
    """For each state and then each censoring label, the states that it may stand for."""
    meanings = np.eye(len(states) + len(censored), len(states), dtype=bool)
    for row, (label, options) in zip(meanings[len(states) :], censored.items(), strict=True):
        row[states.indices(as_list(options), f"state in censored[{label!r}]")] = True
        if not row.any() or (row & is_exact).any():
            raise ValueError(f"censored[{label!r}] must list at least one state, and no exact one")
    return meanings


def _crude_rates(
    history: History, meanings: BoolArray, transitions: Transitions
) -> tuple[FloatArray, FloatArray]:
    """Starting rates and the time in each state, as if every jump had been seen."""
    size = len(meanings)
    shares = meanings / meanings.sum(axis=1, keepdims=True)
    pairs = np.bincount(history.before * size + history.after, minlength=size * size)
    counts = shares.T @ pairs.reshape(size, size) @ shares
    halves = np.bincount(np.r_[history.before, history.after], np.tile(history.gaps / 2, 2), size)
    exposure = halves @ shares + history.gaps.mean()
    # A state that is never seen may still be passed through, at a pace like the others'.
    unseen = ~counts.any(axis=0) & ~counts.any(axis=1)
    exposure[unseen] = exposure.mean()
    counts[unseen] = counts[:, unseen] = (counts.sum() - counts.trace()) / max(transitions.size, 1)
    _, sources, targets = transitions
    return (counts[sources, targets] + 0.5) / exposure[sources], exposure


class _PairChunk:
    """Some intervals, with the number of times that each pair of states was seen across each."""

    def __init__(
        self, intervals: Intervals, cells: IntArray, counts: IntArray, is_exact: BoolArray
    ) -> None:
        n = len(is_exact)
        self.intervals = intervals
        self.timed = timed = is_exact[cells % n]
        self.cells, self.counts = cells[~timed], counts[~timed].astype(np.float64)
        # An exactly timed entry has density sum_k P[before, k] Q[k, after].
        rows, entered = np.divmod(cells[timed], n)
        self.timed_counts = counts[timed].astype(np.float64)
        self.timed_cells = rows[:, None] * n + np.arange(n)
        groups = intervals.group[rows // n]
        self.timed_rates = (groups[:, None] * n + np.arange(n)) * n + entered[:, None]

    def probabilities(self, rates: FloatArray) -> FloatArray:
        generators = self.intervals.generators(rates)
        matrices = self.intervals.matrices(generators)
        result = np.empty(len(self.timed))
        result[~self.timed] = matrices.take(self.cells)
        products = matrices.take(self.timed_cells) * generators.take(self.timed_rates)
        result[self.timed] = products.sum(axis=1)
        return result

    def evaluate(self, rates: FloatArray) -> tuple[float, FloatArray]:
        """The log-likelihood, and its derivative by each entry of each pattern's generator."""
        generators = self.intervals.generators(rates)
        matrices = self.intervals.matrices(generators)
        plain = np.maximum(matrices.take(self.cells), _LEAST_PROBABILITY)
        reached, hazards = matrices.take(self.timed_cells), generators.take(self.timed_rates)
        densities = np.maximum(np.einsum("ij,ij->i", reached, hazards), _LEAST_PROBABILITY)
        value = self.counts @ np.log(plain) + self.timed_counts @ np.log(densities)

        weights = (self.timed_counts / densities)[:, None]
        by_matrix = matrices  # its memory is free again
        by_matrix.fill(0)
        by_matrix.ravel()[self.cells] = self.counts / plain
        np.add.at(by_matrix.ravel(), self.timed_cells.ravel(), (weights * hazards).ravel())
        gradients = self.intervals.gradients(generators, by_matrix)
        np.add.at(gradients.ravel(), self.timed_rates.ravel(), (weights * reached).ravel())
        return float(value), gradients


class _PairLikelihood:
    """With every state known, the likelihood is a product over consecutive pairs."""

    def __init__(
        self,
        history: History,
        pattern: IntArray,
        transitions: Transitions,
        is_exact: BoolArray,
        n_jobs: int | None,
    ) -> None:
        n = transitions.n
        self._transitions, self._n_jobs = transitions, n_jobs
        patterns, times, of_pair = distinct_intervals(pattern, history.gaps)
        self._keys = (of_pair * n + history.before) * n + history.after
        self._cells, counts = np.unique(self._keys, return_counts=True)
        edges = [*range(0, len(times), matrices_per_chunk(n)), len(times)]
        self._chunks = []
        for first, last in pairwise(edges):
            own = slice(*np.searchsorted(self._cells, [first * n * n, last * n * n]))
            intervals = Intervals(transitions, patterns[first:last], times[first:last])
            cells = self._cells[own] - first * n * n
            self._chunks.append(_PairChunk(intervals, cells, counts[own], is_exact))

    def __call__(self, rates: FloatArray) -> tuple[float, FloatArray]:
        total, by_rate = 0.0, np.zeros(rates.shape)
        _, sources, targets = self._transitions
        results = map_chunks(lambda chunk: chunk.evaluate(rates), self._chunks, self._n_jobs)
        for chunk, (value, gradients) in zip(self._chunks, results, strict=True):
            total += value
            by_rate[chunk.intervals.patterns] += gradients[:, sources, targets]
        return total, by_rate

    def underflows(self, rates: FloatArray) -> BoolArray:
        """Which pairs are too improbable for the likelihood to have counted them rightly."""
        values = np.concatenate([chunk.probabilities(rates) for chunk in self._chunks])
        return np.isin(self._keys, self._cells[values <= _LEAST_PROBABILITY])
