"""Pictures of hidden Markov models: decoded states, posteriors, convergence and diagnostics.

Long sequences are reduced to about one bin per pixel before Matplotlib sees them.
"""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._checks import as_lengths
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray
from cmarkov.base import _AbstractHMM
from cmarkov.base.abstract import _column_names
from cmarkov.diagnostics import Report
from cmarkov.diagnostics.advice import Names, percent
from cmarkov.emissions import Categorical
from cmarkov.plot._axes import axes_or_new, literal, pyplot

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_BINS = 1500
_MAX_TICKS, _MAX_BOUNDARIES, _MAX_BARS, _MAX_ADVICE = 25, 50, 30, 6
# Okabe and Ito's colours, which stay distinct under colour blindness.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442", "#777777")
_INK, _PLAIN, _FLAGGED = "#22262b", "#4a98c9", "#d55e00"
_TINT = 0.38


def plot_states(
    model: _AbstractHMM,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    feature: int | str = 0,
    times: ArrayLike | None = None,
    state_names: Iterable[Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """One feature of the data, over a background coloured by the decoded state.

    Where a pixel covers several steps, a band spans their range around a line of typical values,
    and the background is divided among the states by their shares. Dotted lines separate up to 50
    sequences.

    Args:
        feature: the index of a column, or its name in X or in the data that were fitted.
        times: increasing numbers or dates, one per row. By default the row numbers.
    """
    names = _state_names(model, state_names)
    states, table = model.predict(X, lengths), model._table(X)
    columns = _column_names(X) or list(getattr(model, "feature_names_in_", ()))
    column = columns.index(feature) if isinstance(feature, str) and feature in columns else feature
    if not isinstance(column, int | np.integer) or not 0 <= column < table.shape[1]:
        known = f" or one of {columns}" if columns else ""
        raise ValueError(f"feature must be 0 to {table.shape[1] - 1}{known}, not {feature!r}")
    axis = _TimeAxis(len(table), lengths, times)
    ax = axis.prepare(ax, 3.4)
    colours = _state_colours(len(names))
    _shade(ax, axis, states, colours)
    are_symbols = isinstance(model._emissions(), Categorical)
    _trace(ax, axis, table[:, column], are_symbols)
    if are_symbols and hasattr(model, "vocabulary_"):
        ax.set_yticks(*_ticks([literal(label) for label in model.vocabulary_], _MAX_TICKS // 2))
    if are_symbols:
        ax.set_ylim(-0.5, model.n_features - 0.5)
    default = "symbol" if are_symbols else f"feature {column}" if table.shape[1] > 1 else "value"
    ax.set_ylabel(literal(columns[column]) if columns else default)
    _key(ax, names, 1 - _TINT * (1 - colours))
    return ax


def plot_posteriors(
    model: _AbstractHMM,
    X: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    filtered: bool = False,
    times: ArrayLike | None = None,
    state_names: Iterable[Any] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The probability of each state at each step: stacked, or beyond 8 states as a heat map.

    ``filtered`` shows what was known at each step, with no look-ahead. Where a pixel covers several
    steps it shows their mean. ``times`` is as in `plot_states`.
    """
    names = _state_names(model, state_names)
    rows = (model.filter_proba if filtered else model.predict_proba)(X, lengths)
    axis = _TimeAxis(len(rows), lengths, times)
    shares = np.add.reduceat(rows, axis.cuts[:-1]).T / np.diff(axis.cuts)
    stacked = len(names) <= len(_COLOURS)
    ax = axis.prepare(ax, 2.6 if stacked else 4.5)
    if stacked:
        colours = 1 - 0.8 * (1 - _state_colours(len(names)))
        closed = np.column_stack([shares, shares[:, -1]])
        ax.stackplot(axis.edges, closed, colors=colours, step="post", linewidth=0)
        ax.set(ylabel="filtered probability" if filtered else "probability", ylim=(0, 1))
        _key(ax, names, colours)
        return ax
    groups = np.linspace(0, len(names), min(len(names), 300) + 1).astype(int)
    pooled = np.add.reduceat(shares, groups[:-1])
    mesh = ax.pcolorfast(axis.edges, groups - 0.5, pooled, cmap="Blues", vmin=0)
    ax.figure.colorbar(mesh, ax=ax, label="probability", pad=0.015)
    ax.set_yticks(*_ticks(names))
    ax.set(ylabel="state", ylim=(len(names) - 0.5, -0.5))
    return ax


def plot_convergence(model: _AbstractHMM, *, ax: "Axes | None" = None) -> "Axes":
    """The objective at each iteration of the last fit, with its gains on a log scale."""
    history = np.array(model.monitor_.history, np.float64)
    if not len(history):
        raise ValueError(
            "the model has no iterations to show: call fit first; partial_fit and a fit to fully "
            "labelled rows record none"
        )
    ax = axes_or_new(ax, (7, 3.6))
    iterations = np.arange(1, len(history) + 1)
    marker = "o" if len(history) <= 60 else ""
    ax.plot(iterations, history, color=_COLOURS[0], marker=marker, markersize=3.5)
    outcome = "Converged" if getattr(model, "converged_", False) else "Not converged"
    ax.set_title(
        f"{outcome} after {len(history):,} iteration{'s' * (len(history) > 1)}", loc="left"
    )
    ax.set_xlabel("iteration")
    ax.set_ylabel("objective", color=_COLOURS[0])
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.ticklabel_format(axis="y", useOffset=False, style="plain")
    gains = np.diff(history)
    if (gains > 0).any():
        right = ax.twinx()
        shown = np.where(gains > 0, gains, np.nan)
        right.semilogy(iterations[1:], shown, color=_FLAGGED, marker=marker, markersize=2.5, lw=1)
        if 0 < model.tol < np.inf:
            right.axhline(model.tol, color=_FLAGGED, linestyle=":", linewidth=1)
        right.set_ylabel("gain (dotted: tol)" if len(right.lines) > 1 else "gain", color=_FLAGGED)
    return ax


def plot_diagnostics(report: Report, *, figure: "Figure | None" = None) -> "Figure":
    """A report of `cmarkov.diagnose_hmm`: measures per state, residuals and the findings.

    A bar is orange if advice concerns that measure of that state. At most 30 states are shown.
    """
    if not isinstance(report, Report):
        raise TypeError(f"expected the result of diagnose_hmm, not {type(report).__name__}")
    shown = report.notable_states(_MAX_BARS)
    findings = [textwrap.fill(f"• {item.split('. ')[0]}.", 125) for item in report.advice]
    text = "\n".join(findings[:_MAX_ADVICE] + ["…"] * (len(findings) > _MAX_ADVICE))
    heights = [0.9 + 0.2 * len(shown), 2.0, 0.2 + 0.17 * text.count("\n")]
    if figure is None:
        figure = pyplot().figure(figsize=(9.5, sum(heights) + 1.2), layout="constrained")
    panels = [
        ("occupancy", report.occupancy, ("dead_state", "dominant_state", "twin_states")),
        ("relative row entropy", report.relative_row_entropy, ("rigid_row", "chaotic_row")),
    ]
    if report.emission_sparsity is not None:
        panels.append(("emission sparsity", report.emission_sparsity, ()))
    grid = figure.add_gridspec(3, len(panels), height_ratios=heights)
    names = [literal(report.state_names[state]) for state in shown]
    for index, (title, values, kinds) in enumerate(panels):
        ax = figure.add_subplot(grid[0, index])
        flagged = {state for item in report.advice if item.kind in kinds for state in item.states}
        colours = [_FLAGGED if state in flagged else _PLAIN for state in shown]
        bars = ax.barh(range(len(shown)), values[shown], color=colours)
        write = "{:.2f}".format if index else percent
        labels = ax.bar_label(bars, list(map(write, values[shown])), padding=3, fontsize=8)
        for label, colour in zip(labels, colours, strict=True):
            label.set_color(_FLAGGED if colour == _FLAGGED else _INK)
        ax.set_yticks(range(len(shown)), [""] * len(shown) if index else names)
        ax.set(xlim=(0, 1.18 * (1 if index else values.max())), ylim=(len(shown) - 0.4, -0.6))
        ax.set_xticks([])
        ax.set_title(title, loc="left", fontsize=10)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    n_states = len(report.occupancy)
    figure.axes[-len(panels)].set_ylabel(
        "state" if len(shown) == n_states else f"{len(shown)} of {n_states:,} states"
    )
    _correlogram(figure.add_subplot(grid[1, :]), report)
    words = figure.add_subplot(grid[2, :])
    words.set_axis_off()
    words.text(0, 1, text or "No problems found.", va="top", fontsize=9, parse_math=False)
    return figure


def _correlogram(ax: "Axes", report: Report) -> None:
    lags = np.flatnonzero(np.isfinite(report.residual_autocorrelation))[1:]
    ax.spines[["top", "right"]].set_visible(False)
    if not len(lags):
        ax.set(xticks=[], yticks=[])
        ax.set_title("residuals: too few to check", loc="left", fontsize=10)
        return
    values, bound = report.residual_autocorrelation[lags], 3 / np.sqrt(report.residual_pairs[lags])
    wrong = any(item.kind in ("autocorrelation", "long_range_dependence") for item in report.advice)
    ax.fill_between(lags, -bound, bound, color="0.9", linewidth=0)
    ax.axhline(0, color="0.6", linewidth=0.6)
    ax.plot(lags, values, ".-", color=_FLAGGED if wrong else _PLAIN, linewidth=0.8, markersize=3)
    ax.set(xscale="log", xlabel="lag (grey: three standard errors)")
    ticks = [lag for lag in (1, 2, 5, 10, 20, 50, 100, 200, 500) if lag <= lags[-1]]
    ax.set_xticks(ticks, list(map(str, ticks)))
    ax.minorticks_off()
    title = f"autocorrelation of the residuals of {literal(report.residual_name, 60)}"
    ax.set_title(title, loc="left", fontsize=10)


class _TimeAxis:
    """Bins of rows: bin i holds rows ``cuts[i]`` to ``cuts[i + 1] - 1``, between two ``edges``."""

    def __init__(self, n_rows: int, lengths: ArrayLike | None, times: ArrayLike | None) -> None:
        if not n_rows:
            raise ValueError("there is nothing to draw: X has no rows")
        self.times = None if times is None else _checked_times(times, n_rows)
        self.n_rows = n_rows
        self.cuts = np.linspace(0, n_rows, min(n_rows, _BINS) + 1).astype(np.int64)
        sizes = as_lengths(lengths, n_rows)
        self.boundaries = sizes[sizes > 0].cumsum()[:-1]
        self.edges = self._before(self.cuts)

    def at(self, rows: IntArray) -> FloatArray:
        if self.times is None:
            return rows.astype(np.float64)
        if self.times.dtype.kind in "iuf":
            return self.times[rows].astype(np.float64)
        from matplotlib.dates import date2num

        return np.asarray(date2num(self.times[rows]))  # type: ignore[no-untyped-call]

    def _before(self, rows: IntArray) -> FloatArray:
        """Half way between each row and the one before it."""
        last = self.n_rows - 1
        first_time, last_time = self.at(np.array([0, last]))
        half_step = (last_time - first_time) / max(last, 1) / 2 or 0.5
        middles = (self.at(np.maximum(rows - 1, 0)) + self.at(np.minimum(rows, last))) / 2
        return np.asarray(middles - half_step * (rows == 0) + half_step * (rows > last))

    def prepare(self, ax: "Axes | None", height: float) -> "Axes":
        pyplot()
        ax = axes_or_new(ax, (10, height))
        if self.times is not None and self.times.dtype.kind not in "iuf":
            from matplotlib import dates

            ax.xaxis_date()
            locator = ax.xaxis.get_major_locator()
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))  # type: ignore[no-untyped-call]
        elif self.times is None:
            ax.set_xlabel("step")
            ax.locator_params(axis="x", integer=True, min_n_ticks=1)
            ax.xaxis.set_major_formatter("{x:,.0f}")
        if len(self.boundaries) < _MAX_BOUNDARIES:
            for place in self._before(self.boundaries):
                ax.axvline(place, color=_INK, linestyle=":", linewidth=0.8)
        ax.set_xlim(self.edges[0], self.edges[-1])
        return ax


def _checked_times(times: ArrayLike, n_rows: int) -> Array:
    values = np.asarray(times)
    if values.shape != (n_rows,):
        raise ValueError(
            f"times must have one entry for each of {n_rows:,} rows, not {values.shape}"
        )
    if values.dtype.kind not in "iufM" and not hasattr(values[0], "toordinal"):
        raise ValueError(f"times must be numbers or dates, not {values[0]!r}")
    for row in np.flatnonzero(~(values[1:] >= values[:-1]))[:1]:
        raise ValueError(
            f"times must increase, but {values[row + 1]} follows {values[row]} in row {row + 1}"
        )
    return values


def _state_names(model: _AbstractHMM, given: Iterable[Any] | None) -> list[str]:
    if not isinstance(model, _AbstractHMM):
        raise TypeError(f"expected a cmarkov HMM, not {type(model).__name__}")
    names = Names.of_states(model, given)
    return [literal(names.label(state)) for state in range(model.n_components)]


def _state_colours(n_states: int) -> FloatArray:
    pyplot()
    from matplotlib import colormaps, colors

    if n_states <= len(_COLOURS):
        return np.asarray(colors.to_rgba_array(list(_COLOURS[:n_states]))[:, :3])
    return np.asarray(colormaps["turbo"](np.linspace(0.03, 0.97, n_states))[:, :3])


def _shade(ax: "Axes", axis: _TimeAxis, states: IntArray, colours: FloatArray) -> None:
    """Each column of the background is the sorted states of its bin."""
    height = min(100, 2 * int(np.diff(axis.cuts).max()) - 1)
    quantiles = (np.arange(height) + 0.5) / height
    bins = np.split(states, axis.cuts[1:-1])
    picture = np.transpose([np.sort(part)[(quantiles * len(part)).astype(int)] for part in bins])
    tints = 1 - _TINT * (1 - colours)
    ax.pcolormesh(
        axis.edges,
        np.linspace(0, 1, height + 1),
        tints[picture],
        transform=ax.get_xaxis_transform(),
        rasterized=True,
        zorder=0,
    )
    # The mesh's heights are shares of the axes, and must not count as data.
    ax.ignore_existing_data_limits = True


def _trace(ax: "Axes", axis: _TimeAxis, values: Array, are_symbols: bool) -> None:
    if are_symbols:
        rows = np.linspace(0, len(values) - 1, min(len(values), 4 * _BINS)).astype(np.int64)
        ax.plot(axis.at(rows), values[rows], "|", color=_INK, markersize=5, markeredgewidth=0.6)
        ax.locator_params(axis="y", integer=True)
    elif len(values) <= 2 * _BINS:
        places = np.insert(axis.at(np.arange(len(values))), axis.boundaries, np.nan)
        broken = np.insert(values.astype(np.float64), axis.boundaries, np.nan)
        # A value with no neighbour has no line to show it.
        gaps = np.pad(np.isnan(broken), 1, constant_values=True)
        style: Any = {"marker": ".", "markersize": 2, "markevery": list(gaps[:-2] & gaps[2:])}
        ax.plot(places, broken, color=_INK, linewidth=1 if len(values) < 400 else 0.6, **style)
    else:
        low, high = (extreme.reduceat(values, axis.cuts[:-1]) for extreme in (np.fmin, np.fmax))
        middles = (axis.edges[:-1] + axis.edges[1:]) / 2
        ax.fill_between(middles, low, high, color=_INK, alpha=0.25, linewidth=0)
        samples = values[np.linspace(axis.cuts[:-1], axis.cuts[1:] - 1, 15).astype(np.int64)]
        ordered = np.sort(samples.astype(np.float64), axis=0)
        medians = ordered[np.isfinite(ordered).sum(axis=0) // 2, np.arange(len(middles))]
        ax.plot(middles, medians, color=_INK, linewidth=0.5)


def _key(ax: "Axes", names: list[str], colours: FloatArray) -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize
    from matplotlib.patches import Patch

    if len(names) <= len(_COLOURS):
        patches = [Patch(color=colour) for colour in colours]
        place: Any = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        ax.legend(patches, names, title="state", frameon=False, **place)
        return
    scale = ScalarMappable(Normalize(-0.5, len(names) - 0.5), ListedColormap(colours))
    places, labels = _ticks(names, _MAX_TICKS // 2)
    ax.figure.colorbar(scale, ax=ax, label="state", pad=0.015).set_ticks(places, labels=labels)


def _ticks(names: list[str], limit: int = _MAX_TICKS) -> tuple[range, list[str]]:
    step = -(-len(names) // limit)
    return range(0, len(names), step), names[::step]
