"""Numbers for symbols and state names."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from cmarkov._checks import as_doubles, as_integers, require
from cmarkov._native.lookup import lengths_of_lists, look_up
from cmarkov._typing import Array, IntArray
from cmarkov.base.abstract import _column_names
from cmarkov.base.estimator import check_integer
from cmarkov.chain.labels import MISSING, States, encode_labels, preview, sort_order
from cmarkov.chain.sequences import Sequences, read_sequences

UNKNOWN = "<unk>"


class Vocabulary:
    """Hashable labels, such as words or state names, numbered from 0 in the order given.

    ``unknown`` is the label that stands for all those not listed; it is put first unless it is
    listed itself. Without one, any other label is an error. A vocabulary never changes.
    """

    def __init__(self, labels: Iterable[Hashable], unknown: Hashable | None = None) -> None:
        if labels is None:
            raise ValueError("labels must be a list, not None")
        self._states = States(labels)
        if unknown is not None and unknown not in self._states:
            self._states = States([unknown, *self._states.labels])
        self._unknown = None if unknown is None else self._states.index(unknown)

    @classmethod
    def from_sequences(
        cls,
        sequences: Any,
        *,
        max_size: int | None = None,
        min_count: int = 1,
        unknown: Hashable | None = UNKNOWN,
    ) -> Self:
        """The labels in a list of sequences: ``unknown``, then the most frequent first.

        ``max_size`` includes the unknown label. Labels that are equally frequent are sorted, so
        the order of the data does not matter. With ``min_count=2``, words seen once become
        unknown, from which a model learns how new words behave.
        """
        check_integer("min_count", min_count, 1)
        if max_size is not None:
            check_integer("max_size", max_size, 1)
        labels, counts = _count(sequences)
        if max_size is not None and max_size < len(counts):
            min_count = max(min_count, int(np.partition(counts, -max_size)[-max_size]))
        common = np.flatnonzero(counts >= min_count)
        candidates = list(map(labels.__getitem__, common.tolist()))
        by_label = common[sort_order(candidates)]
        ranked = by_label[np.argsort(-counts[by_label], kind="stable")]
        kept = list(map(labels.__getitem__, ranked[:max_size].tolist()))
        if unknown in kept:
            kept.remove(unknown)
        return cls((kept if unknown is None else [unknown, *kept])[:max_size], unknown)

    @property
    def labels(self) -> list[Any]:
        """The label of each number."""
        return list(self._states.labels)

    @property
    def unknown(self) -> Any:
        """The label that stands for all others, or None."""
        return None if self._unknown is None else self._states.labels[self._unknown]

    def index(self, label: Hashable, what: str = "label") -> int:
        """The number of a label that is listed. Any other raises ValueError."""
        position = self._states.find(label)
        if position is None:
            known = preview(self._states.labels)
            raise ValueError(f"unknown {what} {label!r:.80}; the vocabulary has {known}")
        return position

    def encode(self, sequence: Any) -> Array:
        """The numbers of a list, column or string of labels.

        None and NaN are missing values. They become NaN, which makes the result float.
        """
        sequence = one_column(sequence)
        if isinstance(sequence, set | frozenset):
            raise ValueError("a set has no order, so it is not a sequence of labels")
        if not isinstance(sequence, Iterable) or len(getattr(sequence, "shape", [0])) != 1:
            raise ValueError("encode takes one sequence of labels; for many, use encode_many")
        sequence = sequence if hasattr(sequence, "__len__") else list(sequence)
        if isinstance(sequence, list):
            return self._encode_lists([sequence], len(sequence))
        return self._renumber(*encode_labels(sequence))

    def encode_many(self, sequences: Any) -> tuple[Array, IntArray]:
        """Many sequences as ``X, lengths``."""
        if (lengths := _lengths_of_lists(sequences)) is not None:
            return self._encode_lists(sequences, int(lengths.sum())), lengths
        parts, lengths = _read(sequences)
        return self.encode(parts[0] if len(parts) == 1 else np.concatenate(parts)), lengths

    def decode(self, numbers: Any) -> list[Any]:
        """The labels of a sequence of numbers, such as the states that `predict` returns.

        NaN, which is missing, becomes None.
        """
        column = np.asanyarray(one_column(numbers))
        missing = None
        if column.dtype.kind != "i" or type(column) is not np.ndarray:
            column = as_doubles(column, "numbers")
            missing = np.isnan(column)
            column = np.where(missing, 0, column)
        column = as_integers(column, "numbers")
        rule = f"must be from 0 to {len(self) - 1}"
        require((column >= 0) & (column < len(self)), column, "numbers", rule)
        column = column if missing is None else np.where(missing, len(self), column)
        return list(self._objects[column].tolist())

    def _encode_lists(self, sequences: list[Any], size: int) -> Array:
        unknown = -1 if self._unknown is None else self._unknown
        found, others = _looked_up(sequences, size, self._states._positions, unknown)
        if not others:
            return found
        rows = np.flatnonzero(found >= len(self))
        labels, codes = encode_labels(others)
        rest = self._renumber(labels, codes[found[rows] - len(self)], rows)
        numbers = found.astype(rest.dtype, copy=False)
        numbers[rows] = rest
        return numbers

    def _renumber(self, labels: list[Any], codes: IntArray, rows: IntArray | None = None) -> Array:
        numbers = [self._states._positions.get(label, self._unknown) for label in labels]
        if None in numbers:
            at = int(np.argmax(np.array([*(each is None for each in numbers), False])[codes]))
            self.index(labels[codes[at]], f"label at position {at if rows is None else rows[at]}:")
        if codes.size and codes.min() == MISSING:
            return np.array([*numbers, np.nan])[codes]
        return np.array(numbers, np.int64)[codes]

    @cached_property
    def _objects(self) -> Array:
        return np.fromiter([*self._states.labels, None], object, len(self) + 1)

    def __len__(self) -> int:
        return len(self._states)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._states.labels)

    def __getitem__(self, number: int) -> Any:
        return self._states.labels[number]

    def __contains__(self, label: object) -> bool:
        return label in self._states

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and self._to_state() == other._to_state()

    def __hash__(self) -> int:
        return hash((*self, self._unknown))

    def __repr__(self) -> str:
        return f"<Vocabulary: {preview(self._states.labels)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.labels, self.unknown)

    def _to_state(self) -> dict[str, Any]:
        return {"labels": self.labels, "unknown": self.unknown}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["labels"], state["unknown"])


def as_vocabulary(names: Any) -> Vocabulary:
    """Names that a user gave a model, as a list or as a vocabulary."""
    return names if isinstance(names, Vocabulary) else Vocabulary(names)


def has_numbers(names: Any) -> bool:
    """Whether some of these names are integers, so that an integer is a name and not a position."""
    return any(isinstance(name, int | np.integer) for name in names)


def one_column(values: Any) -> Any:
    """The only column of a 2-D array or data frame. Anything else is returned as it is."""
    if getattr(values, "shape", ())[1:] != (1,):
        return values
    names = _column_names(values)
    return np.asanyarray(values)[:, 0] if names is None else values[names[0]]


def _lengths_of_lists(sequences: Any) -> IntArray | None:
    """The lengths if this is a list of lists, which is read fastest in place."""
    return lengths_of_lists(sequences) if type(sequences) is list and sequences else None


def _looked_up(
    sequences: list[Any], size: int, numbers: dict[Any, int], other_text: int
) -> tuple[IntArray, list[Any]]:
    """The number of each label, and the labels that took numbers beyond those given."""
    found = np.empty(size, np.int64)
    others: dict[Any, int] = {}
    try:
        look_up(sequences, numbers, others, other_text, found)
    except TypeError as error:
        raise ValueError(
            f"labels must be hashable ({error}); for many sequences, use encode_many"
        ) from None
    return found, list(others)


def _count(sequences: Any) -> tuple[list[Any], Array]:
    """The distinct labels, and how often each occurs."""
    if (lengths := _lengths_of_lists(sequences)) is None:
        labels, codes = _read(sequences).encode()
        return labels, np.bincount(codes + 1, minlength=len(labels) + 1)[1:]
    found, labels = _looked_up(sequences, int(lengths.sum()), {}, -1)
    counts = np.bincount(found)
    if set(map(type, labels)) == {str}:
        return labels, counts
    labels, codes = encode_labels(labels)
    return labels, np.bincount(codes + 1, counts, len(labels) + 1)[1:]


def _read(sequences: Any) -> Sequences:
    if isinstance(sequences, Iterator):
        sequences = list(sequences)
    if isinstance(sequences, list | tuple) and sequences and isinstance(sequences[0], str):
        raise ValueError(
            "a list of strings could be one sequence of words or many sequences of characters; "
            "pass [words] for the first, or map(list, strings) for the second"
        )
    return read_sequences(sequences)
