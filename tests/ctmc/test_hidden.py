"""HiddenCTMC against path enumeration, and fits to simulated fleets."""

import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import cmarkov
from cmarkov import CTMC, HiddenCTMC
from cmarkov.ctmc import hidden_likelihood
from cmarkov.ctmc.guesses import EmissionGuesser
from cmarkov.emissions import Categorical, Gaussian, Poisson
from cmarkov.hmm import GaussianHMM

WEAR = CTMC.from_rates(
    {("new", "worn"): 0.2, ("worn", "bad"): 0.3, ("worn", "dead"): 0.05, ("bad", "dead"): 0.4}
)
MEANS = np.array([[0.0, 10], [2, 8], [5, 7]])
FAMILIES = {
    "diag": Gaussian(MEANS, [[1, 1], [1, 2], [3, 1]]),
    "full": Gaussian(MEANS, [[[1, 0.6], [0.6, 1]], np.eye(2), [[2, -1], [-1, 2]]], "full"),
    "poisson": Poisson([[0.5], [4], [12]]),
    "categorical": Categorical(
        [[0.05, 0.1, 0.8, 0.05], [0.7, 0.1, 0.1, 0.1], [0.1, 0.4, 0.1, 0.4]]
    ),
    "misclassification": Categorical([[0.9, 0.1, 0], [0.1, 0.8, 0.1], [0, 0.15, 0.85]]),
}
each_family = pytest.mark.parametrize("family", FAMILIES)


def truth(family="diag", start=(0.7, 0.2, 0.1, 0)):
    labelled = family == "misclassification"
    return HiddenCTMC.from_parameters(
        WEAR, FAMILIES[family], start, exact="dead", misclassification=labelled
    )


def blank(family="diag", **options):
    if family in ("diag", "full"):
        family, options["covariance_type"] = "gaussian", family
    return HiddenCTMC(WEAR.generator, family, states=WEAR.states, exact="dead", **options)


def fleet(model, n, visits=15, seed=0):
    random = np.random.default_rng(seed)
    times = random.uniform(0.2, 1.5, (n, visits)).cumsum(axis=1)
    return model.sample(times.ravel(), [visits] * n, random)


def enumerate_paths(X, times, known):
    """The joint probability of the readings and each path of the "diag" model."""
    generator, family, joint = WEAR.generator, FAMILIES["diag"], {}
    options = [range(3) if state is None else [WEAR.states.index(state)] for state in known]
    steps = [linalg.expm(generator * wait) for wait in np.diff(times)]
    densities = stats.norm.pdf(X[:, None], family.means, np.sqrt(family.covars))
    densities = np.nan_to_num(densities, nan=1).prod(axis=2)
    for path in itertools.product(*options):
        chance = truth().startprob[path[0]] * densities[0, path[0]]
        for row, (step, i, j) in enumerate(zip(steps, path, path[1:], strict=False), 1):
            chance *= step[i] @ generator[:, 3] if j == 3 else step[i, j] * densities[row, j]
        joint[path] = chance
    return joint


X = np.array([[0.5, 9], [1, np.nan], [np.nan, np.nan], [3, 8], [3.5, 7], [99, 99]])
TIMES = np.array([1, 1.7, 4, 4, 6.5, 7.2])


@pytest.mark.parametrize("last", [None, "dead"])
@pytest.mark.parametrize("third", [None, "worn"])
def test_inference_equals_path_enumeration(isa, third, last):
    model, known = truth(), [None, None, third, None, None, last]
    readings = X if last else np.vstack([X[:-1], [4, 6]])
    joint = enumerate_paths(readings, TIMES, known)
    total, data = sum(joint.values()), (readings, TIMES, None, known)
    assert model.score(*data) == pytest.approx(np.log(total))
    marginals = sum(chance * np.eye(4)[list(path)] for path, chance in joint.items()) / total
    assert_allclose(model.predict_proba(*data), marginals, atol=1e-12)
    best = max(joint, key=joint.get)
    log_prob, states = model.decode(*data)
    assert log_prob == pytest.approx(np.log(joint[best]))
    assert list(states) == [WEAR.states[state] for state in best]
    prefixes = [
        model.predict_proba(readings[:n], TIMES[:n], None, known[:n])[-1] for n in range(1, 7)
    ]
    assert_allclose(model.filter_proba(*data), prefixes, atol=1e-12)


