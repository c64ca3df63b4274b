"""Checks that an HMM is the right kind of model: is anything in the residuals predictable?

A finding must be both large enough to matter and far beyond chance, given how many were tried.
"""

from collections.abc import Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.diagnostics.advice import Advice, counted
from cmarkov.diagnostics.residuals import LEVEL, SIZE, STATE, SYMBOL, Residuals, zero_if_nan

#: Lags from this one on are long-range.
FAR = 16
_MOST_LAGS = 512
_BANDS = ((FAR, 64), (64, 256))
_FALSE_ALARMS = 1e-4
_LEAST_CORRELATION = 0.1
# Correlations that add up to this over a band double the variance of long averages.
_LEAST_BAND_SUM = 0.5
_LEAST_PAIRS = 30
_CANDIDATES = 6

_SUBJECTS = {
    LEVEL: "the residual of {}",
    SIZE: "the size of the residual of {}",
    SYMBOL: "the residual of {}",
    STATE: "the error in forecasting {}",
}
_REMEDIES = {
    LEVEL: "Try more states; if it stays, model the differences or the residuals of an "
    "autoregression, or keep only every few steps.",
    SIZE: "The spread changes within states. Try more states; if it stays, use a volatility model "
    "such as GARCH.",
    SYMBOL: "Try more states; if it stays, use pairs of symbols as observations, or a "
    "MarkovChain of higher order.",
    STATE: "Refit if transmat_ came from other data. Otherwise more of the past matters, such as "
    "the time spent in a state: split states into phases, or use a semi-Markov model.",
}


class Correlogram(NamedTuple):
    """Per series and lag from 0, within sequences.

    Attributes:
        sums, pairs: of the products, and how many there are.
        correlations: NaN where there are too few pairs.
        scores: those in standard errors, if the series were independent with even variance.
    """

    sums: FloatArray
    pairs: FloatArray
    correlations: FloatArray
    scores: FloatArray

    @classmethod
    def of(cls, residuals: Residuals) -> "Correlogram":
        values, lengths = residuals.values, residuals.lengths
        n_lags = min(int(lengths.max()), _MOST_LAGS + 1)
        longer = len(lengths) - np.bincount(lengths).cumsum()
        pairs = np.tile(longer[::-1].cumsum()[::-1][:n_lags].astype(np.float64), (len(values), 1))
        gappy = np.count_nonzero(values == 0, axis=1) > 0.02 * values.shape[1]
        if gappy.any():
            present = (values[gappy] != 0).astype(np.float32)
            pairs[gappy] = _lagged_sums(present, lengths, n_lags).round()
        sums = _lagged_sums(values, lengths, n_lags)
        means = sums / np.where(pairs >= _LEAST_PAIRS, pairs, np.nan)
        correlations = np.clip(means / means[:, :1], -1, 1)
        return cls(sums, pairs, correlations, zero_if_nan(correlations * np.sqrt(np.abs(pairs))))


def _lagged_sums(values: Array, lengths: IntArray, n_lags: int) -> FloatArray:
    """By FFT, with sequences of about the same length padded into one array."""
    from scipy import fft

    sums = np.zeros((len(values), n_lags))
    offsets, classes = lengths.cumsum() - lengths, np.frexp(lengths - 1)[1]
    padded = np.concatenate([values, np.zeros((len(values), 1), values.dtype)], axis=1)
    for size_class in np.unique(classes):
        chosen = classes == size_class
        longest = int(lengths[chosen].max())
        reach = min(longest, n_lags)
        steps = np.arange(fft.next_fast_len(longest + reach - 1, real=True))
        index = np.where(steps < lengths[chosen, None], offsets[chosen, None] + steps, -1)
        spectra = fft.rfft(padded.take(index, axis=1))
        power = (spectra.real**2 + spectra.imag**2).sum(axis=1)
        sums[:, :reach] += fft.irfft(power, len(steps))[:, :reach]
    return sums


class Finding(NamedTuple):
    """Series ``later`` is correlated with series ``earlier``, ``first`` to ``last`` steps back."""

    later: int
    earlier: int
    first: int
    last: int
    correlation: float


