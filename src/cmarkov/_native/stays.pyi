from typing import Any

from cmarkov._typing import BoolArray, FloatArray, IntArray

def are_ordered(id_column: Any, time_column: Any) -> bool: ...
def count_ordered(
    id_column: Any, time_column: Any, state_column: Any
) -> tuple[list[int], int, IntArray, FloatArray, FloatArray] | None: ...
def estimate_rates(
    keys: IntArray, jumps: FloatArray, exposure: FloatArray, is_dense: bool
) -> tuple[float, IntArray, IntArray, FloatArray, FloatArray, BoolArray, FloatArray | None]: ...
