"""Turns a state tree into JSON values and a list of raw arrays."""

import datetime
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from cmarkov._archive.decode import MAX_RANGE
from cmarkov._archive.numpy_values import BIT_GENERATORS, is_portable
from cmarkov._checks import well_formed
from cmarkov._loaded import is_instance, is_sparse
from cmarkov._typing import Array

_PLAIN = frozenset({type(None), bool, int, str})


class Encoder:
    """Every JSON object it makes has one key, which names the kind of value."""

    def __init__(self, name_of: Callable[[type], str]) -> None:
        self.arrays: list[Array] = []
        self._name_of = name_of

    def model(self, model: Any) -> Any:
        name = self._name_of(type(model))
        return {"model": [name, self.value(model._to_state())]}

    def value(self, value: Any) -> Any:
        if type(value) in _PLAIN:
            return value
        if isinstance(value, np.generic):
            return {"scalar": self._scalar(value)}
        if isinstance(value, np.ndarray):
            return self._array(value)
        if isinstance(value, float):
            return value if math.isfinite(value) else {"float": struct.pack(">d", value).hex()}
        if isinstance(value, int | str):  # an IntEnum or StrEnum, which JSON writes as its value
            return value
        if isinstance(value, list):
            return self._items(value)
        if isinstance(value, tuple):
            return {"tuple": self._items(value)}
        if isinstance(value, dict):
            if all(type(key) is str for key in value):
                return {"dict": {key: self.value(item) for key, item in value.items()}}
            return {"mapping": [self._items(value), self._items(value.values())]}
        if isinstance(value, set | frozenset):
            kind = "set" if isinstance(value, set) else "frozenset"
            return {kind: self._items(sorted(value, key=repr))}
        if hasattr(value, "_to_state"):
            return self.model(value)
        return self._rare(value)

    def _items(self, items: Any) -> list[Any]:
        if _PLAIN.issuperset(map(type, items)):
            return list(items)
        return [self.value(item) for item in items]

    def _scalar(self, value: np.generic) -> Any:
        array = _little_endian(np.asarray(value))
        return [array.dtype.str, array.tobytes().hex()]

    def _array(self, array: Array) -> Any:
        if is_instance(array, "numpy.ma", "MaskedArray"):
            return {"masked": self._items([np.ma.getdata(array), np.ma.getmaskarray(array)])}
        if array.dtype.kind in "OT":
            return {"objects": [list(array.shape), self._items(array.ravel().tolist())]}
        array = _little_endian(np.asarray(array))
        self.arrays.append(array.ravel().view(np.uint8))
        return {"array": [array.dtype.str, list(array.shape), len(self.arrays) - 1]}

    def _rare(self, value: Any) -> Any:
        if isinstance(value, bytes):
            return {"bytes": value.hex()}
        if isinstance(value, complex):
            return {"complex": self._items([value.real, value.imag])}
        if isinstance(value, range):
            short = len(value) <= MAX_RANGE
            return {"range": [value.start, value.stop, value.step]} if short else list(value)
        if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
            return _encode_time(value)
        if is_instance(value, "decimal", "Decimal"):
            return {"decimal": str(value)}
        if is_instance(value, "fractions", "Fraction"):
            return {"fraction": [value.numerator, value.denominator]}
        if is_instance(value, "uuid", "UUID"):
            return {"uuid": value.hex}
        if is_instance(value, "pandas", "Interval"):
            return {"interval": self._items([value.left, value.right, value.closed])}
        if is_instance(value, "numpy.random", "RandomState"):
            return {"random_state": self._random(value.get_state(legacy=False))}
        if is_instance(value, "numpy.random", "Generator"):
            return {"generator": self._random(value.bit_generator.state)}
        if is_sparse(value):
            return {"sparse": self._sparse(value)}
        raise ValueError(
            f"cannot save {value!r:.80}: a model file holds no {type(value).__name__} objects; "
            "use strings, numbers or tuples instead, or pickle the model"
        )

    def _random(self, state: dict[str, Any]) -> Any:
        if state["bit_generator"] not in BIT_GENERATORS:
            raise ValueError(f"cannot save the bit generator {state['bit_generator']}")
        return self.value(state)

    def _sparse(self, matrix: Any) -> Any:
        matrix = well_formed(matrix, "a value to save")
        if matrix.format != "csc":
            matrix = matrix.tocsr()
        flavour = "matrix" if is_instance(matrix, "scipy.sparse", "spmatrix") else "array"
        parts = self._items([matrix.data, matrix.indices, matrix.indptr])
        return [f"{matrix.format}_{flavour}", [int(size) for size in matrix.shape], *parts]


def _little_endian(array: Array) -> Array:
    if not is_portable(array.dtype):
        raise ValueError(f"cannot save an array of type {array.dtype}")
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def _encode_time(value: datetime.date | datetime.time | datetime.timedelta) -> Any:
    if getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0):
        raise ValueError(f"cannot save the nanoseconds of {value!r}; use a NumPy time instead")
    if isinstance(value, datetime.timedelta):
        return {"timedelta": [value.days, value.seconds, value.microseconds]}
    if isinstance(value, datetime.datetime):
        return {"datetime": value.isoformat()}
    return {"date" if isinstance(value, datetime.date) else "time": value.isoformat()}
