"""n-best paths, posterior sampling and smoothing. cmarkov.inference.paths builds the arguments."""

from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint8_t, uint64_t

from cmarkov._native.status cimport CM_IMPOSSIBLE, check_status, require
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef extern from "paths.h" nogil:
    enum:
        CM_PATHS_PADDING
    ctypedef struct cm_moves:
        Py_ssize_t n_states
        const int64_t *starts
        const int64_t *sources
        const double *values
        Py_ssize_t step_stride
    ctypedef struct cm_filtered:
        const double *rows
        Py_ssize_t first, n_rows
        int are_beliefs
    ctypedef struct cm_paths:
        int64_t *states
        Py_ssize_t n_paths, n_rows
    ctypedef struct cm_trellis:
        cm_moves moves
        const double *start
        const double *matrix
        void *context
        const double *(*densities)(void *, Py_ssize_t, Py_ssize_t) noexcept nogil
        int (*interrupted)(void *) noexcept nogil
    ctypedef struct cm_paths_kernels:
        int sample(const cm_moves *, const cm_filtered *, const int64_t *, Py_ssize_t, uint64_t,
                   const cm_paths *, uint8_t *) nogil
        int smooth(const cm_moves *, const cm_filtered *, int, double *) nogil
        int n_best(const cm_trellis *, const int64_t *, Py_ssize_t, const cm_paths *, double *,
                   Py_ssize_t) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_paths_kernels *paths

PADDING = CM_PATHS_PADDING


cdef inline const cm_paths_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).paths


cdef class Moves:
    """A cm_moves. ``values`` has one row, or one for each row of the data."""

    cdef cm_moves moves
    cdef tuple arrays

    def __cinit__(
        self, const int64_t[::1] starts, const int64_t[::1] sources, const double[:, ::1] values
    ):
        cdef Py_ssize_t n = starts.shape[0] - 2, width = values.shape[1]
        require(n > 0 and starts[n + 1] == sources.shape[0] == width)
        self.arrays = starts, sources, values
        self.moves = cm_moves(
            n, &starts[0], &sources[0], &values[0, 0], width if values.shape[0] > 1 else 0
        )

    def sample(
        self,
        const double[:, ::1] rows,
        Py_ssize_t first,
        bint are_beliefs,
        const int64_t[::1] bounds,
        uint64_t seed,
        int64_t[:, ::1] states,
    ):
        """Draw the states of these filtered rows. Return which sequences need beliefs."""
        require(rows.shape[1] == self.moves.n_states and first + rows.shape[0] <= states.shape[1])
        cdef cm_filtered filtered = cm_filtered(&rows[0, 0], first, rows.shape[0], are_beliefs)
        cdef cm_paths paths = cm_paths(&states[0, 0], states.shape[0], states.shape[1])
        result = np.zeros(bounds.shape[0] - 1, np.uint8)
        cdef uint8_t[::1] lost = result
        with nogil:
            status = kernels().sample(
                &self.moves, &filtered, &bounds[0], lost.shape[0], seed, &paths, &lost[0]
            )
        check_status(status)
        return result

    def smooth(self, const double[:, ::1] beliefs, bint ended):
        """The posteriors of consecutive rows, or None if the sequence cannot end there."""
        require(beliefs.shape[1] == self.moves.n_states and not self.moves.step_stride)
        cdef cm_filtered filtered = cm_filtered(&beliefs[0, 0], 0, beliefs.shape[0], True)
        result = np.empty((filtered.n_rows, self.moves.n_states))
        cdef double[:, ::1] out = result
        with nogil:
            status = kernels().smooth(&self.moves, &filtered, ended, &out[0, 0])
        return None if status == CM_IMPOSSIBLE or check_status(status) else result

    def n_best(
        self,
        const double[::1] start,
        const double[:, ::1] matrix,
        Densities densities not None,
        const int64_t[::1] bounds,
        int64_t[:, ::1] states,
        double[:, :] log_prob,
    ):
        """Fill these sequences' part of ``states``, and their columns ``log_prob``."""
        cdef cm_trellis trellis = cm_trellis(
            self.moves, &start[0], NULL, <void *>densities, fetch, interrupted
        )
        if matrix is not None:
            trellis.matrix = &matrix[0, 0]
        cdef cm_paths paths = cm_paths(&states[0, 0], states.shape[0], states.shape[1])
        cdef Py_ssize_t stride = log_prob.strides[0] // sizeof(double)
        require(log_prob.shape[0] == paths.n_paths and log_prob.shape[1] == bounds.shape[0] - 1)
        with nogil:
            status = kernels().n_best(
                &trellis, &bounds[0], log_prob.shape[1], &paths, &log_prob[0, 0], stride
            )
        if densities.error is not None:
            raise densities.error
        check_status(status)


cdef class Densities:
    """Holds a block of log densities. ``evaluate(first, n)`` returns at least n rows.

    The work stops soon after anything is put in the list ``stop``.
    """

    cdef object evaluate, error, stop, block
    cdef const double *rows
    cdef Py_ssize_t first, end, n_states

    def __cinit__(self, evaluate, stop):
        self.evaluate, self.stop = evaluate, stop

    cdef void load(self, Py_ssize_t first, Py_ssize_t n) noexcept with gil:
        cdef const double[:, ::1] rows
        try:
            self.rows, self.block = NULL, None
            rows = self.block = self.evaluate(first, n)
            require(rows.shape[0] >= n)
            self.rows, self.n_states = &rows[0, 0], rows.shape[1]
            self.first, self.end = first, first + rows.shape[0]
        except BaseException as error:
            self.error = error


cdef const double *fetch(void *context, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    if first < (<Densities>context).first or first + n > (<Densities>context).end:
        (<Densities>context).load(first, n)
    if (<Densities>context).rows == NULL:
        return NULL
    first -= (<Densities>context).first
    return (<Densities>context).rows + first * (<Densities>context).n_states


cdef int interrupted(void *context) noexcept with gil:
    try:
        PyErr_CheckSignals()
        return len((<Densities>context).stop) > 0
    except BaseException as error:
        (<Densities>context).error = error
        return True