@each_family
def test_a_stream_equals_the_filter(family):
    model = truth(family)
    readings, times, _, known, _ = fleet(model, 1, 60, seed=4)
    assert known[-1] == "dead" and len(times) > 3
    known[1], stream = model.predict(readings, times, None, known)[1], model.stream()
    rows = []
    for row in zip(readings, times, known, strict=True):
        stream = pickle.loads(pickle.dumps(stream))
        rows.append(stream.update(*row))
    assert_allclose(rows, model.filter_proba(readings, times, None, known), atol=1e-12)
    assert stream.log_likelihood == pytest.approx(model.score(readings, times, None, known))
    assert stream.remaining_life().mean == 0
    with pytest.raises(ValueError, match="start another"):
        stream.update(None, times[-1] + 1)


def test_a_state_comes_back_from_any_improbability():
    chain = CTMC([[-0.1, 0.1], [0, 0]])
    model = HiddenCTMC.from_parameters(chain, Gaussian([[0], [10]], [[1], [1]]), 0)
    readings, stream = np.repeat([0, 10, 0], [1, 16, 30]), model.stream()
    for time, reading in enumerate(readings):
        stream.update(reading, time)
    exact = stats.norm.logpdf(readings).sum() - 0.1 * 46
    assert stream.log_likelihood == pytest.approx(exact)
    assert model.score(readings, range(47)) == pytest.approx(exact)
    assert stream.probabilities[0] > 0.999


def test_a_refused_reading_leaves_the_stream_as_it_was():
    stream = truth(start="bad").stream()
    before = stream.update([5, 7], pd.Timestamp("2025-01-02"))
    for arguments, message in [
        (([5, 7], "2025-01-01"), "earlier"),
        (([5, 7], 3), "same kind"),
        (([5, 7], None), "missing"),
        (([5], "2025-01-03"), "1 columns"),
        (([5, np.inf], "2025-01-03"), "finite"),
        (([5, 7], "2025-01-03", "new"), "no state that can be reached"),
        (([5, 7], "2025-01-03", "old"), "unknown known state"),
    ]:
        with pytest.raises(ValueError, match=message):
            stream.update(*arguments)
    assert_array_equal(stream.probabilities, before)
    score = stream.log_likelihood
    stream.update(None, "2025-01-04")
    assert stream.log_likelihood - score == pytest.approx(-0.4 * 2)


def test_remaining_life_is_the_passage_from_the_filtered_state():
    model = truth()
    now = model.filter_proba(X[:5], TIMES[:5])[-1]
    life = model.remaining_life(X[:5], TIMES[:5])
    assert life.mean == pytest.approx(
        now[:3] @ np.linalg.solve(-WEAR.generator[:3, :3], np.ones(3))
    )
    assert life.survival(2) == pytest.approx((now @ linalg.expm(2 * WEAR.generator))[:3].sum())
    later = model.remaining_life(X[:5], TIMES[:5], elapsed=3)
    assert later.survival(2) == pytest.approx(life.survival(5) / life.survival(3))
    sooner = model.remaining_life(X[:5], TIMES[:5], targets=["bad", "dead"])
    assert sooner.cdf(0) == pytest.approx(now[2]) and sooner.mean < life.mean
    lives = model.remaining_life(X, TIMES, [5, 0, 1], [None] * 5 + ["dead"], elapsed=[3, 0, 1])
    fresh = WEAR.first_passage(model.startprob, "dead")
    assert_allclose([each.mean for each in lives], [later.mean, fresh.mean, 0])


