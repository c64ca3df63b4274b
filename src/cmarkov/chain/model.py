"""The discrete-time Markov chain."""

import math
import numbers
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import compress
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.chain import likeliest, score_pairs
from cmarkov._typing import Array, FloatArray, Seed
from cmarkov.chain import graph, powers, score, solvers
from cmarkov.chain.contexts import Contexts
from cmarkov.chain.counts import TransitionCounts
from cmarkov.chain.estimate import Estimate
from cmarkov.chain.graph import Matrix
from cmarkov.chain.labels import ReadOnlyList, States
from cmarkov.chain.limits import check_result_size, whole_number
from cmarkov.chain.matrix import check_transmat, read_only
from cmarkov.chain.sequences import first_positions, read_sequences
from cmarkov.chain.simulate import Sampler
from cmarkov.chain.summary import summarize

_MAX_STEPS = 2**63


class Absorption(NamedTuple):
    """Where a chain ends up. Rows follow the chain's states, and columns follow ``classes``."""

    probabilities: FloatArray
    classes: list[list[Any]]  #: the closed classes; an absorbing state is a class of one
    steps: FloatArray  #: the mean number of steps before entering any of them


class Intervals(NamedTuple):
    """Confidence limits, each laid out like ``transmat``."""

    lower: Matrix
    upper: Matrix


