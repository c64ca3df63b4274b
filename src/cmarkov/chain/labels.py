"""State labels: any hashable values, mapped to positions."""

import numbers
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import count
from typing import Any, NoReturn

import numpy as np

from cmarkov._checks import SUM_TOLERANCE
from cmarkov._loaded import is_null
from cmarkov._native.labels import (
    all_below,
    are_alike,
    as_int64,
    factorize,
    number_labels,
    renumber,
)
from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.integers import encode_integers
from cmarkov.chain.limits import check_result_size

MISSING = -1
#: Among more labels than this, a short list is not worth a table of them all.
_MANY = 1 << 14
_BOOL = np.dtype(bool)
_PLAIN = frozenset({str, int})


class ReadOnlyList(list[Any]):
    """Labels that a model hands out without copying. Sorting them would mislabel its results."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("a model's states are read-only; change a copy, list(model.states)")

    append = clear = extend = insert = pop = remove = reverse = sort = _refuse
    __delitem__ = __iadd__ = __imul__ = __setitem__ = _refuse

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return list, (list(self),)


class States:
    """The labels of a model's ``size`` states; by default 0, 1, 2, …"""

    def __init__(self, labels: Iterable[Hashable] | None, size: int | None = None) -> None:
        self.labels: Sequence[Hashable]
        if labels is None:
            self.labels = range(size or 0)
            return
        if not isinstance(labels, Iterable) or isinstance(labels, set | frozenset):
            raise ValueError(f"states must be a list of labels, not {type(labels).__name__}")
        self.labels = plain_labels(labels)
        if size is not None and len(self) != size:
            raise ValueError(f"states has {len(self):,} labels, but there are {size:,} states")
        try:
            repeated = len(self._positions) < len(self)
        except TypeError as error:
            raise ValueError(f"state labels must be hashable ({error})") from None
        if repeated:
            raise ValueError(f"state {Counter(self.labels).most_common(1)[0][0]!r} is listed twice")
        if not _PLAIN.issuperset(map(type, self.labels)) and any(map(is_missing, self.labels)):
            raise ValueError("None and NaN mean a missing value, and cannot be state labels")

    @classmethod
    def unchecked(cls, labels: Iterable[Hashable]) -> "States":
        """From labels already known to be plain, distinct and not missing."""
        states = cls(None)
        states.labels = list(labels)
        return states

    @cached_property
    def _positions(self) -> dict[Hashable, int]:
        return dict(zip(self.labels, count()))

    def __len__(self) -> int:
        return len(self.labels)

    def __contains__(self, label: object) -> bool:
        return self.find(label) is not None

    def find(self, label: Any) -> int | None:
        """The position of a label, or None."""
        if type(self.labels) is range:
            if type(label) is int:
                return label if label in self.labels else None
            known = isinstance(label, int | float | np.integer | np.floating | np.bool_)
            return int(label) if known and 0 <= label < len(self) and label % 1 == 0 else None
        try:
            return self._positions.get(label)
        except TypeError:
            return None

    def index(self, label: Any, what: str = "state") -> int:
        """The position of a label. An unknown one raises ValueError, which calls it ``what``."""
        position = self.find(label)
        if position is None:
            raise self._unknown(label, what)
        return position

    def _unknown(self, label: Any, what: str) -> ValueError:
        return ValueError(f"unknown {what} {label!r:.80}; the states are {preview(self.labels)}")

    def indices(self, labels: Iterable[Any], what: str = "state") -> IntArray:
        """The positions of several labels."""
        return np.array([self.index(label, what) for label in plain_labels(labels)], np.int64)

    def known_codes(self, values: Any) -> IntArray | None:
        """The positions of a list or array of labels, if they are quick to find and all known.

        The result may be ``values`` itself.
        """
        if type(values) is np.ndarray and values.dtype.kind in "iu" and self.are_numbered:
            codes = as_int64(values)
            return codes if all_below(codes, len(self.labels)) else None
        if type(values) is not list or len(self.labels) > _MANY + len(values):
            return None
        try:
            return number_labels(values, self._positions, False)
        except TypeError:
            return None

    @cached_property
    def are_numbered(self) -> bool:
        """Whether the labels are the integers 0, 1, 2, …"""
        if isinstance(self.labels, range):
            return True
        return set(map(type, self.labels)) == {int} and self.labels == list(range(len(self)))

    def mask(self, labels: Any, what: str = "state") -> BoolArray:
        """True at one label, or at each of a collection of them; or a boolean mask, checked."""
        chosen = np.zeros(len(self.labels), _BOOL)
        if (position := self.find(labels)) is not None:
            chosen[position] = True
            return chosen
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise self._unknown(labels, what)
        labels = plain_labels(labels)
        # True equals 1, so a mask would pass for a list of the states 0 and 1.
        if set(map(type, labels)) == {bool} and bool not in set(map(type, self.labels)):
            if len(labels) != len(self):
                raise ValueError(
                    f"the mask has {len(labels):,} entries, but there are {len(self):,} states"
                )
            return np.array(labels)
        chosen[self.indices(labels, what)] = True
        return chosen

    def distribution(self, start: Any, what: str = "start") -> FloatArray:
        """A probability vector from one label, a mapping of labels to probabilities or a vector."""
        vector = np.zeros(len(self.labels))
        if (position := self.find(start)) is not None:
            vector[position] = 1.0
            return vector
        if isinstance(start, str) or not isinstance(start, Iterable):
            raise self._unknown(start, f"{what} state")
        places: Any = slice(None)
        if hasattr(start, "keys") and not _has_default_index(start, self):
            start = dict(start.items())  # type: ignore[attr-defined]
            places, start = self.indices(start, f"{what} state"), list(start.values())
        try:
            values = np.asarray(start, np.float64)
        except (TypeError, ValueError):
            raise ValueError(f"{what} is neither a state nor a vector of probabilities") from None
        if values.shape != vector[places].shape:
            raise ValueError(f"{what} has shape {values.shape}, but there are {len(self):,} states")
        vector[places] = values
        if not (vector >= 0).all():
            bad = int(np.argmin(vector >= 0))
            raise ValueError(f"{what} gives state {self.labels[bad]!r} probability {vector[bad]}")
        if not abs(vector.sum() - 1) <= SUM_TOLERANCE:
            raise ValueError(f"{what} sums to {vector.sum():.10g}, not 1")
        return vector / float(vector.sum())

    @cached_property
    def array(self) -> Array:
        """The labels as an array: of int64 if they all fit, otherwise of objects."""
        if isinstance(self.labels, range):
            return np.arange(len(self))
        fits = all(type(label) is int and abs(label) < 2**63 for label in self.labels)
        return np.fromiter(self.labels, np.int64 if fits else object, len(self))

    def to_state(self) -> list[Hashable] | None:
        """What to save, and later pass as ``labels``."""
        return None if isinstance(self.labels, range) else list(self.labels)


