"""Corrections to the generative weights, learnt by a perceptron on the same lattice."""

from collections.abc import Callable

import numpy as np

from cmarkov._native.segment import GROUPS, LANE_BITS, learn
from cmarkov._typing import Array
from cmarkov.segment.characters import BOUNDARY, Kind
from cmarkov.segment.labelling import Labelled, earlier
from cmarkov.segment.model import STATES, Weights
from cmarkov.segment.weights import quantise, zero_weights

# On the last quarter of the PKU training file, held out, halving or doubling MARGIN or RATE moves
# F1 by less than 0.001. Both are in nats.
MARGIN = 2.0
RATE = 0.03
STRENGTH = 0.9  # the perceptron's say beside the generative model's
FEATURE_RATES = np.array([1, 1, 1, 1, 1, 4], np.float32)  # bigrams are met less often
RARE = 30  # a character seen less often says little about its place in words
_BATCH = 2048
_HAN_NUMERALS = "零一二三四五六七八九十百千万亿两"
_TIME_UNITS = "年月日时分秒"


def learn_corrections(
    data: Labelled, bigram_entries: Array, epochs: int, on_epoch: Callable[[], object]
) -> Weights:
    """Weights for each symbol, its neighbours, its group and its bigram."""
    size = data.vocabulary.size
    groups = _group_symbols(data)
    bigram_keys = bigram_entries >> LANE_BITS
    bigram_keys = bigram_keys[np.append(True, bigram_keys[1:] != bigram_keys[:-1])]
    sizes = [1, 3 * size, GROUPS * GROUPS, 4, bigram_keys.size]
    offsets = np.cumsum(sizes)
    features = _features(data, groups, bigram_keys, offsets)
    averages = _train(data, features, int(offsets[-1]), epochs, on_epoch)
    _, unigrams, pairs, repeats, bigrams = np.split(quantise(STRENGTH * averages), offsets[:-1])
    rows, lanes = np.nonzero(bigrams)
    return zero_weights(size)._replace(
        unigrams=unigrams.reshape(size, 3, STATES).copy(),
        groups=groups,
        group_pairs=pairs.reshape(GROUPS, GROUPS, STATES).copy(),
        repeats=repeats.copy(),
        bigram_entries=bigram_keys[rows] << LANE_BITS | lanes.astype(np.uint64),
        bigram_weights=bigrams[rows, lanes],
    )


def _group_symbols(data: Labelled) -> Array:
    """Groups by kind, and Han characters by how often they start and end a word."""
    size = data.vocabulary.size
    totals = np.bincount(data.symbols, minlength=size) + 1.0
    starts, ends = (
        ((np.bincount(data.symbols, data.edges >> bit & 1, size) + 0.5) / totals * 4).astype(int)
        for bit in (1, 0)
    )
    groups: Array = np.where(
        data.symbol_kinds == Kind.HAN, 4 * starts + ends, 16 + data.symbol_kinds
    )
    groups[(data.symbol_kinds == Kind.HAN) & (totals <= RARE)] = 24
    for group, members in enumerate((_HAN_NUMERALS, _TIME_UNITS), 25):
        groups[np.isin(data.vocabulary, list(map(ord, members)))] = group
    return groups.astype(np.uint8)


def _features(data: Labelled, groups: Array, bigram_keys: Array, offsets: Array) -> Array:
    """For each unit, the rows that weigh_block in csrc/segment/lattice.c adds up."""
    here = data.symbols.astype(np.int32)
    previous = earlier(here, 1)
    following = np.roll(here, -1) * (here != BOUNDARY)
    echoes = (here == earlier(here, 2)) & (previous != BOUNDARY)
    keys = previous.astype(np.uint64) << 16 | here.astype(np.uint64)
    order = np.argsort(keys)  # sorted keys are found far quicker
    bigrams = np.empty_like(here)
    bigrams[order] = np.searchsorted(bigram_keys, keys[order])
    columns = [
        offsets[0] + 3 * here,
        offsets[0] + 3 * previous + 1,
        offsets[0] + 3 * following + 2,
        offsets[1] + groups[previous].astype(np.int32) * GROUPS + groups[here],
        offsets[2] + (here == previous) + 2 * echoes,
        offsets[3] + bigrams,
    ]
    return np.stack(columns, axis=1, dtype=np.int32, casting="unsafe")


def _sharing() -> Array:
    """States share an update as far as they agree: on the middle bit, each tag, and all bits."""
    differences = np.arange(STATES)[:, None] ^ np.arange(STATES)
    shares = {0b010: 2, 0b011: 1, 0b110: 1, 0b111: 1}
    agreement = sum(share * (differences & bits == 0) for bits, share in shares.items())
    return np.asarray(RATE * agreement, np.float32)


def _train(
    data: Labelled, features: Array, rows: int, epochs: int, on_epoch: Callable[[], object]
) -> Array:
    ends = np.flatnonzero(data.symbols == BOUNDARY).astype(np.int64) + 1
    firsts = np.concatenate([[0], ends[:-1]])
    weights, averages = np.zeros((2, rows, STATES), np.float32)
    examples = features, FEATURE_RATES, data.edges & 7, data.forced, _sharing(), MARGIN
    # RandomState's stream is frozen, so a corpus gives the same model with every NumPy.
    random = np.random.RandomState(0)
    tick = 1 / (epochs * ends.size)
    for epoch in range(epochs):
        order = random.permutation(ends.size)
        for start in range(0, ends.size, _BATCH):
            batch = order[start : start + _BATCH]
            remaining = 1 - (epoch * ends.size + start) * tick
            learn(*examples, firsts[batch], ends[batch], remaining, tick, weights, averages)
        on_epoch()
    mean: Array = averages
    return mean
