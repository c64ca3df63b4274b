"""The classic HMM whose four states are the tags B, M, E and S."""

import numpy as np

from cmarkov._typing import Array, FloatArray
from cmarkov.segment.characters import BOUNDARY
from cmarkov.segment.labelling import Labelled, earlier
from cmarkov.segment.model import HERE, STATES, FirstOrder, Weights
from cmarkov.segment.weights import quantise, zero_weights

_TAG_OF_BITS = np.array([1, 2, 0, 3])  # (starts a word, ends a word) as an index into B, M, E, S
_STARTS_WORD = np.array([True, False, False, True])
_ENDS_WORD = np.array([False, False, True, True])
_LEGAL = _ENDS_WORD[:, None] == _STARTS_WORD


def estimate(data: Labelled, smoothing: float) -> FirstOrder:
    """Relative frequencies, with `smoothing` added to every legal event."""
    size = data.vocabulary.size
    inside = data.symbols != BOUNDARY
    opens = (earlier(data.symbols, 1) == BOUNDARY)[inside]
    edges = data.edges[inside]
    tags, previous = _TAG_OF_BITS[edges & 3], _TAG_OF_BITS[edges >> 1 & 3]
    starts = np.bincount(tags[opens], minlength=4)
    moves = np.bincount((4 * previous + tags)[~opens], minlength=16).reshape(4, 4)
    emissions = np.bincount(size * tags + data.symbols[inside], minlength=4 * size).reshape(4, -1)

    def normalise(counts: Array, legal: Array) -> FloatArray:
        padded = (counts + smoothing) * legal
        padded = np.where(padded.any(axis=-1, keepdims=True), padded, legal)
        shares: FloatArray = padded / padded.sum(axis=-1, keepdims=True)
        return shares

    return FirstOrder(
        normalise(starts, _STARTS_WORD),
        normalise(moves, _LEGAL),
        normalise(emissions, np.arange(size) != BOUNDARY),
    )


def lattice_weights(parameters: FirstOrder) -> Weights:
    """The same model in the decoder's terms. Group 0 is the boundary and group 1 all else."""
    with np.errstate(divide="ignore"):
        start, move, emit = (quantise(np.log(array)) for array in parameters)
    states = np.arange(STATES)
    tags, previous = _TAG_OF_BITS[states & 3], _TAG_OF_BITS[states >> 1]
    weights = zero_weights(emit.shape[1])
    weights.unigrams[1:, HERE] = emit.T[1:, tags]
    weights.groups[1:] = 1
    weights.group_pairs[0, 1] = start[tags]
    weights.group_pairs[1, 1] = move[previous, tags]
    return weights
