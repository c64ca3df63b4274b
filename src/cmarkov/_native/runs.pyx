# cython: binding=False
"""Numbers labels, and finds the distinct runs of them. chain/runs.py describes the keys."""

import numpy as np

from cpython.object cimport PyObject
from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memset

from cmarkov._native.held cimport memory_of
from cmarkov._native.status cimport require


cdef enum:
    REMEMBERED_BITS = 10
    TABULATED = 256

cdef object empty = np.empty, zeros = np.zeros, int64 = np.dtype(np.int64)
cdef double small_x_log_x[TABULATED]
small_x_log_x[:] = [x * log(max(x, 1)) for x in range(TABULATED)]


cdef inline int64_t *integers(array) except? NULL:
    return <int64_t *>memory_of(array, len(array), sizeof(int64_t))


def number_labels(tuple labels, dict positions, out, bint grow):
    """Write each label's position. A new label joins ``positions``, or else False is returned."""
    # Data mostly repeats a few objects, and the tuple keeps them alive, so an address is enough.
    cdef PyObject *recent[1 << REMEMBERED_BITS]
    cdef int64_t recent_codes[1 << REMEMBERED_BITS]
    cdef Py_ssize_t i
    cdef uint64_t slot
    cdef int64_t *codes = <int64_t *>memory_of(out, len(labels), sizeof(int64_t))
    memset(recent, 0, sizeof(recent))
    for i in range(len(labels)):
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


def invert_order(list order, Py_ssize_t size):
    """Where each number below ``size`` is in the list, or -1."""
    cdef Py_ssize_t i, number
    result = empty(size, int64)
    cdef int64_t *places = integers(result)
    for i in range(size):
        places[i] = -1
    for i, number in enumerate(order):
        require(0 <= number < size)
        places[number] = i
    return result


def all_below(array, uint64_t limit):
    """Whether 0 <= value < limit for all of a contiguous int64 array."""
    cdef const uint64_t *values = <uint64_t *>integers(array)
    cdef Py_ssize_t t, k, size = len(array), whole = size - size % 8
    cdef uint64_t signs = 0
    for t in range(0, whole, 8):
        for k in range(8):  # a fixed length is vectorised
            signs |= values[t + k] | (limit - 1 - values[t + k])
    for t in range(whole, size):
        signs |= values[t] | (limit - 1 - values[t])
    return not signs >> 63


def first_positions(const int64_t[:] lengths):
    """Where each sequence that is not empty begins."""
    cdef Py_ssize_t i, count = 0
    cdef int64_t position = 0
    result = empty(lengths.shape[0], int64)
    cdef int64_t *begins = integers(result)
    for i in range(lengths.shape[0]):
        begins[count] = position
        count += lengths[i] > 0
        position += lengths[i]
    return result if count == lengths.shape[0] else result[:count]


def pack_windows(values, int64_t origin, begins, int digits, int bits, out, bint as_table):
    """Write the window that starts at each step into an int32 or int64 array, or count it there."""
    cdef Py_ssize_t i, t, size = len(values), end = size, itemsize = out.itemsize
    require(digits > 0 and bits > 0 and digits * bits < 8 * itemsize <= (32 if as_table else 64))
    cdef const int64_t *labels = integers(values)
    cdef const int64_t *starts = integers(begins)
    cdef void *cells = memory_of(out, <int64_t>1 << digits * bits if as_table else size, itemsize)
    cdef uint64_t window, digit, top = <uint64_t>1 << (digits - 1) * bits
    cdef uint64_t mask = (<uint64_t>1 << bits) - 1
    require(itemsize in (4, 8) and (starts[0] if len(begins) else size) == 0)
    for i in range(1, len(begins)):
        require(starts[i - 1] <= starts[i] <= size)
    i = len(begins)
    with nogil:
        while i:
            i, window = i - 1, 0
            for t in range(end - 1, starts[i] - 1, -1):
                digit = (<uint64_t>labels[t] - <uint64_t>origin) & mask
                window = window >> bits | digit * top if digit else 0
                if as_table:
                    (<int32_t *>cells)[window] += 1
                elif itemsize == 4:
                    (<int32_t *>cells)[t] = window
                else:
                    (<int64_t *>cells)[t] = window
            end = starts[i]


