# cython: binding=False
"""Wraps csrc/elimination. A mass array has two columns: value and binary exponent."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from libc.float cimport DBL_MAX
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memcpy, memset

from cmarkov._native.aligned cimport LINE, allocate, on_line, round_up
from cmarkov._native.gth_api cimport (
    CM_GTH_STEP, CM_NO_EXIT, cm_factor, cm_gth_kernels, cm_kernels, cm_stretch,
)
from cmarkov._native.held cimport memory_of
from cmarkov._native.status cimport check_status, require
from cmarkov.capi cimport _kernel_tables


cdef extern from "elimination/elimination.h" nogil:
    ctypedef struct cm_wide:
        double value, exponent

    ctypedef struct cm_peeling:
        ptrdiff_t steps, capacity
        int32_t *states
        int32_t *neighbours
        int64_t *bounds
        double *pivots
        double *weights

    void cm_spread_mass(const double *, ptrdiff_t, ptrdiff_t, ptrdiff_t, ptrdiff_t, cm_wide *)
    void cm_shares(cm_wide *, const double *, ptrdiff_t, double *)
    int cm_peel(int32_t, int32_t *, int32_t *, int32_t *, double *, cm_peeling *)
    void cm_peeled_mass(const cm_peeling *, cm_wide *)
    void cm_peeled_forward(const cm_peeling *, ptrdiff_t, double *)
    void cm_peeled_backward(const cm_peeling *, ptrdiff_t, double *)
    int cm_dissect(
        int32_t, const int32_t *, const int32_t *, int32_t, int32_t, int32_t, int32_t *, uint8_t *
    )


cdef extern from "Python.h":
    ctypedef struct PyThreadState

    PyThreadState *PyEval_SaveThread()
    void PyEval_RestoreThread(PyThreadState *)


cdef enum:
    BLOCK_ROWS = 4 * CM_GTH_STEP

BLOCK = BLOCK_ROWS
NO_EXIT = CM_NO_EXIT
# The middle of the range that values keep, so that most states share the exponent 0.
cdef cm_wide unit_mass = cm_wide(2.0**128, 0.0)
UNIT_MASS = unit_mass.value, unit_mass.exponent

# For each state in no exit, a row of its mean time and the chance of each exit.
cdef struct Table:
    const double *at
    Py_ssize_t n_rows, n_exits, row, column

cdef object empty = np.empty, zeros = np.zeros, int32 = np.dtype(np.int32)


cdef inline const cm_gth_kernels *kernels() noexcept:
    return (<const cm_kernels *>_kernel_tables()).gth


cdef inline void resume(PyThreadState *paused) noexcept:
    if paused != NULL:
        PyEval_RestoreThread(paused)


cdef object aligned_rows(allocator, Py_ssize_t n_rows, Py_ssize_t columns):
    cdef Py_ssize_t width = round_up(columns, CM_GTH_STEP)
    room = allocator(n_rows * width + LINE)
    cdef double *cells = <double *>memory_of(room, n_rows * width + LINE, sizeof(double))
    cdef Py_ssize_t skip = on_line(cells) - cells
    return room[skip:skip + n_rows * width].reshape(n_rows, width)


def blank_front(Py_ssize_t n_rows, Py_ssize_t columns):
    """Zeros, with the rows padded as a Factor needs them."""
    return aligned_rows(np.zeros, n_rows, columns)


cdef class Factor:
    """The first ``count`` of n states, eliminated from rows that arrive in order."""

    cdef const cm_gth_kernels *kernels
    cdef cm_factor factor
    cdef void *room
    cdef Py_ssize_t taken, done

    def __cinit__(self, Py_ssize_t n, Py_ssize_t sides, Py_ssize_t count):
        cdef Py_ssize_t j, width = round_up(n + sides, CM_GTH_STEP)
        require(0 <= count < n < 2**28 and 0 <= sides < 2**30)
        self.kernels, self.factor = kernels(), cm_factor(n, sides, count, width, NULL, NULL)
        cdef Py_ssize_t size = self.kernels.factor_size(&self.factor)
        self.room = allocate((LINE + size) * sizeof(double) + width * sizeof(int32_t))
        self.factor.jumps = on_line(self.room)
        self.factor.tops = <int32_t *>(self.factor.jumps + size)
        for j in range(width):
            self.factor.tops[j] = count

    def __dealloc__(self):
        PyMem_Free(self.room)

    cdef inline PyThreadState *_pause(self) noexcept:
        """Let other threads in until `resume`, unless that would take longer than the work."""
        return PyEval_SaveThread() if self.factor.width > BLOCK_ROWS else NULL

    def reroute(self, block):
        """Reroute later rows past the states eliminated so far. Threads may share this work."""
        cdef double[:, ::1] rows = block
        require(rows.shape[1] == self.factor.width)
        with nogil:
            self.kernels.reroute(&self.factor, 0, self.done, rows.shape[0], &rows[0, 0])
        return block

    def eliminate(self, double[:, ::1] rows, Py_ssize_t since):
        """Take the next rows, rerouted up to the state ``since``. Returns a failed state or -1."""
        require(rows.shape[1] == self.factor.width)
        return self._eliminate(&rows[0, 0], rows.shape[0], since)

    cdef Py_ssize_t _eliminate(self, double *rows, Py_ssize_t n_rows, Py_ssize_t since) except -2:
        cdef Py_ssize_t failed
        require(since >= 0 and self.taken % CM_GTH_STEP == 0)
        require(self.taken + n_rows <= self.factor.n)
        cdef PyThreadState *paused = self._pause()
        self.kernels.reroute(&self.factor, since, self.done, n_rows, rows)
        failed = self.kernels.eliminate(&self.factor, self.taken, n_rows, rows)
        resume(paused)
        if failed < 0:
            self.taken += n_rows
            self.done = min(self.taken, self.factor.count)
        return failed

    def collect(self, const double[:, ::1] known):
        """The rewards gathered from each state, given those of the states that remain, or None."""
        cdef Py_ssize_t i, n = self.factor.n, sides = self.factor.sides, count = self.factor.count
        cdef Py_ssize_t stride = round_up(sides, LINE), size = sides * sizeof(double)
        require(self.done == count and sides > 0)
        require(known is None or (known.shape[0] == n - count and known.shape[1] == sides))
        result = empty((n, sides))
        cdef double *found = <double *>memory_of(result, n * sides, sizeof(double))
        cdef void *room = allocate((LINE + n * stride) * sizeof(double))
        cdef double *values = on_line(room)
        with nogil:
            memset(values, 0, n * stride * sizeof(double))
            for i in range(count, count if known is None else n):
                memcpy(values + i * stride, &known[i - count, 0], size)
            self.kernels.collect(&self.factor, stride, values)
            for i in range(n):
                memcpy(found + i * sides, values + i * stride, size)
        PyMem_Free(room)
        return result


cdef class Passage:
    """The front of the ``size`` states in no exit, made from a dense matrix a block at a time."""

    cdef object matrix
    cdef const double *weights
    cdef cm_stretch *stretches
    cdef int32_t *members
    cdef Py_ssize_t n
    cdef readonly Py_ssize_t size
    cdef readonly Factor factor

    def __cinit__(self, matrix, exit_numbers, Py_ssize_t n_exits):
        cdef Py_ssize_t i, last = -1, n = len(exit_numbers)
        cdef const int32_t *exits = <int32_t *>memory_of(exit_numbers, n, sizeof(int32_t))
        require(0 <= n_exits <= n + 2)
        self.weights = <double *>memory_of(matrix, n * n, sizeof(double))
        self.matrix, self.n = matrix, n
        self.stretches = <cm_stretch *>allocate(n * (sizeof(cm_stretch) + sizeof(int32_t)))
        self.members = <int32_t *>(self.stretches + n)
        for i in range(n):
            require(CM_NO_EXIT <= exits[i] < n_exits)
            self.members[self.size] = i
            self.size += exits[i] == CM_NO_EXIT
            last += last < 0 or self.stretches[last].exit != exits[i]
            self.stretches[last] = cm_stretch(i + 1, exits[i])
        self.factor = Factor.__new__(Factor, self.size + 1, 1 + n_exits, self.size)

    def __dealloc__(self):
        PyMem_Free(self.stretches)

    cdef void _fill(self, Py_ssize_t first, Py_ssize_t n_rows, double *rows) noexcept nogil:
        cdef Py_ssize_t i, state, width = self.factor.factor.width
        for i in range(n_rows):
            state = self.members[first + i]
            self.factor.kernels.passage_row(
                self.weights + state * self.n, self.n, state, self.stretches, self.size, width,
                rows + i * width
            )

    def block_at(self, Py_ssize_t first):
        cdef Py_ssize_t n_rows = min(<Py_ssize_t>BLOCK_ROWS, self.size - first)
        require(0 <= first < self.size)
        block = aligned_rows(empty, n_rows, self.factor.factor.width)
        cdef double[:, ::1] rows = block
        with nogil:
            self._fill(first, n_rows, &rows[0, 0])
        return block

    cdef bint _eliminate(self) except -1:
        """Pass every block to the factor, on this thread. Returns False if a pivot underflows."""
        cdef Py_ssize_t first, n_rows = min(<Py_ssize_t>BLOCK_ROWS, self.size)
        cdef void *room = allocate((LINE + n_rows * self.factor.factor.width) * sizeof(double))
        try:
            while (first := self.factor.taken) < self.size:
                n_rows = min(n_rows, self.size - first)
                self._fill(first, n_rows, on_line(room))
                if self.factor._eliminate(on_line(room), n_rows, 0) >= 0:
                    return False
                PyErr_CheckSignals()
        finally:
            PyMem_Free(room)
        return True


def leave(matrix, exit_numbers, Py_ssize_t n_exits, bint last_only, feed):
    """As `complete`, for a dense matrix; None too if a pivot underflows.

    Unless it is None, ``feed(passage)`` passes the rows to the factor and tells if it could.
    """
    cdef Passage passage = Passage.__new__(Passage, matrix, exit_numbers, n_exits)
    if not (passage._eliminate() if feed is None else feed(passage)):
        return None
    cdef Factor factor = passage.factor
    cdef Py_ssize_t stride = round_up(1 + n_exits, LINE), size = (passage.size + 1) * stride
    require(factor.done == passage.size)
    cdef void *room = allocate((LINE + size) * sizeof(double))
    cdef Table values = Table(on_line(room), passage.size, n_exits, stride, 1)
    try:
        paused = factor._pause()
        memset(on_line(room), 0, size * sizeof(double))
        factor.kernels.collect(&factor.factor, stride, on_line(room))
        resume(paused)
        return completed(exit_numbers, values, last_only)
    finally:
        PyMem_Free(room)


def number_exits(Py_ssize_t n, outside, goals):
    """NO_EXIT but at the states ``outside``, where it is 0, or 1 at ``goals`` if they are given.

    Each is one position or a boolean mask.
    """
    result = empty(n, int32)
    cdef int32_t *exits = <int32_t *>memory_of(result, n, sizeof(int32_t))
    cdef Py_ssize_t i
    for i in range(n):
        exits[i] = CM_NO_EXIT
    mark(outside, n, 0, exits)
    if goals is not None:
        mark(goals, n, 1, exits)
    return result


cdef int mark(chosen, Py_ssize_t n, int32_t number, int32_t *exits) except -1:
    cdef Py_ssize_t i
    if type(chosen) is int:
        i = chosen
        require(0 <= i < n)
        exits[i] = number
        return 0
    cdef const uint8_t *mask = <uint8_t *>memory_of(chosen, n, 1)
    for i in range(n):
        exits[i] = number if mask[i] else exits[i]
    return 0


def complete(exit_numbers, const double[:, :] values, bint last_only):
    """The time and each exit's chance for every state, given those of the states in no exit.

    ``last_only`` asks for one vector: the time if there is one exit, or else the last one's chance.
    None if a time overflows. A chance of leaving has then underflowed, so no value can be trusted.
    """
    cdef Table table = Table(&values[0, 0], values.shape[0], values.shape[1] - 1, 0, 0)
    table.row, table.column = values.strides[0] // 8, values.strides[1] // 8
    return completed(exit_numbers, table, last_only)


cdef object completed(exit_numbers, Table values, bint last_only):
    cdef Py_ssize_t i, c, row = 0, n = len(exit_numbers), count = values.n_exits
    cdef const int32_t *exits = <int32_t *>memory_of(exit_numbers, n, sizeof(int32_t))
    cdef const double *own
    vector, chances = empty(n), None if last_only else zeros((n, count))
    cdef double *entries = <double *>memory_of(vector, n, sizeof(double))
    cdef double *shares = NULL if last_only else <double *>memory_of(chances, n * count, 8)
    cdef bint is_chance = last_only and count > 1
    for i in range(n):
        if exits[i] != CM_NO_EXIT:
            require(0 <= exits[i] < count)
            entries[i] = is_chance and exits[i] == count - 1
            if not last_only:
                shares[i * count + exits[i]] = 1.0
            continue
        require(row < values.n_rows)
        own, row = values.at + row * values.row, row + 1
        if not own[0] <= DBL_MAX:
            return None
        entries[i] = min(own[count * values.column], 1.0) if is_chance else own[0]
        for c in range(0 if last_only else count):
            shares[i * count + c] = min(own[(c + 1) * values.column], 1.0) if count > 1 else 1.0
    return vector if last_only else (vector, chances)


cdef object stationary_shares(
    const double *front, Py_ssize_t width, Py_ssize_t n, Py_ssize_t below, const double *totals
):
    # So small a total has no accurate reciprocal. Any other state's would have failed as a pivot.
    if not totals[n - 1] > 1e-300:
        return None
    result = empty(n)
    cdef double *cells = <double *>memory_of(result, n, sizeof(double))
    cdef cm_wide *mass = <cm_wide *>allocate(n * sizeof(cm_wide))
    mass[n - 1] = unit_mass
    with nogil:
        cm_spread_mass(front, width, n - 1, n, below, mass)
        cm_shares(mass, totals, n, cells)
    PyMem_Free(mass)
    return result


def band_shares(const double[:, ::1] incoming, const double[::1] totals):
    """The stationary distribution from Band.incoming, or None."""
    cdef Py_ssize_t n = totals.shape[0], below = incoming.shape[1] - 1
    require(0 < n == incoming.shape[0] and below >= 0)
    return stationary_shares(&incoming[0, below], below, n, below, &totals[0])


def dense_shares(matrix, feed):
    """The stationary distribution, or None if a pivot underflows.

    Unless it is None, ``feed(factor, front)`` passes the rows to the factor and tells if it could.
    """
    cdef Py_ssize_t i, n = len(matrix)
    cdef const double *weights = <double *>memory_of(matrix, n * n, sizeof(double))
    cdef Factor factor = Factor.__new__(Factor, n, 2, n - 1)
    cdef Py_ssize_t width = factor.factor.width, size = n * width
    cdef cm_stretch whole = cm_stretch(n, CM_NO_EXIT)
    room = empty(LINE + size + n)
    cdef double *cells = <double *>memory_of(room, LINE + size + n, sizeof(double))
    cdef double *front = on_line(cells)
    with nogil:
        for i in range(n):
            front[size + i] = factor.kernels.passage_row(
                weights + i * n, n, i, &whole, n, width, front + i * width
            )
    if feed is not None and not feed(factor, room[front - cells:][:size].reshape(n, width)):
        return None
    while (i := factor.taken) < n:
        if factor._eliminate(front + i * width, min(<Py_ssize_t>BLOCK_ROWS, n - i), 0) >= 0:
            return None
        PyErr_CheckSignals()
    return stationary_shares(front, width, n, n, front + size)


def spread_mass(const double[:, ::1] front, Py_ssize_t count, double[:, ::1] mass):
    cdef Py_ssize_t n = mass.shape[0], width = front.shape[1]
    require(0 <= count < n == front.shape[0] and count <= width and mass.shape[1] == 2)
    with nogil:
        cm_spread_mass(&front[0, 0], width, count, n, n, <cm_wide *>&mass[0, 0])


def shares(double[:, ::1] mass, const double[::1] totals):
    require(mass.shape[0] == totals.shape[0] and mass.shape[1] == 2)
    result = np.empty(totals.shape[0])
    cdef double[::1] cells = result
    with nogil:
        cm_shares(<cm_wide *>&mass[0, 0], &totals[0], cells.shape[0], &cells[0])
    return result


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
