"""Continuous-time chains beside SciPy and R's msm: python benchmarks/continuous.py [words]

The msm rows read cav.csv and fev.csv from $CMARKOV_DATA/ctmc, and time msm where R has it.
"""

import harness  # isort: skip

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from continuous_peers import COLUMNS, OPERATIONS, birth_death, dense, scattered, tandem_queues
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from scipy.sparse.linalg import expm_multiply

from cmarkov import CTMC, HiddenCTMC
from cmarkov.emissions import Gaussian

DATA = Path(os.environ.get("CMARKOV_DATA", "../shared/data")) / "ctmc"


def compare(name, ours, peers, target=None):
    """One row, after checking that every peer gives our result."""
    for call in peers.values():
        assert_allclose(call(), ours(), rtol=1e-8, atol=1e-12)
    costs = {peer: 1e3 * harness.best_time(call) for peer, call in peers.items()}
    harness.print_row(name, 1e3 * harness.best_time(ours), costs, target, "ms")


def transient():
    for name, make, size, jumps, spread, target in [
        ("birth-death, 10⁵ states, from one state", birth_death, 10**5, 220, False, {"SciPy": 5}),
        ("birth-death, 10⁵ states, from all", birth_death, 10**5, 220, True, {"SciPy": 5}),
        ("birth-death, 1,000 states", birth_death, 1000, 2000, False, None),
        ("two queues, 40,000 states", tandem_queues, 200, 220, True, None),
        ("random graph, 50,000 states", scattered, 50_000, 50, False, None),
        ("random graph, 20,000 states", scattered, 20_000, 3, False, None),
        ("dense, 5 states", dense, 5, 5, False, None),
        ("dense, 100 states", dense, 100, 20, False, None),
        ("dense, 1,000 states", dense, 1000, 20, False, None),
    ]:
        name = f"transient, {name}, Λt = {jumps:,}"
        if harness.selected(name):
            Q = CTMC.from_rates(make(size)).generator
            n = Q.shape[0]
            start = np.full(n, 1 / n) if spread else np.eye(1, n)[0]
            time_transient(name, Q, start, jumps / -Q.diagonal().min(), target)
    if harness.selected(name := "transient, birth-death, 10,000 states, 200 times"):
        Q, start = CTMC.from_rates(birth_death(10_000)).generator, np.full(10_000, 1e-4)
        peers = {"SciPy expm_multiply": lambda: expm_multiply(Q.T, start, 0, 100, 200)}
        compare(name, lambda: CTMC(Q).transient(start, np.linspace(0, 100, 200)), peers)


def time_transient(name, Q, start, t, target):
    peers = {"SciPy expm_multiply": lambda: expm_multiply(Q.T * t, start)}
    if not sparse.issparse(Q) and len(Q) <= 100:
        peers["SciPy expm"] = lambda: start @ linalg.expm(Q * t)
    compare(name, lambda: CTMC(Q).transient(start, t), peers, target)
    if len(start) < 10:
        chain = CTMC(Q)
        compare(f"{name}, chain made beforehand", lambda: chain.transient(0, t), peers)


def matrices():
    for n, count in [(5, 20_000), (20, 2000), (100, 50), (5, 1), (20, 1), (100, 1), (500, 1)]:
        name = f"P(t), {n} states, " + (f"{count:,} times" if count > 1 else "one time")
        if harness.selected(name):
            times = np.random.default_rng(0).uniform(0, 10, count)
            time_matrices(name, dense(n), times, {"SciPy": 20} if count == 20_000 else None)
    for kind, rates, jumps in [
        ("dense", dense(500), 0.1),
        ("dense", dense(500), 40),
        ("triangular", np.triu(dense(500)), 3),
        ("birth-death", birth_death(500).toarray(), 3),
        ("random graph", scattered(500).toarray(), 3),
    ]:
        if harness.selected(name := f"P(t), 500 states, {kind}, Λt = {jumps}"):
            time_matrices(name, rates, np.array([jumps / rates.sum(axis=1).max()]), None)


def time_matrices(name, rates, times, target):
    Q = CTMC.from_rates(rates).generator
    chain, peers = CTMC(Q), {"SciPy expm": lambda: linalg.expm(Q * times[:, None, None])}
    compare(name, lambda: chain.transition_matrix(times, n_jobs=1), peers, target)


# The starting values of msm's manual, and its default tolerances. cmarkov is given none.
MSM_CALLS = {
    "cav panel": """msm(state ~ years, PTNUM, cav, deathexact = 4, qmatrix = rbind(
        c(0, .25, 0, .25), c(.166, 0, .166, .166), c(0, .25, 0, .25), 0))""",
    "cav hidden": """msm(state ~ years, PTNUM, cav, deathexact = 4, qmatrix = rbind(
        c(0, .148, 0, .0171), c(0, 0, .202, .081), c(0, 0, 0, .126), 0),
        ematrix = rbind(c(0, .1, 0, 0), c(.1, 0, .1, 0), c(0, .1, 0, 0), 0))""",
    "fev hidden": """msm(fev ~ days, ptnum, fev, deathexact = 3,
        qmatrix = rbind(c(0, exp(-6), exp(-9)), c(0, 0, exp(-6)), 0),
        hmodel = list(hmmNorm(100, 16), hmmNorm(54, 18), hmmIdent(999)))""",
}


