"""The declarations of csrc/kmeans.h."""

cdef extern from "kmeans.h" nogil:
    enum:
        CM_KMEANS_BLOCK
    ctypedef struct cm_points:
        const double *rows
        const double *origin
        const double *factors
        double *columns
        Py_ssize_t n_points, n_features, stride
    ctypedef struct cm_kmeans_kernels:
        void lay_out(const cm_points *) nogil
        void nearest(const cm_points *, const double *, Py_ssize_t, double *, double *) nogil
        bint screen(const cm_points *, const double *, const double *, Py_ssize_t, double *) nogil
        void add_center(const cm_points *, bint, const double *, Py_ssize_t, double *, double *,
                        double *) nogil
        Py_ssize_t step(const cm_points *, Py_ssize_t, double *, double *, double *, double *,
                        double *) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_kmeans_kernels *kmeans
