# cython: binding=False
"""The M-step of Gaussians, and the scale of their data. `cmarkov.emissions` explains the terms.

There are C components of D features. A spread is (C, D) or (C, D, D).
"""

from libc.math cimport INFINITY, fabs, sqrt

from cmarkov._native.estimates_api cimport cm_column
from cmarkov._native.small cimport Doubles, doubles, kernels, no_evidence
from cmarkov._native.status cimport require

import numpy as np

cdef object empty = np.empty


cdef inline double term(Terms terms, Py_ssize_t component, Py_ssize_t entry) noexcept:
    return terms.values[component * terms.row_step + entry * terms.step] if terms.values else 0


cdef Terms terms(Doubles held, Doubles spread) except *:
    """The values as NumPy would broadcast them to the spread."""
    if held is None:
        return Terms(NULL, 0, 0)
    cdef Py_ssize_t n = spread.view.shape[0]
    cdef Py_ssize_t rows = held.view.shape[0] if held.view.ndim == spread.view.ndim else 1
    if not n or rows not in (1, n) or held.size not in (rows, rows * (spread.size // n)):
        raise ValueError("the prior does not match the covariances")
    return Terms(held.values, held.size // rows if rows > 1 else 0, held.size > rows)


cdef class HeldSums:
    """The arrays of a `Moments` that has second moments."""


cdef HeldSums hold_sums(moments):
    cdef HeldSums held = HeldSums.__new__(HeldSums)
    held.first, held.second = doubles(moments.first), doubles(moments.second)
    require(held.first.size and held.first.view.ndim == 2)
    cdef Py_ssize_t size = held.first.size, width = held.first.width
    require(held.second.size == size * (width if held.second.view.ndim == 3 else 1))
    held.weights = doubles(moments.weights, size)
    held.centers = held.first if moments.centers is None else doubles(moments.centers, size)
    held.sums = Sums(
        size // width, width, held.second.size // (size // width), held.weights.values,
        held.first.values, held.second.values, held.centers.values,
    )
    return held


cdef bint off_center(const Sums *sums, Terms least_variances, Terms scatter) noexcept:
    """Whether a variance has lost six digits, which neither a floor nor added scatter hides."""
    cdef Py_ssize_t c, i, at, entry, step = sums.width + 1 if sums.entries > sums.width else 1
    cdef double weight, explained, squares
    for c in range(sums.n):
        for i in range(sums.width):
            at, entry = c * sums.width + i, i * step
            weight = sums.weights[at]
            explained = sums.first[at] * (sums.first[at] / max(weight, no_evidence))
            squares = sums.second[c * sums.entries + entry] + term(scatter, c, entry)
            if explained > (1 - 1e-6) * squares + weight * term(least_variances, 0, i):
                return True
    return False


def is_off_center(moments, least_variances):
    """Whether any mean explains all but a millionth of its sum of squares, and more than noise."""
    cdef HeldSums held = hold_sums(moments)
    cdef Doubles least = doubles(least_variances)
    return off_center(&held.sums, terms(least, held.first), Terms(NULL, 0, 0))


cdef void move(const Sums *sums, const double *centers, double *first, double *second) noexcept:
    """The sums about other centers."""
    cdef Py_ssize_t width = sums.width, c, i, j, at
    cdef double shift, middle
    for i in range(sums.n * width):
        shift = centers[i] - sums.centers[i]
        first[i] = sums.first[i] - sums.weights[i] * shift
        if sums.entries == width:
            second[i] = sums.second[i] - shift * (sums.first[i] + first[i])
    for c in range(sums.n if sums.entries > width else 0):
        for i in range(c * width, (c + 1) * width):
            shift, middle = centers[i] - sums.centers[i], 0.5 * (sums.first[i] + first[i])
            at = (i - c) * width
            for j in range(c * width, (c + 1) * width):
                second[at + j] = sums.second[at + j] - (
                    shift * (0.5 * (sums.first[j] + first[j]))
                    + (centers[j] - sums.centers[j]) * middle
                )


def moved_sums(moments, centers):
    """The first and second moments about other centers."""
    cdef HeldSums held = hold_sums(moments)
    cdef Doubles new = doubles(centers, held.first.size)
    first, second = empty(moments.first.shape), empty(moments.second.shape)
    move(&held.sums, new.values, doubles(first).values, doubles(second).values)
    return first, second


cdef void fit_means(const Sums *sums, const double *targets, const double *targets_weight,
                    const double *current, double *out) noexcept:
    cdef Py_ssize_t i
    cdef double pull, weight
    for i in range(sums.n * sums.width):
        pull, weight = sums.first[i], sums.weights[i]
        if targets != NULL:
            pull += targets_weight[i] * (targets[i] - sums.centers[i])
            weight += targets_weight[i]
        out[i] = sums.centers[i] + pull / weight if weight > no_evidence else current[i]


def best_means(moments, current, targets, targets_weight):
    """The means of the data and of imaginary rows at the targets, if any; else the current ones."""
    cdef HeldSums held = hold_sums(moments)
    cdef Doubles old = doubles(current, held.first.size), aim, aim_weight
    result = empty(current.shape)
    if targets is None or targets_weight is None:
        fit_means(&held.sums, NULL, NULL, old.values, doubles(result).values)
    else:
        aim, aim_weight = doubles(targets, old.size), doubles(targets_weight, old.size)
        fit_means(&held.sums, aim.values, aim_weight.values, old.values, doubles(result).values)
    return result


cdef void pool(double *values, Py_ssize_t n, Py_ssize_t entries, Sharing sharing) noexcept:
    cdef Py_ssize_t size = n * entries, count = sharing.n_tied, member, i
    if sharing.spherical:
        count, entries = entries, 1
    for _ in range(size // (count * entries) if count > 1 else 0):
        for member in range(1, count):
            for i in range(entries):
                values[i] += values[member * entries + i]
        for i in range(entries):
            values[i] /= count
        for i in range(entries, count * entries):
            values[i] = values[i - entries]
        values += count * entries


def pooled(values, Py_ssize_t n_tied, bint spherical):
    """Each entry as the mean of its row if spherical, or else over its group of components."""
    result = np.array(values, np.float64, order="C")
    cdef Doubles out = doubles(result)
    cdef Py_ssize_t n = len(result)
    require(out.size and n_tied > 0 and (spherical or n % n_tied == 0))
    pool(out.values, n, out.size // n, Sharing(n_tied, spherical))
    return result


cdef void fit_spread(const Sums *sums, const double *means, Terms scatter, Terms scatter_weight,
                     bint damped, Sharing sharing, const double *current, double *work,
                     double *out) noexcept:
    """The pooled sums of squares about the means over their weight, imaginary ones included.

    ``work`` has the size of the means.
    """
    cdef Py_ssize_t width = sums.width, entries = sums.entries, c, i, at
    cdef Py_ssize_t step = entries == width  # a matrix has one weight
    # A fading state would be blown up by its prior beyond any chance of returning.
    cdef double weight, least = 1e-5 if damped else no_evidence
    move(sums, means, work, out)
    for c in range(sums.n):
        for i in range(entries):
            out[c * entries + i] += term(scatter, c, i)
        for i in range(width):
            work[c * width + i] = sums.weights[c * width + i] + term(scatter_weight, c, i)
    pool(out, sums.n, entries, sharing)
    pool(work, sums.n, width, sharing)
    for c in range(sums.n):
        for i in range(entries):
            at, weight = c * entries + i, work[c * width + i * step]
            out[at] = out[at] / max(weight, least) if weight > no_evidence else current[at]


def best_spread(moments, means, current, scatter, scatter_weight, bint damped, Py_ssize_t n_tied,
                bint spherical):
    """The likeliest spread about these means; the current one where there is no evidence."""
    cdef HeldSums held = hold_sums(moments)
    cdef Doubles old = doubles(current, held.second.size), new = doubles(means, held.first.size)
    cdef Doubles extra = doubles(scatter), work = doubles(empty(new.size))
    cdef Doubles extra_weight = None if scatter_weight is None else doubles(scatter_weight)
    require(n_tied > 0 and held.sums.n % n_tied == 0)
    result = empty(current.shape)
    fit_spread(
        &held.sums, new.values, terms(extra, held.second), terms(extra_weight, held.second), damped,
        Sharing(n_tied, spherical), old.values, work.values, doubles(result).values,
    )
    return result


cdef double ratios(Terms scatter, Doubles variances) noexcept:
    cdef Py_ssize_t c, i, width = variances.width
    cdef double total = 0
    for c in range(variances.view.shape[0]):
        for i in range(width):
            total += term(scatter, c, i) / variances.values[c * width + i]
    return total


def sum_of_ratios(scatter, variances):
    """Of sums of squares that broadcast to (C, D) variances, to those."""
    cdef Doubles spread = doubles(variances), squares = doubles(scatter)
    require(spread.view.ndim == 2)
    return ratios(terms(squares, spread), spread)


cdef Py_ssize_t find_asymmetric(Doubles matrices) noexcept:
    cdef Py_ssize_t n = matrices.width, c, i, j
    cdef const double *matrix
    cdef double gap
    for c in range(matrices.size // (n * n) if n else 0):
        matrix = matrices.values + c * n * n
        for i in range(n):
            for j in range(i):
                gap = matrix[i * n + j] - matrix[j * n + i]
                if gap != 0 and fabs(gap) > 1e-5 * (
                    sqrt(fabs(matrix[i * n + i])) * sqrt(fabs(matrix[j * n + j]))
                ):
                    return c
    return -1


def first_asymmetric(matrices):
    """The flat index of the first (..., D, D) matrix that is not nearly symmetric, or -1."""
    return find_asymmetric(doubles(matrices))


def at_least(variances, bounds):
    """(C, D) variances, raised to D bounds."""
    result = empty(variances.shape)
    cdef Doubles given = doubles(variances), least = doubles(bounds, given.width)
    raise_to(given.values, given.size // max(least.size, 1), least, doubles(result).values)
    return result


cdef void raise_to(const double *variances, Py_ssize_t n, Doubles least, double *out) noexcept:
    cdef Py_ssize_t c, i, at
    for c in range(n):
        for i in range(least.size):
            at = c * least.size + i
            out[at] = least.values[i] if variances[at] < least.values[i] else variances[at]


def least_variances(noise, finest, double share):
    """A share of the noise, or less where the data show finer detail."""
    cdef Doubles coarse = doubles(noise), fine = doubles(finest, coarse.size)
    result = empty(coarse.size)
    cdef double *out = doubles(result).values
    cdef Py_ssize_t i
    for i in range(coarse.size):
        out[i] = min(share * coarse.values[i], fine.values[i])
    return result


def units(noise, double ordinary):
    """1 where the noise is at least ordinary, and elsewhere the noise."""
    cdef Doubles given = doubles(noise)
    result = empty(given.size)
    cdef double *out = doubles(result).values
    cdef Py_ssize_t i
    for i in range(given.size):
        out[i] = 1 if given.values[i] >= ordinary else given.values[i]
    return result


def excess_over(matrices, bound, double share):
    """(C, D, D) matrices less a (D, D) one, and less this share of their own diagonals."""
    result = empty(matrices.shape)
    cdef Doubles out = doubles(result), given = doubles(matrices)
    cdef Py_ssize_t entries = out.width * out.width, first, c, i
    cdef Doubles least = doubles(bound, entries)
    for c in range(out.size // entries if entries else 0):
        first = c * entries
        for i in range(entries):
            out.values[first + i] = given.values[first + i] - least.values[i]
        for i in range(out.width):
            out.values[first + i * (out.width + 1)] -= (
                share * given.values[first + i * (out.width + 1)]
            )
    return result


def measure_columns(rows, Py_ssize_t n_groups, Py_ssize_t run_length, double far_apart):
    """The noise and finest variance of each column, in which NaN is missing.

    A constant one has the least noise of the others, or 1.
    """
    cdef Py_ssize_t n_rows, width, index, n
    n_rows, width = rows.shape
    result = empty(width), empty(width)
    cdef Doubles noise = doubles(result[0]), finest = doubles(result[1]), block
    cdef Doubles work = doubles(empty(min(n_groups, n_rows)))
    cdef Py_ssize_t step = max(8, 2**15 // max(n_rows, 1))  # columns that stay in the cache
    cdef double *values
    cdef double extent, least = INFINITY
    cdef cm_column column
    require(run_length > 0)
    for index in range(width):
        if index % step == 0:
            columns = rows[:, index : index + step].T.copy()
            columns.sort()
            block = doubles(columns)
        values, n = block.values + index % step * n_rows, n_rows
        while n and values[n - 1] != values[n - 1]:
            n -= 1
        extent = values[n - 1] - values[0] if n else 0
        noise.values[index], finest.values[index] = 0, INFINITY
        if extent == 0:
            continue
        if not 1e-140 < extent < 1e140:
            raise ValueError(
                f"column {index} of X spans {extent:.3g}, so its variance is beyond float64; "
                "rescale it"
            )
        column = kernels().describe_column(
            values, n, n_groups, run_length, work.values
        )
        if 0 < column.within < far_apart * column.variance:
            column.variance = column.within
        noise.values[index], least = column.variance, min(least, column.variance)
        finest.values[index] = max(column.finest * column.finest / 12, 1e-16 * column.variance)
    for index in range(noise.size):
        if noise.values[index] == 0:
            noise.values[index] = least if least < INFINITY else 1
    return result