def _has_default_index(series: Any, states: States) -> bool:
    """Whether this is a pandas Series that was never given labels."""
    return type(series.keys()).__name__ == "RangeIndex" and 0 not in states


def preview(labels: Sequence[Any], limit: int = 8) -> str:
    """The first few labels, for a message."""
    shown = ", ".join(f"{label!r:.40}" for label in labels[:limit])
    return shown if len(labels) <= limit else f"{shown}, … ({len(labels):,} in all)"


def plain_labels(labels: Iterable[Any]) -> list[Any]:
    """A list in which NumPy numbers and strings have become Python's."""
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biufSU":
        return list(labels.tolist())
    if isinstance(labels, range):
        check_result_size((len(labels),), "the list of labels")
    found = labels.to_pylist() if hasattr(labels, "to_pylist") else list(labels)
    if _PLAIN.issuperset(map(type, found)):
        return list(found)
    return [
        label.item() if isinstance(label, np.generic) and label.dtype.kind in "biufSU" else label
        for label in found
    ]


def is_missing(label: Any) -> bool:
    """Whether this is None, NaN, NaT or pandas' NA."""
    return is_null(label) or bool(label != label)


def _sort_key(label: Any) -> tuple[Any, ...]:
    if isinstance(label, numbers.Real):
        return (0, label)
    if isinstance(label, str):
        return (1, label)
    if isinstance(label, tuple):
        return (2, [_sort_key(part) for part in label])
    if isinstance(label, frozenset):
        return (3, sorted(map(_sort_key, label)))
    return (4, type(label).__name__, repr(label))


