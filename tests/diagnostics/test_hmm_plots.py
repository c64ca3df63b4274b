import numpy as np
import pytest
from diagnostic_models import FAMILIES, draw, gaussian, make, sticky

from cmarkov import diagnose_hmm, hmm, plot

pytest.importorskip("matplotlib")
MODEL = gaussian(sticky(2), [100, 110])
X = np.array([100, 101, 110, np.nan, 109, 99])


@pytest.fixture
def figure():
    from matplotlib.figure import Figure

    return Figure(layout="constrained")


@pytest.fixture
def ax(figure):
    return figure.subplots()


def test_the_background_is_the_decoded_path(ax):
    plot.plot_states(MODEL, X, [5, 1], ax=ax)
    key = [patch.get_facecolor()[:3] for patch in ax.get_legend().get_patches()]
    np.testing.assert_allclose(
        ax.collections[0].get_array()[0], np.take(key, [0, 0, 1, 1, 1, 0], 0)
    )
    boundary, line = ax.lines
    assert boundary.get_xdata()[0] == 4.5
    np.testing.assert_array_equal(line.get_ydata(), [100, 101, 110, np.nan, 109, np.nan, 99])
    assert ax.get_xlim() == (-0.5, 5.5)
    assert 98 < ax.get_ylim()[0] < 99


def test_a_long_sequence_keeps_its_spikes(ax):
    long = draw(MODEL, 300_000)[0]
    long[123_457] = 150
    plot.plot_states(MODEL, long, ax=ax)
    outline = ax.collections[1].get_paths()[0].vertices
    assert len(outline) < 4000
    assert outline[outline[:, 1].argmax()] == pytest.approx([123_457, 150], rel=2e-3)


@pytest.mark.parametrize("filtered", [False, True])
@pytest.mark.parametrize("length", [40, 3000])
def test_posteriors_of_many_states(ax, filtered, length):
    model = make("diag", sticky(12))
    data, _ = draw(model, length)
    plot.plot_posteriors(model, data, filtered=filtered, ax=ax)
    rows = model.filter_proba(data) if filtered else model.predict_proba(data)
    expected = rows.reshape(min(length, 1500), -1, 12).mean(axis=1).T
    np.testing.assert_allclose(ax.images[0].get_array(), expected)


def test_stacked_posteriors(ax):
    plot.plot_posteriors(MODEL, X, ax=ax)
    lowest = ax.collections[0].get_paths()[0]
    assert [lowest.contains_point((step, 0.5)) for step in range(6)] == [1, 1, 0, 0, 0, 1]


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_and_column_names(ax, zone):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(draw(make("diag", sticky(2)), 50)[0], columns=["a", "$b$"])
    model = hmm.GaussianHMM(2, random_state=0).fit(frame)
    times = pd.date_range("1970-01-11", periods=50, tz=zone)
    plot.plot_states(model, frame, feature="$b$", times=times, ax=ax)
    assert ax.lines[0].get_ydata().tolist() == frame["$b$"].tolist()
    assert ax.lines[0].get_xdata()[0] == (10 if zone is None else 10 - 9 / 24)
    assert ax.get_ylabel() == r"\$b\$"


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_with_awkward_names(figure, family):
    model = make(family, sticky(2), levels=[0, 0])
    data, _ = draw(model, 200)
    names = [r"$\nonsense$", "_hidden"]
    above, below = figure.subfigures(2)
    first, second = above.subplots(2)
    plot.plot_states(model, data, state_names=names, ax=first)
    plot.plot_posteriors(model, data[:1], state_names=names, ax=second)
    report = diagnose_hmm(model, data, state_names=names)
    plot.plot_diagnostics(report, figure=below)
    assert first.get_legend().get_texts()[1].get_text() == "_hidden"
    assert [bar.get_width() for bar in below.axes[0].patches] == pytest.approx(report.occupancy)
    assert "twins" in below.axes[-1].texts[0].get_text()
    if family == "categorical":
        figure.set_size_inches(10, 12)
        figure.draw_without_rendering()


def test_convergence(ax):
    model = hmm.GaussianHMM(2, n_iter=3, tol=1e-30, random_state=0).fit(draw(MODEL, 300)[0])
    plot.plot_convergence(model, ax=ax)
    assert ax.lines[0].get_ydata().tolist() == list(model.monitor_.history)
    assert ax.get_title("left") == "Not converged after 3 iterations"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"feature": 1}, "feature must be 0 to 0"),
        ({"feature": "a"}, "not 'a'"),
        ({"times": [1, 2]}, "each of 6 rows"),
        ({"times": [0, 1, 2, 0, 1, 2]}, "0 follows 2 in row 3"),
        ({"times": list("abcdef")}, "numbers or dates"),
        ({"state_names": "abc"}, "3 labels"),
    ],
)
def test_bad_input(ax, options, message):
    with pytest.raises(ValueError, match=message):
        plot.plot_states(MODEL, X, ax=ax, **options)


def test_an_unfitted_model_has_no_convergence(ax):
    with pytest.raises(ValueError, match="call fit"):
        plot.plot_convergence(MODEL, ax=ax)
