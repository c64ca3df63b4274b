from cmarkov._typing import ArrayLike, FloatArray

def propagate(
    startprob: ArrayLike, transmat: FloatArray, latest: FloatArray, states: FloatArray
) -> None: ...
def mix(
    weights: FloatArray, means: FloatArray, variances: FloatArray
) -> tuple[FloatArray, FloatArray]: ...
