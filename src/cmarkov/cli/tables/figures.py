"""A command's figures as JSON."""

import json
import math
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._typing import Array
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import pa

_LONG_ARRAY = 200


def as_json(value: Any) -> str:
    """Strict JSON. A number that is not finite becomes null."""
    if is_sparse(value):
        entries = value.tocoo()
        value = {"rows": entries.row, "columns": entries.col, "values": entries.data}
    elif isinstance(value, np.ndarray | np.generic):
        if value.size > _LONG_ARRAY and value.dtype.kind in "iuf" and np.isfinite(value).all():
            return _numbers(np.asarray(value))
        value = value.tolist()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        pairs = (f"{as_json(str(key))}: {as_json(item)}" for key, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list | tuple) and not {str, int}.issuperset(map(type, value)):
        return f"[{', '.join(map(as_json, value))}]"
    if isinstance(value, float):
        return repr(value) if math.isfinite(value) else "null"
    return json.dumps(value, ensure_ascii=False, allow_nan=False)


def _numbers(values: Array) -> str:
    """PyArrow spells numbers several times as fast as Python does."""
    items = arrow.as_text(arrow.from_numpy(values.ravel()))
    items = arrow.cast(items, pa.large_string())
    for size in values.shape[::-1]:
        rows = pa.LargeListArray.from_arrays(
            arrow.from_numpy(np.arange(0, len(items) + 1, size)), items
        )
        opening, comma, closing, nothing = arrow.cast(
            arrow.from_texts(["[", ", ", "]", ""]), items.type
        )
        items = arrow.call(
            "binary_join_element_wise",
            opening,
            arrow.call("binary_join", rows, comma),
            closing,
            nothing,
        )
    return str(items[0].as_py())
