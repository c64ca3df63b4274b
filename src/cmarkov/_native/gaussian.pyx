"""The M-step of Gaussians, and the scale of their data. `cmarkov.emissions` explains the terms.

There are C components of D features. A spread is (C, D) or (C, D, D).
"""

from libc.math cimport INFINITY

from cmarkov._native.estimates_api cimport cm_column, cm_kernels
from cmarkov._native.small cimport Doubles, doubles
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef object empty = np.empty


cdef class Broadcast:
    """An array that NumPy would broadcast to a spread, over components, entries or both."""

    cdef Doubles held
    cdef Py_ssize_t row_step, step

    cdef inline double at(self, Py_ssize_t component, Py_ssize_t entry) noexcept:
        return self.held.values[component * self.row_step + entry * self.step]


cdef Broadcast broadcast(array, Doubles spread):
    cdef Broadcast result = Broadcast.__new__(Broadcast)
    cdef Doubles held = doubles(array)
    cdef Py_ssize_t n = spread.view.shape[0]
    cdef Py_ssize_t rows = held.view.shape[0] if held.view.ndim == spread.view.ndim else 1
    if rows not in (1, n) or held.size not in (rows, rows * (spread.size // n)):
        raise ValueError(f"shape {np.shape(array)} does not match the covariances")
    result.held, result.step = held, held.size > rows
    result.row_step = held.size // rows if rows > 1 else 0
    return result


cdef Py_ssize_t count_components(Doubles spread) except -1:
    cdef Py_ssize_t axes = spread.view.ndim
    if not spread.size or axes not in (2, 3) or spread.view.shape[1] != spread.width:
        raise ValueError("a spread must have shape (C, D) or (C, D, D)")
    return spread.view.shape[0]


def is_off_center(weights, first, squares, least_variances, double least_weight):
    """Whether any mean explains all but a millionth of its sum of squares, and more than noise.

    The first three are (C, D); ``least_variances`` is one number or D.
    """
    cdef Doubles n = doubles(weights), floor = doubles(least_variances)
    cdef Doubles sums = doubles(first, n.size), second = doubles(squares, n.size)
    cdef Py_ssize_t i
    cdef double explained, rest
    if floor.size == 0:
        raise ValueError("least_variances is empty")
    for i in range(n.size):
        explained = sums.values[i] * (sums.values[i] / max(n.values[i], least_weight))
        rest = explained - (1 - 1e-6) * second.values[i]
        if rest > 0 and rest > n.values[i] * floor.values[i % floor.size]:
            return True
    return False


cdef int move_sums(weights, first, second, old, new, Doubles first_out, Doubles out) except -1:
    """Take sums about the old centers to the new ones."""
    cdef Py_ssize_t size = count_components(out) * out.width, width = out.width, c, i, j, at
    cdef Doubles n = doubles(weights, size), sums = doubles(first, size)
    cdef Doubles squares = doubles(second, out.size)
    cdef Doubles before = doubles(old, size), after = doubles(new, size)
    cdef double *moved = first_out.values
    cdef double shift, middle
    if first_out.size != size:
        raise ValueError("the first and second moments do not match")
    for i in range(size):
        shift = after.values[i] - before.values[i]
        moved[i] = sums.values[i] - n.values[i] * shift
        if out.view.ndim == 2:
            out.values[i] = squares.values[i] - shift * (sums.values[i] + moved[i])
    for c in range(size // width if out.view.ndim == 3 else 0):
        for i in range(c * width, (c + 1) * width):
            shift, middle = after.values[i] - before.values[i], 0.5 * (sums.values[i] + moved[i])
            at = (i - c) * width
            for j in range(c * width, (c + 1) * width):
                out.values[at + j] = squares.values[at + j] - (
                    shift * (0.5 * (sums.values[j] + moved[j]))
                    + (after.values[j] - before.values[j]) * middle
                )
    return 0


def moved_sums(weights, first, second, old_centers, new_centers):
    """The first and second moments about other centers."""
    result = empty(first.shape), empty(second.shape)
    move_sums(
        weights, first, second, old_centers, new_centers, doubles(result[0]), doubles(result[1])
    )
    return result


def best_means(moments, current, targets, targets_weight, double least_weight):
    """The means of the data and of imaginary rows at the targets, if any; else the current ones."""
    result = empty(current.shape)
    cdef Doubles out = doubles(result), old = doubles(current)
    cdef Doubles n = doubles(moments.weights, out.size), sums = doubles(moments.first, out.size)
    cdef Doubles centers = doubles(moments.centers, out.size), aim = None, aim_weight = None
    cdef Py_ssize_t i
    cdef double pull, weight
    if targets is not None and targets_weight is not None:
        aim, aim_weight = doubles(targets, out.size), doubles(targets_weight, out.size)
    for i in range(out.size):
        pull, weight = sums.values[i], n.values[i]
        if aim is not None:
            pull += aim_weight.values[i] * (aim.values[i] - centers.values[i])
            weight += aim_weight.values[i]
        out.values[i] = (
            centers.values[i] + pull / weight if weight > least_weight else old.values[i]
        )
    return result


cdef int pool(Doubles held, Py_ssize_t n_tied, bint spherical) except -1:
    cdef Py_ssize_t count = held.width if spherical else n_tied, group, first, i
    if count == 1 or not held.size:
        return 0
    if count < 1 or (not spherical and held.view.shape[0] % count):
        raise ValueError("the components do not form whole groups")
    cdef Py_ssize_t entries = 1 if spherical else held.size // held.view.shape[0]
    cdef double *values
    for group in range(held.size // (count * entries)):
        values = held.values + group * count * entries
        for first in range(1, count):
            for i in range(entries):
                values[i] += values[first * entries + i]
        for i in range(entries):
            values[i] /= count
        for i in range(entries, count * entries):
            values[i] = values[i - entries]
    return 0


def pooled(values, Py_ssize_t n_tied, bint spherical):
    """Each entry as the mean of its row if spherical, or else over its group of components."""
    result = np.array(values, np.float64, order="C", ndmin=1)
    pool(doubles(result), n_tied, spherical)
    return result


def best_spread(moments, means, current, scatter, scatter_weight, Py_ssize_t n_tied,
                bint spherical, double least_weight, double least_divisor):
    """The pooled sums of squares about the means over their weight, imaginary ones included."""
    result, weights = empty(current.shape), moments.weights
    cdef Doubles out = doubles(result), old = doubles(current)
    cdef Py_ssize_t n = count_components(out), entries = out.size // n, c, i
    cdef Doubles seen = doubles(weights, n * out.width), work = doubles(empty((n, out.width)))
    cdef Broadcast extra = broadcast(scatter, out)
    cdef Broadcast extra_weight = None if scatter_weight is None else broadcast(scatter_weight, out)
    cdef Py_ssize_t step = out.view.ndim == 2  # a matrix has one weight
    cdef double weight
    move_sums(weights, moments.first, moments.second, moments.centers, means, work, out)
    for c in range(n):
        for i in range(entries):
            out.values[c * entries + i] += extra.at(c, i)
        for i in range(out.width):
            weight = seen.values[c * out.width + i]
            work.values[c * out.width + i] = weight + (
                0 if extra_weight is None else extra_weight.at(c, i)
            )
    pool(out, n_tied, spherical)
    pool(work, n_tied, spherical)
    for c in range(n):
        for i in range(entries):
            weight = work.values[c * out.width + i * step]
            out.values[c * entries + i] = (
                out.values[c * entries + i] / max(weight, least_divisor)
                if weight > least_weight else old.values[c * entries + i]
            )
    return result


def sum_of_ratios(scatter, variances):
    """Of sums of squares that broadcast to (C, D) variances, to those."""
    cdef Doubles spread = doubles(variances)
    cdef Py_ssize_t c, i, n = count_components(spread)
    cdef Broadcast squares = broadcast(scatter, spread)
    cdef double total = 0
    for c in range(n):
        for i in range(spread.width):
            total += squares.at(c, i) / spread.values[c * spread.width + i]
    return total


def are_symmetric(matrices):
    """Whether (..., D, D) matrices equal their transposes exactly."""
    cdef Doubles held = doubles(matrices)
    cdef Py_ssize_t n = held.width, c, i, j
    cdef const double *matrix
    cdef bint same = True
    for c in range(held.size // (n * n) if n else 0):
        matrix = held.values + c * n * n
        for i in range(n):
            for j in range(i):
                same &= matrix[i * n + j] == matrix[j * n + i]
    return same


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


def measure_columns(columns, Py_ssize_t n_groups, Py_ssize_t run_length, double far_apart):
    """The noise and finest variance of each row of ascending values, which NaN may follow.

    The rows are overwritten. A constant one has the least noise of the others, or 1.
    """
    result = empty(len(columns)), empty(len(columns))
    cdef Doubles given = doubles(columns), noise = doubles(result[0]), finest = doubles(result[1])
    cdef Doubles work = doubles(empty(min(n_groups, given.width)))
    cdef Py_ssize_t index, n
    cdef double *values
    cdef double extent, least = INFINITY
    cdef cm_column column
    if given.size != noise.size * given.width or run_length < 1:
        raise ValueError("the columns must be a table, and a run must have values")
    for index in range(noise.size):
        values, n = given.values + index * given.width, given.width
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
        column = (<const cm_kernels *>_kernel_tables()).estimates.describe_column(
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
