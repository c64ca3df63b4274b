import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from training_models import FAMILIES, assert_same, draw, estimator

from cmarkov import Vocabulary, hmm

each_family = pytest.mark.parametrize("family", FAMILIES)


def weather(form=np.array):
    model = hmm.CategoricalHMM(3, init_params="")
    model.state_names_, model.vocabulary_ = ["sun", "fog", "rain"], Vocabulary("abc")
    model.startprob_ = [0.5, 0.3, 0.2]
    model.transmat_ = form([[0.6, 0.3, 0.1], [0.5, 0.5, 0], [0, 0, 1]])
    model.emissionprob_ = [[0.2, 0.2, 0.6], [0.1, 0.8, 0.1], [0.7, 0.2, 0.1]]
    return model


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_matrix])
def test_the_rest_of_the_row_keeps_its_proportions(form):
    model = weather(form)
    given = model.transmat_
    model.set_transition("sun", "sun", 0.2).set_transition(1, 2, 0.5).set_transition(2, 0, 0.25)
    expected = [[0.2, 0.6, 0.2], [0.25, 0.25, 0.5], [0.25, 0, 0.75]]
    assert_allclose(sparse.csr_array(model.transmat_).toarray(), expected)
    assert sparse.csr_array(given)[0, 0] == 0.6
    assert_allclose(model.set_start("sun", 0).startprob_, [0, 0.6, 0.4])
    assert_allclose(model.set_emission("fog", "b", 0.5).emissionprob_[1], [0.25, 0.5, 0.25])


@each_family
def test_every_family_takes_knowledge(family):
    X, states, lengths = draw(family)
    model = estimator(family).fit_labeled(X, states, lengths)
    model.set_emission(2, 1, 0.25).set_transition(0, 1, 0.5).set_start(1, 0.125)
    name = next(n for n in ("emissionprob_", "weights_", "lambdas_", "means_") if hasattr(model, n))
    assert_allclose([getattr(model, name)[2, 1], model.transmat_[0, 1]], [0.25, 0.5])
    assert_allclose(model.startprob_[1], 0.125)
    assert np.isfinite(model.score(X, lengths))
    if family.startswith("variational"):
        assert_allclose(model.transmat_posterior_.sum(), 580 + 4.5 + 3)


def test_a_zero_stays_through_later_training():
    X, states, lengths = draw("categorical")
    model = estimator("categorical").fit_labeled(X, states, lengths)
    model.set_emission(0, 3, 0).set_transition(0, 2, 0).set_params(init_params="")
    model.fit(X, lengths).partial_fit(X, lengths)
    assert model.emissionprob_[0, 3] == model.transmat_[0, 2] == 0
    plain = estimator("categorical").fit(X, lengths).set_transition(0, 2, 0)
    assert_array_equal(np.argwhere(plain.fit_labeled([0, 1], [0, 1]).transmat_ == 0), [[0, 2]])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.set_transition(2, 2, 0.5), "every other entry"),
        (lambda model: model.set_transition(0, 3, 0.5), "state must be an integer from 0 to 2"),
        (lambda model: model.set_transition(0, -1, 0.5), "state must be"),
        (lambda model: model.set_transition("snow", 0, 0.5), "unknown state 'snow'"),
        (lambda model: model.set_emission(0, "z", 0.5), "unknown symbol 'z'"),
        (lambda model: model.set_emission(0, 0, 1.5), "from 0 to 1"),
        (lambda model: model.set_start(0, np.nan), "from 0 to 1"),
        (lambda model: model.sort_states("size"), "by must be"),
        (lambda model: model.sort_states([1, 2]), "shape"),
        (lambda model: model.set_params(startprob_prior=[1, 2, 3]).sort_states(), "differs"),
    ],
)
def test_a_bad_edit_changes_nothing(edit, message):
    model = weather()
    with pytest.raises(ValueError, match=message):
        edit(model)
    assert_same(model, weather(), 0, 0)


@each_family
@pytest.mark.parametrize("by", ["mean", "variance", "frequency"])
def test_the_order_does_not_depend_on_the_numbering(family, by):
    X, states, lengths = draw(family)
    model = estimator(family, tol=1e-9).fit_labeled(X, states, lengths)
    model.endprob_ = [1, 0.5, 0.25]
    shuffled = copy.deepcopy(model)
    score, posteriors = model.score_samples(X, lengths)
    assert shuffled.sort_states([2, 0, 1]).tolist() == [1, 2, 0]
    order = model.sort_states(by)
    assert_allclose(model.score(X, lengths), score)
    assert_allclose(model.predict_proba(X, lengths), posteriors[:, order], atol=1e-12)
    shuffled.sort_states(by)
    assert_same(shuffled, model, 0, 0)
    for each in (model, shuffled):
        each.set_params(init_params="", n_iter=1)
    unsorted = copy.deepcopy(model)
    unsorted.sort_states(order)
    unsorted.fit(X, lengths).sort_states(np.argsort(order))
    assert_same(unsorted, model.fit(X, lengths), 1e-7, 1e-9)


def test_the_keys():
    model = weather(sparse.csr_array)
    assert model.sort_states().tolist() == [2, 1, 0]
    assert model.state_names_.labels == ["rain", "fog", "sun"]
    assert_allclose(model.transmat_.toarray(), [[1, 0, 0], [0, 0.5, 0.5], [0.1, 0.3, 0.6]])
    model = hmm.GMMHMM(2, n_mix=2)
    model.startprob_, model.transmat_ = [0.5, 0.5], [[0.5, 0.5], [0.1, 0.9]]
    model.weights_, model.covars_ = [[0.5, 0.5]] * 2, [[[1], [1]], [[9], [9]]]
    model.means_ = [[[-5], [5]], [[1], [1]]]
    for by, order in (("mean", [0, 1]), ("variance", [1, 0]), ("frequency", [1, 0])):
        assert copy.deepcopy(model).sort_states(by).tolist() == order
