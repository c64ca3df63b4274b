"""Wraps csrc/elimination. A mass array has two columns: value and binary exponent."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t, uintptr_t

from cmarkov._native.status cimport check_status, require
from cmarkov.capi cimport _kernel_tables


cdef extern from "gth.h" nogil:
    ctypedef struct cm_gth_kernels:
        ptrdiff_t (*eliminate_panel)(
            ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *
        ) noexcept nogil


cdef extern from "dispatch.h":
    ctypedef struct cm_kernels:
        const cm_gth_kernels *gth


cdef extern from "elimination/elimination.h" nogil:
    ctypedef struct cm_wide:
        pass

    ctypedef struct cm_peeling:
        ptrdiff_t steps, capacity
        int32_t *states
        int32_t *neighbours
        int64_t *bounds
        double *pivots
        double *weights

    void cm_passage_front(
        const double *, ptrdiff_t, const int32_t *, ptrdiff_t, const uint8_t *, ptrdiff_t, double *
    )
    void cm_spread_mass(const double *, ptrdiff_t, ptrdiff_t, cm_wide *)
    void cm_collect_panel(const double *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *)
    int cm_peel(int32_t, int32_t *, int32_t *, int32_t *, double *, cm_peeling *)
    void cm_peeled_mass(const cm_peeling *, cm_wide *)
    void cm_peeled_forward(const cm_peeling *, ptrdiff_t, double *)
    void cm_peeled_backward(const cm_peeling *, ptrdiff_t, double *)
    int cm_dissect(
        int32_t, const int32_t *, const int32_t *, int32_t, int32_t, int32_t, int32_t *, uint8_t *
    )


def eliminate_panel(double[:, ::1] front, Py_ssize_t first, Py_ssize_t last):
    cdef const cm_gth_kernels *kernels = (<const cm_kernels *>_kernel_tables()).gth
    cdef ptrdiff_t failed
    require(0 <= first <= last <= front.shape[0] <= front.shape[1])
    with nogil:
        failed = kernels.eliminate_panel(front.shape[0], front.shape[1], first, last, &front[0, 0])
    return failed


def passage_front(
    const double[:, ::1] matrix, const uint8_t[::1] members, const uint8_t[::1] goals
):
    cdef Py_ssize_t i, m = 0
    cdef const uint8_t *marked = NULL
    if goals is not None:
        require(goals.shape[0] == members.shape[0])
        marked = <const uint8_t *>&goals[0]
    require(matrix.shape[0] == matrix.shape[1] == members.shape[0])
    cdef int32_t[::1] order = np.empty(members.shape[0], np.int32)
    for i in range(members.shape[0]):
        order[m if members[i] else members.shape[0] - 1 - (i - m)] = i
        m += members[i] != 0
    # Bands are counted back from column m. With it on a cache line, no vector straddles two.
    cdef Py_ssize_t width = m + 2 + (-(m + 2) & 7 if m > 64 else 0)
    room = np.empty((m + 1) * width + 7)
    cdef double[::1] cells = room
    cdef Py_ssize_t skip = (8 - <uintptr_t>&cells[m] // sizeof(double) % 8) % 8
    with nogil:
        cm_passage_front(&matrix[0, 0], matrix.shape[0], &order[0], m, marked, width, &cells[skip])
    return room[skip:skip + (m + 1) * width].reshape(m + 1, width)


def spread_mass(const double[:, ::1] columns, double[:, ::1] mass):
    require(columns.shape[0] <= columns.shape[1] == mass.shape[0] and mass.shape[1] == 2)
    with nogil:
        cm_spread_mass(&columns[0, 0], columns.shape[0], mass.shape[0], <cm_wide *>&mass[0, 0])


def collect_panel(
    const double[:, ::1] rows, Py_ssize_t first, Py_ssize_t last, double[:, ::1] values
):
    require(0 <= first <= last <= min(rows.shape[0], rows.shape[1], values.shape[0]))
    with nogil:
        cm_collect_panel(&rows[0, 0], rows.shape[1], first, last, values.shape[1], &values[0, 0])


cdef class Assembler:
    """Builds dense fronts from the entries of a matrix on n states."""

    cdef const int64_t[::1] rows, columns
    cdef const double[::1] values
    # For each state, its row in the open front or -1.
    cdef int64_t[::1] places, found
    cdef double[:, ::1] front

    def __cinit__(
        self,
        Py_ssize_t n,
        const int64_t[::1] rows,
        const int64_t[::1] columns,
        const double[::1] values,
    ):
        cdef Py_ssize_t e
        require(rows.shape[0] == columns.shape[0] == values.shape[0])
        for e in range(rows.shape[0]):
            require(0 <= rows[e] < n and 0 <= columns[e] < n)
        self.rows, self.columns, self.values = rows, columns, values
        self.places, self.found = np.full(n, -1, np.int64), np.empty(n, np.int64)

    cdef inline Py_ssize_t _note(self, int64_t state, Py_ssize_t count) noexcept:
        if self.places[state] >= 0:
            return count
        self.places[state], self.found[count] = count, state
        return count + 1

    def states(self, int64_t first, int64_t last, Py_ssize_t start, Py_ssize_t stop, inherited):
        """The sorted union of first..last-1, the ends of entries start..stop-1 and some arrays."""
        cdef Py_ssize_t i, count = 0, n = self.places.shape[0]
        cdef const int64_t[::1] others
        require(0 <= first <= last <= n and 0 <= start <= stop <= self.rows.shape[0])
        for i in range(first, last):
            count = self._note(i, count)
        for i in range(start, stop):
            count = self._note(max(self.rows[i], self.columns[i]), count)
        for others in inherited:
            for i in range(others.shape[0]):
                require(0 <= others[i] < n)
                count = self._note(others[i], count)
        result = np.empty(count, np.int64)
        cdef int64_t[::1] cells = result
        for i in range(count):
            cells[i] = self.found[i]
            self.places[cells[i]] = -1
        result.sort()
        return result

    def assemble(
        self, const int64_t[::1] states, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t sides, blocks
    ):
        """The front of entries start..stop-1, plus each (states, block) left by earlier fronts."""
        cdef Py_ssize_t i, row, column, n = states.shape[0]
        require(sides >= 0 and 0 <= start <= stop <= self.rows.shape[0])
        for i in range(n):
            require(0 <= states[i] < self.places.shape[0])
        self.front = result = np.zeros((n, n + sides))
        try:
            for i in range(n):
                self.places[states[i]] = i
            for i in range(start, stop):
                row, column = self.places[self.rows[i]], self.places[self.columns[i]]
                require(row >= 0 and column >= 0)
                self.front[row, column] = self.values[i]
            for boundary, block in blocks:
                self._add(boundary, block)
        finally:
            for i in range(n):
                self.places[states[i]] = -1
        return result

    cdef int _add(self, const int64_t[::1] states, const double[:, ::1] block) except -1:
        cdef Py_ssize_t i, j, n = states.shape[0], size = self.front.shape[0]
        cdef Py_ssize_t sides = self.front.shape[1] - size
        cdef int64_t *places = &self.found[0]
        cdef double *row
        require(n <= size and block.shape[0] == n and block.shape[1] == n + sides)
        require(n <= self.found.shape[0])
        for i in range(n):
            require(0 <= states[i] < self.places.shape[0] and self.places[states[i]] >= 0)
            places[i] = self.places[states[i]]
        with nogil:
            for i in range(n):
                row = &self.front[places[i], 0]
                for j in range(n):
                    row[places[j]] += block[i, j]
                for j in range(sides):
                    row[size + j] += block[i, n + j]
        return 0


def dissect(
    const int32_t[::1] indptr, const int32_t[::1] indices, int leaf, int limit, int32_t[::1] order
):
    cdef int status
    cdef int32_t n = indptr.shape[0] - 1, count = order.shape[0]
    begins = np.empty(count, np.uint8)
    cdef uint8_t[::1] flags = begins
    with nogil:
        status = cm_dissect(n, &indptr[0], &indices[0], leaf, limit, count, &order[0], &flags[0])
    check_status(status)
    return np.flatnonzero(begins)


cdef class Peeling:
    """Removes the cheap states. The first ``edges`` entries of the arrays are then what is left."""

    cdef cm_peeling record
    cdef int32_t n
    cdef tuple buffers
    cdef readonly int32_t edges
    cdef readonly object removed

    def __cinit__(self, int32_t n, int32_t[::1] sources, int32_t[::1] targets, double[::1] weights):
        cdef int status
        require(n > 0 and sources.shape[0] == targets.shape[0] == weights.shape[0] < 2**31 - 1)
        capacity = 3 * weights.shape[0] + 1
        removed = np.empty(n, np.int32)
        cdef int32_t[::1] states = removed, neighbours = np.empty(capacity, np.int32)
        cdef int64_t[::1] bounds = np.empty(2 * <int64_t>n + 1, np.int64)
        cdef double[::1] pivots = np.empty(n), shares = np.empty(capacity)
        self.buffers = (states, neighbours, bounds, pivots, shares)
        self.record = cm_peeling(
            0, capacity, &states[0], &neighbours[0], &bounds[0], &pivots[0], &shares[0]
        )
        self.n, self.edges = n, weights.shape[0]
        with nogil:
            status = cm_peel(n, &self.edges, &sources[0], &targets[0], &weights[0], &self.record)
        check_status(status)
        self.removed = removed[:self.record.steps]

    def spread_mass(self, double[:, ::1] mass):
        require(mass.shape[0] == self.n and mass.shape[1] == 2)
        with nogil:
            cm_peeled_mass(&self.record, <cm_wide *>&mass[0, 0])

    def forward(self, double[:, ::1] values):
        require(values.shape[0] == self.n)
        with nogil:
            cm_peeled_forward(&self.record, values.shape[1], &values[0, 0])

    def backward(self, double[:, ::1] values):
        require(values.shape[0] == self.n)
        with nogil:
            cm_peeled_backward(&self.record, values.shape[1], &values[0, 0])
