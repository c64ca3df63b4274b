"""The check for states that the data do not tell apart."""

from collections.abc import Iterator

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.diagnostics.advice import Advice, Names, counted, sentence
from cmarkov.diagnostics.evidence import Evidence
from cmarkov.inference import densities, engine

# Distances of one observation, like those of means 0.4 and 1.7 standard deviations apart.
_ALIKE, _OVERLAPPING = 0.02, 0.3
_ALIKE_OVER_A_STAY = 0.25
_COMPARED_STATES, _COMPARED_ROWS, _LEAST_SUPPORT = 256, 4096, 5
_GROUPS_DESCRIBED = 3
# Trying a merger costs a forward pass, and proves little on few steps.
_MERGERS, _MERGER_STATES, _MERGER_STEPS = 2, 64, 200


def check_twins(
    evidence: Evidence, fitted: bool, states: Names, n_jobs: int | None
) -> Iterator[Advice]:
    """Copies of a state, or failing that in a fitted model, a state that EM has split in two."""
    compared, distances = _emission_distances(evidence, n_jobs)
    groups = _copies(evidence, compared, distances)
    for index, group in enumerate(groups[:_GROUPS_DESCRIBED]):
        others = groups[_GROUPS_DESCRIBED:] if index == _GROUPS_DESCRIBED - 1 else []
        more = f" The same goes for {counted(len(others), 'other group')}." if others else ""
        yield Advice(
            f"{sentence(states(group))} are twins: they emit nearly the same and lead to the same "
            f"places, so decoding cannot tell them apart.{more} Lower n_components, or refit from "
            "other starting values with n_init=10.",
            "twin_states",
            np.concatenate([group, *others]),
        )
    if fitted and not groups:
        for pair in _split_pairs(evidence, compared, distances, n_jobs):
            yield Advice(
                f"{sentence(states(pair))} are twins: their emissions overlap, and the data are "
                "about as likely if the two are one state that emits a mixture of both. Compare "
                "with fewer states by select_n_components, or refit with n_init=10.",
                "twin_states",
                pair,
            )


def _copies(evidence: Evidence, compared: IntArray, distances: FloatArray) -> list[IntArray]:
    """Groups that neither their emissions, over a whole stay, nor their successors tell apart."""
    stays = (evidence.visits / np.maximum(evidence.entries(), 1))[compared]
    alike = (distances < _ALIKE) & (distances * np.minimum.outer(stays, stays) < _ALIKE_OVER_A_STAY)
    if alike.sum() <= len(compared):
        return []
    merged = np.arange(len(evidence.visits))
    merged[compared] = compared[alike.argmax(axis=1)]
    return [
        group
        for leader in np.flatnonzero(np.bincount(merged) > 1)
        for group in _with_like_futures(evidence, np.flatnonzero(merged == leader), merged)
    ]


def _split_pairs(
    evidence: Evidence, compared: IntArray, distances: FloatArray, n_jobs: int | None
) -> Iterator[IntArray]:
    """Close pairs whose separate transitions are not worth their parameters, by BIC."""
    n_states, n_steps = len(evidence.visits), len(evidence.data)
    if n_states > _MERGER_STATES or n_steps < _MERGER_STEPS:
        return
    close = np.argwhere(np.triu(distances < _OVERLAPPING, 1))
    n_successors = evidence.rows.total()
    for pair in compared[close[np.argsort(distances[tuple(close.T)])[:_MERGERS]]]:
        model = _merged(evidence, pair)
        score = engine.score(model, evidence.data, evidence.lengths, n_jobs=n_jobs).sum()
        # A merger saves a row and a column, and BIC charges half a log for each entry.
        saved = max(n_successors[pair].min() - 1, 1)
        if evidence.log_likelihood - score < saved * np.log(evidence.visits[pair].sum()):
            yield pair


def _merged(evidence: Evidence, pair: IntArray) -> engine.Model:
    """The model in which the two states share one row, and are entered in a fixed proportion."""
    rows = evidence.rows
    shares = evidence.visits[pair] / evidence.visits[pair].sum()
    transmat = np.zeros((rows.n_states, rows.n_states))
    transmat[rows.sources, rows.targets] = rows.values
    transmat[pair] = shares @ transmat[pair]
    transmat[:, pair] = np.outer(transmat[:, pair].sum(axis=1), shares)
    startprob = np.array(evidence.model.startprob)
    startprob[pair] = startprob[pair].sum() * shares
    return evidence.model._replace(startprob=startprob, transmat=transmat)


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
    compared = np.sort(busiest[support[busiest] >= _LEAST_SUPPORT])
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
