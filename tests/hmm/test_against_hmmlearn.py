"""From equal parameters, every class and covariance type gives hmmlearn's numbers."""

import inspect

import hmm_kinds as kinds
import numpy as np
import pytest
from hmm_kinds import each_class, each_kind, make, starting_from
from hmmlearn import _hmmc as their_hmmc
from hmmlearn import _kl_divergence as their_kl
from hmmlearn import stats as their_stats
from hmmlearn import utils as their_utils
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov import _hmmc, _kl_divergence, stats, utils

shapes = given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 4), st.integers(1, 60))


def peer_of(model, kind, **options):
    peer = starting_from(model, make(kind, model.n_components, "hmmlearn", **options))
    if kind.startswith(("mixture", "variational_gaussian")):
        peer._init = lambda X, lengths: None  # it would run k-means and discard the result
    return peer


@each_class
def test_the_constructor_takes_the_same_arguments_in_the_same_order(kind):
    ours, theirs = (
        inspect.signature(kinds.class_of(kind, library)).parameters
        for library in ("cmarkov", "hmmlearn")
    )
    assert list(ours) == [*theirs, "n_init", "n_jobs"]
    for name, parameter in theirs.items():
        assert ours[name].kind == parameter.kind
        assert ours[name].default == (100 if name == "n_iter" else parameter.default)


@each_kind
@settings(max_examples=5)
@shapes
def test_inference(kind, seed, n_states, width, cut):
    model, X = kinds.fitted(kind, n_states, seed, width)
    peer, lengths = peer_of(model, kind), [cut, 120 - cut]
    log_prob, posteriors = peer.score_samples(X, lengths)
    assert model.score(X, lengths) == pytest.approx(log_prob, rel=1e-10)
    assert_allclose(model.predict_proba(X, lengths), posteriors, atol=1e-9)
    best, path = peer.decode(X, lengths)
    assert model.decode(X, lengths)[0] == pytest.approx(best, rel=1e-10)
    assert_array_equal(model.predict(X, lengths), path)
    assert_array_equal(model.decode(X, lengths, "map")[1], posteriors.argmax(axis=1))
    if "variational" not in kind and "mixture" not in kind:
        assert model.aic(X) == pytest.approx(peer.aic(X))
        assert model.bic(X) == pytest.approx(peer.bic(X))
        assert_allclose(model.get_stationary_distribution(), peer.get_stationary_distribution())


@each_kind
@settings(max_examples=5)
@shapes
def test_training(kind, seed, n_states, width, cut):
    X = kinds.data(kind, 300, n_states, seed, width)
    start, lengths = make(kind, n_states, n_iter=1).fit(X), [cut, 300 - cut]
    # hmmlearn takes a mixture's variances about the old means, so it is right with one set fixed.
    for params in ["stmw", "stcw"] if "mixture" in kind else [start.params]:
        options = {"n_iter": 3, "tol": -np.inf, "params": params}
        model = starting_from(start, make(kind, n_states, **options)).fit(X, lengths)
        if kind == "mixture-spherical":  # hmmlearn's default is not maximum likelihood
            options["covars_prior"] = -1 - width / 2
        peer = peer_of(start, kind, **options).fit(X, lengths)
        assert_allclose(model.monitor_.history, peer.monitor_.history, rtol=1e-9)
        kinds.assert_same_parameters(model, peer, rtol=1e-6)


CHAIN_PRIORS = {"startprob_prior": np.array([2.0, 3.0]), "transmat_prior": 4.0}
PRIORS = {
    "categorical": {"emissionprob_prior": 2.5},
    "gaussian": {"means_prior": 1.0, "means_weight": 3.0, "covars_prior": 2.0, "covars_weight": 7},
    "mixture": {
        "weights_prior": 3.0,
        "means_prior": 1.0,
        "means_weight": 2.0,
        "covars_prior": 2.0,
        "covars_weight": 5.0,
    },
}


@kinds.each_em_kind
def test_explicit_priors_keep_their_meaning(kind):
    start, X = kinds.fitted(kind)
    priors = {**CHAIN_PRIORS, **PRIORS.get(kind.partition("-")[0], {})}
    for params in ["stmw", "stcw"] if "mixture" in kind else [start.params]:
        options = {"n_iter": 3, "tol": -np.inf, "params": params, **priors}
        model = starting_from(start, make(kind, **options)).fit(X)
        kinds.assert_same_parameters(model, peer_of(start, kind, **options).fit(X), rtol=1e-7)


@pytest.mark.parametrize("kind", [kind for kind in kinds.KINDS if "variational" in kind])
def test_variational_default_priors(kind):
    X = kinds.data(kind)
    model, peer = (make(kind, 2, library, n_iter=1).fit(X) for library in ("cmarkov", "hmmlearn"))
    for name in (name for name in vars(peer) if name.endswith("_prior_")):
        assert_allclose(getattr(model, name), getattr(peer, name), err_msg=name)


@each_kind
def test_sample_draws_the_same(kind):
    model, _ = kinds.fitted(kind, 3)
    peer = peer_of(model, kind)
    ours, theirs = np.random.RandomState(3), np.random.RandomState(3)
    for seeds, options in [((7, 7), {}), ((ours, theirs), {"currstate": 1}), ((ours, theirs), {})]:
        X, states = model.sample(41, seeds[0], **options)
        their_X, their_states = peer.sample(41, seeds[1], **options)
        assert_array_equal(states, their_states)
        assert X.shape == their_X.shape
        assert_allclose(X, their_X, atol=1e-10)
    assert ours.normal() == theirs.normal()


