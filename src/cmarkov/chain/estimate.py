"""Probabilities from counts, with smoothing and back-off.

A context is a history of 1 to ``order`` states that was seen with a successor; every single
state is one. With n states and smoothing a, the next state s after the context h has

    P(s | h) = (count(h, s) + a n P(s | h without its oldest state)) / (count(h) + a n),

and a single state backs off to the uniform distribution, which adds a to each count. A history
that is not a context is treated as its longest ending that is.
"""

import numbers
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.chain import estimate_rows, split_rows
from cmarkov._native.runs import locate
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.chain.counts import TransitionCounts
from cmarkov.chain.graph import Matrix, entry_rows
from cmarkov.chain.labels import MISSING
from cmarkov.chain.limits import check_result_size

DENSE_ENTRIES = 2048**2


class Estimate:
    """Contexts are numbered by length, then by key, so the first n are the states."""

    def __init__(self, counts: TransitionCounts, smoothing: float, sparse: bool | None) -> None:
        self.counts, self.smoothing = counts, smoothing
        n = self.n = len(counts.states)
        self._pull = smoothing * n
        self._bounds = [0, n]
        #: ``context * n + next state`` for everything seen, sorted, and how often.
        self.keys, self.seen = counts.runs[0]
        self._context_keys = self._shorter = np.empty(0, np.int64)
        if counts.order > 1:
            self._add_histories()
        self.shape = (self._bounds[-1], n)
        if sparse and smoothing:
            raise ValueError(
                "smoothing makes every transition possible, so sparse=True cannot hold"
            )
        self.is_large = self.shape[0] * n > DENSE_ENTRIES
        if sparse is None:
            sparse = self.is_large and not smoothing
        elif not sparse and not smoothing:
            check_result_size(self.shape, "a dense transition matrix")
        self.sparse = sparse

    def _add_histories(self) -> None:
        n, runs = self.n, self.counts.runs
        keys, context_keys, shorter = [self.keys], [], [np.full(n, MISSING)]
        number = np.arange(n)
        for level, ((_, suffix), (prefix, _)) in enumerate(pairwise(self.counts.links()), 1):
            continued = np.bincount(prefix, minlength=suffix.size) > 0
            context_keys.append(keys[-1][continued])
            shorter.append(number[suffix[continued]])
            number = self._bounds[-1] + np.cumsum(continued) - 1
            self._bounds.append(self._bounds[-1] + context_keys[-1].size)
            keys.append(runs[level].keys + (number[prefix] - prefix) * n)
        self._context_keys, self._shorter = np.concatenate(context_keys), np.concatenate(shorter)
        self.keys = np.concatenate(keys)
        self.seen = np.concatenate([level.counts for level in runs])

    @cached_property
    def totals(self) -> Array:
        """How often each context was followed by anything."""
        return np.bincount(self.keys // self.n, self.seen, self.shape[0])

    @cached_property
    def _never_left(self) -> Array:
        keys, counts = self.counts.runs[0]
        loops = np.append(counts, 0)[locate(keys, np.arange(self.n) * (self.n + 1))]
        return np.asarray(loops == self.totals[: self.n])

    @cached_property
    def last_states(self) -> IntArray:
        """The latest state of each context."""
        return np.concatenate([np.arange(self.n), self._context_keys % self.n])

    def contexts(self) -> list[tuple[Any, ...]]:
        """The labels of each context, oldest first."""
        labels = self.counts.states
        names: list[tuple[Any, ...]] = [(label,) for label in labels]
        for key in self._context_keys.tolist():
            names.append((*names[key // self.n], labels[key % self.n]))
        return names

    def table(self, values: Array, keys: IntArray | None = None) -> Matrix:
        """A matrix of contexts by states with a value at each key."""
        keys = self.keys if keys is None else keys
        if self.sparse:
            from scipy.sparse import csr_array

            kind = np.int32 if max(keys.size, self.n) < 2**31 else np.int64
            bounds, columns = np.empty(self.shape[0] + 1, kind), np.empty(keys.size, kind)
            split_rows(keys, self.n, bounds, columns)
            return csr_array((values.copy(), columns, bounds), shape=self.shape)
        dense = self._zeros(values.dtype)
        dense.ravel()[keys] = values
        return dense

    def _zeros(self, dtype: Any) -> Array:
        check_result_size(self.shape, "the dense matrix (smoothing makes every entry positive)")
        return np.zeros(self.shape, dtype)

    def entries(self) -> tuple[IntArray, FloatArray]:
        """The keys and the values of a sparse `matrix`."""
        loops = np.flatnonzero(self.totals[: self.n] == 0) * (self.n + 1)
        places = np.searchsorted(self.keys, loops)
        values = np.insert(self.seen / self.totals[self.keys // self.n], places, 1.0)
        return np.insert(self.keys, places, loops), values

    def matrix(self) -> Matrix:
        """The probability of each state after each context."""
        if self.sparse:
            keys, values = self.entries()
            return self.table(values, keys)
        matrix = self._zeros(np.float64)
        estimate_rows(self.keys, self.seen, self._shorter, self.smoothing, matrix)
        return matrix

    def probabilities(self, contexts: IntArray, states: IntArray) -> FloatArray:
        """The entries of ``matrix`` at these places, without building it."""
        places = locate(self.keys, contexts * self.n + states)
        seen = np.where(places == MISSING, 0, self.seen[places]) if self.seen.size else 0
        single = contexts < self.n
        prior = np.full(contexts.size, self.smoothing)
        if self.smoothing and not single.all():
            longer = ~single
            shorter = self._shorter[contexts[longer]]
            prior[longer] = self._pull * self.probabilities(shorter, states[longer])
        with np.errstate(invalid="ignore"):
            result: FloatArray = (seen + prior) / (self.totals[contexts] + self._pull)
        stuck = single & self._never_left.take(contexts, mode="clip")
        result[stuck] = contexts[stuck] == states[stuck]
        return result

    def row(self, context: int) -> tuple[IntArray, FloatArray]:
        """The states that may follow a context, and their probabilities."""
        if self.smoothing:
            states = np.arange(self.n)
            return states, self.probabilities(np.full(self.n, context), states)
        own = slice(*np.searchsorted(self.keys, [context * self.n, (context + 1) * self.n]))
        if not self.totals[context]:
            return np.array([context]), np.ones(1)
        return self.keys[own] % self.n, self.seen[own] / self.totals[context]

    def contexts_along(self, codes: IntArray, begins: IntArray) -> IntArray:
        """The context in force after each step of sequences that start at ``begins``."""
        best = exact = codes
        for _ in range(1, self.counts.order):
            keys = np.where((exact[:-1] < 0) | (codes[1:] < 0), -1, exact[:-1] * self.n + codes[1:])
            found = np.concatenate([[MISSING], locate(self._context_keys, keys)])
            found[begins] = MISSING
            exact = np.where(found == MISSING, MISSING, found + self.n)
            best = np.maximum(best, exact)
        return best

    def lift(self, matrix: Matrix) -> Matrix:
        """The first-order matrix between contexts, given that from contexts to states."""
        from scipy.sparse import csr_array

        lifted = matrix.copy() if is_sparse(matrix) else csr_array(matrix)
        contexts, states = entry_rows(lifted).astype(np.int64), lifted.indices.astype(np.int64)
        targets, open_entries = states.copy(), np.arange(states.size)
        while open_entries.size:
            found = locate(self._context_keys, contexts * self.n + states[open_entries])
            hit = found != MISSING
            targets[open_entries[hit]] = found[hit] + self.n
            again = ~hit & (contexts >= self.n)
            open_entries, contexts = open_entries[again], self._shorter[contexts[again]]
        parts = lifted.data, targets.astype(lifted.indices.dtype), lifted.indptr
        return csr_array(parts, shape=(self.shape[0],) * 2).sorted_indices()

    def intervals(self, level: float) -> tuple[Matrix, Matrix]:
        """Wilson's score interval for each entry."""
        from statistics import NormalDist

        if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level!r}")
        square = NormalDist().inv_cdf((1 - level) / 2) ** 2
        seen = self.seen if self.sparse else self.table(self.seen)
        totals = self.totals[self.keys // self.n] if self.sparse else self.totals[:, None]
        variance = seen * (totals - seen) / np.maximum(totals, 1)
        half = np.sqrt(square * (variance + square / 4))
        lower = np.where(seen == 0, 0.0, (seen + square / 2 - half) / (totals + square))
        upper = np.where(seen == totals, 1.0, (seen + square / 2 + half) / (totals + square))
        return (self.table(lower), self.table(upper)) if self.sparse else (lower, upper)
