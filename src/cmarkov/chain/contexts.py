"""Translates between a chain's states and its contexts, the rows of its matrix."""

from collections.abc import Iterable, Mapping, Set
from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.chain.estimate import Estimate
from cmarkov.chain.labels import MISSING, States, plain_labels


class Contexts:
    """The states come first, and are all there is in a first-order chain."""

    def __init__(self, states: States, estimate: Estimate | None) -> None:
        self._states, self._estimate = states, estimate
        self._order = estimate.counts.order if estimate else 1
        self.size = estimate.shape[0] if estimate else len(states)

    @cached_property
    def last_states(self) -> IntArray:
        """The latest state of each context."""
        return self._estimate.last_states if self._estimate else np.arange(self.size)

    def lift(self, vector: FloatArray) -> FloatArray:
        """A distribution over states as one over contexts."""
        return np.concatenate([vector, np.zeros(self.size - vector.size)])

    def project(self, vector: Array) -> Array:
        """The total of each state, over the contexts that end in it."""
        return vector if self._order == 1 else np.bincount(self.last_states, vector)

    def names(self, contexts: IntArray) -> list[Any]:
        """The labels of the states that these contexts end in."""
        states = contexts if self._order == 1 else np.unique(self.last_states[contexts])
        return [self._states.labels[state] for state in states.tolist()]

    def along(self, codes: IntArray, begins: IntArray) -> IntArray:
        """The context in force after each step of sequences that start at ``begins``."""
        return self._estimate.contexts_along(codes, begins) if self._estimate else codes

    def after(self, history: Any) -> int | None:
        """The context in force after a state or a sequence of them; None after an empty one."""
        states = self._states
        if (position := states.find(history)) is not None:
            return position
        is_word = isinstance(history, str) and not all(letter in states for letter in history)
        if is_word or not isinstance(history, Iterable):
            return states.index(history)
        if not isinstance(history, list) and isinstance(history, Set | Mapping):
            raise ValueError(f"history must be in order, not a {type(history).__name__}")
        recent = history[-self._order :] if isinstance(history, list | np.ndarray) else history
        recent = plain_labels(recent)[-self._order :]
        if len(recent) < 2:
            return states.index(recent[0]) if recent else None
        # An unknown earlier state only cuts the history short.
        codes = [MISSING if (found := states.find(label)) is None else found for label in recent]
        codes[-1] = states.index(recent[-1])
        return int(self.along(np.array(codes), np.zeros(1, np.int64))[-1])
