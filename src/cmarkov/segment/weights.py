"""Makes the arrays of a model that is being trained."""

import zlib

import numpy as np

from cmarkov._native.segment import MAX_WEIGHT, NAT
from cmarkov._typing import Array
from cmarkov.segment.model import Weights, weight_layout


def zero_weights(symbols: int) -> Weights:
    """Weights that prefer no path."""
    layout = weight_layout(symbols).items()
    return Weights(**{name: np.zeros(shape or 0, code) for name, (code, shape) in layout})


def quantise(nats: Array) -> Array:
    """Logarithms as the 16-bit weights that the decoder adds."""
    weights: Array = np.rint(np.clip(nats * NAT, -MAX_WEIGHT, MAX_WEIGHT)).astype(np.int16)
    return weights


def pack_lexicon(words: set[str]) -> Array:
    """The words, compressed until evaluation or merging asks for them."""
    text = "\n".join(sorted(words - {"", "\n"})).encode("utf-8", "surrogatepass")
    return np.frombuffer(zlib.compress(text, 1), np.uint8)
