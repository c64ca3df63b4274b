cdef extern from "status.h":
    enum:
        CM_OK
        CM_BAD_ARGUMENT
        CM_NO_MEMORY
        CM_INTERRUPTED
        CM_IMPOSSIBLE


cdef inline int check_status(int status) except -1:
    """Turn a C status code into an exception."""
    if status == CM_OK:
        return 0
    if status == CM_NO_MEMORY:
        raise MemoryError("cmarkov could not allocate its workspace")
    if status == CM_INTERRUPTED:
        raise KeyboardInterrupt
    if status == CM_IMPOSSIBLE:
        raise ValueError("a sequence is impossible under the model")
    raise ValueError("the arrays passed to a compiled kernel are inconsistent")


cdef inline int require(bint condition) except -1:
    """Refuse arguments that would take C out of bounds."""
    return 0 if condition else check_status(CM_BAD_ARGUMENT)
