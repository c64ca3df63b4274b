from cmarkov._typing import FloatArray

def all_finite_above(array: FloatArray, bound: float, or_equal: bool = False) -> bool: ...
def normalized_rows(
    weights: FloatArray, fallback: FloatArray, keep_zeros: bool, least: float
) -> FloatArray: ...
def is_off_center(
    weights: FloatArray,
    first: FloatArray,
    squares: FloatArray,
    least_variances: FloatArray | float,
    least_weight: float,
) -> bool: ...
def inverse_factors(matrices: FloatArray) -> FloatArray | None: ...
