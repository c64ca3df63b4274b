"""The declarations of csrc/kmeans.h."""

cdef extern from "kmeans.h" nogil:
    enum:
        CM_KMEANS_BLOCK
    ctypedef struct cm_points:
        const double *columns
        const double *rows
        Py_ssize_t n_points, n_features, stride
    ctypedef struct cm_kmeans_kernels:
        void nearest(const cm_points *, const double *, Py_ssize_t, double *, double *) nogil
    void cm_kmeans_add_center(const cm_kmeans_kernels *, const cm_points *, const double *,
                              Py_ssize_t, double *, double *, double *)
    double cm_kmeans_step(const cm_kmeans_kernels *, const cm_points *, Py_ssize_t, double *,
                          double *, double *)

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_kmeans_kernels *kmeans
