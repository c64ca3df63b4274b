from collections.abc import Callable
from typing import Any

from cmarkov._native.em import Iteration
from cmarkov._typing import Array, FloatArray, IntArray

def only_adds(prior: object) -> bool: ...
def own_copy(values: Array) -> FloatArray: ...

class Shortcut:
    def __init__(
        self,
        classes: tuple[type, type, type, type],
        hooks: tuple[str, ...],
        own_gaussians: Callable[[Any, Any, bool], tuple[Any, Any, Any] | None],
    ) -> None: ...
    def after_start(
        self, model: object, X: Array, lengths: IntArray | None
    ) -> Iteration | None: ...
    def resume(self, model: object, X: object, lengths: object) -> Iteration | None: ...
