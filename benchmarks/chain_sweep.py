"""Looks for slow corners in chains: shapes drawn at random, ranked by the margin over the peers.

Usage: python benchmarks/chain_sweep.py [seed [shapes for each operation [words,of,operations]]]
A new seed gives shapes that nothing was tuned to. With words, every short cell is listed. To sweep
AVX2, set CMARKOV_ISA=avx2 and OPENBLAS_CORETYPE=Haswell. Each operation's docstring says what its
peers do: a library's call, or the usual few lines of NumPy, which check nothing. Where a peer does
less than cmarkov, its time still stands.
"""

from harness import best_time

# isort: split
import pickle
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import quantecon
import scipy.linalg
import scipy.sparse as sp
from chains import close, clustered, grid, queue, random_matrix, web
from deeptime.markov import TransitionCountEstimator
from deeptime.markov.tools.analysis import committor, mfpt
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import cmarkov
from cmarkov import MarkovChain

STATES = [2, 3, 5, 7, 11, 20, 33, 61, 100, 171, 300, 500]
STEPS = [2, 20, 100, 1000, 10**4, 10**5, 10**6, 10**7]
MIXING = ["mixing", "sticky", "clustered", "banded"]
SPARSE = {"queue": queue, "grid": lambda n: grid(int(n**0.5)), "web": web}


def draw_matrix(random, kinds=(*MIXING, "left-to-right"), fewest=2):
    kind = str(random.choice(kinds))
    if kind in SPARSE:
        matrix = sp.csr_matrix(
            SPARSE[kind](random.choice([49, 900, 2500 if kind == "web" else 10**4]))
        )
        matrix.sum_duplicates()
        return f"sparse {kind} of {matrix.shape[0]:,}", matrix
    n = max(int(random.choice(STATES)), fewest)
    matrix = clustered(n, 7) if kind == "clustered" else random_matrix(n, 0.99 * (kind == "sticky"))
    if kind in ("banded", "left-to-right"):
        matrix = np.tril(np.triu(matrix, -3 if kind == "banded" else 0), 3)
    return f"{n} states, {kind}", matrix / matrix.sum(axis=1, keepdims=True)


