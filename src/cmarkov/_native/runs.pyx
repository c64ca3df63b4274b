# cython: binding=False
"""Tallies, splits and finds the keys of runs, which chain/runs.py describes."""

import numpy as np

from libc.math cimport log
from libc.stdint cimport int64_t, uint32_t, uint64_t

from cmarkov._native.held cimport memory_of
from cmarkov._native.labels cimport integers
from cmarkov._native.status cimport require


cdef enum:
    TABULATED = 256

cdef object empty = np.empty, zeros = np.zeros, int64 = np.dtype(np.int64)
cdef double small_x_log_x[TABULATED]
small_x_log_x[:] = [x * log(max(x, 1)) for x in range(TABULATED)]


def split_keys(const int64_t[::1] keys, uint64_t n):
    """The prefix and the last state of each key."""
    cdef Py_ssize_t i
    cdef uint64_t key, prefix
    require(n > 0)
    found = empty(keys.shape[0], int64), empty(keys.shape[0], int64)
    cdef int64_t *prefixes = integers(found[0])
    cdef int64_t *lasts = integers(found[1])
    with nogil:
        for i in range(keys.shape[0]):
            key = keys[i]
            # Many CPUs divide 32 bits several times as quickly.
            prefix = key // n if (key | n) >> 32 else <uint32_t>key // <uint32_t>n
            prefixes[i], lasts[i] = prefix, key - prefix * n
    return found


def locate(const int64_t[::1] keys, const int64_t[::1] wanted):
    """The position of each wanted value among sorted non-negative keys, or -1."""
    cdef Py_ssize_t i, at, half, count, size = keys.shape[0], shift = 63
    cdef int64_t value, top = keys[size - 1] if size else -1
    result = empty(wanted.shape[0], int64)
    cdef int64_t *found = integers(result)
    require(top >= -1)
    if size < 16 * wanted.shape[0]:  # then it pays to index the keys by their leading bits
        while shift and top >> (shift - 1) < min(8 * size, 4 * wanted.shape[0]):
            shift -= 1
    index = zeros((top >> shift) + 2, int64)
    cdef int64_t *bounds = integers(index)
    with nogil:
        for i in range(size if shift < 63 else 0):
            bounds[min(<uint64_t>keys[i], <uint64_t>top) >> shift] += 1
        bounds[(top >> shift) + 1] = size
        for i in range(top >> shift if shift < 63 else -1, -1, -1):
            bounds[i] = bounds[i + 1] - bounds[i]
        for i in range(wanted.shape[0]):
            value, found[i] = wanted[i], -1
            if 0 <= value <= top:
                at = bounds[value >> shift]
                count = bounds[(value >> shift) + 1] - at
                while count > 1:
                    half = count >> 1
                    at, count = at + half * (keys[at + half] <= value), count - half
                found[i] = at if count and (not shift or keys[at] == value) else -1
    return result


cdef inline double x_log_x(int64_t x) noexcept:
    return small_x_log_x[x] if <uint64_t>x < TABULATED else x * log(<double>x)


def fit_runs(weights, prefixes, suffixes, choices):
    """For runs seen so often: the log-likelihood of their last states given the rest, the sum of
    ``choices`` less one over their histories, and how often each shorter run ends them.
    """
    cdef Py_ssize_t i, size = len(weights), n_choices = len(choices)
    cdef const int64_t *seen = integers(weights)
    cdef const int64_t *prefix = <int64_t *>memory_of(prefixes, size, sizeof(int64_t))
    cdef const int64_t *suffix = <int64_t *>memory_of(suffixes, size, sizeof(int64_t))
    cdef const int64_t *options = integers(choices)
    cdef int64_t total = 0, free = 0
    cdef double fit = 0.0, part = 0.0
    result = zeros(n_choices, int64)
    cdef int64_t *shorter = integers(result)
    for i in range(size):
        require(0 <= suffix[i] < n_choices and 0 <= prefix[i] < n_choices)
        shorter[suffix[i]] += seen[i]
        total, part = total + seen[i], part + x_log_x(seen[i])
        if total and (i + 1 == size or prefix[i + 1] != prefix[i]):
            fit, free = fit + (part - x_log_x(total)), free + options[prefix[i]] - 1
            total, part = 0, 0.0
    return fit, free, result


