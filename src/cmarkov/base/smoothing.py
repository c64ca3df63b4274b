"""Additive smoothing, which every M-step applies while the model has a ``smoothing_``.

It is added to each start, transition and table entry that is not zero, on top of any prior. A
Poisson rate is only kept above that many events in all the rows, so ordinary rates are untouched.
"""

import numbers
from typing import Any

import numpy as np

from cmarkov._checks import tidy_csr
from cmarkov._loaded import is_sparse
from cmarkov._native.small import all_finite_above, outline, totals_by_state
from cmarkov._native.variational import expected_log
from cmarkov._typing import FloatArray
from cmarkov.base.expectations import Expectations
from cmarkov.emissions import Moments, Poisson
from cmarkov.emissions.categorical import ProbabilityTable


def checked(smoothing: Any) -> float:
    if not isinstance(smoothing, (float, numbers.Real)) or not 0 <= float(smoothing) <= 1e100:
        raise ValueError(f"smoothing must be a finite number of at least 0, not {smoothing!r}")
    return float(smoothing)


def support(probabilities: Any) -> Any:
    """1.0 where an array or sparse matrix is positive, and 0.0 elsewhere."""
    if is_sparse(probabilities):  # which comparing would rearrange in place
        probabilities = tidy_csr(probabilities, "transmat_")
    return (probabilities > 0).astype(np.float64)


def _where_allowed(probabilities: Any, amount: float) -> Any:
    everywhere = type(probabilities) is np.ndarray and all_finite_above(probabilities, 0)
    return amount if everywhere else amount * support(probabilities)


def added_to_chain(model: Any, stats: Expectations, amount: float) -> Expectations:
    """The statistics with ``amount`` more of each start and transition that the model allows."""
    allowed = _where_allowed(model._fitted("transmat_"), amount)
    if is_sparse(allowed) and not is_sparse(stats["trans"]):
        allowed = allowed.toarray()
    result = Expectations(stats)
    result["start"] = stats["start"] + _where_allowed(model._fitted("startprob_"), amount)
    result["trans"] = stats["trans"] + allowed
    return result


def added(model: Any, stats: Expectations, amount: float) -> Expectations:
    """The statistics with ``amount`` more of everything that the model allows."""
    amount = checked(amount)
    result = added_to_chain(model, stats, amount)
    emissions, moments = model._emissions(), stats.get("moments")
    if isinstance(emissions, ProbabilityTable) and moments is not None:
        extra = _where_allowed(emissions.probabilities, amount)
    elif isinstance(emissions, Poisson) and moments is not None:
        least = amount * support(emissions.rates) / moments.occupancy.sum()
        extra = np.maximum(least * moments.weights - moments.first, 0.0)
    else:
        return result
    result["moments"] = Moments(moments.occupancy, moments.observed, moments.first + extra)
    if "obs" in stats:
        result["obs"] = stats["obs"] + extra
    return result


def log_prior(model: Any) -> float:
    """What the smoothing adds to the objective that EM climbs."""
    amount = getattr(model, "smoothing_", 0.0)
    if not amount:
        return 0.0
    names = ["startprob", "transmat"]
    if isinstance(model._emissions(), ProbabilityTable):
        names.append("emissionprob")
    return checked(amount) * sum(_log_sum(model, name) for name in names if name[0] in model.params)


def _log_sum(model: Any, name: str) -> float:
    posterior = getattr(model, f"{name}_posterior_", None)
    if posterior is not None:
        return float(expected_log(posterior).sum())
    values = model._fitted(f"{name}_")
    values = tidy_csr(values, f"{name}_").data if is_sparse(values) else values
    return float(np.log(values[values > 0]).sum())


def evidence(stats: Expectations) -> FloatArray:
    """What smoothing is weighed against: each state's starts, moves, rows and sum of emissions."""
    start, moves, moments = stats["start"], stats["trans"], stats.get("moments")
    moves = moves if type(moves) is np.ndarray else np.asarray(moves.sum(axis=1))
    rows = None if moments is None else moments.occupancy
    emitted = None if moments is None or moments.second is not None else moments.first
    return totals_by_state(len(start), (start, moves, rows, emitted))


def note_unseen(model: Any, names: tuple[str, ...] = ("startprob_", "transmat_")) -> None:
    """Record that these parameters are a fit's, whose zeros only mean "not seen"."""
    attributes = vars(model)
    for name in names:
        if (found := outline(attributes.get(name))) is None:
            attributes.pop("_unseen_" + name, None)
        else:
            attributes["_unseen_" + name] = found


def has_unseen(model: Any, name: str) -> bool:
    """Whether the parameter has zeros, and is still as a fit left it."""
    found = outline(vars(model).get(name))
    return found is not None and np.array_equal(found, vars(model).get(f"_unseen_{name}", ()))
