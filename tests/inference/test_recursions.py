"""Path enumeration checks the plain reference, and the reference checks every instruction set."""

from functools import cache

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array, issparse
from scipy.stats import norm

from cmarkov import inference
from cmarkov.inference import densities, engine


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-150)


def close_logs(actual, expected):
    # An absolute error in a logarithm is a relative one in the probability.
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-9)


def expectations(start, transmat, logs, lengths, end):
    found = []
    for first, length in zip(np.cumsum(lengths) - lengths, lengths, strict=True):
        if length:
            steps = transmat[first : first + length] if transmat.ndim == 3 else transmat
            one = reference.forward_backward(start, steps, logs[first : first + length], end)
            one.best, one.path = reference.viterbi(start, steps, logs[first : first + length], end)
            found.append(one)
    return found


def check_everything(start, transmat, logs, lengths, end=None, expected=None):
    expected = expected or expectations(start, transmat, logs, lengths, end)
    arguments = (start, transmat, logs, lengths)

    def rows(name):
        return np.concatenate([getattr(one, name) for one in expected])

    def per_sequence(name):
        values = np.zeros(len(lengths))
        values[np.flatnonzero(lengths)] = [getattr(one, name) for one in expected]
        return values

    log_prob = per_sequence("log_prob")
    close_logs(inference.score(*arguments, endprob=end), log_prob)
    for result, name in [
        (inference.forward(*arguments, endprob=end), "log_alpha"),
        (inference.backward(*arguments, endprob=end), "log_beta"),
    ]:
        close_logs(result.log_prob, log_prob)
        close_logs(getattr(result, name), rows(name))
    if np.isinf(log_prob).any():
        for function in (inference.smooth, inference.viterbi):
            with pytest.raises(inference.ImpossibleSequenceError) as caught:
                function(*arguments, endprob=end)
            assert caught.value.sequence == np.isinf(log_prob).argmax()
        return

    model = engine.Model(start, transmat, densities.given(), end)
    filtered = engine.filter(model, logs, lengths)
    close_logs(filtered.log_prob, log_prob)
    close_logs(filtered.running_log_prob, rows("running"))
    assert_allclose(filtered.probabilities, rows("filtered"), rtol=1e-9, atol=1e-30)
    close(engine.smooth(model, logs, lengths).posteriors, rows("posteriors"))

    smoothed = inference.smooth(*arguments, endprob=end)
    close_logs(smoothed.log_prob, log_prob)
    close(smoothed.posteriors, rows("posteriors"))
    close(smoothed.start_counts, sum(one.posteriors[0] for one in expected))
    counts = smoothed.transition_counts
    assert issparse(counts) == issparse(transmat)
    if transmat.ndim == 3:
        last_rows = np.cumsum(lengths)[np.flatnonzero(lengths)] - 1
        close(np.delete(counts, last_rows, 0), rows("pairs"))
        assert not counts[last_rows].any()
    else:
        close(counts.toarray() if issparse(counts) else counts, rows("pairs").sum(0))

    decoded = inference.viterbi(*arguments, endprob=end)
    close_logs(decoded.log_prob, per_sequence("best"))
    assert_array_equal(decoded.states, rows("path"))


@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
@pytest.mark.parametrize("per_step", [False, True])
def test_reference_agrees_with_path_enumeration(kind, per_step):
    rng = np.random.default_rng(0)
    start, transmat = reference.random_chain(rng, 3, kind)
    if per_step:
        transmat = transmat * rng.random((4, 3, 3))
    arguments = (start, transmat, rng.normal(0, 3, (5, 3)), rng.random(3))
    paths, plain = reference.enumerate_paths(*arguments), reference.forward_backward(*arguments)
    close_logs(plain.log_prob, paths.log_prob)
    close(plain.posteriors, paths.posteriors)
    close(plain.pairs, paths.pairs)
    best, path = reference.viterbi(*arguments)
    close_logs(best, paths.scores.max())
    assert_array_equal(path, paths.paths[paths.scores.argmax()])


@given(
    seed=st.integers(0, 2**32),
    n_states=st.integers(1, 19),
    kind=st.sampled_from(reference.CHAIN_KINDS),
    layout=st.sampled_from(["dense", "csr", "per step"]),
    spread=st.sampled_from([0.1, 3, 100, 2000]),
    lengths=st.lists(st.integers(0, 24), min_size=1, max_size=9).filter(any),
    zeros=st.sampled_from([0, 0, 0.2]),
    with_end=st.booleans(),
    scale=st.sampled_from([1, 1, 0.3, 1e5]),
)
def test_random_problems(
    isa, seed, n_states, kind, layout, spread, lengths, zeros, with_end, scale
):
    rng = np.random.default_rng(seed)
    start, transmat = reference.random_chain(rng, n_states, kind)
    transmat = transmat * scale
    logs = rng.normal(0, spread, (sum(lengths), n_states))
    logs[rng.random(logs.shape) < zeros] = -np.inf
    if layout == "csr":
        transmat = csr_array(transmat)
    elif layout == "per step":
        transmat = transmat * rng.random((len(logs), n_states, n_states))
    end = rng.random(n_states) * (rng.random(n_states) < 0.8) if with_end else None
    check_everything(start, transmat, logs, lengths, end)


