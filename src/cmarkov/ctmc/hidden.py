"""A hidden continuous-time chain behind irregularly timed readings."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, NamedTuple, Self, TypeVar, overload

import numpy as np

from cmarkov._checks import as_generator, check_distributions
from cmarkov._typing import Array, ArrayLike, FloatArray, Seed
from cmarkov.chain.labels import States, preview
from cmarkov.chain.limits import whole_number
from cmarkov.chain.times import as_duration
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.generator import as_dense, as_times
from cmarkov.ctmc.hidden_fit import fit_hidden
from cmarkov.ctmc.hidden_model import HiddenModel, kind_of
from cmarkov.ctmc.hidden_sample import Sample, sample_hidden
from cmarkov.ctmc.intervals import check_fit_states
from cmarkov.ctmc.model import CTMC
from cmarkov.ctmc.passage import FirstPassage
from cmarkov.ctmc.readings import Readings, check_columns, column_names, read_readings
from cmarkov.ctmc.saved import saved_array, saved_value
from cmarkov.ctmc.steps import NOT_ENTERED, Batches, Steps
from cmarkov.ctmc.stream import TimedStream
from cmarkov.ctmc.structure import read_structure
from cmarkov.ctmc.uncertainty import Estimate
from cmarkov.emissions import Emissions, Gaussian
from cmarkov.inference import engine
from cmarkov.inference.problem import FILTER, SCORE, SMOOTH, VITERBI

Result = TypeVar("Result")


class Decoded(NamedTuple):
    """The joint log probability of the readings and the best path, and that path's labels."""

    log_prob: float
    states: Array


