"""The distributions of future states and observations."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles
from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.base.estimator import check_integer
from cmarkov.base.hooks import is_overridden
from cmarkov.emissions import Categorical, Gaussian, Multinomial, Poisson

if TYPE_CHECKING:
    from cmarkov.base.abstract import _AbstractHMM

#: The most numbers in one array of a forecast.
MAX_FORECAST_ENTRIES = 2**30
_MOST_SQUARED_STATES = 64


class Forecast(NamedTuple):
    """Row h describes the step h + 1 ahead. What does not suit the emission family is None.

    Attributes:
        states: (steps, n_components) probabilities of the states.
        means: (steps, n_features) expected observations.
        variances: (steps, n_features), the uncertainty about the state included.
        probabilities: (steps, n_features) of each symbol, or of each category in one trial.
    """

    states: FloatArray
    means: Any = None
    variances: Any = None
    probabilities: Any = None


def has_custom_density(model: "_AbstractHMM") -> bool:
    """Whether a subclass computes the densities."""
    return is_overridden(model._compute_log_likelihood) or is_overridden(model._compute_likelihood)


def forecast(
    model: "_AbstractHMM", X: ArrayLike, steps: int, lengths: ArrayLike | None
) -> Forecast:
    """The forecast after each sequence; without ``lengths``, after the only one."""
    from cmarkov.inference.blocks import Sequences, last_filtered

    chain, data, sizes = model._problem(X, lengths)
    latest = last_filtered(Sequences(chain._replace(endprob=None), data, sizes))
    return forecast_from(model, chain, latest[0] if lengths is None else latest, steps)


def forecast_from(model: "_AbstractHMM", chain: Any, latest: FloatArray, steps: int) -> Forecast:
    """The forecast from (..., K) filtered distributions. A row of zeros has seen nothing yet."""
    means, variances, table = _per_state(model)
    n_states = latest.shape[-1]
    width = max([n_states, *(each.shape[1] for each in (means, table) if each is not None)])
    check_integer(
        "steps", steps, 0, MAX_FORECAST_ENTRIES // max(latest.size // n_states, 1) // width
    )
    following = np.where(latest.any(-1, keepdims=True), latest @ chain.transmat, chain.startprob)
    states = _propagate(following.reshape(-1, n_states), chain.transmat, steps)
    states = states.swapaxes(0, 1).reshape(*latest.shape[:-1], steps, n_states)
    mean, variance = (None, None) if means is None else _mix(states, means, variances)
    return Forecast(states, mean, variance, None if table is None else states @ table)


def _propagate(first: FloatArray, transmat: Any, steps: int) -> FloatArray:
    """(steps, n_sequences, K) distributions, of which the first are given."""
    states = np.empty((steps, *first.shape))
    states[:1] = first
    rows, done = states.reshape(-1, first.shape[1]), 1
    squaring = isinstance(transmat, np.ndarray) and len(transmat) <= _MOST_SQUARED_STATES
    reach = 1  # how many steps transmat covers
    while done < steps:
        count = min(reach, steps - done) * len(first)
        source = rows[(done - reach) * len(first) :][:count]
        rows[done * len(first) :][:count] = source @ transmat
        done = min(done + reach, steps)
        if squaring:
            transmat, reach = transmat @ transmat, done
            if reach % 1024 == 0:  # or the error in the row sums would double each time
                transmat /= transmat.sum(axis=1, keepdims=True)
        elif done % 1024 == 0:
            states[done - 1] /= states[done - 1].sum(axis=1, keepdims=True)
    rows /= (rows @ np.ones(rows.shape[1]))[:, None]
    return states


def _mix(weights: FloatArray, means: FloatArray, variances: FloatArray) -> tuple[Any, Any]:
    """The mean and variance of a mixture, with no difference of large squares."""
    mean, variance = weights @ means, weights @ variances
    for feature in range(means.shape[-1]):
        gaps = means[..., None, :, feature] - mean[..., feature, None]
        variance[..., feature] += np.einsum("...k,...k,...k->...", weights, gaps, gaps)
    return mean, variance


def _per_state(model: "_AbstractHMM") -> tuple[Any, Any, Any]:
    """Each state's means, variances and symbol probabilities, where they are known."""
    hook = getattr(model, "_observation_moments", None)
    if hook is not None:
        means, variances = (as_doubles(each, "_observation_moments") for each in hook())
        if means.ndim != 2 or len(means) != model.n_components or variances.shape != means.shape:
            raise ValueError("_observation_moments must return two (n_components, D) arrays")
        return means, variances, None
    family = None if has_custom_density(model) else model._emissions()
    if isinstance(family, Categorical):
        return None, None, family.probabilities
    if isinstance(family, Poisson):
        return family.rates, family.rates, None
    if isinstance(family, Multinomial):
        table = family.probabilities
        trials = np.unique(
            as_doubles([] if family.n_trials is None else family.n_trials, "n_trials")
        )
        if len(trials) != 1:
            return None, None, table
        return trials * table, trials * table * (1 - table), table
    if not isinstance(family, Gaussian):
        return None, None, None
    spread = family.spread if family.spread.ndim == 2 else family.spread.diagonal(0, 1, 2)
    if len(family.centers) == family.n_states:
        return family.centers, spread, None
    shape = family.n_states, -1, family.n_features
    weights = np.exp(np.asarray(family.log_weights)).reshape(family.n_states, 1, -1)
    means, variances = _mix(weights, family.centers.reshape(shape), spread.reshape(shape))
    return means[:, 0], variances[:, 0], None
