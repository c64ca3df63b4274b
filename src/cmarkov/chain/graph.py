"""Which states lead to which. Only positive off-diagonal entries count as edges.

So every function here serves a transition matrix and a generator alike, dense or sparse.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.graph import find_classes, find_periods, first_is_hub, positive_pattern
from cmarkov._typing import Array, BoolArray, IntArray

Matrix: TypeAlias = Any  # a square NumPy array or SciPy sparse array


class Classes(NamedTuple):
    """Communicating classes, numbered in the order of their first states."""

    of_state: IntArray
    closed: BoolArray

    def members(self, closed_only: bool = False) -> list[IntArray]:
        """The states of each class."""
        order = self.of_state.argsort(kind="stable")
        bounds = [0, *np.bincount(self.of_state).cumsum().tolist()]
        wanted = self.closed.nonzero()[0].tolist() if closed_only else range(self.closed.size)
        return [order[bounds[number] : bounds[number + 1]] for number in wanted]

    def split(self, labels: Sequence[Any]) -> list[list[Any]]:
        """The labels of each class, given one for each state."""
        if self.closed.size == 1:
            return [list(labels)]
        groups: list[list[Any]] = [[] for _ in range(self.closed.size)]
        for label, number in zip(labels, self.of_state.tolist(), strict=False):
            groups[number].append(label)
        return groups


def entry_rows(matrix: Matrix) -> Array:
    """The row of each stored entry of a CSR array."""
    return np.repeat(np.arange(matrix.shape[0], dtype=matrix.indices.dtype), np.diff(matrix.indptr))


def row_sums(matrix: Matrix) -> Array:
    """As ``matrix.sum(axis=1)``, which is several times slower on short sparse rows."""
    sums: Array = matrix @ np.ones(matrix.shape[1]) if is_sparse(matrix) else matrix.sum(axis=1)
    return sums


def off_diagonal(matrix: Matrix) -> Matrix:
    """A float64 copy with a zero diagonal: dense if dense, otherwise CSR with no stored zeros."""
    if not is_sparse(matrix):
        dense = np.array(matrix, np.float64, order="C")
        np.fill_diagonal(dense, 0.0)
        return dense
    from scipy.sparse import csr_array

    edges = csr_array(matrix, dtype=np.float64, copy=True)
    edges.sum_duplicates()
    edges.data[entry_rows(edges) == edges.indices] = 0.0
    edges.eliminate_zeros()
    if max(edges.nnz, *edges.shape) < 2**31:
        edges.indices = edges.indices.astype(np.int32, copy=False)
        edges.indptr = edges.indptr.astype(np.int32, copy=False)
    return edges


def edges_of(matrix: Matrix) -> Matrix:
    """The off-diagonal entries as a CSR array."""
    from scipy.sparse import csr_array

    edges = off_diagonal(matrix)
    if is_sparse(edges):
        return edges
    present = edges > 0
    columns = np.broadcast_to(np.arange(len(edges), dtype=np.int32), edges.shape)[present]
    bounds = np.r_[0, np.cumsum(np.count_nonzero(present, axis=1))].astype(np.int32)
    return csr_array((edges[present], columns, bounds), shape=edges.shape)


def communicating_classes(matrix: Matrix, is_tidy: bool = False) -> Classes:
    """The class of each state, and whether each class is closed (never left).

    ``is_tidy`` promises that a sparse matrix is CSR, with no stored zeros.
    """
    if isinstance(matrix, np.ndarray) and first_is_hub(np.asarray(matrix, np.float64)):
        return Classes(np.zeros(len(matrix), np.int64), np.array([True]))
    return Classes(*find_classes(*_pattern(matrix, is_tidy)))


def _pattern(matrix: Matrix, is_tidy: bool = False) -> tuple[Array, Array]:
    """The CSR bounds and columns of the edges, perhaps with some of the diagonal."""
    if isinstance(matrix, np.ndarray):
        return positive_pattern(np.ascontiguousarray(matrix, np.float64))
    is_tidy = is_tidy or (
        matrix.format == "csr" and matrix.has_canonical_format and matrix.data.all()
    )
    edges = matrix if is_tidy and matrix.indptr.itemsize == 4 else edges_of(matrix)
    return np.ascontiguousarray(edges.indptr), np.ascontiguousarray(edges.indices)


def reachable(edges: Matrix, sources: BoolArray) -> BoolArray:
    """The states reached from any source, those included, along the entries of a sparse array."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    edges, n = edges.tocsr(), sources.size
    # One extra state that leads to every source makes this a single search.
    indices = np.r_[edges.indices, np.flatnonzero(sources)].astype(np.int32)
    bounds = np.r_[edges.indptr, indices.size].astype(np.int32)
    graph = csr_array((np.ones(indices.size), indices, bounds), shape=(n + 1, n + 1))
    found = np.zeros(n + 1, bool)
    found[breadth_first_order(graph, n, return_predecessors=False)] = True
    return found[:n]


def periods(matrix: Matrix, classes: Classes) -> IntArray:
    """The period of each class of a transition matrix; 0 for a state that cannot be revisited."""
    period = np.zeros(classes.closed.size, np.int64)
    period[classes.of_state[matrix.diagonal() > 0]] = 1
    if not period.all():
        find_periods(*_pattern(matrix), classes.of_state, period)
    return period
