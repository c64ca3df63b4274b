"""A trained segmentation model: plain arrays, their checks, and the tables that C reads."""

import zlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cmarkov._native.segment import (
    CODES,
    GROUPS,
    LANE_BITS,
    MAX_WEIGHT,
    NAT,
    Tables,
    Trie,
    mergeable_words,
)
from cmarkov._typing import Array, FloatArray
from cmarkov.segment.characters import BOUNDARY, UNKNOWN, characters

STATES = 8
MAX_SYMBOLS = 1 << 16
MAX_LEXICON_BYTES = 1 << 28
HERE, AFTER, BEFORE = range(3)


class Weights(NamedTuple):
    """Terms that add up to the weight of a path. See csrc/segment/lattice.h and table.h."""

    unigrams: Array
    groups: Array
    group_pairs: Array
    repeats: Array
    bigram_entries: Array
    bigram_weights: Array
    trigram_entries: Array
    trigram_weights: Array


class FirstOrder(NamedTuple):
    """The parameters of the 4-state HMM, with states in the order B, M, E, S."""

    startprob: FloatArray
    transmat: FloatArray
    emissionprob: FloatArray


def zero_weights(symbols: int) -> Weights:
    """Weights that prefer no path."""
    no_entries, no_weights = np.zeros(0, np.uint64), np.zeros(0, np.int16)
    return Weights(
        np.zeros((symbols, 3, STATES), np.int16),
        np.zeros(symbols, np.uint8),
        np.zeros((GROUPS, GROUPS, STATES), np.int16),
        np.zeros((4, STATES), np.int16),
        *(no_entries, no_weights) * 2,
    )


def quantise(nats: Array) -> Array:
    """Logarithms as the 16-bit weights that the decoder adds."""
    weights: Array = np.rint(np.clip(nats * NAT, -MAX_WEIGHT, MAX_WEIGHT)).astype(np.int16)
    return weights


def symbol_table(vocabulary: Array) -> Array:
    """The symbol of every code."""
    symbol_of = np.full(CODES, UNKNOWN, np.uint16)
    symbol_of[vocabulary] = np.arange(vocabulary.size)
    return symbol_of


def pack_lexicon(words: set[str]) -> Array:
    """The words, compressed until evaluation or merging asks for them."""
    text = "\n".join(sorted(words - {"", "\n"})).encode("utf-8", "surrogatepass")
    return np.frombuffer(zlib.compress(text, 1), np.uint8)


@dataclass(frozen=True, eq=False)
class Model:
    """It never changes, so segmenters and threads can share one."""

    order: int
    vocabulary: Array  # the code of each symbol
    probabilities: Weights  # log probabilities of the generative model
    packed_lexicon: Array
    corrections: Weights | None = None  # added for decoding; their groups take over
    first_order: FirstOrder | None = None

    @cached_property
    def symbol_of(self) -> Array:
        return symbol_table(self.vocabulary)

    @cached_property
    def scoring_tables(self) -> Tables:
        return self._tables(self.probabilities)

    @cached_property
    def decoding_tables(self) -> Tables:
        if self.corrections is None:
            return self.scoring_tables
        return self._tables(self.probabilities, self.corrections)

    @cached_property
    def lexicon(self) -> frozenset[str]:
        """The words seen in training."""
        return frozenset(self._lexicon_lines().split("\n"))

    @cached_property
    def mergeable(self) -> Trie:
        return mergeable_words(characters().table, self._lexicon_lines())

    def _lexicon_lines(self) -> str:
        stream = zlib.decompressobj()
        try:
            text = stream.decompress(self.packed_lexicon.tobytes(), MAX_LEXICON_BYTES)
        except zlib.error as error:
            raise ValueError("the segmenter's word list is corrupt") from error
        if not stream.eof:
            raise ValueError("the segmenter's word list is corrupt or oversized")
        return text.decode("utf-8", "surrogatepass")

    def _tables(self, *layers: Weights) -> Tables:
        def summed(name: str) -> Array:
            total = sum(getattr(layer, name) for layer in layers)
            return np.ascontiguousarray(np.clip(total, -MAX_WEIGHT, MAX_WEIGHT), np.int16)

        return Tables(
            characters().table,
            self.symbol_of,
            summed("unigrams"),
            layers[-1].groups,
            summed("group_pairs"),
            summed("repeats"),
            [(layer.bigram_entries, layer.bigram_weights) for layer in layers],
            (layers[0].trigram_entries, layers[0].trigram_weights),
        )

    def to_state(self) -> dict[str, Any]:
        return {
            "order": self.order,
            "vocabulary": self.vocabulary,
            "probabilities": self.probabilities._asdict(),
            "lexicon": self.packed_lexicon,
            "corrections": self.corrections and self.corrections._asdict(),
            "first_order": self.first_order and self.first_order._asdict(),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Model":
        """Checks everything that C relies on."""
        order, corrections, first_order = state["order"], state["corrections"], state["first_order"]
        _require(type(order) is int and 1 <= order <= 3, "order")
        _require((first_order is not None) == (order == 1), "order")
        vocabulary = _array(state, "vocabulary", np.uint32)
        size = vocabulary.size
        _require(2 <= size <= MAX_SYMBOLS and vocabulary.max() < CODES, "vocabulary")
        _require(vocabulary[:2].tolist() == [BOUNDARY, UNKNOWN], "vocabulary")
        _require(np.diff(np.sort(vocabulary)).all(), "vocabulary")
        return cls(
            order,
            vocabulary,
            _checked_weights(state["probabilities"], size),
            _array(state, "lexicon", np.uint8),
            None if corrections is None else _checked_weights(corrections, size),
            None if first_order is None else checked_first_order(first_order, size),
        )


def checked_first_order(state: dict[str, Any], symbols: int) -> FirstOrder:
    """Parameters that are distributions over the four tags and these symbols."""
    shapes = {"startprob": (4,), "transmat": (4, 4), "emissionprob": (4, symbols)}
    arrays = [_array(state, name, np.float64, shape) for name, shape in shapes.items()]
    for name, array in zip(shapes, arrays, strict=True):
        _require(((array >= 0) & (array <= 1)).all() and np.allclose(array.sum(-1), 1), name)
    return FirstOrder(*arrays)


def _require(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"the segmenter has invalid {name.replace('_', ' ')}")


def _array(state: Any, name: str, dtype: Any, shape: tuple[int, ...] | None = None) -> Array:
    """Without a shape, any vector."""
    array = state[name]
    _require(type(array) is np.ndarray and array.dtype == dtype, name)
    _require(array.ndim == 1 if shape is None else array.shape == shape, name)
    if dtype == np.int16:
        _require(-MAX_WEIGHT <= array.min(initial=0) <= array.max(initial=0) <= MAX_WEIGHT, name)
    checked: Array = np.require(array, requirements=["C", "A"])
    return checked


def _checked_weights(state: Any, symbols: int) -> Weights:
    arrays = {
        name: _array(state, name, like.dtype, like.shape if like.size else None)
        for name, like in zero_weights(symbols)._asdict().items()
    }
    _require(arrays["groups"].max() < GROUPS, "groups")
    for name, length in ("bigram", 2), ("trigram", 3):
        entries = arrays[f"{name}_entries"]
        _require(entries.size == arrays[f"{name}_weights"].size, f"{name} weights")
        _require((entries[1:] > entries[:-1]).all(), f"{name} entries")
        _require((entries[-1:] < 1 << (16 * length + LANE_BITS)).all(), f"{name} entries")
    return Weights(**arrays)
