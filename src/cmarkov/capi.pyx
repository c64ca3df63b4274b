"""The compiled kernels: their Cython and C API, and the choice of instruction set."""

from cpython.pycapsule cimport PyCapsule_New
from libc.math cimport INFINITY, NAN
from libc.stdint cimport INT32_MAX, SIZE_MAX, int64_t, uintptr_t
from libc.string cimport memcpy, memset

from cmarkov._native.hmm_api cimport (
    CM_BACKWARD, CM_EXPECT, CM_FLOAT64, CM_FORWARD, CM_GIVEN, CM_SCORE, CM_SMOOTH, CM_STREAM,
    CM_VITERBI, cm_hmm_kernels, cm_problem, cm_results, cm_stream, cm_task,
)
from cmarkov._native.status cimport CM_IMPOSSIBLE, CM_NO_MEMORY, CM_OK

import os

cdef extern from "ctmc.h" nogil:
    ctypedef struct cm_ctmc_kernels:
        int64_t uniformize_workspace(int64_t, int64_t) nogil
        int uniformize(
            int64_t, const int64_t *, const int64_t *, const double *, const double *, int64_t,
            const double *, void *, double *, double *, double *) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const char *isa
        const cm_hmm_kernels *hmm
        const cm_ctmc_kernels *ctmc
    const char *cm_supported_isa(int index)
    int cm_use_isa(const char *isa)
    const cm_kernels *cm_active_kernels()

cdef extern from "cmarkov.h":
    """
    #define API_OF(...) ((cmarkov_api){CMARKOV_API_VERSION, __VA_ARGS__})
    """
    ctypedef struct cmarkov_api:
        pass
    # The C compiler checks each function against its entry in the header.
    cmarkov_api API_OF(...)

# The problem of one sequence points at these bounds, so this is never copied.
cdef struct sequence:
    cm_problem problem
    int64_t bounds[2]


cdef const void *_kernel_tables() noexcept nogil:
    return cm_active_kernels()


cdef inline int public_status(int status) noexcept nogil:
    if status == CM_NO_MEMORY:
        return WORKSPACE_TOO_SMALL
    return OK if status == CM_OK else IMPOSSIBLE if status == CM_IMPOSSIBLE else BAD_ARGUMENT


cdef inline char *aligned(void *memory) noexcept nogil:
    return <char *>memory + (8 - <uintptr_t>memory % 8) % 8


cdef inline bint addressable(double entries) noexcept nogil:
    """Whether the sizes derived from this many entries are safe from overflow."""
    return entries * 1024 < <double>SIZE_MAX


cdef bint describe(
    sequence *out, int64_t n_states, int64_t n_steps, const double *startprob,
    const double *transmat, const double *log_emissions,
) noexcept nogil:
    """Returns whether the sizes are valid."""
    cdef double entries = (8.0 + n_states) * (8.0 + n_states + n_steps)
    if n_states < 1 or n_steps < 0 or not addressable(entries):
        return False
    cdef cm_problem *p = &out.problem
    memset(p, 0, sizeof(cm_problem))
    out.bounds[0], out.bounds[1] = 0, n_steps
    p.n_sequences, p.bounds, p.beam = 1, out.bounds, INFINITY
    p.chain.n_states, p.chain.start, p.chain.transitions = n_states, startprob, transmat
    p.density.family, p.density.n_mix, p.density.width = CM_GIVEN, 1, n_states
    p.data.base, p.data.type = <const char *>log_emissions, CM_FLOAT64
    p.data.rows, p.data.columns = n_steps, n_states
    p.data.row_stride, p.data.column_stride = n_states * sizeof(double), sizeof(double)
    return True


cdef int run_problem(
    cm_problem *p, void *workspace, size_t workspace_size,
    double *log_prob, double *rows, double *transition_counts, int64_t *states,
) noexcept nogil:
    cdef cm_results results
    if not (p.chain.start and p.chain.transitions and (log_prob or p.n_sequences == 0)):
        return BAD_ARGUMENT
    if p.data.rows and not (p.data.base and (states or p.task != CM_VITERBI)):
        return BAD_ARGUMENT
    if not (workspace and workspace_size):
        return WORKSPACE_TOO_SMALL
    p.workspace_limit = workspace_size
    memset(&results, 0, sizeof(results))
    results.log_prob, results.rows, results.states = log_prob, rows, states
    results.transition_counts = transition_counts
    return public_status(cm_active_kernels().hmm.run(p, workspace, &results))


