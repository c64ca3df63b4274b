"""Where a chain ends up from a given start, and the time it spends on the way."""

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._typing import Array, BoolArray, FloatArray
from cmarkov.chain.graph import Matrix, communicating_classes, off_diagonal
from cmarkov.chain.solvers import stationary_distribution, stationary_distributions


def limit_distribution(generator: Matrix, start: FloatArray) -> FloatArray:
    """The distribution as time goes to infinity."""
    classes = communicating_classes(generator)
    closed = classes.closed[classes.of_state]
    shares: Array = np.ones(1)
    if np.count_nonzero(classes.closed) > 1:
        arrivals = start + _time_before(generator, start, closed) @ generator
        shares = np.bincount(classes.of_state, arrivals)[classes.closed]
    limit: FloatArray = (shares / shares.sum()) @ stationary_distributions(generator)
    return limit


def total_occupancy(generator: Matrix, start: FloatArray) -> FloatArray:
    """The expected time ever spent in each state: inf in the closed classes that are reached."""
    classes = communicating_classes(generator)
    closed = classes.closed[classes.of_state]
    times = _time_before(generator, start, closed)
    reached = np.bincount(classes.of_state, start + times @ generator > 0) > 0
    times[closed & reached[classes.of_state]] = np.inf
    return times


def _time_before(generator: Matrix, start: FloatArray, closed: BoolArray) -> FloatArray:
    """The expected time in each state before a closed one is entered.

    Merge the closed states into one, and let it restart the chain at the rates ``start``. The
    times are then stationary probabilities relative to that state's: one solve, however many
    closed classes there are.
    """
    times = np.zeros(len(start))
    inside = np.flatnonzero(~closed)
    if not start[inside].any():
        return times
    rows = off_diagonal(generator)[inside]
    exits = rows @ closed.astype(np.float64)
    if is_sparse(rows):
        from scipy.sparse import bmat, csr_array

        column, row = csr_array(exits[:, None]), csr_array(start[None, inside])
        restarting: Matrix = csr_array(bmat([[rows[:, inside], column], [row, None]]))
    else:
        restarting = np.block([[rows[:, inside], exits[:, None]], [start[inside], 0.0]])
    shares = stationary_distribution(restarting)
    times[inside] = shares[:-1] / shares[-1]
    return times