@cache
def long_problem(n_states, n_rows, kind, spread):
    rng = np.random.default_rng(n_states)
    start, transmat = reference.random_chain(rng, n_states, kind)
    lengths = [7, n_rows, 0, 300, 1]
    logs = rng.normal(0, spread, (sum(lengths), n_states))
    problem = (start, transmat, logs, lengths, rng.random(n_states))
    return *problem, expectations(*problem)


@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
@pytest.mark.parametrize(("n_states", "n_rows", "spread"), [(3, 12_000, 1), (9, 4_500, 40)])
def test_sequences_longer_than_a_block(isa, kind, n_states, n_rows, spread):
    check_everything(*long_problem(n_states, n_rows, kind, spread))


@pytest.mark.parametrize("kind", ["dense", "left-to-right", "sparse"])
@pytest.mark.parametrize("n_states", [23, 37, 70])
def test_many_states(isa, kind, n_states):
    check_everything(*long_problem(n_states, 30, kind, 2))


@pytest.mark.parametrize("farthest", [1, 2, 3])
@pytest.mark.parametrize(
    ("n_states", "lengths"), [(3, [700]), (9, [20, 1, 40, 33, 9]), (17, [300])]
)
def test_left_to_right_with_skips(isa, farthest, n_states, lengths):
    rng = np.random.default_rng(farthest)
    transmat = np.triu(np.tril(rng.uniform(0.01, 0.1, (n_states, n_states)), farthest))
    transmat += 0.8 * np.eye(n_states)
    start, logs = rng.dirichlet(np.ones(n_states)), rng.normal(size=(sum(lengths), n_states))
    check_everything(start, transmat, logs, lengths)


@pytest.mark.parametrize("spread", [1, 400])
@pytest.mark.parametrize("lengths", [[1], [2], [3, 0, 12], [41]])
def test_short_sequences_under_a_large_matrix(isa, lengths, spread):
    rng = np.random.default_rng(spread)
    start, transmat = reference.random_chain(rng, 51, "converged")
    logs = rng.normal(0, spread, (sum(lengths), 51))
    check_everything(start, transmat, logs, lengths, rng.random(51))


def test_long_sequence_with_a_matrix_per_step(isa):
    rng = np.random.default_rng(1)
    transmat = rng.dirichlet(np.ones(8), (4200, 8))
    check_everything(np.full(8, 1 / 8), transmat, rng.normal(size=(4200, 8)), [4200])


@pytest.mark.parametrize(
    ("start", "transmat", "means", "data", "log_prob"),
    [
        ([0.5, 0.5], [[1, 0], [0, 1]], [0, 10], [0] * 16 + [10] * 30, -842.9643197079749),
        ([1, 0], [[0.9, 0.1], [0, 1]], [0, 10], [0] + [10] * 16 + [0] * 30, -848.0366947808806),
        ([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [0, 3], [0, 100, 3], -4710.261381938436),
    ],
)
def test_states_that_scaling_alone_would_lose(isa, start, transmat, means, data, log_prob):
    logs = norm.logpdf(np.array(data)[:, None], means)
    assert inference.score(start, transmat, logs)[0] == pytest.approx(log_prob, rel=1e-13)
    check_everything(start, np.array(transmat), logs, [len(data)])


@pytest.mark.parametrize("padding", [0, 3000, 9000])
def test_a_state_that_both_directions_would_lose(isa, padding):
    """State 1 wins overall, but is out of range after the first rows and before the last."""
    logs = np.zeros((padding + 92 + padding // 3, 2))
    logs[padding : padding + 92] = norm.logpdf(
        np.repeat([0, 10, 0], [16, 60, 16])[:, None], [0, 10]
    )
    check_everything([0.5, 0.5], np.eye(2), logs, [len(logs)])


def test_short_scores_on_either_side_of_underflow(isa):
    gaps = np.arange(500.0, 800, 7)
    logs = np.array([[[0, -gap, 0], [-gap - 1, 0, 0]] for gap in gaps]).reshape(-1, 3)
    scores = inference.score([0.5, 0.5, 0], np.eye(3), logs, np.full(len(gaps), 2))
    close_logs(scores, np.log((1 + np.exp(-1)) / 2) - gaps)


def test_a_lost_state_that_weights_above_one_bring_back(isa):
    logs = np.zeros((1101, 2))
    logs[0, 1] = -720
    score = inference.score([1, 1], np.diag([1.0, 2.0]), logs)
    close_logs(score, np.logaddexp(0, 1100 * np.log(2) - 720))


def test_an_extreme_outlier_costs_later_rows_no_precision(isa):
    rng = np.random.default_rng(2)
    start, transmat = reference.random_chain(rng, 3, "left-to-right")
    logs = rng.normal(size=(30, 3))
    expected = reference.forward_backward(start, transmat, logs)
    logs[0] = [-1e30, 0, 0]
    smoothed = inference.smooth(start, transmat, logs)
    close(smoothed.posteriors, expected.posteriors)
    close(smoothed.transition_counts, expected.pairs.sum(0))


def test_unreachable_states_have_exactly_no_weight(isa):
    start, transmat = reference.random_chain(np.random.default_rng(3), 4, "left-to-right")
    smoothed = inference.smooth(start, transmat, np.zeros((6, 4)), endprob=[0, 0, 0, 1])
    expected = reference.enumerate_paths(start, transmat, np.zeros((6, 4)), [0, 0, 0, 1])
    assert_array_equal(smoothed.posteriors == 0, expected.posteriors == 0)
    assert_array_equal(smoothed.transition_counts == 0, expected.pairs.sum(0) == 0)
