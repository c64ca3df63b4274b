import mpmath
import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from cmarkov import MarkovChain
from cmarkov.chain import solvers
from cmarkov.chain.graph import communicating_classes, periods
from cmarkov.chain.solvers import banded, dense, frontal, mixing

layouts = pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])


def mask(n, *states):
    return np.isin(np.arange(n), states)


def birth_death(up, down):
    return sp.csr_array(sp.diags([up, down], [1, -1]))


def reversible(links, mass):
    """Rates whose stationary distribution is proportional to ``mass``."""
    return sp.csr_array(sp.diags(1 / mass) @ (links + links.T))


def grid(side):
    path = sp.diags(np.ones(side - 1), 1)
    return sp.csr_array(sp.kronsum(path, path))


def expander(n, rng, degree=4):
    rows = np.repeat(np.arange(n), degree)
    columns = rng.integers(n, size=rows.size)
    columns[::degree] = np.roll(np.arange(n), -1)
    return sp.csr_array((rng.uniform(0.1, 1, rows.size), (rows, columns)), shape=(n, n))


@given(st.integers(2, 7), st.integers(0, 2**32))
def test_stiff_systems_match_mpmath_entry_by_entry(n, seed):
    rng = np.random.default_rng(seed)
    rates = 10 ** rng.uniform(-25, 3, (n, n)) * (rng.random((n, n)) < 0.5)
    rates += np.roll(np.diag(10 ** rng.uniform(-25, 3, n)), 1, axis=1)
    with mpmath.workdps(250):
        system = -mpmath.matrix(rates.tolist())
        for i in range(n):
            system[i, i] = -sum(system[i, j] for j in range(n) if j != i)
        inverse = system[1:, 1:] ** -1
        times = [float(x) for x in inverse * mpmath.ones(n - 1, 1)]
        mass = np.array([1.0, *map(float, -system[0, 1:] * inverse)])
    assert_allclose(solvers.stationary_distribution(rates), mass / mass.sum(), rtol=1e-13)
    assert_allclose(solvers.hitting_times(rates, mask(n, 0)), [0, *times], rtol=1e-13)


