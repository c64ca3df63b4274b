import itertools
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import chisquare

import cmarkov
from cmarkov import MarkovChain, TransitionCounts

P = np.array([[0.5, 0.3, 0.2], [0.0, 0.1, 0.9], [0.6, 0.4, 0.0]])
layouts = pytest.mark.parametrize("layout", [np.array, sp.csr_array, sp.coo_matrix])


def ring(n, stay=0.0):
    forward = sp.csr_array((np.full(n, 1 - stay), (np.arange(n), np.roll(np.arange(n), -1))))
    return forward + stay * sp.eye_array(n)


def dense(matrix):
    return sp.csr_array(matrix).toarray()


@layouts
def test_powers(layout):
    chain = MarkovChain(layout(P), "abc")
    for steps in ([0, 1, 2], [700, 3, 3, 0]):
        expected = [np.linalg.matrix_power(P, n)[1] for n in steps]
        assert_allclose(chain.distribution("b", steps), expected, rtol=1e-12)
    for n in (0, 1, 6):
        assert_allclose(dense(chain.transition_matrix(n)), np.linalg.matrix_power(P, n))
    assert_allclose(chain.distribution({"a": 0.5, "c": 0.5}, 10**18), chain.stationary())
    assert sp.issparse(chain.transition_matrix(2)) == (layout is not np.array)


def test_rare_transitions_add_up_over_long_horizons():
    chain = MarkovChain([[1 - 1e-17, 1e-17], [2e-17, 1 - 2e-17]])
    assert_allclose(chain.stationary(), [2 / 3, 1 / 3], rtol=1e-15)
    assert_allclose(chain.distribution(0, 10**17)[1], (1 - np.exp(-3)) / 3, rtol=1e-12)


def test_a_large_ring_stays_sparse():
    chain = MarkovChain(ring(50_000))
    assert_allclose(chain.stationary(), 1 / 50_000, rtol=1e-12)
    assert chain.period == 50_000
    assert chain.hitting_time(0)[1] == 49_999
    assert chain.distribution(0, 70)[70] == 1
    assert chain.transition_matrix(10**15 + 3)[0, 3] == 1
    assert chain.sample(3, start=49_999).tolist() == [49_999, 0, 1]


def test_a_huge_horizon_settles_or_is_refused(monkeypatch):
    n = 5000
    reset = sp.csr_array((np.full(n, 0.1), (np.arange(n), np.zeros(n, int))), shape=(n, n))
    far = MarkovChain(0.9 * ring(n) + reset).distribution(7, 10**18)
    assert_allclose(far[:50], 0.1 * 0.9 ** np.arange(50))
    monkeypatch.setattr("cmarkov.chain.powers._TRIAL_WORK", 10**6)
    with pytest.raises(ValueError, match="not settled"):
        MarkovChain(ring(n, 0.5)).distribution(0, 10**18)


def test_stored_zeros_are_not_transitions():
    identity = sp.csr_array(([1.0, 0, 0, 1], [0, 1, 0, 1], [0, 2, 4]))
    chain = MarkovChain(identity)
    assert chain.recurrent_classes == [[0], [1]]
    assert not chain.is_irreducible
    assert identity.nnz == 4
    with pytest.raises(ValueError, match="not unique"):
        chain.stationary()


@layouts
def test_gamblers_ruin(layout):
    n, stakes = 101, np.arange(101)
    matrix = 0.5 * (np.eye(n, k=1) + np.eye(n, k=-1))
    matrix[[0, -1]] = np.eye(n)[[0, -1]]
    chain = MarkovChain(layout(matrix))
    result = chain.absorption()
    assert result.classes == [[0], [100]]
    assert_allclose(result.probabilities, np.c_[1 - stakes / 100, stakes / 100])
    assert_allclose(result.steps, stakes * (100 - stakes))
    assert_allclose(chain.hitting_probability(50, avoid=40)[40:51], np.arange(11) / 10)
    assert np.isinf(chain.hitting_time(100)[:-1]).all()
    assert (chain.absorbing_states, chain.transient_states) == ([0, 100], [*range(1, 100)])


