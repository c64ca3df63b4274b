"""The command ``ctmc``."""

import argparse
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._typing import Array
from cmarkov.chain.labels import MISSING, sort_order
from cmarkov.chain.times import as_duration
from cmarkov.cli.tables.labels import Labels, label_finder, read_labels, whole_number
from cmarkov.cli.tables.numbers import read_numbers
from cmarkov.cli.tables.observations import numeric
from cmarkov.cli.tables.output import Results, lines, open_results
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.states import reach_table, state_named
from cmarkov.cli.tables.writing import write_table
from cmarkov.ctmc import CTMC

if TYPE_CHECKING:
    from cmarkov.ctmc import HiddenCTMC

_FULL_MATRIX, _MAX_HORIZON_STATES = 12, 2000
#: The kinds of data that each option suits.
_SUITS = {
    "exact": ("panel", "hidden"),
    "censored": ("panel",),
    "covariates": ("paths", "panel"),
    "factors": ("paths", "panel"),
    "until": ("paths",),
    "readings": ("hidden",),
    "start": ("hidden",),
    "exact_reading": ("hidden",),
    "remaining_life": ("hidden",),
}


def ctmc(options: argparse.Namespace) -> None:
    kind = _check_options(options)
    wanted = [options.id, options.time, options.state]
    wanted += [*options.covariates, *options.factors, *options.readings]
    with open_results(options) as results:
        table = read_table(options, wanted)
        sequences = Sequences(table)
        if options.unit is not None and not sequences.is_dated:
            raise ValueError(
                f"--unit needs dates, but column {options.time!r} holds plain numbers; the rates "
                "are in their unit. For a spreadsheet's day numbers, give --dates serial"
            )
        if options.until and sequences.is_dated and not re.match(r"\d{4}-?\d\d-?\d", options.until):
            raise ValueError(f"--until {options.until}: write the date like 2024-01-31")
        found = Labels([], np.full(table.n_rows, MISSING))
        if options.state is not None:
            found = read_labels(table, table.column(options.state), kind != "paths")
            found = found.in_order(sequences.rows)
        model: Any
        with sequences.placing_errors():
            if kind == "hidden":
                model = _fit_hidden(sequences, found, options, results)
            else:
                model = _fit_observed(sequences, found, options)
        chain = model.chain if kind == "hidden" else model
        results.save(model)
        answers, text = _answers(chain, options)
        if skipped := kind == "panel" and np.count_nonzero(found.codes == MISSING):
            table.note(f"{skipped:,} of the rows have no state, and say nothing about the rates")
        results.report(
            lambda: "\n\n".join([model.summary(), *text]), lambda: _figures(model, chain) | answers
        )
        if options.plot:
            _draw(results, chain, sequences, found, options.horizon)


def _check_options(options: argparse.Namespace) -> str:
    kind = "hidden" if options.hidden else "paths" if options.paths else "panel"
    for name, kinds in _SUITS.items():
        if getattr(options, name) not in (None, []) and kind not in kinds:
            needed = " or ".join(f"--{each}" for each in kinds)
            raise ValueError(f"--{name.replace('_', '-')} needs {needed}")
    has_readings = options.hidden in ("gaussian", "poisson")
    if has_readings != bool(options.readings):
        raise ValueError("--readings and --hidden gaussian or poisson need each other")
    if not has_readings and options.state is None:
        raise ValueError("give the column of states with --state")
    if kind == "hidden" and not options.allow:
        raise ValueError("--hidden needs the jumps, such as --allow new:worn worn:failed")
    if options.exact_reading is not None and (len(options.exact), len(options.readings)) != (1, 1):
        raise ValueError("--exact-reading needs one --exact state and one column of --readings")
    if options.unit is not None:
        as_duration(options.unit, "--unit")
    return kind


