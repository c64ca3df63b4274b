"""A command's figures as JSON."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.cells import json_array
from cmarkov._typing import Array
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.columns import distinct

_LONG_ARRAY = 200


def as_json(value: Any) -> Iterator[str]:
    """Strict JSON, in pieces. A number that is not finite becomes null."""
    if is_sparse(value):
        entries = value.tocoo()
        value = sparse_figures(entries.row, entries.col, entries.data)
    elif isinstance(value, np.ndarray | np.generic):
        if value.size > _LONG_ARRAY and value.dtype.kind in "iuf" and np.isfinite(value).all():
            yield _numbers(np.asarray(value))
            return
        value = value.tolist()
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        yield "{"
        for at, (key, item) in enumerate(value.items()):
            yield f"{', ' * (at > 0)}{json.dumps(str(key), ensure_ascii=False)}: "
            yield from as_json(item)
        yield "}"
    elif isinstance(value, list | tuple) and not {str, int}.issuperset(map(type, value)):
        yield f"[{', '.join([''.join(as_json(item)) for item in value])}]"
    elif isinstance(value, float):
        yield repr(value) if math.isfinite(value) else "null"
    else:
        yield json.dumps(value, ensure_ascii=False, allow_nan=False)


def sparse_figures(rows: Array, columns: Array, values: Array) -> dict[str, Array]:
    return {"rows": rows, "columns": columns, "values": values}


def _numbers(values: Array) -> str:
    """Each distinct number is spelled once, by PyArrow, several times as fast as by Python."""
    if values.dtype.kind != "f" and values.min() >= 0 and (top := int(values.max())) < values.size:
        texts, codes = arrow.as_text(arrow.from_numpy(np.arange(top + 1))), values.astype(np.int32)
    else:
        texts, codes = distinct([arrow.from_numpy(values.ravel())])
    return json_array(*arrow.to_bytes(texts), codes.ravel(), values.shape)
