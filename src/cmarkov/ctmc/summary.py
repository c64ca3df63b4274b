"""Models as readable text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov.ctmc.generator import compressed_rows
from cmarkov.ctmc.uncertainty import Estimate

if TYPE_CHECKING:
    from cmarkov.ctmc.hidden_model import HiddenModel
    from cmarkov.ctmc.model import CTMC

_MAX_ROWS = 40
_HEADINGS = {
    "means": "Mean reading",
    "standard_deviations": "Standard deviation",
    "rates": "Mean count",
    "probabilities": "Probability of reading",
    "startprob": "First state",
}


def describe_chain(chain: "CTMC", level: float, kind: str = "Continuous-time Markov chain") -> str:
    labels, fit = chain._states.labels, chain.estimates
    unit = f", time unit: {chain.time_unit}" if chain.time_unit else ""
    lines = [f"{kind}: {_count(chain.n_states, 'state')}{unit}"]
    if fit is None:
        starts, targets, values = compressed_rows(chain.generator)
        sources = np.searchsorted(starts, np.arange(min(len(values), _MAX_ROWS)), "right") - 1
        rates: Sequence[Any] = [values]
        stays: Sequence[Any] = [chain.sojourn_times()]
    else:
        _, sources, targets = fit._transitions
        rates, stays = fit._jump_rates(level), fit.sojourn_times(level)
        lines += [
            f"Fitted to {fit.n_observations:,} observations of {_count(fit.n_subjects, 'subject')}"
            + ("" if fit.converged else "; NOT CONVERGED"),
            f"-2 log-likelihood {-2 * fit.log_likelihood:z.4f}, "
            f"{_count(fit.n_parameters, 'parameter')}, AIC {fit.aic:.4f}",
        ]
        if fit.covariates:
            at = ", ".join(f"{name} = {value:.4g}" for name, value in fit.covariates.items())
            lines.append(f"Rates and stays are at {at}")

    def jump_names(these: Any, those: Any) -> Iterable[str]:
        return (f"{labels[i]} -> {labels[j]}" for i, j in zip(these, those, strict=False))

    lines += _table("Rate", jump_names(sources, targets), rates, level)
    left = np.flatnonzero(np.isfinite(stays[0]))
    lines += _table(
        "Mean stay", (labels[i] for i in left.tolist()), [part[left] for part in stays], level
    )
    for name, ratios in ({} if fit is None else fit.hazard_ratios(level)).items():
        places = np.nonzero(~np.isnan(ratios.value))
        parts = [part[places] for part in ratios]
        lines += _table(f"Hazard ratio for {name}", jump_names(*places), parts, level)
    if absorbing := chain.absorbing_states:
        more = f" and {len(absorbing) - _MAX_ROWS:,} more" if len(absorbing) > _MAX_ROWS else ""
        lines += ["", f"Absorbing: {', '.join(map(str, absorbing[:_MAX_ROWS]))}{more}"]
    return "\n".join(lines)


def describe_hidden(model: "HiddenModel", level: float) -> str:
    structure = model.structure
    kind = f"Hidden continuous-time Markov chain with {structure.emission} readings"
    lines, labels = [describe_chain(model.chain, level, kind)], structure.live_labels
    named: dict[str, Any] = {name: [values] for name, values in model.parameters().items()}
    if model.errors is not None:
        named = model.emission_estimates(level)
    for name, parts in named.items():
        values = parts[0].reshape(len(labels), -1)
        shown = np.ones(values.shape, bool)
        columns: Sequence[Any] = range(values.shape[1])
        if name == "probabilities" and structure.emission == "misclassification":
            shown, columns = structure.confusions | (values > 0), labels
        elif name not in ("probabilities", "startprob") and model.columns:
            columns = model.columns
        joint = " read as " if name == "probabilities" else ": "
        names = (
            f"{labels[i]}{joint}{columns[j]}" if len(columns) > 1 else labels[i]
            for i, j in zip(*np.nonzero(shown), strict=True)
        )
        lines += _table(
            _HEADINGS[name], names, [p.reshape(shown.shape)[shown] for p in parts], level
        )
    return "\n".join(lines)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _table(heading: str, names: Iterable[Any], parts: Sequence[Any], level: float) -> list[str]:
    """One row for each name. ``parts`` holds the values alone, or all the fields of an Estimate."""
    total, is_estimate = len(parts[0]), len(parts) == len(Estimate._fields)
    if not total:
        return []
    titles = ["estimate", "std. error", f"{100 * level:g}% interval"] if is_estimate else [""]
    rows = [[heading, *titles]]
    for _, name, value, *rest in zip(range(_MAX_ROWS), names, *parts, strict=False):
        rows.append([f"  {name}", f"{value:.5g}"])
        if is_estimate:
            error, lower, upper = rest
            if np.isnan(error):  # on a boundary, but for the optimiser's tolerance
                rows[-1][1] = f"{0 if value < upper / 2 < np.inf else upper:.5g}"
            interval = "not determined" if error == np.inf else f"{lower:.4g} to {upper:.4g}"
            rows[-1] += [f"{error:.3g}" if np.isfinite(error) else "-", interval]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return ["", *lines, *([f"  and {total - _MAX_ROWS:,} more"] if total > _MAX_ROWS else [])]
