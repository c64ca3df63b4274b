import copy
from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import enumerate_paths
from scipy import sparse, stats
from training_models import FAMILIES, KINDS, assert_same, draw, estimator, parameters

import cmarkov
from cmarkov import base, hmm

each_family = pytest.mark.parametrize("family", FAMILIES)


def normalized(counts):
    return counts / counts.sum(axis=-1, keepdims=True)


def chain_counts(states, lengths):
    starts, moves = np.zeros(3), np.zeros((3, 3))
    for path in np.split(states, np.cumsum(lengths)[:-1]):
        starts[path[0]] += 1
        for pair in pairwise(path):
            moves[pair] += 1
    return starts, moves


def symbol_counts(X, states):
    return np.array([np.bincount(X[states == state, 0], minlength=4) for state in range(3)])


@each_family
def test_the_chain_is_the_smoothed_counts(family):
    X, states, lengths = draw(family)
    model = estimator(family)
    arguments = model.get_params()
    model.fit_labeled(X, states, lengths)
    starts, moves = chain_counts(states, lengths)
    extra = 0.5 + family.startswith("variational") / 3
    assert_allclose(model.startprob_, normalized(starts + extra))
    assert_allclose(model.transmat_, normalized(moves + extra))
    assert model.converged_ and model.smoothing_ == 0.5
    assert all(value is arguments[name] for name, value in model.get_params().items())
    assert (model.predict(X, lengths) == states).mean() > 0.8


def test_tables_and_rates():
    X, states, lengths = draw("categorical")
    model = estimator("categorical").fit_labeled(X, states, lengths, 2)
    assert_allclose(model.emissionprob_, normalized(symbol_counts(X, states) + 2))
    model = estimator("variational-categorical").fit_labeled(X, states, lengths, 0)
    assert_allclose(model.emissionprob_posterior_, symbol_counts(X, states) + 1 / 4)
    X, states, lengths = draw("multinomial")
    sums = np.array([X[states == state].sum(axis=0) for state in range(3)])
    model = estimator("multinomial").fit_labeled(X, states, lengths)
    assert_allclose(model.emissionprob_, normalized(sums + 0.5))
    model = hmm.PoissonHMM(2).fit_labeled([0, 0, 3, 6], [0, 0, 1, 1])
    assert_allclose(model.lambdas_, [[0.5 / 4], [4.5]])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_gaussians_are_the_moments_of_each_state(kind, offset):
    X, states, lengths = draw(kind)
    model = estimator(kind, covars_prior=0).fit_labeled(X + offset, states, lengths)
    groups = [X[states == state] for state in range(3)]
    covars = np.array([np.cov(rows.T, bias=True) for rows in groups])
    expected = {
        "full": covars,
        "diag": covars * np.eye(2),
        "spherical": covars.trace(axis1=1, axis2=2)[:, None, None] / 2 * np.eye(2),
        "tied": [np.average(covars, axis=0, weights=np.bincount(states))] * 3,
    }
    assert_allclose(model.means_ - offset, [rows.mean(axis=0) for rows in groups], atol=1e-6)
    assert_allclose(model.covars_, expected[kind], atol=1e-6)


def test_the_variational_gaussian_is_the_conjugate_update():
    X, states, lengths = draw("full")
    model = estimator("variational-full").fit_labeled(X, states, lengths)
    for state in range(3):
        rows = X[states == state]
        n, gap = len(rows), rows.mean(axis=0) - X.mean(axis=0)
        scale = 1e-3 * np.eye(2) + n * np.cov(rows.T, bias=True) + n / (n + 1) * np.outer(gap, gap)
        assert_allclose(model.means_[state], X.mean(axis=0) + gap * n / (n + 1))
        assert_allclose(model.scale_posterior_[state], scale)
        assert model.dof_posterior_[state] == n + 2


def test_each_mixture_is_that_of_scikit_learn():
    from sklearn.mixture import GaussianMixture

    X, states, lengths = draw("mixture")
    model = estimator("mixture", tol=1e-8).fit_labeled(X, states, lengths)
    for state in range(3):
        peer = GaussianMixture(2, covariance_type="diag", tol=1e-10, reg_covar=0, random_state=0)
        peer.fit(X[states == state])
        ours, theirs = model.means_[state, :, 1].argsort(), peer.means_[:, 1].argsort()
        assert_allclose(model.means_[state, ours], peer.means_[theirs], atol=1e-5)
        assert_allclose(model.covars_[state, ours], peer.covariances_[theirs], atol=1e-5)


