# cython: binding=False
"""Gathers the fronts of a multifrontal elimination."""

import numpy as np

from libc.stdint cimport int64_t

from cmarkov._native.status cimport require

from cmarkov._native.elimination import blank_front


cdef class Assembler:
    """Builds dense fronts from the entries of a matrix on n states."""

    cdef const int64_t[::1] rows, columns
    cdef const double[::1] values
    # For each state, its row in the open front or -1.
    cdef int64_t[::1] places, found
    cdef double[:, ::1] front

    def __cinit__(
        self,
        Py_ssize_t n,
        const int64_t[::1] rows,
        const int64_t[::1] columns,
        const double[::1] values,
    ):
        cdef Py_ssize_t e
        require(rows.shape[0] == columns.shape[0] == values.shape[0])
        for e in range(rows.shape[0]):
            require(0 <= rows[e] < n and 0 <= columns[e] < n)
        self.rows, self.columns, self.values = rows, columns, values
        self.places, self.found = np.full(n, -1, np.int64), np.empty(n, np.int64)

    cdef inline Py_ssize_t _note(self, int64_t state, Py_ssize_t count) noexcept:
        if self.places[state] >= 0:
            return count
        self.places[state], self.found[count] = count, state
        return count + 1

    def states(self, int64_t first, int64_t last, Py_ssize_t start, Py_ssize_t stop, inherited):
        """The sorted union of first..last-1, the ends of entries start..stop-1 and some arrays."""
        cdef Py_ssize_t i, count = 0, n = self.places.shape[0]
        cdef const int64_t[::1] others
        require(0 <= first <= last <= n and 0 <= start <= stop <= self.rows.shape[0])
        for i in range(first, last):
            count = self._note(i, count)
        for i in range(start, stop):
            count = self._note(max(self.rows[i], self.columns[i]), count)
        for others in inherited:
            for i in range(others.shape[0]):
                require(0 <= others[i] < n)
                count = self._note(others[i], count)
        result = np.empty(count, np.int64)
        cdef int64_t[::1] cells = result
        for i in range(count):
            cells[i] = self.found[i]
            self.places[cells[i]] = -1
        result.sort()
        return result

    def assemble(
        self, const int64_t[::1] states, Py_ssize_t start, Py_ssize_t stop, Py_ssize_t sides, blocks
    ):
        """The front of entries start..stop-1, plus each (states, block) left by earlier fronts."""
        cdef Py_ssize_t i, row, column, n = states.shape[0]
        require(sides >= 0 and 0 <= start <= stop <= self.rows.shape[0])
        for i in range(n):
            require(0 <= states[i] < self.places.shape[0])
        self.front = result = blank_front(n, n + sides)
        try:
            for i in range(n):
                self.places[states[i]] = i
            for i in range(start, stop):
                row, column = self.places[self.rows[i]], self.places[self.columns[i]]
                require(row >= 0 and column >= 0)
                self.front[row, column] = self.values[i]
            for boundary, block in blocks:
                self._add(boundary, block, sides)
        finally:
            for i in range(n):
                self.places[states[i]] = -1
        return result

    cdef int _add(
        self, const int64_t[::1] states, const double[:, ::1] block, Py_ssize_t sides
    ) except -1:
        cdef Py_ssize_t i, j, n = states.shape[0], size = self.front.shape[0]
        cdef int64_t *places = &self.found[0]
        cdef double *row
        require(n <= size and block.shape[0] == n and block.shape[1] == n + sides)
        require(n <= self.found.shape[0])
        for i in range(n):
            require(0 <= states[i] < self.places.shape[0] and self.places[states[i]] >= 0)
            places[i] = self.places[states[i]]
        with nogil:
            for i in range(n):
                row = &self.front[places[i], 0]
                for j in range(n):
                    row[places[j]] += block[i, j]
                for j in range(sides):
                    row[size + j] += block[i, n + j]
        return 0