cdef int run(
    cm_task task, int64_t n_states, int64_t n_steps, const double *startprob,
    const double *transmat, const double *log_emissions, double beam, int64_t top_k,
    void *workspace, size_t workspace_size,
    double *log_prob, double *rows, double *transition_counts, int64_t *states,
) noexcept nogil:
    cdef sequence one
    if not describe(&one, n_states, n_steps, startprob, transmat, log_emissions):
        return BAD_ARGUMENT
    one.problem.task, one.problem.beam, one.problem.top_k = task, beam, min(top_k, n_states)
    return run_problem(
        &one.problem, workspace, workspace_size, log_prob, rows, transition_counts, states
    )


cdef size_t size_for_any_task(cm_problem *p) noexcept nogil:
    cdef size_t largest = 0
    cdef int task
    p.beam = 0
    for task in range(<int>CM_SCORE, <int>CM_VITERBI + 1):
        p.task = <cm_task>task
        largest = max(largest, cm_active_kernels().hmm.workspace_size(p))
    # Block sizes are rounded, so a shorter sequence can need slightly more than this one.
    return largest + largest // 16


cdef size_t hmm_workspace_size(int64_t n_states, int64_t n_steps) noexcept nogil:
    cdef sequence one
    if not describe(&one, n_states, n_steps, NULL, NULL, NULL):
        return 0
    return size_for_any_task(&one.problem)


cdef int forward(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *log_alpha,
) noexcept nogil:
    return run(
        CM_FORWARD if log_alpha else CM_SCORE, n_states, n_steps, startprob, transmat,
        log_emissions, INFINITY, 0, workspace, workspace_size, log_prob, log_alpha, NULL, NULL,
    )


cdef int backward(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *log_beta,
) noexcept nogil:
    return run(
        CM_BACKWARD if log_beta else CM_SCORE, n_states, n_steps, startprob, transmat,
        log_emissions, INFINITY, 0, workspace, workspace_size, log_prob, log_beta, NULL, NULL,
    )


cdef int posteriors(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, double *state_posteriors, double *transition_counts,
) noexcept nogil:
    return run(
        CM_EXPECT if transition_counts else CM_SMOOTH, n_states, n_steps, startprob, transmat,
        log_emissions, INFINITY, 0, workspace, workspace_size,
        log_prob, state_posteriors, transition_counts, NULL,
    )


cdef int viterbi(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_prob, int64_t *states,
) noexcept nogil:
    return viterbi_pruned(
        n_states, n_steps, startprob, transmat, log_emissions, INFINITY, 0,
        workspace, workspace_size, log_prob, states,
    )


cdef int viterbi_pruned(
    int64_t n_states, int64_t n_steps, const double *startprob, const double *transmat,
    const double *log_emissions, double beam, int64_t top_k, void *workspace, size_t workspace_size,
    double *log_prob, int64_t *states,
) noexcept nogil:
    return run(
        CM_VITERBI, n_states, n_steps, startprob, transmat, log_emissions, beam, top_k,
        workspace, workspace_size, log_prob, NULL, NULL, states,
    )


cdef bint describe_batch(
    sequence *out, int64_t n_states, int64_t n_sequences, const int64_t *offsets,
    const double *startprob, const double *transmat, const double *log_emissions,
) noexcept nogil:
    """Returns whether the sizes and offsets are valid."""
    cdef int64_t s
    if not (offsets and n_sequences >= 0 and addressable(n_sequences) and offsets[0] >= 0):
        return False
    for s in range(n_sequences):
        if offsets[s + 1] < offsets[s]:
            return False
    if not describe(out, n_states, offsets[n_sequences], startprob, transmat, log_emissions):
        return False
    out.problem.n_sequences, out.problem.bounds = n_sequences, offsets
    return True


