"""Filtering, streams, forecasts and paths on every family, against path enumeration."""

import copy
import pickle
import signal
import sys
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from online_models import FAMILIES, TABLE, log_densities, make_model, with_gaps
from scipy.sparse import csr_array

import cmarkov
from cmarkov import hmm
from cmarkov.inference import ImpossibleSequenceError, blocks

each_family = pytest.mark.parametrize("family", FAMILIES)
close = np.testing.assert_allclose


@each_family
@pytest.mark.parametrize("plain", [True, False], ids=["plain", "sparse, gaps and an end"])
def test_every_method_matches_enumeration(family, plain):
    model = make_model(family)
    X, end = model.sample(5, random_state=1)[0], None
    start, transmat = model.startprob_, model.transmat_
    if not plain:
        X, end = with_gaps(X), np.array([0.2, 0, 1])
        model.endprob_ = end
        if family != "variational":
            model.transmat_ = csr_array(transmat)
    logs = log_densities(model, X)
    prefixes = [reference.enumerate_paths(start, transmat, logs[: t + 1]) for t in range(5)]
    filtered = np.array([prefix.posteriors[-1] for prefix in prefixes])
    close(model.filter_proba(np.vstack([X[:2], X]), [2, 5])[2:], filtered, 1e-10)

    stream = model.stream(lag=2)
    assert stream.filtered is None and stream.smoothed().shape == (0, 3) and stream.score() == 0
    for x, prefix in zip(X, prefixes, strict=True):
        close(stream.update(x), prefix.posteriors[-1], 1e-10)
        close(stream.smoothed(), prefix.posteriors[-3:], 1e-10)
        close(stream.log_prob, prefix.log_prob, 1e-12)
    close(model.stream().update_many(X), filtered, 1e-10)
    whole = reference.enumerate_paths(start, transmat, logs, end)
    close(stream.smoothed(ended=True), whole.posteriors[-3:], 1e-10)
    close(stream.score(), whole.log_prob, 1e-12)

    unseen = reference.forward_backward(start, transmat, np.vstack([logs, np.zeros((7, 3))]))
    close(model.forecast(X, 7).states, unseen.posteriors[5:], 1e-10)
    close(stream.forecast(7).states, unseen.posteriors[5:], 1e-10)

    close(model.decode_n_best(X, n=6).log_prob[:, 0], np.sort(whole.scores)[:-7:-1], 1e-12)
    drawn = model.sample_paths(X, n=20_000, random_state=0)
    close((drawn[:, :, None] == np.arange(3)).mean(axis=0), whole.posteriors, atol=0.015)


@each_family
def test_forecast_observations_match_simulation(family):
    model, random = make_model(family), np.random.RandomState(0)
    forecast = model.forecast(model.sample(4, random_state=2)[0], 2)
    states = random.choice(3, 400_000, p=forecast.states[1])
    if family == "custom":
        X = random.exponential(model.scales_[states])[:, None]
    else:
        X = model._emissions().sample(states, random)
    if family == "categorical":
        assert forecast.means is forecast.variances is None
        close(forecast.probabilities[1], np.bincount(X[:, 0]) / len(X), atol=0.01)
    else:
        close(forecast.means[1], X.mean(axis=0), atol=0.025 * X.std(axis=0).max())
        close(forecast.variances[1], X.var(axis=0), rtol=0.06)


def gaussian(start, transmat, means):
    model = hmm.GaussianHMM(len(start))
    model.startprob_, model.transmat_ = np.array(start, float), np.array(transmat, float)
    model.means_, model.covars_ = np.array(means, float)[:, None], np.ones((len(start), 1))
    return model


def test_forecasts_of_several_sequences_and_far_ahead():
    model = make_model("categorical")
    forecast = model.forecast([0, 1, 3, 3], 3000, [1, 0, 3])
    assert forecast.probabilities.shape == (3, 3000, 4)
    close(forecast.states[1, 0], model.startprob_)
    close(forecast.states[2, :5], model.forecast([1, 3, 3], 5).states)
    close(forecast.states[:, -1], np.tile(model.get_stationary_distribution(), (3, 1)), 1e-12)
    close(model.stream().forecast(2).states, forecast.states[1, :2])
    assert model.forecast([0], 0).probabilities.shape == (0, 4)
    for steps in (-1, 1.5, 10**12):
        with pytest.raises(ValueError, match="steps must be an integer"):
            model.forecast([0], steps)


