"""Score, EM and decoding beside hmmlearn (both modes), deeptime and dynamax.

Usage: python benchmarks/hmm_speed.py [words that a row's name must hold]
"""

import harness  # isort: skip

from functools import partial

import hmm_peers
import numpy as np
import scipy.sparse
from hmm_cases import add_gaps, make_case
from hmm_peers import Case, estimator
from hmmlearn import hmm as hmmlearn

from cmarkov import hmm

SCORE, EM, VITERBI = "score", "EM iteration", "Viterbi"
LONG_TARGETS = {4: (6, 10, 4), 16: (8, 15, 6), 64: (10, 15, 12)}
SHORT = np.full(20_000, 20)
CORNERS = [
    (500, 1, 26, None, False),
    (300, 4, 2, None, False),
    (6, 6, 200, "full", False),
    (6, 6, 200, "full", True),
    (3, 100, 200, "full", False),
    (2, 50_000, 7, "full", True),
    (5, 3000, 200, "diag", True),
]


def compare(name: str, make, targets: dict[str, dict[str, float]]) -> None:
    """Prints a row for each operation in `targets`."""
    operations = [operation for operation in targets if harness.selected(f"{name}: {operation}")]
    case = make() if operations else None
    for operation in operations:
        ours, peers = hmm_peers.time_beside_peers(case, operation)
        harness.print_row(f"{name}: {operation}", ours, peers, targets[operation])


def over_hmmlearn(*ratios: float) -> dict[str, dict[str, float]]:
    pairs = zip((SCORE, EM, VITERBI), ratios, strict=True)
    return {operation: {"hmmlearn": ratio} for operation, ratio in pairs}


def one_thread() -> None:
    harness.print_header("One thread, per step")
    for n_states, ratios in LONG_TARGETS.items():
        length = {4: 400_000, 16: 100_000, 64: 20_000}[n_states]
        compare(
            f"Categorical, {n_states} states",
            lambda n_states=n_states, length=length: make_case(n_states, length),
            over_hmmlearn(*ratios),
        )
    compare(
        "20,000 sequences of 20, 4 states",
        lambda: make_case(4, SHORT),
        {operation: {"hmmlearn": 40, "dynamax": 2} for operation in (SCORE, EM, VITERBI)},
    )
    for covariance in ("diag", "full"):
        compare(
            f"Gaussian {covariance}, 8 states, 8 features",
            lambda covariance=covariance: make_case(8, 100_000, "mixing", 8, covariance),
            over_hmmlearn(4, 10, 4),
        )
    compare(
        "Left-to-right Gaussian in the log-sum-exp form, 8 states",
        out_of_order,
        {operation: {"hmmlearn log": 8} for operation in (SCORE, EM)},
    )


def out_of_order() -> Case:
    """Data that go back to the first state, which the scaled recursion has lost by then."""
    case = make_case(8, 50_000, "left-to-right", 4, "diag")
    case.X = np.concatenate([case.X[:10], case.X[-5000:], np.tile(case.X[:100], (450, 1))])
    return case


def corners() -> None:
    """Shapes in which preparing the model, or missing values, are most of the work."""
    for n_states, n_rows, width, covariance, has_gaps in CORNERS:
        emits = f"{width} {covariance} features" if covariance else f"{width} symbols"
        name = f"Corner, {n_states} states, {emits}, {n_rows:,} rows" + has_gaps * ", 5% missing"
        make = partial(make_case, n_states, n_rows, "mixing", width, covariance)
        operations = (SCORE, EM, VITERBI) if n_rows > 1000 else (SCORE, VITERBI)
        compare(
            name,
            (lambda make=make: add_gaps(make(), np.random.default_rng(0))) if has_gaps else make,
            {operation: {"hmmlearn": 4} for operation in operations},
        )


def single_call() -> None:
    name = "One predict of 20 symbols"
    if not harness.selected(name):
        return
    case = make_case(4, 20)
    ours, peer = estimator(hmm, case), estimator(hmmlearn, case)
    np.testing.assert_array_equal(ours.predict(case.X), peer.predict(case.X))
    times = [1e6 * harness.best_time(lambda m=m: m.predict(case.X)) for m in (ours, peer)]
    harness.print_row(name, times[0], {"hmmlearn": times[1]}, {"hmmlearn": 10}, "µs")


