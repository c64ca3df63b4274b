from collections.abc import Callable

from cmarkov._typing import FloatArray

def invert_cdf(
    evaluate: Callable[[FloatArray], FloatArray], levels: FloatArray, guess: float
) -> FloatArray: ...
