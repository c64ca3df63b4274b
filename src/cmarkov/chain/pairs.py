"""The quick way to count transitions between small integers: one pass, and no encoding."""

from functools import partial

import numpy as np

from cmarkov._native.chain import count_pairs
from cmarkov._threads import map_chunks
from cmarkov._typing import Array, IntArray
from cmarkov.chain.sequences import Sequences, first_positions

_MAX_WIDTH = 3000
_BLOCK = 1 << 16
_CHUNK = 1 << 21


def count_integers(sequences: Sequences, n_jobs: int | None) -> tuple[int, Array, IntArray] | None:
    """The lowest value, and from it a table of pairs and a count of first values.

    None if the labels are not integers, or too far apart for a table.
    """
    parts = [part for part in sequences.parts if len(part)]
    if not parts or type(parts[0]) is not np.ndarray or parts[0].dtype.kind not in "iu":
        return None
    total = sum(map(len, parts))
    # The range of a sample, with a margin, usually spares two passes over the data.
    for stride in (total // 2048 | 1, 1) if total > _BLOCK else (1,):
        low = min(int(part[::stride].min()) for part in parts)
        high = max(int(part[::stride].max()) for part in parts)
        margin = 0 if stride == 1 else 4 + (high - low) // 16
        low, width = low - margin, high - low + 1 + 2 * margin
        if width > _MAX_WIDTH or width**2 > 8 * total + 4096 or max(-low, high) > 2**62:
            return None
        table = _count(parts, low, width, n_jobs)
        if table is not None:
            break
    else:
        return None
    if len(sequences.parts) == sequences.lengths.size:
        firsts = np.array([int(part[0]) - low for part in parts])
    else:
        begins = first_positions(sequences.lengths)
        firsts = parts[0][begins].astype(np.int64) - low
        lasts = parts[0][begins[1:] - 1].astype(np.int64) - low
        np.subtract.at(table.ravel(), lasts * width + firsts[1:], table.dtype.type(1))
    return low, table, np.bincount(firsts, minlength=width)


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
    for block in blocks:
        # Such a value would wrap to a negative one, which the margin might hold.
        if block.dtype.kind == "u" and block.itemsize == 8 and int(block.max()) >= 2**63:
            return None
        if not count_pairs(_as_int64(block), low, table):
            return None
    return table


def _as_int64(block: Array) -> IntArray:
    flags = block.flags
    return block.astype(np.int64, order="C", copy=not (flags.aligned and flags.c_contiguous))
