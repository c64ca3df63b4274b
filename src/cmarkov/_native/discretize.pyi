from cmarkov._typing import FloatArray, IntArray

def add_digit(values: FloatArray, edges: FloatArray, symbols: IntArray) -> bool: ...
def nearest(
    rows: FloatArray,
    origin: FloatArray,
    factors: FloatArray,
    centers: FloatArray,
    symbols: IntArray,
) -> bool: ...
