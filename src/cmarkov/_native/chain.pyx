# cython: binding=False
"""Wraps csrc/chain."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from cmarkov._native.held cimport memory_of
from cmarkov._native.labels cimport as_int64, integers
from cmarkov._native.status cimport check_status, require


cdef extern from "chain/chain.h" nogil:
    ctypedef struct cm_slot:
        pass

    int cm_count_pairs(const int64_t *, ptrdiff_t, int64_t, ptrdiff_t, uint32_t *, uint8_t *)
    int cm_score_pairs(
        const double *, ptrdiff_t, ptrdiff_t, const int64_t *, const int64_t *, const int64_t *,
        ptrdiff_t, double *
    )
    int cm_build_slots(
        ptrdiff_t, const int64_t *, const int32_t *, const double *, ptrdiff_t, cm_slot *
    )
    void cm_walk(
        const int64_t *, const cm_slot *, ptrdiff_t, const double *, ptrdiff_t, ptrdiff_t, int64_t *
    )
    ptrdiff_t cm_walk_unprepared(
        ptrdiff_t, const double *, const double *, ptrdiff_t, ptrdiff_t *, int64_t *
    )
    int cm_shuffle_table(
        const int64_t *, ptrdiff_t, const int64_t *, ptrdiff_t, ptrdiff_t, uint64_t *, double *
    )


cdef enum:
    FEW = 32

cdef object empty = np.empty


def count_pairs(
    const int64_t[::1] values, int64_t low, uint32_t[:, ::1] table, uint8_t[:, ::1] units
):
    cdef bint fits
    cdef Py_ssize_t width = table.shape[0]
    cdef uint8_t *small = NULL
    require(table.shape[1] == width)
    if units is not None:
        require(units.shape[0] == units.shape[1] == width)
        small = &units[0, 0]
    with nogil:
        fits = cm_count_pairs(&values[0], values.shape[0], low, width, &table[0, 0], small)
    return fits


ctypedef fused index:
    int32_t
    int64_t


def split_rows(const int64_t[::1] keys, int64_t n, index[::1] indptr, index[::1] indices):
    """Fill the CSR arrays from sorted keys ``row * n + column``."""
    cdef Py_ssize_t row, i = 0
    cdef int64_t origin
    require(keys.shape[0] == indices.shape[0] and indptr.shape[0] > 0)
    indptr[0] = 0
    for row in range(indptr.shape[0] - 1):
        origin = row * n
        while i < keys.shape[0] and keys[i] - origin < n:
            indices[i] = keys[i] - origin
            i += 1
        indptr[row + 1] = i
    require(i == keys.shape[0])


def score_pairs(matrix, contexts, codes, lengths):
    """The log-probability of each sequence, from contiguous float64 and int64 arrays."""
    cdef Py_ssize_t i, n_rows, n_columns, left = len(codes), count = len(lengths)
    cdef int status
    n_rows, n_columns = matrix.shape
    lengths, result = as_int64(lengths), empty(count)
    cdef const int64_t *sizes = integers(lengths)
    cdef double *sums = <double *>memory_of(result, count, sizeof(double))
    cdef const double *table = <double *>memory_of(matrix, n_rows * n_columns, sizeof(double))
    cdef const int64_t *rows = <int64_t *>memory_of(contexts, left, sizeof(int64_t))
    cdef const int64_t *columns = <int64_t *>memory_of(codes, left, sizeof(int64_t))
    for i in range(count):
        require(0 <= sizes[i] <= left)
        left -= sizes[i]
    with nogil:
        status = cm_score_pairs(table, n_rows, n_columns, rows, columns, sizes, count, sums)
    check_status(status)
    return result


def likeliest(array, Py_ssize_t row, k, labels):
    """The labels and values of the k largest in a row that are positive; of equals, the first.

    The array has one entry for each label, or whole rows of them.
    """
    cdef Py_ssize_t best[FEW + 1]
    cdef Py_ssize_t i, place, count = 0, n = len(labels), size = array.size, wanted = min(k, n)
    require(0 <= row and (row + 1) * n <= size)
    cdef const double *values = <double *>memory_of(array, size, sizeof(double)) + row * n
    cdef double least = 0.0
    require(k > 0)
    if wanted > FEW:
        order = np.argsort(-array.reshape(-1, n)[row], kind="stable")[:wanted].tolist()
        return [(labels[i], values[i]) for i in order if values[i] > 0]
    for i in range(n):
        if values[i] > least:
            place = count
            while place and values[best[place - 1]] < values[i]:
                best[place] = best[place - 1]
                place -= 1
            best[place], count = i, min(count + 1, wanted)
            least = values[best[wanted - 1]] if count == wanted else 0.0
    return [(labels[best[i]], values[best[i]]) for i in range(count)]


def estimate_rows(
    const int64_t[::1] keys,
    const int64_t[::1] counts,
    const int64_t[::1] shorter,
    double smoothing,
    double[:, ::1] matrix,
):
    """Turn zeros into the probabilities that chain/estimate.py defines."""
    cdef Py_ssize_t context, e, j, start, stop = 0, n = matrix.shape[1]
    cdef double total, pull = smoothing * n
    cdef double *row
    require(keys.shape[0] == counts.shape[0])
    require(matrix.shape[0] <= max(n, shorter.shape[0]))
    for context in range(matrix.shape[0]):
        row, start, total = &matrix[context, 0], stop, 0.0
        while stop < keys.shape[0] and <uint64_t>(keys[stop] - context * n) < <uint64_t>n:
            total += counts[stop]
            stop += 1
        if context < n and (stop == start or stop == start + 1 and keys[start] % n == context):
            row[context] = 1.0
            continue
        for e in range(start, stop):
            row[keys[e] - context * n] = counts[e] if smoothing else counts[e] / total
        if smoothing and context < n:
            for j in range(n):
                row[j] = (row[j] + smoothing) / (total + pull)
        elif smoothing:
            require(0 <= shorter[context] < context)
            for j in range(n):
                row[j] = (row[j] + pull * matrix[shorter[context], j]) / (total + pull)
    require(stop == keys.shape[0])


def shuffle_table(
    const int64_t[::1] rows, const int64_t[::1] columns, uint64_t seed, double[::1] sums
):
    """Returns the next seed."""
    cdef int status
    cdef int64_t balance = 0
    cdef Py_ssize_t i
    for i in range(rows.shape[0]):
        require(rows[i] > 0)
        balance += rows[i]
    for i in range(columns.shape[0]):
        require(columns[i] > 0)
        balance -= columns[i]
    require(balance == 0 and rows.shape[0] > 0)
    with nogil:
        status = cm_shuffle_table(
            &rows[0], rows.shape[0], &columns[0], columns.shape[0], sums.shape[0], &seed, &sums[0]
        )
    check_status(status)
    return seed


def unprepared_path(
    const double[:, ::1] matrix, int64_t first, const double[::1] uniforms, ptrdiff_t budget
):
    """The start of Walker.path for a validated dense matrix, and what is left of a budget of rows.

    Each change of state costs the table of one row.
    """
    cdef Py_ssize_t n = matrix.shape[0], steps = uniforms.shape[0]
    require(0 <= first < n == matrix.shape[1])
    result = np.empty(steps + 1, np.int64)
    cdef int64_t *path = <int64_t *>memory_of(result, steps + 1, sizeof(int64_t))
    path[0] = first
    with nogil:
        steps = cm_walk_unprepared(n, &matrix[0, 0], &uniforms[0], steps, &budget, path)
    return result[:steps + 1], budget


cdef class Walker:
    """Alias tables for a validated CSR matrix, or a dense one if ``indices`` is None."""

    cdef const int64_t[::1] indptr
    cdef int64_t[:, ::1] slots
    cdef Py_ssize_t n, degree

    def __cinit__(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] values
    ):
        cdef int status
        cdef Py_ssize_t i, longest = 0
        cdef const int32_t *columns = NULL
        if indices is not None:
            columns = <const int32_t *>&indices[0]
        self.n = indptr.shape[0] - 1
        require(self.n > 0 and indptr[0] == 0 and indptr[self.n] == values.shape[0])
        require(indices is None or indices.shape[0] == values.shape[0])
        for i in range(self.n):
            longest = max(longest, indptr[i + 1] - indptr[i])
        # Rows padded to one length are quicker to walk.
        self.degree = longest if self.n * longest <= 2 * values.shape[0] else 0
        self.indptr = indptr
        self.slots = empty((self.n * self.degree or values.shape[0], 2), np.int64)
        with nogil:
            status = cm_build_slots(
                self.n, &indptr[0], columns, &values[0], self.degree, <cm_slot *>&self.slots[0, 0]
            )
        check_status(status)

    def path(self, int64_t first, const double[::1] uniforms):
        """One path, with a step for each number."""
        require(0 <= first < self.n)
        result = np.empty(uniforms.shape[0] + 1, np.int64)
        cdef int64_t[::1] path = result
        cdef const cm_slot *slots = <cm_slot *>&self.slots[0, 0]
        path[0] = first
        cm_walk(&self.indptr[0], slots, self.degree, &uniforms[0], 1, uniforms.shape[0], &path[0])
        return result

    def walk(self, const double[:, ::1] uniforms, int64_t[:, ::1] paths):
        """Continue each path from its first column."""
        cdef Py_ssize_t i, steps = uniforms.shape[1]
        cdef const cm_slot *slots = <cm_slot *>&self.slots[0, 0]
        require(paths.shape[0] == uniforms.shape[0] and paths.shape[1] == steps + 1)
        for i in range(paths.shape[0]):
            require(0 <= paths[i, 0] < self.n)
        with nogil:
            cm_walk(
                &self.indptr[0], slots, self.degree, &uniforms[0, 0], paths.shape[0], steps,
                &paths[0, 0]
            )
