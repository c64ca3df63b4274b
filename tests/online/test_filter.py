"""The row-at-a-time filter on plain arrays."""

import numpy as np
import pytest
from reference import CHAIN_KINDS, forward_backward, random_chain
from scipy.sparse import csr_array

from cmarkov.inference import densities
from cmarkov.inference.engine import Model
from cmarkov.inference.stream import Filter


@pytest.mark.parametrize("kind", CHAIN_KINDS)
@pytest.mark.parametrize("n_states", [1, 3, 19])
@pytest.mark.parametrize("form", [np.asarray, csr_array])
def test_updates_match_log_space_recursions(isa, kind, n_states, form):
    rng = np.random.default_rng(n_states)
    start, transmat = random_chain(rng, n_states, kind)
    logs = rng.normal(size=(30, n_states)) * rng.choice([1, 400], (30, 1))
    expected = forward_backward(start, transmat, logs)
    one, many = (Filter(Model(start, form(transmat), densities.given()), lag) for lag in (0, 4))
    for t, row in enumerate(logs):
        np.testing.assert_allclose(one.update(row), expected.filtered[t], 1e-9, 1e-300)
        assert one.log_prob == pytest.approx(expected.running[t], rel=1e-12)
    rows = np.vstack([many.update_many(logs[:7]), many.update_many(np.asfortranarray(logs[7:]))])
    np.testing.assert_allclose(rows, expected.filtered, 1e-9, 1e-300)
    assert (many.n_steps, many.log_prob) == (30, one.log_prob)


@pytest.mark.parametrize("scale", [1, 1e300])
def test_extreme_weights_over_several_blocks(isa, scale):
    rng = np.random.default_rng(1)
    start, symbols = np.full(5, 0.2), rng.integers(6, size=200)
    transmat, table = (rng.choice([0.3, 1e-150, 1e-295, 1e-315], (5, width)) for width in (5, 6))
    table *= scale
    table[0, 1:4] = 0
    with np.errstate(divide="ignore"):
        expected = forward_backward(start, transmat, np.log(table.T[symbols]))
    stream = Filter(Model(start, transmat, densities.table(table)))
    np.testing.assert_allclose(stream.update_many(symbols), expected.filtered, 1e-8, 1e-300)
    assert stream.log_prob == pytest.approx(expected.log_prob, rel=1e-12)


def test_a_matrix_per_step(isa):
    rng = np.random.default_rng(0)
    start, matrices = rng.dirichlet(np.ones(5)), rng.dirichlet(np.ones(5), (12, 5))
    table, symbols = rng.dirichlet(np.ones(3), 5), rng.integers(3, size=12)
    expected = forward_backward(start, matrices[1:], np.log(table.T[symbols]))
    stream = Filter(Model(start, None, densities.table(table)))
    rows = [stream.update(symbols[0]), stream.update(symbols[1], matrices[1])]
    with pytest.raises(ValueError, match="needs a transmat"):
        stream.update(0)
    with pytest.raises(ValueError, match=r"transmat\[0, 0\] is -"):
        stream.update(0, -matrices[0])
    with pytest.raises(ValueError, match="must have shape"):
        stream.update(0, np.eye(4))
    rows.extend(stream.update_many(symbols[2:], matrices[2:]))
    np.testing.assert_allclose(rows, expected.filtered, 1e-12)
    assert stream.log_prob == pytest.approx(expected.log_prob, rel=1e-13)


def test_an_invalid_model_is_explained():
    table = densities.table(np.array([[0.5, 0.5], [1, 0]]))
    with pytest.raises(ValueError, match=r"transmat\[1, 0\] is -1"):
        Filter(Model([1, 0], [[1, 0], [-1, 2]], table))
    with pytest.raises(ValueError, match=r"startprob\[1\] is nan"):
        Filter(Model([1, np.nan], None, table))


@pytest.mark.parametrize("form", [np.array, csr_array])
def test_a_state_comes_back_under_the_matrix_that_the_stream_began_with(isa, form):
    transmat = form(np.eye(2))
    stream = Filter(Model([0.5, 0.5], transmat, densities.given()))
    (transmat if form is np.array else transmat.data)[...] = np.nan
    filtered = stream.update_many([[0, -2000], [0, -2000], [-4000, 0]])
    np.testing.assert_allclose(filtered, [[1, 0], [1, 0], [0.5, 0.5]], rtol=1e-11)
    assert stream.log_prob == pytest.approx(-4000)
