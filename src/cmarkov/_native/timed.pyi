from typing import Any

from cmarkov._typing import Array, FloatArray, IntArray

class TimedChain:
    def __init__(
        self,
        generator: FloatArray,
        cells: IntArray,
        possible: Array,
        start: FloatArray,
        least: float,
        above: float,
    ) -> None: ...
    def matrix(self, wait: float) -> FloatArray | None: ...
    def infer(
        self, task: int, density: tuple[Any, ...], X: Any, times: Any, lengths: Any
    ) -> tuple[FloatArray, Any] | None: ...
