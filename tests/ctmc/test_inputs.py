"""Columns, units and missing values as the frame libraries give them."""

import datetime
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from cmarkov import CTMC, HiddenCTMC, plot
from cmarkov.emissions import Gaussian

COLUMNS = {"id": "id", "time": "time", "state": "state"}
# Two failures at each site, after a total of 4, 16 and 2 days.
LIVES = pd.DataFrame(
    {
        "id": np.arange(6).repeat(2),
        "time": [0, 1, 0, 3, 0, 6, 0, 10, 0, 0.5, 0, 1.5],
        "state": ["up", "down"] * 6,
        "site": np.repeat([1, 2, 3], 4),
    }
)
DATED = LIVES.assign(time=pd.Timestamp("2024-03-01") + pd.to_timedelta(LIVES.time, unit="D"))


def categories(order):
    return LIVES.astype({"site": pd.CategoricalDtype(order)})


@pytest.mark.parametrize("method", ["from_paths", "from_panel"])
@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (categories([1, 2, 3]), {"site=2": 0.25, "site=3": 2}),
        (categories([9, 2, 3, 1]), {"site=3": 8, "site=1": 4}),
        (dict(categories([2, 3, 1]).items()), {"site=3": 8, "site=1": 4}),
        (pa.table(categories([1, 2, 3])), {"site=2": 0.25, "site=3": 2}),
        (
            pl.from_pandas(LIVES)
            .cast({"site": str})
            .cast({"site": pl.Enum(["2", "3", "1"])})
            .lazy(),
            {"site=3": 8, "site=1": 4},
        ),
        (
            pl.from_pandas(LIVES).cast({"site": str}).cast({"site": pl.Categorical}),
            {"site=2": 0.25, "site=3": 2},
        ),
    ],
)
def test_a_categorical_covariate_is_compared_with_its_first_category(table, expected, method):
    options = {"exact": "down"} if method == "from_panel" else {}
    fit = getattr(CTMC, method)(table, **COLUMNS, covariates="site", **options)
    ratios = {name: ratio.value[1, 0] for name, ratio in fit.estimates.hazard_ratios().items()}
    assert ratios == pytest.approx(expected, rel=1e-4)


def test_a_numeric_category_is_chosen_by_its_value():
    fit = CTMC.from_paths(categories([2, 3, 1]), **COLUMNS, covariates="site")
    assert pickle.loads(pickle.dumps(fit)).at(site=1).generator[1, 0] == pytest.approx(0.5, 1e-4)
    with pytest.raises(ValueError, match="is one of 2, 3, 1, not"):
        fit.at(site=1.5)


@pytest.mark.parametrize(
    ("unit", "name", "days"),
    [
        ("hour", "hour", 1 / 24),
        (datetime.timedelta(hours=1), "hour", 1 / 24),
        (pd.Timedelta("7D"), "7 day", 7),
        (np.timedelta64(1500, "ms"), "1.5 s", 1.5 / 86400),
    ],
)
def test_a_chain_fitted_to_dates_keeps_its_unit_and_takes_durations(unit, name, days):
    fit = CTMC.from_paths(DATED, **COLUMNS, unit=unit)
    assert fit.time_unit == name
    lasts = np.exp(-2 * 6 / 22)
    assert fit.transient("up", 2 / days)[1] == pytest.approx(lasts)
    for wait in (datetime.timedelta(2), pd.Series([pd.Timedelta("2D")]), np.timedelta64(48, "h")):
        assert_allclose(fit.transient("up", wait)[..., 1], lasts)
        assert_allclose(fit.transition_matrix(wait)[..., 1, 1], lasts)
        assert_allclose(fit.first_passage("up", "down").survival(wait), lasts)

    hidden = HiddenCTMC.from_parameters(fit, Gaussian([[0]], [[1]]), "up", exact="down")
    assert hidden.score([None, None], ["2024-01-01", "2024-01-03"]) == pytest.approx(np.log(lasts))
    life = hidden.stream().remaining_life(elapsed=pd.Timedelta("1D"))
    assert life.survival(pd.Timedelta("2D")) == pytest.approx(lasts)
    with pytest.raises(ValueError, match="rates are per"):
        HiddenCTMC.from_parameters(fit, hidden.emissions, "up", exact="down", unit="year")


