"""A fit leaves a usable model however little the data say, and never lowers its objective."""

import copy

import hmm_kinds as kinds
import numpy as np
import pytest
from hmm_kinds import assert_usable, each_class, each_em_kind, each_kind, make, starting_from
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov import hmm
from cmarkov.emissions.covariances import Floor

LEFT_TO_RIGHT = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])


def left_to_right(kind, **options):
    start, X = kinds.fitted(kind, 3)
    start.startprob_, start.transmat_ = np.array([1.0, 0, 0]), LEFT_TO_RIGHT.copy()
    return start, starting_from(start, make(kind, 3, n_iter=5, **options)), X


@each_em_kind
def test_a_parameter_without_evidence_keeps_its_value(kind):
    # In sequences of two rows, state 1 is seen only at the last step and state 2 never.
    start, model, X = left_to_right(kind)
    assert_usable(model.fit(X, [2] * 60), X)
    assert_array_equal(model.transmat_[1:], LEFT_TO_RIGHT[1:])
    for name, value in kinds.parameters(start).items():
        shared = kind == "gaussian-tied" and name == "_covars_"
        if not shared and name != "startprob_":
            assert_allclose(getattr(model, name)[2], value[2], rtol=1e-12, err_msg=name)


@each_kind
def test_sequences_of_one_row(kind):
    start, X = kinds.fitted(kind)
    model = starting_from(start, make(kind, n_iter=5)).fit(X, [1] * len(X))
    assert_usable(model, X)
    assert_array_equal(model.transmat_, 0.5 if "variational" in kind else start.transmat_)


@each_kind
@pytest.mark.parametrize("concentration", [0.01, 0.5])
def test_priors_below_one(kind, concentration):
    names = {"startprob_prior", "transmat_prior", "emissionprob_prior", "weights_prior"}
    priors = dict.fromkeys(names & make(kind).get_params().keys(), concentration)
    X = kinds.data(kind, 14)
    assert_usable(make(kind, 4, n_iter=20, **priors).fit(X, [7, 7]), X, [7, 7])


@each_kind
def test_degenerate_data(kind):
    X = kinds.data(kind)
    cases = [X[:1], X[:3], X[:1].repeat(30, axis=0), np.tile(X[:2], (20, 1))]
    if kind in kinds.NORMAL_KINDS:
        cases += [X * [1, 0, 1], X[:, [0, 0, 1]], np.vstack([X, [[1e8] * 3]]), 0 * X]
    if kind == "poisson":
        cases += [0 * X, X * 10**12]
    for rows in cases:
        assert_usable(make(kind, 4, n_iter=8).fit(rows), rows)


@pytest.mark.parametrize("kind", ["categorical", "variational_categorical"])
def test_the_largest_uint8_symbol(kind):
    X = np.array([0, 255, 3, 255], np.uint8)
    model = make(kind).fit(X)
    assert model.emissionprob_.shape == (2, 256)
    assert_usable(model, X)


@pytest.mark.parametrize("kind", ["categorical", "variational_categorical"])
def test_a_preset_table_keeps_symbols_that_the_data_lack(kind):
    start, X = kinds.fitted(kind)
    model = make(kind, init_params="st")
    vars(model).update({k: v for k, v in kinds.parameters(start).items() if "emission" in k})
    assert model.fit(X % 3).emissionprob_.shape == (2, 4)
    assert model.get_params()["n_features"] is None


@each_class
@pytest.mark.parametrize("n_init", [1, 3])
def test_fitting_again_gives_the_same_model_and_changes_no_argument(kind, n_init):
    model, X = make(kind, n_iter=4, n_init=n_init), kinds.data(kind)
    arguments = model.get_params()
    first = copy.deepcopy(model.fit(X))
    kinds.assert_same_parameters(model.fit(X), first)
    assert all(value is arguments[name] for name, value in model.get_params().items())


@kinds.each_normal_kind
def test_covariances_can_be_assigned_as_they_are_read(kind):
    model, X = kinds.fitted(kind)
    score = model.score(X)
    model.covars_ = model.covars_
    assert model.score(X) == score


