"""Steps on parameter-sized arrays, where NumPy's cost per call would exceed a short E-step's."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, exp, lgamma, log
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libc.string cimport memset

from cmarkov._native.hmm_api cimport (
    CM_BACKWARD, CM_EXPECT, CM_FILTER, CM_FLOAT64, CM_FORWARD, CM_GIVEN, cm_hmm_kernels, cm_kernels,
    cm_problem, cm_results, cm_task,
)
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty,  as_contiguous = np.ascontiguousarray
cdef object float64 = np.dtype(np.float64)


cdef class Doubles:
    """An array's values, in C order. This takes a fraction of the time of a typed memoryview."""

    def __dealloc__(self):
        if self.values != NULL:
            PyBuffer_Release(&self.view)


cdef Doubles doubles(array, Py_ssize_t expected=-1):
    cdef Doubles held = Doubles.__new__(Doubles)
    array = as_contiguous(array, float64)
    PyObject_GetBuffer(array, &held.view, PyBUF_C_CONTIGUOUS)
    held.values, held.size = <double *>held.view.buf, held.view.len // sizeof(double)
    held.width = held.view.shape[held.view.ndim - 1]  # there is at least one axis
    if expected >= 0 and held.size != expected:
        raise ValueError(f"expected {expected} values, not shape {array.shape}")
    return held


def all_finite_above(array, double bound, bint or_equal=False):
    """Whether every value is finite and above the bound."""
    cdef Doubles held = doubles(array)
    cdef Py_ssize_t i
    cdef double value
    for i in range(held.size):
        value = held.values[i]
        if not (value < INFINITY and (value > bound or (or_equal and value == bound))):
            return False
    return True


def normalized_rows(weights, fallback, bint keep_zeros, double least):
    """Weights over their sum along the last axis; the fallback where that is at most ``least``.

    With ``keep_zeros``, a weight counts only where the fallback is not zero.
    """
    result = empty(fallback.shape)
    cdef Doubles out = doubles(result)
    cdef Doubles new = doubles(weights, out.size), old = doubles(fallback, out.size)
    cdef Py_ssize_t width = out.width, first = 0, i
    cdef double weight
    while first < out.size:
        for i in range(first, first + width):
            out.values[i] = 0 if keep_zeros and old.values[i] == 0 else new.values[i]
        weight = total(out.values + first, width)
        for i in range(first, first + width):
            out.values[i] = out.values[i] / weight if weight > least else old.values[i]
        first += width
    return result


def is_off_center(weights, first, squares, least_variances, double least_weight):
    """Whether any mean explains all but a millionth of its sum of squares, and more than noise.

    The first three are (C, D); ``least_variances`` is one number or D.
    """
    cdef Doubles n = doubles(weights), floor = doubles(least_variances)
    cdef Doubles sums = doubles(first, n.size), second = doubles(squares, n.size)
    cdef Py_ssize_t i
    cdef double explained, noise
    if floor.size == 0:
        raise ValueError("least_variances is empty")
    for i in range(n.size):
        explained = sums.values[i] * (sums.values[i] / max(n.values[i], least_weight))
        noise = 1e-3 * n.values[i] * floor.values[i % floor.size]
        if explained > (1 - 1e-6) * second.values[i] + noise:
            return True
    return False


cdef double digamma(double x) noexcept:
    """For positive x: the recurrence up to 12, then the asymptotic series."""
    cdef double numerator = 0, denominator = 1, r
    if not x > 0:
        return -INFINITY
    while x < 12:
        numerator = numerator * x + denominator  # adds 1 / x without dividing
        denominator *= x
        x += 1
    r = 1 / (x * x)
    r *= 1 / 12.0 - r * (
        1 / 120.0 - r * (1 / 252.0 - r * (1 / 240.0 - r * (1 / 132.0 - r * 691 / 32760.0)))
    )
    return log(x) - 0.5 / x - r - numerator / denominator


cdef double total(const double *values, Py_ssize_t n) noexcept:
    cdef double result = 0
    cdef Py_ssize_t i
    for i in range(n):
        result += values[i]
    return result


