"""Missing data, sparse transitions, end states, weights and pruning, each against an oracle."""

import hmm_kinds as kinds
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
from hmm_kinds import each_class, each_em_kind, each_kind, make, starting_from
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

from cmarkov import hmm

RING = np.array([[0.7, 0.3, 0], [0, 0.6, 0.4], [0.2, 0, 0.8]])


def assert_matches_enumeration(model, X):
    densities, end = kinds.log_densities(model, X), getattr(model, "endprob_", None)
    paths = reference.enumerate_paths(model.startprob_, model.transmat_, densities, end)
    log_prob, posteriors = model.score_samples(X)
    assert log_prob == pytest.approx(paths.log_prob, rel=1e-10)
    assert_allclose(posteriors, paths.posteriors, atol=1e-10)
    assert model.decode(X)[0] == pytest.approx(paths.scores.max(), rel=1e-10)
    return paths


@each_kind
def test_missing_values_are_marginalised(kind):
    model, X = kinds.fitted(kind)
    assert_matches_enumeration(model, kinds.with_gaps(X[:7], 0.3))


@each_class
def test_masked_and_null_entries_are_missing(kind):
    X = kinds.data(kind)
    gappy = kinds.with_gaps(X)
    expected, mask = make(kind, n_iter=3).fit(gappy), np.isnan(gappy)
    for form in [
        np.ma.array(np.where(mask, -99, X), mask=mask),
        pd.DataFrame(gappy).convert_dtypes(),
        pl.DataFrame(gappy, nan_to_null=True),
        np.where(mask, None, X).tolist(),
    ]:
        model = make(kind, n_iter=3).fit(form)
        kinds.assert_same_parameters(expected, model, 1e-10, skip=["feature_names_in_"])
        assert model.score(form) == pytest.approx(expected.score(gappy))


@each_kind
def test_a_default_fit_with_gaps_finds_the_same_model(kind):
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(1500) < 0.03) % 2
    tables = np.array([[0.6, 0.3, 0.05, 0.05], [0.05, 0.05, 0.3, 0.6]])[states]
    X = rng.multinomial(12, tables) if kind in kinds.DISCRETE_KINDS else rng.normal(8 * tables)
    if "categorical" in kind:
        X = rng.multinomial(1, tables).argmax(axis=1)[:, None]
    gappy = kinds.with_gaps(X, 0.1 if kind == "multinomial" else 0.3)
    if kind in kinds.NORMAL_KINDS:
        gappy[np.arange(1500), np.arange(1500) % 4] = np.nan  # no row is complete
    whole, model = (make(kind, n_iter=50).fit(rows) for rows in (X, gappy))
    assert model.score(X) == pytest.approx(whole.score(X), rel=0.02)


@pytest.mark.parametrize("covariance", kinds.COVARIANCES)
def test_a_fit_with_gaps_maximises_the_likelihood(covariance):
    X = kinds.with_gaps(kinds.data("gaussian", 60, 1, width=2), 0.3)
    model = hmm.GaussianHMM(1, covariance, covars_prior=0, tol=1e-13, n_iter=500).fit(X)
    best, mean, matrix = model.score(X), model.means_, model.covars_

    def loss(change):
        a, b, c = change[2:]
        step = {"spherical": [[a, 0], [0, a]], "diag": [[a, 0], [0, b]]}
        model.means_, model.covars_ = (
            mean + change[:2],
            matrix + step.get(covariance, [[a, c], [c, b]]),
        )
        return best - model.score(X)

    assert np.abs(optimize.approx_fprime(np.zeros(5), loss)).max() < 1e-4


@pytest.mark.parametrize("kind", [kind for kind in kinds.EM_KINDS if "mixture" not in kind])
def test_wholly_missing_rows_at_the_end_change_no_emission(kind):
    start, X = kinds.fitted(kind)
    padded = np.vstack([X, np.full((40, X.shape[1]), np.nan)])
    assert start.score(padded) == pytest.approx(start.score(X), rel=1e-12)
    model, expected = (starting_from(start, make(kind, n_iter=1)).fit(rows) for rows in (padded, X))
    skip = [name for name in kinds.parameters(model) if "transmat" in name]
    kinds.assert_same_parameters(model, expected, 1e-9, skip)


@kinds.each_normal_kind
def test_a_column_without_values_cannot_start_a_fit(kind):
    with pytest.raises(ValueError, match="column 1 of X has no usable value"):
        make(kind).fit(kinds.data(kind) * [1, np.nan, 1])


@each_em_kind
def test_sparse_transitions_equal_dense_ones(kind):
    start, X = kinds.fitted(kind, 3)
    dense, model = (starting_from(start, make(kind, 3, n_iter=3, transmat_prior=2)) for _ in "ab")
    dense.transmat_, model.transmat_ = RING, sparse.coo_array(RING)
    assert_matches_enumeration(model, X[:5])
    assert_array_equal(model.sample(50)[1], dense.sample(50)[1])
    assert_allclose(model.get_stationary_distribution(), dense.get_stationary_distribution())
    assert model.aic(X) == pytest.approx(dense.aic(X) - 2 * 3)
    kinds.assert_same_parameters(model.fit(X, [50, 70]), dense.fit(X, [50, 70]), rtol=1e-9)
    assert_allclose(model.monitor_.history, dense.monitor_.history)
    assert model.transmat_.nnz == 6