def shapes():
    rng = np.random.default_rng(0)
    side = 30
    reset = sp.csr_array((np.full(side**2, 0.01), (np.arange(side**2), np.full(side**2, 7))))
    reset.resize((side**2, side**2))
    tree = sp.csr_array((np.ones(499), (np.arange(1, 500), np.arange(499) // 3)), shape=(500, 500))
    band = sp.diags([1.0] * 5, [-5, -3, 1, 2, 5], shape=(700, 700))
    found = {
        "dense": sp.csr_array(np.ones((150, 150))),
        "grid": grid(side) + grid(side).T,
        "grid with a hub": grid(side) + grid(side).T + reset,
        "tree": tree + tree.T,
        "band": sp.csr_array(band),
        "thin expander": expander(900, rng, 2),
        "expander": expander(900, rng),
    }
    for matrix in found.values():
        matrix.data *= rng.uniform(0.5, 1, matrix.nnz)
    return found


@pytest.mark.parametrize("route", ["banded", "frontal", "iterative"])
@pytest.mark.parametrize("name", shapes())
def test_every_route_matches_lapack(name, route, monkeypatch, isa):
    if route != "banded":
        monkeypatch.setattr(banded, "MAX_WIDTH", -1)
    if route == "iterative":
        monkeypatch.setattr(frontal, "MAX_FRONT", 0)
    rates = shapes()[name]
    n = rates.shape[0]
    system = np.diag(rates.sum(axis=1)) - rates.toarray()
    mass = np.linalg.solve(system.T + 1, np.ones(n))
    assert_allclose(solvers.stationary_distribution(rates), mass, rtol=1e-7, atol=1e-13)
    inverse = np.linalg.inv(system[2:, 2:])
    assert_allclose(solvers.hitting_times(rates, mask(n, 0, 1))[2:], inverse.sum(1), rtol=1e-7)
    ends = -inverse @ system[2:, :2]
    first = solvers.hitting_probabilities(rates, mask(n, 0), mask(n, 1))
    assert_allclose(first[2:], ends[:, 0], atol=1e-8)
    stopped = sp.diags(1.0 * ~mask(n, 0, 1)) @ rates
    times, found = solvers.absorption(stopped, communicating_classes(stopped))
    assert_allclose(times[2:], inverse.sum(1), rtol=1e-7)
    assert_allclose(found[2:], ends, atol=1e-8)


@pytest.mark.parametrize("band", [3, 40, 300])
def test_large_stiff_fronts_keep_every_entry_at_any_thread_count(band, isa, monkeypatch):
    rng, n = np.random.default_rng(band), 293
    links = np.triu(np.tril(10 ** rng.uniform(-12, 0, (n, n)), band), 1)
    mass = 10 ** rng.uniform(-40, 0, n)
    rates = (links + links.T) / mass[:, None]
    inside = rng.random(n) < 0.95

    def solve():
        times = solvers.hitting_times(rates, ~inside)
        return (
            dense.balance(rates / rates.sum(1)[:, None], n - 1),
            times,
            solvers.stationary_distribution(rates),
        )

    alone = solve()
    flow = np.ldexp(alone[0][:, 0], alone[0][:, 1].astype(int)) / rates.sum(1)
    assert_allclose(flow / flow[0], mass / mass[0], rtol=1e-12)
    # In a reversible chain, what flows out of a set times the time spent there is its mass.
    outflow = (links + links.T)[inside][:, ~inside].sum(1)
    assert_allclose(outflow @ alone[1][inside], mass[inside].sum(), rtol=1e-12)
    monkeypatch.setattr(dense, "_STATES_PER_THREAD", 90)
    monkeypatch.setattr(dense, "thread_count", lambda _: 2)
    for one, other in zip(alone, solve(), strict=True):
        assert (one == other).all()


@layouts
def test_nearly_decomposable_pair(layout):
    matrix = layout(np.array([[1 - 1e-17, 1e-17], [2e-17, 1 - 2e-17]]))
    assert_allclose(solvers.stationary_distribution(matrix), [2 / 3, 1 / 3], rtol=1e-15)


@pytest.mark.parametrize("flip", [1, -1])
def test_a_state_left_with_a_subnormal_probability(flip):
    matrix = np.array([[1, 1e-310], [0.5, 0.5]])[::flip, ::flip]
    assert_allclose(solvers.stationary_distribution(matrix)[::flip], [1, 2e-310])


def test_a_valley_deeper_than_float64_does_not_lose_the_far_side():
    up = np.r_[np.full(600, 0.01), np.full(600, 0.1)]
    result = solvers.stationary_distribution(birth_death(up, up[::-1]))
    assert_allclose(result[[0, 1, -2, -1]], [0.45, 0.045, 0.045, 0.45], rtol=1e-11)


def test_mass_beyond_float64_in_any_state_order():
    rates = birth_death(np.full(149, 1e-9), np.ones(149)).toarray()
    for seed in range(5):
        order = np.random.default_rng(seed).permutation(150)
        result = solvers.stationary_distribution(rates[np.ix_(order, order)])[np.argsort(order)]
        assert_allclose(result[:10], (1 - 1e-9) * 1e-9 ** np.arange(10), rtol=1e-12)


@pytest.mark.parametrize("width", [-1, banded.MAX_WIDTH])
def test_a_grid_with_steep_drift(width, monkeypatch):
    monkeypatch.setattr(banded, "MAX_WIDTH", width)
    rates = 1e-20 * grid(40) + grid(40).T
    assert_allclose(solvers.stationary_distribution(rates)[[0, 1, 41]], [1, 1e-20, 1e-40])


def test_weakly_linked_clusters_are_solved_exactly_or_refused(monkeypatch):
    rng = np.random.default_rng(1)
    links = sp.block_diag([expander(500, rng), expander(500, rng)], format="lil")
    links[0, 999] = 1e-17
    mass = np.r_[np.ones(500), np.full(500, 3.0)]
    rates = reversible(links, mass)
    assert_allclose(solvers.stationary_distribution(rates), mass / mass.sum(), rtol=1e-12)
    monkeypatch.setattr(frontal, "MAX_FRONT", 0)
    with pytest.raises(ValueError, match="mixes too slowly"):
        solvers.stationary_distribution(rates)


def test_a_large_expander():
    rng = np.random.default_rng(2)
    mass = 10 ** rng.uniform(-12, 0, 40_000)
    result = solvers.stationary_distribution(reversible(expander(mass.size, rng), mass))
    assert_allclose(result, mass / mass.sum(), rtol=1e-9)


@layouts
def test_targets_that_may_be_missed(layout):
    matrix = np.zeros((5, 5))
    matrix[[0, 1, 1, 2, 2, 3, 4], [0, 0, 2, 2, 3, 0, 3]] = 1, 0.5, 0.5, 0.75, 0.25, 1, 1
    times = solvers.hitting_times(layout(matrix), mask(5, 3))
    assert times.tolist() == [np.inf, np.inf, 4, 0, 1]
    chances = solvers.hitting_probabilities(layout(matrix), mask(5, 3), mask(5, 4))
    assert chances.tolist() == [0, 0.5, 1, 1, 0]


def test_a_time_beyond_float64_is_not_reported_as_unreachable():
    with pytest.raises(ValueError, match="range of float64"):
        solvers.hitting_times(birth_death(np.full(999, 0.01), np.ones(999)), mask(1000, 999))


@layouts
def test_classes_and_periods(layout):
    matrix = np.zeros((7, 7))
    matrix[[0, 1, 2, 3, 4, 4, 5, 6], [1, 2, 3, 1, 5, 6, 4, 6]] = 1, 1, 1, 1, 0.5, 0.5, 1, 1
    matrix = layout(matrix)
    classes = communicating_classes(matrix)
    assert [group.tolist() for group in classes.members()] == [[0], [1, 2, 3], [4, 5], [6]]
    assert classes.closed.tolist() == [False, True, False, True]
    assert periods(matrix, classes).tolist() == [0, 3, 2, 1]
    with pytest.raises(ValueError, match=r"not unique.*'b' and 'g'"):
        solvers.stationary_distribution(matrix, "abcdefg")
    each = sp.csr_array(solvers.stationary_distributions(matrix)).toarray()
    assert_allclose(each, [[0, 1 / 3, 1 / 3, 1 / 3, 0, 0, 0], [0, 0, 0, 0, 0, 0, 1]])


@pytest.mark.parametrize("chances", [False, True])
@pytest.mark.parametrize(
    "kind", ["plain", "sticky", "generator", "uniform", "clusters", "band", "rare", "trap"]
)
def test_the_shortcut_for_quick_mixing_is_accurate_or_declines(kind, chances, monkeypatch):
    monkeypatch.setattr(mixing, "MIN_STATES", 300)
    monkeypatch.setattr(mixing, "_STATES_PER_ITERATION", 20)
    rng, n = np.random.default_rng(0), 2 * mixing.MIN_STATES + 2
    matrix, inside = rng.dirichlet(np.ones(n), n), np.arange(n) > 1
    goals = np.arange(n) == 0 if chances else None
    if kind == "clusters":
        matrix[np.arange(n) % 2 != np.arange(n)[:, None] % 2] *= 1e-4
    elif kind == "uniform":
        matrix[:] = 1
    elif kind == "band":
        matrix *= 0.8 ** np.abs(np.arange(n) - np.arange(n)[:, None])
    elif kind == "rare":
        matrix[:, :2] *= 1e-12
    elif kind == "trap":
        matrix[5] = np.eye(n)[5]
    elif kind == "sticky":
        matrix += np.diag(rng.uniform(0, 2, n))
    matrix /= matrix.sum(axis=1, keepdims=True)
    if kind == "generator":
        matrix = (matrix - np.eye(n)) * rng.uniform(1e3, 2e3, (n, 1))
    found = mixing.passage(matrix, inside, goals)
    if kind in ("band", "rare", "trap", "clusters"):
        assert found is None
    else:
        times, ends = dense.leave(matrix, np.r_[1, 0, [-1] * (n - 2)].astype(np.int32), 2)
        assert_allclose(found, ends[:, 1] if chances else times, rtol=mixing.TOLERANCE)
        public = (
            solvers.hitting_probabilities(matrix, goals, ~inside)
            if chances
            else solvers.hitting_times(matrix, ~inside)
        )
        assert (public == found).all()


@given(st.integers(1, 40), st.floats(0.5, 5), st.booleans(), st.integers(0, 2**32))
def test_classes_agree_with_the_transitive_closure(n, degree, cycle, seed):
    rng = np.random.default_rng(seed)
    edges, order = rng.random((n, n)) < degree**2 / 5 / n, rng.permutation(n)
    edges[order[:-1], order[1:]] |= cycle
    reach = np.linalg.matrix_power(edges | np.eye(n, dtype=bool), n)
    for layout in (np.asarray, sp.csr_array):
        found, closed = communicating_classes(layout(edges * 1.0))
        assert ((found == found[:, None]) == (reach & reach.T)).all()
        assert (closed[found] == (reach <= reach.T).all(axis=1)).all()
        assert [*dict.fromkeys(found.tolist())] == [*range(closed.size)]


@given(st.integers(1, 9), st.integers(0, 2**32))
def test_periods_are_the_gcd_of_return_times(n, seed):
    edges = np.random.default_rng(seed).random((n, n)) < 1.3 / n
    returns = [np.linalg.matrix_power(edges, k).diagonal() * k for k in range(1, 3 * n + 1)]
    classes = communicating_classes(edges * 1.0)
    assert (periods(edges * 1.0, classes)[classes.of_state] == np.gcd.reduce(returns)).all()


@layouts
@pytest.mark.parametrize(("n", "odds"), [(41, 1e-20), (1201, 0.1)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_chances_out_of_a_well_deeper_than_float64(layout, n, odds, shuffle):
    up = np.r_[np.ones(n // 2), np.full(n // 2, odds)]
    down = up[::-1].copy()
    up[-1] *= 3
    with mpmath.workdps(30):
        heights = np.cumprod([1, *(mpmath.mpf(d) / u for d, u in zip(down, up[1:], strict=False))])
        wanted = np.r_[0, heights.cumsum() / heights.sum()].astype(float)
    order = np.random.default_rng(0).permutation(n) if shuffle else np.arange(n)
    rates = layout(birth_death(up, down).toarray()[np.ix_(order, order)])
    found = solvers.hitting_probabilities(rates, order == n - 1, order == 0)
    assert_allclose(found, wanted[order], rtol=1e-12)
    assert (solvers.hitting_probabilities(rates, order == 0, order < 0) == 1).all()


@pytest.mark.parametrize(("below", "above"), [(0, 2), (1, 1), (3, 8), (17, 7), (9, 33)])
def test_stiff_bands_agree_with_dense_elimination(below, above, isa):
    rng, n = np.random.default_rng(below), 70 + below
    rates = np.triu(np.tril(10 ** rng.uniform(-4, 0, (n, n)), above), -below)
    assert_allclose(banded.stationary(sp.csr_array(rates)), dense.stationary(rates), rtol=1e-12)
    exits = np.full(n, -1, np.int32)
    exits[[*rng.choice(n - 1, 10, replace=False), -1]] = range(11)
    rates[:, exits == 3] = 1e-17
    found = banded.leave(sp.csr_array(rates), exits, 11)
    for ours, theirs in zip(found, dense.leave(rates, exits, 11), strict=True):
        assert_allclose(ours, theirs, rtol=1e-12)


def test_absorbing_states_beside_a_closed_cycle():
    matrix = np.array([[0, 0.25, 0.75, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 1, 0]])
    chances, classes, steps = MarkovChain(matrix, "abcd").absorption()
    assert (chances[0].tolist(), classes, steps[0]) == ([0.25, 0.75], [["b"], ["c", "d"]], 1)
    matrix[3] = 0, 0, 0, 1
    chances, classes, steps = MarkovChain(matrix, "abcd").absorption()
    assert (chances[0].tolist(), classes, steps[0]) == ([0.25, 0.75], [["b"], ["d"]], 1.75)
