"""Where a chain ends up from a given start, and the time it spends on the way."""

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native import tiny
from cmarkov._typing import BoolArray, FloatArray
from cmarkov.chain.graph import Matrix, communicating_classes
from cmarkov.chain.solvers import stationary_distribution, stationary_distributions


def limit_distribution(generator: Matrix, start: FloatArray) -> FloatArray:
    """The distribution as time goes to infinity."""
    classes = communicating_classes(generator)
    if np.count_nonzero(classes.closed) == 1:
        return stationary_distribution(generator)
    closed = classes.closed[classes.of_state]
    arrivals = start + _time_before(generator, start, closed) @ generator
    shares = np.bincount(classes.of_state, arrivals)[classes.closed]
    limit: FloatArray = (shares / shares.sum()) @ stationary_distributions(generator)
    return limit


def total_occupancy(generator: Matrix, start: FloatArray) -> FloatArray:
    """The expected time ever spent in each state: inf in the closed classes that are reached."""
    if (found := tiny.total_occupancy(generator, start)) is not None:
        return found
    classes = communicating_classes(generator)
    closed = classes.closed[classes.of_state]
    times = _time_before(generator, start, closed)
    if np.count_nonzero(classes.closed) > 1:
        reached = np.bincount(classes.of_state, start + times @ generator > 0) > 0
        closed &= reached[classes.of_state]
    times[closed] = np.inf
    return times


def _time_before(generator: Matrix, start: FloatArray, closed: BoolArray) -> FloatArray:
    """The expected time in each state before a closed one is entered.

    Merge the closed states into one, and let it restart the chain at the rates ``start``. The
    times are then stationary probabilities relative to that state's: one solve, however many
    closed classes there are.
    """
    times = np.zeros(len(start))
    inside = (~closed).nonzero()[0]
    if not np.count_nonzero(start[inside]):
        return times
    # The solver ignores the diagonal.
    rows = generator[inside]
    exits = rows.dot(closed.astype(np.float64))
    if is_sparse(rows):
        from scipy.sparse import bmat, csr_array

        column, row = csr_array(exits[:, None]), csr_array(start[None, inside])
        restarting: Matrix = csr_array(bmat([[rows[:, inside], column], [row, None]]))
    else:
        restarting = np.zeros((len(inside) + 1,) * 2)
        restarting[:-1, :-1] = rows.take(inside, axis=1)
        restarting[:-1, -1], restarting[-1, :-1] = exits, start[inside]
    shares = stationary_distribution(restarting)
    times[inside] = shares[:-1] / shares[-1]
    return times
