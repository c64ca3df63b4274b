# cython: binding=False
"""Wraps csrc/powers.h, and steps sparse chains."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.float cimport DBL_EPSILON, DBL_MIN
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memcpy, memset

from cmarkov._native.aligned cimport LINE, allocate, on_line, round_up
from cmarkov._native.held cimport memory_of
from cmarkov._native.status cimport require
from cmarkov.capi cimport _kernel_tables


cdef extern from "powers.h" nogil:
    enum: CM_POWERS_STEP

    ctypedef struct cm_powers_kernels:
        void (*multiply)(
            ptrdiff_t, ptrdiff_t, const double *, const double *, double *
        ) noexcept nogil
        int (*is_unchanged)(ptrdiff_t, const double *, const double *, double) noexcept nogil
        double (*factors_to_agree)(ptrdiff_t, const double *, double) noexcept nogil


cdef extern from "dispatch.h":
    ctypedef struct cm_kernels:
        const cm_powers_kernels *powers


cdef enum:
    FEWEST_TO_AGREE = 16  # states; any fewer are squared as quickly as they are compared

cdef object empty = np.empty, zeros = np.zeros


cdef inline const cm_powers_kernels *kernels() noexcept:
    return (<const cm_kernels *>_kernel_tables()).powers


cdef inline void multiply(
    Py_ssize_t n_rows, Py_ssize_t n, const double *left, const double *right, double *out
) noexcept:
    cdef const cm_powers_kernels *table = kernels()
    if n_rows * n * n < 100_000:  # quicker than letting other threads in
        table.multiply(n_rows, n, left, right, out)
    else:
        with nogil:
            table.multiply(n_rows, n, left, right, out)


ctypedef fused index:
    int32_t
    int64_t

# The states from `low` up to `high` are all that may have mass.
cdef struct Reached:
    double *masses
    Py_ssize_t low, high


cdef void push(
    const index *indptr, const index *columns, const double *values, Reached *old, Reached *new
) noexcept nogil:
    cdef Py_ssize_t i, e, end, low = PY_SSIZE_T_MAX, high = 0, last = old.high
    cdef double mass
    cdef const double *current = old.masses
    cdef double *following = new.masses
    if new.low < new.high:
        memset(following + new.low, 0, (new.high - new.low) * sizeof(double))
    for i in range(old.low, last):
        mass = current[i]
        if mass < DBL_MIN:
            continue
        e, end = indptr[i], indptr[i + 1]
        low, high = min(low, columns[e]), max(high, columns[end - 1] + 1)
        # Two at a time: in rows this short, the loop costs as much as the sums.
        if (end - e) & 1:
            following[columns[e]] += mass * values[e]
            e += 1
        while e < end:
            following[columns[e]] += mass * values[e]
            following[columns[e + 1]] += mass * values[e + 1]
            e += 2
    new.low, new.high = low, high


def step_sparse(bounds, indices, data, start, Py_ssize_t steps):
    """The vector after some steps of a validated CSR matrix with sorted columns and no empty row.

    Only the states that have been reached cost time. Subnormal probabilities are dropped.
    """
    cdef Py_ssize_t step, i, n = len(start), size = len(data), itemsize = bounds.itemsize
    cdef const void *indptr = memory_of(bounds, n + 1, itemsize)
    cdef const void *columns = memory_of(indices, size, itemsize)
    cdef const double *values = <double *>memory_of(data, size, sizeof(double))
    cdef Reached old = Reached(<double *>memory_of(start, n, sizeof(double)), 0, n)
    cdef Reached turns[2]
    require(steps > 0 and itemsize in (4, 8))
    vectors = [zeros(n) for _ in range(min(steps, 2))]
    for i in range(min(steps, 2)):
        turns[i] = Reached(<double *>memory_of(vectors[i], n, sizeof(double)), 0, 0)
    for step in range(steps):
        with nogil:
            if itemsize == 4:
                push(<int32_t *>indptr, <int32_t *>columns, values, &old, turns + step % 2)
            else:
                push(<int64_t *>indptr, <int64_t *>columns, values, &old, turns + step % 2)
        old = turns[step % 2]
        PyErr_CheckSignals()
    return vectors[(steps - 1) % 2]


cdef class SmallPowers:
    """A validated dense matrix. A square within ``tolerance`` of the last is taken as the limit."""

    cdef void *room
    cdef double *matrix
    cdef Py_ssize_t n, width
    cdef double tolerance

    def __cinit__(self, const double[:, ::1] matrix, double tolerance):
        cdef Py_ssize_t i, n = matrix.shape[0]
        require(0 < n == matrix.shape[1])
        self.n, self.width, self.tolerance = n, round_up(n, CM_POWERS_STEP), tolerance
        self.room = allocate((LINE + n * self.width) * sizeof(double))
        self.matrix = on_line(self.room)
        memset(self.matrix, 0, n * self.width * sizeof(double))
        for i in range(n):
            memcpy(self.matrix + i * self.width, &matrix[i, 0], n * sizeof(double))

    def __dealloc__(self):
        PyMem_Free(self.room)

    cdef bint _square(self, const double *square, double *out) noexcept:
        """Returns whether it has settled."""
        multiply(self.n, self.n, square, square, out)
        return kernels().is_unchanged(self.n * self.width, square, out, self.tolerance)

    cdef Py_ssize_t _factors_to_agree(self, const double *power, uint64_t most) noexcept:
        """So many factors of a power make every row the same, and then so do any more.

        0 if they are over ``most``, or if squaring would be quicker than taking one row through.
        """
        if self.n < FEWEST_TO_AGREE:
            return 0
        cdef double factors = kernels().factors_to_agree(self.n, power, DBL_EPSILON)
        return <Py_ssize_t>factors if factors <= min(most, <uint64_t>self.n // 3) else 0

    cdef double *_first_row_of_power(
        self, const double *power, Py_ssize_t factors, double *room
    ) noexcept:
        cdef double *spare = room + self.width
        memcpy(room, power, self.width * sizeof(double))
        for _ in range(factors - 1):
            multiply(1, self.n, room, power, spare)
            room, spare = spare, room
        return room

    def power(self, uint64_t steps):
        """The matrix of transitions in ``steps`` steps, at least one."""
        cdef Py_ssize_t i, n = self.n, size = n * self.width
        cdef int bit = 63
        require(steps > 0)
        result = empty((n, n))
        cdef double *rows = <double *>memory_of(result, n * n, sizeof(double))
        cdef Py_ssize_t stride = self.width
        cdef void *room = allocate((LINE + 2 * size) * sizeof(double))
        cdef double *spares = on_line(room)
        cdef double *current = self.matrix
        cdef double *out = spares
        cdef bint settled
        cdef Py_ssize_t factors
        while not steps >> bit:
            bit -= 1
        # From the top bit down, the other factor is the matrix itself, which has the most zeros.
        for bit in range(bit - 1, -1, -1):
            settled = self._square(current, out)
            current, out = out, spares + size * (out == spares)
            if steps >> bit & 1:
                multiply(n, n, self.matrix, current, out)
                settled = settled and kernels().is_unchanged(size, current, out, self.tolerance)
                current, out = out, spares + size * (out == spares)
            elif settled and steps & ((<uint64_t>1 << bit) - 1):
                # A cycle whose length divides this power is unchanged by squaring too.
                multiply(n, n, self.matrix, current, out)
                settled = kernels().is_unchanged(size, current, out, self.tolerance)
            if settled:
                break
            if bit and (factors := self._factors_to_agree(current, 1ULL << bit)):
                current, stride = self._first_row_of_power(current, factors, out), 0
                break
        for i in range(n):
            memcpy(rows + i * n, current + i * stride, n * sizeof(double))
        PyMem_Free(room)
        return result

    def distributions(self, start, list steps):
        """The distribution after each of an increasing list of numbers of steps, end to end."""
        cdef Py_ssize_t row, n = self.n, width = self.width, size = n * width
        cdef uint64_t gap, count, done = 0
        cdef int level, top = self._worthwhile_squares(steps)
        cdef bint settled = False
        cdef const double *squares[64]
        result = empty(len(steps) * n)
        cdef double *rows = <double *>memory_of(result, len(steps) * n, sizeof(double))
        cdef void *room = allocate((LINE + 2 * width + top * size) * sizeof(double))
        cdef double *vector = on_line(room)
        cdef double *spare = vector + width
        try:
            squares[0] = self.matrix
            for level in range(top):
                squares[level + 1] = spare + width + level * size
                if settled := self._square(squares[level], spare + width + level * size):
                    top = level + 1
                    break
            memset(vector, 0, width * sizeof(double))
            memcpy(vector, memory_of(start, n, sizeof(double)), n * sizeof(double))
            for row in range(len(steps)):
                gap = <uint64_t>steps[row] - done
                done += gap
                for level in range(top + 1):
                    count = gap >> level & 1 if level < top else gap >> top
                    for _ in range(1 if settled and count else count):
                        multiply(1, n, vector, squares[level], spare)
                        vector, spare = spare, vector
                memcpy(rows + row * n, vector, n * sizeof(double))
                PyErr_CheckSignals()
        finally:
            PyMem_Free(room)
        return result

    cdef int _worthwhile_squares(self, list steps) except -1:
        """Each squaring halves the steps left to take, and costs as much as n / 4 of them."""
        cdef uint64_t step, left, done
        cdef int top
        for top in range(63):
            left = done = 0
            for step in steps:
                require(step >= done)
                left += (step - done) >> top >> 1
                done = step
            if left <= <uint64_t>self.n // 4 + 1:
                return top
        return 63
