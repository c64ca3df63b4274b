"""The distributions of future states and observations."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from cmarkov._checks import as_doubles
from cmarkov._native import forecast as native
from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.base.estimator import check_integer
from cmarkov.emissions import Categorical, Emissions, Gaussian, Multinomial, Poisson
from cmarkov.inference import densities
from cmarkov.inference.blocks import last_filtered
from cmarkov.inference.problem import FILTER, Model

if TYPE_CHECKING:
    from cmarkov.base.abstract import _AbstractHMM

#: The most numbers in one array of a forecast.
MAX_FORECAST_ENTRIES = 2**30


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


def forecast(
    model: "_AbstractHMM", X: ArrayLike, steps: int, lengths: ArrayLike | None
) -> Forecast:
    """The forecast after each sequence; without ``lengths``, after the only one."""
    if lengths is None and (short := model._reader.infer(model, FILTER, X, True)):
        latest, chain = short[1][-1], short[2]
    else:
        chain, data, sizes = model._problem(X, lengths)
        latest = last_filtered(chain, data, None if lengths is None else sizes)
    return forecast_from(chain, per_state(model, chain.density), latest, steps)


def forecast_from(
    chain: Model, observations: tuple[Any, Any, Any], latest: FloatArray, steps: int
) -> Forecast:
    """The forecast from (..., K) filtered distributions. A row of zeros has seen nothing yet."""
    means, variances, table = observations
    n_states = latest.shape[-1]
    widest = means if table is None else table
    width = n_states if widest is None else max(n_states, widest.shape[1])
    most = MAX_FORECAST_ENTRIES // max(latest.size // n_states, 1) // width
    steps = check_integer("steps", steps, 0, most)
    propagate = native.propagate if isinstance(chain.transmat, np.ndarray) else _propagate_sparse
    states = propagate(chain.startprob, chain.transmat, latest, steps)
    if means is not None:
        means, variances = native.mix(states, means, variances)
    if table is not None:
        # One product of two matrices is quicker than one for each sequence.
        table = states.reshape(-1, n_states).dot(table).reshape(*states.shape[:-1], table.shape[1])
    return tuple.__new__(Forecast, (states, means, variances, table))


def _propagate_sparse(
    startprob: ArrayLike, transmat: Any, latest: FloatArray, steps: int
) -> FloatArray:
    """(..., steps, K) distributions."""
    states = np.empty((*latest.shape[:-1], steps, latest.shape[-1]))
    into = transmat.T  # SciPy would transpose it at every step
    following = np.where(latest.any(axis=-1, keepdims=True), (into @ latest.T).T, startprob)
    for step in range(steps):
        states[..., step, :] = following / following.sum(axis=-1, keepdims=True)
        following = (into @ states[..., step, :].T).T
    return states


def per_state(model: "_AbstractHMM", density: densities.Density) -> tuple[Any, Any, Any]:
    """Each state's means, variances and symbol probabilities, where they are known."""
    hook = getattr(model, "_observation_moments", None)
    if hook is not None:
        means, variances = (as_doubles(each, "_observation_moments") for each in hook())
        if means.ndim != 2 or len(means) != model.n_components or variances.shape != means.shape:
            raise ValueError("_observation_moments must return two (n_components, D) arrays")
        return means, variances, None
    # The commonest densities say it all, which spares checking the parameters again.
    if density.family == densities.TABLE:
        return None, None, density.parameters
    if density.family == densities.DIAGONAL and density.n_mix == 1:
        whitening: Any = density.whitening
        return density.parameters, np.reciprocal(whitening * whitening), None
    return family_moments(None if density.family == densities.GIVEN else model._emissions())


def family_moments(family: Emissions | None) -> tuple[Any, Any, Any]:
    """`per_state` of a built-in family."""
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
    parts: Any = map(native.mix, weights, family.centers.reshape(shape), spread.reshape(shape))
    means, variances = np.hstack(list(parts))
    return means, variances, None