def _links(
    items: list[str], flag: str, states: list[Any], spelling: str | None
) -> dict[Any, list[Any]]:
    """Options like ``1:2,4`` as a mapping. A label that is new is added to ``states``."""

    def label(text: str) -> Any:
        text = text.strip()
        if (at := label_finder(states)(text)) is not None:
            return states[at]
        if (at := label_finder(states, merge=True)(text)) is not None:
            if spelling == "merge":
                return states[at]
            if spelling is None:
                raise ValueError(f"{flag}: write {text!r} as {states[at]!r}, or give --spelling")
        number = whole_number(text) if all(type(state) is int for state in states) else None
        states.append(text if number is None else number)
        return states[-1]

    def is_known(text: str) -> bool:
        return label_finder(states)(text) is not None

    links: dict[Any, list[Any]] = {}
    for item in items:
        cuts = [(item[:at], item[at + 1 :]) for at, char in enumerate(item) if char == ":"]
        source, rest = max(cuts, key=lambda cut: is_known(cut[0]), default=("", ""))
        targets = [rest] if is_known(rest) else rest.split(",")
        if not all(text.strip() for text in (source, *targets)):
            raise ValueError(f"{flag} {item}: write a label, a colon and a list, such as 1:2,4")
        links.setdefault(label(source), []).extend(map(label, targets))
    return links


def _fit_observed(sequences: Sequences, found: Labels, options: argparse.Namespace) -> CTMC:
    table, states = sequences.table, list(found.labels)
    allowed = _links(options.allow, "--allow", states, options.spelling) or None
    censored = _links(options.censored, "--censored", states, options.spelling) or None
    if unseen := [state for state in states[len(found.labels) :] if state not in (censored or ())]:
        table.note(f"no row has the state {unseen[0]!r}, which the options name")
    # Numbers as keys cannot clash with the names of covariates.
    columns: dict[Any, Any] = {0: sequences.owners(), 1: sequences.times, 2: found.values()}
    for name in options.covariates:
        advice = "give a column of categories with --factors"
        columns[name] = read_numbers(table, table.column(name), advice)[sequences.rows]
    for name in options.factors:
        levels, codes = read_labels(table, table.column(name))
        columns[name] = Labels(list(map(str, levels)), codes[sequences.rows]).values()
    shared: dict[str, Any] = {
        "id": 0,
        "time": 1,
        "state": 2,
        "allowed": allowed,
        "covariates": [*options.covariates, *options.factors] or None,
        "unit": options.unit or "day",
    }
    if options.paths:
        return CTMC.from_paths(columns, until=options.until, **shared)
    exact = [state_named(text, states, "--exact") for text in options.exact]
    return CTMC.from_panel(columns, exact=exact, censored=censored, n_jobs=options.jobs, **shared)


def _fit_hidden(
    sequences: Sequences, found: Labels, options: argparse.Namespace, results: Results
) -> "HiddenCTMC":
    from cmarkov.ctmc import HiddenCTMC

    states = list(found.labels)
    allowed = _links(options.allow, "--allow", states, options.spelling)
    exact = [state_named(text, states, "--exact") for text in options.exact]
    # The fit takes its first guesses from the order in which the states are passed through.
    order = list(dict.fromkeys([*allowed, *(to for each in allowed.values() for to in each)]))
    for code, label in enumerate(found.labels):
        if label not in order:
            place = sequences.place(found.first_row(code))
            raise ValueError(f"{place}: the state {label!r} is not among those of --allow")
    model = HiddenCTMC(
        allowed,
        options.hidden,
        states=[order[at] for at in sort_order(order)] if type(order[0]) is int else order,
        exact=exact,
        start=None if options.start is None else state_named(options.start, states, "--start"),
        unit=options.unit or "day",
        n_jobs=options.jobs,
    )
    X: Any = found.values()
    known = None
    if options.readings:
        known = X.astype(object)
        X = numeric(sequences, options.readings, options.hidden == "poisson").X
        if options.exact_reading is not None:
            known[X[:, 0] == options.exact_reading] = exact[0]
        X = _Readings(X, options.readings)
    data = X, sequences.times, sequences.lengths, known
    model.fit(*data)
    if options.remaining_life is not None:
        _write_lives(results, sequences, model, data, options)
    return model


