"""Default fits reach the maximum that EM finds from the true parameters."""

import numpy as np
import pytest
from hmm_kinds import EM_KINDS, assert_usable, data, make, with_gaps
from numpy.testing import assert_allclose
from scipy import sparse

from cmarkov import hmm, vhmm
from cmarkov.emissions import DataScale
from cmarkov.emissions.clustering import kmeans

SEEDS = range(4)


def lasting(n_states, stay):
    return stay * np.eye(n_states) + (1 - stay) / n_states


def truth(kind, transmat, seed, separation, width=12):
    n_states, rng = len(transmat), np.random.default_rng(seed)
    model = make(kind, n_states, init_params="")
    model.startprob_, model.transmat_ = np.full(n_states, 1 / n_states), transmat
    if kind in ("categorical", "multinomial"):
        model.emissionprob_ = rng.dirichlet(np.full(width, 2 / separation), n_states)
    elif kind == "poisson":
        model.lambdas_ = 5 * np.exp(0.25 * separation * rng.normal(size=(n_states, 2)))
    else:
        shape = (n_states, 2, 3) if "mixture" in kind else (n_states, 3)
        model.means_, model.covars_ = separation * rng.normal(size=shape), np.ones(shape)
        model.weights_ = np.full((n_states, 2), 0.5)
    return model


def shortfall(model, true_model, X, lengths=None):
    return true_model.fit(X, lengths).score(X, lengths) - model.fit(X, lengths).score(X, lengths)


@pytest.mark.parametrize(
    ("kind", "separation"),
    [("categorical", 1), ("poisson", 0.7), ("gaussian-diag", 0.7), ("mixture-diag", 3)],
)
@pytest.mark.parametrize("seed", SEEDS)
def test_states_that_last_but_overlap_or_have_several_clusters(kind, separation, seed):
    true_model = truth(kind, lasting(4, 0.96), seed, separation)
    X = true_model.sample(2000, seed)[0]
    assert shortfall(make(kind, 4, random_state=seed), true_model, X) < 10


@pytest.mark.parametrize("seed", SEEDS)
def test_a_large_alphabet_and_few_rows(seed):
    X, states = truth("categorical", lasting(6, 0.95), seed, 6, width=300).sample(3000, seed)
    found = hmm.CategoricalHMM(6, random_state=seed).fit(X).predict(X)
    agreeing = np.bincount(states * 6 + found, minlength=36).reshape(6, 6).max(axis=1).sum()
    assert agreeing > 0.9 * len(X)


def test_a_large_alphabet_usually_ends_near_a_fit_from_the_truth():
    gaps = []
    for seed in range(400, 420):
        true_model = truth("categorical", lasting(6, 0.95), seed, 6, width=300)
        X = true_model.sample(3000, seed)[0]
        gaps.append(shortfall(make("categorical", 6, random_state=seed), true_model, X))
    assert np.median(gaps) < 10


@pytest.mark.parametrize("seed", SEEDS)
def test_states_that_change_at_every_step(seed):
    true_model = truth("categorical", np.roll(lasting(4, 0.9), 1, axis=1), seed, 2)
    X = true_model.sample(3000, seed)[0]
    assert make("categorical", 4, n_iter=0).fit(X).transmat_.diagonal().max() < 0.3
    assert shortfall(make("categorical", 4, n_init=12, random_state=seed), true_model, X) < 10


@pytest.mark.parametrize("estimator", [hmm.CategoricalHMM, vhmm.VariationalCategoricalHMM])
def test_the_long_regions_of_phage_lambda(estimator, data_dir):
    bases = "".join((data_dir / "hmm" / "lambda_phage.fa").read_text().split("\n")[1:])
    X = np.array(["ACGT".index(base) for base in bases])
    assert estimator(2, random_state=0, tol=0.01).fit(X).score(X) > -66_690


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("kind", EM_KINDS)
def test_a_left_to_right_chain_gets_its_states_in_order(kind, form):
    rng = np.random.default_rng(0)
    lengths = [60] * 10
    states = np.concatenate(
        [np.repeat(range(4), 8 + rng.multinomial(28, [0.25] * 4)) for _ in lengths]
    )
    tables = lasting(4, 0.9)[[2, 0, 3, 1]][states]
    X = (
        rng.multinomial(12, tables)
        if kind in ("multinomial", "poisson")
        else rng.normal(6 * tables)
    )
    if kind == "categorical":
        X = rng.multinomial(1, tables).argmax(axis=1)
    for seed in range(2):
        model = make(kind, 4, init_params="melcw", random_state=seed)
        model.startprob_ = [1, 0, 0, 0]
        model.transmat_ = form(np.diag([0.5, 0.5, 0.5, 1]) + 0.5 * np.eye(4, k=1))
        assert (model.fit(X, lengths).predict(X, lengths) == states).mean() > 0.95


