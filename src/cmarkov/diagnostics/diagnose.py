"""Runs every check on a model."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from cmarkov._typing import ArrayLike, IntArray
from cmarkov.base import _AbstractHMM
from cmarkov.base.monitor import is_descent
from cmarkov.diagnostics.advice import Advice, Names, counted, sentence
from cmarkov.diagnostics.dependence import Dependence
from cmarkov.diagnostics.evidence import gather
from cmarkov.diagnostics.report import Report
from cmarkov.diagnostics.residuals import SIZE, residuals
from cmarkov.diagnostics.states import check_dead, check_dominant
from cmarkov.diagnostics.symbols import check_coverage, concentration
from cmarkov.diagnostics.transitions import check_chaotic, check_rigid
from cmarkov.diagnostics.twins import check_twins
from cmarkov.diagnostics.variances import check_variances
from cmarkov.emissions import Gaussian
from cmarkov.emissions.categorical import ProbabilityTable
from cmarkov.inference import densities
from cmarkov.training.vocabulary import UNKNOWN, Vocabulary

# A gain in log-likelihood too small to change any conclusion, whatever ``tol`` asked for.
_NEGLIGIBLE_GAIN = 0.01


def diagnose_hmm(
    model: _AbstractHMM,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    state_names: Iterable[Any] | None = None,
    symbol_names: Iterable[Any] | None = None,
) -> Report:
    """Measure how a fitted HMM uses its states on these data, and advise on what is wrong.

    The model is not changed, and the same input always gives the same report.

    Args:
        model: any estimator of `cmarkov.hmm` or `cmarkov.vhmm`, or a subclass of their bases.
        X, lengths: the training data, or new data to check the model against.
        state_names: one label per state; by default the model's ``state_names_``, if any.
        symbol_names: one label per symbol, or per feature if the model has no symbols. By
            default the model's ``vocabulary_``, whose unknown symbol is counted, or its columns.
    """
    if not isinstance(model, _AbstractHMM):
        raise TypeError(f"diagnose_hmm needs a cmarkov HMM, not {type(model).__name__}")
    n_jobs = model.n_jobs
    problem = model._problem(X, lengths)
    emissions = None if problem[0].density.family == densities.GIVEN else model._emissions()
    table = emissions.probabilities if isinstance(emissions, ProbabilityTable) else None
    states = Names.of_states(model, state_names)
    if symbol_names is None and problem[0].density.family != densities.TABLE:
        symbol_names = getattr(model, "feature_names_in_", None)
    own = symbol_names is None and table is not None and hasattr(model, "vocabulary_")
    symbol_names = vars(model)["vocabulary_"] if own else symbol_names
    columns = Names("feature" if table is None else "symbol", symbol_names)
    if emissions is not None and not own:  # a vocabulary may go beyond the symbols fitted
        columns.require("symbol_names", emissions.n_features)
    evidence = gather(*problem, n_jobs)

    advice = [*_check_possible(evidence.impossible), *_check_convergence(model)]
    if table is not None:
        advice += check_coverage(evidence, table, columns, _unknown_symbol(symbol_names, columns))
    if isinstance(emissions, Gaussian):
        advice += check_variances(evidence, emissions, states, columns)
    advice += (dead := list(check_dead(evidence, states)))
    advice += check_dominant(evidence, sum(len(item.states) for item in dead), states)
    advice += check_twins(evidence, hasattr(model, "converged_"), states, n_jobs)
    advice += check_rigid(evidence, states)
    advice += check_chaotic(evidence, states)

    correlations = pairs = np.empty(0)
    residual_name = ""
    if (series := residuals(evidence, states, columns, n_jobs)) is not None:
        dependence = Dependence(series)
        advice += dependence.advice()
        worst = dependence.worst_series
        correlations = dependence.correlogram.correlations[worst]
        pairs = dependence.correlogram.pairs[worst]
        residual_name = series.names[worst] + " (size)" * (series.kinds[worst] == SIZE)

    sparsity = perplexity = top_symbols = None
    if table is not None:
        sparsity, perplexity, likeliest = concentration(table)
        labels = [*(columns.labels or ()), *range(len(columns.labels or ()), table.shape[1])]
        top_symbols = [
            [str(labels[symbol]) for symbol in top if row[symbol] > 0]
            for row, top in zip(table, likeliest.tolist(), strict=True)
        ]
    entropy, n_successors = evidence.rows.entropy(), evidence.rows.total()
    with np.errstate(divide="ignore", over="ignore"):
        mean_stay = 1 / evidence.rows.leaving()
    return Report(
        model=type(model).__name__,
        n_steps=len(evidence.data),
        n_sequences=int(np.count_nonzero(evidence.lengths)),
        log_likelihood=evidence.log_likelihood,
        state_names=list(map(str, states.labels or range(model.n_components))),
        occupancy=evidence.occupancy,
        mean_stay=mean_stay,
        n_successors=n_successors,
        row_entropy=entropy,
        relative_row_entropy=np.minimum(entropy / np.log2(np.maximum(n_successors, 2)), 1.0),
        emission_sparsity=sparsity,
        emission_perplexity=perplexity,
        top_symbols=top_symbols,
        residual_autocorrelation=correlations,
        residual_pairs=pairs,
        residual_name=residual_name,
        advice=advice,
    )


def _unknown_symbol(symbol_names: Iterable[Any] | None, symbols: Names) -> int | None:
    """The number that stands for all symbols outside the vocabulary, if the names have one."""
    if isinstance(symbol_names, Vocabulary):
        return None if symbol_names.unknown is None else symbol_names.index(symbol_names.unknown)
    return symbols.labels.index(UNKNOWN) if symbols.labels and UNKNOWN in symbols.labels else None


def _check_possible(impossible: IntArray) -> Iterator[Advice]:
    if len(impossible):
        yield Advice(
            f"{sentence(Names('sequence')(impossible))} cannot come from this model, and this "
            "report leaves them out: a zero among the start, transition, end or emission "
            "probabilities rules out every path. predict names the first impossible step. Correct "
            "the data, or replace the zero with a small probability.",
            "impossible_sequence",
        )


def _check_convergence(model: _AbstractHMM) -> Iterator[Advice]:
    history = list(getattr(model.monitor_, "history", ()))
    if getattr(model, "converged_", True) or not history:
        return
    if len(history) == 1:
        cause, remedy = "", "Raise n_iter."
    elif is_descent(history[-2], history[-1], _NEGLIGIBLE_GAIN):
        cause = f", and its objective fell by {history[-2] - history[-1]:,.3g} in the last"
        remedy = "EM should never descend: check any overridden M-step, or start elsewhere."
    elif (gain := history[-1] - history[-2]) >= max(_NEGLIGIBLE_GAIN, model.tol):
        cause = f", still gaining {gain:,.2f} in log-likelihood in the last"
        remedy = "Raise n_iter and refit before you act on any other advice."
    else:
        return
    yield Advice(
        f"The fit did not converge: it stopped after {counted(len(history), 'iteration')}{cause}. "
        f"{remedy}",
        "not_converged",
    )
