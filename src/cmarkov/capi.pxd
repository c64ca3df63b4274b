# Private: the kernel tables, for the modules in cmarkov._native.
cdef const void *_kernel_tables() noexcept nogil
