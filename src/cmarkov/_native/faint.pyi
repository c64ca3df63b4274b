from cmarkov._typing import FloatArray, IntArray

def reverse_steps(
    log_start: FloatArray,
    lengths: IntArray,
    maximize: bool,
    steps: FloatArray,
    emissions: FloatArray,
    forward: FloatArray,
) -> None: ...
