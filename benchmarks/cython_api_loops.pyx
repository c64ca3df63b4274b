# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Each task through cmarkov.capi, and as the textbook loop that a Cython user would write."""

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

from cmarkov cimport capi

import numpy as np


cdef class Loops:
    """Every method repeats its task and returns the log probability. Both sides reuse memory."""

    cdef int64_t n, steps
    cdef double[::1] start, scales, row
    cdef double[:, ::1] transmat, log_into, log_emissions, emissions
    cdef unsigned char[::1] workspace
    cdef int[:, ::1] pointers
    cdef readonly double[:, ::1] rows
    cdef readonly int64_t[::1] states

    def __init__(self, start, transmat, log_emissions):
        self.steps, self.n = shape = log_emissions.shape
        self.start, self.transmat, self.log_emissions = start, transmat, log_emissions
        self.log_into = np.log(transmat.T.copy())
        self.rows, self.emissions = np.zeros(shape), np.zeros(shape)
        self.scales, self.row = np.zeros(self.steps), np.zeros(3 * self.n)
        self.states, self.pointers = np.zeros(self.steps, np.int64), np.zeros(shape, np.intc)
        size = max(capi.hmm_workspace_size(self.n, self.steps), capi.stream_workspace_size(self.n))
        self.workspace = np.zeros(size, np.uint8)

    def score(self, int repeats):
        cdef double log_prob = 0
        for _ in range(repeats):
            capi.forward(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0], &self.log_emissions[0, 0],
                &self.workspace[0], self.workspace.shape[0], &log_prob, NULL,
            )
        return log_prob

    def posteriors(self, int repeats):
        cdef double log_prob = 0
        for _ in range(repeats):
            capi.posteriors(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0], &self.log_emissions[0, 0],
                &self.workspace[0], self.workspace.shape[0], &log_prob, &self.rows[0, 0], NULL,
            )
        return log_prob

    def viterbi(self, int repeats):
        cdef double log_prob = 0
        for _ in range(repeats):
            capi.viterbi(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0], &self.log_emissions[0, 0],
                &self.workspace[0], self.workspace.shape[0], &log_prob, &self.states[0],
            )
        return log_prob

    def stream(self, int repeats):
        cdef double log_prob = 0, step
        cdef int64_t t
        cdef void *memory = &self.workspace[0]
        cdef double *logs = &self.row[0]
        capi.stream_prepare(
            self.n, &self.start[0], &self.transmat[0, 0], memory, self.workspace.shape[0]
        )
        for _ in range(repeats):
            log_prob = 0
            for t in range(self.steps):
                capi.stream_step(
                    memory, &self.log_emissions[t, 0], logs if t else NULL, &step, logs, NULL
                )
                log_prob += step
        return log_prob

    cdef double scaled_forward(self, bint keep_rows) noexcept:
        cdef int64_t n = self.n, t, i, j, at = 0
        cdef double log_prob = 0, top, total, weight
        cdef double *ahead = &self.row[0]
        for t in range(self.steps):
            top, total = -INFINITY, 0
            for j in range(n):
                top = max(top, self.log_emissions[t, j])
                ahead[j] = 0 if t else self.start[j]
            for i in range(n if t else 0):
                weight = self.rows[at, i]
                for j in range(n):
                    ahead[j] += weight * self.transmat[i, j]
            at = t if keep_rows else 0
            for j in range(n):
                self.emissions[at, j] = exp(self.log_emissions[t, j] - top)
                ahead[j] *= self.emissions[at, j]
                total += ahead[j]
            for j in range(n):
                self.rows[at, j] = ahead[j] / total
            self.scales[at] = total
            log_prob += log(total) + top
        return log_prob

    def plain_score(self, int repeats):
        cdef double log_prob = 0
        for _ in range(repeats):
            log_prob = self.scaled_forward(False)
        return log_prob

    def plain_posteriors(self, int repeats):
        cdef int64_t n = self.n, t, i, j
        cdef double log_prob = 0, total
        cdef double *beta = &self.row[n]
        cdef double *weighted = &self.row[2 * n]
        for _ in range(repeats):
            log_prob = self.scaled_forward(True)
            for j in range(n):
                beta[j] = 1
            for t in range(self.steps - 1, 0, -1):
                for j in range(n):
                    weighted[j] = beta[j] * self.emissions[t, j] / self.scales[t]
                for i in range(n):
                    total = 0
                    for j in range(n):
                        total += self.transmat[i, j] * weighted[j]
                    beta[i] = total
                    self.rows[t - 1, i] *= total
        return log_prob

    def plain_viterbi(self, int repeats):
        cdef int64_t n = self.n, t, i, j, best = 0
        cdef double top, score
        cdef double *scores = &self.row[0]
        cdef double *earlier = &self.row[n]
        for _ in range(repeats):
            for j in range(n):
                scores[j] = log(self.start[j]) + self.log_emissions[0, j]
            for t in range(1, self.steps):
                scores, earlier = earlier, scores
                for j in range(n):
                    top = -INFINITY
                    for i in range(n):
                        score = earlier[i] + self.log_into[j, i]
                        best = i if score > top else best
                        top = max(top, score)
                    scores[j], self.pointers[t, j] = top + self.log_emissions[t, j], best
            for j in range(n):
                best = j if scores[j] > scores[best] else best
            self.states[self.steps - 1] = best
            for t in range(self.steps - 1, 0, -1):
                self.states[t - 1] = self.pointers[t, self.states[t]]
        return scores[best]
