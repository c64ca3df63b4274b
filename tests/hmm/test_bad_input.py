"""Bad input gets a ValueError that names the cause and the place, and changes nothing."""

import tracemalloc

import hmm_kinds as kinds
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hmm_kinds import each_class, make, starting_from
from numpy.testing import assert_array_equal

from cmarkov import hmm

METHODS = ["fit", "score", "score_sequences", "predict", "predict_proba", "decode"]


def assert_refused(model, pattern, *arguments, methods=METHODS):
    before = kinds.parameters(model)
    for method in methods:
        with pytest.raises(ValueError, match=pattern):
            getattr(model, method)(*arguments)
    np.testing.assert_equal(kinds.parameters(model), before)


@pytest.mark.parametrize("kind", ["categorical", "variational_categorical"])
@pytest.mark.parametrize("symbol", [-1, 4, 1.5, np.inf, 10**12])
def test_a_symbol_outside_the_alphabet(kind, symbol):
    model, X = kinds.fitted(kind, n_features=4)
    X = X.astype(type(symbol))
    X[17] = symbol
    assert_refused(model, r"17.*0 to 3", X)


@pytest.mark.parametrize("kind", ["poisson", "multinomial"])
@pytest.mark.parametrize("count", [-1, 0.5, np.inf])
@pytest.mark.parametrize("keep", [False, True])
def test_a_count_that_is_no_whole_number(kind, count, keep):
    model, X = kinds.fitted(kind)
    X = X.astype(float)
    X[17, 1] = count
    assert_refused(model.set_params(init_params="") if keep else model, r"17, .*1.*integer", X)


@kinds.each_normal_kind
def test_an_infinite_reading(kind):
    model, X = kinds.fitted(kind)
    X[17, 1] = -np.inf
    assert_refused(model, r"X\[17, 1\] is -inf", X)


@each_class
def test_bad_lengths(kind):
    model, X = kinds.fitted(kind)
    assert_refused(model, r"lengths\[1\] is -5", X, [125, -5])
    assert_refused(model, "lengths sum to 119, but there are 120 rows", X, [100, 19])
    assert_refused(model, r"lengths\[0\] is 59.5", X, [59.5, 60.5])
    assert_refused(model, "lengths sum to", X, [2**63 - 1, 2**63 - 1, 122])


@each_class
def test_data_that_are_no_table_of_numbers(kind):
    model, X = kinds.fitted(kind)
    assert_refused(model, "dimensions", X[None])
    assert_refused(model, "real numbers", X.astype(complex))
    assert_refused(model, "real numbers", [[1, 2], [1]])
    assert_refused(model, "features", np.hstack([X, X]))
    assert_refused(model, "nothing to fit", X[:0], methods=["fit"])


@pytest.mark.parametrize("kind", kinds.EM_KINDS)
@pytest.mark.parametrize("value", [-0.5, np.nan])
def test_a_negative_or_nan_parameter(kind, value):
    start, X = kinds.fitted(kind)
    for name in kinds.parameters(start):
        if name != "means_" or np.isnan(value):
            model = starting_from(start, make(kind))
            getattr(model, name).flat[0] = value
            assert_refused(model, name.lstrip("_"), X)
            assert_refused(model, name.lstrip("_"), 3, methods=["sample"])


@pytest.mark.parametrize("kind", [kind for kind in kinds.KINDS if "variational" in kind])
def test_a_nan_variational_parameter(kind):
    start, X = kinds.fitted(kind)
    for name, value in kinds.parameters(start).items():
        if name.endswith(("_prior_", "_posterior_")):
            model = starting_from(start, make(kind))
            setattr(model, name, value * np.nan)
            assert_refused(model, name, X, methods=["fit"])


@each_class
def test_rows_that_do_not_sum_to_one(kind):
    model, X = kinds.fitted(kind)
    model.transmat_[1] *= 0.5
    assert_refused(model, r"transmat_\[1\] must sum to 1", X, methods=METHODS[1:])


@each_class
@pytest.mark.parametrize(
    "argument",
    [
        *({"n_components": 0}, {"n_components": 2.5}, {"n_iter": -1}, {"tol": np.nan}),
        *({"n_init": 0}, {"n_jobs": 0}, {"implementation": "fast"}, {"random_state": "x"}),
        *({"transmat_prior": -1}, {"startprob_prior": [1, 2, 3]}, {"params": [[]]}),
    ],
    ids=str,
)
def test_a_bad_argument(kind, argument):
    model = make(kind).set_params(**argument)
    assert_refused(model, next(iter(argument)), kinds.data(kind), methods=["fit"])


