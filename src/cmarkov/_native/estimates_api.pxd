"""The declarations of csrc/estimates.h."""

from libc.stdint cimport int64_t

cdef extern from "estimates.h" nogil:
    enum:
        CM_PRODUCT_ROWS
    ctypedef struct cm_state_sums:
        Py_ssize_t n_states, width, padded
        double *occupancy
        double *centers
        double *first
        double *second
    ctypedef struct cm_column:
        double variance, within, finest
    ctypedef struct cm_estimates_kernels:
        bint all_within(const double *, Py_ssize_t, double, double) nogil
        double largest_count(const double *, Py_ssize_t) nogil
        void normalize_rows(const double *, const double *, Py_ssize_t, Py_ssize_t, bint, double,
                            double *) nogil
        void outline_row(const double *, Py_ssize_t, double *) nogil
        void inverse_roots(const double *, Py_ssize_t, double *) nogil
        void exps(const double *, Py_ssize_t, double *) nogil
        cm_column describe_column(double *, Py_ssize_t, Py_ssize_t, Py_ssize_t, double *) nogil
        Py_ssize_t sum_rows(const double *, const int64_t *, const double *, Py_ssize_t,
                            const cm_state_sums *, double *) nogil
        void digammas(const double *, Py_ssize_t, double *) nogil
        double gamma_divergence(const double *, const double *, Py_ssize_t) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_estimates_kernels *estimates