def sort_order(labels: Sequence[Any]) -> list[int]:
    """The positions of the labels in sorted order. Mixed types sort numbers first, then text."""
    # Sets compare by inclusion, which would leave the order to chance.
    if not any(issubclass(kind, frozenset) for kind in set(map(type, labels))):
        try:
            return sorted(range(len(labels)), key=labels.__getitem__)
        except TypeError:
            pass
    return sorted(range(len(labels)), key=lambda position: _sort_key(labels[position]))


def encode_labels(values: Any) -> tuple[list[Any], IntArray]:
    """The distinct labels in sorted order, and each value's position among them.

    ``values`` is a list, a string, a 1-D array, or a pandas, Polars or Arrow column. A missing
    value gets the code MISSING.
    """
    if type(values) is list:
        return _encode_list(values)
    if type(values) is np.ndarray and values.dtype.kind in "iu":
        distinct, codes = encode_integers(values)
        return distinct.tolist(), codes
    if isinstance(values, str):
        points = np.frombuffer(values.encode("utf-32-le", "surrogatepass"), "<u4")
        distinct, codes = encode_integers(points)
        return [chr(point) for point in distinct.tolist()], codes
    if found := _factorize(values):
        return _sort(*found)
    return _encode_list(_as_list(values))


def _encode_list(values: list[Any]) -> tuple[list[Any], IntArray]:
    try:
        labels, codes, is_sorted = factorize(values)
    except TypeError as error:
        raise ValueError(f"labels must be hashable, like strings or tuples ({error})") from None
    return (labels, codes) if is_sorted else _sort(labels, codes)


def _sort(labels: Any, codes: Array) -> tuple[list[Any], IntArray]:
    """The distinct labels in order, without missing values, and the codes to match."""
    found = plain_labels(labels)
    if are_alike(found):
        return renumber(found, sorted(range(len(found)), key=found.__getitem__), codes)
    present = [place for place, label in enumerate(found) if not is_missing(label)]
    ordered = sort_order([found[place] for place in present])
    return renumber(found, [present[place] for place in ordered], codes)


def _factorize(values: Any) -> tuple[Any, Array] | None:
    """Distinct values in any order and codes into them, if the column's own library can tell."""
    library = type(values).__module__.partition(".")[0]
    if library == "pandas":
        with suppress(TypeError):
            codes, found = values.factorize()
            return found.tolist(), codes
    elif library == "pyarrow" and not values.type.num_fields:  # nested values cannot be encoded
        if hasattr(values.type, "value_type") and hasattr(values.type, "index_type"):
            values = values.cast(values.type.value_type)
        coded = values.dictionary_encode()
        coded = coded.combine_chunks() if hasattr(coded, "chunks") else coded
        return coded.dictionary, coded.indices.fill_null(MISSING).to_numpy()
    elif library == "polars" and not (values.dtype.is_nested() or "128" in str(values.dtype)):
        if values.dtype.is_integer() and not values.null_count():
            return encode_integers(values.to_numpy())
        found = values.drop_nulls().unique()
        if len(found):
            codes = values.replace_strict(found, np.arange(len(found)), default=MISSING)
            return found.to_list(), codes.to_numpy()
    elif type(values) is np.ndarray and values.dtype.kind in "bfMm":
        return np.unique(values, return_inverse=True)
    return None


def _as_list(values: Any) -> list[Any]:
    for method in ("to_pylist", "to_list", "tolist"):
        if hasattr(values, method):
            return list(getattr(values, method)())
    return list(values)
