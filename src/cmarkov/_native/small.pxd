cdef class Doubles:
    cdef Py_buffer view
    cdef double *values
    cdef Py_ssize_t size, width


cdef Doubles doubles(array, Py_ssize_t expected=*)
