"""The four covariance types, and lower bounds on them.

A *spread* holds one entry per component: (C, D) variances or (C, D, D) matrices.
"""

import math
from typing import NamedTuple

import numpy as np

from cmarkov._native.gaussian import at_least, excess_over, first_asymmetric, pooled
from cmarkov._native.small import covariance_factors
from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.emissions.parameters import MAX_TABLE_SIZE, finite, positive
from cmarkov.emissions.scale import DataScale
from cmarkov.inference.densities import whitening

#: The axes of each type's compact form, in a model with one Gaussian per state.
_AXES = {
    "spherical": ("n_components",),
    "diag": ("n_components", "n_features"),
    "tied": ("n_features", "n_features"),
    "full": ("n_components", "n_features", "n_features"),
}
COVARIANCE_TYPES = frozenset(_AXES)
# The share of its own diagonal that a matrix must exceed for its factorisation to be trusted.
_CONDITION = 1e-13


def has_matrices(covariance_type: str) -> bool:
    """Whether the type has off-diagonal entries. Raises ValueError for an unknown type."""
    if not isinstance(covariance_type, str) or covariance_type not in _AXES:
        raise ValueError(
            f"covariance_type must be one of {sorted(COVARIANCE_TYPES)}, not {covariance_type!r}"
        )
    return covariance_type in ("full", "tied")


def compact_shape(
    covariance_type: str, components: tuple[int, ...], n_features: int
) -> tuple[int, ...]:
    """The shape of ``covars``. Tied matrices are shared along the last axis of the components."""
    tail = (n_features,) * (2 if has_matrices(covariance_type) else covariance_type == "diag")
    return (components[:-1] if covariance_type == "tied" else components) + tail


def check_size(covariance_type: str, n_gaussians: int, n_features: int) -> None:
    if n_gaussians * n_features ** (1 + has_matrices(covariance_type)) > MAX_TABLE_SIZE:
        raise ValueError(
            f"{n_gaussians:,} {covariance_type!r} covariances of {n_features:,} features have more "
            f"than {MAX_TABLE_SIZE:,} entries; X must have one row for each step"
        )


def n_free(covariance_type: str, components: tuple[int, ...], n_features: int) -> int:
    """The number of free parameters."""
    size = math.prod(compact_shape(covariance_type, components, n_features))
    return size // n_features * (n_features + 1) // 2 if has_matrices(covariance_type) else size


def to_spread(
    covars: FloatArray, covariance_type: str, components: tuple[int, ...], n_features: int
) -> FloatArray:
    if covariance_type == "spherical":
        return covars.reshape(-1, 1).repeat(n_features, axis=1)
    if covariance_type == "diag":
        return covars if covars.ndim == 2 else covars.reshape(-1, n_features)
    matrices = covars.reshape(-1, n_features, n_features)
    return matrices.repeat(components[-1], axis=0) if covariance_type == "tied" else matrices


def to_compact(spread: FloatArray, covariance_type: str, components: tuple[int, ...]) -> FloatArray:
    if len(components) == 1 and covariance_type in ("diag", "full"):
        return spread
    shape = compact_shape(covariance_type, components, spread.shape[1])
    if covariance_type == "spherical":
        return spread[:, 0].copy().reshape(shape)
    if covariance_type == "tied":
        return spread[:: components[-1]].copy().reshape(shape)
    return spread.reshape(shape)


def to_matrices(spread: FloatArray) -> FloatArray:
    return spread if spread.ndim == 3 else spread[:, :, None] * np.eye(spread.shape[1])


def sharing(covariance_type: str, components: tuple[int, ...]) -> tuple[int, bool]:
    """How many components share a matrix, and whether the features share a variance."""
    return components[-1] if covariance_type == "tied" else 1, covariance_type == "spherical"


def pool(values: FloatArray, covariance_type: str, n_tied: int) -> FloatArray:
    """Give each entry the mean of the entries that share one parameter with it."""
    if covariance_type in ("diag", "full"):
        return values
    return pooled(values, n_tied, covariance_type == "spherical")


def check_values(name: str, covars: ArrayLike, covariance_type: str) -> FloatArray:
    """Positive variances or finite symmetric matrices. Definiteness is checked on factorising."""
    if not has_matrices(covariance_type):
        return positive(name, covars)
    matrices = finite(name, covars)
    if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2]:
        raise ValueError(f"{covariance_type!r} {name} must hold square matrices")
    if (index := first_asymmetric(matrices)) >= 0:
        place = [int(i) for i in np.unravel_index(index, matrices.shape[:-2] or (1,))]
        raise ValueError(f"{name}{place if matrices.ndim > 2 else ''} must be symmetric")
    return matrices


def check_definite(name: str, matrices: FloatArray) -> None:
    for index in () if _is_definite(matrices) else np.ndindex(matrices.shape[:-2]):
        if not _is_definite(matrices[index]):
            raise ValueError(f"{name}{list(index) or ''} must be positive-definite") from None


