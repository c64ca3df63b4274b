"""Moves columns between PyArrow and NumPy, and calls PyArrow's kernels.

``pyarrow.array``, ``pyarrow.scalar`` and ``to_numpy`` import pandas if it is installed, which
takes longer than most commands do. So columns are built from, and read through, their buffers.
"""

from collections.abc import Callable, Sequence
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from cmarkov._typing import Array, BoolArray

try:
    import pyarrow
except ImportError as error:
    raise ImportError("reading tables needs PyArrow: pip install pyarrow") from error


class _Kernels:
    """The names of ``pyarrow.compute``, which spends a fifth of a short command on docstrings.

    They come from the private module behind it, for as long as that has them.
    """

    def __getattr__(self, name: str) -> Any:
        try:
            found = getattr(import_module("pyarrow._compute"), name)
        except (ImportError, AttributeError):
            found = getattr(import_module("pyarrow.compute"), name)
        setattr(self, name, found)
        return found


pa: Any = pyarrow
kernels = _Kernels()
Cells: TypeAlias = Any  #: a PyArrow array

_PROBED, _LOOKED_UP = 64, 1 << 15


def call(kernel: str, *arguments: Cells | str, options: Any = None) -> Cells:
    """One of PyArrow's compute functions."""
    given = [from_texts([each])[0] if isinstance(each, str) else each for each in arguments]
    return kernels.call_function(kernel, given, options)


def cast(cells: Cells, kind: Any, exact: bool = True) -> Cells:
    options = kernels.CastOptions.safe if exact else kernels.CastOptions.unsafe
    return call("cast", cells, options=options(kind))


def try_cast(cells: Cells, kind: Any) -> Cells | None:
    """None unless every cell fits. Each failure is slow, so a few cells go first."""
    try:
        cast(cells[:_PROBED], kind)
        return cast(cells, kind)
    except pa.ArrowInvalid:
        return None


def from_numpy(values: Array) -> Cells:
    if values.dtype.kind == "b":
        kind, content = pa.bool_(), np.packbits(values, bitorder="little")
    else:
        kind, content = pa.from_numpy_dtype(values.dtype), np.ascontiguousarray(values)
    return pa.Array.from_buffers(kind, len(values), [None, pa.py_buffer(content)])


def to_numpy(cells: Cells, dtype: Any, null: Any = 0) -> Array:
    """Cells of fixed width, which may share their memory with the result."""
    if not len(cells):
        return np.empty(0, dtype)
    values = _buffer(cells, 1, dtype)
    return np.where(_buffer(cells, 0, bool), values, null) if cells.null_count else values


def _buffer(cells: Cells, at: int, dtype: Any) -> Array:
    content, end = cells.buffers()[at], cells.offset + len(cells)
    if dtype is bool:
        bits = np.unpackbits(np.frombuffer(content, np.uint8), count=end, bitorder="little")
        return bits[cells.offset :].view(bool)
    return np.frombuffer(content, dtype, end)[cells.offset :]


def from_bytes(offsets: Array, content: Any) -> Cells:
    """Text, of which cell ``i`` is ``content[offsets[i]:offsets[i + 1]]``."""
    if offsets[-1] >= 2**31:
        raise ValueError("the distinct values of a column may have at most 2 GB")
    bounds = pa.py_buffer(offsets.astype(np.int32, copy=False))
    return pa.Array.from_buffers(
        pa.string(), len(offsets) - 1, [None, bounds, pa.py_buffer(content)]
    )


def to_bytes(cells: Cells) -> tuple[Array, Array]:
    """The offsets, from 0, and the content of text."""
    _, bounds, content = cells.buffers()
    offsets = np.frombuffer(bounds, np.int32, len(cells) + 1, 4 * cells.offset)
    codes = np.frombuffer(content or b"", np.uint8)[offsets[0] : offsets[-1]]
    return offsets - offsets[0] if offsets[0] else offsets, codes


def from_texts(texts: Sequence[str]) -> Cells:
    encoded = [text.encode(errors="backslashreplace") for text in texts]
    return from_bytes(np.cumsum([0, *map(len, encoded)]), b"".join(encoded))


def first_bytes(cells: Cells) -> Array:
    """The byte that starts each text, or 0 if it is empty."""
    offsets, content = to_bytes(cells)
    if not len(content):
        return np.zeros(len(cells), np.uint8)
    return np.asarray(content.take(offsets[:-1], mode="clip") * (offsets[1:] > offsets[:-1]))


def holds(cells: Cells, test: Callable[[Array], BoolArray]) -> BoolArray:
    """Whether each text has a byte that passes a test."""
    offsets, content = to_bytes(cells)
    found = np.zeros(len(cells), bool)
    found[offsets.searchsorted(np.flatnonzero(test(content)), "right") - 1] = True
    return found


