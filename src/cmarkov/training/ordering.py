"""Numbers the states in an order that does not depend on how a fit began."""

from typing import Any

import numpy as np

from cmarkov._checks import is_sparse
from cmarkov._typing import FloatArray, IntArray
from cmarkov.emissions import Gaussian, GaussianMixture, Poisson, covariances
from cmarkov.emissions.parameters import check_shape, finite
from cmarkov.training.attributes import PARAMETERS, all_or_nothing
from cmarkov.training.vocabulary import Vocabulary, as_vocabulary

_PRIORS = ("startprob", "transmat", "emissionprob", "means", "beta", "dof", "scale")
_PER_STATE = (
    *(name for names in PARAMETERS.values() for name in names),
    *(f"{name}_prior_" for name in _PRIORS),
    "endprob_",
    "evidence_",
)
_SHARED_IF_TIED = ("_covars_", "dof_", "scale_")


def sort_states(model: Any, by: Any) -> IntArray:
    model._check()
    if model._emissions() is None:
        raise ValueError(f"{type(model).__name__} has emissions of its own, which cannot be moved")
    order: IntArray = np.lexsort(_keys(model, by).T[::-1])
    _require_equal_priors(model, order)
    tied = getattr(model, "covariance_type", None) == "tied"
    with all_or_nothing(model):
        for name in _PER_STATE:
            values = vars(model).get(name)
            if values is not None and not (tied and name.startswith(_SHARED_IF_TIED)):
                vars(model)[name] = _reordered(name, values, order)
        if "allowed_" in vars(model):
            allowed = model.allowed_.items()
            model.allowed_ = {name: _reordered(name, values, order) for name, values in allowed}
        if "state_names_" in vars(model):
            names = as_vocabulary(model.state_names_)
            model.state_names_ = Vocabulary(names.decode(order), names.unknown)
    return order


def _reordered(name: str, values: Any, order: IntArray) -> Any:
    values = values.tocsr() if is_sparse(values) else np.asarray(values)
    if not name.startswith("transmat"):
        return values[order]
    square = values[order][:, order]
    return square.sorted_indices() if is_sparse(square) else np.ascontiguousarray(square)


def _keys(model: Any, by: Any) -> FloatArray:
    """A row for each state, in which later columns break ties."""
    means, variances = _means_and_variances(model._emissions())
    if not isinstance(by, str):
        given = finite("by", by)
        check_shape("by", given, (model.n_components,))
        return given[:, None]
    if by == "mean":
        return np.column_stack([means, variances])
    if by == "variance":
        return np.column_stack([variances.sum(axis=1), means])
    if by == "frequency":
        from cmarkov.chain.solvers import stationary_distribution

        return np.column_stack([-stationary_distribution(model._chain()[1]), means])
    raise ValueError(
        f"by must be 'mean', 'variance', 'frequency' or a number for each state, not {by!r}"
    )


def _means_and_variances(emissions: Any) -> tuple[FloatArray, FloatArray]:
    """Those of each feature in each state. Symbols and categories count as their numbers."""
    if isinstance(emissions, Poisson):
        return emissions.rates, emissions.rates
    if isinstance(emissions, Gaussian):
        shape = emissions.n_states, -1, emissions.n_features
        values = emissions.centers.reshape(shape)
        spread = covariances.to_matrices(emissions.spread).diagonal(0, 1, 2).reshape(shape)
        mixture = isinstance(emissions, GaussianMixture)
        weights = vars(emissions)["weights"][..., None] if mixture else 1.0
    else:
        values, spread = np.arange(emissions.n_features)[:, None] * 1.0, np.zeros((1, 1, 1))
        weights = emissions.probabilities[..., None]
    means = (weights * values).sum(axis=1)
    return means, (weights * (spread + (values - means[:, None]) ** 2)).sum(axis=1)


def _require_equal_priors(model: Any, order: IntArray) -> None:
    """Constructor arguments never change, so one that tells states apart pins them."""
    n_states, tied = len(order), getattr(model, "covariance_type", None) == "tied"
    for name, value in model.get_params(deep=False).items():
        if not name.endswith(("_prior", "_weight")) or not np.ndim(value):
            continue
        values = value if is_sparse(value) else np.asarray(value)
        if name == "transmat_prior" and not is_sparse(values):
            values = np.broadcast_to(values, (n_states, n_states))
        by_feature = name.startswith(("means", "lambdas", "emissionprob", "covars_prior", "scale"))
        shared = tied and name.startswith(("covars_prior", "scale")) and values.ndim == 2
        if values.shape[0] != n_states or shared:
            continue
        if by_feature and values.shape == (model.n_features,):
            continue
        if (_reordered(name, values, order) != values).sum():
            raise ValueError(f"{name} differs between states, so they cannot change places")
