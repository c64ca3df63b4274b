"""Anomaly scores that mean the same at every length."""

import contextlib
import math
import numbers
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np

from cmarkov._checks import as_doubles, as_lengths
from cmarkov._typing import Array, ArrayLike, BoolArray, FloatArray, IntArray, Seed
from cmarkov.base import _AbstractHMM
from cmarkov.base.estimator import as_random, check_integer
from cmarkov.base.hooks import is_overridden
from cmarkov.base.snapshot import snapshot
from cmarkov.emissions import Multinomial
from cmarkov.hmm.bell import N_BLOCKS, Bell, fit_bell
from cmarkov.hmm.splicing import spliced
from cmarkov.inference import ImpossibleSequenceError, densities, engine, paths

_EVERY_LENGTH_UP_TO = 32
_ANCHORS_PER_DOUBLING = 3
_FULL_COUNT_UP_TO = 400  # beyond this length the simulated rows stay constant, down to a floor
_NUMBERS_AT_ONCE = 2**21
# Sequences at least this long are cut into blocks, unless they are simulated more often than this.
_BLOCKS_FROM_LENGTH, _BLOCKS_UP_TO_COUNT = 2000, 2000
# Nor is a shorter one's block ruled by its ends, if it has this many rows and Gaussian numbers.
_WIDE_FROM_LENGTH, _WIDE_FROM_NUMBERS = 64, 16_000


class _Batch(NamedTuple):
    """(sequences, length, features) observations, and the hidden states between their blocks."""

    rows: Array
    junctions: IntArray


class _Simulated(NamedTuple):
    """Sorted log-likelihoods, simulated or spliced; or the quantiles of their bell, if any."""

    ordered: FloatArray
    bell: Bell | None


