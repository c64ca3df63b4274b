"""csrc/ctmc.h, and what its wrappers share."""

from cpython.mem cimport PyMem_Malloc
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint8_t

from cmarkov._native.status cimport CM_NO_MEMORY, CM_OK, check_status, require
from cmarkov.capi cimport _kernel_tables


cdef extern from "ctmc.h" nogil:
    const double CM_CTMC_MAX_STEPS, CM_CTMC_LONGEST_CARRY
    ctypedef struct cm_ctmc_panel:
        int64_t n, n_origins
        const int64_t *indptr
        const int64_t *indices
        const uint8_t *is_exact
        const int64_t *patterns
        const int64_t *sources
        const int64_t *bounds
        const int64_t *targets
        const double *waits
        const double *counts
    ctypedef void (*cm_ctmc_task)(void *work, int64_t part) noexcept nogil
    ctypedef struct cm_ctmc_host:
        void *context
        int (*spread)(void *context, cm_ctmc_task task, void *work, int64_t parts) noexcept nogil
    ctypedef struct cm_ctmc_kernels:
        int64_t steps_size(int64_t n, int64_t n_rates) nogil
        int prepare_steps(
            int64_t n, const int64_t *indptr, const int64_t *indices, const double *rates,
            double *steps) nogil
        int64_t walk_workspace(int64_t n) nogil
        int follow_steps(
            const double *steps, const double *start, int64_t n_times, const double *times,
            int (*interrupted)() noexcept nogil, double *workspace, double *distributions,
            double *occupancies) nogil
        int64_t matrices_workspace(int64_t n, int64_t n_times) nogil
        int transition_matrices(
            int64_t n, const double *generator, int64_t n_times, const double *times,
            const cm_ctmc_host *host, double *workspace, double *matrices) nogil
        int follow_by_squaring(
            int64_t n, const double *generator, const double *start, int64_t n_times,
            const double *times, const cm_ctmc_host *host, double *workspace,
            double *distributions, double *occupancies) nogil
        int64_t gradient_workspace(int64_t n, int64_t n_times) nogil
        int transition_gradient(
            int64_t n, const double *generator, int64_t n_times, const double *times,
            const double *weights, double *workspace, double *gradient) nogil
        int64_t logarithm_workspace(int64_t n) nogil
        int log_transition_matrix(
            int64_t n, const double *generator, double time, const double *log_weights,
            double *workspace, double *out) nogil
        int64_t panel_workspace(int64_t n, int64_t n_jumps, double longest) nogil
        int panel_entries(
            const cm_ctmc_panel *panel, const double *rates, double longest, double *workspace,
            double *entries, double *gradient) nogil
        int panel_carry(
            const cm_ctmc_panel *panel, const double *rates, double longest, const double *starts,
            const double *tolerances, double *workspace, double *vectors, double *gradient) nogil
        int64_t stiff_workspace(int64_t n, int64_t n_jumps, int64_t levels) nogil
        int stiff_entries(
            const cm_ctmc_panel *panel, const double *rates, int64_t levels, double *workspace,
            double *entries, double *gradient) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_ctmc_kernels *ctmc


cdef inline const cm_ctmc_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).ctmc


cdef inline double *allocate(int64_t doubles) except NULL:
    cdef double *workspace = <double *>PyMem_Malloc(doubles * sizeof(double))
    check_status(CM_OK if workspace else CM_NO_MEMORY)
    return workspace


cdef inline bint normalize(
    const double *weights, Py_ssize_t n, double tolerance, double *out
) noexcept nogil:
    """Whether the weights were probabilities that sum to 1 within the tolerance."""
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += weights[i] if weights[i] >= 0 else INFINITY
    for i in range(n):
        out[i] = weights[i] / total
    return fabs(total - 1) <= tolerance


cdef inline int require_bounds(
    const int64_t[::1] bounds, int64_t groups, int64_t total
) except -1:
    cdef Py_ssize_t g
    require(bounds.shape[0] == groups + 1 and bounds[0] == 0 and bounds[groups] == total)
    for g in range(groups):
        require(bounds[g] <= bounds[g + 1])
    return 0


cdef inline int require_below(const int64_t[::1] values, int64_t limit) except -1:
    cdef Py_ssize_t i
    for i in range(values.shape[0]):
        require(0 <= values[i] < limit)
    return 0
