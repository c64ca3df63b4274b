# cython: binding=False
"""Steps on parameter-sized arrays, where NumPy's cost per call would exceed a short E-step's."""

from cpython.buffer cimport (
    PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer,
)
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, log, nextafter
from libc.stdlib cimport free, malloc

from cmarkov._native cimport hmm_api
from cmarkov._native.estimates_api cimport cm_estimates_kernels, cm_kernels
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty, as_contiguous = np.ascontiguousarray
cdef object ndarray = np.ndarray, float64 = np.dtype(np.float64)

# A weight below this is no evidence at all.
NO_EVIDENCE = no_evidence = 1e-100


cdef class Doubles:
    """An array's values, in C order. This takes a fraction of the time of a typed memoryview."""

    def __dealloc__(self):
        if self.values != NULL:
            PyBuffer_Release(&self.view)


cdef Doubles hold(array):
    cdef Doubles held = Doubles.__new__(Doubles)
    PyObject_GetBuffer(array, &held.view, PyBUF_STRIDES)
    held.values, held.size = <double *>held.view.buf, held.view.len // sizeof(double)
    held.width = held.view.shape[held.view.ndim - 1] if held.view.ndim else 1
    return held


cdef Doubles in_place(array):
    """None unless this is a plain, aligned, C-contiguous float64 array."""
    dtype = array.dtype if type(array) is ndarray else None
    # An unpickled array has a dtype object of its own.
    if dtype is not float64 and (dtype is None or dtype != float64):
        return None
    cdef Doubles held = hold(array)
    cdef bint aligned = <size_t>held.values % sizeof(double) == 0
    return held if aligned and PyBuffer_IsContiguous(&held.view, c"C") else None


cdef Doubles doubles(array, Py_ssize_t expected=-1):
    cdef Doubles held = in_place(array)
    if held is None or not held.view.ndim:
        array = as_contiguous(array, float64)  # which has at least one axis
        held = hold(array)
        if <size_t>held.values % sizeof(double):
            held = hold(array.copy())
    if expected >= 0 and held.size != expected:
        raise ValueError(f"expected {expected} values, not shape {np.shape(array)}")
    return held


cdef const cm_estimates_kernels *kernels() noexcept:
    return (<const cm_kernels *>_kernel_tables()).estimates


cdef inline Py_ssize_t count_rows(Doubles held) noexcept:
    return held.size // held.width if held.size else 0


cdef bint is_above(Doubles held, double bound, bint or_equal) noexcept:
    bound = bound if or_equal else nextafter(bound, INFINITY)
    return kernels().all_within(held.values, held.size, bound, DBL_MAX)


def all_finite_above(array, double bound, bint or_equal=False):
    """Whether every value is finite and above the bound."""
    return is_above(doubles(array), bound, or_equal)


def are_doubles_above(values, double bound, bint or_equal):
    """The same, and whether the kernels can read the values as they are."""
    cdef Doubles held = in_place(values)
    return held is not None and is_above(held, bound, or_equal)


def largest_count(array):
    """The largest value other than NaN, or -1; NaN unless all those are whole and not negative."""
    cdef Doubles held = doubles(array)
    return kernels().largest_count(held.values, held.size)


def normalized_rows(weights, fallback, bint keep_zeros):
    """Weights over their sum along the last axis; the fallback where there is no evidence.

    With ``keep_zeros``, a weight counts only where the fallback is not zero.
    """
    result = empty(fallback.shape)
    cdef Doubles out = doubles(result)
    cdef Doubles new = doubles(weights, out.size), old = doubles(fallback, out.size)
    kernels().normalize_rows(
        new.values, old.values, count_rows(out), out.width, keep_zeros, no_evidence, out.values
    )
    return result


cdef double total(const double *values, Py_ssize_t n) noexcept:
    cdef double a = 0, b = 0, c = 0, d = 0  # four sums hide the latency of addition
    while n >= 4:
        a, b, c, d = a + values[0], b + values[1], c + values[2], d + values[3]
        values, n = values + 4, n - 4
    while n:
        a, values, n = a + values[0], values + 1, n - 1
    return (a + b) + (c + d)


def sum_of(array):
    cdef Doubles held = doubles(array)
    return total(held.values, held.size)


