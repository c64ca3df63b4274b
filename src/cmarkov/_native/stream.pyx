"""Filtering one row at a time. cmarkov.inference.stream checks the model and words the errors.

No Python runs between reading the state and writing it, so updates from several threads take turns.
"""

cimport cython
from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy, memset

from cmarkov._native.hmm_api cimport (
    CM_FLOAT64, CM_GIVEN, CM_STREAM, CM_TABLE, cm_data,
    cm_hmm_kernels, cm_kernels, cm_problem, cm_results,
)
from cmarkov._native.status cimport CM_IMPOSSIBLE, CM_NO_MEMORY, CM_OK, check_status, require
from cmarkov.capi cimport _kernel_tables

from _thread import get_ident
from time import sleep

import numpy as np

from cmarkov._native.hmm import DATA_TYPES

cdef object empty = np.empty, ndarray = np.ndarray
cdef tuple NUMBERS = (float, np.integer, np.float32)
cdef dict data_types = DATA_TYPES

cdef enum:
    MOST_TABULATED_SYMBOLS = 4096
    OPERATIONS_BETWEEN_POLLS = 10_000_000


cdef struct progress:
    double *ring  # log filtered distributions; that of step t is in row t % depth
    int64_t n_steps
    double log_prob


cdef const void *start_of(array) except? NULL:
    """The memory of a C-contiguous array, which the caller keeps alive; NULL for None."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, 0)
    cdef const void *memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef class Filter:
    """The last ``lag + 1`` filtered distributions of a sequence, and its log-likelihood.

    The arrays are private, of checked shapes. Without ``transitions`` each step brings its own.
    Unless ``direct``, every observation goes through ``_as_row``.
    """

    cdef const cm_hmm_kernels *kernels
    cdef void *workspace
    cdef progress now
    cdef Py_ssize_t n_states, width, depth, rows_between_polls
    cdef bint per_step, direct
    cdef object arrays, ring, size, batch_thread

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
        p.density.parameters = <const double *>start_of(parameters)
        p.density.whitening = <const double *>start_of(whitening)
        p.density.log_weights = <const double *>start_of(log_weights)
        p.chain.start = <const double *>start_of(start)
        p.chain.transitions = <const double *>start_of(transitions)
        p.chain.row_starts = <const int64_t *>start_of(row_starts)
        p.chain.columns = <const int64_t *>start_of(columns)
        self.per_step, self.direct, self.depth = transitions is None, direct, lag + 1
        if self.per_step:
            p.chain.step_stride = self.n_states * self.n_states
        elif p.density.family == CM_TABLE and p.density.width <= MOST_TABULATED_SYMBOLS:
            # The kernels tabulate the symbols when they expect more rows than that.
            p.data.rows = p.density.width + 1
        bounds[0], bounds[1] = 0, p.data.rows
        p.bounds, p.n_sequences = bounds, 1
        self.ring = np.zeros((self.depth, self.n_states))
        self.now = progress(<double *>start_of(self.ring), 0, 0)

        # A workspace is laid out for one instruction set, so the stream stays with it.
        self.kernels = (<const cm_kernels *>_kernel_tables()).hmm
        self.rows_between_polls = 1 + <Py_ssize_t>(
            OPERATIONS_BETWEEN_POLLS / self.kernels.row_cost(&p)
        )
        cdef void *workspace = malloc(self.kernels.workspace_size(&p))
        cdef int status = self.kernels.run(&p, workspace, &nothing) if workspace else CM_NO_MEMORY
        if status != CM_OK:
            free(workspace)
        check_status(status)
        self.workspace = workspace

    def __dealloc__(self):
        free(self.workspace)

    cdef int step(
        self, progress *at, const cm_data *row, const double *matrix, double *filtered
    ) noexcept nogil:
        cdef double gain
        cdef double *latest = at.ring + at.n_steps % self.depth * self.n_states
        cdef const double *previous = NULL
        if at.n_steps:
            previous = at.ring + (at.n_steps - 1) % self.depth * self.n_states
        cdef int status = self.kernels.stream_step(
            self.workspace, row, matrix, previous, latest, filtered, &gain
        )
        if status == CM_OK:
            at.n_steps += 1
            at.log_prob += gain
        return status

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
        cdef const double *matrix = <const double *>start_of(transmat)
        result = empty(self.size)
        cdef double *filtered = <double *>start_of(result)
        with cython.critical_section(self):
            self.wait_for_batch()
            status = self.step(&self.now, &row, matrix, filtered)
        if status != CM_OK:
            self._reject(np.reshape(x, (1, -1)), 0, transmat, status == CM_IMPOSSIBLE)
        return result

    def _advance(self, X, matrices, bint logs):
        """Take in all the rows of a table or none. Return their distributions, or the logs."""
        cdef Py_buffer view
        cdef Py_ssize_t t = 0, end, n = self.n_states
        cdef int status = CM_OK
        cdef progress draft
        require(self.workspace != NULL and X.ndim == 2 and X.shape[1] == self.width)
        cdef Py_ssize_t n_rows = len(X)
        if matrices is not None:
            matrices = self._as_matrices(matrices, (n_rows, n, n))
        cdef const double *matrix = <const double *>start_of(matrices)
        result, ring = empty((n_rows, n)), empty((self.depth, n))
        cdef double *out = <double *>start_of(result)
        cdef cm_data row = cm_data(NULL, 1, self.width, 0, 0, data_types[X.dtype])
        PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
        row.base, row.row_stride = <const char *>view.buf, view.strides[0]
        row.column_stride = view.strides[1]
        PyBuffer_Release(&view)
        draft.ring = <double *>start_of(ring)
        thread = get_ident()
        with cython.critical_section(self):
            self.wait_for_batch()
            self.batch_thread = thread
        try:
            draft.n_steps, draft.log_prob = self.now.n_steps, self.now.log_prob
            memcpy(draft.ring, self.now.ring, self.depth * n * sizeof(double))
            while t < n_rows and status == CM_OK:
                end = min(t + self.rows_between_polls, n_rows)
                with nogil:
                    while t < end:
                        status = self.step(
                            &draft, &row, matrix + t * n * n if matrix else NULL, out + t * n
                        )
                        if status != CM_OK:
                            break
                        if logs:
                            memcpy(
                                out + t * n,
                                draft.ring + (draft.n_steps - 1) % self.depth * n,
                                n * sizeof(double),
                            )
                        row.base += row.row_stride
                        t += 1
                PyErr_CheckSignals()
            if status == CM_OK:
                with cython.critical_section(self):
                    self.now, self.ring = draft, ring
        finally:
            with cython.critical_section(self):
                self.batch_thread = None
        if status != CM_OK:
            self._reject(X, t, None if matrices is None else matrices[t], status == CM_IMPOSSIBLE)
        return result

    def _snapshot(self, Py_ssize_t most=-1):
        """The last log filtered distributions, oldest first; the step count; the log-likelihood."""
        cdef Py_ssize_t t, count, n = self.n_states
        cdef progress now
        require(self.workspace != NULL)
        most = self.depth if most < 0 else min(most, self.depth)
        window = empty((most, n))
        cdef double *out = <double *>start_of(window)
        with cython.critical_section(self):
            now = self.now
            count = min(most, now.n_steps)
            for t in range(count):
                memcpy(
                    out + t * n,
                    now.ring + (now.n_steps - count + t) % self.depth * n,
                    n * sizeof(double),
                )
        return window if count == most else window[:count], now.n_steps, now.log_prob

    def _restore(self, const double[:, ::1] window, int64_t n_steps, double log_prob):
        """The reverse of ``_snapshot``."""
        cdef Py_ssize_t t, count = window.shape[0], n = self.n_states
        require(self.workspace != NULL and window.shape[1] == n)
        require(count == min(self.depth, n_steps) and n_steps < 1LL << 62)
        with cython.critical_section(self):
            self.wait_for_batch()
            for t in range(count):
                memcpy(
                    self.now.ring + (n_steps - count + t) % self.depth * n,
                    &window[t, 0],
                    n * sizeof(double),
                )
            self.now.n_steps, self.now.log_prob = n_steps, log_prob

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
