"""Panel data in which some observations only narrow the state down to a set."""

from functools import cached_property

import numpy as np

from cmarkov._typing import BoolArray, FloatArray, IntArray
from cmarkov.ctmc.history import History
from cmarkov.ctmc.live import LiveChain
from cmarkov.ctmc.runs import Runs
from cmarkov.ctmc.steps import NOT_ENTERED, Batches, Expectation, Steps, Timeline
from cmarkov.ctmc.transitions import Transitions
from cmarkov.inference import ImpossibleSequenceError


class CensoredLikelihood:
    """The forward algorithm, with emissions of 1 for the states a row allows and 0 otherwise.

    A subject whose first row is censored starts in each of its states with equal probability.
    """

    def __init__(
        self,
        history: History,
        pattern: IntArray,
        transitions: Transitions,
        is_exact: BoolArray,
        meanings: BoolArray,
        n_jobs: int | None,
    ) -> None:
        self._history = history
        # Each run of pairs becomes a sequence: their first rows, then the last pair's second.
        breaks = np.flatnonzero(history.ends[:-1] != history.starts[1:]) + 1
        stops = np.append(breaks, len(history.gaps))
        self._first_pairs = np.r_[0, breaks]
        codes = np.insert(history.before, stops, history.after[stops - 1])
        timeline = Timeline(
            np.r_[0, stops + np.arange(1, len(stops) + 1)],
            np.insert(history.gaps, stops, 0.0),
            np.insert(pattern, stops, pattern[stops - 1]),
            np.where((meanings @ is_exact)[codes], codes, NOT_ENTERED),
        )
        self._codes = codes
        self._log_emissions = np.where(meanings[:, ~is_exact], 0.0, -np.inf)
        self._start = np.ones(np.count_nonzero(~is_exact))
        self._constant = -float(np.log(meanings.sum(axis=1))[codes[timeline.bounds[:-1]]].sum())
        self._batching = LiveChain(transitions, is_exact), timeline, n_jobs
        self._runs = Runs(transitions, is_exact, timeline, meanings[codes], n_jobs)

    @cached_property
    def _batches(self) -> Batches:
        return Batches(*self._batching)

    def _evaluate(self, rates: FloatArray) -> tuple[float, FloatArray]:
        if (carried := self._runs.evaluate(rates)) is not None:
            return self._constant + carried[0], carried[1]

        def expect(steps: Steps) -> Expectation:
            log_emissions = self._log_emissions.take(self._codes[steps.rows], axis=0)
            return steps.expect(rates, self._start, log_emissions)

        total, by_rate = self._constant, np.zeros(rates.shape)
        for steps, found in zip(self._batches.parts, self._batches.map(expect), strict=True):
            total += found.log_likelihood
            by_rate[steps.intervals.patterns] += found.by_rate
        return total, by_rate

    def __call__(self, rates: FloatArray) -> tuple[float, FloatArray]:
        try:
            return self._evaluate(rates)
        except ImpossibleSequenceError:  # by underflow, at a trial point far from the optimum
            return -np.inf, np.zeros(rates.shape)

    def require_possible(self, rates: FloatArray) -> None:
        try:
            self._evaluate(rates)
        except ImpossibleSequenceError as error:
            pair = self._first_pairs[error.sequence] + error.step - 1
            self._history.refuse(
                np.arange(len(self._history.gaps)) == pair,
                "is impossible after this id's earlier rows",
            )
