"""Generators, dense or sparse: their checks and their parts."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, TypeGuard

import numpy as np

from cmarkov._checks import tidy_csr
from cmarkov._loaded import is_instance, is_sparse
from cmarkov._native import ctmc as native
from cmarkov._native.small import are_doubles_above
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.graph import Matrix, off_diagonal, row_sums
from cmarkov.chain.labels import States
from cmarkov.chain.limits import check_result_size
from cmarkov.chain.matrix import read_only
from cmarkov.chain.times import as_duration, read_times

MAX_STATES = 10**8
# Loose enough for rates that were stored as float32.
_ROW_SUM_TOLERANCE = 1e-6


def as_dense(generator: Matrix) -> FloatArray:
    dense: FloatArray = generator.toarray() if is_sparse(generator) else generator
    return dense


def exit_rates(generator: Matrix) -> FloatArray:
    rates: FloatArray = np.abs(generator.diagonal())
    return rates


def compressed_rows(generator: Matrix) -> tuple[IntArray, IntArray, FloatArray]:
    """The row starts, columns and values of the positive rates, as new arrays."""
    n = generator.shape[0]
    if is_sparse(generator):
        kept = generator.data > 0
        before = np.concatenate([[0], np.cumsum(kept)])
        columns = generator.indices[kept].astype(np.int64)
        return before[generator.indptr], columns, generator.data[kept]
    rows, columns = np.divmod(np.flatnonzero(generator > 0), n)
    return np.searchsorted(rows, np.arange(n + 1)), columns, generator[rows, columns]


def as_square(matrix: Any, name: str) -> Matrix:
    """A square float64 array or csr_array, which may share memory with the input.

    The indices of one that came in compressed rows are not yet checked.
    """
    try:
        square: Any = matrix if is_sparse(matrix) else np.asarray(matrix)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length") from None
    if square.ndim != 2 or square.shape[0] != square.shape[1] or square.shape[0] == 0:
        raise ValueError(f"{name} must be square with at least one state, not {square.shape}")
    if square.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, not {square.dtype}")
    if is_sparse(square):
        from scipy.sparse import csr_array

        if square.shape[0] > MAX_STATES:
            raise ValueError(f"{name} has {square.shape[0]:,} rows; the limit is {MAX_STATES:,}")
        rows = square if square.format == "csr" else tidy_csr(square, name)
        return csr_array(rows, dtype=np.float64)
    check_result_size(square.shape, f"{name}, unless it is sparse,")
    try:
        return square.astype(np.float64, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers ({error})") from None


def checked_generator(square: Matrix, labels: Sequence[Any], has_diagonal: bool) -> Matrix:
    """A read-only copy whose diagonal is minus the sum of the row's rates."""
    # An infinite tolerance accepts any diagonal.
    generator = _completed(square, _ROW_SUM_TOLERANCE if has_diagonal else np.inf)
    if generator is None:
        square = tidy_csr(square, "the generator") if is_sparse(square) else square
        _check_rates(square, labels)
        with np.errstate(over="ignore"):
            totals = row_sums(off_diagonal(square))
        if has_diagonal and np.isfinite(totals).all():
            _check_sums(square, totals, labels)
        if (generator := _completed(square, np.inf)) is None:
            raise ValueError(
                f"the rates out of state {labels[int(totals.argmax())]!r} sum to "
                f"{totals.max():.3g}; the limit is {native.MAX_EXIT_RATE:g}"
            )
    return read_only(generator)


def _completed(square: Matrix, tolerance: float) -> Matrix | None:
    """None if anything is wrong, or if a sparse matrix is not tidy."""
    if not is_sparse(square):
        generator = np.array(square, order="C")
        return generator if native.fill_diagonal(generator, tolerance) else None
    from scipy.sparse import csr_array

    fits = len(square.data) + square.shape[0] < 2**31
    kind = (
        np.int32 if fits and square.indptr.dtype == square.indices.dtype == np.int32 else np.int64
    )
    parts = (square.indptr, kind), (square.indices, kind), (square.data, np.float64)
    indptr, indices, data = (np.require(part, dtype, ("C", "A")) for part, dtype in parts)
    if (arrays := native.sparse_generator(indptr, indices, data, tolerance)) is None:
        return None
    data, indices, indptr = arrays
    if fits:
        indices, indptr = indices.astype(np.int32, copy=False), indptr.astype(np.int32, copy=False)
    rows: Matrix = csr_array((data, indices, indptr), shape=square.shape)
    rows.has_canonical_format = True
    return rows


