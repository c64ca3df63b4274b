"""The HMM estimators beside hmmlearn: EM in every family, whole fits, sampling, calls, import.

Usage: python benchmarks/estimators.py [words that a row's name must contain]
"""

from harness import best_time, print_header, print_row, selected  # isort: skip

import copy
import functools
import logging
import subprocess
import sys

import numpy as np
from hmmlearn import base as their_base
from hmmlearn import hmm as their_hmm
from hmmlearn import vhmm as their_vhmm

from cmarkov import base, hmm, vhmm

ITERATIONS = 5

# Name: class, constructor arguments, features (symbols for the categorical classes).
FAMILIES = {
    "categorical": ("CategoricalHMM", {}, 16),
    "Gaussian diag": ("GaussianHMM", {"covariance_type": "diag"}, 4),
    "Gaussian full": ("GaussianHMM", {"covariance_type": "full"}, 4),
    "GMM diag": ("GMMHMM", {"covariance_type": "diag", "n_mix": 3}, 4),
    "GMM full": ("GMMHMM", {"covariance_type": "full", "n_mix": 3}, 4),
    "Poisson": ("PoissonHMM", {}, 3),
    "multinomial": ("MultinomialHMM", {"n_trials": 20}, 6),
    "variational categorical": ("VariationalCategoricalHMM", {}, 16),
    "variational Gaussian": ("VariationalGaussianHMM", {"covariance_type": "full"}, 4),
}
USUAL = list(FAMILIES)


def variant(family, width, **arguments):
    """The name of a family with another number of features or symbols."""
    name, usual, _ = FAMILIES[family]
    unit = "symbols" if "categorical" in family else "features"
    label = ", ".join(
        [family, f"{width} {unit}".removesuffix("s" * (width == 1)), *arguments.values()]
    )
    FAMILIES[label] = name, usual | arguments, width
    return label


# Family, states and rows, where fixed costs or the parameters' size outweigh the data.
CORNERS = [
    (variant("categorical", 5), 2, 30),
    (variant("categorical", 1000), 6, 50),
    (variant("categorical", 26), 300, 20),
    (variant("Gaussian diag", 1), 2, 100),
    (variant("Gaussian diag", 200), 4, 364),
    (variant("Gaussian diag", 39, covariance_type="spherical"), 5, 500),
    (variant("Gaussian full", 7, covariance_type="tied"), 9, 700),
    (variant("GMM full", 2), 2, 200),
    (variant("Poisson", 1), 2, 100),
    (variant("multinomial", 200), 2, 300),
    (variant("variational categorical", 200), 50, 500),
    (variant("variational Gaussian", 1, covariance_type="diag"), 2, 100),
]


def ours(family, n_states, **options):
    name, arguments, _ = FAMILIES[family]
    module = vhmm if "variational" in family else hmm
    return getattr(module, name)(n_states, n_jobs=1, **arguments, **options)


def theirs(family, n_states, **options):
    name, arguments, _ = FAMILIES[family]
    module = their_vhmm if "variational" in family else their_hmm
    return getattr(module, name)(n_states, **arguments, **options)


def with_parameters(model, source):
    for name, value in vars(source).items():
        if name.endswith("_") and name != "monitor_":
            setattr(model, name, copy.copy(value))
    model.n_features = source.n_features
    return model


def data(family, n_states, n_rows):
    """One sequence from a sticky chain whose states overlap."""
    rng, width = np.random.default_rng(0), FAMILIES[family][2]
    states = rng.integers(n_states, size=n_rows // 10 + 1).repeat(10)[:n_rows]
    tables = rng.dirichlet(np.ones(width), n_states)
    if "categorical" in family:
        symbols = rng.multinomial(1, tables[states]).argmax(axis=1)
        return np.append(symbols[:-1], width - 1)[:, None]
    if "multinomial" in family:
        return rng.multinomial(20, tables[states])
    if "Poisson" in family:
        return rng.poisson(30 * tables[states])
    return rng.normal(0, 2, (n_states, width))[states] + rng.normal(size=(n_rows, width))


def fitted(family, n_states, X):
    return ours(family, n_states, n_iter=2, random_state=0).fit(X)


def both_modes(run, unit):
    """hmmlearn's time in each mode that can do the work: its scaled one may underflow."""
    times = {}
    for mode in ("log", "scaling"):
        try:
            times[f"hmmlearn {mode}"] = best_time(functools.partial(run, theirs, mode), 0.1) / unit
        except ValueError as error:
            if "underflow" not in str(error):
                raise
    return times


def em(name, family, n_states, n_rows, target=8):
    X = data(family, n_states, n_rows)
    start, results = fitted(family, n_states, X), {}

    def run(make, mode):
        options = {"n_iter": ITERATIONS, "tol": -np.inf, "init_params": "", "implementation": mode}
        model = with_parameters(make(family, n_states, **options), start)
        if make is theirs and family.startswith(("GMM", "variational Gaussian")):
            # hmmlearn would run k-means and discard the result, which is not part of EM.
            model._init = lambda X, lengths: None
        results[make] = model.fit(X).monitor_.history

    steps = n_rows * ITERATIONS / 1e9
    mine = best_time(lambda: run(ours, "log"), 0.1) / steps
    peers = both_modes(run, steps)
    # hmmlearn's mixture M-step takes variances about the previous means, so the two drift apart.
    compared = 1 if "GMM" in family else ITERATIONS
    np.testing.assert_allclose(*(list(each)[:compared] for each in results.values()), rtol=1e-8)
    print_row(name, mine, peers, {"hmmlearn": target})


def whole_fit(name, family, n_states, n_rows, target=10):
    X, scores = data(family, n_states, n_rows), {}

    def run(make, mode):
        model = make(family, n_states, n_iter=10, tol=-np.inf, random_state=0, implementation=mode)
        scores[make] = model.fit(X)

    mine = best_time(lambda: run(ours, "log"), 0.1) * 1e3
    peers = both_modes(run, 1e-3)
    # The starts differ, so the fits cannot be equal; ours must not be clearly the worse.
    # With more states than rows, hmmlearn leaves a model that it cannot score.
    if n_states < n_rows:
        score, their_score = (model.score(X) for model in scores.values())
        assert score > their_score - 0.05 * abs(their_score), (score, their_score)
    print_row(name, mine, peers, {"hmmlearn": target}, "ms")


def exponential_model(base_class):
    class ExponentialHMM(base_class):
        def _init(self, X, lengths=None):
            self.startprob_, self.transmat_ = np.full(3, 1 / 3), 0.7 * np.eye(3) + 0.1
            self.rates_ = np.array([0.5, 1.0, 3.0])

        def _compute_log_likelihood(self, X):
            return np.log(self.rates_) - X * self.rates_

        def _initialize_sufficient_statistics(self):
            return {**super()._initialize_sufficient_statistics(), "rows": 0.0, "time": 0.0}

        def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *lattices):
            super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
            stats["rows"] += posteriors.sum(axis=0)
            stats["time"] += X[:, 0] @ posteriors

        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            self.rates_ = stats["rows"] / stats["time"]

    return ExponentialHMM


