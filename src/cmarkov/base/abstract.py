"""The public methods that every HMM estimator has."""

from collections.abc import Callable, Hashable, Iterable
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from cmarkov._checks import SUM_TOLERANCE, as_lengths, as_table, check_distributions
from cmarkov._native.plain import Reader, overrides_any
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Seed
from cmarkov._utils import split_X_lengths as split
from cmarkov.base import saving, training, transitions
from cmarkov.base.estimator import as_random, borrowed_random, check_integer
from cmarkov.base.fitting import DECODER_ALGORITHMS as DECODER_ALGORITHMS
from cmarkov.base.fitting import Fitting, total
from cmarkov.base.hooks import is_overridden
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.emissions import sampling
from cmarkov.emissions.parameters import non_negative
from cmarkov.inference import densities, engine
from cmarkov.inference.problem import FILTER, SCORE, SMOOTH, VITERBI

if TYPE_CHECKING:
    from cmarkov.base.forecast import Forecast
    from cmarkov.base.stream import Stream
    from cmarkov.inference.paths import RankedPaths

MAX_SAMPLE_VALUES = 2**32
_SCORING_HOOKS = ("_compute_log_likelihood", "_compute_likelihood", "_check")


def plain_reader(family: int, name: str) -> Reader:
    """The `_reader` of a family of `densities` whose parameters are in attribute ``name``."""
    hooks = (*_SCORING_HOOKS, "score_sequences")
    return Reader(family, name, (engine.Model, densities.Density), SUM_TOLERANCE, hooks)


def _column_names(X: Any) -> list[Any] | None:
    """The names of a pandas, Polars or Arrow table's columns."""
    if type(X) is np.ndarray:
        return None
    columns = getattr(X, "column_names" if hasattr(type(X), "column_names") else "columns", None)
    return None if columns is None else list(columns)


def _flat(lengths: Any) -> Any:
    """hmmlearn also takes one number, or a column, as lengths."""
    column = getattr(lengths, "shape", ())[1:] == (1,)
    return np.ravel(lengths) if column or isinstance(lengths, int | np.integer) else lengths


