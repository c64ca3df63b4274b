"""Work space that starts on a cache line, so that no vector straddles two."""

from cpython.mem cimport PyMem_Malloc
from libc.stdint cimport uintptr_t


cdef enum:
    LINE = 8  # doubles


cdef inline Py_ssize_t round_up(Py_ssize_t size, Py_ssize_t step) noexcept nogil:
    return (size + step - 1) // step * step


cdef inline double *on_line(void *room) noexcept nogil:
    return <double *>room + (LINE - <uintptr_t>room // sizeof(double) % LINE) % LINE


cdef inline void *allocate(size_t size) except NULL:
    """To be given back with PyMem_Free."""
    cdef void *room = PyMem_Malloc(size)
    if room == NULL:
        raise MemoryError()
    return room
