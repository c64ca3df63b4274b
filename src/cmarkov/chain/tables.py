"""Picks columns out of the kinds of table that users hold."""

import sys
from collections.abc import Mapping, Set
from typing import Any

from cmarkov.chain.labels import preview


def select_columns(table: Any, names: list[Any]) -> dict[Any, Any]:
    """The named columns, each in its own library's form."""
    if isinstance(table, Mapping):
        _check_names(names, list(table))
        columns = {name: table[name] for name in names}
        for name, column in columns.items():
            is_column = hasattr(column, "__len__") and not isinstance(column, Mapping | Set)
            if not is_column or getattr(column, "ndim", 1) != 1:
                raise ValueError(
                    f"column {name!r} must be a list or a 1-D array, not {type(column).__name__}"
                    + ("; for a frame, use to_dict('list')" if isinstance(column, Mapping) else "")
                )
            if len(column) != len(columns[names[0]]):
                raise ValueError(
                    f"column {name!r} has {len(column):,} rows, but column {names[0]!r} has "
                    f"{len(columns[names[0]]):,}"
                )
        return columns
    import narwhals as nw

    library = type(table).__module__.partition(".")[0]
    if library == "pandas" and hasattr(table, "columns"):
        return _select_from_pandas(table, names)
    if library == "pyarrow" and type(table).__name__ == "RecordBatch":
        table = sys.modules["pyarrow"].Table.from_batches([table])
    frame = nw.from_native(table, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        _check_names(names, frame.collect_schema().names())
        frame = frame.select(*dict.fromkeys(names)).collect()
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            "the table must be a pandas, Polars or Arrow frame or a dict of columns, "
            f"not {type(table).__name__}"
        )
    _check_names(names, frame.columns)
    return {name: frame.get_column(name).to_native() for name in names}


def _select_from_pandas(frame: Any, names: list[Any]) -> dict[Any, Any]:
    """A named level of the index serves as a column, as it does in pandas' own grouping."""
    present = list(frame.columns)
    levels = [name for name in frame.index.names if name is not None and name not in present]
    _check_names(names, present + levels)
    return {
        name: frame.index.get_level_values(name).to_series() if name in levels else frame[name]
        for name in names
    }


def _check_names(wanted: list[Any], present: list[Any]) -> None:
    for name in wanted:
        if name not in present:
            raise ValueError(f"the table has no column {name!r}; it has {preview(present, 20)}")
        if present.count(name) > 1:
            raise ValueError(f"the table has more than one column {name!r}")
