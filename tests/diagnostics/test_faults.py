"""Planted faults are found, and blamed on the right states."""

import numpy as np
import pytest
import scipy.sparse as sp
from diagnostic_models import FAMILIES, draw, gaussian, left_to_right, make, sticky
from scipy.signal import lfilter

from cmarkov import Vocabulary, diagnose_hmm, hmm, vhmm
from cmarkov.inference.engine import ImpossibleSequenceError

FIT = {"n_iter": 300, "tol": 0.1, "random_state": 0}


def found(model, X, lengths=None):
    return {item.kind: item.states for item in diagnose_hmm(model, X, lengths).advice}


def noise(*shape):
    return np.random.default_rng(1).normal(size=shape)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
class TestEveryFamily:
    def test_a_state_that_nothing_leads_to(self, family, form):
        model = make(family, form([[0.9, 0.1, 0], [0.1, 0.9, 0], [0.3, 0.3, 0.4]]), start=0)
        assert found(model, *draw(model, 2000)) == {"dead_state": (2,)}

    def test_a_dominant_state(self, family, form):
        model = make(family, form([[0.5, 0.5], [0.005, 0.995]]))
        assert found(model, *draw(model, 8000)) == {"dominant_state": (1,)}

    def test_twins(self, family, form):
        model = make(family, form(sticky(4)), levels=[0, 1, 2, 1])
        assert found(model, *draw(model, 20, 100)) == {"twin_states": (1, 3)}

    def test_a_rigid_row(self, family, form):
        model = make(family, form([[0.8, 0.1, 0.1], [5e-4, 5e-4, 0.999], [0.1, 0.1, 0.8]]))
        assert found(model, *draw(model, 2000)) == {"rigid_row": (1,)}

    def test_a_trap(self, family, form):
        model = make(family, form([[0.9, 0.1], [1e-12, 1 - 1e-12]]), start=0)
        assert found(model, *draw(model, 500)) == {"rigid_row": (1,)}
        assert found(model, *draw(model, 20, 50)) == {}

    def test_a_chaotic_row(self, family, form):
        model = make(family, form([[0.8, 0.1, 0.1], [0.33, 0.34, 0.33], [0.1, 0.1, 0.8]]))
        assert found(model, *draw(model, 2000)) == {"chaotic_row": (1,)}

    def test_a_plain_mixture(self, family, form):
        model = make(family, form([[0.7, 0.3], [0.71, 0.29]]))
        assert found(model, *draw(model, 2000)) == {"chaotic_row": (0, 1)}

    def test_repeated_rows(self, family, form):
        model = make(family, form(sticky(2)))
        X = np.repeat(draw(model, 1500)[0], 2, axis=0).astype(float)
        X[::7] = np.nan
        assert "autocorrelation" in found(model, X, [10] * 300)

    def test_an_echo(self, family, form):
        model = make(family, form(sticky(2)))
        X = np.repeat(draw(model, 4000)[0].reshape(40, 100, -1), 2, axis=0).reshape(8000, -1)
        advice = diagnose_hmm(model, X).advice
        assert [item.kind for item in advice] == ["long_range_dependence"]
        assert "100 steps earlier" in advice[0]


def test_a_state_far_from_the_data():
    X, _ = draw(gaussian(sticky(2), [0, 4]), 1000)
    assert found(gaussian(sticky(3), [0, 100, 4]), X) == {"dead_state": (1,)}


def test_a_state_spent_on_an_outlier():
    X, _ = draw(gaussian(sticky(2), [0, 4]), 2000)
    X[700] = 80
    model = gaussian(sticky(3), [0, 4, 79])
    model.set_params(init_params="", **FIT).fit(X)
    advice = found(model, X)
    assert advice["dead_state"] == advice["collapsed_variance"] == (2,)


def test_the_variational_fit_switches_a_state_off():
    X, _ = draw(gaussian(sticky(2), [0, 6]), 1000)
    model = vhmm.VariationalGaussianHMM(3, n_iter=2000, random_state=0).fit(X)
    assert found(model, X) == {"dead_state": (model.predict_proba(X).sum(axis=0).argmin(),)}


@pytest.mark.parametrize(
    "model",
    [
        hmm.GaussianHMM(2, **FIT),
        hmm.GaussianHMM(2, "full", **FIT),
        hmm.GaussianHMM(2, "spherical", **FIT),
        hmm.GMMHMM(2, n_mix=2, **FIT),
        vhmm.VariationalGaussianHMM(2, **FIT),
    ],
)
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_stuck_sensor(model, scale):
    X, states = gaussian(sticky(2), [0, 8]).sample(2000, 0)
    X[states == 1] = 8
    X *= scale
    stuck = model.fit(X).predict(X)[states == 1][0]
    assert found(model, X)["collapsed_variance"] == (stuck,)


