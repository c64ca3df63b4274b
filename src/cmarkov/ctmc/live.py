"""The part of a chain that is hidden, and which of its steps are too improbable for a double."""

from functools import cached_property
from itertools import count

import numpy as np

from cmarkov._native import exponential
from cmarkov._native.carry import Carrier
from cmarkov._native.timed import TimedChain
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.generator import compressed_rows
from cmarkov.ctmc.intervals import ABOVE_FAINT, LEAST_PROBABILITY
from cmarkov.ctmc.transitions import Transitions


class LiveChain:
    """The states that are not exact. Its matrices are flat, with one entry for each pair of them.

    An entry of P(t) is *faint* if it is possible, yet too small to have its relative accuracy.
    """

    def __init__(self, transitions: Transitions, is_exact: BoolArray) -> None:
        self.transitions, self.is_exact = transitions, is_exact
        self.states: IntArray = np.flatnonzero(~is_exact)
        self.places: dict[int | None, int] = dict(zip(self.states.tolist(), count()))
        self.cells: IntArray = (self.states[:, None] * transitions.n + self.states).ravel()

    @cached_property
    def possible(self) -> BoolArray:
        return self.transitions.reach().take(self.cells)

    @cached_property
    def identity(self) -> FloatArray:
        return np.eye(len(self.states))

    @cached_property
    def _n_impossible(self) -> int:
        return int(np.count_nonzero(~self.possible))

    def has_faint_entries(self, matrices: FloatArray, n_waits: int, n_instants: int) -> bool:
        """For the matrices of so many positive waits, and so many waits of 0."""
        small = int(np.count_nonzero(matrices < LEAST_PROBABILITY))
        small -= n_instants * (len(self.cells) - len(self.states))
        return small > 0 and small > n_waits * self._n_impossible

    def compiled(self, generator: FloatArray, start: FloatArray) -> TimedChain:
        possible = self.possible.view(np.uint8)
        return TimedChain(generator, self.cells, possible, start, LEAST_PROBABILITY, ABOVE_FAINT)

    def carrier(self, generator: FloatArray) -> Carrier:
        rates, exits = generator.take(self.cells), -generator.diagonal()[self.states]
        rate = float(exits.max()) or 1.0
        bounds, sources, rates = compressed_rows(rates.reshape(len(exits), -1).T)
        with np.errstate(divide="ignore", under="ignore"):
            shares = rates / rate
            logs = np.where(shares > 1e-300, np.log(shares), np.log(rates) - np.log(rate))
        return Carrier(bounds, sources, logs, (rate - exits) / rate, rate)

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
