import pickle
import sys
import types

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import coo_array, csr_array

from cmarkov import inference
from cmarkov._checks import check_distributions
from cmarkov.inference import densities, engine

START, TRANSMAT = [0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]]
SYMBOLS = engine.Model(START, TRANSMAT, densities.table([[0.9, 0.1, 0], [0.3, 0.7, 0]]))
NORMAL = engine.Model(START, TRANSMAT, densities.gaussian(np.eye(2, 5), np.ones((2, 5))))
COUNTS = engine.Model(START, TRANSMAT, densities.poisson([[1], [2]]))
LOGS = np.zeros((4, 2))


def memory_mapped(X, folder):
    np.save(folder / "X.npy", X)
    return np.load(folder / "X.npy", mmap_mode="r")


def unaligned(X, _):
    return np.frombuffer(b"x" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


FORMS = [
    *(lambda X, _, code=code: X.astype(code) for code in [*"?bhiqBHIQefgO", ">f8", ">i2"]),
    lambda X, _: np.asfortranarray(X),
    lambda X, _: np.repeat(np.repeat(X, 2, 0), 3, 1)[::2, ::3],
    lambda X, _: X[::-1].copy()[::-1],
    lambda X, _: X.tolist(),
    lambda X, _: pd.DataFrame(X).astype("Int64"),
    lambda X, _: np.ma.array(X),
    memory_mapped,
    unaligned,
]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("model", "width"), [(SYMBOLS, 1), (NORMAL, 5)])
def test_any_form_of_the_same_numbers(form, model, width, tmp_path):
    X = np.random.default_rng(0).integers(2, size=(75, width)).astype(float)
    assert_array_equal(engine.score(model, form(X, tmp_path)), engine.score(model, X))


@pytest.mark.parametrize(
    "X",
    [
        np.ma.array([0, 9, 1], mask=[0, 1, 0]),
        [0, None, 1],
        pd.Series([0, None, 1], dtype="Int8"),
        pd.DataFrame({"x": pd.Series([0, pd.NA, 1], dtype=object)}),
    ],
)
def test_masked_and_null_entries_are_missing(X):
    both = [engine.score(SYMBOLS, [0, symbol, 1]) for symbol in (0, 1)]
    assert engine.score(SYMBOLS, X) == pytest.approx(np.logaddexp(*both))


def test_sparse_duplicates_add_up_and_stored_zeros_are_zeros():
    transmat = coo_array(([0.5, 0.5, 0, 1], ([0, 0, 0, 1], [0, 0, 1, 1])))
    counts = inference.smooth(START, transmat, LOGS).transition_counts
    assert counts.toarray() == pytest.approx(np.diag([1.8, 1.2]))


def test_empty_sequences_contribute_nothing():
    assert_array_equal(
        engine.score(SYMBOLS, [0, 1], [0, 2, 0]), [0, *engine.score(SYMBOLS, [0, 1]), 0]
    )
    for lengths in (None, [], [0, 0]):
        smoothed = engine.smooth(SYMBOLS, [], lengths, counts=True)
        assert smoothed.posteriors.shape == (0, 2)
        assert not smoothed.transition_counts.any()


