"""Distributions and transition matrices many steps ahead."""

from collections.abc import Iterator

import numpy as np

from cmarkov._typing import FloatArray
from cmarkov.chain.graph import Matrix, is_sparse
from cmarkov.chain.limits import check_result_size
from cmarkov.chain.solvers import stationary_distributions

#: Work is counted in entries of the matrix visited, and each step costs this much more.
_STEP_OVERHEAD = 4000
#: How many times quicker an entry is in a dense matrix product.
_PRODUCT_SPEED = 16
MAX_WORK = 10**11
_TRIAL_WORK = 10**9
_MAX_SQUARED_STATES = 4096
_SETTLED = 1e-12


def distributions(matrix: Matrix, start: FloatArray, steps: list[int]) -> Iterator[FloatArray]:
    """The distribution after each number of steps; ``steps`` is increasing."""
    n = start.size
    gaps = [later - earlier for earlier, later in zip([0, *steps], steps, strict=False)]
    step_cost = (matrix.nnz + n if is_sparse(matrix) else n * n // 4) + _STEP_OVERHEAD
    product_cost = n**3 // _PRODUCT_SPEED + 4 * _STEP_OVERHEAD
    if n > _MAX_SQUARED_STATES or max(gaps) * step_cost < max(gaps).bit_length() * product_cost:
        yield from _step_by_step(matrix, start, steps, step_cost)
        return
    # Every distribution takes its turn at each square, so that only one is held at a time.
    vectors = np.tile(start, (len(steps), 1))
    square = matrix.toarray() if is_sparse(matrix) else matrix
    for bit in range(steps[-1].bit_length()):
        square = _product(square, square) if bit else square
        chosen = [index for index, count in enumerate(steps) if count >> bit & 1]
        vectors[chosen] = _product(vectors[chosen], square)
    yield from vectors


def _step_by_step(
    matrix: Matrix, vector: FloatArray, steps: list[int], step_cost: int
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
                if not settled and work > MAX_WORK and done * step_cost > _TRIAL_WORK and done > 96:
                    raise ValueError(
                        f"{steps[-1]:,} steps are too many for a chain of this size that has not "
                        f"settled after {done:,}; the limit is {MAX_WORK // step_cost:,}"
                    )
        yield vector / vector.sum()


def power(matrix: Matrix, steps: int) -> Matrix:
    """The matrix of transitions in exactly ``steps`` steps; sparse if the matrix is."""
    if not steps and is_sparse(matrix):
        from scipy.sparse import eye_array

        return eye_array(matrix.shape[0], format="csr")
    if is_sparse(matrix) and matrix.shape[0] <= 512:
        return type(matrix)(power(matrix.toarray(), steps))
    result = matrix.copy() if steps else np.eye(matrix.shape[0])
    for digit in f"{steps:b}"[1:]:
        result = _product(result, result)
        result = _product(result, matrix) if digit == "1" else result
    return result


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
