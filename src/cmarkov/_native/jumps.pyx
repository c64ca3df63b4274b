# cython: binding=False
"""Exact simulation of continuous-time chains."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdint cimport int64_t

from cmarkov._native.ctmc_api cimport require_below, require_bounds
from cmarkov._native.held cimport memory_of
from cmarkov._native.status cimport require

import numpy as np

cdef extern from "jumps/jumps.h" nogil:
    ctypedef struct cm_ctmc_position:
        int64_t path, state
        double time
    void cm_ctmc_accumulate_rates(
        int64_t n, const int64_t *indptr, const double *rates, double *cumulative)
    int64_t cm_ctmc_simulate(
        const int64_t *indptr, const int64_t *indices, const double *cumulative, int64_t n_paths,
        const int64_t *starts, int64_t start_stride, double duration, int64_t capacity,
        const double *exponentials, const double *uniforms, cm_ctmc_position *position,
        cm_ctmc_position *rows)

cdef object empty = np.empty, int64 = np.dtype(np.int64)

cdef enum:
    MAX_ROWS = 200_000_000
    LARGEST_BLOCK = 1 << 16
    ROWS_BEFORE_FORECAST = 1 << 22


cpdef int check_rows(rows) except -1:
    """Refuse a sample that would have this many rows, if that is too many."""
    if rows > MAX_ROWS:
        raise ValueError(
            f"the sample would have more than {MAX_ROWS:,} rows; ask for a shorter duration or "
            "fewer paths"
        )
    return 0


cdef tuple as_columns(const cm_ctmc_position *rows, int64_t count):
    cdef int64_t row
    size = count
    columns = empty(size, int64), empty(size), empty(size, int64)
    cdef int64_t *paths = <int64_t *>memory_of(columns[0], count, 8)
    cdef double *times = <double *>memory_of(columns[1], count, 8)
    cdef int64_t *states = <int64_t *>memory_of(columns[2], count, 8)
    for row in range(count):
        paths[row], times[row], states[row] = rows[row].path, rows[row].time, rows[row].state
    return columns


cdef class Jumps:
    """Positive rates in compressed rows, to draw paths from. It takes over the arrays."""

    cdef const int64_t[::1] indptr, indices
    cdef double[::1] cumulative
    cdef Py_ssize_t n
    cdef bint can_end

    def __cinit__(self, indptr, indices, rates):
        cdef Py_ssize_t i
        self.indptr, self.indices, self.cumulative, self.n = indptr, indices, rates, len(indptr) - 1
        require(self.indices.shape[0] == self.cumulative.shape[0])
        require_bounds(self.indptr, self.n, self.cumulative.shape[0])
        require_below(self.indices, self.n)
        cm_ctmc_accumulate_rates(self.n, &self.indptr[0], &self.cumulative[0], &self.cumulative[0])
        for i in range(self.n):
            self.can_end |= self.indptr[i] == self.indptr[i + 1]

    def simulate(self, starts, n_paths, double duration, random):
        """The path, time and state of each row. ``starts`` is one state, or one for each path."""
        check_rows(n_paths)
        cdef int64_t only = starts if type(starts) is int else 0
        if type(starts) is int:
            require(0 <= only < self.n)
            return self.draw(&only, 0, n_paths, duration, random)
        require_below(starts, self.n)
        return self.draw(<int64_t *>memory_of(starts, n_paths, 8), 1, n_paths, duration, random)

    cdef tuple draw(
        self, const int64_t *starts, int64_t start_stride, int64_t n_paths, double duration, random
    ):
        cdef cm_ctmc_position at = cm_ctmc_position(0, -1, 0)
        cdef cm_ctmc_position *rows = NULL
        cdef void *grown
        cdef const double *exponentials
        cdef const double *uniforms
        cdef int64_t count = 0, room = 0, size = min(16 * n_paths, 4096)
        try:
            while at.path < n_paths:
                if count > ROWS_BEFORE_FORECAST:
                    self.check_pace(count, at, n_paths, duration)
                if count + size > room:
                    room = count + count // 2 + size
                    grown = PyMem_Realloc(rows, room * sizeof(cm_ctmc_position))
                    if grown == NULL:
                        raise MemoryError()
                    rows = <cm_ctmc_position *>grown
                waits, choices = random.standard_exponential(size), random.random(size)
                exponentials = <double *>memory_of(waits, size, 8)
                uniforms = <double *>memory_of(choices, size, 8)
                with nogil:
                    count += cm_ctmc_simulate(
                        &self.indptr[0], &self.indices[0], &self.cumulative[0], n_paths, starts,
                        start_stride, duration, size, exponentials, uniforms, &at, rows + count)
                PyErr_CheckSignals()
                size = min(max(2 * size, 256), LARGEST_BLOCK)
            return as_columns(rows, count)
        finally:
            PyMem_Free(rows)

    cdef int check_pace(
        self, int64_t count, cm_ctmc_position at, int64_t n_paths, double duration
    ) except -1:
        """Refuse early when the pace leads far past the limit, unless absorption may end it."""
        cdef double share_done = (at.path + (at.time / duration if at.state >= 0 else 0)) / n_paths
        check_rows(count)
        return 0 if self.can_end else check_rows(count / (4 * share_done))
