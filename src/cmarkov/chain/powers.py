"""Distributions and transition matrices many steps ahead."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import reduce

import numpy as np

from cmarkov._checks import SUM_TOLERANCE
from cmarkov._loaded import is_sparse
from cmarkov._native.powers import SmallPowers, step_sparse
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
#: Up to these many states, dense and sparse, the whole computation is compiled.
_SMALL, _SMALL_SPARSE = 320, 128
#: Steps between looks at whether the distribution has settled.
_STRIDE = 16
_SETTLED = 1e-12
_UNCHANGED = 1e-14


class _Unsettled(ValueError):
    pass


class Powers:
    """The future of one validated square matrix."""

    def __init__(self, matrix: Matrix) -> None:
        self._matrix, self._is_sparse = matrix, is_sparse(matrix)
        self._small = None
        if matrix.shape[0] <= (_SMALL_SPARSE if self._is_sparse else _SMALL):
            self._small = SmallPowers(matrix.toarray() if self._is_sparse else matrix, _UNCHANGED)

    def distributions(self, start: FloatArray, steps: list[int]) -> Iterable[FloatArray]:
        """The distribution after each number of steps; ``steps`` is increasing."""
        if self._small is None:
            return _distributions(self._matrix, start, steps)
        return self._small.distributions(start, steps).reshape(len(steps), -1)

    def distribution(self, start: FloatArray, steps: int) -> FloatArray:
        """The distribution after one number of steps."""
        if self._small is None:
            return next(iter(_distributions(self._matrix, start, [steps])))
        return self._small.distributions(start, [steps])

    def power(self, steps: int) -> Matrix:
        """The matrix of transitions in exactly ``steps`` steps; sparse if the matrix is."""
        if self._small is None or not steps:
            return _power(self._matrix, steps)
        found = self._small.power(steps)
        return type(self._matrix)(found) if self._is_sparse else found


def _distributions(matrix: Matrix, start: FloatArray, steps: list[int]) -> Iterable[FloatArray]:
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
    done, settled = 0, False
    work = steps[-1] * step_cost
    watch = work > 4 * _TRIAL_WORK and steps[-1] > 2000
    limits = stationary_distributions(matrix) if watch else None
    for count in steps:
        while done < count and not settled:
            stride = min(count - done, _STRIDE - done % _STRIDE)
            done += stride
            if done % _STRIDE:
                vector = _step(matrix, vector, stride)
                continue
            previous = _step(matrix, vector, stride - 1)
            vector = _step(matrix, previous, 1)
            if steps[-1] - done >= _STRIDE // 2:
                settled = _drift(previous, vector) * (steps[-1] - done) < _SETTLED
            vector *= 1 / vector.sum()
            if limits is not None and not settled and done % (2 * _STRIDE) == 0:
                # No later step can increase the distance to a stationary distribution.
                limit = ((limits > 0) @ vector) @ limits
                settled = np.abs(vector - limit).sum() < _SETTLED
                vector = limit if settled else vector
                if not settled and work > max_work and done > max(96, _TRIAL_WORK // step_cost):
                    raise _Unsettled(
                        f"{steps[-1]:,} steps are too many for a chain of this size that has not "
                        f"settled after {done:,}; the limit is {max_work // step_cost:,}"
                    )
        yield vector if (total := vector.sum()) == 1 else vector / total


def _drift(previous: FloatArray, vector: FloatArray) -> float:
    """How far apart the entries' factors of growth are in one step. No later step widens that.

    It is never 0, since a flow that rounding hides can add up over enough steps.
    """
    heaviest = vector.argmax()
    if not math.isclose(vector.item(heaviest), previous.item(heaviest), rel_tol=2 * SUM_TOLERANCE):
        return math.inf
    with np.errstate(all="ignore"):
        growth = vector / previous  # NaN where a state has no mass before or after
    return float(np.fmax.reduce(growth) - np.fmin.reduce(growth)) + math.ulp(1.0)


def _step(matrix: Matrix, vector: FloatArray, steps: int) -> FloatArray:
    if steps and not isinstance(matrix, np.ndarray):
        return step_sparse(matrix.indptr, matrix.indices, matrix.data, vector, steps)
    for _ in range(steps):
        (reached,) = vector.nonzero()
        is_early = 8 * reached.size < vector.size
        vector = vector.take(reached) @ matrix.take(reached, 0) if is_early else vector @ matrix
    return vector


def _power(matrix: Matrix, steps: int) -> Matrix:
    if not steps and is_sparse(matrix):
        from scipy.sparse import eye_array

        return eye_array(matrix.shape[0], format="csr")
    if not steps:
        return np.eye(matrix.shape[0])
    factors = (square for square, bits in _squares(matrix, steps) if steps & bits)
    found = reduce(_product, factors)
    return found.copy() if found is matrix else found


def _squares(matrix: Matrix, steps: int) -> Iterator[tuple[Matrix, int]]:
    """The powers 1, 2, 4, …, each with the bits of a step count that call for it."""
    square = matrix
    for bit in range(steps.bit_length()):
        if bit:
            previous, square = square, _product(square, square)
            if bit > 2 and _is_unchanged(previous, square):
                yield square, (1 << 64) - (1 << bit)
                return
        yield square, 1 << bit


def _is_unchanged(previous: Matrix, square: Matrix) -> bool:
    """Relative to each entry, since a rare transition that still doubles is not settled."""
    # The first row nearly always decides.
    pairs = (previous[:1], square[:1]), (previous, square)
    return all((abs(new - old) - _UNCHANGED * new).max() <= 0 for old, new in pairs)


def _product(left: Matrix, right: Matrix) -> Matrix:
    """Rows are brought back to sum to one, or their error would double with each squaring."""
    if not is_sparse(left):
        product = left @ right
        product /= (product @ np.ones(product.shape[1]))[:, None]
        return product
    n, terms = left.shape[0], int(np.diff(right.indptr)[left.indices].sum(dtype=np.int64))
    if terms > n**3 // (8 * _PRODUCT_SPEED) and n <= _MAX_SQUARED_STATES:
        return type(left)(_product(left.toarray(), right.toarray()))
    check_result_size((4 * terms,), "the work space for this power of a sparse matrix")
    product = left @ right
    product.data /= np.repeat(product.sum(axis=1), np.diff(product.indptr))
    return product
