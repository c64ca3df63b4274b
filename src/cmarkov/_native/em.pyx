# cython: binding=False
"""EM on arrays that it owns and updates in place. `cmarkov.base.shortcut` sets it up.

A step that fails or is interrupted has changed no parameter.
"""

from libc.math cimport log
from libc.string cimport memcpy, memmove

from cmarkov._native.gaussian cimport (
    Sharing, Sums, Terms, fit_means, fit_spread, off_center, raise_to, ratios, terms,
)
from cmarkov._native.hmm_api cimport CM_DIAGONAL, CM_EXPECT, CM_FULL, CM_POISSON
from cmarkov._native.small cimport Doubles, doubles, in_place, kernels, no_evidence, total, whiten
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty, add_up = np.add.reduce


cdef Doubles own(array, Py_ssize_t size):
    """Of this size, unless that is -1."""
    cdef Doubles held = in_place(array)
    require(held is not None and size in (-1, held.size) and not held.view.readonly)
    return held


cdef class Rows:
    """Distributions to estimate, with pseudocounts that are None or not negative."""

    cdef Doubles current, extra, work
    cdef bint keep_zeros

    def __cinit__(self, current, extra, bint keep_zeros):
        self.current, self.keep_zeros = own(current, -1), keep_zeros
        require(self.current.size)
        self.extra = None if extra is None else doubles(extra, self.current.size)
        self.work = None if extra is None else doubles(empty(self.current.size))

    cdef double update(self, const double *counts) noexcept:
        """Returns the log prior of the values before."""
        cdef double *values = self.current.values
        cdef Py_ssize_t size = self.current.size, width = self.current.width, i
        cdef double log_prior = 0
        if self.extra is not None:
            for i in range(size):
                self.work.values[i] = counts[i] + self.extra.values[i]
                if self.extra.values[i] and (values[i] or not self.keep_zeros):
                    log_prior += self.extra.values[i] * log(max(values[i], 1e-30))
            counts = self.work.values
        kernels().normalize_rows(
            counts, values, size // width, width, self.keep_zeros, no_evidence, values
        )
        return log_prior


