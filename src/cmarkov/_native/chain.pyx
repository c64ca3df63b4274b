"""Wraps csrc/chain."""

import numpy as np

from cpython.object cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from cmarkov._native.status cimport check_status, require


cdef extern from "chain/chain.h" nogil:
    ctypedef struct cm_slot:
        pass

    int cm_count_pairs(const int64_t *, ptrdiff_t, int64_t, ptrdiff_t, uint32_t *, uint8_t *)
    int cm_sum_pairs(
        const double *, ptrdiff_t, ptrdiff_t, const int64_t *, const int64_t *, const int64_t *,
        ptrdiff_t, double *
    )
    int cm_build_slots(ptrdiff_t, const int64_t *, const int32_t *, const double *, cm_slot *)
    void cm_walk(
        const int64_t *, const cm_slot *, ptrdiff_t, const double *, ptrdiff_t, ptrdiff_t, int64_t *
    )
    int cm_shuffle_table(
        const int64_t *, ptrdiff_t, const int64_t *, ptrdiff_t, ptrdiff_t, uint64_t *, double *
    )


cdef enum:
    REMEMBERED_BITS = 10


def number_labels(tuple labels, dict positions, int64_t[::1] codes):
    """Write each label's position, adding new labels to ``positions`` as they come."""
    # Data mostly repeats a few objects, and the tuple keeps them alive, so an address is enough.
    cdef PyObject *recent[1 << REMEMBERED_BITS]
    cdef int64_t recent_codes[1 << REMEMBERED_BITS]
    cdef Py_ssize_t i
    cdef uint64_t slot
    require(len(labels) == codes.shape[0])
    memset(recent, 0, sizeof(recent))
    for i in range(codes.shape[0]):
        label = labels[i]
        slot = <uintptr_t><PyObject *>label * 0x9E3779B97F4A7C15ULL >> (64 - REMEMBERED_BITS)
        if recent[slot] != <PyObject *>label:
            code = positions.get(label)
            if code is None:
                code = positions[label] = len(positions)
            recent[slot], recent_codes[slot] = <PyObject *>label, code
        codes[i] = recent_codes[slot]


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


def pair_keys(const int64_t[::1] values, const int64_t[::1] lengths, int64_t low, Py_ssize_t width):
    """The offsets from ``low`` that occur, and in terms of those the key of every pair."""
    cdef Py_ssize_t i, t, n = 0, filled = 0, start = 0
    cdef int64_t previous, current
    require(0 < width < 2**31)
    cdef int32_t[::1] rank = np.zeros(width, np.int32)
    seen, keys = np.empty(min(width, values.shape[0]) + 1, np.int64), np.empty_like(values)
    cdef int64_t[::1] offsets = seen, pairs = keys
    for t in range(values.shape[0]):
        require(<uint64_t>values[t] - <uint64_t>low < <uint64_t>width)
        rank[values[t] - low] = 1
    for i in range(width):
        offsets[n] = i
        rank[i], n = n, n + rank[i]
    for i in range(lengths.shape[0]):
        require(0 <= lengths[i] <= values.shape[0] - start)
        previous = rank[values[start] - low] if lengths[i] else 0
        for t in range(start + 1, start + lengths[i]):
            current = rank[values[t] - low]
            pairs[filled], previous = previous * n + current, current
            filled += 1
        start += lengths[i]
    return seen[:n], keys[:filled]


def merge_repeats(int64_t[::1] keys):
    """Move the distinct values of a sorted array to its front, and return their counts."""
    cdef Py_ssize_t i, last = 0
    cdef int64_t key, previous, run = 0
    cdef bint is_new
    result = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] counts = result
    if not keys.shape[0]:
        return result
    previous = keys[0]
    for i in range(keys.shape[0]):
        key = keys[i]
        is_new = key != previous
        last += is_new
        run = (run & (is_new - 1)) + 1
        keys[last], counts[last], previous = key, run, key
    return result[:last + 1]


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


ctypedef fused tally:
    uint32_t
    int64_t


def compact_pairs(const tally[:, ::1] table, int64_t low, const int64_t[::1] firsts):
    """The values that occur, how often each is first, and the key and count of each pair."""
    cdef Py_ssize_t i, j, n = 0, filled = 0, width = table.shape[0]
    require(table.shape[1] == width)
    tallies = np.zeros(2 * width, np.int64)
    cdef int64_t[::1] starts = tallies, values = starts[width:]
    for i in range(firsts.shape[0]):
        require(<uint64_t>firsts[i] - <uint64_t>low < <uint64_t>width)
        starts[firsts[i] - low] += 1
    for i in range(width):
        for j in range(width):
            filled += table[i, j] != 0
            values[j] |= table[i, j]
    for j in range(width):
        if values[j] or starts[j]:
            values[n], starts[n] = j, starts[j]
            n += 1
    # One spare cell lets the loop write without a branch.
    runs = np.empty((2, filled + 1), np.int64)
    cdef int64_t[:, ::1] cells = runs
    cdef int64_t *keys = &cells[0, 0]
    cdef int64_t *counts = &cells[1, 0]
    cdef const tally *row
    filled = 0
    for i in range(n):
        row = &table[values[i], 0]
        for j in range(n):
            keys[filled], counts[filled] = i * n + j, row[values[j]]
            filled += counts[filled] != 0
    return [values[i] + low for i in range(n)], tallies[:n], runs[0, :filled], runs[1, :filled]


def sum_pairs(
    const double[:, ::1] table,
    const int64_t[::1] rows,
    const int64_t[::1] columns,
    const int64_t[::1] lengths,
    double[::1] sums,
):
    cdef int status
    cdef int64_t left = rows.shape[0]
    cdef Py_ssize_t i
    require(rows.shape[0] == columns.shape[0] and lengths.shape[0] == sums.shape[0])
    for i in range(lengths.shape[0]):
        require(0 <= lengths[i] <= left)
        left -= lengths[i]
    with nogil:
        status = cm_sum_pairs(
            &table[0, 0], table.shape[0], table.shape[1], &rows[0], &columns[0], &lengths[0],
            lengths.shape[0], &sums[0]
        )
    check_status(status)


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


cdef class Walker:
    """Alias tables for a validated CSR matrix, or a dense one if ``indices`` is None."""

    cdef const int64_t[::1] indptr
    cdef int64_t[:, ::1] slots
    cdef Py_ssize_t n, degree

    def __cinit__(
        self, const int64_t[::1] indptr, const int32_t[::1] indices, const double[::1] values
    ):
        cdef int status
        cdef const int32_t *columns = NULL
        if indices is not None:
            columns = <const int32_t *>&indices[0]
        self.n = indptr.shape[0] - 1
        require(self.n > 0 and indptr[0] == 0 and indptr[self.n] == values.shape[0])
        require(indices is None or indices.shape[0] == values.shape[0])
        self.indptr, self.slots = indptr, np.empty((values.shape[0], 2), np.int64)
        self.degree = indptr[1] if (np.diff(indptr) == indptr[1]).all() else 0
        with nogil:
            status = cm_build_slots(
                self.n, &indptr[0], columns, &values[0], <cm_slot *>&self.slots[0, 0]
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
