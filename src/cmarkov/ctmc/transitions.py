"""Which jumps a model allows."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles, tidy_csr
from cmarkov._loaded import is_sparse
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.chain.graph import Matrix
from cmarkov.chain.labels import States, plain_labels, preview
from cmarkov.ctmc.generator import as_square, compressed_rows, in_state_order

# Matrices that cmarkov builds itself are sparse beyond this many states.
MAX_DENSE_BY_DEFAULT = 2000


class Transitions(NamedTuple):
    """Jumps between ``n`` states, sorted by source and then target."""

    n: int
    sources: IntArray
    targets: IntArray

    @classmethod
    def from_keys(cls, n: int, keys: IntArray) -> "Transitions":
        """From distinct ascending values of source * n + target; the diagonal is dropped."""
        sources, targets = np.divmod(keys, n)
        return cls(n, sources[sources != targets], targets[sources != targets])

    @property
    def keys(self) -> IntArray:
        return self.sources * self.n + self.targets

    @property
    def size(self) -> int:
        return len(self.sources)

    def compressed(self) -> tuple[IntArray, IntArray]:
        """Where each source's jumps start, and their targets."""
        starts = np.searchsorted(self.sources, np.arange(self.n + 1))
        return starts, np.ascontiguousarray(self.targets)

    def generators(self, rates: FloatArray) -> FloatArray:
        """One dense generator for each row of rates. The kernels never read the diagonal."""
        generators = np.zeros((len(rates), self.n, self.n))
        if len(rates) == 1:  # several times as fast
            generators.ravel()[self.keys] = rates[0]
        else:
            generators[:, self.sources, self.targets] = rates
        return generators

    def matrix(self, values: FloatArray, diagonal: FloatArray, sparse: bool) -> Matrix:
        if not sparse:
            return self.generators(values[None])[0] + np.diag(diagonal)
        from scipy.sparse import csr_array

        kept = np.flatnonzero(diagonal)
        places = np.r_[self.sources, kept], np.r_[self.targets, kept]
        return csr_array((np.r_[values, diagonal[kept]], places), shape=(self.n, self.n))

    def mask(self) -> BoolArray:
        return self.generators(np.ones((1, self.size)))[0] > 0  # type: ignore[no-any-return]

    def reach(self) -> BoolArray:
        """Whether any number of jumps, none included, leads from each state to each other."""
        reach = self.mask() + np.eye(self.n)
        for _ in range(self.n.bit_length()):
            reach = np.minimum(reach @ reach, 1)
        return reach > 0


def as_list(labels: Any) -> list[Any]:
    """Several labels, or one on its own. A tuple counts as several."""
    several = isinstance(labels, Iterable) and not isinstance(labels, str | bytes)
    return plain_labels(labels if several else [labels])


def named_states(allowed: Any) -> list[Any]:
    """The labels in a mapping of states to their successors, in order of appearance."""
    if not isinstance(allowed, Mapping):
        return []
    successors = [label for targets in allowed.values() for label in as_list(targets)]
    return list(dict.fromkeys([*plain_labels(allowed), *successors]))


def read_transitions(allowed: Any, states: States, name: str = "allowed") -> Transitions:
    """From a mapping of each state to its successors, or a matrix that is non-zero at each jump."""
    n = len(states)
    if isinstance(allowed, Mapping):
        keys = [
            states.index(source, f"state in {name}") * n + target
            for source, targets in allowed.items()
            for target in states.indices(as_list(targets), f"state in {name}").tolist()
        ]
        return Transitions.from_keys(n, np.unique(np.array(keys, np.int64)))
    try:
        mask = as_square(in_state_order(allowed, states), name)
        mask = tidy_csr(mask, name) if is_sparse(mask) else mask
    except ValueError as error:
        hint = "give a mask over the states, or a mapping of each to its successors"
        raise ValueError(f"{error}; {hint}") from None
    if mask.shape[0] != n:
        raise ValueError(
            f"{name} has shape {mask.shape}, but there are {n:,} states: {preview(states.labels)}. "
            "Give a mask over them or a mapping of each to its successors, and use states= to list "
            "any that the data never show"
        )
    if np.isnan(mask.data if is_sparse(mask) else mask).any():
        raise ValueError(f"{name} holds NaN; use 1 for a possible jump and 0 otherwise")
    starts, targets, _ = compressed_rows(abs(mask))
    return Transitions.from_keys(n, np.repeat(np.arange(n), np.diff(starts)) * n + targets)


def read_exact(exact: Any, states: States, transitions: Transitions) -> BoolArray:
    """The states whose times of entry are known, which must be absorbing."""
    chosen = states.mask(() if exact is None else exact, "state in exact")
    leaving = np.flatnonzero(chosen[transitions.sources])
    if len(leaving):
        source, target = transitions.sources[leaving[0]], transitions.targets[leaving[0]]
        raise ValueError(
            f"exact states must be absorbing, but {states.labels[source]!r} -> "
            f"{states.labels[target]!r} is allowed"
        )
    return chosen


def rates_from_mapping(rates: Mapping[Any, Any], labels: Any) -> tuple[Matrix, list[Any]]:
    """The matrix and the states of ``{(source, target): rate}``."""
    for pair in rates:
        if not (isinstance(pair, tuple) and len(pair) == 2 and pair[0] != pair[1]):
            raise ValueError(f"each key must be a pair of different states, not {pair!r:.80}")
    ends = [label for pair in rates for label in pair]
    states = States(list(dict.fromkeys(ends)) if labels is None else labels)
    n, places = len(states), states.indices(ends)
    jumps = Transitions(n, places[::2], places[1::2])
    values = as_doubles(list(rates.values()), "the rates")
    return jumps.matrix(values, np.zeros(n), n > MAX_DENSE_BY_DEFAULT), list(states.labels)
