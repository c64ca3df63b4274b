"""Times calls through `cimport`, beside a textbook Cython loop and hmmlearn's compiled functions.

Needs Cython and a C compiler. Words on the command line select rows.
"""

from harness import best_time, print_header, print_row, selected  # isort: skip

import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numpy as np
from Cython.Build import cythonize
from hmmlearn import _hmmc
from setuptools import Extension, setup

SHORT = [(2, 20), (4, 20), (7, 5), (16, 20), (100, 20), (3, 130)]
LONG = [(2, 100_000), (5, 1000), (4, 200_000), (11, 3000), (16, 50_000), (64, 10_000)]
TASKS = ("score", "posteriors", "viterbi")
SHAPES = {
    **dict.fromkeys(TASKS, SHORT + LONG),
    **{f"batch_{task}": SHORT for task in TASKS},
    **dict.fromkeys(("stream_update", "stream_step"), LONG),
}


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


def hmmlearn_call(task, start, transmat, logs):
    """Its scaled functions are given the exponentials for free. It has no stream."""
    sequences = list(logs if task == "viterbi" else np.exp(logs))
    if task == "posteriors":
        return lambda: sum([hmmlearn_posteriors(start, transmat, each) for each in sequences])
    function = {"score": _hmmc.forward_scaling, "viterbi": _hmmc.viterbi}.get(task)
    return function and (lambda: sum([function(start, transmat, each)[0] for each in sequences]))


def compare(loops, method, arrays):
    task = method.removeprefix("batch_")
    ours = getattr(loops, method)
    peers = {"plain loop": getattr(loops, f"plain_{task}" if task in TASKS else "plain_score")}
    if hmmlearn := hmmlearn_call(task, *arrays):
        peers["hmmlearn"] = hmmlearn
    output = np.asarray(loops.states if task == "viterbi" else loops.rows)
    log_prob, result = ours(), output.copy()
    for call in peers.values():
        np.testing.assert_allclose(call(), log_prob, rtol=1e-9)
    if task in ("posteriors", "viterbi"):
        np.testing.assert_allclose(output, result, rtol=1e-9)

    def cost(call):
        return best_time(call, budget=0.05) / np.size(loops.states) * 1e9

    return cost(ours), {peer: cost(call) for peer, call in peers.items()}


def main():
    make_loops = build_loops()
    print_header("Through cimport, from log emissions (per step)")
    for method, shapes in SHAPES.items():
        for n, steps in shapes:
            name = f"{method}, {n} states, {steps:,} steps"
            if not selected(name):
                continue
            rng = np.random.default_rng(n)
            weights = rng.dirichlet(np.ones(n), n + 1)
            logs = -rng.exponential(2, (max(10_000 // steps, 1), steps, n))
            arrays = weights[0], weights[1:], logs
            print_row(name, *compare(make_loops(*arrays), method, arrays))


if __name__ == "__main__":
    main()
