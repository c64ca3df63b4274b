"""The command ``chain``."""

import argparse
from typing import Any

import numpy as np

from cmarkov._typing import Array
from cmarkov.chain import MarkovChain, TransitionCounts, select_order
from cmarkov.chain.labels import MISSING
from cmarkov.chain.sequences import first_positions
from cmarkov.cli.tables.figures import sparse_figures
from cmarkov.cli.tables.labels import label_finder, read_labels
from cmarkov.cli.tables.output import Results, counted, lines, open_results
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.states import reach_table, state_named

_SOLVED_STATES = 2048


def chain(options: argparse.Namespace) -> None:
    if options.max_gap is not None and options.time is None:
        raise ValueError("--max-gap needs --time")
    wanted = [options.state, options.id, options.time]
    with open_results(options) as results:
        table = read_table(options, wanted)
        sequences = Sequences(table)
        found = read_labels(table, table.column(options.state))
        if not found.labels:
            raise ValueError(f"{table.name}: column {options.state!r} has no values")
        if options.end is not None and label_finder(found.labels)(options.end) is not None:
            raise ValueError(f"--end {options.end} must be a new label, but it is among the states")
        lengths = _sessions(sequences, options.max_gap)
        codes, starts = found.in_order(sequences.rows).codes, first_positions(lengths)
        n_missing = int(np.count_nonzero(codes == MISSING))

        def count(order: int) -> TransitionCounts:
            return TransitionCounts._from_codes(found.labels, codes, starts, order, options.end)

        orders, selection = options.order, None
        order = orders[0]
        if len(orders) > 1:
            selection = select_order(count(orders[-1]), orders[-1])
            order += int(selection.bic[order:].argmin())
            selection = selection._replace(order=order)
        counts = count(order)
        model = MarkovChain.from_counts(counts, options.smoothing)
        if not counts.runs[0].keys.size:
            raise ValueError(f"{table.name} has no two states in a row, so there is no transition")
        results.save(model)

        gaps = f", with {counted(n_missing, 'missing state')}" if n_missing else ""
        parts = [
            f"{counted(table.n_rows, 'row')} in {counted(len(lengths), 'sequence')}{gaps}",
            *([] if selection is None else [str(selection)]),
        ]
        figures = {"n_rows": table.n_rows, "n_sequences": len(lengths), "n_missing": n_missing}
        answers, text = _answers(model, options)
        if selection is not None:
            answers["candidates"] = selection
        results.report(
            lambda: "\n\n".join([*parts, model.summary(), *text]),
            lambda: figures | _figures(model) | answers,
        )
        if options.plot:
            _draw(results, model)


def _sessions(sequences: Sequences, max_gap: str | None) -> Array:
    """The lengths of the sequences, once each long pause has cut one in two."""
    if max_gap is None:
        return sequences.lengths
    events = sequences.events()
    try:
        starts = events.follows_gap(max_gap if sequences.is_dated else float(max_gap))
    except ValueError:
        need = "dates, so it must be like '30 min'" if sequences.is_dated else "plain numbers"
        need += "" if sequences.is_dated else ", so it must be a positive number"
        raise ValueError(f"--max-gap {max_gap}: the times are {need}") from None
    starts[events.offsets[:-1]] = True
    return np.diff(np.flatnonzero(starts), append=len(starts))


def _answers(model: MarkovChain, options: argparse.Namespace) -> tuple[dict[str, Any], list[str]]:
    figures: dict[str, Any] = {}
    parts = []
    if options.target:
        figures, text = reach_table(model, options.target, "steps")
        parts.append(text)
    if options.after:
        history = [state_named(text, model.states, "--after") for text in options.after]
        likeliest = [pair for pair in model.predict_next(history, 5) if pair[1] > 0]
        figures["next"] = [{"state": state, "probability": p} for state, p in likeliest]
        rows = [[f"{state!s:.40}", f"{p:.4f}"] for state, p in likeliest]
        title = f"After {', '.join(map(str, history))}"
        parts.append(f"{title}\n{lines([['next', 'probability'], *rows])}")
    return figures, parts


def _has_long_run(model: MarkovChain) -> bool:
    return len(model.contexts) <= _SOLVED_STATES and len(model.recurrent_classes) == 1


def _matrices(model: MarkovChain) -> dict[str, Any]:
    fit = model._estimate
    if fit is None or not fit.sparse:
        return {"transmat": model.transmat, "counts": model.counts}
    # Importing SciPy, only to take its arrays apart, would take a third of the command.
    entries = {"transmat": fit.entries(), "counts": (fit.keys, fit.seen)}
    return {
        name: sparse_figures(rows := keys // fit.n, keys - rows * fit.n, values)
        for name, (keys, values) in entries.items()
    }


def _figures(model: MarkovChain) -> dict[str, Any]:
    return {
        "order": model.order,
        "states": model.states,
        **({"contexts": model.contexts} if model.order > 1 else {}),
        "startprob": model.startprob,
        **_matrices(model),
        "stationary": model.stationary() if _has_long_run(model) else None,
    }


def _draw(results: Results, model: MarkovChain) -> None:
    from cmarkov.plot import plot_distribution, plot_stationary, plot_transitions

    with results.figure(12, 5) as figure:
        left, right = figure.subplots(1, 2)
        plot_transitions(model, ax=left)
        if _has_long_run(model) and not model.absorbing_states:
            plot_stationary(model, ax=right)
        else:
            plot_distribution(model, model.startprob, ax=right)
