"""Emission families as free parameters, scaled so that one unit is about one standard error.

Each is built around current values and the number of rows that each state is thought to explain.
The gradient comes from the same sums as an EM step, by Fisher's identity.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from cmarkov._typing import BoolArray, FloatArray
from cmarkov.emissions import Categorical, Emissions, Gaussian, Moments, Poisson

Decoded = tuple[Emissions, Callable[[Moments], FloatArray]]


class EmissionParameters(Protocol):
    start: FloatArray

    def decode(self, parameters: FloatArray) -> Decoded:
        """The family, and the function from its posterior sums to the gradient."""

    def reported(self, parameters: FloatArray) -> dict[str, FloatArray]:
        """What gets standard errors: means, and signed square roots of everything else."""


class Simplex:
    """Rows of probabilities, as square roots of their ratios to each row's largest."""

    def __init__(self, probabilities: FloatArray, allowed: BoolArray, totals: FloatArray) -> None:
        rows, largest = np.arange(len(allowed)), probabilities.argmax(axis=1)
        self._fixed = np.zeros(allowed.shape)
        self._fixed[rows, largest] = 1
        self._free = allowed & (self._fixed == 0)
        # An entry that starts at 0 would have no gradient.
        ratios = np.maximum(probabilities / probabilities[rows, largest, None], 1e-4)
        counts = np.maximum(totals * probabilities[rows, largest], 1)[:, None]
        self._units = (0.5 * np.sqrt((1 + ratios) / counts))[self._free]
        self.start: FloatArray = np.sqrt(ratios[self._free]) / self._units

    def roots(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Signed square roots of the probabilities, and what each row was divided by."""
        raw = self._fixed.copy()
        raw[self._free] = parameters * self._units
        norms = np.sqrt((raw * raw).sum(axis=1, keepdims=True))
        return raw / norms, norms

    def decode(
        self, parameters: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """The probabilities, and the function from expected counts to the gradient."""
        roots, norms = self.roots(parameters)

        def gradient(counts: FloatArray) -> FloatArray:
            slopes: FloatArray = _over(counts, roots) - roots * counts.sum(axis=1, keepdims=True)
            return np.asarray((2 * slopes / norms)[self._free] * self._units)

        return roots * roots, gradient


def _over(counts: FloatArray, roots: FloatArray) -> FloatArray:
    """A count falls with the square of its root, so the ratio is 0 at 0."""
    return counts / np.where(roots == 0, 1, roots)


class CategoricalParameters:
    def __init__(self, current: Categorical, allowed: BoolArray, rows: FloatArray) -> None:
        self._table = Simplex(current.probabilities, allowed, rows)
        self.start = self._table.start

    def decode(self, parameters: FloatArray) -> Decoded:
        probabilities, gradient = self._table.decode(parameters)
        return Categorical(probabilities), lambda moments: gradient(moments.first)

    def reported(self, parameters: FloatArray) -> dict[str, FloatArray]:
        return {"probabilities": self._table.roots(parameters)[0]}


class PoissonParameters:
    def __init__(self, current: Poisson, rows: FloatArray) -> None:
        self._units = np.broadcast_to(0.5 / np.sqrt(rows)[:, None], current.rates.shape)
        self.start = np.maximum(np.sqrt(current.rates) / self._units, 0.1).ravel()

    def decode(self, parameters: FloatArray) -> Decoded:
        roots = self.reported(parameters)["rates"]

        def gradient(moments: Moments) -> FloatArray:
            slopes: FloatArray = _over(moments.first, roots) - moments.weights * roots
            return (2 * slopes * self._units).ravel()

        return Poisson(roots * roots), gradient

    def reported(self, parameters: FloatArray) -> dict[str, FloatArray]:
        return {"rates": parameters.reshape(self._units.shape) * self._units}


class GaussianParameters:
    """Each covariance is floor + (C A)(C A)ᵀ, and each mean is the current one + C b.

    C is the current covariance's Cholesky factor, which takes out the scale and the correlation of
    the data; A is lower triangular, or diagonal. The floor keeps a variance from collapsing onto
    repeated values, and changes nothing where the optimum is above it.
    """

    def __init__(self, current: Gaussian, floor: FloatArray, rows: FloatArray) -> None:
        k, d = current.n_states, current.n_features
        self._full = current.covariance_type == "full"
        self._means, self._floor = current.means, floor
        self._unit = 1 / np.sqrt(rows)[:, None]
        if self._full:
            self._factors = np.linalg.cholesky(current.covars)
            self._lower = np.tril_indices(d)
            identity = np.eye(d)[self._lower]
        else:
            self._factors, identity = np.sqrt(current.covars), np.ones(d)
        self._shape_unit = self._unit / np.sqrt(1 + identity)
        self.start = np.concatenate([np.zeros(k * d), (identity / self._shape_unit).ravel()])

    def _unpack(self, parameters: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """The means, C A, and the covariances."""
        size = self._means.size
        shifts = parameters[:size].reshape(self._means.shape) * self._unit
        shapes = parameters[size:].reshape(self._shape_unit.shape) * self._shape_unit
        if not self._full:
            roots = self._factors * shapes
            return self._means + self._factors * shifts, roots, self._floor + roots * roots
        triangles = np.zeros_like(self._factors)
        triangles[:, *self._lower] = shapes
        roots = self._factors @ triangles
        means = self._means + np.einsum("kij,kj->ki", self._factors, shifts)
        return means, roots, np.diag(self._floor) + roots @ roots.swapaxes(1, 2)

    def decode(self, parameters: FloatArray) -> Decoded:
        means, roots, covars = self._unpack(parameters)

        def gradient(moments: Moments) -> FloatArray:
            if self._full:
                assert moments.second is not None
                precisions = np.linalg.inv(covars)
                pulled = self._factors.swapaxes(1, 2) @ precisions
                by_shift = np.einsum("kij,kj->ki", pulled, moments.first)
                excess = moments.second - moments.weights[:, :1, None] * covars
                by_shape = (pulled @ excess @ precisions @ roots)[:, *self._lower]
            else:
                pulled = self._factors / covars
                by_shift = pulled * moments.first
                by_shape = pulled * (moments.squares / covars - moments.weights) * roots
            parts = by_shift * self._unit, by_shape * self._shape_unit
            return np.concatenate([part.ravel() for part in parts])

        return Gaussian(means, covars, "full" if self._full else "diag"), gradient

    def reported(self, parameters: FloatArray) -> dict[str, FloatArray]:
        means, _, covars = self._unpack(parameters)
        variances = covars.diagonal(0, 1, 2) if self._full else covars
        return {"means": means, "standard_deviations": variances**0.25}
