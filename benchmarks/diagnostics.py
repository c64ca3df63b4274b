"""The cost of diagnose_hmm in E-steps, and of the plots. No peer has either.

Usage: python benchmarks/diagnostics.py [words that a row's name must contain]
"""

import harness  # isort: skip

import io
import tracemalloc

import numpy as np
import scipy.sparse as sp

from cmarkov import diagnose_hmm, hmm, plot
from cmarkov.inference import engine

# Name: family, states, symbols or features, steps, and steps per sequence.
CASES = {
    "categorical, 4 states, 10³ steps": ("categorical", 4, 8, 10**3, None),
    "categorical, 4 states, 10⁵ steps": ("categorical", 4, 8, 10**5, None),
    "categorical, 4 states, 10⁶ steps": ("categorical", 4, 8, 10**6, None),
    "categorical, 4 states, 50,000 sequences of 20": ("categorical", 4, 8, 10**6, 20),
    "categorical, 45 states, 20,000 symbols, 10⁶ steps": ("categorical", 45, 20_000, 10**6, 25),
    "categorical, 500 states, 40 steps": ("categorical", 500, 9, 40, None),
    "Gaussian diag, 4 states, 200 features, 300 steps": ("diag", 4, 200, 300, None),
    "sparse, 2,000 states, 10⁵ steps": ("sparse", 2000, 50, 10**5, 1000),
    "Gaussian, 3 states, 1 feature, 10⁶ steps": ("diag", 3, 1, 10**6, None),
    "Gaussian diag, 8 states, 8 features, 10⁵ steps": ("diag", 8, 8, 10**5, None),
    "Gaussian full, 8 states, 8 features, 10⁶ steps": ("full", 8, 8, 10**6, None),
    "Gaussian diag, 50 states, 39 features, 10⁵ steps": ("diag", 50, 39, 10**5, 100),
    "Poisson, 4 states, 10⁶ steps": ("poisson", 4, 2, 10**6, None),
}


def build(family, n_states, width, n_steps, length):
    random = np.random.default_rng(0)
    if family in ("categorical", "sparse"):
        model = hmm.CategoricalHMM(n_states, n_jobs=1)
        model.emissionprob_ = random.dirichlet(np.full(width, 0.5), n_states)
    elif family == "poisson":
        model = hmm.PoissonHMM(n_states, n_jobs=1)
        model.lambdas_ = random.uniform(1, 30, (n_states, width))
    else:
        model = hmm.GaussianHMM(n_states, family, n_jobs=1)
        model.means_ = random.normal(0, 3, (n_states, width))
        model.covars_ = np.tile(np.eye(width), (n_states, 1, 1))
    model.startprob_ = np.full(n_states, 1 / n_states)
    model.transmat_ = 0.9 * np.eye(n_states) + 0.1 / n_states
    if family == "sparse":
        moves = (np.roll(np.eye(n_states), shift, axis=1) for shift in range(3))
        model.transmat_ = sp.csr_array(sum(moves) / 3)
    lengths = None if length is None else np.full(n_steps // length, length)
    return model, model.sample(n_steps, 0)[0], lengths


def time_diagnosis(name, model, X, lengths):
    problem = model._problem(X, lengths)
    estep = harness.best_time(
        lambda: engine.smooth(*problem, posteriors=False, counts=True, n_jobs=1), 0.1
    )
    whole = harness.best_time(lambda: diagnose_hmm(model, X, lengths), 0.1)
    tracemalloc.start()
    diagnose_hmm(model, X, lengths)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    figures = f"{whole * 1e3:.1f} ms | {estep * 1e3:.2f} ms | {whole / estep:.1f}"
    print(f"| {name} | {figures} | {peak / 1e6:.1f} MB |", flush=True)


def time_plot(name, draw, model, X, lengths):
    import matplotlib.pyplot as plt

    def save():
        figure = draw(model, X, lengths).figure
        figure.savefig(io.BytesIO())
        plt.close(figure)

    print(f"| {name} | {harness.best_time(save):.2f} s |", flush=True)


def main():
    print("\n### Diagnostics\n")
    print("| Work | diagnose_hmm | One E-step | Ratio | Peak memory |\n|---|---|---|---|---|")
    for name, case in CASES.items():
        if harness.selected(f"diagnose {name}"):
            time_diagnosis(name, *build(*case))
    print("\n| Plot of 10⁶ steps | Inference, drawing and PNG |\n|---|---|")
    for draw in (plot.plot_states, plot.plot_posteriors):
        for n_states in (3, 50):
            if harness.selected(name := f"{draw.__name__}, {n_states} states"):
                time_plot(name, draw, *build("diag", n_states, 1, 10**6, None))


if __name__ == "__main__":
    main()
