"""Sums over rows whose states are known. State -1 is unknown. Empty weights mean 1 for all."""

from libc.math cimport isnan
from libc.stdint cimport int64_t

from cmarkov._native.estimates_api cimport CM_PRODUCT_ROWS, cm_estimates_kernels, cm_state_sums
from cmarkov._native.small cimport (
    Doubles, doubles, in_place, kernels, no_evidence, on_cache_line, total,
)
from cmarkov._native.status cimport require

import numpy as np

ctypedef fused symbol_t:
    int64_t
    double


def count_chain(const int64_t[::1] states, const int64_t[::1] lengths, const double[::1] weights,
                double[::1] starts, double[:, ::1] transitions):
    """Add first states, and pairs unless ``transitions`` is empty; return the unknown rows.

    Returns -1 at a state that is out of range.
    """
    cdef Py_ssize_t n_states = starts.shape[0], sequence, row, first = 0, end, unknown = 0
    cdef bint weighted = weights.shape[0] > 0, pairs = transitions.shape[0] > 0
    cdef int64_t state, previous
    cdef double weight = 1
    require(not weighted or weights.shape[0] == lengths.shape[0])
    require(not pairs or transitions.shape[0] == transitions.shape[1] == n_states)
    with nogil:
        for sequence in range(lengths.shape[0]):
            end = first + lengths[sequence]
            if not first <= end <= states.shape[0]:
                unknown = -1
                break
            if weighted:
                weight = weights[sequence]
            previous = -1
            for row in range(first, end):
                state = states[row]
                if <size_t>state >= <size_t>n_states:
                    if state != -1:
                        unknown = -1
                        break
                    unknown += 1
                elif previous >= 0:
                    if pairs:
                        transitions[previous, state] += weight
                elif row == first:
                    starts[state] += weight
                previous = state
            if unknown < 0:
                break
            first = end
    return unknown


def count_symbols(const int64_t[::1] states, const symbol_t[:, ::1] rows,
                  const double[::1] weights, double[:, ::1] counts):
    """Add each row's symbol to its state's counts, and return how many are not in the alphabet.

    Missing symbols and rows of unknown state are left out.
    """
    cdef Py_ssize_t row, wrong = 0
    cdef bint weighted = weights.shape[0] > 0
    cdef symbol_t symbol, n_symbols = counts.shape[1]
    cdef int64_t state
    require(rows.shape[0] == states.shape[0] and rows.shape[1] == 1)
    require(not weighted or weights.shape[0] == states.shape[0])
    with nogil:
        for row in range(states.shape[0]):
            state, symbol = states[row], rows[row, 0]
            if not (0 <= symbol < n_symbols and <Py_ssize_t>symbol == symbol):
                wrong += not isnan(<double>symbol)
            elif <size_t>state < <size_t>counts.shape[0]:
                counts[state, <Py_ssize_t>symbol] += weights[row] if weighted else 1
    return wrong


def sum_rows(const int64_t[::1] states, const double[:, ::1] rows, const double[::1] weights,
             double[::1] occupancy, double[:, ::1] centers, double[:, ::1] first,
             double[:, ::1] second, Py_ssize_t padded):
    """Add up the finite rows of each state, and return how many rows are not finite.

    The sums are those of `cm_state_sums` in csrc/estimates.h; ``second`` may be empty.
    """
    cdef Py_ssize_t width = rows.shape[1], n_rows = rows.shape[0], n_states = occupancy.shape[0]
    cdef Py_ssize_t skipped
    cdef bint weighted = weights.shape[0] > 0, squares = second.shape[0] > 0
    require(rows.shape[0] == states.shape[0] > 0 and width > 0 and n_states > 0)
    require(not weighted or weights.shape[0] == states.shape[0])
    require(centers.shape[0] == first.shape[0] == n_states)
    require(centers.shape[1] == first.shape[1] == width)
    require(padded == 0 or (squares and padded >= width and padded % 8 == 0))
    require(not squares or second.shape[0] == n_states)
    require(not squares or second.shape[1] == width * max(padded, 1))
    cdef cm_state_sums sums = cm_state_sums(
        n_states, width, padded, &occupancy[0], &centers[0, 0], &first[0, 0], NULL
    )
    if squares:
        sums.second = &second[0, 0]
    cdef Doubles memory = doubles(np.zeros(n_states * CM_PRODUCT_ROWS * (padded + 2) + 8))
    cdef double *work = on_cache_line(memory)
    cdef const double *row_weights = NULL
    if weighted:
        row_weights = &weights[0]
    cdef const cm_estimates_kernels *table = kernels()
    with nogil:
        skipped = table.sum_rows(&rows[0, 0], &states[0], row_weights, n_rows, &sums, work)
    return skipped


def smooth_rows(counts, double amount):
    """Turn rows of counts into probabilities in place, with so much added to each count.

    A row without evidence becomes uniform.
    """
    cdef Doubles held = in_place(counts)
    require(held is not None and held.size and not held.view.readonly)
    cdef Py_ssize_t width = held.width, first = 0, i
    cdef double *row
    while first < held.size:
        row = held.values + first
        for i in range(width if amount else 0):
            row[i] += amount
        for i in range(0 if row[0] > no_evidence or total(row, width) > no_evidence else width):
            row[i] = 1
        kernels().normalize_rows(row, row, 1, width, False, 0, row)
        first += width
    return counts
