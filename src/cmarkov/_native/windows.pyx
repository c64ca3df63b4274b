# cython: binding=False
"""Counts runs of labels by packing them into windows, which chain/runs.py describes."""

import numpy as np

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memset

from cmarkov._native.held cimport memory_of
from cmarkov._native.labels cimport as_int64, integers
from cmarkov._native.status cimport require


cdef enum:
    MOST_BITS = 62
    # NumPy finds the extremes of more values than this sooner than a plain loop.
    FEW = 512
    # Where a window repeats, each count would wait for the last, so small tables have copies.
    COPIES = 4
    SMALL_TABLE = 4096

KEY_BITS = MOST_BITS

cdef object empty = np.empty, int64 = np.dtype(np.int64), int32 = np.dtype(np.int32)

ctypedef fused window:
    uint32_t
    uint64_t

# A label's digit is its value less the origin.
cdef struct Digits:
    const int64_t *values
    const int64_t *begins
    Py_ssize_t size, n_begins
    uint64_t origin
    int bits, count  # of a digit, and of digits in a window

# Distinct windows in increasing order, as `ends` says how often each occurs with those before it.
cdef struct Sorted:
    int64_t *ends
    Py_ssize_t size
    Py_ssize_t whole  # how many have a last digit
    int bits


cdef inline void *cleared(size_t count, size_t size) except NULL:
    cdef void *room = PyMem_Calloc(count, size)
    if room == NULL:
        raise MemoryError()
    return room


cdef inline int bit_length(uint64_t value) noexcept:
    cdef int bits = 1
    while bits < 64 and value >> bits:
        bits += 1
    return bits


cdef Digits digits_of(values, begins) except *:
    cdef Digits d = Digits(integers(values), integers(begins), len(values), len(begins), -1, 1, 1)
    cdef Py_ssize_t i
    require((d.begins[0] if d.n_begins else d.size) == 0)
    for i in range(d.n_begins):
        require(d.begins[i] < d.size and (i == 0 or d.begins[i - 1] <= d.begins[i]))
    return d


cdef inline uint64_t prepend(Digits d, Py_ssize_t t, uint64_t later, uint64_t top) noexcept nogil:
    cdef uint64_t digit = (<uint64_t>d.values[t] - d.origin) & ((<uint64_t>1 << d.bits) - 1)
    return later >> d.bits | digit * top if digit else 0


cdef void pack(Digits d, window *out) noexcept nogil:
    cdef Py_ssize_t i, t, end = d.size
    cdef uint64_t packed, top = <uint64_t>1 << (d.count - 1) * d.bits
    for i in range(d.n_begins - 1, -1, -1):
        packed = 0
        for t in range(end - 1, d.begins[i] - 1, -1):
            out[t] = packed = prepend(d, t, packed, top)
        end = d.begins[i]


cdef void tabulate(
    Digits d, uint32_t *table, Py_ssize_t copies, uint32_t *windows, Sorted *s
) noexcept nogil:
    cdef Py_ssize_t i, t, end = d.size, span = <Py_ssize_t>1 << d.count * d.bits, found = 0
    cdef uint64_t packed, top = <uint64_t>1 << (d.count - 1) * d.bits
    cdef int64_t total = 0
    for i in range(d.n_begins - 1, -1, -1):
        packed = 0
        for t in range(end - 1, d.begins[i] - 1, -1):
            packed = prepend(d, t, packed, top)
            table[packed + (t & (copies - 1)) * span] += 1
        end = d.begins[i]
    for i in range(span, copies * span):
        table[i & (span - 1)] += table[i]
    for i in range(0, span, 4):
        if table[i] | table[i + 1] | table[i + 2] | table[i + 3]:
            for t in range(i, i + 4):
                total += table[t]
                windows[found], s.ends[found] = t, total
                found += table[t] != 0
    s.size = found


