"""Writes a table of results as CSV, TSV or Parquet, in the dialect of the input."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cmarkov._typing import Array
from cmarkov.cli.tables.database import QueryError, quote
from cmarkov.cli.tables.header import fold
from cmarkov.cli.tables.output import Results
from cmarkov.cli.tables.table import Table

# A spreadsheet runs a cell that starts like this as a formula, unless it is a number.
_FORMULA = r"^\s*[=+@＝＋－＠-]"
_SIGNED_NUMBER = r"\s*[+-]([\d.,' ’" + "\xa0\u202f" + r"]+([eE][+-]?\d+)?%?)?\s*"


def write_table(
    results: Results,
    path: str,
    table: Table,
    columns: Sequence[tuple[str, Array | Sequence[Any]]],
    beside_input: Mapping[int, Array] | None = None,
) -> None:
    """Write named columns: arrays of numbers, or lists of labels.

    With ``beside_input`` they follow the input's own columns. It holds the parsed values of any of
    those, which Parquet stores in place of their text.
    """
    database, extension = table.database, os.path.splitext(path)[1].lower()
    is_parquet = extension == ".parquet"
    names: list[str] = []
    picks: list[str] = []
    added: dict[str, Array] = {}

    def add(values: Array | Sequence[Any]) -> str:
        name = f"r{len(added)}"
        if not isinstance(values, np.ndarray):
            are_integers = all(type(value) is int for value in values)
            values = np.array(
                values if are_integers else [*map(str, values)], None if are_integers else object
            )
        added[name] = np.ascontiguousarray(values)
        if is_parquet or values.dtype.kind in "iuM":
            return name
        if values.dtype.kind == "O":
            return _as_text(f"{name}::VARCHAR")
        return f"replace({name}::VARCHAR, '.', ',')" if table.decimal == "comma" else name

    if beside_input is not None:
        names += table.names
        for at, kind in enumerate(table.types):
            is_text = kind == "VARCHAR"
            if is_parquet:
                picks.append(add(beside_input[at]) if is_text and at in beside_input else f"c{at}")
            else:
                is_free = is_text or kind.startswith(("BLOB", "ENUM", "JSON", "VARIANT"))
                picks.append(_as_text(f"c{at}::VARCHAR") if is_free else f"c{at}")
    for name, values in columns:
        names.append(_unused(name, names))
        picks.append(add(values))
    database.connection.register("added", added)
    source = "added" if beside_input is None else "cells POSITIONAL JOIN added"
    draft = results.draft(path)
    if is_parquet:
        unique: list[str] = []
        for at, name in enumerate(names):
            unique.append(_unused(name or f"column{at + 1}", unique))
        quoted = ('"' + name.replace('"', '""') + '"' for name in unique)
        picks = [f"{pick} AS {name}" for pick, name in zip(picks, quoted, strict=True)]
        settings = "FORMAT parquet"
    else:
        separator = _separator(table, extension)
        header = io.StringIO()
        header.write("\ufeff" * (table.needs_mark and path != "-"))
        csv.writer(header, delimiter=separator, lineterminator="\n").writerow(map(_name, names))
        settings = (
            f"FORMAT csv, DELIMITER {quote(separator)}, HEADER false, "
            f"PREFIX {quote(header.getvalue())}, SUFFIX chr(10)"
        )
    try:
        database.run(
            f"COPY (SELECT {', '.join(picks)} FROM {source}) TO {quote(draft)} ({settings})"
        )
    except QueryError as error:
        raise ValueError(f"cannot write {path}: {error.reason}") from None
    finally:
        database.connection.unregister("added")


def _separator(table: Table, extension: str) -> str:
    if extension == ".tsv":
        return "\t"
    if table.separator == ";" or (table.decimal == "comma" and extension == ".csv"):
        return ";"
    return "," if extension == ".csv" else table.separator


def _as_text(cell: str) -> str:
    """SQL that puts an apostrophe before what a spreadsheet would run."""
    is_formula = (
        f"({cell} < '0' OR {cell} >= '=' AND {cell} < 'A' OR {cell} >= '＋') "
        f"AND regexp_matches({cell}, {quote(_FORMULA)}) "
        f"AND NOT regexp_full_match({cell}, {quote(_SIGNED_NUMBER)})"
    )
    return f"CASE WHEN {is_formula} THEN '''' || {cell} ELSE nullif({cell}, '') END"


def _name(name: str) -> str:
    return f"'{name}" if re.match(_FORMULA, name) else name


def _unused(name: str, names: list[str]) -> str:
    taken, number, chosen = set(map(fold, names)), 1, name
    while fold(chosen) in taken:
        number += 1
        chosen = f"{name}_{number}"
    return chosen
