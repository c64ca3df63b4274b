"""P(t) for dense generators: a short Poisson series, then squaring."""

import math
from collections.abc import Callable

import numpy as np

from cmarkov._native import exponential
from cmarkov._threads import map_chunks
from cmarkov._typing import FloatArray

MAX_DENSE_STATES = 5000
# Up to here threads share the times; beyond, the parts of each product.
_MAX_STATES_BY_TIME = 256
_CHUNK_SECONDS = 2e-3


def product_seconds(n: int) -> float:
    """About what one n x n product costs. Such estimates choose methods; nothing is timed."""
    return 3.5e-11 * n**3 + 3e-10 * n * n + 2e-8


def squaring_seconds(n: int, jumps: float, n_times: int, is_filled: bool) -> float:
    """Unless most jumps are possible, long paths need shorter pieces or more terms."""
    if n > MAX_DENSE_STATES:
        return math.inf
    squarings = math.log2(1 + min(jumps / 2, 1e30))
    series = min(2 + n_times * (4 if is_filled else 2 + math.log2(n)), 30 + 2 * n_times)
    return (series + n_times * squarings) * product_seconds(n)


def in_chunks(work: Callable[[slice], None], n: int, n_times: int, n_jobs: int | None) -> None:
    """Calls ``work`` on slices of the times."""
    size = max(32, int(_CHUNK_SECONDS / (8 * product_seconds(n))))
    if n > _MAX_STATES_BY_TIME or n_times <= size:
        work(slice(None))
    else:
        list(map_chunks(work, [slice(at, at + size) for at in range(0, n_times, size)], n_jobs))


def transition_matrices(generator: FloatArray, times: FloatArray, n_jobs: int | None) -> FloatArray:
    """exp(generator * t) for each t."""
    n = len(generator)
    matrices = np.empty((len(times), n, n))

    def fill(part: slice) -> None:
        exponential.exponentials(generator, times[part], matrices[part], n_jobs)

    if len(times) == 1 and n <= _MAX_STATES_BY_TIME:
        exponential.transition_matrix(generator, times[0], matrices[0])
    else:
        in_chunks(fill, n, len(times), n_jobs)
    return matrices
