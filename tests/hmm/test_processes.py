"""Threads, process pools, Ctrl-C and memory."""

import gc
import multiprocessing
import signal
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import hmm_kinds as kinds
import numpy as np
import pytest
from hmm_kinds import each_class, make
from numpy.testing import assert_equal

from cmarkov.base import ConvergenceMonitor


@each_class
def test_one_model_serves_many_threads(kind):
    model, X = kinds.fitted(kind)

    def use(n):
        return model.score(X[:n]), model.decode(X[:n]), model.predict_proba(X), model.sample(n, n)

    with ThreadPoolExecutor(8) as pool:
        assert_equal(list(pool.map(use, range(60))), list(map(use, range(60))))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"] if sys.platform == "linux" else ["spawn"])
def test_pools_work_after_the_parent_has_used_threads(method):
    X = kinds.data("gaussian", 60_000, 8)
    model = make("gaussian-full", 8, n_iter=2, n_init=2, n_jobs=2).fit(X, [600] * 100)
    with multiprocessing.get_context(method).Pool(1) as pool:
        child = pool.apply_async(model.fit, (X, [600] * 100)).get(120)
        score = pool.apply_async(model.score, (X, [600] * 100)).get(120)
    kinds.assert_same_parameters(child, model)
    assert score == model.score(X, [600] * 100)


@each_class
def test_an_interrupt_anywhere_leaves_the_result_of_a_whole_iteration(kind):
    X, options = kinds.data(kind, 40), {"tol": -np.inf}
    whole = [{}, *(kinds.parameters(make(kind, n_iter=n, **options).fit(X)) for n in (1, 2))]
    reached, previous = set(), sys.gettrace()

    def finishes(calls_allowed):
        model, calls = make(kind, n_iter=2, **options), iter(range(calls_allowed))

        def interrupt(frame, event, argument, calls=calls):
            if "cmarkov" in frame.f_globals["__name__"] and next(calls, None) is None:
                raise KeyboardInterrupt

        sys.settrace(interrupt)
        try:
            return model.fit(X) is model
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(previous)
        left = kinds.parameters(model)
        same = [
            left.keys() == each.keys() and all(np.array_equal(left[k], each[k]) for k in each)
            for each in whole
        ]
        reached.add(same.index(True))
        return False

    enough = next(filter(finishes, range(1, 10_000, 17)))
    for calls_allowed in range(enough - 34, enough):  # a compiled iteration makes few calls
        finishes(calls_allowed)
    assert {0, 1} <= reached


@pytest.mark.parametrize("kind", ["categorical", "poisson", "gaussian-full", "mixture-diag"])
@pytest.mark.parametrize("n_iter", [1, 3])
def test_the_history_includes_the_iteration_during_which_ctrl_c_came(kind, n_iter):
    X, previous = kinds.data(kind, 40), sys.gettrace()
    model, reports = make(kind, tol=-np.inf), iter(range(1, n_iter))

    def interrupt(frame, event, argument):
        if frame.f_code is ConvergenceMonitor.report.__code__ and not next(reports, None):
            raise KeyboardInterrupt

    sys.settrace(interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    finally:
        sys.settrace(previous)
    expected = make(kind, n_iter=n_iter, tol=-np.inf).fit(X)
    kinds.assert_same_parameters(model, expected)
    assert (model.monitor_.iter, model.monitor_.history) == (n_iter, expected.monitor_.history)
    np.testing.assert_array_equal(model.evidence_, expected.evidence_)


@pytest.mark.parametrize("n_init", [1, 4])
def test_ctrl_c_ends_an_endless_fit(n_init):
    sent = threading.Lock()

    class Interrupting(ConvergenceMonitor):
        @property
        def converged(self):
            if self.iter == 3 and sent.acquire(blocking=False):
                signal.raise_signal(signal.SIGINT)
            return False

    X = kinds.data("gaussian", 20_000)
    model = make("gaussian-diag", n_iter=10**9, n_init=n_init, n_jobs=2).set_params(tol=-np.inf)
    model.monitor_ = Interrupting(model.tol, model.n_iter, False)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            model.fit(X)
    finally:
        signal.signal(signal.SIGINT, handler)
    if n_init == 1:
        kinds.assert_same_parameters(model, make("gaussian-diag", n_iter=3, tol=-np.inf).fit(X))
    else:  # no restart had finished
        assert not kinds.parameters(model)


@each_class
def test_memory_does_not_grow_over_many_calls(kind):
    model, X = kinds.fitted(kind, n_iter=1)
    model.init_params = ""

    def memory_after(rounds):
        for _ in range(rounds):
            model.fit(X).score(X), model.predict(X), model.predict_proba(X)
            model.sample(5, random)
            with pytest.raises(ValueError):
                model.score(X + np.inf)
        gc.collect()  # this also empties the interpreter's free lists
        sys._clear_type_cache()  # it is bounded, but slow to fill
        return tracemalloc.get_traced_memory()[0]

    random = np.random.default_rng(0)
    gc.freeze()  # so that collecting need not walk the whole test session
    tracemalloc.start()
    try:
        before = memory_after(20)
        # A single leaked array header a round would be more than this.
        assert memory_after(60) - before < 60 * 50
    finally:
        tracemalloc.stop()
        gc.unfreeze()
