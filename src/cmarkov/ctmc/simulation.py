"""The first states of simulated paths."""

from cmarkov._native.jumps import check_rows
from cmarkov._typing import FloatArray, IntArray, Random


def draw_starts(distribution: FloatArray, n_paths: int, random: Random) -> IntArray:
    check_rows(n_paths)
    possible = distribution.nonzero()[0]
    cumulative = distribution[possible].cumsum()
    cumulative /= cumulative[-1]
    return possible[cumulative.searchsorted(random.random(n_paths), "right")]
