"""Changes to an estimator's attributes that hold for EM and variational models alike."""

from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.plain import overrides_any
from cmarkov._typing import FloatArray, IntArray
from cmarkov.base import VariationalBaseHMM
from cmarkov.base.smoothing import support

#: The attributes behind each letter of ``params``, of which a model has some.
PARAMETERS = {
    "s": ("startprob_", "startprob_posterior_", "startprob_subnorm_"),
    "t": ("transmat_", "transmat_posterior_", "transmat_subnorm_"),
    "e": ("emissionprob_", "emissionprob_posterior_", "emissionprob_log_subnorm_"),
    "m": ("means_", "means_posterior_", "beta_posterior_"),
    "c": ("covars_", "_covars_", "dof_posterior_", "scale_posterior_"),
    "w": ("weights_",),
    "l": ("lambdas_",),
}
_LETTERS = {name: letter for letter, names in PARAMETERS.items() for name in names}


class overriding:
    """Give the model these attributes for a while."""

    def __init__(self, model: Any, **values: Any) -> None:
        self.model, self.values = model, values

    def __enter__(self) -> None:
        self.before = vars(self.model).copy()
        vars(self.model).update(self.values)

    def __exit__(self, *error: object) -> None:
        attributes = vars(self.model)
        for name in self.values:
            if name in self.before:
                attributes[name] = self.before[name]
            else:
                attributes.pop(name, None)


class all_or_nothing:
    """Put every attribute back after an error or Ctrl-C. Arrays must not be changed in place."""

    def __init__(self, model: Any) -> None:
        self.model = model

    def __enter__(self) -> None:
        self.before = vars(self.model).copy()

    def __exit__(self, error: type[BaseException] | None, *details: object) -> None:
        if error is not None:
            self.model.__dict__ = self.before


def has_custom_steps(model: Any) -> bool:
    """Whether a subclass has a hand in the E-step or the M-step."""
    return overrides_any(model, (*model._ESTEP_HOOKS, "_do_estep", "_do_mstep"))


def fresh_letters(model: Any) -> set[str]:
    """The parameters that a fit does not start from the values they have now."""
    attributes, fresh = vars(model), set(PARAMETERS)
    for name in attributes.keys() & _LETTERS.keys():
        if _LETTERS[name] not in model.init_params:
            fresh.discard(_LETTERS[name])
    return fresh


def rows_scaled(matrix: Any, factors: FloatArray) -> Any:
    """A dense or sparse matrix with each row multiplied by its factor."""
    if not is_sparse(matrix):
        return matrix * factors[..., None]
    scaled = matrix.tocsr().astype(np.float64)
    scaled.data *= factors.repeat(np.diff(scaled.indptr))
    return scaled


def reordered(name: str, values: Any, order: IntArray) -> Any:
    """A parameter with its states in this order, on both axes if it is a transition matrix."""
    values = values.tocsr() if is_sparse(values) else np.asarray(values)
    if not name.startswith("transmat"):
        return values[order]
    square = values[order][:, order]
    return square.sorted_indices() if is_sparse(square) else np.ascontiguousarray(square)


def row_sums(matrix: Any) -> FloatArray:
    return np.asarray(matrix.sum(axis=-1)).reshape(matrix.shape[:-1])


def set_rows(model: Any, name: str, weights: Any) -> None:
    """Set a parameter to the normalised rows. A Dirichlet posterior keeps its confidence."""
    probabilities = rows_scaled(weights, np.asarray(1 / row_sums(weights)))
    if isinstance(model, VariationalBaseHMM):
        confidence = row_sums(model._fitted(f"{name}posterior_"))
        model._set_dirichlet(name[:-1], rows_scaled(probabilities, confidence))
    else:
        setattr(model, name, probabilities)


def make_uniform(model: Any, name: str) -> None:
    """Give equal probability to everything that is allowed."""
    set_rows(model, name, support(model._fitted(name)))
