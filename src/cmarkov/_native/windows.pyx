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
    # Many windows of a little over 32 bits are grouped by their first, as the rest sorts quicker.
    BUCKET_BITS = 8
    BUCKETS = 1 << BUCKET_BITS
    MANY = 1 << 16

KEY_BITS = MOST_BITS

cdef object empty = np.empty, int64 = np.dtype(np.int64), uint32 = np.dtype(np.uint32)

ctypedef fused part:
    uint32_t
    uint64_t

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
    int bits, head_shift
    uint32_t *heads  # 1 at each digit that is first in a window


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


cdef inline uint64_t prepend(Digits d, Py_ssize_t t, uint64_t later) noexcept nogil:
    # Written as a product, since a second shift by a variable would be slower.
    cdef uint64_t top = <uint64_t>1 << d.count * d.bits >> d.bits
    cdef uint64_t digit = (<uint64_t>d.values[t] - d.origin) & ((<uint64_t>1 << d.bits) - 1)
    return later >> d.bits | digit * top if digit else 0


cdef void pack(Digits d, window *out) noexcept nogil:
    cdef Py_ssize_t i, t, end = d.size
    cdef uint64_t packed
    for i in range(d.n_begins - 1, -1, -1):
        packed = 0
        for t in range(end - 1, d.begins[i] - 1, -1):
            out[t] = packed = prepend(d, t, packed)
        end = d.begins[i]


cdef Py_ssize_t count_whole(const window *windows, Py_ssize_t size, int bits) noexcept nogil:
    cdef Py_ssize_t i, whole = 0
    for i in range(size):
        whole += windows[i] & ((<uint64_t>1 << bits) - 1) != 0
    return whole


