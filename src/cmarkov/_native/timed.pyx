# cython: binding=False
"""A hidden continuous-time chain, for work so short that NumPy's cost per call would exceed it."""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from cmarkov._native.ctmc_api cimport allocate, kernels
from cmarkov._native.held cimport address
from cmarkov._native.hmm cimport describe_data, solve
from cmarkov._native.hmm_api cimport (
    CM_FILTER, CM_FLOAT64, CM_FULL, CM_INT64, CM_SCORE, CM_SMOOTH, CM_TABLE, CM_VITERBI, cm_data,
    cm_problem, cm_results, cm_task,
)
from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport CM_OK, check_status, require

import numpy as np

cdef object empty = np.empty, int64 = np.dtype(np.int64)

cdef enum:
    ALWAYS_SHORT = 128
    MOST_ROWS = 1024
    MOST_ENTRIES = 1 << 23


cdef Py_ssize_t read_bounds(lengths, Py_ssize_t rows, int64_t *bounds) except -1:
    """The number of sequences; 0 unless the lengths are None, or positive and add up to rows."""
    cdef cm_data given
    cdef int64_t length
    cdef Py_ssize_t s
    bounds[0], bounds[1] = 0, rows
    if lengths is None:
        return 1
    if describe_data(lengths, &given) != 1 or given.type != CM_INT64:
        return 0
    for s in range(given.rows):
        memcpy(&length, given.base + s * given.row_stride, sizeof(length))
        if not 0 < length <= rows - bounds[s]:
            return 0
        bounds[s + 1] = bounds[s] + length
    return given.rows if bounds[given.rows] == rows else 0


cdef bint read_waits(const cm_data *times, const int64_t *bounds, double *waits) noexcept:
    """Writes the wait before each row, and returns whether the times are finite and ascending.

    Integers are subtracted before rounding.
    """
    cdef Py_ssize_t t
    cdef double now, before = 0
    cdef int64_t tick, last_tick = 0
    for t in range(times.rows):
        if times.type == CM_INT64:
            memcpy(&tick, times.base + t * times.row_stride, sizeof(tick))
            if not -(1LL << 62) < tick < 1LL << 62:
                return False
            waits[t], last_tick = tick - last_tick, tick
        else:
            memcpy(&now, times.base + t * times.row_stride, sizeof(now))
            waits[t], before = now - before, now
        if not fabs(waits[t]) < INFINITY:
            return False
        if t == bounds[0]:
            waits[t], bounds = 0, bounds + 1
        elif waits[t] < 0:
            return False
    return True


