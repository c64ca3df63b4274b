# cython: binding=False
"""Checks transition matrices, and wraps csrc/graph."""

import numpy as np

from cpython.mem cimport PyMem_Free
from libc.math cimport fabs
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from cmarkov._native.aligned cimport allocate
from cmarkov._native.gth_api cimport CM_NO_EXIT
from cmarkov._native.held cimport memory_of
from cmarkov._native.status cimport require


cdef extern from "graph/graph.h" nogil:
    int cm_all_states(ptrdiff_t, const int32_t *, ptrdiff_t)
    int cm_surely_connected(ptrdiff_t, const int32_t *, const int32_t *, int32_t *, uint8_t *)
    ptrdiff_t cm_find_classes(
        ptrdiff_t, const int32_t *, const int32_t *, int32_t *, int64_t *, uint8_t *
    )


cdef object empty = np.empty, zeros = np.zeros, int64 = np.dtype(np.int64), flag = np.dtype(bool)


cdef inline const int32_t *narrow(array) except? NULL:
    return <int32_t *>memory_of(array, len(array), sizeof(int32_t))


cdef bint has_valid_bounds(const int32_t *indptr, Py_ssize_t n, Py_ssize_t entries) noexcept:
    cdef Py_ssize_t i
    cdef bint valid = n > 0 and indptr[0] == 0 and indptr[n] == entries
    for i in range(n):
        valid &= indptr[i] <= indptr[i + 1]
    return valid


def is_tidy_and_stochastic(Py_ssize_t n, bounds, indices, data, double tolerance):
    """Whether an n × n CSR matrix has increasing columns, positive entries and rows of sum 1.

    The arrays are contiguous: two of int32 and one of float64.
    """
    cdef Py_ssize_t i, end, e = 0, size = len(data)
    cdef const int32_t *indptr = narrow(bounds)
    cdef const int32_t *columns = narrow(indices)
    cdef const double *values = <double *>memory_of(data, size, sizeof(double))
    cdef int32_t previous
    cdef double total
    if len(bounds) != n + 1 or len(indices) != size or indptr[0] != 0 or indptr[n] != size:
        return False
    for i in range(n):
        previous, total, end = -1, 0.0, indptr[i + 1]
        if end > size:
            return False
        while e < end:
            if columns[e] <= previous or values[e] <= 0:
                return False
            previous, total, e = columns[e], total + values[e], e + 1
        if previous >= n or not fabs(total - 1) <= tolerance:
            return False
    return True


def number_sinks(matrix):
    """Each state's position among those with no edge to another, or NO_EXIT; and those states."""
    cdef Py_ssize_t i, j, n = len(matrix)
    cdef const double *row = <double *>memory_of(matrix, n * n, sizeof(double))
    cdef list sinks = []
    numbers = np.empty(n, np.int32)
    cdef int32_t *exits = <int32_t *>memory_of(numbers, n, sizeof(int32_t))
    for i in range(n):
        exits[i] = CM_NO_EXIT
        # An edge is likeliest just after the diagonal.
        for j in range(i + 1, i + n):
            if row[j if j < n else j - n] > 0:
                break
        else:
            exits[i] = len(sinks)
            sinks.append(i)
        row += n
    return numbers, sinks


def first_is_hub(const double[:, :] matrix):
    """Whether the first state has an edge to and from every other."""
    cdef Py_ssize_t i
    require(matrix.shape[0] == matrix.shape[1])
    for i in range(1, matrix.shape[0]):
        if not (matrix[0, i] > 0 and matrix[i, 0] > 0):
            return False
    return True


cdef inline bint are_zeros(const double *values) noexcept nogil:
    cdef uint64_t bits[8]
    memcpy(bits, values, sizeof(bits))
    return not (bits[0] | bits[1] | bits[2] | bits[3] | bits[4] | bits[5] | bits[6] | bits[7])


def positive_pattern(const double[:, ::1] matrix):
    """The CSR bounds and columns of the positive entries."""
    cdef Py_ssize_t i, j, first, filled = 0, n = matrix.shape[0]
    require(n == matrix.shape[1] and n * n < 2**31 - 1)
    bounds, columns = np.empty(n + 1, np.int32), np.empty(n * n + 1, np.int32)
    cdef int32_t[::1] indptr = bounds, indices = columns
    cdef int32_t *cells = &indices[0]
    cdef const double *row
    with nogil:
        indptr[0] = 0
        for i in range(n):
            row = &matrix[i, 0]
            for first in range(0, n, 8):
                if first + 8 > n or not are_zeros(row + first):
                    for j in range(first, min(first + 8, n)):
                        cells[filled] = j
                        filled += row[j] > 0
            indptr[i + 1] = filled
    return bounds, columns[:filled]


def find_classes(bounds, columns):
    """The class of each state, and whether each class is closed."""
    cdef Py_ssize_t count = 0, n = len(bounds) - 1
    cdef const int32_t *indptr = narrow(bounds)
    cdef const int32_t *indices = narrow(columns)
    require(has_valid_bounds(indptr, n, len(columns)) and cm_all_states(n, indices, len(columns)))
    of_state = zeros(n, int64)
    cdef int64_t *classes = <int64_t *>memory_of(of_state, n, sizeof(int64_t))
    cdef int32_t *work = <int32_t *>allocate(4 * n * sizeof(int32_t) + n)
    cdef uint8_t *closed = <uint8_t *>(work + 4 * n)
    try:
        with nogil:
            memset(closed, 0, n)
            if cm_surely_connected(n, indptr, indices, work, closed):
                closed[0] = count = 1
            else:
                count = cm_find_classes(n, indptr, indices, work, classes, closed)
        is_closed = empty(count, flag)
        memcpy(memory_of(is_closed, count, 1), closed, count)
    finally:
        PyMem_Free(work)
    return of_state, is_closed


def find_periods(
    const int32_t[::1] indptr,
    const int32_t[::1] indices,
    const int64_t[::1] classes,
    int64_t[::1] periods,
):
    """Fill in the periods that are not yet 1, by a breadth-first search of each class."""
    cdef Py_ssize_t root, head, tail, e, state, other, n = classes.shape[0]
    cdef int64_t period, slack
    cdef int64_t[::1] depth = np.zeros(n, np.int64), queue = np.empty(n, np.int64)
    require(indptr.shape[0] == n + 1)
    for root in range(n):
        require(0 <= classes[root] < periods.shape[0])
        if depth[root] or periods[classes[root]]:
            continue
        queue[0], depth[root], head, tail, period = root, 1, 0, 1, 0
        while head < tail and period != 1:
            state = queue[head]
            head += 1
            require(0 <= indptr[state] and indptr[state + 1] <= indices.shape[0])
            for e in range(indptr[state], indptr[state + 1]):
                other = indices[e]
                require(0 <= other < n)
                if classes[other] != classes[root]:
                    continue
                if not depth[other]:
                    queue[tail], depth[other] = other, depth[state] + 1
                    tail += 1
                # The length of any cycle is the sum of these slacks along it.
                slack = depth[state] + 1 - depth[other]
                while slack:
                    period, slack = slack, period % slack
        periods[classes[root]] = period
