"""Discrete-time Markov chains, and the tools they share with continuous-time ones."""

from cmarkov.chain.counts import TransitionCounts
from cmarkov.chain.model import Absorption, Intervals, MarkovChain
from cmarkov.chain.order import MarkovTest, OrderSelection, markov_test, select_order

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
