from libc.stdint cimport int64_t

from cmarkov._native.held cimport memory_of


cpdef as_int64(values)


cdef inline int64_t *integers(array) except? NULL:
    return <int64_t *>memory_of(array, len(array), sizeof(int64_t))
