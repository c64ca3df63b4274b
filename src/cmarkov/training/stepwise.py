"""Stepwise EM: the M-step on a running average of the statistics of mini-batches."""

import contextlib
import numbers
import operator
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov._native.small import sum_of, with_traces
from cmarkov._typing import IntArray
from cmarkov.base.estimator import check_integer
from cmarkov.base.expectations import Expectations
from cmarkov.base.smoothing import evidence, note_unseen, support
from cmarkov.emissions import Categorical, Emissions, Moments, Poisson
from cmarkov.emissions.categorical import ProbabilityTable, check_counts
from cmarkov.training import attributes
from cmarkov.training.implied import implied_statistics, known_evidence
from cmarkov.training.labeled import read_labeled, start_from_labels

#: By default, batch n has the learning rate (n + 1) ** -DECAY.
DECAY = 0.6
# What is left of something long unseen, relative to its row. Zero would forbid it for good.
_TRACE = 1e-30
_FINGERPRINTED = [
    name for names in attributes.PARAMETERS.values() for name in names if "subnorm" not in name
]
_SAVED_FLOAT = np.dtype("<f8")
_fields = operator.attrgetter("occupancy", "observed", "first", "second", "centers")


def partial_fit(
    model: Any, X: Any, lengths: Any, learning_rate: Any, states: Any, sample_weight: Any
) -> None:
    with attributes.all_or_nothing(model):
        fitted, named = "converged_" in vars(model), "state_names_" in vars(model)
        data = labels = None
        if states is None:
            table, sizes, weights = model._training_data(X, lengths, sample_weight)
        else:
            data = read_labeled(model, X, states, lengths, sample_weight)
            table, labels, sizes, weights = data
        if fitted and not named and "state_names_" in vars(model):
            raise ValueError(
                "states holds names, but the model was fitted without any; set state_names_ to "
                "say which state has which"
            )
        # A start that ignored the labels would number the states in some other order.
        first = data is not None and not fitted and not _has_emissions(model)
        if fitted:
            model._check_column_names(X)
            model._check()
        else:
            with attributes.overriding(model, init_params=""):
                columns = model._training_columns(X)
                if data is not None and first:
                    start_from_labels(model, data, columns)
                else:
                    model._start_unlabeled(table, sizes, columns)
        emissions = model._emissions()
        _check_alphabet(model, emissions, table)
        batch = model._expect(table, model._estep_lengths(sizes), labels, weights)
        trials = vars(model).get("_found_n_trials")
        if trials is not None and (abs(table.sum(axis=1, dtype=np.float64) - trials) > 0).any():
            del model._found_n_trials
        n_batches, average = _resumed(model, batch)
        known = known_evidence(model)
        n_rows = 0.0 if known is None else sum_of(known[:, :2])
        rate = _rate(learning_rate, n_batches + 1, n_rows / _size(average))
        rate = 1.0 if first else rate
        average = batch if rate == 1 else average * (1 - rate) + batch * rate
        # Priors and smoothing are weighed against all the rows seen, not against one batch.
        n_rows = _size(batch) + (0.0 if rate == 1 else n_rows)
        total = average * (n_rows / _size(average))
        model.converged_, model.evidence_ = False, evidence(total)
        model._maximize(_with_traces(model, total, emissions))
        note_unseen(model)
        model.stepwise_ = {
            "n_batches": n_batches + 1,
            "log_likelihood": batch.log_prob,
            "parameters": _fingerprint(model),
            "average": _plain(average),
        }
        model.monitor_._reset()  # its history is that of other parameters


def _has_emissions(model: Any) -> bool:
    try:
        model._emissions()
    except AttributeError:  # as NotFittedError is
        return False
    return True


@contextlib.contextmanager
def renumbering(model: Any, order: IntArray) -> Iterator[None]:
    """Make the running average follow the states, while the body moves the parameters."""
    state: Any = vars(model).get("stepwise_")
    current = isinstance(state, dict) and state.get("parameters") == _fingerprint(model)
    yield
    if not current or attributes.has_custom_steps(model):
        return

    def moved(sums: Any) -> Any:  # a mixture has several rows for each state
        return sums.reshape(len(order), -1)[order].reshape(sums.shape)

    old = state["average"]
    average = {
        **old,
        "start": old["start"][order],
        "trans": attributes.reordered("transmat_", old["trans"], order),
        "moments": [None if sums is None else moved(sums) for sums in old["moments"]],
    }
    model.stepwise_ = {**state, "parameters": _fingerprint(model), "average": average}


