"""GTH elimination of a dense block, arranged so that most of the work is matrix products."""

import numpy as np

from cmarkov._native import elimination
from cmarkov._typing import BoolArray, FloatArray

# The middle of the range that values keep, so that most states share the exponent 0.
UNIT_MASS = (2.0**128, 0.0)
# Up to this many states, the kernel's own products are quicker than those of BLAS.
_PANEL = 256


class Trapped(ValueError):
    """The chance of leaving a state for those not yet eliminated underflows."""

    def __init__(self, state: int) -> None:
        super().__init__(
            "some states are left with a probability below 1e-308, which is beyond the range of "
            "float64"
        )
        self.state = state


def _panels(count: int) -> list[tuple[int, int]]:
    size = _PANEL if count <= _PANEL else 96
    return [(first, min(first + size, count)) for first in range(0, count, size)]


def eliminate(front: FloatArray, count: int) -> None:
    """Eliminate the first ``count`` states in place, as laid out by cm_eliminate_panel.

    The block between the surviving states is left as it was.
    """
    for first, last in _panels(count):
        if first:
            front[first:last, first:] += front[first:last, :first] @ front[:first, first:]
            front[last:, first:last] += front[last:, :first] @ front[:first, first:last]
        failed = elimination.eliminate_panel(front, first, last)
        if failed >= 0:
            raise Trapped(failed)


def collect(rows: FloatArray, values: FloatArray) -> None:
    """Fill the first ``len(rows)`` rows of ``values`` from the others, given eliminated rows."""
    n, sides = values.shape
    rewards = rows[:, n : n + sides]
    for first, last in reversed(_panels(len(rows))):
        values[first:last] = rewards[first:last] + rows[first:last, last:n] @ values[last:]
        elimination.collect_panel(rows, first, last, values)


def balance(weights: FloatArray, keep: int) -> FloatArray:
    """Stationary mass relative to the state ``keep``, as rows of (value, binary exponent)."""
    n = len(weights)
    front, swap = weights.copy(), [keep, n - 1]
    if keep != n - 1:
        front[swap] = front[swap[::-1]]
        front[:, swap] = front[:, swap[::-1]]
    eliminate(front, n - 1)
    mass = np.empty((n, 2))
    mass[-1] = UNIT_MASS
    elimination.spread_mass(np.ascontiguousarray(front[:, :-1].T), mass)
    if keep != n - 1:
        mass[swap] = mass[swap[::-1]]
    return mass


def accumulate(weights: FloatArray, rewards: FloatArray) -> FloatArray:
    """The reward gathered from each state before reaching the last."""
    front = np.empty((len(weights), len(weights) + rewards.shape[1]))
    np.concatenate([weights, rewards], axis=1, out=front)
    return _solve_front(front, rewards.shape[1])


def passage(
    matrix: FloatArray, inside: BoolArray, goals: BoolArray | None = None
) -> FloatArray | None:
    """The mean time to leave ``inside``, or with ``goals`` the chance of leaving for one of them.

    None if some state may never leave. It shows as a zero pivot, so the usual case needs no
    search of the graph.
    """
    masks = inside.view("u1"), None if goals is None else goals.view("u1")
    front = elimination.passage_front(np.ascontiguousarray(matrix, np.float64), *masks)
    try:
        values = _solve_front(front, 1)[:-1, 0]
    except Trapped:
        return None
    return values if values.max(initial=0) < np.inf else None


def _solve_front(front: FloatArray, sides: int) -> FloatArray:
    n = len(front)
    values = np.zeros((n, sides))
    if n <= _PANEL:  # no products are needed, and their overhead would be most of the time
        if (failed := elimination.eliminate_panel(front, 0, n - 1)) >= 0:
            raise Trapped(failed)
        values[:-1] = front[:-1, n : n + sides]
        elimination.collect_panel(front, 0, n - 1, values)
        return values
    with np.errstate(all="ignore"):
        eliminate(front, n - 1)
        collect(front[:-1], values)
    return values
