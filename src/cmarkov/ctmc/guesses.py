"""Starting values for the readings of a hidden model, from the data alone.

States usually come in the order in which they are passed through, so what matters most is which
group of readings belongs to which state. The guesses differ in how they decide that.
"""

from collections.abc import Iterator
from itertools import count

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray, Random
from cmarkov.chain.labels import MISSING
from cmarkov.ctmc.emission_parameters import (
    CategoricalParameters,
    EmissionParameters,
    GaussianParameters,
    PoissonParameters,
)
from cmarkov.ctmc.optimize import check_parameter_count
from cmarkov.ctmc.readings import Readings
from cmarkov.ctmc.structure import Structure
from cmarkov.emissions import Categorical, DataScale, Emissions, Gaussian, Poisson
from cmarkov.emissions.categorical import check_counts, count_symbols
from cmarkov.emissions.clustering import subsample
from cmarkov.emissions.gaussian import MIN_COVAR

# The share of a row's weight that goes to the states it was not assigned to.
_DOUBT = 0.02


def reordered(emissions: Emissions, order: list[int]) -> Emissions:
    """The family whose state i reads as state ``order[i]`` did."""
    if isinstance(emissions, Gaussian):
        return Gaussian(emissions.means[order], emissions.covars[order], emissions.covariance_type)
    if isinstance(emissions, Poisson):
        return Poisson(emissions.rates[order])
    assert isinstance(emissions, Categorical)
    return Categorical(emissions.probabilities[order])


def fitted_to(like: Emissions, X: Array, weights: FloatArray) -> Emissions:
    """The family that fits the weighted rows, kept clear of zero variances and rates."""
    family = like.updated(like.weighted_moments(X, weights))
    if isinstance(family, Gaussian) and isinstance(like, Gaussian):
        # A group of few or equal rows has no variance of its own.
        covars = 0.8 * family.covars + 0.2 * like.covars
        return Gaussian(family.means, covars, family.covariance_type)
    if isinstance(family, Poisson) and isinstance(like, Poisson):
        return Poisson(np.maximum(family.rates, 0.1 * like.rates.min(axis=0)))
    return family