def subclass(name):
    """Most of the time goes to the hooks, which are the same Python in both libraries."""
    X, rates = np.random.default_rng(0).exponential(size=(10_000, 1)), {}

    def run(make, mode):
        parent = their_base.BaseHMM if make is theirs else base.BaseHMM
        model = exponential_model(parent)(3, n_iter=2, implementation=mode)
        rates[make] = model.fit(X, [20] * 500).rates_

    mine = best_time(lambda: run(ours, "scaling"), 0.1) * 1e3
    peers = both_modes(run, 1e-3)
    np.testing.assert_allclose(*rates.values())
    print_row(name, mine, peers, unit="ms")


def sample(name, family, n_states, n_rows):
    model = fitted(family, n_states, data(family, n_states, 2000))
    peer = with_parameters(theirs(family, n_states), model)
    np.testing.assert_allclose(model.sample(200, 0)[0], peer.sample(200, 0)[0], atol=1e-9)
    mine, other = (
        best_time(functools.partial(each.sample, n_rows, 0), 0.1) * 1e9 / n_rows
        for each in (model, peer)
    )
    print_row(name, mine, {"hmmlearn": other}, {"hmmlearn": 30 if n_rows > 100 else 4})


def one_predict(name, family, n_states, n_rows):
    X = data(family, n_states, 2000)
    model, X = fitted(family, n_states, X), X[:n_rows]
    peer = with_parameters(theirs(family, n_states), model)
    np.testing.assert_array_equal(model.predict(X), peer.predict(X))
    mine, other = (best_time(functools.partial(m.predict, X), 0.1) * 1e6 for m in (model, peer))
    targets = {"hmmlearn": 10 if family == "categorical" else 4}
    print_row(name, mine, {"hmmlearn": other}, targets, "µs")


def import_time(module, repeats):
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    command = [sys.executable, "-c", code]
    return min(float(subprocess.check_output(command)) for _ in range(repeats)) * 1e3


def imports():
    mine, numpy = import_time("cmarkov.hmm", 7), import_time("numpy", 7)
    print_row("import cmarkov.hmm", mine, {"hmmlearn": import_time("hmmlearn.hmm", 1)}, unit="ms")
    met = "yes" if mine <= 1.5 * numpy else "**no**"
    print(
        f"| import cmarkov.hmm | {mine:.0f} ms | NumPy alone {numpy:.0f} "
        f"(cmarkov takes {mine / numpy:.2f}× that) | at most 1.5× NumPy | {met} |"
    )


def main():
    logging.disable(logging.WARNING)
    others = USUAL[3:]
    plain = [family for family in USUAL if "variational" not in family]
    rows = [
        *(("EM step", em, family, 4, 20_000) for family in others),
        *(("EM step", em, family, 12, 3_000) for family in others),
        *(("whole fit", whole_fit, family, 4, 20_000) for family in USUAL),
        *(("whole fit", whole_fit, family, 3, 1_000) for family in USUAL),
        ("whole fit", whole_fit, variant("Gaussian diag", 200), 3, 1_000),
        *(("EM step, corner", functools.partial(em, target=4), *corner) for corner in CORNERS),
        *(("whole fit, corner", functools.partial(whole_fit, target=4), *c) for c in CORNERS),
        *(("sample, corner", sample, f, n, 5) for f, n, _ in CORNERS if "variational" not in f),
        *(("one predict, corner", one_predict, f, n, 5) for f, n, _ in CORNERS),
        *(("sample", sample, family, 4, 2_000) for family in plain),
        *(("one predict", one_predict, family, 4, 20) for family in plain),
    ]
    print_header("HMM estimators")
    for work, measure, family, n_states, n_rows in rows:
        name = f"{work}, {family}, {n_states} states, {n_rows:,} rows"
        if selected(name):
            measure(name, family, n_states, n_rows)
    if selected(name := "subclass with hooks, scaled lattices, 500 sequences of 20"):
        subclass(name)
    if selected("import cmarkov.hmm"):
        imports()


if __name__ == "__main__":
    main()
