"""Puts a table's rows in order, and names their places in the library's messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._native.cells import count_rows, group_rows
from cmarkov._typing import Array
from cmarkov.chain.events import Events, sort_rows
from cmarkov.chain.times import read_times as check_times
from cmarkov.cli.tables.labels import read_labels
from cmarkov.cli.tables.table import Table
from cmarkov.cli.tables.times import read_times

_ROW = re.compile(r"^(?:id \d+, )?row (\d+)(?: \(sequence \d+\))?")


class Sequences:
    """The rows by id, then time.

    Attributes:
        ids: the id of each sequence, in sorted order; [None] without an id column.
        lengths: the rows of each.
        rows: each sorted row's position in the table.
    """

    def __init__(self, table: Table) -> None:
        self.table, id, time = table, table.options.id, table.options.time
        self.ids: list[Any] = [None]
        owners = np.zeros(table.n_rows, np.int32)
        if id is not None:
            self.ids, owners = read_labels(table, table.column(id), allow_missing=False)
        self._stamps = stamps = (
            None if time is None else check_times(read_times(table, table.column(time)), time)
        )
        self.lengths = np.zeros(len(self.ids), np.int64)
        # In most logs each id's rows are in order already. Floats from 0 rise as their bits do.
        is_comparable = stamps is None or stamps.dtype.kind != "f" or not np.signbit(stamps).any()
        ticks = None if stamps is None else stamps.view(np.int64)
        if (count_rows(owners, ticks, self.lengths) and is_comparable) or stamps is None:
            self.rows = group_rows(owners, self.lengths)
            return
        self.rows = sort_rows(owners.astype(np.int64), stamps, stable=True)
        if getattr(table.options, "ties", None) != "keep":
            self._refuse_ties(hasattr(table.options, "ties"))

    @cached_property
    def times(self) -> Any:
        """Each sorted row's time, or None."""
        return None if self._stamps is None else self._stamps[self.rows]

    @property
    def is_dated(self) -> bool:
        return self._stamps is not None and self._stamps.dtype.kind in "Mm"

    def events(self) -> Events:
        """The library's view of the order and the times."""
        offsets = np.r_[0, self.lengths.cumsum()]
        return Events(self.ids, offsets, [], self.rows, self.times, self.rows, {})

    def owners(self) -> Array:
        """Each sorted row's sequence."""
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    def in_table_order(self, values: Array) -> Array:
        restored = np.empty_like(values)
        restored[self.rows] = values
        return restored

    def place(self, *positions: int) -> str:
        """Names sorted rows of one sequence for a message."""
        places = " and ".join(self.table.places([int(self.rows[at]) for at in positions]))
        owner = self.ids[int(np.searchsorted(self.lengths.cumsum(), positions[0], "right"))]
        return f"{self.table.name}, {places}" + ("" if owner is None else f" (id {owner!r})")

    @contextmanager
    def placing_errors(self) -> Iterator[None]:
        """The library counts the sorted rows from 0. Users need the line of their file."""
        try:
            yield
        except ValueError as error:
            from cmarkov.inference.errors import ImpossibleSequenceError

            if isinstance(error, ImpossibleSequenceError):
                sequence = error.sequence
                step = min(error.step, self.lengths[sequence] - 1)
                place = self.place(int(self.lengths[:sequence].sum() + step))
                cause = re.sub(r"row \d+", "this row", error.cause)
                raise ValueError(f"{place}: the model rules this out: {cause}") from None
            if not (found := _ROW.match(str(error))):
                raise
            rest = str(error)[found.end() :].replace("check lengths", "check --id")
            raise ValueError(self.place(int(found[1])) + rest) from None

    def _refuse_ties(self, has_option: bool) -> None:
        tied = self.times[1:] == self.times[:-1]
        tied[self.lengths.cumsum()[:-1] - 1] = False
        if tied.any():
            first = int(tied.argmax())
            remedies = [
                *["give --id if the file holds several sequences"] * (self.ids == [None]),
                "give --ties keep to take them in the file's order" if has_option else "delete one",
            ]
            raise ValueError(
                f"{self.place(first, first + 1)}: these rows have the same time; "
                + ", or ".join(remedies)
            )
