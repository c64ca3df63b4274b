"""Posterior-weighted sums that can be added and scaled."""

import numpy as np

from cmarkov._native.gaussian import is_off_center, moved_sums
from cmarkov._native.small import NO_EVIDENCE as NO_EVIDENCE
from cmarkov._typing import FloatArray


class Moments:
    """The engine's `Statistics` together with the centers they were taken about.

    ``a + b`` pools two batches, even if their centers differ, and ``0.9 * a`` discounts one.
    """

    __slots__ = ("centers", "first", "observed", "occupancy", "second")
    __array_ufunc__ = None  # so that a NumPy scalar defers to __rmul__

    def __init__(
        self,
        occupancy: FloatArray,
        observed: FloatArray | None,
        first: FloatArray,
        second: FloatArray | None = None,
        centers: FloatArray | None = None,
    ) -> None:
        self.occupancy = occupancy
        self.observed = observed
        self.first = first
        self.second = second
        self.centers = centers

    @property
    def weights(self) -> FloatArray:
        """The weight behind each entry of ``first``."""
        if self.observed is None:
            return self.occupancy.repeat(self.first.shape[1]).reshape(self.first.shape)
        return self.observed

    @property
    def squares(self) -> FloatArray:
        """The (C, D) sums of squares: ``second`` or its diagonals."""
        assert self.second is not None
        return self.second if self.second.ndim == 2 else self.second.diagonal(0, 1, 2)

    def about(self, centers: FloatArray | None) -> "Moments":
        """The same sums about other centers."""
        if centers is self.centers or centers is None or self.centers is None:
            return self
        first, second = moved_sums(self, centers)
        return Moments(self.occupancy, self.observed, first, second, centers)

    def sample_means(self) -> FloatArray:
        """The weighted means of the data; the centers where there is no evidence."""
        shift = self.first / np.maximum(self.weights, NO_EVIDENCE)
        return shift if self.centers is None else self.centers + shift

    def is_off_center(self, least_variance: FloatArray | float = 0.0) -> bool:
        """Whether the data lie so far from a center that their variance has lost six digits."""
        return self.second is not None and is_off_center(self, least_variance)

    def __add__(self, other: "Moments") -> "Moments":
        left, right = self, other
        if self.centers is not None and other.centers is not self.centers:
            # Moving sums away from their data costs precision, so meet at the pooled mean.
            weights = self.weights + other.weights
            share = other.weights / np.maximum(weights, NO_EVIDENCE)
            means = self.sample_means()
            pooled = means + share * (other.sample_means() - means)
            left, right = self.about(pooled), other.about(pooled)
        return Moments(
            left.occupancy + right.occupancy,
            None if left.observed is None else left.weights + right.weights,
            left.first + right.first,
            None if left.second is None or right.second is None else left.second + right.second,
            left.centers,
        )

    def __mul__(self, factor: float) -> "Moments":
        return Moments(
            factor * self.occupancy,
            None if self.observed is None else factor * self.observed,
            factor * self.first,
            None if self.second is None else factor * self.second,
            self.centers,
        )

    __rmul__ = __mul__
