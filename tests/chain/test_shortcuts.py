"""Work that is cut short, or done in blocks, gives what the plain computation does."""

from collections import Counter

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov import MarkovChain, TransitionCounts
from cmarkov._native.chain import Walker


def normalised(weights):
    return weights / weights.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(("width", "order"), [(70_000, 1), (3000, 2), (1000, 3), (3, 2), (20, 2)])
@pytest.mark.parametrize("repeats", [1, 5])
def test_many_windows_agree_with_a_counter(width, order, repeats):
    values = np.random.default_rng(0).integers(-2, width, 70_000 // repeats).repeat(repeats)
    pieces = [piece.tolist() for piece in np.split(values, [1, 3, 40_000])]
    counts = TransitionCounts.from_sequences(values, order, lengths=[*map(len, pieces)])
    columns = ([p[i:] for i in range(size)] for p in pieces for size in range(2, order + 2))
    assert counts.to_dict() == Counter(run for c in columns for run in zip(*c, strict=False))
    assert counts.states == sorted(set(values.tolist()))
    assert np.repeat(counts.states, counts.starts).tolist() == sorted(p[0] for p in pieces)


@pytest.mark.parametrize("values", [[-(2**63), 1 - 2**63], [2**63 - 2, 2**63 - 1], [-(2**63), 5]])
def test_labels_at_the_ends_of_int64(values):
    counts = TransitionCounts.from_sequences(np.array(values * 2))
    assert counts.to_dict() == {(*values,): 2, (*values[::-1],): 1}


@pytest.mark.parametrize("steps", [1, 7, 8, 9, 16_385])
@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, lambda path: path.astype(">u2")])
def test_scores_check_and_count_every_step(form, steps):
    rng = np.random.default_rng(steps)
    matrix, path = rng.dirichlet(np.ones(4), 4), rng.integers(4, size=steps)
    chain, wanted = MarkovChain(matrix), np.log(matrix[path[:-1], path[1:]]).sum()
    assert_allclose(chain.score_sequences([form(path), [], path]), [wanted, 0, wanted], rtol=1e-13)
    path[-1] = 4
    with pytest.raises(ValueError, match=f"sequence 0, step {steps - 1}: unknown state 4"):
        chain.score([form(path)])


def slow_and_quick(kind, n):
    weights = np.random.default_rng(n).random((n, n))
    sides = np.arange(n) % 2
    if kind == "rare":
        weights[:, 1] = 1e-200 * weights[:, 1] ** 9
    elif kind == "transient":
        weights[1:, 0] = 0
    elif kind == "two clusters":
        weights[sides[:, None] != sides] *= 1e-17
    elif kind == "periodic":
        weights[sides[:, None] == sides] = 0
    elif kind == "sticky":
        weights += 5 * n * np.eye(n)
    return normalised(weights)


KINDS = ["mixing", "rare", "transient", "two clusters", "periodic", "sticky"]


@pytest.mark.parametrize("kind", KINDS)
def test_powers_that_stop_early_keep_every_entry(kind, isa):
    matrix = slow_and_quick(kind, 50)
    for steps in (4, 13, 100, 1001):
        wanted = np.linalg.matrix_power(matrix, steps)
        assert_allclose(MarkovChain(matrix).transition_matrix(steps), wanted, 1e-12, 1e-290)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
@pytest.mark.parametrize("kind", KINDS)
def test_steps_that_stop_early_keep_every_entry(kind, layout):
    matrix = slow_and_quick(kind, 530)
    wanted = [np.eye(1, 530)[0]]
    for _ in range(61):
        wanted.append(wanted[-1] @ matrix)
    found = MarkovChain(layout(matrix)).distribution(0, [0, 1, 2, 16, 47, 61])
    assert_allclose(found, np.array(wanted)[[0, 1, 2, 16, 47, 61]], 1e-12, 1e-290)


