"""Exact simulation of paths."""

import numpy as np

from cmarkov._native.ctmc import Jumps
from cmarkov._typing import Array, FloatArray, IntArray, Random

MAX_SAMPLE_ROWS = 200_000_000
_LARGEST_BLOCK = 2**16
_ROWS_BEFORE_FORECAST = 2**22
_TOO_MANY_ROWS = (
    f"the sample would have more than {MAX_SAMPLE_ROWS:,} rows; ask for a shorter duration or "
    "fewer paths"
)


def same_starts(state: int, n_paths: int) -> IntArray:
    if n_paths > MAX_SAMPLE_ROWS:
        raise ValueError(_TOO_MANY_ROWS)
    starts = np.empty(n_paths, np.int64)
    starts.fill(state)
    return starts


def draw_starts(distribution: FloatArray, n_paths: int, random: Random) -> IntArray:
    if n_paths > MAX_SAMPLE_ROWS:
        raise ValueError(_TOO_MANY_ROWS)
    possible = distribution.nonzero()[0]
    cumulative = distribution[possible].cumsum()
    cumulative /= cumulative[-1]
    return possible[cumulative.searchsorted(random.random(n_paths), "right")]


def simulate(
    jumps: Jumps, starts: IntArray, duration: float, random: Random
) -> tuple[Array, Array, Array]:
    """The path, time and state of each row."""
    size = 16 * len(starts) if len(starts) < 256 else 4096
    block, position = jumps.simulate(starts, duration, (0, -1, 0.0), size, random)
    if position is None:
        return block
    blocks, total = [block], size
    while position is not None:
        if total > _ROWS_BEFORE_FORECAST:
            path, state, time = position
            _check_progress(jumps, total, (path + (state >= 0 and time / duration)) / len(starts))
        size = min(max(2 * size, 256), _LARGEST_BLOCK)
        block, position = jumps.simulate(starts, duration, position, size, random)
        blocks.append(block)
        total += size
    paths, times, states = map(np.concatenate, zip(*blocks, strict=True))
    return paths, times, states


def _check_progress(jumps: Jumps, rows: int, share_done: float) -> None:
    """Refuse early when the pace so far leads far past the limit, unless absorption may end it."""
    hopeless = rows > 4 * MAX_SAMPLE_ROWS * share_done and not jumps.can_end
    if hopeless or rows > MAX_SAMPLE_ROWS:
        raise ValueError(_TOO_MANY_ROWS)
