"""The n most probable paths, and paths drawn from the posterior."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles, as_generator
from cmarkov._native import paths as native
from cmarkov._threads import map_chunks
from cmarkov._typing import ArrayLike, FloatArray, IntArray, Seed
from cmarkov.inference import engine
from cmarkov.inference.blocks import Sequences, Underflow
from cmarkov.inference.problem import Model

#: The most paths, and the most states in all of them together.
MAX_PATHS, MAX_PATH_ENTRIES = 2**24, 2**30
_DENSITIES_AT_ONCE = 2**16
_OPERATIONS_AT_ONCE = 2**26


class RankedPaths(NamedTuple):
    """The best paths, best first.

    Attributes:
        log_prob: (n, n_sequences) joint log probabilities of each sequence and path.
        states: (n, n_rows).

    There are fewer than n if no sequence has so many possible paths. A sequence with fewer than the
    others has -inf and -1 in their place.
    """

    log_prob: FloatArray
    states: IntArray


def moves_of(model: Model, in_logs: bool = False) -> native.Moves:
    """The moves of a checked model, whose transitions are an array or sparse."""
    transmat, end = model.transmat, model.endprob
    if not isinstance(transmat, np.ndarray):
        transmat = transmat.tocsc()
        transmat.sort_indices()
    end = None if end is None else as_doubles(end, "endprob")
    return native.Moves(transmat, end, model.startprob if in_logs else None)


def _over_groups(
    work: Callable[[tuple[int, int]], Any],
    sequences: Sequences,
    n_jobs: int | None,
    stop: list[bool],
) -> list[Any]:
    try:
        groups = sequences.groups()
        if len(groups) == 1:
            return [work(groups[0])]
        return list(map_chunks(work, groups, n_jobs, lambda: stop.append(True)))
    except ValueError as error:
        sequences.raise_located(error)


def _new_paths(n: int, sequences: Sequences) -> IntArray:
    size = max(len(sequences.X), len(sequences.bounds) - 1, MAX_PATH_ENTRIES // MAX_PATHS)
    most = MAX_PATH_ENTRIES // size or 1
    if not isinstance(n, (int, np.integer)) or not 1 <= n <= most:
        raise ValueError(f"n must be an integer from 1 to {most:,} for these data, not {n!r}")
    return np.zeros((n, len(sequences.X)), np.int64)


def n_best(
    model: Model, X: ArrayLike, lengths: ArrayLike | None, n: int, n_jobs: int | None = None
) -> RankedPaths:
    """The n most probable paths of each sequence."""
    sequences = Sequences(model, X, lengths)
    bounds, states = sequences.bounds, _new_paths(n, sequences)
    log_prob = np.empty((n, len(bounds) - 1))
    moves, most = moves_of(sequences.model, True), _DENSITIES_AT_ONCE // len(sequences.start)
    stop: list[bool] = []

    def rank(group: tuple[int, int]) -> int:
        first, last = group

        def evaluate(row: int, count: int) -> FloatArray:
            if last - first > 1:
                count = max(count, min(most, bounds[last] - row))
            return engine.log_densities(model.density, sequences.X[row : row + count], n_jobs=1)

        return moves.n_best(native.Densities(evaluate, stop), bounds, first, last, states, log_prob)

    found = max([1, *_over_groups(rank, sequences, n_jobs, stop)])
    if found < n:
        return RankedPaths(log_prob[:found].copy(), states[:found].copy())
    return RankedPaths(log_prob, states)


def sample_paths(
    model: Model,
    X: ArrayLike,
    lengths: ArrayLike | None,
    n: int,
    random_state: Seed,
    n_jobs: int | None = None,
) -> IntArray:
    """(n, n_rows) states drawn from the posterior over paths."""
    sequences = Sequences(model, X, lengths)
    bounds, states = sequences.bounds, _new_paths(n, sequences)
    moves = moves_of(sequences.model)
    seed = int(as_generator(random_state).random() * 2**53)
    n_states = len(sequences.start)
    step = _OPERATIONS_AT_ONCE // (32 * n + min(n, n_states) * n_states) or 1
    stop: list[bool] = []

    def attempt(first: int, last: int, as_beliefs: bool) -> Collection[int]:
        """Which sequences of the group are still to be drawn, counted from its first."""
        part = bounds[first : last + 1]
        lost: set[int] = set()
        try:
            for begin, rows in sequences.backwards(first, last, as_beliefs):
                for at in reversed(range(0, len(rows), step)):
                    if stop or len(lost) == last - first:
                        return lost
                    some = rows[at : at + step]
                    lost.update(moves.sample(some, begin + at, as_beliefs, part, seed, states))
        except Underflow:
            return range(last - first)
        return lost

    def draw(group: tuple[int, int]) -> None:
        for place in attempt(*group, False):
            sequence = group[0] + place
            if not stop and attempt(sequence, sequence + 1, True):
                raise ValueError(f"sequence {sequence} is impossible under the model")

    _over_groups(draw, sequences, n_jobs, stop)
    return states
