from collections.abc import Callable
from typing import Any

from cmarkov._typing import FloatArray

class Rows:
    def __init__(self, current: FloatArray, extra: FloatArray | None, keep_zeros: bool) -> None: ...

class Gaussians:
    def __init__(
        self,
        density: Any,
        spread: FloatArray,
        compact: FloatArray | None,
        moves: bool,
        sharing: tuple[int, bool],
        floor: tuple[FloatArray, Callable[[FloatArray], FloatArray]],
        scatter: FloatArray | None,
        trace: Callable[[FloatArray, FloatArray], float] | None,
    ) -> None: ...

class Iteration:
    objectives: list[float]
    def __init__(
        self,
        task: Any,
        n_jobs: int | None,
        start: Rows | None,
        transitions: Rows | None,
        emissions: Rows | Gaussians | FloatArray | None,
        weights: Rows | None = None,
    ) -> None: ...
    def __call__(self) -> float: ...
    def evidence(self) -> FloatArray | None: ...