def flat_logs(array):
    """The C library's logarithms, as compiled EM takes them. NumPy's can differ in the last bit."""
    cdef Doubles given = doubles(array)
    result = empty(given.size)
    cdef Doubles out = doubles(result)
    cdef Py_ssize_t i
    for i in range(given.size):
        out.values[i] = log(given.values[i])
    return result


def with_traces(counts, probabilities, double share):
    """The counts plus a share of their row's sum wherever the probability is positive."""
    result = empty(counts.shape)
    cdef Doubles given = doubles(counts), allowed = doubles(probabilities, given.size)
    cdef double *out = doubles(result).values
    cdef Py_ssize_t row, i
    cdef double trace
    for row in range(count_rows(given)):
        trace = share * total(given.values + row * given.width, given.width)
        for i in range(row * given.width, (row + 1) * given.width):
            out[i] = given.values[i] + (trace if allowed.values[i] > 0 else 0.0)
    return result


def totals_by_state(Py_ssize_t n_states, tuple arrays):
    """A column for each array: the sums of its ``n_states`` equal parts, or zeros for None."""
    result = empty((n_states, len(arrays)))
    cdef Doubles out = doubles(result), held
    cdef Py_ssize_t column, state, size
    for column in range(out.width if n_states else 0):
        held = out if arrays[column] is None else doubles(arrays[column])
        size = 0 if held is out else held.size // n_states
        for state in range(n_states):
            out.values[state * out.width + column] = total(held.values + state * size, size)
    return result


def outline(array):
    """Enough of a dense parameter with zeros to notice that it was changed; None of any other.

    For each state, that is the largest value and the number of those that are not zero.
    """
    cdef Doubles held = doubles(array) if isinstance(array, ndarray) else None
    if held is None or is_above(held, 0, False):
        return None
    result = empty((len(array), 2))
    cdef Doubles out = doubles(result)
    cdef Py_ssize_t n = out.size // 2, width = held.size // n if n else 0, row
    for row in range(n):
        kernels().outline_row(held.values + row * width, width, out.values + 2 * row)
    return result


cdef double *room_to_factor(Py_ssize_t width) except NULL:
    cdef double *work = <double *>malloc((width + 16) * (width + 16) * sizeof(double))
    if work == NULL:
        raise MemoryError
    return work


cdef int whiten(const double *spread, Py_ssize_t count, Py_ssize_t width, bint matrices,
                double *out) except -1:
    """Inverse roots of positive variances, or factors of matrices. Returns a cm_definiteness."""
    if not matrices:
        kernels().inverse_roots(spread, count * width, out)
        return hmm_api.CM_DEFINITE
    cdef double *work = room_to_factor(width)
    cdef int found
    with nogil:
        found = (<const hmm_api.cm_kernels *>_kernel_tables()).hmm.factor_covariances(
            spread, count, width, work, out
        )
    free(work)
    return found


def inverse_roots(variances):
    """One over the square root of each of these finite, positive numbers."""
    result = empty(variances.shape)
    cdef Doubles given = doubles(variances)
    whiten(given.values, given.size, 1, False, doubles(result).values)
    return result


cdef Py_ssize_t count_squares(Doubles held) except -1:
    if held.view.ndim < 2 or held.view.shape[held.view.ndim - 2] != held.width:
        raise ValueError("the matrices must be square")
    return count_rows(held) // held.width if held.size else 0


def covariance_factors(matrices):
    """The engine's factors of (..., D, D) matrices; None unless all are definite."""
    result = empty(matrices.shape)
    cdef Doubles given = doubles(matrices), out = doubles(result)
    found = whiten(given.values, count_squares(given), out.width, True, out.values)
    return result if found else None


def inverse_cholesky(factors):
    """The lower triangular matrices that whiten, from `covariance_factors`."""
    result = empty(factors.shape)
    cdef Doubles given = doubles(factors), out = doubles(result)
    cdef Py_ssize_t count = count_squares(given)
    cdef double *work = room_to_factor(out.width)
    with nogil:
        (<const hmm_api.cm_kernels *>_kernel_tables()).hmm.invert_factors(
            given.values, count, out.width, work, out.values
        )
    free(work)
    return result
