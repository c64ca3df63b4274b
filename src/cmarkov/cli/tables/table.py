"""The cells of one input file, held by PyArrow as they were written."""

import argparse
from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import IO, Any, NoReturn

from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import pa
from cmarkov.cli.tables.columns import Column
from cmarkov.cli.tables.header import column_finder

#: What R, pandas, databases and spreadsheets write for a missing number, in lower case.
MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "nan", "null")


class Table:
    """Rows and columns count from 0. Blank rows are left out.

    Attributes:
        names: the header.
        columns: the cells of those that were read, by position.
        separator: what parts the cells of a text file.
        decimal: the decimal mark, once it is known.
        doubts_point: whether the file hints that a point might separate thousands.
        needs_mark: whether results need a byte order mark, without which Excel garbles UTF-8.
        n_nameless: how many last rows hold only figures, though all others start with a name.
    """

    names: list[str]
    columns: dict[int, Column]
    n_rows: int
    separator = ","
    doubts_point = False
    needs_mark = False
    n_nameless = 0

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options = name, options
        self.decimal: str | None = options.decimal

    @cached_property
    def column(self) -> Callable[[str], int]:
        """The position of the column that a user named."""
        return column_finder(self.name, self.names)

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where a user finds each of these rows."""
        return [f"row {row + 1}" for row in rows]

    def cell(self, column: int, row: int) -> str:
        return str(self.columns[column].texts(row, row + 1)[0].as_py()).strip()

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
        for column, count in Counter(found).items():
            if count > 1:
                raise ValueError(f"column {self.names[column]!r} is named twice in the options")
        return list(range(len(self.names))) if whole else found

    def _count_rows(self) -> None:
        self.n_rows = next(iter(self.columns.values())).n_rows
        if not self.n_rows:
            raise ValueError(f"{self.name} has a header but no rows")


class ParquetTable(Table):
    def load(self, file: IO[bytes], wanted: Sequence[str], whole: bool) -> None:
        """PyArrow would take a user's file name for a URL, so it is given the open file."""
        from pyarrow import parquet

        opener: Any = parquet.ParquetFile
        try:
            source = file if file.seekable() else pa.BufferReader(file.read())
            layout = opener(source)
            self.names = layout.schema_arrow.names
            chosen = self._chosen(wanted, whole)
            names = [self.names[self.column(name)] for name in wanted]
            texts = [leaf.path for leaf in layout.schema if leaf.physical_type == "BYTE_ARRAY"]
            found = opener(
                source,
                metadata=layout.metadata,
                read_dictionary=[name for name in names if name in texts and not whole],
                pre_buffer=False,
                page_checksum_verification=True,
            ).read(None if whole else names, use_threads=False)
            found.validate(full=True)
        except MemoryError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            reason = str(error).strip().partition("\n")[0]
            raise ValueError(f"{self.name} cannot be read as Parquet: {reason}") from None
        self.columns = {}
        for at in chosen:
            cells = found.column(at if whole else self.names[at])
            if whole and pa.types.is_dictionary(cells.type):  # its nulls are to be written again
                cells = arrow.cast(cells, cells.type.value_type)
            self.columns[at] = Column.from_chunks(cells)
        self._count_rows()