class _Readings:
    """An array with the names of its columns, which the model keeps."""

    def __init__(self, values: Array, columns: list[str]) -> None:
        self._values, self.columns = values, columns

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return self._values


def _write_lives(
    results: Results, sequences: Sequences, model: "HiddenCTMC", data: Any, options: Any
) -> None:
    targets = [state_named(text, model.states, "--target") for text in options.target] or None
    if targets is None and not model.chain.absorbing_states:
        raise ValueError("no state is absorbing, so name those that end a life with --target")
    lives: Any = model.remaining_life(*data, targets=targets)
    quantiles = np.array([life.quantile([0.05, 0.5, 0.95]) for life in lives])
    now = model.filter_proba(*data)[sequences.lengths.cumsum() - 1].argmax(axis=1)
    columns: list[Any] = [
        *[(options.id, sequences.ids)] * (options.id is not None),
        ("state", [model.states[at] for at in now]),
        ("mean", np.array([life.mean for life in lives])),
        *zip(("lower_5", "median", "upper_95"), quantiles.T, strict=True),
    ]
    write_table(results, options.remaining_life, sequences.table, columns)


def _answers(chain: CTMC, options: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    figures: dict[str, Any] = {}
    parts = []
    if options.target:
        figures, text = reach_table(chain, options.target, "time")
        parts.append(text)
    if options.horizon is not None:
        if chain.n_states > _MAX_HORIZON_STATES:
            raise ValueError(
                f"--horizon takes at most {_MAX_HORIZON_STATES:,} states, not {chain.n_states:,}"
            )
        matrix, names = chain.transition_matrix(options.horizon), list(map(str, chain.states))
        figures |= {"horizon": options.horizon, "transition_matrix": matrix}
        text = "The matrix is too wide to show here; give --json"
        if len(names) <= _FULL_MATRIX:
            rows = [[names[at], *map("{:.4f}".format, row)] for at, row in enumerate(matrix)]
            text = lines([["from \\ to", *names], *rows])
        parts.append(f"Probabilities after a time of {options.horizon:g}\n{text}")
    return figures, parts


def _figures(model: Any, chain: CTMC) -> dict[str, Any]:
    fit = chain.estimates
    assert fit is not None
    names = "n_subjects", "n_observations", "n_parameters", "log_likelihood", "aic", "converged"
    figures = {
        "states": chain.states,
        "time_unit": chain.time_unit,
        **{name: getattr(fit, name) for name in names},
        "rates": fit.rates(),
        "sojourn_times": fit.sojourn_times(),
        "covariates": fit.covariates,
        "hazard_ratios": fit.hazard_ratios(),
    }
    return figures if model is chain else figures | {"emissions": model.emission_estimates()}


def _draw(
    results: Results, chain: CTMC, sequences: Sequences, found: Labels, horizon: float | None
) -> None:
    """The rates, and the course from the commonest first state over the longest follow-up."""
    from cmarkov.plot import plot_transient, plot_transitions
    from cmarkov.plot._axes import literal

    ends, times = sequences.lengths.cumsum(), sequences.times
    assert times is not None
    starts, states = ends - sequences.lengths, chain.states
    span = (times[ends - 1] - times[starts]).max()
    span = span / as_duration(chain.time_unit, "--unit") if sequences.is_dated else span
    commonest = np.argsort(-np.bincount(found.codes[starts] + 1)[1:], kind="stable")
    start = next((found.labels[at] for at in commonest if found.labels[at] in states), states[0])
    with results.figure(12, 4.6) as figure:
        left, right = figure.subplots(1, 2)
        plot_transitions(chain, ax=left)
        plot_transient(chain, start, horizon or float(span), ax=right)
        right.set_title(f"starting in {literal(start)}", loc="left")
