"""One-step-ahead residuals: series that nothing earlier can predict if the model is right.

Draw a state for each step from P(state | the steps up to it). Given all earlier steps, that state
and the observation are then a draw from the model's own forecast. So the observation's deviation
from what is usual in the drawn state is independent of the past, for any emission family. Unlike
the deviation from the forecast's mean, it is not swamped by the jumps between states.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.diagnostics.advice import Names
from cmarkov.diagnostics.evidence import Evidence
from cmarkov.inference import densities, engine

_WINDOW = 3584
_LEAST_ROWS, _MOST_ROWS, _MOST_PROBABILITIES = 4 * _WINDOW, 32 * _WINDOW, 2**22
_FEATURES, _SYMBOLS, _STATES = 32, 8, 4
# Centring n values correlates them by -1 / n, so rarer states are left out.
_ROWS_PER_STATE = 25
# Outliers are cut at this many standard deviations.
_CLIP = 5

LEVEL, SIZE, SYMBOL, STATE = "level", "size", "symbol", "state"


class Residuals(NamedTuple):
    """Series over pieces of sequences laid end to end. Each has mean square 1, and 0 if missing."""

    values: Array
    lengths: IntArray
    names: list[str]
    kinds: list[str]


def zero_if_nan(values: FloatArray) -> FloatArray:
    return np.where(np.isnan(values), 0.0, values)


def residuals(
    evidence: Evidence, states: Names, columns: Names, n_jobs: int | None
) -> Residuals | None:
    """The residuals of all the data, or of pieces spread through them if there are many."""
    starts, lengths, n_whole = _pieces(evidence.lengths, len(evidence.visits))
    if not len(lengths):
        return None
    offsets = lengths.cumsum() - lengths
    data = evidence.data[np.repeat(starts - offsets, lengths) + np.arange(lengths.sum())]
    # A piece from the middle of a sequence may begin in any state.
    model = evidence.model._replace(endprob=None)
    anywhere = 0.99 * evidence.occupancy + 0.01 / len(evidence.visits)
    cut = lengths[:n_whole].sum()
    parts = (
        (model, data[:cut], lengths[:n_whole]),
        (
            model._replace(startprob=anywhere),
            data[cut:],
            lengths[n_whole:],
        ),
    )
    filtered = np.concatenate(
        [engine.filter(*part, running=False, n_jobs=n_jobs).probabilities for part in parts]
    )
    series = [
        *_of_observations(evidence, data, filtered, columns),
        *_of_states(evidence, filtered, offsets, states),
    ]
    if not series:
        return None
    values = np.array([values for values, _, _ in series], np.float32)
    sizes = np.sqrt(np.einsum("ij,ij->i", values, values) / values.shape[1])
    values /= sizes[:, None]
    return Residuals(values, lengths, [one[1] for one in series], [one[2] for one in series])


def _pieces(lengths: IntArray, n_states: int) -> tuple[IntArray, IntArray, int]:
    """First rows and lengths, and how many of the pieces, which come first, begin a sequence."""
    budget = int(np.clip(lengths.sum() // 64, _LEAST_ROWS, _MOST_ROWS))
    budget = max(min(budget, _MOST_PROBABILITIES // n_states), 2)
    window = min(_WINDOW, budget)
    firsts = (lengths.cumsum() - lengths)[lengths > 1]
    lengths = lengths[lengths > 1]
    counts = -(-lengths // window)
    ends = counts.cumsum()
    n_pieces = int(counts.sum())
    wanted = min(n_pieces, -(-n_pieces * budget // max(int(lengths.sum()), 1)))
    # One piece from each of `wanted` equal stretches; a fixed stride could meet a period.
    edges = np.arange(wanted + 1) * n_pieces // max(wanted, 1)
    chosen = np.random.default_rng(0).integers(edges[:-1], edges[1:])
    owner = ends.searchsorted(chosen, side="right")
    skipped = (chosen - ends[owner] + counts[owner]) * window
    order = np.argsort(skipped > 0, kind="stable")
    sizes = np.minimum(lengths[owner] - skipped, window)
    return (firsts[owner] + skipped)[order], sizes[order], int(np.count_nonzero(skipped == 0))


def _of_observations(
    evidence: Evidence, data: Array, filtered: FloatArray, columns: Names
) -> Iterator[tuple[FloatArray, str, str]]:
    family = evidence.model.density.family
    # A subclass's own density may depend on earlier rows, so only its states can be judged.
    if evidence.statistics is None:
        return
    drawn = _draw(filtered)
    if family in (densities.TABLE, densities.MULTINOMIAL):
        counts = evidence.statistics.first.sum(axis=0)
        # Of two symbols, one is the other's mirror.
        commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else _SYMBOLS]
        totals = data.sum(axis=1, dtype=np.float64)
        for symbol in commonest:
            if family == densities.TABLE:
                shares = np.where(np.isnan(totals), np.nan, totals == symbol)
            else:
                shares = data[:, symbol] / np.where(totals > 0, totals, np.nan)
            if (level := _standardized(shares, drawn)) is not None:
                yield zero_if_nan(level), columns(symbol), SYMBOL
        return
    width = data.shape[1]
    for feature in np.linspace(0, width - 1, min(width, _FEATURES)).astype(int):
        name = columns(feature) if width > 1 or columns.labels else "the data"
        if (level := _standardized(data[:, feature].astype(np.float64), drawn)) is None:
            continue
        yield zero_if_nan(level), name, LEVEL
        if (size := _standardized(np.abs(level), drawn)) is not None:
            yield zero_if_nan(size), name, SIZE


def _draw(probabilities: FloatArray) -> IntArray:
    thresholds = np.random.default_rng(0).random(len(probabilities))
    drawn = np.zeros(len(thresholds), np.intp)
    for column in probabilities.T[:-1]:  # NumPy is slow along short rows
        thresholds -= column
        drawn += thresholds > 0
    return drawn


def _standardized(values: FloatArray, drawn: IntArray) -> FloatArray | None:
    """Deviations from each state's mean in its standard deviations; None if nothing varies."""
    missing = np.isnan(values)
    known, groups = (values[~missing], drawn[~missing]) if missing.any() else (values, drawn)
    counts = np.bincount(groups)
    deviations = known - (np.bincount(groups, known) / np.maximum(counts, 1)).take(groups)
    spreads = np.sqrt(np.bincount(groups, deviations * deviations) / np.maximum(counts, 1))
    usable = (counts >= _ROWS_PER_STATE) & (spreads > 1e-12 * np.abs(known).max(initial=0))
    if not usable.any():
        return None
    deviations /= np.where(usable, spreads, np.nan).take(groups)
    deviations.clip(-_CLIP, _CLIP, out=deviations)
    if known is values:
        return deviations
    result = np.full(len(values), np.nan)
    result[~missing] = deviations
    return result


def _of_states(
    evidence: Evidence, filtered: FloatArray, offsets: IntArray, states: Names
) -> Iterator[tuple[FloatArray, str, str]]:
    """How far each observation moves the probability of a state from its forecast."""
    rows = evidence.rows
    n_judged = 1 if rows.n_states == 2 else _STATES
    for state in np.argsort(-evidence.visits, kind="stable")[:n_judged]:
        into = rows.targets == state
        column = np.bincount(rows.sources[into], rows.values[into], rows.n_states)
        surprise = filtered[:, state].copy()
        surprise[1:] -= filtered[:-1] @ column
        surprise[offsets] = 0
        surprise -= surprise.mean()
        # Below this the state hardly ever changes, and the series is the drift between changes.
        if surprise.std() > 0.03:
            yield surprise, states(state), STATE
