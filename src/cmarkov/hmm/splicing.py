"""Many log-likelihoods of long sequences from few simulations, however slowly the model mixes.

Two simulations that are in the same hidden state at the same row can swap what follows, and each is
still a draw from the model. Its log-likelihood is then nearly the sum of its blocks' own.
"""

import math

import numpy as np

from cmarkov._typing import FloatArray, IntArray

_N_SPLICES = 20_000


def spliced(blocks: FloatArray, junctions: IntArray, seed: int) -> FloatArray | None:
    """Sorted log-likelihoods of spliced sequences. None if they contradict the simulations.

    Args:
        blocks: (simulations, blocks) log-likelihoods given the past.
        junctions: the hidden state at the last row of each block but the last.
        seed: for the choice of the blocks.
    """
    random, count = np.random.default_rng(seed), len(blocks)
    source = np.arange(_N_SPLICES) % count
    totals = blocks[source, 0]
    for states, following in zip(junctions.T, blocks.T[1:], strict=True):
        by_state, sizes = states.argsort(kind="stable"), np.bincount(states)
        reached = states[source]
        choice = (random.random(_N_SPLICES) * sizes[reached]).astype(np.intp)
        source = by_state[(sizes.cumsum() - sizes)[reached] + choice]
        totals += following[source]
    # Blocks may depend on each other through more than the state, as when its past is in doubt.
    squares = (totals - totals.mean()) ** 2
    if not abs(blocks.sum(axis=1).var() - squares.mean()) < 3.3 * squares.std() / math.sqrt(count):
        return None
    return np.sort(totals)
