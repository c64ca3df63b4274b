# cython: binding=False
"""Sets up compiled EM. `cmarkov.base.shortcut` explains why."""

from cmarkov._native.arguments cimport check_common, forget, is_number
from cmarkov._native.hmm_api cimport CM_DIAGONAL, CM_EXPECT, CM_MULTINOMIAL, CM_POISSON, CM_TABLE
from cmarkov._native.plain cimport overrides_any
from cmarkov._native.small cimport Doubles, doubles, in_place, is_above

import builtins

import numpy as np

from cmarkov._native.em import Iteration, Rows
from cmarkov._native.hmm import DATA_TYPES
from cmarkov._native.small import largest_count

cdef object ndarray = np.ndarray, array = np.array, float64 = np.dtype(np.float64)
cdef object new_tuple = tuple.__new__
# Checking more at once would copy them, and the start is then a small share of the fit.
cdef object most_symbols = 2**14
cdef tuple start_hooks = ("_init", "_check")
cdef object lookup = builtins.getattr  # which, unlike Cython's, raises nothing on the way


cpdef bint only_adds(prior) except -1:
    """Whether a prior is None, or pseudocounts that are not negative."""
    return prior is None or (isinstance(prior, ndarray) and is_above(doubles(prior), 0, True))


cpdef own_copy(values):
    """A C-contiguous float64 copy."""
    return array(values, float64, order="C") if in_place(values) is None else values.copy()


cdef class Shortcut:
    """Gives a model copies of its parameters, and returns the `Iteration` that updates those.

    That is None unless the model is dense and built in, and has no hook, monitor of its own,
    smoothing or rare prior.

    Args:
        classes: `ConvergenceMonitor`, `Task`, `Model` and `Density`.
        hooks: the methods that compiled EM would pass by.
        own_gaussians: does the same for Gaussian emissions, and returns their density and updates.
    """

    cdef object monitor_class, task_class, model_class, density_class, hooks, own_gaussians

    def __cinit__(self, classes, tuple hooks, own_gaussians):
        self.monitor_class, self.task_class, self.model_class, self.density_class = classes
        self.hooks, self.own_gaussians = hooks, own_gaussians

    def after_start(self, model, X, lengths):
        """For a model that has been started on these checked data."""
        return self.iteration(model, X, lengths, True) if self.applies(model) else None

    def resume(self, model, X, lengths):
        """In place of the start, for a plain model of which nothing is to be initialised.

        It is also None if anything is wrong, which the start will name. The caller must then put
        the attributes back.
        """
        if type(X) is not ndarray or X.dtype not in DATA_TYPES:
            return None
        if X.ndim == 1:
            X = X[:, None]
        if X.ndim != 2 or not X.size or overrides_any(model, start_hooks):
            return None
        check_common(model)
        if not (model.n_iter and model.n_init == 1 and model.params):
            return None
        reader, columns = model._reader, X.shape[1]
        cdef int family = reader.family
        known = lookup(model, "n_features", None) if family != CM_TABLE else None
        plain = None if family == CM_MULTINOMIAL else reader.read(model)
        if plain is None or not self.applies(model):
            return None
        n_states, width = plain[2][1].shape
        most_free = n_states * (n_states + width)
        if family == CM_TABLE:
            if columns != 1 or X.size > most_symbols or not largest_count(X) < width:
                return None
        elif columns != width or known not in (None, width):
            return None
        elif family == CM_DIAGONAL:
            model._before_init(X)
            most_free += model._covars_.size
        forget(model, model._OF_THE_DATA)
        steps = self.iteration(model, X, lengths, False)
        if steps is not None and X.size < most_free:
            model._warn_if_degenerate(X)
        return steps

    cdef bint applies(self, model) except -1:
        monitor = model.monitor_
        return (
            type(model).__module__.startswith("cmarkov.hmm.")
            and type(monitor) is self.monitor_class
            and not overrides_any(monitor, ("report", "_reset"))
            and type(model.transmat_) is ndarray
            and not lookup(model, "smoothing_", 0)
            and not overrides_any(model, self.hooks)
        )

    cdef iteration(self, model, X, lengths, bint floored):
        params, prior = model.params, model._emission_prior()
        of_start = of_moves = start = moves = None
        if "s" in params and not is_number(model.startprob_prior, 1):
            of_start = model._start_pseudocounts()
        if "t" in params and not is_number(model.transmat_prior, 1):
            of_moves = model._transition_pseudocounts()
        if not (only_adds(of_start) and only_adds(of_moves)):
            return None
        cdef int family = model._reader.family
        if family == CM_TABLE or family == CM_POISSON or family == CM_MULTINOMIAL:
            owned = self.own_table(model, family, prior)
        else:
            owned = self.own_gaussians(model, prior, floored)
        if owned is None:
            return None
        density, emissions, weights = owned
        startprob, transmat = model.startprob_, model.transmat_
        if "s" in params:
            model.startprob_ = startprob = own_copy(startprob)
            start = Rows(startprob, of_start, True)
        if "t" in params:
            model.transmat_ = transmat = own_copy(transmat)
            moves = Rows(transmat, of_moves, True)
        endprob = None if lookup(model, "endprob_", None) is None else model._endprob()
        chain = new_tuple(self.model_class, (startprob, transmat, density, endprob, True))
        task = self.task_class(<int>CM_EXPECT, chain, X, lengths)
        return Iteration(task, model.n_jobs, start, moves, emissions, weights)

    cdef own_table(self, model, int family, prior):
        if not only_adds(prior):
            return None
        cdef str name = model._reader.name
        table, update = getattr(model, name), None
        cdef Doubles held = in_place(table)
        if held is None or held.view.ndim != 2:
            table = model._emissions().density().parameters
        if name[0] in model.params:
            table = own_copy(table)
            setattr(model, name, table)
            update = table if family == CM_POISSON else Rows(table, prior, False)
        return new_tuple(self.density_class, (family, table, None, None, None, 1)), update, None
