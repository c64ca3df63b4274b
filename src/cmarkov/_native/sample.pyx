"""Sampling from hidden Markov models. cmarkov.emissions.sampling checks the arguments."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

import numpy as np

cdef extern from "sample/sample.h" nogil:
    enum:
        CM_DRAW_SYMBOL, CM_DRAW_NORMAL, CM_DRAW_DIAGONAL, CM_DRAW_POISSON, CM_DRAW_MULTINOMIAL
        CM_MAX_TRIALS
    ctypedef struct cm_source:
        double (*uniform)(void *) noexcept nogil
        double (*normal)(void *) noexcept nogil
        void *state
        int has_spare
        double spare
    ctypedef struct cm_choices:
        const double *probabilities
        double *cumulative
        const int64_t *starts
        const int64_t *outcomes
    ctypedef struct cm_emitter:
        int kind
        Py_ssize_t n_features, n_choices
        const double *chances
        double *cumulative
        const double *parameters
        const double *factors
        const int64_t *order
        int64_t *components
        int64_t n_trials
    void cm_sample(const cm_choices *, const cm_emitter *, Py_ssize_t, Py_ssize_t, cm_source *,
                   int64_t *, void *)

# NumPy's documented bitgen_t.
ctypedef struct bitgen_t:
    void *state
    void *next_uint64
    void *next_uint32
    double (*next_double)(void *) noexcept nogil

SYMBOL, NORMAL, DIAGONAL = CM_DRAW_SYMBOL, CM_DRAW_NORMAL, CM_DRAW_DIAGONAL
POISSON, MULTINOMIAL = CM_DRAW_POISSON, CM_DRAW_MULTINOMIAL
MAX_TRIALS = CM_MAX_TRIALS


cdef double call_uniform(void *random) noexcept with gil:
    return (<object>random).random()


cdef double call_normal(void *random) noexcept with gil:
    return (<object>random).standard_normal()


def sample(chain, emitter, random, spare, int64_t[::1] states, unsigned char[::1] out,
           int64_t[::1] components):
    """Fill ``out``, ``components`` unless it is None, and, given a chain, ``states[1:]``.

    ``random`` is a bit generator, and then the result is the unused normal deviate or None. Or it
    is a RandomState, whose own methods are called.
    """
    cdef const double[::1] successors
    cdef double[::1] moves_so_far, chances_so_far
    cdef const int64_t[::1] starts, outcomes
    cdef cm_choices choices
    cdef const cm_choices *walk = NULL
    if chain is not None:
        successors, starts, outcomes = chain
        moves_so_far = np.zeros(successors.shape[0])
        choices = cm_choices(&successors[0], &moves_so_far[0], &starts[0], NULL)
        if outcomes is not None:
            choices.outcomes = &outcomes[0]
        walk = &choices

    cdef const double[:, ::1] chances = emitter.chances, parameters = emitter.parameters
    cdef const double[:, :, ::1] factors = emitter.factors
    cdef const int64_t[:, ::1] order = emitter.order
    cdef cm_emitter family = cm_emitter(
        emitter.kind, 1, 0, NULL, NULL, NULL, NULL, NULL, NULL, emitter.n_trials
    )
    if chances is not None:
        chances_so_far = np.zeros(chances.shape[0] * chances.shape[1])
        family.chances, family.cumulative = &chances[0, 0], &chances_so_far[0]
        family.n_choices = chances.shape[1]
    if parameters is not None:
        family.parameters, family.n_features = &parameters[0, 0], parameters.shape[1]
    if factors is not None:
        family.factors = &factors[0, 0, 0]
    if order is not None:
        family.order = &order[0, 0]
    if components is not None and components.shape[0] == states.shape[0]:
        family.components = &components[0]
    if out.shape[0] != 8 * states.shape[0] * family.n_features:
        raise ValueError("the output does not match the states")

    cdef cm_source source = cm_source(call_uniform, call_normal, <void *>random, False, 0)
    if isinstance(random, np.random.RandomState):
        cm_sample(walk, &family, 0, states.shape[0], &source, &states[0], &out[0])
        return None
    cdef bitgen_t *bits = <bitgen_t *>PyCapsule_GetPointer(random.capsule, "BitGenerator")
    source = cm_source(bits.next_double, NULL, bits.state, spare is not None, spare or 0)
    cdef Py_ssize_t first = 0, end
    cdef Py_ssize_t step = 1 + (1 << 20) // (family.n_features * family.n_features)
    while first < states.shape[0]:
        end = min(first + step, states.shape[0])
        with random.lock, nogil:
            cm_sample(walk, &family, first, end, &source, &states[0], &out[0])
        PyErr_CheckSignals()
        first = end
    return source.spare if source.has_spare else None