def test_a_constant_feature_is_named():
    X = np.column_stack([draw(gaussian(sticky(2), [0, 4]), 500)[0], np.full(500, 7)])
    report = diagnose_hmm(hmm.GaussianHMM(2, **FIT).fit(X), X, symbol_names=["flow", "valve"])
    assert "value 7 of feature 'valve'" in report.advice[0]


@pytest.mark.parametrize("estimator", [hmm.GaussianHMM, vhmm.VariationalGaussianHMM])
def test_a_redundant_feature(estimator):
    X, _ = draw(make("diag", sticky(2)), 1000)
    X = np.column_stack([X, X @ [1, 2]])
    assert found(estimator(2, covariance_type="full", **FIT).fit(X), X) == {
        "collapsed_variance": (0, 1)
    }


@pytest.mark.parametrize("estimator", [hmm.CategoricalHMM, vhmm.VariationalCategoricalHMM])
@pytest.mark.parametrize("n_iter", [1, 4])
def test_too_few_iterations(estimator, n_iter):
    X, _ = draw(make("categorical", sticky(3)), 2000)
    first = diagnose_hmm(estimator(3, n_iter=n_iter, random_state=0).fit(X), X).advice[0]
    assert first.kind == "not_converged"
    assert f"after {n_iter} iteration" in first


def test_symbols_that_no_state_emits_count_as_missing():
    model = make("categorical", sticky(2))
    model.emissionprob_ = np.column_stack([model.emissionprob_, [0, 0]])
    X = draw(model, 1000)[0].astype(float)
    X[[5, 50, 500, 600]] = [[3], [9], [9], [np.nan]]
    report = diagnose_hmm(model, X, symbol_names="abcd")
    assert [item.kind for item in report.advice] == ["poor_coverage"]
    assert "symbols 9 and 'd', found at 3 steps" in report.advice[0]
    assert report.log_likelihood == pytest.approx(model.score(np.where(X > 2, np.nan, X)))


@pytest.mark.parametrize("family", ["categorical", "multinomial"])
def test_symbols_known_only_through_smoothing(family):
    model = make(family, sticky(2))
    X, _ = draw(model, 1000)
    model.emissionprob_ = np.array([[0.9, 0.0999, 1e-4], [0.0999, 0.9, 1e-4]])
    assert "poor_coverage" in found(model, X)


def test_words_outside_the_vocabulary():
    model = make("categorical", sticky(2))
    words = np.array(["the", "cat", "sat"])[draw(model, 1000)[0][:, 0]].tolist()
    tags = ["B" if state else "A" for state in model.sample(1000, np.random.default_rng(0))[1]]

    def diagnose(vocabulary):
        X = vocabulary.encode(words)
        tagger = hmm.CategoricalHMM(2, n_features=len(vocabulary)).fit_labeled(X, tags)
        return diagnose_hmm(tagger, X, symbol_names=vocabulary)

    whole = diagnose(Vocabulary.from_sequences([words]))
    assert (whole.advice, whole.state_names) == ([], ["A", "B"])
    assert [top[0] for top in whole.top_symbols] == ["the", "cat"]
    (advice,) = diagnose(Vocabulary(["the", "?", "cat"], unknown="?")).advice
    assert f"{words.count('sat') / 1000:.1%} of the symbols in the data are outside" in advice


@pytest.mark.parametrize("seed", range(3))
def test_a_state_too_many(seed):
    X, _ = gaussian(sticky(2, 0.95), [0, 5]).sample(2000, seed)
    model = hmm.GaussianHMM(3, **FIT).fit(X)
    first, second = found(model, X)["twin_states"]
    assert np.sign(model.means_[first] - 2.5) == np.sign(model.means_[second] - 2.5)


def test_a_random_walk_is_not_blamed_on_volatility():
    X = noise(3000).cumsum()
    advice = diagnose_hmm(hmm.GaussianHMM(3, **FIT).fit(X), X).advice
    assert "differences" in next(item for item in advice if item.kind == "autocorrelation")


def test_an_alphabet_with_gaps():
    X = 100 * draw(make("categorical", sticky(2)), 1000)[0]
    (advice,) = diagnose_hmm(hmm.CategoricalHMM(2, n_init=3, **FIT).fit(X), X).advice
    assert "198 of the 201 symbols never occur" in advice