cdef int run_batch(
    cm_task task, int64_t n_states, int64_t n_sequences, const int64_t *offsets,
    const double *startprob, const double *transmat, const double *log_emissions,
    void *workspace, size_t workspace_size,
    double *log_probs, double *rows, double *transition_counts, int64_t *states,
) noexcept nogil:
    cdef sequence batch
    if not describe_batch(
        &batch, n_states, n_sequences, offsets, startprob, transmat, log_emissions
    ):
        return BAD_ARGUMENT
    batch.problem.task = task
    return run_problem(
        &batch.problem, workspace, workspace_size, log_probs, rows, transition_counts, states
    )


cdef size_t batch_workspace_size(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets
) noexcept nogil:
    cdef sequence batch
    if not describe_batch(&batch, n_states, n_sequences, offsets, NULL, NULL, NULL):
        return 0
    return size_for_any_task(&batch.problem)


cdef int batch_forward(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, double *log_alpha,
) noexcept nogil:
    return run_batch(
        CM_FORWARD if log_alpha else CM_SCORE, n_states, n_sequences, offsets, startprob, transmat,
        log_emissions, workspace, workspace_size, log_probs, log_alpha, NULL, NULL,
    )


cdef int batch_posteriors(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, double *state_posteriors, double *transition_counts,
) noexcept nogil:
    return run_batch(
        CM_EXPECT if transition_counts else CM_SMOOTH, n_states, n_sequences, offsets, startprob,
        transmat, log_emissions, workspace, workspace_size,
        log_probs, state_posteriors, transition_counts, NULL,
    )


cdef int batch_viterbi(
    int64_t n_states, int64_t n_sequences, const int64_t *offsets, const double *startprob,
    const double *transmat, const double *log_emissions, void *workspace, size_t workspace_size,
    double *log_probs, int64_t *states,
) noexcept nogil:
    return run_batch(
        CM_VITERBI, n_states, n_sequences, offsets, startprob, transmat, log_emissions,
        workspace, workspace_size, log_probs, NULL, NULL, states,
    )


cdef size_t stream_size_for(const cm_hmm_kernels *kernels, int64_t n_states) noexcept nogil:
    cdef sequence one
    if not describe(&one, n_states, 1, NULL, NULL, NULL):
        return 0
    one.problem.task = CM_STREAM
    cdef size_t model = n_states * (n_states + 1) * sizeof(double)
    return 8 + sizeof(cm_stream) + model + kernels.workspace_size(&one.problem)


cdef size_t stream_workspace_size(int64_t n_states) noexcept nogil:
    return stream_size_for(cm_active_kernels().hmm, n_states)


cdef int stream_prepare(
    int64_t n_states, const double *startprob, const double *transmat,
    void *workspace, size_t workspace_size,
) noexcept nogil:
    """The workspace holds a cm_stream, then the model, then the kernels' own workspace."""
    cdef const cm_hmm_kernels *kernels = cm_active_kernels().hmm
    cdef size_t needed = stream_size_for(kernels, n_states)
    cdef cm_stream *head = <cm_stream *>aligned(workspace)
    cdef sequence first
    cdef cm_results no_results
    # Until this succeeds, stream_step refuses the workspace.
    if workspace and workspace_size >= 8 + sizeof(cm_stream):
        head.prepared = NULL
    if not (needed and startprob and transmat):
        return BAD_ARGUMENT
    if not workspace or workspace_size < needed:
        return WORKSPACE_TOO_SMALL
    cdef double *model = <double *>(head + 1)
    memcpy(model, startprob, n_states * sizeof(double))
    memcpy(model + n_states, transmat, n_states * n_states * sizeof(double))
    workspace = model + n_states * (n_states + 1)
    describe(&first, n_states, 1, model, model + n_states, NULL)
    first.problem.task = CM_STREAM
    memset(&no_results, 0, sizeof(no_results))
    cdef int status = kernels.run(&first.problem, workspace, &no_results)
    if status == CM_OK:
        head[0] = kernels.open_stream(workspace)
    return public_status(status)