def _size(stats: Expectations) -> float:
    """The number of rows behind the statistics."""
    moves = stats["trans"]
    return sum_of(stats["start"]) + sum_of(moves.tocsr().data if is_sparse(moves) else moves) or 1.0


def _rate(learning_rate: Any, number: int, batches_worth_seen: float) -> float:
    if learning_rate is None:
        return float((batches_worth_seen + 2) ** -DECAY)
    rate = learning_rate(number) if callable(learning_rate) else learning_rate
    if not isinstance(rate, (float, numbers.Real)) or not 0 < float(rate) <= 1:
        raise ValueError(f"learning_rate must be above 0 and at most 1, not {rate!r}")
    return float(rate)


def _check_alphabet(model: Any, emissions: Emissions | None, table: Any) -> None:
    if isinstance(emissions, Categorical) and model._given("n_features") is None:
        largest = np.fmax.reduce(table, axis=None)
        if largest >= emissions.n_features:
            raise ValueError(
                f"X has the symbol {check_counts(table, 'symbols')}, but the alphabet so far ends "
                f"at {emissions.n_features - 1}; give the model n_features before the first batch"
            )


def _fingerprint(model: Any) -> int:
    """Changes when the parameters do, which makes the running average out of date."""
    checksum = 0
    for values in map(vars(model).get, _FINGERPRINTED):
        if values is not None:
            values = values.tocsr().data if is_sparse(values) else values
            checksum = zlib.crc32(np.ascontiguousarray(values, _SAVED_FLOAT).data, checksum)
    return checksum


def _plain(stats: Expectations) -> dict[str, Any]:
    """The statistics as values that a model file can hold."""
    plain = dict(stats)
    if "moments" in plain:
        plain["moments"] = list(_fields(stats["moments"]))
    return plain


def _resumed(model: Any, batch: Expectations) -> tuple[int, Expectations]:
    """The number of batches so far, and the average of their statistics."""
    state = vars(model).get("stepwise_")
    if state is None:
        return 0, implied_statistics(model, batch)
    try:
        n_batches = check_integer("n_batches", state["n_batches"], 1)
        if state["parameters"] != _fingerprint(model):
            return n_batches, implied_statistics(model, batch)
        if _layout(state["average"]) != _layout(_plain(batch)):
            raise ValueError("its statistics are those of another model")
        average = Expectations(state["average"])
        if "moments" in average:
            average["moments"] = Moments(*average["moments"])
    except (AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"stepwise_ is malformed ({error}); delete it to go on") from None
    return n_batches, average


def _layout(plain: dict[str, Any]) -> dict[str, Any]:
    return {
        key: list(map(_shape, value)) if key == "moments" else _shape(value)
        for key, value in plain.items()
    }


def _shape(value: Any) -> Any:
    if type(value) is np.ndarray:
        return value.shape
    return () if value is None or isinstance(value, (int, float)) else np.shape(value)


def _with_traces(model: Any, stats: Expectations, emissions: Emissions | None) -> Expectations:
    """The statistics, changed in place so that nothing which is allowed has a count of zero."""
    for key, name in (("start", "startprob_"), ("trans", "transmat_")):
        stats[key] = _traced(stats[key], model._fitted(name))
    moments = stats.get("moments")
    if moments is not None and isinstance(emissions, Poisson):
        moments.first += _TRACE * moments.weights * support(emissions.rates)
    elif moments is not None and isinstance(emissions, ProbabilityTable):
        moments.first = _traced(moments.first, emissions.probabilities)
    return stats


def _traced(counts: Any, probabilities: Any) -> Any:
    if not is_sparse(probabilities):
        return with_traces(counts, probabilities, _TRACE)
    allowed = support(probabilities)
    if not is_sparse(counts):
        allowed = allowed.toarray()
    return counts + attributes.rows_scaled(allowed, _TRACE * attributes.row_sums(counts))
