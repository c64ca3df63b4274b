"""Quantiles of a waiting time."""

from libc.math cimport INFINITY, exp, fabs, log, log1p

from cmarkov._native.status cimport require

import numpy as np

cdef double LOG_TIME_TOLERANCE = 1e-10, LOG_LONGEST_TIME = 709


def invert_cdf(evaluate, const double[::1] levels, double guess):
    """Newton's method for the log odds against log time, kept inside a shrinking bracket.

    ``evaluate`` gives the cdf, the survival and the density at some times, as three rows.
    """
    cdef Py_ssize_t size = levels.shape[0], k
    cdef double stride = 0.5, largest_move, excess, newton
    cdef bint is_open
    result = np.empty(size)
    cdef double[::1] times = result
    cdef double[:, ::1] state = np.empty((3, size))
    cdef double[::1] x = state[0], low = state[1], high = state[2]
    cdef const double[:, :] found
    for k in range(size):
        x[k], low[k], high[k], times[k] = log(guess), -INFINITY, INFINITY, guess
    for _ in range(200):
        found = evaluate(result)
        require(found.shape[0] == 3 and found.shape[1] == size)
        largest_move, is_open = 0, False
        for k in range(size):
            excess = log(found[0, k]) - log(found[1, k]) - log(levels[k]) + log1p(-levels[k])
            if excess <= 0:
                low[k] = x[k]
            if excess >= 0:
                high[k] = x[k]
            newton = x[k] - excess / (times[k] * found[2, k] * (1 / found[0, k] + 1 / found[1, k]))
            if not (low[k] <= newton <= high[k] and fabs(newton - x[k]) <= stride):
                if high[k] - low[k] < INFINITY:
                    newton = (low[k] + high[k]) / 2
                else:
                    newton = x[k] - stride if excess > 0 else x[k] + stride
            largest_move = max(largest_move, fabs(newton - x[k]))
            is_open |= high[k] - low[k] == INFINITY
            x[k], times[k] = newton, exp(min(newton, LOG_LONGEST_TIME))
        if largest_move < LOG_TIME_TOLERANCE:
            break
        # Short first strides keep a large model from being asked about needlessly late times.
        stride *= 1.5 if is_open else 0.8
    for k in range(size):
        if x[k] >= LOG_LONGEST_TIME:
            times[k] = INFINITY
    return result
