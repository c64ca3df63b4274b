# cython: binding=False
"""Counts the jumps and the stays of fully observed paths, and turns them into rates."""

from cpython.mem cimport PyMem_Free
from libc.math cimport INFINITY, log, sqrt
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy, memset

from cmarkov._native.aligned cimport allocate
from cmarkov._native.held cimport address
from cmarkov._native.hmm cimport describe_data
from cmarkov._native.hmm_api cimport CM_FLOAT64, CM_INT64, cm_data, cm_type
from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty, zeros = np.zeros
cdef object int64 = np.dtype(np.int64), boolean = np.dtype(np.bool_)

cdef enum:
    MOST_STATES = 1000
    LEAST_WIDTH_REFUSED = 1 << 16


cdef inline int64_t integer_at(const cm_data *column, Py_ssize_t row) noexcept nogil:
    cdef int64_t value
    memcpy(&value, column.base + row * column.row_stride, sizeof(value))
    return value


cdef inline double double_at(const cm_data *column, Py_ssize_t row) noexcept nogil:
    cdef double value
    memcpy(&value, column.base + row * column.row_stride, sizeof(value))
    return value


cdef bint is_column(array, cm_type dtype, cm_data *column) except -1:
    return describe_data(array, column) == 1 and column.type == dtype and column.rows > 0


cdef Py_ssize_t count_ids(const cm_data *ids, const cm_data *times) noexcept nogil:
    """0 unless the rows ascend strictly by id and then by time, and the times are finite."""
    cdef Py_ssize_t t, count = 1
    cdef int64_t owner, last_owner = integer_at(ids, 0)
    cdef double now, before = -INFINITY
    for t in range(times.rows):
        owner, now = integer_at(ids, t), double_at(times, t)
        if owner != last_owner:
            count, before = count + 1, -INFINITY
        if owner < last_owner or not before < now < INFINITY:
            return 0
        last_owner, before = owner, now
    return count


cdef int64_t NOBODY = 0


cdef Py_ssize_t describe_rows(id_column, time_column, cm_data *ids, cm_data *times) except -1:
    """The number of ids, or 0 unless `are_ordered`."""
    if not is_column(time_column, CM_FLOAT64, times):
        return 0
    if id_column is None:
        ids[0] = cm_data(<const char *>&NOBODY, times.rows, 1, 0, 0, CM_INT64)
    elif not (is_column(id_column, CM_INT64, ids) and ids.rows == times.rows):
        return 0
    return count_ids(ids, times)


def are_ordered(id_column, time_column):
    """Whether the ids are int64 or None, the times finite float64, and the rows sorted by both."""
    cdef cm_data ids, times
    return describe_rows(id_column, time_column, &ids, &times) > 0


def count_ordered(id_column, time_column, state_column):
    """The states seen, the number of ids, the jumps' keys and counts, and the time in each state.

    Returns None unless the rows `are_ordered`, with few int64 states and some time to go by.
    """
    cdef cm_data ids, times, states
    cdef int64_t low, high, value
    cdef Py_ssize_t t, n = 0, n_ids = describe_rows(id_column, time_column, &ids, &times)
    if not (n_ids and is_column(state_column, CM_INT64, &states) and states.rows == times.rows):
        return None
    low = high = integer_at(&states, 0)
    for t in range(states.rows):
        value = integer_at(&states, t)
        low, high = min(low, value), max(high, value)
    if <size_t>high - <size_t>low >= LEAST_WIDTH_REFUSED:
        return None
    cdef Py_ssize_t width = high - low + 1
    cdef int *places = <int *>allocate(width * sizeof(int))
    try:
        memset(places, 0, width * sizeof(int))
        for t in range(states.rows):
            places[offset_of(&states, t, low, width)] = 1
        labels = []
        for t in range(width):
            if places[t]:
                labels.append(low + t)
                places[t], n = n, n + 1
        found = tally(&ids, &times, &states, places, low, width, n) if n <= MOST_STATES else None
    finally:
        PyMem_Free(places)
    return found and (labels, n_ids, *found)


cdef inline size_t offset_of(
    const cm_data *states, Py_ssize_t row, int64_t low, size_t width
) noexcept nogil:
    """Within the width even if another thread changes the column."""
    return min(<size_t>integer_at(states, row) - <size_t>low, width - 1)


cdef tuple tally(
    const cm_data *ids, const cm_data *times, const cm_data *states, const int *places,
    int64_t low, Py_ssize_t width, Py_ssize_t n,
):
    cdef Py_ssize_t t, key, after, size = 0, before = places[offset_of(states, 0, low, width)]
    cdef double longest = 0
    exposure, table, seen = zeros(n), zeros(n * n), empty(min(n * n, times.rows), int64)
    cdef double *stays = <double *>address(exposure)
    cdef double *counts = <double *>address(table)
    cdef int64_t *keys = <int64_t *>address(seen)
    for t in range(1, times.rows):
        after = places[offset_of(states, t, low, width)]
        if integer_at(ids, t) == integer_at(ids, t - 1):
            stays[before] += double_at(times, t) - double_at(times, t - 1)
            key = before * n + after
            if counts[key] == 0 and before != after:
                keys[size], size = key, size + 1
            counts[key] += 1
        before = after
    for t in range(n):
        longest = max(longest, stays[t])
    if not 0 < longest < INFINITY:
        return None
    seen, jumps = seen[:size], empty(size)
    if size > 1:
        seen.sort()
    cdef double *out = <double *>address(jumps)
    for t in range(size):
        out[t] = counts[keys[t]]
    return seen, jumps, exposure


def estimate_rates(keys, jumps, exposure, bint is_dense):
    """Each jump's count over the time at risk of it. A key is source * n + target.

    Returns the log-likelihood; for each jump its source, its target, the root of its rate, that
    root's variance and whether it was ever at risk; and the matrix of rates, if it is dense.
    """
    cdef Doubles counts = doubles(jumps), stays = doubles(exposure)
    cdef Py_ssize_t n = stays.size, m = counts.size, e, i, j
    cdef cm_data given
    cdef double total = 0, at_risk, rate
    require(describe_data(keys, &given) == 1 and given.type == CM_INT64 and given.rows == m)
    parts = empty(m, int64), empty(m, int64), empty(m), empty(m), empty(m, boolean)
    cdef int64_t *sources = <int64_t *>address(parts[0])
    cdef int64_t *targets = <int64_t *>address(parts[1])
    cdef double *roots = <double *>address(parts[2])
    cdef double *variances = <double *>address(parts[3])
    cdef uint8_t *observed = <uint8_t *>address(parts[4])
    generator = zeros((n, n)) if is_dense else None
    cdef double *rates = <double *>address(generator) if is_dense else NULL
    for e in range(m):
        require(0 <= integer_at(&given, e) < n * n)
        sources[e] = i = integer_at(&given, e) // n
        targets[e] = j = integer_at(&given, e) - i * n
        observed[e] = stays.values[i] > 0
        at_risk = stays.values[i] if observed[e] else INFINITY
        rate = counts.values[e] / at_risk
        roots[e] = sqrt(rate)
        # The log-likelihood in the root u is 2 N log u - T u², whose curvature halves at N = 0.
        variances[e] = (0.25 if counts.values[e] > 0 else 0.5) / at_risk
        if counts.values[e] > 0:
            total += counts.values[e] * (log(rate) - 1)
        if is_dense:
            rates[i * n + j] = roots[e] * roots[e]
    return total, *parts, generator
