# cython: binding=False
"""Recognises a plain estimator: no hook overridden, and valid parameters in dense float64 arrays.

Whatever is not plain is left to the estimator's Python, which converts it or says what is wrong.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from cmarkov._native.gaussian cimport find_asymmetric
from cmarkov._native.held cimport address
from cmarkov._native.hmm cimport describe_data, solve
from cmarkov._native.hmm_api cimport (
    CM_ASYMMETRIC, CM_DIAGONAL, CM_FILTER, CM_FULL, CM_GIVEN, CM_INDEFINITE, CM_MULTINOMIAL,
    CM_POISSON, CM_SCORE, CM_SMOOTH, CM_TABLE, CM_VITERBI, cm_density, cm_family, cm_kernels,
    cm_problem, cm_results, cm_task,
)
from cmarkov._native.small cimport Doubles, doubles, in_place, is_above, whiten
from cmarkov.capi cimport _kernel_tables

import builtins
import types

import numpy as np

cdef object empty = np.empty, new_tuple = tuple.__new__, function = types.FunctionType
cdef object int64 = np.dtype(np.int64)
cdef object lookup = builtins.getattr  # which, unlike Cython's, raises nothing on the way
cdef frozenset own_packages = frozenset({"cmarkov.base", "cmarkov.hmm", "cmarkov.vhmm"})
cdef set own_functions = set()  # those met so far

# In operations: the most for which the engine's Python would be a noticeable share of a call.
cdef double short_work = 1e6


cpdef bint is_overridden(method) except -1:
    """Whether a bound method was defined outside the library, in a subclass or on the instance."""
    scope = lookup(method, "__globals__", None)
    return type(scope) is not dict or (<dict>scope).get("__package__") not in own_packages


cpdef bint overrides_any(model, tuple names) except -1:
    """Whether any of the methods with these names is overridden."""
    cdef dict attributes = model.__dict__
    for name in names:
        method = None if name in attributes else getattr(type(model), name)
        if type(method) is not function:
            if is_overridden(getattr(model, name)):
                return True
        elif method not in own_functions:
            if is_overridden(method):
                return True
            own_functions.add(method)
    return False


cdef Py_ssize_t count_states(estimator) except -1:
    """Or 0 unless that is a plain number."""
    n = estimator.n_components
    return n if type(n) is int and 0 < n < 0x7fffffff else 0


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
    if not (tied or kind == "full"):
        return None
    out = doubles(result := empty((n, width, width)))
    cdef int found = whiten(given.values, 1 if tied else n, width, True, out.values)
    if found == CM_INDEFINITE or found == CM_ASYMMETRIC and (
        not is_above(given, -INFINITY, False) or find_asymmetric(given) >= 0
    ):
        return None
    for state in range(1, n if tied else 0):
        memcpy(out.values + state * given.size, out.values, given.size * sizeof(double))
    return result


cdef class Reader:
    """Reads the plain estimators of one family.

    Args:
        family: that of the engine's `Density`; for Gaussians, the diagonal one. With the given
            family, no estimator is plain.
        name: the attribute with a row for each state.
        classes: `Model` and `Density`.
        tolerance: how far from 1 probabilities may sum.
        hooks: the methods that `infer` would pass by, so that they must not be overridden.
    """

    cdef readonly cm_family family
    cdef object name, model_class, density_class
    cdef double tolerance
    cdef tuple hooks

    def __cinit__(self, int family, name, classes, double tolerance, tuple hooks):
        self.family, self.name = <cm_family>family, name
        self.tolerance, self.hooks = tolerance, hooks
        self.model_class, self.density_class = classes

    def read(self, estimator):
        """The engine's checked `Model`, or None."""
        cdef cm_problem p
        cdef tuple held = self.describe(estimator, &p)
        return None if held is None else self.as_model(held, &p)

    cdef object as_model(self, tuple held, const cm_problem *p):
        start, moves, parameters, whitening = held
        fields = (<int>p.density.family, parameters, whitening, None, None, 1)
        density = new_tuple(self.density_class, fields)
        return new_tuple(self.model_class, (start, moves, density, None, True))

    def infer(self, estimator, int task, X, bint with_model=False):
        """One short sequence's log probability, and its states or rows if the task has any.

        ``with_model`` adds what `read` would give.
        Returns None if anything is unusual, so that the engine does the work or names the fault.
        """
        cdef cm_problem p
        cdef cm_results results
        memset(&p, 0, sizeof(p))
        memset(&results, 0, sizeof(results))
        if not (describe_data(X, &p.data) and p.data.rows):
            return None
        cdef double n = count_states(estimator)
        if p.data.rows * (100 + n * (n + 2 * p.data.columns)) > short_work:
            return None
        held = None if overrides_any(estimator, self.hooks) else self.describe(estimator, &p)
        if held is None or (self.family == CM_MULTINOMIAL and p.data.columns == 1):
            return None
        cdef int64_t bounds[2]
        cdef double log_prob
        cdef int status
        bounds[0], bounds[1] = 0, p.data.rows
        p.task, p.n_sequences, p.bounds = <cm_task>task, 1, bounds
        p.beam, p.stochastic, results.log_prob = INFINITY, True, &log_prob
        found = None
        if task == CM_VITERBI:
            found = empty(p.data.rows, int64)
            results.states = <int64_t *>address(found)
        elif task == CM_SMOOTH or task == CM_FILTER:
            found = empty((p.data.rows, p.chain.n_states))
            results.rows = <double *>address(found)
        elif task != CM_SCORE:
            return None
        with nogil:
            status = solve(&p, &results)
        if status:
            return None
        return (log_prob, found, self.as_model(held, &p)) if with_model else (log_prob, found)

    cdef bint are_distributions(self, Doubles held) noexcept:
        return (<const cm_kernels *>_kernel_tables()).hmm.are_distributions(
            held.values, held.size // held.width, held.width, self.tolerance
        )

    cdef tuple describe(self, estimator, cm_problem *p):
        """Points the problem at the checked parameters, and returns their arrays; or None."""
        cdef Py_ssize_t n = 0 if self.family == CM_GIVEN else count_states(estimator)
        if not n or lookup(estimator, "endprob_", None) is not None:
            return None
        try:
            start, moves = estimator.startprob_, estimator.transmat_
            parameters = getattr(estimator, self.name)
        except AttributeError:
            return None
        cdef Doubles first = in_place(start), later = in_place(moves), held = in_place(parameters)
        if not (has_shape(first, n) and has_shape(later, n, n)):
            return None
        if not (self.are_distributions(first) and self.are_distributions(later)):
            return None
        if held is None or not has_shape(held, n, held.width):
            return None
        p.chain.n_states, p.chain.start, p.chain.transitions = n, first.values, later.values
        p.density = cm_density(self.family, 1, held.width, held.values, NULL, NULL, NULL)
        whitening = None
        if self.family == CM_DIAGONAL:
            kind = estimator.covariance_type
            if type(kind) is not str or not is_above(held, -INFINITY, False):
                return None
            whitening = whitening_of(lookup(estimator, "_covars_", None), kind, n, held.width)
            if whitening is None:
                return None
            p.density.whitening = <const double *>address(whitening)
            if kind == "full" or kind == "tied":
                p.density.family = CM_FULL
        elif self.family == CM_POISSON:
            if not is_above(held, 0, True):
                return None
        elif not self.are_distributions(held):
            return None
        width = held.width
        if self.family == CM_TABLE:
            given = (<dict>estimator.__dict__).get("n_features")
            if given is not None and (type(given) is not int or given != width):
                return None
            estimator._found_n_features = width
        else:
            estimator.n_features = width
        return start, moves, parameters, whitening
