"""An event table as pairs of consecutive observations, which is what the likelihoods read."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.events import Events
from cmarkov.chain.labels import MISSING, States, preview, sort_order
from cmarkov.chain.times import as_duration
from cmarkov.ctmc.transitions import named_states


class History(NamedTuple):
    """Pair ``k`` runs from row ``starts[k]`` of ``events`` to row ``ends[k]``.

    ``before`` and ``after`` are positions in ``states``, or past its end for censoring labels.
    """

    events: Events
    states: States
    starts: IntArray
    ends: IntArray
    before: IntArray
    after: IntArray
    gaps: FloatArray

    def only(self, kept: BoolArray) -> "History":
        pairs: tuple[Array, ...] = self.starts, self.ends, self.before, self.after, self.gaps
        return History(self.events, self.states, *(part[kept] for part in pairs))

    def refuse(self, wrong: BoolArray, reason: str) -> None:
        """Raise ValueError for the first of the pairs that are wrong."""
        if not wrong.any():
            return
        pair, events = int(wrong.argmax()), self.events
        start, end = int(self.starts[pair]), int(self.ends[pair])
        before, after = (events.states[events.codes[row]] for row in (start, end))
        raise ValueError(f"{events.place(end)}: {before!r} followed by {after!r} {reason}")


def find_states(events: Events, given: Any, allowed: Any, censored: list[Hashable]) -> States:
    """The given states, or else those that the data and ``allowed`` name, sorted."""
    if given is not None:
        return States(given)
    seen = [label for label in events.states if label not in censored]
    if not (named := named_states(allowed)):
        return States(seen)
    labels = list(dict.fromkeys([*seen, *named]))
    return States([labels[place] for place in sort_order(labels)])


def read_codes(events: Events, states: States, censored: list[Hashable]) -> IntArray:
    """Each row's position among the states and then the censoring labels, or MISSING."""
    known = States([*states.labels, *censored]) if censored else states
    places = [known.find(label) for label in events.states]
    if None in places:
        code = places.index(None)
        raise ValueError(
            f"{events.place(int(np.argmax(events.codes == code)))}: unknown state "
            f"{events.states[code]!r}; the states are {preview(states.labels)}"
        )
    if places == list(range(len(places))):
        return events.codes
    return np.array([*places, MISSING], np.int64)[events.codes]


def read_history(events: Events, states: States, codes: IntArray, unit: Any) -> History:
    """Rows without a state say nothing, and are passed over."""
    gaps = events.gaps(as_duration(unit, "unit"))
    rows = np.flatnonzero(codes != MISSING)
    owners = np.repeat(np.arange(len(events.ids)), events.lengths)
    if len(rows) < len(codes):
        owners = owners[rows]
        gaps = np.add.reduceat(gaps[: rows[-1] + 1], np.r_[0, rows[:-1] + 1]) if len(rows) else gaps
    pairs = np.flatnonzero(owners[1:] == owners[:-1])
    starts, ends = rows[pairs], rows[pairs + 1]
    history = History(events, states, starts, ends, codes[starts], codes[ends], gaps[pairs + 1])
    history.refuse(np.isinf(history.gaps), "comes after a wait too long for a float")
    return history
