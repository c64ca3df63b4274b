"""The EM loop, and restarts of it."""

import contextlib
import copy
import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np

from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.base import smoothing
from cmarkov.base.estimator import as_random
from cmarkov.base.expectations import Expectations
from cmarkov.base.monitor import is_descent

if TYPE_CHECKING:
    from cmarkov.base.abstract import _AbstractHMM

#: Gives the model it is passed its starting parameters.
Start: TypeAlias = Callable[["_AbstractHMM"], None]
#: Gives the expectations of the training data under the model it is passed.
EStep: TypeAlias = Callable[["_AbstractHMM"], Expectations]
#: Receives each iteration's objective, and may raise to end the fit.
Listener: TypeAlias = Callable[[float], None]

# Below this many rows times states, threads would only contend for the interpreter.
_WORTH_THREADS = 20_000
_NO_BAR = contextlib.nullcontext()


class Unlabeled:
    """The `EStep` of a plain fit."""

    def __init__(self, X: Array, lengths: IntArray | None, weights: FloatArray | None) -> None:
        self.X, self.lengths, self.weights = X, lengths, weights

    def __call__(self, model: "_AbstractHMM") -> Expectations:
        return model._expect(self.X, self.lengths, None, self.weights)


class Steps(Protocol):
    """Iterations of EM on one model."""

    def __call__(self) -> float:
        """Do one more, and return the objective before it."""

    def evidence(self) -> FloatArray | None:
        """The `smoothing.evidence` of the last, if it is known."""


class _CheckedSteps:
    """`Steps` through the model's own methods, which a subclass may override."""

    def __init__(self, model: "_AbstractHMM", estep: EStep) -> None:
        self.model, self.estep, self.stats = model, estep, Expectations()

    def __call__(self) -> float:
        stats = self.estep(self.model)
        objective = self.model._compute_lower_bound(stats.log_prob)
        self.model._maximize(stats)
        self.stats = stats
        return objective

    def evidence(self) -> FloatArray | None:
        known = "start" in self.stats and "trans" in self.stats
        return smoothing.evidence(self.stats) if known else None


class _Stopped(Exception):
    """Ends a restart because the fit as a whole has ended."""


def _restore(model: "_AbstractHMM", attributes: dict[str, Any]) -> None:
    # Swapping the dictionary is one step, which a second Ctrl-C cannot divide.
    model.__dict__ = attributes


def train(
    model: "_AbstractHMM", start: Start, estep: EStep, n_rows: int, progress: bool = False
) -> None:
    """Start and run EM, ``n_init`` times, leaving the best result in the model."""
    with _progress_bar(model.n_iter * model.n_init) if progress else _NO_BAR as listener:
        if model.n_init == 1:
            _run_em(model, start, estep, listener)
        else:
            _keep_best_restart(model, start, estep, n_rows, listener)


def _run_em(model: "_AbstractHMM", start: Start, estep: EStep, listener: Listener | None) -> None:
    """Start the model, then alternate ``estep`` and its M-step.

    After an error or Ctrl-C the model is as the last whole iteration left it, or as it came.
    """
    last_whole, used, shortcut = vars(model).copy(), None, None
    try:
        start(model)
        monitor, model.converged_ = model.monitor_, False
        if model.n_iter == 0:
            monitor._reset()
        if model.n_iter and isinstance(estep, Unlabeled) and estep.weights is None:
            shortcut = model._shortcut(estep.X, estep.lengths)
        steps = shortcut or _CheckedSteps(model, estep)
        for iteration in range(model.n_iter):
            objective = steps()
            if iteration == 0:
                monitor._reset()
            last_whole, used = last_whole if shortcut else vars(model).copy(), steps
            monitor.report(objective)
            if listener:
                listener(objective)
            if monitor.converged:
                break
        _note_evidence(model, used)
    except BaseException:
        if shortcut and shortcut.objectives:  # which has only ever left whole iterations
            used, monitor.history = shortcut, deque(shortcut.objectives)
            monitor.iter = len(monitor.history)
        else:
            _restore(model, last_whole)
        _note_evidence(model, used)
        raise
    history = list(getattr(monitor, "history", ()))
    if len(history) > 1:
        (previous, last), tol = history[-2:], getattr(monitor, "tol", model.tol)
        model.converged_ = bool(last - previous < tol and not is_descent(previous, last, tol))


def _note_evidence(model: "_AbstractHMM", steps: Steps | None) -> None:
    """Keep how much data each state saw, for `partial_fit` to weigh a batch against."""
    if steps is None:
        return
    if (evidence := steps.evidence()) is not None:
        model.evidence_ = evidence
    smoothing.note_unseen(model)


def _keep_best_restart(
    model: "_AbstractHMM", start: Start, estep: EStep, n_rows: int, listener: Listener | None
) -> None:
    seeds: list[Any] = (as_random(model.random_state).random(model.n_init) * 2**32).tolist()
    seeds = [int(seed) for seed in seeds]
    # With the plain fit among them, restarts can only improve on it.
    if isinstance(model.random_state, int | np.integer):
        seeds[0] = model.random_state
    threads = thread_count(model.n_jobs) if n_rows * model.n_components > _WORTH_THREADS else 1
    stopped: list[bool] = []

    def listen(objective: float) -> None:
        if stopped:
            raise _Stopped
        if listener:
            listener(objective)

    def restart(index: int) -> tuple[float, "_AbstractHMM"]:
        # Constructor arguments stay the objects they were.
        twin = copy.deepcopy(model, {id(value): value for value in arguments.values()})
        twin.random_state, twin.n_jobs = seeds[index], max(1, threads // model.n_init)
        if index:
            twin._restart, twin.converged_ = index, False
        _run_em(twin, start, estep, listen)
        return twin._compute_lower_bound(estep(twin).log_prob), twin

    arguments = model.get_params(deep=False)
    best, highest = None, -math.inf
    try:
        restarts = range(model.n_init)
        for objective, twin in map_chunks(restart, restarts, threads, lambda: stopped.append(True)):
            if best is None or objective > highest:
                best, highest = twin, objective
    finally:
        stopped.append(True)
        if best is not None:
            vars(best).pop("_restart", None)
            vars(model.monitor_).update(vars(best.monitor_))
            kept = {name: getattr(model, name) for name in ("random_state", "n_jobs", "monitor_")}
            _restore(model, {**vars(best), **kept})


@contextlib.contextmanager
def _progress_bar(total: int) -> Iterator[Listener]:
    from tqdm.auto import tqdm

    with tqdm(total=total, desc="EM", unit="iteration") as bar:

        def advance(objective: float) -> None:
            bar.set_postfix_str(f"objective {objective:.8g}", refresh=False)
            bar.update()

        yield advance
        bar.total = bar.n  # converging early is finishing