def matches(cells: Cells, pattern: str) -> BoolArray:
    """Whether each text holds a pattern, in the syntax of RE2."""
    options = kernels.MatchSubstringOptions(pattern)
    return to_numpy(call("match_substring_regex", cells, options=options), bool, False)


def ends_with(cells: Cells, end: str) -> BoolArray:
    return to_numpy(call("ends_with", cells, options=kernels.MatchSubstringOptions(end)), bool)


def is_among(cells: Cells, texts: Sequence[str]) -> BoolArray:
    return to_numpy(call("is_in", cells, options=kernels.SetLookupOptions(from_texts(texts))), bool)


def replace(cells: Cells, old: str, new: str, is_pattern: bool = False) -> Cells:
    kernel = "replace_substring_regex" if is_pattern else "replace_substring"
    return call(kernel, cells, options=kernels.ReplaceSubstringOptions(old, new))


def trim(cells: Cells, characters: str = " \t\n\xa0\u3000") -> Cells:
    return call("utf8_trim", cells, options=kernels.TrimOptions(characters))


def take(cells: Cells, positions: Array) -> Cells:
    return call("take", cells, from_numpy(positions))


def select(cells: Cells, where: BoolArray) -> Cells:
    return call("filter", cells, from_numpy(where))


def change(cells: Cells, where: BoolArray, how: Callable[[Cells], Cells]) -> Cells:
    """The cells, with some replaced by what the function ``how`` makes of them."""
    if not where.any():
        return cells
    return call("replace_with_mask", cells, from_numpy(where), how(select(cells, where)))


def rewrite(cells: Cells, where: BoolArray, how: Callable[[str], str]) -> Cells:
    """As `change`, with a function of one text."""
    return change(cells, where, lambda some: from_texts(list(map(how, some.to_pylist()))))


def join(*parts: Cells | str, separator: str = "") -> Cells:
    return call("binary_join_element_wise", *parts, separator)


def look_up(values: Array, codes: Array) -> Array:
    """``values[codes]``, without NumPy's copy of the codes in 64 bits."""
    found = np.empty(len(codes), values.dtype)
    for at in range(0, len(codes), _LOOKED_UP):
        values.take(codes[at : at + _LOOKED_UP], out=found[at : at + _LOOKED_UP], mode="wrap")
    return found


def as_text(cells: Cells) -> Cells:
    """Cells of any type as a text file would hold them. Nulls become empty."""
    kind, types = cells.type, pa.types
    if types.is_dictionary(kind):
        cells = call("take", as_text(cells.dictionary), cells.indices)
    elif types.is_floating(kind):
        cells = _floats_as_text(cells)
    elif types.is_timestamp(kind) or types.is_time(kind):
        cells = _times_as_text(cells)
    elif not types.is_string(kind):
        try:
            cells = (_durations_as_text if types.is_duration(kind) else _others_as_text)(cells)
        except OverflowError:
            raise ValueError(f"a column of type {kind} holds a time that is out of range") from None
    return call("coalesce", cells, "") if cells.null_count else cells


def _floats_as_text(cells: Cells) -> Cells:
    """The shortest digits that give each float again. Whole ones end in .0, as in Python."""
    values = to_numpy(cast(cells, pa.float64()), np.float64, np.nan)
    is_whole = (values == np.rint(values)) & (np.abs(values) < 1e16)
    whole = join(cast(from_numpy(values[is_whole].astype(np.int64)), pa.string()), ".0")
    return whole if is_whole.all() else change(cast(cells, pa.string()), is_whole, lambda _: whole)


def _times_as_text(cells: Cells) -> Cells:
    is_zoned = getattr(cells.type, "tz", None) is not None
    if is_zoned:  # the ticks are in UTC already
        cells = cells.view(pa.timestamp(cells.type.unit))
    whole = pa.timestamp("s") if pa.types.is_timestamp(cells.type) else pa.time32("s")
    if (seconds := try_cast(cells, whole)) is not None:
        texts = cast(seconds, pa.string())
    else:
        texts = cast(cells, pa.string())
        for characters in "0.":
            texts = call("ascii_rtrim", texts, options=kernels.TrimOptions(characters))
    return join(texts, "+00") if is_zoned else texts


def _durations_as_text(cells: Cells) -> Cells:
    """As Python writes them, but with their nanoseconds."""
    per_tick = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[cells.type.unit]

    def spell(ticks: int) -> str:
        seconds, nanoseconds = divmod(ticks * per_tick, 10**9)
        fraction = f".{nanoseconds:09}".removesuffix("000") if nanoseconds else ""
        return f"{timedelta(seconds=seconds)}{fraction}"

    return from_texts(["" if t is None else spell(t) for t in cells.view(pa.int64()).to_pylist()])


def _others_as_text(cells: Cells) -> Cells:
    if not isinstance(cells.type, pa.BaseExtensionType):
        try:
            return cast(cells, pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            pass
    values = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else value
        for value in cells.to_pylist()
    )
    return from_texts(["" if value is None else str(value) for value in values])
