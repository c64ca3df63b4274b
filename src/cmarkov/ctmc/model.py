"""The continuous-time Markov chain."""

from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from cmarkov._checks import as_generator
from cmarkov._loaded import is_sparse
from cmarkov._native.ctmc import fill_diagonal
from cmarkov._native.jumps import Jumps
from cmarkov._typing import Array, ArrayLike, FloatArray, Seed
from cmarkov.chain import solvers
from cmarkov.chain.graph import Matrix, entry_rows, off_diagonal
from cmarkov.chain.labels import States, preview
from cmarkov.chain.limits import whole_number
from cmarkov.chain.matrix import read_only
from cmarkov.chain.times import as_duration
from cmarkov.ctmc.covariates import read_table
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.generator import (
    as_square,
    as_times,
    checked_generator,
    compressed_rows,
    exit_rates,
    frame_labels,
    in_state_order,
    is_plain_time,
    unit_name,
)
from cmarkov.ctmc.history import find_states
from cmarkov.ctmc.long_run import limit_distribution, total_occupancy
from cmarkov.ctmc.passage import FirstPassage, StoppedChain, target_mask
from cmarkov.ctmc.paths import fit_ordered, fit_paths, plain_columns
from cmarkov.ctmc.saved import saved_value
from cmarkov.ctmc.simulation import draw_starts
from cmarkov.ctmc.transient import Uniformizer
from cmarkov.ctmc.transitions import rates_from_mapping

if TYPE_CHECKING:
    from cmarkov.chain import MarkovChain


