"""Chooses how to solve a system: peel off the cheap states, then treat the core by its shape."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.elimination import Peeling, shares
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.graph import Matrix, edges_of, entry_rows, row_sums
from cmarkov.chain.solvers import dense, frontal, iterative

DENSE_STATES = 500
_FLOPS_PER_ITERATED_ENTRY = 1000
_MAX_ITERATIONS = 2000
_FLOAT64 = np.dtype(np.float64)


def balance(weights: Matrix) -> FloatArray:
    """The stationary distribution of an irreducible matrix with a zero diagonal (overwritten)."""
    weights, totals = _normalise(weights)
    if is_sparse(weights):
        peeling, core, kept = _peel(weights)
        mass = np.empty((totals.size, 2))
        mass[kept] = _balance_core(core)
        peeling.spread_mass(mass)
    else:
        mass = _balance_core(weights)
    return shares(mass, totals)


class Overflow(ValueError):
    """So long is spent inside that the chance of leaving underflows."""


def accumulate(joined: Matrix, rewards: FloatArray, guard: bool = False) -> FloatArray:
    """The reward gathered from each state before the last, which has no edges. Overwrites.

    Chances alone would not show an underflow, so with ``guard`` the jumps are counted too.
    """
    n, sides = rewards.shape
    joined, totals = _normalise(joined)
    values = np.zeros((n + 1, sides + guard))
    with np.errstate(all="ignore"):
        values[:n, :sides], values[:n, sides:] = rewards / totals[:n, None], 1.0
        if is_sparse(joined):
            peeling, core, kept = _peel(joined)
            peeling.forward(values)
            values[kept] = _accumulate_core(core, values[kept], sides)
            peeling.backward(values)
        else:
            values = dense.accumulate(joined, values)
    if not np.isfinite(values).all():
        raise Overflow("a mean time is finite but above 1e308, beyond the range of float64")
    return values[:n, :sides]


def as_filled(matrix: Matrix) -> FloatArray | None:
    """The matrix as `dense` reads it, if it is too small or too full to gain from being sparse."""
    if isinstance(matrix, np.ndarray):
        if (n := len(matrix)) > DENSE_STATES and np.count_nonzero(matrix[:: n // 64]) <= 64 * 8:
            return None
        return np.ascontiguousarray(matrix, _FLOAT64)
    # With so few entries, it may be a ring or a tree, which peels away.
    n, entries = matrix.shape[0], matrix.nnz
    if n > (DENSE_STATES if entries > 4 * n else DENSE_STATES // 2) and entries <= n * n // 8:
        return None
    return np.ascontiguousarray(matrix.toarray(), _FLOAT64)


def _normalise(weights: Matrix) -> tuple[Matrix, FloatArray]:
    """Rows that sum to one, in the layout that suits them, and their former sums."""
    if (filled := as_filled(weights)) is not None:
        weights = filled
    elif not is_sparse(weights):
        weights = edges_of(weights)
    totals = row_sums(weights)
    totals[totals == 0] = 1.0
    if is_sparse(weights):
        weights.data /= np.repeat(totals, np.diff(weights.indptr))
    else:
        weights /= totals[:, None]
    return weights, totals


def _peel(weights: Matrix) -> tuple[Peeling, Matrix, IntArray]:
    """The record of what was peeled, what remains of the matrix (overwritten), and its states."""
    from scipy.sparse import csr_array

    n = weights.shape[0]
    rows = entry_rows(weights).astype(np.int32, copy=False)
    columns, values = weights.indices.astype(np.int32, copy=False), weights.data
    peeling = Peeling(n, rows, columns, values)
    remains = np.ones(n, bool)
    remains[peeling.removed] = False
    kept = np.flatnonzero(remains)
    if kept.size < n:
        place, left = np.empty(n, np.int32), slice(peeling.edges)
        place[kept] = np.arange(kept.size)
        entries = values[left], (place[rows[left]], place[columns[left]])
        weights = csr_array(entries, shape=(kept.size, kept.size))
        weights.eliminate_zeros()
    return peeling, weights.toarray() if kept.size <= DENSE_STATES else weights, kept


def _balance_core(core: Matrix) -> FloatArray:
    def relative_to(keep: int) -> FloatArray:
        if not is_sparse(core):
            return dense.balance(core, keep)
        plan = frontal.Plan(core, keep)
        return _cheaper(core, plan.flops, plan.balance, lambda n: iterative.balance(core, n))

    try:
        return relative_to(core.shape[0] - 1)
    except dense.Trapped as error:
        # That state outweighs all that were left, so it has to be the last to go.
        return relative_to(error.state)


def _accumulate_core(core: Matrix, rewards: FloatArray, sides: int) -> FloatArray:
    """Iteration bounds its own error, so it solves only the first ``sides`` columns."""
    if not is_sparse(core):
        return dense.accumulate(core, rewards)
    rewards[-1] = 0.0
    plan = frontal.Plan(core, core.shape[0] - 1)
    return _cheaper(
        core,
        plan.flops / sides,
        lambda: plan.accumulate(rewards),
        lambda n: np.c_[iterative.accumulate(core, rewards[:, :sides], n), rewards[:, sides:]],
    )


def _cheaper(
    core: Matrix,
    flops: float,
    eliminate: Callable[[], FloatArray],
    iterate: Callable[[int], FloatArray],
) -> FloatArray:
    """Iterate while that costs less than elimination would, then eliminate if it fits."""
    affordable = flops / (_FLOPS_PER_ITERATED_ENTRY * (core.nnz + 20_000))
    with np.errstate(all="ignore"):
        if flops == np.inf:
            return iterate(_MAX_ITERATIONS)
        if affordable > 40:
            with suppress(iterative.NotConverged):
                return iterate(int(min(affordable / 2, _MAX_ITERATIONS)))
        return eliminate()
