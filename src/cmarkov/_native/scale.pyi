from cmarkov._typing import Array, FloatArray, IntArray

def measure_smooth(
    rows: Array,
    index: slice | IntArray,
    run_length: int,
    least_share: float,
    noises: FloatArray,
    finests: FloatArray,
) -> None: ...
def measure_sorted(
    rows: FloatArray,
    n_groups: int,
    run_length: int,
    far_apart: float,
    noises: FloatArray,
    finests: FloatArray,
) -> None: ...
