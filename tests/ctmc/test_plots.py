import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

from cmarkov import CTMC, HiddenCTMC, plot
from cmarkov.emissions import Gaussian

# Unbalanced mathtext would fail to draw, and Matplotlib hides labels that start with "_".
LABELS = ["$\\oops{$", "_worn", "failed"]
CHAIN = CTMC([[-1, 1, 0], [0, -2, 2], [0, 0, 0]], LABELS)
MODEL = HiddenCTMC.from_parameters(
    CHAIN, Gaussian([[0], [3]], [[1], [1]]), LABELS[0], exact="failed"
)


@pytest.fixture
def ax():
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_transient_curves(ax):
    assert plot.plot_transient(CHAIN, LABELS[0], 3, ax=ax) is ax
    times, shares = ax.lines[0].get_data()
    assert_allclose(shares, np.exp(-times))
    assert [text.get_text() for text in ax.get_legend().get_texts()][1:] == LABELS[1:]


def test_survival_curve(ax):
    plot.plot_survival(CHAIN.first_passage("_worn", "failed"), ax=ax)
    times, survival = ax.lines[0].get_data()
    assert_allclose(survival, np.exp(-2 * times))
    assert survival[-1] == pytest.approx(0.01)


@pytest.mark.parametrize("times", [[0, 1, 2, 3], np.datetime64("2025-01-01") + np.arange(4)])
def test_stages_and_remaining_life(ax, times):
    data = [0, 0.5, 3, np.nan], times, [None, None, None, "failed"]
    plot.plot_stages(MODEL, *data, ax=ax)
    assert len(ax.collections) == 2
    ax.clear()
    plot.plot_remaining_life(MODEL, *data, ax=ax)
    medians = ax.lines[0].get_ydata()
    assert medians[0] == pytest.approx(CHAIN.first_passage(LABELS[0], "failed").median)
    assert medians[-1] == 0


def test_the_rates_of_a_hidden_model(ax):
    plot.plot_transitions(MODEL, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["1", "2"]
