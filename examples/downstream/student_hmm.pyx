# cython: boundscheck=False, wraparound=False, cdivision=True, freethreading_compatible=True
"""A hidden Markov model with Student's t emissions, which shrug off outliers."""

from libc.math cimport lgamma, log, log1p, pi
from libc.stdint cimport int64_t

from cmarkov cimport capi

import numpy as np


cdef int check(int status) except -1 nogil:
    if status == capi.IMPOSSIBLE:
        raise ValueError("the data are impossible under the model")
    if status != capi.OK:
        raise ValueError("the model or the data hold an invalid value")
    return 0


cdef class StudentHMM:
    cdef const double[::1] startprob, centers
    cdef const double[:, ::1] transmat
    cdef double dof, constant
    cdef int64_t n

    def __init__(self, startprob, transmat, centers, double dof):
        self.startprob, self.transmat, self.centers, self.dof = startprob, transmat, centers, dof
        self.n = len(centers)
        # The kernels check values, but only the caller can check the sizes of arrays.
        if not self.n or len(startprob) != self.n or transmat.shape != (self.n, self.n):
            raise ValueError("startprob, transmat and centers must agree on the number of states")
        self.constant = lgamma((dof + 1) / 2) - lgamma(dof / 2) - log(dof * pi) / 2

    cdef void emit(self, double x, double *row) noexcept nogil:
        cdef int64_t k
        cdef double gap
        for k in range(self.n):
            gap = x - self.centers[k]
            row[k] = self.constant - (self.dof + 1) / 2 * log1p(gap * gap / self.dof)

    def decode(self, const double[::1] x):
        """The most probable states, and the posterior probabilities of all states."""
        cdef int64_t t, steps = len(x)
        cdef size_t size = capi.hmm_workspace_size(self.n, steps)
        cdef unsigned char[::1] workspace = np.empty(size, np.uint8)
        cdef double[:, ::1] emissions = np.empty((steps, self.n))
        cdef double[:, ::1] posteriors = np.empty((steps, self.n))
        cdef int64_t[::1] states = np.empty(steps, np.int64)
        cdef double log_prob
        with nogil:
            for t in range(steps):
                self.emit(x[t], &emissions[t, 0])
            check(capi.viterbi(
                self.n, steps, &self.startprob[0], &self.transmat[0, 0], &emissions[0, 0],
                &workspace[0], size, &log_prob, &states[0],
            ))
            check(capi.posteriors(
                self.n, steps, &self.startprob[0], &self.transmat[0, 0], &emissions[0, 0],
                &workspace[0], size, &log_prob, &posteriors[0, 0], NULL,
            ))
        return np.asarray(states), np.asarray(posteriors)

    def first_alarm(self, const double[::1] x, int64_t state, double probability):
        """The first step at which `state` is this probable given the past alone, or None."""
        cdef size_t size = capi.stream_workspace_size(self.n)
        cdef unsigned char[::1] workspace = np.empty(size, np.uint8)
        cdef double[::1] row = np.empty(self.n), logs = np.empty(self.n)
        cdef double log_prob
        cdef int64_t t
        if not 0 <= state < self.n:
            raise ValueError(f"there is no state {state}")
        check(capi.stream_prepare(
            self.n, &self.startprob[0], &self.transmat[0, 0], &workspace[0], size
        ))
        for t in range(len(x)):
            self.emit(x[t], &row[0])
            check(capi.stream_step(
                &workspace[0], &row[0], &logs[0] if t else NULL, &log_prob, &logs[0], NULL
            ))
            if logs[state] >= log(probability):
                return t
        return None
