"""Numbers the states in an order that does not depend on how a fit began."""

from typing import Any

import numpy as np

from cmarkov._checks import well_formed
from cmarkov._loaded import is_sparse
from cmarkov._native.forecast import mix
from cmarkov._typing import FloatArray, IntArray
from cmarkov.base.forecast import family_moments
from cmarkov.emissions.parameters import check_shape, finite
from cmarkov.training.attributes import PARAMETERS, all_or_nothing, reordered
from cmarkov.training.stepwise import renumbering
from cmarkov.training.vocabulary import Vocabulary, as_vocabulary

_PRIORS = ("startprob", "transmat", "emissionprob", "means", "beta", "dof", "scale")
_PER_STATE = (
    *(name for names in PARAMETERS.values() for name in names),
    *(f"{name}_prior_" for name in _PRIORS),
    "endprob_",
    "evidence_",
    "_unseen_startprob_",
    "_unseen_transmat_",
)
_SHARED_IF_TIED = ("_covars_", "dof_", "scale_")


def sort_states(model: Any, by: Any) -> IntArray:
    model._check()
    if model._emissions() is None:
        raise ValueError(f"{type(model).__name__} has emissions of its own, which cannot be moved")
    order: IntArray = np.lexsort(_keys(model, by).T[::-1])
    _require_equal_priors(model, order)
    tied = getattr(model, "covariance_type", None) == "tied"
    with all_or_nothing(model), renumbering(model, order):
        for name in _PER_STATE:
            values = vars(model).get(name)
            if values is not None and not (tied and name.startswith(_SHARED_IF_TIED)):
                vars(model)[name] = reordered(name, values, order)
        if "allowed_" in vars(model):
            allowed = model.allowed_.items()
            model.allowed_ = {name: reordered(name, values, order) for name, values in allowed}
        if "state_names_" in vars(model):
            names = as_vocabulary(model.state_names_)
            model.state_names_ = Vocabulary(names.decode(order), names.unknown)
    return order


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
    means, variances, table = family_moments(emissions)
    if table is None:
        return means, variances
    numbers = np.arange(table.shape[1], dtype=np.float64)[:, None]
    return mix(table, numbers, np.zeros_like(numbers))


def _require_equal_priors(model: Any, order: IntArray) -> None:
    """Constructor arguments never change, so one that tells states apart pins them."""
    n_states, tied = len(order), getattr(model, "covariance_type", None) == "tied"
    for name, value in model.get_params(deep=False).items():
        if not name.endswith(("_prior", "_weight")) or not np.ndim(value):
            continue
        values = well_formed(value, name) if is_sparse(value) else np.asarray(value)
        if name == "transmat_prior" and not is_sparse(values):
            values = np.broadcast_to(values, (n_states, n_states))
        by_feature = name.startswith(("means", "lambdas", "emissionprob", "covars_prior", "scale"))
        shared = tied and name.startswith(("covars_prior", "scale")) and values.ndim == 2
        if values.shape[0] != n_states or shared:
            continue
        if by_feature and values.shape == (model.n_features,):
            continue
        if (reordered(name, values, order) != values).sum():
            raise ValueError(f"{name} differs between states, so they cannot change places")
