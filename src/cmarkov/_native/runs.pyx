"""Numbers labels, and finds the distinct runs of them. chain/counts.py describes the keys."""

import numpy as np

from cpython.object cimport PyObject
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from cmarkov._native.status cimport require


cdef enum:
    REMEMBERED_BITS = 10


def number_labels(tuple labels, dict positions, int64_t[::1] codes, bint grow):
    """Write each label's position. A new label joins ``positions``, or else False is returned."""
    # Data mostly repeats a few objects, and the tuple keeps them alive, so an address is enough.
    cdef PyObject *recent[1 << REMEMBERED_BITS]
    cdef int64_t recent_codes[1 << REMEMBERED_BITS]
    cdef Py_ssize_t i
    cdef uint64_t slot
    require(len(labels) == codes.shape[0])
    memset(recent, 0, sizeof(recent))
    for i in range(codes.shape[0]):
        label = labels[i]
        slot = <uintptr_t><PyObject *>label * 0x9E3779B97F4A7C15ULL >> (64 - REMEMBERED_BITS)
        if recent[slot] != <PyObject *>label:
            code = positions.get(label)
            if code is None:
                if not grow:
                    return False
                code = positions[label] = len(positions)
            recent[slot], recent_codes[slot] = <PyObject *>label, code
        codes[i] = recent_codes[slot]
    return True


def all_below(const int64_t[::1] values, uint64_t limit):
    """Whether 0 <= value < limit for all."""
    cdef Py_ssize_t t
    cdef uint64_t signs = 0
    for t in range(values.shape[0]):
        signs |= <uint64_t>values[t] | (limit - 1 - <uint64_t>values[t])
    return not signs >> 63


def first_positions(const int64_t[:] lengths):
    """Where each sequence that is not empty begins."""
    cdef Py_ssize_t i, count = 0
    cdef int64_t position = 0
    result = np.empty(lengths.shape[0], np.int64)
    cdef int64_t[::1] begins = result
    for i in range(lengths.shape[0]):
        begins[count] = position
        count += lengths[i] > 0
        position += lengths[i]
    return result if count == lengths.shape[0] else result[:count]


def extend_runs(
    const int64_t[::1] latest,
    const int64_t[::1] codes,
    const int64_t[::1] begins,
    int64_t n,
    int64_t[::1] keys,
):
    """Write the key of the run that ends at each step, given the position of the shorter run that
    ends just before. It is -1 if either is negative or a sequence begins. ``keys`` may be
    ``latest``.
    """
    cdef Py_ssize_t t
    cdef int64_t before = -1, following
    require(latest.shape[0] == codes.shape[0] == keys.shape[0])
    with nogil:
        for t in range(codes.shape[0]):
            following = latest[t]
            keys[t] = -1 if before | codes[t] < 0 else before * n + codes[t]
            before = following
    for t in range(begins.shape[0]):
        require(0 <= begins[t] < keys.shape[0])
        keys[begins[t]] = -1


def tally_by_table(int64_t[::1] keys, Py_ssize_t span, bint renumber):
    """The distinct keys from 0 to span - 1, and their counts. Each may be replaced by its rank."""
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
        for t in range(keys.shape[0] if renumber and found < span else 0):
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


def pair_keys(const int64_t[::1] values, const int64_t[::1] lengths, int64_t low, Py_ssize_t width):
    """The offsets from ``low`` that occur, and in terms of those the key of every pair."""
    cdef Py_ssize_t i, t, n = 0, filled = 0, start = 0
    cdef int64_t previous, current
    require(0 < width < 2**31)
    cdef int32_t[::1] rank = np.zeros(width, np.int32)
    seen, keys = np.empty(min(width, values.shape[0]) + 1, np.int64), np.empty_like(values)
    cdef int64_t[::1] offsets = seen, pairs = keys
    for t in range(values.shape[0]):
        require(<uint64_t>values[t] - <uint64_t>low < <uint64_t>width)
        rank[values[t] - low] = 1
    for i in range(width):
        offsets[n] = i
        rank[i], n = n, n + rank[i]
    for i in range(lengths.shape[0]):
        require(0 <= lengths[i] <= values.shape[0] - start)
        previous = rank[values[start] - low] if lengths[i] else 0
        for t in range(start + 1, start + lengths[i]):
            current = rank[values[t] - low]
            pairs[filled], previous = previous * n + current, current
            filled += 1
        start += lengths[i]
    return seen[:n], keys[:filled]


def merge_repeats(int64_t[::1] keys):
    """Move the distinct values of a sorted array to its front, and return their counts."""
    cdef Py_ssize_t i, last = 0
    cdef int64_t key, previous, run = 0
    cdef bint is_new
    result = np.empty(keys.shape[0], np.int64)
    cdef int64_t[::1] counts = result
    if not keys.shape[0]:
        return result
    previous = keys[0]
    for i in range(keys.shape[0]):
        key = keys[i]
        is_new = key != previous
        last += is_new
        run = (run & (is_new - 1)) + 1
        keys[last], counts[last], previous = key, run, key
    return result[:last + 1]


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
