from cmarkov._typing import ArrayLike, FloatArray

def propagate(
    startprob: ArrayLike, transmat: FloatArray, latest: FloatArray, steps: int
) -> FloatArray: ...
def mix(
    weights: FloatArray, means: FloatArray, variances: FloatArray
) -> tuple[FloatArray, FloatArray]: ...
