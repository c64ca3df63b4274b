cpdef bint overrides_any(model, tuple names) except -1
