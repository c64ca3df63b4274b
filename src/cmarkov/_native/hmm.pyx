"""Hands arrays to the HMM kernels. Shapes are checked here, and values in C."""

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from cmarkov._native.hmm_api cimport (
    CM_DIAGONAL, CM_EXPECT, CM_FULL, CM_GIVEN, CM_TABLE, cm_data,
    cm_hmm_kernels, cm_kernels, cm_problem, cm_results, cm_task,
)
from cmarkov._native.host cimport Host
from cmarkov._native.status cimport CM_BAD_ARGUMENT, CM_IMPOSSIBLE, CM_NO_MEMORY, check_status
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, int64 = np.dtype(np.int64)

# The dtypes that the kernels read in place, with their cm_type.
DATA_TYPES = {np.dtype(code): i for i, code in enumerate("f8 f4 i8 i4 i2 i1 u8 u4 u2 u1".split())}


class InvalidValue(ValueError):
    """The kernels refused a value; the caller finds out which."""


cdef inline const cm_hmm_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).hmm


cdef int check_shape(str name, array, tuple shape) except -1:
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {array.shape}")
    return 0


cdef int describe_data(X, cm_data *data) except -1:
    """X is a 2-D array, which must outlive the use of `data`."""
    cdef Py_buffer view
    data.type = DATA_TYPES[X.dtype]
    PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
    try:
        if view.ndim != 2:
            raise ValueError(f"X must have 2 dimensions, not {view.ndim}")
        data.base = <const char *>view.buf
        data.rows, data.columns = view.shape[0], view.shape[1]
        data.row_stride, data.column_stride = view.strides[0], view.strides[1]
    finally:
        PyBuffer_Release(&view)
    return 0


cdef void *address(array) except NULL:
    """The memory of a new array. A typed memoryview would take as long as a short decoding."""
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_WRITABLE)
    cdef void *memory = view.buf
    PyBuffer_Release(&view)
    return memory