cdef class Gaussians:
    """The means and spread to estimate, and their prior.

    Args:
        compact: the form of the spread that the estimator keeps; None if the spread is fixed.
        floor: the least variances, and for matrices a function that applies the bound.
        scatter: added to the sums of squares, or None.
        trace: None if the scatter does not count towards the objective; `whitened_trace` if so.
    """

    cdef Doubles means, spread, whitening, compact, least, held_scatter
    cdef Doubles new_means, new_spread, work
    cdef Terms scatter
    cdef Sharing sharing
    cdef bint moves, matrices, is_whitened
    cdef object whitening_array, scatter_array, new_array, apply_floor, trace

    def __cinit__(self, density, spread, compact, bint moves, sharing, floor, scatter, trace):
        self.means = own(density.parameters, -1)
        self.matrices, self.moves, self.is_whitened = density.family == CM_FULL, moves, True
        self.spread = doubles(spread, self.means.size * (self.means.width if self.matrices else 1))
        self.whitening = own(density.whitening, self.spread.size)
        self.sharing.n_tied, self.sharing.spherical = sharing
        cdef Py_ssize_t n = len(spread), n_tied = self.sharing.n_tied
        require(n * self.means.width == self.means.size > 0 and n_tied > 0 and n % n_tied == 0)
        if compact is not None:
            self.spread = own(spread, self.spread.size)
            self.compact = own(compact, n if self.sharing.spherical else self.spread.size // n_tied)
        least, self.apply_floor = floor
        self.least = doubles(least, self.means.width)
        self.held_scatter = None if scatter is None else doubles(scatter)
        self.scatter = terms(self.held_scatter, self.spread)
        self.whitening_array, self.scatter_array, self.trace = density.whitening, scatter, trace
        self.new_array = empty(spread.shape)
        self.new_spread = doubles(self.new_array)
        self.new_means = doubles(empty(self.means.size))
        self.work = doubles(empty(self.means.size))

    cdef int prepare(self) except -1:
        cdef Py_ssize_t width = self.means.width
        if not self.is_whitened and not whiten(
            self.spread.values, self.means.size // width, width, self.matrices,
            self.whitening.values,
        ):
            raise ValueError("covars_ must be positive-definite")
        self.is_whitened = True
        return 0

    cdef Sums sums_at(self, const double *weights, const double *centers) noexcept:
        cdef Py_ssize_t size = self.means.size, n = size // self.means.width
        return Sums(
            n, self.means.width, self.spread.size // n, weights, weights + size, weights + 2 * size,
            centers,
        )

    cdef double log_prior(self) except? -1:
        if self.trace is None:
            return 0
        if self.matrices:
            return -0.5 * self.trace(self.whitening_array, self.scatter_array)
        return -0.5 * ratios(self.scatter, self.spread)

    cdef int update(self, const Sums *sums) except -1:
        cdef Doubles means = self.new_means if self.moves else self.means, spread = self.new_spread
        cdef Py_ssize_t c, entries = 1 if self.sharing.spherical else sums.entries
        if self.moves:
            fit_means(sums, NULL, NULL, self.means.values, means.values)
        if self.compact is not None:
            fit_spread(
                sums, means.values, self.scatter, Terms(NULL, 0, 0), self.scatter.values != NULL,
                self.sharing, self.spread.values, self.work.values, spread.values,
            )
            if self.matrices:
                spread = doubles(self.apply_floor(self.new_array), spread.size)
            else:
                raise_to(spread.values, sums.n, self.least, spread.values)
            memcpy(self.spread.values, spread.values, spread.size * sizeof(double))
            for c in range(self.compact.size // entries):  # which may be the spread itself
                memmove(
                    self.compact.values + c * entries,
                    spread.values + c * self.sharing.n_tied * sums.entries,
                    entries * sizeof(double),
                )
            self.is_whitened = False
        if self.moves:
            memcpy(self.means.values, means.values, means.size * sizeof(double))
        return 0


cdef class Iteration:
    """Calling it does an E-step and an M-step, and returns the objective before them.

    Args:
        task: the E-step of a dense model whose arrays are those below.
        start, transitions: `Rows`, or None if they are fixed.
        emissions: `Rows`, Poisson rates or `Gaussians`; or None.
        weights: `Rows` of a mixture, or None.

    Attributes:
        objectives: what each call returned, even if Ctrl-C came before its caller could store it.
    """

    cdef readonly list objectives
    cdef object task, n_jobs, sums
    cdef Rows start, transitions, table, weights
    cdef Gaussians gaussians
    cdef Doubles rates, log_weights
    cdef Py_ssize_t ends[6]

    def __cinit__(self, task, n_jobs, Rows start, Rows transitions, emissions, Rows weights=None):
        cdef Py_ssize_t sizes[6]
        cdef Py_ssize_t i, family = task.density.family
        sizes[:] = task.sum_sizes
        for i in range(6):
            self.ends[i] = sizes[i] + (self.ends[i - 1] if i else 0)
        self.task, self.n_jobs, self.start, self.transitions = task, n_jobs, start, transitions
        self.objectives = []
        require(start is None or start.current.size == sizes[0])
        require(transitions is None or transitions.current.size == sizes[1])
        if weights is not None:
            require(weights.current.size == sizes[2])
            self.weights, self.log_weights = weights, own(task.density.log_weights, sizes[2])
        if emissions is None:
            return
        if family == CM_POISSON:
            self.rates = own(emissions, sizes[4])
        elif family == CM_DIAGONAL or family == CM_FULL:
            self.gaussians = emissions
            require(self.gaussians.means.size == sizes[4])
            require(self.gaussians.spread.size == sizes[5])
        else:
            self.table = emissions
            require(self.table.current.size == sizes[4])

    cdef Doubles run(self, task):
        cdef Doubles sums = doubles(task.run(self.n_jobs), self.ends[5])
        if not task.possible:
            task.require_possible()
        return sums

    def __call__(self):
        if self.gaussians is not None:
            self.gaussians.prepare()
        cdef Doubles held = self.run(self.task)
        cdef const double *sums = held.values
        log_prob = self.task.log_prob
        cdef double objective = log_prob.item() if len(log_prob) == 1 else add_up(log_prob)
        cdef Py_ssize_t i
        if self.gaussians is not None:
            objective += self.gaussians.log_prior()
            self.update_gaussians(sums + self.ends[2])
        elif self.table is not None:
            objective += self.table.update(sums + self.ends[3])
        for i in range(0 if self.rates is None else self.rates.size):
            if sums[self.ends[2] + i] > no_evidence:
                self.rates.values[i] = sums[self.ends[3] + i] / sums[self.ends[2] + i]
        if self.weights is not None:
            objective += self.weights.update(sums + self.ends[1])
            for i in range(self.log_weights.size):
                self.log_weights.values[i] = log(self.weights.current.values[i])
        if self.start is not None:
            objective += self.start.update(sums)
        if self.transitions is not None:
            objective += self.transitions.update(sums + self.ends[0])
        self.sums = held
        self.objectives.append(objective)
        return objective

    cdef int update_gaussians(self, const double *weights) except -1:
        cdef Gaussians family = self.gaussians
        cdef Sums sums = family.sums_at(weights, family.means.values)
        cdef Doubles centers, again
        if off_center(&sums, Terms(family.least.values, 0, 1), family.scatter):
            # Sum the squares once more, about the means just found.
            model, task = self.task.model, self.task
            density = model.density._replace(centers=empty(model.density.parameters.shape))
            centers = doubles(density.centers)
            fit_means(&sums, NULL, NULL, family.means.values, centers.values)
            lengths = None if task.bounds is None else np.diff(task.bounds)
            task = type(task)(CM_EXPECT, model._replace(density=density), task.X, lengths)
            again = self.run(task)
            sums = family.sums_at(again.values + self.ends[2], centers.values)
        return family.update(&sums)

    def evidence(self):
        """`cmarkov.base.smoothing.evidence` of the last step; None before the first."""
        if self.sums is None:
            return None
        result = empty((self.ends[0], 4))
        cdef double *out = doubles(result).values
        cdef const double *sums = (<Doubles>self.sums).values
        cdef Py_ssize_t n = self.ends[0], state, column, width
        cdef Py_ssize_t[4] firsts = [0, self.ends[0], self.ends[1], self.ends[3]]
        cdef Py_ssize_t[4] lasts = [self.ends[0], self.ends[1], self.ends[2], self.ends[4]]
        for column in range(4):
            width = (lasts[column] - firsts[column]) // n
            width = 0 if column == 3 and self.ends[5] > self.ends[4] else width
            for state in range(n):
                out[4 * state + column] = total(sums + firsts[column] + state * width, width)
        return result
