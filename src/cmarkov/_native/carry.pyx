# cython: binding=False
"""A belief times P(t), with every entry relatively accurate however small it is.

A belief holds each state's probability or, where that is too small for a double, its logarithm.
Each state is given a unit near its result, and the series is summed as doubles in those units.
"""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, ceil, exp, log, sqrt
from libc.stdint cimport int64_t

from cmarkov._native.ctmc_api cimport allocate, require_bounds
from cmarkov._native.held cimport address
from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty
cdef double LARGEST_LOGARITHM = -700, JUMPS_PER_PIECE = 200
# In a state's unit. Leaving out what is less keeps every product a normal number.
cdef double NEGLIGIBLE = 1e-150


cdef class Carrier:
    """The jumps among some states, compressed by target. The arrays must not change.

    Args:
        log_shares: the logarithm of each jump's rate over the largest exit rate.
        stays: for each state, 1 less its exit rate over the largest.
    """

    cdef const int64_t[::1] bounds, sources
    cdef const double[::1] log_shares, stays
    cdef Py_ssize_t n, n_jumps
    cdef double rate

    def __cinit__(self, bounds, sources, log_shares, stays, double rate):
        cdef Py_ssize_t e
        self.bounds, self.sources, self.log_shares, self.stays = bounds, sources, log_shares, stays
        self.n, self.n_jumps, self.rate = len(stays), len(sources), rate
        require(self.n > 0 and self.n_jumps == self.log_shares.shape[0] and rate > 0)
        require_bounds(self.bounds, self.n, self.n_jumps)
        for e in range(self.n_jumps):
            require(0 <= self.sources[e] < self.n)

    def seconds(self, double wait):
        """About what `carry` costs. Nothing is timed."""
        cdef double jumps = self.rate * wait
        cdef double terms = 1.6 * jumps + 8 * sqrt(jumps) + 30
        return 1e-5 + 1.2e-8 * self.n_jumps + terms * (6e-10 * self.n_jumps + 1.5e-9 * self.n)

    def carry(self, beliefs, double wait):
        """The next belief as one row, and the log of its total; None if the units overflow."""
        cdef Py_ssize_t n = self.n, j
        cdef Doubles given = doubles(beliefs, n)
        cdef double pieces = max(ceil(self.rate * wait / JUMPS_PER_PIECE), 1)
        cdef double top = -INFINITY, total = 0
        cdef bint fits = True
        require(wait > 0 and pieces < 1e9)
        result = empty((1, n))
        cdef double *logs = <double *>address(result)
        cdef double *work = allocate(4 * n + self.n_jumps)
        with nogil:
            for j in range(n):
                logs[j] = given.values[j] if given.values[j] < 0 else log(given.values[j])
            for _ in range(<int64_t>pieces):
                fits = fits and self.advance(wait / pieces, work, logs)
            for j in range(n):
                top = max(top, logs[j])
            for j in range(n):
                work[j] = exp(logs[j] - top) if logs[j] - top > LARGEST_LOGARITHM else 0
                total += work[j]
            top += log(total)
            for j in range(n):
                if logs[j] - top > LARGEST_LOGARITHM or logs[j] == -INFINITY:
                    logs[j] = work[j] / total
                else:
                    logs[j] -= top
        PyMem_Free(work)
        return (result, top) if fits and top > -INFINITY else None

    cdef void choose_units(self, double log_jumps, double *units) noexcept nogil:
        """Raises each logarithm to its weightiest path, where a jump weighs no more than 1.

        A path has under n jumps, so dividing each by n allows for its term's factorial.
        """
        cdef Py_ssize_t n = self.n, place, j, e
        cdef double best, shift = log_jumps - log(n)
        cdef bint moved = True, upward = False
        while moved:
            moved, upward = False, not upward
            for place in range(n):
                j = place if upward else n - 1 - place
                best = units[j]
                for e in range(self.bounds[j], self.bounds[j + 1]):
                    best = max(best, units[self.sources[e]] + min(self.log_shares[e] + shift, 0))
                moved |= best > units[j]
                units[j] = best

    cdef bint advance(self, double wait, double *work, double *logs) noexcept nogil:
        """Once a term is below a share s of the sum everywhere, the rest add under (k + 1) s."""
        cdef Py_ssize_t n = self.n, j, e, k = 0
        cdef double jumps = self.rate * wait, value, share
        cdef double log_jumps = log(jumps) if jumps > 1e-300 else log(self.rate) + log(wait)
        cdef double *units = work
        cdef double *sums = units + n
        cdef double *term = sums + n
        cdef double *following = term + n
        cdef double *weights = following + n
        cdef const int64_t *bounds = &self.bounds[0]
        cdef const int64_t *sources = &self.sources[0]
        cdef const double *stays = &self.stays[0]
        cdef bint is_open = True
        for j in range(n):
            units[j] = logs[j]
        self.choose_units(log_jumps, units)
        for j in range(n):
            sums[j] = term[j] = scaled(logs[j] - units[j])
            for e in range(bounds[j], bounds[j + 1]):
                weights[e] = scaled((units[sources[e]] - units[j]) + self.log_shares[e] + log_jumps)
        while is_open:
            k, is_open = k + 1, False
            share = 1.0 / k
            for j in range(n):
                value = term[j] * (stays[j] * jumps)
                for e in range(bounds[j], bounds[j + 1]):
                    value += term[sources[e]] * weights[e]
                value = value * share if value > NEGLIGIBLE else 0
                following[j] = value
                sums[j] += value
                is_open |= value > 1e-17 * sums[j]
            term, following = following, term
        for j in range(n):
            if not (0.5 < sums[j] < 1e300 or units[j] == -INFINITY):
                return False
            logs[j] = units[j] + (log(sums[j]) - jumps)
        return True


cdef inline double scaled(double logarithm) noexcept nogil:
    """0 if it is negligible, or NaN because both states are impossible."""
    return exp(logarithm) if logarithm > -345 else 0
