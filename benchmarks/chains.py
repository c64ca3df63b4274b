"""Discrete-time chains beside deeptime, quantecon, SciPy and pandas.

Usage: python benchmarks/chains.py [words that a row's name must contain]
chain_sweep.py tries every operation on shapes drawn at random.
"""

from harness import best_time, print_header, print_row, selected

# isort: split
import os
import pickle
import tempfile
import zlib
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import spsolve

from cmarkov import MarkovChain, load, save

UNITS = {"ns": 1e9, "µs": 1e6, "ms": 1e3}


def compare(name, ours, peers, check, targets=None, unit="ms", per=1):
    """Check that every peer agrees, then time them all."""
    result = ours()
    for peer in peers.values():
        check(result, peer())
    scale = UNITS[unit] / per
    times = {label: best_time(peer) * scale for label, peer in peers.items()}
    print_row(name, best_time(ours) * scale, times, targets, unit)


def close(ours, theirs):
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-12)


def random_matrix(n, stay=0.0):
    return (1 - stay) * np.random.default_rng(n).dirichlet(np.ones(n), n) + stay * np.eye(n)


def stochastic(weights):
    return sp.csr_array(sp.diags(1 / np.ravel(weights.sum(axis=1))) @ weights)


def queue(n):
    return stochastic(sp.diags([1.0, 1.0, 1.0], [-1, 0, 1], shape=(n, n)))


def grid(side):
    return stochastic(sp.kronsum(queue(side), queue(side)))


def web(n, links=5):
    targets = np.random.default_rng(0).integers(n, size=(n, links))
    targets[:, 0] = np.roll(np.arange(n), -1)
    bounds = np.arange(0, targets.size + 1, links)
    return sp.csr_array((np.full(targets.size, 1 / links), targets.ravel(), bounds), shape=(n, n))


def count(name, n, stay=0.0, pieces=1, steps=5_000_000):
    from deeptime.markov import TransitionCountEstimator

    paths = list(MarkovChain(random_matrix(n, stay)).sample(steps // pieces, 0, n_sequences=pieces))
    peers = {"deeptime": lambda: TransitionCountEstimator.count("sliding", paths, 1)}

    def ours():
        return MarkovChain.from_sequences(paths, n_jobs=1).counts

    compare(name, ours, peers, assert_array_equal, {"deeptime": 5}, "ns", steps)


def count_small(name, n, steps):
    from deeptime.markov import TransitionCountEstimator

    path = np.random.default_rng(0).integers(n, size=steps)
    peers = {"deeptime": lambda: TransitionCountEstimator.count("sliding", [path], 1)}
    compare(
        name, lambda: MarkovChain.from_sequences(path).counts, peers, assert_array_equal, unit="µs"
    )


def count_sparse(name, steps=10**6):
    from deeptime.markov import TransitionCountEstimator

    path = np.random.default_rng(0).permutation(steps) % 10**5
    peers = {"deeptime": lambda: TransitionCountEstimator.count("sliding", [path], 1, sparse=True)}

    def same(ours, theirs):
        assert_array_equal((ours - theirs).count_nonzero(), 0)

    compare(
        name, lambda: MarkovChain.from_sequences(path).counts, peers, same, unit="ns", per=steps
    )


def count_words(name):
    chain = MarkovChain(random_matrix(30), [f"page{i:02}" for i in range(30)])
    visits = chain.sample(20, 0, n_sequences=50_000).tolist()

    def counter():
        found = Counter(pair for visit in visits for pair in pairwise(visit))
        return [[found[one, other] for other in chain.states] for one in chain.states]

    def ours():
        return MarkovChain.from_sequences(visits).counts

    compare(name, ours, {"Counter": counter}, assert_array_equal, unit="ns", per=10**6)


def count_events(name, rows=10**6):
    import pandas as pd

    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "host": rng.choice([f"host{i}" for i in range(1000)], rows),
            "ts": rng.permutation(rows).astype("M8[s]"),
            "status": rng.choice(["ok", "slow", "down"], rows),
        }
    )

    def by_pandas():
        log = table.sort_values(["host", "ts"])
        log["next"] = log.groupby("host")["status"].shift(-1)
        return log.groupby(["status", "next"]).size().unstack()

    def ours():
        return MarkovChain.from_events(table, id="host", time="ts", state="status").counts

    compare(name, ours, {"pandas": by_pandas}, assert_array_equal, unit="ns", per=rows)


