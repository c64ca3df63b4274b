# The public Cython API. docs/cython-api.md is its manual, and include/cmarkov.h offers it to C.
# Signatures and status codes never change: a new need gets a new function.
from libc.stdint cimport int64_t

cdef enum:
    OK = 0
    BAD_ARGUMENT = 1
    WORKSPACE_TOO_SMALL = 2
    IMPOSSIBLE = 3

cdef size_t hmm_workspace_size(int64_t n_states, int64_t n_steps) noexcept nogil

cdef int forward(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *log_alpha) noexcept nogil

cdef int backward(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *log_beta) noexcept nogil

cdef int posteriors(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *state_posteriors, double *transition_counts) noexcept nogil

cdef int viterbi(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, int64_t *states) noexcept nogil

cdef int viterbi_pruned(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, double beam, int64_t top_k, void *workspace, size_t workspace_size,
    double *log_prob, int64_t *states) noexcept nogil

cdef size_t batch_workspace_size(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets) noexcept nogil

cdef int batch_forward(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, double *log_alpha) noexcept nogil

cdef int batch_posteriors(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, double *state_posteriors, double *transition_counts) noexcept nogil

cdef int batch_viterbi(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, int64_t *states) noexcept nogil

cdef size_t stream_workspace_size(int64_t n_states) noexcept nogil

cdef int stream_prepare(
    int64_t n_states, const double *startprob, const double *transmat,
    void *workspace, size_t workspace_size) noexcept nogil

cdef int stream_step(
    void *workspace, const double *log_emissions, const double *previous,
    double *log_prob, double *log_filtered, double *filtered) noexcept nogil

cdef int stream_update(
    void *workspace, const double *log_emissions, const double *previous,
    double *log_prob, double *belief) noexcept nogil

cdef double log_sum_exp(int64_t n, const double *values) noexcept nogil

cdef size_t uniformize_workspace_size(int64_t n_states, int64_t n_rates) noexcept nogil

cdef int uniformize(
    int64_t n_states, const int64_t *indptr, const int64_t *indices, const double *rates,
    const double *start, int64_t n_times, const double *times, void *workspace,
    size_t workspace_size, double *distributions, double *occupancies) noexcept nogil

# Private: the kernel tables, for the modules in cmarkov._native.
cdef const void *_kernel_tables() noexcept nogil
