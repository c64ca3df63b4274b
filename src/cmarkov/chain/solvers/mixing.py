"""First passage in a large dense chain that mixes quickly, in quadratic time.

The answer x solves A x = b. If some z > 0 has A z ≥ 1, then A has a non-negative inverse, and the
error of x is at most z times its largest residual. The mean passage times are such a z.
"""

import numpy as np

from cmarkov._typing import BoolArray, FloatArray

MIN_STATES = 700
TOLERANCE = 1e-11
_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Elimination costs about as much as one iteration for every so many states.
_STATES_PER_ITERATION = 35
_MAX_ITERATIONS = 120
_SAMPLE = 16


def passage(
    matrix: FloatArray, inside: BoolArray, goals: BoolArray | None = None
) -> FloatArray | None:
    """The mean time to leave ``inside``, or with ``goals`` the chance of leaving for one.

    None as soon as the tolerance looks out of reach.
    """
    # Chances take two solves, which have to share the time.
    states = int(np.count_nonzero(inside)) // (1 if goals is None else 2)
    if states < MIN_STATES:
        return None
    with np.errstate(all="ignore"):
        if not _looks_quick(matrix, inside):
            return None
        system = _System(matrix, inside, min(states // _STATES_PER_ITERATION, _MAX_ITERATIONS))
        times = system.solve(np.ones(system.size), 12 if goals is None else 3)
        if times is None or not times.min() > 0:
            return None
        slack = system.largest_residual(times, 1.0)
        if goals is None:
            return _placed(times, inside, np.zeros(inside.size)) if slack <= TOLERANCE else None
        if not (slack < 1 and system.rounding * times.max() < TOLERANCE):
            return None
        direct = (matrix @ goals.astype(np.float64))[inside]
        chances = system.solve(direct, 13.5)
        if chances is None:
            return None
        error = system.largest_residual(chances, direct) * times / (1 - slack)
        is_proven = (error <= TOLERANCE * chances).all()
        return (
            _placed(np.minimum(chances, 1.0), inside, goals.astype(np.float64))
            if is_proven
            else None
        )


def _placed(values: FloatArray, inside: BoolArray, result: FloatArray) -> FloatArray:
    result[inside] = values
    return result


def _looks_quick(matrix: FloatArray, inside: BoolArray) -> bool:
    """Whether a few states jump to much the same places, and leave soon enough for the bound."""
    members = np.flatnonzero(inside)
    # Uneven gaps, so that clusters laid out in turn are noticed.
    sample = members[np.arange(_SAMPLE) ** 2 * (members.size - 1) // (_SAMPLE - 1) ** 2]
    jumps = matrix[sample]
    jumps[np.arange(_SAMPLE), sample] = 0.0
    jumps /= jumps.sum(axis=1, keepdims=True)
    overlap = np.minimum(jumps[1:], jumps[:-1]).sum(axis=1).min()
    return bool(overlap > 0.05 and jumps[:, ~inside].sum() / _SAMPLE > _ROUNDING / TOLERANCE)


class _System:
    """A, which is I - P or -Q between the states inside, without a copy of the matrix."""

    def __init__(self, matrix: FloatArray, inside: BoolArray, budget: int) -> None:
        self._matrix, self._members, self._budget = matrix, np.flatnonzero(inside), budget
        self._padded = np.zeros(inside.size)
        self._totals, stay = (matrix @ np.ones(inside.size))[inside], matrix.diagonal()[inside]
        self._leave = self._totals - stay
        self.size = self._members.size
        self.rounding = _ROUNDING * (self._leave + np.abs(stay)).max()

    def _apply(self, x: FloatArray) -> FloatArray:
        self._padded[self._members] = x
        return np.asarray(self._totals * x - (self._matrix @ self._padded)[self._members])

    def largest_residual(self, x: FloatArray, b: FloatArray | float) -> float:
        return float(np.abs(b - self._apply(x)).max() + self.rounding * np.abs(x).max())

    def solve(self, b: FloatArray, digits: float) -> FloatArray | None:
        """By Arnoldi's full orthogonalisation. None once it falls behind elimination's pace."""
        budget, grace = self._budget, max(self._budget // 8, 3)
        basis, hessenberg = np.empty((budget + 1, b.size)), np.zeros((budget + 1, budget))
        norm, gained = np.sqrt(b @ b), 0.0
        # The residual after k steps is norm / |growth[k]|.
        basis[0], growth = b / norm, np.ones(budget + 1)
        for k in range(1, budget + 1):
            vector, column = self._apply(basis[k - 1] / self._leave), hessenberg[:, k - 1]
            for _ in range(2):  # once leaves too much rounding
                overlap = basis[:k] @ vector
                vector -= overlap @ basis[:k]
                column[:k] += overlap
            column[k] = np.sqrt(vector @ vector)
            basis[k], growth[k] = vector / column[k], -(growth[:k] @ column[:k]) / column[k]
            gained = max(gained, np.log10(abs(growth[k])))
            if gained >= digits:
                try:
                    weights = np.linalg.solve(hessenberg[:k, :k], norm * np.eye(1, k)[0])
                except np.linalg.LinAlgError:
                    break
                return np.asarray(weights @ basis[:k] / self._leave)
            if gained < 12 * (k - grace) / (budget - grace):
                break
        return None