def test_times_that_mean_nothing_are_refused():
    chain = CTMC([[-1, 1], [0, 0]])
    with pytest.raises(ValueError, match="must be numbers"):
        chain.transient(0, datetime.timedelta(1))
    with pytest.raises(ValueError, match=r"t\[1\] is nan"):
        chain.transient(0, np.ma.array([1, 2], mask=[0, 1]))
    hidden = HiddenCTMC.from_parameters(chain, Gaussian([[0], [1]], [[1], [1]]), 0)
    with pytest.raises(ValueError, match=r"row 1 \(sequence 0\) comes after a wait too long"):
        hidden.score([0, 0], [-1e308, 1e308])
    stream = hidden.stream()
    stream.update(0, -1e308)
    with pytest.raises(ValueError, match="a wait too long"):
        stream.update(0, 1e308)


def test_a_stream_takes_every_kind_of_missing_reading():
    hidden = HiddenCTMC.from_parameters([[-1, 1], [1, -1]], Gaussian(np.eye(2), np.ones((2, 2))), 0)
    expected = hidden.filter_proba([[np.nan, np.nan], [np.nan, 2]], [0, 1])[-1]
    for partial in ([pd.NA, 2], (None, 2), pd.Series([pd.NA, 2], dtype="Float64")):
        stream = hidden.stream()
        stream.update(pd.NA, 0)
        assert_allclose(stream.update(partial, 1), expected)


def test_misread_options_name_the_cause():
    with pytest.raises(ValueError, match="'up' is both a state and a label in censored"):
        CTMC.from_panel(LIVES, **COLUMNS, allowed={"up": "down"}, censored={"up": ["down"]})
    with pytest.raises(ValueError, match="or a mapping of each to its successors"):
        CTMC.from_panel(LIVES, **COLUMNS, allowed=[("up", "down")])


@pytest.mark.parametrize("draw", [plot.plot_stages, plot.plot_remaining_life])
def test_dates_on_an_axis_do_not_overlap(draw):
    from matplotlib.figure import Figure

    hidden = HiddenCTMC.from_parameters([[-1, 1], [0, 0]], Gaussian([[0], [1]], [[1], [1]]), 0)
    figure = Figure(figsize=(5, 3))
    ax = draw(hidden, np.zeros(30), pd.date_range("2024-03-20", periods=30), ax=figure.subplots())
    figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert len(boxes) > 3
    assert not any(boxes[k].overlaps(boxes[k + 1]) for k in range(len(boxes) - 1))


@pytest.mark.parametrize("kind", [np.int32, np.int64])
@pytest.mark.parametrize("tidy", [True, False])
def test_a_sparse_generator_is_the_dense_one_however_it_is_stored(kind, tidy):
    random = np.random.default_rng(0)
    for n in (1, 2, 5, 30):
        counts = random.integers(0, n + 1, n)
        columns = [random.choice(n, count, replace=not tidy) for count in counts]
        indices = np.concatenate([np.sort(row) if tidy else row for row in columns])
        data = random.integers(0, 3, len(indices)).astype(float)
        rates = sparse.csr_array((data, indices, np.r_[0, counts.cumsum()]), shape=(n, n))
        rates.indices, rates.indptr = rates.indices.astype(kind), rates.indptr.astype(kind)
        expected = sparse.csr_array(CTMC.from_rates(rates.toarray()).generator)
        for chain in (CTMC.from_rates(rates), CTMC(expected)):
            assert chain.generator.indices.dtype == np.int32
            for part in ("data", "indices", "indptr"):
                assert np.array_equal(getattr(chain.generator, part), getattr(expected, part))
        assert np.array_equal(rates.indices, indices) and rates.data.flags.writeable
