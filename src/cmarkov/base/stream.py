"""An estimator's view of a sequence that is still arriving."""

from typing import Any, Self

import numpy as np

from cmarkov._checks import as_table
from cmarkov._native.paths import Moves
from cmarkov._typing import Array, ArrayLike, FloatArray
from cmarkov.base.abstract import _AbstractHMM
from cmarkov.base.forecast import Forecast, forecast_from, per_state
from cmarkov.base.snapshot import snapshot
from cmarkov.inference import densities, paths
from cmarkov.inference.errors import ImpossibleSequenceError
from cmarkov.inference.stream import Filter, logs_of


class Stream(Filter):
    """Filters one observation at a time, in constant memory. Made by a model's ``stream()``.

    It works on a copy of the model, and can be copied, pickled and saved with `cmarkov.save`.
    Updates from several threads take turns.

    Args:
        model: a fitted estimator. A subclass's densities are computed one row at a time.
        lag: how many earlier steps `smoothed` covers.
    """

    def __init__(self, model: _AbstractHMM, lag: int = 0) -> None:
        self._model, self._chain = snapshot(model)
        self._custom = self._chain.density.family == densities.GIVEN
        self._observations = per_state(self._model, self._chain.density)
        self._moves: Moves | None = None
        super().__init__(self._chain, lag, direct=not self._custom)

    def smoothed(self, ended: bool = False) -> FloatArray:
        """P(state | all observations so far) at the last ``lag + 1`` steps, oldest first.

        Row 0 is the fixed-lag estimate, once there have been that many steps. If ``ended``, the
        sequence is known to be over, so ``endprob_`` counts.
        """
        window, n_steps, _ = self._snapshot()
        if self._moves is None:
            self._moves = paths.moves_of(self._chain)
        posteriors = self._moves.smooth(window, ended)
        if posteriors is None:
            cause = "no path ends in a state that endprob allows"
            raise ImpossibleSequenceError(0, n_steps - 1, cause)
        return posteriors

    def score(self) -> float:
        """The model's ``score`` of the observations so far: `log_prob` and ``endprob_``."""
        window, n_steps, log_prob = self._snapshot(1)
        if not n_steps or self._chain.endprob is None:
            return log_prob
        with np.errstate(divide="ignore"):
            ends = logs_of(window[0]) + np.log(self._chain.endprob)
        return log_prob + float(np.logaddexp.reduce(ends))

    def forecast(self, steps: int = 1) -> Forecast:
        """The model's ``forecast`` from the observations so far."""
        latest = self.filtered
        latest = np.zeros(self._n_states) if latest is None else latest
        return forecast_from(self._chain, self._observations, latest, steps)

    def _as_table(self, X: ArrayLike) -> Array:
        self._model._check_column_names(X)
        table = self._model._table(X)
        if not self._custom:
            return table
        if not len(table):
            return np.empty((0, self._n_states))
        return as_table(self._model._log_emissions(table))

    def _as_row(self, x: Any) -> Array:
        if hasattr(x, "to_frame") and np.ndim(x) == 1 and hasattr(x, "index"):
            x = x.to_frame().T  # a row of a pandas frame, whose names are then checked
        return super()._as_row(x)

    def __repr__(self) -> str:
        name = type(self._model).__name__
        return f"<Stream of {name}: {self.n_steps} steps, log_prob {self.log_prob:.6g}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)

    def _to_state(self) -> dict[str, Any]:
        return {"model": self._model, "lag": self.lag, **self._get_progress()}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        try:
            stream = cls(state["model"], state["lag"])
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"the saved stream is malformed: {error!r}") from None
        stream._set_progress(state)
        return stream
