# cython: binding=False
"""Constructor arguments of the estimators: how they are set and read, and checks of them.

In Python these would take longer than an iteration of EM on a short sequence.
"""

import numbers

import numpy as np

from cmarkov._threads import thread_count

cdef object integers = (int, np.integer), collections = (list, tuple, set, frozenset)

cdef object max_states = 2**24, max_restarts = 10**6, least_jobs = -(2**31), infinity = np.inf
MAX_STATES = max_states


cdef class Argument:
    cdef str name

    def __set_name__(self, owner, str name):
        self.name = name


cdef class Scaled(Argument):
    """An argument with a `Default`, which ``get_params`` gives as None.

    None is plain data, and unlike the number it still means the default when it is passed back.
    """

    cdef object default

    def __cinit__(self, default):
        self.default = default

    # With no __get__, reading goes straight to the instance.
    def __set__(self, model, value):
        model.__dict__[self.name] = self.default if value is None else value


cdef class Monitored(Argument):
    """An argument that is passed on to ``monitor_`` whenever it is set."""

    def __set__(self, model, value):
        cdef dict attributes = model.__dict__
        attributes[self.name] = value
        if "monitor_" in attributes:
            setattr(attributes["monitor_"], self.name, value)


cdef class Inferred:
    """An argument that, while it is None, reads as what the last fit found."""

    cdef str name, found

    def __set_name__(self, owner, str name):
        self.name, self.found = name, f"_found_{name}"

    def __get__(self, model, owner):
        if model is None:
            return self
        cdef dict attributes = model.__dict__
        given = attributes.get(self.name)
        return attributes.get(self.found) if given is None else given

    def __set__(self, model, value):
        cdef dict attributes = model.__dict__
        attributes[self.name] = value
        if self.found in attributes:
            del attributes[self.found]


def is_number(value, number):
    """Whether an argument that may be an array is this plain number, as its default is."""
    return isinstance(value, (float, int)) and value == number


cpdef check_integer(name, value, least, most=infinity):
    if not (type(value) is int or isinstance(value, integers)) or not least <= value <= most:
        bounds = f"of at least {least}" if most == infinity else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


cdef int check_letters(name, letters) except -1:
    if isinstance(letters, str):
        return 0
    if not isinstance(letters, collections) or not all([isinstance(x, str) for x in letters]):
        raise ValueError(f"{name} must be a string of letters, not {letters!r}")
    return 0


def check_common(model):
    """Check the arguments that every HMM has, other than priors."""
    check_integer("n_components", model.n_components, 1, max_states)
    check_integer("n_iter", model.n_iter, 0)
    check_integer("n_init", model.n_init, 1, max_restarts)
    n_jobs, tol, implementation = model.n_jobs, model.tol, model.implementation
    if n_jobs is not None:
        thread_count(check_integer("n_jobs", n_jobs, least_jobs))
    if not (isinstance(tol, float) or isinstance(tol, numbers.Real)) or tol != tol:
        raise ValueError(f"tol must be a number, not {tol!r}")
    if implementation not in ("log", "scaling"):
        raise ValueError(f"implementation must be 'log' or 'scaling', not {implementation!r}")
    check_letters("params", model.params)
    check_letters("init_params", model.init_params)


def has_any(letters, others):
    """Whether any of the others is among the letters."""
    for letter in others:
        if letter in letters:
            return True
    return False


def has_all(letters, others):
    """Whether each of the others is among the letters."""
    for letter in others:
        if letter not in letters:
            return False
    return True


def forget(model, tuple names):
    """Delete those of these attributes that are set."""
    cdef dict attributes = model.__dict__
    for name in names:
        if name in attributes:
            del attributes[name]
