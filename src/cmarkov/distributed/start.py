"""Starting values without gathering the data.

A local fit starts from an evenly spread sample of the rows, and from their overall mean or the
frequencies of the symbols. The partitions send just that to one worker, which builds a table that
looks the same in those respects, and runs the local initialisation on it.
"""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.base.starts import ordered_sample
from cmarkov.emissions.clustering import scattered, subsample
from cmarkov.emissions.symbols import excerpt
from cmarkov.hmm.categorical import SymbolModel
from cmarkov.training.attributes import overriding
from cmarkov.vhmm import VariationalGaussianHMM

#: The most values in the stand-in table, unless the sample itself is larger.
MAX_STAND_IN = 2**24
_SPARE_ROWS = 16


class Symbols(NamedTuple):
    """What one partition of symbols tells the initialisation. NaN counts as a symbol."""

    sampled: Array
    distinct: Array
    counts: IntArray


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
        return _positions(excerpt(n_rows), n_rows)
    return np.append(_scattered(model, n_rows), _positions(ordered_sample(model, n_rows), n_rows))


def _scattered(model: Any, n_rows: int) -> IntArray:
    n_groups = model.n_components * getattr(model, "n_mix", 1)
    size = len(subsample(np.broadcast_to(np.int8(0), (n_rows, 1)), n_groups))
    return _positions(scattered(n_rows, size), n_rows)


def _positions(rows: slice | IntArray, n_rows: int) -> IntArray:
    return np.arange(n_rows) if isinstance(rows, slice) else rows


def describe(model: Any, table: Array, positions: IntArray) -> Any:
    """A partition's `Symbols` or `Piece`."""
    if isinstance(model, SymbolModel):
        return Symbols(table[positions, 0], *np.unique(table, return_counts=True))
    totals = np.einsum("ij->i", table, dtype=np.float64, casting="unsafe")
    complete = np.flatnonzero(np.isfinite(totals))
    spare = (
        [complete[[totals[complete].argmin(), totals[complete].argmax()]]] if complete.size else []
    )
    means, n_values = np.zeros(table.shape[1]), np.full(table.shape[1], len(table))
    if len(complete) < len(table):
        for index, column in enumerate(table.T):
            known = np.flatnonzero(np.isfinite(column))
            spare.append(known[scattered(len(known), _SPARE_ROWS)])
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
    sample = np.concatenate([piece.sampled for piece in pieces])[np.argsort(ranks)]
    if isinstance(model, SymbolModel):
        model._start(_symbols(model, pieces, sample, n_rows), lengths, columns)
        return
    given = {}
    if isinstance(model, VariationalGaussianHMM) and model.means_prior is None:
        counts = np.array([piece.n_values for piece in pieces])
        shares = counts / np.maximum(counts.sum(axis=0), 1)
        given["means_prior"] = (shares * [piece.means for piece in pieces]).sum(axis=0)
    sample, ordered = np.split(sample, [len(_scattered(model, n_rows))])
    fresh = model._fresh_letters()
    with overriding(model, **given):
        model._start(_rows(model, pieces, sample, n_rows), lengths, columns)
    model._improve_start(ordered, None, fresh)


def _symbols(model: Any, pieces: list[Symbols], sample: Array, n_rows: int) -> Array:
    length = min(n_rows, MAX_STAND_IN)
    column, others = np.empty(length, sample.dtype), np.ones(length, bool)
    positions = sample_positions(model, length)
    column[positions], others[positions] = sample, False
    symbols, places = np.unique(np.concatenate([p.distinct for p in pieces]), return_inverse=True)
    counts = np.bincount(places, np.concatenate([piece.counts for piece in pieces]))
    left = np.ceil(counts * (length / n_rows)).astype(np.int64)
    left -= np.bincount(symbols.searchsorted(column[~others]), minlength=len(symbols))
    # What rounding up leaves over is cut from the low end: the highest symbol sizes the alphabet.
    column[others] = symbols.repeat(np.maximum(left, 0))[::-1][: np.count_nonzero(others)]
    return column[:, None]


def _rows(model: Any, pieces: list[Piece], sample: FloatArray, n_rows: int) -> FloatArray:
    length = min(n_rows, max(MAX_STAND_IN // sample.shape[1], len(sample)))
    positions = _scattered(model, length)
    others = np.ones(length, bool)
    others[positions] = False
    table = np.resize(sample, (length, sample.shape[1]))
    spare = np.concatenate([piece.spare for piece in pieces])
    free = np.flatnonzero(others[: len(positions) + len(spare)])[: len(spare)]
    table[positions], table[free] = sample[: len(positions)], spare[: len(free)]
    return table
