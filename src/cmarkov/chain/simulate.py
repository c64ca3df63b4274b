"""Draws paths from a transition matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._checks import as_generator
from cmarkov._loaded import is_sparse
from cmarkov._native.chain import Walker, unprepared_path
from cmarkov._typing import Array, FloatArray, IntArray, Random, Seed
from cmarkov.chain.graph import Matrix
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size, whole_number

_BLOCK = 1 << 14


class Sampler:
    """What every sample of one chain needs. Row i emits ``last_states[i]``, by default i."""

    def __init__(
        self, matrix: Matrix, states: States, last_states: IntArray | None, startprob: FloatArray
    ) -> None:
        self._matrix, self._states, self._cumulative = matrix, states, startprob.cumsum()
        # Until so many rows have had a table made, making them all would not have paid.
        self._spare_rows = len(matrix) if isinstance(matrix, np.ndarray) else 0
        if last_states is None:
            self._labels = None if states.are_numbered else states.array
        else:
            self._labels = states.array[last_states]

    @cached_property
    def walker(self) -> Walker:
        """The alias tables of all rows."""
        self._spare_rows = 0
        return make_walker(self._matrix)

    def sample(self, n: int, seed: Seed, start: Any, n_sequences: int | None) -> Array:
        """As `MarkovChain.sample`."""
        n = whole_number(n, "n")
        random = as_generator(seed)
        if n_sequences is None and 0 < n <= _BLOCK:
            paths = self._path(self._firsts(start, None, random), random.random(n - 1))
        else:
            count = 1 if n_sequences is None else whole_number(n_sequences, "n_sequences")
            check_result_size((count, max(n, 1)), "the sample")
            paths = walk(self.walker, np.full(count, self._firsts(start, count, random)), n, random)
            paths = paths[0] if n_sequences is None else paths
        return paths if self._labels is None else self._labels.take(paths)

    def _path(self, first: int, uniforms: FloatArray) -> IntArray:
        if not (budget := self._spare_rows):
            return self.walker.path(first, uniforms)
        path, left = unprepared_path(self._matrix, first, uniforms, budget)
        self._spare_rows = left if path.size > uniforms.size else 0
        return path if path.size > uniforms.size else self.walker.path(first, uniforms)

    def _firsts(self, start: Any, count: int | None, random: Random) -> Any:
        if start is not None and start in self._states:
            return self._states.index(start)
        sums = self._cumulative if start is None else self._states.distribution(start).cumsum()
        return sums.searchsorted(random.random(count) * sums.item(-1), "right")


def make_walker(matrix: Matrix) -> Walker:
    """The alias tables of a validated matrix."""
    n = matrix.shape[0]
    if not is_sparse(matrix):
        return Walker(np.arange(0, n * n + 1, n, dtype=np.int64), None, matrix.ravel())
    bounds, values = matrix.indptr.astype(np.int64), matrix.data
    columns, degrees = matrix.indices.astype(np.int32), bounds[1:] - bounds[:-1]
    most = degrees.item(degrees.argmax())
    if values.size < n * most <= 2 * values.size:
        # Rows padded to one length are quicker to walk.
        stored = (np.arange(most) < degrees[:, None]).ravel()
        bounds = np.arange(0, stored.size + 1, most, dtype=np.int64)
        columns, values = np.zeros(stored.size, np.int32), np.zeros(stored.size)
        columns[stored], values[stored] = matrix.indices, matrix.data
    return Walker(bounds, columns, values)


def walk(walker: Walker, firsts: IntArray, length: int, random: Random) -> IntArray:
    """One path a row. Blocks keep the random numbers in the cache, and let Ctrl-C through."""
    paths = np.empty((firsts.size, length), np.int64)
    paths[:, :1] = firsts[:, None]
    rows = max(_BLOCK // max(length, 1), 1)
    for row in range(0, firsts.size, rows):
        for column in range(0, length - 1, _BLOCK):
            block = paths[row : row + rows, column : column + _BLOCK + 1]
            walker.walk(random.random((len(block), block.shape[1] - 1)), block)
    return paths
