"""Uniformization of continuous-time chains."""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t

from cmarkov._native.ctmc_api cimport (
    CM_CTMC_LONGEST_CARRY, CM_CTMC_MAX_STEPS, allocate, cm_ctmc_kernels, cm_ctmc_panel, kernels,
    normalize, require_below, require_bounds,
)
from cmarkov._native.held cimport address
from cmarkov._native.small cimport Doubles, in_place
from cmarkov._native.status cimport CM_INTERRUPTED, check_status, require

import numpy as np

cdef object empty = np.empty


cdef extern from "Python.h":
    # Declared without "except", so that a handler's exception stays pending while C unwinds.
    int PyErr_CheckSignals()

MAX_STEPS = CM_CTMC_MAX_STEPS
LONGEST_CARRY = CM_CTMC_LONGEST_CARRY

# Uniformization divides by the largest exit rate. Beside a larger one, ordinary rates underflow.
cdef double RATE_LIMIT = 1e250
MAX_EXIT_RATE = RATE_LIMIT


cdef int signal_handler_raised() noexcept nogil:
    with gil:
        return PyErr_CheckSignals()


cdef int raise_pending_exception() except -1:
    return -1


cdef class Stepper:
    """A generator laid out for uniformization. With indptr None, rates is the flat dense one."""

    cdef const cm_ctmc_kernels *kernels
    cdef double *steps
    cdef object memory
    cdef Py_ssize_t n

    def __cinit__(
        self,
        Py_ssize_t n,
        const int64_t[::1] indptr,
        const int64_t[::1] indices,
        const double[::1] rates,
    ):
        cdef const int64_t *row_starts = NULL
        cdef const int64_t *columns = NULL
        cdef int status
        require(0 < n < 2**31)
        if indptr is None:
            require(rates.shape[0] == n * n)
        else:
            require(indptr.shape[0] == n + 1 and indptr[n] == indices.shape[0] == rates.shape[0])
            row_starts, columns = &indptr[0], &indices[0]
        self.n, self.kernels = n, kernels()
        # NumPy asks for huge pages, which large matrices fill several times faster.
        self.memory = empty(self.kernels.steps_size(n, rates.shape[0]))
        self.steps = <double *>address(self.memory)
        with nogil:
            status = self.kernels.prepare_steps(n, row_starts, columns, &rates[0], self.steps)
        check_status(status)

    @property
    def is_current(self):
        """Whether it was laid out for the instruction set now in use."""
        return self.kernels == kernels()

    cdef int run(
        self, const double *start, int64_t n_times, const double *times, double *distributions,
        double *occupancies,
    ) except -1:
        cdef int status
        cdef double *workspace = allocate(self.kernels.walk_workspace(self.n))
        with nogil:
            status = self.kernels.follow_steps(
                self.steps, start, n_times, times, signal_handler_raised, workspace, distributions,
                occupancies)
        PyMem_Free(workspace)
        if status == CM_INTERRUPTED:
            raise_pending_exception()
        return check_status(status)

    def follow(
        self,
        const double[::1] start,
        const double[::1] times,
        double[:, ::1] distributions,
        double[:, ::1] occupancies,
    ):
        """The distribution at ascending times and, unless occupancies is None, its integral."""
        cdef int64_t n_times = times.shape[0]
        cdef double *integrals = NULL
        require(distributions.shape[0] == n_times)
        require(distributions.shape[1] == start.shape[0] == self.n)
        if occupancies is not None:
            require(occupancies.shape[0] == n_times and occupancies.shape[1] == self.n)
            integrals = &occupancies[0, 0]
        self.run(&start[0], n_times, &times[0], &distributions[0, 0], integrals)

    def follow_once(self, start, double time, bint integrate, double tolerance):
        """As `exponential.follow_once`."""
        cdef Doubles given = in_place(start)
        if given is None or given.view.ndim != 1 or given.size != self.n:
            return None
        row, integral = empty(self.n), empty(self.n) if integrate else None
        cdef double *out = <double *>address(row)
        if not normalize(given.values, self.n, tolerance, out):
            return None
        # The kernel copies the start before it writes.
        self.run(out, 1, &time, out, <double *>address(integral) if integrate else NULL)
        return integral if integrate else row


