"""Fits to sequences whose states are known, in every row or in some."""

import copy
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

from cmarkov._checks import as_integers, as_lengths, well_formed
from cmarkov._loaded import is_sparse
from cmarkov._native.arguments import has_all
from cmarkov._native.labeled import smooth_rows
from cmarkov._native.plain import overrides_any
from cmarkov._native.small import all_finite_above, totals_by_state
from cmarkov._typing import Array, IntArray
from cmarkov.base import VariationalBaseHMM, smoothing, training, transitions
from cmarkov.base.estimator import check_integer
from cmarkov.base.expectations import Expectations
from cmarkov.base.fitting import total
from cmarkov.base.hooks import is_overridden
from cmarkov.chain.labels import encode_labels, preview
from cmarkov.emissions import Categorical, Gaussian, Moments, Multinomial, covariances
from cmarkov.emissions.categorical import ProbabilityTable, count_symbols
from cmarkov.emissions.parameters import check_shape, check_table_size, is_number, non_negative
from cmarkov.hmm.categorical import CategoricalHMM, SymbolModel
from cmarkov.hmm.gaussian import GaussianHMM
from cmarkov.inference import engine
from cmarkov.training import attributes, counting, seeding
from cmarkov.training.counting import Labeled
from cmarkov.training.vocabulary import Vocabulary, as_vocabulary, has_numbers, one_column

#: What ``smoothing="auto"`` chooses from.
SMOOTHING_GRID = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.5, 1.0, 3.0, 10.0)
_CHAIN = {"s": "startprob_", "t": "transmat_"}
_START_HOOKS = ("_init", "_check")


def fit_labeled(
    model: Any,
    X: Any,
    states: Any,
    lengths: Any,
    amount: Any,
    validation: Any,
    sample_weight: Any,
    progress: bool,
) -> None:
    candidates = _candidates(amount, validation)
    with attributes.all_or_nothing(model):
        _forget_stale_names(model, states)
        data = read_labeled(model, X, states, lengths, sample_weight)
        columns = model._training_columns(X)
        vars(model).pop("smoothing_scores_", None)
        if validation is None:
            _Fit(model, data, columns, candidates[0]).run(progress)
            return
        best = None
        scores: dict[float, float] = {}
        for candidate in candidates:
            arguments = {id(value): value for value in model.get_params(deep=False).values()}
            twin = copy.deepcopy(model, arguments)
            _Fit(twin, data, columns, candidate).run(progress)
            score = _validation_score(twin, *validation)
            if score > max(scores.values(), default=-np.inf):
                best = twin
            scores[candidate] = score
        if best is None:
            raise ValueError("the validation data are impossible whatever the smoothing")
        vars(model.monitor_).update(vars(best.monitor_))
        model.__dict__ = {**vars(best), "monitor_": model.monitor_, "smoothing_scores_": scores}


def read_labeled(model: Any, X: Any, states: Any, lengths: Any, sample_weight: Any) -> Labeled:
    """The checked data, without the rows of sequences whose weight is zero."""
    table, sizes, weights = model._training_data(X, lengths, sample_weight)
    if weights is None or weights.all():
        return Labeled(table, _state_numbers(model, states, len(table)), sizes, weights)
    labels = _state_numbers(model, states, len(model._table(X)))
    kept = np.repeat(weights > 0, as_lengths(lengths, len(labels)))
    return Labeled(table, labels[kept], sizes, weights)


def start_from_labels(model: Any, data: Labeled, columns: Array | None) -> None:
    """Fit as `fit_labeled` does by default."""
    _Fit(model, data, columns, 0.5).run(progress=False)


def _forget_stale_names(model: Any, states: Any) -> None:
    """A fitted model that starts afresh may do so with other states."""
    if "converged_" not in vars(model) or "state_names_" not in vars(model):
        return
    model._check_arguments()
    if not has_all(model.init_params, model.params):
        return
    known, states = as_vocabulary(model.state_names_), _label_column(states)
    names = [] if _are_integers(states) else _names(_distinct(states)[0])
    others = len(names) == model.n_components and not all(name in known for name in names)
    if others or len(known) != model.n_components:
        del model.state_names_


