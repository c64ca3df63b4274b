"""Checks the sizes that a file claims for its arrays."""

import math
from typing import Any

# An empty array does not pay in bytes for the size it claims.
_MAX_EMPTY_EXTENT = 1 << 24


def check_shape(shape: Any) -> None:
    if len(shape) > 32 or not all(type(size) is int and size >= 0 for size in shape):
        raise ValueError(f"the file is corrupt: {shape!r:.60} is not a shape")
    if 0 in shape and math.prod(filter(None, shape)) > _MAX_EMPTY_EXTENT:
        raise ValueError(f"the file is oversized: an empty array claims the shape {shape}")


def check_size(shape: Any, item_size: int, size: int, type_name: object) -> None:
    """That `size` bytes hold exactly an array of this shape."""
    check_shape(shape)
    if not item_size or math.prod(shape) * item_size != size:
        raise ValueError(
            f"the file is corrupt or oversized: {size:,} bytes claim to hold an array of "
            f"shape {tuple(shape)} and type {type_name}"
        )
