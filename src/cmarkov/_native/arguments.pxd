cpdef bint is_number(value, number) except -1
cpdef check_common(model)
cpdef forget(model, tuple names)