def expected_log(concentration):
    """E[log p] under a Dirichlet distribution on each row."""
    result = empty(concentration.shape)
    cdef Doubles out = doubles(result), given = doubles(concentration)
    cdef Py_ssize_t width = out.width, first = 0, i
    cdef double of_total
    while first < out.size:
        of_total = digamma(total(given.values + first, width))
        for i in range(first, first + width):
            out.values[i] = digamma(given.values[i]) - of_total
        first += width
    return result


cdef inline double gamma_divergence(double q, double p, double log_gamma_p) noexcept:
    return log_gamma_p - lgamma(q) + (q - p) * digamma(q)


def kl_dirichlet(q, p):
    """Between Dirichlet distributions with these concentrations, summed over rows."""
    cdef Doubles ours = doubles(q), theirs = doubles(p, ours.size)
    cdef Py_ssize_t width = ours.width, first = 0, i
    cdef double result = 0, prior = 1, log_gamma = 0, prior_sum
    while first < ours.size:
        for i in range(first, first + width):
            if theirs.values[i] != prior:  # most priors repeat one value
                prior = theirs.values[i]
                log_gamma = lgamma(prior)
            result += gamma_divergence(ours.values[i], prior, log_gamma)
        prior_sum = total(theirs.values + first, width)
        result -= gamma_divergence(total(ours.values + first, width), prior_sum, lgamma(prior_sum))
        first += width
    return result


def inverse_factors(matrices):
    """The inverse Cholesky factors of (..., D, D) matrices; None unless all are definite."""
    result = empty(matrices.shape)
    cdef Doubles given = doubles(matrices), out = doubles(result)
    cdef Py_ssize_t n = out.width
    if out.view.ndim < 2 or out.view.shape[out.view.ndim - 2] != n:
        raise ValueError("the matrices must be square")
    if out.size == 0:
        return result
    cdef Doubles work = doubles(empty(2 * (n + 8) * (n + 8)))
    cdef bint definite
    with nogil:
        definite = (<const cm_kernels *>_kernel_tables()).hmm.inverse_factors(
            given.values, out.size // (n * n), n, work.values, out.values
        )
    return result if definite else None


cdef bint run(cm_problem *problem, cm_task task, cm_results *results, double *rows) noexcept:
    cdef const cm_hmm_kernels *kernels = (<const cm_kernels *>_kernel_tables()).hmm
    problem.task, results.rows = task, rows
    cdef void *workspace = malloc(kernels.workspace_size(problem))
    cdef bint done = workspace != NULL and kernels.run(problem, workspace, results) == 0
    free(workspace)
    return done


def short_lattices(startprob, transmat, endprob, log_emissions, bint filtered):
    """Three passes of the engine over one short sequence, without its set-up for each.

    Returns the log-likelihood, the posteriors, the transition counts, log beta, and either log
    alpha and None, or the filtered probabilities and the running log-likelihood. If anything is
    amiss it returns None, and the engine will say what.
    """
    cdef Py_ssize_t n_rows, n
    n_rows, n = shape = log_emissions.shape
    if not n_rows or not n or startprob.shape != (n,) or transmat.shape != (n, n):
        return None
    posteriors, forward, backward, counts = empty(shape), empty(shape), empty(shape), empty((n, n))
    running = empty(n_rows) if filtered else None
    cdef Doubles start = doubles(startprob), moves = doubles(transmat)
    cdef Doubles logs = doubles(log_emissions)
    cdef Doubles end = None if endprob is None else doubles(endprob, n)
    cdef cm_problem problem
    cdef cm_results results
    cdef int64_t[2] bounds = [0, n_rows]
    cdef double log_prob, other_log_prob
    memset(&problem, 0, sizeof(problem))
    memset(&results, 0, sizeof(results))
    problem.data.base, problem.data.type = <const char *>logs.values, CM_FLOAT64
    problem.data.rows, problem.data.columns = n_rows, n
    problem.data.row_stride, problem.data.column_stride = n * sizeof(double), sizeof(double)
    problem.density.family, problem.density.n_mix, problem.density.width = CM_GIVEN, 1, n
    problem.chain.n_states, problem.chain.start = n, start.values
    problem.chain.transitions = moves.values
    if end is not None:
        problem.chain.end = end.values
    problem.n_sequences, problem.bounds, problem.beam = 1, bounds, INFINITY
    results.log_prob, results.transition_counts = &log_prob, doubles(counts).values
    if not run(&problem, CM_EXPECT, &results, doubles(posteriors).values):
        return None
    results.log_prob, results.transition_counts = &other_log_prob, NULL
    if not run(&problem, CM_BACKWARD, &results, doubles(backward).values):
        return None
    if filtered:
        results.running = doubles(running).values
    if not run(&problem, CM_FILTER if filtered else CM_FORWARD, &results, doubles(forward).values):
        return None
    return log_prob, posteriors, counts, backward, forward, running


