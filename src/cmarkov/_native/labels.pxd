from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from cmarkov._native.held cimport memory_of


cdef enum:
    MOST_REMEMBERED = 1024

# Data mostly repeats a few objects, and its list keeps them alive, so an address is enough.
cdef struct Recent:
    PyObject *labels[MOST_REMEMBERED]
    int64_t codes[MOST_REMEMBERED]
    int shift


cdef void forget(Recent *recent, Py_ssize_t expected) noexcept
cdef int number(
    list labels, Py_ssize_t start, Py_ssize_t count, dict positions, bint grow, Recent *recent,
    int64_t *codes
) except -1
cdef bint is_integer_column(values) except -1
cdef bint are_below(const int64_t *values, Py_ssize_t size, int64_t limit) noexcept nogil
cpdef as_int64(values)


cdef inline int64_t *integers(array) except? NULL:
    return <int64_t *>memory_of(array, len(array), sizeof(int64_t))
