"""Draws paths from a transition matrix."""

from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._checks import as_generator
from cmarkov._native.chain import Walker, unprepared_path
from cmarkov._native.graph import positive_pattern
from cmarkov._typing import Array, BoolArray, FloatArray, IntArray, Random, Seed
from cmarkov.chain.graph import Matrix
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size, whole_number

_BLOCK = 1 << 14
_FEW_STATES = 48
#: Paths that are walked side by side.
_LANES = 8
#: A shorter path is not worth watching for its end.
_LONG = 256


class Sampler:
    """What every sample of one chain needs. Row i emits ``last_states[i]``, by default i."""

    def __init__(
        self, matrix: Matrix, states: States, last_states: IntArray | None, startprob: FloatArray
    ) -> None:
        self._matrix, self._states, self._cumulative = matrix, states, startprob.cumsum()
        # Until so many rows have had a table made, making them all would not have paid.
        self._spare_rows = len(matrix) if _is_filled(matrix) else 0
        if last_states is None:
            self._labels = None if states.are_numbered else states.array
        else:
            self._labels = states.array[last_states]

    @cached_property
    def walker(self) -> Walker:
        """The alias tables of all rows."""
        self._spare_rows = 0
        return _make_walker(self._matrix)

    @cached_property
    def _absorbing(self) -> BoolArray | None:
        """True at the states that lead only to themselves, or None if there are none."""
        matrix = self._matrix
        found: BoolArray = matrix.diagonal() == 1
        if not np.count_nonzero(found):
            return None
        if isinstance(matrix, np.ndarray):
            found[found.nonzero()] = (matrix[found] != 0).sum(axis=1) == 1
        else:
            found &= np.diff(matrix.indptr) == 1
        return found

    def sample(self, n: int, seed: Seed, start: Any, n_sequences: int | None) -> Array:
        """As `MarkovChain.sample`."""
        n = whole_number(n, "n")
        random = as_generator(seed)
        count = 1 if n_sequences is None else whole_number(n_sequences, "n_sequences")
        absorbing = self._absorbing if n >= _LONG and count * n >= _BLOCK // 2 else None
        if n_sequences is None and 0 < n <= _BLOCK and absorbing is None:
            paths = self._path(self._firsts(start, None, random), random.random(n - 1))
        else:
            check_result_size((count, max(n, 1)), "the sample")
            paths = np.empty((count, n), np.int64)
            paths.T[:1] = self._firsts(start, count, random)
            if absorbing is None:
                _walk(self.walker, paths, random)
            else:
                _walk_until_absorbed(self.walker, absorbing, paths, random)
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


def _is_filled(matrix: Matrix) -> bool:
    """Whether the matrix is dense, and small or, to judge by a few rows, not mostly zeros."""
    if not isinstance(matrix, np.ndarray):
        return False
    n = len(matrix)
    return n < _FEW_STATES or bool(4 * np.count_nonzero(rows := matrix[:: n // 4]) > rows.size)


def _make_walker(matrix: Matrix) -> Walker:
    n = matrix.shape[0]
    if _is_filled(matrix):
        return Walker(np.arange(0, n * n + 1, n, dtype=np.int64), None, matrix.ravel())
    if isinstance(matrix, np.ndarray):
        bounds, columns = positive_pattern(matrix)
        values = matrix[np.arange(n).repeat(bounds[1:] - bounds[:-1]), columns]
    else:
        bounds, columns, values = matrix.indptr, matrix.indices, matrix.data
    return Walker(bounds.astype(np.int64), columns.astype(np.int32, copy=False), values)


def _walk(walker: Walker, paths: IntArray, random: Random) -> None:
    """Continue each row. Blocks keep the random numbers in the cache, and let Ctrl-C through."""
    count, length = paths.shape
    rows = max(_BLOCK // max(length, 1) // _LANES, 1) * _LANES if length <= _BLOCK else 1
    for row in range(0, count, rows):
        for column in range(0, length - 1, _BLOCK):
            block = paths[row : row + rows, column : column + _BLOCK + 1]
            walker.walk(random.random((len(block), block.shape[1] - 1)), block)


def _walk_until_absorbed(
    walker: Walker, absorbing: BoolArray, paths: IntArray, random: Random
) -> None:
    """As `_walk`, in ever longer stretches. No numbers are drawn for a path that has ended."""
    live, column, last = np.arange(len(paths)), 0, paths.shape[1] - 1
    while live.size and column < last:
        wanted = min(max(2 * column, _LONG // live.size), _LANES * _BLOCK // live.size)
        end = min(column + max(wanted, 16), last)
        block = paths[live, column : end + 1]
        _walk(walker, block, random)
        paths[live, column : end + 1] = block
        ended = absorbing.take(block[:, -1])
        paths[live[ended], end:] = block[ended, -1:]
        live, column = live[~ended], end
