"""Reads the many shapes in which sequences of labels arrive."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_lengths
from cmarkov._loaded import is_instance, is_sparse
from cmarkov._native.labels import first_positions as first_positions
from cmarkov._native.labels import join_alike
from cmarkov._typing import Array, IntArray
from cmarkov.chain.labels import MISSING, States, encode_labels, plain_labels, preview

#: One path through more states than this would come back to one of them.
_LONGEST_WITHOUT_REPEATS = 100


class Sequences(NamedTuple):
    """Columns of labels that, end to end, hold sequences of the given lengths."""

    parts: list[Any]
    lengths: IntArray

    def encode(self) -> tuple[list[Any], IntArray]:
        """As ``encode_labels``."""
        return encode_labels(self.joined())

    def joined(self) -> Any:
        """All the labels as one column."""
        return self.parts[0] if len(self.parts) == 1 else np.concatenate(self.parts)

    def encode_as(self, states: States) -> IntArray:
        """Positions among known states. Any other label raises ValueError with its place."""
        values = self.joined()
        if (codes := states.known_codes(values)) is not None:
            return codes
        labels, codes = encode_labels(values)
        positions = [states.find(label) for label in labels]
        if None in positions:
            place = int(np.argmax(np.array([*(p is None for p in positions), False])[codes]))
            ends = np.cumsum(self.lengths)
            sequence = int(np.searchsorted(ends, place, "right"))
            step = place - (ends[sequence] - self.lengths[sequence])
            try:
                states.index(labels[codes[place]])
            except ValueError as error:
                raise ValueError(f"sequence {sequence}, step {step}: {error}") from None
        if positions == list(range(len(positions))):
            return codes
        return np.array([*positions, MISSING], np.int64)[codes]


def read_sequences(data: Any, lengths: Any = None, states: States | None = None) -> Sequences:
    """Many sequences, one sequence, or one column cut by ``lengths``.

    Known ``states`` tell a label that is a string or tuple from a sequence.
    """
    if type(data) is np.ndarray and data.ndim == 1 and data.size and data.dtype.kind in "iu":
        return Sequences([data], as_lengths(lengths, data.size))
    if type(data) is list and data and type(data[0]) in (list, np.ndarray) and lengths is None:
        return _gather(data)
    if hasattr(data, "columns") and len(data.columns) == 1 and hasattr(data, "to_numpy"):
        data = data.to_numpy()
    if hasattr(data, "columns") or isinstance(data, Mapping):
        raise ValueError(
            "expected sequences of labels, not a table or dict; use from_events for an event "
            "table, or pass the dict's values"
        )
    is_ordered = isinstance(data, Iterable) and not isinstance(data, set) and not is_sparse(data)
    if not is_ordered or getattr(data, "ndim", 1) == 0:
        raise ValueError(f"expected sequences of labels, not {type(data).__name__}")
    if isinstance(data, np.ndarray) and data.ndim > 1:
        data = np.asarray(data) if isinstance(data, np.matrix) else data  # its ravel stays 2-D
        if data.ndim > 2 or (lengths is not None and data.shape[1] != 1):
            raise ValueError(f"expected one column or one sequence a row, not shape {data.shape}")
        if data.shape[1] != 1:
            return Sequences([data.ravel()], np.full(len(data), data.shape[1], np.int64))
        data, lengths = data.ravel(), [len(data)] if lengths is None else lengths
    if not _is_column(data) and not isinstance(data, list | str):
        data = list(data)
    if lengths is not None:
        return Sequences([data], as_lengths(lengths, len(data)))
    if not len(data) or _is_one_sequence(data, states):
        return Sequences([data], np.array([len(data)] if len(data) else [], np.int64))
    return _gather(data.to_pylist() if hasattr(data, "to_pylist") else list(data))


def _is_column(data: Any) -> bool:
    return hasattr(data, "dtype") or hasattr(data, "to_pylist")


def _is_one_sequence(data: Any, states: States | None) -> bool:
    first = next(iter(data))
    first = first.as_py() if hasattr(first, "as_py") else first
    if not isinstance(first, Iterable) or isinstance(first, frozenset | bytes):
        return True
    if states is not None and first in states:
        return not isinstance(first, str) or len(first) != 1 or _all_characters(data)
    if not isinstance(first, str):
        return False
    if states is not None:
        return not all(character in states for character in first)
    if _is_column(data) or _all_characters(data):
        return True
    texts = [text for text in data if isinstance(text, str)]
    if len(set(texts)) < len(texts):
        raise ValueError(
            "a list of strings with repeats could be one sequence of labels or many sequences of "
            "characters; pass [labels] for the first, or map(list, strings) for the second"
        )
    if 1 < len(texts) <= _LONGEST_WITHOUT_REPEATS:
        warnings.warn(
            f"{preview(texts, 3)} are read as sequences of characters; pass [labels] if they are "
            "one sequence of labels, or map(list, strings) to say that characters are meant",
            stacklevel=_caller_level(),
        )
    return False


def _caller_level() -> int:
    """The ``stacklevel`` at which a warning names the first frame outside this package."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("cmarkov."):
        frame, level = frame.f_back, level + 1
    return level


def _all_characters(data: Any) -> bool:
    """Whether no string in the data is longer than one character, so none has a transition."""
    if isinstance(data, str) or _is_column(data):
        return True
    try:
        return all(len(text) <= 1 for text in set(data) if isinstance(text, str))
    except TypeError:
        return False


def _gather(items: list[Any]) -> Sequences:
    if (found := join_alike(items)) is None:
        items = [_as_sequence(item, index) for index, item in enumerate(items)]
        found = join_alike(items) or join_alike([plain_labels(item) for item in items])
        assert found
    return Sequences(*found)


def _as_sequence(item: Any, index: int) -> Any:
    if isinstance(item, list | tuple | str):
        return item
    if type(item) is np.ndarray and item.ndim:
        return _as_column(item, index)
    if (
        getattr(item, "ndim", 1) == 0
        or not isinstance(item, Iterable)
        or isinstance(item, set | frozenset | Mapping)
    ):
        raise ValueError(f"sequence {index} is {item!r:.60}, which is not a sequence of labels")
    if is_instance(item, "numpy.ma", "MaskedArray"):
        return np.asanyarray(item).tolist()
    if _is_column(item) and (array := np.asarray(item)).dtype.kind in "iu":
        return _as_column(array, index)
    return plain_labels(item)


def _as_column(array: Array, index: int) -> Array:
    if array.size != len(array):
        raise ValueError(f"sequence {index} has shape {array.shape}, but must be one column")
    return array.reshape(-1)
