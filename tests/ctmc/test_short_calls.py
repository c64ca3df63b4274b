"""Short calls take compiled routes of their own. They must agree with oracles and the long ones."""

import mpmath
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special, stats

from cmarkov import CTMC, HiddenCTMC, capi
from cmarkov._native import tiny
from cmarkov.emissions import Categorical, Gaussian, Poisson

COLUMNS = {"id": "id", "time": "time", "state": "state"}


def random_rates(n, orders=0, seed=0):
    random = np.random.default_rng(seed)
    return random.random((n, n)) * 10 ** random.uniform(-orders, orders, (n, n))


def queue(n):
    return CTMC.from_rates(np.eye(n, k=1) + 1.2 * np.eye(n, k=-1))


def exact_solve(matrix, sides):
    return np.array(mpmath.lu_solve(matrix, mpmath.matrix(list(sides))).tolist(), float).ravel()


def exact_generator(rates):
    generator = mpmath.matrix((rates * (1 - np.eye(len(rates)))).tolist())
    for i in range(len(rates)):
        generator[i, i] = -sum(generator[i, :])
    return generator


@pytest.mark.parametrize("orders", [0, 12, 70])
@pytest.mark.parametrize("n", [2, 3, 8])
def test_stiff_long_runs_match_mpmath(isa, n, orders):
    rates = random_rates(n, orders)
    chain, start = CTMC.from_rates(rates), np.r_[0, np.full(n - 1, 1 / (n - 1))]
    with mpmath.workdps(500):
        Q = exact_generator(rates)
        means, times = exact_solve(-Q[1:, 1:], [1] * (n - 1)), exact_solve(-Q[1:, 1:].T, start[1:])
        mass = np.r_[1, exact_solve(-Q[1:, 1:].T, rates[0, 1:])]
    assert_allclose(chain.hitting_time(0), np.r_[0, means], rtol=1e-13)
    assert_allclose(chain.stationary(), mass / mass.sum(), rtol=1e-13)
    rates[0] = 0
    assert_allclose(CTMC.from_rates(rates).occupancy(start), np.r_[np.inf, times], rtol=1e-13)


@pytest.mark.parametrize("n", [21, 22, 23, 24, 25, 48, 95, 97, 263])
def test_one_call_elimination_matches_the_general_solvers(isa, n):
    rates, targets = random_rates(n, 3), np.arange(n) % 40 == 3
    dense, spread = CTMC.from_rates(rates), CTMC.from_rates(sparse.csr_array(rates))
    assert_allclose(dense.hitting_time(targets), spread.hitting_time(targets))
    rates[5] = 0
    dense, spread = CTMC.from_rates(rates), CTMC.from_rates(sparse.csr_array(rates))
    assert_allclose(tiny.total_occupancy(dense.generator, np.eye(n)[-1]), spread.occupancy(n - 1))


def test_a_chain_steps_alike_after_a_change_of_instruction_set():
    chain, active = CTMC.from_rates(random_rates(45)), capi.active_isa()
    expected = chain.transition_matrix(0.01)[3]
    try:
        for isa in capi.supported_isas():
            capi.use_isa(isa)
            assert_allclose(chain.transient(3, 0.01), expected, rtol=1e-13)
    finally:
        capi.use_isa(active)
    with pytest.raises(ValueError, match="sums to 45"):
        chain.transient(np.ones(45), 0.01)


@pytest.mark.parametrize(("up", "down"), [(1, 0), (2, -3), (0, -1)])
def test_the_matrix_of_a_band_over_a_tiny_time_matches_its_rows(isa, up, down):
    chain = CTMC.from_rates(np.eye(150, k=up) + 0.5 * np.eye(150, k=down))
    rows = [chain.transient(state, 1e-7) for state in range(150)]
    assert_allclose(chain.transition_matrix(1e-7), rows, rtol=1e-12, atol=1e-280)


@pytest.mark.parametrize(("n", "count"), [(12, 8), (13, 21), (50, 7), (50, 43), (110, 3)])
def test_times_of_very_different_sizes_share_a_series(isa, n, count):
    times = np.r_[0, np.geomspace(1e-9, 30, count - 1)]
    found = CTMC.from_rates(np.eye(n, k=1)).transition_matrix(times)[:, 0, :-1]
    expected = stats.poisson.pmf(np.arange(n - 1), times[:, None])
    assert_allclose(found, expected, rtol=1e-11, atol=1e-280)