cdef class Problem:
    """A task on one model and one table of data. It keeps alive every array that C points into."""

    cdef cm_problem problem
    cdef cm_results results
    cdef list arrays
    cdef int64_t whole[2]
    cdef Py_ssize_t n_transitions
    cdef readonly Host host
    cdef readonly object log_prob, rows, running, states, step_counts

    def __init__(self, int task, density, X, bounds=None):
        self.arrays = [X]
        self.host = Host()
        self.problem.task = <cm_task>task
        self.problem.beam = INFINITY
        describe_data(X, &self.problem.data)
        self.set_density(density)
        self.whole[1] = self.problem.data.rows
        self.problem.bounds, self.problem.n_sequences = self.whole, 1
        if bounds is not None:
            self.problem.n_sequences = len(bounds) - 1
            self.problem.bounds = self.integers("bounds", bounds, len(bounds))

    cdef const double *vector(self, str name, array, Py_ssize_t n) except? NULL:
        check_shape(name, array, (n,))
        cdef const double[::1] values = self.keep(array)
        return &values[0]

    cdef const int64_t *integers(self, str name, array, Py_ssize_t n) except? NULL:
        check_shape(name, array, (n,))
        cdef const int64_t[::1] values = self.keep(array)
        return &values[0]

    cdef const double *matrix(self, array) except? NULL:
        cdef const double[:, ::1] values = self.keep(array)
        return &values[0, 0]

    cdef const double *matrices(self, array) except? NULL:
        cdef const double[:, :, ::1] values = self.keep(array)
        return &values[0, 0, 0]

    cdef object keep(self, array):
        self.arrays.append(array)
        return array

    cdef int set_density(self, density) except -1:
        cdef cm_problem *p = &self.problem
        cdef Py_ssize_t n_components, width, expected
        family, parameters, whitening, log_weights, centers, n_mix = density
        p.density.family, p.density.n_mix = family, n_mix
        if p.density.family == CM_GIVEN:
            n_components = width = p.data.columns
        elif parameters.ndim != 2:
            raise ValueError(f"emission parameters must have 2 dimensions, not {parameters.ndim}")
        else:
            n_components, width = parameters.shape
            p.density.parameters = self.matrix(parameters)
        if p.density.n_mix < 1 or n_components < 1 or width < 1 or n_components % p.density.n_mix:
            raise ValueError("a model needs at least one state, component and feature or symbol")
        p.density.width = width
        p.chain.n_states = n_components // p.density.n_mix
        expected = 1 if p.density.family == CM_TABLE else width
        if p.data.columns != expected:
            raise ValueError(f"X has {p.data.columns} features, but the model expects {expected}")
        if p.density.family == CM_DIAGONAL:
            check_shape("the variances", whitening, (n_components, width))
            p.density.whitening = self.matrix(whitening)
        elif p.density.family == CM_FULL:
            check_shape("the covariances", whitening, (n_components, width, width))
            p.density.whitening = self.matrices(whitening)
        if log_weights is not None:
            p.density.log_weights = self.vector("log_weights", log_weights, n_components)
        if centers is not None:
            check_shape("centers", centers, (n_components, width))
            p.density.centers = self.matrix(centers)
        return 0

    def set_ends(self, startprob, endprob):
        cdef Py_ssize_t n = self.problem.chain.n_states
        self.problem.chain.start = self.vector("startprob", startprob, n)
        if endprob is not None:
            self.problem.chain.end = self.vector("endprob", endprob, n)

    def set_dense(self, transmat):
        cdef Py_ssize_t n = self.problem.chain.n_states, rows = self.problem.data.rows
        if transmat.ndim != 3:
            check_shape("transmat", transmat, (n, n))
            self.problem.chain.transitions = self.matrix(transmat)
            self.n_transitions = n * n
            return
        if transmat.shape != (rows, n, n):
            check_shape("a transmat per step", transmat, (max(rows - 1, 0), n, n))
        self.problem.chain.transitions = self.matrices(transmat)
        self.problem.chain.step_stride = n * n
        if self.problem.task == CM_EXPECT:
            self.step_counts = zeros(transmat.shape)
            self.results.transition_counts = <double *>address(self.step_counts)

    def set_sparse(self, tuple shape, row_starts, columns, values):
        cdef Py_ssize_t n = self.problem.chain.n_states
        if shape != (n, n):
            raise ValueError(f"transmat must have shape {(n, n)}, not {shape}")
        self.problem.chain.row_starts = self.integers("indptr", row_starts, n + 1)
        self.n_transitions = self.problem.chain.row_starts[n]
        self.problem.chain.columns = self.integers("indices", columns, self.n_transitions)
        self.problem.chain.transitions = self.vector("data", values, self.n_transitions)

    def set_labels(self, labels):
        self.problem.labels = self.integers("labels", labels, self.problem.data.rows)

    def set_weights(self, weights):
        self.problem.weights = self.vector("weights", weights, self.problem.n_sequences)

    def set_posteriors(self, posteriors):
        check_shape("posteriors", posteriors, (self.problem.data.rows, self.problem.chain.n_states))
        self.problem.posteriors = self.matrix(posteriors)

    def set_pruning(self, double beam, Py_ssize_t top_k):
        self.problem.beam, self.problem.top_k = beam, top_k

    def allocate(self, bint rows=False, bint running=False, bint states=False):
        """Create log_prob and the other per-row results that are wanted."""
        cdef Py_ssize_t n = self.problem.data.rows
        self.log_prob = empty(self.problem.n_sequences)
        self.results.log_prob = <double *>address(self.log_prob)
        if rows:
            self.rows = empty((n, self.problem.chain.n_states))
            self.results.rows = <double *>address(self.rows)
        if running:
            self.running = empty(n)
            self.results.running = <double *>address(self.running)
        if states:
            self.states = empty(n, int64)
            self.results.states = <int64_t *>address(self.states)

    @property
    def row_cost(self):
        """Roughly the arithmetic operations per row."""
        return kernels().row_cost(&self.problem)

    @property
    def sum_sizes(self):
        """The sizes of the parts of `sums`: start and transition counts, then the statistics."""
        cdef const cm_problem *p = &self.problem
        cdef Py_ssize_t family = p.density.family
        cdef Py_ssize_t components = 0 if family == CM_GIVEN else p.chain.n_states * p.density.n_mix
        cdef Py_ssize_t entries = components * p.density.width
        return (
            p.chain.n_states,
            self.n_transitions,
            components,
            0 if family == CM_TABLE else entries,
            entries,
            entries * (p.density.width if family == CM_FULL else family == CM_DIAGONAL),
        )

    def run(self, Py_ssize_t first, Py_ssize_t last, bint second_thread, double[::1] sums=None):
        """Run sequences first to last - 1. Returns whether they are all possible."""
        cdef cm_problem problem = self.problem
        cdef cm_results results = self.results
        cdef const cm_hmm_kernels *table = kernels()
        cdef void *workspace
        cdef int status = CM_NO_MEMORY
        problem.bounds += first
        problem.n_sequences = last - first
        problem.host = self.host.lend(second_thread)
        if problem.weights != NULL:
            problem.weights += first
        results.log_prob += first
        if sums is not None:
            self.point_at_sums(&sums[0], &results)
        with nogil:
            workspace = malloc(table.workspace_size(&problem))
            if workspace != NULL:
                status = table.run(&problem, workspace, &results)
            free(workspace)
        if status == CM_BAD_ARGUMENT:
            raise InvalidValue
        self.host.reraise()
        return status != CM_IMPOSSIBLE and check_status(status) == 0

    cdef int point_at_sums(self, double *sums, cm_results *results) except -1:
        cdef Py_ssize_t start, transitions, occupancy, observed, first
        start, transitions, occupancy, observed, first, _ = self.sum_sizes
        results.start_counts = sums
        if self.step_counts is None:
            results.transition_counts = sums + start
        results.occupancy = sums + start + transitions
        results.observed = results.occupancy + occupancy
        results.first = results.observed + observed
        results.second = results.first + first
        return 0


def all_distributions(values, double tolerance):
    """Whether every row (last axis) of a C-contiguous float64 array is a distribution."""
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
    cdef Py_ssize_t width = view.shape[view.ndim - 1] if view.ndim else 0
    cdef bint valid = width > 0 and kernels().are_distributions(
        <const double *>view.buf, view.len // sizeof(double) // width, width, tolerance
    )
    PyBuffer_Release(&view)
    return valid
