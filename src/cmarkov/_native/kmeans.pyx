# cython: binding=False
"""Seeding, Lloyd's algorithm and sums over clusters. Ctrl-C is heard between steps."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from cmarkov._native.kmeans_api cimport CM_KMEANS_BLOCK, cm_kernels, cm_kmeans_kernels, cm_points
from cmarkov._native.small cimport Doubles, doubles, on_cache_line
from cmarkov._native.status cimport require
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty, zeros = np.zeros, int64 = np.dtype(np.int64)


cdef Doubles table(rows):
    cdef Doubles held = doubles(rows)
    if held.view.ndim != 2 or not held.size:
        raise ValueError("there are no points to cluster")
    return held


cdef class Points:
    """Finite rows, laid out for the kernels. Centers are in units of the scale, from an origin.

    ``scale`` is one number, one for each feature, or other `Points` whose units these share.
    """

    cdef Doubles rows, units, memory
    cdef cm_points points
    cdef double *labels
    cdef double *work
    cdef const cm_kmeans_kernels *kernels

    def __cinit__(self, rows, scale):
        self.rows = table(rows)
        cdef Py_ssize_t width = self.rows.width, n = self.rows.size // width
        self.units = (<Points>scale).units if type(scale) is Points else self.find_units(scale)
        require(self.units.size == 2 * width)
        # An odd number of blocks keeps the columns from competing for the same cache sets.
        cdef Py_ssize_t stride = (((n - 1) // CM_KMEANS_BLOCK + 1) | 1) * CM_KMEANS_BLOCK
        self.memory = doubles(empty((width + 6) * stride + 3 * width + 8))
        self.labels = on_cache_line(self.memory)
        self.work = self.labels + (width + 1) * stride
        self.points = cm_points(
            self.rows.values, self.units.values, self.units.values + width, self.labels + stride,
            n, width, stride,
        )
        self.kernels = (<const cm_kernels *>_kernel_tables()).kmeans
        with nogil:
            self.kernels.lay_out(&self.points)

    cdef Doubles find_units(self, scale):
        """The origin and the factors. The median of three rows is seldom an outlier."""
        cdef Py_ssize_t width = self.rows.width, n = self.rows.size // width, d
        cdef Doubles size = doubles(scale), units = doubles(empty(2 * width))
        cdef const double *rows = self.rows.values
        cdef double a, b, c
        require(size.size == 1 or size.size == width)
        for d in range(width):
            a, b, c = rows[d], rows[n // 2 * width + d], rows[(n - 1) * width + d]
            units.values[d] = max(min(a, b), min(max(a, b), c))
            units.values[width + d] = 1 / size.values[d if size.size > 1 else 0]
        return units

    def seed(self, uniforms):
        """Greedy k-means++ centers, from (n_centers, n_candidates) uniform draws."""
        cdef Doubles draws = table(uniforms)
        cdef Py_ssize_t c, width = self.points.n_features, n_centers = draws.size // draws.width
        require(0 <= draws.values[0] <= 1)
        result = empty((n_centers, width))
        cdef double *centers = doubles(result).values
        for c in range(n_centers):
            with nogil:
                self.kernels.add_center(
                    &self.points, c == 0, draws.values + c * draws.width, draws.width, self.work,
                    self.labels, centers + c * width,
                )
            PyErr_CheckSignals()
        return result

    def refine(self, double[:, ::1] centers, Py_ssize_t max_steps, double tolerance):
        """Move centers in place, and return the sum of squared distances."""
        cdef Py_ssize_t n_centers = centers.shape[0], i, changed
        cdef double inertia = INFINITY, previous
        require(n_centers > 0 and centers.shape[1] == self.points.n_features and max_steps > 0)
        cdef Doubles totals = doubles(zeros(n_centers * (centers.shape[1] + 1)))
        for i in range(self.points.stride):
            self.labels[i] = -1
        for _ in range(max_steps):
            previous = inertia
            with nogil:
                changed = self.kernels.step(
                    &self.points, n_centers, self.work, &centers[0, 0], self.labels, totals.values,
                    &inertia,
                )
            if not changed or previous - inertia <= tolerance * inertia:
                break
            PyErr_CheckSignals()
        return inertia

    def finish(self, double[:, ::1] centers, Py_ssize_t max_steps, double tolerance):
        """`refine` the centers, and return them in the units of the rows, with the labels."""
        self.refine(centers, max_steps, tolerance)
        result = empty((centers.shape[0], centers.shape[1])), empty(self.points.n_points, int64)
        cdef double *means = doubles(result[0]).values
        cdef int64_t[::1] labels = result[1]
        cdef Py_ssize_t i, d
        for i in range(centers.shape[0]):
            for d in range(centers.shape[1]):
                means[i * centers.shape[1] + d] = (
                    self.points.origin[d] + centers[i, d] / self.points.factors[d]
                )
        for i in range(labels.shape[0]):
            labels[i] = <int64_t>self.labels[i]
        return result


def cluster_means(rows, const int64_t[::1] labels, Py_ssize_t n_clusters, double pull):
    """Each cluster's mean, as if it also held ``pull`` rows at the overall mean."""
    cdef Doubles given = table(rows)
    cdef Py_ssize_t width = given.width, n = given.size // width, i, d
    require(labels.shape[0] == n)
    result = zeros((n_clusters, width))
    cdef Doubles counts = doubles(zeros(n_clusters))
    cdef double *sums = doubles(result).values
    cdef double overall
    for i in range(n):
        require(0 <= labels[i] < n_clusters)
        counts.values[labels[i]] += 1
        for d in range(width):
            sums[labels[i] * width + d] += given.values[i * width + d]
    for d in range(width):
        overall = 0
        for i in range(n_clusters):
            overall += sums[i * width + d]
        for i in range(n_clusters):
            sums[i * width + d] += pull * (overall / n)
            sums[i * width + d] /= counts.values[i] + pull
    return result


def deviations(rows, centers, const int64_t[::1] labels, bint summed):
    """The rows less their centers; if ``summed``, only each feature's sum of their squares."""
    cdef Doubles given = table(rows), means = table(centers)
    cdef Py_ssize_t width = given.width, n = given.size // width, i, d
    require(labels.shape[0] == n and means.width == width)
    result = zeros(width) if summed else empty((n, width))
    cdef double *out = doubles(result).values
    cdef const double *row = given.values
    cdef const double *center
    for i in range(n):
        require(0 <= labels[i] < means.view.shape[0])
        center = means.values + labels[i] * width
        for d in range(width if summed else 0):
            out[d] += (row[d] - center[d]) * (row[d] - center[d])
        for d in range(0 if summed else width):
            out[i * width + d] = row[d] - center[d]
        row += width
    return result


def least_distance(centers, variances):
    """The least squared distance between two centers, in standard deviations; 0 for one center."""
    cdef Doubles means = table(centers), spread = doubles(variances, means.width)
    cdef Py_ssize_t width = means.width, n = means.size // width, a, b, d
    cdef double least = INFINITY if n > 1 else 0, distance, gap
    for a in range(n):
        for b in range(a):
            distance = 0
            for d in range(width):
                gap = means.values[a * width + d] - means.values[b * width + d]
                distance += gap * (gap / spread.values[d])
                if distance >= least:
                    break
            least = min(least, distance)
        PyErr_CheckSignals()
    return least
