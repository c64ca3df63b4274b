"""Stepwise EM: the M-step on a running average of the statistics of mini-batches."""

import numbers
import zlib
from typing import Any

import numpy as np

from cmarkov._checks import is_sparse
from cmarkov.base.expectations import Expectations
from cmarkov.base.smoothing import support
from cmarkov.emissions import Categorical, Emissions, Gaussian, GaussianMixture, Moments, Poisson
from cmarkov.emissions.categorical import ProbabilityTable, check_counts
from cmarkov.training import attributes
from cmarkov.training.labeled import read_labeled

#: By default, batch n has the learning rate (n + 1) ** -DECAY.
DECAY = 0.6
# What is left of something long unseen, relative to its row. Zero would forbid it for good.
_TRACE = 1e-30
_MOMENTS = ("occupancy", "observed", "first", "second", "centers")


def partial_fit(
    model: Any, X: Any, lengths: Any, learning_rate: Any, states: Any, sample_weight: Any
) -> None:
    with attributes.all_or_nothing(model):
        labels = None
        if states is None:
            table, sizes, weights = model._training_data(X, lengths, sample_weight)
        else:
            table, labels, sizes, weights = read_labeled(model, X, states, lengths, sample_weight)
        with attributes.overriding(model, init_params=""):
            columns = model._training_columns(X)
            if "converged_" in vars(model):
                model._check()
            else:
                model._start(table, sizes, columns)
        emissions = model._emissions()
        _check_alphabet(model, emissions, table)
        batch = model._expect(table, sizes, labels, weights)
        n_batches, sum_of_squares, average = _resumed(model, batch, emissions)
        rate = _rate(learning_rate, n_batches + 1)
        average = batch if rate == 1 else average * (1 - rate) + batch * rate
        # An average whose weights have this sum of squares is worth its inverse in batches,
        # which is the evidence that priors and smoothing are weighed against.
        sum_of_squares = (1 - rate) ** 2 * sum_of_squares + rate**2
        model._maximize(_with_traces(model, average * (1 / sum_of_squares), emissions))
        model.converged_ = False
        model.stepwise_ = {
            "n_batches": n_batches + 1,
            "log_likelihood": batch.log_prob,
            "sum_of_squares": sum_of_squares,
            "parameters": _fingerprint(model),
            "average": _plain(average),
        }


def _rate(learning_rate: Any, batch: int) -> float:
    if learning_rate is None:
        return float((batch + 1) ** -DECAY)
    rate = learning_rate(batch) if callable(learning_rate) else learning_rate
    if not isinstance(rate, numbers.Real) or not 0 < float(rate) <= 1:
        raise ValueError(f"learning_rate must be above 0 and at most 1, not {rate!r}")
    return float(rate)


def _check_alphabet(model: Any, emissions: Emissions | None, table: Any) -> None:
    if isinstance(emissions, Categorical) and model._given("n_features") is None:
        largest = np.fmax.reduce(table, axis=None)
        if largest >= emissions.n_features:
            raise ValueError(
                f"X has the symbol {check_counts(table, 'symbols')}, but the alphabet so far ends "
                f"at {emissions.n_features - 1}; give the model n_features before the first batch"
            )


def _fingerprint(model: Any) -> int:
    """Changes when the parameters do, which makes the running average out of date."""
    checksum = 0
    for names in attributes.PARAMETERS.values():
        for name in names:
            values = vars(model).get(name)
            if values is not None and "subnorm" not in name:
                values = values.tocsr().data if is_sparse(values) else values
                checksum = zlib.crc32(np.ascontiguousarray(values, "<f8").data, checksum)
    return checksum


def _plain(stats: Expectations) -> dict[str, Any]:
    """The statistics as values that a model file can hold."""
    plain = dict(stats)
    if "moments" in plain:
        plain["moments"] = [getattr(stats["moments"], name) for name in _MOMENTS]
    return plain


def _resumed(
    model: Any, batch: Expectations, emissions: Emissions | None
) -> tuple[int, float, Expectations]:
    """The number of batches so far, the sum of their squared weights, and their average."""
    state = vars(model).get("stepwise_")
    if state is None:
        return 0, 1.0, _implied(model, batch, emissions)
    try:
        n_batches, sum_of_squares = int(state["n_batches"]), float(state["sum_of_squares"])
        if n_batches < 1 or not 0 < sum_of_squares <= 1:
            raise ValueError("its counts are out of range")
        if state["parameters"] != _fingerprint(model):
            return n_batches, sum_of_squares, _implied(model, batch, emissions)
        if _layout(state["average"]) != _layout(_plain(batch)):
            raise ValueError("its statistics are those of another model")
        average = Expectations(state["average"])
        if "moments" in average:
            average["moments"] = Moments(*average["moments"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"stepwise_ is malformed ({error}); delete it to go on") from None
    return n_batches, sum_of_squares, average


def _layout(plain: dict[str, Any]) -> dict[str, Any]:
    return {
        key: [np.shape(part) for part in value] if key == "moments" else np.shape(value)
        for key, value in plain.items()
    }


def _implied(model: Any, batch: Expectations, emissions: Emissions | None) -> Expectations:
    """Statistics that give the present parameters, from a batch shared equally among states."""
    n_states, transmat = model.n_components, model._fitted("transmat_")
    if is_sparse(transmat):
        transmat = transmat.tocsr() if is_sparse(batch["trans"]) else transmat.toarray()
    implied = Expectations(batch)
    implied["start"] = model._fitted("startprob_") * batch["start"].sum()
    implied["trans"] = transmat * (batch["trans"].sum() / n_states)
    if emissions is not None and not attributes.has_custom_steps(model):
        implied["moments"] = _implied_moments(emissions, batch["moments"])
    return implied


def _implied_moments(emissions: Any, batch: Moments) -> Moments:
    n_states = emissions.n_states
    occupancy = np.full(n_states, batch.occupancy.sum() / n_states)
    if isinstance(emissions, GaussianMixture):
        occupancy = (occupancy[:, None] * emissions.weights).ravel()
    observed = None if batch.observed is None else occupancy[:, None] + 0 * batch.observed
    if isinstance(emissions, Gaussian):
        second = (emissions.spread.T * occupancy).T
        return Moments(occupancy, observed, 0 * batch.first, second, emissions.centers)
    if isinstance(emissions, Poisson):
        return Moments(occupancy, observed, emissions.rates * occupancy[:, None])
    return Moments(occupancy, observed, emissions.probabilities * (batch.first.sum() / n_states))


def _with_traces(model: Any, stats: Expectations, emissions: Emissions | None) -> Expectations:
    """The statistics, changed in place so that nothing which is allowed has a count of zero."""
    for key, name in (("start", "startprob_"), ("trans", "transmat_")):
        stats[key] = stats[key] + _traces(stats[key], model._fitted(name))
    moments = stats.get("moments")
    if moments is not None and isinstance(emissions, Poisson):
        moments.first += _TRACE * moments.weights * support(emissions.rates)
    elif moments is not None and isinstance(emissions, ProbabilityTable):
        moments.first += _traces(moments.first, emissions.probabilities)
    return stats


def _traces(counts: Any, probabilities: Any) -> Any:
    allowed = support(probabilities)
    if is_sparse(allowed) and not is_sparse(counts):
        allowed = allowed.toarray()
    return attributes.rows_scaled(allowed, _TRACE * attributes.row_sums(counts))
