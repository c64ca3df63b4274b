"""Slow, plain oracles for the HMM kernels: path enumeration, and log-space recursions."""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy.sparse import issparse


def _logs(start, transmat, n_rows, end):
    transmat = transmat.toarray() if issparse(transmat) else np.asarray(transmat, dtype=float)
    end = np.ones(len(start)) if end is None else end
    with np.errstate(divide="ignore"):
        steps = np.log(transmat)
        if steps.ndim == 2:
            steps = np.broadcast_to(steps, (n_rows, *steps.shape))
        return np.log(np.asarray(start, dtype=float)), steps, np.log(np.asarray(end, dtype=float))


def log_sum(values, axis=None):
    return np.logaddexp.reduce(values if axis is not None else np.ravel(values), axis=axis or 0)


def path_log_prob(start, transmat, log_emissions, path, end=None):
    log_start, steps, log_end = _logs(start, transmat, len(path), end)
    path, rows = np.asarray(path), np.arange(len(path))
    moves = steps[rows[:-1], path[:-1], path[1:]].sum()
    return log_start[path[0]] + moves + log_emissions[rows, path].sum() + log_end[path[-1]]


def enumerate_paths(start, transmat, log_emissions, end=None):
    """Every path of one sequence, with its joint log probability and what follows from them."""
    n_rows, n_states = log_emissions.shape
    paths = np.array(list(itertools.product(range(n_states), repeat=n_rows)))
    scores = np.array([path_log_prob(start, transmat, log_emissions, p, end) for p in paths])
    log_prob = log_sum(scores)
    posteriors, pairs = np.zeros((n_rows, n_states)), np.zeros((n_rows - 1, n_states, n_states))
    rows = np.arange(n_rows)
    for path, score in zip(paths, scores, strict=True):
        if score > -np.inf:
            posteriors[rows, path] += np.exp(score - log_prob)
            pairs[rows[:-1], path[:-1], path[1:]] += np.exp(score - log_prob)
    return SimpleNamespace(
        paths=paths, scores=scores, log_prob=log_prob, posteriors=posteriors, pairs=pairs
    )


def forward_backward(start, transmat, log_emissions, end=None):
    """Log-sum-exp recursions on one sequence, in extended precision where NumPy has it."""
    n_rows, n_states = log_emissions.shape
    log_start, steps, log_end = _logs(start, transmat, n_rows, end)
    emissions = log_emissions.astype(np.longdouble)
    alpha, beta = np.empty((2, n_rows, n_states), np.longdouble)
    alpha[0], beta[-1] = log_start + emissions[0], log_end
    for t in range(1, n_rows):
        alpha[t] = log_sum(alpha[t - 1][:, None] + steps[t - 1], 0) + emissions[t]
    for t in reversed(range(n_rows - 1)):
        beta[t] = log_sum(steps[t] + (emissions[t + 1] + beta[t + 1]), 1)
    log_prob = log_sum(alpha[-1] + log_end)
    running = log_sum(alpha, 1)
    with np.errstate(invalid="ignore"):
        pairs = alpha[:-1, :, None] + steps[: n_rows - 1] + (emissions + beta)[1:, None] - log_prob
        return SimpleNamespace(
            log_prob=float(log_prob),
            log_alpha=alpha.astype(float),
            log_beta=beta.astype(float),
            running=running.astype(float),
            filtered=np.exp((alpha - running[:, None]).astype(float)),
            posteriors=np.exp((alpha + beta - log_prob).astype(float)),
            pairs=np.exp(pairs.astype(float)),
        )


def viterbi(start, transmat, log_emissions, end=None, beam=np.inf, top_k=None):
    """The best path of one sequence. Ties: lowest state at the last step, highest before it."""
    n_rows, n_states = log_emissions.shape
    log_start, steps, log_end = _logs(start, transmat, n_rows, end)
    scores, pointers = log_start + log_emissions[0], []
    for t in range(1, n_rows):
        least = max(scores.max() - beam, np.sort(scores)[-min(top_k or n_states, n_states)])
        moves = np.where(scores >= least, scores, -np.inf)[:, None] + steps[t - 1]
        pointers.append(n_states - 1 - moves[::-1].argmax(0))
        scores = moves.max(0) + log_emissions[t]
    path = [(scores + log_end).argmax()]
    for pointer in reversed(pointers):
        path.append(pointer[path[-1]])
    return (scores + log_end).max(), np.array(path[::-1])


def random_chain(rng, n_states, kind="dense"):
    """Start and transition probabilities of a kind that stresses the kernels in its own way."""
    start = rng.dirichlet(np.ones(n_states))
    transmat = rng.dirichlet(np.ones(n_states), n_states)
    identity = np.eye(n_states)
    if kind == "sticky":
        transmat = 0.999 * identity + 0.001 * transmat
    elif kind == "left-to-right":
        start, transmat = identity[0], 0.95 * identity + 0.05 * np.eye(n_states, k=1)
    elif kind == "sparse":
        transmat = transmat * (rng.random(transmat.shape) < 2 / n_states) + np.roll(identity, 1, 1)
    elif kind == "converged":
        transmat = transmat * 10.0 ** -rng.choice([0, 30, 150, 300, 315], transmat.shape) + identity
    return start, transmat / transmat.sum(1, keepdims=True)


CHAIN_KINDS = ["dense", "sticky", "left-to-right", "sparse", "converged"]