def test_remaining_life_is_calibrated():
    model = truth()
    data = fleet(model, 1500, 100)
    ends = data.lengths.cumsum()[data.lengths > 6]
    rows = (ends - data.lengths[data.lengths > 6])[:, None] + np.arange(6)
    lives = model.remaining_life(data.X[rows.ravel()], data.times[rows.ravel()], [6] * len(rows))
    actual = data.times[ends - 1] - data.times[rows[:, -1]]
    ranks = [life.cdf(time) for life, time in zip(lives, actual, strict=True)]
    assert stats.kstest(ranks, "uniform").pvalue > 0.001


@each_family
def test_the_gradient_is_that_of_the_score(family):
    model, random = truth(family), np.random.default_rng(0)
    readings, times, lengths, known, states = fleet(model, 30)
    known[::7] = states[::7]
    readings[(random.random(readings.shape) < 0.1) & (readings != "dead")] = np.nan
    data, structure = model._read(readings, times, lengths, known), blank(family)._structure
    likelihood = hidden_likelihood.Likelihood(structure, data, 1)
    search = hidden_likelihood.Search(
        likelihood, EmissionGuesser(structure, data), model._model.values
    )
    point = search.start + 0.3 * random.normal(size=len(search.start))
    slopes = [
        (likelihood.score(search.values(point + h)) - likelihood.score(search.values(point - h)))
        / 2e-5
        for h in 1e-5 * np.eye(len(point))
    ]
    assert_allclose(search(point)[1], slopes, atol=1e-6)