def time_msm(call):
    """The milliseconds of one fit, without R's start-up, and its log-likelihood; or None."""
    if not shutil.which("Rscript"):
        return None
    script = f"library(msm); took <- system.time(fit <- {' '.join(call.split())})[[3]]"
    script += "; cat(1000 * took, format(-fit$minus2loglik / 2, digits = 12))"
    done = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=False)
    return None if done.returncode else [float(word) for word in done.stdout.split()]


def published_fits():
    if not DATA.is_dir():
        return
    cav, fev = pd.read_csv(DATA / "cav.csv"), pd.read_csv(DATA / "fev.csv")
    columns = {"id": "PTNUM", "time": "years", "state": "state"}
    both_ways, onward = {1: [2, 4], 2: [1, 3, 4], 3: [2, 4]}, {1: [2, 4], 2: [3, 4], 3: 4}
    grades = cav.state, cav.years, cav.groupby("PTNUM").size()
    breaths = fev.fev, fev.days, fev.groupby("ptnum").size(), np.where(fev.fev == 999, 3, -1)
    misread = HiddenCTMC(onward, "misclassification", exact=4, start=1, n_jobs=1)
    lungs = HiddenCTMC({1: [2, 3], 2: 3}, exact=3, start=1, n_jobs=1)
    fits = {
        "cav panel": lambda: CTMC.from_panel(cav, **columns, allowed=both_ways, exact=4, n_jobs=1),
        "cav hidden": lambda: misread.fit(*grades),
        "fev hidden": lambda: lungs.fit(*breaths),
    }
    for name, fit in fits.items():
        if harness.selected(title := f"{name} fit, with standard errors"):
            ours, peers = 1e3 * harness.best_time(fit), {}
            if found := time_msm(MSM_CALLS[name]):
                peers["R msm"] = found[0]
                assert 0 <= fit().log_likelihood - found[1] + 1e-6 < 0.01
            target = {"R msm": 20} if name.startswith("cav") else None
            harness.print_row(title, ours, peers, target, "ms")


def without_peers():
    wear = CTMC.from_rates({(0, 1): 0.02, (1, 0): 0.01, (1, 2): 0.03, (2, 0): 0.05})
    model = HiddenCTMC.from_parameters(wear, Gaussian([[0], [2], [5]], [[1], [1], [2]]), 0)
    model.n_jobs = 1
    times = np.random.default_rng(0).uniform(1, 9, (5000, 20)).cumsum(axis=1).ravel()
    X, times, lengths, _, states = model.sample(times, [20] * 5000, 0)
    table = {"id": np.arange(5000).repeat(20), "time": times, "state": states}
    onward = wear.generator
    readings = list(zip(X[:, 0].tolist(), np.abs(np.diff(times)).cumsum().tolist(), strict=False))

    def stream():
        update = model.stream().update
        for reading, time in readings[:10_000]:
            update(reading, time)

    for name, call, rows in [
        ("simulate", lambda: wear.sample(0, 1e7, random_state=0), None),
        ("panel fit", lambda: CTMC.from_panel(table, **COLUMNS, allowed=onward, n_jobs=1), len(X)),
        ("hidden fit", lambda: HiddenCTMC(onward, n_jobs=1).fit(X, times, lengths), len(X)),
        ("hidden score", lambda: model.score(X, times, lengths), len(X)),
        ("hidden stream", stream, 10_000),
    ]:
        if harness.selected(name := f"{name}, 3 states, per row"):
            rows = rows or len(call()["time"])
            harness.print_row(name, 1e9 * harness.best_time(call) / rows, {})


def long_queue():
    """Over short waits, the far states of a queue are too improbable for a double."""
    chain = CTMC.from_rates(birth_death(100).toarray())
    for operation in ("hidden stream", "hidden score"):
        for jumps in (1e-6, 0.1):
            name = f"{operation}, birth-death, 100 states, 10 waits, Λt = {jumps:g}"
            if harness.selected(name):
                times = np.sort(np.random.default_rng(0).uniform(0.5, 1, 10)) * jumps / 2.2
                compare(name, *OPERATIONS[operation](chain, times))


def many_states(n, size, fast=1):
    """With a fast pair of rates, half of the waits are short enough to show them."""
    stiffness = f", rates {fast:.0e} apart" if fast > 1 else ""
    if not harness.selected(name := f"panel fit, {n} states, {size:,} distinct waits{stiffness}"):
        return
    rates, random = birth_death(n).toarray(), np.random.default_rng(0)
    rates[:2, :2] *= fast
    chain, waits = CTMC.from_rates(rates), random.uniform(0.1, 3, (n, size // n))
    waits[:, ::2] /= fast
    reached = np.array([chain.transient(state, waits[state]) for state in range(n)])
    after = (reached.cumsum(axis=2) < random.random((*waits.shape, 1))).sum(axis=2)
    table = {
        "id": np.arange(size).repeat(2),
        "time": np.c_[np.zeros(size), waits.ravel()].ravel(),
        "state": np.c_[np.arange(n).repeat(size // n), after.ravel()].ravel(),
    }
    options = {**COLUMNS, "allowed": chain.generator}
    cost = harness.best_time(lambda: CTMC.from_panel(table, **options, n_jobs=1))
    harness.print_row(name, 1e3 * cost, {}, None, "ms")


if __name__ == "__main__":
    harness.print_header("Continuous time")
    transient()
    matrices()
    published_fits()
    long_queue()
    without_peers()
    many_states(40, 12_000)
    for n_states in (4, 12, 40):
        many_states(n_states, 6000, 1e6)
