from cmarkov._native.estimates_api cimport cm_estimates_kernels


cdef class Doubles:
    cdef Py_buffer view
    cdef double *values
    cdef Py_ssize_t size, width


cdef double no_evidence

cdef Doubles hold(array)
cdef Doubles in_place(array)
cdef Doubles doubles(array, Py_ssize_t expected=*)
cdef const cm_estimates_kernels *kernels() noexcept
cdef bint is_above(Doubles held, double bound, bint or_equal) noexcept
cdef double total(const double *values, Py_ssize_t n) noexcept
cdef int whiten(const double *spread, Py_ssize_t count, Py_ssize_t width, bint matrices,
                double *out) except -1


cdef inline double *on_cache_line(Doubles memory) noexcept:
    """The first address that starts one, at most 7 values on."""
    return memory.values + (-<size_t>memory.values & 63) // sizeof(double)