def test_a_fit_does_not_narrow_the_sparse_pattern_of_the_next():
    model = hmm.CategoricalHMM(2, params="t", init_params="t", random_state=0)
    model.startprob_, model.emissionprob_ = [1, 0], np.eye(2)
    model.transmat_ = sparse.csr_array([[0.5, 0.5], [0, 1]])
    assert_allclose(model.fit([0, 0, 0]).transmat_.toarray(), np.eye(2), atol=1e-299)
    assert_allclose(model.fit([0, 0, 1]).transmat_.toarray(), [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize("n_init", [1, 2])
def test_initialisation_keeps_the_pattern_of_many_sparse_states(n_init):
    n_states = 50_000
    model = hmm.CategoricalHMM(n_states, n_iter=2, n_init=n_init, random_state=0)
    model.transmat_ = sparse.diags([1.0, 1.0, 1.0], [0, 1, 1 - n_states], (n_states, n_states))
    model.fit([0, 1, 1, 2, 0])
    assert model.transmat_.nnz == 2 * n_states
    assert model.score([0, 1, 1, 2, 0]) > 5 * np.log(1 / 3)


@pytest.mark.parametrize("kind", ["variational_categorical", "variational_gaussian-diag"])
def test_variational_models_score_sparse_transitions_but_do_not_fit_them(kind):
    model, X = kinds.fitted(kind, 3)
    model.transmat_ = sparse.csr_array(RING)
    assert_matches_enumeration(model, X[:5])
    with pytest.raises(ValueError, match="sparse transmat_"):
        model.fit(X)


@each_class
def test_end_probabilities(kind):
    model, X = kinds.fitted(kind, 3)
    model.endprob_ = np.array([0.0, 0.2, 1.0])
    paths = assert_matches_enumeration(model, X[:6])
    assert (model.predict(X, [4] * 30)[3::4] > 0).all()
    model.set_params(init_params="", n_iter=1, params="st").fit(X[:6])
    assert_array_equal(model.endprob_, [0, 0.2, 1])
    if "variational" not in kind:
        counts = paths.pairs.sum(axis=0)
        assert_allclose(model.transmat_, counts / counts.sum(axis=1, keepdims=True), atol=1e-10)


@each_class
def test_score_sequences(kind):
    model, X = kinds.fitted(kind)
    expected = [
        reference.forward_backward(model.startprob_, model.transmat_, rows).log_prob
        for rows in np.split(kinds.log_densities(model, X[:20]), [1, 8])
    ]
    assert_allclose(model.score_sequences(X[:20], [1, 7, 12]), expected)


@each_class
@pytest.mark.parametrize("pruning", [{"beam": 0.5}, {"top_k": 2}, {"beam": 1e9, "top_k": 5}])
def test_pruned_decoding(kind, pruning):
    model, X = kinds.fitted(kind, 5)
    densities = kinds.log_densities(model, X[:12])
    best, path = reference.viterbi(model.startprob_, model.transmat_, densities, **pruning)
    log_prob, states = model.decode(X[:12], **pruning)
    assert log_prob == pytest.approx(best)
    assert_array_equal(states, path)


@each_kind
def test_a_weight_counts_as_repeating_a_sequence(kind):
    start, X = kinds.fitted(kind)
    model, expected = (starting_from(start, make(kind, n_iter=3)) for _ in "ab")
    model.fit(X, [30, 40, 50], sample_weight=[3, 0, 1])
    expected.fit(np.vstack([X[:30]] * 3 + [X[70:]]), [30, 30, 30, 50])
    kinds.assert_same_parameters(model, expected, rtol=1e-8)
    assert_allclose(model.monitor_.history, expected.monitor_.history)


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, np.nan], [0, 0]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match=r"sample_weight|nothing to fit"):
        make("poisson").fit([1, 2, 3], [1, 2], sample_weight=weights)


def test_a_progress_bar_only_when_asked(capsys):
    model, X = make("poisson", n_iter=7, tol=-np.inf, n_init=2), kinds.data("poisson")
    model.fit(X)
    assert capsys.readouterr() == ("", "")
    model.fit(X, progress=True)
    assert "14/14" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["gaussian-spherical", "gaussian-diag", "mixture-diag"])
def test_sampling_very_wide_rows(kind):
    model = make(kind, n_iter=0).fit(np.random.default_rng(0).normal(size=(8, 3000)))
    shape = {"gaussian-spherical": 2, "gaussian-diag": (2, 3000)}.get(kind, (2, 2, 3000))
    spread = np.random.default_rng(1).uniform(1, 9, shape)
    if "mixture" in kind:
        model.weights_ = np.array([[0.0, 1.0]] * 2)
    model.covars_ = spread
    X, states = model.sample(40)
    means, variances = (
        each[:, 1] if "mixture" in kind else each for each in (model.means_, spread)
    )
    scores = (X - means[states]) / np.sqrt(variances.reshape(2, -1)[states])
    assert_allclose([scores.mean(), scores.var()], [0, 1], atol=0.02)
