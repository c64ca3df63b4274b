# cython: binding=False
"""Which symbols occur near which. Those outside the table that is passed are left out."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport log1p, pow, sqrt
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from cmarkov._native.small cimport Doubles, doubles, total
from cmarkov._native.status cimport require

import numpy as np

cdef object zeros = np.zeros, empty = np.empty, int64 = np.dtype(np.int64)

# A symbol seen less often has no frequency to compare a window with.
cdef double rare = 3

# Windows with this much signal are told apart well, and wider ones would only be fewer and mixed.
cdef double ample = 6.5

# One pass over the symbols serves this many contrasts.
cdef enum:
    GROUP = 4

ctypedef struct Group:
    double of[GROUP]


def tally(const int64_t[:] symbols, Py_ssize_t n_symbols):
    result = zeros(n_symbols)
    cdef double *counts = doubles(result).values
    cdef Py_ssize_t i
    for i in range(symbols.shape[0]):
        if <uint64_t>symbols[i] < <uint64_t>n_symbols:
            counts[symbols[i]] += 1
    return result


cdef int add_pairs(const int64_t[::1] symbols, const int64_t *ranks, uint64_t n_symbols,
                   uint64_t n_ranks, Py_ssize_t stride, double *counts) noexcept:
    """How often each rank follows each. Without ranks, a symbol is its own."""
    cdef Py_ssize_t i
    cdef uint64_t before = n_ranks, rank
    for i in range(symbols.shape[0]):
        rank = n_ranks
        if <uint64_t>symbols[i] < n_symbols:
            rank = ranks[symbols[i]] if ranks else symbols[i]
        if before < n_ranks and rank < n_ranks:
            counts[before * stride + rank] += 1
        before = rank
    return 0


def count_pairs(const int64_t[::1] symbols, Py_ssize_t n_symbols):
    """How often each symbol follows each."""
    result = zeros((n_symbols, n_symbols))
    add_pairs(symbols, NULL, n_symbols, n_symbols, n_symbols, doubles(result).values)
    return result


def surprises(const int64_t[::1] symbols, const int64_t[::1] common, Py_ssize_t n_symbols):
    """How far the common symbols depend on the one before.

    Returns the root of each one's count; the excess of each pair over chance, relative to those
    roots, beside its transpose; the sum of its squares; and what independence would give as that.
    """
    cdef Py_ssize_t n = common.shape[0], i, j
    cdef int64_t[::1] ranks = empty(n_symbols + 1, int64)
    ranks[:] = n
    for i in range(n):
        require(0 <= common[i] < n_symbols)
        ranks[common[i]] = i
    sizes, both_ways = empty(n), zeros((n, 2 * n))
    cdef Doubles work = doubles(zeros(3 * n))
    cdef double *size = doubles(sizes).values
    cdef double *pairs = doubles(both_ways).values
    cdef double *before = work.values
    cdef double *after = before + n
    cdef double *inverse = after + n
    cdef double *row
    cdef double n_pairs = 0, of_before = -1, of_after = -1, squares = 0, share
    add_pairs(symbols, &ranks[0], n_symbols, n, 2 * n, pairs)
    for i in range(n):
        for j in range(n):
            after[j] += pairs[2 * n * i + j]
        before[i] = total(pairs + 2 * n * i, n)
        n_pairs += before[i]
    n_pairs = max(n_pairs, 1)
    for i in range(n):
        size[i] = sqrt(1 + (before[i] + after[i]) / 2)
        inverse[i] = 1 / size[i]
        of_before += before[i] * inverse[i] * inverse[i]
        of_after += after[i] * inverse[i] * inverse[i]
    for i in range(n):
        share, row = before[i] / n_pairs, pairs + 2 * n * i
        for j in range(n):
            row[j] = (row[j] - share * after[j]) * (inverse[i] * inverse[j])
        squares += dot(row, row, n)
    for i in range(n):
        for j in range(n):
            pairs[2 * n * i + n + j] = pairs[2 * n * j + i]
    return sizes, both_ways, squares, of_before * of_after / n_pairs


cdef double dot(const double *a, const double *b, Py_ssize_t n) noexcept:
    cdef double[4] sums = [0, 0, 0, 0]  # which hide the latency of addition
    cdef Py_ssize_t i, j
    for i in range(n // 4):
        for j in range(4):
            sums[j] += a[4 * i + j] * b[4 * i + j]
    for i in range(n // 4 * 4, n):
        sums[0] += a[i] * b[i]
    return (sums[0] + sums[1]) + (sums[2] + sums[3])


cdef Py_ssize_t orthonormalize(double *rows, Py_ssize_t n, Py_ssize_t width) noexcept:
    """Gram-Schmidt in place. Returns how many rows are left: those that add more than rounding."""
    cdef Py_ssize_t rank = 0, i, j, d
    cdef double *row
    cdef double least = 0, share
    for i in range(n):
        least = max(least, 1e-20 * dot(rows + i * width, rows + i * width, width))
    for i in range(n):
        row = rows + i * width
        for j in range(rank):
            share = dot(row, rows + j * width, width)
            for d in range(width):
                row[d] -= share * rows[j * width + d]
        share = dot(row, row, width)
        if share > least:
            share = 1 / sqrt(share)
            for d in range(width):
                rows[rank * width + d] = row[d] * share
            rank += 1
        if rank == width:
            break
    return rank


def orthonormal(rows):
    """An orthonormal basis of the rows; of zeros, one row of them."""
    result = np.array(rows, np.float64, order="C")
    cdef Doubles out = doubles(result)
    require(out.view.ndim == 2 and out.size)
    return result[:max(orthonormalize(out.values, out.size // out.width, out.width), 1)]


def even_scores(scores, sizes):
    """Each row of scores over the sizes, with a mean square of 1 under them, and within ±3."""
    result = empty(scores.shape)
    cdef Doubles given = doubles(scores), size = doubles(sizes, given.width)
    cdef Py_ssize_t width = given.width, first = 0, d
    cdef double *out = doubles(result).values
    cdef double whole = dot(size.values, size.values, width), spread
    while first < given.size:
        spread = sqrt(dot(given.values + first, given.values + first, width) / whole) + 1e-12
        for d in range(width):
            out[first + d] = min(max(given.values[first + d] / (size.values[d] * spread), -3), 3)
        first += width
    return result


cdef class Windows:
    """At most so many runs of symbols, evenly spaced and not overlapping."""

    cdef const int64_t[::1] symbols
    cdef readonly Py_ssize_t count, width
    cdef Py_ssize_t step

    def __init__(self, const int64_t[::1] symbols, Py_ssize_t width, Py_ssize_t most):
        self.symbols = symbols
        self.resize(width, most)

    def doubled(self):
        """Windows of twice the width, if there are enough symbols for one."""
        wider = Windows(self.symbols, 2 * self.width, self.count)
        return wider if wider.count else self

    cdef int resize(self, Py_ssize_t width, Py_ssize_t most) except -1:
        require(width > 0 and most >= 0)
        self.width, self.count = width, min(self.symbols.shape[0] // width, most)
        self.step = self.symbols.shape[0] // max(self.count, 1)
        return 0

    cdef (double, double) repeats(self, const double *weights, uint64_t n_symbols,
                                  double *seen) noexcept:
        """Of the pairs within a window: the total weight of the equal ones, and the number of all.

        Symbols of weight 0 are left out. ``seen`` is zeros, before and after.
        """
        cdef Py_ssize_t row, i, n_known
        cdef const int64_t *window
        cdef double equal = 0, pairs = 0
        for row in range(self.count):
            n_known, window = 0, &self.symbols[row * self.step]
            for i in range(self.width):
                if <uint64_t>window[i] < n_symbols:
                    equal += seen[window[i]]
                    seen[window[i]] += weights[window[i]]
                    n_known += weights[window[i]] > 0
            for i in range(self.width):
                if <uint64_t>window[i] < n_symbols:
                    seen[window[i]] = 0
            pairs += 0.5 * n_known * (n_known - 1)
        return equal, pairs

    def tally(self, const int64_t[::1] labels, Py_ssize_t n_labels, Py_ssize_t n_symbols):
        """How often each symbol occurs in the windows with each label."""
        require(labels.shape[0] == self.count)
        result = zeros((n_labels, n_symbols))
        cdef double *counts = doubles(result).values
        cdef Py_ssize_t row, i
        for row in range(self.count):
            require(0 <= labels[row] < n_labels)
            for i in range(row * self.step, row * self.step + self.width):
                if <uint64_t>self.symbols[i] < <uint64_t>n_symbols:
                    counts[labels[row] * n_symbols + self.symbols[i]] += 1
        return result

    cdef void multiply(self, const Group *scores, uint64_t n_symbols, Group *sums,
                       Group *images) noexcept:
        """Sum the scores in each window, and add that to the images of its symbols, if any.

        Both tables end with an entry for the symbols that are left out.
        """
        cdef const int64_t *window
        cdef const Group *score
        cdef Group *image
        cdef Py_ssize_t row, i, j
        cdef Group found
        for row in range(self.count):
            window = &self.symbols[row * self.step]
            for j in range(GROUP):
                found.of[j] = 0
            for i in range(self.width):
                score = scores + min(<uint64_t>window[i], n_symbols)
                for j in range(GROUP):
                    found.of[j] += score.of[j]
            sums[row] = found
            for i in range(self.width if images else 0):
                image = images + min(<uint64_t>window[i], n_symbols)
                for j in range(GROUP):
                    image.of[j] += found.of[j]

    def coordinates(self, Windows judged not None, guesses, shares, Py_ssize_t n_steps):
        """Where the judged windows lie along the contrasts of symbols in which these differ most.

        Those come by power iteration from rows of guesses, without each symbol's agreement with
        itself. A contrast is held as the symbols' scores times the roots of their shares.
        """
        cdef Doubles held = doubles(np.array(guesses, np.float64, order="C"))
        cdef Doubles share = doubles(shares, held.width)
        require(held.size and self.count)
        cdef Py_ssize_t n = held.width, rank = held.size // n, first, j, row, s
        cdef Doubles own = doubles(self.tally(zeros(self.count, int64), 1, n))
        cdef Py_ssize_t most = max(self.count, judged.count)
        cdef Doubles work = doubles(zeros(2 * n + GROUP * (2 * n + 2 + most)))
        cdef double *size = work.values
        cdef double *inverse = size + n
        cdef Group *scores = <Group *>(inverse + n)
        cdef Group *images = scores + n + 1
        cdef Group *sums = images + n + 1
        cdef double *contrast
        cdef double mean
        for s in range(n):
            size[s] = sqrt(share.values[s])
            inverse[s] = 1 / size[s]
        for _ in range(n_steps):
            for first in range(0, rank, GROUP):
                memset(scores, 0, (2 * n + 2) * sizeof(Group))
                for j in range(min(GROUP, rank - first)):
                    contrast = held.values + (first + j) * n
                    mean = dot(contrast, size, n)
                    for s in range(n):
                        scores[s].of[j] = contrast[s] * inverse[s] - mean
                        images[s].of[j] = -own.values[s] * scores[s].of[j]
                self.multiply(scores, n, sums, images)
                for j in range(min(GROUP, rank - first)):
                    contrast = held.values + (first + j) * n
                    for s in range(n):
                        contrast[s] = images[s].of[j]
                    mean = total(contrast, n)
                    for s in range(n):
                        contrast[s] = contrast[s] * inverse[s] - mean * size[s]
            rank = max(orthonormalize(held.values, rank, n), 1)
            PyErr_CheckSignals()
        result = empty((judged.count, rank))
        cdef double *out = doubles(result).values
        for first in range(0, rank, GROUP):
            for j in range(min(GROUP, rank - first)):
                for s in range(n):
                    scores[s].of[j] = held.values[(first + j) * n + s] * inverse[s]
            judged.multiply(scores, n, sums, NULL)
            for row in range(judged.count):
                for j in range(min(GROUP, rank - first)):
                    out[row * rank + first + j] = sums[row].of[j]
        return result


def find_stretches(symbols, counts, Py_ssize_t n_states):
    """Whether symbols repeat within windows more often than chance explains.

    Returns the best width, or 0 if they do not, and the log-likelihood per row that it promises.
    """
    cdef Doubles given = doubles(counts), work = doubles(zeros(2 * given.size))
    cdef Py_ssize_t n_usable = 0, i, power, width, best = 0
    cdef double n_rows = 0, clearest = 0, gain = 0, equal, pairs, excess, signal, clarity
    cdef double doubt
    for i in range(given.size):
        if given.values[i] >= rare:
            n_usable, n_rows = n_usable + 1, n_rows + given.values[i]
    if n_usable < 2 or n_states < 2:
        return 0, 0.0
    for i in range(given.size):
        work.values[i] = (n_rows - 1) / (given.values[i] - 1) if given.values[i] >= rare else 0
    cdef Py_ssize_t contrasts = min(n_states, n_usable) - 1
    cdef Windows windows = Windows(symbols, 1, 0)
    for power in range(2, 11):
        width = 1 << power
        windows.resize(width, max(512, 16 * n_usable))
        if windows.count < 2 * n_states:
            break
        equal, pairs = windows.repeats(work.values, given.size, work.values + given.size)
        # This estimates the chi-squared distance from a window's frequencies to the overall ones.
        excess = equal / pairs - 1 if pairs else 0
        doubt = 2 * sqrt(n_usable / pairs) if pairs else 0  # two standard errors
        if excess <= doubt:
            continue
        # What a Gaussian model of the windows would gain, doubled: a chain finds their edges too.
        signal = excess * (width - 1)
        gain = max(gain, (signal - contrasts * log1p(signal / contrasts)) / width)
        # A power of 0.5 would be the signal over its noise; narrower windows mix fewer states.
        clarity = (excess - doubt) * pow(width - 1, 0.4)
        if clarity > clearest:
            best, clearest = width, clarity
            if width >= 8 and (excess - doubt) * (width - 1) > ample:
                break
        elif clearest > 0.5:
            break
    return best, gain