@pytest.mark.parametrize("n_trials", [1, 60, 500])
def test_sample_draws_the_same_for_any_number_of_trials(n_trials):
    model, _ = kinds.fitted("multinomial")
    model.n_trials = n_trials
    peer = peer_of(model, "multinomial", n_trials=n_trials)
    assert_array_equal(model.sample(50, 1)[0], peer.sample(50, 1)[0])


def test_sample_draws_the_same_at_any_rate():
    model, _ = kinds.fitted("poisson")
    model.lambdas_ = np.array([[0, 0.01, 9.99], [10, 300, 1e7]])
    assert_array_equal(model.sample(500, 1)[0], peer_of(model, "poisson").sample(500, 1)[0])


@settings(max_examples=10)
@given(st.integers(0, 10**6), st.integers(1, 6), st.integers(2, 30))
def test_lattice_functions(seed, n_states, n_rows):
    rng = np.random.default_rng(seed)
    start, *rows = rng.dirichlet(np.ones(n_states), n_states + 1)
    transmat, frames = np.array(rows), rng.random((n_rows, n_states))

    def results(module):
        log_prob, alpha = module.forward_log(start, transmat, np.log(frames))
        beta = module.backward_log(start, transmat, np.log(frames))
        again, forward, factors = module.forward_scaling(start, transmat, frames)
        backward = module.backward_scaling(start, transmat, frames, factors)
        yield from (log_prob, alpha, beta, again, forward, factors, backward)
        yield from module.viterbi(start, transmat, np.log(frames))
        yield module.compute_log_xi_sum(alpha, transmat, beta, np.log(frames))
        yield module.compute_scaling_xi_sum(forward, transmat, backward, frames)

    for ours, theirs in zip(results(_hmmc), results(their_hmmc), strict=True):
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_divergences():
    a, b = np.array([[2.0, 0.3], [0.3, 1.0]]), np.array([[1.0, -0.2], [-0.2, 3.0]])
    for name, arguments in {
        "kl_dirichlet": (np.array([0.1, 20, 3e5]), np.array([1e-3, 2, 1])),
        "kl_normal_distribution": (1.0, 2.0, -1.0, 0.5),
        "kl_multivariate_normal_distribution": (a[0], a, b[0], b),
        "kl_gamma_distribution": (3.0, 2.0, 1.5, 0.7),
        "kl_wishart_distribution": (9.0, a, 3.0, b),
    }.items():
        ours, theirs = (getattr(module, name)(*arguments) for module in (_kl_divergence, their_kl))
        assert ours == pytest.approx(theirs, rel=1e-9), name


@pytest.mark.parametrize("covariance", kinds.COVARIANCES)
def test_stats_and_utils(covariance):
    model, X = kinds.fitted(f"gaussian-{covariance}")
    arguments = (X, model.means_, model._covars_, covariance)
    expected = their_stats.log_multivariate_normal_density(*arguments)
    assert_allclose(stats.log_multivariate_normal_density(*arguments), expected)
    arguments = (model._covars_, covariance, 2, 3)
    assert_array_equal(utils.fill_covars(*arguments), their_utils.fill_covars(*arguments))


def assert_real_fits_agree(kind, X, n_states):
    start = make(kind, n_states, n_iter=0).fit(X)
    options = {"n_iter": 8, "tol": -np.inf}
    model = starting_from(start, make(kind, n_states, **options)).fit(X)
    peer = peer_of(start, kind, **options).fit(X)
    assert_allclose(model.monitor_.history, peer.monitor_.history, rtol=1e-9)
    kinds.assert_same_parameters(model, peer, rtol=1e-6)
    assert model.score(X) == pytest.approx(peer.score(X), rel=1e-9)
    assert_array_equal(model.predict(X), peer.predict(X))


def test_lambda_phage(data_dir):
    bases = "".join((data_dir / "hmm" / "lambda_phage.fa").read_text().splitlines()[1:])
    assert len(bases) == 48502
    assert_real_fits_agree("categorical", np.array([["ACGT".index(b)] for b in bases]), 2)


@pytest.mark.parametrize("covariance", kinds.COVARIANCES)
def test_sp500(data_dir, covariance):
    X = np.loadtxt(data_dir / "hmm" / "sp500_daily_1990s.csv", skiprows=1, ndmin=2)
    assert_real_fits_agree(f"gaussian-{covariance}", X, 3)


@pytest.mark.parametrize("n_samples", [1, 3, 90])
@pytest.mark.parametrize("covariance", ["spherical", "diag", "tied", "full"])
def test_short_samples_continue_the_stream_that_hmmlearn_draws(covariance, n_samples):
    ours = kinds.fitted(f"gaussian-{covariance}", 5)[0]
    if covariance == "diag":
        ours.covars_ = [[1, 2, 3], [2, 2, 2], [1, 3, 3], [2, 1, 2], [1e-6, 5, 1]]
    theirs = kinds.starting_from(ours, kinds.make(f"gaussian-{covariance}", 5, "hmmlearn"))
    sources = np.random.RandomState(1), np.random.RandomState(1)
    for _ in range(3):  # an odd number of deviates leaves one over
        drawn = [m.sample(n_samples, r)[0] for m, r in zip((ours, theirs), sources, strict=True)]
        assert_allclose(*drawn, atol=1e-9)
