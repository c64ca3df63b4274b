# cython: binding=False
"""The lattices that a subclass's hooks receive, for a sequence too short to be worth the engine."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from cmarkov._native.hmm cimport solve
from cmarkov._native.hmm_api cimport (
    CM_BACKWARD, CM_EXPECT, CM_FILTER, CM_FLOAT64, CM_FORWARD, CM_GIVEN, cm_problem, cm_results,
    cm_task,
)
from cmarkov._native.small cimport Doubles, doubles, kernels as estimates

import numpy as np

cdef object empty = np.empty


cdef bint run(cm_problem *problem, cm_task task, cm_results *results, double *rows) noexcept:
    problem.task, results.rows = task, rows
    return solve(problem, results) == 0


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
            out.values[i] = beta.values[i] + shift
    estimates().exps(logs.values, out.size, densities.values)
    estimates().exps(out.values, out.size, out.values)
    return lattice, backward
