"""Anomaly scores: exact p-values by enumeration, and calibration by independent simulation."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from online_models import FAMILIES, TABLE, ExponentialHMM, make_model
from scipy import stats
from scipy.sparse import csr_array

import cmarkov
from cmarkov import AnomalyScorer, hmm


def simulate(model, lengths, seed=0):
    random = np.random.RandomState(seed)
    return np.vstack([model.sample(length, random)[0] for length in lengths])


def assert_calibrated(p_values, n_simulations):
    """Within four standard errors of both samples together."""
    for level in (0.01, 0.1, 0.5):
        error = np.sqrt(level * (1 - level) * (1 / len(p_values) + 1 / n_simulations))
        assert np.mean(p_values <= level) == pytest.approx(level, abs=4 * error)


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize("end", [None, [0, 0.1, 1]])
def test_p_values_match_enumeration(gap, end):
    model = make_model("categorical")
    model.endprob_, model.transmat_ = end, csr_array(model.transmat_)
    X = np.array(list(itertools.product(range(4), [np.nan] if gap else range(4), range(4))))
    lengths = [3] * len(X)
    chances = np.exp(model.score_sequences(X.ravel(), lengths))
    exact = (chances[None] <= chances[:, None] * (1 + 1e-9)) @ chances / chances.sum()
    found = AnomalyScorer(model, 200_000).p_values(X.ravel(), lengths)
    np.testing.assert_allclose(found, exact, atol=0.02 if gap else 0.005)


@pytest.mark.parametrize("length", [1, 7, 45, 900])
def test_p_values_match_the_chi_square_of_white_noise(length):
    model = hmm.GaussianHMM(1)
    model.startprob_, model.transmat_, model.means_, model.covars_ = [1], [[1]], [[0]], [[1]]
    levels = np.array([0.01, 0.1, 0.5, 0.9])
    X = np.sqrt(stats.chi2.isf(levels, length) / length).repeat(length)
    found = AnomalyScorer(model).p_values(X, [length] * 4)
    assert (np.abs(found - levels) < 4 * np.sqrt(levels * (1 - levels) / 3900)).all()


@pytest.mark.parametrize("gaps", [0, 700])
def test_few_simulations_of_long_sequences_fix_the_tail(gaps):
    model, length = hmm.GaussianHMM(1), 2300
    model.startprob_, model.transmat_, model.means_, model.covars_ = [1], [[1]], [[0]], [[1]]
    levels, seen = np.array([0.001, 0.01]), length - gaps
    X = np.sqrt(stats.chi2.isf(levels, seen) / seen)[:, None].repeat(length, axis=1)
    X[:, :gaps] = np.nan
    for seed in range(5):  # of 100 to 200 simulations, whose ranks alone could not pass
        found = AnomalyScorer(model, 1000, seed).p_values(X.ravel(), [length] * 2)
        assert (np.abs(np.log(found / levels)) < [1.2, 0.8]).all()


def test_few_simulations_of_many_features_fix_the_tail():
    model, length, width = hmm.GaussianHMM(1), 75, 220
    model.startprob_, model.transmat_ = [1], [[1]]
    model.means_, model.covars_ = np.zeros((1, width)), np.ones((1, width))
    levels, size = np.array([0.001, 0.01, 0.5]), length * width
    X = np.sqrt(stats.chi2.isf(levels, size) / size).repeat(size).reshape(-1, width)
    for seed in range(3):  # of 200 simulations
        found = AnomalyScorer(model, 1000, seed).p_values(X, [length] * 3)
        assert (np.abs(np.log(found / levels)) < [1.2, 0.8, 0.2]).all()


def test_few_simulations_do_not_round_p_values_up():
    model = hmm.GaussianHMM(1)
    model.startprob_, model.transmat_, model.means_, model.covars_ = [1], [[1]], [[0]], [[1]]
    X, lengths = stats.norm.isf((np.arange(400) + 0.5) / 8000), [1] * 400  # the rarest tenth
    rates = [AnomalyScorer(model, 190, seed).predict(X, lengths).mean() / 10 for seed in range(150)]
    assert np.mean(rates) == pytest.approx(0.01, abs=0.002)


def test_a_model_that_never_forgets_gets_no_bell():
    model = hmm.GaussianHMM(2)
    model.startprob_, model.transmat_ = [0.5, 0.5], np.eye(2)
    model.means_, model.covars_ = [[0], [50]], [[1], [4]]
    typical = np.repeat([1.0, 52.0], 2300)  # each at the median of its own state
    found = AnomalyScorer(model, 2000).p_values(typical, [2300] * 2)
    np.testing.assert_allclose(found, [0.75, 0.25], atol=0.1)


def test_few_simulations_of_a_slow_model_fix_the_tail():
    """Given its stays, the log-likelihood is a constant less half a chi-square."""
    model, length, leave = hmm.GaussianHMM(2), 2048, 0.002
    model.startprob_, model.transmat_ = [1, 0], [[1 - leave, leave], [0, 1]]
    model.means_, model.covars_ = [[0], [50]], [[1], [0.5]]
    stays = np.arange(1, length + 1)
    chances = stats.geom.pmf(stays, leave)
    chances[-1] += stats.geom.sf(length, leave)
    constants = np.log(chances) - (length * np.log(2 * np.pi) + (length - stays) * np.log(0.5)) / 2
    X = np.full(length, 0.97)  # never leaves, and is typical in other ways
    exact = chances @ stats.chi2.sf(2 * (constants - model.score(X)), length)
    assert 0.01 < exact < 0.05
    found = [AnomalyScorer(model, 1000, seed).p_values(X)[0] for seed in range(12)]
    # The ranks of the 195 simulations alone would be off by about twice as much.
    assert np.sqrt(np.mean((found - exact) ** 2)) < 0.65 * np.sqrt(exact / 195)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_calibrated(family):
    model, lengths = make_model(family), [12] * 1000
    p_values = AnomalyScorer(model, 2000).p_values(simulate(model, lengths), lengths)
    assert_calibrated(p_values, 2000)


@pytest.mark.parametrize("length", [2, 70, 3000])
@pytest.mark.parametrize(
    "transmat", [None, np.eye(3), [[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]]]
)
def test_calibrated_at_short_and_long_lengths(length, transmat):
    model, lengths = make_model("diag"), [length] * 400
    model.transmat_ = model.transmat_ if transmat is None else transmat
    p_values = AnomalyScorer(model, 3000).p_values(simulate(model, lengths), lengths)
    assert_calibrated(p_values, 3000 * min(400 / length, 1))


def test_calibrated_with_missing_features():
    model, lengths = make_model("full"), [6] * 600
    X = simulate(model, lengths)
    X[np.random.default_rng(0).random(X.shape) < 0.4] = np.nan
    assert_calibrated(AnomalyScorer(model).p_values(X, lengths), 500)


def test_calibrated_with_changing_numbers_of_trials():
    model, rng = make_model("multinomial"), np.random.default_rng(0)
    states = np.concatenate([model.sample(3, seed)[1] for seed in range(400)])
    X = rng.multinomial(rng.choice([4, 6, 90], len(states)), TABLE[states]).astype(float)
    X[::50, 0] = np.nan
    assert_calibrated(AnomalyScorer(model).p_values(X, [3] * 400), 500)


def test_a_periodic_model_raises_no_false_alarm():
    model = hmm.CategoricalHMM(2)
    model.startprob_, model.transmat_ = [1, 0], [[0, 1], [1, 0]]
    model.emissionprob_ = [[1, 0, 0], [0.5, 0.5, 0]]
    for model.endprob_, lengths in ((None, [45, 46, 57]), ([0, 1], [46, 58])):
        scorer = AnomalyScorer(model, 200)
        assert (scorer.p_values(np.zeros(sum(lengths)), lengths) == 1).all()
    assert scorer.score_sequences([0, 2], [0, 2]).tolist() == [0, np.inf]


def test_worse_sequences_score_higher_beyond_the_simulations():
    scorer = AnomalyScorer(make_model("diag"), 500)
    X = np.repeat([[1, 4], [9, 9], [20, 20], [50, 50]], 5, axis=0)
    scores = scorer.score_sequences(X, [5] * 4)
    assert (np.diff(scores) > 1).all() and np.isfinite(scores).all()
    assert scorer.predict(X, [5] * 4).tolist() == [False, True, True, True]


def test_scores_survive_saving_and_ignore_the_batch(tmp_path):
    model, lengths = make_model("poisson"), [3, 45, 8]
    scorer, X = AnomalyScorer(model, 500, random_state=None), simulate(model, lengths)
    scores = scorer.score_sequences(X, lengths)
    cmarkov.save(scorer, tmp_path / "scorer")
    for twin in (cmarkov.load(tmp_path / "scorer"), pickle.loads(pickle.dumps(scorer))):
        assert twin.score_sequences(X[3:48]) == scores[1]
    saved = cmarkov.load(Path(__file__).parents[1] / "fixtures" / "AnomalyScorer.cmarkov")
    assert saved.p_values([3]) == pytest.approx(0.2 + 0.2, abs=0.05)  # symbol 2 ties with it


def test_bad_arguments():
    class NoSampler(ExponentialHMM):
        _generate_sample_from_state = hmm.BaseHMM._generate_sample_from_state

    custom = NoSampler(3)
    vars(custom).update(vars(make_model("custom")))
    for model, cause in (
        (custom, "_generate_sample"),
        (hmm.PoissonHMM(), "not fitted"),
        (1, "int"),
    ):
        with pytest.raises(ValueError, match=cause):
            AnomalyScorer(model)
    with pytest.raises(ValueError, match="n_simulations"):
        AnomalyScorer(make_model("diag"), 10**12)
    with pytest.raises(ValueError, match="false_alarm_rate"):
        AnomalyScorer(make_model("categorical")).predict([0], false_alarm_rate=5)
