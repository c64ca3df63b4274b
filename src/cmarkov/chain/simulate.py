"""Draws paths from a transition matrix."""

import numpy as np

from cmarkov._native.chain import Walker
from cmarkov._typing import FloatArray, IntArray, Random
from cmarkov.chain.graph import Matrix, is_sparse

_BLOCK = 1 << 14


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


def draw_states(cumulative: FloatArray, count: int, random: Random) -> IntArray:
    """Independent draws from a cumulative distribution."""
    points: FloatArray = random.random(count) * cumulative[-1]
    return np.searchsorted(cumulative, points, "right")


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
