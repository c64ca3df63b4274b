"""P(t), transient solutions and occupancies, entry by entry against mpmath and closed forms."""

import math
import signal
from unittest.mock import Mock

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, stats

from cmarkov import CTMC
from cmarkov._native import exponential
from cmarkov.ctmc.matrices import transition_matrices
from cmarkov.ctmc.transient import Solution, Uniformizer

NEGLIGIBLE = 1e-280


@st.composite
def rate_matrices(draw, orders):
    n = draw(st.integers(2, 6))
    rate = st.just(0.0) | st.floats(-orders, orders).map(lambda exponent: 10.0**exponent)
    return np.reshape(draw(st.lists(rate, min_size=n * n, max_size=n * n)), (n, n))


def exact_generator(rates):
    n = len(rates)
    generator = mpmath.matrix((np.asarray(rates) * (1 - np.eye(n))).tolist())
    for i in range(n):
        generator[i, i] = -sum(generator[i, :])
    return generator


def exact_matrix(rates, t):
    """Enough digits that mpmath's absolute error leaves 1e-280 relatively accurate."""
    with mpmath.workdps(330):
        return np.array(mpmath.expm(exact_generator(rates) * t).tolist(), float)


def exact_occupancy(rates, t):
    n = len(rates)
    with mpmath.workdps(120):
        block = mpmath.zeros(2 * n)
        block[:n, :n], block[:n, n:] = exact_generator(rates), mpmath.eye(n)
        return np.array(mpmath.expm(block * t)[:n, n:].tolist(), float)


def stepped(chain, start, times):
    """Always by the stepping kernel, whatever the planner would choose."""
    out = Solution.empty(len(times), chain.n_states, integrate=True)
    Uniformizer(chain.generator).step(np.array(start, float), np.array(times, float), out)
    return out


def birth_death(n, up, down):
    return sparse.diags([np.full(n - 1, up), np.full(n - 1, down)], [1, -1], dtype=float).tocsr()


@settings(max_examples=30)
@given(rates=rate_matrices(9), exponent=st.floats(-6, 14))
def test_stiff_transition_matrices_match_mpmath_entry_by_entry(isa, rates, exponent):
    t, chain = 10.0**exponent, CTMC.from_rates(rates)
    exact = exact_matrix(rates, t)
    found = chain.transition_matrix(t)
    assert found.min() >= 0
    assert_allclose(found, exact, rtol=1e-12, atol=NEGLIGIBLE)
    for form in (chain, CTMC(sparse.csr_array(chain.generator))):
        assert_allclose(form.transient(0, t), exact[0], rtol=1e-12, atol=NEGLIGIBLE)


@settings(max_examples=15)
@given(rates=rate_matrices(2), exponent=st.floats(-8, 1.5), as_sparse=st.booleans())
def test_stepping_matches_mpmath_within_the_stated_bound(isa, rates, exponent, as_sparse):
    t, chain = 10.0**exponent, CTMC.from_rates(sparse.csr_array(rates) if as_sparse else rates)
    bound = 1e-15 * (abs(chain.generator).max() * t + 300)
    found = stepped(chain, np.eye(len(rates))[0], [t / 3, t])
    assert_allclose(found.distributions[1], exact_matrix(rates, t)[0], bound, NEGLIGIBLE)
    assert_allclose(found.occupancies[1], exact_occupancy(rates, t)[0], bound, 1e-90)


@settings(max_examples=15)
@given(rates=rate_matrices(7), exponent=st.floats(-3, 12))
def test_stiff_occupancies_match_mpmath(rates, exponent):
    t = 10.0**exponent
    found = CTMC.from_rates(rates).occupancy(0, [t, 0, t / 1000])
    assert_allclose(found[0], exact_occupancy(rates, t)[0], rtol=1e-12, atol=1e-80)
    assert not found[1].any()


@pytest.mark.parametrize("n", [1, 2, 3, 5, 7, 9, 13, 16, 17, 33, 70, 101])
@pytest.mark.parametrize("density", [0.15, 1])
def test_every_size_and_layout_agrees_with_scipy(isa, n, density):
    random = np.random.default_rng(n)
    chain = CTMC.from_rates(random.random((n, n)) * (random.random((n, n)) < density))
    times, start = np.array([0, 0.01, 0.4, 3]), random.dirichlet(np.ones(n))
    exact = np.array([linalg.expm(chain.generator * t) for t in times])
    assert_allclose(chain.transition_matrix(times), exact, atol=1e-13)
    assert_allclose(chain.transition_matrix(3), exact[-1], atol=1e-13)
    for form in (chain, CTMC(sparse.csr_array(chain.generator))):
        assert_allclose(stepped(form, start, times).distributions, start @ exact, atol=1e-13)


