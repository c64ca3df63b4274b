"""One HMM per class, against Bayes' rule on enumerated likelihoods and counts by hand."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference
from online_models import FAMILIES, log_densities, make_model
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV

import cmarkov
from cmarkov import HMMClassifier, hmm


def two_classes(family, count=40):
    """The classes differ in their dynamics."""
    models, random = [make_model(family), make_model(family)], np.random.RandomState(0)
    models[1].transmat_ = np.roll(models[0].transmat_, 1, axis=1)
    which = (np.arange(count) % 4 == 0).astype(int)
    return [models[k].sample(30, random)[0] for k in which], np.array(["stay", "cycle"])[which]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_follows_bayes_rule(family):
    sequences, y = two_classes(family)
    template = make_model(family).set_params(n_iter=15, random_state=0)
    if family != "variational":
        template.set_params(params="st", init_params="st")
    classifier = HMMClassifier(template).fit(sequences, y)
    assert classifier.classes_.tolist() == ["cycle", "stay"]
    assert classifier.score(np.vstack(sequences), y, [30] * 40) > 0.8
    X = sequences[0][:4].astype(float)
    X[2] = np.nan
    joint = [0.25, 0.75] * np.exp(
        [
            reference.enumerate_paths(
                each.startprob_, each.transmat_, log_densities(each, X)
            ).log_prob
            for each in classifier.models_
        ]
    )
    np.testing.assert_allclose(classifier.predict_proba([X])[0], joint / joint.sum(), 1e-9)
    np.testing.assert_allclose(np.exp(classifier.predict_log_proba([X])[0]), joint / joint.sum())


def test_a_symbol_that_one_class_never_showed():
    X, y = [[0, 0, 1], [2, 2, 1]], [7, 9]
    classifier = HMMClassifier(hmm.CategoricalHMM(1), priors={9: 0.2, 7: 0.8}).fit(X, y)
    joint = np.array([0.8 * 2.5 * 2.5 * 0.5, 0.2 * 0.5 * 0.5 * 2.5])
    np.testing.assert_allclose(classifier.predict_proba([[0, 0, 2]])[0], joint / joint.sum())
    np.testing.assert_allclose(classifier.predict_proba([[], [1]]), [[0.8, 0.2]] * 2)
    classifier.set_params(smoothing=0, priors="uniform").fit(np.array(X), y)
    with pytest.raises(ValueError, match="sequence 1 is impossible"):
        classifier.predict([[0], [0, 2]])


def test_scikit_learn_can_search_it():
    sequences, y = two_classes("diag", 24)
    classifier = HMMClassifier(hmm.GaussianHMM(n_iter=10, random_state=0))
    assert is_classifier(clone(classifier))
    search = GridSearchCV(classifier, {"estimator__n_components": [1, 3]}, cv=2).fit(sequences, y)
    assert search.best_params_ == {"estimator__n_components": 3} and search.best_score_ > 0.9


def test_columns_of_data_frames_are_checked():
    sequences, y = two_classes("diag", 8)
    frames = [pd.DataFrame(each, columns=["a", "b"]) for each in sequences]
    classifier = HMMClassifier(hmm.GaussianHMM(n_iter=2)).fit(frames, y)
    assert (classifier.predict(frames) == classifier.predict(np.array(sequences))).all()
    for X in ([frames[0][["b", "a"]]], [frames[0], frames[1][["b", "a"]]]):
        with pytest.raises(ValueError, match="columns"):
            classifier.predict(X)


def test_saving(tmp_path):
    sequences, y = two_classes("poisson", 8)
    classifier = HMMClassifier(hmm.PoissonHMM(2, n_iter=3)).fit(sequences, y)
    cmarkov.save(classifier, tmp_path / "classifier")
    for twin in (cmarkov.load(tmp_path / "classifier"), pickle.loads(pickle.dumps(classifier))):
        assert (twin.predict_proba(sequences) == classifier.predict_proba(sequences)).all()
    saved = cmarkov.load(Path(__file__).parents[1] / "fixtures" / "HMMClassifier.cmarkov")
    assert saved.predict([[2], [0]]).tolist() == ["high", "low"]
    np.testing.assert_allclose(saved.predict_proba([[2]]), [[5 / 6, 1 / 6]])


@pytest.mark.parametrize(
    ("arguments", "X", "y", "cause"),
    [
        ({}, [[0], [1]], [0], "one label for each of the 2"),
        ({}, [[0], [1]], [0, np.nan], r"y\[1\] is nan"),
        ({}, [0, 1], [0, 1], "pass lengths"),
        ({}, [[0], []], ["a", "b"], "class 'b'"),
        ({"priors": [1]}, [[0], [1]], [0, 1], "priors must be"),
        ({"priors": [1, 1]}, [[0], [1]], [0, 1], "must sum to 1"),
        ({"smoothing": -1}, [[0], [1]], [0, 1], "smoothing"),
    ],
)
def test_bad_input_leaves_it_unfitted(arguments, X, y, cause):
    classifier = HMMClassifier(hmm.CategoricalHMM(), **arguments)
    with pytest.raises(ValueError, match=cause):
        classifier.fit(X, y)
    with pytest.raises(ValueError, match="not fitted"):
        classifier.predict(X)
