import datetime as dt
import math
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binomtest

import cmarkov
from cmarkov import MarkovChain, TransitionCounts
from cmarkov._native.runs import locate
from cmarkov.chain.integers import tally

labels = st.sampled_from(["a", "b", 3, ("x", 1), None])
corpora = st.lists(st.lists(labels, max_size=12), max_size=5).map(lambda rest: [["a"], *rest])


def runs_of(sequences, order):
    return Counter(
        run
        for sequence in sequences
        for length in range(2, order + 2)
        for start in range(len(sequence) - length + 1)
        if None not in (run := tuple(sequence[start : start + length]))
    )


def probability(runs, states, history, state, smoothing):
    """The documented estimate, straight from its formula."""
    total, pull = sum(runs[(*history, s)] for s in states), smoothing * len(states)
    if len(history) > 1:
        prior = probability(runs, states, history[1:], state, smoothing)
        return (runs[(*history, state)] + pull * prior) / (total + pull) if total else prior
    if total == runs[history * 2]:
        return float(state == history[0])
    return (runs[(*history, state)] + smoothing) / (total + pull)


@given(corpora, st.integers(1, 3), st.integers(0, 6))
def test_counts_match_a_counter_and_add_up(sequences, order, cut):
    whole = TransitionCounts.from_sequences(sequences, order)
    assert whole.to_dict() == runs_of(sequences, order)
    pieces = [TransitionCounts.from_sequences(s, order) for s in (sequences[cut:], sequences[:cut])]
    merged = sum(pieces)
    assert merged.states == whole.states
    assert_array_equal(merged.starts, whole.starts)
    for one, other in zip(merged.runs, whole.runs, strict=True):
        assert_array_equal(one, other)


@pytest.mark.parametrize("large", [False, True])
@given(corpora, st.integers(1, 3), st.sampled_from([0, 0.5]), st.randoms())
def test_probabilities_follow_the_formula(large, monkeypatch, sequences, order, smoothing, random):
    if large:
        monkeypatch.setattr("cmarkov.chain.estimate.DENSE_ENTRIES", 0)
    chain = MarkovChain.from_sequences(sequences, order, smoothing)
    runs, states = runs_of(sequences, order), chain.states

    def expected(history):
        return [probability(runs, states, tuple(history[-order:]), s, smoothing) for s in states]

    contexts = chain.contexts if order > 1 else [(state,) for state in states]
    assert sp.issparse(chain.transmat) == (large and not smoothing)
    assert_allclose(sp.csr_array(chain.transmat).toarray(), [*map(expected, contexts)])
    path = random.choices(states, k=5)
    steps = [expected(path[:t])[states.index(path[t])] for t in range(1, 5)]
    assert_allclose(
        np.exp(chain.score_sequences([path, [], path])), [math.prod(steps), 1, math.prod(steps)]
    )
    wanted = {state: p for state, p in zip(states, expected(path), strict=True) if p}
    assert dict(chain.predict_next(path, k=9)) == pytest.approx(wanted)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64, ">i2"])
@pytest.mark.parametrize("shape", ["one", "lengths", "list", "rows"])
def test_the_integer_path_agrees_with_a_counter(dtype, shape):
    values = np.random.default_rng(0).integers(3, 9, 140_000).astype(dtype)
    values[[77, 70_000]] = 127, 100  # rare enough to escape the sampled range
    lengths = {"one": [140_000], "rows": [70_000] * 2}.get(shape, [0, 70_000, 1, 0, 69_999])
    pieces = np.split(values, np.cumsum(lengths)[:-1])
    data = {"list": pieces, "rows": values.reshape(2, -1)}.get(shape, values)
    counts = TransitionCounts.from_sequences(data, lengths=lengths if shape == "lengths" else None)
    assert counts.to_dict() == Counter(pair for p in pieces for pair in pairwise(p.tolist()))
    assert counts.states == [3, 4, 5, 6, 7, 8, 100, 127]
    assert counts.starts.sum() == np.count_nonzero(lengths)


def test_threads_change_nothing():
    values = np.random.default_rng(0).integers(-2, 5, 4_500_000, dtype=np.int8)
    one, two = (TransitionCounts.from_sequences(values, n_jobs=n) for n in (1, 2))
    assert one.to_dict() == two.to_dict()
    assert one.n_transitions == values.size - 1


def test_huge_labels_need_no_huge_table():
    assert MarkovChain.from_sequences(np.array([10**12, -5, 10**12])).states == [-5, 10**12]
    values = np.zeros(70_000, np.uint64)
    values[1] = 2**64 - 1
    assert MarkovChain.from_sequences(values).states == [0, 2**64 - 1]


