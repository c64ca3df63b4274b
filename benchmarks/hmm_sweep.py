"""Looks for slow corners: shapes drawn at random, ranked by the margin over the fastest peer.

Usage: python benchmarks/hmm_sweep.py [seed [number of shapes [steps]]]
A new seed gives shapes that nothing was tuned to. Set CMARKOV_ISA=avx2 to sweep that table.
`steps` fixes the length, and keeps to models small enough for it.
"""

import harness  # noqa: F401  # isort: skip

import logging
import sys

import hmm_peers
import numpy as np
from hmm_cases import add_gaps, make_case

from cmarkov import hmm

STATES = [2, 3, 4, 5, 6, 7, 9, 11, 13, 17, 20, 27, 33, 50, 100, 171, 300, 500]
COVARIANCES = [None, None, "diag", "full"]
SYMBOLS = [2, 5, 26, 1000]
FEATURES = [1, 2, 3, 7, 13, 39, 200]
KINDS = ["mixing", "sticky", "left-to-right", "converged"]
OPERATIONS = ["score", "EM iteration", "Viterbi", "posteriors", "default fit"]
LARGEST_WORK = 1.5e7  # operations per pass, which bounds the time that the peers take


def draw_shape(random: np.random.Generator, steps: int = 0) -> tuple[str, hmm_peers.Case]:
    while True:
        n_states, covariance = int(random.choice(STATES)), random.choice(COVARIANCES)
        width = int(random.choice(SYMBOLS if covariance is None else FEATURES))
        per_state = {None: 1, "diag": 5 * width, "full": width * (width + 5)}[covariance]
        per_row = 100 + n_states * (n_states + per_state)
        if per_row <= (LARGEST_WORK / 20 if not steps else max(LARGEST_WORK / steps, 140)):
            break
    kind = str(random.choice(KINDS))
    dtype = random.choice([np.int64, np.int16] if covariance is None else [np.float64, np.float32])
    # Two thirds of the lengths spread evenly over the orders of magnitude, from one step on.
    n_rows = steps or int((LARGEST_WORK / per_row) ** min(random.uniform(0, 1.5), 1))
    lengths, layout = n_rows, f"{n_rows:,} steps"
    if n_rows > 300 and not steps and random.random() < 0.4:
        lengths = random.geometric(1 / 50, n_rows // 50)
        layout = f"{len(lengths):,} ragged sequences"
    case = make_case(n_states, lengths, kind, width, covariance, dtype)
    if random.random() < 0.15:
        case, layout = add_gaps(case, random), f"{layout}, 5% missing"
    emits = f"{width} symbols" if covariance is None else f"{width} {covariance} features"
    return f"{n_states} states, {kind}, {emits}, {np.dtype(dtype)}, {layout}", case


def has_rows_to_fit(case: hmm_peers.Case) -> bool:
    """Without a few rows for each variance, hmmlearn's fit is NaN or its regularisation alone."""
    n_states, width = case.emissions.shape
    needed = {None: 3, "diag": 20, "full": 20 * width}[case.covariance]
    visits = hmm_peers.estimator(hmm, case).predict_proba(case.X, case.lengths).sum(axis=0)
    return len(case.X) >= n_states * needed and (case.covariance is None or visits.min() >= 1)


def main(seed: int = 0, n_shapes: int = 30, steps: int = 0) -> None:
    logging.disable(logging.WARNING)
    random, cells = np.random.default_rng(seed), []
    for _ in range(n_shapes):
        name, case = draw_shape(random, steps)
        print(name, file=sys.stderr)
        for operation in OPERATIONS:
            if operation in hmm_peers.ITERATIONS and not has_rows_to_fit(case):
                continue
            ours, peers = hmm_peers.time_beside_peers(case, operation, 0.02, every_mode=False)
            # hmmlearn fails on a state that the data never visit.
            if not any(peer.startswith("hmmlearn") for peer in peers):
                continue
            fastest = min(peers, key=peers.get)
            hmmlearn = min(cost for peer, cost in peers.items() if peer.startswith("hmmlearn"))
            ratios = hmmlearn / ours, peers[fastest] / ours
            cells.append((min(ratios[0] / 4, ratios[1] / 2), name, operation, *ratios, fastest))
    cells.sort()
    short = sum(cell[0] < 1 for cell in cells)
    print("| Shape | Operation | Over hmmlearn | Over the fastest peer |\n|---|---|---|---|")
    for _, name, operation, hmmlearn, best, fastest in cells[: short + 3]:
        print(f"| {name} | {operation} | {hmmlearn:.1f}× | {best:.1f}× {fastest} |")
    median = np.median([cell[3] for cell in cells])
    print(f"\n{len(cells)} cells, median {median:.0f}× hmmlearn; {short} short of a target.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
