from cmarkov._native.hmm_api cimport cm_host


cdef class Host:
    cdef int cancelled
    cdef unsigned long owner
    cdef object error

    cdef cm_host lend(self, bint second_thread) noexcept
    cdef int reraise(self) except -1
