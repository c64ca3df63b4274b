"""Size limits, checked before anything is allocated."""

import math
from typing import Any

import numpy as np

MAX_RESULT_ENTRIES = 1 << 30
MAX_ORDER = 32


def check_result_size(shape: tuple[int, ...], what: str) -> None:
    """Refuse an array of more than 8 GiB."""
    if math.prod(shape) > MAX_RESULT_ENTRIES:
        size = " × ".join(f"{extent:,}" for extent in shape)
        raise ValueError(f"{what} would have {size} entries; the limit is {MAX_RESULT_ENTRIES:,}")


def whole_number(value: Any, what: str, low: int = 0, high: float = math.inf) -> int:
    """``value`` as an int within the bounds. A float such as 1e6 passes if it is whole."""
    if type(value) is int and low <= value <= high:
        return value
    whole = isinstance(value, int | np.integer) or (
        isinstance(value, float | np.floating) and float(value).is_integer()
    )
    if not whole or isinstance(value, bool) or not low <= value <= high:
        bounds = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{what} must be a whole number {bounds}, not {value!r:.60}")
    return int(value)
