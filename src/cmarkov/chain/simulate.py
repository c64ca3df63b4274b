"""Draws paths from a transition matrix."""

from typing import Any

import numpy as np

from cmarkov._checks import as_generator
from cmarkov._loaded import is_sparse
from cmarkov._native.chain import Walker
from cmarkov._typing import Array, FloatArray, IntArray, Random, Seed
from cmarkov.chain.graph import Matrix
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size, whole_number

_BLOCK = 1 << 14


class Sampler:
    """What every sample of one chain needs. Row i of the matrix emits ``last_states[i]``."""

    def __init__(
        self, matrix: Matrix, states: States, last_states: IntArray, startprob: FloatArray
    ) -> None:
        self.walker, self._states = make_walker(matrix), states
        self._cumulative = startprob.cumsum()
        labels = states.array[last_states]
        numbered = labels.dtype == np.int64 and (labels == np.arange(labels.size)).all()
        self._labels = None if numbered else labels

    def sample(self, n: int, seed: Seed, start: Any, n_sequences: int | None) -> Array:
        """As `MarkovChain.sample`."""
        n = whole_number(n, "n")
        random = as_generator(seed)
        if n_sequences is None and 0 < n <= _BLOCK:
            paths = self.walker.path(self._firsts(start, None, random), random.random(n - 1))
        else:
            count = 1 if n_sequences is None else whole_number(n_sequences, "n_sequences")
            check_result_size((count, max(n, 1)), "the sample")
            paths = walk(self.walker, np.full(count, self._firsts(start, count, random)), n, random)
            paths = paths[0] if n_sequences is None else paths
        return paths if self._labels is None else self._labels.take(paths)

    def _firsts(self, start: Any, count: int | None, random: Random) -> Any:
        if start is not None and start in self._states:
            return self._states.index(start)
        sums = self._cumulative if start is None else self._states.distribution(start).cumsum()
        return sums.searchsorted(random.random(count) * sums.item(-1), "right")


def make_walker(matrix: Matrix) -> Walker:
    """The alias tables of a validated matrix."""
    n = matrix.shape[0]
    if not is_sparse(matrix):
        return Walker(np.arange(n + 1, dtype=np.int64) * n, None, matrix.ravel())
    bounds, values = matrix.indptr.astype(np.int64), matrix.data
    columns, degrees = matrix.indices.astype(np.int32), np.diff(bounds)
    if values.size < n * degrees.max() <= 2 * values.size:
        # Rows padded to one length are quicker to walk.
        places = np.repeat(bounds[1:], degrees.max() - degrees)
        columns, values = np.insert(columns, places, 0), np.insert(values, places, 0.0)
        bounds = np.arange(n + 1, dtype=np.int64) * degrees.max()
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
