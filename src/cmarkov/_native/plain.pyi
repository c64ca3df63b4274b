from typing import Any, Literal, overload

def is_overridden(method: object) -> bool: ...
def overrides_any(model: object, names: tuple[str, ...]) -> bool: ...

class Reader:
    family: int
    def __init__(
        self,
        family: int,
        name: str,
        classes: tuple[type, type],
        tolerance: float,
        hooks: tuple[str, ...],
    ) -> None: ...
    def read(self, estimator: object) -> Any: ...
    @overload
    def infer(self, estimator: object, task: int, X: object) -> tuple[float, Any] | None: ...
    @overload
    def infer(
        self, estimator: object, task: int, X: object, with_model: Literal[True]
    ) -> tuple[float, Any, Any] | None: ...