def simulate(name, n, steps=2_000_000):
    import quantecon

    matrix = random_matrix(n)

    def same_shares(ours, theirs):
        assert_allclose(np.bincount(ours) / steps, np.bincount(theirs) / steps, atol=3e-3)

    peers = {"quantecon": lambda: quantecon.MarkovChain(matrix).simulate(steps, random_state=0)}

    def ours():
        return MarkovChain(matrix).sample(steps, 0)

    compare(name, ours, peers, same_shares, {"quantecon": 3} if n == 50 else None, "ns", steps)


def simulate_short(name, steps=50):
    import quantecon

    matrix, random = random_matrix(5), np.random.default_rng(0)
    chain, peer = MarkovChain(matrix), quantecon.MarkovChain(matrix)
    peers = {"quantecon": lambda: peer.simulate(steps, random_state=random)}

    def same_shape(ours, theirs):  # the long rows compare the shares
        assert_array_equal(ours.shape, theirs.shape)

    compare(name, lambda: chain.sample(steps, random), peers, same_shape, unit="µs")


def period(name):
    import quantecon

    matrix = sp.csr_matrix(web(10**5))
    matrix.sum_duplicates()
    peers = {"quantecon": lambda: quantecon.MarkovChain(matrix).period}
    compare(name, lambda: MarkovChain(matrix).period, peers, assert_array_equal)


def stationary_dense(name, n):
    import quantecon

    matrix = random_matrix(n)
    peers = {"quantecon": lambda: quantecon.MarkovChain(matrix).stationary_distributions[0]}
    targets = {"quantecon": 3} if n == 1000 else None
    compare(name, lambda: MarkovChain(matrix).stationary(), peers, close, targets)


def stationary_sparse(name, matrix, with_peer=True):
    def by_superlu():
        system = sp.eye_array(matrix.shape[0] - 1) - matrix[1:, 1:]
        mass = np.r_[1, spsolve(system.T.tocsc(), matrix[[0], 1:].toarray()[0])]
        return mass / mass.sum()

    peers = {"SciPy spsolve": by_superlu} if with_peer else {}

    def roughly(ours, theirs):  # SuperLU subtracts, and loses digits on a long queue
        assert_allclose(ours, theirs, rtol=1e-3)

    compare(name, lambda: MarkovChain(matrix).stationary(), peers, roughly)


def clustered(n, clusters):
    cluster = np.arange(n) % clusters
    matrix = random_matrix(n) * np.where(cluster[:, None] == cluster, 1, 1e-3)
    return matrix / matrix.sum(axis=1, keepdims=True)


def hitting_probability(name, n, clusters=1):
    from deeptime.markov.tools.analysis import committor

    matrix = clustered(n, clusters)
    peers = {"deeptime": lambda: committor(matrix, [0], [1])}
    compare(name, lambda: MarkovChain(matrix).hitting_probability(1, avoid=0), peers, close)


def hitting_time(name, n, clusters=1):
    from deeptime.markov.tools.analysis import mfpt

    matrix = clustered(n, clusters)
    peers = {"deeptime": lambda: mfpt(matrix, 0)}
    compare(name, lambda: MarkovChain(matrix).hitting_time(0), peers, close)


def hitting_time_sparse(name):
    from deeptime.markov.tools.analysis import mfpt

    matrix = sp.csr_matrix(grid(100))
    peers = {"deeptime": lambda: mfpt(matrix, 0)}
    compare(name, lambda: MarkovChain(matrix).hitting_time(0), peers, close)


