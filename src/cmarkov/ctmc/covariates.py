"""Columns that scale the rates: rate = baseline * exp(effects . (values - their means))."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.events import Events
from cmarkov.chain.labels import MISSING, States, encode_labels, preview
from cmarkov.ctmc.optimize import check_parameter_count
from cmarkov.ctmc.transitions import Transitions, as_list, read_transitions


class Term(NamedTuple):
    """A numeric column, or the indicator of one level of a column against its reference level."""

    column: Hashable
    level: Hashable = None
    reference: Hashable = None

    @property
    def name(self) -> str:
        return str(self.column) if self.level is None else f"{self.column}={self.level}"


class Design(NamedTuple):
    """The distinct covariate patterns of the data, standardised."""

    terms: list[Term]
    means: FloatArray
    scales: FloatArray
    patterns: FloatArray  #: patterns x terms
    acts_on: BoolArray  #: terms x transitions

    @classmethod
    def plain(cls, n_transitions: int) -> "Design":
        nothing = np.empty(0)
        return cls([], nothing, nothing, np.empty((1, 0)), np.empty((0, n_transitions), bool))


def covariate_columns(covariates: Any) -> list[Any]:
    columns = [] if covariates is None else as_list(covariates)
    if len(set(columns)) < len(columns):
        raise ValueError(f"covariates lists a column twice: {preview(columns)}")
    return columns


def read_design(
    covariates: Any, events: Events, rows: IntArray, states: States, transitions: Transitions
) -> tuple[Design, IntArray]:
    """The design over the given rows of ``events``, and the pattern of each of those rows."""
    terms: list[Term] = []
    values: list[tuple[IntArray, FloatArray]] = []
    acts_on: list[BoolArray] = []
    pattern = np.zeros(len(rows), np.int64)
    for column in covariate_columns(covariates):
        levels, codes = _encode(events, column, rows)
        chosen = covariates[column] if isinstance(covariates, Mapping) else None
        affected = _affected(column, chosen, states, transitions)
        if isinstance(levels, np.ndarray):
            terms.append(Term(column))
            values.append((codes, levels))
        else:
            check_parameter_count((len(terms) + len(levels) - 1) * int(affected.sum()))
            terms += [Term(column, level, levels[0]) for level in levels[1:]]
            values += [(codes, np.eye(1, len(levels), code)[0]) for code in range(1, len(levels))]
        acts_on += [affected] * (len(terms) - len(acts_on))
        pattern = np.unique(pattern * len(levels) + codes, return_inverse=True)[1]
    if not terms:
        return Design.plain(transitions.size), pattern
    weights = np.bincount(pattern) / len(rows)
    example = np.empty(len(weights), np.int64)
    example[pattern] = np.arange(len(rows))
    table = np.column_stack([of_code[codes[example]] for codes, of_code in values])
    means = weights @ table
    table -= means
    extents = np.abs(table).max(axis=0)
    scales = extents * np.sqrt(weights @ (table / extents) ** 2)
    return Design(terms, means, scales, table / scales, np.array(acts_on)), pattern


def _encode(events: Events, column: Any, rows: IntArray) -> tuple[FloatArray | list[Any], IntArray]:
    """The distinct values, as an array if they are numbers, and each row's place among them."""
    values: Array = events.extra[column][rows]
    if values.dtype.kind in "Mm":
        raise ValueError(f"covariate {column!r} holds dates or durations; convert it to numbers")
    levels, codes = encode_labels(values)
    numeric = values.dtype.kind in "biuf" or all(isinstance(x, numbers.Number) for x in levels)
    bad = codes == MISSING
    if numeric and levels:
        bad |= np.isinf(np.array(levels, np.float64))[codes]
    if bad.any():
        place = events.place(int(rows[bad.argmax()]))
        raise ValueError(f"{place}: covariate {column!r} is missing or infinite")
    if len(levels) < 2:
        raise ValueError(f"covariate {column!r} is always {levels[0]!r}, so it can have no effect")
    return np.array(levels, np.float64) if numeric else levels, codes


def _affected(column: Any, chosen: Any, states: States, transitions: Transitions) -> BoolArray:
    if chosen is None:
        return np.ones(transitions.size, bool)
    wanted = read_transitions(chosen, states, f"covariates[{column!r}]")
    extra = np.flatnonzero(~np.isin(wanted.keys, transitions.keys))
    if len(extra):
        source, target = wanted.sources[extra[0]], wanted.targets[extra[0]]
        raise ValueError(
            f"covariate {column!r} acts on {states.labels[source]!r} -> "
            f"{states.labels[target]!r}, which is not an allowed transition"
        )
    return np.isin(transitions.keys, wanted.keys)


def term_values(terms: list[Term], current: FloatArray, given: Mapping[Any, Any]) -> FloatArray:
    """The value of each term once the given columns are set; the others stay as they are."""
    values = current.copy()
    for column, value in given.items():
        places = [place for place, term in enumerate(terms) if term.column == column]
        if not places:
            known = list(dict.fromkeys(term.column for term in terms))
            raise ValueError(f"unknown covariate {column!r}; the model has {preview(known, 20)}")
        levels = [terms[places[0]].reference, *(terms[place].level for place in places)]
        if levels[0] is None:
            if not (isinstance(value, numbers.Real | np.bool_) and np.isfinite(float(value))):
                raise ValueError(f"covariate {column!r} must be a finite number, not {value!r}")
            values[places] = float(value)
        elif value in levels:
            values[places] = [level == value for level in levels[1:]]
        else:
            raise ValueError(f"covariate {column!r} is one of {preview(levels)}, not {value!r}")
    return values
