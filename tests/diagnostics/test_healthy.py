"""Healthy models get no advice."""

import numpy as np
import pytest
import scipy.sparse as sp
from diagnostic_models import FAMILIES, draw, gaussian, left_to_right, make, ring, sticky

from cmarkov import base, diagnose_hmm, hmm, vhmm

# Transitions, the first state if it is fixed, and the length and number of the sequences.
SHAPES = {
    "plain": (sticky(3), None, 2000, 1),
    "tiny": (sticky(3), None, 12, 1),
    "small": (sticky(2), None, 80, 1),
    "very sticky": (sticky(4, 0.999), None, 1500, 1),
    "quick": (sticky(3, 0.1), None, 1000, 1),
    "a rare state": (np.array([[0.99, 0.01], [0.15, 0.85]]), None, 5000, 1),
    "left to right": (left_to_right(4), 0, 30, 40),
    "left to right, once": (left_to_right(4), 0, 3000, 1),
    "left to right, unfinished": (sp.csr_array(left_to_right(30, 0.5)), 0, 15, 40),
    "sparse": (sp.csr_array(ring(12)), None, 3000, 1),
    "cycle": (np.roll(np.eye(3), 1, axis=1), None, 600, 1),
    "short sequences": (sticky(3), None, 3, 150),
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_true_model(family, shape):
    transmat, start, length, n_sequences = SHAPES[shape]
    model = make(family, transmat, start=start)
    for seed in range(4):
        X, lengths = draw(model, length, n_sequences, seed)
        if seed % 2:
            X = np.where(np.random.default_rng(seed).random(X.shape) < 0.1, np.nan, X)
        assert diagnose_hmm(model, X, lengths).advice == [], seed


@pytest.mark.parametrize("family", FAMILIES)
def test_a_very_large_sample(family):
    model = make(family, sticky(3, 0.98))
    assert diagnose_hmm(model, *draw(model, 500_000)).advice == []


@pytest.mark.parametrize(
    ("family", "estimator", "options"),
    [
        ("categorical", hmm.CategoricalHMM, {}),
        ("categorical", vhmm.VariationalCategoricalHMM, {}),
        ("multinomial", hmm.MultinomialHMM, {}),
        ("poisson", hmm.PoissonHMM, {}),
        ("diag", hmm.GaussianHMM, {}),
        ("diag", hmm.GaussianHMM, {"covariance_type": "spherical"}),
        ("full", hmm.GaussianHMM, {"covariance_type": "tied"}),
        ("full", vhmm.VariationalGaussianHMM, {}),
        ("mixture", hmm.GMMHMM, {"n_mix": 2}),
    ],
)
@pytest.mark.parametrize("length", [300, 4000])
def test_a_fitted_model(family, estimator, options, length):
    for seed in range(2):
        X, _ = draw(make(family, sticky(3)), length, seed=seed)
        model = estimator(3, n_iter=500, tol=1e-3, n_init=3, random_state=seed, **options).fit(X)
        assert diagnose_hmm(model, X).advice == [], seed


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1e9, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    model = gaussian(sticky(2), offset + scale * np.array([0, 4]), scale**2)
    assert diagnose_hmm(model, *draw(model, 3000)).advice == []


def test_a_narrow_state_has_not_collapsed():
    model = gaussian(sticky(2), [0, 0], [1e-6, 1])
    assert diagnose_hmm(model, *draw(model, 3000)).advice == []


def test_similar_states_with_long_stays_are_not_twins():
    model = gaussian(sticky(2, 0.999), [0, 0.3])
    assert diagnose_hmm(model, *draw(model, 50_000)).advice == []


@pytest.mark.parametrize("family", FAMILIES)
def test_a_repeated_sound_is_not_a_twin(family):
    model = make(family, left_to_right(4), levels=[0, 1, 0, 2], start=0)
    assert diagnose_hmm(model, *draw(model, 25, 60)).advice == []


def test_a_long_tailed_vocabulary_is_covered():
    model = make("categorical", sticky(2))
    zipf = 1 / np.arange(1, 5001)
    model.emissionprob_ = np.array([zipf, np.roll(zipf, 50)]) / zipf.sum()
    for length in (100, 3000, 100_000):
        assert diagnose_hmm(model, *draw(model, length)).advice == []


def test_sorted_sequences_do_not_count_as_dependence():
    model = gaussian([[1]], [0])
    X = np.sort(draw(model, 5000)[0], axis=0)
    report = diagnose_hmm(model, X, np.ones(5000, int))
    assert report.advice == []
    assert "not checked" in str(report)


def test_a_subclass_that_models_the_autocorrelation():
    class Autoregressive(base.BaseHMM):
        def _compute_log_likelihood(self, X):
            return -0.5 * (X - 0.9 * np.vstack([[0], X[:-1]]) - [0, 4]) ** 2

    from scipy.signal import lfilter

    X = lfilter([1], [1, -0.9], draw(gaussian(sticky(2), [0, 4]), 3000)[0], axis=0)
    model = Autoregressive(2)
    model.startprob_, model.transmat_ = np.array([0.5, 0.5]), sticky(2)
    report = diagnose_hmm(model, X)
    assert report.advice == []
    np.testing.assert_allclose(report.occupancy, model.predict_proba(X).mean(axis=0))