@pytest.mark.parametrize("smoothing", [0, 0.3])
def test_higher_orders_match_path_enumeration(smoothing):
    chain = MarkovChain.from_sequences(map(list, ["aabacabbcaab", "cbcc"]), 3, smoothing)
    paths = ["b" + "".join(rest) for rest in itertools.product("abc", repeat=6)]
    chances = np.exp(chain.score_sequences(paths))
    ends = [chances[[path[-1] == state for path in paths]].sum() for state in "abc"]
    assert_allclose(chain.distribution("b", 6), ends)
    assert_allclose(chain.transition_matrix(6)[1], ends)
    drawn = ["".join(path) for path in chain.sample(7, 0, start="b", n_sequences=20_000)]
    assert np.isfinite(chain.score(drawn))
    assert_allclose([np.mean([path[-1] == s for path in drawn]) for s in "abc"], ends, atol=0.015)


def test_higher_orders_use_their_memory():
    chain = MarkovChain.from_sequences("aab" * 5, order=2)
    assert chain.period == 3
    assert_allclose(chain.stationary(), [2 / 3, 1 / 3])
    assert_allclose(chain.stationary_distributions(), [[2 / 3, 1 / 3]])
    assert chain.predict_next("ba") == [("a", 1)]
    assert chain.predict_next(["new", "a"]) == [("a", 0.5), ("b", 0.5)]
    assert chain.predict_next([]) == [("a", 1)]
    longer = chain.expanded()
    assert longer.hitting_time(("a", "b"))[longer.states.index(("b", "a"))] == 2


@layouts
@pytest.mark.parametrize("seed", [np.random.default_rng, np.random.RandomState, int])
def test_samples_follow_the_matrix(layout, seed):
    chain = MarkovChain(layout(P), ["x", ("y", 1), 3])
    path = chain.sample(60_000, seed(1))
    assert_array_equal(path, chain.sample(60_000, seed(1)))
    counts = MarkovChain.from_sequences([path], states=chain.states).counts
    expected = counts.sum(axis=1, keepdims=True) * P
    assert not counts[P == 0].any()
    assert chisquare(counts[P > 0], expected[P > 0], ddof=2).pvalue > 0.001


def test_sample_shapes_and_starts():
    chain = MarkovChain(P, [10, 20, 30], startprob=20)
    assert chain.sample(0).shape == (0,)
    assert chain.sample(5, n_sequences=0).shape == (0, 5)
    assert chain.sample(1, n_sequences=3).tolist() == [[20]] * 3
    assert chain.sample(20_000, start=[0, 0, 1], n_sequences=2)[:, 0].tolist() == [30, 30]


@layouts
def test_scores(layout):
    chain = MarkovChain(layout(P), ["sun", "fog", "rain"])
    scores = chain.score_sequences([["sun", "fog", "rain"], [], ["fog", "sun"], ["rain"]])
    assert_allclose(scores, [np.log(0.3 * 0.9), 0, -np.inf, 0])
    assert chain.score(["fog", None, "sun", "sun"]) == np.log(0.5)
    assert chain.score(["sun", "fog", "sun", "sun"], lengths=[2, 2]) == pytest.approx(np.log(0.15))
    with pytest.raises(ValueError, match="sequence 2, step 1: unknown state 'hail'"):
        chain.score([["sun"], [], ["sun", "hail"]])


def test_a_frame_is_read_by_its_labels():
    frame = pd.DataFrame(P, [*"abc"], [*"abc"])[[*"cab"]]
    chain = MarkovChain(frame)
    assert (chain.states, chain.transmat.tolist()) == ([*"abc"], P.tolist())
    assert_array_equal(MarkovChain(frame, "cba").transmat, P[::-1, ::-1])


def test_a_chain_cannot_be_changed_behind_its_back():
    matrix = P.copy()
    chain = pickle.loads(pickle.dumps(MarkovChain(matrix)))
    with pytest.raises(ValueError, match="read-only"):
        chain.transmat[0, 0] = 1
    assert matrix.flags.writeable


