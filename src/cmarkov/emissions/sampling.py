"""Draws observations, and the states behind them, in compiled code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from cmarkov._native import sample as native
from cmarkov._typing import Array, FloatArray, IntArray, Random

# Reading and writing a RandomState's state take as long as calling it for this many numbers.
_FEW_DRAWS = 200


class Emitter(NamedTuple):
    """C-contiguous tables for `cm_emitter` in csrc/sample/sample.h.

    ``finish``, if there is one, makes the observations from the rows drawn and their components.
    """

    kind: int
    chances: FloatArray | None = None
    parameters: FloatArray | None = None
    factors: FloatArray | None = None
    order: IntArray | None = None
    n_trials: int = 0
    finish: Callable[[FloatArray, IntArray], FloatArray] | None = None


class Successors(NamedTuple):
    """Transition probabilities, row after row."""

    probabilities: FloatArray
    starts: IntArray
    outcomes: IntArray | None = None

    @classmethod
    def of(cls, transmat: Any) -> "Successors":
        """From a checked dense or CSR matrix."""
        if isinstance(transmat, np.ndarray):
            starts = np.arange(0, transmat.size + 1, transmat.shape[1], dtype=np.int64)
            return cls(transmat.ravel(), starts)
        starts, outcomes = transmat.indptr.astype(np.int64), transmat.indices.astype(np.int64)
        return cls(np.ascontiguousarray(transmat.data), starts, outcomes)

    def draw(self, row: int, random: Random) -> int:
        start, end = self.starts[row], self.starts[row + 1]
        position = choose(self.probabilities[start:end], random)
        return position if self.outcomes is None else int(self.outcomes[start + position])


def choose(probabilities: FloatArray, random: Random) -> int:
    cumulative = np.add.accumulate(probabilities)
    position = cumulative.searchsorted(random.random(), "right")
    if position == len(cumulative):  # rounding left the total below the draw
        position = cumulative.searchsorted(cumulative[-1])
    return int(position)


def walk(
    successors: Successors, state: int, n_rows: int, random: Random, emit: Callable[[int], Any]
) -> tuple[Array, IntArray]:
    """A sequence from ``state``, with a Python function that draws each observation."""
    states, rows = [state], [emit(state)]
    for _ in range(n_rows - 1):
        state = successors.draw(state, random)
        states.append(state)
        rows.append(emit(state))
    return np.atleast_2d(rows), np.array(states, dtype=np.int64)


def draw_sequence(
    successors: Successors, state: int, n_rows: int, emitter: Emitter, random: Random
) -> tuple[Array, IntArray]:
    """The observations and states of a sequence that starts in ``state``."""
    if emitter.n_trials > native.MAX_TRIALS:
        return walk(successors, state, n_rows, random, _many_trials(emitter, random))
    states = np.empty(n_rows, dtype=np.int64)
    states[0] = state
    return _draw(successors, emitter, states, random), states


def draw_observations(emitter: Emitter, states: IntArray, random: Random) -> Array:
    """One observation for each of the given valid states."""
    if emitter.n_trials > native.MAX_TRIALS and len(states):
        return np.array(list(map(_many_trials(emitter, random), states)))
    return _draw(None, emitter, states, random)


def _many_trials(emitter: Emitter, random: Random) -> Callable[[int], Any]:
    probabilities = emitter.parameters
    assert probabilities is not None
    return lambda state: random.multinomial(emitter.n_trials, probabilities[state])


def _draw(chain: Successors | None, emitter: Emitter, states: IntArray, random: Any) -> Array:
    n_features = 1 if emitter.parameters is None else emitter.parameters.shape[1]
    normal = emitter.factors is not None
    out = np.empty((len(states), n_features), dtype=np.float64 if normal else np.int64)
    components = None if emitter.finish is None else np.empty(len(states), np.int64)
    outputs = states, out.reshape(-1).view(np.uint8), components
    if not isinstance(random, np.random.RandomState):
        native.sample(chain, emitter, random.bit_generator, None, *outputs)
    elif not normal:
        native.sample(chain, emitter, random._bit_generator, None, *outputs)
    elif out.size + len(out) < _FEW_DRAWS:
        native.sample(chain, emitter, random, None, *outputs)
    else:
        # A RandomState keeps the second of each pair of normal deviates for its next call.
        before: Any = random.get_state(legacy=False)
        spare, bits = before["gauss"] if before["has_gauss"] else None, random._bit_generator
        left = native.sample(chain, emitter, bits, spare, *outputs)
        if left != spare:
            kept = {"has_gauss": int(left is not None), "gauss": left or 0.0}
            random.set_state({**bits.state, **kept})
    return out if emitter.finish is None or components is None else emitter.finish(out, components)
