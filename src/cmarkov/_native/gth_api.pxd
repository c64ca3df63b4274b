"""Declares csrc/gth.h."""

from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t


cdef extern from "gth.h" nogil:
    enum: CM_BAND_ROWS, CM_GTH_STEP, CM_NO_EXIT

    ctypedef struct cm_factor:
        ptrdiff_t n, sides, count, width
        double *jumps
        int32_t *tops

    ctypedef struct cm_stretch:
        int32_t end, exit

    ctypedef struct cm_band:
        const int32_t *indptr
        const int32_t *indices
        const double *weights
        const int32_t *places
        const int32_t *members
        ptrdiff_t size, below, above, ends, ring
        double *jumps

    ctypedef struct cm_gth_kernels:
        ptrdiff_t (*factor_size)(const cm_factor *) noexcept nogil
        void (*reroute)(const cm_factor *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *) noexcept nogil
        ptrdiff_t (*eliminate)(const cm_factor *, ptrdiff_t, ptrdiff_t, double *) noexcept nogil
        void (*collect)(const cm_factor *, ptrdiff_t, double *) noexcept nogil
        double (*passage_row)(
            const double *, ptrdiff_t, ptrdiff_t, const cm_stretch *, ptrdiff_t, ptrdiff_t, double *
        ) noexcept nogil
        int (*eliminate_band)(
            const cm_band *, ptrdiff_t, double *, double *, double *
        ) noexcept nogil
        void (*collect_band)(const cm_band *, double *) noexcept nogil


cdef extern from "dispatch.h":
    ctypedef struct cm_kernels:
        const cm_gth_kernels *gth
