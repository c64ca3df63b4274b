"""Discrete-time Markov chains, and the tools they share with continuous-time ones."""

from typing import TYPE_CHECKING

from cmarkov._lazy import lazy_names

if TYPE_CHECKING:
    from cmarkov.chain.counts import TransitionCounts
    from cmarkov.chain.model import Absorption, Intervals, MarkovChain
    from cmarkov.chain.order import MarkovTest, OrderSelection, markov_test, select_order

_HOMES = {
    "TransitionCounts": "counts",
    **dict.fromkeys(["Absorption", "Intervals", "MarkovChain"], "model"),
    **dict.fromkeys(["MarkovTest", "OrderSelection", "markov_test", "select_order"], "order"),
}
__getattr__, __dir__ = lazy_names(globals(), _HOMES)
__all__ = [
    "Absorption",
    "Intervals",
    "MarkovChain",
    "MarkovTest",
    "OrderSelection",
    "TransitionCounts",
    "markov_test",
    "select_order",
]
