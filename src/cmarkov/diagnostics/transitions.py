"""Checks of the rows of the transition matrix: rigid and chaotic ones."""

from collections.abc import Iterator

import numpy as np

from cmarkov._typing import IntArray
from cmarkov.diagnostics.advice import Advice, Names, percent, sentence
from cmarkov.diagnostics.evidence import Evidence
from cmarkov.diagnostics.states import CLOSED

# A row with fewer steps behind it is not judged.
_ENOUGH_STEPS = 50
_MANY_ENDINGS = 5


def check_rigid(evidence: Evidence, states: Names) -> Iterator[Advice]:
    """Rows that allow a choice and make none. Zeros are design, and long stays are regimes."""
    rows = evidence.rows
    judged = (evidence.departures >= _ENOUGH_STEPS) & (rows.total() > 1)
    forced = np.flatnonzero(
        (rows.values >= 0.99) & (rows.sources != rows.targets) & judged[rows.sources]
    )
    if len(forced):
        first, others = forced[0], rows.sources[forced[1:]]
        more = f" The same kind of row belongs to {states(others)}." if len(others) else ""
        yield Advice(
            f"{sentence(states(rows.sources[first]))} has a rigid row: it moves on to "
            f"{states(rows.targets[first])} {percent(rows.values[first])} of the time.{more} If "
            "that is a rule of the process, set the row's other entries to 0. If not, new data "
            "that break it will score very badly: refit with transmat_prior=2.",
            "rigid_row",
            rows.sources[forced],
        )
    leaving = rows.leaving()
    closed = (leaving < CLOSED) & (leaving * evidence.departures < 0.01)
    # A state in which many sequences have ended has shown itself to be an end state.
    traps = np.flatnonzero(
        judged & closed & (evidence.visits - evidence.departures < _MANY_ENDINGS)
    )
    if len(traps):
        yield Advice(
            f"{_with_rows(states, traps, 'rigid')}: the chance of ever leaving is at most "
            f"{leaving[traps].max():.0e} a step. For an end state, set the row's other entries "
            "to 0. If the data merely stop there, refit with transmat_prior=2 so that the model "
            "can move on.",
            "rigid_row",
            traps,
        )


def check_chaotic(evidence: Evidence, states: Names) -> Iterator[Advice]:
    """Rows that say nothing about the next state. An even choice among a few is design."""
    rows = evidence.rows
    n_states = rows.n_states
    judged = (evidence.departures >= _ENOUGH_STEPS) & (rows.total() == n_states)
    if n_states == 1 or not judged.any():
        return
    if judged.all():
        matrix = rows.values.reshape(n_states, n_states)
        if np.abs(matrix - evidence.occupancy @ matrix).sum(axis=1).max() / 2 < 0.05:
            yield Advice(
                "Every row of transmat_ is chaotic: they are all nearly the same, so a state says "
                "nothing about the next and the model is a plain mixture. Check that the rows of "
                "X are in time order; if they are, a mixture model will do.",
                "chaotic_row",
                np.arange(n_states),
            )
            return
    # Of two states, one may well be left half the time.
    chaotic = np.flatnonzero(judged & (np.exp2(rows.entropy()) > 0.99 * n_states) & (n_states > 2))
    if len(chaotic):
        yield Advice(
            f"{_with_rows(states, chaotic, 'chaotic')}: all {n_states:,} states are about equally "
            "likely to follow. Such a state often collects unrelated observations, or has not "
            "moved from its starting values. Fit for longer, lower transmat_prior if you set it, "
            "or try another n_components.",
            "chaotic_row",
            chaotic,
        )


def _with_rows(states: Names, indices: IntArray, quality: str) -> str:
    rows = f"has a {quality} row" if len(indices) == 1 else f"have {quality} rows"
    return f"{sentence(states(indices))} {rows}"
