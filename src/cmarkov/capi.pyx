"""The compiled kernels, and the choice of instruction set."""

import os

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const char *isa
    const char *cm_supported_isa(int index)
    int cm_use_isa(const char *isa)
    const cm_kernels *cm_active_kernels()


cdef const void *_kernel_tables() noexcept nogil:
    return cm_active_kernels()


def supported_isas():
    """The instruction sets this machine can run, slowest first."""
    names = []
    while cm_supported_isa(len(names)):
        names.append(cm_supported_isa(len(names)).decode())
    return tuple(names)


def active_isa():
    """The instruction set in use."""
    return cm_active_kernels().isa.decode()


def use_isa(str name):
    """Run later calls on another supported instruction set."""
    if cm_use_isa(name.encode()):
        raise ValueError(f"instruction set {name!r} is not one of {supported_isas()}")


def _apply_environment():
    known = ("scalar", "neon", "avx2", "avx512")
    limit = os.environ.get("CMARKOV_ISA", "").strip().lower() or "avx512"
    if limit not in known:
        raise ValueError(f"CMARKOV_ISA is {limit!r}; it must be one of {', '.join(known)}")
    allowed = [name for name in supported_isas() if known.index(name) <= known.index(limit)]
    use_isa(allowed.pop())


_apply_environment()
