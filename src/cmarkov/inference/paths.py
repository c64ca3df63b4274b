"""The n most probable paths, and paths drawn from the posterior."""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles, as_generator
from cmarkov._native import paths as native
from cmarkov._threads import map_chunks
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Seed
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


def predecessors(transmat: Any, endprob: ArrayLike | None, in_logs: bool = False) -> native.Moves:
    """A checked array or sparse matrix by columns, with the end as one more column."""
    n = transmat.shape[-1]
    if not isinstance(transmat, np.ndarray):
        columns = transmat.tocsc()
        columns.sort_indices()
        starts, sources, inner = columns.indptr, columns.indices, columns.data[None]
    else:
        used = transmat != 0 if transmat.ndim == 2 else np.ones((n, n), bool)
        targets, sources = used.T.nonzero()
        starts = targets.searchsorted(np.arange(n + 1))
        inner = transmat.reshape(-1, n, n)[:, sources, targets]
    # The last row of the data may have no matrix, but it needs the end.
    values = np.zeros((len(inner) + (transmat.ndim == 3), len(sources) + n))
    values[: len(inner), :-n] = inner
    values[:, -n:] = 1 if endprob is None else as_doubles(endprob, "endprob")
    return native.Moves(
        np.concatenate([starts, [len(sources) + n]], dtype=np.int64),
        np.concatenate([sources, np.arange(n)], dtype=np.int64),
        _logs(values, values) if in_logs else values,
    )


def _logs(values: FloatArray, out: FloatArray | None = None) -> FloatArray:
    with np.errstate(divide="ignore", invalid="ignore"):  # unused matrices may hold anything
        return np.log(values, out=out)


def _new_paths(n: int, sequences: Sequences) -> IntArray:
    size = max(len(sequences.X), len(sequences.bounds) - 1, 1)
    most = max(min(MAX_PATHS, MAX_PATH_ENTRIES // size), 1)
    if not isinstance(n, int | np.integer) or not 1 <= n <= most:
        raise ValueError(f"n must be an integer from 1 to {most:,} for these data, not {n!r}")
    return np.zeros((n, len(sequences.X)), np.int64)


def _padded_logs(transmat: Any) -> FloatArray | None:
    """The matrix in the form that is vectorised, if that beats skipping its zeros."""
    n = transmat.shape[-1]
    dense = isinstance(transmat, np.ndarray) and transmat.ndim == 2
    if not dense or 8 * np.count_nonzero(transmat) < n * n:
        return None
    padded = np.full((n, n + -n % native.PADDING), -np.inf)
    _logs(transmat, padded[:, :n])
    return padded


def n_best(
    model: Model, X: ArrayLike, lengths: ArrayLike | None, n: int, n_jobs: int | None = None
) -> RankedPaths:
    """The n most probable paths of each sequence."""
    sequences = Sequences(model, X, lengths)
    bounds, states = sequences.bounds, _new_paths(n, sequences)
    log_prob = np.empty((n, len(bounds) - 1))
    moves = predecessors(sequences.transmat, model.endprob, in_logs=True)
    start, matrix = _logs(sequences.start), _padded_logs(sequences.transmat)
    stop: list[bool] = []

    def rank(group: tuple[int, int]) -> None:
        first, last = group

        def evaluate(row: int, count: int) -> FloatArray:
            if last - first > 1:
                count = max(count, min(_DENSITIES_AT_ONCE // len(start), bounds[last] - row))
            return engine.log_densities(model.density, sequences.X[row : row + count], n_jobs=1)

        densities, part = native.Densities(evaluate, stop), bounds[first : last + 1]
        moves.n_best(start, matrix, densities, part, states, log_prob[:, first:last])

    with sequences.locating_errors():
        list(map_chunks(rank, sequences.groups(), n_jobs, lambda: stop.append(True)))
    found = max(int((log_prob > -np.inf).any(axis=1).sum()), 1)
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
    moves = predecessors(sequences.transmat, model.endprob)
    seed = int(as_generator(random_state).random() * 2**53)
    n_states = len(sequences.start)
    step = max(_OPERATIONS_AT_ONCE // (32 * n + min(n, n_states) * n_states), 1)
    stop: list[bool] = []

    def attempt(first: int, last: int, as_beliefs: bool) -> Array:
        """Which sequences of the group are still to be drawn."""
        part, lost = bounds[first : last + 1], np.zeros(last - first, np.uint8)
        try:
            for begin, rows in sequences.backwards(first, last, as_beliefs):
                for at in reversed(range(0, len(rows), step)):
                    if stop or lost.all():
                        return lost
                    some = rows[at : at + step]
                    lost |= moves.sample(some, begin + at, as_beliefs, part, seed, states)
        except Underflow:
            lost[:] = True
        return lost

    def draw(group: tuple[int, int]) -> None:
        for sequence in (group[0] + attempt(*group, False).nonzero()[0]).tolist():
            if not stop and attempt(sequence, sequence + 1, True).any():
                raise ValueError(f"sequence {sequence} is impossible under the model")

    with sequences.locating_errors():
        list(map_chunks(draw, sequences.groups(), n_jobs, lambda: stop.append(True)))
    return states
