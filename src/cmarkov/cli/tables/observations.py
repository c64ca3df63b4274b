"""The rows of a table as an HMM reads them."""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cmarkov._native.cells import place_columns
from cmarkov._typing import Array, FloatArray
from cmarkov.chain.labels import MISSING, preview
from cmarkov.cli.tables.labels import Labels, label_finder, read_labels
from cmarkov.cli.tables.numbers import read_numbers
from cmarkov.cli.tables.output import counted
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.strays import SUMMARY_ADVICE, mean_among, sum_among
from cmarkov.cli.tables.table import Table

if TYPE_CHECKING:
    from cmarkov.training import Vocabulary

#: The options that a fitted model keeps in ``table_options_``.
REMEMBERED = ("id", "time", "ties", "spelling")


class Observations(NamedTuple):
    """``X`` is in the order of ``sequences``. Numbers in it come from the table's ``columns``."""

    X: Array
    sequences: Sequences
    columns: Sequence[int] = ()

    @property
    def lengths(self) -> Array:
        return self.sequences.lengths

    def parsed(self, column: int) -> Array | None:
        """The numbers of one of the table's columns, in its order, if ``X`` has them."""
        if column not in self.columns:
            return None
        return self.sequences.in_table_order(self.X[:, self.columns.index(column)])

    def figures(self) -> dict[str, int]:
        missing = np.count_nonzero(np.isnan(self.X)) if self.X.dtype.kind == "f" else 0
        return {"n_rows": len(self.X), "n_sequences": len(self.lengths), "n_missing": int(missing)}

    def __str__(self) -> str:
        rows, sequences, missing = self.figures().values()
        gaps = f", with {counted(missing, 'missing value')}" if missing else ""
        return f"{counted(rows, 'row')} in {counted(sequences, 'sequence')}{gaps}"


def read_values(table: Table, column: int, are_counts: bool) -> FloatArray:
    """A numeric column that has no row of totals."""
    advice = "for symbols give --family categorical" * (table.options.command == "fit")
    values = read_numbers(table, column, advice)
    if not table.options.all_rows and (row := sum_among(values)) is not None:
        table.refuse(column, row, f"is the sum of the other rows; {SUMMARY_ADVICE}")
    if (row := mean_among(values, table.n_nameless)) is not None:
        table.refuse(column, row, f"is the mean of the other rows; {SUMMARY_ADVICE}")
    if are_counts and (wrong := (values < 0) | (values % 1 > 0) | (values > 2**53)).any():
        table.refuse(column, int(wrong.argmax()), "is not a count: a whole number from 0")
    return values


def numeric(sequences: Sequences, names: Sequence[str], are_counts: bool) -> Observations:
    table, rows = sequences.table, sequences.rows
    columns = list(map(table.column, names))
    if len(columns) == 1:
        values = read_values(table, columns[0], are_counts)
        return Observations(values.take(rows)[:, None], sequences, columns)
    X = np.empty((len(rows), len(columns)))
    # One column at a time would fetch each line of the cache eight times.
    for at in range(0, len(columns), 8):
        place_columns(
            [read_values(table, c, are_counts) for c in columns[at : at + 8]], rows, X, at
        )
    return Observations(X, sequences, columns)


def new_symbols(
    sequences: Sequences, name: str, options: argparse.Namespace
) -> tuple[Observations, "Vocabulary"]:
    """The symbols of a column in sorted order, after the unknown one if rare ones are pooled."""
    from cmarkov.training import Vocabulary

    table = sequences.table
    found = read_labels(table, table.column(name))
    if not found.labels:
        raise ValueError(f"{table.name}: column {name!r} has no values")
    vocabulary = Vocabulary(found.labels)
    if options.min_count is not None:
        vocabulary = Vocabulary.from_sequences(found.values(), min_count=options.min_count)
    return _encoded(sequences, name, found, vocabulary, True), vocabulary


def known_symbols(
    sequences: Sequences, name: str, vocabulary: "Vocabulary", refuse_unknown: bool
) -> Observations:
    found = read_labels(sequences.table, sequences.table.column(name))
    return _encoded(sequences, name, found, vocabulary, refuse_unknown)


def _encoded(
    sequences: Sequences, name: str, found: Labels, vocabulary: "Vocabulary", refuse_unknown: bool
) -> Observations:
    table = sequences.table
    find = label_finder(vocabulary, table.options.spelling == "merge")
    other = MISSING if vocabulary.unknown is None else vocabulary.index(vocabulary.unknown)
    numbers = [other if (at := find(label)) is None else at for label in found.labels]
    codes: Any = np.array([*numbers, MISSING])[found.codes]
    if refuse_unknown and MISSING in numbers:
        table.refuse(
            table.column(name),
            int(np.argmax((codes == MISSING) & (found.codes != MISSING))),
            f"is not among the model's symbols, {preview(vocabulary.labels)}; give --unknown "
            "missing to pass over such values",
        )
    codes = codes[sequences.rows]
    X = np.where(codes == MISSING, np.nan, codes) if codes.min() == MISSING else codes
    return Observations(X[:, None], sequences)
