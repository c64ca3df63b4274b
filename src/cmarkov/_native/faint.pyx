"""Hidden chains whose transition weights are too small for a double."""

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, exp, log
from libc.stdint cimport int64_t

from cmarkov._native.status cimport require


cdef double reverse_column(
    Py_ssize_t n, const double *before, double *column, bint maximize
) noexcept nogil:
    """Turns the log weights into a state into its predecessors' shares; returns their log total."""
    cdef Py_ssize_t i
    cdef double top = -INFINITY, total = 0
    for i in range(n):
        column[i * n] += before[i]
        top = max(top, column[i * n])
    for i in range(n):
        column[i * n] = exp(column[i * n] - top) if top > -INFINITY else 1
        total += column[i * n]
    if maximize:
        return top
    for i in range(n):
        column[i * n] /= total
    return top + log(total)


def reverse_steps(
    const double[::1] log_start,
    const int64_t[::1] lengths,
    bint maximize,
    double[:, :, ::1] steps,
    double[:, ::1] emissions,
    double[:, ::1] forward,
):
    """Rewrite a chain so that every path keeps its weight, and all that matter fit in doubles.

    ``steps`` come as logarithms, and leave as the weight of each state given the next and the rows
    so far. The start becomes 1 for every state, and the log ``emissions`` carry all the rest.
    ``forward`` receives the logarithms of the forward recursion, each row less its maximum.
    """
    cdef Py_ssize_t n = log_start.shape[0], rows = steps.shape[0], s, t, j, first, end = 0
    cdef double top
    require(n == steps.shape[1] == steps.shape[2] == emissions.shape[1] == forward.shape[1])
    require(rows == emissions.shape[0] == forward.shape[0])
    for s in range(lengths.shape[0]):
        require(0 <= lengths[s] <= rows - end)
        first, end = end, end + lengths[s]
        with nogil:
            for t in range(first, end):
                top = -INFINITY
                for j in range(n):
                    forward[t, j] = emissions[t, j] + (
                        reverse_column(n, &forward[t - 1, 0], &steps[t - 1, 0, j], maximize)
                        if t > first else log_start[j]
                    )
                    top = max(top, forward[t, j])
                for j in range(n):
                    emissions[t, j] = top if t < end - 1 else forward[t, j]
                    forward[t, j] -= max(top, -DBL_MAX)
                if t == end - 1:
                    steps[t, :, :] = 0
