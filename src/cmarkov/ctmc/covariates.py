"""Columns that scale the rates: rate = baseline * exp(effects . (values - their means))."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np

from cmarkov._typing import Array, BoolArray, FloatArray, IntArray
from cmarkov.chain.events import Events, read_events
from cmarkov.chain.labels import MISSING, States, encode_labels, plain_labels, preview
from cmarkov.chain.tables import select_columns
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


class Covariate(NamedTuple):
    column: Any
    jumps: Any  #: in the form of ``allowed``; None for all
    categories: list[Any] | None  #: of a categorical column, in its own order; may be empty


def read_table(table: Any, covariates: Any, **options: Any) -> tuple[Events, list[Covariate]]:
    """The events, and the covariates among their columns."""
    names = [] if covariates is None else as_list(covariates)
    if len(set(names)) < len(names):
        raise ValueError(f"covariates lists a column twice: {preview(names)}")
    keys = [options[role] for role in ("state", "id", "time")]
    columns = select_columns(table, [keys[0], *(k for k in keys[1:] if k is not None), *names])
    jumps = covariates if isinstance(covariates, Mapping) else {}
    found = [Covariate(name, jumps.get(name), _categories(columns[name])) for name in names]
    return read_events(columns, extra=names, **options), found


def _categories(column: Any) -> list[Any] | None:
    categories = getattr(getattr(column, "dtype", None), "categories", None)
    if hasattr(categories, "to_list"):  # a pandas Categorical or a Polars Enum
        return plain_labels(categories.to_list())  # type: ignore[union-attr]
    is_arrow_dictionary = hasattr(getattr(column, "type", None), "index_type")
    return [] if is_arrow_dictionary else None


def read_design(
    covariates: list[Covariate],
    events: Events,
    rows: IntArray,
    states: States,
    transitions: Transitions,
) -> tuple[Design, IntArray]:
    """The design over the given rows of ``events``, and the pattern of each of those rows."""
    terms: list[Term] = []
    values: list[tuple[IntArray, FloatArray]] = []
    acts_on: list[BoolArray] = []
    pattern = np.zeros(len(rows), np.int64)
    for column, chosen, categories in covariates:
        levels, codes = _encode(events, column, categories, rows)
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


def _encode(
    events: Events, column: Any, categories: list[Any] | None, rows: IntArray
) -> tuple[FloatArray | list[Any], IntArray]:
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
    if categories is None:
        return np.array(levels, np.float64) if numeric else levels, codes
    used = set(levels)
    ordered = [level for level in categories if level in used] or levels
    return ordered, States(ordered).indices(levels)[codes]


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
