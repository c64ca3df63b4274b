"""The distribution of the time to reach a set of states."""

from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._typing import ArrayLike, BoolArray, FloatArray
from cmarkov.chain.graph import Matrix, entry_rows
from cmarkov.chain.solvers import hitting_probabilities, hitting_times
from cmarkov.ctmc.generator import as_times
from cmarkov.ctmc.transient import Uniformizer

_LOG_TIME_TOLERANCE = 1e-10
_LOG_LONGEST_TIME = 709.0


class StoppedChain:
    """A chain that stops at its targets. It serves any number of starting distributions."""

    def __init__(self, generator: Matrix, targets: BoolArray, unit: str | None = None) -> None:
        if not targets.any():
            raise ValueError("targets must name at least one state")
        stopped = generator.copy()
        if is_sparse(stopped):
            stopped.data[targets[entry_rows(stopped)]] = 0
            stopped.eliminate_zeros()
        else:
            stopped[targets] = 0
        self.targets, self.unit = targets, unit
        self.uniformizer = Uniformizer(stopped)
        inside = targets.astype(np.float64)
        # Each is summed from its own states, never taken from 1, so both tails stay accurate.
        self.measures = np.column_stack([inside, 1 - inside, stopped @ inside])

    @cached_property
    def means(self) -> FloatArray:
        return hitting_times(self.uniformizer.generator, self.targets)

    @cached_property
    def probabilities(self) -> FloatArray:
        nothing = np.zeros_like(self.targets)
        return hitting_probabilities(self.uniformizer.generator, self.targets, nothing)


class FirstPassage:
    """The time until a target state is first reached.

    Made by `CTMC.first_passage` and `HiddenCTMC.remaining_life`. Each method takes a number or an
    array and returns the same shape.

    Attributes:
        start: the distribution over states at time 0.
    """

    def __init__(self, chain: StoppedChain, start: FloatArray) -> None:
        self._chain = chain
        self.start = start

    @property
    def mean(self) -> float:
        """The expected time; inf if the targets may never be reached."""
        possible = self.start > 0
        return float(self.start[possible] @ self._chain.means[possible])

    @property
    def median(self) -> float:
        """The time by which a target has been reached with probability one half."""
        return float(self.quantile(0.5))

    @property
    def probability(self) -> float:
        """The probability of ever reaching a target."""
        if self.mean < np.inf:
            return 1.0
        return min(1.0, float(self.start @ self._chain.probabilities))

    def cdf(self, t: ArrayLike) -> Any:
        """The probability of having reached a target by time ``t``."""
        return np.minimum(self._evaluate(as_times(t, unit=self._chain.unit))[0], 1.0)

    def survival(self, t: ArrayLike) -> Any:
        """The probability of not having reached a target by time ``t``."""
        return np.minimum(self._evaluate(as_times(t, unit=self._chain.unit))[1], 1.0)

    def pdf(self, t: ArrayLike) -> Any:
        """The probability density at time ``t``."""
        return self._evaluate(as_times(t, unit=self._chain.unit))[2]

    def quantile(self, p: ArrayLike) -> Any:
        """The earliest time at which `cdf` reaches ``p``; inf if it never does."""
        levels = np.asarray(p, dtype=np.float64)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"p must lie between 0 and 1, not {p!r:.60}")
        at_once, later, _ = self.start @ self._chain.measures
        ever = 1.0 if self.mean < np.inf else self.probability * (1 - 1e-12)
        times = np.where((levels <= at_once) | (later == 0), 0.0, np.inf)
        sought = (times > 0) & (levels < ever)
        if sought.any():
            times[sought] = self._invert(levels[sought])
        return times[()]

    def __repr__(self) -> str:
        low, median, high = self.quantile([0.05, 0.5, 0.95])
        ever = "" if self.mean < np.inf else f", probability {self.probability:.4g}"
        return (
            f"FirstPassage(mean {self.mean:.4g}, median {median:.4g}, "
            f"90% between {low:.4g} and {high:.4g}{ever})"
        )

    def _evaluate(self, times: FloatArray) -> FloatArray:
        """The cdf, the survival and the density, stacked."""
        solution = self._chain.uniformizer.solve(self.start, times.ravel())
        return (solution.distributions @ self._chain.measures).T.reshape(3, *times.shape)

    def _invert(self, levels: FloatArray) -> FloatArray:
        """Newton's method for the log odds against log time, kept inside a shrinking bracket."""
        goal = np.log(levels) - np.log1p(-levels)
        guess = self.mean if self.mean < np.inf else 1 / self._chain.uniformizer.rate
        x = np.full(len(levels), np.log(guess))
        low, high = np.full_like(x, -np.inf), np.full_like(x, np.inf)
        stride = 0.5
        for _ in range(200):
            times = np.exp(np.minimum(x, _LOG_LONGEST_TIME))
            cdf, survival, density = self._evaluate(times)
            with np.errstate(all="ignore"):
                excess = np.log(cdf) - np.log(survival) - goal
                low, high = np.where(excess <= 0, x, low), np.where(excess >= 0, x, high)
                newton = x - excess / (times * density * (1 / cdf + 1 / survival))
                fallback = np.where(
                    np.isfinite(high - low), (low + high) / 2, x - np.sign(excess) * stride
                )
                usable = (newton >= low) & (newton <= high) & (np.abs(newton - x) <= stride)
            previous, x = x, np.where(usable, newton, fallback)
            if np.abs(x - previous).max() < _LOG_TIME_TOLERANCE:
                break
            # Short first strides keep a large model from being asked about needlessly late times.
            stride = stride * 1.5 if np.isinf(high - low).any() else stride * 0.8
        return np.where(x < _LOG_LONGEST_TIME, np.exp(np.minimum(x, _LOG_LONGEST_TIME)), np.inf)
