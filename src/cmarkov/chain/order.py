"""Is the next state independent of the more distant past, and how much history matters?"""

import math
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from cmarkov._native.chain import shuffle_table
from cmarkov._native.runs import fit_runs
from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.chain.counts import TransitionCounts
from cmarkov.chain.limits import MAX_ORDER, check_result_size, whole_number

_WELL_FILLED = 5.0
_SHUFFLED_ITEMS = 3 * 10**7


class MarkovTest(NamedTuple):
    """The likelihood-ratio test of one order against the next."""

    order: int
    statistic: float
    dof: int
    p_value: float

    def __str__(self) -> str:
        return (
            f"Order {self.order} against {self.order + 1}: G = {self.statistic:,.2f} on "
            f"{self.dof:,} degrees of freedom, p = {self.p_value:.3g}"
        )


class OrderSelection(NamedTuple):
    """The chosen order, and the figures behind the choice; entry k of each is for order k."""

    order: int
    log_likelihood: FloatArray
    n_parameters: IntArray
    aic: FloatArray
    bic: FloatArray

    def __str__(self) -> str:
        lines = [f"order {'log-likelihood':>16} {'parameters':>11} {'AIC':>14} {'BIC':>14}"]
        for order, (fit, size, aic, bic) in enumerate(zip(*self[1:], strict=True)):
            mark = "  chosen" if order == self.order else ""
            lines.append(f"{order:5} {fit:16,.1f} {size:11,} {aic:14,.1f} {bic:14,.1f}{mark}")
        return "\n".join(lines)


def markov_test(data: Any, order: int = 1, *, lengths: Any = None) -> MarkovTest:
    """Test whether the last ``order`` states are enough, against one more mattering.

    ``data`` is sequences, or `TransitionCounts` of at least ``order + 1``. A small p-value means
    that more history matters. Order 1 is the Markov assumption, and order 0 is independence.

    Each history gives a table of the state before it by the state after it. States never seen
    there add no degrees of freedom. The chi-square law is wrong for thinly filled tables, so
    theirs is found by shuffling, with a fixed seed.
    """
    from scipy.special import chdtrc

    order = whole_number(order, "order", 0, MAX_ORDER - 1)
    data = _counts(data, order + 1, lengths)
    counts, links = data.runs[order].counts, list(islice(data.links(), order + 1))
    before, after = links[-1]
    rows = _Margins(before, counts, links[-2][1] if order else None)
    columns = _Margins(after, counts, links[-2][0] if order else None)
    totals = np.add.reduceat(rows.sums, rows.bounds[:-1])
    freedom = (np.diff(rows.bounds) - 1) * (np.diff(columns.bounds) - 1)
    expected = rows.of_cell * (columns.of_cell / totals[rows.table_of_cell])
    terms = np.where(freedom[rows.table_of_cell] > 0, counts * np.log(counts / expected), 0.0)
    statistic, dof = max(2 * float(terms.sum()), 0.0), int(freedom.sum())
    smallest = rows.smallest() * (columns.smallest() / totals)
    thin = np.flatnonzero((smallest < _WELL_FILLED) & (freedom > 0))
    if not thin.size:
        return MarkovTest(order, statistic, dof, float(chdtrc(dof, statistic)) if dof else 1.0)
    null = _shuffled_statistics(rows, columns, totals, thin)
    regular = dof - int(freedom[thin].sum())
    return MarkovTest(order, statistic, dof, _p_value(statistic, null, regular))


