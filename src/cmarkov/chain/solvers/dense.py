"""GTH elimination of a dense block. csrc/gth.h describes a front and its factor."""

from collections.abc import Callable

import numpy as np

from cmarkov._native.elimination import (
    BLOCK,
    NO_EXIT,
    Factor,
    Passage,
    blank_front,
    jump_front,
    shares,
    spread_mass,
)
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import Array, BoolArray, FloatArray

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


def stationary(matrix: FloatArray) -> FloatArray | None:
    """The stationary distribution, or None if some state may never reach the last.

    That shows as a zero pivot, so the usual case needs no search of the graph.
    """
    front, totals = jump_front(matrix)
    try:
        mass = _mass(front, 2)
    except Trapped:
        return None
    return shares(mass, totals) if totals[-1] > 1e-300 else None


def _mass(front: FloatArray, sides: int) -> FloatArray:
    n = len(front)
    eliminate(front, n - 1, sides)
    mass = np.empty((n, 2))
    mass[-1, 0], mass[-1, 1] = UNIT_MASS
    spread_mass(front, n - 1, mass)
    return mass


def balance(weights: FloatArray, keep: int) -> FloatArray:
    """Stationary mass relative to the state ``keep``, as rows of (value, binary exponent)."""
    n = len(weights)
    front, swap = blank_front(n, n), [keep, n - 1]
    front[:, :n] = weights
    if keep != n - 1:
        front[swap] = front[swap[::-1]]
        front[:, swap] = front[:, swap[::-1]]
    mass = _mass(front, 0)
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
    """The mean time to leave ``inside``, or with ``goals`` the chance of leaving for one."""
    exits = np.zeros(inside.size, np.int32) if goals is None else goals.astype(np.int32)
    exits[inside] = NO_EXIT
    if (found := leave(matrix, exits, 1 if goals is None else 2)) is None:
        return None
    return found[0] if goals is None else found[1][:, 1].copy()


def leave(matrix: FloatArray, exits: Array, n_exits: int) -> tuple[FloatArray, FloatArray] | None:
    """From each state, the mean time to reach an exit, and the chance of each exit.

    None if some state may never leave, which shows as a zero pivot, or if a time overflows.
    """
    problem = Passage(matrix, exits, n_exits)
    factor = Factor(problem.size + 1, problem.sides, problem.size)
    try:
        _feed(factor, problem.size, problem.block_at)
    except Trapped:
        return None
    return problem.complete(factor.collect(None))
