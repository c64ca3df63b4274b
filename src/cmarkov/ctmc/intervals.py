"""The distinct waits between observations, so that each P(t) of a likelihood is computed once."""

import numpy as np

from cmarkov._native import exponential
from cmarkov._typing import FloatArray, IntArray
from cmarkov.ctmc.transitions import Transitions

MAX_FIT_STATES = 200
LEAST_PROBABILITY = 1e-280  # below this, P(t) loses its relative accuracy
ABOVE_FAINT = 1e5 * LEAST_PROBABILITY  # more than any entry computed as less than that
TRUNCATION = 2.0**-53  # the share of a sum that its series may leave out


def check_fit_states(n: int) -> None:
    if n > MAX_FIT_STATES:
        raise ValueError(
            f"there are {n:,} states, and the limit for states seen only now and then is "
            f"{MAX_FIT_STATES}; is the state a measurement?"
        )


def matrices_per_chunk(n: int) -> int:
    """Enough to be worth a thread's while, and few enough to stay in the cache."""
    return min(max(2**18 // (n * n), 8), 2**14)


def distinct_intervals(
    patterns: IntArray, gaps: FloatArray
) -> tuple[IntArray, FloatArray, IntArray]:
    """The distinct (covariate pattern, gap) pairs by ascending pattern, and each row's pair."""
    is_plain = not np.count_nonzero(patterns)
    if is_plain and len(gaps) <= 32:  # np.unique would take longer than a small model's matrices
        places: dict[float, int] = {}
        of_row = np.array([places.setdefault(gap, len(places)) for gap in gaps.tolist()], np.int64)
        return np.zeros(len(places), np.int64), np.array(list(places)), of_row
    times, of_row = np.unique(gaps, return_inverse=True)
    if is_plain:
        return np.zeros(len(times), np.int64), times, of_row
    keys, of_row = np.unique(patterns * len(times) + of_row, return_inverse=True)
    return keys // len(times), times[keys % len(times)], of_row


class Intervals:
    """Waits, grouped by covariate pattern: P(t) for each, and the way back to the rates."""

    def __init__(self, transitions: Transitions, patterns: IntArray, times: FloatArray) -> None:
        self._transitions, self.times = transitions, times
        is_bound = np.empty(len(times) + 1, bool)
        is_bound[0] = is_bound[-1] = True
        is_bound[1:-1] = patterns[1:] != patterns[:-1]
        self._bounds, is_first = is_bound.nonzero()[0], is_bound[:-1]
        #: The patterns that occur, and the place among them of each interval's.
        self.patterns, self.group = patterns[is_first], is_first.cumsum() - 1

    def generators(self, rates: FloatArray) -> FloatArray:
        return self._transitions.generators(rates[self.patterns])

    def matrices(self, generators: FloatArray) -> FloatArray:
        matrices = np.empty((len(self.times), *generators.shape[1:]))
        exponential.transition_matrices(generators, self._bounds, self.times, matrices)
        return matrices

    def gradients(self, generators: FloatArray, by_matrix: FloatArray) -> FloatArray:
        """The derivative by each entry of each generator, from that by each entry of each P(t)."""
        gradients = np.empty_like(generators)
        exponential.transition_gradient(generators, self._bounds, self.times, by_matrix, gradients)
        return gradients
