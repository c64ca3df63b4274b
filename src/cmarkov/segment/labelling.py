"""Turns segmented sentences into the symbols and states that the estimators count."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from cmarkov._native.segment import KIND_SHIFT, name_units, scan
from cmarkov._native.segment_arrays import symbol_table
from cmarkov._typing import Array
from cmarkov.segment.characters import BOUNDARY, CODE_MASK, UNKNOWN, characters
from cmarkov.segment.corpus import words_of


class Labelled(NamedTuple):
    """All sentences in a row, each closed by the boundary symbol."""

    vocabulary: Array
    symbol_kinds: Array
    symbols: Array
    edges: Array  # the four boundary bits around each unit, as in csrc/segment/lattice.h
    forced: Array
    starts: Array  # each unit's offset in the joined words


def flatten(sentences: Iterable[Sequence[str]]) -> list[str]:
    """All the words, with a line end after each sentence."""
    words: list[str] = []
    for index, sentence in enumerate(sentences):
        words += words_of(sentence, index)
        words.append("\n")
    return words


def label(words: list[str], max_vocabulary: int) -> Labelled:
    """Label the output of `flatten`, keeping the most frequent symbols."""
    text = "".join(words)
    units, starts = scan(characters().table, text)
    units = units[:-1]  # the last line end is a boundary already
    codes = units & CODE_MASK
    if not codes.any():
        raise ValueError("there are no words to train on")
    vocabulary = _rank(codes, max_vocabulary)
    symbols, forced = name_units(symbol_table(vocabulary), units)
    symbol_kinds = np.zeros(vocabulary.size, np.uint8)
    symbol_kinds[symbols] = units >> KIND_SHIFT

    word_ends = np.zeros(len(text) + 1, np.uint8)
    word_ends[np.cumsum(np.fromiter(map(len, words), np.intp, len(words)))] = 1
    bits = np.concatenate([np.ones(3, np.uint8), word_ends[starts[1:]] | forced])
    edges = 8 * bits[:-3] + 4 * bits[1:-2] + 2 * bits[2:-1] + bits[3:]
    return Labelled(vocabulary, symbol_kinds, symbols, edges, forced, starts[:-1])


def earlier(symbols: Array, steps: int) -> Array:
    """For each unit, the symbol that many units before it."""
    return np.concatenate([np.full(steps, BOUNDARY, symbols.dtype), symbols])[: symbols.size]


def _rank(codes: Array, max_vocabulary: int) -> Array:
    counts = np.bincount(codes, minlength=2)
    counts[[BOUNDARY, UNKNOWN]] = 0
    seen = np.flatnonzero(counts)
    ranked = seen[np.argsort(-counts[seen], kind="stable")][:max_vocabulary]
    return np.concatenate([[BOUNDARY, UNKNOWN], ranked]).astype(np.uint32)
