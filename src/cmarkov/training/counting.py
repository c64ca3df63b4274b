"""The sufficient statistics of labelled rows, which need no forward-backward pass."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import require
from cmarkov._loaded import is_sparse
from cmarkov._native import labeled
from cmarkov._native.small import sum_of
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.base.expectations import Expectations
from cmarkov.chain.sequences import first_positions
from cmarkov.emissions import Categorical, Emissions, Gaussian, Moments
from cmarkov.emissions.categorical import check_counts
from cmarkov.inference.errors import ImpossibleSequenceError

_BLOCK_VALUES = 2**16
_UNWEIGHTED, _UNUSED = np.empty(0), np.empty((0, 0))


class Labeled(NamedTuple):
    """Sequences with a state for each row, or -1, and perhaps a weight for each sequence."""

    table: Array
    states: IntArray
    lengths: IntArray
    weights: FloatArray | None

    def row_weights(self) -> FloatArray:
        return _UNWEIGHTED if self.weights is None else self.weights.repeat(self.lengths)

    def pairs(self) -> IntArray:
        """The labelled rows that follow a labelled row of their own sequence."""
        known = self.states >= 0
        follows = np.concatenate([[False], known[1:] & known[:-1]])
        follows[first_positions(self.lengths)] = False
        return np.flatnonzero(follows)


def count_chain(data: Labeled, n_states: int, sparse: bool) -> tuple[Expectations, bool]:
    """The counts of first states and transitions, and whether every row has a label."""
    starts = np.zeros(n_states)
    transitions: Any = _UNUSED if sparse else np.zeros((n_states, n_states))
    weights = _UNWEIGHTED if data.weights is None else data.weights
    unknown = labeled.count_chain(data.states, data.lengths, weights, starts, transitions)
    if unknown < 0:
        rule = f"must be a state from 0 to {n_states - 1}, or -1 if unlabelled"
        require((data.states >= -1) & (data.states < n_states), data.states, "states", rule)
    if sparse:
        from scipy.sparse import csr_array

        rows = data.pairs()
        seen = np.ones(len(rows)) if data.weights is None else data.row_weights()[rows]
        places = data.states[rows - 1], data.states[rows]
        transitions = csr_array((seen, places), shape=(n_states, n_states))
    return Expectations(nobs=sum_of(starts), start=starts, trans=transitions), not unknown


def _blocks(data: Labeled, dtype: type) -> Iterator[tuple[IntArray, Array, FloatArray]]:
    """The states, rows and weights, a little at a time so that converting them takes no memory."""
    weights, step = data.row_weights(), max(1, _BLOCK_VALUES // data.table.shape[1])
    for start in range(0, len(data.table), step):
        part = slice(start, start + step)
        yield data.states[part], _readable(data.table[part], dtype), weights[part]


def _readable(rows: Array, dtype: type) -> Array:
    return rows.astype(dtype, "C", copy=not rows.flags.aligned)


def count_table(data: Labeled, n_states: int, n_symbols: int) -> FloatArray:
    """How often each state emits each symbol."""
    counts = np.zeros((n_states, n_symbols))
    for block in _blocks(data, np.float64 if data.table.dtype.kind == "f" else np.int64):
        if labeled.count_symbols(*block, counts):
            check_counts(data.table, "symbols", n_symbols)
    return counts


def count_emissions(data: Labeled, emissions: Emissions) -> tuple[Moments, bool]:
    """Each state's sums, a mixture's as if it were one Gaussian, and whether they are complete.

    They are not if a row with a missing feature was left out.
    """
    n_states, width = emissions.n_states, emissions.n_features
    if isinstance(emissions, Categorical):
        counts = count_table(data, n_states, width)
        return Moments(counts.sum(axis=1), None, counts), True
    occupancy, (centers, first) = np.zeros(n_states), np.zeros((2, n_states, width))
    second, padded = _UNUSED, 0
    if isinstance(emissions, Gaussian):
        padded = -(-width // 8) * 8 if emissions.spread.ndim == 3 else 0
        second = np.zeros((n_states, width * max(padded, 1)))
    else:
        check_counts(data.table, "counts")
    sums = occupancy, centers, first, second
    skipped = sum(labeled.sum_rows(*block, *sums, padded) for block in _blocks(data, np.float64))
    if not isinstance(emissions, Gaussian):
        return Moments(occupancy, None, first), not skipped
    if padded:
        lower = second.reshape(n_states, width, padded)[:, :, :width]
        second = np.where(np.tri(width, dtype=bool), lower, lower.transpose(0, 2, 1))
    return Moments(occupancy, None, first, second, centers), not skipped


def check_allowed(data: Labeled, counts: Expectations, model: Any) -> None:
    """Raise ImpossibleSequenceError where the labels take a step of probability zero."""
    startprob, transmat, endprob = model._chain()
    states, ends = data.states, np.cumsum(data.lengths)

    def refuse(rows: IntArray, forbidden: Array, cause: str) -> None:
        for row in rows[forbidden & (states[rows] >= 0)][:1]:
            sequence = int(ends.searchsorted(row, "right"))
            step = int(row - ends[sequence] + data.lengths[sequence])
            names = getattr(model, "state_names_", range(len(startprob)))
            cause = cause.format(
                before=repr(names[states[row - 1]]), state=repr(names[states[row]])
            )
            raise ImpossibleSequenceError(sequence, step, f"its labels {cause}")

    if counts["start"][startprob == 0].any():
        rows = first_positions(data.lengths)
        refuse(rows, startprob[states[rows]] == 0, "start in {state}, which startprob_ forbids")
    if is_sparse(transmat):
        broken = ((counts["trans"] > 0) > (transmat > 0)).nnz
    else:
        broken = counts["trans"][transmat == 0].any()
    if broken:
        rows = data.pairs()
        chances = np.asarray(transmat[states[rows - 1], states[rows]]).ravel()
        refuse(rows, chances == 0, "go from {before} to {state}, which transmat_ forbids")
    if endprob is not None:
        rows = ends[data.lengths > 0] - 1
        refuse(rows, endprob[states[rows]] == 0, "end in {state}, which endprob_ forbids")
