"""Models of each shape that the HMM benchmarks time, with data drawn from them."""

import numpy as np
from hmm_peers import Case, estimator

from cmarkov import hmm


def transitions(kind: str, n_states: int, random: np.random.Generator) -> np.ndarray:
    mixing = random.dirichlet(np.ones(n_states), n_states)
    if kind == "sticky":
        return 0.99 * np.eye(n_states) + 0.01 * mixing
    if kind == "converged":
        # EM drives unused transitions towards zero without reaching it.
        unused = (random.random(mixing.shape) < 0.5) & ~np.eye(n_states, dtype=bool)
        unused[np.arange(n_states), (np.arange(n_states) + 1) % n_states] = False
        mixing[unused] = 10.0 ** -random.uniform(100, 310, unused.sum())
        return mixing / mixing.sum(axis=1, keepdims=True)
    return mixing


def left_to_right(n_states: int, length: float) -> np.ndarray:
    """A chain that usually reaches its last state within `length` steps."""
    leave = min(2 * n_states / length, 0.5)
    matrix = (1 - leave) * np.eye(n_states) + leave * np.eye(n_states, k=1)
    matrix[-1, -1] = 1
    return matrix


def make_case(
    n_states: int,
    lengths: int | np.ndarray,
    kind: str = "mixing",
    width: int = 32,
    covariance: str | None = None,
    dtype: type | None = None,
    seed: int = 0,
) -> Case:
    """`width` counts symbols, or features if there is a `covariance`."""
    random = np.random.default_rng([seed, n_states, width])
    sizes = np.atleast_1d(lengths)
    if kind == "left-to-right":
        start, transmat = np.eye(n_states)[0], left_to_right(n_states, sizes.mean())
    else:
        start, transmat = random.dirichlet(np.ones(n_states)), transitions(kind, n_states, random)
    if covariance is None:
        emissions = random.dirichlet(np.ones(width), n_states)
    else:
        emissions = random.normal(0, 3 / np.sqrt(width), (n_states, width))
    case = Case(start, transmat, emissions, np.empty(0), None, covariance)
    source = estimator(hmm, case)
    if kind == "left-to-right":
        X = np.concatenate([source.sample(int(size), random)[0] for size in sizes])
    else:
        X = source.sample(int(sizes.sum()), random)[0]
    case.X, case.lengths = X.astype(dtype or X.dtype), None if len(sizes) == 1 else sizes
    return case


def add_gaps(case: Case, random: np.random.Generator) -> Case:
    """A twentieth of the values after the first row go missing."""
    gaps = random.random(case.X.shape) < 0.05
    gaps[0] = False
    case.X_with_gaps = np.where(gaps, np.nan, case.X)
    return case
