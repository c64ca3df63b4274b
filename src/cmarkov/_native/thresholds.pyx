"""Finds the interval that each value lies in."""

from libc.stdint cimport int64_t

from cmarkov._native.status cimport require


def add_digit(const double[:] values, const double[::1] edges, int64_t[::1] symbols):
    """Append to each symbol one digit, the number of edges at or below its value.

    Returns whether any value is NaN.
    """
    cdef Py_ssize_t row, below, span, half, n_edges = edges.shape[0]
    cdef bint missing = False
    cdef double value
    require(values.shape[0] == symbols.shape[0])
    with nogil:
        for row in range(values.shape[0]):
            value, below, span = values[row], 0, n_edges
            missing |= value != value
            # A binary search without branches, which noisy readings would mispredict.
            while span > 1:
                half = span >> 1
                below += half & -<Py_ssize_t>(edges[below + half - 1] <= value)
                span -= half
            if span:
                below += edges[below] <= value
            symbols[row] = symbols[row] * (n_edges + 1) + below
    return missing