def test_impossible_sequences_are_left_out():
    model = make("categorical", left_to_right(2), start=0)
    model.emissionprob_ = np.eye(2)
    report = diagnose_hmm(model, [0, 1, 1, 0, 0, 0], [2, 0, 2, 2])
    assert [item.kind for item in report.advice] == ["impossible_sequence"]
    assert report.advice[0].startswith("Sequence 2 ")
    assert report.occupancy == pytest.approx([0.75, 0.25])
    with pytest.raises(ImpossibleSequenceError):
        diagnose_hmm(model, [1, 0])


@pytest.mark.parametrize("n_states", [1, 2, 4])
@pytest.mark.parametrize("coefficient", [-0.7, 0.9])
def test_an_autoregression(n_states, coefficient):
    X = lfilter([1], [1, -coefficient], noise(5000))
    advice = found(hmm.GaussianHMM(n_states, **FIT).fit(X), X)
    assert "autocorrelation" in advice
    assert "long_range_dependence" not in advice


def test_jumps_between_states_do_not_hide_autocorrelation():
    model = gaussian(sticky(2), [0, 1000])
    X = 1000 * model.sample(2000, 0)[1] + lfilter([0.91**0.5], [1, -0.3], noise(2000))
    report = diagnose_hmm(model, X)
    assert [item.kind for item in report.advice] == ["autocorrelation"]
    assert report.residual_autocorrelation[1] == pytest.approx(0.3, abs=0.06)


def test_a_fault_late_in_long_data():
    model = gaussian(sticky(2), [0, 5])
    X, _ = draw(model, 400_000)
    X[200_000:] = np.repeat(X[200_000:300_000], 2, axis=0)
    assert "autocorrelation" in found(model, X)


def test_volatility_that_changes_within_a_state():
    X = noise(2, 5000)
    X = X[0] * np.exp(lfilter([0.3], [1, -0.8], X[1]))
    assert "GARCH" in diagnose_hmm(hmm.GaussianHMM(1).fit(X), X).advice[0]


def test_stays_of_fixed_length():
    X = np.tile(np.repeat([0, 5], 8), 100) + noise(1600)
    assert "semi-Markov" in diagnose_hmm(hmm.GaussianHMM(2, **FIT).fit(X), X).advice[0]


def test_transitions_from_other_data_are_not_long_memory():
    X, _ = draw(gaussian(sticky(2, 0.995), [0, 5]), 8000)
    (advice,) = diagnose_hmm(gaussian(sticky(2, 0.8), [0, 5]), X).advice
    assert "Refit if transmat_ came from other data" in advice


def test_one_feature_leads_another():
    X = noise(3000, 2)
    X[1:, 1] += X[:-1, 0]
    (advice,) = diagnose_hmm(hmm.GaussianHMM(1).fit(X), X).advice
    assert "residual of feature 1 has" in advice
    assert "residual of feature 0 1 step earlier" in advice


@pytest.mark.parametrize("n_states", [2, 3])
def test_long_memory(n_states):
    spectrum = np.fft.rfft(noise(16_000))
    X = np.fft.irfft(spectrum * np.arange(1, len(spectrum) + 1) ** -0.4)
    assert "long_range_dependence" in found(hmm.GaussianHMM(n_states, **FIT).fit(X), X)


def test_a_trend_under_the_regimes():
    X = draw(gaussian(sticky(2), [0, 8]), 3000)[0][:, 0] + np.linspace(0, 2, 3000)
    assert "long_range_dependence" in found(hmm.GaussianHMM(2, **FIT).fit(X), X)


def test_real_data(data_dir):
    def read(name):
        return np.loadtxt(data_dir / "hmm" / name, delimiter=",", skiprows=1)[:, -1]

    quakes, durations = read("earthquakes.csv"), read("geyser.csv")
    assert found(hmm.PoissonHMM(3, n_init=5, **FIT).fit(quakes), quakes) == {}
    assert found(hmm.PoissonHMM(1).fit(quakes), quakes) == {"autocorrelation": ()}
    # Eruptions at night were recorded as exactly 2, 3 or 4 minutes.
    model = gaussian(np.full((4, 4), 0.25), [2, 3.3, 4, 4.5], [0.02, 0.7, 0.002, 0.1])
    model.set_params(init_params="", **FIT).fit(durations)
    assert found(model, durations) == {"collapsed_variance": (2,)}
