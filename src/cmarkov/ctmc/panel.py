"""Estimates the rates from states seen at arbitrary times, with unseen jumps in between."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.chain.events import Events
from cmarkov.chain.labels import MISSING, States, plain_labels
from cmarkov.ctmc.covariates import Covariate, read_design
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.history import History, find_states, read_codes, read_history
from cmarkov.ctmc.intervals import check_fit_states
from cmarkov.ctmc.pairs import PairLikelihood
from cmarkov.ctmc.rates import RateLikelihood, RateParameters, times_at_risk
from cmarkov.ctmc.transitions import Transitions, as_list, read_exact, read_transitions

_MUCH_FASTER = 10


def fit_panel(
    events: Events,
    *,
    states: Any,
    allowed: Any,
    exact: Any,
    censored: Mapping[Any, Any] | None,
    covariates: list[Covariate],
    unit: Any,
    max_iter: int,
    n_jobs: int | None,
) -> tuple[States, Estimates]:
    if censored is not None and not isinstance(censored, Mapping):
        raise ValueError("censored must map each label to the states it may mean: {99: [1, 2]}")
    vague = plain_labels(censored or {})
    states = find_states(events, states, allowed, vague)
    if clash := [label for label in vague if label in states]:
        raise ValueError(f"{clash[0]!r} is both a state and a label in censored; use another label")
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
    definite = (history.before < n) & (history.after < n)
    rates, exposure = _crude_rates(history, meanings, transitions)
    at_risk = times_at_risk(transitions, exposure)
    _add_fast_rates(history.only(definite), transitions, is_exact, rates, at_risk)
    parameters = RateParameters(transitions, design, rates, at_risk)
    parts: list[RateLikelihood] = []
    if definite.any():
        pairs = PairLikelihood(
            history.only(definite), pattern[definite], transitions, is_exact, n_jobs
        )
        parts.append(pairs)
    if not definite.all():
        from cmarkov.ctmc.censoring import CensoredLikelihood

        rest = CensoredLikelihood(
            history.only(~definite), pattern[~definite], transitions, is_exact, meanings, n_jobs
        )
        rest.require_possible(parameters.rates(parameters.start)[0])
        parts.append(rest)

    def likelihood(rates: FloatArray) -> tuple[float, FloatArray]:
        values, gradients = zip(*(part(rates) for part in parts), strict=True)
        return sum(values), sum(gradients[1:], gradients[0])

    optimum = parameters.maximize(likelihood, max_iter)
    if definite.any():
        pairs.require_possible(parameters.rates(optimum.parameters)[0])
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


def _add_fast_rates(
    history: History,
    transitions: Transitions,
    is_exact: BoolArray,
    rates: FloatArray,
    at_risk: FloatArray,
) -> None:
    """Where the short waits alone show a far higher rate, takes it and its time at risk from them.

    Long waits hide a fast rate's jumps and say little about it. A wait that ends at an exact entry
    is short for that very reason, so it is no evidence.
    """
    n, sources, _ = transitions
    history = history.only((history.gaps > 0) & ~is_exact[history.after])
    if not len(history.gaps) or not transitions.size:
        return
    octaves = np.frexp(history.gaps)[1]
    octaves -= octaves.min()
    size, keys = int(octaves.max()) + 1, history.before * n + history.after
    places = np.full(n * n, transitions.size)
    places[transitions.keys] = np.arange(transitions.size)
    # Each column counts the waits up to its octave.
    jumps = np.bincount(places[keys] * size + octaves, minlength=(transitions.size + 1) * size)
    jumps = jumps.reshape(-1, size)[:-1].cumsum(axis=1)
    stays = np.bincount(history.before * size + octaves, history.gaps, n * size)
    stays = stays.reshape(n, size).cumsum(axis=1)[sources]
    surely = np.maximum(jumps - 2 * np.sqrt(jumps), 0) / np.maximum(stays, 1e-290)
    fast = np.flatnonzero(surely.max(axis=1) > _MUCH_FASTER * rates)
    best = fast, surely[fast].argmax(axis=1)
    rates[fast], at_risk[fast] = jumps[best] / stays[best], stays[best]
