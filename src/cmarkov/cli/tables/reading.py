"""Opens the table that a command was given."""

import argparse
import io
import os
import stat
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from cmarkov.cli.tables.database import open_database
from cmarkov.cli.tables.delimited import DelimitedTable
from cmarkov.cli.tables.table import ParquetTable, Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_table(
    options: argparse.Namespace, wanted: Sequence[str | None], whole: bool = False
) -> Iterator[Table]:
    """The named columns of ``options.file``, or with ``whole`` all of them."""
    names = [name for name in wanted if name is not None]
    path = None if options.file == "-" else options.file
    name = "standard input" if path is None else path
    with ExitStack() as stack:
        file: Any = sys.stdin.buffer if path is None else stack.enter_context(open(path, "rb"))
        if not hasattr(file, "peek"):
            file = io.BufferedReader(file)
        database = stack.enter_context(open_database(options.jobs))
        start = file.peek(4)[:4]
        if start in _WORKBOOKS:
            raise ValueError(f"{name} is a workbook or a zip file; save the table as CSV")
        if (start == b"PAR1" and b"\x15" in file.peek(5)[4:5]) or name.lower().endswith(".parquet"):
            is_regular = path is not None and stat.S_ISREG(os.fstat(file.fileno()).st_mode)
            parquet = ParquetTable(database, name, options)
            parquet.load(file, path if is_regular else None, names, whole)
            yield parquet
            return
        if start.startswith(b"\x1f\x8b"):
            import gzip

            file = stack.enter_context(gzip.open(file))
        text = DelimitedTable(database, name, options)
        try:
            text.load(file, names, whole)
        except (EOFError, zlib.error) as error:
            raise ValueError(f"{name} is a damaged gzip file: {error}") from None
        yield text
