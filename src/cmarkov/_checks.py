"""Turns users' array-likes into arrays that the kernels can read, or says what is wrong."""

from numbers import Real
from typing import Any, cast

import numpy as np

from cmarkov._loaded import is_instance, is_null, is_sparse
from cmarkov._native.hmm import DATA_TYPES, all_distributions, running_totals
from cmarkov._typing import Array, ArrayLike, BoolArray, FloatArray, IntArray, Seed

SUM_TOLERANCE = 1.001e-5  # that of np.allclose(total, 1)


def as_doubles(values: ArrayLike, name: str) -> FloatArray:
    """A C-contiguous, aligned float64 array; the same array if it is one already."""
    if type(values) is np.ndarray and values.dtype == _FLOAT64 and values.flags.carray:
        return values
    return np.require(_as_numbers(values, name), np.float64, ["C", "A"])


_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)


def _as_numbers(values: Any, name: str) -> Array:
    """An array in one of the dtypes that the kernels read. Masked and null entries become NaN."""
    if is_sparse(values):
        values = well_formed(values, name).toarray()
    try:
        array = np.asarray(values)
        if array.dtype.kind == "O" and hasattr(values, "isna"):
            array = np.where(values.isna(), np.nan, array)
        if array.dtype.kind == "b":
            array = array.view(np.uint8)
        if array.dtype.kind not in "iufO":
            raise TypeError(f"its dtype is {array.dtype}")
        if array.dtype not in DATA_TYPES:
            array = array.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        cause = _first_fault(values) or error
        raise ValueError(f"{name} must be a rectangular array of real numbers: {cause}") from None
    if is_instance(values, "numpy.ma", "MaskedArray") and np.ma.is_masked(values):
        array = np.where(np.ma.getmaskarray(values), np.nan, array)
    return array


def _first_fault(values: Any) -> str | None:
    """Where a table or a list of rows first fails to be numbers."""
    try:
        cells = np.asarray(values, dtype=object)
        ragged = cells.ndim == 1 and len(cells) and np.ndim(cells[0])
    except (TypeError, ValueError):
        ragged = isinstance(values, list | tuple)
        cells = np.empty(0)
    if ragged:
        return "its items differ in length; join sequences with np.concatenate, and pass lengths"
    for place, cell in np.ndenumerate(cells) if cells.ndim in (1, 2) else ():
        if not (is_null(cell) or isinstance(cell, Real | np.bool_)):
            columns = getattr(values, "column_names", getattr(values, "columns", None))
            column = place[-1] if columns is None else repr(list(columns)[place[-1]])
            return f"row {place[0]}{f', column {column}' * (cells.ndim == 2)} holds {cell!r:.60}"
    return None


def as_table(X: ArrayLike, name: str = "X") -> Array:
    """Rows by features, without copying a numeric array. One dimension is one column."""
    table = X if type(X) is np.ndarray and X.dtype in DATA_TYPES else _as_numbers(X, name)
    if table.ndim == 2:
        return table
    if table.ndim != 1:
        raise ValueError(f"{name} must have 1 or 2 dimensions, not shape {table.shape}")
    return table[:, None]


def as_integers(values: ArrayLike, name: str) -> IntArray:
    """A 1-D int64 array from whole numbers of any dtype."""
    plain = type(values) is np.ndarray and values.dtype == _INT64
    array = cast("Array", values) if plain else _as_numbers(values, name)
    if array.ndim != 1:
        raise ValueError(f"{name} must have 1 dimension, not shape {array.shape}")
    if array.dtype.kind != "i":
        whole = (np.abs(array) < 2.0**63) & (array == np.floor(array))
        require(whole, array, name, "must be a whole number")
    in_place = array.dtype == _INT64 and array.flags.carray
    return array if in_place else np.require(array, np.int64, ["C", "A"])


def as_bounds(lengths: ArrayLike, n_rows: int) -> IntArray:
    """The row at which each sequence starts, and then ``n_rows``."""
    sizes = as_integers(lengths, "lengths")
    bounds = running_totals(sizes, n_rows)
    if bounds is not None:
        return bounds
    require(sizes >= 0, sizes, "lengths", "must not be negative")
    raise ValueError(f"lengths sum to {sum(sizes.tolist())}, but there are {n_rows} rows")


def as_lengths(lengths: ArrayLike | None, n_rows: int) -> IntArray:
    """Checked sequence lengths; None is one sequence."""
    if lengths is None:
        return np.array([n_rows])
    bounds = as_bounds(lengths, n_rows)
    return bounds[1:] - bounds[:-1]


def require(valid: BoolArray, values: Array, name: str, rule: str, first_row: int = 0) -> None:
    """Raise a ValueError that names the first entry where ``valid`` is false."""
    if valid.all():
        return
    index = np.unravel_index(np.argmin(valid), valid.shape)
    place = ", ".join(str(i + (first_row if axis == 0 else 0)) for axis, i in enumerate(index))
    entry = f"{name}[{place}]" if index else name
    raise ValueError(f"{entry} is {values[index]}, but it {rule}")


def require_weights(values: Array, name: str) -> None:
    require((values >= 0) & (values < np.inf), values, name, "must be finite and not negative")


def check_distributions(name: str, values: ArrayLike) -> FloatArray:
    """The values as float64, if each row (last axis) is a probability distribution."""
    array = as_doubles(values, name)
    if all_distributions(array, SUM_TOLERANCE):
        return array
    if array.ndim == 0:
        raise ValueError(f"{name} must be an array of probabilities, not {array}")
    require_weights(array, name)
    totals = array.sum(axis=-1)
    worst = np.unravel_index(np.argmax(np.abs(totals - 1)), totals.shape) if totals.size else ()
    place = f"[{', '.join(map(str, worst))}]" if worst else ""
    raise ValueError(f"{name}{place} must sum to 1, but sums to {totals[worst]}")


def well_formed(matrix: Any, name: str) -> Any:
    """A checked copy of a compressed sparse matrix, or any other as it is.

    SciPy builds the compressed formats from any indices, and crashes on bad ones when it uses them.
    """
    if not hasattr(matrix, "indptr"):
        return matrix
    try:
        if (matrix.indptr[1:] < matrix.indptr[:-1]).any():  # SciPy skips this if the last is 0
            raise ValueError("indptr must not decrease")
        matrix = matrix.copy()
        matrix.check_format(full_check=True)
    except ValueError as error:
        raise ValueError(f"{name} is a malformed sparse matrix: {error}") from None
    return matrix


def tidy_csr(matrix: Any, name: str) -> Any:
    """A sparse matrix as a float64 copy in compressed rows, with sorted and distinct indices."""
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, not {matrix.dtype}")
    rows = well_formed(matrix, name).tocsr(copy=matrix.format != "csr")
    rows.data = rows.data.astype(np.float64, copy=False)
    rows.sum_duplicates()
    return rows


def as_generator(seed: Seed) -> "np.random.Generator":
    """`default_rng`, which in NumPy 1.26 does not itself take a RandomState."""
    if type(seed) is np.random.Generator:
        return seed
    source: Any = getattr(seed, "_bit_generator", seed)
    return np.random.default_rng(source)
