"""Looks for slow corners in continuous time: random shapes, ranked by the margin over the peers.

Usage: python benchmarks/continuous_sweep.py [seed [number of shapes [words in an operation]]]
A new seed gives shapes that nothing was tuned to. Set CMARKOV_ISA=avx2 to sweep that table.
"""

import harness  # isort: skip

import sys
from collections import defaultdict

import numpy as np
from continuous_peers import OPERATIONS, birth_death, scattered
from numpy.testing import assert_allclose
from scipy import sparse

from cmarkov import CTMC

STATES = [2, 3, 4, 5, 7, 9, 13, 20, 27, 33, 50, 77, 100, 171, 300, 500, 3001, 20_000]
KINDS = ["dense", "stiff", "triangular", "birth-death", "scattered"]


def draw_chain(random: np.random.Generator, n: int, kind: str) -> CTMC:
    if kind in ("birth-death", "scattered"):
        ring = sparse.eye(n, k=1) + sparse.eye(n, k=1 - n)
        rates = birth_death(n) if kind == "birth-death" else scattered(n) + ring
        return CTMC.from_rates(rates if n > 100 else rates.toarray())
    rates = random.random((n, n)) + 0.01
    if kind == "stiff":
        rates *= 10 ** random.uniform(-6, 0, (n, 1))
    return CTMC.from_rates(np.triu(rates) if kind == "triangular" else rates)


def draw_shape(random: np.random.Generator) -> tuple[str, CTMC, np.ndarray]:
    n = int(random.choice(STATES))
    kind = str(random.choice(KINDS if n <= 500 else KINDS[-2:]))
    count = int(random.choice([count for count in (1, 1, 10, 300, 3000) if count * n <= 30_000]))
    jumps = random.choice([1e-6, 0.1, 3, 40, 1e3, 1e6] if n <= 500 else [0.1, 3, 40, 300])
    chain = draw_chain(random, n, kind)
    times = np.sort(random.uniform(0.5, 1, count)) * jumps / -chain.generator.diagonal().min()
    return f"{n:,} states, {kind}, {count:,} times, Λt = {jumps:g}", chain, times


def main(seed: str = "0", n_shapes: str = "24", words: str = "") -> None:
    random, cells = np.random.default_rng(int(seed)), defaultdict(list)
    for _ in range(int(n_shapes)):
        name, chain, times = draw_shape(random)
        for operation, prepare in OPERATIONS.items():
            ours, peers = prepare(chain, times) if words in operation else (None, {})
            if not peers:
                continue
            result = np.ravel(ours())
            for call in peers.values():
                tolerance = 1e-6 * np.abs(result).max() + 1e-12
                assert_allclose(
                    np.ravel(call()), result, 0, tolerance, err_msg=f"{name}: {operation}"
                )
            costs = {peer: harness.best_time(call, 0.004) for peer, call in peers.items()}
            cost, fastest = harness.best_time(ours, 0.004), min(costs, key=costs.get)
            cells[operation].append((costs[fastest] / cost, name, 1e3 * cost, fastest))
            print(operation, *cells[operation][-1], sep=" | ", file=sys.stderr)
    print(
        "| Operation | Cells | Under 2× | Median | Worst | Its shape |\n|---|---|---|---|---|---|"
    )
    for operation, own in sorted(cells.items(), key=lambda item: min(item[1])):
        ratios, (worst, name, cost, peer) = np.array([cell[0] for cell in own]), min(own)
        print(
            f"| {operation} | {len(own)} | {(ratios < 2).sum()} | {np.median(ratios):.1f}× "
            f"| {worst:.2g}× {peer} | {name} ({cost:.3g} ms) |"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
