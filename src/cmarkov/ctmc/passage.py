"""The distribution of the time to reach a set of states."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from cmarkov._native.quantiles import invert_cdf
from cmarkov._typing import ArrayLike, BoolArray, FloatArray
from cmarkov.chain.graph import Matrix, entry_rows
from cmarkov.chain.labels import States
from cmarkov.chain.solvers import hitting_probabilities, hitting_times
from cmarkov.ctmc.generator import as_times, is_plain_time
from cmarkov.ctmc.transient import Uniformizer

_CDF, _SURVIVAL, _DENSITY = range(3)


def target_mask(states: States, targets: Any) -> BoolArray:
    mask = states.mask(targets, "target")
    if states.find(targets) is None and not mask.any():
        raise ValueError("targets must name at least one state")
    return mask


class StoppedChain:
    """A chain that stops at its targets. It serves any number of starting distributions."""

    def __init__(self, generator: Matrix, targets: BoolArray, unit: str | None = None) -> None:
        self._generator, self.targets, self.unit = generator, targets, unit
        self._means: FloatArray | None = None
        self._flow: tuple[Uniformizer, FloatArray] | None = None
        #: The only other state and its exit rate, if there is just one.
        self.only: tuple[int, float] | None = None
        if np.count_nonzero(targets) == len(targets) - 1:
            state = int(targets.argmin())
            self.only = state, abs(float(generator[state, state]))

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
        at_once, ever = self._range()
        if not at_once < 0.5 < ever:
            return 0.0 if at_once >= 0.5 else math.inf
        return float(self._invert(np.array([0.5]))[0])

    @property
    def probability(self) -> float:
        """The probability of ever reaching a target."""
        if self.mean < np.inf:
            return 1.0
        return min(1.0, float(self.start @ self._chain.probabilities))

    def cdf(self, t: ArrayLike) -> Any:
        """The probability of having reached a target by time ``t``."""
        return self._measure(_CDF, t)

    def survival(self, t: ArrayLike) -> Any:
        """The probability of not having reached a target by time ``t``."""
        return self._measure(_SURVIVAL, t)

    def pdf(self, t: ArrayLike) -> Any:
        """The probability density at time ``t``."""
        return self._measure(_DENSITY, t)

    def quantile(self, p: ArrayLike) -> Any:
        """The earliest time at which `cdf` reaches ``p``; inf if it never does."""
        levels = np.asarray(p, dtype=np.float64)
        if np.count_nonzero((levels >= 0) & (levels <= 1)) < levels.size:
            raise ValueError(f"p must lie between 0 and 1, not {p!r:.60}")
        at_once, ever = self._range()
        times = np.where(levels <= at_once, 0.0, np.inf)
        sought = (times > 0) & (levels < ever)
        if np.count_nonzero(sought):
            times[sought] = self._invert(levels[sought])
        return times[()]

    def _range(self) -> tuple[float, float]:
        """The cdf at time 0, and just below its limit."""
        at_once, later, _ = self.start.dot(self._chain.flow[1]).tolist()
        ever = 1.0 if self.mean < np.inf else self.probability * (1 - 1e-12)
        return at_once if later else 1.0, ever

    def _invert(self, levels: FloatArray) -> FloatArray:
        mean = self.mean
        guess = mean if mean < np.inf else 1 / self._chain.flow[0].rate
        return invert_cdf(self._evaluate, levels, guess)

    def __repr__(self) -> str:
        low, median, high = self.quantile([0.05, 0.5, 0.95])
        ever = "" if self.mean < np.inf else f", probability {self.probability:.4g}"
        return (
            f"FirstPassage(mean {self.mean:.4g}, median {median:.4g}, "
            f"90% between {low:.4g} and {high:.4g}{ever})"
        )

    def _measure(self, which: int, t: ArrayLike) -> Any:
        chain, is_plain = self._chain, is_plain_time(t)
        times: Any = t if is_plain else as_times(t, unit=chain.unit)
        if chain.only is not None and which == _SURVIVAL:  # one exponential stay
            state, rate = chain.only
            if is_plain:
                return self.start[state] * math.exp(-rate * float(times))
            if rate <= 1 or not times.size or rate * times.item(times.argmax()) < math.inf:
                return self.start[state] * np.exp(times * -rate)
        uniformizer, measures = chain.flow
        if is_plain and (row := uniformizer.solve_once(self.start, times)) is not None:
            value = row.dot(measures)[which]
            return value if value <= 1 or which == _DENSITY else np.float64(1)
        values = self._evaluate(np.asarray(times, np.float64))[which]
        return values if which == _DENSITY else np.minimum(values, 1.0)

    def _evaluate(self, times: FloatArray) -> FloatArray:
        """The cdf, the survival and the density, stacked."""
        uniformizer, measures = self._chain.flow
        found = uniformizer.solve(self.start, times.ravel()).distributions.dot(measures)
        stacked: FloatArray = found.T.reshape(3, *times.shape)
        return stacked
