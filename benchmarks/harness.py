"""Times cmarkov beside its peers and prints the ratios as a Markdown table.

Import this before NumPy: it holds every peer to one thread.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping

for _variable in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{_variable}_NUM_THREADS"] = "1"
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"


def best_time(call: Callable[[], object], budget: float = 0.3) -> float:
    """The shortest of repeated calls, in seconds: at least two, and more within the budget."""
    times: list[float] = []
    end = time.perf_counter() + budget
    while len(times) < 2 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def selected(name: str) -> bool:
    """Whether the command line asks for this row: every word given must be in its name."""
    return all(word.lower() in name.lower() for word in sys.argv[1:])


def print_header(title: str) -> None:
    print(f"\n### {title}\n")
    print("| Work | cmarkov | Peers (ratio to cmarkov) | Target | Met |")
    print("|---|---|---|---|---|")


def print_row(
    name: str,
    ours: float,
    peers: Mapping[str, float],
    targets: Mapping[str, float] | None = None,
    unit: str = "ns",
) -> None:
    """One row of times. A target applies to the fastest peer whose name starts with its key.

    Every row with peers is also held to twice the fastest of them.
    """
    goals = dict(targets or {})
    needed = [
        min(cost for peer, cost in peers.items() if peer.startswith(key)) / ours >= ratio
        for key, ratio in ([*goals.items(), ("", 2.0)] if peers else [])
    ]
    beside = ", ".join(
        f"{peer} {_figure(cost)} ({_figure(cost / ours)}×)" for peer, cost in peers.items()
    )
    wanted = ", ".join(f"{ratio:g}× {key}" for key, ratio in goals.items())
    verdict = "" if not peers else "yes" if all(needed) else "**no**"
    wanted = wanted or ("2× fastest" if peers else "")
    print(f"| {name} | {_figure(ours)} {unit} | {beside} | {wanted} | {verdict} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
