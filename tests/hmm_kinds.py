"""Every HMM estimator class and covariance type by name, with data and plain densities for each."""

import copy
import importlib

import numpy as np
import pytest
from scipy import special, stats

COVARIANCES = ["spherical", "diag", "tied", "full"]
CLASSES = {
    "categorical": "hmm.CategoricalHMM",
    "multinomial": "hmm.MultinomialHMM",
    "poisson": "hmm.PoissonHMM",
    "gaussian": "hmm.GaussianHMM",
    "mixture": "hmm.GMMHMM",
    "variational_categorical": "vhmm.VariationalCategoricalHMM",
    "variational_gaussian": "vhmm.VariationalGaussianHMM",
}
_NORMAL = ("gaussian", "mixture", "variational_gaussian")
NORMAL_KINDS = [f"{family}-{covariance}" for family in _NORMAL for covariance in COVARIANCES]
DISCRETE_KINDS = [family for family in CLASSES if family not in _NORMAL]
KINDS = DISCRETE_KINDS + NORMAL_KINDS
EM_KINDS = [kind for kind in KINDS if "variational" not in kind]
ONE_PER_CLASS = [*DISCRETE_KINDS, "gaussian-diag", "mixture-full", "variational_gaussian-full"]

each_kind = pytest.mark.parametrize("kind", KINDS)
each_em_kind = pytest.mark.parametrize("kind", EM_KINDS)
each_normal_kind = pytest.mark.parametrize("kind", NORMAL_KINDS)
each_class = pytest.mark.parametrize("kind", ONE_PER_CLASS)


def class_of(kind, library="cmarkov"):
    module, name = CLASSES[kind.partition("-")[0]].split(".")
    return getattr(importlib.import_module(f"{library}.{module}"), name)


def make(kind, n_states=2, library="cmarkov", **options):
    family, _, covariance = kind.partition("-")
    defaults = {"random_state": 0}
    if covariance:
        defaults["covariance_type"] = covariance
    defaults.update({"mixture": {"n_mix": 2}, "multinomial": {"n_trials": 12}}.get(family, {}))
    return class_of(kind, library)(n_states, **{**defaults, **options})


def data(kind, n_rows=120, n_states=2, seed=0, width=3):
    """Rows from states that last for five steps and overlap a little."""
    rng = np.random.default_rng(seed)
    states = rng.integers(n_states, size=n_rows // 5 + 1).repeat(5)[:n_rows]
    tables = rng.dirichlet(np.full(width + 1, 2.0), n_states)[states]
    if "categorical" in kind:
        symbols = rng.multinomial(1, tables).argmax(axis=1)
        symbols[-1] = width
        return symbols[:, None]
    if kind == "multinomial":
        return rng.multinomial(12, tables)
    if kind == "poisson":
        return rng.poisson(20 * tables[:, :width])
    noise = rng.normal(size=(n_rows, width)) @ (np.eye(width) + 0.3 * np.eye(width, k=1))
    return noise + 2.0 * states[:, None]


def fitted(kind, n_states=2, seed=0, width=3, **options):
    X = data(kind, 120, n_states, seed, width)
    return make(kind, n_states, **{"n_iter": 2, **options}).fit(X), X


def parameters(model):
    """Copies of the fitted arrays."""
    return {
        name: copy.deepcopy(value)
        for name, value in vars(model).items()
        if name.endswith("_")
        and name not in ("monitor_", "converged_", "evidence_")
        and "subnorm" not in name
        and "unseen" not in name
    }


def starting_from(source, model):
    """The model, set to start a fit from the source's parameters."""
    vars(model).update(parameters(source))
    model.n_features, model.init_params = source.n_features, ""
    return model


def assert_same_parameters(model, other, rtol=0.0, skip=()):
    ours, theirs = parameters(model), parameters(other)
    assert ours.keys() - set(skip) == theirs.keys() - set(skip)
    for name in ours.keys() - set(skip):
        a, b = (each[name] for each in (ours, theirs))
        a, b = (each.toarray() if hasattr(each, "toarray") else np.array(each) for each in (a, b))
        if a.ndim != b.ndim and name == "_covars_":  # hmmlearn repeats a spherical variance
            b = b[:, 0]
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol * 1e-2, err_msg=name)


def assert_usable(model, X, lengths=None):
    for name, value in parameters(model).items():
        assert np.isfinite(value).all(), name
    assert np.isfinite(model.score(X, lengths))
    np.testing.assert_allclose(model.predict_proba(X, lengths).sum(axis=1), 1)
    assert len(model.sample(5)[0]) == 5


def mixture_matrices(model):
    """A GMMHMM's covariances as (n_states, n_mix, D, D)."""
    n_states, n_mix, width = model.means_.shape
    covars = model.covars_
    if model.covariance_type == "tied":
        return covars[:, None].repeat(n_mix, axis=1)
    if model.covariance_type == "full":
        return covars
    return covars.reshape(n_states, n_mix, -1, 1) * np.eye(width)


def matrices(model):
    return mixture_matrices(model) if hasattr(model, "weights_") else model.covars_


def log_densities(model, X):
    """SciPy's log density of the observed part of each row, under each state."""
    rows = np.asarray(X, dtype=float)
    return np.array(
        [[_log_density(model, k, x) for k in range(model.n_components)] for x in rows]
    ).reshape(len(rows), -1)


def _log_density(model, state, row):
    seen = ~np.isnan(row)
    if not seen.any():
        return 0.0
    if hasattr(model, "lambdas_"):
        return stats.poisson.logpmf(row[seen], model.lambdas_[state, seen]).sum()
    if hasattr(model, "n_trials"):
        table = model.emissionprob_[state]
        return stats.multinomial.logpmf(row, row.sum(), table) if seen.all() else 0.0
    if hasattr(model, "emissionprob_"):
        return np.log(model.emissionprob_[state, int(row[0])])
    means = model.means_[state].reshape(-1, len(row))
    spreads = matrices(model)[state].reshape(-1, len(row), len(row))
    terms = [
        stats.multivariate_normal.logpdf(row[seen], mean[seen], spread[np.ix_(seen, seen)])
        for mean, spread in zip(means, spreads, strict=True)
    ]
    return special.logsumexp(terms, b=model.weights_[state] if len(terms) > 1 else None)


def with_gaps(X, share=0.2, seed=0):
    """A float copy in which single entries, and two whole rows, are NaN."""
    gappy = np.where(np.random.default_rng(seed).random(X.shape) < share, np.nan, X)
    gappy[[0, 3]], gappy[-1] = np.nan, X[-1]
    return gappy