cdef bint agree(const double *a, const double *b, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t t
    for t in range(count):
        if not fabs(a[t] - b[t]) <= 1e-13 + 1e-14 * fabs(b[t]) < INFINITY:
            return False
    return True


cdef class TimedChain:
    """The live states of a generator. The arrays must not change.

    Args:
        cells: the flat places in the generator of each pair of live states.
        possible: for each such pair, whether some jumps lead from the one to the other.
        start: over the live states.
        least: a possible entry of P(t) below this is faint; it is surely below ``above``.
    """

    cdef const double[:, ::1] generator
    cdef const double[::1] start
    cdef const int64_t[::1] cells
    cdef const uint8_t[::1] possible
    cdef Py_ssize_t n, k, n_impossible
    cdef double least, above

    def __cinit__(self, generator, cells, possible, start, double least, double above):
        cdef Py_ssize_t c
        self.generator, self.cells, self.possible, self.start = generator, cells, possible, start
        self.n, self.k, self.least, self.above = len(generator), len(start), least, above
        require(0 < self.k <= self.n == self.generator.shape[1])
        require(self.k * self.k == self.cells.shape[0] == self.possible.shape[0])
        for c in range(self.k * self.k):
            require(0 <= self.cells[c] < self.n * self.n)
            self.n_impossible += not self.possible[c]

    cdef bint take_live(self, const double *whole, double wait, double *out) noexcept nogil:
        """Copies the live part of P(wait), and returns whether it has faint entries."""
        cdef Py_ssize_t c, small = 0, size = self.k * self.k
        cdef double least = self.least
        if self.k == self.n:
            memcpy(out, whole, size * sizeof(double))
        else:
            for c in range(size):
                out[c] = whole[self.cells[c]]
        for c in range(size):
            small += out[c] < least
        return wait > 0 and small > self.n_impossible

    def matrix(self, double wait):
        """P(wait) among the live states, or None if it has faint entries."""
        cdef Py_ssize_t n = self.n
        cdef int status
        result = empty((self.k, self.k))
        cdef double *out = <double *>address(result)
        cdef double *whole = allocate(n * n + kernels().matrices_workspace(n, 1))
        with nogil:
            status = kernels().transition_matrices(
                n, &self.generator[0, 0], 1, &wait, NULL, whole + n * n, whole)
        cdef bint is_faint = status == CM_OK and self.take_live(whole, wait, out)
        PyMem_Free(whole)
        check_status(status)
        return None if is_faint else result

    def infer(self, int task, density, X, times, lengths):
        """Each short sequence's log probability, and the states or rows if the task has any.

        Returns None if anything is unusual, so that `Steps` does the work or names the fault.
        """
        cdef cm_problem p
        cdef cm_results results
        cdef cm_data stamps
        cdef double waits[MOST_ROWS]
        cdef int64_t bounds[MOST_ROWS + 1]
        memset(&p, 0, sizeof(p))
        memset(&results, 0, sizeof(results))
        if not (describe_data(X, &p.data) and describe_data(times, &stamps) == 1):
            return None
        if not 0 < p.data.rows == stamps.rows <= MOST_ROWS:
            return None
        # The search for equal waits is quadratic, and must cost less than their matrices.
        cdef Py_ssize_t size = self.n * self.n
        if stamps.rows > max(ALWAYS_SHORT, min(size, MOST_ENTRIES // size)):
            return None
        p.n_sequences = read_bounds(lengths, stamps.rows, bounds)
        if not p.n_sequences or stamps.type not in (CM_FLOAT64, CM_INT64):
            return None
        if not read_waits(&stamps, bounds, waits):
            return None
        family, parameters, whitening, log_weights, _, n_mix = density
        cdef Doubles table = doubles(parameters), scales
        p.density.family, p.density.n_mix, p.density.width = family, n_mix, table.width
        if log_weights is not None or n_mix != 1 or table.size != self.k * table.width:
            return None
        if p.data.columns != (1 if p.density.family == CM_TABLE else table.width):
            return None
        p.density.parameters = table.values
        if whitening is not None:
            scales = doubles(
                whitening, table.size * (table.width if p.density.family == CM_FULL else 1))
            p.density.whitening = scales.values
        p.task, p.bounds, p.beam = <cm_task>task, bounds, INFINITY
        p.chain.n_states, p.chain.step_stride = self.k, self.k * self.k
        log_prob, found = empty(p.n_sequences), None
        p.chain.start, results.log_prob = &self.start[0], <double *>address(log_prob)
        if task == CM_VITERBI:
            found = empty(p.data.rows, int64)
            results.states = <int64_t *>address(found)
        elif task == CM_SMOOTH or task == CM_FILTER:
            found = empty((p.data.rows, self.k))
            results.rows = <double *>address(found)
        else:
            require(task == CM_SCORE)
        return (log_prob, found) if self.run(&p, waits + 1, &results) else None

    cdef bint run(self, cm_problem *p, const double *waits, cm_results *results) except -1:
        """Whether the results were found, and faint entries cannot have changed them."""
        cdef Py_ssize_t n = self.n, size = self.k * self.k, count = p.data.rows - 1, t, distinct = 0
        cdef double times[MOST_ROWS]
        cdef Py_ssize_t place[MOST_ROWS]
        cdef bint is_faint = False, found = False
        for t in range(count):
            times[distinct], place[t] = waits[t], 0
            while times[place[t]] != waits[t]:
                place[t] += 1
            distinct += place[t] == distinct
        # The steps take the place of the series' workspace.
        cdef double *wholes = allocate(
            distinct * n * n + max(count * size, kernels().matrices_workspace(n, distinct)))
        cdef double *steps = wholes + distinct * n * n
        p.chain.transitions = steps
        with nogil:
            if not count or CM_OK == kernels().transition_matrices(
                n, &self.generator[0, 0], distinct, times, NULL, steps, wholes
            ):
                for t in range(count):
                    is_faint |= self.take_live(
                        wholes + place[t] * n * n, waits[t], steps + t * size)
                if is_faint:
                    found = self.solve_between_bounds(p, waits, steps, results)
                else:
                    found = solve(p, results) == CM_OK
        PyMem_Free(wholes)
        return found

    cdef bint solve_between_bounds(
        self, cm_problem *p, const double *waits, double *steps, cm_results *low
    ) noexcept nogil:
        """Solves, and returns whether raising the faint entries leaves the likelihoods alone."""
        cdef Py_ssize_t t, c, size = self.k * self.k
        cdef double lows[MOST_ROWS]
        cdef double highs[MOST_ROWS]
        cdef int64_t states[MOST_ROWS]
        cdef double log_probs[MOST_ROWS]
        cdef cm_results high
        memset(&high, 0, sizeof(high))
        high.log_prob, high.states = log_probs, states
        if p.task == CM_FILTER:
            low.running, high.running = lows, highs
        if solve(p, low) != CM_OK:
            return False
        for t in range(p.data.rows - 1):
            for c in range(size if waits[t] > 0 else 0):
                if steps[t * size + c] < self.least and self.possible[c]:
                    steps[t * size + c] = self.above
        if p.task == CM_SMOOTH:
            p.task = CM_SCORE
        if solve(p, &high) != CM_OK or not agree(low.log_prob, log_probs, p.n_sequences):
            return False
        return p.task != CM_FILTER or agree(lows, highs, p.data.rows)