cdef inline bint is_balanced(double diagonal, double total, double tolerance) noexcept nogil:
    if not (total < RATE_LIMIT and fabs(diagonal) < INFINITY):
        return False
    return not fabs(diagonal + total) > tolerance * total  # whose NaN, inf * 0, accepts


def fill_diagonal(generator, double tolerance):
    """Make each row sum to 0, and return whether all its values were fit for a generator.

    That is: finite, not negative off the diagonal, and summing to 0 within the relative tolerance.
    """
    cdef Doubles held = in_place(generator)
    require(held is not None and not held.view.readonly)
    cdef Py_ssize_t n = held.width, i, j, lane
    cdef double given, total
    cdef double totals[4]
    cdef double least[4]
    cdef double *row
    require(n * n == held.size)
    for i in range(n):
        row = held.values + i * n
        given, row[i] = row[i], 0
        for lane in range(4):
            totals[lane] = least[lane] = 0
        for j in range(0, n - 3, 4):
            for lane in range(4):
                totals[lane] += row[j + lane]
                least[lane] = min(row[j + lane], least[lane])
        for j in range(n - n % 4, n):
            totals[0] += row[j]
            least[0] = min(row[j], least[0])
        total = (totals[0] + totals[1]) + (totals[2] + totals[3])
        if min(least[0], least[1], least[2], least[3]) < 0:
            return False
        if not is_balanced(given, total, tolerance):
            return False
        row[i] -= total
    return True


ctypedef fused index:
    int32_t
    int64_t


def sparse_generator(
    const index[::1] indptr, const index[::1] indices, const double[::1] data, double tolerance
):
    """As `fill_diagonal`, into new CSR arrays with no zeros: data, indices and indptr. Or None.

    The columns of each row must ascend, and the indices' type must have room for a full diagonal.
    """
    cdef Py_ssize_t i, e, n = indptr.shape[0] - 1, size = data.shape[0], count = 0, own
    cdef int64_t column, previous
    cdef double given, total, rate
    if n < 1 or indices.shape[0] != size or indptr[0] != 0:
        return None
    kind = f"i{sizeof(index)}"
    arrays = empty(size + n + 1), empty(size + n + 1, kind), empty(n + 1, kind)
    cdef double *rates = <double *>address(arrays[0])
    cdef index *columns = <index *>address(arrays[1])
    cdef index *bounds = <index *>address(arrays[2])
    bounds[0] = e = 0
    for i in range(n):
        if not e <= indptr[i + 1] <= size:
            return None
        previous, given, total, own = -1, 0, 0, count
        # Entries go one place on once they are past the diagonal, with no branch to mispredict.
        for e in range(e, indptr[i + 1]):
            column, rate = indices[e], data[e]
            if not previous < column < n:
                return None
            previous = column
            if column == i:
                given = rate
            elif rate > 0:
                rates[count + (column > i)], columns[count + (column > i)] = rate, <index>column
                count, own, total = count + 1, own + (column < i), total + rate
            elif rate != 0:
                return None
        if not is_balanced(given, total, tolerance):
            return None
        rates[own], columns[own] = -total, <index>i
        count += total > 0
        bounds[i + 1], e = <index>count, indptr[i + 1]
    return arrays[0][:count], arrays[1][:count], arrays[2]


