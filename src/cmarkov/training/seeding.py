"""Starting values for EM that agree with the labels there are."""

from typing import Any

import numpy as np

from cmarkov._typing import BoolArray, FloatArray, Random
from cmarkov.base.estimator import as_random
from cmarkov.base.expectations import Expectations
from cmarkov.base.smoothing import support
from cmarkov.emissions import Gaussian, GaussianMixture, Multinomial, Poisson
from cmarkov.emissions.clustering import completed, kmeans, subsample
from cmarkov.training.attributes import set_rows
from cmarkov.training.counting import Labeled, count_emissions

_ROWS_PER_COMPONENT = 5


def seed(model: Any, data: Labeled, counts: Expectations, letters: set[str]) -> None:
    """Move the parameters with these letters towards the labelled rows.

    Covariances stay broad: a few labels would give a state too narrow to attract its other rows.
    """
    for letter, key, name in (("s", "start", "startprob_"), ("t", "trans", "transmat_")):
        if letter in letters:
            set_rows(model, name, counts[key] + support(model._fitted(name)))
    emissions, moments = model._emissions(), counts["moments"]
    seen, random = moments.occupancy > 0, as_random(model.random_state)
    if "e" in letters:
        table = emissions.probabilities
        unlabelled = data._replace(states=np.zeros_like(data.states))
        overall = count_emissions(unlabelled, emissions)[0].first[0] + 1
        overall /= overall.sum()
        pulled = moments.first + overall * (0.5 * emissions.n_features)
        set_rows(model, "emissionprob_", np.where(seen[:, None], pulled, table + 3 * overall))
    elif "l" in letters:
        rates = (moments.first + emissions.rates.mean(axis=0) / 10) / (moments.weights + 0.1)
        model.lambdas_ = np.where(seen[:, None], rates, emissions.rates)
    elif "m" not in letters:
        return
    elif isinstance(emissions, GaussianMixture):
        model.means_ = _mixture_means(model, data, moments.sample_means(), seen, random)
    else:
        model.means_ = np.where(seen[:, None], moments.sample_means(), emissions.means)
    if seen.any() and not seen.all():
        _seed_the_rest(model, data, seen, random)


def _mixture_means(
    model: Any, data: Labeled, centers: FloatArray, seen: BoolArray, random: Random
) -> FloatArray:
    means: FloatArray = model._emissions().means
    size = np.sqrt(model._scale().noise)
    for state in np.flatnonzero(seen):
        rows = subsample(data.table[data.states == state], model.n_mix)
        rows = rows[~np.isnan(rows).any(axis=1)]
        if len(rows) >= _ROWS_PER_COMPONENT * model.n_mix:
            means[state] = kmeans(rows, model.n_mix, random, size, not model._restart)[0]
        else:
            means[state] += centers[state] - means[state].mean(axis=0)
    return means


def _seed_the_rest(model: Any, data: Labeled, seen: BoolArray, random: Random) -> None:
    """Start the states that have no label on the rows that the others explain worst."""
    emissions, restart, n_left = model._emissions(), model._restart, int((~seen).sum())
    if not isinstance(emissions, Gaussian | Poisson | Multinomial):
        return
    rows = subsample(data.table, len(seen))
    if isinstance(emissions, Gaussian):
        rows = completed(rows, len(seen))
    elif not len(rows := rows[~np.isnan(rows).any(axis=1)]):
        return
    fit = emissions.log_densities(rows)[:, seen].max(axis=1)
    rows = rows[np.argsort(fit, kind="stable")[: 1 + len(rows) * n_left // len(seen)]]
    if isinstance(emissions, Multinomial):
        table = emissions.probabilities.copy()
        table[~seen] = Multinomial.initial(rows, n_left, random, not restart).probabilities
        model.emissionprob_ = table
    elif isinstance(emissions, Poisson):
        rates = emissions.rates.copy()
        rates[~seen] = Poisson.initial(rows, n_left, random, not restart).rates
        model.lambdas_ = rates
    else:
        means, kind, n_mix = emissions.means, emissions.covariance_type, emissions.components[1:]
        start = type(emissions).initial(rows, model._scale(), n_left, kind, random, restart, *n_mix)
        means[~seen] = start.means
        model.means_ = means