def sparse() -> None:
    name, n_states = "2,000 states with 3 successors each", 2000
    operations = [each for each in (SCORE, VITERBI) if harness.selected(f"{name}: {each}")]
    if not operations:
        return
    case, random = make_case(n_states, 200), np.random.default_rng(0)
    case.transmat[:] = 0
    for row in case.transmat:
        row[random.choice(n_states, 3, replace=False)] = random.dirichlet(np.ones(3))
    model = estimator(hmm, case, n_jobs=1)
    model.transmat_ = scipy.sparse.csr_array(case.transmat)
    peer = estimator(hmmlearn, case, implementation="scaling")
    for operation in operations:
        method = "score" if operation == SCORE else "decode"
        calls = [lambda m=m, method=method: getattr(m, method)(case.X) for m in (model, peer)]
        log_probs = [call() if operation == SCORE else call()[0] for call in calls]
        np.testing.assert_allclose(*log_probs, rtol=1e-9)
        ours, theirs = (1e9 * harness.best_time(call) / len(case.X) for call in calls)
        harness.print_row(f"{name}: {operation}", ours, {"hmmlearn": theirs}, {"hmmlearn": 200})


def pruning() -> None:
    """Beside cmarkov's own exact decoding, since no peer prunes."""
    for name, options in (("beam=5", {"beam": 5}), ("top_k=10", {"top_k": 10})):
        if not harness.selected(name := f"Pruned Viterbi, 300 Gaussian states, {name}"):
            continue
        case = make_case(300, 5000, "sticky", 3, "diag")
        case.emissions *= 5  # states far enough apart for most to be out of the running
        model = estimator(hmm, case, n_jobs=1)
        case.X = model.sample(5000, random_state=0)[0]
        exact, pruned = (
            hmm_peers.per_step(case, VITERBI, partial(model.decode, case.X, **each))
            for each in ({}, options)
        )
        harness.print_row(name, pruned, {"exact": exact})


def arithmetic_limit() -> None:
    """Of a large BLAS product. A step is K² operations to score, 2K² to decode, 3K² in EM."""
    if not harness.selected("arithmetic limit"):
        return
    square = np.ones((1000, 1000))
    per_operation = harness.best_time(lambda: square @ square, 1.0)
    print(f"\n### Share of the arithmetic limit ({1 / per_operation:.1f} operations a ns)\n")
    print(f"| States | {SCORE} | {EM} | {VITERBI} |\n|---|---|---|---|")
    for n_states in (16, 64, 256):
        case = make_case(n_states, 8_000_000 // n_states)
        calls, shares = hmm_peers.estimator_calls(hmm, case, n_jobs=1), []
        for operation, passes in ((SCORE, 1), (EM, 3), (VITERBI, 2)):
            limit = passes * n_states**2 * per_operation
            taken = hmm_peers.per_step(case, operation, calls[operation])
            shares.append(f"{limit / taken:.0%} ({limit:.0f} of {taken:.0f} ns)")
        print(f"| {n_states} | {' | '.join(shares)} |")


def two_threads() -> None:
    print("\n### Two threads, per step\n\n| Work | One thread | Two | Ratio |\n|---|---|---|---|")
    for name, n_states, lengths in (
        ("200,000 sequences of 20, 4 states", 4, np.full(200_000, 20)),
        ("2,000 sequences of 500, 16 states", 16, np.full(2000, 500)),
        ("One sequence of 4,000,000, 4 states", 4, 4_000_000),
        ("One sequence of 200,000, 64 states", 64, 200_000),
    ):
        operations = [e for e in (SCORE, EM, VITERBI) if harness.selected(f"threads {name}: {e}")]
        case = make_case(n_states, lengths) if operations else None
        for operation in operations:
            one, two = (
                hmm_peers.per_step(
                    case, operation, hmm_peers.estimator_calls(hmm, case, n_jobs=n)[operation]
                )
                for n in (1, 2)
            )
            print(f"| {name}: {operation} | {one:.1f} ns | {two:.1f} ns | {one / two:.2f}× |")


if __name__ == "__main__":
    one_thread()
    sparse()
    corners()
    single_call()
    pruning()
    arithmetic_limit()
    two_threads()
