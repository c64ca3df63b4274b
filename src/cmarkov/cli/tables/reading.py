"""Reads the table that a command was given."""

import argparse
import gzip
import io
import re
import sys
import zlib
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from cmarkov.cli.tables.delimited import DelimitedTable
from cmarkov.cli.tables.table import ParquetTable, Table

_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_COMPRESSED = re.compile(rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd")  # bzip2, xz, Zstandard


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
        start = file.peek(8)[:8]
        if start.startswith(_WORKBOOKS):
            raise ValueError(f"{name} is a workbook or a zip file; save the table as CSV")
        if _COMPRESSED.match(start):
            raise ValueError(f"{name} is compressed, but not by gzip; unpack it first")
        if start.startswith(b"PAR1\x15") or name.lower().endswith(".parquet"):
            parquet = ParquetTable(name, options)
            parquet.load(file, names, whole)
            return parquet
        if start.startswith(b"\x1f\x8b"):
            file = stack.enter_context(gzip.open(file))
        text = DelimitedTable(name, options)
        try:
            text.load(file, names, whole)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"{name} is a damaged gzip file: {error}") from None
        return text
