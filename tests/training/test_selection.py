import numpy as np
import pytest
from numpy.testing import assert_allclose
from training_models import FAMILIES, assert_same, draw, estimator

from cmarkov import hmm, select_n_components


@pytest.mark.parametrize("family", FAMILIES)
def test_bic_finds_three_states(family):
    X, _, lengths = draw(family, 50)
    template = estimator(family, 7, n_init=2, n_iter=30)
    best = select_n_components(template, X, lengths, [4, 2, 3])
    assert best.n_components == 3 and best.table["n_components"].tolist() == [2, 3, 4]
    assert_same(best.model, estimator(family, n_init=2, n_iter=30).fit(X, lengths), 0, 0)
    assert template.n_components == 7 and not hasattr(template, "startprob_")
    assert str(best).splitlines()[2].endswith("chosen")


def test_the_table_agrees_with_hmmlearn():
    from hmmlearn.hmm import GaussianHMM

    X, _, lengths = draw("full")
    best = select_n_components(estimator("full"), X, lengths, [1, 3], criterion="aic")
    peer = GaussianHMM(3, "full")
    for name in ("startprob_", "transmat_", "means_", "covars_"):
        setattr(peer, name, getattr(best.model, name))
    for column, method in (("log_likelihood", peer.score), ("aic", peer.aic), ("bic", peer.bic)):
        assert_allclose(best.table[column][1], method(X, lengths))
    assert best.table["n_parameters"].tolist() == [5, 23]


def test_the_earthquake_counts_as_published(data_dir):
    counts = np.loadtxt(data_dir / "hmm" / "earthquakes.csv", delimiter=",", skiprows=1)[:, -1]
    model = hmm.PoissonHMM(n_init=5, tol=1e-6, n_iter=500, random_state=0)
    best = select_n_components(model, counts, candidates=[1, 2, 3], criterion="aic")
    assert_allclose(best.table["log_likelihood"][1:], [-341.8787, -328.5275], atol=1e-3)
    assert best.n_components == 3


@pytest.mark.parametrize("family", FAMILIES)
def test_held_out_likelihood_prefers_the_truth(family):
    X, _, lengths = draw(family, 30)
    model = estimator(family, n_init=2, n_iter=20)
    assert select_n_components(model, X, lengths, [1, 3], criterion="heldout").n_components == 3


def test_whole_sequences_are_held_out_even_with_symbols_of_their_own():
    X = np.array([[0, 0, 1, 2], [0, 1, 1, 3], [0, 0, 0, 4], [1, 1, 1, 5]])
    for seed in range(6):
        best = select_n_components(
            hmm.CategoricalHMM(), X.ravel(), [4] * 4, [1], criterion="heldout", random_state=seed
        )
        [held] = best.heldout_sequences
        counts = np.bincount(np.delete(X, held, axis=0).ravel(), minlength=6) + 0.5
        assert_allclose(best.table["heldout"], np.log(counts / counts.sum())[X[held]].sum())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"criterion": "heldout"}, "at least two sequences"),
        ({"criterion": "heldout", "holdout": 1.0}, "holdout"),
        ({"criterion": "best"}, "criterion"),
        ({"candidates": []}, "candidates"),
        ({"candidates": 3}, "candidates"),
        ({"candidates": range(1, 10**12)}, "candidates"),
        ({"candidates": [0, 1]}, "each candidate"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        select_n_components(hmm.GaussianHMM(), np.arange(9.0), **arguments)