@pytest.mark.parametrize(
    ("n_states", "n_features", "n_sequences", "steps"),
    [(1, 1, 1, 2), (3, 9, 37, 5), (8, 4, 2, 7), (37, 3, 1, 6), (150, 17, 33, 120)],
)
def test_forecasts_of_odd_shapes(isa, n_states, n_features, n_sequences, steps):
    """The last shape is cut into several calls of the kernel."""
    rng, model = np.random.default_rng(n_states), hmm.GaussianHMM(n_states)
    weights = rng.dirichlet(np.ones(n_states), n_states + 1)
    model.startprob_, model.transmat_ = weights[0], 0.99 * np.eye(n_states) + 0.01 * weights[1:]
    model.means_, model.covars_ = means, variances = rng.uniform(1, 2, (2, n_states, n_features))
    X, lengths = rng.normal(size=(n_sequences, n_features)), [1] * n_sequences
    found = model.forecast(X, steps, [*lengths, 0])
    states = [np.vstack([model.filter_proba(X, lengths) @ model.transmat_, model.startprob_])]
    while len(states) < steps:
        states.append(states[-1] @ model.transmat_)
    states = np.stack(states, axis=1)
    assert np.abs(found.states - states).max() < 1e-13
    close(found.means, states @ means)
    close(found.variances, states @ (variances + means**2) - found.means**2)


def test_forecast_variance_survives_a_large_offset():
    forecast = gaussian([0.5, 0.5], np.full((2, 2), 0.5), [1e9, 1e9 + 2]).forecast([1e9])
    close(forecast.variances, [[2]], 1e-12)


@pytest.mark.parametrize(
    ("start", "transmat", "mean", "data", "expected", "state"),
    [
        ([0.5, 0.5], np.eye(2), 10, [0] * 16 + [10] * 30, -842.9643197079749, 1),
        ([1, 0], [[0.9, 0.1], [0, 1]], 10, [0] + [10] * 16 + [0] * 30, -848.0366947808806, 0),
        ([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], 3, [0, 100, 3], -4710.261381938436, 1),
    ],
)
def test_no_state_is_lost(isa, monkeypatch, start, transmat, mean, data, expected, state):
    model = gaussian(start, transmat, [0, mean])
    stream = model.stream(lag=50)
    for x in data:
        stream.update(x)
        stream = pickle.loads(pickle.dumps(stream)) if stream.n_steps == 17 else stream
    close(stream.log_prob, expected, 1e-14)
    assert stream.filtered.argmax() == model.filter_proba(data)[-1].argmax() == state
    close(stream.smoothed(), model.predict_proba(data), atol=1e-12)
    monkeypatch.setattr(blocks, "_WHOLE", 4)
    monkeypatch.setattr(blocks, "_BLOCK", 4)
    close(model.forecast(data).states[0], stream.filtered @ model.transmat_, atol=1e-12)


@pytest.mark.parametrize(
    "x", [2, 2.0, np.uint8(2), np.float32(2), [2], (2,), np.array(2), np.array([[2]], ">i4")]
)
def test_forms_of_one_observation(x):
    model = make_model("categorical")
    joint = model.startprob_ * TABLE[:, 2]
    close(model.stream().update(x), joint / joint.sum())


@pytest.mark.parametrize("x", [None, np.nan, [np.nan, None], np.ma.masked_all(2)])
def test_forms_of_a_missing_observation(x):
    model = make_model("full")
    close(model.stream().update(x), model.startprob_)


def test_data_frame_columns_are_checked():
    frame = pd.DataFrame(make_model("diag").sample(50, random_state=0)[0], columns=["a", "b"])
    model = hmm.GaussianHMM(2, n_iter=2, random_state=0).fit(frame)
    close(model.stream().update(frame.iloc[0]), model.filter_proba(frame)[0])
    swapped = frame[["b", "a"]]
    for row in (swapped.iloc[0], swapped.iloc[:1]):
        with pytest.raises(ValueError, match="columns"):
            model.stream().update(row)


