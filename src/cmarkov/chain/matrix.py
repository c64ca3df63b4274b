"""Checks a transition matrix given by the user."""

import sys
from typing import Any

import numpy as np

from cmarkov._checks import SUM_TOLERANCE, tidy_csr
from cmarkov._loaded import is_sparse
from cmarkov._native.graph import is_tidy_and_stochastic
from cmarkov._native.hmm import all_distributions
from cmarkov._native.labels import all_below, as_int64
from cmarkov._typing import Array
from cmarkov.chain.graph import Matrix, entry_rows, row_sums
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size

_FLOAT64, _INT32 = np.dtype(np.float64), np.dtype(np.int32)


def check_transmat(transmat: Any, labels: Any) -> tuple[Matrix, States]:
    """A read-only float64 copy, dense or CSR, and its states. A pandas frame brings its labels."""
    kind = type(transmat)
    if kind is not np.ndarray and not is_sparse(transmat):
        (transmat, labels), kind = _as_array(transmat, labels), np.ndarray
    shape, dtype = transmat.shape, transmat.dtype
    if len(shape) != 2 or (n := shape[0]) != shape[1] or not n:
        raise ValueError(f"the transition matrix must be square and not empty, not shape {shape}")
    if dtype is not _FLOAT64 and dtype.kind not in "biufO":
        raise ValueError(f"the transition matrix must hold real numbers, not {dtype}")
    states = States(labels, n)
    return (_dense_copy if kind is np.ndarray else _sparse_copy)(transmat, n, states), states


def _check_rows(matrix: Matrix, states: States) -> None:
    """For a matrix that failed the quick check."""
    values = matrix.data if is_sparse(matrix) else matrix.ravel()
    if not values.min(initial=0) >= 0:
        place = int(np.argmin(values >= 0))
        row, column = (
            (entry_rows(matrix)[place], matrix.indices[place])
            if is_sparse(matrix)
            else divmod(place, len(states))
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


def read_only(matrix: Matrix) -> Matrix:
    """The same matrix, locked, so that what is derived from it can be kept."""
    is_dense = isinstance(matrix, np.ndarray)
    for part in (matrix,) if is_dense else (matrix.data, matrix.indices, matrix.indptr):
        part.setflags(False)  # the keyword `write` would take three times as long
    return matrix


def _as_array(transmat: Any, labels: Any) -> tuple[Any, Any]:
    if hasattr(transmat, "columns") and hasattr(transmat, "loc"):
        transmat, labels = _from_frame(transmat, labels)
    elif isinstance(transmat, dict):
        raise ValueError("the transition matrix must be an array or a pandas frame, not a dict")
    try:
        return np.asarray(transmat), labels
    except ValueError:
        raise ValueError("the rows of the transition matrix differ in length") from None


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


def _dense_copy(transmat: Array, n: int, states: States) -> Matrix:
    check_result_size((n, n), "a dense transition matrix")
    try:
        matrix = transmat.astype(_FLOAT64, "C")
    except (TypeError, ValueError) as error:
        raise ValueError(f"the transition matrix must hold real numbers ({error})") from None
    if not all_distributions(matrix, SUM_TOLERANCE):
        _check_rows(matrix, states)
    return read_only(matrix)


def _sparse_copy(transmat: Any, n: int, states: States) -> Matrix:
    if n > 1 << 24 and n > transmat.nnz:
        raise ValueError(
            f"the transition matrix has {n:,} rows but only {transmat.nnz:,} "
            "entries, so some row sums to 0, not 1"
        )
    if transmat.format != "csr":
        transmat = tidy_csr(transmat, "the transition matrix")
    # This may share the user's arrays, until they are replaced below.
    matrix = sys.modules["scipy.sparse"].csr_array(transmat)
    bounds, indices = matrix.indptr, matrix.indices
    is_narrow = bounds.dtype is indices.dtype is _INT32 or all(
        all_below(as_int64(part), 2**31) for part in (indices, bounds)
    )
    kind = _INT32 if is_narrow else np.int64
    parts = bounds.astype(kind), indices.astype(kind), matrix.data.astype(_FLOAT64)
    matrix.indptr, matrix.indices, matrix.data = parts
    if is_narrow and is_tidy_and_stochastic(n, *parts, SUM_TOLERANCE):
        matrix.has_canonical_format = True
    else:
        matrix = tidy_csr(matrix, "the transition matrix")
        matrix.eliminate_zeros()
        _check_rows(matrix, states)
    return read_only(matrix)
