"""n-best paths and posterior sampling, against path enumeration and log-space recursions."""

import heapq
import tracemalloc

import numpy as np
import pytest
import reference
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.stats import chisquare, norm

from cmarkov import inference
from cmarkov.inference import blocks

FORMS = ["dense", "csr", "per step"]


def problem(seed, n_states, n_rows, kind="dense", form="dense", spread=1.0):
    rng = np.random.default_rng(seed)
    start, transmat = reference.random_chain(rng, n_states, kind)
    if form == "per step":
        transmat = transmat * rng.uniform(0.2, 3, (n_rows - 1, n_states, n_states))
    logs = rng.normal(size=(n_rows, n_states)) * spread
    return start, csr_array(transmat) if form == "csr" else transmat, logs, rng.random(n_states)


def check_ranking(found, scores, start, transmat, logs, end):
    np.testing.assert_allclose(found.log_prob[:, 0], scores, 1e-12, 1e-12)
    own = [reference.path_log_prob(start, transmat, logs, path, end) for path in found.states]
    np.testing.assert_allclose(own, scores, 1e-12, 1e-12)
    assert len({path.tobytes() for path in found.states}) == len(scores)


@given(
    st.integers(0, 999),
    st.integers(1, 4),
    st.integers(1, 4),
    st.sampled_from(reference.CHAIN_KINDS),
    st.sampled_from(FORMS),
    st.sampled_from([0, 1, 900]),
    st.sampled_from([1, 2, 7, 300]),
)
def test_n_best_matches_enumeration(isa, seed, n_states, n_rows, kind, form, spread, n):
    start, transmat, logs, end = problem(seed, n_states, n_rows, kind, form, spread)
    scores = np.sort(reference.enumerate_paths(start, transmat, logs, end).scores)[::-1]
    found = inference.n_best(start, transmat, logs, n=n, endprob=end)
    check_ranking(found, scores[scores > -np.inf][:n], start, transmat, logs, end)


def list_viterbi(start, transmat, logs, end, n):
    """The n best scores, by keeping n for every state."""
    with np.errstate(divide="ignore"):
        scores, moves = (np.log(start) + logs[0])[:, None], np.log(transmat)
    for row in logs[1:]:
        into = (scores[None] + moves.T[:, :, None]).reshape(len(start), -1)
        scores = np.sort(into)[:, -n:] + row[:, None]
    return heapq.nlargest(n, (scores + np.log(end)[:, None]).ravel())


@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
@pytest.mark.parametrize("n_states", [5, 12, 21, 41])
def test_n_best_matches_list_viterbi(isa, kind, n_states):
    start, transmat, logs, end = problem(1, n_states, 50, kind)
    found = inference.n_best(start, transmat, logs, n=20, endprob=end)
    check_ranking(found, list_viterbi(start, transmat, logs, end, 20), start, transmat, logs, end)


def test_n_best_of_a_sequence_that_needs_checkpoints():
    """Rows that allow only state 0 add a constant, so the short problem has the same ranking."""
    start, transmat, logs, end = problem(2, 16, 41)
    logs[::4, 1:] = -np.inf
    repeats = np.where(np.arange(41) % 4, 1, 12_500)
    short = inference.n_best(start, transmat, logs, n=12, endprob=end)
    long = inference.n_best(start, transmat, logs.repeat(repeats, axis=0), n=12, endprob=end)
    np.testing.assert_array_equal(long.states, short.states.repeat(repeats, axis=1))
    added = (repeats - 1) @ (logs[:, 0] + np.log(transmat[0, 0]))
    np.testing.assert_allclose(long.log_prob, short.log_prob + added, 1e-11)


def test_equally_good_paths_are_distinct():
    found = inference.n_best([1, 1], np.ones((2, 2)), np.zeros((9, 2)), n=1000)
    assert len(np.unique(found.states, axis=0)) == len(found.states) == 512
    assert not found.log_prob.any()


def test_sequences_with_too_few_paths():
    start, transmat, logs, _ = problem(3, 2, 4)
    found = inference.n_best(start, transmat, logs, [1, 0, 3], n=20)
    assert np.isfinite(found.log_prob).sum(axis=0).tolist() == [2, 1, 8]
    assert found.states[:, 0].tolist()[2:] == [-1] * 6
    alone = inference.n_best(start, transmat, logs[1:], n=20)
    np.testing.assert_array_equal(found.states[:, 1:], alone.states)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("n_states", "n_rows"), [(3, 4), (11, 2), (2, 1)])
