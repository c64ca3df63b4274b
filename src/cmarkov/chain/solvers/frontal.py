"""Multifrontal GTH elimination, for sparse graphs with small separators such as grids.

Nested dissection cuts the states into groups. Each group is eliminated within a dense front
that also holds its boundary: the later states it touches. What remains of the front is added to
the front of the first boundary state.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cmarkov._native import elimination
from cmarkov._native.assembly import Assembler
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.graph import Matrix, entry_rows
from cmarkov.chain.solvers import dense

LEAF = 112
MAX_FRONT = 16_000
MAX_STORED = 1 << 29
_MAX_HUBS = 256


class Plan:
    """An order of elimination that ends at the state ``keep``, and its cost."""

    def __init__(self, weights: Matrix, keep: int) -> None:
        self._weights = weights
        self.flops = np.inf
        self._order, starts = _dissect(weights, keep)
        n = self._order.size
        self._bounds: list[int] = [*starts.tolist(), n - 1]
        sizes = np.diff(self._bounds)
        if sizes.max() > MAX_FRONT:
            return
        self._group_of = np.repeat(np.arange(sizes.size + 1), np.r_[sizes, 1])
        self._sort_entries()
        self._fronts: list[IntArray] = []
        inherited: defaultdict[int, list[IntArray]] = defaultdict(list)
        flops = stored = 0.0
        for group, size in enumerate(sizes.tolist()):
            first, last = self._bounds[group : group + 2]
            start, stop = self._entry_bounds[group : group + 2]
            states = self._assembler.states(first, last, start, stop, inherited.pop(group, ()))
            self._fronts.append(states)
            if states.size > size:
                inherited[int(self._group_of[states[size]])].append(states[size:])
            flops += 2 / 3 * (states.size**3 - (states.size - size) ** 3)
            stored += size * states.size
            if states.size > MAX_FRONT or stored > MAX_STORED:
                return
        self.flops = flops

    def _sort_entries(self) -> None:
        """Give each entry to the group that eliminates the earlier of its two states."""
        place = np.empty(self._order.size, np.int64)
        place[self._order] = np.arange(place.size)
        rows, columns = place[entry_rows(self._weights)], place[self._weights.indices]
        owners = self._group_of[np.minimum(rows, columns)]
        by_owner = np.argsort(owners.astype(np.min_scalar_type(len(self._bounds))), kind="stable")
        entries = rows[by_owner], columns[by_owner], self._weights.data[by_owner]
        self._assembler = Assembler(place.size, *entries)
        counts = np.bincount(owners, minlength=len(self._bounds))
        self._entry_bounds: list[int] = np.r_[0, np.cumsum(counts)].tolist()

    def _eliminate(self, rewards: FloatArray) -> Iterator[tuple[FloatArray, elimination.Factor]]:
        """The columns of the states that each front eliminated, and their factor."""
        sides = rewards.shape[1]
        remains: defaultdict[int, list[tuple[IntArray, FloatArray]]] = defaultdict(list)
        for group, states in enumerate(self._fronts):
            first, last = self._bounds[group : group + 2]
            (start, stop), size = self._entry_bounds[group : group + 2], last - first
            front = self._assembler.assemble(states, start, stop, sides, remains.pop(group, ()))
            end = states.size + sides
            if sides:
                front[:size, states.size : end] += rewards[first:last]
            try:
                factor = dense.eliminate(front, size, sides)
            except dense.Trapped as error:
                raise dense.Trapped(int(self._order[first + error.state])) from None
            block = front[size:, size:end].copy()
            remains[int(self._group_of[states[size]])].append((states[size:], block))
            yield front[:, :size], factor

    def _restore(self, ordered: FloatArray) -> FloatArray:
        result = np.empty_like(ordered)
        result[self._order] = ordered
        return result

    def balance(self) -> FloatArray:
        """As ``dense.balance``."""
        fronts = self._eliminate(np.empty((self._order.size, 0)))
        columns = [own.copy() for own, _ in fronts]
        mass = np.zeros((self._order.size, 2))
        mass[-1] = elimination.UNIT_MASS
        for states in reversed(self._fronts):
            local, size = mass.take(states, axis=0), columns[-1].shape[1]
            elimination.spread_mass(columns.pop(), size, local)
            mass[states[0] : states[0] + size] = local[:size]
        return self._restore(mass)

    def accumulate(self, rewards: FloatArray) -> FloatArray:
        """As ``dense.accumulate``."""
        factors = [factor for _, factor in self._eliminate(rewards[self._order])]
        values = np.zeros(rewards.shape)
        for group, states in reversed(list(enumerate(self._fronts))):
            first, last = self._bounds[group : group + 2]
            known = values.take(states[last - first :], axis=0)
            values[first:last] = factors.pop().collect(known)[: last - first]
        return self._restore(values)


def _dissect(weights: Matrix, keep: int) -> tuple[IntArray, IntArray]:
    """All states in order of elimination, and where each group starts. ``keep`` is in none."""
    graph = (weights + weights.T).tocsr()
    degree = np.diff(graph.indptr)
    degree[keep] = 0
    # A state that touches many others would leave no small separator, so such states go last.
    hubs = np.flatnonzero(degree > 16 * max(degree.mean(), 1))
    hubs = hubs[np.argsort(degree[hubs], kind="stable")[-_MAX_HUBS:]]
    ordinary = np.ones(degree.size, bool)
    ordinary[hubs] = ordinary[keep] = False
    order = np.flatnonzero(ordinary).astype(np.int32)
    indptr, indices = (part.astype(np.int32, copy=False) for part in (graph.indptr, graph.indices))
    starts = elimination.dissect(indptr, indices, LEAF, MAX_FRONT, order)
    return np.r_[order, hubs, keep], np.r_[starts, order.size] if hubs.size else starts
