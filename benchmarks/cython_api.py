"""Times calls through `cimport`, beside a textbook Cython loop and hmmlearn's compiled functions.

Needs Cython and a C compiler. Words on the command line select rows.
"""

from harness import best_time, print_header, print_row, selected  # isort: skip

import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from hmmlearn import _hmmc
from setuptools import Extension, setup

SHAPES = [(2, 20), (4, 20), (16, 20), (5, 1000), (4, 200_000), (16, 50_000), (64, 10_000)]


def build_loops():
    folder = Path(__file__).resolve().parents[1] / "build" / "benchmarks"
    source = str(Path(__file__).with_name("cython_api_loops.pyx"))
    module = Extension("cython_api_loops", [source], extra_compile_args=["-O3", "-g0"])
    with tempfile.TemporaryDirectory() as objects:
        setup(
            ext_modules=cythonize([module], build_dir=str(folder), quiet=True),
            script_args=["-q", "build_ext", f"--build-lib={folder}", f"--build-temp={objects}"],
        )
    sys.path.append(str(folder))
    return import_module("cython_api_loops").Loops


def hmmlearn_posteriors(start, transmat, emissions):
    log_prob, alpha, scales = _hmmc.forward_scaling(start, transmat, emissions)
    alpha *= _hmmc.backward_scaling(start, transmat, emissions, scales)
    return log_prob


def hmmlearn_calls(start, transmat, logs):
    """Its scaled functions are given the exponentials for free."""
    emissions = np.exp(logs)
    return {
        "score": lambda: _hmmc.forward_scaling(start, transmat, emissions)[0],
        "posteriors": lambda: hmmlearn_posteriors(start, transmat, emissions),
        "viterbi": lambda: _hmmc.viterbi(start, transmat, logs)[0],
    }


def compare(loops, task, hmmlearn, steps):
    repeats = max(1, 10_000 // steps)
    ours = getattr(loops, task)
    plain = getattr(loops, "plain_score" if task == "stream" else f"plain_{task}")
    output = np.asarray(loops.states if task == "viterbi" else loops.rows)
    log_prob, result = ours(1), output.copy()
    np.testing.assert_allclose(plain(1), log_prob, rtol=1e-9)
    if task in ("posteriors", "viterbi"):
        np.testing.assert_allclose(output, result, rtol=1e-9)

    def cost(call):
        return best_time(call, budget=0.1) / (repeats * steps) * 1e9

    peers = {"plain loop": cost(partial(plain, repeats))}
    if hmmlearn:
        np.testing.assert_allclose(hmmlearn(), log_prob, rtol=1e-9)
        peers["hmmlearn"] = cost(lambda: [hmmlearn() for _ in range(repeats)])
    return cost(partial(ours, repeats)), peers


def main():
    make_loops = build_loops()
    print_header("Through cimport, from log emissions (per step)")
    for task in ("score", "posteriors", "viterbi", "stream"):
        for n, steps in SHAPES if task != "stream" else SHAPES[-3:]:
            name = f"{task}, {n} states, {steps:,} steps"
            if not selected(name):
                continue
            rng = np.random.default_rng(n)
            weights = rng.dirichlet(np.ones(n), n + 1)
            arrays = weights[0], weights[1:], -rng.exponential(2, (steps, n))
            hmmlearn = hmmlearn_calls(*arrays).get(task)
            print_row(name, *compare(make_loops(*arrays), task, hmmlearn, steps))


if __name__ == "__main__":
    main()
