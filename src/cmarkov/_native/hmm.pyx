# cython: binding=False
"""Hands arrays to the HMM kernels. Shapes are checked here, and values in C.

Arrays are read through the bare buffer protocol: a few typed memoryviews would take longer than a
short decoding.
"""

from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from cmarkov._native.held cimport address
from cmarkov._native.hmm_api cimport (
    CM_DENSITIES, CM_DIAGONAL, CM_EXPECT, CM_FULL, CM_GIVEN, CM_STATISTICS, CM_TABLE, CM_VITERBI,
    cm_data, cm_hmm_kernels, cm_kernels, cm_problem, cm_results, cm_task,
)
from cmarkov._native.host cimport Host
from cmarkov._native.status cimport (
    CM_BAD_ARGUMENT, CM_IMPOSSIBLE, CM_NO_MEMORY, check_status, require,
)
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, ndarray = np.ndarray
cdef object float64 = np.dtype(np.float64), int64 = np.dtype(np.int64)

# The dtypes that the kernels read in place, with their cm_type.
cdef dict data_types = {
    np.dtype(code): i for i, code in enumerate("f8 f4 i8 i4 i2 i1 u8 u4 u2 u1".split())
}
DATA_TYPES = data_types

# In operations: the least work that is worth a thread's while.
cdef double smallest_chunk = 6e6
SMALLEST_CHUNK = smallest_chunk


class InvalidValue(ValueError):
    """The kernels refused a value; the caller finds out which."""


cdef inline const cm_hmm_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).hmm


cdef struct extent:
    const void *values
    int ndim
    Py_ssize_t shape[3]


cdef int describe_packed(array, dtype, extent *out) except -1:
    """Whether this is a C-contiguous, aligned array of the 8-byte dtype."""
    if type(array) is not ndarray:
        return False
    found = array.dtype
    if found is not dtype and found != dtype:
        return False
    cdef Py_buffer view
    cdef int axis
    PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
    out.values, out.ndim = view.buf, view.ndim
    for axis in range(3):
        out.shape[axis] = view.shape[axis] if axis < view.ndim else -1
    cdef bint packed = PyBuffer_IsContiguous(&view, b"C") and (
        <size_t>view.buf % 8 == 0 or view.len == 0
    )
    PyBuffer_Release(&view)
    return packed


cdef int describe_data(X, cm_data *data) except -1:
    """The axes of X, if it is a table or a column that the kernels read in place; else 0.

    X must outlive the use of `data`.
    """
    code = data_types.get(X.dtype) if type(X) is ndarray else None
    if code is None:
        return 0
    cdef Py_buffer view
    data.type = code
    PyObject_GetBuffer(X, &view, PyBUF_STRIDES)
    cdef int axes = view.ndim if view.ndim <= 2 else 0
    if axes:
        data.base = <const char *>view.buf
        data.rows, data.columns = view.shape[0], view.shape[1] if axes == 2 else 1
        data.row_stride, data.column_stride = view.strides[0], view.strides[axes - 1]
    PyBuffer_Release(&view)
    return axes


cdef int solve(cm_problem *problem, const cm_results *results) noexcept nogil:
    """Run the kernels in a workspace of their own, and return their status."""
    cdef const cm_hmm_kernels *table = kernels()
    cdef char nearby[24576]
    cdef int status = CM_NO_MEMORY
    if problem.data.rows <= 64 and problem.chain.n_states <= 16:
        problem.workspace_limit = sizeof(nearby)
        status = table.run(problem, nearby, results)
        problem.workspace_limit = 0
    if status != CM_NO_MEMORY:
        return status
    cdef void *workspace = malloc(table.workspace_size(problem))
    if workspace != NULL:
        status = table.run(problem, workspace, results)
    free(workspace)
    return status


