# cython: binding=False
"""Recognises a plain estimator: no hook overridden, and valid parameters in dense float64 arrays.

Whatever is not plain is left to the estimator's Python, which converts it or says what is wrong.
"""

from libc.math cimport INFINITY
from libc.string cimport memcpy

from cmarkov._native.gaussian cimport find_asymmetric
from cmarkov._native.hmm_api cimport CM_DIAGONAL, CM_FULL, CM_POISSON, CM_TABLE, cm_kernels
from cmarkov._native.small cimport Doubles, doubles, in_place, is_above, whiten
from cmarkov.capi cimport _kernel_tables

import builtins
import types

import numpy as np

cdef object empty = np.empty, new_tuple = tuple.__new__, function = types.FunctionType
cdef object lookup = builtins.getattr  # which, unlike Cython's, raises nothing on the way
cdef frozenset own_packages = frozenset({"cmarkov.base", "cmarkov.hmm", "cmarkov.vhmm"})


cpdef bint is_overridden(method) except -1:
    """Whether a bound method was defined outside the library, in a subclass or on the instance."""
    scope = lookup(method, "__globals__", None)
    return type(scope) is not dict or (<dict>scope).get("__package__") not in own_packages


cpdef bint overrides_any(model, tuple names) except -1:
    """Whether any of the methods with these names is overridden."""
    cdef dict attributes = model.__dict__
    for name in names:
        method = None if name in attributes else getattr(type(model), name)
        if is_overridden(method if type(method) is function else getattr(model, name)):
            return True
    return False


cdef bint has_shape(Doubles held, Py_ssize_t a, Py_ssize_t b=-1, Py_ssize_t c=-1) noexcept:
    if held is None or not held.size or held.view.ndim != 1 + (b >= 0) + (c >= 0):
        return False
    cdef const Py_ssize_t *shape = held.view.shape
    return shape[0] == a and (b < 0 or shape[1] == b) and (c < 0 or shape[2] == c)


cdef object whitening_of(covars, str kind, Py_ssize_t n, Py_ssize_t width):
    """The engine's form of n compact covariances, or None."""
    cdef Doubles given = in_place(covars), out
    cdef Py_ssize_t state, i
    if kind == "diag" or kind == "spherical":
        if not has_shape(given, n, width if kind == "diag" else -1):
            return None
        if not is_above(given, 0, False):
            return None
        out = doubles(result := empty((n, width)))
        whiten(given.values, given.size, 1, False, out.values)
        for state in range(n - 1 if given.size < out.size else -1, -1, -1):
            for i in range(width):
                out.values[state * width + i] = out.values[state]
        return result
    cdef bint tied = kind == "tied"
    if not (has_shape(given, width, width) if tied else has_shape(given, n, width, width)):
        return None
    if not (tied or kind == "full") or not is_above(given, -INFINITY, False):
        return None
    if find_asymmetric(given) >= 0:
        return None
    out = doubles(result := empty((n, width, width)))
    if not whiten(given.values, 1 if tied else n, width, True, out.values):
        return None
    for state in range(1, n if tied else 0):
        memcpy(out.values + state * given.size, out.values, given.size * sizeof(double))
    return result


cdef class Reader:
    """Gives a plain estimator as the engine's checked `Model`, and any other as None.

    Args:
        family: that of the engine's `Density`; for Gaussians, the diagonal one.
        name: the attribute with a row for each state.
        classes: `Model` and `Density`.
        tolerance: how far from 1 probabilities may sum.
    """

    cdef int family
    cdef object name, model_class, density_class
    cdef double tolerance

    def __cinit__(self, int family, name, classes, double tolerance):
        self.family, self.name, self.tolerance = family, name, tolerance
        self.model_class, self.density_class = classes

    cdef bint are_distributions(self, Doubles held) noexcept:
        return (<const cm_kernels *>_kernel_tables()).hmm.are_distributions(
            held.values, held.size // held.width, held.width, self.tolerance
        )

    def read(self, estimator):
        n_states = estimator.n_components
        if type(n_states) is not int or not 0 < n_states < 2**31:
            return None
        if lookup(estimator, "endprob_", None) is not None:
            return None
        start, moves = lookup(estimator, "startprob_", None), lookup(estimator, "transmat_", None)
        cdef Py_ssize_t n = n_states
        cdef Doubles first = in_place(start), later = in_place(moves)
        if not (has_shape(first, n) and has_shape(later, n, n)):
            return None
        if not (self.are_distributions(first) and self.are_distributions(later)):
            return None
        density = self.read_density(estimator, n)
        if density is None:
            return None
        return new_tuple(self.model_class, (start, moves, density, None, True))

    cdef object read_density(self, estimator, Py_ssize_t n):
        parameters, whitening = lookup(estimator, self.name, None), None
        cdef Doubles held = in_place(parameters)
        cdef int family = self.family
        if held is None or not has_shape(held, n, held.width):
            return None
        if family == CM_DIAGONAL:
            kind = estimator.covariance_type
            if type(kind) is not str or not is_above(held, -INFINITY, False):
                return None
            whitening = whitening_of(lookup(estimator, "_covars_", None), kind, n, held.width)
            if whitening is None:
                return None
            family = CM_FULL if kind == "full" or kind == "tied" else CM_DIAGONAL
        elif family == CM_POISSON:
            if not is_above(held, 0, True):
                return None
        elif not self.are_distributions(held):
            return None
        width = held.width
        if family == CM_TABLE:
            given = (<dict>estimator.__dict__).get("n_features")
            if given is not None and (type(given) is not int or given != width):
                return None
            estimator._found_n_features = width
        else:
            estimator.n_features = width
        return new_tuple(self.density_class, (family, parameters, whitening, None, None, 1))
