"""Estimates the rates from paths on which every jump is seen."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from cmarkov._native.stays import are_ordered, count_ordered, estimate_rates
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.events import Events, column_values
from cmarkov.chain.labels import MISSING, States, encode_labels
from cmarkov.chain.limits import check_result_size
from cmarkov.chain.tables import select_columns
from cmarkov.chain.times import as_duration, read_times
from cmarkov.ctmc.covariates import Covariate, read_design
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.history import History, read_codes, read_history
from cmarkov.ctmc.rates import RateParameters, times_at_risk
from cmarkov.ctmc.transitions import MAX_DENSE_BY_DEFAULT, Transitions, read_transitions

_NOTHING, _INT64 = np.empty(0), np.dtype(np.int64)


class PathFit(NamedTuple):
    states: States
    estimates: Estimates
    rates: FloatArray | None = None  #: as a new dense matrix, if that came with the estimates


def plain_columns(table: Any, id: Any, time: Any, state: Any) -> dict[Any, Any]:
    """As `select_columns`, but a dict of arrays is taken as it is, and checked by its reader."""
    names = [state, time] if id is None else [state, id, time]
    if type(table) is dict:
        for name in names:
            if type(name) is not str or type(table.get(name)) is not np.ndarray:
                break
        else:
            if table[state].ndim == 1:
                return table
    return select_columns(table, names)


def fit_ordered(ids: Any, times: Any, states: Any) -> PathFit | None:
    """The fit without options, if the ids (or None) and times are numbers that need no sorting."""
    if type(times) is not np.ndarray or type(ids) is not np.ndarray:
        ids, times = None if ids is None else column_values(ids), column_values(times)
    labels, codes = None, states
    if type(codes) is not np.ndarray or codes.dtype != _INT64:
        if not are_ordered(ids, times):
            return None
        try:
            labels, codes = encode_labels(codes)
        except ValueError:
            return None
    if (found := count_ordered(ids, times, codes)) is None:
        return None
    seen, n_ids, keys, jumps, exposure = found
    if labels is not None and seen[0] == MISSING:
        return None
    return _closed_form(States.unchecked(labels or seen), keys, jumps, exposure, n_ids, len(times))


def _closed_form(
    states: States, keys: IntArray, jumps: FloatArray, exposure: FloatArray, n_ids: int, rows: int
) -> PathFit:
    n, m = len(exposure), len(keys)
    is_sparse = n > MAX_DENSE_BY_DEFAULT
    log_likelihood, sources, targets, roots, variances, observed, rates = estimate_rates(
        keys, jumps, exposure, not is_sparse
    )
    estimates = Estimates(
        log_likelihood,
        m,
        n_ids,
        rows,
        True,
        Transitions(n, sources, targets),
        roots,
        [],
        _NOTHING,
        np.empty((0, m), bool),
        _NOTHING,
        variances,
        observed,
        None,
        is_sparse,
    )
    return PathFit(states, estimates, rates)


def fit_paths(
    events: Events, states: States, allowed: Any, covariates: list[Covariate], until: Any, unit: Any
) -> PathFit:
    n = len(states)
    codes = read_codes(events, states, [])
    gaps = events.gaps(as_duration(unit, "unit"))[1:]
    # The pair of one id's last row and the next id's first has no gap, and counts as a stay.
    keys = codes[:-1] * n
    keys += codes[1:]
    keys[events.offsets[1:-1] - 1] = 0
    exposure: FloatArray = np.bincount(codes[:-1], gaps, n).astype(np.float64)
    last = events.offsets[1:] - 1
    if until is not None:
        exposure += np.bincount(codes[last], stays := _stays_until(events, until, unit), n)
    if not 0 < exposure.max() < np.inf:
        read_history(events, states, codes, unit)  # names a wait that is too long
    if not exposure.any():
        raise ValueError("no id is observed at two different times, so no rate can be estimated")
    if n * n <= max(len(keys), 2**16):
        counts = np.bincount(keys)
        seen = counts.nonzero()[0]
        counts = counts[seen]
    else:
        seen, counts = np.unique(keys, return_counts=True)
    is_jump = seen % (n + 1) > 0
    seen, jumps = seen[is_jump], counts[is_jump].astype(np.float64)
    transitions = Transitions(n, *np.divmod(seen, n))
    if allowed is not None:
        transitions = read_transitions(allowed, states)
        if len(wrong := np.setdiff1d(seen, transitions.keys, assume_unique=True)):
            history = read_history(events, states, codes, unit)
            pairs = history.before * n + history.after
            history.refuse(np.isin(pairs, wrong), "is not an allowed transition")
        of_seen, jumps = jumps, np.zeros(transitions.size)
        jumps[np.searchsorted(transitions.keys, seen)] = of_seen
    if covariates:
        history = read_history(events, states, codes, unit)
        if until is not None:
            added = last, last, codes[last], codes[last], stays
            columns: Iterable[Any] = map(np.concatenate, zip(history[2:], added, strict=True))
            history = History(events, states, *columns)
        estimates = _fit_with_covariates(history, transitions, covariates, jumps, exposure)
        return PathFit(states, estimates)
    return _closed_form(states, transitions.keys, jumps, exposure, len(events.ids), len(codes))


def _stays_until(events: Events, until: Any, unit: Any) -> FloatArray:
    """For each id, the stay from its last row to the end of observation."""
    last = events.offsets[1:] - 1
    try:
        end = read_times(np.array([until]), "until")
    except ValueError:
        end = np.array([None])
    kinds = [
        dtype.kind.replace("i", "f").replace("u", "f") for dtype in (end.dtype, events.stamps.dtype)
    ]
    if kinds[0] != kinds[1]:
        raise ValueError(f"until must be a time like those in the table, not {until!r}")
    late = events.stamps[last] > end
    if late.any():
        raise ValueError(f"{events.place(int(last[late.argmax()]))} is later than until={until!r}")
    stays = end - events.stamps[last]
    if events.is_dated:
        stays = stays / as_duration(unit, "the time unit")
    return np.asarray(stays, np.float64)


def _fit_with_covariates(
    history: History,
    transitions: Transitions,
    covariates: list[Covariate],
    jumps: FloatArray,
    exposure: FloatArray,
) -> Estimates:
    """A Poisson regression of each transition's count on the time at risk of it."""
    events, n, m = history.events, transitions.n, transitions.size
    history = history.only(np.isin(history.before, transitions.sources))
    if not len(history.gaps):
        raise ValueError("no id is seen in a state it could leave, so covariates have no effect")
    design, pattern = read_design(covariates, events, history.starts, history.states, transitions)
    guess = (jumps + 0.1) / (exposure[transitions.sources] + history.gaps.mean())
    parameters = RateParameters(transitions, design, guess, times_at_risk(transitions, exposure))
    groups = len(design.patterns)
    check_result_size((groups, max(n, m)), "the rates of every covariate pattern")
    stays = np.bincount(pattern * n + history.before, history.gaps, groups * n).reshape(groups, n)
    at_risk = stays[:, transitions.sources]
    jumped = history.before != history.after
    which = np.searchsorted(transitions.keys, (history.before * n + history.after)[jumped])
    cells, counts = np.unique(pattern[jumped] * m + which, return_counts=True)

    def likelihood(rates: FloatArray) -> tuple[float, FloatArray]:
        of_jumps, by_rate = rates.take(cells), np.negative(at_risk, order="C")
        by_rate.ravel()[cells] += counts / of_jumps
        return float(counts @ np.log(of_jumps) - (rates * at_risk).sum()), by_rate

    optimum = parameters.maximize(likelihood, 1000)
    return parameters.estimates(optimum, len(events.ids), len(events.codes), snap_to_zero=True)
