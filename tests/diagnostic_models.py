"""Models with known parameters, for the tests of diagnostics and plots."""

import numpy as np

from cmarkov import hmm

FAMILIES = ["categorical", "multinomial", "poisson", "diag", "full", "mixture"]


def sticky(n_states, stay=0.9):
    move = (1 - stay) / (n_states - 1)
    return np.full((n_states, n_states), move) + (stay - move) * np.eye(n_states)


def left_to_right(n_states, stay=0.8):
    transmat = stay * np.eye(n_states) + (1 - stay) * np.eye(n_states, k=1)
    transmat[-1, -1] = 1
    return transmat


def ring(n_states):
    """Each state has three equally likely successors."""
    return sum(np.roll(np.eye(n_states), shift, axis=1) for shift in range(3)) / 3


def make(family, transmat, levels=None, start=None):
    """A model whose states emit around their levels. States on one level are alike."""
    n = transmat.shape[0]
    levels = np.arange(n) if levels is None else np.asarray(levels)
    if family in ("categorical", "multinomial"):
        discrete = family == "categorical"
        model = hmm.CategoricalHMM(n) if discrete else hmm.MultinomialHMM(n, n_trials=6)
        table = 0.2 / (n + 1) + 0.8 * np.eye(n + 1)[levels]
        model.emissionprob_ = table
    elif family == "poisson":
        model = hmm.PoissonHMM(n)
        model.lambdas_ = np.column_stack([(1 + 1.5 * levels) ** 2, np.full(n, 0.1)])
    elif family == "mixture":
        model = hmm.GMMHMM(n, n_mix=2)
        model.weights_ = np.tile([0.3, 0.7], (n, 1))
        model.means_ = (6.0 * levels[:, None] + [0, 2])[:, :, None]
        model.covars_ = np.ones((n, 2, 1))
    else:
        model = hmm.GaussianHMM(n, covariance_type=family)
        model.means_ = np.column_stack([3.0 * levels, levels % 2])
        model.covars_ = np.ones((n, 2)) if family == "diag" else [[[1, 0.6], [0.6, 2]]] * n
    model.startprob_ = np.full(n, 1 / n) if start is None else np.eye(n)[start]
    model.transmat_ = transmat
    return model


def gaussian(transmat, means, variances=1.0):
    model = hmm.GaussianHMM(len(means))
    model.startprob_, model.transmat_ = np.full(len(means), 1 / len(means)), np.array(transmat)
    model.means_ = np.array(means, float)[:, None]
    model.covars_ = np.broadcast_to(variances, len(means))[:, None]
    return model


def draw(model, length, n_sequences=1, seed=0):
    random = np.random.default_rng(seed)
    parts = [model.sample(length, random)[0] for _ in range(n_sequences)]
    return np.concatenate(parts), [length] * n_sequences
