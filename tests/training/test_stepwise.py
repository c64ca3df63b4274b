import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import forward_backward
from scipy import sparse
from training_models import FAMILIES, TABLE, TRANSMAT, assert_same, draw, estimator

import cmarkov
from cmarkov import hmm

each_family = pytest.mark.parametrize("family", FAMILIES)


@each_family
def test_a_rate_of_one_is_an_iteration_of_em(family):
    X, _, lengths = draw(family)
    weights = np.arange(20) % 3
    model = estimator(family, n_iter=1).fit(X, lengths, sample_weight=weights)
    expected = copy.deepcopy(model).set_params(init_params="")
    for _ in range(2):
        expected.fit(X, lengths, sample_weight=weights)
        model.partial_fit(X, lengths, learning_rate=1, sample_weight=weights)
    assert_same(model, expected)


def test_the_steps_are_those_of_the_textbook():
    X = draw("categorical", 6, 10)[0].reshape(6, 10)
    model, current = estimator("categorical"), [np.array([0.5, 0.3, 0.2]), TRANSMAT, TABLE]
    model.startprob_, model.transmat_, model.emissionprob_ = current
    average = [current[0] * 2, current[1] * 18 / 3, current[2] * 20 / 3]
    for number, batch in enumerate(X.reshape(3, 2, 10), 1):
        rate = (number + 1) ** -0.6
        average = [(1 - rate) * sums for sums in average]
        log_likelihood = 0
        for symbols in batch:
            exact = forward_backward(*current[:2], np.log(current[2].T[symbols]))
            log_likelihood += exact.log_prob
            average[0] += rate * exact.posteriors[0]
            average[1] += rate * exact.pairs.sum(axis=0)
            average[2] += rate * exact.posteriors.T @ np.eye(4)[symbols]
        current = [sums / sums.sum(axis=-1, keepdims=True) for sums in average]
        model.partial_fit(batch.ravel(), [10, 10])
        for name, expected in zip(
            ("startprob_", "transmat_", "emissionprob_"), current, strict=True
        ):
            assert_allclose(getattr(model, name), expected)
        assert_allclose(model.stepwise_["log_likelihood"], log_likelihood)


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "mixture"])
def test_labelled_batches_of_equal_share_add_up(family):
    X, states, lengths = draw(family)
    X = X + 1e6 * (family in ("diag", "full"))
    whole = estimator(family).fit_labeled(X, states, lengths)
    model = copy.deepcopy(whole)
    for rows in np.split(np.arange(len(X)), 4):
        model.partial_fit(X[rows], [30] * 5, learning_rate=lambda n: 1 / n, states=states[rows])
    assert_same(model, whole, 1e-7)


@each_family
def test_a_tiny_rate_keeps_the_model(family):
    X, states, lengths = draw(family)
    model = estimator(family).fit_labeled(X, states, lengths)
    before = copy.deepcopy(model)
    model.partial_fit(X[:2], learning_rate=1e-9, sample_weight=[1e-9])
    assert_same(model, before, 1e-4, 1e-4)


def test_a_small_batch_does_not_undo_a_large_fit():
    rng = np.random.default_rng(0)
    states = rng.integers(2, size=50_000)
    X = 2 * rng.zipf(1.5, len(states)).clip(max=5000) - states
    model = hmm.CategoricalHMM(2).fit_labeled(X, states)
    before = model.score(X)
    assert_allclose(model.partial_fit(X[:50]).score(X), before, rtol=1e-3)


@each_family
def test_batches_reach_the_likelihood_of_a_full_fit(family):
    X, _, lengths = draw(family, 200)
    model = estimator(family)
    for _ in range(8):
        for batch in np.split(X, 10):
            model.partial_fit(batch, lengths[:20])
    assert model.score(X, lengths) > 1.02 * estimator(family).fit(X, lengths).score(X, lengths)


@each_family
def test_saving_changes_no_later_step(family, tmp_path):
    batches = [draw(family, 5, seed=seed)[::2] for seed in range(3)]
    model = estimator(family).partial_fit(*batches[0]).partial_fit(*batches[1])
    cmarkov.save(model, tmp_path / "model")
    resumed = cmarkov.load(tmp_path / "model").partial_fit(*batches[2])
    assert_same(resumed, model.partial_fit(*batches[2]), 0, 0)
    assert resumed.stepwise_["n_batches"] == 3
    assert not hasattr(resumed.fit(*batches[0]), "stepwise_")


def test_the_number_of_trials_is_known_only_while_it_is_constant():
    model = hmm.MultinomialHMM(1).partial_fit([[1, 2], [3, 0]])
    assert model.partial_fit([[0, 3]]).n_trials == 3
    assert model.partial_fit([[5, 5]]).n_trials is None


def test_a_constant_rate_follows_drift():
    rng, model = np.random.default_rng(0), hmm.GaussianHMM(1)
    for level in [0] * 5 + [10] * 20:
        model.partial_fit(rng.normal(level, 1, 200), learning_rate=0.5)
    assert_allclose([model.means_.item(), model.covars_.item()], [10, 1], atol=0.15)


def test_what_one_batch_lacks_stays_possible():
    model = hmm.CategoricalHMM(2, n_features=3, random_state=0).partial_fit([0, 1, 2])
    model.partial_fit([0, 0, 0], states=[0, 0, 0], learning_rate=1)
    model.partial_fit([2, 1], states=[1, 0], learning_rate=1)
    assert_allclose(model.emissionprob_, [[0, 1, 0], [0, 0, 1]], atol=1e-20)
    counts = hmm.PoissonHMM(1).partial_fit([0, 0], learning_rate=1)
    assert counts.partial_fit([4, 2], learning_rate=1).lambdas_.item() == pytest.approx(3)


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.coo_matrix])
def test_sparse_transitions_give_what_dense_ones_do(form):
    X, _, lengths = draw("diag")
    models = estimator("diag"), estimator("diag")
    for model, make in zip(models, (np.array, form), strict=True):
        model.transmat_ = make([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
        model.partial_fit(X, lengths).partial_fit(X, lengths)
    assert_allclose(models[1].transmat_.toarray(), models[0].transmat_)
    assert models[0].transmat_[0, 2] == 0


def test_an_edit_between_batches_is_not_undone():
    X, _, lengths = draw("categorical")
    model = estimator("categorical").partial_fit(X, lengths).set_emission(0, 3, 0.9)
    model.partial_fit(X, lengths, learning_rate=1e-6)
    assert model.emissionprob_[0, 3] == pytest.approx(0.9, abs=1e-5)


@pytest.mark.parametrize(
    ("X", "rate", "message"),
    [
        ([0, 5], None, "symbol 5.* n_features"),
        ([0, -1], None, "-1"),
        ([], None, "nothing to fit"),
        *(([0, 1], rate, "learning_rate") for rate in (0, 1.5, np.nan, "fast", lambda n: -1)),
    ],
)
def test_a_bad_batch_changes_nothing(X, rate, message):
    model = estimator("categorical").partial_fit([0, 1, 2, 1] * 9)
    before = copy.deepcopy(model)
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, learning_rate=rate)
    assert_same(model.partial_fit([0, 1]), before.partial_fit([0, 1]), 0, 0)
