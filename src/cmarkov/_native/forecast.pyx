"""The loops of a forecast, on which NumPy would spend its time in calls."""

from cpython.exc cimport PyErr_CheckSignals

from cmarkov._native.status cimport require

import numpy as np

cdef object zeros = np.zeros


def propagate(const double[:, ::1] transmat, double[:, :, ::1] states):
    """Fill ``states[:, 1:]``, which are zero, from ``states[:, 0]``. Every row is normalised."""
    cdef Py_ssize_t sequence, step, i, j, n = states.shape[2], steps = states.shape[1]
    cdef double total
    cdef double *row
    require(transmat.shape[0] == transmat.shape[1] == n)
    for sequence in range(states.shape[0]):
        for step in range(steps):
            row, total = &states[sequence, step, 0], 0
            for i in range(n):
                total += row[i]
            for i in range(n):
                row[i] /= total
            for i in range(n if step + 1 < steps else 0):
                for j in range(n):
                    row[n + j] += row[i] * transmat[i, j]
            if step % 4096 == 0:
                PyErr_CheckSignals()


def mix(const double[:, ::1] weights, const double[:, :] means, const double[:, :] variances):
    """The means and variances of mixtures, one a row, with no difference of large squares."""
    cdef Py_ssize_t t, k, d, n = means.shape[0], width = means.shape[1]
    cdef double mean, variance, gap
    require(weights.shape[1] == variances.shape[0] == n and variances.shape[1] == width)
    result = zeros((2, weights.shape[0], width))
    cdef double[:, :, ::1] out = result
    for t in range(weights.shape[0]):
        for d in range(width):
            mean = variance = 0
            for k in range(n):
                mean += weights[t, k] * means[k, d]
            for k in range(n):
                gap = means[k, d] - mean
                variance += weights[t, k] * (variances[k, d] + gap * gap)
            out[0, t, d], out[1, t, d] = mean, variance
        if t % 64 == 0:
            PyErr_CheckSignals()
    return result
