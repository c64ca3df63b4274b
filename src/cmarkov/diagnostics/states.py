"""Checks of how the states are used: dead, dominant and twin states."""

from collections.abc import Iterator

import numpy as np

from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.diagnostics.advice import Advice, Names, counted, percent, sentence
from cmarkov.diagnostics.evidence import Evidence
from cmarkov.inference import densities, engine

#: A probability below this is a transition that fitting has closed.
CLOSED = 1e-6
# What is expected this often does not fail to happen by chance.
_SURE = 12
# Fewer steps than this cannot support a state's parameters.
_FEW_STEPS = 5
# Bhattacharyya distances: of one observation (0.4 standard deviations), and of a whole stay.
_ALIKE, _ALIKE_OVER_A_STAY = 0.02, 0.25
_COMPARED_STATES, _COMPARED_ROWS, _TWIN_GROUPS = 256, 4096, 3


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
    from scipy.sparse import csgraph, csr_array

    sources, targets, values, n_states = evidence.rows
    adjacent = np.bincount(targets, evidence.visits[sources] >= _FEW_STEPS, n_states) > 0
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


def check_dominant(evidence: Evidence, dead: BoolArray, states: Names) -> Iterator[Advice]:
    """A state with nearly all the data, unless it is an end state or one long stay."""
    occupancy = evidence.occupancy
    top = int(occupancy.argmax())
    if len(occupancy) == 1 or occupancy[top] < (0.97 if len(occupancy) == 2 else 0.95):
        return
    exits = evidence.departures[top] * evidence.rows.leaving()[top]
    if exits > _SURE or dead.sum() == len(dead) - 1:
        yield Advice(
            f"{sentence(states(top))} is dominant, with {percent(occupancy[top])} of the steps. "
            "Unless the rest are rare events that you want to catch, look for outliers or a "
            "skewed feature that needs a transform, and compare with fewer states by "
            "select_n_components.",
            "dominant_state",
            top,
        )


def check_twins(evidence: Evidence, states: Names, n_jobs: int | None) -> Iterator[Advice]:
    """States that neither their emissions, over a whole stay, nor their successors tell apart."""
    compared, distances = _emission_distances(evidence, n_jobs)
    stays = (evidence.visits / np.maximum(evidence.entries(), 1))[compared]
    alike = (distances < _ALIKE) & (distances * np.minimum.outer(stays, stays) < _ALIKE_OVER_A_STAY)
    merged = np.arange(len(evidence.visits))
    if alike.sum() <= len(compared):
        return
    merged[compared] = compared[alike.argmax(axis=1)]
    groups = [
        group
        for leader in np.flatnonzero(np.bincount(merged) > 1)
        for group in _with_like_futures(evidence, np.flatnonzero(merged == leader), merged)
    ]
    for index, group in enumerate(groups[:_TWIN_GROUPS]):
        others = groups[_TWIN_GROUPS:] if index == _TWIN_GROUPS - 1 else []
        more = f" The same goes for {counted(len(others), 'other group')}." if others else ""
        yield Advice(
            f"{sentence(states(group))} are twins: they emit nearly the same and lead to the same "
            f"places, so decoding cannot tell them apart.{more} Lower n_components, or refit from "
            "other starting values with n_init=10.",
            "twin_states",
            np.concatenate([group, *others]),
        )


def _emission_distances(evidence: Evidence, n_jobs: int | None) -> tuple[IntArray, FloatArray]:
    """The busiest states, and 1 minus the Bhattacharyya coefficient of each pair.

    The integrals are estimated with the data as an importance sample, which suits any family.
    """
    occupancy, density = evidence.occupancy, evidence.model.density
    rows = evidence.sample(max(64, min(_COMPARED_ROWS, 2**21 // len(occupancy))))
    if density.family != densities.GIVEN:
        rows = engine.log_densities(density, rows, n_jobs=n_jobs)
    with np.errstate(divide="ignore", under="ignore"):
        logs = np.add(rows.T, np.log(occupancy)[:, None], order="C")
        # A row that is missing, or a multinomial one of no trials, has density 1 in every state.
        logs = logs.compress(np.abs(rows) @ np.ones(len(occupancy)) > 1e-12, axis=1)
        shares = np.exp(np.maximum(logs - logs.max(axis=0), -60), dtype=np.float32)
    shares /= shares.sum(axis=0)
    support = shares.sum(axis=1)
    busiest = np.argsort(-support, kind="stable")[:_COMPARED_STATES]
    compared = np.sort(busiest[support[busiest] >= _FEW_STEPS])
    roots = np.sqrt(shares[compared] / support[compared, None])
    distances = 1 - (roots @ roots.T).astype(np.float64)
    # Single precision leaves an error of this size, which a long stay would magnify.
    return compared, np.maximum(distances - 1e-5, 0.0)


def _with_like_futures(evidence: Evidence, members: IntArray, merged: IntArray) -> list[IntArray]:
    """The groups of members whose rows agree once look-alike states are merged.

    Shared emissions with other successors are a design: a repeated sound, or a stay in phases.
    """
    groups: dict[bytes, list[tuple[Array, list[int]]]] = {}
    for state in members.tolist():
        targets, values = evidence.rows.row(state)
        allowed, position = np.unique(merged[targets], return_inverse=True)
        future = np.bincount(position, values)
        candidates = groups.setdefault(allowed.tobytes(), [])
        for other, group in candidates:
            if np.abs(future - other).sum() / 2 < 0.5:
                group.append(state)
                break
        else:
            candidates.append((future, [state]))
    return [np.array(group) for same in groups.values() for _, group in same if len(group) > 1]
