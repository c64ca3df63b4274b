"""Checks of parameters and priors that name the entry at fault."""

import numpy as np

from cmarkov._checks import as_doubles, require, require_weights
from cmarkov._native.small import all_finite_above
from cmarkov._typing import ArrayLike, FloatArray

#: The most entries that an array of emission parameters is created with.
MAX_TABLE_SIZE = 2**29


def is_number(value: object, number: float) -> bool:
    """Whether an argument that may be an array is this plain number, as its default is."""
    return isinstance(value, (float, int)) and value == number


def finite(name: str, values: ArrayLike) -> FloatArray:
    array = as_doubles(values, name)
    if not all_finite_above(array, -np.inf):
        require(np.isfinite(array), array, name, "must be finite")
    return array


def non_negative(name: str, values: ArrayLike) -> FloatArray:
    array = as_doubles(values, name)
    if not all_finite_above(array, 0, True):
        require_weights(array, name)
    return array


def positive(name: str, values: ArrayLike) -> FloatArray:
    array = as_doubles(values, name)
    if not all_finite_above(array, 0):
        require((array > 0) & (array < np.inf), array, name, "must be finite and positive")
    return array


def check_shape(name: str, values: FloatArray, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")


def check_axes(name: str, values: FloatArray, *axes: str) -> None:
    if values.ndim != len(axes) or not values.size:
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), not {values.shape}")


def spread_over(name: str, values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """A finite prior broadcast to ``shape``; failing that, one value for each leading index."""
    array = finite(name, values)
    result = np.empty(shape)
    try:
        result[...] = array
    except ValueError:
        if array.shape != shape[: array.ndim]:
            raise ValueError(
                f"{name} has shape {array.shape}, which does not broadcast to {shape}"
            ) from None
        result.T[...] = array.T
    return result


def check_table_size(n_states: int, n_symbols: int) -> None:
    if n_states * n_symbols > MAX_TABLE_SIZE:
        raise ValueError(
            f"{n_states} states with symbols up to {n_symbols - 1} need more than "
            f"{MAX_TABLE_SIZE:,} emission probabilities; number the symbols from 0 without gaps"
        )