cdef bint seldom_changes(Digits d) noexcept nogil:
    """Whether, in a sample of steps, a branch on a change of label would be well predicted."""
    cdef Py_ssize_t i, t, changes = 0
    if d.size < FEW:
        return False
    for i in range(64):
        t = i * (d.size // 64)
        changes += d.values[t] != d.values[t + 1]
    return changes < 3


cdef void tabulate(
    Digits d, uint32_t *table, Py_ssize_t copies, uint32_t *windows, Sorted *s
) noexcept nogil:
    cdef Py_ssize_t i, t, end = d.size, span = <Py_ssize_t>1 << d.count * d.bits, found = 0
    cdef uint64_t packed, previous
    cdef uint32_t repeats
    cdef bint sticky = copies == 1 and seldom_changes(d)
    cdef int64_t total = 0
    for i in range(d.n_begins - 1, -1, -1):
        packed = 0
        if not sticky:
            for t in range(end - 1, d.begins[i] - 1, -1):
                packed = prepend(d, t, packed)
                table[packed * copies + (t & (copies - 1))] += 1
        else:
            previous, repeats = 0, 0
            for t in range(end - 1, d.begins[i] - 1, -1):
                packed = prepend(d, t, packed)
                if packed != previous:
                    table[previous] += repeats
                    previous, repeats = packed, 0
                repeats += 1
            table[previous] += repeats
        end = d.begins[i]
    for i in range(span if copies > 1 else 0):
        table[i] = table[4 * i] + table[4 * i + 1] + table[4 * i + 2] + table[4 * i + 3]
    for i in range(0, span, 4):
        if table[i] | table[i + 1] | table[i + 2] | table[i + 3]:
            for t in range(i, i + 4):
                total += table[t]
                windows[found], s.ends[found] = t, total
                found += table[t] != 0
    for i in range(found):
        s.heads[windows[i] >> s.head_shift] = 1
    s.size, s.whole = found, count_whole(windows, found, d.bits)


cdef void scatter(Digits d, int shift, Py_ssize_t *bounds, uint32_t *out) noexcept nogil:
    """Group the windows by what lies above ``shift``, keeping the rest. Each bound is an end."""
    cdef Py_ssize_t i, t, end = d.size, total = 0
    cdef uint64_t packed, bucket
    for t in range(d.size):
        bounds[prepend(d, t, 0) >> shift] += 1
    for i in range(BUCKETS):
        bounds[i], total = total, total + bounds[i]
    for i in range(d.n_begins - 1, -1, -1):
        packed = 0
        for t in range(end - 1, d.begins[i] - 1, -1):
            packed = prepend(d, t, packed)
            bucket = packed >> shift
            if bounds[bucket] < d.size:  # unless another thread has changed the values
                out[bounds[bucket]] = <uint32_t>packed
                bounds[bucket] += 1
        end = d.begins[i]


cdef void add_distinct(
    const part *parts, Py_ssize_t start, Py_ssize_t stop, uint64_t top, window *windows, Sorted *s
) noexcept nogil:
    """Append sorted windows, given the bits that they share and the parts where they differ."""
    cdef Py_ssize_t i, last = s.size, whole = s.whole
    cdef int64_t *ends = s.ends
    cdef part value, previous, mask = (<uint64_t>1 << s.bits) - 1
    if start == stop:
        return
    previous = parts[start]
    whole += previous & mask != 0
    for i in range(start, stop):
        value = parts[i]
        last += value != previous
        whole += (value != previous) & (value & mask != 0)
        windows[last], ends[last], previous = top | value, i + 1, value
    for i in range(s.size, last + 1):
        s.heads[windows[i] >> s.head_shift & mask] = 1
    s.size, s.whole = last + 1, whole


cdef void peel(
    window *windows, Sorted *s, bint is_last, const uint32_t *ranks, int64_t n, int64_t *keys,
    int64_t *counts
) noexcept nogil:
    """Write the runs that the whole windows are, and unless they are pairs, drop the last digit.

    Without ``ranks``, a digit or head d stands for the position d - 1.
    """
    cdef Py_ssize_t i, last = -1, size = s.size
    cdef int bits = s.bits
    cdef uint64_t digit, head, previous = <uint64_t>1 << MOST_BITS, mask = (<uint64_t>1 << bits) - 1
    cdef int64_t end, before = 0, prefix = -1
    cdef int64_t *ends = s.ends
    cdef int64_t is_new
    for i in range(size):
        digit, head, end = windows[i] & mask, windows[i] >> bits, ends[i]
        if is_last:
            prefix = <int64_t>head - 1 if ranks == NULL else ranks[head & mask]
        else:
            # Signs in place of comparisons, whose one-byte results would stall if spilled.
            is_new, previous = (0 - (previous ^ head)) >> 63, head
            last += is_new
            prefix += is_new & (0 - (head & mask)) >> 63
            windows[last], ends[last] = head, end
        if digit:
            keys[0] = prefix * n + (<int64_t>digit - 1 if ranks == NULL else ranks[digit])
            counts[0] = end - before
            keys, counts = keys + 1, counts + 1
        before = end
    s.size, s.whole = last + 1, prefix + 1


cdef list peel_all(
    window *windows, Sorted s, int depth, const uint32_t *ranks, int64_t n, tuple homes
):
    """The keys and counts of the runs that end at each of the ``depth`` digits after the head.

    ``homes`` is None, or the int64 arrays of the windows and their ends, which the pairs may take.
    """
    cdef int64_t *keys
    cdef int64_t *counts
    cdef list runs = []
    for depth in range(depth - 1, -1, -1):
        if homes is not None and depth == 0 and 2 * s.whole > len(homes[0]):
            level = homes[0][:s.whole], homes[1][:s.whole]
        else:
            level = empty(s.whole, int64), empty(s.whole, int64)
        keys, counts = integers(level[0]), integers(level[1])
        if s.size <= FEW:  # quicker than letting other threads in
            peel(windows, &s, depth == 0, ranks, n, keys, counts)
        else:
            with nogil:
                peel(windows, &s, depth == 0, ranks, n, keys, counts)
        runs.append(level)
    runs.reverse()
    return runs


cdef tuple read_off(
    window *windows, Sorted s, Digits d, Py_ssize_t width, bint ranked, tuple homes
):
    cdef Py_ssize_t i, n = 0 if ranked else width
    cdef uint64_t digit, mask = (<uint64_t>1 << d.bits) - 1
    cdef list labels = []
    cdef uint32_t *ranks = s.heads
    for i in range(1, width + 1 if ranked else 0):
        if ranks[i]:
            labels.append(<int64_t>(d.origin + i))
            ranks[i], n = n, n + 1
    starts = empty(n, int64)
    cdef int64_t *firsts = integers(starts)
    memset(firsts, 0, n * sizeof(int64_t))
    for i in range(d.n_begins):
        if digit := (<uint64_t>d.values[d.begins[i]] - d.origin) & mask:
            digit = ranks[digit] if ranked else digit - 1
            require(digit < <uint64_t>n)
            firsts[digit] += 1
    return labels, starts, peel_all(windows, s, d.count - 1, ranks if n < width else NULL, n, homes)


cdef tuple count_windows(Digits d, Py_ssize_t width, bint ranked):
    """The values that occur if they are to be ``ranked``, how often each is first, and the runs."""
    cdef uint32_t *heads = <uint32_t *>PyMem_Calloc(<size_t>1 << d.bits, sizeof(uint32_t))
    if heads == NULL:
        raise MemoryError()
    try:
        return count_into(heads, d, width, ranked)
    finally:
        PyMem_Free(heads)


cdef tuple count_into(uint32_t *heads, Digits d, Py_ssize_t width, bint ranked):
    """With one table if that is small beside the data, and otherwise with one sort."""
    cdef int64_t span = <int64_t>1 << d.count * d.bits
    cdef bint by_table = span <= 4 * d.size + 1024 and max(span, d.size) < 2**31
    cdef Py_ssize_t room = min(span, d.size) + 1
    cdef Py_ssize_t copies = COPIES if span <= min(SMALL_TABLE, d.size // 16) else 1
    cdef uint32_t *table
    cdef void *cells
    ends = empty(room + (room + copies * span + 1) // 2 if by_table else room, int64)
    cdef Sorted s = Sorted(integers(ends), 0, 0, d.bits, (d.count - 1) * d.bits, heads)
    if by_table:
        cells = s.ends + room
        table = <uint32_t *>cells + room
        with nogil:
            memset(table, 0, copies * span * sizeof(uint32_t))
            tabulate(d, table, copies, <uint32_t *>cells, &s)
        return read_off(<uint32_t *>cells, s, d, width, ranked, None)
    if span <= 2**32:
        windows = empty(d.size, uint32)
        cells = memory_of(windows, d.size, sizeof(uint32_t))
        sort(d, windows, <uint32_t *>cells, &s)
        return read_off(<uint32_t *>cells, s, d, width, ranked, None)
    windows = empty(d.size, int64)
    cells = integers(windows)
    if d.size >= MANY and d.bits >= BUCKET_BITS and span >> BUCKET_BITS <= 2**32:
        sort_by_bucket(d, <uint64_t *>cells, &s)
    else:
        sort(d, windows, <uint64_t *>cells, &s)
    return read_off(<uint64_t *>cells, s, d, width, ranked, (windows, ends))


cdef int sort(Digits d, array, window *windows, Sorted *s) except -1:
    with nogil:
        pack(d, windows)
    array.sort()
    with nogil:
        add_distinct(windows, 0, d.size, 0, windows, s)
    return 0


cdef int sort_by_bucket(Digits d, uint64_t *windows, Sorted *s) except -1:
    cdef Py_ssize_t bounds[BUCKETS]
    cdef Py_ssize_t i, start = 0, stop
    # More buckets than are needed would evict each other from the cache as they fill.
    cdef int shift = min(d.count * d.bits - 3, 32)
    array = empty(d.size, uint32)
    cdef uint32_t *parts = <uint32_t *>memory_of(array, d.size, sizeof(uint32_t))
    memset(bounds, 0, sizeof(bounds))
    with nogil:
        scatter(d, shift, bounds, parts)
    for i in range(BUCKETS):
        if (stop := bounds[i]) > start:
            array[start:stop].sort()
            add_distinct(parts, start, stop, <uint64_t>i << shift, windows, s)
            start = stop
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
    cdef Sorted s = Sorted(integers(ends), len(ends), 0, bits, 0, NULL)
    cdef uint64_t *cells = <uint64_t *>integers(windows)
    s.whole = count_whole(cells, s.size, bits)
    return peel_all(cells, s, depth, NULL, n, None)
