"""The check for Gaussians that have shrunk onto a point or a plane."""

from collections.abc import Iterator

import numpy as np

from cmarkov._native.small import inverse_cholesky
from cmarkov._typing import Array, BoolArray, FloatArray
from cmarkov.diagnostics.advice import Advice, Names, sentence
from cmarkov.diagnostics.evidence import Evidence
from cmarkov.emissions import Gaussian, Moments

# Ratios of variances: the data's to the model's, and one Gaussian's to the widest.
_NO_SPREAD, _NARROW, _VANISHING = 1e-3, 1e-2, 1e-8
_INSPECTED_ROWS, _INSPECTED_GAUSSIANS = 8192, 64


def check_variances(
    evidence: Evidence, gaussians: Gaussian, states: Names, features: Names
) -> Iterator[Advice]:
    """A narrow Gaussian is healthy as long as the data in it vary as much as it says."""
    assert evidence.statistics is not None
    moments, spread = gaussians.moments(evidence.statistics), gaussians.spread
    variances = spread if spread.ndim == 2 else spread.diagonal(0, 1, 2)
    weights, n_mix = moments.weights, evidence.model.density.n_mix
    filled = np.maximum(moments.squares / np.maximum(weights, 1e-300) / variances, 1e-300)
    # A few values lie this close to the mean by chance with probability filled^(weight / 2).
    collapsed = (filled < _NO_SPREAD) & (weights / 2 * np.log(filled) < np.log(1e-6))
    collapsed |= variances < _VANISHING * variances[moments.occupancy.argmax()]
    narrow = (variances < _NARROW * variances.max(axis=0)) & (weights >= 5) & ~collapsed
    if narrow.any():
        collapsed |= _on_one_value(evidence.sample(_INSPECTED_ROWS), gaussians, variances, narrow)
    if collapsed.any():
        component, feature = np.argwhere(collapsed)[0]
        affected = np.unique(collapsed.nonzero()[0] // n_mix)
        where = f" of {features(feature)}" if variances.shape[1] > 1 or features.labels else ""
        more = f" It has also happened in {states(affected[1:])}." if len(affected) > 1 else ""
        yield Advice(
            f"{sentence(states(affected[0]))} has a collapsed variance: "
            f"{'one of its Gaussians' if n_mix > 1 else 'it'} sits on the value "
            f"{gaussians.centers[component, feature]:.6g}{where}, with variance "
            f"{variances[component, feature]:.2g}.{more} That inflates the likelihood and misleads "
            "AIC and BIC. Look for an outlier, a constant feature, or rounded, clipped or "
            "filled-in values (make those NaN); otherwise use fewer states, or raise min_covar "
            "(in a variational model, scale_prior).",
            "collapsed_variance",
            affected,
        )
    if spread.ndim == 3:
        flat = _on_a_plane(evidence, moments) & ~collapsed.any(axis=1)
        if flat.any():
            affected = np.unique(np.flatnonzero(flat) // n_mix)
            yield Advice(
                f"The covariance of {states(affected)} has collapsed in one direction: there, one "
                "feature is an exact combination of the others, which inflates the likelihood. "
                "Drop the redundant feature, or use covariance_type='diag'.",
                "collapsed_variance",
                affected,
            )


def _on_one_value(
    rows: Array, gaussians: Gaussian, variances: FloatArray, narrow: BoolArray
) -> BoolArray:
    """Which of the narrow Gaussians owe most of their data to one repeated value."""
    found = np.zeros_like(narrow)
    for component, feature in np.argwhere(narrow)[:_INSPECTED_GAUSSIANS]:
        column, mean = rows[:, feature], gaussians.centers[component, feature]
        near = column[np.abs(column - mean) < 2 * np.sqrt(variances[component, feature])]
        repeats = np.unique(near, return_counts=True)[1].max(initial=0)
        found[component, feature] = repeats >= max(5, 0.6 * len(near))
    return found


def _on_a_plane(evidence: Evidence, moments: Moments) -> BoolArray:
    factors = evidence.model.density.whitening
    assert factors is not None and moments.second is not None
    weights = moments.weights[:, 0]
    judged = weights > 2 * factors.shape[1] + 10
    scatter = moments.second[judged] / weights[judged, None, None]
    whitening = inverse_cholesky(factors[judged])
    whitened = whitening @ scatter @ whitening.transpose(0, 2, 1)
    sizes = np.sqrt(np.maximum(scatter.diagonal(0, 1, 2), 1e-300))
    correlation = scatter / sizes[:, :, None] / sizes[:, None, :]
    flat = np.zeros(len(judged), bool)
    flat[judged] = (np.linalg.eigvalsh(whitened)[:, 0] < _NO_SPREAD) | (
        np.linalg.eigvalsh(correlation)[:, 0] < 1e-12
    )
    return flat
