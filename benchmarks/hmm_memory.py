"""Peak memory beyond the input and the result, each call in a process of its own. Linux only."""

import subprocess
import sys
from pathlib import Path

import numpy as np

from cmarkov import hmm

N_STATES, N_SYMBOLS = 16, 32


def megabytes(field: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def measure(family: str, method: str, n_rows: int) -> float:
    random = np.random.default_rng(0)
    if family == "categorical":
        X = random.integers(N_SYMBOLS, size=(n_rows, 1))
        model = hmm.CategoricalHMM(N_STATES, n_iter=2, random_state=0)
    else:
        X = random.normal(size=(n_rows, 2))
        model = hmm.GaussianHMM(N_STATES, n_iter=2, random_state=0)
    model.fit(X[:1000])
    before = megabytes("VmRSS")
    result = getattr(model, method)(X)
    return megabytes("VmHWM") - before - getattr(result, "nbytes", 0) / 2**20


if __name__ == "__main__" and len(sys.argv) == 4:
    print(max(measure(sys.argv[1], sys.argv[2], int(sys.argv[3])), 0))
elif __name__ == "__main__":
    print(f"\n### Memory, one sequence of {N_STATES} states\n")
    print("| Work | 10⁶ steps | 10⁷ steps |\n|---|---|---|")
    for family in ("categorical", "Gaussian"):
        for method in ("score", "fit", "predict"):
            commands = [[sys.executable, __file__, family, method, str(10**n)] for n in (6, 7)]
            used = [f"{float(subprocess.check_output(command)):.0f} MB" for command in commands]
            print(f"| {family} `{method}` | {' | '.join(used)} |", flush=True)
