"""Long-run and first-passage quantities, from the off-diagonal entries of a matrix alone.

A transition matrix P and a generator Q give the same equations once the diagonal is ignored, so
these functions take either, dense or sparse, already validated. Times are in steps for P and in
the unit of the rates for Q. States are given by position.
"""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.elimination import NO_EXIT, number_exits
from cmarkov._native.graph import number_sinks
from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.graph import (
    Classes,
    Matrix,
    communicating_classes,
    edges_of,
    off_diagonal,
    reachable,
)
from cmarkov.chain.limits import check_result_size
from cmarkov.chain.solvers import banded, dense, mixing
from cmarkov.chain.solvers.routes import Overflow, accumulate, as_filled, balance

__all__ = [
    "absorption",
    "absorption_in_sinks",
    "hitting_probabilities",
    "hitting_times",
    "stationary_distribution",
    "stationary_distributions",
]

Chosen: TypeAlias = int | BoolArray  # one position, or a mask


def stationary_distribution(matrix: Matrix, labels: Sequence[Hashable] | None = None) -> FloatArray:
    """The stationary distribution. If it is not unique, ValueError names two of ``labels``."""
    found = None if isinstance(matrix, np.ndarray) else banded.stationary(matrix)
    if found is None and (filled := as_filled(matrix)) is not None:
        found = dense.stationary(filled)
    if found is not None:
        return found
    weights = off_diagonal(matrix)
    classes = communicating_classes(weights)
    if classes.closed.size == 1 and matrix.shape[0] > 1:
        return balance(weights)
    closed = np.flatnonzero(classes.closed)
    if closed.size > 1:
        names = range(matrix.shape[0]) if labels is None else labels
        one, other = (names[int(np.argmax(classes.of_state == number))] for number in closed[:2])
        raise ValueError(
            f"the stationary distribution is not unique: there are {closed.size:,} closed "
            f"classes, and states {one!r} and {other!r} never reach each other"
        )
    result = np.zeros(matrix.shape[0])
    members = np.flatnonzero(classes.of_state == closed[0])
    result[members] = 1 if members.size == 1 else balance(_restrict(weights, members))
    return result


def stationary_distributions(matrix: Matrix) -> Matrix:
    """One stationary distribution a row, for each closed class; sparse if the matrix is."""
    groups = communicating_classes(matrix).members(closed_only=True)
    sizes = np.array([members.size for members in groups])
    rows, columns = np.repeat(np.arange(sizes.size), sizes), np.concatenate(groups)
    # With the classes side by side, cutting one out costs only its own size.
    blocks = matrix.tocsr() if is_sparse(matrix) else matrix
    blocks = blocks[columns][:, columns]
    values, shape = np.ones(columns.size), (sizes.size, matrix.shape[0])
    for end, size in zip(np.cumsum(sizes)[sizes > 1], sizes[sizes > 1], strict=True):
        own = slice(end - size, end)
        block = blocks[own, own]
        values[own] = balance(
            off_diagonal(block.toarray() if is_sparse(block) and size < 64 else block)
        )
    if is_sparse(matrix):
        from scipy.sparse import csr_array

        return csr_array((values, (rows, columns)), shape=shape)
    result = np.zeros(shape)
    result[rows, columns] = values
    return result


def hitting_times(matrix: Matrix, targets: Chosen) -> FloatArray:
    """The mean time from each state to a target: 0 on one, inf if it may never be reached."""
    exits = number_exits(matrix.shape[0], targets, None)
    if (found := _leave(matrix, exits, 1, True)) is not None:
        return np.asarray(found)
    targets = exits != NO_EXIT
    times, weights = np.zeros(targets.size), off_diagonal(matrix)
    if not targets.any() or communicating_classes(weights).closed.size > 1:
        edges = edges_of(weights)
        edges.data[np.repeat(targets, np.diff(edges.indptr))] = 0.0
        edges.eliminate_zeros()
        backward = edges.T.tocsr()
        lost = ~reachable(backward, targets)
        if lost.any():
            times[reachable(backward, lost)] = np.inf
    inside = ~targets & (times == 0)
    times[inside] = _until_exit(weights, inside, np.ones((np.count_nonzero(inside), 1)))[:, 0]
    return times


