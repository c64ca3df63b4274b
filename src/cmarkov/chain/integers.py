"""Finds the distinct values of integer arrays, by a table where that is small enough."""

import numpy as np

from cmarkov._native.runs import spread_ranks, tally_by_table
from cmarkov._typing import Array, IntArray

_SHORT = 1 << 16


def extremes(values: Array) -> tuple[int, int]:
    """The least and the greatest."""
    if values.size <= _SHORT:
        # These start several times sooner than min and max, but may copy the array.
        return values.item(values.argmin()), values.item(values.argmax())
    return int(values.min()), int(values.max())


def tally(keys: IntArray, span: int) -> tuple[IntArray, IntArray]:
    """The distinct keys, which are below ``span``, and their counts. A key of -1 is left out.

    Each key is overwritten by its position among the distinct ones.
    """
    if span <= 4 * keys.size + 1024:
        return tally_by_table(keys, span)
    bits = keys.size.bit_length()
    if span.bit_length() + bits > 62:
        known = keys >= 0
        distinct, keys[known], counts = np.unique(
            keys[known], return_inverse=True, return_counts=True
        )
        return distinct, counts
    # Sorting key and position as one integer is far quicker than argsort.
    packed = keys << bits
    packed |= np.arange(keys.size)
    packed.sort()
    return spread_ranks(packed, bits, keys)


def encode_integers(values: Array) -> tuple[Array, IntArray]:
    """As ``np.unique`` with the inverse."""
    if not values.size:
        return values, np.empty(0, np.int64)
    low, high = extremes(values)
    if max(high, -low) >= 2**62:
        labels, codes = np.unique(values, return_inverse=True)
        return labels, codes.astype(np.int64, copy=False)
    codes = np.subtract(values, low, dtype=np.int64, casting="unsafe")
    return tally(codes, high - low + 1)[0] + low, codes
