"""Sets one probability of a model, and rescales the rest of its row."""

import numbers
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._typing import FloatArray
from cmarkov.base import VariationalBaseHMM, smoothing
from cmarkov.base.estimator import check_integer
from cmarkov.emissions import Gaussian, GaussianMixture, Poisson
from cmarkov.emissions.categorical import ProbabilityTable
from cmarkov.training.attributes import all_or_nothing
from cmarkov.training.vocabulary import Vocabulary, as_vocabulary, has_numbers


def set_start(model: Any, state: Any, probability: float) -> None:
    model._chain()
    _set_probability(model, "startprob_", None, _state(model, state), probability)


def set_transition(model: Any, source: Any, target: Any, probability: float) -> None:
    model._chain()
    _set_probability(model, "transmat_", _state(model, source), _state(model, target), probability)


def set_emission(model: Any, state: Any, symbol: Any, value: float) -> None:
    emissions, row = model._emissions(), _state(model, state)
    if isinstance(emissions, GaussianMixture):
        column = check_integer("component", symbol, 0, emissions.components[1] - 1)
        _set_probability(model, "weights_", row, column, value)
    elif isinstance(emissions, ProbabilityTable):
        names = getattr(model, "vocabulary_", getattr(model, "feature_names_in_", None))
        if names is not None and not isinstance(names, Vocabulary) and len(names) == 1:
            names = None  # the name of the one column of symbols
        column = _position("symbol", symbol, emissions.n_features, names)
        model.emissionprob_ = emissions.probabilities
        _set_probability(model, "emissionprob_", row, column, value)
    elif isinstance(emissions, Gaussian | Poisson):
        names = getattr(model, "feature_names_in_", None)
        column = _position("feature", symbol, emissions.n_features, names)
        if not isinstance(value, numbers.Real):
            raise ValueError(f"value must be a number, not {value!r}")
        gaussian = isinstance(emissions, Gaussian)
        values = emissions.means if isinstance(emissions, Gaussian) else emissions.rates.copy()
        values[row, column] = value
        with all_or_nothing(model):
            setattr(model, "means_" if gaussian else "lambdas_", values)
            model._emissions()
    else:
        raise ValueError(f"{type(model).__name__} has emissions of its own; assign them directly")


def _state(model: Any, state: Any) -> int:
    return _position("state", state, model.n_components, getattr(model, "state_names_", None))


def _position(what: str, key: Any, size: int, names: Any) -> int:
    """An integer is a position, unless the names are integers. Anything else is a name."""
    if names is not None and (not isinstance(key, int | np.integer) or has_numbers(names)):
        key = as_vocabulary(names).index(key, what)
    return check_integer(what, key, 0, size - 1)


def _set_probability(model: Any, name: str, row: int | None, column: int, value: Any) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"a probability must be from 0 to 1, not {value!r}")
    variational = isinstance(model, VariationalBaseHMM)
    if variational and not 0 < float(value) < 1:
        raise ValueError("a variational model cannot forbid anything, so 0 and 1 cannot be set")
    values = model._fitted(f"{name}posterior_" if variational else name)
    place = ... if row is None else row
    if is_sparse(values):
        edited = values.tolil(copy=True).astype(np.float64)
        edited[row] = _rescaled(edited[[row]].toarray()[0], column, float(value))
        setattr(model, name, edited.tocsr())
        return
    edited = values.astype(np.float64)
    confidence = edited[place].sum() if variational else 1.0
    edited[place] = confidence * _rescaled(edited[place], column, float(value))
    if variational:
        model._set_dirichlet(name[:-1], edited)
        return
    from_fit = smoothing.has_unseen(model, name)
    setattr(model, name, edited)
    if from_fit:
        smoothing.note_unseen(model, (name,))
        # A later fit_labeled must not take this zero for something that was merely not seen.
        allowed = dict(getattr(model, "allowed_", {}))
        allowed[name] = np.array(allowed.get(name, np.ones(values.shape)))
        allowed[name][place][column] = bool(value)
        if "allowed_" in vars(model) or not value:
            model.allowed_ = allowed


def _rescaled(weights: FloatArray, column: int, probability: float) -> FloatArray:
    others = weights.copy()
    others[column] = 0
    if others.any():
        others = others / others.sum() * (1 - probability)
    elif probability < 1:
        raise ValueError(
            "every other entry of this row is zero, so none can take the remaining probability; "
            "set one of them instead"
        )
    others[column] = probability
    return others
