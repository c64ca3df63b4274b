import multiprocessing
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov._threads import thread_count
from cmarkov.inference import densities, engine


def problem(kind="dense", n_states=5, n_rows=200_000):
    rng = np.random.default_rng(0)
    density = densities.gaussian(rng.normal(size=(n_states, 2)), np.ones((n_states, 2)))
    return engine.Model(*reference.random_chain(rng, n_states, kind), density), rng.normal(
        size=(n_rows, 2)
    )


def everything(model, X, lengths, n_jobs):
    smoothed = engine.smooth(model, X, lengths, counts=True, n_jobs=n_jobs)
    return [
        engine.score(model, X, lengths, n_jobs=n_jobs),
        *smoothed[:-1],
        *smoothed.statistics,
        *engine.viterbi(model, X, lengths, n_jobs=n_jobs),
        *engine.filter(model, X, lengths, n_jobs=n_jobs),
    ]


@pytest.mark.parametrize("kind", ["dense", "left-to-right"])
@pytest.mark.parametrize("lengths", [None, [20] * 10_000, [90_000, 0, 7, 9_993] * 2])
def test_same_bits_at_any_thread_count(kind, lengths):
    alone = everything(*problem(kind), lengths, 1)
    for n_jobs in (2, 5):
        for found, expected in zip(everything(*problem(kind), lengths, n_jobs), alone, strict=True):
            assert_array_equal(found, expected)


def test_splitting_a_batch_changes_only_rounding():
    model, X = problem()
    whole = engine.smooth(model, X, [50] * 4000, counts=True)
    parts = [engine.smooth(model, part, [50] * 500, counts=True) for part in np.split(X, 8)]
    assert_allclose(whole.log_prob, np.concatenate([part.log_prob for part in parts]), rtol=1e-13)
    assert_allclose(whole.transition_counts, sum(p.transition_counts for p in parts), rtol=1e-12)
    assert_allclose(whole.posteriors.sum(1), 1, rtol=1e-13)


def test_one_model_in_many_threads():
    model, X = problem()
    with ThreadPoolExecutor(6) as pool:
        scores = list(pool.map(lambda _: engine.score(model, X)[0], range(12)))
    assert scores == [engine.score(model, X)[0]] * 12


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_threads_work_in_a_child_process(method):
    model, X = problem()
    for lengths in (None, [100] * 2000):
        expected = engine.score(model, X, lengths, n_jobs=2)
        with multiprocessing.get_context(method).Pool(1) as pool:
            found = pool.apply_async(engine.score, (model, X, lengths), {"n_jobs": 2}).get(120)
        assert_array_equal(found, expected)


@pytest.mark.skipif(sys.platform == "win32", reason="sends itself a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("n_sequences", [1, 8])
def test_ctrl_c_interrupts_work_that_would_take_days(n_jobs, n_sequences):
    model, _ = problem(n_states=64, n_rows=1)
    X = np.broadcast_to([0.0, 1.0], (2**40, 2))
    timer = threading.Timer(0.1, signal.pthread_kill, (threading.get_ident(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            engine.score(model, X, [2**40 // n_sequences] * n_sequences, n_jobs=n_jobs)
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_floating_point_mode_is_restored():
    engine.smooth(*problem(n_rows=100))
    assert np.float64(1e-300) * np.float64(1e-20) > 0


def test_thread_count(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3), thread_count(-1000)) == (1, 3, 1)
    with pytest.raises(ValueError, match="n_jobs"):
        thread_count(0)
