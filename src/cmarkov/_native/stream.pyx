"""Filtering one row at a time. cmarkov.inference.stream checks the model and words the errors.

No Python runs between reading the state and writing it, so updates from several threads take turns.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from cmarkov._native.held cimport memory_of
from cmarkov._native.hmm_api cimport (
    CM_FLOAT64, CM_GIVEN, CM_STREAM, CM_TABLE, cm_data,
    cm_hmm_kernels, cm_kernels, cm_problem, cm_results,
)
from cmarkov._native.status cimport CM_IMPOSSIBLE, CM_OK, check_status, require
from cmarkov.capi cimport _kernel_tables

from _thread import get_ident
from time import sleep

import numpy as np

from cmarkov._native.hmm import DATA_TYPES

cdef object empty = np.empty, ndarray = np.ndarray
cdef tuple NUMBERS = (float, np.integer, np.float32)
cdef dict data_types = DATA_TYPES

cdef enum:
    ROWS_AT_ONCE = 64
    OPERATIONS_BETWEEN_POLLS = 10_000_000


cdef struct progress:
    double *ring  # the belief after step t is in row t % depth
    int64_t n_steps
    double log_prob


cdef inline void copy_probabilities(
    const double *beliefs, Py_ssize_t n, double *out
) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i] = beliefs[i] if beliefs[i] > 0 else 0


cdef inline void *memory_or_null(array) except? NULL:
    return NULL if array is None else memory_of(array, array.size, 8)


cdef class Filter:
    """The last ``lag + 1`` beliefs about a sequence, and its log-likelihood.

    A belief is a filtered distribution in which each entry too small for a double is its logarithm.
    The arrays are private, of checked shapes. Without ``transitions`` each step brings its own.
    Unless ``direct``, every observation goes through ``_as_row``.
    """

    cdef const cm_hmm_kernels *kernels
    cdef void *workspace
    cdef progress now
    cdef Py_ssize_t n_states, width, depth, rows_between_polls
    cdef bint per_step, direct
    cdef object arrays, memory, ring, size, batch_thread

    def __init__(self, density, start, transitions, row_starts, columns, Py_ssize_t lag, direct):
        cdef cm_problem p
        cdef cm_results nothing = cm_results(
            NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL
        )
        cdef int64_t bounds[2]
        require(self.arrays is None and lag >= 0)
        self.arrays = density, start, transitions, row_starts, columns
        memset(&p, 0, sizeof(p))
        family, parameters, whitening, log_weights, _, n_mix = density
        p.task, p.density.family, p.density.n_mix = CM_STREAM, family, n_mix
        self.size = self.n_states = p.chain.n_states = len(start)
        p.density.width = self.n_states if p.density.family == CM_GIVEN else parameters.shape[1]
        self.width = p.data.columns = 1 if p.density.family == CM_TABLE else p.density.width
        p.density.parameters = <const double *>memory_or_null(parameters)
        p.density.whitening = <const double *>memory_or_null(whitening)
        p.density.log_weights = <const double *>memory_or_null(log_weights)
        p.chain.start = <const double *>memory_or_null(start)
        p.chain.transitions = <const double *>memory_or_null(transitions)
        p.chain.row_starts = <const int64_t *>memory_or_null(row_starts)
        p.chain.columns = <const int64_t *>memory_or_null(columns)
        self.per_step, self.direct, self.depth = transitions is None, direct, lag + 1
        if self.per_step:
            p.chain.step_stride = self.n_states * self.n_states
        else:
            p.data.rows = ROWS_AT_ONCE
        bounds[0], bounds[1] = 0, p.data.rows
        p.bounds, p.n_sequences = bounds, 1
        self.ring = np.zeros((self.depth, self.n_states))
        self.now = progress(<double *>memory_or_null(self.ring), 0, 0)

        # A workspace is laid out for one instruction set, so the stream stays with it.
        self.kernels = (<const cm_kernels *>_kernel_tables()).hmm
        self.rows_between_polls = 1 + <Py_ssize_t>(
            OPERATIONS_BETWEEN_POLLS / self.kernels.row_cost(&p)
        )
        # NumPy asks for huge pages, which keep more of a large matrix in the cache.
        self.memory = empty(self.kernels.workspace_size(&p) // 8 + 1)
        cdef void *workspace = memory_or_null(self.memory)
        check_status(self.kernels.run(&p, workspace, &nothing))
        self.workspace = workspace

    cdef inline double *belief_after(self, int64_t step) noexcept nogil:
        return self.now.ring + step % self.depth * self.n_states if step >= 0 else NULL

    cdef void keep(self, const double *beliefs, Py_ssize_t count, int64_t n_steps) noexcept:
        """Move on to n_steps, of which these beliefs are the last."""
        cdef Py_ssize_t t, n = self.n_states
        for t in range(max(count - self.depth, 0), count):
            memcpy(self.belief_after(n_steps - count + t), beliefs + t * n, n * sizeof(double))
        self.now.n_steps = n_steps

    cdef int wait_for_batch(self) except -1:
        while self.batch_thread is not None:
            if self.batch_thread == get_ident():
                raise RuntimeError("the stream cannot be changed from within its own update_many")
            sleep(1e-4)
        return 0

    cdef bint describe_row(self, x, cm_data *row) except -1:
        """Whether x is one row that the kernels can read in place."""
        cdef Py_buffer view
        code = data_types.get(x.dtype) if type(x) is ndarray else None
        if code is None:
            return False
        PyObject_GetBuffer(x, &view, PyBUF_STRIDES)
        cdef bint fits = view.ndim == 1 and view.shape[0] == self.width
        if fits:
            row[0] = cm_data(<const char *>view.buf, 1, self.width, 0, view.strides[0], code)
        PyBuffer_Release(&view)
        return fits

    def update(self, x, transmat=None):
        """Take in one observation, and return P(state | all observations so far).

        NaN or None is missing. An update that raises leaves the stream as it was. ``transmat``
        leads into this step, and is only for a stream that has no matrix of its own.
        """
        cdef double number
        cdef cm_data row = cm_data(<const char *>&number, 1, 1, 0, 0, CM_FLOAT64)
        cdef int status
        require(self.workspace != NULL)
        if self.direct and self.width == 1 and (
            -(1 << 53) < x < 1 << 53 if type(x) is int else isinstance(x, NUMBERS)
        ):
            number = x
        elif not (self.direct and self.describe_row(x, &row)):
            x = self._as_row(x)
            require(self.describe_row(x, &row))
        if transmat is not None:
            transmat = self._as_matrices(transmat, (self.size, self.size))
        cdef const double *matrix = <const double *>memory_or_null(transmat)
        result = empty(self.size)
        cdef double *filtered = <double *>memory_of(result, self.n_states, 8)
        with cython.critical_section(self):
            self.wait_for_batch()
            status = self.kernels.stream_rows(
                self.workspace, &row, matrix, self.belief_after(self.now.n_steps - 1),
                filtered, &self.now.log_prob,
            )
            if status == CM_OK:
                self.keep(filtered, 1, self.now.n_steps + 1)
        if status != CM_OK:
            self._reject(np.reshape(x, (1, -1)), 0, transmat, status == CM_IMPOSSIBLE)
        copy_probabilities(filtered, self.n_states, filtered)
        return result

    def _advance(self, X, matrices, bint as_beliefs):
        """Take in all the rows of a table or none. Return their distributions, or the beliefs."""
        cdef Py_buffer view
        cdef Py_ssize_t t = 0, n = self.n_states, most = self.rows_between_polls
        cdef int status = CM_OK
        cdef double log_prob
        require(self.workspace != NULL and X.ndim == 2 and X.shape[1] == self.width)
        cdef Py_ssize_t n_rows = len(X)
        if matrices is not None:
            matrices = self._as_matrices(matrices, (n_rows, n, n))
        cdef const double *matrix = <const double *>memory_or_null(matrices)
        result = empty((n_rows, n))
        cdef double *out = <double *>memory_of(result, n_rows * n, 8)
        cdef cm_data rows = cm_data(NULL, 0, self.width, 0, 0, data_types[X.dtype])
        PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
        rows.base, rows.row_stride = <const char *>view.buf, view.strides[0]
        rows.column_stride = view.strides[1]
        PyBuffer_Release(&view)
        thread = get_ident()
        with cython.critical_section(self):
            self.wait_for_batch()
            self.batch_thread = thread
        try:
            log_prob = self.now.log_prob
            while t < n_rows and status == CM_OK:
                rows.rows = min(most, n_rows - t)
                with nogil:
                    status = self.kernels.stream_rows(
                        self.workspace, &rows, matrix + t * n * n if matrix else NULL,
                        out + (t - 1) * n if t else self.belief_after(self.now.n_steps - 1),
                        out + t * n, &log_prob,
                    )
                if status == CM_OK:
                    t += rows.rows
                    rows.base += rows.rows * rows.row_stride
                elif rows.rows > 1:
                    status, most = CM_OK, 1  # to find the row at fault
                PyErr_CheckSignals()
            if status == CM_OK:
                require(most == self.rows_between_polls)
                with cython.critical_section(self):
                    self.keep(out, n_rows, self.now.n_steps + n_rows)
                    self.now.log_prob = log_prob
        finally:
            with cython.critical_section(self):
                self.batch_thread = None
        if status != CM_OK:
            self._reject(X, t, None if matrices is None else matrices[t], status == CM_IMPOSSIBLE)
        if not as_beliefs:
            with nogil:
                copy_probabilities(out, n_rows * n, out)
        return result

    def _snapshot(self, Py_ssize_t most=-1):
        """The last beliefs, oldest first; the step count; the log-likelihood."""
        cdef Py_ssize_t t, count, n = self.n_states
        cdef progress now
        require(self.workspace != NULL)
        most = self.depth if most < 0 else min(most, self.depth)
        window = empty((most, n))
        cdef double *out = <double *>memory_of(window, most * n, 8)
        with cython.critical_section(self):
            now = self.now
            count = min(most, now.n_steps)
            for t in range(count):
                memcpy(out + t * n, self.belief_after(now.n_steps - count + t), n * sizeof(double))
        return window if count == most else window[:count], now.n_steps, now.log_prob

    def _restore(self, const double[:, ::1] window, int64_t n_steps, double log_prob):
        """The reverse of ``_snapshot``."""
        require(self.workspace != NULL and window.shape[1] == self.n_states)
        require(window.shape[0] == min(self.depth, n_steps) and n_steps < 1LL << 62)
        with cython.critical_section(self):
            self.wait_for_batch()
            self.keep(&window[0, 0], window.shape[0], n_steps)
            self.now.log_prob = log_prob

    @property
    def n_steps(self):
        """The number of observations taken in."""
        return self.now.n_steps

    @property
    def log_prob(self):
        """The log-likelihood of the observations so far, with no end probabilities."""
        return self.now.log_prob

    @property
    def lag(self):
        """How many earlier steps are kept for smoothing."""
        return self.depth - 1