def tally_by_table(int64_t[::1] keys, Py_ssize_t span):
    """The distinct keys from 0 to span - 1, and their counts. Each is replaced by its rank."""
    cdef Py_ssize_t t, key, found = 0
    cdef bint valid = True
    # The first cell takes the keys of -1.
    cdef int64_t[::1] cells = np.zeros(span + 1, np.int64)
    cdef int64_t *table = &cells[0] + 1
    with nogil:
        for t in range(keys.shape[0]):
            if <uint64_t>keys[t] + 1 > <uint64_t>span:
                valid = False
                break
            table[keys[t]] += 1
        for key in range(span):
            found += table[key] != 0
    require(valid)
    # One spare cell lets the loop write without a branch.
    runs = np.empty((2, found + 1), np.int64)
    cdef int64_t[:, ::1] out = runs
    with nogil:
        found, cells[0] = 0, -1
        for key in range(span):
            out[0, found], out[1, found] = key, table[key]
            table[key], found = found, found + (table[key] != 0)
        for t in range(keys.shape[0] if found < span else 0):
            keys[t] = table[keys[t]]
    return runs[0, :found], runs[1, :found]


def spread_ranks(const int64_t[::1] packed, int bits, int64_t[::1] ranks):
    """Unpack sorted ``key << bits | position``, writing each key's rank at its position.

    Returns the distinct keys and their counts. A negative key is passed over.
    """
    cdef Py_ssize_t i, position, last = -1
    cdef int64_t key, previous = -1, run = 0
    cdef bint is_new
    require(0 <= bits < 63)
    runs = np.empty((2, packed.shape[0]), np.int64)
    cdef int64_t[:, ::1] out = runs
    for i in range(packed.shape[0]):
        if packed[i] >= 0:
            key, position = packed[i] >> bits, packed[i] & ((<int64_t>1 << bits) - 1)
            require(position < ranks.shape[0])
            is_new = key != previous
            last += is_new
            run = (run & (is_new - 1)) + 1
            out[0, last], out[1, last], ranks[position], previous = key, run, last, key
    return runs[0, :last + 1].copy(), runs[1, :last + 1].copy()


ctypedef fused tally:
    uint32_t
    int64_t


def compact_pairs(
    tally[:, ::1] table, int64_t low, const int64_t[::1] firsts, const int64_t[::1] lasts
):
    """The values that occur, how often each is first, and the key and count of each pair.

    With ``lasts``, the table also holds the step from each of them to the next first.
    """
    cdef Py_ssize_t i, j, n = 0, filled = 0, width = table.shape[0]
    require(table.shape[1] == width)
    tallies = np.zeros(2 * width, np.int64)
    cdef int64_t[::1] starts = tallies, values = starts[width:]
    for i in range(firsts.shape[0]):
        require(<uint64_t>firsts[i] - <uint64_t>low < <uint64_t>width)
        starts[firsts[i] - low] += 1
        if i and lasts is not None:
            require(i <= lasts.shape[0] and <uint64_t>lasts[i - 1] - low < <uint64_t>width)
            table[lasts[i - 1] - low, firsts[i] - low] -= 1
    for i in range(width):
        for j in range(width):
            filled += table[i, j] != 0
            values[j] |= table[i, j]
    for j in range(width):
        if values[j] or starts[j]:
            values[n], starts[n] = j, starts[j]
            n += 1
    # One spare cell lets the loop write without a branch.
    runs = np.empty((2, filled + 1), np.int64)
    cdef int64_t[:, ::1] cells = runs
    cdef int64_t *keys = &cells[0, 0]
    cdef int64_t *counts = &cells[1, 0]
    cdef const tally *row
    filled = 0
    for i in range(n):
        row = &table[values[i], 0]
        for j in range(n):
            keys[filled], counts[filled] = i * n + j, row[values[j]]
            filled += counts[filled] != 0
    return [values[i] + low for i in range(n)], tallies[:n], runs[0, :filled], runs[1, :filled]
