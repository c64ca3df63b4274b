"""Measures and checks of a table of emission probabilities."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cmarkov._typing import FloatArray, IntArray
from cmarkov.diagnostics.advice import Advice, Names, counted, percent
from cmarkov.diagnostics.evidence import Evidence

_MASS = 0.99
_TOP_SYMBOLS = 3
# The share of the data that may be unknown, and the model's mass on what it barely knows.
_POORLY_COVERED, _BARELY_KNOWN = 0.05, 0.005


class Concentration(NamedTuple):
    """Per state: the share of symbols outside 99% of the mass, 2^entropy, and the likeliest."""

    sparsity: FloatArray
    perplexity: FloatArray
    likeliest: IntArray


def concentration(table: FloatArray) -> Concentration:
    n_states, n_symbols = table.shape
    step = max(1, 2**16 // n_symbols)
    blocks = [_concentration(table[start : start + step]) for start in range(0, n_states, step)]
    return Concentration(*map(np.concatenate, zip(*blocks, strict=True)))


def _concentration(table: FloatArray) -> Concentration:
    tails = np.sort(table, axis=1).cumsum(axis=1)
    sparsity = (tails <= (1 - _MASS + 1e-12) * tails[:, -1:]).mean(axis=1)
    entropy = -np.einsum("ij,ij->i", table, np.log(np.maximum(table, 1e-300)))
    remaining, likeliest = table.copy(), []
    for _ in range(min(_TOP_SYMBOLS, table.shape[1])):
        likeliest.append(remaining.argmax(axis=1))
        remaining[np.arange(len(table)), likeliest[-1]] = -1
    return Concentration(sparsity, np.exp(entropy), np.transpose(likeliest))


def check_coverage(
    evidence: Evidence, table: FloatArray, symbols: Names, unknown: int | None
) -> Iterator[Advice]:
    """Data that the alphabet does not cover, and an alphabet that the data do not."""
    assert evidence.statistics is not None
    counts = evidence.statistics.first.sum(axis=0)
    total = counts.sum() + len(evidence.unemitted)
    if len(evidence.unemitted):
        values, times = np.unique(evidence.unemitted, return_counts=True)
        yield Advice(
            f"Poor vocabulary coverage: no state can emit {symbols(values[np.argsort(-times)])}, "
            f"found at {counted(times.sum(), 'step')} ({percent(times.sum() / total)}). A sequence "
            "with such a step cannot be scored; this report treats them as missing. Refit with "
            "n_features large enough for every symbol and emissionprob_prior=1.5, or map rare "
            "symbols to one unknown symbol.",
            "poor_coverage",
        )
    if total < 20:
        return
    if unknown is not None and counts[unknown] > max(_POORLY_COVERED * total, 5):
        yield Advice(
            f"Poor vocabulary coverage: {percent(counts[unknown] / total)} of the symbols in the "
            "data are outside the vocabulary, and all count as one unknown symbol. Raise the "
            "vocabulary's size cap, build it from data like these, or normalise spelling and case.",
            "poor_coverage",
        )
    expected = evidence.statistics.first.sum(axis=1) @ table
    rarest = np.argsort(expected)
    rarest = rarest[(expected[rarest].cumsum() <= _BARELY_KNOWN * total) & (rarest != unknown)]
    if counts[rarest].sum() > max(_POORLY_COVERED * total, 10):
        seen = rarest[counts[rarest] > 0.5]
        yield Advice(
            f"Poor vocabulary coverage: {percent(counts[rarest].sum() / total)} of the data are "
            f"{symbols(seen[np.argsort(-counts[seen])])}, to which the model gives "
            f"{percent(expected[seen].sum() / total)}. It was trained on too little data or on "
            "another kind: add data like these, or map rare symbols to one unknown symbol.",
            "poor_coverage",
        )
    unused = (counts < 0.5) & (table.max(axis=0) < 0.1 / len(counts))
    # When hardly any symbol was seen just once, more data would bring few new ones.
    saturated = np.count_nonzero(np.abs(counts - 1) < 0.5) < 0.001 * total
    if unused.mean() > 0.75 and saturated and total >= 200:
        yield Advice(
            f"Poor vocabulary coverage: {unused.sum():,} of the {len(counts):,} symbols never "
            "occur, yet each costs a parameter in every state and takes a share of any smoothing. "
            "Number the symbols from 0 without gaps, or lower n_features.",
            "poor_coverage",
        )
