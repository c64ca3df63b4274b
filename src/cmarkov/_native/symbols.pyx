"""Which symbols occur near which. Those outside the table that is passed are left out."""

from libc.stdint cimport int64_t, uint64_t

import numpy as np

cdef object zeros = np.zeros


def count_pairs(const int64_t[::1] symbols, const int64_t[::1] ranks, Py_ssize_t n_ranks):
    """How often each rank follows each, for the ranks below ``n_ranks``."""
    result = zeros((n_ranks + 1, n_ranks + 1))
    cdef double[:, ::1] counts = result
    cdef Py_ssize_t i
    cdef uint64_t before = n_ranks, rank
    for i in range(symbols.shape[0]):
        rank = n_ranks
        if <uint64_t>symbols[i] < <uint64_t>ranks.shape[0]:
            rank = min(<uint64_t>ranks[symbols[i]], <uint64_t>n_ranks)
        counts[before, rank] += 1
        before = rank
    return result[:n_ranks, :n_ranks]


def count_repeats(const int64_t[:, :] windows, const double[::1] weights):
    """Of the pairs within a window: the total weight of the equal ones, and the number of all.

    Symbols of weight 0 are left out.
    """
    cdef double[::1] seen = zeros(weights.shape[0])
    cdef Py_ssize_t row, i, n_known
    cdef uint64_t symbol, n_symbols = weights.shape[0]
    cdef double equal = 0, pairs = 0
    for row in range(windows.shape[0]):
        n_known = 0
        for i in range(windows.shape[1]):
            symbol = windows[row, i]
            if symbol < n_symbols:
                equal += seen[symbol]
                seen[symbol] += weights[symbol]
                n_known += weights[symbol] > 0
        for i in range(windows.shape[1]):
            symbol = windows[row, i]
            if symbol < n_symbols:
                seen[symbol] = 0
        pairs += 0.5 * n_known * (n_known - 1)
    return equal, pairs


def window_sums(const int64_t[:, :] windows, const double[:, ::1] scores):
    """For each window, the sum of its symbols' rows of scores."""
    result = zeros((windows.shape[0], scores.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, i, d
    cdef uint64_t symbol
    for row in range(windows.shape[0]):
        for i in range(windows.shape[1]):
            symbol = windows[row, i]
            if symbol < <uint64_t>scores.shape[0]:
                for d in range(scores.shape[1]):
                    sums[row, d] += scores[symbol, d]
    return result


def symbol_sums(const int64_t[:, :] windows, const double[:, ::1] scores, Py_ssize_t n_symbols):
    """For each symbol, the sum of the rows of scores of the windows that it occurs in."""
    if scores.shape[0] != windows.shape[0]:
        raise ValueError("there must be one row of scores for each window")
    result = zeros((n_symbols, scores.shape[1]))
    cdef double[:, ::1] sums = result
    cdef Py_ssize_t row, i, d
    cdef uint64_t symbol
    for row in range(windows.shape[0]):
        for i in range(windows.shape[1]):
            symbol = windows[row, i]
            if symbol < <uint64_t>n_symbols:
                for d in range(scores.shape[1]):
                    sums[symbol, d] += scores[row, d]
    return result
