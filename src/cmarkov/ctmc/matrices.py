"""P(t) for dense generators: a short Poisson series, then squaring."""

import math

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._threads import map_chunks
from cmarkov._typing import FloatArray
from cmarkov.ctmc.generator import exit_rates

# Above this, a product is worth handing to NumPy's BLAS.
_MAX_KERNEL_STATES = 96
MAX_DENSE_STATES = 5000
_CHUNK_SECONDS = 2e-3
_BLOCK = 5
_TERMS = _BLOCK * _BLOCK
_MAX_MEAN_JUMPS = 2.0
_SETTLED = 2.0**-40


def product_seconds(n: int) -> float:
    """About what one n x n product costs. Such estimates choose methods; nothing is timed."""
    return 6e-11 * n**3 + 2e-8


def squaring_seconds(n: int, rate: float, times: FloatArray) -> float:
    if n > MAX_DENSE_STATES:
        return math.inf
    squarings = math.log2(1 + min(rate * float(times.max()), 1e30))
    shared, each = (15, 3) if n <= _MAX_KERNEL_STATES else (0, 8 + math.log2(n))
    return (shared + len(times) * (each + squarings)) * product_seconds(n)


def transition_matrices(generator: FloatArray, times: FloatArray, n_jobs: int | None) -> FloatArray:
    """exp(generator * t) for each t."""
    n = len(generator)
    matrices = np.empty((len(times), n, n))
    if n > _MAX_KERNEL_STATES:
        _fill_large(generator, times, matrices)
        return matrices
    if len(times) == 1:
        native.transition_matrix(generator, times[0], matrices[0])
        return matrices
    size = max(16, int(_CHUNK_SECONDS / (8 * product_seconds(n))))

    def fill(first: int) -> None:
        part = slice(first, first + size)
        bounds = np.array([0, len(times[part])], dtype=np.int64)
        native.transition_matrices(generator[None], bounds, times[part], matrices[part])

    for _ in map_chunks(fill, range(0, len(times), size), n_jobs):
        pass
    return matrices


def square_stochastic(matrices: FloatArray) -> FloatArray:
    """The square of each matrix. Rows are rescaled, or rounding errors would double each time."""
    # Subnormal products make BLAS ten times slower. Scaled like this, there are none.
    scaled = np.where(matrices < 2.0**-1000, 0, matrices)
    scaled *= 2.0**500
    squares: FloatArray = scaled @ scaled
    squares /= squares.sum(axis=-1, keepdims=True)
    return squares


def _fill_large(generator: FloatArray, times: FloatArray, matrices: FloatArray) -> None:
    n = len(generator)
    rate = float(exit_rates(generator).max()) or 1.0
    # With every power at hand a series takes no product, which pays after a few times.
    block = _TERMS if len(times) > _BLOCK and _TERMS * n * n < 2**25 else _BLOCK
    powers = np.empty((block, n, n))  # of the one-step matrix, from the first
    np.divide(generator, rate, out=powers[0])
    np.fill_diagonal(powers[0], 1.0)
    least = float(powers[0].min())
    np.fill_diagonal(powers[0], (rate + generator.diagonal()) / rate)
    for k in range(1, block):
        np.matmul(powers[k - 1], powers[0], out=powers[k])
    for time, out in zip(times.tolist(), matrices, strict=True):
        squarings = _count_squarings(n, least, rate, time)
        matrix = _sum_series(powers, math.ldexp(time, -squarings) * rate)
        for done in range(squarings):
            previous, matrix = matrix, square_stochastic(matrix)
            if done % 4 == 3 and _agree(matrix[0], previous[0]) and _agree(matrix, previous):
                break
        out[...] = matrix


def _count_squarings(n: int, least: float, rate: float, time: float) -> int:
    """Enough that a path hardly ever has more jumps in one piece than the series has terms.

    The least likely entry may need n - 1 jumps beyond the Poisson number, unless every jump is
    possible with at least the probability ``least``.
    """
    if time == 0:
        return 0
    log_jumps = math.log2(rate) + math.log2(time)
    needed = float(np.logaddexp2(log_jumps, math.log2(n))) - math.log2(_MAX_MEAN_JUMPS)
    if least > 0:
        log_longest = (math.log2(least) + math.log2(1e-15 * math.factorial(_TERMS))) / (_TERMS - 1)
        needed = min(needed, log_jumps - min(log_longest, math.log2(_MAX_MEAN_JUMPS)))
    return max(0, math.ceil(needed))


def _sum_series(powers: FloatArray, mean_jumps: float) -> FloatArray:
    """The Poisson series by Horner's rule in the highest stored power."""
    count, n = powers.shape[:2]
    coefficients = np.cumprod(np.concatenate([[1.0], mean_jumps / np.arange(1, _TERMS)]))
    lower = powers[:-1].reshape(count - 1, -1)
    total = None
    for block in coefficients.reshape(-1, count)[::-1]:
        part = block[1:] @ lower
        part[:: n + 1] += block[0]
        if total is not None:
            part += (total @ powers[-1]).ravel()
        total = part.reshape(n, n)
    assert total is not None
    series: FloatArray = total / total.sum(axis=1, keepdims=True)
    return series


def _agree(a: FloatArray, b: FloatArray) -> bool:
    return bool((np.abs(a - b) <= _SETTLED * a).all())