@each_class
@pytest.mark.parametrize("n_init", [1, 2])
def test_a_generator_as_random_state(kind, n_init):
    first, second = (
        kinds.fitted(kind, random_state=np.random.default_rng(5), n_init=n_init)[0] for _ in "ab"
    )
    kinds.assert_same_parameters(first, second)
    assert_array_equal(first.sample(20)[0], second.sample(20)[0])
    assert not np.array_equal(first.sample(20)[0], first.sample(20)[0])


@each_class
def test_restarts_keep_the_best_at_any_thread_count(kind):
    X = kinds.data(kind, 6000, n_states=4)
    plain = make(kind, 4, n_iter=3).fit(X)
    one, two = (make(kind, 4, n_iter=3, n_init=4, n_jobs=n_jobs).fit(X) for n_jobs in (1, 2))
    kinds.assert_same_parameters(one, two)
    assert one.monitor_.history == two.monitor_.history
    after = [
        starting_from(each, make(kind, 4, n_iter=1)).fit(X).monitor_.history[0]
        for each in (plain, one)
    ]
    assert after[1] >= after[0]


def test_restarts_escape_a_poor_start():
    X = kinds.data("categorical", 600, n_states=6, width=8)
    gains = [
        make("categorical", 6, n_init=8, random_state=seed, n_iter=20).fit(X).score(X)
        - make("categorical", 6, random_state=seed, n_iter=20).fit(X).score(X)
        for seed in range(3)
    ]
    assert min(gains) >= 0
    assert max(gains) > 1


@each_kind
@settings(max_examples=6)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(8, 90), st.booleans(), st.booleans())
def test_em_never_lowers_its_objective(kind, seed, n_states, n_rows, gaps, priors):
    X, options = kinds.data(kind, n_rows, 3, seed), {}
    if kind.startswith("gaussian"):  # the history leaves out the default covars_prior
        options["covars_prior"] = 0.0
    if priors:
        chosen = {
            "startprob_prior": 2.0,
            "transmat_prior": 3.0,
            "emissionprob_prior": 1.5,
            "weights_prior": 2.0,
            "lambdas_prior": 2.0,
            "lambdas_weight": 0.5,
            "means_weight": 0.5,
            "covars_prior": 1.0,
            "covars_weight": 6.0,
        }
        options = {name: chosen[name] for name in chosen.keys() & make(kind).get_params().keys()}
    model = make(kind, n_states, n_iter=12, tol=-np.inf, random_state=seed, **options)
    model.fit(kinds.with_gaps(X, 0.15, seed) if gaps else X, [3, n_rows - 3])
    history = np.array(model.monitor_.history)
    assert np.diff(history).min() > -1e-9 * np.abs(history).max()


@pytest.mark.parametrize(
    "matrix",
    [[[-5, 0], [0, 3]], [[1, 9], [9, 1]], [[0, 1e9], [1e9, 0]], [[1e30, 1e30], [1e30, 1e30]]],
)
def test_a_floor_makes_any_symmetric_matrix_a_covariance(matrix):
    (raised,) = Floor(np.eye(2)).apply(np.array([matrix], float))
    assert np.array_equal(raised, raised.T)
    assert np.linalg.eigvalsh(raised).min() > 1 - 1e-6


@pytest.mark.parametrize("seed", range(8))
def test_em_climbs_when_a_prior_dwarfs_some_columns_and_others_are_at_the_floor(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 7)) @ rng.normal(size=(7, 7)) * 10.0 ** rng.uniform(-25, 25, 7)
    options = {"covars_prior": 0.01 * np.eye(7), "n_iter": 12, "tol": -np.inf, "random_state": 0}
    history = hmm.GaussianHMM(3, "full", **options).fit(X).monitor_.history
    assert np.diff(history).min() > -1e-5


@pytest.mark.parametrize("covariance", kinds.COVARIANCES)
def test_em_never_lowers_likelihood_plus_the_default_regularisation(covariance):
    X = kinds.data("gaussian", 40)
    model = hmm.GaussianHMM(3, covariance, n_iter=1, random_state=0).fit(X)
    model.init_params, objectives = "", []
    for _ in range(20):
        precisions = np.linalg.inv(model.fit(X).covars_)
        penalty = 0.005 * (precisions[0] if covariance == "tied" else precisions).sum()
        objectives.append(model.score(X) - penalty)
    assert np.diff(objectives).min() > -1e-9