def draw_paths(random, most=10**7, kinds=("int64", "int16", "strings"), fewest=2):
    """A name, a matrix, labels and a list of paths."""
    name, matrix = draw_matrix(random)
    kind = str(random.choice(kinds))
    steps = max(min(int(random.choice(STEPS)), 10**5 if kind == "strings" else most), fewest)
    path = MarkovChain(matrix).sample(steps, random)
    cuts = np.cumsum(fewest + random.geometric(1 / 50, min(steps // 50, 2000)))
    cuts = cuts[cuts < steps - fewest] if steps <= 10**5 and random.random() < 0.4 else []
    labels = np.arange(len(matrix))
    labels = (
        np.char.mod("s%03d", labels).astype(object) if kind == "strings" else labels.astype(kind)
    )
    paths = [part.tolist() if kind == "strings" else part for part in np.split(labels[path], cuts)]
    return f"{name}, {steps:,} steps in {len(paths):,}, {kind}", matrix, labels.tolist(), paths


def runs_of(paths, size):
    return Counter(
        run for path in paths for run in zip(*(path[i:] for i in range(size)), strict=False)
    )


def same_entries(ours, theirs):
    """Peers number states by their value, so only the entries that are not zero compare."""
    theirs = np.array([*theirs.values()]) if isinstance(theirs, dict) else np.asarray(theirs)
    close(np.sort(ours[ours > 0]), np.sort(theirs[theirs > 0]))


def by_lu(call):
    return {"NumPy": lambda: call(np.linalg.solve), "SciPy": lambda: call(scipy.linalg.solve)}


def count(random):
    """deeptime's count matrix of integers, or a Counter of pairs of strings, which is no matrix."""
    name, _, _, paths = draw_paths(random)
    peers = {"Counter": lambda: runs_of(paths, 2)}
    if not isinstance(paths[0], list):
        peers = {"deeptime": lambda: TransitionCountEstimator.count("sliding", paths, 1)}
    return name, lambda: MarkovChain.from_sequences(paths, n_jobs=1).counts, peers, same_entries


def fit(random):
    """deeptime's count matrix, divided by its row sums."""
    name, _, _, paths = draw_paths(random, kinds=("int64", "int16"))

    def by_deeptime():
        counts = TransitionCountEstimator.count("sliding", paths, 1)
        return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)

    def same(ours, theirs):  # a state that is never left is absorbing here
        same_entries(ours * (ours < 1), theirs * (theirs < 1))

    return (
        name,
        lambda: MarkovChain.from_sequences(paths, n_jobs=1).transmat,
        {"deeptime": by_deeptime},
        same,
    )


def count_second_order(random):
    """NumPy or a Counter tallies the triples alone; cmarkov also gives pairs, labels and starts."""
    name, matrix, _, paths = draw_paths(random, 10**6, fewest=3)

    def by_numpy():
        n, wide = len(matrix), [path.astype(np.int64) for path in paths]
        keys = np.concatenate([(path[:-2] * n + path[1:-1]) * n + path[2:] for path in wide])
        return np.bincount(keys) if n**3 < 8 * keys.size else np.unique(keys, return_counts=True)[1]

    def ours():
        return cmarkov.TransitionCounts.from_sequences(paths, 2, n_jobs=1).runs[1].counts

    is_text = isinstance(paths[0], list)
    peers = {"Counter": lambda: runs_of(paths, 3)} if is_text else {"NumPy": by_numpy}
    return name, ours, peers, same_entries


def from_events(random):
    """pandas sorts the log, shifts it within each id and counts the pairs."""
    name, _, _, paths = draw_paths(random, 10**5)
    states = np.concatenate(paths)
    hosts = np.repeat(np.arange(len(paths)), [len(path) for path in paths])
    table = pd.DataFrame({"id": hosts, "ts": np.arange(hosts.size).astype("M8[s]"), "at": states})
    if random.random() < 0.5:
        name, table = f"{name}, shuffled", table.sample(frac=1, random_state=0)

    def by_pandas():
        log = table.sort_values(["id", "ts"])
        log["next"] = log.groupby("id")["at"].shift(-1)
        return log.groupby(["at", "next"]).size()

    def ours():
        return MarkovChain.from_events(table, id="id", time="ts", state="at").counts

    return name, ours, {"pandas": by_pandas}, same_entries


def score(random):
    """NumPy sums entries of the matrix's logarithm, which it is given beforehand."""
    name, matrix, labels, paths = draw_paths(random)
    chain, places = MarkovChain(matrix, labels), {label: i for i, label in enumerate(labels)}
    with np.errstate(divide="ignore"):
        logs = np.log(matrix)

    def by_numpy():
        coded = (np.array([places[x] for x in p]) if isinstance(p, list) else p for p in paths)
        return [logs[path[:-1], path[1:]].sum() for path in coded]

    return name, lambda: chain.score_sequences(paths), {"NumPy": by_numpy}, close


def predict_next(random):
    """NumPy sorts one row."""
    name, matrix = draw_matrix(random)
    chain = MarkovChain(matrix)

    def by_numpy():
        row = matrix[0]
        return [(state, row[state]) for state in np.argsort(-row)[:3].tolist()]

    return name, lambda: chain.predict_next(0), {"NumPy": by_numpy}, close


def sample(random):
    """quantecon's compiled simulation. Both draw one NumPy double a step, half of its time."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    steps, paths = int(random.choice([1, *STEPS[1:-1]])), random.choice([None, None, 100])
    steps = min(steps, 10**4) if paths else steps
    chain, peer, fresh = MarkovChain(matrix), quantecon.MarkovChain(matrix), random.random() < 0.5

    def ours():
        return (MarkovChain(matrix) if fresh else chain).sample(steps, random, n_sequences=paths)

    def theirs():
        made = quantecon.MarkovChain(matrix) if fresh else peer
        return made.simulate(steps, num_reps=paths, random_state=random)

    name += f", {paths or 1} × {steps:,} steps" + ", new chain" * fresh
    return name, ours, {"quantecon": theirs}, lambda one, other: close(one.shape, other.shape)


def stationary(random):
    """quantecon's GTH, or LU with the sum added as a constraint; if sparse, SuperLU."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    n = matrix.shape[0]

    def by_superlu():
        system = sp.eye_array(n - 1) - matrix[1:, 1:]
        mass = np.r_[1, spsolve(system.T.tocsc(), matrix[[0], 1:].toarray()[0])]
        return mass / mass.sum()

    peers = {
        "quantecon": lambda: quantecon.MarkovChain(matrix).stationary_distributions[0],
        **by_lu(lambda solve: solve(np.eye(n) - matrix.T + 1, np.ones(n))),
    }
    peers = {"SciPy": by_superlu} if sp.issparse(matrix) else peers
    return name, lambda: MarkovChain(matrix).stationary(), peers, near


def distribution(random):
    """A product with the vector for each step, or NumPy's matrix_power."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    steps = int(random.choice([1, 7, 100] if sp.issparse(matrix) else [1, 7, 100, 10**4, 10**7]))
    chain, start = MarkovChain(matrix), np.eye(1, matrix.shape[0])[0]

    def step_by_step():
        vector, backward = start, matrix.T
        for _ in range(steps):
            vector = backward @ vector
        return vector

    peers = {"NumPy loop": step_by_step} if steps <= 100 else {}
    if not sp.issparse(matrix):
        peers["matrix_power"] = lambda: start @ np.linalg.matrix_power(matrix, steps)
    return f"{name}, {steps:,} steps", lambda: chain.distribution(0, steps), peers, close


def transition_matrix(random):
    """NumPy's matrix_power, which does not bring rows back to a sum of one."""
    name, matrix = draw_matrix(random)
    chain, steps = MarkovChain(matrix), int(random.choice([2, 7, 100, 10**4, 10**7]))
    peers = {"matrix_power": lambda: np.linalg.matrix_power(matrix, steps)}
    return f"{name}, {steps:,} steps", lambda: chain.transition_matrix(steps), peers, close


def classes(random):
    """quantecon lists each class, as cmarkov does. SciPy only numbers the states, in place."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    peers = {
        "quantecon": lambda: len(quantecon.MarkovChain(matrix).communication_classes),
        "SciPy": lambda: connected_components(sp.csr_array(matrix), connection="strong")[0],
    }
    return name, lambda: len(MarkovChain(matrix).communicating_classes), peers, close


def period(random):
    """quantecon's period of a new chain."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    peers = {"quantecon": lambda: quantecon.MarkovChain(matrix).period}
    return name, lambda: MarkovChain(matrix).period, peers, close


def by_first_steps(matrix, inside, right, result):
    """Solves (I - P) x = right between the states of a slice, and writes x into the result."""

    def call(solve, eye=np.eye):
        block = matrix[inside, inside]
        result[inside] = solve(eye(block.shape[0]) - block, right)
        return result

    if sp.issparse(matrix):
        return {"SciPy": lambda: call(spsolve, lambda n: sp.eye(n, format="csr"))}
    return by_lu(call)


def hitting_time(random):
    """LU or SuperLU on the first-step equations, or deeptime's mfpt."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE))
    last = matrix.shape[0] - 1
    peers = by_first_steps(matrix, slice(last), np.ones(last), np.zeros(last + 1))
    if not sp.issparse(matrix):
        peers["deeptime"] = lambda: mfpt(matrix, last)
    return name, lambda: MarkovChain(matrix).hitting_time(last), peers, near


def hitting_probability(random):
    """As hitting_time with the right-hand side given, or deeptime's committor."""
    name, matrix = draw_matrix(random, (*MIXING, "left-to-right", *SPARSE), 3)
    last = matrix.shape[0] - 1
    goal = np.eye(1, last + 1, last)[0]
    peers = by_first_steps(matrix, slice(1, last), (matrix @ goal)[1:last], goal)
    if not sp.issparse(matrix):  # deeptime would make it dense
        peers["deeptime"] = lambda: committor(matrix, [0], [last])
    return name, lambda: MarkovChain(matrix).hitting_probability(last, avoid=0), peers, near


def absorption(random):
    """LU for the chances and times at once, told which states are absorbing."""
    name, matrix = draw_matrix(random, fewest=3)
    n = len(matrix)
    ends = int(random.choice([1, 2, n // 3]))
    matrix[-ends:] = np.eye(n)[-ends:]

    def by_solving(solve):
        sides = np.c_[matrix[:-ends, -ends:], np.ones(n - ends)]
        return solve(np.eye(n - ends) - matrix[:-ends, :-ends], sides)

    def same(ours, theirs):
        near(np.c_[ours.probabilities, ours.steps][:-ends], theirs)

    return (
        f"{name}, {ends} absorbing",
        lambda: MarkovChain(matrix).absorption(),
        by_lu(by_solving),
        same,
    )


def select_order(random):
    """NumPy finds each order's log-likelihood with np.unique, but counts no parameters."""
    name, matrix, _, paths = draw_paths(random, 10**6, ("int64", "int16"), 20)

    def x_log_x(keys):
        counts = np.unique(keys, return_counts=True)[1]
        return counts @ np.log(counts)

    def by_numpy():
        columns = [np.concatenate([p[i : len(p) - 3 + i] for p in paths]) for i in range(4)]
        history, fits = np.zeros(columns[3].size, np.int64), []
        for older in columns[2::-1] + columns[:1]:
            fits.append(x_log_x(history * len(matrix) + columns[3]) - x_log_x(history))
            history = history * len(matrix) + older
        return fits

    return name, lambda: cmarkov.select_order(paths).log_likelihood, {"NumPy": by_numpy}, near


def save(random):
    """np.savez and pickle write in place, where cmarkov syncs a new file and then renames it."""
    name, matrix = draw_matrix(random)
    chain = MarkovChain(matrix)
    peers = {
        "np.savez": lambda: np.savez(FOLDER / "chain.npz", transmat=matrix),
        "pickle": lambda: (FOLDER / "chain.pkl").write_bytes(pickle.dumps(chain)),
    }
    return name, lambda: cmarkov.save(chain, FOLDER / "chain"), peers, lambda *_: None  # see load


def load(random):
    """np.load reads the matrix alone. pickle rebuilds and checks the chain, with no checksum."""
    name, ours, peers, _ = save(random)
    for write in (ours, *peers.values()):
        write()
    peers = {
        "np.load": lambda: np.load(FOLDER / "chain.npz")["transmat"],
        "pickle": lambda: pickle.loads((FOLDER / "chain.pkl").read_bytes()).transmat,
    }
    return name, lambda: cmarkov.load(FOLDER / "chain").transmat, peers, close


def near(ours, theirs):
    """LU subtracts, and loses digits on a slow chain."""
    np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


OPERATIONS = [
    *(count, fit, count_second_order, from_events, score, predict_next, sample, stationary),
    *(distribution, transition_matrix, classes, period, hitting_time, hitting_probability),
    *(absorption, select_order, save, load),
]


def measure(operation, random):
    """The ratio to the fastest peer, and a row of the table."""
    name, ours, peers, check = operation(random)
    result = ours()
    for peer in peers.values():
        check(result, peer())
    times = {label: best_time(peer, 0.003) for label, peer in peers.items()}
    fastest, cost = min(times, key=times.get), best_time(ours, 0.003)
    ratio = times[fastest] / cost
    return ratio, f"{name} | {cost * 1e6:,.1f} µs | {ratio:.2f}× {fastest}"


def main(seed="0", n_shapes="12", word=""):
    print("| Operation | Median | Short of 2× | Worst shapes | cmarkov | Over the fastest peer |")
    print("|---|---|---|---|---|---|")
    ranked = []
    for index, operation in enumerate(OPERATIONS):
        if any(part in operation.__name__ for part in word.split(",")):
            random = np.random.default_rng([int(seed), index])
            cells = sorted(measure(operation, random) for _ in range(int(n_shapes)))
            ranked.append((cells, operation.__name__))
    for cells, name in sorted(ranked):
        ratios = np.array([ratio for ratio, _ in cells])
        head = f"{name} | {np.median(ratios):.1f}× | {(ratios < 2).sum()} of {ratios.size}"
        for _, row in cells[: max((ratios < 2).sum(), 1) if word else 1]:
            print(f"| {head} | {row} |")
            head = " | | "


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        FOLDER = Path(folder)
        main(*sys.argv[1:])