@pytest.mark.parametrize("n", [30, 60, 150, 600])
@pytest.mark.parametrize("t", [0.01, 2.5, 300])
def test_a_pure_birth_chain_is_poisson_far_into_both_tails(isa, n, t):
    exact = stats.poisson.pmf(np.arange(n - 1), t)
    for rates in (birth_death(n, 1, 0), birth_death(n, 1, 0).toarray()):
        chain = CTMC.from_rates(rates)
        assert_allclose(chain.transient(0, t)[:-1], exact, rtol=1e-11, atol=NEGLIGIBLE)
        if n < 600:
            assert_allclose(chain.transition_matrix(t)[0, :-1], exact, rtol=1e-11, atol=NEGLIGIBLE)


def test_rows_of_a_large_sparse_matrix_come_in_the_order_of_the_times():
    found = CTMC.from_rates(birth_death(700, 1, 0)).transition_matrix([2, 0.5, 2])
    for matrix, t in zip(found, [2, 0.5, 2], strict=True):
        assert_allclose(matrix[40, 40:-1], stats.poisson.pmf(range(659), t), 1e-11, NEGLIGIBLE)


@pytest.mark.parametrize("n", [49, 90, 275])
@pytest.mark.parametrize("links", [1, 3])
def test_a_sparse_series_keeps_every_entry(isa, n, links):
    random = np.random.default_rng(n)
    rates = np.zeros((n, n))
    rates[np.arange(n).repeat(links), random.integers(n, size=links * n)] = 1
    chain = CTMC.from_rates(rates * 10 ** random.uniform(-8, 0, (n, n)))
    for t in (1e-20, 0.7, 90.0):
        found = transition_matrices(chain.generator, np.array([t]), 1)[0]
        expected = [stepped(chain, np.eye(n)[row], [t])[0][0] for row in (0, n // 2, n - 1)]
        assert_allclose(found[[0, n // 2, -1]], expected, 2e-13, NEGLIGIBLE)


@pytest.mark.parametrize("n", [9, 20, 70])
@pytest.mark.parametrize("density", [0.1, 1])
def test_squaring_for_one_start_equals_stepping(isa, n, density):
    random = np.random.default_rng(n)
    rates = (random.random((n, n)) < density) * 10 ** random.uniform(-4, 0, (n, 1))
    chain, start = CTMC.from_rates(rates / rates.sum(axis=1).max()), np.eye(n)[1]
    for times in ([1e-9], [2.2], [30], [900], [0, 1e-3, 1, 5, 17, 100, 300, 900]):
        found = Solution.empty(len(times), n, integrate=True)
        exponential.follow(chain.generator, start, np.array(times, float), *found)
        assert_allclose(found, stepped(chain, start, times), 1e-12, NEGLIGIBLE)


def test_large_products_give_the_same_bits_on_threads_and_can_be_interrupted(monkeypatch):
    chain = CTMC.from_rates(np.random.default_rng(0).random((290, 290)))
    assert_array_equal(chain.transition_matrix(0.05, 1), chain.transition_matrix(0.05, 3))
    monkeypatch.setattr(exponential, "map_chunks", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        chain.transition_matrix(0.05)
    assert np.float64(1e-300) * 1e-20 > 0


@pytest.mark.parametrize("form", [np.triu, sparse.csr_array])
def test_times_that_share_their_steps_get_what_they_would_alone(isa, form):
    n, random = 301, np.random.default_rng(0)
    chain = CTMC.from_rates(form(random.random((n, n)) * (random.random((n, n)) < 0.02)))
    times, start = np.r_[0, 0, np.geomspace(1e-12, 300, 19)], np.eye(n)[3]
    alone = np.concatenate([stepped(chain, start, [t]) for t in times], axis=1)
    assert_allclose(stepped(chain, start, times), alone, 1e-12, NEGLIGIBLE)
    assert_allclose(alone[0, 17], linalg.expm(chain.generator @ np.eye(n) * times[17])[3], 0, 1e-13)


def test_twenty_births_in_a_moment():
    found = CTMC.from_rates(birth_death(30, 1, 0).toarray()).transition_matrix(0.01)
    assert found[0, 20] == pytest.approx(math.exp(-0.01) * 0.01**20 / math.factorial(20), 1e-13, 0)


@pytest.mark.parametrize("t", [1e16, 1e100, 1.7e308])
def test_a_huge_horizon_gives_the_stationary_rows(t):
    chain = CTMC([[-3, 2, 1], [1, -2, 1], [4, 1, -5]])
    assert_allclose(chain.transition_matrix(t), np.tile([9, 11, 4], (3, 1)) / 24, rtol=1e-14)
    assert_allclose(chain.occupancy(0, t) / t, np.array([9, 11, 4]) / 24, rtol=1e-13)
    large = CTMC.from_rates(np.random.default_rng(0).random((110, 110)))
    assert_allclose(large.transition_matrix(t)[7], large.stationary(), rtol=1e-12)


@pytest.mark.parametrize("times", [np.linspace(10, 10.1, 11), np.linspace(10.1, 10, 11)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_late_times_close_together_in_any_order(times, form):
    found = CTMC(form([[-30.0, 30], [10, -10]])).transient([1, 0], times)
    assert_allclose(found, np.tile([0.25, 0.75], (11, 1)), rtol=1e-13)


def test_results_follow_the_order_and_shape_of_the_times():
    chain = CTMC.from_rates(birth_death(300, 1, 2))
    times = np.array([[5, 0], [1, 5]])
    for method in (chain.transient, chain.occupancy):
        found = method(0, times)
        assert found.shape == (2, 2, 300)
        assert_allclose(found.reshape(4, -1), [method(0, t) for t in times.flat], 1e-12, NEGLIGIBLE)
    assert chain.transient(0, []).shape == (0, 300)
    assert chain.transition_matrix([]).shape == (0, 300, 300)


def test_a_chain_that_never_moves():
    for generator in (np.zeros((3, 3)), sparse.csr_array((3, 3))):
        chain = CTMC(generator)
        assert_array_equal(chain.transition_matrix(1e300), np.eye(3))
        assert_allclose(chain.occupancy(1, [0, 2, 1e300]), [[0, 0, 0], [0, 2, 0], [0, 1e300, 0]])


def test_a_large_sparse_chain_stops_once_it_has_settled():
    chain = CTMC.from_rates(birth_death(50_000, 1, 2))
    geometric = 0.5 ** np.arange(1, 50_001)
    early, late = chain.transient(0, [3, 1e18])
    assert_allclose(early, chain.transient(0, 3), rtol=1e-12, atol=NEGLIGIBLE)
    assert_allclose(late, geometric, rtol=1e-10, atol=NEGLIGIBLE)
    assert_allclose(chain.occupancy(0, 1e18)[:50] / 1e18, geometric[:50], rtol=1e-10)


def leaking(n, leak):
    """A quickly mixing queue, and a last state that every other enters at the rate `leak`."""
    return CTMC.from_rates(
        sparse.bmat([[birth_death(n, 1, 2), np.full((n, 1), leak)], [None, [[0.0]]]]).tocsr()
    )


def test_a_slow_leak_is_not_mistaken_for_a_steady_state():
    assert leaking(400, 1e-18).transient(0, 1e18)[-1] == pytest.approx(-math.expm1(-1), rel=1e-11)
    with pytest.raises(ValueError, match="too slow to settle"):
        leaking(6000, 1e-18).transient(0, 1e18)


@pytest.mark.parametrize("leak", [1e-17, 1e-15, 1e-13, 1e-11])
def test_stepping_stops_early_only_within_the_stated_bound(isa, leak):
    rates = np.kron(np.eye(2), [[0, 1], [0.3, 0]]) + leak * np.eye(4, k=2)
    start = np.full(4, 0.25)
    found = stepped(CTMC.from_rates(rates), start, [3000]).distributions[0]
    assert_allclose(found, start @ exact_matrix(rates, 3000), rtol=1e-15 * 3300)


def test_squaring_many_times_at_once_keeps_the_far_tail():
    times = np.linspace(0.5, 40, 7)
    chain = CTMC.from_rates(birth_death(120, 1, 0).toarray())
    found = transition_matrices(chain.generator, times, None)[:, 0, :-1]
    assert_allclose(found, stats.poisson.pmf(range(119), times[:, None]), 1e-11, NEGLIGIBLE)


def test_states_out_of_reach_cost_nothing():
    large, small = (CTMC.from_rates(birth_death(n, 1, 2)) for n in (20_000, 61))
    assert large.first_passage(0, 60).median == pytest.approx(small.first_passage(0, 60).median)
    apart = CTMC.from_rates(sparse.block_diag([birth_death(9000, 1, 1), birth_death(2, 1, 3)]))
    assert_allclose(apart.occupancy(9000, 1e18), np.r_[np.zeros(9000), 0.75e18, 0.25e18])


def test_absurd_requests_are_refused():
    n = 100_000
    ring = CTMC.from_rates(sparse.csr_array((np.ones(n), (range(n), np.arange(1, n + 1) % n))))
    with pytest.raises(ValueError, match=r"1e\+18 uniformization steps over 100,000 states"):
        ring.transient(0, 1e18)
    with pytest.raises(ValueError, match="transient"):
        ring.transition_matrix(1)
    with pytest.raises(ValueError, match="the limit is"):
        ring.transient(0, np.arange(10**5))


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
def test_a_signal_handler_interrupts_stepping_with_its_own_exception():
    def expire(*_):
        raise TimeoutError(float(np.float64(1e-300) * 1e-20).hex())

    chain, previous = (
        CTMC.from_rates(birth_death(1000, 1, 1)),
        signal.signal(signal.SIGALRM, expire),
    )
    try:
        with pytest.raises(TimeoutError) as raised:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            stepped(chain, np.eye(1000)[0], [1e9])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    # Subnormal numbers survive, both inside the handler and afterwards.
    assert str(raised.value) == float(np.float64(1e-300) * 1e-20).hex() == "0x0.00000000007e8p-1022"


def test_the_thread_count_changes_no_bit():
    random = np.random.default_rng(0)
    chain, times = CTMC.from_rates(random.random((12, 12))), random.exponential(size=6000)
    assert_array_equal(chain.transition_matrix(times, 1), chain.transition_matrix(times, 3))


@pytest.mark.parametrize("n", [2, 3, 5, 9, 14])
@pytest.mark.parametrize("scale", [0.01, 1, 300])
def test_the_gradient_matches_the_frechet_derivative(isa, n, scale):
    random = np.random.default_rng(n)
    generator = CTMC.from_rates(random.random((n, n)) * (random.random((n, n)) < 0.6)).generator
    times, weights = scale * random.random(3), random.normal(size=(3, n, n))
    found = np.empty((1, n, n))
    exponential.transition_gradient(generator[None], np.array([0, 3]), times, weights, found)
    by_entry = sum(
        t * linalg.expm_frechet(generator.T * t, weight)[1]
        for t, weight in zip(times, weights, strict=True)
    )
    exact = by_entry - by_entry.diagonal()[:, None]
    assert_allclose(found[0], exact, atol=1e-11 * abs(by_entry).max())


@pytest.mark.parametrize("n", [12, 37, 100, 260])
@pytest.mark.parametrize("kind", ["even", "uneven", "triangular", "weak link", "periodic"])
def test_a_series_shortened_by_its_powers_keeps_every_entry(n, kind):
    random = np.random.default_rng(n)
    rates = random.random((n, n)) / n
    if kind == "uneven":
        rates *= 10 ** random.uniform(-6, 0, (n, 1)) * 10 ** random.uniform(-6, 0, n)
    elif kind == "triangular":
        rates = np.triu(rates)
    elif kind == "weak link":
        rates[:-2, -1], rates[:-3, -2] = 0, 0
        rates[-3, -2] = rates[-2, -1] = 1e-40
    elif kind == "periodic":
        rates = np.add.outer(range(n), range(n)) % 2 / n
    chain = CTMC.from_rates(rates)
    times = np.array([0, 1e-9, 0.02, 0.15, 0.3, 0.7, 1.9, 3.99, 45]) / -chain.generator.min()
    together = chain.transition_matrix(times)
    for t, matrix in zip(times, together, strict=True):
        rows = [0, n // 2, n - 1]
        expected = [stepped(chain, np.eye(n)[row], [t])[0][0] for row in rows]
        assert_allclose(matrix[rows], expected, rtol=2e-13)
        assert_allclose(chain.transition_matrix(t)[rows], expected, rtol=2e-13)


@pytest.mark.parametrize(
    ("start", "t", "message"),
    [
        ([1.5, -0.5], 1.0, "probability -0.5"),
        ([0.5, 0.4], 1.0, "sums to 0.9"),
        ([np.nan, 1.0], 1.0, "probability nan"),
        ([1.0, 0.0], -1.0, "t is -1"),
        ([1.0, 0.0], np.nan, "t is nan"),
    ],
)
def test_one_time_of_a_small_chain_is_checked_like_many(start, t, message):
    with pytest.raises(ValueError, match=message):
        CTMC([[-1, 1], [2, -2]]).transient(np.array(start), t)
