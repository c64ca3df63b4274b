# cython: binding=False
"""Expectations and divergences under Dirichlet and normal-Wishart distributions."""

from libc.math cimport M_PI, log

from cmarkov._native.gaussian cimport HeldSums, Sharing, hold_sums, move, pool
from cmarkov._native.small cimport Doubles, doubles, kernels, total
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty


cdef Doubles row_totals(Doubles held):
    cdef Doubles totals = doubles(empty(held.size // held.width if held.size else 0))
    cdef Py_ssize_t row
    for row in range(totals.size):
        totals.values[row] = total(held.values + row * held.width, held.width)
    return totals


def expected_log(concentration):
    """E[log p] under a Dirichlet distribution on each row."""
    result = empty(concentration.shape)
    cdef Doubles out = doubles(result), given = doubles(concentration), totals = row_totals(given)
    cdef Py_ssize_t row, i
    kernels().digammas(given.values, given.size, out.values)
    kernels().digammas(totals.values, totals.size, totals.values)
    for row in range(totals.size):
        for i in range(row * out.width, (row + 1) * out.width):
            out.values[i] -= totals.values[row]
    return result


def kl_dirichlet(q, p):
    """Between Dirichlet distributions with these concentrations, summed over rows."""
    cdef Doubles ours = doubles(q), theirs = doubles(p, ours.size)
    theirs.width = ours.width
    cdef Doubles our_totals = row_totals(ours), their_totals = row_totals(theirs)
    return (
        kernels().gamma_divergence(ours.values, theirs.values, ours.size)
        - kernels().gamma_divergence(our_totals.values, their_totals.values, our_totals.size)
    )


def geometric_means(concentration):
    """exp(E[log p]) under a Dirichlet distribution on each row."""
    result = expected_log(concentration)
    cdef Doubles out = doubles(result)
    kernels().exps(out.values, out.size, out.values)
    return result


def relative_weights(logs):
    """The exponentials of a table over the largest in their column, and the logs of those."""
    weights, largest = empty(logs.shape), empty(logs.shape[1])
    cdef Doubles given = doubles(logs), out = doubles(weights), top = doubles(largest)
    cdef Py_ssize_t width = top.size, n = len(logs), row, i
    require(n and given.size == n * width)
    for row in range(n):
        for i in range(width):
            if not row or given.values[row * width + i] > top.values[i]:
                top.values[i] = given.values[row * width + i]
    for row in range(n):
        for i in range(width):
            out.values[row * width + i] = given.values[row * width + i] - top.values[i]
    kernels().exps(out.values, out.size, out.values)
    return weights, largest


cdef Doubles halves(Doubles dof, Py_ssize_t width):
    """The arguments of the multivariate gamma function: (dof - 0, 1, ...) / 2 for each."""
    cdef Doubles out = doubles(empty(dof.size * width))
    cdef Py_ssize_t c, i
    for c in range(dof.size):
        for i in range(width):
            out.values[c * width + i] = (dof.values[c] - i) / 2
    return out


def doubt(dof, beta, Py_ssize_t width):
    """What uncertainty adds to each state's log density. ``dof`` may be one for all.

    As in hmmlearn, it takes out the constant -log(2 pi) / 2 of each value.
    """
    cdef Doubles freedom = doubles(dof), rows = doubles(beta), terms = halves(freedom, width)
    cdef Py_ssize_t state, own
    require(freedom.size == 1 or freedom.size == rows.size)
    result = empty(rows.size)
    cdef double *out = doubles(result).values
    kernels().digammas(terms.values, terms.size, terms.values)
    for state in range(rows.size):
        own = state if freedom.size > 1 else 0
        out[state] = 0.5 * (
            total(terms.values + own * width, width)
            + width * (log(4 * M_PI / freedom.values[own]) - 1 / rows.values[state])
        )
    return result


cpdef double wishart_divergence(dof_q, dof_p, Py_ssize_t width, excess, log_ratio) except? -1:
    """Summed over a stack, given trace(R) - D and log det R for R = scale_q^-1 scale_p."""
    cdef Doubles q = doubles(dof_q), p = doubles(dof_p, q.size)
    cdef Doubles traces = doubles(excess, q.size), sizes = doubles(log_ratio, q.size)
    cdef Doubles ours = halves(q, width), theirs = halves(p, width)
    cdef double result = kernels().gamma_divergence(ours.values, theirs.values, ours.size)
    cdef Py_ssize_t c
    for c in range(q.size):
        result += 0.5 * (q.values[c] * traces.values[c] - p.values[c] * sizes.values[c])
    return result


def normal_wishart_divergence(q, p):
    """Between posterior and prior, each as means, beta, dof and the whitening of the scale.

    The prior has its scale too. If there is one dof, the states share the first scale.
    """
    cdef Doubles means = doubles(q[0]), beta = doubles(q[1]), dof = doubles(q[2])
    cdef Doubles targets = doubles(p[0], means.size), weight = doubles(p[1], beta.size)
    cdef Doubles ours = doubles(q[3]), theirs = doubles(p[3], ours.size)
    cdef bint matrices = ours.view.ndim == 3
    cdef Py_ssize_t n = beta.size, width = means.width, c, i, j, at
    cdef Py_ssize_t entries = width * width if matrices else width
    require(means.size == n * width and ours.size == n * entries and dof.size in (1, n))
    cdef Doubles products = doubles(q[3] @ p[4], ours.size) if matrices else None
    excess, log_ratio = empty(dof.size), empty(dof.size)
    cdef Doubles traces = doubles(excess), sizes = doubles(log_ratio)
    cdef double of_means = 0, distance, gap, trace, size, ratio
    for c in range(n):
        distance = trace = size = 0
        for i in range(width):
            at, gap = c * entries + i * (width + 1 if matrices else 1), 0
            for j in range(0 if matrices else i, i + 1):  # a whitening is lower triangular
                gap += ours.values[at - i + j] * (
                    means.values[c * width + j] - targets.values[c * width + j]
                )
                trace += ours.values[at - i + j] * products.values[at - i + j] if matrices else 0
            ratio = ours.values[at] / theirs.values[at]
            trace += 0 if matrices else ratio * ratio
            distance, size = distance + gap * gap, size + 2 * log(ratio)
        if c < dof.size:
            traces.values[c], sizes.values[c] = trace - width, size
        ratio = weight.values[c] / beta.values[c]
        distance *= dof.values[c if dof.size > 1 else 0]
        of_means += width * (ratio - 1 - log(ratio)) + weight.values[c] * distance
    return of_means / 2 + wishart_divergence(q[2], p[2], width, excess, log_ratio)


def posterior_scale(moments, means, targets, beta, prior, Py_ssize_t n_tied, bint spherical):
    """The spread of the prior, with the pooled squares of the data and of beta imaginary rows."""
    cdef HeldSums held = hold_sums(moments)
    cdef Py_ssize_t n = held.sums.n, width = held.sums.width, entries = held.sums.entries, c, i, j
    cdef Doubles new = doubles(means, n * width), aim = doubles(targets, new.size)
    cdef Doubles weight = doubles(beta, n), before = doubles(prior, n * entries)
    cdef Doubles work = doubles(empty(new.size))
    require(n_tied > 0 and n % n_tied == 0)
    result = empty(prior.shape)
    cdef double *out = doubles(result).values
    cdef double *gaps = work.values
    move(&held.sums, new.values, work.values, out)
    for c in range(n):
        for i in range(width):
            gaps[i] = new.values[c * width + i] - aim.values[c * width + i]
        for i in range(width):
            if entries == width:
                out[c * width + i] += weight.values[c] * (gaps[i] * gaps[i])
            for j in range(width if entries > width else 0):
                out[c * entries + i * width + j] += weight.values[c] * (gaps[i] * gaps[j])
    pool(out, n, entries, Sharing(n_tied, spherical))
    for i in range(n * entries):
        out[i] = before.values[i] + n_tied * out[i]
    return result


def has_gaps(occupancy, observed):
    """Whether any feature has less weight than its component, beyond rounding."""
    cdef Doubles rows = doubles(occupancy), seen = doubles(observed)
    require(seen.size == rows.size * seen.width)
    cdef Py_ssize_t c, i
    for c in range(rows.size):
        for i in range(c * seen.width, (c + 1) * seen.width):
            if rows.values[c] - seen.values[i] > 1e-12 * seen.values[i]:
                return True
    return False
