"""The command ``fit``."""

import argparse
import math
import sys
from typing import Any

import numpy as np

from cmarkov import hmm
from cmarkov.cli.tables import observations
from cmarkov.cli.tables.observations import REMEMBERED, Observations
from cmarkov.cli.tables.output import counted, lines, open_results
from cmarkov.cli.tables.pictures import draw_states
from cmarkov.cli.tables.reading import read_table
from cmarkov.cli.tables.sequences import Sequences
from cmarkov.cli.tables.table import Table
from cmarkov.training import ComponentSelection, select_n_components

_STATES_SHOWN, _FULL_MATRIX, _COLUMNS_SHOWN = 20, 10, 6
_PARAMETERS = ("startprob", "transmat", "weights", "means", "covars", "lambdas", "emissionprob")


def fit(options: argparse.Namespace) -> None:
    model = _estimator(options)
    wanted = [*options.columns, options.id, options.time]
    with open_results(options) as results:
        table = read_table(options, wanted)
        sequences, vocabulary = Sequences(table), None
        if options.family == "categorical":
            data, vocabulary = observations.new_symbols(sequences, options.columns[0], options)
            model.n_features = len(vocabulary)
        else:
            are_counts = options.family in ("poisson", "multinomial")
            data = observations.numeric(sequences, options.columns, are_counts)
        _check_size(table, data, options)
        with sequences.placing_errors():
            selection = select_n_components(
                model,
                data.X,
                data.lengths,
                options.states,
                criterion=options.criterion,
                random_state=options.seed,
                progress=sys.stderr.isatty() and not options.quiet,
            )
        model = selection.model
        model.feature_names_in_ = np.array(options.columns, object)
        model.table_options_ = {name: getattr(options, name) for name in REMEMBERED}
        model.table_options_["missing"] = "\n".join(options.missing) or None
        if vocabulary is not None:
            model.vocabulary_ = vocabulary
        results.save(model)
        results.report(lambda: _describe(selection, data), lambda: _figures(selection, data))
        if options.plot:
            draw_states(results, model, data)


def _estimator(options: argparse.Namespace) -> Any:
    family = options.family
    own = {
        "--covariance": (options.covariance, ("gaussian", "gmm")),
        "--mixtures": (options.mixtures, ("gmm",)),
        "--min-count": (options.min_count, ("categorical",)),
        "--variational": (options.variational or None, ("gaussian", "categorical")),
    }
    for flag, (value, families) in own.items():
        if value is not None and family not in families:
            raise ValueError(f"{flag} needs --family {' or '.join(families)}")
    if family == "categorical" and len(options.columns) > 1:
        raise ValueError("--family categorical reads one column of symbols")
    if family == "multinomial" and len(options.columns) < 2:
        raise ValueError(
            "--family multinomial needs a column of counts for each category; for one column of "
            "symbols give --family categorical"
        )
    settings = {
        "n_init": options.starts,
        "n_iter": options.iterations,
        "tol": options.tolerance,
        "random_state": options.seed,
        "n_jobs": options.jobs,
    }
    if family in ("gaussian", "gmm"):
        settings["covariance_type"] = options.covariance or "diag"
    if family == "gmm":
        return hmm.GMMHMM(n_mix=options.mixtures or 2, **settings)
    if options.variational:
        from cmarkov import vhmm

        return getattr(vhmm, f"Variational{family.title()}HMM")(**settings)
    return getattr(hmm, f"{family.title()}HMM")(**settings)


def _check_size(table: Table, data: Observations, options: argparse.Namespace) -> None:
    for column, values in zip(data.columns, data.X.T, strict=False):
        if math.isnan(values[0]) and np.isnan(values).all():
            raise ValueError(f"{table.name}: column {table.names[column]!r} has no values")
    if options.criterion == "heldout" and len(data.lengths) < 2:
        raise ValueError("--criterion heldout needs at least two sequences; give --id")
    if options.states[-1] > table.n_rows:
        raise ValueError(
            f"{table.name} has {counted(table.n_rows, 'row')}, too few for "
            f"{options.states[-1]:,} states"
        )


def _chosen_row(selection: ComponentSelection) -> dict[str, Any]:
    at = selection.table["n_components"].tolist().index(selection.n_components)
    return {name: values[at].item() for name, values in selection.table.items()}


