"""How often each short run of states occurs: all that a fit needs from the data."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any, Literal, Self

import numpy as np

from cmarkov._native.labels import as_int64, first_positions
from cmarkov._native.runs import locate, split_keys
from cmarkov._native.windows import count_integers
from cmarkov._typing import Array, IntArray
from cmarkov.chain.events import read_events
from cmarkov.chain.integers import encode_integers
from cmarkov.chain.labels import MISSING, States, plain_labels, sort_order
from cmarkov.chain.limits import MAX_ORDER, whole_number
from cmarkov.chain.pairs import count_integer_pairs
from cmarkov.chain.runs import Runs, count_codes
from cmarkov.chain.sequences import Sequences, read_sequences

_MAX_COUNT = 2**53
_as_runs: Callable[[tuple[IntArray, IntArray]], Runs] = partial(tuple.__new__, Runs)


class TransitionCounts:
    """Transition counts that add up, for data that comes in pieces.

    The counts of separate pieces can be joined with ``+`` or ``sum``, whatever labels each saw,
    as long as no sequence is split between them (for that, see `from_chunks`).
    `MarkovChain.from_counts` then gives exactly the chain that one fit to all the data would.

    ``states`` lists the labels, ``starts`` how often each began a sequence, and ``runs[k]`` the
    runs of k + 2 states.
    """

    def __init__(
        self, states: list[Any], starts: IntArray, runs: Iterable[tuple[IntArray, IntArray]]
    ) -> None:
        self.states, self.starts, self.runs = states, starts, [*map(_as_runs, runs)]

    @classmethod
    def from_sequences(
        cls,
        sequences: Any,
        order: int = 1,
        *,
        lengths: Any = None,
        end: Hashable | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Count sequences of labels; the arguments are those of `MarkovChain.from_sequences`."""
        order = whole_number(order, "order", 1, MAX_ORDER)
        data = sequences if isinstance(sequences, Sequences) else read_sequences(sequences, lengths)
        first = data.parts[0]
        if end is None and type(first) is np.ndarray and first.dtype.kind in "iu":
            if order == 1 and (found := count_integer_pairs(data, n_jobs)):
                labels, starts, keys, counts = found
                return cls(labels, starts, [(keys, counts)])
            if counted := count_integers(data.joined(), first_positions(data.lengths), order):
                return cls(*counted)
        labels, codes = data.encode()
        return cls._from_codes(labels, codes, first_positions(data.lengths), order, end)

    @classmethod
    def from_chunks(cls, chunks: Iterable[Any], order: int = 1) -> Self:
        """Count one long sequence that arrives in consecutive chunks, holding one at a time."""

        def count(labels: Any, sign: int = 1) -> Any:
            found = cls.from_sequences(Sequences([labels], np.array([len(labels)])), order)
            runs = [Runs(keys, sign * counts) for keys, counts in found.runs]
            return cls(found.states, sign * found.starts, runs)

        order = whole_number(order, "order", 1, MAX_ORDER)
        tail: list[Any] = []
        total: Self = count(tail)
        for index, chunk in enumerate(chunks):
            if not hasattr(chunk, "__getitem__") or getattr(chunk, "ndim", 1) != 1:
                raise ValueError(f"chunk {index} must be a list, a string or a 1-D array of labels")
            head = plain_labels(chunk[:order])
            # What the joined ends hold beyond each end alone is the runs across the seam.
            pieces = [total, count(chunk), count(tail + head), count(tail, -1), count(head, -1)]
            labels = dict.fromkeys(label for piece in pieces for label in piece.states)
            total = cls._merge(pieces, _sorted([*labels]))
            tail = (tail + plain_labels(chunk[-order:]))[-order:]
        return total

    @classmethod
    def from_events(
        cls,
        table: Any,
        *,
        id: Hashable | None = None,
        time: Hashable | None = None,
        state: Hashable,
        order: int = 1,
        max_gap: Any = None,
        end: Hashable | None = None,
        ties: Literal["raise", "keep"] = "raise",
    ) -> Self:
        """Count an event table; the arguments are those of `MarkovChain.from_events`."""
        order = whole_number(order, "order", 1, MAX_ORDER)
        if max_gap is not None and time is None:
            raise ValueError("max_gap needs a time column")
        events = read_events(
            table,
            id=id,
            time=time,
            state=state,
            allow_missing_states=True,
            allow_empty=True,
            ties=ties,
        )
        begins = first_positions(events.lengths)
        if max_gap is not None and begins.size:
            breaks = events.follows_gap(max_gap)
            breaks[begins] = True
            begins = np.flatnonzero(breaks)
        return cls._from_codes(events.states, events.codes, begins, order, end)

    @classmethod
    def _from_codes(
        cls, labels: list[Any], codes: IntArray, begins: IntArray, order: int, end: Hashable | None
    ) -> Self:
        if end is not None and begins.size:
            if States([end]).labels[0] in labels:
                raise ValueError(f"end={end!r} must be a new label, but it occurs in the data")
            codes = np.insert(codes, np.r_[begins[1:], codes.size], len(labels))
            begins, labels = begins + np.arange(begins.size), [*labels, end]
        counts = cls(labels, *count_codes(codes, begins, len(labels), order))
        return counts if end is None else counts._relabel(_sorted(labels))

    @property
    def order(self) -> int:
        """The longest history counted."""
        return len(self.runs)

    @property
    def n_transitions(self) -> int:
        """The number of one-step transitions."""
        return int(self.runs[0].counts.sum())

    def __add__(self, other: Self | Literal[0]) -> Self:
        if not isinstance(other, TransitionCounts):
            return self if isinstance(other, int) and other == 0 else NotImplemented
        if other.order != self.order:
            raise ValueError(f"cannot add counts of orders {self.order} and {other.order}")
        return self._merge([self, other], _sorted([*dict.fromkeys(self.states + other.states)]))

    __radd__ = __add__

    def __repr__(self) -> str:
        return (
            f"<TransitionCounts of order {self.order}: {len(self.states):,} states, "
            f"{self.n_transitions:,} transitions>"
        )

    def to_dict(self) -> dict[tuple[Any, ...], int]:
        """The count of every run of 2 to ``order + 1`` states, keyed by its labels."""
        found: dict[tuple[Any, ...], int] = {}
        names: list[tuple[Any, ...]] = [(label,) for label in self.states]
        for keys, counts in self.runs:
            pairs = (divmod(key, len(self.states)) for key in keys.tolist())
            names = [(*names[prefix], self.states[last]) for prefix, last in pairs]
            found.update(zip(names, counts.tolist(), strict=True))
        return found

    def links(self) -> Iterator[tuple[IntArray, IntArray]]:
        """For each length, where each run's earlier and later parts are among the shorter runs."""
        n = max(len(self.states), 1)
        prefix, suffix = split_keys(self.runs[0].keys, n)
        yield prefix, suffix
        for shorter, runs in zip(self.runs, self.runs[1:], strict=False):
            prefix, last = split_keys(runs.keys, n)
            suffix = locate(shorter.keys, suffix[prefix] * n + last)
            yield prefix, suffix

    def _relabel(self, states: States) -> Self:
        return self._merge([self], states)

    @classmethod
    def _merge(cls, pieces: list[Self], states: States) -> Self:
        n = len(states)
        places = [states.indices(piece.states, "state in the data:") for piece in pieces]
        starts = np.zeros(n, np.int64)
        for piece, place in zip(pieces, places, strict=True):
            starts[place] += piece.starts
        runs, prefixes = [], places
        for level in range(pieces[0].order):
            keys = []
            for piece, place, moved in zip(pieces, places, prefixes, strict=True):
                prefix, last = split_keys(piece.runs[level].keys, max(place.size, 1))
                keys.append(moved[prefix] * n + place[last])
            distinct, positions = encode_integers(np.concatenate(keys))
            counts = np.zeros(distinct.size, np.int64)
            np.add.at(counts, positions, np.concatenate([p.runs[level].counts for p in pieces]))
            runs.append(Runs(distinct, counts))
            prefixes = np.split(positions, np.cumsum([part.size for part in keys[:-1]], dtype=int))
        return cls(list(states.labels), starts, runs)

    def _to_state(self) -> dict[str, Any]:
        runs = [list(level) for level in self.runs]
        return {"states": self.states, "starts": self.starts, "runs": runs}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        labels = list(States(state["states"]).labels)
        whole_number(len(state["runs"]), "order", 1, MAX_ORDER)
        runs, span = [Runs(*map(_integers, level)) for level in state["runs"]], len(labels)
        for keys, counts in runs:
            ordered = (keys[1:] > keys[:-1]).all() and (keys < span * len(labels)).all()
            if not ordered or keys.size != counts.size or not _are_counts(counts, 1):
                raise ValueError("the transition counts are malformed")
            span = keys.size
        loaded = cls(labels, _integers(state["starts"]), runs)
        if loaded.starts.size != len(labels) or not _are_counts(loaded.starts, 0):
            raise ValueError("the counts of first states are malformed")
        if any((suffix == MISSING).any() for _, suffix in loaded.links()):
            raise ValueError("the transition counts hold a run but not its parts")
        return loaded


def _sorted(labels: list[Any]) -> States:
    return States([labels[position] for position in sort_order(labels)])


def _integers(array: Array) -> IntArray:
    if not isinstance(array, np.ndarray) or array.dtype != np.int64 or array.ndim != 1:
        raise ValueError("counts must be stored as vectors of int64")
    if (array < 0).any():
        raise ValueError("the counts hold a negative number")
    return as_int64(array)


def _are_counts(counts: IntArray, least: int) -> bool:
    return bool((counts >= least).all() and counts.sum(dtype=np.float64) <= _MAX_COUNT)
