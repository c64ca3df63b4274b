"""What a CTMC answers, against closed forms."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, sparse, stats

from cmarkov import CTMC

MACHINE = {("up", "slow"): 0.2, ("slow", "up"): 1.0, ("slow", "down"): 0.5, ("down", "up"): 2.0}
FORK = {("a", "b"): 1.0, ("a", "c"): 3.0, ("c", "d"): 2.0, ("d", "c"): 6.0}


@pytest.fixture(params=["dense", "sparse"])
def make(request):
    def build(rates):
        chain = CTMC.from_rates(rates)
        form = np.array if request.param == "dense" else sparse.coo_matrix
        return CTMC(form(chain.generator), chain.states)

    return build


def test_long_run_and_mean_times(make):
    chain = make(MACHINE)
    assert chain.states == ["up", "slow", "down"]
    assert_allclose(chain.stationary(), np.array([30, 4, 1]) / 35)
    assert_allclose(chain.limit("down"), chain.stationary())
    assert_allclose(chain.sojourn_times(), [5, 2 / 3, 0.5])
    assert_allclose(chain.hitting_time("down"), [17, 12, 0])
    assert_array_equal(chain.occupancy("up"), [np.inf] * 3)


def test_several_ends(make):
    chain = make(FORK)
    assert chain.absorbing_states == ["b"]
    assert_allclose(chain.limit("a"), [0, 1 / 4, 9 / 16, 3 / 16])
    assert_allclose(chain.limit({"a": 0.5, "b": 0.5}), chain.transient({"a": 0.5, "b": 0.5}, 1e3))
    assert_allclose(chain.occupancy("a"), [0.25, np.inf, np.inf, np.inf])
    assert_allclose(chain.occupancy("c"), [0, 0, np.inf, np.inf])
    assert_allclose(chain.hitting_time("d"), [np.inf, np.inf, 0.5, 0])
    assert_allclose(chain.hitting_probability("d"), [0.75, 0, 1, 1])
    assert_allclose(chain.hitting_probability("d", avoid="c"), [0, 0, 0, 1])
    with pytest.raises(ValueError, match="not unique"):
        chain.stationary()


def test_the_jump_chain(make):
    jumps = make(FORK).jump_chain()
    assert jumps.states == list("abcd")
    expected = [[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]]
    assert_allclose(sparse.csr_array(jumps.transmat).toarray(), expected)


@pytest.mark.parametrize("rate", [1e-9, 2.0, 1e7])
@pytest.mark.parametrize("stages", [1, 4, 60])
def test_first_passage_through_equal_stages_is_erlang(make, rate, stages):
    chain = make({(k, k + 1): rate for k in range(stages + 1)})
    passage, exact = chain.first_passage(0, stages), stats.gamma(stages, scale=1 / rate)
    times = np.array([0.01, 0.5, 1, 3, 8]) * exact.mean()
    levels = np.array([1e-30, 1e-6, 0.05, 0.5, 0.99, 1 - 1e-12])
    assert passage.mean == pytest.approx(exact.mean(), rel=1e-12)
    assert passage.probability == 1
    assert_allclose(passage.cdf(times), exact.cdf(times), rtol=1e-10)
    assert_allclose(passage.survival(times), exact.sf(times), rtol=1e-10)
    assert_allclose(passage.pdf(times), exact.pdf(times), rtol=1e-10)
    assert_allclose(passage.quantile(levels), exact.ppf(levels), rtol=1e-8)
    assert_array_equal(passage.quantile([0, 1]), [0, np.inf])


def test_a_passage_that_may_never_end(make):
    passage = make(FORK).first_passage("a", "b")
    assert (passage.mean, passage.median) == (np.inf, np.inf)
    assert passage.probability == pytest.approx(0.25)
    assert passage.quantile(0.2) == pytest.approx(-np.log(1 - 0.2 / 0.25) / 4)
    assert passage.quantile(0.25) == np.inf
    assert make(FORK).first_passage("b", "a").quantile(0.1) == np.inf
    assert "probability 0.25" in repr(passage)


def test_a_passage_that_may_be_over_already(make):
    passage = make(MACHINE).first_passage({"up": 0.7, "down": 0.3}, "down")
    assert passage.quantile(0.3) == 0
    assert passage.cdf(passage.quantile(0.31)) == pytest.approx(0.31)
    assert integrate.quad(passage.survival, 0, np.inf)[0] == pytest.approx(passage.mean)
    assert make(MACHINE).first_passage("up", "up").quantile(1) == 0


def test_the_fastest_rate_allowed_leaves_the_slow_ones_their_effect():
    chain = CTMC.from_rates({(0, 1): 1e-20, (1, 2): 9e249, (2, 3): 2e-20})
    first, third = np.exp(-1), np.exp(-1) - np.exp(-2)
    expected = [first, first * 1e-20 / 9e249, third, 1 - first - third]
    assert_allclose(chain.transition_matrix(1e20)[0], expected, rtol=1e-12)
    assert_allclose(chain.transient(0, 1e20), expected, rtol=1e-12)


def test_quantiles_across_twenty_orders_of_magnitude():
    chain = CTMC.from_rates({(0, 2): 1e10, (0, 1): 1e10, (1, 2): 1e-10})
    passage, levels = chain.first_passage(0, 2), np.array([0.01, 0.4999, 0.5001, 0.9999])
    assert_allclose(passage.cdf(passage.quantile(levels)), levels, rtol=1e-9)


def test_simulated_paths_follow_the_transient_distribution(make):
    chain = make(MACHINE)
    paths = pd.DataFrame(chain.sample("slow", 1.5, 40_000, random_state=0)).groupby("id")
    assert (paths.first().time == 0).all() and (paths.last().time == 1.5).all()
    counts = paths.last().state.value_counts()[chain.states]
    assert stats.chisquare(counts, 40_000 * chain.transient("slow", 1.5)).pvalue > 0.001


def test_simulated_absorption_times_follow_the_first_passage():
    chain = CTMC.from_rates({(0, 1): 2, (1, 0): 1, (1, 2): 0.5})
    table = chain.sample([0.5, 0.5, 0], 1e300, 5000, np.random.RandomState(1))
    ends = table["time"][table["state"] == 2]
    assert len(ends) == 5000
    assert stats.kstest(ends, chain.first_passage([0.5, 0.5, 0], 2).cdf).pvalue > 0.001


def test_sampling_is_repeatable_and_bounded():
    chain = CTMC.from_rates(MACHINE)
    assert_array_equal(chain.sample("up", 1e5, 1, 3)["time"], chain.sample("up", 1e5, 1, 3)["time"])
    assert len(chain.sample("up", 0, 5)["id"]) == 5
    for arguments in ((1e18, 1), (1, 10**12)):
        with pytest.raises(ValueError, match="more than 200,000,000 rows"):
            chain.sample("up", *arguments)


def test_a_frame_brings_its_labels_in_any_column_order():
    frame = pd.DataFrame([[1, -1], [-2, 2]], index=["on", "off"], columns=["off", "on"])
    assert CTMC(frame).states == ["on", "off"]
    assert_array_equal(CTMC(frame).generator, [[-1, 1], [2, -2]])
    assert_array_equal(CTMC(frame, ["off", "on"]).generator, [[-2, 2], [1, -1]])


def test_the_generator_is_a_locked_copy():
    given = np.array([[-1.0, 1], [2, -2]])
    chain = CTMC(given)
    given[0] = -5, 5
    assert chain.generator[0, 1] == 1
    for copy in (chain, pickle.loads(pickle.dumps(chain))):
        with pytest.raises(ValueError, match="read-only"):
            copy.generator[0, 1] = 3


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("generator", "message"),
    [
        ([[-1, 1], [2, -1.9]], r"row 1 .*'b'.* sums to 0.1"),
        ([[0.9, 0.1], [0.2, 0.8]], "row 0 .*MarkovChain"),
        ([[0, 1], [1, 0.0]], "row 0"),
        ([[-1, 1], [-2, 2]], "row 1 .*-2.0 for 'b' -> 'a'"),
        ([[-1, np.nan], [2, -2]], "row 0 .*nan"),
        ([[-1, 1], [2, -np.inf]], "row 1 .*-inf"),
        ([[-1, 1, 0], [2, -2, 0]], "square"),
        ([[-1j, 1j], [2, -2]], "complex"),
    ],
)
def test_a_bad_generator_is_named_by_its_row(form, generator, message):
    with pytest.raises(ValueError, match=message):
        CTMC(form(np.array(generator)), "ab")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda q: q.transient("up", [1, -2]), r"t\[1\] is -2"),
        (lambda q: q.transition_matrix(np.nan), "t is nan"),
        (lambda q: q.occupancy("up", np.inf), "finite"),
        (lambda q: q.transient("up", np.timedelta64(1, "D")), "time unit"),
        (lambda q: q.transient("UP", 1), "unknown start state 'UP'"),
        (lambda q: q.transient([0.5, 0.4, 0], 1), "sums to 0.9"),
        (lambda q: q.first_passage("up", []), "at least one"),
        (lambda q: q.first_passage("up", "down").quantile(50), "between 0 and 1"),
        (lambda q: q.at(age=3), "not estimated with covariates"),
        (lambda q: q.sample("up", 1, 0), "n_paths"),
        (lambda q: CTMC([[-1, 2], [1, -2]]), "transpose"),
        (lambda q: CTMC([[0, 1], [1]]), "rows of the generator differ in length"),
        (lambda q: CTMC.from_rates({("a", "a"): 1}), "different states"),
        (lambda q: CTMC.from_rates([[0, 1e308, 1e308]] * 3), "state 0 sum to inf; the limit"),
        (lambda q: CTMC.from_rates({(0, 1): 1, (1, 2): 1e308}), "state 1 sum to 1e.308; the limit"),
        (lambda q: CTMC(sparse.csr_array([[0, 0], [1e250, -1e250]])), "the limit is 1e.250"),
        (lambda q: CTMC(sparse.coo_array((10**12, 10**12))), "limit"),
        (lambda q: CTMC(np.broadcast_to(0.0, (10**6, 10**6))), "limit"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call(CTMC.from_rates(MACHINE))


def test_the_summary_is_readable_and_short():
    text = str(CTMC.from_rates(FORK))
    assert ["c", "->", "d", "2"] in [line.split() for line in text.splitlines()]
    assert "Absorbing: b" in text
    large = CTMC.from_rates({(k, k + 1): 1 for k in range(5000)})
    assert sparse.issparse(large.generator)
    assert len(str(large).splitlines()) < 100