def _figures(selection: ComponentSelection, data: Observations) -> dict[str, Any]:
    model = selection.model
    figures = {
        "model": type(model).__name__,
        "columns": model.feature_names_in_,
        **data.figures(),
        **_chosen_row(selection),
        "iterations": model.monitor_.iter,
        **{name: getattr(model, f"{name}_") for name in _PARAMETERS if hasattr(model, f"{name}_")},
    }
    if hasattr(model, "vocabulary_"):
        figures["symbols"] = model.vocabulary_.labels
    if len(selection.table["bic"]) > 1:
        figures["candidates"] = selection.table
    return figures


def _describe(selection: ComponentSelection, data: Observations) -> str:
    model, row = selection.model, _chosen_row(selection)
    iterations = counted(model.monitor_.iter, "iteration")
    outcome = (
        f"Converged after {iterations}"
        if model.converged_
        else f"NOT CONVERGED after {iterations}"
        + "; raise --iterations" * (model.monitor_.iter >= model.n_iter)
    )
    n = model.n_components
    parts = [
        f"{type(model).__name__} with {counted(n, 'state')} on {data}\n"
        f"Log-likelihood {row['log_likelihood']:,.4f}, "
        f"{counted(row['n_parameters'], 'parameter')}, "
        f"AIC {row['aic']:,.1f}, BIC {row['bic']:,.1f}\n{outcome}",
        *[str(selection)] * (len(selection.table["bic"]) > 1),
        _states_table(model) + (f"\n… and {n - _STATES_SHOWN:,} more" if n > _STATES_SHOWN else ""),
    ]
    if 1 < n <= _FULL_MATRIX:
        rows = [[str(at), *(f"{p:.4f}" for p in row)] for at, row in enumerate(model.transmat_)]
        parts.append(lines([["from \\ to", *map(str, range(n))], *rows]))
    return "\n\n".join(parts)


def _states_table(model: Any) -> str:
    with np.errstate(divide="ignore"):
        stays = 1 / (1 - np.diagonal(model.transmat_))
    columns: list[tuple[str, Any]] = [
        ("state", map(str, range(model.n_components))),
        ("start", map("{:.4f}".format, model.startprob_)),
        ("mean stay", ("forever" if stay > 1e12 else f"{stay:,.1f}" for stay in stays)),
    ]
    names = model.feature_names_in_.tolist()
    if hasattr(model, "emissionprob_"):
        symbols = model.vocabulary_.labels if hasattr(model, "vocabulary_") else names
        columns.append(("likeliest", (_likeliest(row, symbols) for row in model.emissionprob_)))
    else:
        measures = {"mean": model.lambdas_} if hasattr(model, "lambdas_") else _moments(model)
        columns += [
            (f"{measure} {name:.20}", map("{:.5g}".format, values[:, at]))
            for at, name in enumerate(names[:_COLUMNS_SHOWN])
            for measure, values in measures.items()
        ]
    rows = zip(range(_STATES_SHOWN), *(cells for _, cells in columns), strict=False)
    return lines([[title for title, _ in columns], *(row[1:] for row in rows)])


def _likeliest(probabilities: Any, symbols: list[Any]) -> str:
    top = np.argsort(-probabilities, kind="stable")[:4]
    return ", ".join(f"{symbols[at]!s:.20} {probabilities[at]:.3f}" for at in top)


def _moments(model: Any) -> dict[str, Any]:
    """The mean and standard deviation of each column in each state."""
    means, is_mixture = model.means_, hasattr(model, "weights_")
    # One Gaussian's `covars_` would fill a matrix for each state, however many columns there are.
    covars = np.asarray(model.covars_ if is_mixture else model._covars_)
    if model.covariance_type in ("full", "tied"):
        covars = np.diagonal(covars, axis1=-2, axis2=-1)
    if covars.ndim < means.ndim:
        covars = covars[..., None, :] if model.covariance_type == "tied" else covars[..., None]
    if not is_mixture:
        return {"mean": means, "sd": np.sqrt(np.broadcast_to(covars, means.shape))}
    weights = model.weights_[..., None]
    mean = (weights * means).sum(axis=1)
    return {"mean": mean, "sd": np.sqrt((weights * (covars + (means - mean[:, None]) ** 2)).sum(1))}