class EmissionGuesser:
    def __init__(self, structure: Structure, readings: Readings) -> None:
        self._structure, self._readings = structure, readings
        self._k = k = len(structure.live)
        X, kind = readings.X, structure.emission
        if kind == "misclassification":
            return
        if kind == "categorical":
            if X.shape[1] != 1:
                raise ValueError(
                    f"categorical readings are one column of symbols, not {X.shape[1]}"
                )
            self._n_symbols = count_symbols(X)
            check_parameter_count(k * (self._n_symbols - 1))
            return
        full = kind == "gaussian" and structure.covariance_type == "full"
        check_parameter_count(k * X.shape[1] * ((X.shape[1] + 3) // 2 if full else 1))
        self._rows = subsample(X, k)
        if kind == "poisson":
            check_counts(X, "counts")
            return
        self._scale = DataScale.of(self._rows, k, full)

    def parameters(self, current: Emissions, rows: FloatArray) -> EmissionParameters:
        """Free parameters around the current values, where each state explains so many rows."""
        if isinstance(current, Gaussian):
            return GaussianParameters(current, self._scale.least_variances(MIN_COVAR), rows)
        if isinstance(current, Poisson):
            return PoissonParameters(current, rows)
        assert isinstance(current, Categorical)
        allowed = self._structure.confusions
        if self._structure.emission == "categorical":
            allowed = np.ones(current.probabilities.shape, bool)
        return CategoricalParameters(current, allowed, rows)

    def guesses(self, random: Random) -> Iterator[Emissions]:
        """The most promising first, and then random ones without end."""
        kind, k = self._structure.emission, self._k
        if kind == "misclassification":
            # Here a state is defined by its usual reading, so there is no order to search.
            mistakes = self._structure.confusions & ~np.eye(k, dtype=bool)
            weights = 0.2 * mistakes / np.maximum(mistakes.sum(axis=1, keepdims=True), 2)
            yield Categorical(weights + np.diag(1 - weights.sum(axis=1)))
            return
        progress = self._progress()
        clustered = self._clustered(random, thorough=True)
        groups = clustered.log_densities(self._readings.X).argmax(axis=1)
        by_time = np.minimum(progress * k, k - 1).astype(np.int64)
        if kind == "categorical":
            groups = self._by_rank(self._symbol_progress(progress))
        yield self._assigned(clustered, self._in_order(groups, progress))
        if k == 1:
            return
        yield self._assigned(clustered, by_time)
        trend = self._trend(progress)
        yield self._assigned(clustered, self._by_rank(trend))
        if kind != "categorical":
            yield self._assigned(clustered, self._in_order(groups, trend))
        for _ in count():
            yield self._clustered(random, thorough=False)

    def _clustered(self, random: Random, thorough: bool) -> Emissions:
        kind, k = self._structure.emission, self._k
        if kind == "categorical":
            return Categorical.initial(self._readings.X, k, self._n_symbols, random)
        if kind == "poisson":
            return Poisson.initial(self._rows, k, random, thorough)
        covariance_type = self._structure.covariance_type
        return Gaussian.initial(self._rows, self._scale, k, covariance_type, random, thorough)

    def _progress(self) -> FloatArray:
        """How far through its sequence each row is, from 0 to 1."""
        bounds = self._readings.timeline.bounds
        lengths = np.diff(bounds)
        steps = np.arange(bounds[-1]) - np.repeat(bounds[:-1], lengths)
        progress: FloatArray = (steps + 0.5) / np.repeat(lengths, lengths)
        return progress

    def _symbol_progress(self, progress: FloatArray) -> FloatArray:
        """For each row, the mean progress of the rows with its symbol."""
        column = self._readings.X[:, 0]
        symbols = np.where(column == column, column, self._n_symbols).astype(np.int64)
        means = np.bincount(symbols, progress) / np.maximum(np.bincount(symbols), 1)
        return np.where(column == column, means[symbols], np.nan)

    def _trend(self, progress: FloatArray) -> FloatArray:
        """Each row's position along the direction in which the readings drift with time."""
        X = self._readings.X.astype(np.float64)
        deviations = np.nan_to_num(X - np.nanmean(X, axis=0))
        deviations /= np.maximum(deviations.std(axis=0), 1e-300)
        trend = deviations @ ((progress - 0.5) @ deviations + 1e-9)
        return np.where(np.isnan(X).all(axis=1), np.nan, trend)

    def _by_rank(self, values: FloatArray) -> IntArray:
        """Groups of about equal size, in ascending order of the values."""
        edges = np.nanquantile(values, np.arange(1, self._k) / self._k)
        return np.searchsorted(edges, values)

    def _in_order(self, groups: IntArray, values: FloatArray) -> IntArray:
        """The groups renumbered in ascending order of their mean value."""
        X = self._readings.X
        seen = (X == X).any(axis=1)
        sizes = np.maximum(np.bincount(groups[seen], minlength=self._k), 1)
        means = np.bincount(groups[seen], values[seen], self._k) / sizes
        ranks: IntArray = means.argsort().argsort()
        return ranks[groups]

    def _assigned(self, like: Emissions, states: IntArray) -> Emissions:
        """The family that fits these states best, where the known ones count for most."""
        X, known = self._readings.X, self._readings.known
        is_known = np.flatnonzero(known != MISSING)
        doubt = _DOUBT if isinstance(like, Categorical) else 1e-3 / len(X)
        weights = np.full((len(X), self._k), doubt / self._k)
        weights[np.arange(len(X)), states] += 1
        weights[is_known] = 0
        weights[is_known, known[is_known]] = len(X) / max(len(is_known), 10)
        return fitted_to(like, X, weights)