def hitting_probabilities(matrix: Matrix, targets: Chosen, avoid: Chosen) -> FloatArray:
    """The probability, from each state, of reaching a target before any state in ``avoid``."""
    exits = number_exits(matrix.shape[0], avoid, targets)
    if (found := _leave(matrix, exits, 2, True)) is not None:
        return np.asarray(found)
    inside, targets, weights = exits == NO_EXIT, exits == 1, off_diagonal(matrix)
    if not _all_step_into(weights, targets):
        edges = edges_of(weights)
        edges.data[np.repeat(~inside, np.diff(edges.indptr))] = 0.0
        edges.eliminate_zeros()
        backward = edges.T.tocsr()
        hopeful = reachable(backward, targets)
        targets = ~reachable(backward, ~hopeful)
        inside = hopeful & ~targets
    result = targets.astype(np.float64)
    try:
        result[inside] = _until_exit(weights, inside, (weights @ result)[inside, None], True)[:, 0]
    except (dense.Trapped, Overflow):
        exits = number_exits(inside.size, ~inside, targets)
        result[inside] = banded.chances_without_underflow(weights, exits)
    return np.minimum(result, 1.0)


def absorption_in_sinks(matrix: Matrix) -> tuple[FloatArray, FloatArray, list[int]] | None:
    """As `absorption`, with the absorbing states, if the matrix is dense and all states reach one.

    Elimination shows whether they do, so this usual case needs no search of the graph.
    """
    if not isinstance(matrix, np.ndarray) or (filled := as_filled(matrix)) is None:
        return None
    exits, sinks = number_sinks(filled)
    found = dense.leave(filled, exits, len(sinks)) if sinks else None
    return (found[0], found[1], sinks) if found else None


def absorption(matrix: Matrix, classes: Classes) -> tuple[FloatArray, FloatArray]:
    """From each state, the mean time to a closed class, and the chance of ending in each."""
    n, count = matrix.shape[0], int(np.count_nonzero(classes.closed))
    check_result_size((n, count), "the probabilities of ending in each closed class")
    numbers = np.full(classes.closed.size, NO_EXIT, np.int32)
    numbers[classes.closed] = np.arange(count)
    exits = numbers.take(classes.of_state)
    if found := _leave(matrix, exits, count, False):
        return found[0], found[1]
    transient, times, chances = exits == NO_EXIT, np.zeros(n), np.zeros((n, count))
    chances[~transient, exits[~transient]] = 1.0
    weights = off_diagonal(matrix)
    direct = weights[np.flatnonzero(transient)] @ chances[:, : count * (count > 1)]
    values = _until_exit(weights, transient, np.c_[np.ones(len(direct)), direct])
    times[transient] = values[:, 0]
    chances[transient] = np.minimum(values[:, 1:], 1.0) if count > 1 else 1.0
    return times, chances


def _leave(matrix: Matrix, exits: Array, n_exits: int, last_only: bool) -> Any:
    """As ``dense.leave``; None too if the matrix is neither filled nor banded."""
    is_dense = isinstance(matrix, np.ndarray)
    if not is_dense and (found := banded.leave(matrix, exits, n_exits, last_only)) is not None:
        return found
    if (filled := as_filled(matrix)) is None:
        return None
    if last_only and len(filled) > mixing.MIN_STATES:
        found = mixing.passage(filled, exits == NO_EXIT, exits == 1 if n_exits > 1 else None)
        if found is not None:
            return found
    return dense.leave(filled, exits, n_exits, last_only)


def _all_step_into(weights: Matrix, targets: BoolArray) -> bool:
    return bool(((weights @ targets.astype(np.float64) > 0) | targets).all())


def _restrict(matrix: Matrix, members: IntArray) -> Matrix:
    if members.size == matrix.shape[0]:
        return matrix
    if is_sparse(matrix):
        return matrix.tocsr()[members][:, members]
    return matrix[members].take(members, axis=1)


def _until_exit(
    weights: Matrix, inside: BoolArray, rewards: FloatArray, guard: bool = False
) -> FloatArray:
    """The reward gathered before leaving ``inside``, which every state there surely does."""
    return accumulate(_join_outside(weights, inside), rewards, guard) if len(rewards) else rewards


def _join_outside(weights: Matrix, inside: BoolArray) -> Matrix:
    """The edges out of the states inside, with all other states as one last."""
    n = np.count_nonzero(inside)
    if not is_sparse(weights):
        joined, rows = np.zeros((n + 1, n + 1)), weights[inside]
        joined[:n, :n], joined[:n, n] = rows[:, inside], rows[:, ~inside].sum(axis=1)
        return joined
    from scipy.sparse import csr_array

    places = np.full(inside.size, n, weights.indices.dtype)
    places[inside] = np.arange(n)
    degrees = np.diff(weights.indptr)
    kept, bounds = inside.repeat(degrees), np.zeros(n + 2, weights.indptr.dtype)
    bounds[1:-1] = degrees[inside].cumsum()
    bounds[-1] = bounds[-2]
    parts = weights.data[kept], places.take(weights.indices[kept]), bounds
    edges = csr_array(parts, shape=(n + 1, n + 1))
    edges.sum_duplicates()
    return edges