@layouts
@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        ([[1, 0], [0.5, 0.4]], r"row 1 .*'b'.* sums to 0.9,"),
        ([[1, 0], [0, 0]], "row 1 .* sums to 0,"),
        ([[1, 0.5], [0, 0.5]], "transpose"),
        ([[1, 0], [1.5, -0.5]], "row 1 .*-0.5 from state 'b' to 'b'"),
        ([[1, np.nan], [0, 1]], "row 0 .*nan"),
        ([[1, 0], [np.inf, 1]], "row 1"),
        ([[1, 0]], "square"),
        ([[1j, 0], [0, 1]], "real numbers"),
        ([[1]], "2 labels"),
    ],
)
def test_bad_matrices(layout, matrix, message):
    with pytest.raises(ValueError, match=message):
        MarkovChain(layout(np.array(matrix)), "ab")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda chain: chain.sample(10**12), "limit"),
        (lambda chain: chain.sample(-1), "whole number"),
        (lambda chain: chain.distribution(0, 2.5), "whole number"),
        (lambda chain: chain.distribution(0, range(10**12)), "limit"),
        (lambda chain: chain.hitting_time([7]), "unknown state 7"),
        (lambda chain: chain.predict_next([0, -1]), "unknown state -1"),
        (lambda chain: chain.confidence_intervals(), "estimated"),
        (lambda _: MarkovChain(np.broadcast_to(1e-6, (10**6, 10**6))), "limit"),
        (lambda _: MarkovChain(sp.coo_array((10**12, 10**12))), "sums to 0"),
        (lambda _: MarkovChain(sp.eye_array(10**5)).absorption(), "limit"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call(MarkovChain(P))


def test_summary():
    assert str(MarkovChain([[0.9, 0.1], [0.4, 0.6]], ["up", "down"])).splitlines() == [
        "MarkovChain of order 1 on 2 states",
        "Irreducible, aperiodic, 1 closed class",
        "",
        "from \\ to      up    down  long run",
        "up         0.9000  0.1000    0.8000",
        "down       0.4000  0.6000    0.2000",
    ]
    assert "period 5000" in str(MarkovChain(ring(5000)))


def test_files_of_the_first_release_mean_the_same():
    def load(name):
        return cmarkov.load(Path(__file__).parents[1] / "fixtures" / f"{name}.cmarkov")

    given = load("MarkovChain")
    assert (given.states, given.transmat.tolist()) == (["a", 2, ("c", 3)], P.tolist())
    assert given.startprob.tolist() == [0.25, 0.75, 0]
    assert_array_equal(load("MarkovChain-sparse").transmat.toarray(), P)
    refitted = MarkovChain.from_counts(TransitionCounts.from_sequences("aabacabbc", 2), 0.5)
    assert_array_equal(load("MarkovChain-estimated").transmat, refitted.transmat)


@pytest.mark.parametrize("stay", [0.0, 0.999])
@pytest.mark.parametrize("steps", [511, 512, 4099])
@pytest.mark.parametrize("kind", ["dense", "uneven", "ring"])
def test_a_long_path_is_that_of_single_steps(kind, steps, stay):
    rng = np.random.default_rng(0)
    weights = np.roll(np.eye(9), 1, axis=1)
    if kind != "ring":
        weights += rng.random((9, 9)) * (rng.random((9, 9)) < 0.5)
    matrix = (1 - stay) * weights / weights.sum(axis=1, keepdims=True) + stay * np.eye(9)
    walker = MarkovChain(matrix if kind == "dense" else sp.csr_array(matrix))._sampler.walker
    uniforms, paths = rng.random((9, steps)), np.full((9, steps + 1), 4)
    walker.walk(uniforms, paths)
    # Eight paths go side by side, and the ninth is cut into stretches.
    single_steps = np.repeat(paths[:, :-1].reshape(-1, 1), 2, axis=1)
    walker.walk(uniforms.reshape(-1, 1), single_steps)
    assert (single_steps[:, 1] == paths[:, 1:].ravel()).all()


@pytest.mark.parametrize("column", range(6))
@pytest.mark.parametrize("value", [-0.25, np.nan, np.inf])
def test_a_bad_entry_is_found_in_any_column(column, value):
    matrix = np.full((6, 6), 1 / 6)
    matrix[3] = 0.25
    matrix[3, column] = value
    with pytest.raises(ValueError, match="row 3"):
        MarkovChain(matrix)


def test_the_states_cannot_be_reordered():
    chain = MarkovChain(P, ["c", "b", "a"])
    with pytest.raises(TypeError, match="read-only"):
        chain.states.sort()
    assert pickle.loads(pickle.dumps(chain.states)) == chain.states == ["c", "b", "a"]


def test_an_absurd_range_of_states_is_refused():
    with pytest.raises(ValueError, match="the limit is"):
        MarkovChain(P).hitting_time(range(10**12))


@pytest.mark.parametrize("states", [None, [0, 1, 2], [*"abc"]])
def test_a_boolean_mask_is_not_the_states_0_and_1(states):
    chain = MarkovChain(P, states)
    assert_array_equal(chain.hitting_time(np.arange(3) == 2), chain.hitting_time(chain.states[2]))
    with pytest.raises(ValueError, match="the mask has 2 entries"):
        chain.hitting_time([False, True])


def test_boolean_labels_stay_labels():
    chain = MarkovChain([[0.5, 0.5], [0.5, 0.5]], [False, True])
    assert chain.hitting_time([True]).tolist() == [2, 0]


def test_a_history_needs_an_order():
    with pytest.raises(ValueError, match="history must be in order"):
        MarkovChain(P).predict_next({0, 1})


def test_wide_characters_line_up():
    wide, narrow = (str(MarkovChain(P, [name, "b", "c"])) for name in ("正常运行", "12345678"))
    assert wide.replace("正常运行", "12345678") == narrow


@pytest.mark.parametrize("n", [1, 3, 8, 21, 70, 330])
@pytest.mark.parametrize("kind", ["mixing", "band", "triangle", "cycle", "two sides"])
def test_powers_match_plain_products(n, kind, isa):
    weights = np.random.default_rng(n).uniform(0.1, 1, (n, n))
    offset = np.arange(n) - np.arange(n)[:, None]
    weights *= {
        "mixing": True,
        "band": abs(offset) < 3,
        "triangle": offset >= 0,
        "cycle": offset % n == 1 % n,
        "two sides": offset % 2 == (n > 1),
    }[kind]
    matrix = weights / weights.sum(axis=1, keepdims=True)
    chain, counts = MarkovChain(matrix), [0, 1, 2, 7, 64, 513, 514] if n < 100 else [1, 5]
    wanted = [np.linalg.matrix_power(matrix, steps) for steps in counts]
    for steps, power in zip(counts, wanted, strict=True):
        assert_allclose(chain.transition_matrix(steps), power, rtol=1e-11, atol=1e-300)
        assert_allclose(chain.distribution(0, steps), power[0], rtol=1e-11, atol=1e-300)
    rows = [power[0] for power in wanted]
    assert_allclose(chain.distribution(0, counts), rows, rtol=1e-11, atol=1e-300)
    if kind == "cycle" and n < 100:
        for steps in (2**62, 2**63 - 1, 2**63, 10**18 + 3):
            assert chain.transition_matrix(steps)[0, steps % n] == 1
            assert chain.distribution(0, steps)[steps % n] == 1


def test_a_seed_gives_one_path_whatever_was_sampled_before():
    chain = MarkovChain(np.random.default_rng(0).dirichlet(np.full(60, 0.05), 60))
    first = chain.sample(50, 1)
    assert_array_equal(chain.sample(5000, 1)[:50], first)
    assert_array_equal(chain.sample(50, 1), first)
    legacy = [chain.sample(50, np.random.RandomState(2)) for _ in range(2)]
    assert_array_equal(*legacy)


@pytest.mark.parametrize("offsets", [[-1, 0, 1], [1], [-70, 3, 200]])
def test_sparse_steps_match_plain_products(offsets):
    n, rng = 1500, np.random.default_rng(0)
    columns = (np.arange(n)[:, None] + offsets) % n
    parts = rng.dirichlet(np.ones(len(offsets)), n).ravel(), columns.ravel()
    matrix = sp.csr_array((*parts, np.arange(0, columns.size + 1, len(offsets))))
    wanted = [np.eye(1, n, n - 40)[0]]
    for _ in range(70):
        wanted.append(wanted[-1] @ matrix)
    counts = [70, 0, 1, 33]
    assert_allclose(MarkovChain(matrix).distribution(n - 40, counts), np.array(wanted)[counts])


@pytest.mark.parametrize("stay", [0, 0.9, 0.999])
@pytest.mark.parametrize("steps", [1, 9, 700, 5000])
def test_a_seed_gives_one_path_however_it_is_walked(stay, steps):
    matrix = stay * np.eye(60) + (1 - stay) * np.random.default_rng(0).dirichlet(np.ones(60), 60)
    used = MarkovChain(matrix)
    # Eight paths are walked side by side, and the first takes the first numbers.
    wanted = used.sample(min(steps, 2000), 1, start=3, n_sequences=8)[0]
    fresh = MarkovChain(matrix).sample(steps, 1, start=3)
    assert fresh[:2000].tolist() == wanted.tolist()
    assert fresh.tolist() == used.sample(steps, 1, start=3).tolist()


def test_a_distribution_that_spreads_through_a_large_dense_band():
    matrix = np.triu(np.tril(np.random.default_rng(0).random((400, 400)), 3), -2)
    matrix /= matrix.sum(axis=1, keepdims=True)
    wanted = [np.linalg.matrix_power(matrix, steps)[200] for steps in (1, 14)]
    np.testing.assert_allclose(MarkovChain(matrix).distribution(200, [1, 14]), wanted, rtol=1e-13)
