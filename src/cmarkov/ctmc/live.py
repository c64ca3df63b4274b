"""The part of a chain that is hidden, and which of its steps are too improbable for a double."""

from functools import cached_property

import numpy as np

from cmarkov._native import exponential
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.intervals import LEAST_PROBABILITY
from cmarkov.ctmc.transitions import Transitions


class LiveChain:
    """The states that are not exact. Its matrices are flat, with one entry for each pair of them.

    An entry of P(t) is *faint* if it is possible, yet too small to have its relative accuracy.
    """

    def __init__(self, transitions: Transitions, is_exact: BoolArray) -> None:
        self.transitions, self.is_exact = transitions, is_exact
        self.states: IntArray = np.flatnonzero(~is_exact)
        self.cells: IntArray = (self.states[:, None] * transitions.n + self.states).ravel()

    @cached_property
    def possible(self) -> BoolArray:
        return self.transitions.reach().take(self.cells)

    @cached_property
    def _n_impossible(self) -> int:
        return int(np.count_nonzero(~self.possible))

    def has_faint_entries(self, matrices: FloatArray, n_waits: int, n_instants: int) -> bool:
        """For the matrices of so many positive waits, and so many waits of 0."""
        small = int(np.count_nonzero(matrices < LEAST_PROBABILITY))
        small -= n_instants * (len(self.cells) - len(self.states))
        return small > 0 and small > n_waits * self._n_impossible

    def square_matrix(self, generator: FloatArray, wait: float) -> tuple[FloatArray, bool]:
        """P(wait), not flat, and whether it has faint entries."""
        matrix = np.empty((len(self.states),) * 2)
        small = exponential.matrix_entries(generator, wait, self.cells, LEAST_PROBABILITY, matrix)
        return matrix, wait > 0 and small > 0 and small > self._n_impossible

    def log_matrix(self, generator: FloatArray, wait: float) -> FloatArray:
        """ln P(wait), however small its entries are."""
        logs = np.empty(generator.shape)
        exponential.log_transition_matrix(generator, wait, None, logs)
        return logs.take(self.cells)

    def log_gradient(self, generator: FloatArray, wait: float, counts: FloatArray) -> FloatArray:
        """The derivative of ``counts @ log_matrix`` by each rate of the generator."""
        log_weights, gradient = np.full(generator.shape, -np.inf), np.empty(generator.shape)
        used = counts > 0
        logs = self.log_matrix(generator, wait)
        log_weights.ravel()[self.cells[used]] = np.log(counts[used]) - logs[used]
        exponential.log_transition_matrix(generator, wait, log_weights, gradient)
        return gradient

    def log_carry(self, generator: FloatArray, logs: FloatArray, wait: float) -> FloatArray:
        """The logarithms of a vector times P(wait), from those of the vector."""
        matrix = self.log_matrix(generator, wait).reshape(len(logs), -1)
        carried: FloatArray = np.logaddexp.reduce(logs[:, None] + matrix)
        return carried
