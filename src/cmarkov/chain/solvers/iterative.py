"""BiCGSTAB with a proven error bound, for well-connected graphs that elimination would fill.

A small residual alone proves nothing here: weakly linked clusters give one for any split of
the mass between them. But I - J has a non-negative inverse, so any z with (I - J) z ≥ |residual|
bounds the error entry by entry. A result is returned only with such a z.
"""

import numpy as np

from cmarkov._native.elimination import UNIT_MASS
from cmarkov._typing import FloatArray
from cmarkov.chain.graph import Matrix, row_sums

TOLERANCE = 1e-6
_ROUNDING = 4 * float(np.finfo(np.float64).eps)
_ROUNDS = 8


class NotConverged(ValueError):
    """No bound within the tolerance was found."""

    def __init__(self) -> None:
        super().__init__(
            "the chain has too many well-connected states for elimination, and mixes too slowly "
            f"for an iterative solution with a proven relative error below {TOLERANCE:g}"
        )


def balance(weights: Matrix, iterations: int) -> FloatArray:
    """As ``dense.balance``, relative to a heavy state."""
    jumps, totals = _jump_chain(weights)
    inflow = jumps.T.tocsr()
    guess = np.ones(totals.size)
    for _ in range(12):
        guess = 0.1 * guess + 0.9 * (inflow @ guess)
    keep = int(guess.argmax())
    source = jumps[[keep]].toarray()[0]
    source[keep] = 1.0
    inflow.data[inflow.indices == keep] = 0.0
    inflow.data[inflow.indptr[keep] : inflow.indptr[keep + 1]] = 0.0
    visits = _solve(inflow, source, guess / guess[keep], 1e-100, iterations)
    fraction, exponent = np.frexp(totals)
    return np.column_stack([visits * UNIT_MASS[0] / fraction, -exponent])


def accumulate(weights: Matrix, rewards: FloatArray, iterations: int) -> FloatArray:
    """As ``dense.accumulate``."""
    jumps, totals = _jump_chain(weights)
    # A random start keeps BiCGSTAB from breaking down on a sparse right-hand side.
    noise = np.random.default_rng(0).uniform(1, 2, totals.size)
    values = np.zeros(rewards.shape)
    for column, reward in enumerate(rewards.T / totals):
        if size := reward.max():
            values[:, column] = size * _solve(jumps, reward / size, noise, 1e-6, iterations)
    values[-1] = 0.0
    return values


def _jump_chain(weights: Matrix) -> tuple[Matrix, FloatArray]:
    totals = row_sums(weights)
    totals[totals == 0] = 1.0
    jumps = weights.copy()
    jumps.data /= np.repeat(totals, np.diff(jumps.indptr))
    return jumps, totals


def _solve(
    jumps: Matrix, source: FloatArray, x: FloatArray, floor: float, limit: int
) -> FloatArray:
    """x = source + jumps @ x, each entry within TOLERANCE * (x + floor)."""
    error = np.inf
    for attempt in range(_ROUNDS + 1):
        scale = x + floor
        residual = source + jumps @ x - x
        previous, error = error, float(np.abs(residual / scale).max())
        stalled = attempt > 1 and not error < previous / 4
        if error < 4 * _ROUNDING or stalled or attempt == _ROUNDS:
            break
        wanted = max(1e-12, _ROUNDING / error / 16)
        x = np.maximum(x + _correction(jumps, residual, scale, wanted, limit), 0.0)
        for _ in range(2):  # plain steps repair the small entries, which the norm overlooks
            x = source + jumps @ x
    if not error < TOLERANCE:
        raise NotConverged
    slack = np.abs(residual) + _ROUNDING * scale
    bound = 2 * _correction(jumps, slack, scale, 0.02 / np.sqrt(x.size), limit)
    if not ((bound - jumps @ bound >= slack) & (bound <= TOLERANCE * scale)).all():
        raise NotConverged
    return x


def _correction(
    jumps: Matrix, residual: FloatArray, scale: FloatArray, rtol: float, limit: int
) -> FloatArray:
    """Solves (I - jumps) d = residual, in units of ``scale`` so that every entry counts."""
    from scipy.sparse.linalg import LinearOperator, bicgstab

    def apply(vector: FloatArray) -> FloatArray:
        product: FloatArray = jumps @ (vector * scale)
        product /= scale
        return np.subtract(vector, product, out=product)

    right = residual / scale
    size = float(np.abs(right).max())
    operator = LinearOperator(jumps.shape, apply, dtype=np.float64)
    solution, _ = bicgstab(operator, right / size, rtol=rtol, atol=0.0, maxiter=limit)
    if not np.isfinite(solution).all():
        raise NotConverged
    return np.asarray(solution * scale * size, np.float64)