def from_any_form(
    name: str, values: ArrayLike, covariance_type: str, n_states: int | None = None
) -> FloatArray:
    """The compact form, from itself or from the full matrices that ``covars_`` returns."""
    covars = finite(name, values)
    matrices = has_matrices(covariance_type)
    square = covars.ndim == 3 and covars.shape[1] == covars.shape[2] and covars.size
    if square and not matrices:
        variances = covars.diagonal(0, 1, 2)
        if np.count_nonzero(covars) > np.count_nonzero(variances):
            raise ValueError(f"{covariance_type!r} {name} cannot have off-diagonal entries")
        covars = variances.copy()
    if covariance_type == "spherical" and covars.ndim > 1 and covars.size:
        variances = covars.reshape(len(covars), -1)
        if (variances != variances[:, :1]).any():
            raise ValueError(f"'spherical' {name} must have one variance for each state")
        covars = variances[:, 0].copy()
    if covariance_type == "tied" and square:
        if (covars != covars[0]).any():
            raise ValueError(f"'tied' {name} must be the same matrix for every state")
        covars = covars[0]
    axes = _AXES[covariance_type]
    if covars.ndim != len(axes) or (
        covariance_type != "tied" and n_states not in (None, len(covars))
    ):
        raise ValueError(
            f"{covariance_type!r} {name} must have shape ({', '.join(axes)}), not {covars.shape}"
        )
    return covars


def _is_definite(matrices: FloatArray) -> bool:
    return covariance_factors(matrices) is not None


class Floor(NamedTuple):
    """A lower bound on covariances: (D,) variances, or a (D, D) matrix in the Loewner order."""

    bound: FloatArray

    @classmethod
    def fixed(cls, variance: float, scale: DataScale, covariance_type: str) -> "Floor":
        """The same least variance in every direction. Zero still leaves a usable density."""
        return cls._of(np.maximum(variance, 1e-24 * scale.noise), None, covariance_type)

    @classmethod
    def relative(cls, share: float, scale: DataScale, covariance_type: str) -> "Floor":
        """A bound in proportion to the data, low where their columns are nearly collinear."""
        return cls._of(scale.least_variances(share), scale.correlation, covariance_type)

    @classmethod
    def _of(
        cls, variances: FloatArray, correlation: FloatArray | None, covariance_type: str
    ) -> "Floor":
        if covariance_type == "spherical":
            return cls(np.full_like(variances, variances.mean()))
        if not has_matrices(covariance_type):
            return cls(variances)
        if correlation is None:
            return cls(np.diag(variances))
        size = np.sqrt(0.9999 * variances)
        bound = correlation * (size[:, None] * size)
        bound.flat[:: len(size) + 1] = variances
        return cls(bound)

    @property
    def variances(self) -> FloatArray:
        return self.bound if self.bound.ndim == 1 else self.bound.diagonal()

    def apply(self, spread: FloatArray) -> FloatArray:
        """The most likely covariances within the bound, so that EM still never descends."""
        if spread.ndim == 2:
            return at_least(spread, self.bound)
        excess = excess_over(spread, self.bound, _CONDITION)
        if _is_definite(excess):
            return spread
        raised = spread.copy()
        factor = np.asarray(np.linalg.cholesky(self.bound), np.float64)
        for index in range(len(spread)):
            if index and np.array_equal(spread[index], spread[index - 1]):  # tied
                raised[index] = raised[index - 1]
            elif not _is_definite(excess[index]):
                raised[index] = self._raise(spread[index], factor)
        return raised

    def _raise(self, matrix: FloatArray, factor: FloatArray) -> FloatArray:
        """Lift one matrix, given the bound's Cholesky factor."""
        if not _is_definite(matrix + self.bound):  # its sums have lost digits
            sizes = np.sqrt(np.abs(matrix.diagonal()) + self.variances)[:, None]
            values, vectors = np.linalg.eigh(matrix / sizes / sizes.T)
            root = sizes * vectors * np.sqrt(np.maximum(values, 0.0))
            matrix = root @ root.T
        # In the bound's units the matrix has eigenvalues v, and only those below 1 matter. They
        # are found from 1 / (1 + v), since huge ones would otherwise drown them.
        shares = whitening(_safely_definite(matrix + self.bound)) @ factor
        values, vectors = np.linalg.eigh(shares.T @ shares)
        lift = factor @ (vectors * np.sqrt(2 - 1 / np.maximum(values, 0.5)))
        # Both terms of the sum are added, never rebuilt, so large entries keep their digits.
        raised: FloatArray = matrix + lift @ lift.T
        np.fill_diagonal(raised, np.maximum(raised.diagonal(), self.variances))
        return _safely_definite(raised)


def _safely_definite(matrix: FloatArray) -> FloatArray:
    """Widens the diagonal in place, if rounding has left uneven eigenvalues all but singular."""
    diagonal, margin = matrix.diagonal().copy(), _CONDITION
    while margin < 1 and not _is_definite(matrix - np.diag(_CONDITION * diagonal)):
        margin *= 10
        np.fill_diagonal(matrix, diagonal * (1 + margin))
    return matrix