def test_missing_features_are_marginalised():
    X, states, lengths = draw("diag")
    X[::3, 0] = X[::5, 1] = np.nan
    model = estimator("diag", covars_prior=0).fit_labeled(X, states, lengths)
    for state in range(3):
        assert_allclose(model.means_[state], np.nanmean(X[states == state], axis=0))
        assert_allclose(model.covars_[state].diagonal(), np.nanvar(X[states == state], axis=0))
    symbols = hmm.CategoricalHMM(1).fit_labeled([0, np.nan, 1, 1], [0, 0, 0, 0], smoothing=0)
    assert_allclose(symbols.emissionprob_, [[1 / 3, 2 / 3]])


def test_one_partly_labelled_step_matches_path_enumeration():
    X, labels = np.array([0, 1, 1, 2, 0, 2]), np.array([-1, 1, -1, -1, 0, -1])
    start, moves = np.array([0.6, 0.4]), np.array([[0.7, 0.3], [0.2, 0.8]])
    table = np.array([[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]])
    model = hmm.CategoricalHMM(2, n_iter=1, init_params="")
    model.startprob_, model.transmat_, model.emissionprob_ = start, moves, table
    model.fit_labeled(X, labels)
    agree = (labels[:, None] < 0) | (labels[:, None] == [0, 1])
    paths = enumerate_paths(start, moves, np.where(agree, np.log(table.T[X]), -np.inf))
    assert_allclose(model.startprob_, normalized(paths.posteriors[0] + 0.5))
    assert_allclose(model.transmat_, normalized(paths.pairs.sum(axis=0) + 0.5))
    assert_allclose(model.emissionprob_, normalized(paths.posteriors.T @ np.eye(3)[X] + 0.5))
    log_prior = 0.5 * sum(np.log(values).sum() for values in (start, moves, table))
    assert_allclose(model.monitor_.history[0], paths.log_prob + log_prior)


@each_family
@pytest.mark.parametrize("hidden", [None, 0])
def test_a_few_labels_name_the_states(family, hidden):
    X, states, lengths = draw(family)
    labels = np.where((np.arange(len(X)) % 20 == 0) & (states != hidden), states, -1)
    model = estimator(family, n_init=2).fit_labeled(X, labels, lengths)
    assert (model.predict(X, lengths) == states).mean() > 0.8
    assert (np.diff(model.monitor_.history) > -1e-4).all()


@each_family
def test_weights_repeat_sequences(family):
    X, states, lengths = draw(family, 6)
    weights = np.array([2, 0, 1, 3, 1, 1])
    rows = np.arange(len(X)).reshape(6, -1).repeat(weights, axis=0).ravel()
    arguments = {"means_prior": 0} if family[-4:] in ("full", "tied") else {}
    weighted = estimator(family, tol=1e-9, **arguments)
    repeated = copy.deepcopy(weighted).fit_labeled(X[rows], states[rows], [30] * 8)
    weighted.fit_labeled(X, states, lengths, sample_weight=weights)
    assert_allclose(weighted.score(X, lengths), repeated.score(X, lengths), rtol=1e-8)
    assert_allclose(weighted.transmat_, repeated.transmat_)


def left_to_right(form=np.array, **arguments):
    model = hmm.CategoricalHMM(3, n_features=4, random_state=0, **arguments)
    model.startprob_, model.endprob_ = [0.5, 0.5, 0], [0, 1, 1]
    model.transmat_ = form([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1.0]])
    return model


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
@pytest.mark.parametrize("init_params", ["ste", ""])
def test_what_is_forbidden_stays_so(form, init_params, caplog):
    model = left_to_right(form, init_params=init_params)
    for labels in ([0, 0, 1, 2], [0, -1, -1, 2], [0, 0, 1, 2]):
        model.fit_labeled([0, 1, 1, 2], labels)
        moves = sparse.csr_array(model.transmat_).toarray()
        assert_array_equal(moves > 0, [[1, 1, 0], [0, 1, 1], [0, 0, 1]])
        assert sparse.issparse(model.transmat_) == (form is not np.array)
    assert_allclose(moves, [[0.5, 0.5, 0], [0, 0.25, 0.75], [0, 0, 1]])
    assert_allclose(model.startprob_, [0.75, 0.25, 0])
    assert model.score([0]) == pytest.approx(np.log(0.25 * model.emissionprob_[1, 0]))
    assert "overwritten" not in caplog.text