@pytest.mark.parametrize("function", [engine.score, engine.filter, engine.smooth, engine.viterbi])
@pytest.mark.parametrize(
    ("model", "X", "lengths", "message"),
    [
        (SYMBOLS, [0, -1], None, r"X\[1, 0\] is -1.*from 0 to 2"),
        (SYMBOLS, [0, 1, 3], None, r"X\[2, 0\] is 3"),
        (SYMBOLS, [0, 2**32], None, r"X\[1, 0\] is 4294967296"),
        (SYMBOLS, [0.5], None, r"X\[0, 0\] is 0.5"),
        (SYMBOLS, [np.inf], None, r"X\[0, 0\] is inf"),
        (SYMBOLS, [0] * 70_000 + [7], None, r"X\[70000, 0\] is 7"),
        (SYMBOLS, ["a"], None, "real numbers"),
        (SYMBOLS, [1j], None, "real numbers"),
        (SYMBOLS, [[0], [0, 1]], None, "rectangular"),
        (SYMBOLS, np.zeros((2, 1, 1)), None, "1 or 2 dimensions"),
        (SYMBOLS, [[0, 1]], None, "2 features, but the model expects 1"),
        (SYMBOLS, [0, 1], [3, -1], r"lengths\[1\] is -1"),
        (SYMBOLS, [0, 1], [1, 2], "sum to 3, but there are 2 rows"),
        (SYMBOLS, [0, 1], [2**62] * 4 + [2], "sum to 18446744073709551618"),
        (SYMBOLS, [0, 1], [1.5, 0.5], r"lengths\[0\] is 1.5"),
        (SYMBOLS, [0, 1], 2, "lengths must have 1 dimension"),
        (NORMAL, [[0, 0, -np.inf, 0, 0]], None, r"X\[0, 2\] is -inf"),
        (NORMAL, np.zeros((3, 4)), None, "4 features, but the model expects 5"),
        (COUNTS, [1, 2.5], None, r"X\[1, 0\] is 2.5.*count"),
        (COUNTS, [1, -2], None, r"X\[1, 0\] is -2"),
        (SYMBOLS._replace(startprob=[1.5, -0.5]), [0], None, r"startprob\[1\] is -0.5"),
        (SYMBOLS._replace(startprob=[1]), [0], None, r"startprob must have shape \(2,\)"),
        (SYMBOLS._replace(endprob=[1, np.inf]), [0], None, r"endprob\[1\] is inf"),
        (SYMBOLS._replace(transmat=[[1, 0], [np.nan, 1]]), [0], None, r"transmat\[1, 0\] is nan"),
        (SYMBOLS._replace(transmat=csr_array([[1, -1], [0, 1]])), [0], None, r"transmat\[0, 1\]"),
        (SYMBOLS._replace(transmat=csr_array(np.eye(3))), [0], None, r"shape \(2, 2\)"),
        (SYMBOLS._replace(transmat=np.ones((1, 2, 2))), [0] * 3, None, r"shape \(2, 2, 2\)"),
        (SYMBOLS._replace(density=densities.table([[1], [-1]])), [0], None, r"\[1, 0\] is -1"),
        (
            SYMBOLS._replace(density=densities.given()),
            [[0, np.nan]],
            None,
            r"log_emissions\[0, 1\]",
        ),
        (SYMBOLS._replace(density=densities.given()), np.zeros((3, 0)), None, "at least one state"),
    ],
)
def test_bad_input_is_named(function, model, X, lengths, message):
    with pytest.raises(ValueError, match=message):
        function(model, X, lengths)


def test_bad_options_are_named():
    with pytest.raises(ValueError, match=r"labels\[1\] is 2"):
        engine.score(SYMBOLS, [0, 1], labels=[0, 2])
    with pytest.raises(ValueError, match=r"weights\[0\] is -1"):
        engine.smooth(SYMBOLS, [0, 1], weights=[-1])
    with pytest.raises(ValueError, match="beam"):
        inference.viterbi(START, TRANSMAT, LOGS, beam=np.nan)
    with pytest.raises(ValueError, match="top_k"):
        inference.viterbi(START, TRANSMAT, LOGS, top_k=0)


@pytest.mark.parametrize("function", [engine.filter, engine.smooth, engine.viterbi])
@pytest.mark.parametrize("step", [0, 2, 50_000])
def test_an_impossible_sequence_is_named(function, step):
    X, lengths = [0, 1] + [1] * step + [2, 0, 2], [2, step + 3]
    assert_array_equal(np.isinf(engine.score(SYMBOLS, X, lengths)), [False, True])
    with pytest.raises(ValueError, match=f"sequence 1 is impossible .* step {step}:") as caught:
        function(SYMBOLS, X, lengths)
    assert pickle.loads(pickle.dumps(caught.value)).step == step


def test_an_unreachable_end_is_named():
    with pytest.raises(ValueError, match=r"step 3.*endprob"):
        inference.viterbi([1, 0], np.eye(2), LOGS, endprob=[0, 1])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([[1, 0], [0.5, 0.4]], r"p\[1\] must sum to 1"),
        ([2, -1], r"p\[1\] is -1"),
        ([], "sums to 0"),
    ],
)
def test_distributions_are_checked(values, message):
    with pytest.raises(ValueError, match=message):
        check_distributions("p", values)


def test_modules_that_another_thread_is_still_importing(monkeypatch):
    for name in ("numpy.ma", "scipy.sparse"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
    assert inference.viterbi([0.5, 0.5], [[1, 0], [0, 1]], [[-1, 0]]).states.tolist() == [1]
