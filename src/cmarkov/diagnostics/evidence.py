"""The one E-step that the checks share."""

from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_lengths
from cmarkov._loaded import is_sparse
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray
from cmarkov.emissions.categorical import check_counts
from cmarkov.inference import densities, engine


class Rows(NamedTuple):
    """The positive entries of a dense or sparse transition matrix, row by row."""

    sources: IntArray
    targets: IntArray
    values: FloatArray
    n_states: int

    @classmethod
    def of(cls, transmat: Any) -> "Rows":
        if not is_sparse(transmat):
            sources, targets = transmat.nonzero()
            return cls(sources, targets, transmat[sources, targets], len(transmat))
        entries = transmat.tocoo()
        kept = entries.data > 0
        return cls(entries.row[kept], entries.col[kept], entries.data[kept], transmat.shape[0])

    def total(self, values: Array | None = None) -> Array:
        """Each row's sum of one value per entry; by default, its number of entries."""
        starts = self.sources.searchsorted(np.arange(self.n_states + 1))  # no row is empty
        return np.diff(starts) if values is None else np.add.reduceat(values, starts[:-1])

    def leaving(self) -> FloatArray:
        """The chance of moving to another state. Unlike 1 - stay, it keeps tiny values."""
        return self.total(self.values * (self.sources != self.targets))

    def entropy(self) -> FloatArray:
        return np.maximum(self.total(-self.values * np.log2(self.values)), 0.0)

    def row(self, state: int) -> tuple[IntArray, FloatArray]:
        part = slice(*self.sources.searchsorted([state, state + 1]))
        return self.targets[part], self.values[part]


class Evidence(NamedTuple):
    """A model, the data that it can explain, and what it expects of them.

    Attributes:
        visits, starts, departures: per state, the expected steps in it, sequences begun in it,
            and steps in it that have a next one.
        impossible: the indices of the sequences that were left out.
        unemitted: every symbol of the data that no state can emit. They were made missing.
    """

    model: engine.Model
    data: Array
    lengths: IntArray
    rows: Rows
    log_likelihood: float
    visits: FloatArray
    starts: FloatArray
    departures: FloatArray
    statistics: densities.Statistics | None
    impossible: IntArray
    unemitted: IntArray

    @property
    def occupancy(self) -> FloatArray:
        return np.asarray(self.visits / self.visits.sum())

    def entries(self) -> FloatArray:
        """How often the start and transition probabilities alone would enter each state."""
        rows = self.rows
        flow = self.departures[rows.sources] * rows.values * (rows.sources != rows.targets)
        begun = self.starts.sum() * np.asarray(self.model.startprob)
        return np.asarray(begun + np.bincount(rows.targets, flow, rows.n_states))

    def sample(self, size: int) -> Array:
        """At most this many rows, the same ones at every call."""
        if len(self.data) <= size:
            return self.data
        return self.data[np.sort(np.random.default_rng(0).integers(len(self.data), size=size))]


def gather(
    model: engine.Model, data: Array, lengths: ArrayLike | None, n_jobs: int | None
) -> Evidence:
    """Run the E-step, setting aside what has probability zero unless that is everything."""
    sizes = as_lengths(lengths, len(data))
    if not len(data):
        raise ValueError("there is nothing to diagnose: X has no rows")

    def expect() -> engine.Smoothed:
        return engine.smooth(model, data, sizes, posteriors=False, counts=True, n_jobs=n_jobs)

    impossible = unemitted = np.empty(0, np.int64)
    try:
        result = expect()
    except ValueError:
        data, unemitted = _without_unemitted(model.density, data)
        possible = engine.score(model, data, sizes, n_jobs=n_jobs) > -np.inf
        if sizes[possible].any():
            impossible = np.flatnonzero(~possible)
            data, sizes = data[np.repeat(possible, sizes)], sizes[possible]
        result = expect()
    counts = result.transition_counts
    arrivals, departures = (np.asarray(counts.sum(axis=axis)).ravel() for axis in (0, 1))
    return Evidence(
        model,
        data,
        sizes,
        Rows.of(model.transmat),
        float(result.log_prob.sum()),
        result.start_counts + arrivals,
        result.start_counts,
        departures,
        result.statistics,
        impossible,
        unemitted,
    )


def _without_unemitted(density: densities.Density, data: Array) -> tuple[Array, IntArray]:
    if density.family != densities.TABLE or density.parameters is None or data.shape[1] != 1:
        return data, np.empty(0, np.int64)
    check_counts(data, "symbols", 2**53)
    symbols = data[:, 0].astype(np.float64)
    refused = np.append(~density.parameters.any(axis=0), True)
    unemitted = refused[np.fmin(symbols, len(refused) - 1).astype(np.intp)] & ~np.isnan(symbols)
    return np.where(unemitted, np.nan, symbols)[:, None], symbols[unemitted].astype(np.int64)