cdef class Problem:
    """A task on one model and one table of data. It keeps alive every array that C points into.

    What is rare or long is left to a subclass: converting arguments, threads and explaining errors.
    """

    cdef cm_problem problem
    cdef cm_results results
    cdef list arrays
    cdef int64_t whole[2]
    cdef Py_ssize_t n_transitions
    cdef readonly object model, density, X, bounds, labels, pattern
    cdef readonly object log_prob, rows, running, states, step_counts
    cdef public bint possible

    def __init__(self, int task, model, X, lengths=None, labels=None):
        cdef cm_problem *p = &self.problem
        cdef bint has_chain = task != CM_DENSITIES and task != CM_STATISTICS
        self.arrays = []
        self.model, self.density = (model, model[2]) if has_chain else (None, model)
        p.task, p.beam = <cm_task>task, INFINITY
        if describe_data(X, &p.data) != 2:
            X = self._as_table(X, "X" if self.density[0] else "log_emissions")
            require(describe_data(X, &p.data) == 2)
        self.X = X
        self.whole[1] = p.data.rows
        p.bounds, p.n_sequences = self.whole, 1
        if lengths is not None:
            self.bounds = self._as_bounds(lengths, p.data.rows)
            p.n_sequences = len(self.bounds) - 1
            p.bounds = self.integers("bounds", self.bounds, p.n_sequences + 1)
        self.set_density(self.density)
        if labels is not None:
            self.labels = self._as_integers(labels, "labels")
            p.labels = self.integers("labels", self.labels, p.data.rows)
        if has_chain:
            self.set_chain(model)

    cdef int describe(self, str name, array, dtype, extent *out) except -1:
        if not describe_packed(array, dtype, out):
            array = (self._as_doubles if dtype is float64 else self._as_integers)(array, name)
            require(describe_packed(array, dtype, out))
        self.arrays.append(array)
        return 0

    cdef const double *shaped(
        self, str name, extent *found, Py_ssize_t a, Py_ssize_t b=-1, Py_ssize_t c=-1
    ) except? NULL:
        """The values of the array last described, if its shape is (a,), (a, b) or (a, b, c)."""
        if found.ndim > 3 or found.shape[0] != a or found.shape[1] != b or found.shape[2] != c:
            shape, last = (a, b, c)[:1 + (b >= 0) + (c >= 0)], self.arrays[len(self.arrays) - 1]
            raise ValueError(f"{name} must have shape {shape}, not {last.shape}")
        return <const double *>found.values

    cdef const double *doubles(
        self, str name, array, Py_ssize_t a, Py_ssize_t b=-1, Py_ssize_t c=-1
    ) except? NULL:
        cdef extent found
        self.describe(name, array, float64, &found)
        return self.shaped(name, &found, a, b, c)

    cdef const int64_t *integers(self, str name, array, Py_ssize_t n) except? NULL:
        cdef extent found
        self.describe(name, array, int64, &found)
        return <const int64_t *>self.shaped(name, &found, n)

    cdef int set_density(self, density) except -1:
        cdef cm_problem *p = &self.problem
        cdef Py_ssize_t count, width, expected
        cdef extent found
        family, parameters, whitening, log_weights, centers, n_mix = density
        p.density.family, p.density.n_mix = family, n_mix
        if p.density.family == CM_GIVEN:
            count = width = p.data.columns
        else:
            self.describe("emission parameters", parameters, float64, &found)
            if found.ndim != 2:
                raise ValueError(f"emission parameters must have 2 dimensions, not {found.ndim}")
            count, width = found.shape[0], found.shape[1]
            p.density.parameters = <const double *>found.values
        if p.density.n_mix < 1 or count < 1 or width < 1 or count % p.density.n_mix:
            raise ValueError("a model needs at least one state, component and feature or symbol")
        p.density.width = width
        p.chain.n_states = count // p.density.n_mix
        expected = 1 if p.density.family == CM_TABLE else width
        if p.data.columns != expected:
            raise ValueError(f"X has {p.data.columns} features, but the model expects {expected}")
        if p.density.family == CM_DIAGONAL:
            p.density.whitening = self.doubles("the variances", whitening, count, width)
        elif p.density.family == CM_FULL:
            p.density.whitening = self.doubles("the covariances", whitening, count, width, width)
        if log_weights is not None:
            p.density.log_weights = self.doubles("log_weights", log_weights, count)
        if centers is not None:
            p.density.centers = self.doubles("centers", centers, count, width)
        return 0

    cdef int set_chain(self, model) except -1:
        cdef cm_problem *p = &self.problem
        startprob, transmat, _, endprob, p.stochastic = model
        p.chain.start = self.doubles("startprob", startprob, p.chain.n_states)
        if endprob is not None:
            p.chain.end = self.doubles("endprob", endprob, p.chain.n_states)
        if type(transmat) is not ndarray:
            self.pattern = self._as_csr(transmat)
        return self.set_dense(transmat) if self.pattern is None else self.set_sparse(self.pattern)

    cdef int set_dense(self, transmat) except -1:
        cdef cm_problem *p = &self.problem
        cdef Py_ssize_t n = p.chain.n_states, rows = p.data.rows
        cdef extent found
        self.describe("transmat", transmat, float64, &found)
        if found.ndim != 3:
            p.chain.transitions = self.shaped("transmat", &found, n, n)
            self.n_transitions = n * n
            return 0
        cdef Py_ssize_t steps = rows if found.shape[0] == rows else max(rows - 1, 0)
        p.chain.transitions = self.shaped("a transmat per step", &found, steps, n, n)
        p.chain.step_stride = n * n
        if p.task == CM_EXPECT:
            self.step_counts = zeros((steps, n, n))
            self.results.transition_counts = <double *>address(self.step_counts)
        return 0

    cdef int set_sparse(self, csr) except -1:
        cdef cm_problem *p = &self.problem
        cdef Py_ssize_t n = p.chain.n_states
        if csr.shape != (n, n):
            raise ValueError(f"transmat must have shape {(n, n)}, not {csr.shape}")
        p.chain.row_starts = self.integers("indptr", csr.indptr, n + 1)
        self.n_transitions = p.chain.row_starts[n]
        p.chain.columns = self.integers("indices", csr.indices, self.n_transitions)
        p.chain.transitions = self.doubles("transmat", csr.data, self.n_transitions)
        return 0

    def set_weights(self, weights):
        self.problem.weights = self.doubles("weights", weights, self.problem.n_sequences)

    def set_posteriors(self, posteriors):
        cdef cm_problem *p = &self.problem
        p.posteriors = self.doubles("posteriors", posteriors, p.data.rows, p.chain.n_states)

    def set_pruning(self, double beam, Py_ssize_t top_k):
        self.problem.beam, self.problem.top_k = beam, top_k

    @property
    def row_cost(self):
        """Roughly the arithmetic operations per row."""
        return kernels().row_cost(&self.problem)

    cdef Py_ssize_t measure_sums(self, Py_ssize_t *sizes) noexcept:
        cdef const cm_problem *p = &self.problem
        cdef Py_ssize_t family = p.density.family
        sizes[0], sizes[1] = p.chain.n_states, self.n_transitions
        sizes[2] = 0 if family == CM_GIVEN else p.chain.n_states * p.density.n_mix
        sizes[4] = sizes[2] * p.density.width
        sizes[3] = 0 if family == CM_TABLE else sizes[4]
        sizes[5] = sizes[4] * (p.density.width if family == CM_FULL else family == CM_DIAGONAL)
        return sizes[0] + sizes[1] + sizes[2] + sizes[3] + sizes[4] + sizes[5]

    @property
    def sum_sizes(self):
        """The sizes of the parts of the sums: start and transition counts, then the statistics."""
        cdef Py_ssize_t sizes[6]
        self.measure_sums(sizes)
        return sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]

    cdef object new_sums(self, cm_results *results):
        cdef Py_ssize_t sizes[6]
        sums = zeros(self.measure_sums(sizes))
        results.start_counts = <double *>address(sums)
        if self.step_counts is None:
            results.transition_counts = results.start_counts + sizes[0]
        results.occupancy = results.start_counts + sizes[0] + sizes[1]
        results.observed = results.occupancy + sizes[2]
        results.first = results.observed + sizes[3]
        results.second = results.first + sizes[4]
        return sums

    def run(self, n_jobs, bint rows=False, bint running=False):
        """Make log_prob, a Viterbi task's states and the per-row results that are asked for.

        Returns the sums, if the task has any.
        """
        cdef const cm_problem *p = &self.problem
        self.log_prob = empty(p.n_sequences)
        self.results.log_prob = <double *>address(self.log_prob)
        if rows:
            self.rows = empty((p.data.rows, p.chain.n_states))
            self.results.rows = <double *>address(self.rows)
        if running:
            self.running = empty(p.data.rows)
            self.results.running = <double *>address(self.running)
        if p.task == CM_VITERBI:
            self.states = empty(p.data.rows, int64)
            self.results.states = <int64_t *>address(self.states)
        self.possible = True
        try:
            if p.data.rows * kernels().row_cost(p) < 2 * smallest_chunk:
                return self._run_range(0, p.n_sequences, None, False)
            return self._run_in_chunks(n_jobs)
        except InvalidValue:
            pass
        self.explain()
        raise ValueError("the data or the model changed while they were being read")

    def run_range(self, Py_ssize_t first, Py_ssize_t last, Host host, bint second_thread):
        """During `run`, do sequences first to last - 1, and return their sums."""
        require(self.log_prob is not None and 0 <= first <= last <= self.problem.n_sequences)
        return self._run_range(first, last, host, second_thread)

    cdef object _run_range(self, Py_ssize_t first, Py_ssize_t last, Host host, bint second_thread):
        cdef cm_problem problem = self.problem
        cdef cm_results results = self.results
        cdef int status
        cdef bint summing = problem.task == CM_EXPECT or problem.task == CM_STATISTICS
        sums = self.new_sums(&results) if summing else None
        problem.bounds += first
        problem.n_sequences = last - first
        if host is not None:
            problem.host = host.lend(second_thread)
        if problem.weights != NULL:
            problem.weights += first
        results.log_prob += first
        with nogil:
            status = solve(&problem, &results)
        if status == CM_BAD_ARGUMENT:
            raise InvalidValue
        if host is not None:
            host.reraise()
        if status == CM_IMPOSSIBLE:
            self.possible = False
        else:
            check_status(status)
        return sums


def running_totals(lengths, int64_t n_rows):
    """0 and the cumulative sums of int64 lengths; None unless they divide exactly n_rows rows."""
    cdef extent given
    require(describe_packed(lengths, int64, &given) and given.ndim == 1)
    bounds = empty(given.shape[0] + 1, int64)
    cdef int64_t *out = <int64_t *>address(bounds)
    cdef int64_t length, total = 0
    cdef Py_ssize_t i
    out[0] = 0
    for i in range(given.shape[0]):
        length = (<const int64_t *>given.values)[i]
        if not 0 <= length <= n_rows - total:
            return None
        total += length
        out[i + 1] = total
    return bounds if total == n_rows else None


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
