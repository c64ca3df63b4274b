# cython: language_level=3, boundscheck=False, wraparound=False, cdivision=True
"""Each task through cmarkov.capi, and as the textbook loop that a Cython user would write."""

from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

from cmarkov cimport capi

import numpy as np


cdef class Loops:
    """Each method does its task on every sequence, and returns the total log probability.

    The sequences are of equal length. Both sides reuse memory.
    """

    cdef int64_t n, steps, count
    cdef double[::1] start, scales, row, log_probs
    cdef double[:, ::1] transmat, log_into, emissions
    cdef double[:, :, ::1] log_emissions
    cdef unsigned char[::1] workspace
    cdef int64_t[::1] offsets
    cdef int[:, ::1] pointers
    cdef readonly double[:, :, ::1] rows
    cdef readonly int64_t[:, ::1] states

    def __init__(self, start, transmat, log_emissions):
        self.count, self.steps, self.n = shape = log_emissions.shape
        self.start, self.transmat, self.log_emissions = start, transmat, log_emissions
        self.log_into = np.log(np.vstack([transmat.T, start])).copy()
        self.rows, self.emissions = np.zeros(shape), np.zeros(shape[1:])
        self.scales, self.row = np.zeros(self.steps), np.zeros(3 * self.n)
        self.states, self.pointers = np.zeros(shape[:2], np.int64), np.zeros(shape[1:], np.intc)
        self.offsets, self.log_probs = np.arange(self.count + 1) * self.steps, np.zeros(self.count)
        size = max(
            capi.hmm_workspace_size(self.n, self.steps),
            capi.batch_workspace_size(self.n, self.count, &self.offsets[0]),
            capi.stream_workspace_size(self.n),
        )
        self.workspace = np.zeros(size, np.uint8)

    cdef double total(self) noexcept:
        cdef double total = 0
        cdef int64_t s
        for s in range(self.count):
            total += self.log_probs[s]
        return total

    def score(self):
        cdef int64_t s
        for s in range(self.count):
            capi.forward(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0],
                &self.log_emissions[s, 0, 0], &self.workspace[0], self.workspace.shape[0],
                &self.log_probs[s], NULL,
            )
        return self.total()

    def posteriors(self):
        cdef int64_t s
        for s in range(self.count):
            capi.posteriors(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0],
                &self.log_emissions[s, 0, 0], &self.workspace[0], self.workspace.shape[0],
                &self.log_probs[s], &self.rows[s, 0, 0], NULL,
            )
        return self.total()

    def viterbi(self):
        cdef int64_t s
        for s in range(self.count):
            capi.viterbi(
                self.n, self.steps, &self.start[0], &self.transmat[0, 0],
                &self.log_emissions[s, 0, 0], &self.workspace[0], self.workspace.shape[0],
                &self.log_probs[s], &self.states[s, 0],
            )
        return self.total()

    def batch_score(self):
        capi.batch_forward(
            self.n, self.count, &self.offsets[0], &self.start[0], &self.transmat[0, 0],
            &self.log_emissions[0, 0, 0], &self.workspace[0], self.workspace.shape[0],
            &self.log_probs[0], NULL,
        )
        return self.total()

    def batch_posteriors(self):
        capi.batch_posteriors(
            self.n, self.count, &self.offsets[0], &self.start[0], &self.transmat[0, 0],
            &self.log_emissions[0, 0, 0], &self.workspace[0], self.workspace.shape[0],
            &self.log_probs[0], &self.rows[0, 0, 0], NULL,
        )
        return self.total()

    def batch_viterbi(self):
        capi.batch_viterbi(
            self.n, self.count, &self.offsets[0], &self.start[0], &self.transmat[0, 0],
            &self.log_emissions[0, 0, 0], &self.workspace[0], self.workspace.shape[0],
            &self.log_probs[0], &self.states[0, 0],
        )
        return self.total()

    cdef double stream(self, bint in_logs) noexcept:
        cdef double log_prob = 0, step
        cdef int64_t s, t
        cdef void *memory = &self.workspace[0]
        cdef double *state = &self.row[0]
        cdef const double *row
        capi.stream_prepare(
            self.n, &self.start[0], &self.transmat[0, 0], memory, self.workspace.shape[0]
        )
        for s in range(self.count):
            for t in range(self.steps):
                row = &self.log_emissions[s, t, 0]
                if in_logs:
                    capi.stream_step(memory, row, state if t else NULL, &step, state, NULL)
                else:
                    capi.stream_update(memory, row, state if t else NULL, &step, state)
                log_prob += step
        return log_prob

    def stream_step(self):
        return self.stream(True)

    def stream_update(self):
        return self.stream(False)

    cdef double scaled_forward(self, int64_t s, bint keep_rows) noexcept:
        cdef int64_t n = self.n, t, i, j
        cdef double log_prob = 0, top, total, weight
        cdef double *ahead = &self.row[0]
        cdef double *row = &self.rows[s if keep_rows else 0, 0, 0]
        cdef double *emission = &self.emissions[0, 0]
        cdef const double *logs = &self.log_emissions[s, 0, 0]
        for t in range(self.steps):
            top, total = -INFINITY, 0
            for j in range(n):
                top = max(top, logs[t * n + j])
                ahead[j] = 0 if t else self.start[j]
            for i in range(n if t else 0):
                weight = row[i]
                for j in range(n):
                    ahead[j] += weight * self.transmat[i, j]
            if keep_rows and t:
                row, emission = row + n, emission + n
            for j in range(n):
                emission[j] = exp(logs[t * n + j] - top)
                ahead[j] *= emission[j]
                total += ahead[j]
            for j in range(n):
                row[j] = ahead[j] / total
            self.scales[t if keep_rows else 0] = total
            log_prob += log(total) + top
        return log_prob

    def plain_score(self):
        cdef int64_t s
        for s in range(self.count):
            self.log_probs[s] = self.scaled_forward(s, False)
        return self.total()

    def plain_posteriors(self):
        cdef int64_t n = self.n, s, t, i, j
        cdef double total
        cdef double *beta = &self.row[n]
        cdef double *weighted = &self.row[2 * n]
        for s in range(self.count):
            self.log_probs[s] = self.scaled_forward(s, True)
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
                    self.rows[s, t - 1, i] *= total
        return self.total()

    def plain_viterbi(self):
        """The logarithms of the model, with the start as the last row, are given for free."""
        cdef int64_t n = self.n, s, t, i, j, best = 0
        cdef double top, score
        cdef double *scores = &self.row[0]
        cdef double *earlier = &self.row[n]
        cdef const double *logs
        cdef int64_t *states
        for s in range(self.count):
            logs, states = &self.log_emissions[s, 0, 0], &self.states[s, 0]
            for j in range(n):
                scores[j] = self.log_into[n, j] + logs[j]
            for t in range(1, self.steps):
                scores, earlier = earlier, scores
                for j in range(n):
                    top = -INFINITY
                    for i in range(n):
                        score = earlier[i] + self.log_into[j, i]
                        best = i if score > top else best
                        top = max(top, score)
                    scores[j], self.pointers[t, j] = top + logs[t * n + j], best
            for j in range(n):
                best = j if scores[j] > scores[best] else best
            self.log_probs[s], states[self.steps - 1] = scores[best], best
            for t in range(self.steps - 1, 0, -1):
                states[t - 1] = self.pointers[t, states[t]]
        return self.total()
