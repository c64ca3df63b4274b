"""Filtered distributions a block of rows at a time, so that memory does not grow with the data."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from cmarkov._checks import as_doubles
from cmarkov._native.small import all_finite_above
from cmarkov._typing import Array, ArrayLike, FloatArray
from cmarkov.inference import engine, errors
from cmarkov.inference.problem import FILTER, Model, Task
from cmarkov.inference.stream import Filter

# In numbers. A sequence up to the first size is filtered once; a longer one twice, in blocks.
_WHOLE = 2**22
_BLOCK = 2**17
_SAFE_WEIGHT = 1e-250


class Underflow(ArithmeticError):
    """Plain probabilities may have lost a state between blocks, so beliefs are needed."""


class Sequences:
    """A checked chain and its data, which can be worked on in groups of whole sequences."""

    def __init__(self, model: Model, X: ArrayLike, lengths: ArrayLike | None) -> None:
        task = Task(FILTER, model, X, lengths)
        self.X = task.X
        self.bounds = np.array([0, len(self.X)]) if task.bounds is None else task.bounds
        self.start = as_doubles(model.startprob, "startprob")
        self.transmat: Any = task.pattern
        if task.pattern is None:
            self.transmat = as_doubles(model.transmat, "transmat")
        self.per_step = self.transmat.ndim == 3
        self.model = tuple.__new__(Model, (self.start, self.transmat, *model[2:]))
        valid = all_finite_above(self.start, 0, True)
        if model.endprob is not None:
            valid &= all_finite_above(as_doubles(model.endprob, "endprob"), 0, True)
        if not model.stochastic:
            weights = self.transmat if task.pattern is None else self.transmat.data
            valid &= all_finite_above(weights, 0, True)
        if not valid:
            errors.check_chain(self.model, task.bounds)

    def groups(self) -> list[tuple[int, int]]:
        """Ranges of sequences: several short ones, or a long one alone."""
        n_sequences, rows = len(self.bounds) - 1, max(_BLOCK // len(self.start), 256)
        if len(self.X) <= rows:
            return [(0, n_sequences)] if n_sequences else []
        cuts = self.bounds.searchsorted(np.arange(rows, len(self.X), rows))
        long = np.flatnonzero(np.diff(self.bounds) > rows)
        edges = np.unique(np.concatenate([[0, n_sequences], cuts, long, long + 1])).tolist()
        return list(pairwise(edges))

    def raise_located(self, error: ValueError) -> NoReturn:
        """Raise an error from a part of the data so that it names its place in the whole."""
        try:
            lengths = np.diff(self.bounds)
            engine.filter(self.model, self.X, lengths, probabilities=False, running=False)
        except ValueError as located:
            raise located from None
        raise error

    def backwards(
        self, first: int, last: int, as_beliefs: bool
    ) -> Iterator[tuple[int, FloatArray]]:
        """Yield the first row and the distributions of each block of a group, last block first.

        A stream's beliefs are for one sequence at a time, and never raise `Underflow`.
        """
        bounds = self.bounds
        begin, end, n_states = bounds.item(first), bounds.item(last), len(self.start)
        whole = last - first > 1 or (end - begin) * n_states <= _WHOLE
        if whole and not as_beliefs:
            lengths = np.diff(bounds[first : last + 1]) if last - first > 1 else None
            yield begin, self._filter(self.start, begin, end, lengths)
            return
        size = end - begin if whole else max(_BLOCK // n_states, math.isqrt(end - begin))
        blocks = [(row, min(row + size, end)) for row in range(begin, end, max(size, 1))]
        yield from self._belief_blocks(blocks) if as_beliefs else self._plain_blocks(blocks)

    def _filter(self, start: FloatArray, begin: int, end: int, lengths: Any = None) -> FloatArray:
        transmat = self.transmat[begin : max(end - 1, begin)] if self.per_step else self.transmat
        return _filtered(self.model, start, transmat, self.X[begin:end], lengths)

    def _plain_blocks(self, blocks: list[tuple[int, int]]) -> Iterator[tuple[int, FloatArray]]:
        starts = [self.start]
        for begin, end in blocks[:-1]:
            matrix = self.transmat[end - 1] if self.per_step else self.transmat
            starts.append(self._filter(starts[-1], begin, end)[-1] @ matrix)
            if not starts[-1].min() > _SAFE_WEIGHT * max(matrix.max(), 1):
                raise Underflow
        for begin, end in reversed(blocks):
            yield begin, self._filter(starts.pop(), begin, end)

    def _belief_blocks(self, blocks: list[tuple[int, int]]) -> Iterator[tuple[int, FloatArray]]:
        stream = Filter(self.model._replace(transmat=None) if self.per_step else self.model)

        def advance(begin: int, end: int) -> FloatArray:
            # The matrix before a sequence's first row is not used.
            needed = self.per_step and len(self.transmat)
            into = self.transmat[np.arange(begin, end) - 1] if needed else None
            return stream._advance(self.X[begin:end], into, True)

        checkpoints = [stream._snapshot()]
        for block in blocks[:-1]:
            advance(*block)
            checkpoints.append(stream._snapshot())
        for block in reversed(blocks):
            stream._restore(*checkpoints.pop())
            yield block[0], advance(*block)


def _filtered(model: Model, start: ArrayLike, transmat: Any, X: Array, lengths: Any) -> FloatArray:
    """The distributions under another start and part of the transitions, with no end."""
    chain = tuple.__new__(Model, (start, transmat, model.density, None, model.stochastic))
    task = Task(FILTER, chain, X, lengths)
    task.run(1, True)
    task.require_possible()
    return task.rows


def last_filtered(model: Model, X: Array, lengths: ArrayLike | None) -> FloatArray:
    """Each sequence's distribution at its last row; zeros if it is empty. The end plays no part.

    Without ``lengths`` there is no axis of sequences.
    """
    start: Any = model.startprob
    if lengths is None and 0 < len(X) * len(start) <= _BLOCK:
        last_row: FloatArray = _filtered(model, start, model.transmat, X, None)[-1]
        return last_row
    sequences = Sequences(model._replace(endprob=None), X, lengths)
    bounds = sequences.bounds
    result = np.zeros((len(bounds) - 1, len(start)))
    try:
        for first, last in sequences.groups():
            try:
                begin, rows = next(sequences.backwards(first, last, False))
            except Underflow:
                begin, rows = next(sequences.backwards(first, last, True))
                rows = np.maximum(rows, 0)
            filled = first + np.flatnonzero(bounds[first + 1 : last + 1] > bounds[first:last])
            result[filled] = rows[bounds[filled + 1] - 1 - begin]
    except ValueError as error:
        sequences.raise_located(error)
    return result[0] if lengths is None else result
