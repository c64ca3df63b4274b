"""Exact simulation of paths."""

from typing import NamedTuple

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._typing import Array, FloatArray, IntArray, Random
from cmarkov.chain.graph import Matrix
from cmarkov.ctmc.generator import compressed_rows

MAX_SAMPLE_ROWS = 200_000_000
_LARGEST_BLOCK = 2**16
_ROWS_BEFORE_FORECAST = 2**22
_TOO_MANY_ROWS = (
    f"the sample would have more than {MAX_SAMPLE_ROWS:,} rows; ask for a shorter duration or "
    "fewer paths"
)


class Jumps(NamedTuple):
    """The positive rates in compressed rows, as running sums within each row."""

    starts: IntArray
    targets: IntArray
    cumulative: FloatArray

    @classmethod
    def of(cls, generator: Matrix) -> "Jumps":
        jumps = cls(*compressed_rows(generator))
        native.accumulate_rates(jumps.starts, jumps.cumulative)
        return jumps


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
    simulation = native.Simulation(*jumps, starts, duration)
    blocks: list[tuple[Array, Array, Array]] = []
    size, total = 128, 0
    while not simulation.finished:
        size = min(2 * size, _LARGEST_BLOCK)
        paths, times, states = np.empty(size, np.int64), np.empty(size), np.empty(size, np.int64)
        waits, choices = random.standard_exponential(size), random.random(size)
        rows = simulation.run(waits, choices, paths, times, states)
        blocks.append((paths[:rows], times[:rows], states[:rows]))
        total += rows
        if total > _ROWS_BEFORE_FORECAST and not simulation.finished:
            _check_progress(jumps, total, (paths[-1] + times[-1] / duration) / len(starts))
    if len(blocks) == 1:
        return blocks[0]
    paths, times, states = map(np.concatenate, zip(*blocks, strict=True))
    return paths, times, states


def _check_progress(jumps: Jumps, rows: int, share_done: float) -> None:
    """Refuse early when the pace so far leads far past the limit, unless absorption may end it."""
    hopeless = rows > 4 * MAX_SAMPLE_ROWS * share_done and np.diff(jumps.starts).all()
    if hopeless or rows > MAX_SAMPLE_ROWS:
        raise ValueError(_TOO_MANY_ROWS)