class Dependence:
    """The strongest dependence at short and at long range, where there is any."""

    def __init__(self, residuals: Residuals) -> None:
        self.residuals = residuals
        self.correlogram = Correlogram.of(residuals)
        lengths = residuals.lengths
        self._age = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        self.near = self._at_one_lag(1, FAR) or self._across_series()
        self.far = self._over_a_band() or self._at_one_far_lag()

    @property
    def worst_series(self) -> int:
        finding = self.near or self.far
        scores = np.abs(self.correlogram.scores[:, 1:FAR])
        return finding.later if finding else int(scores.max(axis=1, initial=0).argmax())

    def advice(self) -> Iterator[Advice]:
        if self.near:
            weak = abs(self.near.correlation) < 2 * _LEAST_CORRELATION
            yield Advice(
                f"{'Weak autocorrelation' if weak else 'Autocorrelation'} is left in the "
                f"residuals, so the states miss something: {self._describe(self.near)}. "
                f"{_REMEDIES[self.residuals.kinds[self.near.later]]}",
                "autocorrelation",
            )
        if self.far:
            remedy = (
                "a cycle or an echo: remove it first, or use a model with lagged inputs"
                if self.far.first == self.far.last
                else "slow regimes that the fit missed (try more states, and n_init=10), or a "
                "trend or long memory (remove it first, or fit shorter stretches)"
            )
            yield Advice(
                f"Long-range dependence is left: {self._describe(self.far)}. An HMM remembers "
                f"only its state, and may be the wrong model. Look for {remedy}.",
                "long_range_dependence",
            )

    def _describe(self, finding: Finding) -> str:
        names, kinds = self.residuals.names, self.residuals.kinds
        later, earlier = (
            _SUBJECTS[kinds[series]].format(names[series]).removesuffix(" of the data")
            for series in finding[:2]
        )
        distance = counted(finding.last, "step")
        if finding.first != finding.last:
            earlier, distance = "its own average", f"{finding.first} to {distance}"
        elif finding.later == finding.earlier:
            earlier = "itself"
        elif (kinds[finding.later], kinds[finding.earlier]) == (SIZE, LEVEL):
            earlier = earlier.replace(f"of {names[finding.later]}", "itself")
        return (
            f"{later} has a correlation of {finding.correlation:.2f} with {earlier} "
            f"{distance} earlier"
        )

    def _at_one_lag(self, first: int, end: int) -> Finding | None:
        scores = np.abs(self.correlogram.scores[:, first:end])
        large = np.abs(self.correlogram.correlations[:, first:end]) >= _LEAST_CORRELATION
        for series, index in self._best(scores * large, threshold := _threshold(scores.size)):
            if found := self._confirmed(series, series, first + index, first + index, threshold):
                return found
        return None

    def _at_one_far_lag(self) -> Finding | None:
        """A peak of its own, not the tail of what is there at short range."""
        found = self._at_one_lag(FAR, _MOST_LAGS + 1)
        if found is None or self.near is None:
            return found
        nearer = np.abs(self.correlogram.scores[found.later])
        return found if nearer[found.first] > 1.5 * nearer[1:FAR].max() else None

    def _across_series(self) -> Finding | None:
        values = self.residuals.values
        for lag in (1, 2):
            paired = self._age[lag:] >= lag
            n_pairs = max(int(np.count_nonzero(paired)), 1)
            sizes = np.abs((values[:, lag:] * paired) @ values[:, :-lag].T) / n_pairs
            scores = sizes * np.sqrt(n_pairs) * (sizes >= _LEAST_CORRELATION)
            for later, earlier in self._best(scores, threshold := _threshold(2 * scores.size)):
                if found := self._confirmed(later, earlier, lag, lag, threshold):
                    return found
        return None

    def _over_a_band(self) -> Finding | None:
        correlations = zero_if_nan(self.correlogram.correlations)
        # By Bartlett's formula, dependence at short range widens the error of a sum of far lags.
        widening = np.maximum(1 + 2 * correlations[:, 1:FAR].sum(axis=1), 1)
        threshold = _threshold(len(_BANDS) * len(correlations))
        # A transition probability that is merely off biases the forecast all through a long stay.
        observed = np.array(self.residuals.kinds) != STATE
        for first, end in _BANDS:
            sums = correlations[:, first:end].sum(axis=1)
            large = observed & (sums >= _LEAST_BAND_SUM * np.sqrt(widening))
            scores = self.correlogram.scores[:, first:end].sum(axis=1) / np.sqrt(end - first)
            for series, _ in self._best((scores * large / np.sqrt(widening))[:, None], threshold):
                needed = threshold * np.sqrt(widening[series])
                if found := self._confirmed(series, series, first, end - 1, needed):
                    return found
        return None

    def _best(self, scores: Array, threshold: float) -> list[tuple[int, int]]:
        """The place of the highest score of a few series, among those above the threshold.

        Sizes come last, since whatever shifts the residuals shows in their sizes too.
        """
        highest = scores.max(axis=1, initial=0)
        ranked = np.lexsort((-highest, np.array(self.residuals.kinds) == SIZE))
        chosen = ranked[highest[ranked] > threshold][:_CANDIDATES]
        return [(int(series), int(scores[series].argmax())) for series in chosen]

    def _confirmed(
        self, later: int, earlier: int, first: int, last: int, threshold: float
    ) -> Finding | None:
        """Test again, allowing for uneven variance: a few large products prove nothing."""
        steps = np.flatnonzero(self._age >= first)
        totals = np.append(0, self.residuals.values[earlier].cumsum(dtype=np.float64))
        past = totals[steps - first + 1] - totals[steps - np.minimum(self._age[steps], last)]
        now = self.residuals.values[later, steps].astype(np.float64)
        both = (now != 0) & (past != 0)
        now, past = now[both], past[both]
        if len(now) < _LEAST_PAIRS:
            return None
        products = now * past
        scale = np.sqrt((now @ now) * (past @ past))
        error = max(np.sqrt(products @ products), scale / np.sqrt(len(now)))
        if abs(products.sum()) < max(
            threshold * error, _LEAST_CORRELATION * scale * (first == last)
        ):
            return None
        return Finding(later, earlier, first, last, float(products.sum() / scale))


def _threshold(n_tests: int) -> float:
    return -NormalDist().inv_cdf(_FALSE_ALARMS / 2 / max(n_tests, 1))
