"""Adds up the log-probabilities of the transitions in each sequence, with no dense matrix.

The step to ``codes[t]`` is made from ``contexts[t - 1]``, and is left out if either is MISSING.
"""

from collections.abc import Callable

import numpy as np

from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.labels import MISSING
from cmarkov.chain.sequences import first_positions


def by_look_up(
    probabilities: Callable[[IntArray, IntArray], FloatArray],
    contexts: IntArray,
    codes: IntArray,
    lengths: IntArray,
) -> FloatArray:
    """From a function that gives the entries at some rows and columns."""
    scores = np.zeros(lengths.size)
    if codes.size < 2:
        return scores
    begins, terms = first_positions(lengths), np.zeros(codes.size)
    values = probabilities(np.maximum(contexts[:-1], 0), np.maximum(codes[1:], 0))
    with np.errstate(divide="ignore"):
        np.log(values, out=terms[1:])
    terms[1:][(contexts[:-1] == MISSING) | (codes[1:] == MISSING)] = 0.0
    terms[begins] = 0.0
    scores[lengths > 0] = np.add.reduceat(terms, begins)
    return scores