def _candidates(amount: Any, validation: Any) -> list[float]:
    if isinstance(amount, str) and amount == "auto":
        amount = SMOOTHING_GRID
    several = isinstance(amount, Iterable) and not isinstance(amount, str)
    candidates = [smoothing.checked(each) for each in (amount if several else [amount])]
    if several != (validation is not None) or not candidates:
        raise ValueError(
            "to choose the smoothing, pass both validation=(X, states, lengths) and "
            "smoothing='auto' or a list of values; otherwise pass one number"
        )
    if several and not (isinstance(validation, tuple | list) and len(validation) in (2, 3)):
        raise ValueError("validation must be (X, states) or (X, states, lengths)")
    return candidates


def _validation_score(model: Any, X: Any, states: Any, lengths: Any = None) -> float:
    try:
        problem = model._problem(X, lengths)
        labels = None if states is None else _state_numbers(model, states, len(problem[1]))
        return total(engine.score(*problem, labels=labels, n_jobs=model.n_jobs))
    except ValueError as error:
        raise ValueError(f"in the validation data, {error}") from None


def _label_column(states: Any) -> Any:
    states = one_column(states)
    if len(getattr(states, "shape", [0])) != 1 or not hasattr(states, "__len__"):
        raise ValueError("states must be one column, with a state for each row of X")
    return states


def _are_integers(states: Any) -> bool:
    return type(states) is np.ndarray and states.dtype.kind in "iub"


def _distinct(states: Any) -> tuple[list[Any], IntArray]:
    labels, codes = encode_labels(states)
    return [-1 if label == "-1" else label for label in labels], codes  # as text has it


def _names(labels: list[Any]) -> list[Any]:
    return [label for label in labels if not isinstance(label, numbers.Real)]


def _state_numbers(model: Any, states: Any, n_rows: int) -> IntArray:
    """Numbers as they are, and names through ``state_names_``, which they create if need be."""
    states, known = _label_column(states), vars(model).get("state_names_")
    if len(states) != n_rows:
        raise ValueError(f"states has {len(states):,} entries, but X has {n_rows:,} rows")
    if known is not None:
        model.state_names_ = known = as_vocabulary(known)
        if len(known) != model.n_components:
            raise ValueError(
                f"state_names_ has {len(known)} names, but n_components is {model.n_components}"
            )
    by_position = known is None or not has_numbers(known)
    if by_position and _are_integers(states):
        return as_integers(states, "states")
    labels, codes = _distinct(states)
    names = _names(labels)
    if by_position and not names:
        return as_integers(np.array([*labels, -1])[codes], "states")
    if known is None:
        if len(names) != model.n_components:
            raise ValueError(
                f"states holds {len(names)} names ({preview(names)}), but n_components is "
                f"{model.n_components}; to list them all, set state_names_"
            )
        model.state_names_ = known = Vocabulary(names)
    positions = [
        -1 if label == -1 and label not in known else known.index(label, "state")
        for label in labels
    ]
    return np.array([*positions, -1])[codes]


def _allowed(model: Any) -> dict[str, Any]:
    """For the start and the transitions, if some are forbidden or sparse, which are allowed."""
    # Without smoothing, a fit leaves zeros in dense arrays that only mean "not seen".
    unsmoothed = not getattr(model, "smoothing_", 0)
    found = {}
    for letter, name in _CHAIN.items():
        if getattr(model, name, None) is None:
            continue
        values = well_formed(model._fitted(name), name)
        non_negative(name, values.tocsr().data if is_sparse(values) else values)
        if unsmoothed and letter in model.init_params and smoothing.has_unseen(model, name):
            values = dict(getattr(model, "allowed_", {})).get(name)
        if values is None or (not is_sparse(values) and np.all(values > 0)):
            continue
        if isinstance(model, VariationalBaseHMM):
            raise ValueError(f"a variational model cannot forbid anything, but {name} has zeros")
        check_shape(name, values, (model.n_components,) * (1 + (letter == "t")))
        found[name] = smoothing.support(values)
        if not attributes.row_sums(found[name]).all():
            raise ValueError(f"{name} has a row that allows no state")
    return found


