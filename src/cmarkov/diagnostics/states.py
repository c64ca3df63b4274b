"""Checks of how the states are used: dead and dominant ones."""

from collections.abc import Iterator

import numpy as np

from cmarkov._typing import BoolArray
from cmarkov.diagnostics.advice import Advice, Names, counted, percent, sentence
from cmarkov.diagnostics.evidence import Evidence

#: A probability below this is a transition that fitting has closed.
CLOSED = 1e-6
# What is expected this often does not fail to happen by chance.
_SURE = 12
# Fewer steps than this cannot support a state's parameters.
_FEW_STEPS = 5


def check_dead(evidence: Evidence, states: Names) -> Iterator[Advice]:
    """States without data, but for those that a short sample could miss or a path passes once."""
    visits, entries = evidence.visits, evidence.entries()
    refused = (entries > _SURE) & (visits < 0.02 * entries)
    rare = (visits < _FEW_STEPS) & ~refused
    unreachable = starved = np.zeros_like(rare)
    if rare.any():
        reachable, recurrent, adjacent = _reach(evidence)
        unreachable = rare & ~reachable & (visits < 0.5)
        seldom = entries < _FEW_STEPS * evidence.rows.leaving()
        starved = rare & seldom & reachable & recurrent & adjacent & (visits.mean() >= 100)
    for found, cause in (
        (refused, "the transitions lead there, but the emissions match none of the data"),
        (unreachable, "no start or transition leads there"),
        (starved, "too few to estimate parameters from"),
    ):
        if found.any():
            dead = np.flatnonzero(found)
            steps = visits[dead].sum()
            yield Advice(
                f"{sentence(states(dead))} {'is' if len(dead) == 1 else 'are'} dead, with "
                f"{f'{steps:,.0f}' if steps >= 0.5 else 'none'} of the "
                f"{counted(visits.sum(), 'step')}: {cause}. Lower n_components, or refit from "
                "other starting values with n_init=10.",
                "dead_state",
                dead,
            )


def _reach(evidence: Evidence) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Which states can be reached, lie in a closed class, and follow a state that is in use."""
    sources, targets, values, n_states = evidence.rows
    adjacent = np.bincount(targets, evidence.visits[sources] >= _FEW_STEPS, n_states) > 0
    if np.count_nonzero(values > CLOSED) == n_states**2:  # every move is open
        return np.ones(n_states, bool), np.ones(n_states, bool), adjacent
    from scipy.sparse import csgraph, csr_array

    sources, targets = sources[values > CLOSED], targets[values > CLOSED]
    # Older versions of csgraph take 32-bit indices only.
    ends = sources.astype(np.int32), targets.astype(np.int32)
    graph = csr_array((np.ones(len(sources)), ends), (n_states, n_states))
    origins = np.flatnonzero(
        (np.asarray(evidence.model.startprob) > CLOSED) | (evidence.visits > 0.5)
    )
    reachable = np.isfinite(csgraph.dijkstra(graph, indices=origins, min_only=True))
    classes = csgraph.connected_components(graph, connection="strong")[1]
    left = classes[sources[classes[sources] != classes[targets]]]
    return reachable, ~np.isin(classes, left), adjacent


def check_dominant(evidence: Evidence, n_dead: int, states: Names) -> Iterator[Advice]:
    """A state with nearly all the data, unless it is an end state or one long stay."""
    occupancy = evidence.occupancy
    top = int(occupancy.argmax())
    if len(occupancy) == 1 or occupancy[top] < (0.97 if len(occupancy) == 2 else 0.95):
        return
    exits = evidence.departures[top] * evidence.rows.leaving()[top]
    if exits > _SURE or n_dead == len(occupancy) - 1:
        yield Advice(
            f"{sentence(states(top))} is dominant, with {percent(occupancy[top])} of the steps. "
            "Unless the rest are rare events that you want to catch, look for outliers or a "
            "skewed feature that needs a transform, and compare with fewer states by "
            "select_n_components.",
            "dominant_state",
            top,
        )
