# cython: binding=False
"""Joins sequences of labels, and turns the labels into positions."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.list cimport PyList_GetItem
from cpython.mem cimport PyMem_Free
from cpython.object cimport PyObject
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memset

from cmarkov._native.aligned cimport allocate
from cmarkov._native.status cimport require


cdef enum:
    BETWEEN_SIGNALS = 1 << 14
    MOST_REMEMBERED = 1024
    # Arrays shorter than this, on average, are quicker to join than to visit one by one.
    LONG = 2048

cdef object ndarray = np.ndarray, empty = np.empty, int64 = np.dtype(np.int64)


cpdef as_int64(values):
    """An array that compiled code can read; the same one if it can already."""
    cdef Py_buffer view
    cdef bint is_ready = False
    dtype = values.dtype
    if dtype is int64 or (dtype.itemsize == 8 and dtype == int64):
        PyObject_GetBuffer(values, &view, PyBUF_STRIDES)
        is_ready = view.ndim == 1 and view.strides[0] == 8 and <uintptr_t>view.buf % 8 == 0
        PyBuffer_Release(&view)
    return values if is_ready else values.astype(int64, "C")


def all_below(array, int64_t limit):
    """Whether 0 <= value < limit for all of a contiguous int64 array."""
    cdef const uint64_t *values = <uint64_t *>integers(array)
    cdef Py_ssize_t t, k, size = len(array), whole = size - size % 8
    cdef uint64_t signs = 0, last = limit - 1
    for t in range(0, whole, 8):
        for k in range(8):  # a fixed length is vectorised
            signs |= values[t + k] | (last - values[t + k])
    for t in range(whole, size):
        signs |= values[t] | (last - values[t])
    return not signs >> 63


cpdef number_labels(list labels, dict positions, bint grow):
    """Each label's position. A new label joins ``positions``, or else the result is None."""
    # Data mostly repeats a few objects, and its list keeps them alive, so an address is enough.
    cdef PyObject *recent[MOST_REMEMBERED]
    cdef int64_t recent_codes[MOST_REMEMBERED]
    cdef Py_ssize_t i, size = len(labels)
    cdef uint64_t slot
    cdef int bits = 2
    result = empty(size, int64)
    cdef int64_t *codes = integers(result)
    while 1 << bits < min(2 * size, MOST_REMEMBERED):
        bits += 1
    memset(recent, 0, sizeof(PyObject *) << bits)
    for i in range(size):
        label = <object>PyList_GetItem(labels, i)
        slot = <uintptr_t><PyObject *>label * 0x9E3779B97F4A7C15ULL >> (64 - bits)
        if recent[slot] != <PyObject *>label:
            code = positions.get(label)
            if code is None:
                if not grow:
                    return None
                # Never an assignment, which an erratic __eq__ could turn on an earlier label.
                code = positions.setdefault(label, len(positions))
            recent[slot], recent_codes[slot] = <PyObject *>label, code
        codes[i] = recent_codes[slot]
        if not (i + 1) & (BETWEEN_SIGNALS - 1):
            PyErr_CheckSignals()
    return result


cpdef bint are_alike(list labels) except -1:
    """Whether all are exactly str, or all exactly int: they then sort, and none is missing."""
    kind = type(labels[0]) if labels else str
    for label in labels:
        if type(label) is not kind:
            return False
    return kind is str or kind is int


def factorize(list values):
    """The distinct values, each one's position, and whether they are alike and so were sorted."""
    cdef Py_ssize_t i
    cdef dict positions = {}
    result = number_labels(values, positions, True)
    cdef list labels = list(positions)
    if not are_alike(labels):
        return labels, result, False
    labels.sort()
    cdef int64_t *codes = integers(result)
    cdef int64_t *places = <int64_t *>allocate((len(labels) + 1) * sizeof(int64_t))
    try:
        for i in range(len(labels)):
            places[<Py_ssize_t>positions[labels[i]]] = i
        for i in range(len(result)):
            codes[i] = places[codes[i]]
    finally:
        PyMem_Free(places)
    return labels, result, True


def renumber(list labels, list order, codes):
    """The labels at the positions in ``order``, and the codes to match; -1 for any other."""
    cdef Py_ssize_t i, place, n = len(labels)
    # The extra last entry serves the code -1.
    inverse = empty(n + 1, int64)
    cdef int64_t *places = integers(inverse)
    memset(places, -1, (n + 1) * sizeof(int64_t))
    for i, place in enumerate(order):
        require(0 <= place < n)
        places[place] = i
    return [labels[place] for place in order], inverse.take(codes)


def join_alike(list items):
    """The parts and lengths of `Sequences`, if the items are all lists or tuples, all strings, or
    all 1-D arrays of one type. Joining different types could turn numbers into text, or round them.
    """
    cdef Py_ssize_t i, total = 0, count = len(items)
    cdef list joined
    require(count > 0)
    first, lengths = items[0], empty(count, int64)
    cdef int64_t *sizes = integers(lengths)
    kind = list if type(first) is tuple else type(first)
    if kind is not list and kind is not str and kind is not ndarray:
        return None
    dtype = first.dtype if kind is ndarray and count > 1 else None
    for i in range(count):
        item = <object>PyList_GetItem(items, i)
        if type(item) is not kind and not (type(item) is tuple and kind is list):
            return None
        if kind is ndarray and (item.ndim != 1 or (i and item.dtype != dtype)):
            return None
        sizes[i] = len(item)
        total += sizes[i]
    if count == 1 or (kind is ndarray and total > LONG * count):
        return items[:], lengths
    if kind is not list:
        return [np.concatenate(items) if kind is ndarray else "".join(items)], lengths
    joined = []
    for item in items:
        joined += item
    return [joined], lengths


def first_positions(lengths):
    """Where each sequence that is not empty begins."""
    cdef Py_ssize_t i, count = 0, size = len(lengths)
    cdef int64_t position = 0
    lengths, result = as_int64(lengths), empty(size, int64)
    cdef const int64_t *sizes = integers(lengths)
    cdef int64_t *begins = integers(result)
    for i in range(size):
        begins[count] = position
        count += sizes[i] > 0
        position += sizes[i]
    return result if count == size else result[:count]
