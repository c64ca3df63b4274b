"""The quick way to count many transitions between integers, with no encoding first."""

from functools import partial
from typing import TypeAlias

import numpy as np

from cmarkov._native.chain import count_pairs
from cmarkov._native.labels import as_int64, first_positions
from cmarkov._native.runs import compact_pairs
from cmarkov._threads import map_chunks
from cmarkov._typing import Array, IntArray
from cmarkov.chain.integers import extremes
from cmarkov.chain.sequences import Sequences

_FEWEST = 1 << 13
_MAX_WIDTH = 3000
_BLOCK = 1 << 16
_CHUNK = 1 << 21
_CACHED_WIDTH = 400

#: The labels, how often each was first, and the sorted keys of the pairs with their counts.
Pairs: TypeAlias = tuple[list[int], IntArray, IntArray, IntArray]


def count_integer_pairs(sequences: Sequences, n_jobs: int | None) -> Pairs | None:
    """The pairs in arrays of integers, or None if those are few or too far apart."""
    if (total := sum(map(len, sequences.parts))) < _FEWEST:
        return None
    parts = [part for part in sequences.parts if len(part)]
    # The range of a sample, with a margin, usually spares two passes over the data.
    for stride in (total // 2048 | 1, 1) if total > _BLOCK else (1,):
        low, high = _bounds(parts, stride)
        if max(-low, high) > 2**62 or high - low >= _MAX_WIDTH:
            return None
        margin = 0 if stride == 1 else 4 + (high - low) // 16
        width = high - low + 1 + 2 * margin
        fits = width <= _MAX_WIDTH and width**2 <= (8 * total if total > 4 * _BLOCK else total)
        if fits and (table := _count(parts, low - margin, width, n_jobs)) is not None:
            return _from_table(table, low - margin, parts, sequences.lengths)
    return None


def _bounds(parts: list[Array], stride: int) -> tuple[int, int]:
    if len(parts) == 1:
        return extremes(parts[0][::stride])
    lows, highs = zip(*(extremes(part[::stride]) for part in parts), strict=True)
    return min(lows), max(highs)


def _from_table(table: Array, low: int, parts: list[Array], lengths: IntArray) -> Pairs:
    if len(parts) == lengths.size or len(parts) > 1:
        return compact_pairs(table, low, np.array([part[0] for part in parts], np.int64), None)
    begins = first_positions(lengths)
    firsts, lasts = parts[0][begins], parts[0][begins[1:] - 1]
    return compact_pairs(table, low, firsts.astype(np.int64), lasts.astype(np.int64))


def _count(parts: list[Array], low: int, width: int, n_jobs: int | None) -> Array | None:
    chunks: list[list[Array]] = []
    room = 0
    for part in parts:
        for start in range(0, max(len(part) - 1, 1), _BLOCK):
            if room <= 0:
                chunks.append([])
                room = max(_CHUNK, 16 * width**2)
            chunks[-1].append(part[start : start + _BLOCK + 1])
            room -= len(chunks[-1][-1])
    if len(chunks) == 1:
        return _count_chunk(low, width, chunks[0])
    total = np.zeros((width, width), np.int64)
    for table in map_chunks(partial(_count_chunk, low, width), chunks, n_jobs):
        if table is None:
            return None
        total += table
    return total


def _count_chunk(low: int, width: int, blocks: list[Array]) -> Array | None:
    # No chunk is long enough to overflow 32 bits, and the smaller table stays in the cache.
    table = np.zeros((width, width), np.uint32)
    units = np.zeros(table.shape, np.uint8) if width > _CACHED_WIDTH else None
    for block in blocks:
        # Such a value would wrap to a negative one, which the margin might hold.
        if block.dtype.kind == "u" and block.itemsize == 8 and int(block.max()) >= 2**63:
            return None
        if not count_pairs(as_int64(block), low, table, units):
            return None
    return table if units is None else np.add(table, units, out=table)
