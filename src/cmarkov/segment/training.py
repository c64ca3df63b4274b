"""Builds a model from segmented sentences or from word frequencies."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Real

import numpy as np

from cmarkov._native.segment import CLASS_CODES
from cmarkov.segment import first_order, kneser_ney
from cmarkov.segment.characters import BOUNDARY, UNKNOWN
from cmarkov.segment.labelling import earlier, flatten, label
from cmarkov.segment.model import MAX_VOCABULARY, Model
from cmarkov.segment.reweighting import learn_corrections
from cmarkov.segment.weights import pack_lexicon

DEFAULT_EPOCHS = 12
DEFAULT_SMOOTHING = 0.5
MAX_EPOCHS = 1000
MAX_FREQUENCY = 1e15
# Word lists leave out spaces, numbers and Latin words. Each gets this share of running text.
_UNLISTED_SHARE = 0.002


def from_sentences(
    sentences: Iterable[Sequence[str]],
    order: int,
    epochs: int | None,
    smoothing: float | None,
    max_vocabulary: int,
    on_epoch: Callable[[], object],
) -> Model:
    """See `Segmenter.train`."""
    order = _in_range("order", order, 1, 3)
    max_vocabulary = _in_range("max_vocabulary", max_vocabulary, 1, MAX_VOCABULARY)
    if order == 1 and epochs:
        raise ValueError("order=1 is estimated from counts alone and takes no epochs")
    epochs = _in_range("epochs", DEFAULT_EPOCHS if epochs is None else epochs, 0, MAX_EPOCHS)
    if smoothing is not None and not 0 <= smoothing <= MAX_FREQUENCY:
        raise ValueError(f"smoothing must be from 0 to {MAX_FREQUENCY:g}, not {smoothing}")
    if order > 1 and smoothing:
        raise ValueError(f"smoothing is for order=1; order={order} uses Kneser-Ney discounts")
    words = flatten(sentences)
    data = label(words, max_vocabulary)
    lexicon = pack_lexicon(set(words))
    del words
    if order == 1:
        parameters = first_order.estimate(
            data, DEFAULT_SMOOTHING if smoothing is None else smoothing
        )
        weights = first_order.lattice_weights(parameters)
        return Model(order, data.vocabulary, weights, lexicon, first_order=parameters)
    history = np.where(earlier(data.symbols, 1) == BOUNDARY, np.int8(1), np.int8(order - 1))
    weights = kneser_ney.estimate(data, history)
    if not epochs:
        return Model(order, data.vocabulary, weights, lexicon)
    corrections = learn_corrections(data, weights.bigram_entries, epochs, on_epoch)
    return Model(order, data.vocabulary, weights, lexicon, corrections)


def from_frequencies(
    frequencies: Mapping[str, float] | Iterable[tuple[str, float]], order: int
) -> Model:
    """See `Segmenter.from_word_frequencies`."""
    order = _in_range("order", order, 2, 3)
    words, counts = [], []
    for pair in frequencies.items() if hasattr(frequencies, "items") else frequencies:
        if isinstance(pair, str) or len(pair) != 2 or not isinstance(pair[0], str):
            raise ValueError(
                f"expected a word and its count, not {pair!r:.40}; "
                "cmarkov.segment.read_dictionary reads a file of them"
            )
        word, count = pair
        if not (isinstance(count, Real) and count >= 0 and count <= MAX_FREQUENCY):  # type: ignore[operator]
            limits = f"from 0 to {MAX_FREQUENCY:g}"
            raise ValueError(f"the frequency of {word!r:.40} must be {limits}, not {count!r:.40}")
        if count:
            words.append(word)
            counts.append(float(count))
    data = label(flatten([word] for word in words), MAX_VOCABULARY)
    word_ends = np.cumsum([len(word) + 1 for word in words])
    weights = np.array(counts, np.float64)[np.searchsorted(word_ends, data.starts, "right")]
    # Nothing is known of what precedes a word, so history stops at its first unit.
    history = np.where(data.edges & 2, 0, np.where(data.edges & 4, 1, order - 1))
    history[data.symbols == BOUNDARY] = -1
    alone = np.where(data.vocabulary < CLASS_CODES, _UNLISTED_SHARE * sum(counts), 0)
    alone[UNKNOWN] = 0
    probabilities = kneser_ney.estimate(data, history, weights, alone)
    return Model(order, data.vocabulary, probabilities, pack_lexicon(set(words)))


def _in_range(name: str, value: int, low: int, high: int) -> int:
    if not low <= operator.index(value) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {value}")
    return int(value)