cdef class Panel:
    """Pairs of observations, as cm_ctmc_panel describes them. The arrays must not change."""

    cdef cm_ctmc_panel panel
    cdef object arrays
    cdef int64_t n_patterns, n_jumps, n_pairs

    def __cinit__(
        self,
        const int64_t[::1] indptr,
        const int64_t[::1] indices,
        const uint8_t[::1] is_exact,
        int64_t n_patterns,
        const int64_t[::1] patterns,
        const int64_t[::1] sources,
        const int64_t[::1] bounds,
        const int64_t[::1] targets,
        const double[::1] waits,
        const double[::1] counts,
    ):
        cdef int64_t n = is_exact.shape[0], n_origins = sources.shape[0]
        self.n_patterns, self.n_jumps, self.n_pairs = n_patterns, indices.shape[0], targets.shape[0]
        require(0 < n_origins == patterns.shape[0])
        require(self.n_pairs == waits.shape[0] == counts.shape[0])
        require_bounds(indptr, n, self.n_jumps)
        require_bounds(bounds, n_origins, self.n_pairs)
        require_below(patterns, self.n_patterns)
        require_below(indices, n)
        require_below(sources, n)
        require_below(targets, n)
        self.arrays = indptr, indices, is_exact, patterns, sources, bounds, targets, waits, counts
        self.panel = cm_ctmc_panel(
            n, n_origins, &indptr[0], &indices[0], &is_exact[0], &patterns[0], &sources[0],
            &bounds[0], &targets[0], &waits[0], &counts[0])

    cdef int require_rates(self, const double[:, ::1] rates, double[:, ::1] gradient) except -1:
        require(rates.shape[0] == gradient.shape[0] == self.n_patterns)
        return require(rates.shape[1] == gradient.shape[1] == self.n_jumps)

    def stiff_entries(
        self,
        const double[:, ::1] rates,
        int64_t levels,
        double[::1] entries,
        double[:, ::1] gradient,
    ):
        """As `entries`, by squaring, for waits of fewer than 2 ** (levels - 1) jumps."""
        cdef int status
        self.require_rates(rates, gradient)
        require(entries.shape[0] == self.n_pairs and 0 < levels <= 2100)
        cdef double *workspace = allocate(
            kernels().stiff_workspace(self.panel.n, self.n_jumps, levels))
        with nogil:
            status = kernels().stiff_entries(
                &self.panel, &rates[0, 0], levels, workspace, &entries[0], &gradient[0, 0])
        PyMem_Free(workspace)
        check_status(status)

    def entries(
        self,
        const double[:, ::1] rates,
        double longest,
        double[::1] entries,
        double[:, ::1] gradient,
    ):
        """Each pair's likelihood, or -1 beyond `longest` jumps; adds the gradient of their logs."""
        cdef int status
        self.require_rates(rates, gradient)
        require(entries.shape[0] == self.n_pairs and 0 <= longest <= CM_CTMC_MAX_STEPS)
        cdef double *workspace = allocate(
            kernels().panel_workspace(self.panel.n, self.n_jumps, longest))
        with nogil:
            status = kernels().panel_entries(
                &self.panel, &rates[0, 0], longest, workspace, &entries[0], &gradient[0, 0])
        PyMem_Free(workspace)
        check_status(status)

    def carry(
        self,
        const double[:, ::1] rates,
        double longest,
        const double[:, ::1] starts,
        const double[::1] tolerances,
        double[:, ::1] vectors,
        double[:, ::1] gradient,
    ):
        """Writes start P(t) for each pair; or, given a gradient to add to, P(t) vector."""
        cdef int status
        cdef double *by_rate = NULL
        require(rates.shape[0] == self.n_patterns and rates.shape[1] == self.n_jumps)
        require(self.n_pairs == self.panel.n_origins and 0 <= longest <= CM_CTMC_LONGEST_CARRY)
        require(self.n_pairs == starts.shape[0] == tolerances.shape[0] == vectors.shape[0])
        require(self.panel.n == starts.shape[1] == vectors.shape[1])
        if gradient is not None:
            require(gradient.shape[0] == self.n_patterns and gradient.shape[1] == self.n_jumps)
            by_rate = &gradient[0, 0]
        cdef double *workspace = allocate(
            kernels().panel_workspace(self.panel.n, self.n_jumps, longest))
        with nogil:
            status = kernels().panel_carry(
                &self.panel, &rates[0, 0], longest, &starts[0, 0], &tolerances[0], workspace,
                &vectors[0, 0], by_rate)
        PyMem_Free(workspace)
        check_status(status)
