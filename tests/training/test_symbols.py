import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.vq import vq

import cmarkov
from cmarkov import Thresholds, VectorQuantizer, Vocabulary, hmm

FIXTURES = Path(__file__).parents[1] / "fixtures"
sentences = st.lists(st.lists(st.text("abc猫", max_size=2), max_size=8), min_size=1, max_size=6)


@given(sentences, sentences, st.integers(1, 9), st.integers(1, 3))
def test_the_vocabulary_is_the_commonest_words(corpus, text, max_size, min_count):
    counts = Counter(word for sentence in corpus for word in sentence)
    ranked = sorted(counts, key=lambda word: (-counts[word], word))
    kept = ["<unk>", *(word for word in ranked if counts[word] >= min_count)][:max_size]
    vocabulary = Vocabulary.from_sequences(corpus, max_size=max_size, min_count=min_count)
    assert vocabulary.labels == kept
    X, lengths = vocabulary.encode_many(text)
    assert lengths.tolist() == list(map(len, text))
    assert vocabulary.decode(X) == [w if w in kept else "<unk>" for words in text for w in words]


@pytest.mark.parametrize(
    "form", [list, tuple, iter, pd.Series, pd.Categorical, pl.Series, pa.array, pd.DataFrame]
)
def test_columns_of_any_library(form):
    vocabulary = Vocabulary(["cat", "dog"], unknown="?")
    assert_array_equal(vocabulary.encode(form(["dog", "emu", None, "cat"])), [2, 0, np.nan, 1])
    assert vocabulary.encode(form(["dog", "emu"])).dtype == np.int64


def test_strings_and_other_labels():
    assert Vocabulary("ACGT").encode("GATT").tolist() == [2, 0, 3, 3]
    assert Vocabulary.from_sequences("banana", unknown=None).labels == ["a", "n", "b"]
    assert Vocabulary.from_sequences([["to", "be", "<unk>", "to"]]).labels == ["<unk>", "to", "be"]
    assert Vocabulary.from_sequences([[None, 2], [], [np.nan, "a", "a"]]).labels[1:] == ["a", 2]
    assert Vocabulary("ACG").encode_many(map(list, ["GA", "C"]))[1].tolist() == [2, 1]
    pairs = Vocabulary([("a", 1), ("b", 2), 7])
    assert pairs.decode(pairs.encode([7, ("a", 1)])) == [7, ("a", 1)]
    assert Vocabulary([30, 10]).encode(np.array([[10], [30]])).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Vocabulary("ab").encode(["a", "b", "z"]), "position 2: 'z'"),
        (lambda: Vocabulary("ab").encode("azb"), "position 1: 'z'"),
        (lambda: Vocabulary("ab").encode([["a"], ["b"]]), "encode_many"),
        (lambda: Vocabulary("ab").decode([0, -1]), r"numbers\[1\] is -1"),
        (lambda: Vocabulary("ab", "?").encode_many(["ab", "ba"]), "list of strings"),
        (lambda: Vocabulary("aba"), "listed twice"),
        (lambda: Vocabulary.from_sequences(["a"], max_size=0), "max_size"),
        (lambda: Thresholds([1, 3, 3]), r"edges\[2\] is 3.0"),
        (lambda: Thresholds([np.nan]), "finite"),
        (lambda: Thresholds([[0, 1, 2]] * 20), "VectorQuantizer"),
        (lambda: Thresholds([0]).encode(np.ones((3, 2))), "2 features"),
        (lambda: Thresholds.from_quantiles([np.nan], 2), "column 0"),
        (lambda: Thresholds.from_quantiles([], 2), "nothing"),
        (lambda: VectorQuantizer([0, 1]).encode([0, np.inf]), "row 1 of X is infinitely far"),
        (lambda: VectorQuantizer.from_data([0, 1, np.nan], 3), "2 complete rows"),
        (lambda: VectorQuantizer([0, 1], scale=0), "scale"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.sets(st.integers(-20, 20), max_size=20))
def test_thresholds_agree_with_digitize(edges):
    edges, values = sorted(edges), np.array([-np.inf, *np.arange(-21, 21, 0.5), np.inf])
    assert_array_equal(Thresholds(edges).encode(values), np.digitize(values, edges))


def test_thresholds_of_several_features_with_gaps():
    X = np.random.default_rng(0).normal(size=(300_000, 2)).astype(np.float32)
    thresholds = Thresholds([[0], [-1, 1]])
    expected = 3.0 * np.digitize(X[:, 0], [0]) + np.digitize(X[:, 1], [-1, 1])
    X[200_001, 1] = expected[200_001] = np.nan
    assert_array_equal(thresholds.encode(X, n_jobs=2), expected)
    assert thresholds.n_symbols == 6


