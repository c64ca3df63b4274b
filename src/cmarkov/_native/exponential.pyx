"""exp(Q t) for dense generators."""

from cpython.mem cimport PyMem_Free
from libc.stdint cimport int64_t

from cmarkov._native.ctmc_api cimport (
    allocate, cm_ctmc_host, cm_ctmc_task, kernels, normalize, require_bounds,
)
from cmarkov._native.held cimport address
from cmarkov._native.small cimport Doubles, doubles, in_place
from cmarkov._native.status cimport CM_BAD_ARGUMENT, CM_INTERRUPTED, CM_OK, check_status, require

import numpy as np

from cmarkov._threads import map_chunks

cdef object empty = np.empty

cdef enum:
    LEAST_STATES_TO_SPREAD = 257


cdef class Host:
    """Shares the parts of each large product among threads, and keeps what interrupts them."""

    cdef cm_ctmc_host lent
    cdef cm_ctmc_task task
    cdef void *work
    cdef double[::1] workspace
    cdef object n_jobs, error

    def run_part(self, int64_t part):
        require(self.task != NULL)
        with nogil:
            self.task(self.work, part)

    cdef int check(self, int status) except -1:
        if status == CM_INTERRUPTED:
            raise self.error
        return check_status(status)


cdef int spread(void *context, cm_ctmc_task task, void *work, int64_t parts) noexcept with gil:
    cdef Host host = <Host>context
    host.task, host.work = task, work
    try:
        list(map_chunks(host.run_part, range(parts), host.n_jobs))
    except BaseException as error:
        host.error = error
    host.task = NULL
    return host.error is not None


cdef Host new_host(int64_t n, int64_t n_times, n_jobs):
    cdef Host host = Host.__new__(Host)
    host.lent.context, host.lent.spread, host.n_jobs = <void *>host, spread, n_jobs
    # NumPy asks for huge pages, which large matrices fill several times faster.
    host.workspace = empty(kernels().matrices_workspace(n, n_times))
    return host


def exponentials(
    const double[:, ::1] generator, const double[::1] times, double[:, :, ::1] matrices, n_jobs
):
    """exp(Q t) for each time."""
    cdef Py_ssize_t n = generator.shape[0], n_times = times.shape[0]
    cdef int status
    require(n == generator.shape[1] == matrices.shape[1] == matrices.shape[2] > 0)
    require(n_times == matrices.shape[0])
    cdef Host host = new_host(n, n_times, n_jobs)
    with nogil:
        status = kernels().transition_matrices(
            n, &generator[0, 0], n_times, &times[0],
            &host.lent if n >= LEAST_STATES_TO_SPREAD else NULL, &host.workspace[0],
            &matrices[0, 0, 0])
    host.check(status)


def follow(
    const double[:, ::1] generator,
    const double[::1] start,
    const double[::1] times,
    double[:, ::1] distributions,
    double[:, ::1] occupancies,
):
    """start exp(Q t) at times in any order and, unless occupancies is None, its integral."""
    cdef Py_ssize_t n = generator.shape[0], n_times = times.shape[0]
    cdef double *integrals = NULL
    cdef int status
    require(n == generator.shape[1] == start.shape[0] == distributions.shape[1] > 0)
    require(n_times == distributions.shape[0])
    if occupancies is not None:
        require(occupancies.shape[0] == n_times and occupancies.shape[1] == n)
        integrals = &occupancies[0, 0]
    cdef Host host = new_host(n, n_times, None)
    with nogil:
        status = kernels().follow_by_squaring(
            n, &generator[0, 0], &start[0], n_times, &times[0],
            &host.lent if n >= LEAST_STATES_TO_SPREAD else NULL, &host.workspace[0],
            &distributions[0, 0], integrals)
    host.check(status)


cdef int check_groups(
    const double[:, :, ::1] generators,
    const int64_t[::1] bounds,
    const double[::1] times,
    const double[:, :, ::1] per_time,
) except -1:
    cdef Py_ssize_t n = generators.shape[1]
    require(n == generators.shape[2] == per_time.shape[1] == per_time.shape[2])
    require(times.shape[0] == per_time.shape[0])
    return require_bounds(bounds, generators.shape[0], times.shape[0])


