"""Interpolated, modified Kneser-Ney estimates over (symbol, tag) pairs.

The model is stored as terms that add up. A seen n-gram holds the step from the estimate one order
down, and a context's back-off weight is paid one unit early, by the n-gram that spells it.
"""

from typing import NamedTuple

import numpy as np

from cmarkov._native.segment import LANE_BITS
from cmarkov._typing import Array, FloatArray
from cmarkov.segment.labelling import Labelled, earlier
from cmarkov.segment.model import HERE, Weights
from cmarkov.segment.weights import quantise, zero_weights

_DEFAULT_DISCOUNTS = np.array([0.75, 1.0, 1.25])


class _Counts(NamedTuple):
    entries: Array
    counts: FloatArray
    inverse: Array  # the entry of each occurrence


def estimate(
    data: Labelled,
    history: Array,
    frequencies: FloatArray | None = None,
    alone: FloatArray | float = 0,
) -> Weights:
    """Log probabilities, from units that each see `history` (0 to 2) units back.

    `frequencies` makes each unit count that many times. `alone` adds to each symbol's count as a
    word of its own.
    """
    size = data.vocabulary.size
    weighted = frequencies is not None
    lanes = data.edges.astype(np.uint64)
    wide = data.symbols.astype(np.uint64) << LANE_BITS
    triples = earlier(wide, 2) << 32 | earlier(wide, 1) << 16 | wide | lanes

    def occurrences(depth: int) -> tuple[Array, FloatArray]:
        chosen = np.flatnonzero(history == depth)
        return triples[chosen], np.ones(chosen.size) if frequencies is None else frequencies[chosen]

    if weighted:
        trigrams, counts3, _ = _count(*occurrences(2))
    else:  # a plain sort is several times quicker
        trigrams, whole_counts = np.unique(triples[history == 2], return_counts=True)
        counts3 = whole_counts.astype(np.float64)

    # A lower order counts the contexts it was seen in, and each time it had none.
    openers, opener_counts = occurrences(1)
    bigrams, counts2, suffix3 = _count(
        _last_two(np.concatenate([trigrams, openers])),
        np.concatenate([np.minimum(counts3, 1), opener_counts]),
    )
    suffix2 = _last_pair(bigrams)
    openers, opener_counts = occurrences(0)
    counts1: Array = np.bincount(
        np.concatenate([suffix2, _last_pair(openers)]),
        np.concatenate([np.minimum(counts2, 1), opener_counts]),
        4 * size,
    )

    counts1[3::4] += alone
    probabilities1 = _unigram_probabilities(counts1.reshape(size, 2, 2)).ravel()
    steps2, backoff1, probabilities2 = _interpolate(
        counts2, _last_pair(_context(bigrams)), 4 * size, probabilities1[suffix2], weighted
    )
    steps3, backoff2, _ = _interpolate(
        counts3,
        np.searchsorted(bigrams, _context(trigrams)),
        bigrams.size,
        probabilities2[suffix3[: trigrams.size]],
        weighted,
    )
    weights = zero_weights(size)
    weights.unigrams[:, HERE] = np.tile(
        quantise(np.log(probabilities1) + backoff1).reshape(size, 4), 2
    )
    steps3 = quantise(steps3)
    return weights._replace(
        bigram_entries=bigrams,
        bigram_weights=quantise(steps2 + backoff2),
        trigram_entries=trigrams[steps3 != 0],
        trigram_weights=steps3[steps3 != 0],
    )


def _count(entries: Array, weights: FloatArray) -> _Counts:
    distinct, inverse = np.unique(entries, return_inverse=True)
    return _Counts(distinct, np.bincount(inverse, weights).astype(np.float64), inverse)


def _last_two(trigrams: Array) -> Array:
    return trigrams & np.uint64(0xFFFFFFFF << LANE_BITS | 7)


def _last_pair(entries: Array) -> Array:
    """Four times the last symbol, plus its tag."""
    pairs: Array = ((entries >> LANE_BITS & 0xFFFF) << 2 | entries & 3).astype(np.intp)
    return pairs


def _context(entries: Array) -> Array:
    """The n-grams without their last symbol and tag."""
    contexts: Array = entries >> (16 + LANE_BITS) << LANE_BITS | (entries & 15) >> 1
    return contexts


def _discounts(counts: FloatArray, weighted: bool) -> FloatArray:
    """What each count gives up: Chen and Goodman's three discounts, where the data fix them."""
    levels = np.clip(counts, 1, 5).astype(np.intp)
    tallies = np.bincount(levels, minlength=6)[1:5]
    discounts = _DEFAULT_DISCOUNTS
    if not weighted and tallies.min() >= 10:
        ratio = tallies[0] / (tallies[0] + 2 * tallies[1])
        sizes = np.arange(1, 4)
        discounts = np.clip(sizes - (sizes + 1) * ratio * tallies[1:] / tallies[:3], 0.1, sizes)
    spared: FloatArray = np.minimum(counts, discounts[np.minimum(levels, 3) - 1])
    return spared


def _unigram_probabilities(counts: FloatArray) -> FloatArray:
    """Axis 1 is whether a word starts here. The past settles that, so each half sums to one."""
    padded = counts + 0.1
    probabilities: FloatArray = padded / padded.sum(axis=(0, 2), keepdims=True)
    return probabilities


def _interpolate(
    counts: FloatArray, contexts: Array, context_count: int, lower: FloatArray, weighted: bool
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Each n-gram's log step, each context's log back-off weight, and the probabilities."""
    discounts = _discounts(counts, weighted)
    totals = np.bincount(contexts, counts, context_count)
    spared = np.bincount(contexts, discounts, context_count)
    backoff = np.divide(spared, totals, out=np.ones(context_count), where=totals > 0)
    backed_off = backoff[contexts] * lower
    probabilities = (counts - discounts) / totals[contexts] + backed_off
    return np.log(probabilities / backed_off), np.log(backoff), probabilities
