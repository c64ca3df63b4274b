"""Chooses the number of states."""

import copy
import math
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import numpy as np

from cmarkov._native.arguments import MAX_STATES
from cmarkov._typing import Array, ArrayLike, BoolArray, IntArray, Seed
from cmarkov.base import VariationalBaseHMM, _AbstractHMM
from cmarkov.base import smoothing as additive
from cmarkov.base.estimator import as_random, check_integer
from cmarkov.base.smoothed_fit import fit_smoothed
from cmarkov.emissions.categorical import count_symbols
from cmarkov.hmm.categorical import SymbolModel

MAX_CANDIDATES = 10_000
_ENCODERS = {"vocabulary_", "discretizer_"}
_HEADINGS = {
    "n_components": "states",
    "log_likelihood": "log-likelihood",
    "n_parameters": "parameters",
    "aic": "AIC",
    "bic": "BIC",
    "heldout": "held-out",
    "converged": "converged",
}


class ComponentSelection(NamedTuple):
    """The chosen model, fitted to all the data, and the figures behind the choice.

    ``table`` is a dict of columns with a row for each candidate: ``n_components``,
    ``log_likelihood``, ``n_parameters``, ``aic``, ``bic``, ``heldout`` if that is the criterion,
    and ``converged``. ``heldout_sequences`` has the indices of the sequences that were held out.
    """

    model: Any
    n_components: int
    criterion: str
    table: dict[str, Array]
    heldout_sequences: IntArray | None = None

    def __str__(self) -> str:
        def cells(name: str, values: Array) -> list[str]:
            if values.dtype.kind == "b":
                texts = ["yes" if value else "no" for value in values]
            else:
                texts = [
                    format(value, ",.1f" if values.dtype.kind == "f" else ",") for value in values
                ]
            texts.insert(0, _HEADINGS[name])
            return [text.rjust(max(map(len, texts))) for text in texts]

        marks = [
            "chosen" * (size == self.n_components) for size in self.table["n_components"].tolist()
        ]
        columns = [cells(name, values) for name, values in self.table.items()]
        return "\n".join(
            "  ".join(row).rstrip() for row in zip(*columns, ["", *marks], strict=True)
        )


def select_n_components(
    model: _AbstractHMM,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    candidates: Iterable[int] = range(1, 7),
    *,
    criterion: Literal["bic", "aic", "heldout"] = "bic",
    holdout: float = 0.25,
    smoothing: float = 0.5,
    random_state: Seed = 0,
    progress: bool = False,
) -> ComponentSelection:
    """Fit a copy of ``model`` with each number of states, and keep the best.

    The copies have the constructor arguments of ``model``, which is not changed, and its
    ``vocabulary_`` and ``discretizer_``. Give it an ``n_init`` of several, so that a poor local
    optimum does not decide. Ties go to fewer states.

    Args:
        criterion: the lowest "bic" or "aic", or the highest "heldout" log-likelihood.
        holdout: the share of the sequences that "heldout" scores, after fitting to the rest.
        smoothing: the additive smoothing of those fits, without which one unseen symbol or
            transition would make every candidate impossible. The final model has none.
        random_state: picks the sequences to hold out.
        progress: show a bar for each fit.
    """
    if not isinstance(model, _AbstractHMM):
        raise ValueError(f"model must be an HMM such as GaussianHMM(), not {model!r:.80}")
    if criterion not in ("bic", "aic", "heldout"):
        raise ValueError(f"criterion must be 'bic', 'aic' or 'heldout', not {criterion!r}")
    sizes = _checked_candidates(candidates)
    table, lengths, _ = _clone(model, sizes[0])._training_data(X, lengths)
    amount = additive.checked(smoothing)
    held = _hold_out(lengths, holdout, random_state) if criterion == "heldout" else None
    n_rows = len(table) - int(np.isnan(table).all(axis=1).sum() if table.dtype.kind == "f" else 0)
    rows: list[dict[str, Any]] = []
    best, least = model, math.inf
    for size in sizes:
        fitted = _clone(model, size).fit(X, lengths, progress=progress)
        log_likelihood, n_free = fitted.score(table, lengths), _n_parameters(fitted)
        row = {
            "n_components": size,
            "log_likelihood": log_likelihood,
            "n_parameters": n_free,
            "aic": -2 * log_likelihood + 2 * n_free,
            "bic": -2 * log_likelihood + n_free * math.log(max(n_rows, 1)),
        }
        if held is not None:
            trial = _clone(model, size)
            row["heldout"] = _heldout_score(trial, table, lengths, held, amount, progress)
        rows.append({**row, "converged": fitted.converged_})
        loss = -row["heldout"] if held is not None else row[criterion]
        if loss < least:
            best, least = fitted, loss
    if least == math.inf:
        raise ValueError("the held-out sequences are impossible under every candidate")
    columns = {name: np.array([row[name] for row in rows]) for name in rows[0]}
    indices = None if held is None else np.flatnonzero(held)
    return ComponentSelection(best, best.n_components, criterion, columns, indices)


def _checked_candidates(candidates: Iterable[int]) -> list[int]:
    if not isinstance(candidates, Iterable):
        raise ValueError(
            f"candidates must be numbers of states, such as range(1, 7): {candidates!r}"
        )
    sizes = [size for _, size in zip(range(MAX_CANDIDATES + 1), candidates, strict=False)]
    if not 0 < len(sizes) <= MAX_CANDIDATES:
        raise ValueError(f"candidates must hold from 1 to {MAX_CANDIDATES:,} numbers of states")
    return sorted({check_integer("each candidate", size, 1, MAX_STATES) for size in sizes})


def _clone(model: _AbstractHMM, n_components: int) -> _AbstractHMM:
    arguments = copy.deepcopy(model.get_params(deep=False))
    twin = type(model)(**{**arguments, "n_components": n_components})
    vars(twin).update({name: vars(model)[name] for name in _ENCODERS & vars(model).keys()})
    return twin


def _n_parameters(model: _AbstractHMM) -> int:
    """Those of the point estimate; a variational posterior's confidences are not counted."""
    counts = model._get_n_fit_scalars_per_param()
    emissions = model._emissions()
    if isinstance(model, VariationalBaseHMM) and emissions is not None:
        counts = {**counts, **emissions.n_parameters()}
    return sum(counts.values())


def _hold_out(lengths: IntArray, share: float, random_state: Seed) -> BoolArray:
    if not isinstance(share, float | np.floating) or not 0 < share < 1:
        raise ValueError(f"holdout must be a share between 0 and 1, not {share!r}")
    filled = np.flatnonzero(lengths)
    if len(filled) < 2:
        raise ValueError(
            "held-out likelihood needs at least two sequences; cut a long one into pieces with "
            "lengths, or use criterion='bic'"
        )
    count = min(max(round(share * len(filled)), 1), len(filled) - 1)
    held = np.zeros(len(lengths), bool)
    held[as_random(random_state).permutation(filled)[:count]] = True
    return held


def _heldout_score(
    model: Any, table: Array, lengths: IntArray, held: BoolArray, amount: float, progress: bool
) -> float:
    if isinstance(model, SymbolModel) and model.n_features is None:
        model.n_features = count_symbols(table)
    held_rows = held.repeat(lengths)
    rows, sizes = table[~held_rows], lengths[~held]
    if np.size(getattr(model, "n_trials", 0)) > 1:  # one for each row, and already checked
        model.n_trials = None
    fit_smoothed(model, rows, sizes, amount, progress)
    return float(model.score(table[held_rows], lengths[held]))
