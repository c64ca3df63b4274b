from cmarkov._typing import Array, FloatArray, IntArray

def count_chain(
    states: IntArray,
    lengths: IntArray,
    weights: FloatArray,
    starts: FloatArray,
    transitions: FloatArray,
) -> int: ...
def count_symbols(
    states: IntArray, rows: Array, weights: FloatArray, counts: FloatArray
) -> int: ...
def sum_rows(
    states: IntArray,
    rows: FloatArray,
    weights: FloatArray,
    occupancy: FloatArray,
    centers: FloatArray,
    first: FloatArray,
    second: FloatArray,
    padded: int,
) -> int: ...
def smooth_rows(counts: FloatArray, amount: float) -> FloatArray: ...
