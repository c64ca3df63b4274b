"""Counts the runs of every length up to ``order + 1`` with one table or one sort.

Each label is a digit from 1 up. The window at a step packs its digit and those after it into one
integer, with zeros from where the sequence ends or a label is missing. In the sorted windows, the
runs of every length appear in order, as the distinct leading digits.
"""

from typing import NamedTuple

import numpy as np

from cmarkov._native.runs import Windows, pack_windows
from cmarkov._typing import IntArray
from cmarkov.chain.integers import as_int64, extremes, tally
from cmarkov.chain.labels import MISSING
from cmarkov.chain.sequences import Sequences, first_positions

_KEY_BITS = 62
#: So few windows are quickest simply sorted.
_FEW = 512


class Runs(NamedTuple):
    """The distinct runs of one length, in increasing order of key.

    With n states, a key is ``prefix * n + last state``. The prefix is the position of the run's
    earlier part among the runs one shorter, or the first state for a run of two.
    """

    keys: IntArray
    counts: IntArray


def count_codes(codes: IntArray, begins: IntArray, n: int, order: int) -> list[Runs]:
    """The runs of positions among n states, in sequences that start at ``begins``."""
    codes, begins, bits = as_int64(codes), as_int64(begins), max(n.bit_length(), 1)
    if (order + 1) * bits <= _KEY_BITS:
        windows = _sorted_windows(codes, MISSING, begins, order, bits)
        return [Runs(*windows.runs(level, n, None)) for level in range(order)]
    # Where the digits do not fit, the number of the run so far stands for the first of them.
    runs: list[Runs] = []
    heads, span = codes + 1, n + 1
    while left := order - len(runs):
        room = _KEY_BITS - span.bit_length() - codes.size.bit_length()
        depth, offset = min(max(room // bits, 1), left), len(runs) + 1
        tails, keys = np.empty(codes.size, np.int64), heads << depth * bits
        pack_windows(codes, MISSING, begins, depth, bits, tails, False)
        tails[begins] = 0
        keys[:-offset] |= tails[offset:]
        keys[heads == 0] = 0
        distinct, counts = tally(keys, span << depth * bits)
        windows = Windows(distinct, counts, depth, bits)
        runs += [Runs(*windows.runs(level, n, None)) for level in range(depth)]
        is_whole = distinct & ((1 << bits) - 1) > 0
        heads, span = (is_whole.cumsum() * is_whole)[keys], runs[-1].keys.size + 1
    return runs


def count_integers(data: Sequences, order: int) -> tuple[list[int], IntArray, list[Runs]] | None:
    """The labels, how often each is first, and the runs; None if the integers are far apart."""
    values = data.joined()
    low, high = extremes(values) if values.size else (0, 2**63)
    width = high - low + 1
    bits = width.bit_length()
    if max(-low, high) > 2**62 or width > 8 * values.size + 4096 or (order + 1) * bits > _KEY_BITS:
        return None
    values, begins = as_int64(values), first_positions(data.lengths)
    windows = _sorted_windows(values, low - 1, begins, order, bits)
    labels, ranks, starts = windows.rank_heads(width, values, low - 1, begins)
    gaps = None if len(labels) == width else ranks
    runs = [Runs(*windows.runs(level, len(labels), gaps)) for level in range(order)]
    return labels, starts, runs


def _sorted_windows(
    values: IntArray, origin: int, begins: IntArray, order: int, bits: int
) -> Windows:
    span = 1 << (order + 1) * bits
    if max(span // 4, _FEW) <= values.size and max(span, values.size) < 2**31:
        table = np.zeros(span, np.int32)
        pack_windows(values, origin, begins, order + 1, bits, table, True)
        (seen,) = (table != 0).nonzero()
        return Windows(seen, table.take(seen).astype(np.int64), order, bits)
    windows = np.empty(values.size, np.int32 if span <= 2**31 else np.int64)
    pack_windows(values, origin, begins, order + 1, bits, windows, False)
    windows.sort()
    if values.size > _FEW:
        changes = np.ones(values.size + 1, bool)
        np.not_equal(windows[1:], windows[:-1], out=changes[1:-1])
        if np.count_nonzero(changes) < values.size // 2:
            (bounds,) = changes.nonzero()
            counts = as_int64(bounds[1:] - bounds[:-1])
            return Windows(windows.take(bounds[:-1]), counts, order, bits)
    return Windows(windows, None, order, bits)
