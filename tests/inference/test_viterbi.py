from itertools import product

import numpy as np
import pytest
import reference
from hmmlearn import _hmmc
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from cmarkov import inference


@pytest.mark.parametrize("n_states", [1, 2, 3, 4, 5, 8, 13, 70])
@pytest.mark.parametrize("layout", [np.asarray, csr_array])
def test_ties_break_as_in_hmmlearn(isa, n_states, layout):
    rng = np.random.default_rng(n_states)
    start = np.full(n_states, 1 / n_states)
    transmat = rng.choice([0, 0.25, 0.5], (n_states, n_states)) + np.eye(n_states) / 4
    logs = np.log(rng.choice([0.25, 0.5], (9000 // n_states + 2100, n_states)))
    log_prob, path = _hmmc.viterbi(start, transmat, logs)
    decoded = inference.viterbi(start, layout(transmat), logs)
    assert decoded.log_prob[0] == log_prob
    assert_array_equal(decoded.states, path)


@pytest.mark.parametrize("n_states", [24, 29, 75])
@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
def test_few_rows_under_a_large_matrix_keep_every_bit(isa, n_states, kind):
    rng = np.random.default_rng(n_states)
    for n_rows, spread, offset in product([2, 3, 8], [0, 1e-13, 2, 900], [0, -1e9]):
        start, transmat = reference.random_chain(rng, n_states, kind)
        logs = rng.normal(offset, spread, (n_rows, n_states))
        for weights in (transmat, np.ceil(4 * transmat) / 4, transmat**40, transmat * 1e300):
            log_prob, path = _hmmc.viterbi(start, weights, logs)
            decoded = inference.viterbi(start, weights, logs)
            assert decoded.log_prob[0] == log_prob
            assert_array_equal(decoded.states, path)


@pytest.mark.parametrize("handicap", [1, 700, 5000])
def test_a_few_rows_decided_by_their_end_weights(isa, handicap):
    logs = np.tile(-handicap * np.arange(30.0), (5, 1))
    start, end = np.full(30, 1 / 30), np.eye(30)[1] / 2
    decoded = inference.viterbi(start, np.eye(30), logs, [1, 0, 4], endprob=end)
    assert_array_equal(decoded.states, 1)
    assert decoded.log_prob == pytest.approx(
        [-np.log(60) - handicap, 0, -np.log(60) - 4 * handicap]
    )


def test_complete_tie(isa):
    decoded = inference.viterbi(np.full(3, 1 / 3), np.full((3, 3), 1 / 3), np.zeros((4, 3)))
    assert_array_equal(decoded.states, [2, 2, 2, 0])


def test_a_path_decided_only_at_the_end_of_a_long_sequence(isa):
    logs = np.tile([0, -1e-6], (40_000, 1))
    logs[-1] = [-1, 0]
    assert inference.viterbi([0.5, 0.5], np.eye(2), logs).states.all()


@given(
    seed=st.integers(0, 2**32),
    n_states=st.integers(1, 40),
    kind=st.sampled_from(reference.CHAIN_KINDS),
    layout=st.sampled_from([np.asarray, csr_array, lambda m: np.tile(m, (60, 1, 1))]),
    beam=st.sampled_from([None, 0, 1.5, 6]),
    top_k=st.sampled_from([None, 1, 2, 7, 100]),
)
def test_pruning_keeps_exactly_the_states_it_should(isa, seed, n_states, kind, layout, beam, top_k):
    rng = np.random.default_rng(seed)
    start, transmat = reference.random_chain(rng, n_states, kind)
    logs = rng.normal(0, 2, (60, n_states))
    decoded = inference.viterbi(start, layout(transmat), logs, [45, 15], beam, top_k)
    for i, rows in enumerate([slice(45), slice(45, 60)]):
        limit = np.inf if beam is None else beam
        log_prob, path = reference.viterbi(start, transmat, logs[rows], None, limit, top_k)
        assert decoded.log_prob[i] == pytest.approx(log_prob)
        assert_array_equal(decoded.states[rows], path)


def test_pruning_a_long_sequence(isa):
    rng = np.random.default_rng(0)
    start, transmat = reference.random_chain(rng, 9, "sticky")
    logs = rng.normal(0, 2, (5000, 9))
    decoded = inference.viterbi(start, transmat, logs, beam=4, top_k=3)
    assert_array_equal(decoded.states, reference.viterbi(start, transmat, logs, None, 4, 3)[1])


@pytest.mark.parametrize("pruning", [{"beam": 0.1}, {"top_k": 1}])
@pytest.mark.parametrize("n_rows", [5, 30_000])
def test_pruning_never_makes_a_sequence_impossible(isa, pruning, n_rows):
    logs = np.tile([0.0, -5], (n_rows, 1))
    by_end = inference.viterbi([0.5, 0.5], np.eye(2), logs, endprob=[0, 1], **pruning)
    logs[-2, 0] = -np.inf
    by_emission = inference.viterbi([0.5, 0.5], np.eye(2), logs, **pruning)
    for decoded in (by_end, by_emission):
        assert decoded.states.all()
        assert decoded.log_prob[0] == pytest.approx(np.log(0.5) - 5 * n_rows)


@pytest.mark.parametrize("n_states", [2, 3, 4, 7, 16, 90])
@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
def test_long_paths_keep_every_bit_of_the_plain_recursion(isa, n_states, kind):
    rng = np.random.default_rng(n_states)
    start, transmat = reference.random_chain(rng, n_states, kind)
    n_rows = min(30_000, 6_000_000 // n_states**2 + 1500)
    repeated = np.log(rng.dirichlet(np.ones(3), n_states).T[rng.integers(3, size=n_rows)])
    # Coarse values fall halfway between doubles once the scores are large.
    halfway = np.round(rng.normal(-40, 1, (n_rows, n_states)) * 2.0**34) / 2.0**34
    rising = rng.normal(3, 2, (n_rows, n_states))
    spiky = np.where(rng.random(rising.shape) < 0.01, -1e5, -rising)
    for logs in (repeated - 9, halfway, rising, spiky):
        log_prob, path = _hmmc.viterbi(start, transmat, logs)
        decoded = inference.viterbi(start, transmat, logs)
        assert decoded.log_prob[0] == log_prob
        assert_array_equal(decoded.states, path)


@pytest.mark.parametrize("seed", range(4))
def test_transition_weights_that_round_halfway(isa, seed):
    rng = np.random.default_rng(seed)
    transmat = rng.uniform(0.2, 0.3, (4, 4))
    # One rare transition: after a halfway sum, the guessed and the true score are both even.
    transmat[0, 1] = np.exp(-3 - 2.0**-33)
    logs = rng.normal(-30, 1, (68_000, 4))  # scores pass 2**20, where doubles are 2**-32 apart
    log_prob, path = _hmmc.viterbi(np.ones(4), transmat, logs)
    decoded = inference.viterbi(np.ones(4), transmat, logs)
    assert decoded.log_prob[0] == log_prob
    assert_array_equal(decoded.states, path)


@pytest.mark.parametrize("n_states", [2, 5, 24])
@pytest.mark.parametrize("kind", reference.CHAIN_KINDS)
def test_two_threads_decode_one_sequence_as_one_does(isa, n_states, kind):
    rng = np.random.default_rng(n_states)
    start, transmat = reference.random_chain(rng, n_states, kind)
    shape = (500_000 // n_states, n_states)
    halfway = np.round(rng.normal(-9, 1, shape) * 2.0**36) / 2.0**36
    tied = np.log(rng.choice([0.2, 0.3, 0.6], shape))
    drifting = rng.normal(np.linspace(3, -1, shape[0])[:, None], 1, shape)
    for logs in (halfway, tied, drifting):
        log_prob, path = _hmmc.viterbi(start, transmat, logs)
        decoded = inference.viterbi(start, transmat, logs, n_jobs=2)
        assert decoded.log_prob[0] == log_prob
        assert_array_equal(decoded.states, path)


@pytest.mark.parametrize("row", [10, 50_000, 110_000, 190_000, 199_999])
def test_two_threads_find_the_impossible_or_invalid_row(row):
    chain, logs = ([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]]), np.full((200_000, 2), -1.0)
    logs[row] = -np.inf
    with pytest.raises(ValueError, match=f"row {row}"):
        inference.viterbi(*chain, logs, n_jobs=2)
    logs[row] = np.nan
    with pytest.raises(ValueError, match=str(row)):
        inference.viterbi(*chain, logs, n_jobs=2)
