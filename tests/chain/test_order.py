import numpy as np
import pytest
from scipy.stats import chi2, chi2_contingency

from cmarkov import MarkovChain, TransitionCounts, markov_test, select_order
from cmarkov.chain import order as order_module

STICKY = [[0.7, 0.2, 0.1], [0.2, 0.6, 0.2], [0.3, 0.2, 0.5]]
WITH_ZEROS = [[0.5, 0.5, 0], [0.25, 0.5, 0.25], [0, 0.5, 0.5]]
RARE = [[0.9, 0.097, 0.003], [0.3, 0.69, 0.01], [0.5, 0.3, 0.2]]
MANY = np.random.default_rng(0).dirichlet(np.full(12, 0.5), 12)


def second_order(size):
    flips = np.random.default_rng(0).random(size) < 0.3
    return (np.cumsum(flips.reshape(-1, 2), axis=0) % 2).ravel()


def test_the_statistic_matches_scipy_and_leaves_out_structural_zeros():
    path = MarkovChain(WITH_ZEROS).sample(5000, 0)
    cube = np.zeros((3, 3, 3))
    np.add.at(cube, (path[1:-1], path[:-2], path[2:]), 1)
    tables = [table[table.any(axis=1)][:, table.any(axis=0)] for table in cube]
    statistic = sum(chi2_contingency(t, False, "log-likelihood").statistic for t in tables)
    result = markov_test(path)
    assert result.dof == 1 + 4 + 1
    assert result.statistic == pytest.approx(statistic)
    assert result.p_value == pytest.approx(chi2.sf(statistic, 6))


@pytest.mark.parametrize(
    ("matrix", "length", "order"),
    [
        (STICKY, 3000, 1),
        (STICKY, 60, 1),
        (STICKY, 300, 2),
        (WITH_ZEROS, 1000, 1),
        (RARE, 800, 1),
        (MANY, 600, 1),
        ([[0.3, 0.7]] * 2, 500, 0),
    ],
)
def test_the_false_alarm_rate_is_five_percent(matrix, length, order, monkeypatch):
    monkeypatch.setattr(order_module, "_SHUFFLED_ITEMS", 60_000)
    paths = MarkovChain(matrix).sample(length, 0, n_sequences=600)
    rate = np.mean([markov_test(path, order).p_value < 0.05 for path in paths])
    assert 0.025 <= rate <= 0.075


def test_memory_is_found():
    path = second_order(4000)
    assert markov_test(path).p_value < 1e-20
    assert markov_test(TransitionCounts.from_sequences(path, 4), 2).p_value > 0.01
    assert select_order(path, 4).order == 2
    assert select_order(MarkovChain(STICKY).sample(4000, 0)).order == 1
    assert markov_test("abc" * 20)[1:] == (0, 0, 1)


def test_every_order_is_scored_on_the_same_steps():
    path = MarkovChain(WITH_ZEROS).sample(3000, 0)
    result = select_order(path, 2)
    assert result.n_parameters.tolist() == [2, 4, 10]
    assert result.log_likelihood[1] == pytest.approx(
        MarkovChain.from_sequences(path[1:]).score(path[1:])
    )
    gain = result.log_likelihood[2] - result.log_likelihood[1]
    assert 2 * gain == pytest.approx(markov_test(path).statistic)
    assert str(result).splitlines()[2].endswith("chosen")


def test_too_little_data():
    with pytest.raises(ValueError, match="at least 3 states"):
        markov_test([[*"ab"], [*"ba"]])
    with pytest.raises(ValueError, match="counts of order 2"):
        markov_test(TransitionCounts.from_sequences("abab"))
