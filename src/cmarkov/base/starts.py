"""Improves a default start by looking at the order of the rows, which k-means ignores.

Each idea gives every row of a sample a state. The emissions are fitted to those labels, and the
idea under which the data are likeliest wins.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.em import Iteration, Rows
from cmarkov._native.small import all_finite_above
from cmarkov._native.symbols import count_pairs
from cmarkov._typing import Array, FloatArray, IntArray, Random
from cmarkov.base import smoothing, transitions
from cmarkov.base.estimator import borrowed_random
from cmarkov.emissions import (
    Emissions,
    GammaPrior,
    GaussianMixture,
    dirichlet,
)
from cmarkov.emissions.clustering import kmeans, rows_at, scattered, stretches
from cmarkov.emissions.symbols import symbol_start
from cmarkov.inference import densities, engine
from cmarkov.inference.problem import EXPECT, Task

if TYPE_CHECKING:
    from cmarkov.base.em import BaseHMM

# Regrouping takes a few iterations on a sample, which must be long enough to show persistence.
_MOST_STATES, _LEAST_ROWS_PER_STATE, _STRETCH, _ITERATIONS = 64, 30, 512, 12
# Clusters need no regrouping if successive rows share one this much more often than by chance.
_PERSISTENT = 0.65


def improve(model: "BaseHMM", X: Array, lengths: IntArray | None, fresh: str) -> None:
    """Replace the parameters with these letters, if the order of the rows suggests better ones.

    Without ``lengths``, X need only hold the `ordered_sample`.
    """
    transmat = model._fitted("transmat_")
    regroups = "t" in fresh and not is_sparse(transmat)
    if regroups and model._reader.family == densities.TABLE:  # whose start looks at the order
        return
    emissions = model._emissions()
    if emissions is None or emissions.n_states == 1:
        return
    letters = "".join(code for code in emissions.letters if code in fresh)
    if set("mel").isdisjoint(letters):
        return
    if _tells_states_apart(model._emission_prior()):
        return
    if regroups:
        _regroup(model, emissions, letters, rows_at(X, ordered_sample(model, len(X))))
    elif lengths is not None and transitions.is_left_to_right(transmat):
        _put_in_order(model, emissions, letters, X, lengths)


def ordered_sample(model: Any, n_rows: int) -> slice | IntArray:
    """Stretches of successive rows, from all over the data."""
    n_stretches = min(max(12, 2 * model.n_components * getattr(model, "n_mix", 1)), 64)
    return stretches(n_rows, _STRETCH, n_stretches)


def _tells_states_apart(prior: Any) -> bool:
    """Whether the prior says which state is which, as the start then already does."""
    targets = prior.counts if isinstance(prior, GammaPrior) else getattr(prior, "means", None)
    return targets is not None and bool((targets != targets[0]).any())


def _likeliest_states(emissions: Emissions, rows: Array) -> IntArray:
    step, density = max(1, 2**20 // emissions.n_states), emissions.density()
    if len(rows) <= step:
        return np.asarray(engine.log_densities(density, rows, n_jobs=1).argmax(1))
    blocks = (rows[first : first + step] for first in range(0, len(rows), step))
    return np.concatenate([engine.log_densities(density, b, n_jobs=1).argmax(1) for b in blocks])


def _put_in_order(
    model: "BaseHMM", emissions: Emissions, letters: str, X: Array, lengths: IntArray
) -> None:
    """For a left-to-right chain: the clusters in order of time, or equal parts of each sequence."""
    n_states, random = emissions.n_states, borrowed_random(model.random_state)
    index = scattered(len(X), max(4096, 30 * n_states))
    rows, ends = X[index], lengths.cumsum()
    positions = np.arange(len(X)) if isinstance(index, slice) else index
    owners = ends.searchsorted(positions, side="right")
    progress = 1 - (ends[owners] - positions - 0.5) / lengths[owners]
    clusters = _likeliest_states(emissions, rows)
    times = np.bincount(clusters, progress, n_states) + 0.5
    times /= np.bincount(clusters, None, n_states) + 1
    ideas = [times.argsort(kind="stable").argsort()[clusters]]
    if model._restart == 0 or model._restart % 2:
        pace = 2 ** random.uniform(-1, 1) if model._restart > 1 else 1
        equal_parts = np.minimum(progress**pace * n_states, n_states - 1).astype(np.int64)
        ideas = [equal_parts] if model._restart else [*ideas, equal_parts]
    starts = [
        model._bounded(emissions.from_labels(rows, labels, letters, random)) for labels in ideas
    ]
    if len(starts) > 1:
        startprob, transmat, endprob = model._training_chain()
        # The given probabilities are a guess too, and would favour hurrying to the last state.
        allowed = smoothing.support(transmat)
        chains = [engine.Model(startprob, allowed, each.density(), endprob) for each in starts]
        scores = [engine.score(chain, X, lengths, n_jobs=model.n_jobs).sum() for chain in chains]
        starts = [starts[np.argmax(scores)]]
    model._store(starts[0], letters)


def _regroup(model: "BaseHMM", emissions: Emissions, letters: str, rows: Array) -> None:
    """Cut the rows into more clusters than states, and group these as a model of symbols would.

    This finds states that overlap, differ only in spread, or consist of several clusters.
    """
    n_states, restart = emissions.n_states, model._restart
    if n_states > _MOST_STATES or len(rows) < _LEAST_ROWS_PER_STATE * n_states:
        return
    if restart and restart % 2 == 0:
        return
    n_mix = emissions.components[1] if isinstance(emissions, GaussianMixture) else 1
    if not restart and n_mix == 1 and _persistence(emissions, rows) > _PERSISTENT:
        return
    points = model._clustering_space(rows.astype(np.float64, copy=False))
    whole = slice(None) if all_finite_above(points, -np.inf) else np.isfinite(points).all(axis=1)
    points = points[whole]
    n_symbols = min(n_states * (n_mix + 2) + 2, len(points) // 10)
    if n_symbols <= n_states:
        return
    symbols, random = np.full((len(rows), 1), np.nan), borrowed_random(model.random_state)
    symbols[whole, 0] = kmeans(points, n_symbols, random, thorough=False, steps=5)[1]
    ideas = [_states_of_symbols(symbols, n_states, n_symbols, random, restart)]
    if not restart:
        ideas.append(_likeliest_states(emissions, rows))
    starts: list[Any] = []
    for labels in ideas:
        moves = count_pairs(labels, n_states) + 1
        start = model._bounded(emissions.from_labels(rows, labels, letters, random))
        starts.append((dirichlet.normalized(moves, moves), start))
    if not restart:
        uniform = np.full(n_states, 1 / n_states)
        chains = [engine.Model(uniform, moves, start.density()) for moves, start in starts]
        regrouped, plain = (engine.score(chain, rows, n_jobs=1).sum() for chain in chains)
        if not regrouped > plain + 1:
            return
    model.transmat_ = starts[0][0]
    model._store(starts[0][1], letters)


def _persistence(emissions: Emissions, rows: Array) -> float:
    """From 0 if successive rows are likeliest in the same state only by chance, to 1 if always."""
    labels = _likeliest_states(emissions, rows_at(rows, stretches(len(rows), 16, 16)))
    shares = np.bincount(labels) / len(labels)
    changed = labels[1:] != labels[:-1]
    changed[15::16] = False  # from one stretch to the next
    changes = np.count_nonzero(changed) / len(labels) * 16 / 15
    return float(1 - changes / max(1 - float(shares @ shares), 1e-9))


def _states_of_symbols(
    symbols: FloatArray, n_states: int, n_symbols: int, random: Random, restart: int
) -> IntArray:
    """The likeliest state of each row, after a short fit to these symbols."""
    table, duration = symbol_start(symbols, n_states, n_symbols, random, 3 if restart > 1 else 0)
    transmat = transitions.lasting(np.full((n_states, n_states), 1 / n_states), duration)
    uniform = np.full(n_states, 1 / n_states)
    chain = engine.Model(uniform, transmat, densities.table(table), None, True)
    moves, emitted = (Rows(rows, np.full(rows.shape, 0.01), False) for rows in (transmat, table))
    iterate = Iteration(Task(EXPECT, chain, symbols), 1, None, moves, emitted)
    for _ in range(_ITERATIONS - 1):
        iterate()
    return np.asarray(engine.smooth(chain, symbols, n_jobs=1).posteriors.argmax(axis=1))