class MarkovChain:
    """A discrete-time Markov chain with labelled states.

    ``transmat`` is a square array, SciPy sparse array or pandas frame whose rows sum to 1.
    ``states`` labels them (by default 0, 1, …), and ``startprob`` is where `sample` begins (by
    default anywhere, with equal probability). A chain never changes once made, and every vector
    it returns is in the order of ``states``.
    """

    # Only an estimated chain has its own.
    _estimate: Estimate | None = None
    _order = 1

    def __init__(
        self, transmat: Any, states: Iterable[Hashable] | None = None, *, startprob: Any = None
    ) -> None:
        matrix, self._states = check_transmat(transmat, states)
        self._matrix = self._lifted = matrix
        self._startprob = (
            None if startprob is None else self._states.distribution(startprob, "startprob")
        )

    @classmethod
    def from_sequences(
        cls,
        sequences: Any,
        order: int = 1,
        smoothing: float = 0,
        *,
        lengths: Any = None,
        states: Iterable[Hashable] | None = None,
        end: Hashable | None = None,
        sparse: bool | None = None,
        n_jobs: int | None = None,
    ) -> Self:
        """Estimate a chain from sequences of any hashable labels.

        ``sequences`` is many sequences, or one, or a column cut by ``lengths``. No transition is
        counted between sequences or across a None or NaN. ``order`` is how many past states
        matter, and ``end`` a new label to put after every sequence. See `from_counts` for
        ``smoothing``, ``states`` and ``sparse``.
        """
        known = None if states is None else States(states)
        data = read_sequences(sequences, lengths, known)
        counts = TransitionCounts.from_sequences(data, order, end=end, n_jobs=n_jobs)
        labels = None if known is None else known.labels
        return cls.from_counts(counts, smoothing, states=labels, sparse=sparse)

    @classmethod
    def from_events(
        cls,
        table: Any,
        *,
        id: Hashable | None = None,
        time: Hashable | None = None,
        state: Hashable,
        order: int = 1,
        smoothing: float = 0,
        max_gap: Any = None,
        end: Hashable | None = None,
        ties: Literal["raise", "keep"] = "raise",
        states: Iterable[Hashable] | None = None,
        sparse: bool | None = None,
    ) -> Self:
        """Estimate a chain from a pandas, Polars or Arrow table, or a dict of columns.

        Rows may be in any order, and each ``id`` is a sequence. A pause longer than ``max_gap``
        (a number, or for dated times a timedelta or text such as "30 min") starts a new one. Rows
        with the same id and time must agree and count once, unless ``ties="keep"`` takes them in
        table order. The other arguments are those of `from_sequences`.
        """
        counts = TransitionCounts.from_events(
            table, id=id, time=time, state=state, order=order, max_gap=max_gap, end=end, ties=ties
        )
        return cls.from_counts(counts, smoothing, states=states, sparse=sparse)

    @classmethod
    def from_counts(
        cls,
        counts: TransitionCounts,
        smoothing: float = 0,
        *,
        states: Iterable[Hashable] | None = None,
        sparse: bool | None = None,
    ) -> Self:
        """Estimate a chain from `TransitionCounts`.

        ``smoothing`` is added to every one-step count, and pulls longer histories toward shorter
        ones. A state never seen to be left is absorbing, whatever the smoothing. ``states`` fixes
        the labels and their order, which is otherwise sorted. ``transmat`` is sparse when it is
        large, unless ``sparse`` says which.
        """
        if not isinstance(counts, TransitionCounts):
            raise ValueError(f"counts must be TransitionCounts, not {type(counts).__name__}")
        if not (
            isinstance(smoothing, (int, float, numbers.Real)) and 0 <= float(smoothing) <= 1e100
        ):
            raise ValueError(f"smoothing must be a finite number of at least 0, not {smoothing!r}")
        if states is not None:
            counts = counts._relabel(States(states))
        if not counts.states:
            raise ValueError("there is nothing to estimate from: the data holds no states")
        chain = cls.__new__(cls)
        chain._states = States.unchecked(counts.states)
        chain._estimate = Estimate(counts, float(smoothing), sparse)
        chain._order, chain._startprob = counts.order, None
        return chain

    @property
    def states(self) -> list[Any]:
        """The labels; read-only."""
        return self._labels

    @property
    def transmat(self) -> Matrix:
        """The probability of each state (column) after each of the `contexts` (row); read-only."""
        return self._matrix

    @property
    def order(self) -> int:
        """How many past states the next one depends on."""
        return self._order

    @property
    def contexts(self) -> list[Any]:
        """What each row of `transmat` stands for.

        In a first-order chain, the states. Otherwise tuples: each state alone, then every longer
        history that was seen.
        """
        return self._estimate.contexts() if self._estimate and self._order > 1 else self.states

    @property
    def startprob(self) -> FloatArray:
        """The distribution of the first state; in an estimated chain, as the sequences began."""
        if self._estimate and (starts := self._estimate.counts.starts).any():
            return np.asarray(starts / starts.sum())
        n = len(self._states)
        return np.full(n, 1 / n) if self._startprob is None else self._startprob.copy()

    @property
    def counts(self) -> Matrix:
        """How often each transition was seen, laid out like `transmat`; None if not estimated."""
        return self._estimate.table(self._estimate.seen) if self._estimate else None

    def confidence_intervals(self, level: float = 0.95) -> Intervals:
        """Wilson's interval for each probability, from the counts without smoothing.

        A row with no data gets 0 to 1. A sparse chain gives only the transitions seen.
        """
        if self._estimate is None:
            raise ValueError("confidence intervals need a chain estimated from data")
        return Intervals(*self._estimate.intervals(level))

    def expanded(self) -> "MarkovChain":
        """The same process as a first-order chain whose states are the `contexts`."""
        if self._order == 1:
            return self
        return MarkovChain(self._lifted, self.contexts, startprob=self._rows.lift(self.startprob))

    @property
    def communicating_classes(self) -> list[list[Any]]:
        """The groups of states that lead to each other by one-step transitions."""
        return self._classes.split(self._states.labels)

    @property
    def recurrent_classes(self) -> list[list[Any]]:
        """The closed classes: groups of states that are never left, and are visited for ever."""
        classes = self._lifted_classes
        if self._order == 1:
            return list(compress(classes.split(self._states.labels), classes.closed.tolist()))
        return [self._rows.names(members) for members in classes.members(closed_only=True)]

    @property
    def transient_states(self) -> list[Any]:
        """The states in no closed class."""
        classes = self._lifted_classes
        return self._rows.names(
            np.flatnonzero(self._rows.project(classes.closed[classes.of_state]) == 0)
        )

    @property
    def absorbing_states(self) -> list[Any]:
        """The states that lead only to themselves."""
        alone = (self._one_step > 0).sum(axis=1) == 1
        return self._rows.names(np.flatnonzero(alone & (self._one_step.diagonal() > 0)))

    @property
    def is_irreducible(self) -> bool:
        """Whether every state leads to every other."""
        return self._classes.closed.size == 1

    @cached_property
    def period(self) -> int:
        """The length of the long-run cycle: the least common multiple over the closed classes."""
        periods = graph.periods(self._lifted, self._lifted_classes)[self._lifted_classes.closed]
        return math.lcm(*set(periods.tolist()))

    def stationary(self) -> FloatArray:
        """The long-run share of steps in each state. ValueError if that depends on the start."""
        if self._order == 1:
            return solvers.stationary_distribution(self._matrix, self._states.labels)
        return self._rows.project(solvers.stationary_distribution(self._lifted, self.contexts))

    def stationary_distributions(self) -> Matrix:
        """One stationary distribution a row, for each of the `recurrent_classes`."""
        rows = solvers.stationary_distributions(self._lifted)
        if self._order == 1:
            return rows
        entries = rows.tocoo()
        places = entries.row, self._rows.last_states[entries.col]
        merged = type(rows)((entries.data, places), shape=(rows.shape[0], len(self._states)))
        return merged if self._is_sparse else merged.toarray()

    def distribution(self, start: Any, steps: Any = 1) -> FloatArray:
        """The distribution after a number of steps, or one row for each of several numbers.

        ``start`` is a state, a mapping of states to probabilities, or a vector.
        """
        vector = self._states.distribution(start)
        vector = vector if self._order == 1 else self._rows.lift(vector)
        if type(steps) is int or not isinstance(steps, Iterable) or not getattr(steps, "ndim", 1):
            found = self._powers.distribution(vector, whole_number(steps, "steps", 0, _MAX_STEPS))
            return found if self._order == 1 else self._rows.project(found)
        steps = steps if hasattr(steps, "__len__") else list(steps)
        check_result_size((len(steps), vector.size), "the distributions")
        counts = [whole_number(n, "steps", 0, _MAX_STEPS) for n in steps]
        distinct, places = np.unique(np.array(counts, np.uint64), return_inverse=True)
        result = np.empty((distinct.size, len(self._states)))
        if counts:
            for row, found in enumerate(self._powers.distributions(vector, distinct.tolist())):
                result[row] = self._rows.project(found)
        return result[places]

    def transition_matrix(self, steps: int) -> Matrix:
        """The probability of being in each state (column) ``steps`` after each state (row)."""
        steps = whole_number(steps, "steps", 0, _MAX_STEPS)
        if self._order == 1:
            return self._powers.power(steps)
        check_result_size((len(self._states),) * 2, "the transition matrix")
        if self._rows.size <= powers.QUICKLY_SQUARED:
            rows = powers.Powers(self._lifted.toarray()).power(steps)[: len(self._states)]
            return np.array([self._rows.project(row) for row in rows])
        return np.array([self.distribution(label, steps) for label in self.states])

    def hitting_time(self, targets: Any) -> FloatArray:
        """The mean number of steps from each state to a target state, or to any of several.

        It is 0 at a target, and inf where there is a chance of never reaching one.
        """
        times = solvers.hitting_times(self._lifted, self._chosen(targets))
        return times if self._order == 1 else times[: len(self._states)]

    def hitting_probability(self, targets: Any, avoid: Any = None) -> FloatArray:
        """The probability, from each state, of reaching a target before any state in ``avoid``."""
        chances = solvers.hitting_probabilities(
            self._lifted, self._chosen(targets), self._chosen([] if avoid is None else avoid)
        )
        return chances if self._order == 1 else chances[: len(self._states)]

    def absorption(self) -> Absorption:
        """From each state, the probability of ending in each closed class, and how soon."""
        if self._order == 1 and (found := solvers.absorption_in_sinks(self._matrix)):
            labels = self._states.labels
            return Absorption(found[1], [[labels[state]] for state in found[2]], found[0])
        steps, probabilities = solvers.absorption(self._lifted, self._lifted_classes)
        n = len(self._states)
        return Absorption(probabilities[:n], self.recurrent_classes, steps[:n])

    def predict_next(self, history: Any, k: int = 3) -> list[tuple[Any, float]]:
        """The ``k`` likeliest next states with their probabilities, leaving out impossible ones.

        ``history`` is a state, or a sequence of them with the latest last. An empty one predicts
        the first state.
        """
        k = whole_number(k, "k", 1)
        context, labels = self._rows.after(history), self._states.labels
        if context is None:
            return likeliest(self.startprob, 0, k, labels)
        if self._dense is not None:
            return likeliest(self._dense, context, k, labels)
        if self._estimate and self._estimate.is_large:
            states, values = self._estimate.row(context)
        else:
            own = slice(*self._matrix.indptr[context : context + 2])
            states, values = self._matrix.indices[own], self._matrix.data[own]
        return [(labels[state], value) for state, value in likeliest(values, 0, k, states)]

    def score(self, sequences: Any, lengths: Any = None) -> float:
        """The total of `score_sequences`."""
        return float(self.score_sequences(sequences, lengths).sum())

    def score_sequences(self, sequences: Any, lengths: Any = None) -> FloatArray:
        """The log-probability of each sequence's transitions, given its first state.

        An impossible sequence scores -inf. Transitions into and out of a None or NaN are left out.
        """
        data = read_sequences(sequences, lengths, self._states)
        codes, fit = data.encode_as(self._states), self._estimate
        contexts = (
            codes if self._order == 1 else self._rows.along(codes, first_positions(data.lengths))
        )
        if not (self._is_sparse or (fit and fit.is_large and math.prod(fit.shape) > codes.size)):
            return score_pairs(self._matrix, contexts, codes, data.lengths)
        look_up = fit.probabilities if fit and fit.is_large else lambda *at: self._matrix[at]
        return score.by_look_up(look_up, contexts, codes, data.lengths)

    def sample(
        self,
        n: int,
        random_state: Seed = None,
        *,
        start: Any = None,
        n_sequences: int | None = None,
    ) -> Array:
        """A path of ``n`` labels, or with ``n_sequences`` one path a row.

        The first is drawn from ``start``, given as in `distribution`; by default `startprob`.
        """
        return self._sampler.sample(n, random_state, start, n_sequences)

    def summary(self) -> str:
        """The chain's size, classes and transitions as text; ``print(chain)`` shows it."""
        return summarize(self)

    __str__ = summary

    def __repr__(self) -> str:
        n = len(self._states)
        text = f"MarkovChain of order {self._order} on {n:,} state{'s' * (n > 1)}"
        if self._estimate:
            text += f", estimated from {self._estimate.counts.n_transitions:,} transitions"
        return f"<{text}>"

    def _chosen(self, labels: Any) -> solvers.Chosen:
        """The contexts that end in one of these states."""
        if self._order > 1:
            return self._states.mask(labels)[self._rows.last_states]
        position = self._states.find(labels)
        return self._states.mask(labels) if position is None else position

    @cached_property
    def _labels(self) -> list[Any]:
        return ReadOnlyList(self._states.labels)

    @cached_property
    def _matrix(self) -> Matrix:
        assert self._estimate
        return read_only(self._estimate.matrix())

    @cached_property
    def _dense(self) -> FloatArray | None:
        """The matrix, if it is dense and not so large that the counts had better stand for it."""
        is_large = self._estimate and self._estimate.is_large
        return None if is_large or self._is_sparse else self._matrix

    @cached_property
    def _lifted(self) -> Matrix:
        """The square matrix between contexts."""
        return (
            self._estimate.lift(self._matrix)
            if self._estimate and self._order > 1
            else self._matrix
        )

    @cached_property
    def _classes(self) -> graph.Classes:
        return graph.communicating_classes(self._one_step, True)

    @cached_property
    def _lifted_classes(self) -> graph.Classes:
        return (
            self._classes if self._order == 1 else graph.communicating_classes(self._lifted, True)
        )

    @cached_property
    def _powers(self) -> powers.Powers:
        return powers.Powers(self._lifted)

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(
            self._lifted,
            self._states,
            self._rows.last_states if self._order > 1 else None,
            self.startprob,
        )

    @cached_property
    def _rows(self) -> Contexts:
        return Contexts(self._states, self._estimate)

    @property
    def _one_step(self) -> Matrix:
        return self._matrix if self._order == 1 else self._matrix[: len(self._states)]

    @cached_property
    def _is_sparse(self) -> bool:
        return self._estimate.sparse if self._estimate else is_sparse(self._matrix)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._from_state, (self._to_state(),)

    def _to_state(self) -> dict[str, Any]:
        if fit := self._estimate:
            return {"counts": fit.counts, "smoothing": fit.smoothing, "sparse": fit.sparse}
        labels = self._states.to_state()
        return {"states": labels, "transmat": self._matrix, "startprob": self._startprob}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        if "counts" in state:
            return cls.from_counts(
                state["counts"], state["smoothing"], sparse=bool(state["sparse"])
            )
        chain = cls(state["transmat"], state["states"], startprob=state["startprob"])
        if state["startprob"] is not None:  # checking it normalised it, which can change a bit
            chain._startprob = np.asarray(state["startprob"], np.float64).reshape(
                len(chain._states)
            )
        return chain