def _check_sums(square: Matrix, totals: FloatArray, labels: Sequence[Any]) -> None:
    sums = square.diagonal() + totals
    wrong = np.abs(sums) > _ROW_SUM_TOLERANCE * totals
    if not wrong.any():
        return
    row, hint = int(wrong.argmax()), "CTMC.from_rates fills in the diagonal"
    if np.allclose(sums, 1):
        hint = "for a matrix of probabilities use MarkovChain"
    elif np.abs(square.sum(axis=0)).max() <= _ROW_SUM_TOLERANCE * totals.max():
        hint = "its columns sum to 0, so transpose it"
    raise ValueError(
        f"row {row} of the generator (state {labels[row]!r}) sums to {sums[row]:.6g}, not 0; {hint}"
    )


def _check_rates(square: Matrix, labels: Sequence[Any]) -> None:
    n = square.shape[0]
    if is_sparse(square):
        values = square.data
        suspects = np.flatnonzero(~(values >= 0) | (values == np.inf))
        rows = np.searchsorted(square.indptr, suspects, side="right") - 1
        columns = square.indices[suspects]
    else:
        values = square.ravel()
        suspects = np.flatnonzero(~(values >= 0) | (values == np.inf))
        rows, columns = np.divmod(suspects, n)
    bad = (rows != columns) | ~np.isfinite(values[suspects])
    if bad.any():
        first = bad.argmax()
        row, column = int(rows[first]), int(columns[first])
        raise ValueError(
            f"row {row} of the generator has {values[suspects[first]]} for "
            f"{labels[row]!r} -> {labels[column]!r}; rates must be finite and not negative"
        )


def unit_name(unit: Any) -> str:
    """A time unit as text that reads back as the same duration."""
    if isinstance(unit, str):
        return unit
    duration = as_duration(unit, "unit")
    for name, code in (("day", "D"), ("hour", "h"), ("min", "m"), ("s", "s")):
        count = float(duration / np.timedelta64(1, code))  # type: ignore[call-overload]
        if count.is_integer():
            return name if count == 1 else f"{count:.0f} {name}"
    return f"{np.format_float_positional(count)} s"


def is_plain_time(t: Any) -> TypeGuard[float]:
    """Whether this is one valid time, as a number."""
    return (isinstance(t, float) or type(t) is int) and 0 <= t < 1e308


def as_times(t: Any, name: str = "t", unit: str | None = None) -> FloatArray:
    """Finite, non-negative times of any shape. With a ``unit`` they may be durations."""
    if is_plain_time(t):
        return np.array(float(t))
    if are_doubles_above(t, 0.0, True):
        return t
    t = np.asarray(t.tolist() if is_instance(t, "numpy.ma", "MaskedArray") else t)
    if t.dtype == object and t.size and all(isinstance(x, timedelta) for x in t.flat):
        t = read_times(t.ravel(), name).reshape(t.shape)
    if t.dtype.kind == "m" and unit is not None:
        t = read_times(t.ravel(), name).reshape(t.shape) / as_duration(unit, "the time unit")
    if t.dtype.kind not in "iufO":
        raise ValueError(f"{name} must be numbers, in the time unit of the rates")
    try:
        times = np.asarray(t, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"{name} must be numbers, in the time unit of the rates") from None
    if times.size and not (times.min() >= 0 and times.max() < np.inf):
        place = int(np.argmin((times >= 0) & (times < np.inf)))
        where = f"{name}[{place}]" if times.ndim else name
        raise ValueError(f"{where} is {times.flat[place]}; times must be finite and not negative")
    return times


def frame_labels(matrix: Any) -> list[Any] | None:
    """The states that a pandas frame names on both of its axes, if it does."""
    if not hasattr(matrix, "loc") or not hasattr(matrix, "columns"):
        return None
    labels = list(matrix.index)
    return labels if set(labels) == set(matrix.columns) else None


def in_state_order(matrix: Any, states: States) -> Any:
    """A frame that is labelled with these states, put in their order; anything else as it is."""
    labels = list(states.labels) if hasattr(matrix, "loc") else []
    named = frame_labels(matrix)
    return matrix.loc[labels, labels] if named and set(named) == set(labels) else matrix