@each_family
def test_a_fit_needs_no_starting_values(family, tmp_path):
    model = truth(family)
    data = fleet(model, 250)[:4]
    fitted = blank(family).fit(*data)
    assert fitted.estimates.converged
    assert fitted.log_likelihood == pytest.approx(fitted.score(*data))
    assert fitted.log_likelihood > model.score(*data)
    assert (
        abs(fitted.generator - WEAR.generator) <= 4 * fitted.estimates.rates().standard_error
    ).all()
    expected = {**model._model.parameters(), "startprob": model.startprob[:3]}
    for name, found in fitted.emission_estimates(0.9999).items():
        assert ((found.lower <= expected[name]) & (expected[name] <= found.upper)).all(), name

    cmarkov.save(fitted, tmp_path / "model")
    for copy in (cmarkov.load(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        assert copy.score(*data) == fitted.score(*data)
        assert str(copy) == str(fitted)


def test_with_every_state_known_the_errors_are_the_textbook_ones():
    readings, times, lengths, _, states = fleet(truth(), 100)
    model = blank().fit(readings, times, lengths, states)
    table = {"id": np.arange(100).repeat(lengths), "time": times, "state": states}
    panel = CTMC.from_panel(
        table,
        id="id",
        time="time",
        state="state",
        allowed=WEAR.generator,
        exact="dead",
        states=WEAR.states,
    )
    assert_allclose(model.estimates.rates(), panel.estimates.rates(), rtol=1e-3)
    worn, found = readings[states == "worn"], model.emission_estimates()
    assert_allclose(found["means"].value[1], worn.mean(axis=0), rtol=1e-6)
    assert_allclose(found["means"].standard_error[1], worn.std(axis=0) / len(worn) ** 0.5, 1e-3)
    errors = found["standard_deviations"].standard_error[1]
    assert_allclose(errors, worn.std(axis=0) / (2 * len(worn)) ** 0.5, rtol=1e-3)


@pytest.mark.parametrize(("scale", "offset", "pace"), [(1e-6, 0, 1e9), (-1, 1e9, 1e-6)])
def test_units_do_not_matter(scale, offset, pace):
    readings, times, *rest = fleet(truth(), 60)[:4]
    plain = blank().fit(readings, times, *rest)
    other = blank().fit(readings * scale + offset, times * pace, *rest)
    assert_allclose(other.generator * pace, plain.generator, rtol=1e-3, atol=1e-6)
    assert_allclose((other.emissions.means - offset) / scale, plain.emissions.means, atol=1e-3)


def test_one_long_sequence_of_recurring_regimes():
    model = HiddenCTMC.from_parameters(
        CTMC([[-2, 2], [5, -5]]), Gaussian([[0], [3]], [[1], [2]]), 0
    )
    data = model.sample(np.random.default_rng(0).exponential(0.05, 4000).cumsum(), None, 0)
    fitted = HiddenCTMC(2).fit(data.X, data.times)
    assert fitted.log_likelihood > model.score(data.X, data.times)
    assert_allclose(np.sort(fitted.chain.sojourn_times()), [0.2, 0.5], rtol=0.25)


def test_repeated_values_do_not_collapse_a_variance():
    random = np.random.default_rng(0)
    readings = np.where(np.arange(400) // 20 % 2, 0.0, random.normal(5, 1, 400))
    model = HiddenCTMC(2).fit(readings, np.arange(400))
    assert model.emissions.covars.min() > 1e-9 and np.isfinite(model.log_likelihood)


def test_dates_frames_and_threads():
    readings, times, lengths, known, _ = fleet(truth(), 2500)
    frame = pd.DataFrame(readings, columns=["noise", "oil"])
    dates = pd.Series(pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(times, "h"))
    one, three = (
        blank(unit="hour", n_jobs=n, n_init=1).fit(frame, dates, lengths, known) for n in (1, 3)
    )
    assert_array_equal(one.generator, three.generator)
    assert_allclose(one.generator, WEAR.generator, atol=0.03)
    assert one.score(readings, times, lengths, known) == pytest.approx(one.log_likelihood)
    assert "time unit: hour" in str(one) and "worn: oil" in str(one)
    with pytest.raises(ValueError, match="columns 'oil', 'noise'"):
        one.predict(frame[["oil", "noise"]], dates, lengths)
    last = len(times) - lengths[-1]
    known[last : last + 2] = "bad", "new"
    assert one.score_sequences(frame, dates, lengths, known)[-1] == -np.inf
    with pytest.raises(ValueError, match=f"sequence 2499 .* step 1: .* row {last + 1}"):
        one.predict_proba(frame, dates, lengths, known)
    readings[last] = np.inf
    with pytest.raises(ValueError, match=rf"X\[{last}, 0\] is inf"):
        one.score(readings, dates, lengths)


def test_empty_sequences_contribute_nothing():
    model = truth()
    expected = [0, model.score(X[:2], TIMES[:2]), 0, model.score(X[2:], TIMES[2:]), 0]
    assert_allclose(model.score_sequences(X, TIMES, [0, 2, 0, 4, 0]), expected)
    assert model.score(np.empty((0, 2)), []) == 0
    assert model.predict_proba(np.empty((0, 2)), []).shape == (0, 4)


def test_a_failed_fit_leaves_the_model_as_it_was():
    model = truth()
    with pytest.raises(ValueError, match="sequence 0 is impossible"):
        model.fit(X, TIMES, None, ["bad", "new", None, None, None, None])
    assert_array_equal(model.generator, WEAR.generator)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: truth().score(X, TIMES[::-1]), r"row 1 \(sequence 0\) has the time 6.5, earlier"),
        (lambda: truth().score(X, TIMES[:3]), "times has 3 rows, but X has 6"),
        (lambda: truth().score(X, [0, 1, np.nan, 3, 4, 5]), "row 2: .*missing"),
        (lambda: truth().score(X, TIMES, [2, 2]), "lengths sum to 4"),
        (lambda: truth().score(X[:, 0], TIMES), "1 columns, but the model's have 2"),
        (lambda: truth().score(X, TIMES, None, ["dead"] * 6), "row 0 .* more rows follow"),
        (lambda: truth().score(X, TIMES, None, [*"aaaaaa"]), "known has 'a' in row 0"),
        (lambda: truth("misclassification").score(["new", "ok"], [0, 1]), "X has 'ok' in row 1"),
        (lambda: truth("poisson").score([1, 2.5], [0, 1]), r"X\[1, 0\] is 2.5"),
        (lambda: blank("poisson").fit([1, -2], [0, 1]), "row 1"),
        (lambda: blank("categorical").fit([1, 10**12], [0, 1]), "free parameters"),
        (lambda: blank().fit(X, TIMES, [1] * 6), "two different times"),
        (lambda: blank().fit(np.full(6, np.nan), TIMES), "no usable value"),
        (lambda: blank().score(X, TIMES), "no parameters yet"),
        (lambda: blank(start="dead"), "exact state"),
        (lambda: blank("normal"), "emission must be one of"),
        (lambda: HiddenCTMC(10**6), "the limit"),
        (lambda: HiddenCTMC({1: 2, 2: 1}, exact=2), "must be absorbing"),
        (lambda: HiddenCTMC.from_parameters(WEAR, FAMILIES["diag"], "new"), "3 rows, but 4 states"),
        (lambda: truth().emission_estimates(), "not fitted"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("order", [[4, 2, 3, 0, 1], [1, 3, 4, 2, 0]])
def test_readings_need_not_rise_or_fall_with_the_stage(order):
    chain = CTMC.from_rates(0.3 * np.eye(6, k=1) + np.diag([0.2, 0.2, 0.2, 0.2, 0], k=-1))
    family = Gaussian(2.5 * np.array(order)[:, None], np.ones((5, 1)))
    model = HiddenCTMC.from_parameters(chain, family, 0, exact=5)
    data = fleet(model, 60, 25)[:4]
    fitted = HiddenCTMC(chain.generator, exact=5).fit(*data)
    assert fitted.log_likelihood > model.score(*data)
    assert_allclose(fitted.emissions.means, family.means, atol=0.6)


def test_the_interval_of_a_probability_of_one_mirrors_that_of_zero():
    data = fleet(truth(start="new"), 30)
    model = blank().fit(data.X, data.times, data.lengths, data.states)
    _, errors, lower, upper = model.emission_estimates()["startprob"]
    assert np.isnan(errors).all()
    assert_allclose(upper, [1, 3.841459 / 2 / 30, 3.841459 / 2 / 30], rtol=1e-3)
    assert_allclose(lower, [1 - upper[1:].sum(), 0, 0])


@pytest.mark.parametrize("name", ["TimedStream", "TimedStream-beliefs"])
def test_a_stream_saved_in_either_layout_goes_on(name):
    stream = cmarkov.load(Path(__file__).parents[1] / "fixtures" / f"{name}.cmarkov")
    assert stream.time == 3.5
    assert stream.probabilities == pytest.approx([0.099938631074045, 0.900061368925955, 0], 1e-12)
    assert stream.update(1.5, 5.0) == pytest.approx(
        [0.569531874266577, 0.430468125733423, 0], 1e-12
    )
    assert stream.log_likelihood == pytest.approx(-6.637181797905308, 1e-13)


def test_a_saved_stream_goes_on_with_dates_and_named_readings(tmp_path):
    data = fleet(truth(), 30)
    frame = pd.DataFrame(data.X, columns=["noise", "oil"])
    origin = pd.Timestamp("2025-01-01", tz="UTC")
    model = blank(n_init=1).fit(frame, origin + pd.to_timedelta(data.times, "D"), *data[2:4])
    expected, stream = model.filter_proba(X[3:5], [0, 1.5])[-1], model.stream()
    stream.update(pd.Series({"oil": 8, "noise": 3}), origin)
    model.fit(frame * 2, data.times, *data[2:4])
    cmarkov.save(stream, tmp_path / "stream")
    stream = cmarkov.load(tmp_path / "stream")
    with pytest.raises(ValueError, match="no 'noise'"):
        stream.update({"oil": 7}, "2025-01-02 12:00Z")
    assert_allclose(stream.update({"oil": 7, "noise": 3.5}, "2025-01-02 13:00+01:00"), expected)


def test_the_scale_of_readings_is_that_of_a_sample_in_float64():
    X = (1e4 + np.random.default_rng(0).normal(size=(3000, 2))).astype(np.float32)
    data = truth("full")._read(X, np.arange(3000.0), None, None)
    scale = EmissionGuesser(blank("full")._structure, data)._scale
    expected = GaussianHMM(3, "full", n_iter=0).fit(X)._data_scale
    for found, wanted in zip(scale, expected, strict=True):
        assert_array_equal(found, wanted)
