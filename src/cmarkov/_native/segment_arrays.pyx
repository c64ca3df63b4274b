"""The few loops that stand between a saved segmenter and its tables.

NumPy could do each in a line, but importing it takes longer than loading the segmenter.
"""

from libc.stdint cimport int16_t, int32_t, uint8_t, uint16_t, uint32_t, uint64_t

from cmarkov._native cimport segment_c as c
from cmarkov._native.status cimport require


cdef object zeros(Py_ssize_t size, str code):
    return memoryview(bytearray(size)).cast(code)


def character_table(
    const int32_t[::1] run_lengths,
    const uint8_t[::1] run_kinds,
    const uint32_t[::1] originals,
    const uint32_t[::1] folded,
):
    """For each code point, its kind and its folded code."""
    require(run_lengths.shape[0] == run_kinds.shape[0] and originals.shape[0] == folded.shape[0])
    table = zeros(c.CM_SEG_CODES * sizeof(uint32_t), "I")
    cdef uint32_t[::1] view = table
    cdef uint32_t *entries = &view[0]
    cdef Py_ssize_t i, point, start = 0
    cdef uint32_t kind
    for i in range(run_lengths.shape[0]):
        kind = <uint32_t>run_kinds[i] << c.CM_SEG_KIND_SHIFT
        require(0 <= run_lengths[i] <= c.CM_SEG_CODES - start)
        for point in range(start, start + run_lengths[i]):
            entries[point] = kind | <uint32_t>point
        start += run_lengths[i]
    for i in range(originals.shape[0]):
        require(originals[i] < c.CM_SEG_CODES and folded[i] < c.CM_SEG_CODES)
        entries[originals[i]] ^= originals[i] ^ folded[i]
    return table


def symbol_table(const uint32_t[::1] vocabulary):
    """The symbol of every code. The vocabulary must start with the boundary and the unknown."""
    table = zeros(c.CM_SEG_CODES * sizeof(uint16_t), "H")
    cdef uint16_t[::1] view = table
    cdef uint16_t *symbol_of = &view[0]
    cdef Py_ssize_t i
    cdef uint32_t code
    for i in range(c.CM_SEG_CODES):
        symbol_of[i] = c.CM_SEG_UNKNOWN
    for i in range(vocabulary.shape[0]):
        code = vocabulary[i]
        if (
            code >= c.CM_SEG_CODES
            or symbol_of[code] != c.CM_SEG_UNKNOWN
            or (code != i and min(code, i) <= c.CM_SEG_UNKNOWN)
        ):
            raise ValueError("the segmenter has invalid vocabulary")
        symbol_of[code] = <uint16_t>i
    return table


cdef object flat_weights(weights):
    view = memoryview(weights)
    return view.cast("B").cast("h")


def weights_in_range(weights):
    """Whether these 16-bit weights, of any shape, are within `MAX_WEIGHT`."""
    cdef const int16_t[::1] values = flat_weights(weights)
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        if not -c.CM_SEG_MAX_WEIGHT <= values[i] <= c.CM_SEG_MAX_WEIGHT:
            return False
    return True


def summed_weights(first, second):
    """The sum of two arrays of weights, kept within `MAX_WEIGHT`."""
    cdef const int16_t[::1] left = flat_weights(first), right = flat_weights(second)
    require(left.shape[0] == right.shape[0])
    total = zeros(left.shape[0] * sizeof(int16_t), "B").cast("h", first.shape)
    cdef int16_t[::1] sums = flat_weights(total)
    cdef Py_ssize_t i
    cdef int limit = c.CM_SEG_MAX_WEIGHT
    for i in range(left.shape[0]):
        sums[i] = max(-limit, min(limit, <int>left[i] + right[i]))
    return total


def is_increasing(const uint64_t[::1] entries):
    """Whether each entry is above the one before."""
    cdef Py_ssize_t i
    for i in range(1, entries.shape[0]):
        if entries[i] <= entries[i - 1]:
            return False
    return True
