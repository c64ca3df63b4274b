"""hmmlearn's seven lattice functions, for the packages that call them.

The scaled lattices are converted from the logarithmic ones, so the log-likelihood is exact even
where a scaled recursion would lose a state.
"""

import numpy as np

from cmarkov import inference
from cmarkov._typing import ArrayLike, FloatArray, IntArray

_ENTRIES_AT_ONCE = 1 << 18


def log_of(values: ArrayLike) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, dtype=np.float64))


def exp_of(values: ArrayLike) -> FloatArray:
    with np.errstate(under="ignore", over="ignore"):
        return np.exp(np.asarray(values, dtype=np.float64))


def log_sum_exp(values: FloatArray, axis: int | None) -> FloatArray:
    """Keeps the axis, with length 1."""
    top = values.max(axis=axis, keepdims=True)
    top = np.where(np.isfinite(top), top, 0.0)
    return np.add(top, log_of(exp_of(values - top).sum(axis=axis, keepdims=True)))


def forward_log(
    startprob: ArrayLike, transmat: ArrayLike, log_frameprob: ArrayLike
) -> tuple[float, FloatArray]:
    """The log-likelihood and the log forward lattice."""
    result = inference.forward(startprob, transmat, log_frameprob)
    return result.log_prob.item(), result.log_alpha


def backward_log(startprob: ArrayLike, transmat: ArrayLike, log_frameprob: ArrayLike) -> FloatArray:
    """The log backward lattice."""
    return inference.backward(startprob, transmat, log_frameprob).log_beta


def forward_scaling(
    startprob: ArrayLike, transmat: ArrayLike, frameprob: ArrayLike
) -> tuple[float, FloatArray, FloatArray]:
    """The log-likelihood, the scaled forward lattice and the scaling factors."""
    log_prob, log_alpha = forward_log(startprob, transmat, log_of(frameprob))
    running = log_sum_exp(log_alpha, 1)
    if running.size and running[-1] == -np.inf:
        raise ValueError(f"the sequence is impossible from step {np.argmin(running > -np.inf)} on")
    return log_prob, exp_of(log_alpha - running), exp_of(-np.diff(running[:, 0], prepend=0.0))


def backward_scaling(
    startprob: ArrayLike, transmat: ArrayLike, frameprob: ArrayLike, scaling: ArrayLike
) -> FloatArray:
    """The backward lattice under the factors from `forward_scaling`."""
    log_beta = backward_log(startprob, transmat, log_of(frameprob))
    return exp_of(log_beta + log_of(scaling)[::-1].cumsum()[::-1, None])


def viterbi(
    startprob: ArrayLike, transmat: ArrayLike, log_frameprob: ArrayLike
) -> tuple[float, IntArray]:
    """The most probable path's joint log probability, and its states."""
    result = inference.viterbi(startprob, transmat, log_frameprob)
    return result.log_prob.item(), result.states


def compute_scaling_xi_sum(
    fwdlattice: ArrayLike, transmat: ArrayLike, bwdlattice: ArrayLike, frameprob: ArrayLike
) -> FloatArray:
    """The expected number of each transition, from scaled lattices."""
    onward = np.multiply(frameprob, bwdlattice)[1:]
    return np.asarray(np.multiply(transmat, np.asarray(fwdlattice)[:-1].T @ onward))


def compute_log_xi_sum(
    fwdlattice: ArrayLike, transmat: ArrayLike, bwdlattice: ArrayLike, log_frameprob: ArrayLike
) -> FloatArray:
    """The log of the expected number of each transition, from log lattices."""
    forward, log_transmat = np.asarray(fwdlattice, dtype=np.float64), log_of(transmat)
    before, onward = forward[:-1], np.add(log_frameprob, bwdlattice)[1:]
    sums = _log_outer_sum(before, onward, log_transmat > -np.inf)
    return np.asarray(sums + log_transmat - log_sum_exp(forward[-1], 0))


def _log_outer_sum(left: FloatArray, right: FloatArray, needed: np.ndarray) -> FloatArray:
    """log sum_t exp(left[t, i] + right[t, j]), as a matrix product wherever that is accurate."""
    if not len(left):
        return np.full(needed.shape, -np.inf)
    left_top, right_top = (np.maximum(side.max(axis=1), -1e300) for side in (left, right))
    top = (left_top + right_top).max()
    weights = exp_of(left + (right_top - top)[:, None])
    with np.errstate(under="ignore"):
        products = weights.T @ exp_of(right - right_top[:, None])
    sums: FloatArray = log_of(products) + top
    rows, columns = np.nonzero(needed & (products < 1e-200))
    step = max(1, _ENTRIES_AT_ONCE // len(left))
    for first in range(0, len(rows), step):
        i, j = rows[first : first + step], columns[first : first + step]
        sums[i, j] = log_sum_exp(left[:, i] + right[:, j], 0)[0]
    return sums
