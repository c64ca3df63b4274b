"""Filtering one row at a time, in constant memory. The estimators' streams build on this."""

from typing import Any, NoReturn

import numpy as np

from cmarkov._checks import as_doubles, as_table, require_weights
from cmarkov._loaded import loaded
from cmarkov._native import stream as native
from cmarkov._typing import Array, ArrayLike, FloatArray
from cmarkov.inference import errors
from cmarkov.inference.densities import TABLE, Density
from cmarkov.inference.problem import STREAM, Model, Task

#: The most numbers that are kept for smoothing: (lag + 1) × states.
MAX_WINDOW = 2**27
# As in kernels/hmm/stream.h: beliefs hold logarithms below the first, and may up to the second.
_EXP_CUTOFF, _LARGEST_LOGARITHM = -708.0, -700.0


def logs_of(beliefs: FloatArray) -> FloatArray:
    """The logarithm of every entry, from beliefs that hold only the smallest as logarithms."""
    with np.errstate(divide="ignore"):
        return np.log(beliefs, out=beliefs.copy(), where=beliefs >= 0)


def beliefs_of(logs: FloatArray) -> FloatArray:
    """The reverse of `logs_of`."""
    with np.errstate(over="ignore"):
        return np.exp(logs, out=logs.copy(), where=logs >= _EXP_CUTOFF)


def _own_copy(density: Density) -> Density:
    fields = [
        np.array(x, np.float64, order="C") if isinstance(x, np.ndarray) else x for x in density
    ]
    return tuple.__new__(Density, fields)


class Filter(native.Filter):
    """The filtered distribution of a growing sequence, under a copy of the model.

    Args:
        model: if its ``transmat`` is None, each update but the first brings its own matrix.
        lag: how many earlier distributions to keep.
        direct: whether plain numbers and rows may bypass `_as_table`.
    """

    def __init__(self, model: Model, lag: int = 0, direct: bool = True) -> None:
        start = as_doubles(model.startprob, "startprob").copy()
        density, n_states = _own_copy(model.density), start.size
        most = MAX_WINDOW // max(n_states, 1) - 1
        if not isinstance(lag, (int, np.integer)) or not 0 <= lag <= most:
            raise ValueError(f"lag must be an integer from 0 to {most:,}, not {lag!r}")
        width = n_states if density.parameters is None else density.parameters.shape[1]
        width = 1 if density.family == TABLE else width
        per_step = model.transmat is None
        steps = np.empty((0, n_states, n_states)) if per_step else model.transmat
        checked = tuple.__new__(Model, (start, steps, *model[2:]))
        task = Task(STREAM, checked, np.empty((0, width)))
        csr = task.pattern
        transitions: tuple[Any, Any, Any] = None, None, None
        if csr is not None:
            values = as_doubles(csr.data, "transmat")
            transitions = values, csr.indptr.astype(np.int64), csr.indices.astype(np.int64)
        elif not per_step:
            matrix = as_doubles(model.transmat, "transmat").reshape(n_states, n_states)
            transitions = matrix.copy(), None, None
        try:
            super().__init__(density, start, *transitions, lag, direct)
        except ValueError:
            task.explain()
            raise
        self._density, self._width, self._per_step = density, width, per_step
        self._n_states = n_states

    def update_many(self, X: ArrayLike, transmats: ArrayLike | None = None) -> FloatArray:
        """Take in several rows, all or none, and return what `update` would for each.

        ``transmats[t]`` leads into row t, and is only for a stream that has no matrix of its own.
        """
        table = self._as_table(X)
        if table.shape[1] != self._width:
            raise ValueError(
                f"the data have {table.shape[1]} features, but the model expects {self._width}"
            )
        return self._advance(table, transmats, False)

    @property
    def filtered(self) -> FloatArray | None:
        """P(state | all observations so far), or None before the first."""
        window = self._snapshot(1)[0]
        return np.maximum(window[0], 0) if len(window) else None

    def reset(self) -> None:
        """Begin a new sequence."""
        self._restore(np.empty((0, self._n_states)), 0, 0.0)

    def _as_table(self, X: ArrayLike) -> Array:
        """Observations as the kernels read them."""
        return as_table(X)

    def _as_row(self, x: Any) -> Array:
        given = self._density.parameters is None
        missing = x is None or x is loaded("pandas", "NA")
        if missing or (not given and isinstance(x, float) and x != x):
            return np.full(self._width, 0.0 if given else np.nan)
        shape = np.shape(x)
        if len(shape) > 1 and shape[:-1] != (1,):
            raise ValueError(f"update takes one row, not shape {shape}; use update_many for more")
        if self._density.family == TABLE and shape[-1:] not in ((), (1,)):
            raise ValueError(f"update takes one symbol, not {shape[-1]}; use update_many for more")
        row: Array = self._as_table(x if len(shape) == 2 else np.asanyarray(x).reshape(1, -1))[0]
        if len(row) != self._width:
            raise ValueError(f"x has {len(row)} features, but the model expects {self._width}")
        return row

    def _as_matrices(self, matrices: ArrayLike, shape: tuple[int, ...]) -> FloatArray:
        if not self._per_step:
            raise ValueError("this stream has its own transition matrix, and takes no other")
        values = as_doubles(matrices, "transmat")
        if values.shape != shape:
            raise ValueError(f"transmat must have shape {shape}, not {values.shape}")
        return values

    def _reject(self, X: Array, row: int, matrix: FloatArray | None, impossible: bool) -> NoReturn:
        if impossible:
            cause = f"no state that can be reached there can emit {X[row].tolist()}"
            raise errors.ImpossibleSequenceError(0, self.n_steps + row, cause)
        errors.check_data(self._density, X[: row + 1])
        if matrix is not None:
            require_weights(matrix, "transmat")
        elif self._per_step:
            raise ValueError("every update after the first needs a transmat")
        raise ValueError("the data changed while they were being read")

    def _get_progress(self) -> dict[str, Any]:
        """All that updates change, as plain data."""
        return dict(zip(("beliefs", "n_steps", "log_prob"), self._snapshot(), strict=True))

    def _set_progress(self, progress: Any) -> None:
        """The reverse of `_get_progress`, for data that may be damaged."""
        try:
            if "beliefs" in progress:
                window = as_doubles(progress["beliefs"], "beliefs")
            else:
                window = beliefs_of(as_doubles(progress["log_filtered"], "log_filtered"))
            n_steps, log_prob = progress["n_steps"], progress["log_prob"]
            counted = type(n_steps) is int and 0 <= n_steps < 2**62
            valid = (
                counted
                and window.shape == (min(n_steps, self.lag + 1), self._n_states)
                and type(log_prob) is float
                and log_prob < np.inf
                and np.where(window < 0, window <= _LARGEST_LOGARITHM, window <= 1 + 1e-9).all()
                and np.allclose(np.maximum(window, 0).sum(axis=1), 1)
            )
        except (IndexError, KeyError, TypeError):
            valid = False
        if not valid:
            raise ValueError("the saved state of the stream is inconsistent")
        self._restore(window, n_steps, log_prob)
