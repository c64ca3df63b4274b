from typing import Any

from cmarkov._typing import FloatArray

def is_off_center(
    weights: FloatArray,
    first: FloatArray,
    squares: FloatArray,
    least_variances: FloatArray | float,
    least_weight: float,
) -> bool: ...
def moved_sums(
    weights: FloatArray,
    first: FloatArray,
    second: FloatArray,
    old_centers: FloatArray,
    new_centers: FloatArray,
) -> tuple[FloatArray, FloatArray]: ...
def best_means(
    moments: Any,
    current: FloatArray,
    targets: FloatArray | None,
    targets_weight: FloatArray | None,
    least_weight: float,
) -> FloatArray: ...
def pooled(values: FloatArray, n_tied: int, spherical: bool) -> FloatArray: ...
def best_spread(
    moments: Any,
    means: FloatArray,
    current: FloatArray,
    scatter: FloatArray | float,
    scatter_weight: FloatArray | None,
    n_tied: int,
    spherical: bool,
    least_weight: float,
    least_divisor: float,
) -> FloatArray: ...
def sum_of_ratios(scatter: FloatArray | float, variances: FloatArray) -> float: ...
def are_symmetric(matrices: FloatArray) -> bool: ...
def excess_over(matrices: FloatArray, bound: FloatArray, share: float) -> FloatArray: ...
def measure_columns(
    columns: FloatArray, n_groups: int, run_length: int, far_apart: float
) -> tuple[FloatArray, FloatArray]: ...