cdef void drop_repeats(window *windows, Sorted *s) noexcept nogil:
    cdef Py_ssize_t i, last = 0
    cdef int64_t *ends = s.ends
    cdef window value, previous = windows[0]
    for i in range(s.size):
        value = windows[i]
        last += value != previous
        windows[last], ends[last], previous = value, i + 1, value
    s.size = last + 1


cdef void peel(
    window *windows, Sorted *s, bint is_last, const uint32_t *ranks, int64_t n, int64_t *keys,
    int64_t *counts
) noexcept nogil:
    """Write the runs that the whole windows are, and unless they are pairs, drop the last digit.

    Without ``ranks``, a digit or head d stands for the position d - 1.
    """
    cdef Py_ssize_t i, last = -1
    cdef int bits = s.bits
    cdef uint64_t digit, head, previous = <uint64_t>-1, mask = (<uint64_t>1 << bits) - 1
    cdef int64_t end, before = 0, prefix = -1
    cdef int64_t *ends = s.ends
    cdef bint is_new
    for i in range(s.size):
        digit, head, end = windows[i] & mask, windows[i] >> bits, ends[i]
        if is_last:
            prefix = <int64_t>head - 1 if ranks == NULL else ranks[head]
        else:
            is_new, previous = head != previous, head
            last += is_new
            prefix += is_new & (head & mask != 0)
            windows[last], ends[last] = head, end
        if digit:
            keys[0] = prefix * n + (<int64_t>digit - 1 if ranks == NULL else ranks[digit])
            counts[0] = end - before
            keys, counts = keys + 1, counts + 1
        before = end
    s.size, s.whole = last + 1, prefix + 1


cdef list peel_all(window *windows, Sorted s, int depth, const uint32_t *ranks, int64_t n):
    """The keys and counts of the runs that end at each of the ``depth`` digits after the head."""
    cdef Py_ssize_t i, whole = 0
    cdef window mask = (<uint64_t>1 << s.bits) - 1
    cdef int64_t *keys
    cdef int64_t *counts
    cdef list runs = []
    for i in range(s.size):
        whole += windows[i] & mask != 0
    s.whole = whole
    for depth in range(depth - 1, -1, -1):
        level = empty(s.whole, int64), empty(s.whole, int64)
        keys, counts = integers(level[0]), integers(level[1])
        with nogil:
            peel(windows, &s, depth == 0, ranks, n, keys, counts)
        runs.append(level)
    runs.reverse()
    return runs


cdef tuple read_off(window *windows, Sorted s, Digits d, Py_ssize_t width, bint ranked):
    cdef Py_ssize_t i, n = 0 if ranked else width
    cdef int shift = (d.count - 1) * d.bits
    cdef uint64_t digit, mask = (<uint64_t>1 << d.bits) - 1
    cdef list labels = []
    cdef uint32_t *ranks = <uint32_t *>cleared(mask + 1 if ranked else 1, sizeof(uint32_t))
    cdef int64_t *firsts
    try:
        for i in range(s.size if ranked else 0):
            ranks[windows[i] >> shift] = 1
        for i in range(1, width + 1 if ranked else 0):
            if ranks[i]:
                labels.append(<int64_t>(d.origin + i))
                ranks[i], n = n, n + 1
        starts = empty(n, int64)
        firsts = integers(starts)
        for i in range(n):
            firsts[i] = 0
        for i in range(d.n_begins):
            if digit := (<uint64_t>d.values[d.begins[i]] - d.origin) & mask:
                digit = ranks[digit] if ranked else digit - 1
                require(digit < <uint64_t>n)
                firsts[digit] += 1
        return labels, starts, peel_all(windows, s, d.count - 1, ranks if n < width else NULL, n)
    finally:
        PyMem_Free(ranks)


