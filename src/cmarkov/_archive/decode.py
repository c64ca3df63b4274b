"""Rebuilds a state tree from JSON values and raw arrays, trusting neither."""

import struct
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from cmarkov._archive.shapes import check_size

# A range does not pay in bytes for the size it claims.
MAX_RANGE = 1 << 12
_VIEW_FORMATS: dict[str, Any] = {"|u1": "B", "<i2": "h", "<i4": "i", "<u4": "I", "<u8": "Q"}

# What provides the memory for an array's bytes. With None they are read-only, and not copied.
Allocate = Callable[[int], memoryview] | None


class Decoder:
    """The inverse of ``Encoder``. It imports NumPy only for a value that needs it.

    A class with a true ``_takes_views`` gets read-only memoryviews for most arrays of integers.
    """

    def __init__(
        self, take: Callable[[int, Allocate], memoryview], find_class: Callable[[str], Any]
    ) -> None:
        self._take = take
        self._find_class = find_class
        self._views = False

    def model(self, body: Any) -> Any:
        name, state = body
        cls = self._find_class(name)
        if cls is None:
            raise ValueError(f"it holds a model of the unexpected type {name!r:.60}")
        outer, self._views = self._views, getattr(cls, "_takes_views", False)
        state = self.value(state)
        self._views = outer
        return cls._from_state(state)

    def value(self, node: Any) -> Any:
        if type(node) is list:
            return self._items(node)
        if type(node) is not dict:
            return node
        if len(node) != 1 or (kind := next(iter(node))) not in _KINDS:
            raise ValueError(f"the file is corrupt: unknown kind of value {list(node)!r:.60}")
        return _KINDS[kind](self, node[kind])

    def _array(self, type_code: str, shape: list[int], index: int) -> Any:
        code = _VIEW_FORMATS.get(type_code) if self._views and sys.byteorder == "little" else None
        if code is None or (0 in shape and len(shape) > 1):
            values = _numpy_values()
            return values.array(type_code, shape, self._take(index, values.allocate))
        raw = self._take(index, None)
        check_size(shape, struct.calcsize(code), len(raw), type_code)
        return raw.cast(code, shape) if raw else raw.cast(code)

    def _items(self, nodes: Any) -> list[Any]:
        if type(nodes) is not list:
            raise ValueError(f"the file is corrupt: {nodes!r:.60} should be a list")
        if {list, dict}.isdisjoint(map(type, nodes)):
            return nodes
        return [self.value(node) for node in nodes]


@cache
def _numpy_values() -> Any:
    return import_module("cmarkov._archive.numpy_values")


_KINDS: dict[str, Callable[[Decoder, Any], Any]] = {
    "model": Decoder.model,
    "dict": lambda d, body: {key: d.value(item) for key, item in body.items()},
    "mapping": lambda d, body: dict(zip(*map(d._items, body), strict=True)),
    "tuple": lambda d, body: tuple(d._items(body)),
    "set": lambda d, body: set(d._items(body)),
    "frozenset": lambda d, body: frozenset(d._items(body)),
    "float": lambda d, body: struct.unpack(">d", bytes.fromhex(body))[0],
    "complex": lambda d, body: complex(*d._items(body)),
    "bytes": lambda d, body: bytes.fromhex(body),
    "range": lambda d, body: _range(*body),
    "datetime": lambda d, body: import_module("datetime").datetime.fromisoformat(body),
    "date": lambda d, body: import_module("datetime").date.fromisoformat(body),
    "time": lambda d, body: import_module("datetime").time.fromisoformat(body),
    "timedelta": lambda d, body: import_module("datetime").timedelta(*body),
    "decimal": lambda d, body: import_module("decimal").Decimal(body),
    "fraction": lambda d, body: import_module("fractions").Fraction(body[0], int(body[1])),
    "uuid": lambda d, body: import_module("uuid").UUID(body),
    "interval": lambda d, body: import_module("pandas").Interval(*d._items(body)),
    "scalar": lambda d, body: _numpy_values().scalar(*body),
    "array": lambda d, body: d._array(body[0], body[1], body[2]),
    "masked": lambda d, body: _numpy_values().masked(*d._items(body)[:2]),
    "objects": lambda d, body: _numpy_values().objects(body[0], d._items(body[1])),
    "sparse": lambda d, body: _numpy_values().sparse(*d._items(body)),
    "generator": lambda d, body: _numpy_values().generator(d.value(body)),
    "random_state": lambda d, body: _numpy_values().random_state(d.value(body)),
}


def _range(start: int, stop: int, step: int) -> range:
    values = range(start, stop, step)
    if values[MAX_RANGE:]:
        raise ValueError(f"the file is oversized: it holds {values!r:.80}")
    return values
