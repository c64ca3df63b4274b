"""Findings, and the phrases that they share."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from cmarkov._typing import ArrayLike

_LISTED = 5
_LONGEST_NAME = 30


class Advice(str):
    """A finding and its remedy. It is a string, with two attributes for programs.

    Attributes:
        kind: "impossible_sequence", "not_converged", "poor_coverage", "collapsed_variance",
            "dead_state", "dominant_state", "twin_states", "rigid_row", "chaotic_row",
            "autocorrelation" or "long_range_dependence".
        states: the indices of the states concerned, if any.
    """

    kind: str
    states: tuple[int, ...]

    def __new__(cls, message: str, kind: str = "", states: ArrayLike = ()) -> Self:
        advice = super().__new__(cls, message)
        advice.kind, advice.states = kind, tuple(np.ravel(states).tolist())
        return advice


def printable(label: object) -> str:
    """A user's label on one short line, with no control characters."""
    text = str(label)
    text = text if text.isprintable() and text.strip() else repr(text)
    return text if len(text) <= _LONGEST_NAME else f"{text[: _LONGEST_NAME - 1]}…"


class Names:
    """What to call the states, symbols or features. Those without a label go by number."""

    def __init__(self, noun: str, labels: Iterable[Any] | None = None) -> None:
        self.noun, self.labels = noun, None if labels is None else list(labels)

    @classmethod
    def of_states(cls, model: Any, labels: Iterable[Any] | None) -> "Names":
        """The given labels, or else the model's own."""
        names = cls("state", getattr(model, "state_names_", None) if labels is None else labels)
        names.require("state_names", model.n_components)
        return names

    def require(self, argument: str, count: int) -> None:
        if self.labels is not None and len(self.labels) != count:
            given = counted(len(self.labels), "label")
            raise ValueError(
                f"{argument} has {given}, but the model has {counted(count, self.noun)}"
            )

    def label(self, index: int) -> str:
        return printable(self.labels[index] if self.labels and index < len(self.labels) else index)

    def __call__(self, indices: ArrayLike) -> str:
        """A phrase such as "state 2" or "states 'calm' and 'storm'"."""
        chosen = np.ravel(indices)
        words = [self.label(int(index)) for index in chosen[:_LISTED]]
        if self.labels is not None:
            words = [
                word if word.isdecimal() or word[0] in "'\"" else f"'{word}'" for word in words
            ]
        if len(chosen) > _LISTED:
            words.append(f"{len(chosen) - _LISTED:,} more")
        return f"{self.noun}{'s' * (len(chosen) > 1)} {listing(words)}"


def listing(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def sentence(text: str) -> str:
    return text[0].upper() + text[1:]


def counted(number: float, noun: str) -> str:
    return f"{number:,.0f} {noun}{'s' * (round(number) != 1)}"


def percent(share: float) -> str:
    """Never 0% or 100% for what is neither."""
    if 1e-9 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 - 1e-9 else f"{share:.1%}"
