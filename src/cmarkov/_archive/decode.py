"""Rebuilds a state tree from JSON values and raw arrays, trusting neither."""

import datetime
import math
import re
import struct
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from cmarkov._typing import Array

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SPARSE_CLASSES = ("csr_array", "csc_array", "csr_matrix", "csc_matrix")
_PORTABLE_TYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,8}|[Mm]8(\[\d{0,9}[a-zA-Z]+\])?")
# Ranges, empty arrays and sparse arrays do not pay in bytes for the size they claim.
MAX_RANGE = 1 << 12
_MAX_EMPTY_EXTENT = 1 << 24
_MAX_SPARSE_EXTENT = 1 << 31


def is_portable(dtype: np.dtype[Any]) -> bool:
    """Whether values of this type have the same bytes on every platform."""
    return _PORTABLE_TYPE.fullmatch(dtype.str[1:]) is not None


class Decoder:
    """The inverse of ``Encoder``."""

    def __init__(self, take: Callable[[int], Array], find_class: Callable[[str], Any]) -> None:
        self._take = take
        self._find_class = find_class
        items = self._items
        self._kinds: dict[str, Callable[[Any], Any]] = {
            "model": self.model,
            "dict": lambda body: {key: self.value(item) for key, item in body.items()},
            "mapping": lambda body: dict(zip(*map(items, body), strict=True)),
            "tuple": lambda body: tuple(items(body)),
            "set": lambda body: set(items(body)),
            "frozenset": lambda body: frozenset(items(body)),
            "float": lambda body: struct.unpack(">d", bytes.fromhex(body))[0],
            "complex": lambda body: complex(*items(body)),
            "bytes": bytes.fromhex,
            "range": lambda body: _range(*body),
            "datetime": datetime.datetime.fromisoformat,
            "date": datetime.date.fromisoformat,
            "time": datetime.time.fromisoformat,
            "timedelta": lambda body: datetime.timedelta(*body),
            "decimal": lambda body: import_module("decimal").Decimal(body),
            "fraction": lambda body: import_module("fractions").Fraction(body[0], int(body[1])),
            "uuid": lambda body: import_module("uuid").UUID(body),
            "interval": lambda body: import_module("pandas").Interval(*items(body)),
            "scalar": lambda body: _scalar(*body),
            "array": lambda body: _array(body[0], body[1], self._take(body[2])),
            "masked": lambda body: np.ma.MaskedArray(*items(body)[:2]),
            "objects": lambda body: _objects(body[0], items(body[1])),
            "sparse": lambda body: _sparse(*items(body)),
            "generator": lambda body: np.random.Generator(_bit_generator(self.value(body))),
            "random_state": lambda body: _random_state(self.value(body)),
        }

    def model(self, body: Any) -> Any:
        name, state = body
        cls = self._find_class(name)
        if cls is None:
            raise ValueError(f"it holds a model of the unexpected type {name!r:.60}")
        return cls._from_state(self.value(state))

    def value(self, node: Any) -> Any:
        if type(node) is list:
            return self._items(node)
        if type(node) is not dict:
            return node
        if len(node) != 1 or (kind := next(iter(node))) not in self._kinds:
            raise ValueError(f"the file is corrupt: unknown kind of value {list(node)!r:.60}")
        return self._kinds[kind](node[kind])

    def _items(self, nodes: Any) -> list[Any]:
        if type(nodes) is not list:
            raise ValueError(f"the file is corrupt: {nodes!r:.60} should be a list")
        if {list, dict}.isdisjoint(map(type, nodes)):
            return nodes
        return [self.value(node) for node in nodes]


def _range(start: int, stop: int, step: int) -> range:
    values = range(start, stop, step)
    if values[MAX_RANGE:]:
        raise ValueError(f"the file is oversized: it holds {values!r:.80}")
    return values


def _check_shape(shape: Any) -> None:
    if len(shape) > 32 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"the file is corrupt: {shape!r:.60} is not a shape")
    if 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
        raise ValueError(f"the file is oversized: an empty array claims the shape {shape}")


def _array(type_code: str, shape: list[int], raw: Array) -> Array:
    if type_code[0] not in "<|" or not _PORTABLE_TYPE.fullmatch(type_code[1:]):
        raise ValueError(f"the file is corrupt: {type_code!r:.40} is not an array type")
    dtype = np.dtype(type_code)
    _check_shape(shape)
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != raw.size:
        raise ValueError(
            f"the file is corrupt or oversized: {raw.size:,} bytes claim to hold an array of "
            f"shape {tuple(shape)} and type {dtype}"
        )
    if (dtype.kind == "b" and raw.max(initial=0) > 1) or (
        dtype.kind == "U" and raw.view("<u4").max(initial=0) > sys.maxunicode
    ):
        raise ValueError(f"the file is corrupt: an array holds values outside its type {dtype}")
    return raw.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def _scalar(type_code: str, digits: str) -> Any:
    return _array(type_code, [], np.frombuffer(bytes.fromhex(digits), np.uint8))[()]


def _objects(shape: list[int], items: list[Any]) -> Array:
    _check_shape(shape)
    return np.fromiter(items, object, len(items)).reshape(shape)


def _sparse(name: str, shape: list[int], data: Array, indices: Array, indptr: Array) -> Any:
    import scipy.sparse

    _check_shape(shape)
    if max(shape) > _MAX_SPARSE_EXTENT:
        raise ValueError(f"the file is oversized: a sparse array claims the shape {shape}")
    if (
        name not in _SPARSE_CLASSES
        or data.dtype.kind not in "biufc"
        or not indices.dtype.kind == indptr.dtype.kind == "i"
        # SciPy's own check skips this when the last pointer is zero.
        or (indptr[1:] < indptr[:-1]).any()
    ):
        raise ValueError("the file is corrupt: a sparse array is malformed")
    matrix = getattr(scipy.sparse, name)((data, indices, indptr), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _bit_generator(state: dict[str, Any]) -> Any:
    name = state["bit_generator"]
    # NumPy indexes its buffers with these positions unchecked.
    if (
        name not in BIT_GENERATORS
        or not 0 <= state["state"].get("pos", 0) <= 624
        or not 0 <= state.get("buffer_pos", 0) <= 4
    ):
        raise ValueError("the file is corrupt: a random generator is malformed")
    bits = getattr(np.random, name)(0)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> Any:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)
    return random
