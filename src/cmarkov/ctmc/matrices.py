"""P(t) for dense generators: a short Poisson series, then squaring."""

import math

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._threads import map_chunks
from cmarkov._typing import FloatArray
from cmarkov.ctmc.generator import exit_rates

# Above this, a product is worth handing to NumPy's BLAS.
_MAX_KERNEL_STATES = 256
MAX_DENSE_STATES = 5000
_CHUNK_SECONDS = 2e-3
_BLOCK = 5
_DEGREE = _BLOCK * _BLOCK
_SHARE_LEFT_OUT = 2.0**-45  # of the fifth term alone, so far less of the sum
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


def square_stochastic(matrices: FloatArray, out: FloatArray | None = None) -> FloatArray:
    """The square of each matrix. Rows are rescaled, or rounding errors would double each time."""
    if matrices.min() < 2.0**-500:
        # Subnormal products make BLAS ten times slower. Scaled like this, there are none.
        matrices = np.where(matrices < 2.0**-1000, 0, matrices)
        matrices *= 2.0**500
    return _normalize(np.matmul(matrices, matrices, out=out))


def _normalize(matrices: FloatArray) -> FloatArray:
    matrices *= 1 / (matrices @ np.ones(matrices.shape[-1]))[..., None]
    return matrices


def _fill_large(generator: FloatArray, times: FloatArray, matrices: FloatArray) -> None:
    n = len(generator)
    rate = float(exit_rates(generator).max()) or 1.0
    # With every power at hand a series takes no product, which pays after a few times.
    block = _DEGREE if len(times) > _BLOCK and _DEGREE * n * n < 2**25 else _BLOCK
    space = np.empty((block + 2, n, n))
    powers, spares = space[:block], space[block:]  # of the one-step matrix, from the first
    np.divide(generator, rate, out=powers[0])
    np.fill_diagonal(powers[0], (rate + generator.diagonal()) / rate)
    for k in range(1, block):
        np.matmul(powers[k - 1], powers[0], out=powers[k])
    np.maximum(powers[_BLOCK - 2], np.finfo(float).tiny, out=spares[0])
    growth = float(np.divide(powers[_BLOCK - 1], spares[0], out=spares[0]).max())
    for time, out in zip(times.tolist(), matrices, strict=True):
        squarings, degree = _plan(n, growth, rate, time)
        # Each squaring changes buffers, and the last must land in `out`.
        matrix, spare = (spares[0], out) if squarings % 2 else (out, spares[0])
        mean_jumps = math.ldexp(time, -squarings) * rate
        _sum_series(powers[:degree], degree, mean_jumps, matrix, spares[1])
        for done in range(squarings):
            spare, matrix = matrix, square_stochastic(matrix, spare)
            if done % 4 == 3 and _agree(matrix[0], spare[0]) and _agree(matrix, spare):
                out[...] = matrix
                break


def _plan(n: int, growth: float, rate: float, time: float) -> tuple[int, int]:
    """The squarings and the degree of the series that together take the fewest products.

    A path must hardly ever have more jumps in one piece than the series has terms. The least likely
    entry may need n - 1 jumps beyond the Poisson number. But if no entry of the fifth power exceeds
    ``growth`` times the fourth's, the same holds for all later powers, which bounds their terms.
    """
    if time == 0:
        return 0, _BLOCK
    log_jumps = math.log2(rate) + math.log2(time)
    needed = float(np.logaddexp2(log_jumps, math.log2(n))) - math.log2(_MAX_MEAN_JUMPS)
    plans = [(max(0, math.ceil(needed)), _DEGREE)]
    for degree in range(_BLOCK, _DEGREE + 1, _BLOCK):
        beyond = degree + 1 - _BLOCK
        log_longest = math.log2(_SHARE_LEFT_OUT * math.perm(degree + 1, beyond)) / beyond
        plans.append((max(0, math.ceil(log_jumps + math.log2(growth) - log_longest)), degree))
    return min(plans, key=lambda plan: (plan[0] + plan[1] // _BLOCK, plan[0]))


def _sum_series(
    powers: FloatArray, degree: int, mean_jumps: float, out: FloatArray, spare: FloatArray
) -> None:
    """The Poisson series by Horner's rule in the highest stored power."""
    count, n = powers.shape[:2]
    coefficients = np.cumprod(mean_jumps / np.arange(1, degree + 1))
    for done, block in enumerate(coefficients.reshape(-1, count)[::-1]):
        if done:
            np.matmul(out, powers[-1], out=spare)
        np.matmul(block, powers.reshape(count, -1), out=out.reshape(-1))
        if done:
            out += spare
    out.reshape(-1)[:: n + 1] += 1
    _normalize(out)


def _agree(a: FloatArray, b: FloatArray) -> bool:
    return bool((np.abs(a - b) <= _SETTLED * a).all())