@pytest.mark.parametrize(
    "data",
    [
        "aabab",
        ["aabab"],
        map(list, ["aab", "bab"]),
        [*"aabab"],
        np.array([*"aabab"])[:, None],
        np.array([[*"aab"], [*"bab"]]),
        (iter(text) for text in ["aab", "bab"]),
        [pd.Series([*"aab"]), pl.Series([*"ba"]), np.array([*"ab"])],
        pd.Series([*"aabab"], index=[5, 4, 3, 2, 1]),
        pd.Series([[*"aab"], [*"bab"]]),
        pl.Series([[*"aab"], [*"bab"]]),
        pa.array([[*"aab"], [*"bab"]]),
        pd.DataFrame({"state": [*"aabab"]}),
        [*"aab", None, *"bab"],
    ],
)
def test_ways_to_pass_sequences(data):
    chain = MarkovChain.from_sequences(data)
    assert (chain.states, chain.counts.tolist()) == (["a", "b"], [[1, 2], [1, 0]])


def test_arrays_of_different_types_keep_their_labels():
    assert MarkovChain.from_sequences([np.array([1]), np.array(["1"])]).states == [1, "1"]


@pytest.mark.parametrize("smoothing", [0, 1])
def test_a_state_never_left_is_absorbing(smoothing):
    chain = MarkovChain.from_sequences([["up", "up", "down"], ["up", "lost", "lost"]], 1, smoothing)
    assert chain.absorbing_states == ["down", "lost"]


def test_fixed_states_and_an_end_label():
    chain = MarkovChain.from_sequences(["ab", "", "b"], states=["z", "b", "a", "."], end=".")
    assert chain.counts.tolist() == [[0, 0, 0, 0], [0, 0, 0, 2], [0, 1, 0, 0], [0, 0, 0, 0]]
    assert chain.startprob.tolist() == [0, 0.5, 0.5, 0]