cdef tuple count_windows(Digits d, Py_ssize_t width, bint ranked):
    """With one table if that is small beside the data, and otherwise with one sort."""
    cdef int64_t span = <int64_t>1 << d.count * d.bits
    cdef bint is_narrow = span <= 2**31
    cdef bint by_table = span <= 4 * d.size + 1024 and max(span, d.size) < 2**31
    cdef Py_ssize_t room = min(span, d.size) + 1
    cdef Py_ssize_t copies = COPIES if span <= min(SMALL_TABLE, d.size // 16) else 1
    cdef uint32_t *table
    cdef void *cells
    ends = empty(room + (room + copies * span + 1) // 2 if by_table else room, int64)
    cdef Sorted s = Sorted(integers(ends), d.size, 0, d.bits)
    if by_table:
        cells = s.ends + room
        table = <uint32_t *>cells + room
        with nogil:
            memset(table, 0, copies * span * sizeof(uint32_t))
            tabulate(d, table, copies, <uint32_t *>cells, &s)
        return read_off(<uint32_t *>cells, s, d, width, ranked)
    windows = empty(d.size, int32 if is_narrow else int64)
    cells = memory_of(windows, d.size, 4 if is_narrow else 8)
    if is_narrow:
        sort(d, windows, <uint32_t *>cells, &s)
        return read_off(<uint32_t *>cells, s, d, width, ranked)
    sort(d, windows, <uint64_t *>cells, &s)
    return read_off(<uint64_t *>cells, s, d, width, ranked)


cdef int sort(Digits d, array, window *windows, Sorted *s) except -1:
    if d.size:
        with nogil:
            pack(d, windows)
        array.sort()
        with nogil:
            drop_repeats(windows, s)
    return 0


def count_positions(codes, begins, Py_ssize_t n, int order):
    """For positions among n states, or -1: how often each is first, and the runs of each length.

    None if the digits do not fit in a window.
    """
    codes, begins = as_int64(codes), as_int64(begins)
    cdef Digits d = digits_of(codes, begins)
    require(n >= 0 and 0 < order < 64)
    d.bits, d.count = bit_length(n), order + 1
    return None if d.count * d.bits > MOST_BITS else count_windows(d, n, False)[1:]


def count_integers(values, begins, int order):
    """As `count_positions`, after the values that occur. None too if they are far apart."""
    cdef Py_ssize_t t
    cdef int64_t low, high
    if not len(values):
        return None
    wide, begins = as_int64(values), as_int64(begins)
    cdef Digits d = digits_of(wide, begins)
    require(0 < order < 64)
    if d.size > FEW:
        # Narrow values are quicker to search, but NumPy would copy any that are not contiguous.
        narrow = values if values.flags.carray and values.itemsize < 8 else wide
        low, high = d.values[narrow.argmin()], d.values[narrow.argmax()]
    else:
        low = high = d.values[0]
        for t in range(d.size):
            low, high = min(low, d.values[t]), max(high, d.values[t])
    if low < 0 and values.dtype.kind == "u":  # it has wrapped
        return None
    if <uint64_t>high - <uint64_t>low >= <uint64_t>min(8 * <int64_t>d.size + 4096, 2**31):
        return None
    d.origin, d.bits, d.count = <uint64_t>low - 1, bit_length(high - low + 1), order + 1
    return None if d.count * d.bits > MOST_BITS else count_windows(d, high - low + 1, True)


def pack_positions(codes, begins, int count, int bits):
    """The window of ``count`` digits that starts at each step."""
    cdef Digits d = digits_of(codes, begins)
    require(0 < count < 64 and 0 < bits < 64 and count * bits <= MOST_BITS)
    d.count, d.bits = count, bits
    result = empty(d.size, int64)
    cdef uint64_t *windows = <uint64_t *>integers(result)
    with nogil:
        pack(d, windows)
    return result


def runs_in(windows, counts, int depth, int bits, int64_t n):
    """The runs in distinct sorted windows of any head and ``depth`` digits, seen so often."""
    require(0 < depth < 64 and 0 < bits < 64 and len(windows) == len(counts))
    windows, ends = windows.astype(int64), counts.cumsum(dtype=int64)
    cdef Sorted s = Sorted(integers(ends), len(ends), 0, bits)
    return peel_all(<uint64_t *>integers(windows), s, depth, NULL, n)
