"""The statistics from which the M-step would give a model's present parameters."""

from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.small import sum_of
from cmarkov._typing import FloatArray
from cmarkov.base import VariationalBaseHMM
from cmarkov.base.expectations import Expectations
from cmarkov.base.smoothing import evidence, support
from cmarkov.emissions import Gaussian, GaussianMixture, Moments, Poisson, dirichlet
from cmarkov.emissions.parameters import finite
from cmarkov.training.attributes import has_custom_steps, row_sums, rows_scaled


def known_evidence(model: Any) -> FloatArray | None:
    """The model's checked ``evidence_``, if it was fitted and has kept its number of states."""
    totals = getattr(model, "evidence_", None)
    if totals is None or np.shape(totals) != (model.n_components, 4):
        return None
    totals = finite("evidence_", totals)
    return totals if sum_of(totals[:, :2]) > 0 else None


def implied_statistics(model: Any, batch: Expectations) -> Expectations:
    """Statistics of the size of a batch, shared among the states as the last fit's data were.

    What priors and smoothing added is taken out, since the next M-step adds it again. A model that
    was never fitted has had none added, and its states share equally.
    """
    in_batch, totals = evidence(batch), known_evidence(model)
    fitted = totals is not None
    if totals is None:
        totals = np.tile(in_batch.mean(axis=0), (model.n_components, 1))
    starts, moves, occupancy, emitted = totals.T
    shrink = in_batch[:, :2].sum() / (totals[:, :2].sum() or 1.0)
    implied = Expectations(batch)
    implied["start"] = _counts(model, "startprob", np.array(starts.sum()), fitted) * shrink
    implied["trans"] = _counts(model, "transmat", moves, fitted) * shrink
    if is_sparse(implied["trans"]) and not is_sparse(batch["trans"]):
        implied["trans"] = implied["trans"].toarray()
    emissions = model._emissions()
    if emissions is None or has_custom_steps(model):
        return implied
    if isinstance(emissions, Gaussian):
        moments = _gaussian_moments(model, emissions, occupancy, fitted)
    elif isinstance(emissions, Poisson):
        moments = Moments(occupancy, None, emissions.rates * occupancy[:, None])
    else:
        moments = Moments(occupancy, None, _counts(model, "emissionprob", emitted, fitted))
    if batch["moments"].observed is not None:
        moments.observed = moments.weights
    implied["moments"] = moments * shrink
    return implied


def _counts(model: Any, name: str, totals: FloatArray, fitted: bool) -> Any:
    probabilities = model._fitted(f"{name}_")
    if not fitted:
        return rows_scaled(probabilities, totals)
    extra = getattr(model, "smoothing_", 0.0)
    if isinstance(model, VariationalBaseHMM):
        extra = extra + getattr(model, f"{name}_prior_")
    elif not is_sparse(probabilities):
        prior = getattr(model, f"{name}_prior", 1)
        added = dirichlet.pseudocounts(f"{name}_prior", prior, probabilities.shape)
        extra = extra if added is None else extra + added
    extra = support(probabilities) * extra
    counts = rows_scaled(probabilities, totals + row_sums(extra)) - extra
    return counts.maximum(0) if is_sparse(counts) else np.maximum(counts, 0.0)


def _gaussian_moments(
    model: Any, emissions: Gaussian, occupancy: FloatArray, fitted: bool
) -> Moments:
    if isinstance(emissions, GaussianMixture):
        occupancy = (occupancy[:, None] * emissions.weights).ravel()
    first, second = np.zeros_like(emissions.centers), (emissions.spread.T * occupancy).T
    if fitted and hasattr(model, "beta_prior_"):
        gap = emissions.centers - model.means_prior_
        first = model.beta_prior_[:, None] * gap
        shares = emissions.n_states if emissions.covariance_type == "tied" else 1
        second = model._spread(model.scale_posterior_ - model.scale_prior_) / shares
        second -= first[:, :, None] * gap[:, None, :] if second.ndim == 3 else first * gap
    return Moments(occupancy, None, first, second, emissions.centers)
