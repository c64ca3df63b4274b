"""Checks of parameters and priors that name the entry at fault."""

import math

import numpy as np

from cmarkov._checks import as_doubles, require
from cmarkov._native.arguments import is_number as is_number
from cmarkov._native.small import are_doubles_above
from cmarkov._typing import ArrayLike, FloatArray

#: The most entries that an array of emission parameters is created with.
MAX_TABLE_SIZE = 2**29


def finite(name: str, values: ArrayLike) -> FloatArray:
    if are_doubles_above(values, -math.inf, False):
        return values
    return _converted(name, values, -math.inf, False, "must be finite")


def non_negative(name: str, values: ArrayLike) -> FloatArray:
    if are_doubles_above(values, 0.0, True):
        return values
    return _converted(name, values, 0.0, True, "must be finite and not negative")


def positive(name: str, values: ArrayLike) -> FloatArray:
    if are_doubles_above(values, 0.0, False):
        return values
    return _converted(name, values, 0.0, False, "must be finite and positive")


def _converted(name: str, values: ArrayLike, bound: float, or_equal: bool, rule: str) -> FloatArray:
    array = np.array(values) if type(values) is float else as_doubles(values, name)
    if not are_doubles_above(array, bound, or_equal):
        above = array >= bound if or_equal else array > bound
        require(above & (array < np.inf), array, name, rule)
    return array


def check_shape(name: str, values: FloatArray, shape: tuple[int, ...]) -> None:
    if values.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, not {values.shape}")


def check_axes(name: str, values: FloatArray, *axes: str) -> None:
    if values.ndim != len(axes) or not values.size:
        raise ValueError(f"{name} must have shape ({', '.join(axes)}), not {values.shape}")


def spread_over(name: str, values: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
    """A finite prior broadcast to ``shape``; failing that, one value for each leading index."""
    result = np.empty(shape)
    if type(values) in (float, int) and -1e308 < values < 1e308:  # type: ignore[operator]
        result.fill(values)
        return result
    array = finite(name, values)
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
