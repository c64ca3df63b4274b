"""from_paths and from_panel, against closed forms and a likelihood written out with SciPy."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse

import cmarkov
from cmarkov import CTMC

COLUMNS = {"id": "id", "time": "time", "state": "state"}
ILLNESS = CTMC.from_rates({(0, 1): 0.3, (1, 0): 0.2, (0, 2): 0.05, (1, 2): 0.4})
ALLOWED = ILLNESS.generator > 0


def table(*rows):
    return pd.DataFrame(rows, columns=["id", "time", "state"])


def visits(chain, n_subjects, seed=0, n_visits=6):
    """States at random visits, and the exact time of entering the last state."""
    random = np.random.default_rng(seed)
    paths = pd.DataFrame(chain.sample(0, 2.0 * n_visits, n_subjects, random))
    times = random.uniform(0.3, 2, (n_subjects, n_visits)).cumsum(axis=1)
    times -= times[:, :1]
    planned = pd.DataFrame({"id": np.arange(n_subjects).repeat(n_visits), "time": times.ravel()})
    seen = pd.merge_asof(planned.sort_values("time"), paths.sort_values("time"), "time", by="id")
    last = chain.n_states - 1
    deaths = paths[(paths.state == last) & (paths.time < times[paths.id, -1])]
    rows = pd.concat([seen[seen.state != last], deaths])
    return rows.sort_values(["id", "time"], ignore_index=True)


def written_out(data, generator_at, exact, meanings=None):
    """The log-likelihood, summed over every sequence of states that the rows may stand for."""
    total = 0.0
    for _, own in data.groupby("id"):
        rows = list(own.itertuples())
        steps = []
        for before, after in itertools.pairwise(rows):
            generator = generator_at(before)
            step = linalg.expm(generator * (after.time - before.time))
            steps.append(step @ np.maximum(generator, 0) if after.state == exact else step)
        options = [(meanings or {}).get(row.state, [row.state]) for row in rows]
        chances = [
            np.prod([step[i, j] for step, i, j in zip(steps, path, path[1:], strict=False)])
            for path in itertools.product(*options)
        ]
        total += np.log(sum(chances) / len(options[0]))
    return total


def assert_is_the_maximum(chain, log_likelihood):
    """Checks the value, the slope and the standard errors by differences of `log_likelihood`."""
    free = np.nonzero(chain.generator > 0)

    def at(shift):
        rates = chain.generator.copy()
        rates[free] *= np.exp(shift)
        return log_likelihood(CTMC.from_rates(rates).generator)

    moves = 1e-3 * np.eye(len(free[0]))
    centre, up, down = at(0), np.array([*map(at, moves)]), np.array([*map(at, -moves)])
    assert centre == pytest.approx(chain.log_likelihood, abs=1e-9)
    assert_allclose((up - down) / 2e-3, 0, atol=1e-4)
    curvature = np.diag(up + down - 2 * centre)
    for i, j in itertools.combinations(range(len(moves)), 2):
        curvature[i, j] = curvature[j, i] = at(moves[i] + moves[j]) - up[i] - up[j] + centre
    errors = np.sqrt(np.linalg.inv(-curvature / 1e-6).diagonal()) * chain.generator[free]
    assert_allclose(chain.estimates.rates().standard_error[free], errors, rtol=5e-3)


@pytest.fixture(scope="module")
def panel():
    return visits(ILLNESS, 60)


@pytest.mark.parametrize("exact", [None, 2])
def test_a_panel_fit_is_the_maximum_of_the_likelihood(panel, exact):
    chain = CTMC.from_panel(panel, **COLUMNS, allowed=ALLOWED, exact=exact)
    assert_is_the_maximum(chain, lambda generator: written_out(panel, lambda _: generator, exact))


def test_censored_states_are_summed_over(panel):
    data, meanings = panel.copy(), {9: [0, 1]}
    data.loc[(data.index % 4 == 0) & (data.state < 2), "state"] = 9
    chain = CTMC.from_panel(data, **COLUMNS, allowed=ALLOWED, exact=2, censored=meanings)
    assert chain.states == [0, 1, 2]
    assert_is_the_maximum(chain, lambda q: written_out(data, lambda _: q, 2, meanings))


@pytest.mark.parametrize("censor", [False, True])
def test_covariates_hold_from_their_row_to_the_next(panel, censor):
    random = np.random.default_rng(1)
    data = panel.assign(
        dose=random.normal(50, 9, len(panel)), site=np.array([*"xyz"])[panel.id % 3]
    )
    data.loc[(data.index % 5 == 1) & (data.state < 2) & censor, "state"] = 9
    meanings, acting = {9: [0, 1]}, {"dose": None, "site": {0: 1}}
    chain = CTMC.from_panel(
        data, **COLUMNS, allowed=ALLOWED, exact=2, censored=meanings, covariates=acting
    )
    found = written_out(
        data, lambda row: chain.at(dose=row.dose, site=row.site).generator, 2, meanings
    )
    assert found == pytest.approx(chain.log_likelihood, abs=1e-8)
    ratios = chain.estimates.hazard_ratios()
    assert list(ratios) == ["dose", "site=y", "site=z"]
    assert np.isnan(ratios["site=y"].value[1, 2])
    change = chain.at(site="z").generator[0, 1] / chain.at(site="x").generator[0, 1]
    assert change == pytest.approx(ratios["site=z"].value[0, 1])
    assert "Hazard ratio for site=z" in str(chain)


@pytest.mark.parametrize("estimate", [CTMC.from_panel, CTMC.from_paths])
def test_a_binary_covariate_on_every_rate_equals_two_separate_fits(estimate):
    groups = [visits(ILLNESS, 400, 2), visits(CTMC(ILLNESS.generator * 1.5), 400, 3)]
    both = pd.concat([g.assign(id=g.id + 1000 * k, treated=k) for k, g in enumerate(groups)])
    joint = estimate(both, **COLUMNS, allowed=ALLOWED, covariates="treated")
    apart = [estimate(group, **COLUMNS, allowed=ALLOWED) for group in groups]
    assert joint.log_likelihood == pytest.approx(sum(q.log_likelihood for q in apart), abs=1e-6)
    for k, alone in enumerate(apart):
        assert_allclose(joint.at(treated=k).estimates.rates(), alone.estimates.rates(), rtol=2e-3)


@pytest.mark.parametrize("factor", [1e-9, 86400, 1e15])
def test_the_time_unit_does_not_matter(panel, factor):
    plain, scaled = (
        CTMC.from_panel(panel.assign(time=panel.time * f), **COLUMNS, allowed=ALLOWED, exact=2)
        for f in (1, factor)
    )
    assert_allclose(np.array(scaled.estimates.rates()) * factor, plain.estimates.rates(), rtol=1e-5)


def test_tables_as_people_keep_them(panel):
    names = np.array(["well", "ill", "dead"])
    expected = CTMC.from_panel(panel, **COLUMNS, allowed=ALLOWED, exact=2).generator
    blank = panel[panel.state < 2].assign(time=lambda rows: rows.time + 1e-3, state=None)
    data = pd.concat([panel.assign(state=names[panel.state]), blank])
    data = pd.concat([data, data.iloc[:9]]).sample(frac=1, random_state=0)
    data["time"] = pd.Timestamp("2024-03-01", tz="Europe/Oslo") + pd.to_timedelta(data.time, "h")
    allowed = {"well": ["ill", "dead"], "ill": ["well", "dead"]}
    for frame in (data, pl.from_pandas(data)):
        chain = CTMC.from_panel(
            frame, **COLUMNS, allowed=allowed, exact="dead", states=names, unit="hour"
        )
        assert_allclose(chain.generator, expected, rtol=1e-5)
        assert chain.time_unit == "hour"


def test_intervals_cover_the_truth_at_their_level():
    covered = []
    for seed in range(60):
        fit = CTMC.from_panel(visits(ILLNESS, 300, seed), **COLUMNS, allowed=ALLOWED, exact=2)
        _, _, lower, upper = fit.estimates.rates(0.9)
        covered.append(((lower <= ILLNESS.generator) & (upper >= ILLNESS.generator))[ALLOWED])
    assert 0.84 < np.mean(covered) < 0.96


def test_a_rate_that_the_data_put_at_zero():
    data = table(*[(k, t, s) for k in range(20) for t, s in [(0, "a"), (1, "ab"[k % 2]), (3, "b")]])
    chain = CTMC.from_panel(data, **COLUMNS, allowed=np.ones((2, 2)))
    _, errors, lower, upper = chain.estimates.rates()
    assert chain.absorbing_states == ["b"]
    assert np.isnan(errors[1, 0]) and lower[1, 0] == 0 < upper[1, 0] < 0.2


def test_rates_that_the_data_cannot_determine_say_so():
    data = table(*[(k, t, s) for k in range(20) for t, s in [(0, "a"), (1, "ab"[k % 2])]])
    chain = CTMC.from_panel(data, **COLUMNS, allowed={"a": "b", "c": "a"})
    errors = chain.estimates.rates().standard_error
    assert chain.generator[0, 1] == pytest.approx(np.log(2))
    assert errors[0, 1] == pytest.approx(20**-0.5, rel=1e-3) and errors[2, 0] == np.inf
    assert "not determined" in str(chain)
    ridge = CTMC.from_panel(data, **COLUMNS, allowed={"a": "b", "b": "a"})
    assert np.isinf(ridge.estimates.rates().standard_error).all()


def test_large_panels_give_the_same_bits_on_any_number_of_threads():
    data = visits(ILLNESS, 6000)
    one, three = (CTMC.from_panel(data, **COLUMNS, exact=2, n_jobs=jobs) for jobs in (1, 3))
    assert_array_equal(one.generator, three.generator)
    errors = one.estimates.rates().standard_error
    assert (abs(one.generator - ILLNESS.generator) <= 4 * errors).all()


def test_rates_from_paths_are_jumps_over_time():
    data = table((1, 0, "a"), (1, 2, "b"), (1, 3, "a"), (1, 7, "a"), (2, 5, "a"), (2, 7, "b"))
    chain = CTMC.from_paths(data, **COLUMNS)
    assert_allclose(chain.generator, [[-0.25, 0.25], [1, -1]])
    assert_allclose(chain.estimates.rates().standard_error[0, 1], 2**0.5 / 8)
    assert_allclose(chain.estimates.sojourn_times().standard_error, [4 / 2**0.5, 1])
    assert chain.log_likelihood == pytest.approx(2 * np.log(0.25) - 3)
    watched = CTMC.from_paths(data, **COLUMNS, until=10)
    assert_allclose(watched.generator, [[-2 / 11, 2 / 11], [0.25, -0.25]])
    dated = data.assign(time=np.datetime64("2025-01-01") + data.time.to_numpy())
    assert_allclose(
        CTMC.from_paths(dated, **COLUMNS, until="2025-01-11").generator, watched.generator
    )


def test_an_allowed_jump_that_never_happens_has_a_likelihood_ratio_bound():
    chain = CTMC.from_paths(table((1, 0, 0), (1, 4, 0)), **COLUMNS, allowed={0: 1, 1: 0})
    _, errors, _, upper = chain.estimates.rates()
    assert upper[0, 1] == pytest.approx(3.841459 / 2 / 4) and errors[1, 0] == np.inf


def test_paths_over_many_states_give_a_sparse_chain(tmp_path):
    n = 30_000
    chain = CTMC.from_paths({"t": np.arange(n) / 2, "s": np.arange(n)}, time="t", state="s")
    cmarkov.save(chain, tmp_path / "chain")
    chain = cmarkov.load(tmp_path / "chain")
    assert sparse.issparse(chain.generator)
    assert chain.estimates.rates().standard_error[5, 6] == pytest.approx(2, rel=1e-14)
    assert chain.hitting_time(n - 1)[0] == pytest.approx((n - 1) / 2)


ROWS = [("p", 0, 1), ("p", 1, 2), ("q", 0, 1), ("q", 1, 3), ("q", 2, 2)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"allowed": {1: 2, 2: 3}}, "id 'q', row 4: 3 followed by 2 is impossible"),
        ({"exact": 3}, "id 'q', row 4: 3 followed by 2 is impossible"),
        ({"allowed": {1: 3, 3: 2}, "exact": 3}, "must be absorbing, but 3 -> 2"),
        ({"allowed": np.ones((4, 4))}, "there are 3 states"),
        ({"states": [1, 2]}, "id 'q', row 3: unknown state 3"),
        ({"exact": [4]}, "unknown state in exact 4"),
        ({"state": "status"}, "no column 'status'"),
        ({"covariates": ["age"]}, "no column 'age'"),
        ({"covariates": ["gap"]}, "id 'q', row 2: covariate 'gap' is missing"),
        ({"covariates": ["same"]}, "'same' is always 7"),
        ({"covariates": {"time": {2: 1}}}, "2 -> 1, which is not an allowed"),
        ({"censored": [3]}, "must map"),
        ({"censored": {3: [1, 2]}, "exact": 2}, "no exact one"),
        ({"time": "same"}, "id 'p', row 0 and row 1 have the same time"),
        ({"id": "row"}, "no id is observed at two different times"),
    ],
)
def test_bad_panels(options, message):
    data = table(*ROWS).assign(gap=[1, 2, np.nan, 3, 4], same=7, row=range(5))
    with pytest.raises(ValueError, match=message):
        CTMC.from_panel(data, **{**COLUMNS, **options})


def test_a_contradiction_across_a_censored_row_is_found():
    data = table(("a", 0, 1), ("a", 1, 2), ("b", 0, 2), ("b", 1, 9), ("b", 2, 1))
    with pytest.raises(ValueError, match="id 'b', row 4: 9 followed by 1 is impossible"):
        CTMC.from_panel(data, **COLUMNS, allowed={1: 2}, censored={9: [1, 2]})


def test_an_observation_too_improbable_for_floats_is_named():
    rows = [(k, t, s) for k in range(9000) for t, s in [(0, 0), (1, k % 2)]]
    with pytest.raises(ValueError, match=r"id -1, row 18001: .*check its time"):
        CTMC.from_panel(table(*rows, (-1, 0, 0), (-1, 2000, 0)), **COLUMNS)


def test_bad_paths():
    with pytest.raises(ValueError, match="id 'q', row 3: 1 followed by 3 is not an allowed"):
        CTMC.from_paths(table(*ROWS), **COLUMNS, allowed={1: 2, 2: 3, 3: 2})
    with pytest.raises(ValueError, match=r"id 'q', row 4 is later than until=1\.5"):
        CTMC.from_paths(table(*ROWS), **COLUMNS, until=1.5)
    with pytest.raises(ValueError, match="until must be a time like"):
        CTMC.from_paths(table(*ROWS), **COLUMNS, until="2025-01-01")
    with pytest.raises(ValueError, match="is the state a measurement"):
        CTMC.from_panel({"t": range(5000), "x": np.arange(5000) / 7}, time="t", state="x")


@pytest.mark.parametrize("ids", [np.arange(40) // 2, np.zeros(40)])
def test_a_rate_that_runs_to_infinity_is_not_determined(ids):
    chain = CTMC.from_panel({"id": ids, "time": range(40), "state": [0, 1] * 20}, **COLUMNS)
    _, errors, _, upper = chain.estimates.rates()
    assert errors[0, 1] == upper[0, 1] == np.inf


def test_a_group_that_never_jumps_has_no_hazard_ratio():
    rows = [(k, t, s) for k in range(60) for t, s in [(0, 0), (1, int(k % 4 == 0))]]
    data = table(*rows).assign(odd=lambda rows: rows.id % 2)
    for estimate in (CTMC.from_panel, CTMC.from_paths):
        ratio = estimate(data, **COLUMNS, covariates="odd").estimates.hazard_ratios()["odd"]
        assert ratio.value[0, 1] < 1e-3 and ratio.standard_error[0, 1] == np.inf


@pytest.mark.parametrize("estimate", [CTMC.from_panel, CTMC.from_paths])
@pytest.mark.parametrize("levels", ["xyz", "zxy", "xw", "wzx"])
def test_a_level_that_is_not_determined_leaves_the_others_their_errors(estimate, levels, tmp_path):
    """Level z never recovers, and level w is never ill."""
    chains = {
        "x": ILLNESS,
        "y": CTMC(ILLNESS.generator * 1.5),
        "z": CTMC.from_rates(np.triu(ILLNESS.generator)),
        "w": CTMC.from_rates(np.eye(3, k=2) / 4),
    }
    groups = {level: visits(chains[level], 150, ord(level)) for level in levels}
    data = pd.concat([g.assign(id=g.id + 1000 * ord(k), site=k) for k, g in groups.items()])
    data["site"] = pd.Categorical(data.site, list(levels))
    cmarkov.save(estimate(data, **COLUMNS, allowed=ALLOWED, covariates="site"), tmp_path / "fit")
    joint = cmarkov.load(tmp_path / "fit")
    for level in levels:
        found = joint.at(site=levels[0]).at(site=level).estimates
        if level in "zw":
            assert found.rates().standard_error[1, 0] == np.inf
            assert (found.sojourn_times().standard_error[1] == np.inf) == (level == "w")
        else:
            alone = estimate(groups[level], **COLUMNS, allowed=ALLOWED).estimates
            assert_allclose(found.rates(), alone.rates(), rtol=5e-3)
            assert_allclose(found.sojourn_times(), alone.sojourn_times(), rtol=5e-3)
