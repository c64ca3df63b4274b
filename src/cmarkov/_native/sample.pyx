"""Sampling from hidden Markov models. cmarkov.emissions.sampling checks the arguments."""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_GetPointer
from libc.stdint cimport int64_t

cdef extern from "sample/sample.h" nogil:
    enum:
        CM_DRAW_SYMBOL, CM_DRAW_NORMAL, CM_DRAW_DIAGONAL, CM_DRAW_POISSON, CM_DRAW_MULTINOMIAL
        CM_MAX_TRIALS
    ctypedef struct cm_source:
        double (*uniform)(void *) noexcept nogil
        void *state
        int has_spare
        double spare
    ctypedef struct cm_choices:
        const double *cumulative
        const int64_t *starts
        const int64_t *outcomes
    ctypedef struct cm_emitter:
        int kind
        Py_ssize_t n_features, n_choices
        const double *cumulative
        const double *parameters
        const double *factors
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


def sample(chain, emitter, bit_generator, spare, int64_t[::1] states, unsigned char[::1] out):
    """Fill ``out`` and, given a chain, ``states[1:]``. Return the unused normal deviate or None."""
    cdef const double[::1] successors
    cdef const int64_t[::1] starts, outcomes
    cdef cm_choices choices
    cdef const cm_choices *walk = NULL
    if chain is not None:
        successors, starts, outcomes = chain
        choices = cm_choices(&successors[0], &starts[0], NULL)
        if outcomes is not None:
            choices.outcomes = &outcomes[0]
        walk = &choices

    cdef const double[:, ::1] cumulative = emitter.cumulative, parameters = emitter.parameters
    cdef const double[:, :, ::1] factors = emitter.factors
    cdef cm_emitter family = cm_emitter(emitter.kind, 1, 0, NULL, NULL, NULL, emitter.n_trials)
    if cumulative is not None:
        family.cumulative, family.n_choices = &cumulative[0, 0], cumulative.shape[1]
    if parameters is not None:
        family.parameters, family.n_features = &parameters[0, 0], parameters.shape[1]
    if factors is not None:
        family.factors = &factors[0, 0, 0]
    if out.shape[0] != 8 * states.shape[0] * family.n_features:
        raise ValueError("the output does not match the states")

    cdef bitgen_t *bits = <bitgen_t *>PyCapsule_GetPointer(bit_generator.capsule, "BitGenerator")
    cdef cm_source source = cm_source(bits.next_double, bits.state, spare is not None, spare or 0)
    cdef Py_ssize_t first = 0, end
    cdef Py_ssize_t step = 1 + (1 << 20) // (family.n_features * family.n_features)
    while first < states.shape[0]:
        end = min(first + step, states.shape[0])
        with bit_generator.lock, nogil:
            cm_sample(walk, &family, first, end, &source, &states[0], &out[0])
        PyErr_CheckSignals()
        first = end
    return source.spare if source.has_spare else None
