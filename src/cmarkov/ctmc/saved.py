"""Checked reads from the state of a saved model."""

from typing import Any

import numpy as np

from cmarkov._typing import Array


def saved_value(state: dict[str, Any], name: str, kind: Any) -> Any:
    if name not in state or not isinstance(state[name], kind):
        raise ValueError(f"the saved {name} is missing or of the wrong type")
    return state[name]


def saved_array(
    state: dict[str, Any], name: str, dtype: type, shape: tuple[int | None, ...]
) -> Array:
    """An array of this type and shape, in which None stands for any length."""
    array: Array = saved_value(state, name, np.ndarray)
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits:
        raise ValueError(f"the saved {name} has type {array.dtype} and shape {array.shape}")
    return array