@pytest.mark.parametrize("frame", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_events_break_at_ids_gaps_and_missing_states(frame):
    rows = [(1, 0, "a"), (1, 1, "b"), (1, 40, "c"), (1, 41, "a"), (1, 41, "a")]
    rows += [(2, 42, "b"), (2, 43, None), (2, 44, "c"), (2, 74, "c")]
    ids, minutes, states = map(list, zip(*rows[::-1], strict=True))
    times = [dt.datetime(2024, 1, 1) + dt.timedelta(minutes=m) for m in minutes]
    table = frame({"host": ids, "ts": times, "status": states})
    chain = MarkovChain.from_events(table, id="host", time="ts", state="status", max_gap="30 min")
    assert chain.counts.tolist() == [[0, 1, 0], [0, 0, 0], [1, 0, 1]]


def test_an_empty_partition_adds_nothing():
    empty = TransitionCounts.from_events({"t": [], "s": []}, time="t", state="s", max_gap="1h")
    assert (empty + TransitionCounts.from_sequences("ab")).to_dict() == {("a", "b"): 1}


@pytest.mark.parametrize("sparse", [False, True])
def test_intervals_match_scipy(sparse):
    chain = MarkovChain.from_sequences("aaabababbbaac", sparse=sparse)
    lower, upper = chain.confidence_intervals(0.9)
    for row, column in zip(*chain.counts.nonzero(), strict=True):
        test = binomtest(chain.counts[row, column], chain.counts.sum(axis=1)[row])
        assert_allclose((lower[row, column], upper[row, column]), test.proportion_ci(0.9, "wilson"))
    assert sparse or (lower[2, 0], upper[2, 0]) == (0, 1)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([], {}, "no states"),
        ([[None]], {}, "no states"),
        (5, {}, "expected sequences"),
        (["sun", "rain", "sun"], {}, r"pass \[labels\]"),
        ([[1], 2], {}, "sequence 1"),
        ([[[1], [2]]], {}, "hashable"),
        ([np.zeros((3, 2))], {}, "sequence 0 has shape"),
        (pd.DataFrame({"a": [1], "b": [2]}), {}, "from_events"),
        ("ab", {"order": 10**12}, "order"),
        ("ab", {"smoothing": float("nan")}, "smoothing"),
        ("ab", {"smoothing": 1, "sparse": True}, "sparse"),
        ("ab", {"states": ["a"]}, "unknown state.*'b'"),
        ("ab", {"end": "b"}, "new label"),
        ("ab", {"lengths": [1, 2]}, "lengths"),
        (np.arange(40_000), {"sparse": False}, "limit"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain.from_sequences(data, **options)


def test_a_smoothed_vocabulary_scores_without_its_matrix():
    chain = MarkovChain.from_sequences(np.arange(50_000), smoothing=1)
    assert chain.score([0, 1, 7]) == pytest.approx(math.log(2 / 50_001**2))
    assert "likeliest next" in chain.summary()


def test_saved_counts_are_checked(tmp_path):
    counts = TransitionCounts.from_sequences("abcab", order=2)
    counts.runs[1].keys[0] -= 1
    cmarkov.save(counts, tmp_path / "counts")
    with pytest.raises(ValueError, match="not its parts"):
        cmarkov.load(tmp_path / "counts")


def test_alofi_rainfall(data_dir):
    chain = MarkovChain.from_events(pd.read_csv(data_dir / "chain" / "rain.csv"), state="rain")
    published = [
        [0.6605839, 0.2299270, 0.1094891],
        [0.4625850, 0.3061224, 0.2312925],
        [0.1976285, 0.3122530, 0.4901186],
    ]
    assert chain.states == ["0", "1-5", "6+"]
    assert_allclose(chain.transmat, published, atol=5e-8, rtol=0)
    assert_allclose(chain.stationary(), [0.5008871, 0.2693656, 0.2297473], atol=5e-8, rtol=0)


def test_msnbc_clickstream(data_dir):
    text = (data_dir / "chain" / "msnbc323.txt").read_text()
    visits = [[*map(int, line.split())] for line in text.splitlines()]
    assert TransitionCounts.from_sequences(visits, 2).to_dict() == runs_of(visits, 2)
    chain = MarkovChain.from_sequences(visits, end="exit")
    # Counts that balance make the mean time to the end equal the mean length of a visit.
    mean = chain.startprob @ chain.hitting_time("exit")
    assert mean == pytest.approx(np.mean([*map(len, visits)]), rel=1e-12)
    assert cmarkov.markov_test(visits).p_value < 1e-6


@given(st.lists(st.lists(st.sampled_from(["a", "b", "cd", None]), max_size=6)), st.integers(1, 3))
def test_chunks_of_one_sequence_lose_nothing_at_the_seams(chunks, order):
    whole = [label for chunk in chunks for label in chunk]
    found = TransitionCounts.from_chunks(iter(chunks), order)
    runs = (tuple(whole[t : t + n]) for n in range(2, order + 2) for t in range(len(whole) - n + 1))
    assert found.to_dict() == Counter(run for run in runs if None not in run)
    assert found.starts.tolist() == [whole[:1] == [state] for state in found.states]


@pytest.mark.parametrize("column", [np.array, pd.Series, pl.Series, pa.array])
def test_chunks_may_be_columns(column):
    found = TransitionCounts.from_chunks([column([3, 1]), column([2]), column([1, 2])])
    assert found.to_dict() == {(3, 1): 1, (1, 2): 2, (2, 1): 1}


@pytest.mark.parametrize("unit", ["D", "s", "us", "ns"])
@pytest.mark.parametrize(("max_gap", "transitions"), [("400 y", 2), ("100000 y", 2), ("36 h", 1)])
def test_a_long_gap_does_not_overflow(unit, max_gap, transitions):
    table = {"t": np.array(["2020-01-01", "2020-01-02", "2020-01-04"], f"M8[{unit}]"), "s": "abc"}
    counts = TransitionCounts.from_events(table, time="t", state="s", max_gap=max_gap)
    assert counts.n_transitions == transitions


@pytest.mark.parametrize(
    "times",
    [
        ["1", "10", " 2"],
        ["0.5", "1e1", "2"],
        ["20231231", "20240102", "20240101"],
        [str(1701011200 * 10**9 + offset) for offset in (0, 2, 1)],
        np.array([2**62, 2**62 + 2, 2**62 + 1], object),
    ],
)
def test_times_as_text_or_objects_keep_their_order(times):
    counts = TransitionCounts.from_events({"t": times, "s": list("acb")}, time="t", state="s")
    assert counts.to_dict() == {("a", "b"): 1, ("b", "c"): 1}


@pytest.mark.parametrize("dtype", [np.int64, np.int32, ">u2"])
@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(("width", "size"), [(450, 70_000), (5_000, 9_000), (60_000, 9_000)])
def test_wide_ranges_of_integers_agree_with_a_counter(width, size, apart, dtype):
    rng = np.random.default_rng(0)
    # One pair occurs often enough to carry out of a byte.
    values = np.where(rng.random(size) < 0.5, 77, rng.integers(9, width, size)).astype(dtype)
    lengths = [0, 1, size - 301, 300]
    pieces = np.split(values, np.cumsum(lengths)[:-1])
    counts = TransitionCounts.from_sequences(
        pieces if apart else values, lengths=None if apart else lengths
    )
    wanted = Counter(pair for piece in pieces for pair in pairwise(piece.tolist()))
    assert counts.to_dict() == wanted
    assert counts.states == sorted(set(values.tolist()))
    assert np.repeat(counts.states, counts.starts).tolist() == sorted(p[0] for p in pieces[1:])
    table = MarkovChain.from_counts(counts, sparse=True).counts.todok()
    assert {(counts.states[i], counts.states[j]): n for (i, j), n in table.items()} == wanted


@pytest.mark.parametrize("texts", [["emma", "olivia"], ["ab", "cd"], ("MKTAYIAK", "GLSDGEWQ")])
def test_distinct_strings_are_characters_however_few(texts):
    with pytest.warns(UserWarning, match=r"read as sequences of characters") as caught:
        assert MarkovChain.from_sequences(texts).states == sorted(set("".join(texts)))
    assert caught[0].filename == __file__
    assert MarkovChain.from_sequences([texts]).states == sorted(texts)
    assert MarkovChain.from_sequences(texts, states=texts).counts.sum() == len(texts) - 1


@pytest.mark.parametrize("span", [5, 10**6, 2**61])
def test_every_way_to_tally_agrees_with_unique(span):
    keys = np.random.default_rng(0).choice([-1, 0, 3, span - 1], 50)
    wanted, found = np.unique(keys[keys >= 0], return_counts=True), keys.copy()
    assert_array_equal(tally(found, span), wanted)
    assert_array_equal(np.r_[wanted[0], -1][found], keys)


@pytest.mark.parametrize("order", [1, 2, 4, 13, 32])
@pytest.mark.parametrize("labels", [[7], [-1, 0, 2], range(0, 90, 3), [0, 3000], [5, None, 9, 11]])
def test_runs_of_every_length_agree_with_a_counter(labels, order):
    rng = np.random.default_rng(order)
    values = np.array(labels)[rng.integers(len(labels), size=200).repeat(3)]
    pieces = [piece.tolist() for piece in np.split(values, [1, 1, 3, 250, 599])]
    counts = TransitionCounts.from_sequences(values, order, lengths=[*map(len, pieces)])
    sizes = range(2, order + 2)
    runs = (tuple(p[t : t + k]) for p in pieces for k in sizes for t in range(len(p) - k + 1))
    assert counts.to_dict() == Counter(run for run in runs if None not in run)
    firsts = [piece[0] for piece in pieces if piece and piece[0] is not None]
    assert np.repeat(counts.states, counts.starts).tolist() == sorted(firsts)
    assert all((np.diff(level.keys) > 0).all() for level in counts.runs)


@pytest.mark.parametrize("top", [1, 60, 5000, 2**62])
@pytest.mark.parametrize("sizes", [(0, 3), (1, 9), (50, 2), (50, 400)])
def test_locate_agrees_with_a_dict(top, sizes):
    rng = np.random.default_rng(0)
    keys = np.unique(rng.integers(top, size=sizes[0]) >> rng.integers(9, size=sizes[0]))
    wanted = rng.choice(np.r_[keys, keys + 1, -1, -9, 0, top], sizes[1])
    places = {key: place for place, key in enumerate(keys.tolist())}
    assert locate(keys, wanted).tolist() == [places.get(key, -1) for key in wanted.tolist()]


def test_scores_keep_their_digits_far_below_float64():
    rare = [1e-320, 1e-200]
    chain = MarkovChain([[1.0, rare[0]], [rare[1], 1.0]])
    path = np.arange(2001, dtype=np.uint8) % 2
    assert_allclose(chain.score(path), 1000 * np.log(rare).sum(), rtol=1e-15)
    for unknown in (-1, 2):
        with pytest.raises(ValueError, match="sequence 0, step 1: unknown state"):
            chain.score(np.array([0, unknown]))


@pytest.mark.parametrize("k", [1, 3, 32, 33, 10**30])
def test_predictions_are_ranked_with_ties_in_state_order(k):
    weights = np.random.default_rng(0).integers(4, size=60)
    row = weights / weights.sum()
    ranked = sorted(enumerate(row), key=lambda pair: -pair[1])[: np.count_nonzero(row)]
    assert MarkovChain([row] * 60).predict_next(0, k) == ranked[:k]
