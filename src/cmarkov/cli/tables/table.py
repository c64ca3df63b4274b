"""The cells of one input file, held by PyArrow as they were written."""

import argparse
from collections.abc import Callable, Sequence
from typing import IO, Any, NoReturn, TypeVar

import numpy as np

from cmarkov._threads import map_chunks
from cmarkov._typing import Array
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.header import find_column

Result = TypeVar("Result")

_PIECE_ROWS = 1 << 16
#: What R, pandas, databases and spreadsheets write for a missing number, in lower case.
MISSING_NUMBERS = ("", "na", "n/a", "#n/a", "nan", "null")


class Table:
    """Rows and columns count from 0. Blank rows are left out.

    Attributes:
        names: the header.
        columns: the cells of those that were read, by position, in pieces that are not empty.
        separator: what parts the cells of a text file.
        decimal: the decimal mark, once it is known.
        doubts_point: whether the file hints that a point might separate thousands.
        needs_mark: whether results need a byte order mark, without which Excel garbles UTF-8.
    """

    names: list[str]
    columns: dict[int, list[Cells]]
    n_rows: int
    separator = ","
    doubts_point = False
    needs_mark = False

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        self.name, self.options = name, options
        self.decimal: str | None = options.decimal

    def column(self, name: str) -> int:
        return find_column(self.name, self.names, name)

    def places(self, rows: Sequence[int]) -> list[str]:
        """Where a user finds each of these rows."""
        return [f"row {row + 1}" for row in rows]

    def kind(self, column: int) -> Any:
        """The Arrow type of a column's values."""
        kind = self.columns[column][0].type
        return kind.value_type if pa.types.is_dictionary(kind) else kind

    def map(self, column: int, convert: Callable[[Cells], Result]) -> list[Result]:
        """What a function makes of each piece of a column."""
        return list(map_chunks(convert, self.columns[column], self.options.jobs))

    def each(self, column: int, convert: Callable[[Cells], Array]) -> Array:
        """An array of what a function makes of each row."""
        return np.concatenate(self.map(column, convert))

    def texts(self, column: int, start: int, stop: int) -> Cells:
        """Some rows of a column, as text."""
        pieces = pa.chunked_array(self.columns[column])[start:stop].chunks
        return pa.concat_arrays(list(map(arrow.as_text, pieces)))

    def cell(self, column: int, row: int) -> str:
        return str(self.texts(column, row, row + 1)[0].as_py()).strip()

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
        self.n_rows = sum(map(len, next(iter(self.columns.values()))))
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
        self.columns = {at: _pieces(found.column(at if whole else self.names[at])) for at in chosen}
        self._count_rows()


def _pieces(column: Any) -> list[Cells]:
    pieces = []
    for chunk in column.chunks:
        # A long dictionary would be worked through again for each piece.
        size = max(_PIECE_ROWS, 8 * len(getattr(chunk, "dictionary", ())))
        pieces += [chunk[start : start + size] for start in range(0, len(chunk), size)]
    return pieces
