"""A trained segmentation model: plain arrays, their checks, and the tables that C reads.

The arrays of a loaded model are memoryviews, so that cutting needs no NumPy.
"""

import zlib
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from cmarkov._native.segment import GROUPS, LANE_BITS, Tables, Trie, mergeable_words
from cmarkov._native.segment_arrays import (
    is_increasing,
    summed_weights,
    symbol_table,
    weights_in_range,
)
from cmarkov.segment.characters import characters

if TYPE_CHECKING:
    from cmarkov._typing import Buffer, FloatArray
else:
    FloatArray = Any

STATES = 8
MAX_SYMBOLS = 1 << 16
MAX_VOCABULARY = MAX_SYMBOLS - 2  # all but the boundary and the unknown
MAX_LEXICON_BYTES = 1 << 28
HERE = 0  # which of a unigram's three rows weighs the symbol's own state


class Weights(NamedTuple):
    """Terms that add up to the weight of a path. See csrc/segment/lattice.h and table.h."""

    unigrams: Any
    groups: Any
    group_pairs: Any
    repeats: Any
    bigram_entries: Any
    bigram_weights: Any
    trigram_entries: Any
    trigram_weights: Any


class FirstOrder(NamedTuple):
    """The parameters of the 4-state HMM, with states in the order B, M, E, S."""

    startprob: FloatArray
    transmat: FloatArray
    emissionprob: FloatArray


def weight_layout(symbols: int) -> dict[str, tuple[str, tuple[int, ...] | None]]:
    """The type code and the shape of each array of `Weights`. None is a vector of any length."""
    return {
        "unigrams": ("h", (symbols, 3, STATES)),
        "groups": ("B", (symbols,)),
        "group_pairs": ("h", (GROUPS, GROUPS, STATES)),
        "repeats": ("h", (4, STATES)),
        "bigram_entries": ("Q", None),
        "bigram_weights": ("h", None),
        "trigram_entries": ("Q", None),
        "trigram_weights": ("h", None),
    }


class Model:
    """It never changes, so segmenters and threads can share one."""

    def __init__(
        self,
        order: int,
        vocabulary: "Buffer",
        probabilities: Weights,
        packed_lexicon: "Buffer",
        corrections: Weights | None = None,
        first_order: FirstOrder | None = None,
    ) -> None:
        self.order = order
        self.vocabulary = vocabulary  # the code of each symbol
        self.symbol_of = symbol_table(vocabulary)
        self.probabilities = probabilities  # log probabilities of the generative model
        self.packed_lexicon = packed_lexicon
        self.corrections = corrections  # added for decoding; their groups take over
        self.first_order = first_order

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
        def summed(name: str) -> Any:
            return reduce(summed_weights, [getattr(layer, name) for layer in layers])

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
        from numpy import asarray

        def named(arrays: Weights | FirstOrder | None) -> dict[str, Any] | None:
            return arrays and {name: asarray(array) for name, array in arrays._asdict().items()}

        return {
            "order": self.order,
            "vocabulary": asarray(self.vocabulary),
            "probabilities": named(self.probabilities),
            "lexicon": asarray(self.packed_lexicon),
            "corrections": named(self.corrections),
            "first_order": named(self.first_order),
        }

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> "Model":
        """Checks everything that C relies on."""
        order, corrections, first_order = state["order"], state["corrections"], state["first_order"]
        _require(type(order) is int and 1 <= order <= 3, "order")
        _require((first_order is not None) == (order == 1), "order")
        vocabulary = _array(state, "vocabulary", "I")
        size = len(vocabulary)
        _require(2 <= size <= MAX_SYMBOLS, "vocabulary")
        return cls(
            order,
            vocabulary,
            _checked_weights(state["probabilities"], size),
            _array(state, "lexicon", "B"),
            None if corrections is None else _checked_weights(corrections, size),
            None if first_order is None else checked_first_order(first_order, size),
        )


def checked_first_order(state: dict[str, Any], symbols: int) -> FirstOrder:
    """Parameters that are distributions over the four tags and these symbols."""
    import numpy as np

    shapes = {"startprob": (4,), "transmat": (4, 4), "emissionprob": (4, symbols)}
    arrays = [_array(state, name, "d", shape) for name, shape in shapes.items()]
    for name, array in zip(shapes, arrays, strict=True):
        _require(((array >= 0) & (array <= 1)).all() and np.allclose(array.sum(-1), 1), name)
    return FirstOrder(*arrays)


def _require(condition: object, name: str) -> None:
    if not condition:
        raise ValueError(f"the segmenter has invalid {name.replace('_', ' ')}")


def _array(state: Any, name: str, code: str, shape: tuple[int, ...] | None = None) -> Any:
    """Without a shape, any vector."""
    array = state[name]
    if type(array) is memoryview:  # from a model file, so aligned and contiguous
        _require(array.format == code, name)
    else:
        import numpy as np

        _require(type(array) is np.ndarray and array.dtype == code, name)
        array = np.require(array, requirements=["C", "A"])
    _require(array.ndim == 1 if shape is None else array.shape == shape, name)
    _require(code != "h" or weights_in_range(array), name)
    return array


def _checked_weights(state: Any, symbols: int) -> Weights:
    arrays = {name: _array(state, name, *like) for name, like in weight_layout(symbols).items()}
    _require(max(arrays["groups"].tobytes()) < GROUPS, "groups")
    for name, length in ("bigram", 2), ("trigram", 3):
        entries = arrays[f"{name}_entries"]
        _require(len(entries) == len(arrays[f"{name}_weights"]), f"{name} weights")
        _require(is_increasing(entries), f"{name} entries")
        _require(not len(entries) or entries[-1] < 1 << 16 * length + LANE_BITS, f"{name} entries")
    return Weights(**arrays)
