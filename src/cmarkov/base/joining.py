"""A list of sequences as ``X, lengths``."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cmarkov._checks import as_table
from cmarkov._typing import Array
from cmarkov.base.abstract import _column_names


class _NamedTable(np.ndarray[Any, Any]):
    """Carries the column names of joined data frames to the estimators, which check them."""

    columns: list[Any]


def joined(sequences: Sequence[Any], item: str) -> tuple[Array, list[int]]:
    """The rows end to end, and the lengths. Errors call a sequence ``item.format(its index)``."""
    tables = [as_table(each, item.format(index)) for index, each in enumerate(sequences)]
    filled = [index for index, table in enumerate(tables) if len(table)]
    if not filled:
        return tables[0] if tables else np.empty((0, 1)), [0] * len(tables)
    first, names = filled[0], _column_names(sequences[filled[0]])
    for index in filled:
        same_width = tables[index].shape[1] == tables[first].shape[1]
        if not same_width or _column_names(sequences[index]) != names:
            raise ValueError(f"{item.format(index)} has other columns than {item.format(first)}")
    rows: Any = np.concatenate([tables[index] for index in filled])
    if names is not None:
        rows = rows.view(_NamedTable)
        rows.columns = names
    return rows, [len(table) for table in tables]
