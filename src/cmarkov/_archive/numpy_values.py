"""Rebuilds the kinds of value that need NumPy, trusting none of their parts."""

import re
import sys
from typing import Any

import numpy as np

from cmarkov._archive.shapes import check_shape, check_size
from cmarkov._typing import Array

BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
_SPARSE_CLASSES = ("csr_array", "csc_array", "csr_matrix", "csc_matrix")
_PORTABLE_TYPE = re.compile(r"b1|[iu][1248]|f[248]|c8|c16|[SU]\d{1,8}|[Mm]8(\[\d{0,9}[a-zA-Z]+\])?")
# A sparse array does not pay in bytes for the size it claims.
_MAX_SPARSE_EXTENT = 1 << 31


def is_portable(dtype: np.dtype[Any]) -> bool:
    """Whether values of this type have the same bytes on every platform."""
    return _PORTABLE_TYPE.fullmatch(dtype.str[1:]) is not None


def allocate(size: int) -> memoryview:
    """Aligned, writable memory, which NumPy puts on huge pages if it is large."""
    return np.empty(size, np.uint8).data


def array(type_code: str, shape: list[int], content: memoryview | bytes) -> Array:
    if type_code[0] not in "<|" or not _PORTABLE_TYPE.fullmatch(type_code[1:]):
        raise ValueError(f"the file is corrupt: {type_code!r:.40} is not an array type")
    dtype = np.dtype(type_code)
    check_size(shape, dtype.itemsize, len(content), dtype)
    raw = np.frombuffer(content, np.uint8)
    if (dtype.kind == "b" and raw.max(initial=0) > 1) or (
        dtype.kind == "U" and raw.view("<u4").max(initial=0) > sys.maxunicode
    ):
        raise ValueError(f"the file is corrupt: an array holds values outside its type {dtype}")
    return raw.view(dtype).astype(dtype.newbyteorder("="), copy=False).reshape(shape)


def scalar(type_code: str, digits: str) -> Any:
    return array(type_code, [], bytes.fromhex(digits))[()]


def masked(data: Array, mask: Array) -> Any:
    return np.ma.MaskedArray(data, mask)


def objects(shape: list[int], items: list[Any]) -> Array:
    check_shape(shape)
    return np.fromiter(items, object, len(items)).reshape(shape)


def sparse(name: str, shape: list[int], data: Array, indices: Array, indptr: Array) -> Any:
    import scipy.sparse

    check_shape(shape)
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


def generator(state: dict[str, Any]) -> Any:
    return np.random.Generator(_bit_generator(state))


def random_state(state: dict[str, Any]) -> Any:
    random = np.random.RandomState(_bit_generator(state))
    random.set_state(state)
    return random