def select_order(
    data: Any,
    max_order: int = 3,
    *,
    criterion: Literal["bic", "aic"] = "bic",
    lengths: Any = None,
) -> OrderSelection:
    """Choose an order from 0 (independence) to ``max_order`` by an information criterion.

    ``data`` is sequences, or `TransitionCounts` of at least ``max_order``. Every order is scored
    on the same steps: those with ``max_order`` states before them. A history has a parameter for
    each successor, but one, that its last state was ever seen to have.
    """
    if criterion not in ("bic", "aic"):
        raise ValueError(f"criterion must be 'bic' or 'aic', not {criterion!r}")
    max_order = whole_number(max_order, "max_order", 1, MAX_ORDER)
    data = _counts(data, max_order, lengths)
    links, n = list(islice(data.links(), max_order)), len(data.states)
    options = [np.bincount(links[0][0], minlength=n)]
    for _, suffix in links[:-1]:
        options.append(options[-1].take(suffix))
    fit, size = np.empty(max_order + 1), np.empty(max_order + 1, np.int64)
    weights = data.runs[max_order - 1].counts
    for order in range(max_order, 0, -1):
        prefix, suffix = links.pop()
        fit[order], size[order], weights = fit_runs(weights, prefix, suffix, options.pop())
    # Under independence, all states follow the one empty history.
    nothing, choices = np.zeros(n, np.int64), np.array([np.count_nonzero(weights)])
    fit[0], size[0], total = fit_runs(weights, nothing, nothing, choices)
    aic, bic = 2 * (size - fit), math.log(total.item()) * size - 2 * fit
    return OrderSelection(int((bic if criterion == "bic" else aic).argmin()), fit, size, aic, bic)


def _counts(data: Any, order: int, lengths: Any) -> TransitionCounts:
    """Counts that hold some run of ``order + 1`` states."""
    if isinstance(data, TransitionCounts):
        counts = data
    else:
        counts = TransitionCounts.from_sequences(data, order, lengths=lengths)
    if counts.order < order:
        raise ValueError(f"this needs counts of order {order}, but these have order {counts.order}")
    if not counts.runs[order - 1].counts.size:
        raise ValueError(f"this needs a sequence of at least {order + 1} states, and there is none")
    return counts


def _x_log_x(values: Array) -> float:
    return float((values * np.log(np.maximum(values, 1))).sum())


class _Margins:
    """The non-zero row (or column) sums of every table, in order of table."""

    def __init__(self, lines: IntArray, counts: IntArray, table_of_line: IntArray | None) -> None:
        sums = np.bincount(lines, counts).astype(np.int64)
        used = np.flatnonzero(sums)
        tables = np.zeros(sums.size, np.int64) if table_of_line is None else table_of_line
        sizes = np.bincount(tables[used])
        self.sums = sums[used[np.argsort(tables[used], kind="stable")]]
        self.bounds = np.r_[0, np.cumsum(sizes[sizes > 0])]
        self.of_cell = sums[lines]
        self.table_of_cell = (np.cumsum(sizes > 0) - 1)[tables[lines]]

    def smallest(self) -> IntArray:
        return np.minimum.reduceat(self.sums, self.bounds[:-1])

    def of_table(self, table: int) -> IntArray:
        return self.sums[self.bounds[table] : self.bounds[table + 1]]

    def x_log_x(self, tables: IntArray) -> float:
        terms = np.add.reduceat(self.sums * np.log(self.sums), self.bounds[:-1])
        return float(terms[tables].sum())


def _shuffled_statistics(
    rows: _Margins, columns: _Margins, totals: IntArray, tables: IntArray
) -> FloatArray:
    """Draws of the G statistic, summed over these tables, under independence."""
    check_result_size((int(totals[tables].max()),), "the shuffle of one history's transitions")
    sums = np.zeros(int(np.clip(_SHUFFLED_ITEMS // totals[tables].sum(), 32, 1000)))
    seed = 0
    for table in tables.tolist():
        seed = shuffle_table(rows.of_table(table), columns.of_table(table), seed, sums)
    return 2 * (sums - rows.x_log_x(tables) - columns.x_log_x(tables) + _x_log_x(totals[tables]))


def _p_value(statistic: float, shuffled: FloatArray, dof: int) -> float:
    """The tail of a shuffled statistic plus an independent chi-square with ``dof`` degrees."""
    from scipy.special import chdtrc

    needed = statistic * (1 - 1e-9) - 1e-6 - shuffled
    observed = np.mean(chdtrc(dof, np.maximum(needed, 0)) if dof else needed <= 0)
    # Beyond the reach of the draws, a scaled chi-square with their mean and variance takes over.
    mean = shuffled.mean() + dof
    variance = shuffled.var(ddof=1) * (1 + 3 / shuffled.size) + 2 * dof
    if min(mean, variance) < 1e-9:
        return max(float(observed), 1 / (shuffled.size + 1))
    scale = variance / (2 * mean)
    return max(float(observed), float(chdtrc(mean / scale, statistic / scale)))