@pytest.mark.parametrize("labelled", [False, True])
def test_zeros_assigned_after_a_fit_are_forbidden(labelled):
    X, model = [0, 0, 1, 1, 2, 2], hmm.CategoricalHMM(3, random_state=0)
    model.fit_labeled(X, X, smoothing=0) if labelled else model.fit(X)
    mask = np.array([[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]])
    model.transmat_ = mask
    with pytest.raises(ValueError, match="-1"):
        model.fit([0, -1])
    assert_array_equal(model.fit_labeled(X, X).transmat_ > 0, mask > 0)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_a_refit_tells_forbidden_from_unseen(form):
    model = left_to_right(form).fit_labeled([0, 1, 2], [0, 1, 2], smoothing=0)
    assert model.transmat_[0, 0] <= (0 if form is np.array else 1e-300)
    model.fit_labeled([0, 1, 2], [0, 1, 2])
    assert model.transmat_[0, 0] == 0.25 and model.transmat_[0, 2] == 0


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([2, 2, 2], "sequence 1 .* step 0: its labels start in 2"),
        ([0, 0, 2], "sequence 1 .* step 2: its labels go from 0 to 2"),
        ([0, -1, 0], "sequence 1 .* step 2: its labels end in 0"),
        ([-1, 2, -1], None),
        ([0, 3, 1], r"states\[3\] is 3"),
        ([0, -2, 1], r"states\[3\] is -2"),
        ([0, 0.5, 1], r"states\[3\] is 0.5"),
        ([0, 1], "4 entries, but X has 5"),
    ],
)
def test_bad_labels_are_named_and_change_nothing(form, labels, message):
    model = left_to_right(form)
    before = dict(vars(model))
    if message is None:
        assert model.fit_labeled([0, 1, 1, 2, 3], [0, 1, *labels], [2, 3]).converged_
        return
    with pytest.raises(ValueError, match=message):
        model.fit_labeled([0, 1, 1, 2, 3], [0, 1, *labels], [2, 3])
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_variational_model_refuses_zeros():
    model = estimator("variational-categorical", 2)
    model.transmat_ = np.eye(2)
    with pytest.raises(ValueError, match="cannot forbid"):
        model.fit_labeled([0, 1], [0, 0])


def test_smoothing_survives_saving_and_later_em(tmp_path):
    from hmmlearn.hmm import CategoricalHMM

    X, states, lengths = draw("categorical")
    model = estimator("categorical", n_features=6, n_iter=5, tol=-np.inf)
    cmarkov.save(model.fit_labeled(X, states, lengths), tmp_path / "model")
    priors = {f"{name}_prior": 1.5 for name in ("startprob", "transmat", "emissionprob")}
    peer = CategoricalHMM(3, n_features=6, n_iter=5, tol=-np.inf, init_params="", **priors)
    vars(peer).update(parameters(model))
    continued = cmarkov.load(tmp_path / "model").set_params(init_params="").fit(X, lengths)
    assert_same(continued, peer.fit(X, lengths))
    assert continued.transmat_prior == 1 and continued.emissionprob_[:, 5].all()
    fresh = estimator("categorical", n_features=6, n_iter=5, tol=-np.inf)
    assert_same(model.fit(X, lengths), fresh.fit(X, lengths), 0, 0)


def test_validation_data_choose_the_smoothing():
    X, states, lengths = draw("categorical", 2, 10)
    validation = other, path, sizes = draw("categorical", seed=1)
    starts, moves = chain_counts(states, lengths)
    seen = *chain_counts(path, sizes), symbol_counts(other, path)
    expected = {
        amount: sum(
            (held * np.log(normalized(counts + amount))).sum()
            for held, counts in zip(seen, (starts, moves, symbol_counts(X, states)), strict=True)
        )
        for amount in (0.001, 0.5, 50)
    }
    model = estimator("categorical", n_features=4)
    model.fit_labeled(X, states, lengths, list(expected), validation=validation)
    assert model.smoothing_scores_ == pytest.approx(expected)
    assert model.smoothing_ == 0.5
    assert_allclose(model.transmat_, normalized(moves + 0.5))
    model.fit_labeled(X, states, lengths, "auto", validation=(other, None, sizes))
    assert 0.001 < model.smoothing_ < 10


@pytest.mark.parametrize("amount", [-1, np.nan, np.inf, "much", None, [0.5], "auto"])
def test_bad_smoothing(amount):
    with pytest.raises(ValueError, match="smoothing"):
        hmm.CategoricalHMM(2).fit_labeled([0, 1], [0, 1], smoothing=amount)


@pytest.mark.parametrize("form", [list, pd.Series, lambda names: pd.DataFrame({"tag": names})])
def test_states_by_name(form):
    X = [0, 1, 1, 0, 1]
    named = estimator("categorical", 2).fit_labeled(X, form(["wet", "dry", None, "wet", "dry"]))
    assert named.state_names_.labels == ["dry", "wet"]
    assert_same(named, estimator("categorical", 2).fit_labeled(X, form([1, 0, np.nan, 1, 0])))
    with pytest.raises(ValueError, match="unknown state 'damp'"):
        named.fit_labeled([0], ["damp"])
    with pytest.raises(ValueError, match=r"2 names .* n_components is 3"):
        hmm.CategoricalHMM(3).fit_labeled([0, 1], ["wet", "dry"])


