"""Starting values without gathering the data.

A local fit starts from an evenly spread sample of the rows, from their mean, or from the
frequencies of the symbols. The partitions send just that to one worker, which builds a table that
looks the same in those respects, and runs the local initialisation on it.
"""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.emissions.clustering import _scattered, subsample
from cmarkov.hmm.categorical import SymbolModel
from cmarkov.training.attributes import overriding
from cmarkov.vhmm import VariationalGaussianHMM

#: The most values in the stand-in table, unless the sample itself is larger.
MAX_STAND_IN = 2**24
_SPARE_ROWS = 16


class Piece(NamedTuple):
    """What one partition of continuous or count data tells the initialisation."""

    sampled: FloatArray
    #: Rows that show what the sample may miss: rarely filled columns, and unequal totals.
    spare: FloatArray
    means: FloatArray
    n_values: IntArray


def sample_positions(model: Any, n_rows: int) -> IntArray:
    """The rows that a local fit to so many would start from."""
    if isinstance(model, SymbolModel):
        return np.empty(0, np.int64)
    n_groups = model.n_components * getattr(model, "n_mix", 1)
    size = len(subsample(np.broadcast_to(np.int8(0), (n_rows, 1)), n_groups))
    rows = _scattered(n_rows, size)
    return np.arange(n_rows) if isinstance(rows, slice) else rows


def describe(model: Any, table: Array, positions: IntArray) -> Any:
    """A partition's distinct symbols and their counts, or its `Piece`."""
    if isinstance(model, SymbolModel):
        column = table[:, 0]
        return np.unique(column[column == column], return_counts=True)
    totals = np.einsum("ij->i", table, dtype=np.float64, casting="unsafe")
    complete = np.flatnonzero(np.isfinite(totals))
    spare = (
        [complete[[totals[complete].argmin(), totals[complete].argmax()]]] if complete.size else []
    )
    means, n_values = np.zeros(table.shape[1]), np.full(table.shape[1], len(table))
    if len(complete) < len(table):
        for index, column in enumerate(table.T):
            known = np.flatnonzero(np.isfinite(column))
            spare.append(known[_scattered(len(known), _SPARE_ROWS)])
            n_values[index] = len(known)
            means[index] = column[known].mean(dtype=np.float64) if known.size else 0.0
    elif isinstance(model, VariationalGaussianHMM):
        means = np.array([column.mean(dtype=np.float64) for column in table.T])
    sampled = table[positions].astype(np.float64)
    return Piece(sampled, table[np.concatenate(spare)].astype(np.float64), means, n_values)


def initialize(
    model: Any, pieces: list[Any], ranks: IntArray, shape: tuple[int, int], columns: Array | None
) -> None:
    """Start the model. ``ranks`` are the sampled rows' places in `sample_positions`."""
    n_rows, n_sequences = shape
    lengths = np.broadcast_to(np.int64(1), n_sequences)  # only their number is used
    if isinstance(model, SymbolModel):
        model._start(_symbols(pieces, n_rows), lengths, columns)
        return
    given = {}
    if isinstance(model, VariationalGaussianHMM) and model.means_prior is None:
        counts = np.array([piece.n_values for piece in pieces])
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        given["means_prior"] = (shares * [piece.means for piece in pieces]).sum(axis=0)
    with overriding(model, **given):
        model._start(_rows(model, pieces, ranks, n_rows), lengths, columns)


def _symbols(pieces: list[tuple[Array, IntArray]], n_rows: int) -> Array:
    symbols, counts = (np.concatenate(parts) for parts in zip(*pieces, strict=True))
    symbols, places = np.unique(symbols, return_inverse=True)
    share = min(1.0, MAX_STAND_IN / n_rows)
    repeats = np.ceil(np.bincount(places, counts) * share).astype(np.int64)
    missing = np.full(round((n_rows - counts.sum()) * share), np.nan)
    column = symbols.repeat(repeats)
    return (np.concatenate([column, missing]) if missing.size else column)[:, None]


def _rows(model: Any, pieces: list[Piece], ranks: IntArray, n_rows: int) -> FloatArray:
    sample = np.concatenate([piece.sampled for piece in pieces])[np.argsort(ranks)]
    length = min(n_rows, max(MAX_STAND_IN // sample.shape[1], len(sample)))
    positions = sample_positions(model, length)
    others = np.ones(length, bool)
    others[positions] = False
    table = np.resize(sample, (length, sample.shape[1]))
    spare = np.concatenate([piece.spare for piece in pieces])
    free = np.flatnonzero(others[: len(positions) + len(spare)])[: len(spare)]
    table[positions], table[free] = sample[: len(positions)], spare[: len(free)]
    return table
