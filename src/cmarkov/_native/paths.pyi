from collections.abc import Callable
from typing import Any

from cmarkov._typing import ArrayLike, FloatArray, IntArray

class Densities:
    def __init__(self, evaluate: Callable[[int, int], FloatArray], stop: list[bool]) -> None: ...

class Moves:
    def __init__(
        self, transmat: Any, endprob: FloatArray | None, startprob: ArrayLike | None = None
    ) -> None: ...
    def sample(
        self,
        rows: FloatArray,
        first: int,
        are_beliefs: bool,
        bounds: IntArray,
        seed: int,
        states: IntArray,
    ) -> list[int]: ...
    def smooth(self, beliefs: FloatArray, ended: bool) -> FloatArray | None: ...
    def n_best(
        self,
        densities: Densities,
        bounds: IntArray,
        first: int,
        last: int,
        states: IntArray,
        log_prob: FloatArray,
    ) -> int: ...
