# cython: binding=False
"""n-best paths, posterior sampling and smoothing. cmarkov.inference.paths builds the arguments."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

from cmarkov._native.held cimport memory_of
from cmarkov._native.small cimport Doubles, doubles
from cmarkov._native.status cimport CM_IMPOSSIBLE, check_status, require
from cmarkov.capi cimport _kernel_tables

import numpy as np

cdef extern from "paths.h" nogil:
    enum:
        CM_PATHS_PADDING
    ctypedef struct cm_moves:
        Py_ssize_t n_states
        const int64_t *starts
        const int64_t *sources
        const double *values
        Py_ssize_t step_stride
    ctypedef struct cm_filtered:
        const double *rows
        Py_ssize_t first, n_rows
        int are_beliefs
    ctypedef struct cm_paths:
        int64_t *states
        Py_ssize_t n_paths, n_rows
    ctypedef struct cm_trellis:
        cm_moves moves
        const double *start
        const double *matrix
        void *context
        const double *(*densities)(void *, Py_ssize_t, Py_ssize_t) noexcept nogil
        int (*interrupted)(void *) noexcept nogil
    ctypedef struct cm_paths_kernels:
        int sample(const cm_moves *, const cm_filtered *, const int64_t *, Py_ssize_t, uint64_t,
                   const cm_paths *, uint8_t *) nogil
        int smooth(const cm_moves *, const cm_filtered *, int, double *) nogil
        int n_best(const cm_trellis *, const int64_t *, Py_ssize_t, const cm_paths *, double *,
                   Py_ssize_t) nogil
        void take_logs(double *, Py_ssize_t) nogil

cdef extern from "dispatch.h" nogil:
    ctypedef struct cm_kernels:
        const cm_paths_kernels *paths

cdef object empty = np.empty, int64 = np.dtype(np.int64)


cdef inline const cm_paths_kernels *kernels() noexcept nogil:
    return (<const cm_kernels *>_kernel_tables()).paths


cdef inline Py_ssize_t padded(Py_ssize_t n) noexcept:
    return (n + CM_PATHS_PADDING - 1) // CM_PATHS_PADDING * CM_PATHS_PADDING


cdef cm_paths paths_in(states) except *:
    cdef cm_paths paths
    paths.n_paths, paths.n_rows = states.shape
    paths.states = <int64_t *>memory_of(states, paths.n_paths * paths.n_rows, 8)
    return paths


cdef class Moves:
    """A checked chain by columns, with the end as one more column.

    ``transmat`` is an array, an array per step, or CSC with sorted indices. Given ``startprob``,
    this holds logarithms, for `n_best`; otherwise weights, for `sample` and `smooth`.
    """

    cdef cm_moves moves
    cdef const double *start
    cdef const double *matrix
    cdef list arrays

    def __cinit__(self, transmat, endprob, startprob=None):
        cdef Py_ssize_t i, t, n = transmat.shape[transmat.ndim - 1], n_steps = 1, count
        cdef Doubles weights, ends = None if endprob is None else doubles(endprob, n)
        cdef bint per_step = transmat.ndim == 3, sparse = not isinstance(transmat, np.ndarray)
        require(n > 0)
        self.arrays, self.moves.n_states = [], n
        weights = doubles(transmat.data if sparse else transmat)
        if sparse:
            count = self.copy_pattern(transmat.indptr, transmat.indices)
            require(count <= weights.size)
        else:
            n_steps, count = weights.size // (n * n), n * n
            require(per_step or n_steps == 1)
            self.new_pattern(count)
        # The last row of the data may have no matrix, but it needs the end.
        cdef Py_ssize_t n_rows = n_steps + per_step, width = count + n
        cdef double *values = self.new_doubles(padded(n_rows * width), n_steps * width, 0)
        self.moves.values, self.moves.step_stride = values, width if per_step else 0
        if sparse:
            memcpy(values, weights.values, count * sizeof(double))
        elif not per_step:
            count = self.gather(weights.values, False, values)
        for t in range(n_rows if per_step else 0):
            row = values + t * width  # the last is zeros, which still give the pattern
            self.gather(weights.values + t * n * n if t < n_steps else row, True, row)
        self.end_pattern(count)
        cdef Py_ssize_t size = n_rows * (count + n)
        for t in range(n_rows):
            for i in range(n):
                values[t * width + count + i] = 1 if ends is None else ends.values[i]
        for i in range(size, padded(size)):
            values[i] = 0
        if startprob is not None:
            self.take_logs(doubles(startprob, n), values, size)
            # The vectorised form beats skipping the zeros unless there are many.
            if not per_step and 8 * count >= n * n:
                self.scatter()

    cdef int64_t *new_integers(self, Py_ssize_t count) except NULL:
        self.arrays.append(empty(count, int64))
        return <int64_t *>memory_of(self.arrays[len(self.arrays) - 1], count, 8)

    cdef double *new_doubles(self, Py_ssize_t count, Py_ssize_t first, double value) except NULL:
        """An array whose entries from `first` on have this value."""
        cdef double *values = <double *>self.new_integers(count)
        cdef Py_ssize_t i
        for i in range(first, count):
            values[i] = value
        return values

    cdef int new_pattern(self, Py_ssize_t most) except -1:
        """Room for the starts, and after them the sources of this many moves and of the end."""
        cdef Py_ssize_t n = self.moves.n_states
        self.moves.starts = self.new_integers(2 * n + 2 + most)
        self.moves.sources = self.moves.starts + n + 2
        return 0

    cdef void end_pattern(self, Py_ssize_t count) noexcept:
        cdef Py_ssize_t i, n = self.moves.n_states
        cdef int64_t *starts = <int64_t *>self.moves.starts
        starts[n], starts[n + 1] = count, count + n
        for i in range(n):
            starts[n + 2 + count + i] = i

    cdef Py_ssize_t copy_pattern(self, indptr, indices) except -1:
        cdef Py_ssize_t n = self.moves.n_states, count = indptr[n]
        self.new_pattern(count)
        pattern = self.arrays[0]
        pattern[:n], pattern[n + 2:n + 2 + count] = indptr[:n], indices[:count]
        return count

    cdef Py_ssize_t gather(self, const double *weights, bint keep_zeros, double *values) noexcept:
        """Lists a dense matrix by columns, and returns the number of moves."""
        cdef Py_ssize_t i, j, n = self.moves.n_states, count = 0
        cdef int64_t *starts = <int64_t *>self.moves.starts
        cdef int64_t *sources = <int64_t *>self.moves.sources
        cdef double weight
        for j in range(n):
            starts[j] = count
            for i in range(n):
                sources[count] = i
                values[count] = weight = weights[i * n + j]
                count += keep_zeros | (weight > 0)
        return count

    cdef int take_logs(self, Doubles startprob, double *values, Py_ssize_t size) except -1:
        cdef double *start = self.new_doubles(padded(startprob.size), 0, 1)
        cdef Py_ssize_t i
        for i in range(startprob.size):
            start[i] = startprob.values[i]
        kernels().take_logs(start, startprob.size)
        kernels().take_logs(values, size)
        self.start = start
        return 0

    cdef int scatter(self) except -1:
        cdef Py_ssize_t j, e, n = self.moves.n_states, pitch = padded(n)
        cdef double *matrix = self.new_doubles(n * pitch, 0, -INFINITY)
        for j in range(n):
            for e in range(self.moves.starts[j], self.moves.starts[j + 1]):
                matrix[self.moves.sources[e] * pitch + j] = self.moves.values[e]
        self.matrix = matrix
        return 0

    def sample(self, rows, Py_ssize_t first, bint are_beliefs, bounds, uint64_t seed, states):
        """Draw the states of these filtered rows. Return the sequences that need beliefs."""
        cdef Py_ssize_t s, n_sequences = len(bounds) - 1
        cdef cm_filtered filtered = cm_filtered(NULL, first, len(rows), are_beliefs)
        cdef cm_paths paths = paths_in(states)
        cdef const int64_t *ends = <int64_t *>memory_of(bounds, n_sequences + 1, 8)
        filtered.rows = <double *>memory_of(rows, filtered.n_rows * self.moves.n_states, 8)
        require(self.start == NULL and first + filtered.n_rows <= paths.n_rows)
        flags = bytearray(n_sequences)
        cdef uint8_t *lost = flags
        with nogil:
            status = kernels().sample(&self.moves, &filtered, ends, n_sequences, seed, &paths, lost)
        check_status(status)
        return [s for s in range(n_sequences) if lost[s]]

    def smooth(self, beliefs, bint ended):
        """The posteriors of consecutive rows, or None if the sequence cannot end there."""
        cdef cm_filtered filtered = cm_filtered(NULL, 0, len(beliefs), True)
        cdef Py_ssize_t size = filtered.n_rows * self.moves.n_states
        require(self.start == NULL and not self.moves.step_stride)
        filtered.rows = <double *>memory_of(beliefs, size, 8)
        result = empty((filtered.n_rows, self.moves.n_states))
        cdef double *out = <double *>memory_of(result, size, 8)
        with nogil:
            status = kernels().smooth(&self.moves, &filtered, ended, out)
        return None if status == CM_IMPOSSIBLE or check_status(status) else result

    def n_best(
        self, Densities densities not None, bounds, Py_ssize_t first, Py_ssize_t last, states,
        log_prob,
    ):
        """Fill the part of sequences first to last - 1. Return the most paths that one has."""
        cdef cm_trellis trellis = cm_trellis(
            self.moves, self.start, self.matrix, <void *>densities, fetch, interrupted
        )
        cdef cm_paths paths = paths_in(states)
        cdef Py_ssize_t s, found = 0, stride = len(bounds) - 1
        cdef const int64_t *ends = <int64_t *>memory_of(bounds, stride + 1, 8)
        cdef double *scores = <double *>memory_of(log_prob, paths.n_paths * stride, 8)
        require(self.start != NULL and 0 <= first <= last <= stride)
        with nogil:
            status = kernels().n_best(
                &trellis, ends + first, last - first, &paths, scores + first, stride
            )
        if densities.error is not None:
            raise densities.error
        check_status(status)
        for s in range(first, last):
            while found < paths.n_paths and scores[found * stride + s] > -INFINITY:
                found += 1
        return found


cdef class Densities:
    """Holds a block of log densities. ``evaluate(first, n)`` returns at least n rows.

    The work stops soon after anything is put in the list ``stop``.
    """

    cdef object evaluate, error, stop, block
    cdef const double *rows
    cdef Py_ssize_t first, end, n_states

    def __cinit__(self, evaluate, stop):
        self.evaluate, self.stop = evaluate, stop

    cdef void load(self, Py_ssize_t first, Py_ssize_t n) noexcept with gil:
        try:
            self.rows, self.block = NULL, None
            self.block = self.evaluate(first, n)
            count, self.n_states = self.block.shape
            require(count >= n)
            self.rows = <double *>memory_of(self.block, count * self.n_states, 8)
            self.first, self.end = first, first + count
        except BaseException as error:
            self.error = error


cdef const double *fetch(void *context, Py_ssize_t first, Py_ssize_t n) noexcept nogil:
    if first < (<Densities>context).first or first + n > (<Densities>context).end:
        (<Densities>context).load(first, n)
    if (<Densities>context).rows == NULL:
        return NULL
    first -= (<Densities>context).first
    return (<Densities>context).rows + first * (<Densities>context).n_states


cdef int interrupted(void *context) noexcept with gil:
    try:
        PyErr_CheckSignals()
        return len((<Densities>context).stop) > 0
    except BaseException as error:
        (<Densities>context).error = error
        return True
