"""An estimator of each family, with data whose states are known."""

import numpy as np

from cmarkov import hmm, vhmm

TRANSMAT = np.array([[0.8, 0.15, 0.05], [0.1, 0.8, 0.1], [0.2, 0.1, 0.7]])
TABLE = np.array([[0.85, 0.05, 0.05, 0.05], [0.05, 0.8, 0.1, 0.05], [0.05, 0.05, 0.4, 0.5]])
MEANS = np.array([[0.0, 0.0], [5.0, 1.0], [-4.0, 6.0]])
KINDS = ["diag", "full", "tied", "spherical"]
EM_FAMILIES = ["categorical", "multinomial", "poisson", "mixture", *KINDS]
FAMILIES = [*EM_FAMILIES, "variational-categorical", "variational-full", "variational-tied"]


def estimator(family, n_components=3, **arguments):
    arguments = {"random_state": 0, "n_components": n_components, **arguments}
    if family == "variational-categorical":
        return vhmm.VariationalCategoricalHMM(**arguments)
    if family.startswith("variational"):
        return vhmm.VariationalGaussianHMM(covariance_type=family.split("-")[1], **arguments)
    if family in KINDS:
        return hmm.GaussianHMM(covariance_type=family, **arguments)
    if family == "mixture":
        return hmm.GMMHMM(n_mix=2, **arguments)
    return getattr(hmm, f"{family.title()}HMM")(**arguments)


def draw(family, n_sequences=20, length=30, seed=0):
    """X, states, lengths."""
    rng = np.random.default_rng(seed)
    paths = np.empty((n_sequences, length), np.int64)
    paths[:, 0] = rng.integers(3, size=n_sequences)
    for step in range(1, length):
        paths[:, step] = rng.multinomial(1, TRANSMAT[paths[:, step - 1]]).argmax(axis=1)
    states = paths.ravel()
    if family.endswith("categorical"):
        X = rng.multinomial(1, TABLE[states]).argmax(axis=1)[:, None]
    elif family == "multinomial":
        X = rng.multinomial(6, TABLE[states])
    elif family == "poisson":
        X = rng.poisson(np.array([[1, 9], [12, 2], [25, 20]])[states])
    else:
        mixing = np.eye(2) if family in ("diag", "spherical", "mixture") else [[1, 0.4], [0, 0.8]]
        X = MEANS[states] + rng.normal(size=(len(states), 2)) @ mixing
        if family == "mixture":
            X[:, 1] = 0.3 * X[:, 1] + rng.choice([-5, 5], len(X)) + MEANS[states, 1]
    return X, states, np.full(n_sequences, length)


def parameters(model):
    names = [
        "startprob_",
        "transmat_",
        "emissionprob_",
        "lambdas_",
        "means_",
        "covars_",
        "weights_",
    ]
    names += [name for name in vars(model) if name.endswith("posterior_")]
    return {name: np.array(getattr(model, name)) for name in names if hasattr(model, name)}


def assert_same(model, other, rtol=1e-9, atol=1e-12):
    ours, theirs = parameters(model), parameters(other)
    assert ours.keys() == theirs.keys()
    for name in ours:
        np.testing.assert_allclose(ours[name], theirs[name], rtol, atol, err_msg=name)
