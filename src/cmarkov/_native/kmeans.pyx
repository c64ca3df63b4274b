"""Seeding and Lloyd's algorithm. Both return to Python between steps, for Ctrl-C."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY

from cmarkov._native.kmeans_api cimport (
    CM_KMEANS_BLOCK, cm_kernels, cm_kmeans_add_center, cm_kmeans_kernels, cm_kmeans_step, cm_points,
)
from cmarkov.capi cimport _kernel_tables

import numpy as np


cdef class Points:
    """(n_points, n_features) finite values, laid out for the kernels."""

    cdef double[:, ::1] columns
    cdef const double[:, ::1] rows
    cdef cm_points points
    cdef const cm_kmeans_kernels *kernels

    def __cinit__(self, rows):
        n_points, n_features = rows.shape
        if n_points == 0 or n_features == 0:
            raise ValueError("there are no points to cluster")
        # An odd number of blocks keeps the columns from competing for the same cache sets.
        stride = ((n_points + CM_KMEANS_BLOCK - 1) // CM_KMEANS_BLOCK | 1) * CM_KMEANS_BLOCK
        columns = np.zeros((n_features, stride))
        columns[:, :n_points] = rows.T
        self.columns, self.rows = columns, np.ascontiguousarray(rows, np.float64)
        self.points = cm_points(&self.columns[0, 0], &self.rows[0, 0], n_points, n_features, stride)
        self.kernels = (<const cm_kernels *>_kernel_tables()).kmeans

    def seed(self, const double[:, ::1] uniforms):
        """Greedy k-means++ centers, from (n_centers, n_candidates) uniform draws."""
        cdef Py_ssize_t c, stride = self.points.stride
        if uniforms.shape[0] == 0 or uniforms.shape[1] == 0:
            raise ValueError("seeding needs at least one center and one candidate")
        result = np.empty((uniforms.shape[0], self.points.n_features))
        cdef double[:, ::1] centers = result
        cdef double[::1] work = np.ones(4 * stride)
        cdef double *distances = &work[3 * stride]
        with nogil:
            cm_kmeans_add_center(self.kernels, &self.points, &uniforms[0, 0], 1, &work[0],
                                 distances, &centers[0, 0])
            self.kernels.nearest(&self.points, &centers[0, 0], 1, &work[0], distances)
        for c in range(1, uniforms.shape[0]):
            with nogil:
                cm_kmeans_add_center(self.kernels, &self.points, &uniforms[c, 0],
                                     uniforms.shape[1], &work[0], distances, &centers[c, 0])
            PyErr_CheckSignals()
        return result

    def refine(self, double[:, ::1] centers, Py_ssize_t max_steps, double tolerance):
        """Move centers in place; return the sum of squared distances and the labels (floats)."""
        cdef Py_ssize_t n_centers = centers.shape[0], stride = self.points.stride
        cdef double inertia = INFINITY, previous
        if n_centers == 0 or centers.shape[1] != self.points.n_features:
            raise ValueError("the centers do not match the points")
        result = np.zeros(stride)
        cdef double[::1] labels = result
        cdef double[::1] work = np.empty(stride + n_centers * (centers.shape[1] + 1))
        for _ in range(max_steps):
            previous = inertia
            with nogil:
                inertia = cm_kmeans_step(self.kernels, &self.points, n_centers, &work[0],
                                         &centers[0, 0], &labels[0])
            if previous - inertia <= tolerance * inertia:
                break
            PyErr_CheckSignals()
        return inertia, result[:self.points.n_points]
