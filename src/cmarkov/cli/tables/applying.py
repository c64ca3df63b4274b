"""The commands that apply a saved HMM to a table: ``decode``, ``score`` and ``diagnose``."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from cmarkov._typing import Array
from cmarkov.base import _AbstractHMM
from cmarkov.cli.tables import observations
from cmarkov.cli.tables.observations import REMEMBERED, Observations
from cmarkov.cli.tables.output import Results, counted, lines, open_results
from cmarkov.cli.tables.pictures import draw_scores, draw_states
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.writing import write_table
from cmarkov.hmm import MultinomialHMM, PoissonHMM
from cmarkov.hmm.categorical import SymbolModel
from cmarkov.io import load
from cmarkov.training import Vocabulary

_ROWS_SHOWN = 20


@contextmanager
def _opened(
    options: argparse.Namespace, whole: bool = False
) -> Iterator[tuple[Any, Observations, Results]]:
    with open_results(options) as results:
        model, columns = _load(options)
        sequences = Sequences(read_table(options, [*columns, options.id, options.time], whole))
        if isinstance(model, SymbolModel):
            symbols = getattr(model, "vocabulary_", None)
            symbols = symbols or Vocabulary(range(np.shape(model.emissionprob_)[1]))
            refuse = options.unknown == "refuse"
            data = observations.known_symbols(sequences, columns[0], symbols, refuse)
        else:
            are_counts = isinstance(model, PoissonHMM | MultinomialHMM)
            data = observations.numeric(sequences, columns, are_counts)
        with sequences.placing_errors():
            yield model, data, results


def _load(options: argparse.Namespace) -> tuple[Any, list[str]]:
    """The model and its columns. Options that were not given become the model's."""
    model: Any = load(options.model)
    if not isinstance(model, _AbstractHMM):
        raise ValueError(
            f"{options.model} holds a {type(model).__name__}, but {options.command} needs a model "
            "from cmarkov fit"
        )
    if not hasattr(model, "startprob_"):
        raise ValueError(f"{options.model} holds a model that has not been fitted")
    model.n_jobs = options.jobs
    if isinstance(model, MultinomialHMM):
        model.n_trials = None  # each row has its own total
    saved = getattr(model, "table_options_", {})
    if not isinstance(saved, dict) or not all(isinstance(x, str | None) for x in saved.values()):
        raise ValueError(f"{options.model}: table_options_ must map options to text")
    if not isinstance(getattr(model, "vocabulary_", None), Vocabulary | None):
        raise ValueError(f"{options.model}: vocabulary_ must be a cmarkov.Vocabulary")
    columns = options.columns or list(map(str, getattr(model, "feature_names_in_", ())))
    if not columns:
        raise ValueError(f"{options.model} does not name its columns; give them with --columns")
    emissions = model._emissions()
    width = 1 if isinstance(model, SymbolModel) or emissions is None else emissions.n_features
    if len(columns) != width:
        raise ValueError(f"{options.model} reads {counted(width, 'column')}, not {len(columns)}")
    for name in REMEMBERED:
        given = getattr(options, name)
        setattr(options, name, (saved.get(name) if given is None else given) or None)
    options.missing = options.missing or (saved.get("missing") or "").splitlines()
    return model, columns


def decode(options: argparse.Namespace) -> None:
    path = options.output or (None if options.json else "-")
    with _opened(options, whole=path is not None) as (model, data, results):
        sequences, log_prob, shares = data.sequences, None, None
        if options.method == "filter":
            shares = model.filter_proba(data.X, data.lengths)
            states = shares.argmax(axis=1)
        else:
            log_prob, states = model.decode(data.X, data.lengths, options.method)
            shares = model.predict_proba(data.X, data.lengths) if options.probabilities else None
        counts = np.bincount(states, minlength=model.n_components)
        names = list(getattr(model, "state_names_", range(model.n_components)))
        states = sequences.in_table_order(states)
        if hasattr(model, "state_names_"):
            states = np.array(list(map(str, names)), object)[states]
        columns: list[tuple[str, Array]] = [("state", states)]
        figures = {**data.figures(), "log_probability": log_prob, "rows_per_state": counts}
        per_row = {"states": states}
        if options.probabilities and shares is not None:
            per_row["probabilities"] = shares = sequences.in_table_order(shares)
            columns += [(f"p_{name}", shares[:, at]) for at, name in enumerate(names)]
        if path is not None:
            write_table(results, path, sequences.table, columns, data.parsed)
        results.report(
            lambda: _describe_path(data, names, counts),
            lambda: figures if path else figures | per_row,
        )
        if options.plot:
            draw_states(results, model, data, options.method == "filter")


def _describe_path(data: Observations, names: list[Any], counts: Array) -> str:
    rows = [
        [str(names[at]), f"{counts[at]:,}", f"{counts[at] / len(data.X):.1%}"]
        for at in np.sort(np.argsort(-counts, kind="stable")[:_ROWS_SHOWN])
    ]
    return f"Decoded {data}\n\n{lines([['state', 'rows', 'share'], *rows])}"


def score(options: argparse.Namespace) -> None:
    with _opened(options) as (model, data, results):
        scores, lengths = model.score_sequences(data.X, data.lengths), data.lengths
        ids, total = data.sequences.ids, float(scores.sum())
        columns = {"rows": lengths, "log_likelihood": scores, "per_row": scores / lengths}
        if options.output is not None:
            named: list[Any] = [(options.id, ids)] if options.id else []
            write_table(results, options.output, data.sequences.table, [*named, *columns.items()])
        figures = {
            **data.figures(),
            "log_likelihood": total,
            "per_row": total / len(data.X),
            "n_impossible": int(np.isinf(scores).sum()),
        }
        results.report(
            lambda: _describe_scores(data, scores, options.id),
            lambda: figures | ({"sequences": {"id": ids, **columns}} if options.id else {}),
        )
        if options.plot:
            draw_scores(results, scores / lengths)


def _describe_scores(data: Observations, scores: Array, id: str | None) -> str:
    total, lengths, ids = scores.sum(), data.lengths, data.sequences.ids
    text = f"Log-likelihood {total:,.4f} ({total / len(data.X):.4f} per row) on {data}"
    if impossible := int(np.isinf(scores).sum()):
        text += f"\nThe model rules out {counted(impossible, 'sequence')}; decode names the row"
    if id is None:
        return text
    per_row = scores / lengths
    rows = [
        [f"{ids[at]!s:.40}", f"{lengths[at]:,}", f"{scores[at]:,.4f}", f"{per_row[at]:.4f}"]
        for at in np.argsort(per_row, kind="stable")[:_ROWS_SHOWN]
    ]
    text += f"\n\nLeast likely first\n{lines([[id, 'rows', 'log-likelihood', 'per row'], *rows])}"
    more = len(ids) - _ROWS_SHOWN
    return f"{text}\n… and {more:,} more; --output writes them all" if more > 0 else text


def diagnose(options: argparse.Namespace) -> None:
    from cmarkov.diagnostics import diagnose_hmm

    with _opened(options) as (model, data, results):
        symbols = getattr(model, "vocabulary_", None)
        report = diagnose_hmm(model, data.X, data.lengths, symbol_names=symbols)
        results.report(report.__repr__, report.to_dict)
        if options.plot:
            from cmarkov.plot import plot_diagnostics

            with results.figure(9.5, 5.5 + 0.2 * min(model.n_components, 30)) as figure:
                plot_diagnostics(report, figure=figure)