class AnomalyScorer:
    """Ranks a sequence's log-likelihood among those of the model's own sequences of that length.

    The reference sequences are simulated when a length is first met. They have the same missing
    values and numbers of trials as the sequence, and end as ``endprob_`` asks. A score does not
    depend on the other sequences in the call.

    Args:
        model: an estimator fitted to normal data. It is copied.
        n_simulations: reference sequences of each length up to 400. Longer ones get fewer, down
            to a fiftieth; those with very many Gaussian values get a fifth; and each pattern
            of missing values or trials gets a twentieth. By default 10,000, or 1,000 if a subclass
            draws the observations in Python.
        random_state: seeds the simulations.
    """

    def __init__(
        self, model: _AbstractHMM, n_simulations: int | None = None, random_state: Seed = 0
    ) -> None:
        self.model, self._chain = snapshot(model)
        self._custom = is_overridden(self.model._generate_sample_from_state)
        if self._chain.density.family == densities.GIVEN and not self._custom:
            raise ValueError(
                "anomaly scores are calibrated by simulation, so a subclass with its own densities "
                "must define _generate_sample_from_state too"
            )
        self._family: Any = None if self._custom else self.model._emissions()
        if n_simulations is None:
            n_simulations = 1000 if self._custom else 10_000
        self.n_simulations = check_integer("n_simulations", n_simulations, 100, 10**7)
        self._seed = int(as_random(random_state).random() * 2**53)
        self._references: dict[int, _Simulated] = {}
        self._rises: dict[int, FloatArray | None] = {}

    def score_sequences(self, X: ArrayLike, lengths: ArrayLike | None = None) -> FloatArray:
        """-log10 of `p_values`: 2 is as unlikely as one normal sequence in 100.

        An impossible sequence scores inf and an empty one 0.
        """
        log_prob = self.model.score_sequences(X, lengths)
        table = self.model._table(X)
        sizes = as_lengths(lengths, len(table))
        possible = log_prob > -np.inf
        scores, wanted = np.where(possible, 0.0, np.inf), (sizes > 0) & possible
        for members, reference in self._comparisons(table, sizes, wanted):
            scores[members] = _surprise(log_prob[members], reference)
        return scores

    def p_values(self, X: ArrayLike, lengths: ArrayLike | None = None) -> FloatArray:
        """For each sequence, the share of the model's own that are no more likely.

        Values below one in the number of simulations are extrapolated: they rank sequences, but
        are not calibrated.
        """
        with np.errstate(under="ignore"):
            return 10.0 ** -self.score_sequences(X, lengths)

    def predict(
        self, X: ArrayLike, lengths: ArrayLike | None = None, false_alarm_rate: float = 0.01
    ) -> BoolArray:
        """Whether each sequence is anomalous. About this share of normal ones are flagged."""
        if not isinstance(false_alarm_rate, numbers.Real) or not 0 < false_alarm_rate < 1:
            raise ValueError(f"false_alarm_rate must lie between 0 and 1, not {false_alarm_rate!r}")
        return self.p_values(X, lengths) <= false_alarm_rate

    def _comparisons(
        self, table: Array, sizes: IntArray, wanted: BoolArray
    ) -> Iterator[tuple[Any, FloatArray]]:
        """Sets of sequences, each with the sorted log-likelihoods that it is compared with."""
        trials, odd = None, None
        if isinstance(self._family, Multinomial):
            trials = table.sum(axis=1, dtype=np.float64)
            known = as_doubles([] if self._family.n_trials is None else self._family.n_trials, "n")
            odd = trials != (known.item() if known.size == 1 else -1)
        elif table.dtype.kind == "f":
            odd = np.isnan(table)
        if odd is not None and odd.any():
            unusual = np.zeros(len(sizes), bool)
            unusual[sizes.cumsum().searchsorted(odd.nonzero()[0], "right")] = True
            yield from self._by_pattern(odd if trials is None else trials, sizes, wanted & unusual)
            wanted = wanted & ~unusual

        plain = wanted.nonzero()[0]
        plain = plain[sizes[plain].argsort(kind="stable")]
        rising = sizes[plain]
        cuts = (rising[1:] != rising[:-1]).nonzero()[0].tolist()
        for first, last in pairwise([-1, *cuts, len(plain) - 1] if len(plain) else ()):
            yield plain[first + 1 : last + 1], self._reference(rising.item(last))

    def _by_pattern(
        self, design: Array, sizes: IntArray, wanted: BoolArray
    ) -> Iterator[tuple[Any, FloatArray]]:
        """`_comparisons` by ``design``: which values are missing, or each row's trials."""
        ends, gaps = sizes.cumsum(), design.ndim == 2
        patterns: dict[int, dict[bytes, list[int]]] = defaultdict(lambda: defaultdict(list))
        for index in np.flatnonzero(wanted).tolist():
            pattern = design[ends[index] - sizes[index] : ends[index]]
            patterns[int(sizes[index])][pattern.tobytes()].append(index)
        for length, alike in patterns.items():
            count = min(self._count(length), max(self.n_simulations // 20, 100))
            shared = gaps and length * count * design.shape[1] <= _NUMBERS_AT_ONCE
            draws = list(self._draw(length, count)) if shared else None
            for indices in alike.values():
                pattern = design[ends[indices[0]] - length : ends[indices[0]]]
                batches = draws or self._draw(length, count, None if gaps else pattern)
                if gaps:
                    batches = (
                        _Batch(np.where(pattern, np.nan, rows), junctions)
                        for rows, junctions in batches
                    )
                yield indices, self._summary(batches, length, count).ordered

    def _count(self, length: int) -> int:
        share = min(max(_FULL_COUNT_UP_TO / length, 1 / 50), 1)
        return max(int(min(share, 0.2 if self._is_wide(length) else 1) * self.n_simulations), 100)

    def _is_wide(self, length: int) -> bool:
        """Whether blocks of many features can make up for a fifth of the simulations."""
        whitening = self._chain.density.whitening
        return (
            whitening is not None
            and length >= max(_WIDE_FROM_LENGTH, _WIDE_FROM_NUMBERS / whitening.shape[1])
            and self.n_simulations <= 5 * _BLOCKS_UP_TO_COUNT
        )

    def _reference(self, length: int) -> FloatArray:
        """Between two simulated lengths, quantiles are interpolated if that is safe."""
        place = math.floor(math.log2(length) * _ANCHORS_PER_DOUBLING)
        below, above = (round(2 ** (i / _ANCHORS_PER_DOUBLING)) for i in (place, place + 1))
        if length <= _EVERY_LENGTH_UP_TO or not below < length < above:
            return self._simulated(length).ordered
        try:
            upper, bell = self._simulated(above)
            if bell is not None and bell.steady:
                return bell.quantiles(length / above)
            lower = self._simulated(below).ordered
        except ImpossibleSequenceError:  # as where only some lengths can reach the end
            return self._simulated(length).ordered
        if above not in self._rises:
            self._rises[above] = _rise(lower, upper)
        if (rise := self._rises[above]) is None:
            return self._simulated(length).ordered
        return upper - rise * ((above - length) / (above - below))

    def _simulated(self, length: int) -> _Simulated:
        if length not in self._references:
            count = self._count(length)
            self._references[length] = self._summary(self._draw(length, count), length, count)
        return self._references[length]

    def _draw(self, length: int, count: int, trials: FloatArray | None = None) -> Iterator[_Batch]:
        random = np.random.default_rng([self._seed, length])
        chain = self._chain._replace(density=densities.given())
        nothing_seen = np.broadcast_to(0.0, (length, self.model.n_components))
        parameters = self._chain.density.parameters
        symbols = self._chain.density.family == densities.TABLE
        width = 1 if parameters is None or symbols else parameters.shape[1]
        size = max(_NUMBERS_AT_ONCE // (length * width), 1)
        for done in range(0, count, size):
            states = paths.sample_paths(chain, nothing_seen, None, min(size, count - done), random)
            if self._custom:
                legacy = np.random.RandomState(random.integers(2**32))
                draw = self.model._generate_sample_from_state
                rows = np.array([draw(at, random_state=legacy) for at in states.ravel().tolist()])
            elif trials is None:
                rows = self._family.sample(states.ravel(), random)
            else:
                table = self._family.probabilities
                shares = (table / table.sum(axis=1, keepdims=True))[states]
                counts = random.multinomial(np.nan_to_num(trials).astype(np.int64), shares)
                rows = np.where(np.isnan(trials)[:, None], np.nan, counts)
            yield _Batch(rows.reshape(*states.shape, -1), states[:, _block_ends(length)])

    def _summary(self, batches: Iterable[_Batch], length: int, count: int) -> _Simulated:
        long = length >= _BLOCKS_FROM_LENGTH and count <= _BLOCKS_UP_TO_COUNT
        in_blocks = long or self._is_wide(length)
        parts = [(self._scores(rows, in_blocks), junctions) for rows, junctions in batches]
        scores, junctions = map(np.concatenate, zip(*parts, strict=True))
        ordered = np.sort(scores[:, -1])
        if not in_blocks or _has_atom(ordered):
            return _Simulated(ordered, None)
        blocks = np.diff(scores, prepend=0)
        if (bell := fit_bell(blocks)) is not None:
            return _Simulated(bell.quantiles(), bell)
        more = spliced(blocks, junctions, self._seed)
        return _Simulated(ordered if more is None else more, None)

    def _scores(self, batch: Array, in_blocks: bool) -> FloatArray:
        """Each sequence's log-likelihood, after that up to the end of each earlier block."""
        count, length, width = batch.shape
        problem: Any = self._chain, batch.reshape(-1, width), np.full(count, length)
        if self._custom:
            problem = self.model._problem(*problem[1:])
        if in_blocks:
            with contextlib.suppress(ImpossibleSequenceError):
                found = engine.filter(*problem, probabilities=False, n_jobs=self.model.n_jobs)
                running = found.running_log_prob.reshape(count, length)
                return np.column_stack([running[:, _block_ends(length)], found.log_prob])
        elif (totals := engine.score(*problem, n_jobs=self.model.n_jobs)).min() > -np.inf:
            return totals[:, None]
        raise ValueError("the model drew a sequence that its own densities call impossible")

    def _to_state(self) -> dict[str, Any]:
        return {"model": self.model, "n_simulations": self.n_simulations, "seed": self._seed}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        try:
            scorer = cls(state["model"], state["n_simulations"])
            scorer._seed = check_integer("seed", state["seed"], 0, 2**53)
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError(f"the saved anomaly scorer is malformed: {error!r}") from None
        return scorer


def _block_ends(length: int) -> IntArray:
    """The last row of each block but the last."""
    return np.arange(1, N_BLOCKS) * length // N_BLOCKS - 1


def _rounding(log_prob: FloatArray) -> FloatArray:
    return np.asarray(1e-11 * (1 + np.abs(log_prob)))


def _has_atom(ordered: FloatArray) -> bool:
    span = len(ordered) // 20
    return bool((ordered[span:] - ordered[:-span] <= _rounding(ordered[span:])).any())


def _rise(lower: FloatArray, upper: FloatArray) -> FloatArray | None:
    """How far each of the upper values is above the same quantile of the lower ones."""
    # Many equal values form an atom, which a sequence could miss by the interpolation error.
    if _has_atom(lower) or _has_atom(upper):
        return None
    ranks = (np.arange(len(upper)) + 1) * (len(lower) + 1) / (len(upper) + 1) - 1
    return np.asarray(upper - np.interp(ranks, np.arange(len(lower)), lower))


def _surprise(log_prob: FloatArray, reference: FloatArray) -> FloatArray:
    """-log10 of the interpolated rank in a sorted reference, with an exponential tail below it."""
    below = reference.searchsorted(log_prob + _rounding(log_prob), "right")
    # Whole ranks would round every p-value up: by half at 0.01, with 200 simulations.
    lower, upper = reference[below - 1], reference[np.minimum(below, len(reference) - 1)]
    part = np.divide(log_prob - lower, upper - lower, out=np.ones(len(below)), where=upper > lower)
    surprise = np.log10((len(reference) + 1) / (below + np.maximum(part, 0)))
    if not below.all():
        tail = reference[: max(len(reference) // 100, 10) + 1]
        excess = (tail[-1] - tail)[tail[-1] - tail > _rounding(tail)]
        decade = (excess.mean() if len(excess) else 1) * math.log(10)
        surprise += np.where(below == 0, (reference[0] - log_prob) / decade, 0)
    return np.asarray(surprise)
