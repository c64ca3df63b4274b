"""The loops of a forecast, on which NumPy would spend its time in calls."""

from cpython.exc cimport PyErr_CheckSignals

from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty


def propagate(startprob, transmat, latest, states):
    """Fill the zeros (..., steps, K) with the distributions after ``latest``, which is (..., K).

    After a row of zeros, which has seen nothing, comes ``startprob``. Every row is normalised.
    """
    cdef Doubles start = doubles(startprob), given = doubles(latest)
    cdef Py_ssize_t sequence, step, i, j, n = start.size, steps = states.shape[states.ndim - 2]
    cdef Doubles moves = doubles(transmat, n * n), out = doubles(states, given.size * steps)
    cdef double total
    cdef double *row = out.values
    cdef const double *previous
    require(n > 0 and given.width == n and states.flags.carray)
    for sequence in range(given.size // n):
        previous = given.values + sequence * n
        for step in range(steps):
            total = 0
            for i in range(n):
                total += previous[i]
                for j in range(n):
                    row[j] += previous[i] * moves.values[i * n + j]
            for i in range(0 if total else n):
                row[i] = start.values[i]
            total = 0
            for i in range(n):
                total += row[i]
            for i in range(n):
                row[i] /= total
            previous, row = row, row + n
            if step % 4096 == 0:
                PyErr_CheckSignals()


def mix(weights, means, variances):
    """The means and variances of (..., K) mixtures, with no difference of large squares."""
    cdef Doubles shares = doubles(weights), centers = doubles(means)
    cdef Doubles spreads = doubles(variances, centers.size)
    cdef Py_ssize_t t, k, d, n = shares.width, width = centers.width
    cdef double mean, variance, gap
    cdef const double *share
    require(n > 0 and centers.size == n * width)
    shape = weights.shape[:weights.ndim - 1] + (width,)
    result = empty(shape), empty(shape)
    cdef Doubles first = doubles(result[0]), second = doubles(result[1])
    for t in range(shares.size // n):
        share = shares.values + t * n
        for d in range(width):
            mean = variance = 0
            for k in range(n):
                mean += share[k] * centers.values[k * width + d]
            for k in range(n):
                gap = centers.values[k * width + d] - mean
                variance += share[k] * (spreads.values[k * width + d] + gap * gap)
            first.values[t * width + d], second.values[t * width + d] = mean, variance
        if t % 64 == 0:
            PyErr_CheckSignals()
    return result
