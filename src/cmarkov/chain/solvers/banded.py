"""GTH elimination of a sparse matrix whose entries lie near the diagonal, such as a queue."""

from typing import Any

import numpy as np

from cmarkov._native.band import Band
from cmarkov._native.elimination import NO_EXIT, band_shares, complete
from cmarkov._typing import Array, FloatArray
from cmarkov.chain.graph import Matrix, edges_of
from cmarkov.chain.solvers.dense import Trapped

#: In a wider band, nested dissection is quicker.
MAX_WIDTH = 240
_MAX_STORED = 1 << 25
_MAX_WIDE_WORK = 10**9


def _narrow_band(matrix: Matrix, exits: Array, n_exits: int) -> Band | None:
    if matrix.format != "csr" or matrix.indptr.dtype != np.int32 or matrix.dtype != np.float64:
        matrix = edges_of(matrix)
    band = Band(matrix.indptr, matrix.indices, matrix.data, exits, n_exits)
    size, below, above = band.shape
    fits = size * (below + above) <= _MAX_STORED + 4 * matrix.data.size
    return band if fits and below + above <= MAX_WIDTH else None


def stationary(matrix: Matrix) -> FloatArray | None:
    """As ``dense.stationary``; None too if the band is wide."""
    band = _narrow_band(matrix, np.full(matrix.shape[0], NO_EXIT, np.int32), 0)
    found = band.incoming() if band else None
    return band_shares(*found) if found else None


def leave(matrix: Matrix, exits: Array, n_exits: int, last_only: bool = False) -> Any:
    """As ``dense.leave``; None too if the band is wide."""
    band = _narrow_band(matrix, exits, n_exits)
    values = band.collect() if band else None
    return None if values is None else complete(exits, values, last_only)


def chances_without_underflow(weights: Matrix, exits: Array) -> FloatArray:
    """The chance of exit 1 rather than 0 from each state in neither, however rare both are."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    edges, inside = edges_of(weights), np.flatnonzero(exits == NO_EXIT)
    ranking = reverse_cuthill_mckee(edges[inside][:, inside])
    order = np.r_[inside[ranking], np.flatnonzero(exits != NO_EXIT)]
    edges = edges_of(edges[order][:, order])
    band = Band(edges.indptr, edges.indices, edges.data, exits[order], 2)
    size, below, above = band.shape
    if size * below * above > _MAX_WIDE_WORK or size * above > _MAX_STORED:
        raise Trapped(int(inside[0]))
    chances = np.empty(size)
    chances[ranking] = band.chances_without_underflow()
    return chances
