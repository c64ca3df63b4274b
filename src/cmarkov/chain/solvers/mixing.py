"""Mean passage times of a large dense chain that mixes within a few steps, in quadratic time.

The times x solve A x = 1. If some x > 0 has |A x - 1| ≤ r < 1, then A has a non-negative inverse,
so each entry of x has a relative error of at most r.
"""

import numpy as np

from cmarkov._typing import BoolArray, FloatArray

MIN_STATES = 300
TOLERANCE = 1e-11
_ROUNDING = 8 * float(np.finfo(np.float64).eps)
# Any slower, and elimination is the cheaper way.
_CONTRACTION = 0.25


def passage_times(matrix: FloatArray, inside: BoolArray) -> FloatArray | None:
    """As ``dense.passage``, or None as soon as the tolerance looks out of reach."""
    times, error = inside.astype(np.float64), np.inf
    with np.errstate(all="ignore"):
        totals, stay = (matrix @ np.ones(inside.size))[inside], matrix.diagonal()[inside]
        leave = totals - stay
        while totals.size:
            flows = totals * times[inside] - (matrix @ times)[inside]
            # Leaving is the one slow mode, and it is nearly a multiple of the times themselves.
            scale = (flows / leave).sum() / (1 / leave).sum()
            found, residual = times[inside] / scale, 1 - flows / scale
            rounding = _ROUNDING * (leave + np.abs(stay)).max() * found.max()
            previous, error = error, np.abs(residual).max()
            if not (found.min() > 0 and rounding < TOLERANCE):
                break
            if error + rounding <= TOLERANCE:
                return np.asarray(found)
            if not error < _CONTRACTION * previous:
                break
            times[inside] = found + residual / leave
    return None
