from collections.abc import Callable

from cmarkov._typing import Array, FloatArray, IntArray

PADDING: int

class Densities:
    def __init__(self, evaluate: Callable[[int, int], FloatArray], stop: list[bool]) -> None: ...

class Moves:
    def __init__(self, starts: IntArray, sources: IntArray, values: FloatArray) -> None: ...
    def sample(
        self,
        rows: FloatArray,
        first: int,
        are_beliefs: bool,
        bounds: IntArray,
        seed: int,
        states: IntArray,
    ) -> Array: ...
    def smooth(self, beliefs: FloatArray, ended: bool) -> FloatArray | None: ...
    def n_best(
        self,
        start: FloatArray,
        matrix: FloatArray | None,
        densities: Densities,
        bounds: IntArray,
        states: IntArray,
        log_prob: FloatArray,
    ) -> None: ...