class _AbstractHMM(Fitting):
    """A hidden Markov model whose parameters are plain attributes, checked at every call.

    ``X`` holds sequences end to end, one row per step, with NaN or masked entries where values are
    missing. ``lengths`` gives the length of each sequence; None is one sequence.
    """

    startprob_: Any
    transmat_: Any
    #: Checks the parameters in compiled code, where it can tell that they are valid as they stand.
    _reader = plain_reader(densities.GIVEN, "")

    def __init__(
        self,
        n_components: int,
        algorithm: str,
        random_state: Seed,
        n_iter: int,
        tol: float,
        verbose: bool,
        params: str,
        init_params: str,
        implementation: str,
        *,
        n_init: int = 1,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.algorithm = algorithm
        self.random_state = random_state
        self.n_iter = n_iter
        self.tol = tol
        self.verbose = verbose
        self.params = params
        self.init_params = init_params
        self.implementation = implementation
        self.n_init = n_init
        self.n_jobs = n_jobs
        self.monitor_ = ConvergenceMonitor(tol, n_iter, verbose)

    def fit(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        progress: bool = False,
    ) -> Self:
        """Initialise the parameters in ``init_params``, then estimate those in ``params``.

        ``sample_weight`` has one weight per sequence; 2 counts as seeing it twice. ``progress``
        shows a bar. Bad input leaves the model as it was, and Ctrl-C leaves it as the last whole
        iteration did.
        """
        table, sizes, weights = self._training_data(X, lengths, sample_weight)
        columns = self._training_columns(X)
        training.train(
            self,
            start=lambda model: model._start_unlabeled(table, sizes, columns),
            estep=training.Unlabeled(table, self._estep_lengths(sizes), weights),
            n_rows=len(table),
            progress=progress,
        )
        return self

    def fit_labeled(
        self,
        X: ArrayLike,
        states: Any,
        lengths: ArrayLike | None = None,
        smoothing: float | Iterable[float] | Literal["auto"] = 0.5,
        *,
        validation: tuple[Any, ...] | None = None,
        sample_weight: ArrayLike | None = None,
        progress: bool = False,
    ) -> Self:
        """Fit to rows whose states are known: by counting if all are, else by EM that obeys them.

        Zeros that you set in ``startprob_``, ``transmat_`` or ``endprob_`` stay forbidden. After
        an error the model is as it was.

        Args:
            states: a number for each row, or a name, which ``state_names_`` then keeps. -1, None
                and NaN mean unlabelled.
            smoothing: added to the count of each start, transition and symbol that is allowed.
                It is kept as ``smoothing_``, and later EM from these parameters adds it too.
                Give a list, or "auto", to take the value that ``validation`` is likeliest under.
            validation: ``(X, states, lengths)``, in which ``states`` may be None.
            sample_weight, progress: as in `fit`.
        """
        from cmarkov.training.labeled import fit_labeled

        fit_labeled(self, X, states, lengths, smoothing, validation, sample_weight, progress)
        return self

    def partial_fit(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        learning_rate: float | Callable[[int], float] | None = None,
        states: Any = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn from one batch of whole sequences, by a step of stepwise EM.

        It goes on from the parameters there are, and initialises those that are missing. The
        running statistics are kept in ``stepwise_``, and saved with the model.

        Args:
            learning_rate: the share of this batch in the running statistics, above 0 and at most
                1, or a function of the batch's number n = 1, 2, … The default is
                ``(n + 1) ** -0.6``, which settles, with the data of an earlier fit counted as so
                many batches. A constant follows data that drift.
            states: labels, as in `fit_labeled`.
            sample_weight: one weight per sequence.
        """
        from cmarkov.training.stepwise import partial_fit

        partial_fit(self, X, lengths, learning_rate, states, sample_weight)
        return self

    def set_start(self, state: Hashable, probability: float) -> Self:
        """Set the probability of starting in a state, and rescale the others in proportion."""
        from cmarkov.training.knowledge import set_start

        set_start(self, state, probability)
        return self

    def set_transition(self, source: Hashable, target: Hashable, probability: float) -> Self:
        """Set one transition probability, and rescale the rest of its row in proportion.

        States are numbers, or names in ``state_names_``. Zero forbids the transition in later EM.
        """
        from cmarkov.training.knowledge import set_transition

        set_transition(self, source, target, probability)
        return self

    def set_emission(self, state: Hashable, symbol: Hashable, value: float) -> Self:
        """Set the probability that a state emits a symbol, and rescale the others in proportion.

        ``symbol`` is a number, or a label in ``vocabulary_``. In a mixture it is a component,
        whose weight is set. In a Gaussian or Poisson model it is a feature, whose mean is set.
        """
        from cmarkov.training.knowledge import set_emission

        set_emission(self, state, symbol, value)
        return self

    def sort_states(self, by: ArrayLike | str = "mean") -> IntArray:
        """Renumber the states, and return the old number of each. No likelihood changes.

        Args:
            by: rising "mean" of the first feature or symbol number, rising total "variance",
                falling long-run "frequency", or a number for each state to sort by.
        """
        from cmarkov.training.ordering import sort_states

        return sort_states(self, by)

    def score(self, X: ArrayLike, lengths: ArrayLike | None = None) -> float:
        """The log-likelihood of all the sequences together; -inf if one is impossible."""
        if lengths is None and (short := self._reader.infer(self, SCORE, X)):
            return short[0]
        return total(self.score_sequences(X, lengths))

    def score_sequences(self, X: ArrayLike, lengths: ArrayLike | None = None) -> FloatArray:
        """The log-likelihood of each sequence."""
        return engine.score(*self._problem(X, lengths), n_jobs=self.n_jobs)

    def score_samples(
        self, X: ArrayLike, lengths: ArrayLike | None = None
    ) -> tuple[float, FloatArray]:
        """The log-likelihood, and each row's state probabilities given its whole sequence."""
        if lengths is None and (short := self._reader.infer(self, SMOOTH, X)):
            return short
        result = engine.smooth(*self._problem(X, lengths), n_jobs=self.n_jobs)
        return total(result.log_prob), result.posteriors

    def predict_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> FloatArray:
        """Each row's state probabilities given its whole sequence."""
        return self.score_samples(X, lengths)[1]

    def filter_proba(self, X: ArrayLike, lengths: ArrayLike | None = None) -> FloatArray:
        """Each row's state probabilities given the rows up to it: no look-ahead.

        ``endprob_`` plays no part, since a sequence is not known to end at any row.
        """
        if lengths is None and (short := self._reader.infer(self, FILTER, X)):
            filtered: FloatArray = short[1]
            return filtered
        model, data, lengths = self._problem(X, lengths)
        model = model._replace(endprob=None)
        return engine.filter(model, data, lengths, running=False, n_jobs=self.n_jobs).probabilities

    def decode(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        algorithm: str | None = None,
        *,
        beam: float | None = None,
        top_k: int | None = None,
    ) -> tuple[float, IntArray]:
        """The joint log probability of the data and a path of states, and that path.

        Args:
            algorithm: "viterbi" for the most probable path, or "map" for the most probable state
                of each row, which may form an impossible path. By default the model's own.
            beam: at each step drop the states more than this below the best, in log probability.
            top_k: at each step keep only this many states. Without either, Viterbi is exact.
        """
        algorithm = algorithm or self.algorithm
        if not isinstance(algorithm, str) or algorithm not in DECODER_ALGORITHMS:
            raise ValueError(f"algorithm must be 'viterbi' or 'map', not {algorithm!r}")
        plain = algorithm == "viterbi" and lengths is beam is top_k is None
        if plain and (short := self._reader.infer(self, VITERBI, X)):
            return short
        model, data, lengths = self._problem(X, lengths)
        if algorithm == "viterbi":
            best = engine.viterbi(model, data, lengths, beam=beam, top_k=top_k, n_jobs=self.n_jobs)
            return total(best.log_prob), best.states
        if beam is not None or top_k is not None:
            raise ValueError("beam and top_k prune the 'viterbi' algorithm only")
        states = engine.smooth(model, data, lengths, n_jobs=self.n_jobs).posteriors.argmax(axis=1)
        return total(engine.score(model, data, lengths, labels=states, n_jobs=self.n_jobs)), states

    def predict(self, X: ArrayLike, lengths: ArrayLike | None = None) -> IntArray:
        """The state of each row, by the model's ``algorithm``."""
        return self.decode(X, lengths)[1]

    def decode_n_best(
        self, X: ArrayLike, lengths: ArrayLike | None = None, *, n: int = 5
    ) -> "RankedPaths":
        """The n most probable paths of each sequence: (n, n_sequences) scores, (n, n_rows) states.

        There are fewer if no sequence has n possible paths; one with fewer than the others has -inf
        and -1 in their place.
        """
        from cmarkov.inference import paths

        return paths.n_best(*self._problem(X, lengths), n, self.n_jobs)

    def sample_paths(
        self,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        *,
        n: int = 1,
        random_state: Seed = None,
    ) -> IntArray:
        """(n, n_rows) independent paths of states, drawn by their probability given the data."""
        from cmarkov.inference import paths

        random = borrowed_random(self.random_state if random_state is None else random_state)
        return paths.sample_paths(*self._problem(X, lengths), n, random, self.n_jobs)

    def forecast(
        self, X: ArrayLike, steps: int = 1, lengths: ArrayLike | None = None
    ) -> "Forecast":
        """The distributions of the states and observations at each of the next ``steps`` steps.

        With ``lengths``, each array has a leading axis of sequences. ``endprob_`` plays no part.
        """
        from cmarkov.base.forecast import forecast

        return forecast(self, X, steps, lengths)

    def stream(self, lag: int = 0) -> "Stream":
        """A filter for observations that arrive one at a time, smoothing over ``lag`` steps."""
        from cmarkov.base.stream import Stream

        return Stream(self, lag)

    def sample(
        self, n_samples: int = 1, random_state: Seed = None, currstate: int | None = None
    ) -> tuple[Array, IntArray]:
        """Draw one sequence, from ``currstate`` if given. Returns its rows and its states.

        The sequence is not conditioned on ``endprob_``.
        """
        custom = is_overridden(self._generate_sample_from_state)
        if custom or is_overridden(self._check):
            self._check()
        startprob, transmat, _ = self._chain()
        emissions = None if custom else self._emissions()
        n_rows = check_integer("n_samples", n_samples, 0, MAX_SAMPLE_VALUES)
        emitter = None if emissions is None else emissions.emitter(n_rows)
        width = 1 if emitter is None or emitter.parameters is None else emitter.parameters.shape[1]
        check_integer("n_samples", n_samples, 0, MAX_SAMPLE_VALUES // width)
        seed = self.random_state if random_state is None else random_state
        random = as_random(seed) if emitter is None else borrowed_random(seed)
        if currstate is None:
            state = sampling.choose(startprob, random)
        else:
            state = check_integer("currstate", currstate, 0, self.n_components - 1)
        walk = sampling.Successors.of(transmat), state, max(n_rows, 1)
        if emitter is not None:
            X, states = sampling.draw_sequence(*walk, emitter, random)
        else:
            X, states = sampling.walk(
                *walk, random, lambda at: self._generate_sample_from_state(at, random_state=random)
            )
        return (X, states) if n_rows else (X[:0], states[:0])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "startprob_")

    def _chain(self) -> tuple[FloatArray, Any, FloatArray | None]:
        """The checked start, transition and end probabilities."""
        startprob = self._fitted("startprob_")
        if startprob.shape != (self.n_components,):
            raise ValueError(
                f"startprob_ must have length n_components = {self.n_components}, "
                f"not shape {startprob.shape}"
            )
        return (
            check_distributions("startprob_", startprob),
            transitions.checked(self._fitted("transmat_"), len(startprob)),
            self._endprob(),
        )

    def _problem(
        self, X: ArrayLike, lengths: ArrayLike | None = None
    ) -> tuple[engine.Model, Array, ArrayLike | None]:
        """The checked model, data and lengths to pass to any function of the engine.

        If the subclass computes its own densities, the data are those, one column per state.
        """
        if type(X) is not np.ndarray:
            self._check_column_names(X)
        if lengths is not None:
            lengths = _flat(lengths)
        custom = False
        if overrides_any(self, _SCORING_HOOKS):
            custom = overrides_any(self, _SCORING_HOOKS[:2])
            self._fitted("startprob_")
            self._check()
        elif (plain := self._reader.read(self)) is not None:
            return plain, self._table(X), lengths
        startprob, transmat, endprob = self._chain()
        table = self._table(X)
        emissions = None if custom else self._emissions()
        if emissions is not None:
            return (
                engine.Model(startprob, transmat, emissions.density(), endprob, True),
                table,
                lengths,
            )
        nothing = np.empty((0, len(startprob)))
        parts = [
            self._log_emissions(rows) if len(rows) else nothing for rows in split(table, lengths)
        ]
        data = parts[0] if len(parts) == 1 else np.concatenate([nothing, *parts])
        model = engine.Model(startprob, transmat, densities.given(), endprob)
        return model, as_table(data), [len(part) for part in parts]

    def _training_data(
        self, X: ArrayLike, lengths: ArrayLike | None, sample_weight: ArrayLike | None = None
    ) -> tuple[Array, IntArray, FloatArray | None]:
        """The table, lengths and weights, checked. Sequences of weight 0 are emptied."""
        self._check_arguments()
        table = self._table(X)
        sizes, weights = as_lengths(None if lengths is None else _flat(lengths), len(table)), None
        if sample_weight is not None:
            weights = non_negative("sample_weight", sample_weight)
            if weights.shape != sizes.shape:
                raise ValueError(
                    f"sample_weight must have one weight for each of the {len(sizes)} sequences, "
                    f"not shape {weights.shape}"
                )
            if not weights.all():
                table, sizes = table[np.repeat(weights > 0, sizes)], sizes * (weights > 0)
        if not table.size:
            raise ValueError(f"there is nothing to fit: the data have shape {table.shape}")
        return table, sizes, weights

    def _training_columns(self, X: ArrayLike) -> Array | None:
        """X's column names. If the emission parameters are kept, they must be the known ones."""
        names = _column_names(X)
        if names is None:
            return None
        if set(self.init_params) <= set("st"):
            self._check_column_names(X)
        return np.fromiter(names, object, len(names))

    def _check_column_names(self, X: ArrayLike) -> None:
        known = vars(self).get("feature_names_in_")
        names = None if known is None else _column_names(X)
        if known is None or names is None or names == known.tolist():
            return
        named = all(isinstance(name, str) for name in (*names, *known))
        if named or sorted(map(str, names)) == sorted(map(str, known)):
            raise ValueError(
                f"X has the columns {names}, but the model was fitted on {known.tolist()}, "
                "in that order"
            )

    def _to_state(self) -> dict[str, Any]:
        return saving.to_state(self)

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return saving.from_state(cls, state)