def test_reducible_chains_keep_their_answers():
    chain = CTMC.from_rates({(0, 1): 1, (1, 2): 2, (0, 3): 1, (4, 5): 1, (5, 4): 1}, range(6))
    assert_allclose(chain.occupancy(1), [0, 0.5, np.inf, 0, 0, 0])
    assert_allclose(chain.hitting_time(2), [np.inf, 0.5, 0, np.inf, np.inf, np.inf])
    line = CTMC.from_rates({(0, 1): 1, (1, 2): 2})
    assert_allclose(line.occupancy(1), [0, 0.5, np.inf])
    assert_allclose(line.occupancy(2), [0, 0, np.inf])
    with pytest.raises(ValueError, match="not unique"):
        chain.stationary()


def test_a_passage_follows_its_own_targets_and_results_are_the_callers():
    chain = CTMC.from_rates({("a", "b"): 1, ("b", "c"): 0.5})
    for targets, mean in [("b", 1), ("c", 3), (["b", "c"], 1), (["c"], 3), ("b", 1)]:
        chain.hitting_time(targets)[:] = -1
        assert chain.first_passage("a", targets).mean == pytest.approx(mean)
    for method in (chain.hitting_time, lambda targets: chain.first_passage("a", targets)):
        with pytest.raises(ValueError, match="at least one state"):
            method([])


@pytest.mark.parametrize("t", [0, 0.3, 200.0, 1e307, np.array([[0, 2.0], [1e308, 9]]), []])
def test_one_stay_is_exponential(t):
    life = CTMC([[-30, 30], [1, -1]]).first_passage([0.75, 0.25], 1)
    expected = 0.75 * np.exp(-30 * np.minimum(t, 1e3))
    assert_allclose(life.survival(t), expected, rtol=1e-13)
    assert_allclose(life.cdf(t), 1 - expected, rtol=1e-13)
    assert np.shape(life.survival(t)) == np.shape(t)


@pytest.mark.parametrize(
    "emissions",
    [
        Gaussian([[0, 1], [1, 0], [2, 2]], [[[1, 0.5], [0.5, 1]]] * 3, "full"),
        Gaussian([[0], [1], [2]], np.ones((3, 1))),
        Poisson([[1], [3], [6]]),
        Categorical([[0.5, 0.5, 0], [0.1, 0.6, 0.3], [0, 0.2, 0.8]]),
    ],
)
@pytest.mark.parametrize("rows", [1, 2, 9, 128, 129])
def test_short_sequences_are_inferred_as_with_a_column_of_unknown_states(isa, emissions, rows):
    rates = random_rates(4)
    rates[1], rates[:, 1] = 0, 1e-9
    model = HiddenCTMC.from_parameters(CTMC.from_rates(rates), emissions, [0.5, 0, 0.5, 0], exact=1)
    stamps = 2**60 + np.random.default_rng(rows).integers(3, size=rows).cumsum()
    X = model.sample(stamps - 2**60, random_state=0).X.astype(np.float32)
    X[3::4] = np.nan
    for times in (stamps, stamps.tolist(), np.repeat(stamps % 2**60 / 7, 2)[::2]):
        for method in (model.score, model.filter_proba, model.predict_proba, model.predict):
            assert_allclose(method(X, times), method(X, times, None, [None] * rows), rtol=1e-11)
    data = np.r_[X, X[:1], X[::-1]], np.r_[times, -5, times], [rows, 1, rows]
    known = [None] * (2 * rows + 1)
    for method in (model.score_sequences, model.filter_proba, model.predict_proba, model.predict):
        assert_allclose(method(*data), method(*data, known), rtol=1e-11)
    means = [life.mean for life in model.remaining_life(*data, known)]
    assert_allclose([life.mean for life in model.remaining_life(*data)], means, rtol=1e-12)
    assert model.remaining_life(X, times).mean == pytest.approx(means[0], rel=1e-12)


