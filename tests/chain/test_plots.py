from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp

from cmarkov import MarkovChain, plot

matplotlib = pytest.importorskip("matplotlib")
P = np.array([[0.75, 0.25], [1.0, 0.0]])


@pytest.fixture
def ax():
    from matplotlib.figure import Figure

    return Figure().subplots()


@pytest.mark.parametrize("model", [MarkovChain(P), SimpleNamespace(transmat_=sp.csr_array(P)), P])
def test_probabilities(model, ax):
    plot.plot_transitions(model, ax=ax)
    assert ax.images[0].get_array().tolist() == [[0.75, 0.25], [1, None]]


def test_a_generator_shows_its_rates(ax):
    plot.plot_transitions([[-30, 30], [10, -10]], log=True, ax=ax)
    assert [text.get_text() for text in ax.texts] == ["30", "10"]


def test_a_large_matrix_is_pooled(ax):
    plot.plot_transitions(MarkovChain(sp.eye_array(100_000)), ax=ax)
    assert np.array_equal(ax.images[0].get_array().filled(0), np.eye(400))


def test_labels_stay_text(ax):
    chain = MarkovChain(P, [r"$\nonsense$", "_hidden"])
    others = ax.figure.subplots(2)
    plot.plot_distribution(chain, "_hidden", 3, ax=ax)
    plot.plot_transitions(chain, ax=others[0])
    plot.plot_stationary(chain, ax=others[1])
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_texts()[1].get_text() == "_hidden"
    assert ax.lines[0].get_ydata().tolist() == [0, 1, 0.75, 0.8125]
    assert [bar.get_width() for bar in others[1].patches] == pytest.approx([0.8, 0.2])


def test_an_hmm_lends_its_state_names(ax):
    from cmarkov.hmm import CategoricalHMM

    model = CategoricalHMM(2).fit_labeled([0, 1, 1, 0], ["dry", "wet", "wet", "dry"])
    names = [text.get_text() for text in plot.plot_transitions(model, ax=ax).get_yticklabels()]
    assert names == list(model.state_names_) != ["0", "1"]