@pytest.mark.parametrize("layout", [np.array, sp.csr_array])
def test_paths_that_end_follow_the_matrix(layout):
    matrix = normalised(np.triu(np.tril(np.random.default_rng(0).random((60, 60)), 2), -1))
    matrix[-1] = np.eye(60)[-1]
    chain = MarkovChain(layout(matrix))
    paths = chain.sample(700, 0, start=0, n_sequences=1000)
    assert (matrix[paths[:, :-1], paths[:, 1:]] > 0).all()
    assert_allclose((paths < 59).sum(axis=1).mean(), chain.hitting_time(59)[0], rtol=0.05)
    assert_array_equal(chain.sample(20_000, 1, start=0)[:300], chain.sample(300, 1, start=0))


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix])
def test_a_sparse_matrix_is_copied_and_its_flags_are_not_trusted(kind):
    given = kind(np.array([[0.25, 0.75], [0.5, 0.5]]))
    assert given.has_canonical_format
    given.indices[:] = [1, 0, 0, 0]
    found = MarkovChain(given).transmat
    assert type(found) is sp.csr_array
    assert (found.indices.tolist(), found.data.tolist()) == ([0, 1, 0], [0.75, 0.25, 1])
    assert given.indices.tolist() == [1, 0, 0, 0] and given.data.flags.writeable
    given.indptr = given.indptr[:2]
    with pytest.raises(ValueError, match="index pointer"):
        MarkovChain(given)


@pytest.mark.parametrize("kind", [sp.csr_array, sp.csr_matrix, sp.coo_array, sp.csc_array])
def test_a_chain_shares_nothing_with_a_sparse_matrix(kind):
    given = kind(np.array([[0.25, 0.75], [0.5, 0.5]]))
    given.note = "the user's own"
    found = MarkovChain(given).transmat
    given.data[:] = 0
    assert_array_equal(found.toarray(), [[0.25, 0.75], [0.5, 0.5]])
    assert not hasattr(found, "note")


def test_a_leak_that_rounding_hides_is_not_taken_for_a_limit(monkeypatch):
    monkeypatch.setattr("cmarkov.chain.powers._TRIAL_WORK", 10**6)
    monkeypatch.setattr("cmarkov.chain.powers.QUICKLY_SQUARED", 100)

    def after_leaking(n):
        matrix = sp.eye_array(n, format="lil")
        matrix[0, 1] = 1e-17
        return MarkovChain(matrix).distribution({0: 0.5, 1: 0.5}, 10**17)

    assert_allclose(after_leaking(130)[:2], [0.5 / np.e, 1 - 0.5 / np.e], 1e-12)
    with pytest.raises(ValueError, match="has not settled"):
        after_leaking(5000)


def test_a_label_whose_equality_wavers_renumbers_no_other():
    class Wavering:
        answers = iter([False])

        def __hash__(self):
            return hash("a")

        def __eq__(self, other):
            return next(self.answers, True)

    counts = TransitionCounts.from_sequences([["a", "b", Wavering(), "b"]])
    assert counts.to_dict() == {("a", "b"): 2, ("b", "a"): 1}
    Wavering.answers = iter([False])
    chain = MarkovChain([[0.25, 0.75], [0.5, 0.5]], "ba")
    assert_allclose(chain.score(["b", None, "a", Wavering(), "b"]), np.log(0.25))


@pytest.mark.parametrize("n", [1, 3, 10, 300, 1023, 1024, 2500])
def test_alias_tables_give_each_state_its_share(n):
    rng, fine = np.random.default_rng(n), 100
    uneven = rng.random(n) ** 9 * (rng.random(n) < 0.5) + 1e-3 * (np.arange(n) == n // 2)
    rows = normalised(np.array([np.ones(n), np.arange(n) % 3 == 0, np.arange(n) == n - 1, uneven]))
    evenly = (np.arange(n * fine) + 0.5) / (n * fine)
    for row in rows:
        # Every state but the first has one successor.
        bounds, columns = np.r_[0, n : 2 * n], np.r_[:n, 1:n].astype(np.int32)
        walker = Walker(bounds.astype(np.int64), columns, np.r_[row, np.ones(n - 1)])
        paths = np.zeros((evenly.size, 2), np.int64)
        walker.walk(evenly[:, None], paths)
        drawn = np.bincount(paths[:, 1], minlength=n)
        slots = np.unique(np.arange(evenly.size) // fine * n + paths[:, 1]) % n
        assert (abs(drawn - row * evenly.size) <= np.bincount(slots, minlength=n) + 1).all()
        assert not drawn[row == 0].any()


def test_keys_split_on_both_sides_of_32_bits():
    path = np.random.default_rng(0).permutation(70_000)
    ((before, after),) = TransitionCounts.from_sequences(path).links()
    assert_array_equal([before, after], np.array([path[:-1], path[1:]])[:, path[:-1].argsort()])
