"""Eliminates the states of a sparse matrix in their own order, within a band."""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free
from libc.math cimport frexp, ldexp
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from cmarkov._native.aligned cimport LINE, allocate, on_line
from cmarkov._native.gth_api cimport CM_BAND_ROWS, CM_NO_EXIT, cm_band, cm_gth_kernels, cm_kernels
from cmarkov._native.status cimport require
from cmarkov.capi cimport _kernel_tables


cdef inline const cm_gth_kernels *kernels() noexcept:
    return (<const cm_kernels *>_kernel_tables()).gth


# value * 2^exponent, which never underflows.
cdef struct wide:
    double value
    int64_t exponent


cdef inline wide widen(double value, int64_t exponent) noexcept:
    cdef int shift
    value = frexp(value, &shift)
    return wide(value, exponent + shift)


cdef inline double narrow(double value, int64_t exponent) noexcept:
    return ldexp(value, max(min(exponent, 2000), -2000))


cdef inline wide plus(wide a, wide b) noexcept:
    if a.value == 0 or (b.value != 0 and b.exponent > a.exponent):
        a, b = b, a
    return widen(a.value + narrow(b.value, b.exponent - a.exponent), a.exponent)


cdef inline void add_multiple(wide *row, wide factor, const wide *other, Py_ssize_t n) noexcept:
    cdef Py_ssize_t j
    for j in range(n if factor.value else 0):
        row[j] = plus(
            row[j], wide(factor.value * other[j].value, factor.exponent + other[j].exponent)
        )


cdef class Band:
    """The ``size`` states in no exit, whose edges reach ``below`` back and ``above`` ahead."""

    cdef cm_band band
    cdef tuple arrays
    cdef int32_t *numbers

    def __cinit__(
        self,
        const int32_t[::1] indptr,
        const int32_t[::1] indices,
        const double[::1] weights,
        const int32_t[::1] exits,
        Py_ssize_t n_exits,
    ):
        cdef Py_ssize_t i, e, to, size = 0, below = 0, above = 0, n = exits.shape[0]
        require(indptr.shape[0] == n + 1 and indices.shape[0] == weights.shape[0] and n_exits >= 0)
        self.arrays = indptr, indices, weights
        self.numbers = <int32_t *>allocate(2 * n * sizeof(int32_t))
        cdef int32_t *places = self.numbers
        cdef int32_t *members = places + n
        for i in range(n):
            require(CM_NO_EXIT <= exits[i] < n_exits)
            members[size], places[i] = i, size if exits[i] == CM_NO_EXIT else -1 - exits[i]
            size += exits[i] == CM_NO_EXIT
        for i in range(size):
            require(0 <= indptr[members[i]] and indptr[members[i] + 1] <= indices.shape[0])
            for e in range(indptr[members[i]], indptr[members[i] + 1]):
                require(0 <= indices[e] < n)
                if (to := places[indices[e]]) >= 0:
                    below, above = max(below, i - to), max(above, to - i)
        self.band = cm_band(
            &indptr[0], &indices[0], &weights[0], places, members, size, below, above, 2 + n_exits,
            -1, NULL
        )

    def __dealloc__(self):
        PyMem_Free(self.numbers)

    @property
    def shape(self):
        """``size``, ``below`` and ``above``."""
        return self.band.size, self.band.below, self.band.above

    cdef object _eliminate(self, cm_band *band, double *incoming, double *totals):
        """Returns what holds the jumps, or None if a pivot underflows."""
        cdef const cm_gth_kernels *table = kernels()
        cdef Py_ssize_t n_rows = band.size if band.ring < 0 else band.ring + 1
        cdef Py_ssize_t spare = CM_BAND_ROWS * (band.below + band.above + band.ends + 4 * LINE)
        cdef bint succeeded
        cdef double[::1] room = np.empty(spare + n_rows * (band.above + band.ends) + 4 * LINE)
        band.jumps = &room[spare + 2 * LINE]
        with nogil:
            succeeded = table.eliminate_band(
                band, band.size - (incoming != NULL), on_line(&room[0]), incoming, totals
            )
        return room if succeeded else None

    def collect(self):
        """For each state, the mean time to an exit and the chance of each; None if one is stuck."""
        cdef const cm_gth_kernels *table = kernels()
        cdef cm_band band = self.band
        room = self._eliminate(&band, NULL, NULL)
        if room is None:
            return None
        result = np.empty((band.ends - 1, band.size))
        cdef double[:, ::1] values = result
        with nogil:
            table.collect_band(&band, &values[0, 0])
        return result.T

    def incoming(self):
        """With no exits: the rows up to the diagonal once all states but the last are eliminated,
        and the totals that they were divided by. None if a state is stuck.
        """
        cdef cm_band band = self.band
        require(band.ends == 2 and band.size > 0)
        # Only the latest jumps are needed, so they stay in the cache.
        band.ring = (1 << int(band.below + CM_BAND_ROWS).bit_length()) - 1
        result = np.empty((band.size, band.below + 1)), np.empty(band.size)
        cdef double[:, ::1] rows = result[0]
        cdef double[::1] totals = result[1]
        return None if self._eliminate(&band, &rows[0, 0], &totals[0]) is None else result

    def chances_without_underflow(self):
        """The chance of the second of two exits, from states that all reach one. It is slow."""
        cdef const cm_band *band = &self.band
        cdef Py_ssize_t i, j, e, to, below = band.below, above = band.above, stride = above + 2
        cdef wide pivot
        require(band.ends == 4)
        cdef int64_t[:, ::1] room = np.empty(((band.size + 1) * stride + below + 1, 2), np.int64)
        # A row ends with its weight to each exit.
        cdef wide *row = <wide *>&room[0, 0]
        cdef wide *onward = row + below + 1
        cdef wide *jumps = onward + stride
        cdef wide *own
        for i in range(band.size):
            memset(row, 0, (below + 1 + stride) * sizeof(wide))
            for e in range(band.indptr[band.members[i]], band.indptr[band.members[i] + 1]):
                to = band.places[band.indices[e]]
                own = onward + above - 1 - to if to < 0 else row + below + to - i
                own[0] = plus(own[0], widen(band.weights[e], 0))
            for j in range(max(below - i, 0), below):
                own = jumps + (i - below + j) * stride
                add_multiple(row + j + 1, row[j], own, above)
                add_multiple(onward + above, row[j], own + above, 2)
            pivot = wide(0.0, 0)
            for j in range(stride):
                pivot = plus(pivot, onward[j])
            require(pivot.value > 0)
            for j in range(stride):
                jumps[i * stride + j] = widen(
                    onward[j].value / pivot.value, onward[j].exponent - pivot.exponent
                )
            PyErr_CheckSignals()
        result = np.empty(band.size)
        cdef double[::1] chances = result
        for i in range(band.size - 1, -1, -1):
            own = jumps + i * stride
            chances[i] = narrow(own[above + 1].value, own[above + 1].exponent)
            for j in range(min(above, band.size - 1 - i)):
                chances[i] += narrow(own[j].value, own[j].exponent) * chances[i + 1 + j]
        return result
