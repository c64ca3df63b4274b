from typing import Any

from cmarkov._typing import Array, FloatArray, IntArray

SYMBOL: int
NORMAL: int
DIAGONAL: int
POISSON: int
MULTINOMIAL: int
MAX_TRIALS: int

def sample(
    chain: tuple[FloatArray, IntArray, IntArray | None] | None,
    emitter: Any,
    random: Any,
    spare: float | None,
    states: IntArray,
    out: Array,
    components: IntArray | None,
) -> float | None: ...
