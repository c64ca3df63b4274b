"""Writes a table of results as CSV, TSV or Parquet, in the dialect of the input."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import IO, Any

import numpy as np

from cmarkov._threads import map_chunks
from cmarkov._typing import Array
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.columns import Column
from cmarkov.cli.tables.header import fold
from cmarkov.cli.tables.numbers import is_numeric, is_text
from cmarkov.cli.tables.output import Results
from cmarkov.cli.tables.table import Table

# A spreadsheet runs a cell that starts like this as a formula, unless it is a number.
_FORMULA = r"^\s*[=+@＝＋－＠-]"
_SIGNED_NUMBER = r"^\s*[+-]([\d.,' ’" + "\xa0\u202f" + r"]+([eE][+-]?\d+)?%?)?\s*$"
_MAY_START_FORMULA = np.zeros(256, bool)
_MAY_START_FORMULA[[*b"\t\n\f\r =+@-", "＝".encode()[0]]] = True
_CELLS_AT_ONCE = 1 << 17


def write_table(
    results: Results,
    path: str,
    table: Table,
    columns: Sequence[tuple[str, Array | Sequence[Any]]],
    beside_input: Callable[[int], Array | None] | None = None,
) -> None:
    """Write named columns: arrays of numbers, or lists of labels.

    With ``beside_input`` they follow the input's own columns. It gives the parsed values of any of
    those, which Parquet stores in place of their text.
    """
    extension = os.path.splitext(path)[1].lower()
    names: list[str] = []
    contents = []
    if beside_input is not None:
        names += table.names
        for at, column in table.columns.items():
            is_parsed = extension == ".parquet" and is_text(column.kind)
            if is_parsed and (numbers := beside_input(at)) is not None:
                column = Column([_cells(numbers)])
            contents.append(column.rows())
    n_kept = len(names)
    for name, values in columns:
        names.append(_unused(name, names))
        contents.append(pa.chunked_array([_cells(values)]))
    with results.draft(path) as draft, open(draft, "wb") as file:
        if extension == ".parquet":
            _write_parquet(file, names, contents)
        else:
            file.write("\ufeff".encode() * (table.needs_mark and path != "-"))
            _write_text(file, names, contents, table, _separator(table, extension), n_kept)


def _cells(values: Array | Sequence[Any]) -> Cells:
    if not isinstance(values, np.ndarray) and set(map(type, values)) == {int}:
        values = np.array(values)
    if not isinstance(values, np.ndarray) or values.dtype.kind == "O":
        return arrow.from_texts(list(map(str, values)))
    cells = arrow.from_numpy(values)
    if values.dtype.kind == "f" and (is_nan := np.isnan(values)).any():
        return arrow.call("if_else", arrow.from_numpy(is_nan), pa.nulls(1, cells.type)[0], cells)
    return cells


def _write_parquet(file: IO[bytes], names: list[str], contents: list[Any]) -> None:
    from pyarrow import parquet

    unique: list[str] = []
    for at, name in enumerate(names):
        unique.append(_unused(name or f"column{at + 1}", unique))
    parquet.write_table(pa.Table.from_arrays(contents, unique), file)


def _write_text(
    file: IO[bytes],
    names: list[str],
    contents: list[Any],
    table: Table,
    separator: str,
    n_kept: int,
) -> None:
    """PyArrow's own writer would put quotation marks round every text."""

    def lines(batch: Any) -> Array:
        texts = []
        for at, cells in enumerate(batch.columns):
            text = arrow.as_text(cells)
            if not is_numeric(cells.type):
                text = _inert(text)
            elif at >= n_kept and table.decimal == "comma":
                text = arrow.replace(text, ".", ",")
            texts.append(_quoted(text, separator))
        texts[-1] = arrow.join(texts[-1], "\n")
        return arrow.to_bytes(arrow.join(*texts, separator=separator))[1]

    header = _quoted(_inert(arrow.from_texts(names)), separator).to_pylist()
    file.write(f"{separator.join(header)}\n".encode())
    rows = pa.Table.from_arrays(contents, names)
    batches = rows.to_batches(max(_CELLS_AT_ONCE // len(names), 4096))
    for content in map_chunks(lines, batches, table.options.jobs):
        file.write(content.data)


def _separator(table: Table, extension: str) -> str:
    if extension == ".tsv":
        return "\t"
    if table.separator == ";" or (table.decimal == "comma" and extension == ".csv"):
        return ";"
    return "," if extension == ".csv" else table.separator


def _inert(cells: Cells) -> Cells:
    """With an apostrophe before what a spreadsheet would run."""
    where = _MAY_START_FORMULA.take(arrow.first_bytes(cells))
    if where.any():
        some = arrow.take(cells, np.flatnonzero(where))
        is_formula = ~arrow.matches(some, _SIGNED_NUMBER)
        where[where] = is_formula & arrow.matches(some, _FORMULA) if is_formula.any() else False
    return arrow.change(cells, where, lambda formulas: arrow.join("'", formulas))


def _quoted(cells: Cells, separator: str) -> Cells:
    text, where = arrow.to_bytes(cells)[1].tobytes(), np.zeros(len(cells), bool)
    for code in f'{separator}"\n\r'.encode():
        if code in text:
            where |= arrow.holds(cells, partial(np.equal, code))
    return arrow.change(
        cells, where, lambda some: arrow.join('"', arrow.replace(some, '"', '""'), '"')
    )


def _unused(name: str, names: list[str]) -> str:
    taken, number, chosen = set(map(fold, names)), 1, name
    while fold(chosen) in taken:
        number += 1
        chosen = f"{name}_{number}"
    return chosen
