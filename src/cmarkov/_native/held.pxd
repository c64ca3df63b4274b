"""Reads the memory of a small array in a fraction of the time that a typed memoryview takes."""

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer

from cmarkov._native.status cimport require


cdef inline void *memory_of(array, Py_ssize_t count, Py_ssize_t itemsize) except? NULL:
    """The entries of a contiguous NumPy array, which the caller keeps alive. Only their number and
    size are checked, not their type; and neither if ``itemsize`` is 0.
    """
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef bint fits = not itemsize or (view.itemsize == itemsize and view.len == count * itemsize)
    cdef void *memory = view.buf
    PyBuffer_Release(&view)
    require(fits)
    return memory


cdef inline void *address(array) except? NULL:
    """The same for an array that the caller has just made."""
    return memory_of(array, 0, 0)
