# cython: binding=False
"""Measures the noise and the finest variance of columns. `cmarkov.emissions.scale` explains them.

A noise of 0 marks a column that is still to be measured.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from cmarkov._native.estimates_api cimport (
    cm_column, cm_estimates_kernels, cm_sample, cm_spread_bins,
)
from cmarkov._native.held cimport memory_of
from cmarkov._native.small cimport Doubles, doubles, kernels, on_cache_line
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty


cdef Doubles table(rows):
    cdef Doubles held = doubles(rows)
    require(held.view.ndim == 2 and held.size)
    return held


cdef inline double finest_variance(double extent, double variance) noexcept:
    return max(extent * extent / 12, 1e-16 * variance)


def measure_smooth(rows, index, Py_ssize_t run_length, double least_share, noises, finests):
    """Measure the columns that need no sorting, at these rows or, given a slice, at all."""
    cdef Doubles held = table(rows)
    cdef double *noise = <double *>memory_of(noises, held.width, 8)
    cdef double *finest = <double *>memory_of(finests, held.width, 8)
    cdef cm_sample sample = cm_sample(held.values, NULL, held.view.shape[0], held.width)
    cdef const int64_t[::1] chosen
    cdef Py_ssize_t i
    if type(index) is not slice:
        chosen = index
        for i in range(chosen.shape[0]):
            require(0 <= chosen[i] < sample.n)
        sample.index, sample.n = &chosen[0], chosen.shape[0]
    require(0 < sample.n <= 2**24 and 0 < run_length <= 64)
    cdef Doubles memory = doubles(empty(cm_spread_bins(sample.n) + 64 + 8))
    cdef uint8_t *work = <uint8_t *>on_cache_line(memory)
    cdef const cm_estimates_kernels *chosen_kernels = kernels()
    with nogil:
        chosen_kernels.measure_spread(&sample, run_length, least_share, work, noise, finest)
    for i in range(held.width):
        finest[i] = finest_variance(finest[i], noise[i])


def measure_sorted(rows, Py_ssize_t n_groups, Py_ssize_t run_length, double far_apart, noises,
                   finests):
    """Measure the other columns. A constant one has the least noise of the rest, or 1."""
    cdef Doubles held = table(rows)
    cdef Py_ssize_t n_rows = held.view.shape[0], width = held.width, first = 0, end, count, i, t, n
    cdef double *noise = <double *>memory_of(noises, width, 8)
    cdef double *finest = <double *>memory_of(finests, width, 8)
    cdef Doubles work = doubles(empty(min(n_groups, n_rows)))
    cdef Py_ssize_t step = max(8, 2**15 // n_rows)  # columns that stay in the cache
    cdef double *values
    cdef double extent, least = INFINITY
    cdef cm_column column
    require(run_length > 0)
    while first < width:
        end, count = min(first + step, width), 0
        for i in range(first, end):
            count += noise[i] == 0
        columns = empty((count, n_rows))
        values = doubles(columns).values
        for i in range(first, end):
            if noise[i] == 0:
                for t in range(n_rows):
                    values[t] = held.values[t * width + i]
                values += n_rows
        columns.sort()
        values -= count * n_rows
        for i in range(first, end):
            if noise[i]:
                continue
            n = n_rows
            while n and values[n - 1] != values[n - 1]:
                n -= 1
            extent, finest[i] = values[n - 1] - values[0] if n else 0, INFINITY
            if extent and not 1e-140 < extent < 1e140:
                raise ValueError(
                    f"column {i} of X spans {extent:.3g}, so its variance is beyond float64; "
                    "rescale it"
                )
            if extent:
                column = kernels().describe_column(values, n, n_groups, run_length, work.values)
                if 0 < column.within < far_apart * column.variance:
                    column.variance = column.within
                noise[i] = column.variance
                finest[i] = finest_variance(column.finest, column.variance)
            values += n_rows
        first = end
    for i in range(width):
        least = min(least, noise[i] or INFINITY)
    for i in range(width):
        if noise[i] == 0:
            noise[i] = least if least < INFINITY else 1
