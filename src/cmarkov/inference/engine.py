"""Inference with the emissions evaluated inside the recursion. The estimators build on this.

``X, lengths`` are sequences laid end to end. ``labels`` restricts rows to one state each, with -1
for any. Where a sequence is impossible, ``score`` gives -inf and the others raise
``ImpossibleSequenceError``.
"""

import operator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles, as_table, require_weights
from cmarkov._typing import ArrayLike, FloatArray, IntArray
from cmarkov.inference import problem as tasks
from cmarkov.inference.densities import FULL, Density, Statistics
from cmarkov.inference.errors import ImpossibleSequenceError as ImpossibleSequenceError
from cmarkov.inference.problem import Model as Model
from cmarkov.inference.problem import Task

# A named tuple's own constructor would be a tenth of a short call.
_new = tuple.__new__


class Filtered(NamedTuple):
    """Per sequence, the log-likelihood; per row, P(state | rows so far) and log P(rows so far)."""

    log_prob: FloatArray
    probabilities: FloatArray
    running_log_prob: FloatArray


class Smoothed(NamedTuple):
    """Per sequence, the log-likelihood; per row, P(state | the whole sequence); and expected sums.

    ``transition_counts`` has the form of ``transmat``: dense, CSR, or one matrix per step. What was
    not asked for is None.
    """

    log_prob: FloatArray
    posteriors: Any
    start_counts: Any = None
    transition_counts: Any = None
    statistics: Any = None


class Decoded(NamedTuple):
    """Per sequence, the joint log probability of the data and the best path; per row, its state."""

    log_prob: FloatArray
    states: IntArray


def score(
    model: Model,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> FloatArray:
    """The log-likelihood of each sequence."""
    task = Task(tasks.SCORE, model, X, lengths, labels)
    task.run(n_jobs)
    return task.log_prob


def filter(
    model: Model,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    probabilities: bool = True,
    running: bool = True,
    n_jobs: int | None = None,
) -> Filtered:
    """The state distributions without look-ahead. A result that is switched off is None."""
    task = Task(tasks.FILTER, model, X, lengths, labels)
    task.run(n_jobs, probabilities, running)
    task.require_possible()
    return Filtered(task.log_prob, task.rows, task.running)


def smooth(
    model: Model,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    weights: ArrayLike | None = None,
    posteriors: bool = True,
    counts: bool = False,
    n_jobs: int | None = None,
) -> Smoothed:
    """Posteriors, or with ``counts`` the E-step. ``weights`` scale each sequence's sums."""
    if posteriors and weights is not None:
        unweighted = smooth(model, X, lengths, labels=labels, n_jobs=n_jobs)
        return smooth(
            model,
            X,
            lengths,
            labels=labels,
            weights=weights,
            posteriors=False,
            counts=counts,
            n_jobs=n_jobs,
        )._replace(posteriors=unweighted.posteriors)
    task = Task(tasks.EXPECT if counts else tasks.SMOOTH, model, X, lengths, labels)
    unit = 1.0
    if weights is not None:
        weights = as_doubles(weights, "weights").ravel()
        require_weights(weights, "weights")
        # The kernels' range assumes weights of ordinary size.
        unit = float(weights.max(initial=0)) or 1.0
        task.set_weights(weights / unit)
    sums = task.run(n_jobs, posteriors)
    task.require_possible()
    if sums is None:
        return _new(Smoothed, (task.log_prob, task.rows, None, None, None))

    start_counts, flat_counts, statistics = _split(
        _layout(task), sums if unit == 1 else sums * unit
    )
    transition_counts: Any
    if task.step_counts is not None:
        transition_counts = task.step_counts if unit == 1 else task.step_counts * unit
    elif task.pattern is not None:
        transition_counts = task.pattern
        transition_counts.data = flat_counts
    else:
        transition_counts = flat_counts.reshape(len(start_counts), -1)
    return Smoothed(task.log_prob, task.rows, start_counts, transition_counts, statistics)


def viterbi(
    model: Model,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    labels: ArrayLike | None = None,
    beam: float | None = None,
    top_k: int | None = None,
    n_jobs: int | None = None,
) -> Decoded:
    """The most probable path of each sequence; see ``cmarkov.inference.viterbi`` for pruning."""
    task = Task(tasks.VITERBI, model, X, lengths, labels)
    if beam is not None or top_k is not None:
        if beam is not None and not beam >= 0:
            raise ValueError(f"beam must be a log ratio of 0 or more, not {beam}")
        if top_k is not None and operator.index(top_k) < 1:
            raise ValueError(f"top_k must be at least 1, not {top_k}")
        task.set_pruning(np.inf if beam is None else beam, min(top_k or 0, 2**31))
    task.run(n_jobs)
    task.require_possible()
    return _new(Decoded, (task.log_prob, task.states))


def _row_blocks(X: ArrayLike) -> tuple[Any, IntArray | None]:
    """The table, and lengths that let threads share rows which belong to no sequence."""
    table = as_table(X)
    blocks, rest = divmod(len(table), 4096)
    return table, np.append(np.full(blocks, 4096), rest) if blocks > 1 else None


def log_densities(density: Density, X: ArrayLike, *, n_jobs: int | None = None) -> FloatArray:
    """The (T, K) log density of each row under each state."""
    task = Task(tasks.DENSITIES, density, *_row_blocks(X))
    task.run(n_jobs, True)
    return task.rows


def statistics(
    density: Density, X: ArrayLike, posteriors: ArrayLike, *, n_jobs: int | None = None
) -> Statistics:
    """The sufficient statistics of the rows under given (T, K) weights."""
    task = Task(tasks.STATISTICS, density, *_row_blocks(X))
    task.set_posteriors(posteriors)
    result: Statistics = _split(_layout(task), task.run(n_jobs))[2]
    return result


def _layout(task: Task) -> tuple[Any, ...]:
    """Where each part of the sums ends, and the shapes of the first and second moments."""
    shape = None if task.density.parameters is None else task.density.parameters.shape
    second = (*shape, shape[1]) if shape and task.density.family == FULL else shape
    return *accumulate(task.sum_sizes), shape, second


def _split(layout: tuple[Any, ...], sums: Any) -> tuple[FloatArray, FloatArray, Any]:
    start, transitions, occupancy, observed, first, second, shape, second_shape = layout
    statistics = shape and Statistics(
        sums[transitions:occupancy],
        sums[occupancy:observed].reshape(shape) if observed > occupancy else None,
        sums[observed:first].reshape(shape),
        sums[first:second].reshape(second_shape) if second > first else None,
    )
    return sums[:start], sums[start:transitions], statistics