@pytest.mark.parametrize("seed", SEEDS)
def test_a_prior_says_which_state_is_which(seed):
    levels = np.array([[40.0], [5.0], [100.0]])
    X = np.random.default_rng(seed).poisson(levels.repeat(100, axis=0))
    common = {"n_components": 3, "random_state": seed}
    fits = [
        hmm.GaussianHMM(means_prior=levels, means_weight=50, **common).fit(X).means_,
        hmm.GMMHMM(means_prior=levels[:, None], means_weight=50, **common).fit(X).means_[:, 0],
        hmm.PoissonHMM(lambdas_prior=50 * levels, lambdas_weight=50, **common).fit(X).lambdas_,
        vhmm.VariationalGaussianHMM(means_prior=levels, beta_prior=50, **common).fit(X).means_,
    ]
    assert_allclose(fits, [levels] * 4, rtol=0.1)


@pytest.mark.parametrize("kind", EM_KINDS)
def test_every_kind_of_restart_copes_with_gaps_and_constant_columns(kind):
    X = with_gaps(data(kind, 300, 3))
    if kind not in ("categorical", "multinomial"):
        X[:, 1] = 0
    assert_usable(make(kind, 3, n_init=5, n_iter=3).fit(X), X)


@pytest.mark.parametrize("n_groups", [1, 2, 3, 40])
def test_the_scale_of_the_data(isa, n_groups):
    rng = np.random.default_rng(0)
    noise, groups = rng.normal(size=90), np.arange(90) % 3
    far, gappy = noise + 1e4 * groups, np.where(groups == 0, np.nan, 3 * noise)
    scale = DataScale.of(np.c_[noise + 1e9, far, gappy, np.ones(90)], n_groups)
    parts = np.split(
        np.sort(far), np.sort(np.diff(np.sort(far)).argsort()[::-1][: min(n_groups, 30) - 1]) + 1
    )
    within = sum(len(part) * part.var() for part in parts) / 90
    assert_allclose(scale.noise[1], within if n_groups > 2 else far.var())
    if n_groups < 40:
        assert_allclose(scale.noise[[0, 2]], [noise.var(), np.nanvar(gappy)], rtol=1e-6)
    assert scale.noise[3] == scale.noise[:3].min()
    ascending = np.sort(far)
    assert_allclose(scale.finest[1], (ascending[9:] - ascending[:-9]).min() ** 2 / 12)


@pytest.mark.parametrize("n_rows", [255, 256, 3000])
def test_a_column_has_the_same_scale_in_any_table(isa, n_rows):
    X = np.random.default_rng(0).standard_t(5, (n_rows, 12))
    whole = hmm.GaussianHMM(3, n_iter=0).fit(X)._data_scale
    for index, column in enumerate(X.T):
        alone = hmm.GaussianHMM(3, n_iter=0).fit(column)._data_scale
        assert (whole.noise[index], whole.finest[index]) == (alone.noise[0], alone.finest[0])


@pytest.mark.parametrize(("n_states", "n_rows"), [(1, 1), (2, 3), (3, 8), (2, 200)])
def test_constant_data_converge_quietly(n_states, n_rows, caplog):
    assert hmm.GaussianHMM(n_states, random_state=0).fit(np.ones(n_rows)).converged_
    assert "not converging" not in caplog.text


@pytest.mark.parametrize("covariance", ["spherical", "diag", "tied", "full"])
def test_variational_fits_with_gaps_agree_with_maximum_likelihood(covariance):
    X = with_gaps(data("gaussian-full", 3000), share=0.5)
    fits = [
        make(f"{family}-{covariance}", tol=1e-4).fit(X)
        for family in ("gaussian", "variational_gaussian")
    ]
    for name in ("means_", "covars_"):
        assert_allclose(*(getattr(m, name)[m.means_[:, 0].argsort()] for m in fits), atol=0.02)


@pytest.mark.parametrize(("n_rows", "width"), [(5, 1), (333, 3), (600, 9), (700, 140)])
def test_k_means_ends_at_the_means_of_the_nearest_rows(isa, n_rows, width):
    rng = np.random.default_rng(width)
    scale = 10.0 ** rng.integers(-3, 4, width)
    rows = (rng.normal(size=(n_rows, width)) + 2 * rng.integers(4, size=(n_rows, 1)) + 1e4) * scale
    centers, labels = kmeans(rows, 4, np.random.RandomState(0), scale)
    assert_allclose(centers, [rows[labels == k].mean(axis=0) for k in range(4)], rtol=1e-12)
    nearest = (((rows[:, None] - centers) / scale) ** 2).sum(axis=2).argmin(axis=1)
    assert (nearest == labels).mean() > 0.99


@pytest.mark.parametrize("kind", ["categorical", "variational_categorical"])
def test_a_known_alphabet_of_which_no_symbol_was_seen(kind):
    X = np.full((9, 1), np.nan)
    assert make(kind, 3, n_features=40, n_init=5).fit(X).score(X) == pytest.approx(0, abs=1e-12)
