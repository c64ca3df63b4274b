"""The cells of one input file, held by DuckDB as they were written."""

import argparse
import os
import shutil
from collections.abc import Sequence
from typing import IO, Any, NoReturn

from cmarkov.cli.tables.database import Database, QueryError
from cmarkov.cli.tables.header import find_column

#: What R, pandas, databases and spreadsheets write for a missing number, in lower case.
MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "nan", "null")


class Table:
    """Column ``i`` is ``c{i}`` of the SQL table ``cells``. Rows count from 0, without blank ones.

    Attributes:
        names: the header.
        types: the SQL type of each column.
        separator: what parts the cells of a text file.
        decimal: the decimal mark, once it is known.
        doubts_point: whether the file hints that a point might separate thousands.
        needs_mark: whether results need a byte order mark, without which Excel garbles UTF-8.
    """

    names: list[str]
    types: list[str]
    n_rows: int
    separator = ","
    doubts_point = False
    needs_mark = False

    def __init__(self, database: Database, name: str, options: argparse.Namespace) -> None:
        self.database, self.name, self.options = database, name, options
        self.decimal: str | None = options.decimal

    def column(self, name: str) -> int:
        return find_column(self.name, self.names, name)

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where a user finds each of these rows."""
        return [f"row {row + 1}" for row in rows]

    def each(self, expression: str) -> Any:
        """An array of the value of an SQL expression in each row, masked where it is null."""
        if self.database.n_threads == 1:
            return self.database.arrays(f"SELECT {expression} FROM cells")[0]
        rows, values = self.database.arrays(f"SELECT rowid, {expression} FROM cells")
        # With several threads, some releases of DuckDB deliver the rows out of order.
        return values if (rows[1:] > rows[:-1]).all() else values[rows.argsort(kind="stable")]

    def cell(self, column: int, row: int) -> str:
        query = f"SELECT c{column}::VARCHAR FROM cells ORDER BY rowid LIMIT 1 OFFSET {int(row)}"
        return str(self.database.rows(query)[0][0] or "").strip()

    def refuse(self, column: int, row: int, problem: str) -> NoReturn:
        """Raise the error for one cell. ``problem`` follows its text."""
        text = self.cell(column, row)
        shown = f"{text:.60}" if text.isprintable() else f"{text!a:.60}"[1:-1]
        raise ValueError(
            f"{self.name}, {self.places([row])[0]}, column {self.names[column]!r}: "
            f"{f'{shown!r}' if text else 'the empty cell'} {problem}"
        )

    def note(self, text: str) -> None:
        """Tell the user, once the command has succeeded, how something was read."""
        self.options.notes.append(f"{self.name}: {text}")

    def _chosen(self, wanted: Sequence[str], whole: bool) -> list[int]:
        """The columns to load."""
        found = [self.column(name) for name in wanted]
        for at, column in enumerate(found):
            if column in found[:at]:
                raise ValueError(f"column {self.names[column]!r} is named twice in the options")
        return list(range(len(self.names))) if whole else found

    def _count_rows(self) -> None:
        self.n_rows = self.database.rows("SELECT count(*) FROM cells")[0][0]
        if not self.n_rows:
            raise ValueError(f"{self.name} has a header but no rows")


class ParquetTable(Table):
    def load(self, file: IO[bytes], path: str | None, wanted: Sequence[str], whole: bool) -> None:
        """``path`` is given if the bytes can be read there again."""
        link = self.database.path("input.parquet")
        if path is not None and os.name == "posix":
            os.symlink(os.path.realpath(path), link)
        else:
            with open(link, "wb") as copy:
                shutil.copyfileobj(file, copy)
        source = f"read_parquet({self.database.source('input.parquet')}, hive_partitioning=false)"
        try:
            described = self.database.rows(f"DESCRIBE FROM {source}")
            self.names, self.types = [row[0] for row in described], [row[1] for row in described]
            picks = ", ".join(f"#{at + 1} AS c{at}" for at in self._chosen(wanted, whole))
            self.database.run(f"CREATE TABLE cells AS SELECT {picks} FROM {source}")
        except QueryError as error:
            reason = error.reason.replace(link, self.name)
            raise ValueError(f"{self.name} cannot be read as Parquet: {reason}") from None
        self._count_rows()
