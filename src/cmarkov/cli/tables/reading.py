"""Reads the table that a command was given."""

import argparse
import io
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from cmarkov.cli.tables.delimited import DelimitedTable
from cmarkov.cli.tables.table import ParquetTable, Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    options: argparse.Namespace, wanted: Sequence[str | None], whole: bool = False
) -> Table:
    """The named columns of ``options.file``, or with ``whole`` all of them."""
    names = [name for name in wanted if name is not None]
    path = None if options.file == "-" else options.file
    name = "standard input" if path is None else path
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path is None else stack.enter_context(open(path, "rb"))
        if not hasattr(file, "peek"):
            file = io.BufferedReader(file)
        start = file.peek(4)[:4]
        if start in _WORKBOOKS:
            raise ValueError(f"{name} is a workbook or a zip file; save the table as CSV")
        if (start == b"PAR1" and b"\x15" in file.peek(5)[4:5]) or name.lower().endswith(".parquet"):
            parquet = ParquetTable(name, options)
            parquet.load(file, names, whole)
            return parquet
        if start.startswith(b"\x1f\x8b"):
            import gzip

            file = stack.enter_context(gzip.open(file))
        text = DelimitedTable(name, options)
        try:
            text.load(file, names, whole)
        except (EOFError, zlib.error) as error:
            raise ValueError(f"{name} is a damaged gzip file: {error}") from None
        return text