def _alphabet_size(model: Any, table: Array) -> int:
    given = model._given("n_features")
    n_symbols = count_symbols(table) if given is None else check_integer("n_features", given, 1)
    check_table_size(model.n_components, n_symbols)
    return n_symbols


def _start_with_equal_symbols(model: Any, n_symbols: int) -> None:
    equal = np.full((model.n_components, n_symbols), 1 / n_symbols)
    if isinstance(model, VariationalBaseHMM):
        model._init_dirichlet("emissionprob", equal)
    else:
        model.emissionprob_ = equal


def _unit_normals(n_states: int, n_features: int, kind: str) -> Gaussian:
    shape = covariances.compact_shape(kind, (n_states,), n_features)
    covars = np.empty(shape)
    covars[...] = np.eye(n_features) if covariances.has_matrices(kind) else 1.0
    return Gaussian(np.zeros((n_states, n_features)), covars, kind)


class _Fit:
    """One fit with one amount of smoothing."""

    def __init__(self, model: Any, data: Labeled, columns: Array | None, amount: float) -> None:
        self.model, self.data, self.columns, self.amount = model, data, columns, amount
        self.allowed = _allowed(model)
        self.fresh = attributes.fresh_letters(model)
        sparse = is_sparse(self.allowed.get("transmat_"))
        if not sparse and model.n_components > transitions.MAX_DENSE_STATES:
            raise ValueError(
                f"{model.n_components:,} states need a sparse transmat_; set one first"
            )
        self.chain_counts, self.fully_labelled = counting.count_chain(
            data, model.n_components, sparse
        )
        self.custom = attributes.has_custom_steps(model)

    def run(self, progress: bool) -> None:
        model, data = self.model, self.data
        if self.fully_labelled and not self.custom and not hasattr(model, "n_mix"):
            before = vars(model).copy()
            if self._solve():
                model.converged_ = True
                smoothing.note_unseen(model)
                model.monitor_._reset()  # last, since Ctrl-C could not undo it
                return
            model.__dict__ = before
        training.train(
            model,
            start=self._seed,
            estep=lambda model: model._expect(data.table, data.lengths, data.states, data.weights),
            n_rows=len(data.table),
            progress=progress,
        )

    def _initialize(self, model: Any, table: Array) -> None:
        """As `fit` starts, but from a chain that is uniform on what is allowed."""
        letters = set(model.init_params)
        if not isinstance(model, VariationalBaseHMM):
            self._start_chain(model)
            letters -= _CHAIN.keys()
        vars(model).pop("smoothing_", None)
        with attributes.overriding(model, init_params="".join(letters)):
            model._start(table, self.data.lengths, self.columns)
        self._note_smoothing(model)
        given = is_overridden(model._init) or not self.fresh >= _CHAIN.keys()
        if self.allowed or getattr(model, "endprob_", None) is not None or given:
            counting.check_allowed(self.data, self.chain_counts, model)

    def _start_chain(self, model: Any) -> None:
        for letter in self.fresh & _CHAIN.keys():
            anything = (model.n_components,) * (1 + (letter == "t"))
            allowed = self.allowed.get(_CHAIN[letter])
            if allowed is None:
                setattr(model, _CHAIN[letter], np.full(anything, 1 / model.n_components))
            else:
                attributes.set_rows(model, _CHAIN[letter], allowed)

    def _note_smoothing(self, model: Any) -> None:
        model.smoothing_ = self.amount
        vars(model).pop("allowed_", None)
        if self.allowed and not self.amount:
            model.allowed_ = self.allowed

    def _counts(self, model: Any) -> tuple[Expectations, bool]:
        """The statistics of the labelled rows, and whether no such row was left out."""
        emissions = model._emissions()
        width = 1 if isinstance(emissions, Categorical) else emissions.n_features
        if width != self.data.table.shape[1]:
            raise ValueError(
                f"X has {self.data.table.shape[1]} features, but the model has {width}"
            )
        moments, complete = counting.count_emissions(self.data, emissions)
        return Expectations(self.chain_counts, moments=moments), complete

    def _solve(self) -> bool:
        """Estimate from the counts alone. False if the data need EM after all."""
        model = self.model
        if type(model) in (CategoricalHMM, GaussianHMM) and not overrides_any(model, _START_HOOKS):
            if type(model) is GaussianHMM:
                if self._replaces("mc") and self._all_states_seen():
                    return self._solve_gaussians()
            elif self._replaces("e") and is_number(model.emissionprob_prior, 1):
                return self._solve_table()
        # The starting values are about to be replaced, so take the quickest, and always the same.
        letters = set(model.init_params)
        if isinstance(model, SymbolModel) and "e" in self.fresh:
            _start_with_equal_symbols(model, _alphabet_size(model, self.data.table))
            letters.discard("e")
        with attributes.overriding(model, random_state=0, _restart=4, init_params=letters):
            self._initialize(model, self.data.table)
        counts, complete = self._counts(model)
        emissions = model._emissions()
        if isinstance(emissions, ProbabilityTable) and "e" not in self.fresh:
            complete &= not counts["moments"].first[emissions.probabilities == 0].any()
        elif isinstance(emissions, Multinomial):
            attributes.make_uniform(model, "emissionprob_")
        if complete:
            model._maximize(counts)
            model.evidence_ = smoothing.evidence(counts)
        return complete

    def _replaces(self, letters: str) -> bool:
        """Whether these parameters start afresh, and are then estimated."""
        return has_all(self.fresh, letters) and has_all(self.model.params, letters)

    def _solve_table(self) -> bool:
        """`_solve` without a start. The table may be large, and is normalised in place."""
        model, data = self.model, self.data
        n_symbols = _alphabet_size(model, data.table)
        table = counting.count_table(data, model.n_components, n_symbols)
        emitted = totals_by_state(len(table), (table,))
        self._solve_chain(Moments(emitted, None, emitted))
        model.emissionprob_, model._found_n_features = smooth_rows(table, self.amount), n_symbols
        return True

    def _solve_gaussians(self) -> bool:
        """`_solve` without a start, of which the counts would leave nothing."""
        model, table = self.model, self.data.table
        model._before_init(table)
        start = _unit_normals(model.n_components, table.shape[1], model.covariance_type)
        moments, complete = counting.count_emissions(self.data, start)
        if complete:
            prior = model._regularized(model._emission_prior())
            model._store(start.updated(moments, prior), "mc")
            self._solve_chain(moments)
        return complete

    def _all_states_seen(self) -> bool:
        starts, moves = self.chain_counts["start"], self.chain_counts["trans"]
        arrivals = attributes.row_sums(moves.T) if is_sparse(moves) else np.add.reduce(moves)
        return all_finite_above(starts + arrivals, 1e-3)

    def _solve_chain(self, moments: Moments) -> None:
        """The rest of a fit whose emissions come from these sums. It may use up the counts."""
        model, counts = self.model, self.chain_counts
        model._forget_data(self.columns)
        self._note_smoothing(model)
        model.evidence_ = smoothing.evidence(Expectations(counts, moments=moments))
        flat = is_number(model.startprob_prior, 1) and is_number(model.transmat_prior, 1)
        free = not self.allowed and getattr(model, "endprob_", None) is None
        if flat and free and self._replaces("st"):
            model.startprob_ = smooth_rows(counts["start"], self.amount)
            model.transmat_ = smooth_rows(counts["trans"], self.amount)
            return
        self._start_chain(model)
        counting.check_allowed(self.data, counts, model)
        model._update_chain(smoothing.added_to_chain(model, counts, self.amount))

    def _seed(self, model: Any) -> None:
        self._initialize(model, self.data.table)
        if (emissions := model._emissions()) is not None:
            letters = self.fresh & {"s", "t", *emissions.n_parameters()} & set(model.params)
            seeding.seed(model, self.data, self._counts(model)[0], letters)
