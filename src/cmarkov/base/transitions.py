"""Start and transition probabilities, dense or sparse: checks, starting values and the M-step."""

from typing import Any

import numpy as np

from cmarkov._checks import SUM_TOLERANCE, check_distributions, tidy_csr
from cmarkov._loaded import is_sparse
from cmarkov._typing import FloatArray, IntArray, Random
from cmarkov.emissions import dirichlet

#: The most states that a dense transition matrix is created for.
MAX_DENSE_STATES = 2**14
# An unused transition of a sparse matrix. At zero, the next fit would take it to be forbidden.
_STILL_ALLOWED = 1e-300


def near_uniform(n_rows: int, n_states: int, random: Random) -> FloatArray:
    """Rows that commit to nothing, but are unequal enough to tell twin states apart."""
    if n_rows > MAX_DENSE_STATES:
        raise ValueError(
            f"n_components is {n_states:,}, but a dense transmat_ has at most "
            f"{MAX_DENSE_STATES:,} states; set a sparse one before fitting"
        )
    weights = random.uniform(1, 1.1, (n_rows, n_states))
    return dirichlet.normalized(weights, weights)


def lasting(transmat: FloatArray, duration: float) -> FloatArray:
    """A matrix that keeps its state, but for once in ``duration`` steps."""
    if duration == 1:
        return transmat
    result = np.divide(transmat, duration, order="C")
    result.ravel()[:: len(result) + 1] += 1 - 1 / duration
    return result


def is_left_to_right(transmat: Any) -> bool:
    """Whether no transition leads to an earlier state, and some lead to a later one."""
    if not is_sparse(transmat):
        backward = transmat[-1, 0] and len(transmat) > 1
        backward = backward or any(row[:state].any() for state, row in enumerate(transmat))
        return not backward and bool((transmat.diagonal() < 1).any())
    sources, targets = transmat.nonzero()
    return bool((sources <= targets).all() and (sources < targets).any())


def near_uniform_like(transmat: Any, random: Random) -> Any:
    """The same on the non-zero pattern of a sparse matrix."""
    matrix = tidy_csr(transmat, "transmat_")
    matrix.eliminate_zeros()
    weights = 1 + 0.1 * random.random(matrix.nnz)
    matrix.data = dirichlet.normalized(weights, weights, _rows(matrix))
    return matrix


def checked(transmat: Any, n_states: int) -> Any:
    """A float64 array or CSR matrix whose rows are distributions."""
    if transmat.shape != (n_states, n_states):
        raise ValueError(
            f"transmat_ must have shape (n_components, n_components) = {(n_states, n_states)}, "
            f"not {transmat.shape}"
        )
    if isinstance(transmat, np.ndarray):
        return check_distributions("transmat_", transmat)
    matrix = tidy_csr(transmat, "transmat_")
    rows = _rows(matrix)
    for at in np.flatnonzero(~((matrix.data >= 0) & (matrix.data < np.inf)))[:1]:
        raise ValueError(
            f"transmat_[{rows[at]}, {matrix.indices[at]}] is {matrix.data[at]}, "
            "but it must be finite and not negative"
        )
    totals = np.bincount(rows, matrix.data, n_states)
    for row in np.flatnonzero(np.abs(totals - 1) > SUM_TOLERANCE)[:1]:
        raise ValueError(f"transmat_[{row}] must sum to 1, but sums to {totals[row]}")
    return matrix


def updated(transmat: Any, counts: Any, prior: Any) -> Any:
    """The M-step. Zeros stay zero, and a sparse matrix keeps its pattern."""
    if not is_sparse(transmat):
        extra = dirichlet.pseudocounts("transmat_prior", prior, transmat.shape)
        return dirichlet.posterior_mode(counts, extra, transmat, keep_zeros=True)
    matrix = tidy_csr(transmat, "transmat_")
    mode = dirichlet.posterior_mode(
        _on_pattern(counts, matrix), _pseudocounts(prior, matrix), matrix.data, True, _rows(matrix)
    )
    matrix.data = np.where(matrix.data > 0, np.maximum(mode, _STILL_ALLOWED), 0.0)
    return matrix


def log_prior(transmat: Any, prior: Any) -> float:
    if not is_sparse(transmat):
        extra = dirichlet.pseudocounts("transmat_prior", prior, transmat.shape)
        return dirichlet.log_density(transmat, extra, keep_zeros=True)
    matrix = tidy_csr(transmat, "transmat_")
    return dirichlet.log_density(matrix.data, _pseudocounts(prior, matrix), keep_zeros=True)


def n_free(transmat: Any, n_states: int) -> int:
    """The number of free parameters."""
    return (
        int(tidy_csr(transmat, "transmat_").nnz if is_sparse(transmat) else n_states**2) - n_states
    )


def _rows(matrix: Any) -> IntArray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def _on_pattern(values: Any, matrix: Any) -> FloatArray:
    """The entries of a dense or sparse matrix where ``matrix`` stores one."""
    if is_sparse(values):
        values = values.tocsr()
        same_rows = np.array_equal(values.indptr, matrix.indptr)
        if same_rows and np.array_equal(values.indices, matrix.indices):
            return np.asarray(values.data)
    return np.asarray(values[_rows(matrix), matrix.indices]).ravel()


def _pseudocounts(prior: Any, matrix: Any) -> FloatArray | None:
    if is_sparse(prior):
        prior = _on_pattern(tidy_csr(prior, "transmat_prior"), matrix)
    elif np.ndim(prior):
        prior = _on_pattern(np.broadcast_to(prior, matrix.shape), matrix)
    return dirichlet.pseudocounts("transmat_prior", prior, matrix.data.shape)
