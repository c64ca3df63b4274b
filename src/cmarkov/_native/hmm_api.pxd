# csrc/hmm.h, for Cython.
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t

cdef extern from "hmm.h" nogil:
    ctypedef enum cm_type:
        CM_FLOAT64
        CM_INT64

    ctypedef enum cm_family:
        CM_GIVEN
        CM_TABLE
        CM_DIAGONAL
        CM_FULL
        CM_POISSON
        CM_MULTINOMIAL

    ctypedef enum cm_task:
        CM_SCORE
        CM_FILTER
        CM_FORWARD
        CM_BACKWARD
        CM_SMOOTH
        CM_EXPECT
        CM_VITERBI
        CM_DENSITIES
        CM_STATISTICS
        CM_STREAM

    ctypedef struct cm_data:
        const char *base
        ptrdiff_t rows, columns, row_stride, column_stride
        cm_type type

    ctypedef struct cm_density:
        cm_family family
        ptrdiff_t n_mix, width
        const double *parameters
        const double *whitening
        const double *log_weights
        const double *centers

    ctypedef struct cm_hidden_chain:
        ptrdiff_t n_states, step_stride
        const double *start
        const double *end
        const double *transitions
        const int64_t *row_starts
        const int64_t *columns

    ctypedef struct cm_host:
        void *context
        int (*interrupted)(void *) noexcept nogil
        void (*run_both)(void *, void (*)(void *) noexcept nogil, void *, void *) noexcept nogil

    ctypedef struct cm_problem:
        cm_task task
        cm_hidden_chain chain
        cm_density density
        cm_data data
        ptrdiff_t n_sequences, top_k
        const int64_t *bounds
        const int64_t *labels
        const double *weights
        const double *posteriors
        double beam
        bint stochastic
        cm_host host
        size_t workspace_limit

    ctypedef struct cm_results:
        double *log_prob
        double *rows
        double *running
        int64_t *states
        double *start_counts
        double *transition_counts
        double *occupancy
        double *observed
        double *first
        double *second

    ctypedef struct cm_stream:
        void *prepared
        int (*update)(void *, const double *, const double *, double *, double *) noexcept nogil
        int (*update_logs)(
            void *, const double *, const double *, double *, double *, double *
        ) noexcept nogil

    ctypedef enum cm_definiteness:
        CM_INDEFINITE
        CM_ASYMMETRIC
        CM_DEFINITE

    ctypedef struct cm_hmm_kernels:
        size_t (*workspace_size)(const cm_problem *) noexcept nogil
        double (*row_cost)(const cm_problem *) noexcept nogil
        int (*run)(const cm_problem *, void *, const cm_results *) noexcept nogil
        int (*stream_rows)(
            void *, const cm_data *, const double *, const double *, double *, double *
        ) noexcept nogil
        cm_stream (*open_stream)(void *) noexcept nogil
        double (*log_sum_exp)(const double *, ptrdiff_t) noexcept nogil
        int (*are_distributions)(const double *, ptrdiff_t, ptrdiff_t, double) noexcept nogil
        cm_definiteness (*factor_covariances)(
            const double *, ptrdiff_t, ptrdiff_t, double *, double *
        ) noexcept nogil
        void (*invert_factors)(
            const double *, ptrdiff_t, ptrdiff_t, double *, double *
        ) noexcept nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_hmm_kernels *hmm
