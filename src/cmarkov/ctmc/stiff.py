"""Entries of P(t) for many waits that each span very many jumps.

A wait is a short rest plus some of h, 2h, 4h, …, whose matrices all the waits share. Each pair then
takes only products of a vector and a matrix.
"""

import math

import numpy as np

from cmarkov._native import ctmc as native
from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.intervals import LEAST_PROBABILITY, TRUNCATION, Intervals
from cmarkov.ctmc.transitions import Transitions

_JUMPS_IN_REST = 4  # at most


def waits_panel(
    transitions: Transitions,
    is_exact: BoolArray,
    n_patterns: int,
    patterns: IntArray,
    waits: FloatArray,
) -> native.Panel:
    """A panel for `carry`, which reads nothing of a pair but its pattern and its wait."""
    size = len(waits)
    unused = np.zeros(size, np.int64)
    return native.Panel(
        *transitions.compressed(),
        is_exact.view(np.uint8),
        n_patterns,
        patterns,
        unused,
        np.arange(size + 1),
        unused,
        waits,
        np.ones(size),
    )


def _product(left: FloatArray, right: FloatArray) -> FloatArray:
    """Scaled so that BLAS meets no subnormal product, which would make it ten times slower."""
    shifts = [500 - math.frexp(part.max(initial=0))[1] for part in (left, right)]
    left, right = np.ldexp(left, shifts[0]), np.ldexp(right, shifts[1])
    left[left < 2.0**-510] = right[right < 2.0**-510] = 0
    product: FloatArray = np.ldexp(left @ right, -sum(shifts))
    return product


def stiff_entries(
    transitions: Transitions,
    is_exact: BoolArray,
    rates: FloatArray,
    before: IntArray,
    after: IntArray,
    waits: FloatArray,
    counts: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Each pair's likelihood under one row of rates, and the gradient of the log-likelihood."""
    n, sources, targets = transitions
    generators, rows = transitions.generators(rates), np.arange(len(waits))
    shortest = math.frexp(_JUMPS_IN_REST / generators[0].sum(axis=1).max())[1] - 1
    pieces = np.ldexp(1.0, np.arange(shortest, max(math.frexp(waits.max())[1], shortest + 1)))
    shared = Intervals(transitions, np.zeros(len(pieces), np.int64), pieces)
    matrices = shared.matrices(generators)

    backward = np.where(is_exact[:, None], generators[0].T, np.eye(n))[after]
    rests, taken = waits.copy(), []
    for piece, matrix in zip(pieces[::-1], matrices[::-1], strict=True):
        own = np.flatnonzero(rests >= piece)
        rests[own] -= piece
        taken.append((own, ends := backward[own]))
        backward[own] = _product(ends, matrix.T)

    # Staying put through the rest bounds an entry from below.
    least = math.exp(-_JUMPS_IN_REST) * backward[rows, before]
    tolerances = TRUNCATION * least / np.maximum(backward.max(axis=1), LEAST_PROBABILITY)
    panel = waits_panel(transitions, is_exact, 1, np.zeros_like(rows), rests)
    starts, forward = np.eye(n)[before], np.empty(backward.shape)
    panel.carry(rates, _JUMPS_IN_REST + 1, starts, tolerances, forward, None)
    forward[:, is_exact] = 0
    entries = np.einsum("ij,ij->i", forward, backward)

    weights = (counts / np.maximum(entries, LEAST_PROBABILITY))[:, None]
    by_rate, by_matrix = np.zeros(rates.shape), np.empty_like(matrices)
    panel.carry(rates, _JUMPS_IN_REST + 1, starts, tolerances, backward * weights, by_rate)
    forward *= weights
    for (own, ends), matrix, by_entry in zip(taken[::-1], matrices, by_matrix, strict=True):
        reached = forward[own]
        by_entry[...] = _product(reached.T, ends)
        forward[own] = _product(reached, matrix)
    gradient, timed = shared.gradients(generators, by_matrix)[0], is_exact[after]
    np.add.at(gradient.T, after[timed], forward[timed])
    return entries, by_rate + gradient[sources, targets]