def test_a_rejected_update_changes_nothing():
    model = make_model("categorical")
    model.emissionprob_ = np.c_[TABLE, np.zeros(3)]
    stream = model.stream(lag=1)
    stream.update_many([0, 1, 2])
    before = pickle.dumps(stream)
    for bad in (-1, 5, 1.5, np.inf, 2**70, "a", [0, 1], [[0], [1]], [], {}, 1j):
        with pytest.raises(ValueError):
            stream.update(bad)
    with pytest.raises(ImpossibleSequenceError, match="at step 3"):
        stream.update(4)
    with pytest.raises(ImpossibleSequenceError, match="at step 5"):
        stream.update_many([0, 1, 4])
    with pytest.raises(ValueError, match=r"X\[2, 0\] is 9"):
        stream.update_many([0, 1, 9])
    with pytest.raises(ValueError, match="its own transition matrix"):
        stream.update(0, np.eye(3))
    assert pickle.dumps(stream) == before
    for lag in (-1, 0.5, 10**12):
        with pytest.raises(ValueError, match="lag must be"):
            model.stream(lag)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_an_interrupted_batch_changes_nothing():
    stream = make_model("categorical").stream()
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            stream.update_many(np.broadcast_to(0, 20_000_000))
    finally:
        signal.signal(signal.SIGALRM, previous)
    stream.update(0)
    assert stream.n_steps == 1


def test_a_stream_keeps_the_model_as_it_was():
    model = make_model("poisson")
    model.lambdas_ = model.lambdas_.copy()
    stream, expected = model.stream(), model.filter_proba([[1, 2], [3, 4]])
    model.lambdas_[:], model.transmat_[:] = np.nan, np.nan
    close(stream.update_many([[1, 2], [3, 4]]), expected)
    stream.reset()
    close(stream.update([1, 2]), expected[0])


@each_family
def test_a_stream_resumes_bit_for_bit(family, tmp_path):
    model = make_model(family)
    X, stream = model.sample(12, random_state=0)[0], model.stream(lag=4)
    stream.update_many(X[:7])
    twins = [pickle.loads(pickle.dumps(stream)), copy.copy(stream), copy.deepcopy(stream)]
    if family != "custom":
        cmarkov.save(stream, tmp_path / "stream")
        twins.append(cmarkov.load(tmp_path / "stream"))
    expected = stream.update_many(X[7:9])
    for twin in twins:
        np.testing.assert_array_equal([twin.update(x) for x in X[7:9]], expected)
        np.testing.assert_array_equal(twin.smoothed(), stream.smoothed())
        assert (twin.n_steps, twin.log_prob) == (9, stream.log_prob)


def test_the_saved_stream_goes_on():
    stream = cmarkov.load(Path(__file__).parents[1] / "fixtures" / "Stream.cmarkov")
    stream.update(1)
    model, X = make_model("categorical"), [0, 1, 3, 3, 2, 1]
    close(stream.log_prob, model.score(X), 1e-13)
    close(stream.smoothed(), model.predict_proba(X)[-3:], 1e-12)


@pytest.mark.parametrize("layout", ["logarithms", "beliefs"])
def test_a_saved_stream_keeps_its_faintest_states(isa, layout):
    """No state is ever left. After 0 and a gap they stand at 1, e^-924, e^-705 and exactly 0."""
    stream = cmarkov.load(Path(__file__).parents[1] / f"fixtures/Stream-faint-{layout}.cmarkov")
    assert (stream.n_steps, stream.lag) == (2, 2)
    close(stream.filtered, [1, 0, np.exp(-(37.55**2) / 2), 0], 1e-12)
    X = np.array([0, 60, 61])
    stream.update_many(X[1:])
    joint = -((X[:, None] - [0, 43, 37.55]) ** 2 + np.log(2 * np.pi)).sum(0) / 2 - np.log(3)
    total = np.logaddexp.reduce(joint)
    close(stream.log_prob, total, 1e-13)
    close(stream.smoothed(), [[*np.exp(joint - total), 0]] * 3, 1e-11)


def test_updates_from_several_threads_take_turns():
    """Every update is the same symbol, so their order does not matter but a lost one would."""
    model = make_model("categorical")
    stream = model.stream(lag=3)

    def feed():
        for _ in range(50):
            stream.update_many([1] * 50)
            for _ in range(50):
                stream.update(1)
            stream.smoothed()

    threads, interval = [threading.Thread(target=feed) for _ in range(4)], sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert stream.n_steps == 20_000
    close(stream.log_prob, model.score([1] * 20_000), 1e-11)


def test_updates_keep_no_memory():
    stream, x = make_model("full").stream(lag=5), np.ones(2)
    tracemalloc.start()
    for _ in range(10_000):
        stream.update(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000
