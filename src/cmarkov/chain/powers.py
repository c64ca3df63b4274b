"""Distributions and transition matrices many steps ahead."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._typing import FloatArray
from cmarkov.chain.graph import Matrix
from cmarkov.chain.limits import check_result_size
from cmarkov.chain.solvers import stationary_distributions

#: Work is counted in entries of the matrix visited, and each step costs this much more.
_STEP_OVERHEAD = 4000
#: How many times quicker an entry is in a dense matrix product.
_PRODUCT_SPEED = 16
MAX_WORK = 10**11
_TRIAL_WORK = 10**9
_MAX_SQUARED_STATES = 4096
QUICKLY_SQUARED = 1024
_SETTLED = 1e-12
_UNCHANGED = 1e-14


class _Unsettled(ValueError):
    pass


def distributions(matrix: Matrix, start: FloatArray, steps: list[int]) -> Iterable[FloatArray]:
    """The distribution after each number of steps; ``steps`` is increasing."""
    n, last = start.size, steps[-1]
    step_cost = (matrix.nnz + n if is_sparse(matrix) else n * n // 4) + _STEP_OVERHEAD
    product_cost = (n + len(steps)) * n * n // _PRODUCT_SPEED + 4 * _STEP_OVERHEAD
    if n > _MAX_SQUARED_STATES or last * step_cost <= last.bit_length() * product_cost:
        return _step_by_step(matrix, start, steps, step_cost, MAX_WORK)
    if n > QUICKLY_SQUARED:
        with suppress(_Unsettled):
            return list(_step_by_step(matrix, start, steps, step_cost, 0))
    vectors, counts = np.tile(start, (len(steps), 1)), np.array(steps, np.uint64)
    for square, bits in _squares(matrix.toarray() if is_sparse(matrix) else matrix, last):
        chosen = counts & np.uint64(bits) > 0
        vectors[chosen] = _product(vectors[chosen], square)
    return vectors


def _step_by_step(
    matrix: Matrix, vector: FloatArray, steps: list[int], step_cost: int, max_work: int
) -> Iterator[FloatArray]:
    backward, done, settled = matrix.T, 0, False
    work = steps[-1] * step_cost
    watch = work > 4 * _TRIAL_WORK and steps[-1] > 2000
    limits = stationary_distributions(matrix) if watch else None
    for count in steps:
        while done < count and not settled:
            vector = backward @ vector
            done += 1
            if done % 32:
                continue
            vector /= vector.sum()
            if limits is not None:
                # No later step can increase the distance to a stationary distribution.
                limit = ((limits > 0) @ vector) @ limits
                settled = np.abs(vector - limit).sum() < _SETTLED
                vector = limit if settled else vector
                if not settled and work > max_work and done > max(96, _TRIAL_WORK // step_cost):
                    raise _Unsettled(
                        f"{steps[-1]:,} steps are too many for a chain of this size that has not "
                        f"settled after {done:,}; the limit is {max_work // step_cost:,}"
                    )
        yield vector / vector.sum()


def power(matrix: Matrix, steps: int) -> Matrix:
    """The matrix of transitions in exactly ``steps`` steps; sparse if the matrix is."""
    if not steps and is_sparse(matrix):
        from scipy.sparse import eye_array

        return eye_array(matrix.shape[0], format="csr")
    if not steps:
        return np.eye(matrix.shape[0])
    if is_sparse(matrix) and matrix.shape[0] <= 128:
        return type(matrix)(power(matrix.toarray(), steps))
    factors = (square for square, bits in _squares(matrix, steps) if steps & bits)
    return reduce(_product, factors, next(factors).copy())


def _squares(matrix: Matrix, steps: int) -> Iterator[tuple[Matrix, int]]:
    """The powers 1, 2, 4, …, each with the bits of a step count that call for it."""
    square = matrix
    for bit in range(steps.bit_length()):
        if bit:
            previous, square = square, _product(square, square)
            # Relative to each entry, since a rare transition that still doubles is not settled.
            if bit > 2 and (abs(square - previous) - _UNCHANGED * square).max() <= 0:
                yield square, (1 << 64) - (1 << bit)
                return
        yield square, 1 << bit


def _product(left: Matrix, right: Matrix) -> Matrix:
    """Rows are brought back to sum to one, or their error would double with each squaring."""
    if not is_sparse(left):
        product = left @ right
        product /= product.sum(axis=1, keepdims=True)
        return product
    n, terms = left.shape[0], int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
    if terms > n**3 // (8 * _PRODUCT_SPEED) and n <= _MAX_SQUARED_STATES:
        return type(left)(_product(left.toarray(), right.toarray()))
    check_result_size((4 * terms,), "the work space for this power of a sparse matrix")
    product = left @ right
    product.data /= np.repeat(product.sum(axis=1), np.diff(product.indptr))
    return product
