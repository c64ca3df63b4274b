# cython: binding=False
"""Finds the interval that each value lies in, or the center that each row is nearest to.

Each function writes a symbol for each row, or -1, and returns whether there is any such gap.
"""

from cpython.buffer cimport PyBuffer_IsContiguous
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cmarkov._native.kmeans_api cimport CM_KMEANS_BLOCK, cm_kernels, cm_kmeans_kernels, cm_points
from cmarkov._native.small cimport Doubles, doubles, hold, on_cache_line
from cmarkov._native.status cimport require
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty


cdef int64_t *output(symbols, Doubles rows) except? NULL:
    cdef Doubles held = hold(symbols)
    require(rows.width > 0 and held.size * rows.width == rows.size and not held.view.readonly)
    require(PyBuffer_IsContiguous(&held.view, c"C"))
    return <int64_t *>held.values


cdef inline Py_ssize_t count_below(const double *edges, Py_ssize_t n, double value) noexcept nogil:
    """A binary search without branches, which noisy readings would mispredict."""
    cdef Py_ssize_t below = 0, half
    while n > 1:
        half = n >> 1
        below += half & -<Py_ssize_t>(edges[below + half - 1] <= value)
        n -= half
    return below + <Py_ssize_t>(edges[below] <= value) if n else 0


def intervals(table, edges, symbols):
    """A digit for each feature: the number of its edges at or below the value."""
    cdef Doubles rows = doubles(table), cuts
    cdef int64_t *out = output(symbols, rows)
    cdef Py_ssize_t width = rows.width, n_rows = rows.size // width, n_edges, row, feature
    cdef const double *values = rows.values
    cdef bint missing = False
    cdef double value
    require(len(edges) == width)
    for feature in range(width):
        cuts = doubles(edges[feature])
        n_edges = cuts.size
        with nogil:
            for row in range(n_rows):
                value = values[row * width + feature]
                missing |= value != value
                out[row] = (out[row] * (n_edges + 1) if feature else 0) + count_below(
                    cuts.values, n_edges, value
                )
    for row in range(rows.size if missing else 0):
        if values[row] != values[row]:
            out[row // width] = -1
    return missing


cdef void convert(Doubles centers, Doubles scale, double *factors, double *moved,
                  double *half_squares) noexcept nogil:
    """The centers in units of the scale, from the first of them."""
    cdef Py_ssize_t width = scale.size, n = centers.size // width, c, d
    cdef const double *given = centers.values
    for d in range(width):
        factors[d] = 1 / scale.values[d]
    for c in range(n):
        for d in range(width):
            moved[c * width + d] = (given[c * width + d] - given[d]) * factors[d]
    for c in range(n + 1):
        half_squares[c] = 0
    for d in range(width):
        for c in range(n):
            half_squares[c] += 0.5 * moved[c * width + d] * moved[c * width + d]
    for c in range(n):
        if not half_squares[c] <= half_squares[n]:
            half_squares[n] = half_squares[c] if half_squares[c] < INFINITY else INFINITY


def nearest(table, centers, scale, symbols):
    """The nearest center in units of the scale, if the distance to any is finite."""
    cdef Doubles rows = doubles(table), given = doubles(centers), units = doubles(scale, rows.width)
    cdef int64_t *out = output(symbols, rows)
    cdef Py_ssize_t width = rows.width, n_rows = rows.size // width, n = given.size // width
    cdef Py_ssize_t stride = CM_KMEANS_BLOCK, first = 0, row
    cdef bint lost = False
    require(n > 0 and given.width == width)
    cdef const cm_kmeans_kernels *kernels = (<const cm_kernels *>_kernel_tables()).kmeans
    # A few rows at a time, feature by feature, stay in the cache.
    cdef Doubles memory = doubles(empty((width + 2) * stride + (n + 1) * (width + 1) + 8))
    cdef double *columns = on_cache_line(memory)
    cdef double *labels = columns + width * stride
    cdef double *distances = labels + stride
    cdef double *factors = distances + stride
    cdef double *moved = factors + width
    cdef double *half_squares = moved + n * width
    cdef cm_points points = cm_points(NULL, given.values, factors, columns, 0, width, stride)
    with nogil:
        convert(given, units, factors, moved, half_squares)
        while first < n_rows:
            points.rows, points.n_points = rows.values + first * width, min(stride, n_rows - first)
            kernels.lay_out(&points)
            if not kernels.screen(&points, moved, half_squares, n, labels):
                kernels.nearest(&points, moved, n, labels, distances)
                for row in range(points.n_points):
                    if not distances[row] < INFINITY:
                        labels[row], lost = -1, True
            for row in range(points.n_points):
                out[first + row] = <int64_t>labels[row]
            first += stride
    return lost