cdef class Windows:
    """Sorted int32 or int64 windows of a head and ``depth`` digits, and None or their counts."""

    cdef tuple arrays
    cdef const void *cells
    cdef const int64_t *counts
    cdef Py_ssize_t size, itemsize
    cdef int depth, bits

    def __cinit__(self, windows, counts, int depth, int bits):
        self.arrays, self.size, self.itemsize = (windows, counts), len(windows), windows.itemsize
        require(depth > 0 and bits > 0 and depth * bits < 63 and self.itemsize in (4, 8))
        self.cells = memory_of(windows, self.size, self.itemsize)
        self.depth, self.bits = depth, bits
        if counts is not None:
            self.counts = <int64_t *>memory_of(counts, self.size, sizeof(int64_t))

    def rank_heads(self, Py_ssize_t width, values, int64_t origin, begins):
        """For heads that are digits up to ``width``: the values that occur, the rank of each digit
        among them, and how often each is first in a sequence.
        """
        cdef Py_ssize_t i = 0, stride, count = 0, size = len(values)
        cdef int shift = self.depth * self.bits
        cdef uint64_t head
        cdef const int64_t *labels = integers(values)
        cdef const int64_t *starts = integers(begins)
        ranks, found = zeros(width + 1, int64), []
        cdef int64_t *rank = integers(ranks)
        while i < self.size:
            head, stride = window_at(self.cells, self.itemsize, i) >> shift, 1
            require(head <= <uint64_t>width)
            rank[head], count = count, count + 1
            found.append(origin + <int64_t>head)
            while i + stride < self.size and (
                window_at(self.cells, self.itemsize, i + stride) >> shift == head
            ):
                i, stride = i + stride, 2 * stride
            while i < self.size and window_at(self.cells, self.itemsize, i) >> shift == head:
                i += 1
        firsts = zeros(count, int64)
        cdef int64_t *tallies = integers(firsts)
        for i in range(len(begins)):
            require(0 <= starts[i] < size and count > 0)
            head = <uint64_t>labels[starts[i]] - <uint64_t>origin
            require(head <= <uint64_t>width)
            tallies[rank[head]] += 1
        return found, ranks, firsts

    def runs(self, int level, int64_t n, ranks):
        """The keys and counts of the runs that end at one digit after the head, from 0.

        Without ``ranks``, a digit or head d stands for the position d - 1.
        """
        require(0 <= level < self.depth)
        cdef Py_ssize_t i, last = -1, itemsize = self.itemsize
        cdef int bits = self.bits, shift = (self.depth - 1 - level) * bits
        cdef uint64_t run, digit, previous = 0, mask = (<uint64_t>1 << bits) - 1
        cdef uint64_t limit = <uint64_t>-1 if ranks is None else len(ranks)
        cdef int64_t prefix = -1, total = 0, is_new
        cdef const int64_t *rank = NULL if ranks is None else integers(ranks)
        cdef const int64_t *weights = self.counts
        cdef const void *cells = self.cells
        found = empty(self.size, int64), empty(self.size, int64)
        cdef int64_t *keys = integers(found[0])
        cdef int64_t *counts = integers(found[1])
        with nogil:
            for i in range(self.size):
                run = window_at(cells, itemsize, i) >> shift
                digit = run & mask
                if level:
                    prefix += ((run ^ previous) > mask) & (run >> bits & mask != 0)
                elif rank == NULL:
                    prefix = (run >> bits) - 1
                else:
                    prefix = rank[min(run >> bits, limit - 1)]
                is_new, previous = run != previous, run
                if 0 < digit < limit:
                    last += is_new
                    total = (total & (is_new - 1)) + (1 if weights == NULL else weights[i])
                    keys[last] = prefix * n + (<int64_t>digit - 1 if rank == NULL else rank[digit])
                    counts[last] = total
        found = found[0][:last + 1], found[1][:last + 1]
        # A short view would keep the whole array alive.
        return (found[0].copy(), found[1].copy()) if 2 * last + 256 < self.size else found


cdef inline uint64_t window_at(const void *cells, Py_ssize_t itemsize, Py_ssize_t i) noexcept nogil:
    return (<const uint32_t *>cells)[i] if itemsize == 4 else (<const uint64_t *>cells)[i]


def split_keys(const int64_t[::1] keys, uint64_t n):
    """The prefix and the last state of each key."""
    cdef Py_ssize_t i
    require(n > 0)
    found = empty(keys.shape[0], int64), empty(keys.shape[0], int64)
    cdef int64_t *prefixes = integers(found[0])
    cdef int64_t *lasts = integers(found[1])
    with nogil:
        for i in range(keys.shape[0]):
            prefixes[i], lasts[i] = <uint64_t>keys[i] // n, <uint64_t>keys[i] % n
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
