"""The distribution of the time to reach a set of states."""

from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._native.quantiles import invert_cdf
from cmarkov._typing import ArrayLike, BoolArray, FloatArray
from cmarkov.chain.graph import Matrix, entry_rows
from cmarkov.chain.solvers import hitting_probabilities, hitting_times
from cmarkov.ctmc.generator import as_times
from cmarkov.ctmc.transient import Uniformizer


class StoppedChain:
    """A chain that stops at its targets. It serves any number of starting distributions."""

    def __init__(self, generator: Matrix, targets: BoolArray, unit: str | None = None) -> None:
        if not np.count_nonzero(targets):
            raise ValueError("targets must name at least one state")
        self._generator, self.targets, self.unit = generator, targets, unit
        self._means: FloatArray | None = None
        self._flow: tuple[Uniformizer, FloatArray] | None = None

    @property
    def means(self) -> FloatArray:
        if self._means is None:
            self._means = hitting_times(self._generator, self.targets)
        return self._means

    @cached_property
    def probabilities(self) -> FloatArray:
        return hitting_probabilities(self._generator, self.targets, np.zeros_like(self.targets))

    @property
    def flow(self) -> tuple[Uniformizer, FloatArray]:
        """Its solver, and the columns that take a distribution to its cdf, survival and density."""
        if self._flow is None:
            stopped, targets = self._generator.copy(), self.targets
            if type(stopped) is np.ndarray:
                stopped[targets] = 0
            else:
                stopped.data[targets[entry_rows(stopped)]] = 0
                stopped.eliminate_zeros()
            # Each is summed from its own states, never taken from 1, so both tails stay accurate.
            measures = np.empty((3, len(targets)))
            measures[0], measures[1] = targets, ~targets
            measures[2] = stopped.dot(measures[0])
            self._flow = Uniformizer(stopped), measures.T
        return self._flow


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
        possible = self.start.nonzero()
        return float(self.start[possible].dot(self._chain.means[possible]))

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
        if np.count_nonzero((levels >= 0) & (levels <= 1)) < levels.size:
            raise ValueError(f"p must lie between 0 and 1, not {p!r:.60}")
        at_once, later, _ = self.start.dot(self._chain.flow[1]).tolist()
        mean = self.mean
        ever = 1.0 if mean < np.inf else self.probability * (1 - 1e-12)
        times = np.where(levels <= (at_once if later else 1), 0.0, np.inf)
        sought = (times > 0) & (levels < ever)
        if np.count_nonzero(sought):
            guess = mean if mean < np.inf else 1 / self._chain.flow[0].rate
            times[sought] = invert_cdf(self._evaluate, levels[sought], guess)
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
        uniformizer, measures = self._chain.flow
        found = uniformizer.solve(self.start, times.ravel()).distributions.dot(measures)
        stacked: FloatArray = found.T.reshape(3, *times.shape)
        return stacked
