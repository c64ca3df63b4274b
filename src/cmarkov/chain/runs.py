"""Counts the runs of every length up to ``order + 1`` with one table or one sort.

Each label is a digit from 1 up. The window at a step packs its digit and those after it into one
integer, with zeros from where the sequence ends or a label is missing. In the sorted windows, the
runs of every length appear in order, as the distinct leading digits.
"""

from typing import NamedTuple

import numpy as np

from cmarkov._native.labels import as_int64
from cmarkov._native.windows import KEY_BITS, count_positions, pack_positions, runs_in
from cmarkov._typing import IntArray
from cmarkov.chain.integers import tally


class Runs(NamedTuple):
    """The distinct runs of one length, in increasing order of key.

    With n states, a key is ``prefix * n + last state``. The prefix is the position of the run's
    earlier part among the runs one shorter, or the first state for a run of two.
    """

    keys: IntArray
    counts: IntArray


def count_codes(
    codes: IntArray, begins: IntArray, n: int, order: int
) -> tuple[IntArray, list[tuple[IntArray, IntArray]]]:
    """How often each of n states is first in sequences that start at ``begins``, and the runs."""
    if found := count_positions(codes, begins, n, order):
        return found
    # Where the digits do not fit, the number of the run so far stands for the first of them.
    codes, begins, bits = as_int64(codes), as_int64(begins), max(n.bit_length(), 1)
    runs: list[tuple[IntArray, IntArray]] = []
    heads, span = codes + 1, n + 1
    starts = np.bincount(heads[begins], minlength=span)[1:]
    while left := order - len(runs):
        room = KEY_BITS - span.bit_length() - codes.size.bit_length()
        depth, offset = min(max(room // bits, 1), left), len(runs) + 1
        tails, keys = pack_positions(codes, begins, depth, bits), heads << depth * bits
        tails[begins] = 0
        keys[:-offset] |= tails[offset:]
        keys[heads == 0] = 0
        distinct, counts = tally(keys, span << depth * bits)
        runs += runs_in(distinct, counts, depth, bits, n)
        is_whole = distinct & ((1 << bits) - 1) > 0
        heads, span = (is_whole.cumsum() * is_whole)[keys], runs[-1][0].size + 1
    return starts, runs
