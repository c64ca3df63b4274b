"""Steps on parameter-sized arrays, where NumPy's cost per call would exceed a short E-step's."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.math cimport INFINITY, lgamma, log

from cmarkov._native.hmm_api cimport cm_kernels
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
    cdef double shift = 0, r
    if not x > 0:
        return -INFINITY
    while x < 12:
        shift += 1 / x
        x += 1
    r = 1 / (x * x)
    r *= 1 / 12.0 - r * (
        1 / 120.0 - r * (1 / 252.0 - r * (1 / 240.0 - r * (1 / 132.0 - r * 691 / 32760.0)))
    )
    return log(x) - 0.5 / x - r - shift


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


cdef inline double gamma_divergence(double q, double p) noexcept:
    return lgamma(p) - lgamma(q) + (q - p) * digamma(q)


def kl_dirichlet(q, p):
    """Between Dirichlet distributions with these concentrations, summed over rows."""
    cdef Doubles ours = doubles(q), theirs = doubles(p, ours.size)
    cdef Py_ssize_t width = ours.width, first = 0, i
    cdef double result = 0
    while first < ours.size:
        for i in range(first, first + width):
            result += gamma_divergence(ours.values[i], theirs.values[i])
        result -= gamma_divergence(
            total(ours.values + first, width), total(theirs.values + first, width)
        )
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