cdef int stream_step(
    void *workspace, const double *log_emissions, const double *previous,
    double *log_prob, double *log_filtered, double *filtered,
) noexcept nogil:
    cdef const cm_stream *head = <cm_stream *>aligned(workspace)
    if not (workspace and head.prepared and log_emissions and log_prob and log_filtered):
        return BAD_ARGUMENT
    return public_status(
        head.update_logs(head.prepared, log_emissions, previous, log_filtered, filtered, log_prob)
    )


cdef int stream_update(
    void *workspace, const double *log_emissions, const double *previous,
    double *log_prob, double *belief,
) noexcept nogil:
    cdef const cm_stream *head = <cm_stream *>aligned(workspace)
    if not (workspace and head.prepared and log_emissions and log_prob and belief):
        return BAD_ARGUMENT
    return public_status(head.update(head.prepared, log_emissions, previous, belief, log_prob))


cdef double log_sum_exp(int64_t n, const double *values) noexcept nogil:
    if n == 0:
        return -INFINITY
    return cm_active_kernels().hmm.log_sum_exp(values, n) if n > 0 and values else NAN


cdef size_t uniformize_size_for(
    const cm_ctmc_kernels *kernels, int64_t n_states, int64_t n_rates
) noexcept nogil:
    if not (1 <= n_states <= INT32_MAX and n_rates >= 0 and addressable(8.0 + n_states + n_rates)):
        return 0
    return 8 + kernels.uniformize_workspace(n_states, n_rates) * sizeof(double)


cdef size_t uniformize_workspace_size(int64_t n_states, int64_t n_rates) noexcept nogil:
    return uniformize_size_for(cm_active_kernels().ctmc, n_states, n_rates)


cdef int uniformize(
    int64_t n_states, const int64_t *indptr, const int64_t *indices, const double *rates,
    const double *start, int64_t n_times, const double *times, void *workspace,
    size_t workspace_size, double *distributions, double *occupancies,
) noexcept nogil:
    cdef const cm_ctmc_kernels *kernels = cm_active_kernels().ctmc
    if not (1 <= n_states <= INT32_MAX and start and (n_times == 0 or (times and distributions))):
        return BAD_ARGUMENT
    cdef int64_t n_rates = indptr[n_states] if indptr else n_states * n_states
    cdef size_t needed = uniformize_size_for(kernels, n_states, n_rates)
    if not needed or (n_rates and (not rates or (indptr and not indices))):
        return BAD_ARGUMENT
    if not workspace or workspace_size < needed:
        return WORKSPACE_TOO_SMALL
    return public_status(kernels.uniformize(
        n_states, indptr, indices, rates, start, n_times, times, NULL,
        <double *>aligned(workspace), distributions, occupancies,
    ))


cdef cmarkov_api table = API_OF(
    hmm_workspace_size, forward, backward, posteriors, viterbi, viterbi_pruned,
    stream_workspace_size, stream_prepare, stream_step, log_sum_exp,
    uniformize_workspace_size, uniformize,
    batch_workspace_size, batch_forward, batch_posteriors, batch_viterbi, stream_update,
)
_C_API = PyCapsule_New(&table, "cmarkov.capi._C_API", NULL)


def supported_isas():
    """The instruction sets this machine can run, slowest first."""
    names = []
    while cm_supported_isa(len(names)):
        names.append(cm_supported_isa(len(names)).decode())
    return tuple(names)


def active_isa():
    """The instruction set in use."""
    return cm_active_kernels().isa.decode()


def use_isa(str name):
    """Run later calls on another supported instruction set."""
    if cm_use_isa(name.encode()):
        raise ValueError(f"instruction set {name!r} is not one of {supported_isas()}")


def _apply_environment():
    known = ("scalar", "neon", "avx2", "avx512")
    limit = os.environ.get("CMARKOV_ISA", "").strip().lower() or "avx512"
    if limit not in known:
        raise ValueError(f"CMARKOV_ISA is {limit!r}; it must be one of {', '.join(known)}")
    allowed = [name for name in supported_isas() if known.index(name) <= known.index(limit)]
    use_isa(allowed.pop())


_apply_environment()
