"""The fixed part of a hidden model: its states, its jumps and the kind of its readings."""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.chain.labels import States
from cmarkov.ctmc.generator import as_square, frame_labels
from cmarkov.ctmc.intervals import check_fit_states
from cmarkov.ctmc.live import LiveChain
from cmarkov.ctmc.transitions import Transitions, named_states, read_exact, read_transitions

EMISSIONS = ("gaussian", "poisson", "categorical", "misclassification")


class Structure(NamedTuple):
    states: States
    transitions: Transitions
    is_exact: BoolArray
    emission: str
    covariance_type: str
    start: FloatArray | None  #: over the live states; None if it is to be estimated
    confusions: BoolArray  #: live x live: the readings that misclassification can give
    live_chain: LiveChain

    @property
    def live(self) -> IntArray:
        """The states that are hidden: all but the exact ones."""
        return self.live_chain.states

    @property
    def live_labels(self) -> list[Any]:
        return [self.states.labels[state] for state in self.live]

    def widened(self, values: FloatArray) -> FloatArray:
        """From one column for each live state to one for each state."""
        if len(self.live) == len(self.is_exact):
            return values
        wide = np.zeros((*values.shape[:-1], len(self.states)))
        wide[..., self.live] = values
        return wide


def read_structure(
    allowed: Any,
    emission: str,
    labels: Any,
    exact: Any,
    start: Any,
    confusions: Any,
    covariance_type: str,
) -> Structure:
    if emission not in EMISSIONS:
        raise ValueError(f"emission must be one of {', '.join(EMISSIONS)}, not {emission!r}")
    if covariance_type not in ("diag", "full"):
        raise ValueError(f"covariance_type must be 'diag' or 'full', not {covariance_type!r}")
    if confusions is not None and emission != "misclassification":
        raise ValueError("confusions applies only to emission='misclassification'")
    if isinstance(allowed, int | np.integer):
        check_fit_states(int(allowed))
        allowed = np.ones((max(int(allowed), 0),) * 2)
    if named := named_states(allowed):
        states = States(named if labels is None else labels)
    else:
        size = as_square(allowed, "allowed").shape[0]
        states = States(frame_labels(allowed) if labels is None else labels, size)
    check_fit_states(len(states))
    transitions = read_transitions(allowed, states)
    is_exact = read_exact(exact, states, transitions)
    if is_exact.all():
        raise ValueError("every state is exact, so none is hidden")
    if start is not None:
        start = states.distribution(start)
        if start[is_exact].any():
            raise ValueError("start gives probability to an exact state")
        start = start[~is_exact]
    if confusions is None:
        confused = transitions.mask() | transitions.mask().T
    else:
        confused = read_transitions(confusions, states, "confusions").mask()
        if confused[is_exact].any() or confused[:, is_exact].any():
            raise ValueError("confusions names an exact state, which is never mistaken")
    confused = (confused | np.eye(len(states), dtype=bool))[np.ix_(~is_exact, ~is_exact)]
    live = LiveChain(transitions, is_exact)
    return Structure(
        states, transitions, is_exact, emission, covariance_type, start, confused, live
    )