class HiddenCTMC:
    """A hidden stage, such as wear or disease, that changes in continuous time.

    The methods that read data take:

    - ``X``: one row a reading, with NaN where it is missing;
    - ``times``: numbers, dates or durations, ascending within each sequence;
    - ``lengths``: the rows of each sequence, laid end to end; by default there is one;
    - ``known``: for each row, its true state, or None. A row whose known state is exact records the
      moment it was entered. It ends its sequence, and its reading is ignored.

    Args:
        allowed: the jumps that can happen in an instant: a mapping of each state to its successors,
            an n x n mask, or a number of states that can all reach each other. List the states in
            the order in which they tend to be passed through.
        emission: "gaussian", "poisson", "categorical" (symbols 0, 1, 2, …) or "misclassification",
            where X holds state labels that may be wrong.
        states: the labels, in order; by default those of ``allowed``, or 0, 1, 2, …
        exact: absorbing states, such as failure, that are noticed the moment they are entered.
        start: the state at each sequence's first row, or its distribution; by default estimated.
        confusions: for "misclassification", what each state can be mistaken for, in the form of
            ``allowed``; by default the states one jump away in either direction.
        covariance_type: for "gaussian", "diag" or "full".
        unit: what 1 means when the times are dates, such as "hour" or "year".
        n_init: the starting values to try. The first few come from the data, the rest at random.
        max_iter: the most iterations in each run of the optimiser.
        random_state: for the starting values.
        n_jobs: threads for many sequences; by default every CPU the process may use.
    """

    def __init__(
        self,
        allowed: Any,
        emission: str = "gaussian",
        *,
        states: Iterable[Hashable] | None = None,
        exact: Any = None,
        start: Any = None,
        confusions: Any = None,
        covariance_type: str = "diag",
        unit: Any = "day",
        n_init: int = 4,
        max_iter: int = 500,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self._structure = read_structure(
            allowed, emission, states, exact, start, confusions, covariance_type
        )
        as_duration(unit, "unit")
        self.unit, self.n_init = unit, whole_number(n_init, "n_init", 1, 10_000)
        self.max_iter = whole_number(max_iter, "max_iter", 1)
        self.random_state, self.n_jobs = random_state, n_jobs
        self._fitted: HiddenModel | None = None

    @classmethod
    def from_parameters(
        cls,
        chain: Any,
        emissions: Emissions,
        start: Any,
        *,
        exact: Any = None,
        misclassification: bool = False,
        unit: Any = "day",
    ) -> Self:
        """A model with known parameters, ready to score, filter and sample, or to refit.

        Args:
            chain: a `CTMC`, or its generator.
            emissions: a `Gaussian`, `Poisson` or `Categorical` from `cmarkov.emissions`, with a row
                for each state that is not exact.
            start: the state at each sequence's first row, or its distribution.
            misclassification: whether X holds state labels, to which the columns of a square
                `Categorical` correspond.
        """
        chain = chain if isinstance(chain, CTMC) else CTMC(chain)
        check_fit_states(chain.n_states)
        if start is None:
            raise ValueError("start must be a state or a distribution over the states")
        if chain.time_unit:
            if unit != "day" and as_duration(unit, "unit") != as_duration(chain.time_unit, "unit"):
                raise ValueError(
                    f"unit is {unit!r}, but the chain's rates are per {chain.time_unit}"
                )
            unit = chain.time_unit
        model = cls(
            chain.generator,
            kind_of(emissions, misclassification),
            states=chain._states.to_state(),
            exact=exact,
            start=start,
            covariance_type=emissions.covariance_type
            if isinstance(emissions, Gaussian)
            else "diag",
            unit=unit,
        )
        structure = model._structure
        assert structure.start is not None
        model._fitted = HiddenModel.checked(structure, chain, structure.start, emissions)
        if misclassification:
            possible = emissions.probabilities > 0  # type: ignore[attr-defined]
            model._structure = structure._replace(confusions=possible)
        return model

    def fit(
        self,
        X: Any,
        times: Any,
        lengths: ArrayLike | None = None,
        known: Any = None,
        *,
        warm_start: bool = False,
    ) -> Self:
        """Estimate every parameter and its standard error by maximum likelihood.

        With ``warm_start`` the search begins at the current parameters. A fit that fails or is
        interrupted leaves the model as it was.
        """
        structure = self._structure
        if warm_start:
            readings, initial = self._read(X, times, lengths, known), self._model.values
        else:
            readings, initial = read_readings(structure, X, times, lengths, known, self.unit), None
        values, estimates, errors = fit_hidden(
            structure,
            readings,
            initial,
            n_init=self.n_init,
            max_iter=self.max_iter,
            random=as_generator(self.random_state),
            n_jobs=self.n_jobs,
        )
        chain = CTMC._fitted(estimates, structure.states, self.unit if readings.is_dated else None)
        self._fitted = HiddenModel(
            structure, chain, values, errors, column_names(X), readings.is_dated
        )
        return self

    @property
    def _model(self) -> HiddenModel:
        if self._fitted is None:
            raise ValueError("this HiddenCTMC has no parameters yet: call fit or from_parameters")
        return self._fitted

    @property
    def states(self) -> list[Any]:
        """The labels, in the order of every row and column."""
        return list(self._structure.states.labels)

    @property
    def chain(self) -> CTMC:
        """The hidden chain, with all that a `CTMC` can answer."""
        return self._model.chain

    @property
    def generator(self) -> FloatArray:
        """The hidden chain's rates."""
        return as_dense(self.chain.generator)

    @property
    def startprob(self) -> FloatArray:
        """The distribution of the state at a sequence's first row."""
        return self._structure.widened(self._model.values.start.copy())

    @property
    def emissions(self) -> Any:
        """The family of the readings, with a row for each state that is not exact."""
        return self._model.values.emissions

    @property
    def estimates(self) -> Estimates | None:
        """After `fit`, its quality and the uncertainty of the rates."""
        return None if self._fitted is None else self.chain.estimates

    @property
    def log_likelihood(self) -> float | None:
        """After `fit`, that of its data."""
        return None if self._fitted is None else self.chain.log_likelihood

    def emission_estimates(self, level: float = 0.95) -> dict[str, Estimate]:
        """After `fit`, the other parameters with their intervals, over the states not exact.

        The keys are "means" and "standard_deviations", "rates" or "probabilities"; and "startprob"
        if that was estimated.
        """
        if self._model.errors is None:
            raise ValueError("this model was not fitted, so its parameters have no standard errors")
        return self._model.emission_estimates(level)

    def _read(self, X: Any, times: Any, lengths: ArrayLike | None, known: Any) -> Readings:
        model = self._model
        check_columns(X, model.columns)
        readings = read_readings(self._structure, X, times, lengths, known, self.unit)
        model.check_width(readings.X.shape[1])
        model.check_times(readings.is_dated)
        return readings

    def _each(self, readings: Readings, work: Callable[..., Result], *leading: Any) -> list[Result]:
        """The result of a method of `Steps` for each batch of sequences."""
        structure, (rates, start, emissions) = self._structure, self._model.values
        density = emissions.density()
        batches = Batches(structure.live_chain, readings.timeline, self.n_jobs)

        def run(steps: Steps) -> Result:
            log_emissions = readings.log_emissions(density, steps.rows)
            return work(steps, *leading, rates[None], start, log_emissions)

        return list(batches.map(run)) if len(readings.X) else []

    def _probabilities(self, readings: Readings, task: Callable[..., Any]) -> FloatArray:
        parts = [found[1] for found in self._each(readings, Steps.run, task)]
        live = _joined(parts, np.empty((0, len(self._structure.live))))
        probabilities, entered = self._structure.widened(live), readings.timeline.entered
        if len(timed := (entered != NOT_ENTERED).nonzero()[0]):
            probabilities[timed] = 0
            probabilities[timed, entered[timed]] = 1
        return probabilities

    def score_sequences(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> FloatArray:
        """The log-likelihood of each sequence; -inf if it is impossible."""
        if found := self._model.infer_short(SCORE, X, times, lengths, known):
            return found[0]
        readings = self._read(X, times, lengths, known)
        scores = self._each(readings, Steps.run, engine.score)
        return _joined(scores, np.zeros(len(readings.timeline.bounds) - 1))

    def score(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> float:
        """The log-likelihood of all the sequences."""
        return _total(self.score_sequences(X, times, lengths, known))

    def predict_proba(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> FloatArray:
        """For each row, the probability of each state given its whole sequence."""
        if found := self._model.infer_short(SMOOTH, X, times, lengths, known):
            return self._structure.widened(found[1])
        return self._probabilities(self._read(X, times, lengths, known), engine.smooth)

    def filter_proba(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> FloatArray:
        """For each row, the probability of each state given the rows up to it: no look-ahead."""
        if found := self._model.infer_short(FILTER, X, times, lengths, known):
            return self._structure.widened(found[1])
        return self._probabilities(self._read(X, times, lengths, known), engine.filter)

    def decode(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> Decoded:
        """The most probable states at the times of the readings, taken together."""
        if found := self._model.infer_short(VITERBI, X, times, lengths, known):
            labels = self._structure.states.array[self._structure.live[found[1]]]
            return Decoded(_total(found[0]), labels)
        readings = self._read(X, times, lengths, known)
        parts, entered = self._each(readings, Steps.decode), readings.timeline.entered
        path = _joined([part.states for part in parts], np.empty(0, np.int64))
        path = np.where(entered == NOT_ENTERED, self._structure.live[path], entered)
        log_prob = float(sum(part.log_prob.sum() for part in parts))
        return Decoded(log_prob, self._structure.states.array[path])

    def predict(
        self, X: Any, times: Any, lengths: ArrayLike | None = None, known: Any = None
    ) -> Array:
        """The states of `decode`."""
        return self.decode(X, times, lengths, known).states

    @overload
    def remaining_life(
        self, X: Any, times: Any, lengths: None = None, known: Any = None, **options: Any
    ) -> FirstPassage: ...

    @overload
    def remaining_life(
        self, X: Any, times: Any, lengths: ArrayLike, known: Any = None, **options: Any
    ) -> list[FirstPassage]: ...

    def remaining_life(  # type: ignore[misc]
        self,
        X: Any,
        times: Any,
        lengths: ArrayLike | None = None,
        known: Any = None,
        *,
        targets: Any = None,
        elapsed: ArrayLike = 0.0,
    ) -> FirstPassage | list[FirstPassage]:
        """The time left after the last reading: its mean, quantiles and survival curve.

        With ``lengths`` the result is a list, one for each sequence.

        Args:
            targets: the states that end a life; by default the exact ones, or else the absorbing.
            elapsed: the time since the last reading, during which no exact state was entered; one
                number, or one for each sequence. The life is counted from its end.
        """
        model = self._model
        if found := self._model.infer_short(FILTER, X, times, lengths, known):
            last = found[1][-1:].copy() if lengths is None else found[1][np.cumsum(lengths) - 1]
            now = self._structure.widened(last)
        else:
            now = self._last_distributions(self._read(X, times, lengths, known))
        stopped = model.stopped_chain(targets)
        waits = as_times(elapsed, "elapsed", model.chain.time_unit)
        if waits.shape not in ((), (len(now),)):
            raise ValueError(f"elapsed must be one number or {len(now)}, not shape {waits.shape}")
        lives = [FirstPassage(stopped, row) for row in model.after_waiting(now, waits)]
        return lives[0] if lengths is None else lives

    def _last_distributions(self, readings: Readings) -> FloatArray:
        """The filtered one of each sequence; the start if it has no rows."""
        bounds = readings.timeline.bounds
        has_rows = bounds[1:] > bounds[:-1]
        now = np.tile(self.startprob, (len(has_rows), 1))
        now[has_rows] = self._probabilities(readings, engine.filter)[bounds[1:][has_rows] - 1]
        return now

    def stream(self) -> TimedStream:
        """A filter that takes one reading at a time, with the parameters as they are now."""
        return TimedStream(self)

    def sample(
        self, times: ArrayLike, lengths: ArrayLike | None = None, random_state: Seed = None
    ) -> Sample:
        """Simulate readings at the planned ``times``, which are numbers.

        A sequence that enters an exact state ends early, with a row at that moment.
        """
        return sample_hidden(self._model, times, lengths, as_generator(random_state))

    def summary(self, level: float = 0.95) -> str:
        """The parameters as text, with confidence intervals if they were fitted."""
        from cmarkov.ctmc.summary import describe_hidden

        return describe_hidden(self._model, level)

    def __str__(self) -> str:
        return repr(self) if self._fitted is None else self.summary()

    def __repr__(self) -> str:
        structure = self._structure
        return (
            f"HiddenCTMC({len(structure.states)} states: {preview(structure.states.labels)}; "
            f"{structure.emission} readings{'; not fitted' if self._fitted is None else ''})"
        )

    def _to_state(self) -> dict[str, Any]:
        structure = self._structure
        confusions = np.zeros((len(structure.states),) * 2, bool)
        confusions[np.ix_(structure.live, structure.live)] = structure.confusions
        return {
            "allowed": structure.transitions.mask(),
            "emission": structure.emission,
            "states": structure.states.to_state(),
            "exact": structure.is_exact,
            "start": structure.start,
            "confusions": confusions if structure.emission == "misclassification" else None,
            "covariance_type": structure.covariance_type,
            **{name: getattr(self, name) for name in _OPTIONS},
            "fitted": None if self._fitted is None else self._fitted.saved(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        allowed = saved_array(state, "allowed", np.bool_, (None, None))
        labels = saved_value(state, "states", list | None)
        is_exact = saved_array(state, "exact", np.bool_, (len(allowed),))
        every = States(labels, len(allowed)).labels
        model = cls(
            allowed,
            saved_value(state, "emission", str),
            states=labels,
            exact=[label for label, chosen in zip(every, is_exact, strict=True) if chosen],
            confusions=saved_value(state, "confusions", np.ndarray | None),
            covariance_type=saved_value(state, "covariance_type", str),
            **{name: saved_value(state, name, kind) for name, kind in _OPTIONS.items()},
        )
        if saved_value(state, "start", object) is not None:
            start = saved_array(state, "start", np.float64, (len(model._structure.live),))
            model._structure = model._structure._replace(start=check_distributions("start", start))
        if (fitted := saved_value(state, "fitted", dict | None)) is not None:
            model._fitted = HiddenModel.restored(model._structure, fitted)
        return model

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__.copy()
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)


def _total(values: FloatArray) -> float:
    return float(values[0] if len(values) == 1 else values.sum())


def _joined(parts: list[Array], if_none: Array) -> Array:
    return np.concatenate(parts) if len(parts) > 1 else parts[0] if parts else if_none


_OPTIONS: dict[str, Any] = {
    "unit": object,
    "n_init": int | np.integer,
    "max_iter": int | np.integer,
    "random_state": object,
    "n_jobs": int | np.integer | None,
}