def test_quantiles():
    X = np.random.default_rng(0).normal(size=(999, 2))
    X[::7, 0] = np.nan
    expected = np.nanquantile(X, [0.2, 0.4, 0.6, 0.8], axis=0).T
    assert_allclose(Thresholds.from_quantiles(X, 5).edges, expected)
    assert Thresholds.from_quantiles([0] * 20 + [3, 4], 4).edges[0].tolist() == [3]
    assert Thresholds.from_quantiles([5, 5, 5], 4).n_symbols == 1


@pytest.mark.parametrize(("n_symbols", "width"), [(1, 1), (5, 3), (70, 9)])
def test_the_nearest_center_is_that_of_scipy(isa, n_symbols, width):
    rng = np.random.default_rng(0)
    X, centers = rng.normal(size=(9001, width)), rng.normal(size=(n_symbols, width))
    scale = rng.uniform(0.5, 2, width)
    expected = vq(X / scale, centers / scale)[0].astype(float)
    X[8000, 0] = expected[8000] = np.nan
    assert_array_equal(VectorQuantizer(centers + 1e6, scale).encode(X + 1e6), expected)


def test_a_codebook_finds_the_clusters_in_any_units():
    rng = np.random.default_rng(0)
    groups = rng.integers(4, size=5000)
    X = np.array([[0, 0], [1, 9], [9, 0], [10, 9]])[groups] + 0.3 * rng.normal(size=(5000, 2))
    for units in ([1, 1], [1e-6, 1e6]):
        assert_array_equal(VectorQuantizer.from_data(X * units, 4).encode(X * units), groups)
    assert VectorQuantizer.from_data([1, 1, 2, 2, 2], 4).n_symbols == 2


@pytest.mark.parametrize("make", [Thresholds.from_quantiles, VectorQuantizer.from_data])
def test_they_are_saved_with_the_model(make, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["a", "b"])
    discretizer = make(frame, 3)
    model = hmm.CategoricalHMM(2, n_features=discretizer.n_symbols, n_iter=2)
    model.discretizer_, model.vocabulary_ = discretizer, Vocabulary(["x", 2], "?")
    cmarkov.save(model.fit(discretizer.encode(frame)), tmp_path / "model")
    for loaded in (cmarkov.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(loaded.discretizer_.encode(frame), discretizer.encode(frame))
        assert loaded.vocabulary_ == model.vocabulary_
        with pytest.raises(ValueError, match="columns"):
            loaded.discretizer_.encode(frame[["b", "a"]])


def test_files_of_the_first_release():
    def load(name):
        return cmarkov.load(FIXTURES / f"{name}.cmarkov")

    assert load("Vocabulary").encode(["猫", ("a", 1), "dog"]).tolist() == [2, 4, 0]
    assert load("Thresholds").encode([[1, 0], [-1, 2]]).tolist() == [4, 2]
    assert load("VectorQuantizer").encode([[0, 9], [4, 0]]).tolist() == [0, 1]
    tagger = load("CategoricalHMM-labeled")
    path = tagger.predict(tagger.vocabulary_.encode(["dog", "runs"]))
    assert tagger.state_names_.decode(path) == ["N", "V"] and tagger.smoothing_ == 0.5
    assert load("GaussianHMM-stepwise").partial_fit([0.0, 5.0]).stepwise_["n_batches"] == 2


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("size", [1e-150, 1, 1e140])
def test_close_centers_far_from_the_first_are_told_apart(isa, width, size):
    rng = np.random.default_rng(width)
    centers = size * np.vstack([np.zeros(width), 1e9 + rng.normal(size=(6, width))])
    X = size * (1e9 + rng.normal(size=(100, width)))
    X[:40] *= 1e-9
    expected = (((X[:, None] - centers) / size) ** 2).sum(axis=2).argmin(axis=1)
    assert VectorQuantizer(centers).encode(X).tolist() == expected.tolist()


def test_gaps_are_found_in_any_block_of_an_unaligned_table():
    X = np.frombuffer(bytearray(8 * 40_000 + 1), offset=1).reshape(-1, 2)
    X[::2], X[[3, 19_000], [0, 1]] = 1, np.nan
    expected = np.where(np.isnan(X).any(axis=1), np.nan, X[:, 0])
    np.testing.assert_array_equal(VectorQuantizer([[0, 0], [1, 1]]).encode(X), expected)
    np.testing.assert_array_equal(Thresholds([[0.5], [0.5]]).encode(X), 3 * expected)