@pytest.mark.parametrize(
    ("X", "times", "message"),
    [
        ([0.0, 1], [1.0, 0], "earlier than"),
        ([0.0, 1], [0, np.nan], "missing or infinite"),
        ([0.0], [np.inf], "missing or infinite"),
        ([0.0, 1], [-1e308, 1e308], "too long"),
        ([0.0, 1], [0.0], "times has 1 rows"),
        ([[0.0, 1]], [0.0], "2 columns"),
        ([0.0, np.inf], [0.0, 1], "inf"),
    ],
)
def test_short_sequences_are_checked(X, times, message):
    model = HiddenCTMC.from_parameters(queue(2), Gaussian([[0], [1]], [[1], [1]]), 0)
    with pytest.raises(ValueError, match=message):
        model.score(np.array(X), np.array(times))


@pytest.mark.parametrize("wait", [1e-200, 1e-6, 0.1, 30, 450])
def test_a_stream_keeps_every_number_of_births(isa, wait):
    """The count after two waits is Poisson, however improbable the reading makes it necessary."""
    n = 60
    means = 1e3 * np.arange(n)
    chain = CTMC.from_rates(np.eye(n, k=1))
    model = HiddenCTMC.from_parameters(chain, Gaussian(means[:, None], np.ones((n, 1))), 0)
    for births in (0, 1, 58):
        stream = model.stream()
        for time in (0, wait, 2 * wait):
            stream.update(None, time)
        assert stream.update(means[births], 3.5 * wait)[births] == 1
        expected = stats.poisson.logpmf(births, 3.5 * wait) + stats.norm.logpdf(0)
        assert stream.log_likelihood == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("seed", range(6))
def test_a_carried_belief_matches_the_matrix_of_logarithms(seed):
    random, n = np.random.default_rng(seed), 40
    rates = random_rates(n, 10 * seed, seed) * (random.random((n, n)) < 0.06)
    rates[-1] = 0
    emissions = Gaussian(np.zeros((n - 1, 1)), np.ones((n - 1, 1)))
    model = HiddenCTMC.from_parameters(CTMC.from_rates(rates), emissions, 0, exact=n - 1)._model
    logs = np.where(random.random(n - 1) < 0.3, random.uniform(-5000, -700, n - 1), -np.inf)
    beliefs, logs[0] = np.r_[1, np.nan_to_num(logs[1:], neginf=0)], 0
    for wait in np.array([1e-100, 1e-3, 5, 700]) / -model.generator.diagonal().min():
        expected = model.structure.live_chain.log_carry(model.generator, logs, wait)
        (found,), total = model.carrier.carry(beliefs, wait)
        assert total == pytest.approx(special.logsumexp(expected), abs=1e-12)
        with np.errstate(divide="ignore"):
            found = np.where(found < 0, found, np.log(abs(found)))
        assert_allclose(found + total, expected, rtol=1e-13, atol=1e-12)


@pytest.mark.parametrize("labels", [None, [7, -3, 900, 2], [7, -3, 2**62, 2], list("dcab")])
@pytest.mark.parametrize("frame", [dict, pd.DataFrame])
def test_a_sorted_table_gives_the_fit_of_a_shuffled_one(labels, frame):
    table = CTMC.from_rates(np.triu(random_rates(4)), labels).sample([0.25] * 4, 2, 40, 0)
    order = np.random.default_rng(0).permutation(len(table["id"]))
    shuffled = CTMC.from_paths({name: column[order] for name, column in table.items()}, **COLUMNS)
    fit = CTMC.from_paths(frame(table), **COLUMNS)
    assert fit.states == shuffled.states
    assert_array_equal(fit.generator, shuffled.generator)
    assert_array_equal(fit.generator, CTMC(fit.generator).generator)
    assert not fit.generator.flags.writeable
    assert fit.summary() == shuffled.summary()


@pytest.mark.parametrize(
    ("times", "states", "message"),
    [
        ([0.0, 1, 1], [0, 1, 0], "conflicting"),
        ([0.0, 1, np.inf], [0, 1, 0], "missing or infinite"),
        ([0.0, 1, 2], [0, np.nan, 0], "is missing"),
        ([0.0], [0], "two different times"),
        ([0.0, 1e-320], [0, 1], "finite"),
    ],
)
def test_a_sorted_table_is_checked(times, states, message):
    table = {"time": np.array(times), "state": np.array(states)}
    with pytest.raises(ValueError, match=message):
        CTMC.from_paths(table, time="time", state="state")
