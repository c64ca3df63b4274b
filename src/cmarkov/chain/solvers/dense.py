"""GTH elimination of a dense block. csrc/gth.h describes a front and its factor."""

from collections.abc import Callable

import numpy as np

from cmarkov._native.elimination import BLOCK, Factor, Passage, blank_front, spread_mass
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import BoolArray, FloatArray

# The middle of the range that values keep, so that most states share the exponent 0.
UNIT_MASS = (2.0**128, 0.0)
# A thread is worth starting for each so many states.
_STATES_PER_THREAD = 600


class Trapped(ValueError):
    """The chance of leaving a state for those not yet eliminated underflows."""

    def __init__(self, state: int) -> None:
        super().__init__(
            "some states are left with a probability below 1e-308, which is beyond the range of "
            "float64"
        )
        self.state = state


def eliminate(front: FloatArray, count: int, sides: int = 0) -> Factor:
    """Eliminate the first ``count`` states of a `blank_front`, in place.

    Their columns are left with pivots on the diagonal and incoming weights below it, and the other
    rows with the weights and rewards of the states that remain.
    """
    factor = Factor(len(front), sides, count)
    _feed(factor, len(front), lambda first: front[first : first + BLOCK])
    return factor


def _feed(factor: Factor, n_rows: int, block_at: Callable[[int], FloatArray]) -> None:
    """Pass every block of rows to the factor. The number of threads does not change a bit."""
    threads = n_rows // _STATES_PER_THREAD
    threads = min(threads, thread_count(None)) if threads > 1 else 1
    for start in range(0, n_rows, threads * BLOCK):
        if threads == 1:
            blocks, since = [block_at(start)], 0
        else:
            firsts, since = range(start, n_rows, BLOCK)[:threads], start
            blocks = [*map_chunks(lambda first: factor.reroute(block_at(first)), firsts, threads)]
        for rows in blocks:
            if (failed := factor.eliminate(rows, since)) >= 0:
                raise Trapped(failed)


def balance(weights: FloatArray, keep: int) -> FloatArray:
    """Stationary mass relative to the state ``keep``, as rows of (value, binary exponent)."""
    n = len(weights)
    front, swap = blank_front(n, n), [keep, n - 1]
    front[:, :n] = weights
    if keep != n - 1:
        front[swap] = front[swap[::-1]]
        front[:, swap] = front[:, swap[::-1]]
    eliminate(front, n - 1)
    mass = np.empty((n, 2))
    mass[-1] = UNIT_MASS
    spread_mass(np.ascontiguousarray(front[:, : n - 1].T), mass)
    if keep != n - 1:
        mass[swap] = mass[swap[::-1]]
    return mass


def accumulate(weights: FloatArray, rewards: FloatArray) -> FloatArray:
    """The reward gathered from each state before reaching the last."""
    n, sides = rewards.shape
    front = blank_front(n, n + sides)
    front[:, :n], front[:, n : n + sides] = weights, rewards
    return eliminate(front, n - 1, sides).collect(None)


def passage(
    matrix: FloatArray, inside: BoolArray, goals: BoolArray | None = None
) -> FloatArray | None:
    """The mean time to leave ``inside``, or with ``goals`` the chance of leaving for one of them.

    None if some state may never leave. It shows as a zero pivot, so the usual case needs no
    search of the graph.
    """
    problem = Passage(np.ascontiguousarray(matrix, np.float64), inside, goals)
    factor = Factor(problem.size + 1, 1, problem.size)
    try:
        _feed(factor, problem.size, problem.block_at)
    except Trapped:
        return None
    values = factor.collect(None)[:-1, 0]
    return values if values.max(initial=0) < np.inf else None