def test_an_algorithm_that_is_not_a_name():
    model, X = kinds.fitted(kinds.KINDS[0])
    assert_refused(model.set_params(algorithm=["map"]), "algorithm", X, methods=["decode"])


@each_class
def test_an_unfitted_model(kind):
    assert_refused(make(kind), "not fitted", kinds.data(kind), methods=METHODS[1:])


@pytest.mark.parametrize("kind", [k for k in kinds.ONE_PER_CLASS if "categorical" not in k])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_in_another_order(kind, frame):
    X = kinds.data(kind)
    columns = dict(zip("abcd", X.T, strict=False))
    model = make(kind, n_iter=2).fit(frame(columns))
    assert model.score(frame(columns)) == model.score(X)
    shuffled = frame(dict(reversed(columns.items())))
    assert_refused(model.set_params(init_params=""), r"fitted on \['a', 'b'", shuffled)


def test_symbols_given_to_the_multinomial_model():
    assert_refused(hmm.MultinomialHMM(2), "use CategoricalHMM", [[0], [2], [1]], methods=["fit"])


def test_a_stationary_distribution_that_is_not_unique():
    model = hmm.GaussianHMM(2)
    model.transmat_ = np.eye(2)
    assert_refused(model, "closed classes", methods=["get_stationary_distribution"])


@pytest.mark.parametrize("kind", ["categorical", "multinomial", "poisson"])
def test_an_impossible_sequence(kind):
    model, X = kinds.fitted(kind)
    if kind == "poisson":
        model.lambdas_[:, 0] = 0
    else:
        model.emissionprob_ = np.array([[0, 0.5, 0.25, 0.25]] * 2)
    possible, impossible = {"categorical": ([1], [0])}.get(kind, ([0, 4, 4, 4], [3, 3, 3, 3]))
    X = np.array([possible] * 7 + [impossible, possible])[:, : X.shape[1]]
    assert model.score(X) == -np.inf
    assert_array_equal(np.isfinite(model.score_sequences(X, [5, 4])), [True, False])
    model.init_params = ""
    assert_refused(
        model, "sequence 1 .* step 2", X, [5, 4], methods=["fit", "predict", "predict_proba"]
    )


@each_class
def test_an_empty_sequence_contributes_nothing(kind):
    X = kinds.data(kind)
    model, expected = (make(kind, n_iter=3).fit(X, n) for n in ([0, 50, 0, 70, 0], [50, 70]))
    kinds.assert_same_parameters(model, expected, rtol=1e-12)
    assert_array_equal(model.score_sequences(X, [0, 120]), [0, model.score(X)])
    assert model.score(X[:0]) == 0
    assert model.predict(X[:0]).shape == (0,)
    assert model.predict_proba(X[:0]).shape == (0, 2)


def assert_refused_without_memory(call, pattern):
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=pattern):
            call()
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


@each_class
def test_absurd_sizes_are_refused_at_once(kind):
    model, X = kinds.fitted(kind)
    assert_refused_without_memory(lambda: make(kind, 10**6).fit(X), "at most 16,384 states")
    assert_refused_without_memory(lambda: make(kind, 10**12).fit(X), "n_components")
    assert_refused_without_memory(lambda: model.sample(10**13), "n_samples")
    if "categorical" in kind:
        assert_refused_without_memory(lambda: make(kind).fit([0, 10**12]), "number the symbols")
        assert_refused_without_memory(lambda: make(kind, n_features=10**12).fit(X), "symbols")
    if "mixture" in kind:
        assert_refused_without_memory(lambda: make(kind, n_mix=10**9).fit(X), "n_mix")
    if kind.endswith("full"):  # a sequence passed as one row
        row = np.arange(100_000.0)[None]
        assert_refused_without_memory(lambda: make(kind).fit(row), "100,000 features")


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (
            pd.DataFrame({"x": [1.0, None], "day": ["mon", "tue"]}),
            "row 0, column 'day' holds 'mon'",
        ),
        ([[1.0, 2.0], [3.0, "n/a"]], "row 1, column 1 holds 'n/a'"),
        ([np.ones((3, 2)), np.ones((4, 2))], "np.concatenate, and pass lengths"),
        ([np.ones((3, 2)), np.ones((3, 1))], "np.concatenate, and pass lengths"),
    ],
)
def test_data_that_are_not_numbers_name_the_place(X, message):
    with pytest.raises(ValueError, match=message):
        hmm.GaussianHMM(2).fit(X)
