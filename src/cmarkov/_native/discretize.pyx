"""Finds the interval that each value lies in, or the center that each row is nearest to."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cmarkov._native.kmeans_api cimport CM_KMEANS_BLOCK, cm_kernels, cm_kmeans_kernels, cm_points
from cmarkov._native.status cimport require
from cmarkov.capi cimport _kernel_tables

import numpy as np


def add_digit(const double[:] values, const double[::1] edges, int64_t[::1] symbols):
    """Append to each symbol one digit, the number of edges at or below its value.

    Returns whether any value is NaN.
    """
    cdef Py_ssize_t row, below, span, half, n_edges = edges.shape[0]
    cdef bint missing = False
    cdef double value
    require(values.shape[0] == symbols.shape[0])
    with nogil:
        for row in range(values.shape[0]):
            value, below, span = values[row], 0, n_edges
            missing |= value != value
            # A binary search without branches, which noisy readings would mispredict.
            while span > 1:
                half = span >> 1
                below += half & -<Py_ssize_t>(edges[below + half - 1] <= value)
                span -= half
            if span:
                below += edges[below] <= value
            symbols[row] = symbols[row] * (n_edges + 1) + below
    return missing


def nearest(const double[:, ::1] rows, const double[::1] origin, const double[::1] factors,
            const double[:, ::1] centers, int64_t[::1] symbols):
    """The center nearest to each ``(row - origin) * factors``; -1 if no distance is finite.

    Returns whether there is such a row.
    """
    cdef Py_ssize_t width = rows.shape[1], first = 0, count, row
    cdef bint lost = False
    require(width > 0 and origin.shape[0] == factors.shape[0] == centers.shape[1] == width)
    require(centers.shape[0] > 0 and symbols.shape[0] == rows.shape[0])
    cdef const cm_kmeans_kernels *kernels = (<const cm_kernels *>_kernel_tables()).kmeans
    # A few rows at a time, feature by feature, stay in the first-level cache.
    cdef Py_ssize_t stride = 3 * CM_KMEANS_BLOCK
    cdef double[::1] memory = np.zeros((width + 2) * stride + 8)
    cdef double *columns = &memory[(-<size_t>&memory[0] & 63) // sizeof(double)]
    cdef double *labels = columns + width * stride
    cdef double *distances = labels + stride
    cdef cm_points points = cm_points(NULL, &origin[0], &factors[0], columns, 0, width, stride)
    with nogil:
        while first < rows.shape[0]:
            count = min(stride, rows.shape[0] - first)
            points.rows, points.n_points = &rows[first, 0], count
            kernels.lay_out(&points)
            kernels.nearest(&points, &centers[0, 0], centers.shape[0], labels, distances)
            for row in range(count):
                if distances[row] < INFINITY:
                    symbols[first + row] = <int64_t>labels[row]
                else:
                    symbols[first + row], lost = -1, True
            first += count
    return lost
