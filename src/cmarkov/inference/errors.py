"""Finds out which value the kernels refused. This runs only after they have."""

from typing import TYPE_CHECKING

import numpy as np

from cmarkov._checks import as_doubles, require, require_weights
from cmarkov._loaded import is_sparse
from cmarkov._native.small import inverse_cholesky
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.inference import densities

if TYPE_CHECKING:
    from cmarkov.inference.problem import Model

_ROWS_AT_ONCE = 1 << 16
_LARGEST_COUNT = 2**53


class ImpossibleSequenceError(ValueError):
    """A sequence has probability zero, so it has no posteriors and no best path.

    Attributes:
        sequence: its index.
        step: the first step, counted within the sequence, that no path can explain.
    """

    def __init__(self, sequence: int, step: int, cause: str) -> None:
        super().__init__(sequence, step, cause)
        self.sequence, self.step, self.cause = sequence, step, cause

    def __str__(self) -> str:
        return (
            f"sequence {self.sequence} is impossible under the model at step {self.step}: "
            f"{self.cause}"
        )


def check_chain(model: "Model", bounds: IntArray | None) -> None:
    require_weights(as_doubles(model.startprob, "startprob"), "startprob")
    if model.endprob is not None:
        require_weights(as_doubles(model.endprob, "endprob"), "endprob")
    if is_sparse(model.transmat):
        entries = model.transmat.tocoo()
        for at in np.flatnonzero(~((entries.data >= 0) & (entries.data < np.inf)))[:1]:
            raise ValueError(
                f"transmat[{entries.row[at]}, {entries.col[at]}] is {entries.data[at]}, "
                "but it must be finite and not negative"
            )
        return
    transmat = as_doubles(model.transmat, "transmat")
    if transmat.ndim == 3 and bounds is not None:
        transmat = transmat.copy()
        unused = bounds[(bounds > 0) & (bounds <= len(transmat))] - 1
        transmat[unused] = 0
    require_weights(transmat, "transmat")


def check_density(density: densities.Density) -> None:
    if density.parameters is None:
        return
    if density.whitening is None:
        name = "rates" if density.family == densities.POISSON else "emission probabilities"
        require_weights(density.parameters, name)
        return
    for name, values in (("means", density.parameters), ("centers", density.centers)):
        if values is not None:
            require(np.isfinite(values), values, name, "must be finite")
    if density.log_weights is not None:
        require(density.log_weights < np.inf, density.log_weights, "log_weights", "must be finite")
    for component, whitening in enumerate(density.whitening):
        scales = whitening if whitening.ndim == 1 else np.diagonal(whitening)
        if not (np.isfinite(whitening).all() and (scales > 0).all()):
            raise ValueError(f"the covariance of component {component} must be finite and positive")


def _check_precisions(factors: FloatArray) -> None:
    """Gaps under full covariances are filled in from their inverses, which must not overflow."""
    with np.errstate(over="ignore"):
        precisions = np.square(inverse_cholesky(factors)).sum(axis=1)
    for component, feature in np.argwhere(~(precisions < 1e308))[:1]:
        raise ValueError(
            f"given the other features, the variance of feature {feature} in component {component} "
            "is below 1e-308, which is too small for data with missing values; rescale that feature"
        )


def check_data(density: densities.Density, X: Array) -> None:
    for first in range(0, len(X), _ROWS_AT_ONCE):
        rows = X[first : first + _ROWS_AT_ONCE]
        if density.parameters is None:
            require(rows < np.inf, rows, "log_emissions", "must be finite or -inf", first)
            continue
        if density.whitening is not None:
            require(~np.isinf(rows), rows, "X", "must be finite, or NaN if missing", first)
            if density.family == densities.FULL and np.ptp(1 * np.isnan(rows), axis=1).any():
                _check_precisions(density.whitening)
            continue
        if density.family == densities.TABLE:
            largest = density.parameters.shape[1] - 1
            rule = f"must be a symbol: a whole number from 0 to {largest}"
        else:
            largest = _LARGEST_COUNT
            rule = "must be a count: a non-negative integer of at most 2**53"
        values = rows.astype(np.float64)
        valid = (values >= 0) & (values <= largest) & (values == np.floor(values))
        require(valid | np.isnan(values), rows, "X", rule, first)
        if density.family == densities.MULTINOMIAL:
            totals = np.nansum(values, axis=1)
            require(totals <= largest, totals, "the total of X", "must be at most 2**53", first)


def check_labels(labels: IntArray, n_states: int) -> None:
    rule = f"must be a state from 0 to {n_states - 1}, or -1 if unlabelled"
    require((labels >= -1) & (labels < n_states), labels, "labels", rule)
