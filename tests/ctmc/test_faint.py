"""Hidden chains whose steps are too improbable for a double, against mpmath."""

import itertools

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from cmarkov import CTMC, HiddenCTMC
from cmarkov._native import exponential
from cmarkov.emissions import Gaussian

RATES = {(0, 1): 2.0, (1, 2): 1.0, (1, 3): 0.5, (2, 3): 0.25}
MEANS = np.array([0.0, 100, 200])
MODEL = HiddenCTMC.from_parameters(
    CTMC.from_rates(RATES), Gaussian(MEANS[:, None], np.ones((3, 1))), [0.6, 0.4, 0, 0], exact=3
)


def log_matrix(generator, time, log_weights=None):
    out = np.empty(generator.shape)
    exponential.log_transition_matrix(generator, time, log_weights, out)
    return out


def exact_matrix(time):
    """From the eigenvectors of a triangular generator, with digits for their cancellation."""
    with mpmath.workdps(700):
        Q, P = mpmath.matrix(MODEL.generator.tolist()), mpmath.zeros(4)
        for j in range(4):
            P[j, j] = mpmath.exp(Q[j, j] * time)
            for i in reversed(range(j)):
                later = sum(P[i, k] * Q[k, j] - Q[i, k] * P[k, j] for k in range(i + 1, j))
                P[i, j] = (Q[i, j] * (P[j, j] - P[i, i]) - later) / (Q[j, j] - Q[i, i])
    return P


def enumerate_paths(X, times, failed):
    steps, joint = [exact_matrix(wait) for wait in np.diff(times)], {}
    for path in itertools.product(range(3), repeat=len(X) - failed):
        chance = MODEL.startprob[path[0]] * mpmath.exp(
            stats.norm.logpdf(X[: len(path)], MEANS[list(path)]).sum()
        )
        for step, i, j in zip(steps, path, path[1:], strict=False):
            chance *= step[i, j]
        if failed:
            chance *= sum(steps[-1][path[-1], j] * MODEL.generator[j, 3] for j in range(3))
        joint[path + (3,) * failed] = chance
    return joint


@pytest.mark.parametrize(
    ("X", "times", "failed"),
    [
        ([0, 0, 100], [0, 900, 901], False),  # a state that lasts against all odds
        ([0, 44.9, 200], [0, 1000, 1001], False),  # and one that only competes with another
        ([0, 0, 200], [0, 1, 1e6], False),
        ([0, 200, 200], [0, 1e-200, 1], False),  # two jumps in no time
        ([0, 100, 0], [0, 1, 5000], True),
        ([0, 200, 200], [0, 400, 401], False),  # faint entries that do not matter
    ],
)
def test_inference_equals_path_enumeration(isa, X, times, failed):
    joint, known = enumerate_paths(X, times, failed), [None, None, 3 if failed else None]
    total, best = sum(joint.values()), max(joint, key=joint.get)
    score, data = float(mpmath.log(total)), (X, times, None, known)
    assert MODEL.score(*data) == pytest.approx(score, rel=1e-13)
    marginals = sum(float(chance / total) * np.eye(4)[list(path)] for path, chance in joint.items())
    assert_allclose(MODEL.predict_proba(*data), marginals, atol=1e-10)
    log_prob, states = MODEL.decode(*data)
    assert log_prob == pytest.approx(float(mpmath.log(joint[best])), rel=1e-13)
    assert tuple(states) == best
    prefixes = [MODEL.predict_proba(X[:n], times[:n], None, known[:n])[-1] for n in (1, 2, 3)]
    assert_allclose(MODEL.filter_proba(*data), prefixes, atol=1e-10)
    stream = MODEL.stream()
    assert_allclose(list(map(stream.update, X, times, known)), prefixes, atol=1e-10)
    assert stream.log_likelihood == pytest.approx(score, rel=1e-13)
    several = MODEL.score_sequences(X * 2, times * 2, [3, 0, 3], known * 2)
    assert_allclose(several, [score, 0, score], rtol=1e-13)


@pytest.mark.parametrize("time", [1e-250, 1e-3, 7, 1e9])
def test_every_number_of_births_is_poisson(isa, time):
    births = np.arange(36)
    found = log_matrix(CTMC.from_rates(np.eye(37, k=1)).generator, time)
    assert_allclose(found[0, :-1], stats.poisson.logpmf(births, time), rtol=1e-13, atol=1e-13)
    assert (found[1:, 0] == -np.inf).all()
    log_weights = np.full((37, 37), -np.inf)
    log_weights[0, 20] = -found[0, 20]
    gradient = log_matrix(np.eye(37, k=1), time, log_weights).diagonal(1)
    assert_allclose(gradient, (births < 20) - time / 21 * (births <= 20), rtol=1e-5, atol=1e-11)


def test_a_long_wait_keeps_a_path_of_very_slow_jumps(isa):
    rates = np.diag([1e-200, 1e-200, 0, 1], k=1)
    found = log_matrix(rates, 1e4)
    assert found[0, 2] == pytest.approx(2 * np.log(1e-196) - np.log(2), rel=1e-13)
    assert found[3, 3] == pytest.approx(-1e4, rel=1e-13)


def test_what_is_impossible_stays_so_and_changes_no_stream():
    X, times, known = [0, 0, 100, 0], [0, 900, 901, 2000], [None, None, 1, 0]
    assert MODEL.score(X, times, None, known) == -np.inf
    for method in (MODEL.predict_proba, MODEL.filter_proba, MODEL.decode):
        with pytest.raises(ValueError, match="explains row 3"):
            method(X, times, None, known)
    stream = MODEL.stream()
    before = list(map(stream.update, X[:3], times, known))[-1], stream.log_likelihood
    with pytest.raises(ValueError, match="no state that can be reached"):
        stream.update(0, 2000, 0)
    assert_array_equal(stream.probabilities, before[0])
    assert stream.log_likelihood == before[1]


def test_after_a_very_long_silence_only_the_most_lasting_state_is_left():
    assert MODEL.remaining_life([0], [0], elapsed=1e6).mean == pytest.approx(4)


def test_a_fit_counts_an_improbable_stay_in_full():
    """With the states known, the estimate solves jumps / (e^rate - 1) = the time spent staying."""
    states = np.r_[np.c_[np.zeros(6000, int), np.arange(6000) % 6 > 0].ravel(), 0, 0]
    times = np.r_[np.tile([0.0, 1], 6000), 0, 1500]
    X = np.random.default_rng(0).normal(states)
    model = HiddenCTMC({0: 1}, start=0, n_init=1).fit(X, times, [2] * 6001, states)
    rate = np.log(3)
    assert model.generator[0, 1] == pytest.approx(rate, rel=1e-6)
    error = model.estimates.rates().standard_error[0, 1]
    assert error == pytest.approx((5000 * 3 / 4) ** -0.5, rel=1e-3)
