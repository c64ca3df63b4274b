"""What every emission family provides."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from cmarkov._native.arguments import has_any
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.sampling import Emitter, draw_observations
from cmarkov.inference import engine
from cmarkov.inference.densities import TABLE, Density, Statistics


class Emissions(ABC):
    """One distribution of observations per state."""

    #: hmmlearn's letters for the parameters.
    letters: ClassVar[str]
    n_states: int
    n_features: int
    #: The points that sums are taken about, or None for zero.
    centers: FloatArray | None = None

    @abstractmethod
    def density(self) -> Density:
        """The form that the kernels evaluate."""

    @abstractmethod
    def updated(self, moments: Moments, prior: Any = None, params: str | None = None) -> Self:
        """The M-step. A parameter with no evidence keeps its value.

        ``params`` holds hmmlearn's letters for the parameters to update; None is all of them.
        """

    @abstractmethod
    def log_prior(self, prior: Any) -> float:
        """What `updated` maximises besides the likelihood, up to a constant."""

    @abstractmethod
    def n_parameters(self) -> dict[str, int]:
        """The number of free scalars behind each letter of ``params``."""

    @abstractmethod
    def emitter(self, n_rows: int) -> Emitter:
        """The form that the sampler draws so many rows from."""

    def check_definite(self) -> None:  # noqa: B027
        """Check what the constructor leaves to `density`, because it takes a factorisation."""

    def is_among(self, params: str) -> bool:
        """Whether these letters name any of its parameters."""
        return has_any(params, self.letters)

    def moments(self, statistics: Statistics, centers: FloatArray | None = None) -> Moments:
        """The engine's sums for `density`, or for it with other centers, ready to add and scale."""
        return Moments(*statistics, self.centers if centers is None else centers)

    def no_moments(self) -> Moments:
        """The sums over no rows."""
        density = self.density()
        assert density.parameters is not None
        shape = density.parameters.shape
        second = None if density.whitening is None else np.zeros(density.whitening.shape)
        observed = None if density.family == TABLE else np.zeros(shape)
        return Moments(np.zeros(shape[0]), observed, np.zeros(shape), second, self.centers)

    def weighted_moments(self, X: ArrayLike, posteriors: ArrayLike) -> Moments:
        """The sums over the rows of X under given (n_rows, n_states) weights."""
        density = self.density()
        moments = self.moments(engine.statistics(density, X, posteriors))
        if not moments.is_off_center():
            return moments
        centers = moments.sample_means()
        return self.moments(
            engine.statistics(density._replace(centers=centers), X, posteriors), centers
        )

    def from_labels(self, rows: Array, labels: IntArray, params: str, random: Random) -> Self:
        """Starting values from a guess at each row's state. None is zero, which EM never leaves."""
        return self.updated(self._label_moments(rows, labels, 0.05), None, params)

    def _label_moments(self, rows: Array, labels: IntArray, doubt: float) -> Moments:
        """The sums if a share ``doubt`` of each row belongs to all the states alike."""
        total, step = None, max(1, 2**20 // self.n_states)
        for first in range(0, len(rows), step):
            part = labels[first : first + step]
            weights = np.full((len(part), self.n_states), doubt / self.n_states)
            weights.put(np.arange(0, weights.size, self.n_states) + part, weights[0, 0] + 1 - doubt)
            moments = self.weighted_moments(rows[first : first + step], weights)
            total = moments if total is None else total + moments
        return total or self.no_moments()

    def log_densities(self, X: ArrayLike) -> FloatArray:
        """The (n_rows, n_states) log densities."""
        return engine.log_densities(self.density(), X)

    def sample(self, states: ArrayLike, random: Random) -> Array:
        """One row of observations for each of the given states."""
        path = np.asarray(states)
        if path.ndim != 1 or (path.size and path.dtype.kind not in "iu"):
            raise ValueError("states must be a 1-D array of integers")
        if path.size and not 0 <= path.min() <= path.max() < self.n_states:
            raise ValueError(f"states must lie between 0 and {self.n_states - 1}")
        return draw_observations(self.emitter(len(path)), path.astype(np.int64), random)
