from typing import Any

from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray

class Filter:
    def __init__(
        self,
        density: tuple[Any, ...],
        start: FloatArray,
        transitions: FloatArray | None,
        row_starts: IntArray | None,
        columns: IntArray | None,
        lag: int,
        direct: bool,
    ) -> None: ...
    def update(self, x: ArrayLike | None, transmat: ArrayLike | None = None) -> FloatArray:
        """Take in one observation, and return P(state | all observations so far).

        NaN or None is missing. An update that raises leaves the stream as it was. ``transmat``
        leads into this step, and is only for a stream that has no matrix of its own.
        """
    def _advance(self, X: Array, matrices: ArrayLike | None, as_beliefs: bool) -> FloatArray: ...
    def _snapshot(self, most: int = -1) -> tuple[FloatArray, int, float]: ...
    def _restore(self, window: FloatArray, n_steps: int, log_prob: float) -> None: ...
    @property
    def n_steps(self) -> int:
        """The number of observations taken in."""
    @property
    def log_prob(self) -> float:
        """The log-likelihood of the observations so far, with no end probabilities."""
    @property
    def lag(self) -> int:
        """How many earlier steps are kept for smoothing."""
