"""The measures, against independent sums, and the forms of the report."""

import json
import pickle
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest
import scipy.sparse as sp
from diagnostic_models import FAMILIES, draw, gaussian, left_to_right, make, sticky
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy

from cmarkov import MarkovChain, diagnose_hmm, hmm
from cmarkov.diagnostics.dependence import Correlogram
from cmarkov.diagnostics.residuals import Residuals


def test_occupancy_matches_hmmlearn():
    peer = pytest.importorskip("hmmlearn.hmm").CategoricalHMM(3)
    model = make("categorical", sticky(3, 0.7))
    for name in ("startprob_", "transmat_", "emissionprob_"):
        setattr(peer, name, getattr(model, name))
    X, lengths = draw(model, 7, 30)
    report = diagnose_hmm(model, X, lengths)
    np.testing.assert_allclose(report.occupancy, peer.predict_proba(X, lengths).mean(axis=0))
    assert report.log_likelihood == pytest.approx(peer.score(X, lengths))
    assert (report.n_steps, report.n_sequences) == (210, 30)


@pytest.mark.parametrize("form", [np.array, sp.csr_array, sp.coo_matrix])
def test_measures_of_the_tables(form):
    model = make("categorical", form([[0.5, 0.5, 0], [0.5, 0.25, 0.25], [0, 0, 1]]), start=0)
    model.emissionprob_ = np.array([[0.25] * 4, [0.001, 0.997, 0.001, 0.001], [0, 0.4, 0, 0.6]])
    report = diagnose_hmm(model, *draw(model, 10))
    assert report.row_entropy.tolist() == [1, 1.5, 0]
    assert report.relative_row_entropy == pytest.approx([1, 1.5 / np.log2(3), 0])
    assert report.n_successors.tolist() == [2, 3, 1]
    assert report.mean_stay == pytest.approx([2, 4 / 3, np.inf])
    assert report.emission_sparsity.tolist() == [0, 0.75, 0.5]
    assert report.emission_perplexity == pytest.approx(np.exp(entropy(model.emissionprob_, axis=1)))
    assert report.top_symbols[2] == ["3", "1"]


@given(st.lists(st.integers(2, 70), min_size=1, max_size=8), st.integers(0, 99))
def test_the_correlogram_matches_direct_sums(lengths, seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=(2, sum(lengths))).astype(np.float32)
    values[1, ::3] = 0
    result = Correlogram.of(Residuals(values, np.array(lengths), [], []))
    parts = np.split(values.astype(float), np.cumsum(lengths)[:-1], axis=1)
    for lag in range(max(lengths)):
        products = np.hstack([p[:, lag:] * p[:, : max(p.shape[1] - lag, 0)] for p in parts])
        np.testing.assert_allclose(result.sums[:, lag], products.sum(axis=1), atol=1e-3)
        assert result.pairs[:, lag].tolist() == np.count_nonzero(products, axis=1).tolist()


@given(
    st.sampled_from(FAMILIES),
    st.lists(st.integers(0, 60), min_size=1, max_size=5).filter(any),
    st.sampled_from([0, 0.5, 1]),
    st.sampled_from([sticky(3), left_to_right(2), sp.csr_array(np.eye(3)), np.eye(1)]),
)
def test_any_small_input_gives_a_whole_report(family, lengths, missing, transmat):
    model = make(family, transmat)
    X = model.sample(sum(lengths), 0)[0]
    X = np.where(np.random.default_rng(0).random(X.shape) < missing, np.nan, X)
    report = diagnose_hmm(model, X, lengths)
    np.testing.assert_allclose(
        report.occupancy, model.predict_proba(X, lengths).mean(0), atol=1e-12
    )
    plain = report.to_dict()
    assert json.loads(json.dumps(plain, allow_nan=False)) == plain
    assert plain == diagnose_hmm(model, X, lengths).to_dict()
    assert "occupancy" in str(report)


@pytest.fixture
def twins():
    model = gaussian(sticky(3), [0, 5, 0])
    return model, draw(model, 500)[0]


def test_advice_is_text_with_a_kind(twins):
    report = pickle.loads(pickle.dumps(diagnose_hmm(*twins, state_names=["a", "b", "c"])))
    (advice,) = report.advice
    assert advice.startswith("States 'a' and 'c' are twins")
    assert report.to_dict()["advice"] == [
        {"kind": "twin_states", "states": [0, 2], "message": advice}
    ]
    assert advice in " ".join(str(report).split())


def test_names_stay_text(twins):
    names = ["<script>x</script>", "\x1b[2J\n", "$a$ & b"]
    report = diagnose_hmm(*twins, state_names=names)
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed(report._repr_html_())
    assert "script" not in tags
    assert names[0] in texts
    assert names[2] in "".join(texts)
    assert all(text.count("$") < 2 for text in texts)
    assert "\x1b" not in str(report)
    assert report.to_dict()["state_names"] == names


def test_many_states_give_a_short_report():
    model = make("diag", sticky(60), levels=np.arange(60) // 2)
    report = diagnose_hmm(model, *draw(model, 20_000))
    assert len(str(report).splitlines()) < 45
    assert sorted(state for item in report.advice for state in item.states) == list(range(60))


def test_memory_does_not_follow_the_length():
    model = make("diag", sticky(16))
    X, _ = draw(model, 500_000)
    diagnose_hmm(model, X[:100])
    tracemalloc.start()
    diagnose_hmm(model, X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(X) * 16 * 8 / 4


def test_bad_input(twins):
    model, X = twins
    with pytest.raises(ValueError, match="state_names has 1 label, but the model has 3 states"):
        diagnose_hmm(model, X, state_names=["a"])
    with pytest.raises(ValueError, match="symbol_names has 2 labels"):
        diagnose_hmm(model, X, symbol_names="ab")
    with pytest.raises(ValueError, match="lengths sum to 3"):
        diagnose_hmm(model, X, [3])
    with pytest.raises(ValueError, match="no rows"):
        diagnose_hmm(model, X[:0])
    with pytest.raises(ValueError, match="fit"):
        diagnose_hmm(hmm.GaussianHMM(2), X)
    with pytest.raises(TypeError, match="not MarkovChain"):
        diagnose_hmm(MarkovChain(sticky(2)), X)
    with pytest.raises(ValueError, match="-1 in row 1"):
        diagnose_hmm(make("categorical", sticky(2)), [0, -1])