def transition_matrices(
    const double[:, :, ::1] generators,
    const int64_t[::1] bounds,
    const double[::1] times,
    double[:, :, ::1] matrices,
):
    """exp(Q t) for each time; generator g applies to times[bounds[g]:bounds[g + 1]]."""
    check_groups(generators, bounds, times, matrices)
    cdef Py_ssize_t n = generators.shape[1], g
    cdef int status = CM_OK
    cdef double *workspace = allocate(kernels().matrices_workspace(n, times.shape[0]))
    with nogil:
        for g in range(generators.shape[0]):
            status |= kernels().transition_matrices(
                n, &generators[g, 0, 0], bounds[g + 1] - bounds[g], &times[bounds[g]], NULL,
                workspace, &matrices[bounds[g], 0, 0])
    PyMem_Free(workspace)
    check_status(status)


def transition_gradient(
    const double[:, :, ::1] generators,
    const int64_t[::1] bounds,
    const double[::1] times,
    const double[:, :, ::1] weights,
    double[:, :, ::1] gradients,
):
    """The derivative of sum(weights * transition matrices) by each rate of each generator."""
    check_groups(generators, bounds, times, weights)
    cdef Py_ssize_t n = generators.shape[1], g
    require(gradients.shape[0] == generators.shape[0])
    require(gradients.shape[1] == gradients.shape[2] == n)
    cdef int status = CM_OK
    cdef double *workspace = allocate(kernels().gradient_workspace(n, times.shape[0]))
    with nogil:
        for g in range(generators.shape[0]):
            status |= kernels().transition_gradient(
                n, &generators[g, 0, 0], bounds[g + 1] - bounds[g], &times[bounds[g]],
                &weights[bounds[g], 0, 0], workspace, &gradients[g, 0, 0])
    PyMem_Free(workspace)
    check_status(status)


def transition_matrix(const double[:, ::1] generator, double time, double[:, ::1] matrix):
    """exp(Q t) for one time, at the least cost per call."""
    cdef Py_ssize_t n = generator.shape[0]
    cdef int status
    require(n == generator.shape[1] == matrix.shape[0] == matrix.shape[1])
    cdef double *workspace = allocate(kernels().matrices_workspace(n, 1))
    with nogil:
        status = kernels().transition_matrices(
            n, &generator[0, 0], 1, &time, NULL, workspace, &matrix[0, 0])
    PyMem_Free(workspace)
    check_status(status)


def log_transition_matrix(
    const double[:, ::1] generator,
    double time,
    const double[:, ::1] log_weights,
    double[:, ::1] out,
):
    """ln exp(Q t); or, given log_weights, the derivative of sum(weights * exp(Q t)) by Q."""
    cdef Py_ssize_t n = generator.shape[0]
    cdef const double *weights = NULL
    cdef int status
    require(n == generator.shape[1] == out.shape[0] == out.shape[1])
    if log_weights is not None:
        require(n == log_weights.shape[0] == log_weights.shape[1])
        weights = &log_weights[0, 0]
    cdef double *workspace = allocate(kernels().logarithm_workspace(n))
    with nogil:
        status = kernels().log_transition_matrix(
            n, &generator[0, 0], time, weights, workspace, &out[0, 0])
    PyMem_Free(workspace)
    check_status(status)


def follow_once(generator, start, double time, bint integrate, double tolerance):
    """start exp(Q t) or its integral, at the least cost; None unless the input is valid."""
    cdef Doubles rates = doubles(generator), given = in_place(start)
    cdef Py_ssize_t n = rates.width
    require(rates.size == n * n > 0)
    if given is None or given.view.ndim != 1 or given.size != n:
        return None
    result = empty(n)
    cdef double *out = <double *>address(result)
    cdef double *own = allocate(2 * n + kernels().matrices_workspace(n, 1))
    cdef int status = CM_BAD_ARGUMENT
    with nogil:
        if normalize(given.values, n, tolerance, own):
            status = kernels().follow_by_squaring(
                n, rates.values, own, 1, &time, NULL, own + 2 * n, own + n if integrate else out,
                out if integrate else NULL)
    PyMem_Free(own)
    return result if status == CM_OK else None