@each_family
def test_a_state_with_no_rows_leaves_a_usable_model(family):
    X, states, lengths = draw(family, 4)
    model = estimator(family, 4, random_state=1).fit_labeled(X, states, lengths, smoothing=0)
    assert np.isfinite(model.score(X, lengths))
    assert_allclose(model.transmat_[3], 0.25)


@pytest.mark.parametrize("family", ["categorical", "variational-categorical"])
def test_names_last_until_a_fit_starts_afresh(family):
    model = estimator(family, 2)
    for _ in range(2):
        model.fit_labeled([0, 1, 1], np.array(["a", "b", -1]))
        assert model.state_names_.labels == ["a", "b"]
    assert not hasattr(model.fit([0, 1, 1, 0]), "state_names_")


def test_a_negative_probability_is_not_taken_as_forbidden():
    model = hmm.CategoricalHMM(2)
    model.transmat_ = [[1.5, -0.5], [0.5, 0.5]]
    with pytest.raises(ValueError, match=r"transmat_\[0, 1\] is -0.5"):
        model.fit_labeled([0, 1], [0, 0])


@pytest.mark.parametrize("states", [[0, 1, 1], ["a", "b", "b"]])
@pytest.mark.parametrize(
    ("name", "message"),
    [("params", "params must be a string"), ("transmat_prior", "transmat_prior is -1")],
)
def test_a_bad_argument_is_named_in_a_refit(states, name, message):
    model = hmm.CategoricalHMM(2).fit_labeled([0, 1, 1], states).set_params(**{name: -1})
    with pytest.raises(ValueError, match=message):
        model.fit_labeled([0, 1, 1], states)


def test_an_interrupted_fit_keeps_the_history(monkeypatch):
    X, states, lengths = draw("categorical")
    model = hmm.CategoricalHMM(3, random_state=0).fit(X, lengths)
    history = list(model.monitor_.history)
    monkeypatch.setattr(base.smoothing, "note_unseen", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        model.fit_labeled(X, states, lengths)
    assert list(model.monitor_.history) == history != []


@pytest.mark.parametrize("amount", [0, 0.5])
@pytest.mark.parametrize("prior", [1, 2])
@pytest.mark.parametrize("cls", [hmm.CategoricalHMM, hmm.GaussianHMM])
def test_a_fit_without_a_start_ends_as_a_subclass_does(cls, prior, amount):
    X, states, lengths = draw("categorical")
    plain, general = (
        each(3, transmat_prior=prior).fit_labeled(X, states, lengths, amount)
        for each in (cls, type("Subclass", (cls,), {}))
    )
    assert vars(plain).keys() == vars(general).keys()
    assert_same(plain, general)
    assert_allclose(plain.evidence_, general.evidence_)


def test_params_are_respected():
    model = left_to_right(init_params="e", params="se").fit_labeled([0, 1, 2], [0, 1, 2])
    assert_array_equal(model.transmat_, left_to_right().transmat_)


def test_custom_emissions():
    class Waits(base.BaseHMM):
        def _init(self, X, lengths=None):
            super()._init(X, lengths)
            self.scales_ = np.ones(self.n_components)

        def _compute_log_likelihood(self, X):
            return stats.expon.logpdf(X, scale=self.scales_)

        def _initialize_sufficient_statistics(self):
            return {**super()._initialize_sufficient_statistics(), "sums": np.zeros((2, 2))}

        def _accumulate_sufficient_statistics(self, sums, X, lattice, posteriors, *lattices):
            super()._accumulate_sufficient_statistics(sums, X, lattice, posteriors, *lattices)
            sums["sums"] += [posteriors.sum(axis=0), X[:, 0] @ posteriors]

        def _do_mstep(self, sums):
            super()._do_mstep(sums)
            self.scales_ = sums["sums"][1] / sums["sums"][0]

    model = Waits(2).fit_labeled([1.0, 3.0, 10.0, 20.0], [0, 0, 1, 1])
    assert_allclose(model.scales_, [2, 15])
    assert_allclose(model.transmat_, [[0.5, 0.5], [0.25, 0.75]])


@pytest.mark.parametrize("width", [1, 7, 8, 19])
def test_weighted_covariances_of_any_width(isa, width):
    rng = np.random.default_rng(width)
    X, states, weights = rng.normal(1e6, 1, (300, width)), rng.integers(3, size=300), [0.5, 2, 1]
    model = hmm.GaussianHMM(3, "full", covars_prior=0, min_covar=0)
    model.fit_labeled(X, states, [100] * 3, sample_weight=weights)
    for state, found in enumerate(model.covars_):
        shares = np.repeat(weights, 100)[states == state]
        assert_allclose(found, np.cov(X[states == state].T, aweights=shares, bias=True), atol=1e-9)