def files(name, n):
    """Beside pickle, the least that a durable save or a checked load of these bytes takes."""
    chain = MarkovChain(random_matrix(n))
    with tempfile.TemporaryDirectory() as folder:
        ours, pickled, draft, bare = (Path(folder, part) for part in "abcd")
        save(chain, ours)
        pickled.write_bytes(pickle.dumps(chain))
        content = ours.read_bytes()
        assert_array_equal(load(ours).transmat, chain.transmat)

        def write_durably():
            with open(draft, "wb", buffering=0) as file:
                file.write(content)
                os.fsync(file.fileno())
            os.replace(draft, bare)

        def read_and_check():
            with open(ours, "rb", buffering=0) as file:
                zlib.crc32(file.read())

        if name.startswith("save"):
            peers = {"pickle": lambda: pickled.write_bytes(pickle.dumps(chain))}
            peers["bare write, fsync and rename"] = write_durably
            compare(name, lambda: save(chain, ours), peers, lambda *_: None, unit="µs")
        else:
            peers = {"pickle": lambda: pickle.loads(pickled.read_bytes())}
            peers["bare read and CRC"] = read_and_check
            compare(name, lambda: load(ours), peers, lambda *_: None, unit="µs")


ROWS = {
    "count, 5M steps, 50 states": lambda name: count(name, 50),
    "count, 5M steps, 3 sticky states": lambda name: count(name, 3, stay=0.99),
    "count, 5M steps, 700 states": lambda name: count(name, 700),
    "count, 20,000 sequences of 20": lambda name: count(name, 7, pieces=20_000, steps=400_000),
    "count, 100 steps, 5 states": lambda name: count_small(name, 5, 100),
    "count, 10,000 steps, 30 states": lambda name: count_small(name, 30, 10_000),
    "count, 1M steps, 10⁵ sparse states": count_sparse,
    "count, 50,000 lists of 20 strings": count_words,
    "count, unsorted table of 1M events": count_events,
    "simulate, 50 states": lambda name: simulate(name, 50),
    "simulate, 3 states": lambda name: simulate(name, 3),
    "simulate, 700 states": lambda name: simulate(name, 700),
    "simulate, 50 steps": simulate_short,
    "period, web of 10⁵ states": period,
    "stationary, 1,000 dense states": lambda name: stationary_dense(name, 1000),
    "stationary, 130 dense states": lambda name: stationary_dense(name, 130),
    "stationary, 5 dense states": lambda name: stationary_dense(name, 5),
    "stationary, queue of 10⁶ states": lambda name: stationary_sparse(name, queue(10**6)),
    "stationary, 300 × 300 grid": lambda name: stationary_sparse(name, grid(300)),
    "stationary, web of 10⁵ states": lambda name: stationary_sparse(name, web(10**5), False),
    "hitting time, 1,000 dense states": lambda name: hitting_time(name, 1000),
    "hitting time, 1,000 states in 7 clusters": lambda name: hitting_time(name, 1000, 7),
    "hitting time, 450 states in 7 clusters": lambda name: hitting_time(name, 450, 7),
    "hitting time, 2,500 states in 7 clusters": lambda name: hitting_time(name, 2500, 7),
    "hitting time, 130 dense states": lambda name: hitting_time(name, 130),
    "hitting time, 100 × 100 grid": hitting_time_sparse,
    "hitting time, 5 dense states": lambda name: hitting_time(name, 5),
    "hitting probability, 1,000 dense states": lambda name: hitting_probability(name, 1000),
    "hitting probability, 1,000 in 7 clusters": lambda name: hitting_probability(name, 1000, 7),
    "hitting probability, 450 in 7 clusters": lambda name: hitting_probability(name, 450, 7),
    "hitting probability, 130 dense states": lambda name: hitting_probability(name, 130),
    **{
        f"{verb}, {n} dense states": lambda name, n=n: files(name, n)
        for verb in ("save", "load")
        for n in (7, 171, 500)
    },
}

if __name__ == "__main__":
    print_header("Markov chains")
    for title, row in ROWS.items():
        if selected(title):
            row(title)
