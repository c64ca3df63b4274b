"""Checks a transition matrix given by the user."""

from typing import Any

import numpy as np

from cmarkov._checks import SUM_TOLERANCE
from cmarkov._loaded import is_sparse
from cmarkov._native.graph import is_tidy_and_stochastic
from cmarkov._native.hmm import all_distributions
from cmarkov._native.labels import all_below, as_int64
from cmarkov.chain.graph import Matrix, entry_rows, row_sums
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size


def check_transmat(transmat: Any, labels: Any) -> tuple[Matrix, States]:
    """A float64 copy, dense or CSR, and its states. A pandas frame brings its own labels."""
    if hasattr(transmat, "columns") and hasattr(transmat, "loc"):
        transmat, labels = _from_frame(transmat, labels)
    elif isinstance(transmat, dict) and not is_sparse(transmat):
        raise ValueError("the transition matrix must be an array or a pandas frame, not a dict")
    if type(transmat) is not np.ndarray and not is_sparse(transmat):
        try:
            transmat = np.asarray(transmat)
        except ValueError:
            raise ValueError("the rows of the transition matrix differ in length") from None
    shape = transmat.shape
    if len(shape) != 2 or shape[0] != shape[1] or not shape[0]:
        raise ValueError(f"the transition matrix must be square and not empty, not shape {shape}")
    matrix = _copy(transmat)
    states = States(labels, shape[0])
    if _is_valid(matrix):
        if not isinstance(matrix, np.ndarray):
            matrix.has_canonical_format = True
        return matrix, states
    if is_sparse(matrix):
        matrix.check_format(full_check=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
    values = matrix.data if is_sparse(matrix) else matrix.ravel()
    if not values.min(initial=0) >= 0:
        place = int(np.argmin(values >= 0))
        row, column = (
            (entry_rows(matrix)[place], matrix.indices[place])
            if is_sparse(matrix)
            else divmod(place, shape[0])
        )
        raise ValueError(
            f"row {row} of the transition matrix has the probability {values[place]} from state "
            f"{states.labels[row]!r} to {states.labels[column]!r}"
        )
    with np.errstate(over="ignore"):
        sums = row_sums(matrix)
        wrong = np.abs(sums - 1) > SUM_TOLERANCE
        if wrong.any():
            row = int(np.argmax(wrong))
            transposed = (np.abs(matrix.sum(axis=0) - 1) <= SUM_TOLERANCE).all()
            raise ValueError(
                f"row {row} of the transition matrix (state {states.labels[row]!r}) sums to "
                f"{sums[row]:.10g}, not 1"
                + ("; its columns sum to 1, so transpose it" if transposed else "")
            )
    return matrix, states


def read_only(matrix: Matrix) -> Matrix:
    """The same matrix, locked, so that what is derived from it can be kept."""
    is_dense = isinstance(matrix, np.ndarray)
    for part in (matrix,) if is_dense else (matrix.data, matrix.indices, matrix.indptr):
        part.setflags(write=False)
    return matrix


def _from_frame(frame: Any, labels: Any) -> tuple[Any, Any]:
    rows, columns = list(frame.index), list(frame.columns)
    if labels is not None and set(labels := list(labels)) == set(rows) == set(columns):
        return frame.loc[labels, labels], labels
    if set(rows) == set(columns):
        return frame.loc[:, rows], rows if labels is None else labels
    if rows != list(range(len(rows))):
        odd = next(name for name in rows + columns if (name in rows) != (name in columns))
        raise ValueError(f"the transition matrix has {odd!r} as a row or a column, but not both")
    return frame, columns if labels is None else labels


def _copy(transmat: Any) -> Matrix:
    if transmat.dtype.kind not in "biufO":
        raise ValueError(f"the transition matrix must hold real numbers, not {transmat.dtype}")
    if isinstance(transmat, np.ndarray):
        check_result_size(transmat.shape, "a dense transition matrix")
        try:
            return np.array(transmat, np.float64, order="C")
        except (TypeError, ValueError) as error:
            raise ValueError(f"the transition matrix must hold real numbers ({error})") from None
    from scipy.sparse import csr_array

    if transmat.shape[0] > max(transmat.nnz, 1 << 24):
        raise ValueError(
            f"the transition matrix has {transmat.shape[0]:,} rows but only {transmat.nnz:,} "
            "entries, so some row sums to 0, not 1"
        )
    if transmat.format != "csr":
        return csr_array(transmat, dtype=np.float64, copy=True)
    # Sharing the arrays and then replacing them skips most of SciPy's checks, which follow anyway.
    matrix, indices, bounds = csr_array(transmat), transmat.indices, transmat.indptr
    is_narrow = indices.dtype == bounds.dtype == np.int32 or all(
        all_below(as_int64(part), 2**31) for part in (indices, bounds)
    )
    kind = np.int32 if is_narrow else np.int64
    matrix.indices, matrix.indptr = matrix.indices.astype(kind), bounds.astype(kind)
    matrix.data = matrix.data.astype(np.float64)
    return matrix


def _is_valid(matrix: Matrix) -> bool:
    """The quick check. A sparse matrix that fails it may only need tidying."""
    if isinstance(matrix, np.ndarray):
        return all_distributions(matrix, SUM_TOLERANCE)
    return matrix.indptr.dtype == matrix.indices.dtype == np.int32 and is_tidy_and_stochastic(
        matrix.indptr, matrix.indices, matrix.data, SUM_TOLERANCE
    )