def scale_lattices(log_emissions, log_beta, running):
    """The densities, and the backward lattice that goes with a filtered forward one.

    Each of its rows is divided by the probability of itself and all later rows, given the rest.
    """
    lattice, backward = empty(log_beta.shape), empty(log_beta.shape)
    cdef Doubles densities = doubles(lattice), out = doubles(backward)
    cdef Doubles logs = doubles(log_emissions, out.size), beta = doubles(log_beta)
    cdef Doubles so_far = doubles(running, len(log_beta))
    cdef Py_ssize_t row, i
    cdef double shift
    for row in range(so_far.size):
        shift = (so_far.values[row - 1] if row else 0) - so_far.values[so_far.size - 1]
        for i in range(row * out.width, (row + 1) * out.width):
            densities.values[i], out.values[i] = exp(logs.values[i]), exp(beta.values[i] + shift)
    return lattice, backward


cdef double sum_of_squares(const double *values, Py_ssize_t n) noexcept:
    cdef double mean = 0, squares = 0, deviation
    cdef Py_ssize_t i
    for i in range(n):
        mean += values[i] - values[0]
    mean /= n
    for i in range(n):
        deviation = (values[i] - values[0]) - mean
        squares += deviation * deviation
    return squares


def measure_columns(columns, Py_ssize_t n_groups, Py_ssize_t run_length):
    """Describe each row of ascending values, which NaN may follow.

    Returns four rows: the extent; the variance; the pooled variance of the groups left by cutting
    at the widest gaps; and the least extent of ``run_length`` distinct values.
    """
    result = empty((4, len(columns)))
    cdef Doubles given = doubles(columns), out = doubles(result)
    cdef Doubles work = doubles(empty(given.width + n_groups + 1))
    cdef Py_ssize_t column, n, i, k, n_cuts, n_distinct, first, width = out.width
    cdef double *values
    cdef double *distinct = work.values
    cdef double *widest = work.values + given.width
    cdef double gap, within, finest
    for column in range(width):
        values, n = given.values + column * given.width, given.width
        while n and values[n - 1] != values[n - 1]:
            n -= 1
        if not n:
            for i in range(4):
                out.values[i * width + column] = INFINITY if i == 3 else 0
            continue
        n_cuts, n_distinct, distinct[0] = min(n_groups, n // 3) - 1, 1, values[0]
        for k in range(n_cuts):
            widest[k] = 0
        for i in range(1, n):
            gap, distinct[n_distinct] = values[i] - values[i - 1], values[i]
            n_distinct += gap > 0
            if n_cuts > 0 and gap > widest[n_cuts - 1]:
                k = n_cuts - 1
                while k and widest[k - 1] < gap:
                    widest[k] = widest[k - 1]
                    k -= 1
                widest[k] = gap
        finest, within, first, k = INFINITY, 0, 0, 0
        for i in range(run_length - 1, n_distinct):
            finest = min(finest, distinct[i] - distinct[i - run_length + 1])
        if n_cuts > 0:
            gap = widest[n_cuts - 1]
            for i in range(n_cuts):  # the cuts that are left for gaps which tie with the last
                k += widest[i] == gap
            for i in range(1, n):
                if values[i] - values[i - 1] > gap or (k and values[i] - values[i - 1] == gap):
                    k -= values[i] - values[i - 1] == gap
                    within += sum_of_squares(values + first, i - first)
                    first = i
            within += sum_of_squares(values + first, n - first)
        out.values[column] = values[n - 1] - values[0]
        out.values[width + column] = sum_of_squares(values, n) / n
        out.values[2 * width + column] = within / n
        out.values[3 * width + column] = finest
    return result
