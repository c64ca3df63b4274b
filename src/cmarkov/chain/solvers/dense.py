"""GTH elimination of a dense block. csrc/gth.h describes a front and its factor."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cmarkov._native import elimination
from cmarkov._native.elimination import (
    BLOCK,
    UNIT_MASS,
    Factor,
    Passage,
    blank_front,
    dense_shares,
    spread_mass,
)
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import Array, FloatArray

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
    if (failed := _feed(factor, len(front), lambda first: front[first : first + BLOCK])) >= 0:
        raise Trapped(failed)
    return factor


def _feed(factor: Factor, n_rows: int, block_at: Callable[[int], FloatArray]) -> int:
    """Pass every block of rows to the factor, and return the state that failed or -1.

    The number of threads does not change a bit.
    """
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
                return failed
    return -1


def stationary(matrix: FloatArray) -> FloatArray | None:
    """The stationary distribution, or None if some state may never reach the last.

    That shows as a zero pivot, so the usual case needs no search of the graph.
    """
    return dense_shares(matrix, None if len(matrix) < 2 * _STATES_PER_THREAD else _feed_front)


def _feed_front(factor: Factor, front: FloatArray) -> bool:
    return _feed(factor, len(front), lambda first: front[first : first + BLOCK]) < 0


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
    spread_mass(front, n - 1, mass)
    if keep != n - 1:
        mass[swap] = mass[swap[::-1]]
    return mass


def accumulate(weights: FloatArray, rewards: FloatArray) -> FloatArray:
    """The reward gathered from each state before reaching the last."""
    n, sides = rewards.shape
    front = blank_front(n, n + sides)
    front[:, :n], front[:, n : n + sides] = weights, rewards
    return eliminate(front, n - 1, sides).collect(None)


def leave(matrix: FloatArray, exits: Array, n_exits: int, last_only: bool = False) -> Any:
    """From each state, the mean time to reach an exit, and the chance of each exit.

    ``last_only`` asks for one vector: the time if there is one exit, or else the last one's chance.
    None if some state may never leave, which shows as a zero pivot, or if a time overflows.
    """
    feed = None if len(matrix) < 2 * _STATES_PER_THREAD else _feed_passage
    return elimination.leave(matrix, exits, n_exits, last_only, feed)


def _feed_passage(passage: Passage) -> bool:
    return _feed(passage.factor, passage.size, passage.block_at) < 0
