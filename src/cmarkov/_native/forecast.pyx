# cython: binding=False
"""The loops of a forecast. cmarkov.base.forecast checks the model."""

from cpython.exc cimport PyErr_CheckSignals

from cmarkov._native.held cimport memory_of
from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport check_status, require
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef extern from "forecast.h" nogil:
    ctypedef struct cm_spaced_rows:
        double *values
        Py_ssize_t stride
    ctypedef struct cm_forecast_kernels:
        int propagate(Py_ssize_t, const double *, const double *, Py_ssize_t, cm_spaced_rows,
                      Py_ssize_t, cm_spaced_rows) nogil
        int mix(Py_ssize_t, Py_ssize_t, Py_ssize_t, const double *, const double *, const double *,
                double *, double *) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_forecast_kernels *forecast

cdef object empty = np.empty


cdef inline const cm_forecast_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).forecast


cdef inline Py_ssize_t rows_between_polls(Py_ssize_t n, Py_ssize_t width) noexcept:
    """Enough rows of n by width operations to pay for packing the matrix."""
    return max(100_000_000 // ((n + 16) * (width + 16)), 32)


cdef tuple leading_axes(Doubles held):
    cdef int axis
    cdef tuple axes = ()
    for axis in range(held.view.ndim - 1):
        axes += (held.view.shape[axis],)
    return axes


def propagate(startprob, transmat, latest, Py_ssize_t steps):
    """The (..., steps, K) distributions after ``latest``, which is (..., K).

    After a row of zeros, which has seen nothing, comes ``startprob``. Every row is normalised.
    """
    cdef Doubles start = doubles(startprob), given = doubles(latest)
    cdef Py_ssize_t n = start.size
    require(n > 0 and given.width == n)
    states = empty(leading_axes(given) + (steps, n))
    cdef Doubles moves = doubles(transmat, n * n)
    cdef Py_ssize_t first = 0, step, rows, count = given.size // n, most = rows_between_polls(n, n)
    cdef double *out = <double *>memory_of(states, count * steps * n, 8)
    cdef cm_spaced_rows previous, following
    cdef int status
    while first < count and steps:
        rows, step = min(count - first, max(most // steps, 32)), 0
        previous = cm_spaced_rows(given.values + first * n, n)
        while step < steps:
            following = cm_spaced_rows(out + (first * steps + step) * n, steps * n)
            if step:
                previous = cm_spaced_rows(following.values - n, following.stride)
            with nogil:
                status = kernels().propagate(
                    n, start.values, moves.values, rows, previous,
                    min(steps - step, most // rows), following,
                )
            check_status(status)
            PyErr_CheckSignals()
            step += most // rows
        first += rows
    return states


def mix(weights, means, variances):
    """The means and variances of (..., K) mixtures, with no difference of large squares."""
    cdef Doubles shares = doubles(weights), centers = doubles(means)
    cdef Doubles spreads = doubles(variances, centers.size)
    cdef Py_ssize_t t = 0, n = shares.width, width = centers.width
    cdef int status
    require(n > 0 and centers.size == n * width)
    shape = leading_axes(shares) + (width,)
    result = empty(shape), empty(shape)
    cdef Py_ssize_t count = shares.size // n, most = rows_between_polls(n, width)
    cdef double *first = <double *>memory_of(result[0], count * width, 8)
    cdef double *second = <double *>memory_of(result[1], count * width, 8)
    while t < count:
        with nogil:
            status = kernels().mix(
                min(count - t, most), n, width, shares.values + t * n, centers.values,
                spreads.values, first + t * width, second + t * width,
            )
        check_status(status)
        PyErr_CheckSignals()
        t += most
    return result