class CTMC:
    """A Markov chain in continuous time. It never changes once made.

    Wherever a method takes ``start``, that is a state, a mapping of states to probabilities, or a
    vector of probabilities in the order of `states`.

    Args:
        generator: the square matrix Q, dense or SciPy sparse. ``Q[i, j]`` is the rate of jumps from
            i to j, and each row sums to 0.
        states: a label for each row; by default 0, 1, 2, … or a pandas frame's own.

    Attributes:
        estimates: for a chain estimated from data, the `Estimates`; otherwise None.
        time_unit: for a chain estimated from dates, the unit of its times, which may then be
            given as durations too; otherwise None.
    """

    estimates: Estimates | None = None
    time_unit: str | None = None
    _last_stopped: tuple[Any, StoppedChain] | None = None

    def __init__(self, generator: Any, states: Iterable[Hashable] | None = None) -> None:
        self._set(generator, states, has_diagonal=True)

    def _set(self, matrix: Any, labels: Iterable[Hashable] | None, has_diagonal: bool) -> None:
        square = as_square(matrix, "the generator")
        self._states = States(frame_labels(matrix) if labels is None else labels, square.shape[0])
        if (ordered := in_state_order(matrix, self._states)) is not matrix:
            square = as_square(ordered, "the generator")
        self._generator = checked_generator(square, self._states.labels, has_diagonal)

    @classmethod
    def from_rates(cls, rates: Any, states: Iterable[Hashable] | None = None) -> Self:
        """From a matrix whose diagonal is ignored, or a mapping ``{(source, target): rate}``.

        The states of a mapping are in order of appearance, unless ``states`` lists them.
        """
        if isinstance(rates, Mapping) and not is_sparse(rates):
            rates, states = rates_from_mapping(rates, states)
        chain = cls.__new__(cls)
        chain._set(rates, states, has_diagonal=False)
        return chain

    @classmethod
    def from_paths(
        cls,
        table: Any,
        *,
        id: Hashable | None = None,
        time: Hashable,
        state: Hashable,
        until: Any = None,
        allowed: Any = None,
        covariates: Any = None,
        states: Iterable[Hashable] | None = None,
        unit: Any = "day",
    ) -> Self:
        """Estimate the rates from a table with a row for every jump.

        A state holds from its row to the id's next row. A row may repeat the state, to mark the
        end of observation or a change in a covariate. Above 2,000 states the result is sparse.

        Args:
            until: the time up to which every id was watched. By default an id's observation ends
                at its last row, so the stay that this row begins is not counted.
            allowed: the possible jumps, as in `from_panel`; by default those that occur.

        The other arguments are as in `from_panel`.
        """
        if until is allowed is covariates is states is None and time is not None:
            if type(unit) is not str or unit != "day":
                as_duration(unit, "unit")
            table = plain_columns(table, id, time, state)
            if fit := fit_ordered(None if id is None else table[id], table[time], table[state]):
                return cls._fitted(fit.estimates, fit.states, None, fit.rates)
        events, covariates = read_table(table, covariates, id=id, time=time, state=state)
        found = find_states(events, states, allowed, [])
        fit = fit_paths(events, found, allowed, covariates, until, unit)
        return cls._fitted(fit.estimates, found, unit if events.is_dated else None, fit.rates)

    @classmethod
    def from_panel(
        cls,
        table: Any,
        *,
        id: Hashable | None = None,
        time: Hashable,
        state: Hashable,
        allowed: Any = None,
        exact: Any = None,
        censored: Mapping[Any, Any] | None = None,
        covariates: Any = None,
        states: Iterable[Hashable] | None = None,
        unit: Any = "day",
        max_iter: int = 500,
        n_jobs: int | None = None,
    ) -> Self:
        """Estimate the rates from states seen at irregular times, with any jumps in between.

        Args:
            table: a pandas, Polars or Arrow frame or a dict of columns, in any row order. Rows
                whose state is missing are passed over.
            id: the column that tells subjects apart; without it there is one subject.
            time: a column of numbers, dates or durations.
            state: the column of states.
            allowed: the jumps that can happen in an instant: an n x n mask over the states, or a
                mapping of each state to its successors. By default, each change that occurs between
                consecutive rows.
            exact: absorbing states, such as death, whose rows give the exact time of entry.
            censored: labels that stand for one of several states: ``{"alive": [1, 2, 3]}``.
            covariates: columns that multiply the rates, from their row to the id's next. A list
                acts on every jump; a mapping gives each column its jumps, in the form of
                ``allowed``. Numbers act log-linearly; text and categorical columns are compared
                level by level.
            states: the states in the order wanted; by default sorted.
            unit: what 1 means when the times are dates, such as "hour" or "year".
            max_iter: the most iterations in each run of the optimiser.
            n_jobs: threads for large tables; by default every CPU the process may use.

        Returns:
            The chain, at the mean of each covariate. See `estimates`, `at` and `summary`.
        """
        from cmarkov.ctmc.panel import fit_panel

        events, covariates = read_table(
            table, covariates, id=id, time=time, state=state, allow_missing_states=True
        )
        found, estimates = fit_panel(
            events,
            states=states,
            allowed=allowed,
            exact=exact,
            censored=censored,
            covariates=covariates,
            unit=unit,
            max_iter=whole_number(max_iter, "max_iter", 1),
            n_jobs=n_jobs,
        )
        return cls._fitted(estimates, found, unit if events.is_dated else None)

    @classmethod
    def _fitted(
        cls, estimates: Estimates, states: States, unit: Any, rates: FloatArray | None = None
    ) -> Self:
        """``rates`` is the estimates' dense matrix, if there is one to take over."""
        if rates is not None and fill_diagonal(rates, np.inf):
            chain = cls.__new__(cls)
            chain._states, chain._generator = states, read_only(rates)
        else:
            chain = cls.from_rates(estimates._rate_matrix(), states.to_state())
        chain.estimates, chain.time_unit = estimates, None if unit is None else unit_name(unit)
        return chain

    @property
    def generator(self) -> Matrix:
        """Q, read-only: a NumPy array, or a CSR array if the chain is sparse."""
        return self._generator

    @property
    def states(self) -> list[Any]:
        """The labels, in the order of every row and column."""
        return list(self._states.labels)

    @property
    def n_states(self) -> int:
        """The number of states."""
        return len(self._states)

    @property
    def absorbing_states(self) -> list[Any]:
        """The states that are never left."""
        stuck = np.flatnonzero(exit_rates(self._generator) == 0)
        return [self._states.labels[state] for state in stuck.tolist()]

    @property
    def log_likelihood(self) -> float | None:
        """That of the data the chain was estimated from, if it was."""
        return None if self.estimates is None else self.estimates.log_likelihood

    def at(self, covariates: Mapping[Any, Any] | None = None, /, **named: Any) -> Self:
        """The estimated chain at these covariate values: ``q.at(age=60, sex="F")``."""
        if self.estimates is None or not self.estimates.covariates:
            raise ValueError("this chain was not estimated with covariates")
        moved = self.estimates._moved_to({**(covariates or {}), **named})
        return self._fitted(moved, self._states, self.time_unit)

    @cached_property
    def _uniformizer(self) -> Uniformizer:
        return Uniformizer(self._generator)

    @cached_property
    def _jumps(self) -> Jumps:
        return Jumps(*compressed_rows(self._generator))

    def _stopped_at(self, targets: Any) -> StoppedChain:
        """The last one is kept, since forecasts ask about the same targets again and again."""
        position = self._states.find(targets)
        if position is None:
            mask = target_mask(self._states, targets)
        key = (mask.tobytes() if position is None else position), self.time_unit
        last = self._last_stopped
        if last is None or last[0] != key:
            mask = mask if position is None else self._states.mask(targets)
            self._last_stopped = last = key, StoppedChain(self._generator, mask, self.time_unit)
        return last[1]

    def transient(self, start: Any, t: ArrayLike) -> FloatArray:
        """The distribution at time ``t``: (n,), or (len(t), n) for times in any order."""
        return self._follow(start, t, integrate=False)

    def transition_matrix(self, t: ArrayLike, n_jobs: int | None = None) -> FloatArray:
        """P(t) = exp(Qt), always dense: (n, n), or (len(t), n, n) for times in any order."""
        times, n = as_times(t, unit=self.time_unit), self.n_states
        return self._uniformizer.matrices(times.ravel(), n_jobs).reshape(*times.shape, n, n)

    def occupancy(self, start: Any, t: ArrayLike | None = None) -> FloatArray:
        """The expected time in each state up to time ``t``: (n,), or (len(t), n).

        Without ``t`` it is the total for ever, which is inf in the states where the chain may end.
        """
        if t is None:
            return total_occupancy(self._generator, self._states.distribution(start))
        return self._follow(start, t, integrate=True)

    def _follow(self, start: Any, t: ArrayLike, integrate: bool) -> FloatArray:
        solver = self._uniformizer
        if (
            type(start) is np.ndarray
            and (row := solver.solve_once(start, t, integrate)) is not None
        ):
            return row
        distribution = self._states.distribution(start)
        if (row := solver.solve_once(distribution, t, integrate)) is not None:
            return row
        times = as_times(t, unit=self.time_unit)
        rows = solver.solve(distribution, times.ravel(), integrate)[integrate]
        assert rows is not None
        return rows.reshape(*times.shape, solver.n)

    def stationary(self) -> FloatArray:
        """The distribution π with πQ = 0. If there are several, ValueError; see `limit`."""
        return solvers.stationary_distribution(self._generator, self._states.labels)

    def limit(self, start: Any) -> FloatArray:
        """The distribution in the long run, which gives the chance of ending in each state."""
        return limit_distribution(self._generator, self._states.distribution(start))

    def sojourn_times(self) -> FloatArray:
        """The mean length of one stay in each state; inf in an absorbing one."""
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / exit_rates(self._generator)

    def hitting_time(self, targets: Any) -> FloatArray:
        """The mean time from each state to one of ``targets``; inf if they may never be reached."""
        return solvers.hitting_times(self._generator, target_mask(self._states, targets))

    def hitting_probability(self, targets: Any, avoid: Any = None) -> FloatArray:
        """The probability, from each state, of reaching a target before any state in ``avoid``."""
        wanted = self._states.mask(targets, "target")
        avoided = self._states.mask(() if avoid is None else avoid, "state in avoid")
        return solvers.hitting_probabilities(self._generator, wanted, avoided)

    def first_passage(self, start: Any, targets: Any) -> FirstPassage:
        """The distribution of the time to one of ``targets``: mean, quantiles, survival curve."""
        return FirstPassage(self._stopped_at(targets), self._states.distribution(start))

    def jump_chain(self) -> "MarkovChain":
        """The chain of the states visited, without their times. Absorbing states stay so."""
        from cmarkov.chain import MarkovChain

        jumps, totals = off_diagonal(self._generator), exit_rates(self._generator)
        stuck = (totals == 0).astype(np.float64)
        if is_sparse(jumps):
            from scipy.sparse import dia_array

            jumps.data /= totals[entry_rows(jumps)]
            jumps = jumps + dia_array((stuck[None], [0]), shape=jumps.shape)
        else:
            jumps = jumps / (totals + stuck)[:, None] + np.diag(stuck)
        return MarkovChain(jumps, self._states.to_state())

    def sample(
        self, start: Any, duration: float, n_paths: int = 1, random_state: Seed = None
    ) -> dict[str, Array]:
        """Simulate exactly, and return columns "id", "time" and "state", as `from_paths` reads.

        A path has a row at time 0, one for each jump and, unless it is absorbed, one at
        ``duration`` that repeats its last state.
        """
        if not is_plain_time(duration):
            horizon = as_times(duration, "duration", self.time_unit)
            if horizon.ndim:
                raise ValueError(f"duration must be one number, not shape {horizon.shape}")
            duration = float(horizon)
        n_paths, labels = whole_number(n_paths, "n_paths", 1), self._states
        random = as_generator(random_state)
        starts: Any = labels.find(start)
        if starts is None:
            starts = draw_starts(labels.distribution(start), n_paths, random)
        paths, times, states = self._jumps.simulate(starts, n_paths, duration, random)
        states = states if labels.are_numbered else labels.array[states]
        return {"id": paths, "time": times, "state": states}

    def summary(self, level: float = 0.95) -> str:
        """The rates and mean stays as text, with confidence intervals if they were estimated."""
        from cmarkov.ctmc.summary import describe_chain

        return describe_chain(self, level)

    def __str__(self) -> str:
        return self.summary()

    def __repr__(self) -> str:
        kind = "sparse, " if is_sparse(self._generator) else ""
        return f"CTMC({kind}{self.n_states:,} states: {preview(self._states.labels)})"

    def _to_state(self) -> dict[str, Any]:
        return {
            "generator": self._generator,
            "states": self._states.to_state(),
            "time_unit": self.time_unit,
            "estimates": None if self.estimates is None else self.estimates._saved(),
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        chain = cls(
            saved_value(state, "generator", object), saved_value(state, "states", list | None)
        )
        chain.time_unit = saved_value(state, "time_unit", str | None)
        if (estimates := saved_value(state, "estimates", dict | None)) is not None:
            chain.estimates = Estimates._restored(estimates, chain.n_states)
        return chain

    def __reduce__(self) -> tuple[Any, ...]:
        # Rebuilding leaves the caches behind, and makes the generator read-only again.
        return self._from_state, (self._to_state(),)