def test_samples_follow_the_enumerated_posterior(isa, form, n_states, n_rows):
    start, transmat, logs, end = problem(4, n_states, n_rows, "dense", form, 0.5)
    exact = reference.enumerate_paths(start, transmat, logs, end)
    drawn = inference.sample_paths(start, transmat, logs, n=60_000, endprob=end, random_state=0)
    codes = np.ravel_multi_index(drawn.T, (n_states,) * n_rows)
    counts = np.bincount(codes, minlength=len(exact.paths))
    assert chisquare(counts, np.exp(exact.scores - exact.log_prob) * 60_000).pvalue > 1e-3


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
@pytest.mark.parametrize("spread", [1, 300])
def test_samples_are_right_whole_and_in_blocks(monkeypatch, kind, form, spread):
    start, transmat, logs, end = problem(5, 4, 60, kind, form, spread)
    exact = reference.forward_backward(start, transmat, logs, end)
    whole = inference.sample_paths(start, transmat, logs, n=2000, endprob=end, random_state=1)
    shares = (whole[:, :, None] == np.arange(4)).mean(axis=0)
    np.testing.assert_allclose(shares, exact.posteriors, atol=0.05)
    assert exact.pairs[np.arange(59), whole[:, :-1], whole[:, 1:]].min() > 1e-9
    monkeypatch.setattr(blocks, "_WHOLE", 20)
    monkeypatch.setattr(blocks, "_BLOCK", 20)
    pieces = inference.sample_paths(start, transmat, logs, n=2000, endprob=end, random_state=1)
    np.testing.assert_array_equal(pieces, whole)


def test_a_state_that_underflows_and_returns():
    logs = norm.logpdf(np.r_[[0.0] * 16, [10.0] * 30][:, None], [0, 10])
    arguments = [0.5, 0.5], np.eye(2), np.vstack([logs[:3], logs]), [3, 46]
    assert (inference.sample_paths(*arguments, n=50, random_state=0)[:, 3:] == 1).all()
    found = inference.n_best(*arguments, n=5)
    assert found.states[:, -1].tolist() == [1, 0]
    assert found.log_prob[0, 1] == pytest.approx(-842.9643197079749, rel=1e-14)


def test_many_sequences_at_any_thread_count():
    rng = np.random.default_rng(6)
    lengths = np.r_[rng.integers(0, 12, 9000), 40_000, 0, 3]
    start, transmat, logs, end = problem(6, 4, lengths.sum())
    arguments = start, transmat, logs, lengths
    ranked, drawn = [], []
    for n_jobs in (1, 3):
        ranked.append(inference.n_best(*arguments, n=2, endprob=end, n_jobs=n_jobs))
        drawn.append(inference.sample_paths(*arguments, random_state=0, endprob=end, n_jobs=n_jobs))
    np.testing.assert_array_equal(*drawn)
    np.testing.assert_array_equal(ranked[0].states, ranked[1].states)
    best = inference.viterbi(*arguments, endprob=end)
    np.testing.assert_array_equal(ranked[0].states[0], best.states)
    np.testing.assert_allclose(ranked[0].log_prob[0], best.log_prob, 1e-12)
    posteriors = inference.smooth(*arguments, endprob=end).posteriors
    hit = posteriors[np.arange(len(logs)), drawn[0][0]].mean()
    assert hit == pytest.approx((posteriors**2).sum(axis=1).mean(), abs=0.005)


@pytest.mark.parametrize("function", [inference.n_best, inference.sample_paths])
def test_no_lattice_of_a_long_sequence_is_built(function):
    start, transmat, logs, _ = problem(7, 16, 1)
    tracemalloc.start()
    function(start, transmat, np.broadcast_to(logs, (400_000, 16)), n=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400_000 * 8 * 3


@pytest.mark.parametrize("function", [inference.n_best, inference.sample_paths])
def test_bad_input_is_located(function):
    start, transmat, logs, _ = problem(8, 2, 200_000)
    lengths = [10] * 20_000
    logs[150_003] = -np.inf
    with pytest.raises(inference.ImpossibleSequenceError, match=r"sequence 15000 .* step 3"):
        function(start, transmat, logs, lengths)
    logs[150_003] = np.nan
    with pytest.raises(ValueError, match=r"log_emissions\[150003, 0\]"):
        function(start, transmat, logs, lengths)
    with pytest.raises(inference.ImpossibleSequenceError, match="endprob"):
        function([1, 0], np.eye(2), logs[:4], endprob=[0, 1])
    with pytest.raises(ValueError, match=r"transmat\[0, 0\]"):
        function(start, -transmat, logs[:4])
    for n in (0, 2.5, 10**12):
        with pytest.raises(ValueError, match="n must be an integer from 1"):
            function(start, transmat, logs[:4], n=n)


def test_no_rows():
    arguments = [1, 0], np.eye(2), np.empty((0, 2))
    assert inference.sample_paths(*arguments, n=3).shape == (3, 0)
    assert inference.n_best(*arguments).log_prob.tolist() == [[0]]
    assert inference.n_best(*arguments, []).log_prob.shape == (1, 0)
