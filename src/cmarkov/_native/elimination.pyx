"""Wraps csrc/elimination. A mass array has two columns: value and binary exponent."""

import numpy as np

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t

from cmarkov._native.status cimport check_status, require
from cmarkov.capi cimport _kernel_tables


cdef extern from "gth.h" nogil:
    enum:
        CM_GTH_MAX_PANEL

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

    void cm_passage_front(const double *, ptrdiff_t, const uint8_t *, ptrdiff_t, double *)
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
    require(last - first <= CM_GTH_MAX_PANEL)
    with nogil:
        failed = kernels.eliminate_panel(front.shape[0], front.shape[1], first, last, &front[0, 0])
    return failed


def passage_front(const double[:, ::1] matrix, const uint8_t[::1] members):
    cdef Py_ssize_t i, m = 0
    require(matrix.shape[0] == matrix.shape[1] == members.shape[0])
    for i in range(members.shape[0]):
        m += members[i] != 0
    front = np.empty((m + 1, m + 2))
    cdef double[:, ::1] cells = front
    with nogil:
        cm_passage_front(&matrix[0, 0], matrix.shape[0], &members[0], m, &cells[0, 0])
    return front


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


def add_block(const double[:, :] block, const int64_t[::1] places, double[:, ::1] front):
    """Add a block at the given rows and columns. Its surplus columns go to the front's last."""
    cdef Py_ssize_t i, j, n = places.shape[0], sides = front.shape[1] - front.shape[0]
    cdef double *row
    require(sides >= 0 and block.shape[0] == n and block.shape[1] == n + sides)
    for i in range(n):
        require(0 <= places[i] < front.shape[0])
    with nogil:
        for i in range(n):
            row = &front[places[i], 0]
            for j in range(n):
                row[places[j]] += block[i, j]
            for j in range(sides):
                row[front.shape[0] + j] += block[i, n + j]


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
