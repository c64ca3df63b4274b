from typing import Any

import numpy as np

from cmarkov._native.host import Host
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray

DATA_TYPES: dict[np.dtype[Any], int]

SMALLEST_CHUNK: float

class InvalidValue(ValueError): ...

class Problem:
    model: Any
    density: Any
    X: Array
    bounds: IntArray | None
    labels: IntArray | None
    pattern: Any
    possible: bool
    log_prob: FloatArray
    rows: FloatArray
    running: FloatArray
    states: IntArray
    step_counts: FloatArray | None
    def __init__(
        self,
        task: int,
        model: tuple[Any, ...],
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None: ...
    def set_weights(self, weights: ArrayLike) -> None: ...
    def set_posteriors(self, posteriors: ArrayLike) -> None: ...
    def set_pruning(self, beam: float, top_k: int) -> None: ...
    @property
    def row_cost(self) -> float: ...
    @property
    def sum_sizes(self) -> tuple[int, ...]: ...
    def run(
        self, n_jobs: int | None, rows: bool = False, running: bool = False
    ) -> FloatArray | None: ...
    def run_range(
        self, first: int, last: int, host: Host, second_thread: bool
    ) -> FloatArray | None: ...

def running_totals(lengths: IntArray, n_rows: int) -> IntArray | None: ...
def all_distributions(values: FloatArray, tolerance: float) -> bool: ...
