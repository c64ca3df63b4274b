# cython: binding=False
"""GTH elimination of a small dense matrix in one call; see csrc/gth.h. The diagonal is ignored.

Each function gives None if the matrix is large or sparse, if a pivot is zero or if the values near
the range of a double. `cmarkov.chain.solvers` handles all of those.
"""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from cmarkov._native.aligned cimport LINE, allocate, on_line, round_up
from cmarkov._native.gth_api cimport (
    CM_GTH_STEP, CM_NO_EXIT, cm_factor, cm_gth_kernels, cm_kernels, cm_stretch,
)
from cmarkov._native.held cimport address
from cmarkov._native.small cimport Doubles, doubles, in_place
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object zeros = np.zeros

cdef enum:
    MOST_STATES = 500


cdef class Front:
    """Rows for n states with two sides, of which all but the last are eliminated."""

    cdef const cm_gth_kernels *kernels
    cdef cm_factor factor
    cdef void *room
    cdef double *rows
    cdef double *values
    cdef int32_t tops[MOST_STATES + 2 * CM_GTH_STEP]

    def __dealloc__(self):
        PyMem_Free(self.room)

    cdef bint eliminate(self, Py_ssize_t n_rows) noexcept:
        return self.kernels.eliminate(&self.factor, 0, n_rows, self.rows) < 0


cdef Front new_front(Py_ssize_t n):
    cdef Front front = Front.__new__(Front)
    cdef Py_ssize_t j, width = round_up(n + 2, CM_GTH_STEP)
    front.kernels = (<const cm_kernels *>_kernel_tables()).gth
    front.factor = cm_factor(n, 2, n - 1, width, NULL, &front.tops[0])
    cdef Py_ssize_t size = front.kernels.factor_size(&front.factor)
    front.room = allocate((LINE + n * (width + LINE) + size) * sizeof(double))
    front.rows = on_line(front.room)
    front.values = front.rows + n * width
    front.factor.jumps = front.values + n * LINE
    for j in range(width):
        front.tops[j] = n - 1
    return front


cdef Doubles small_square(matrix):
    cdef Doubles held = in_place(matrix)
    if held is None or not 1 < held.width <= MOST_STATES or held.size != held.width * held.width:
        return None
    return held


def total_occupancy(generator, start):
    """The expected time ever spent in each state, if every state leads to one absorbing state.

    Let that state restart the chain at the rates ``start``: the times are then stationary masses
    relative to its own. It changes places with the last state, which is never eliminated.
    """
    cdef Doubles rates = small_square(generator)
    if rates is None:
        return None
    cdef Py_ssize_t n = rates.width, last = n - 1, end = last, i
    while end >= 0 and rates.values[end * (n + 1)] != 0:
        end -= 1
    if end < 0:
        return None
    cdef Doubles first = doubles(start, n)
    cdef Front front = new_front(n)
    cdef cm_stretch whole = cm_stretch(n, CM_NO_EXIT)
    cdef double *totals = front.values
    cdef double *row
    for i in range(n):
        row = front.rows + (last if i == end else end if i == last else i) * front.factor.width
        totals[i] = front.kernels.passage_row(
            first.values if i == end else rates.values + i * n, n, i, &whole, n, front.factor.width,
            row)
        row[end], row[last] = row[last], row[end]
        if not 1e-40 < totals[i] < 1e40:
            return None
    result = zeros(n)
    cdef double *times = <double *>address(result)
    if not (front.eliminate(n) and spread_mass(front.rows, front.factor.width, n, times)):
        return None
    times[last] = times[end]
    for i in range(n):
        times[i] *= totals[end] / totals[i]
    times[end] = INFINITY
    return result


cdef bint spread_mass(const double *rows, Py_ssize_t width, Py_ssize_t n, double *mass) noexcept:
    """Whether the masses relative to the last state's, added to zeros, stayed far within range."""
    cdef Py_ssize_t i, j
    cdef double own
    mass[n - 1] = 1
    for j in range(n - 1, -1, -1):
        for i in range(j + 1, n if mass[j] < 1e-150 else 0):
            if mass[i] > 0 and rows[i * width + j] > 0:
                return False
        mass[j] = own = mass[j] / rows[j * width + j] if j < n - 1 else 1
        if not own < 1e150:
            return False
        for i in range(j):
            mass[i] += own * rows[j * width + i]
    return True
