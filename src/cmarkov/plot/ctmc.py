"""Pictures of continuous-time models. `plot_transitions` draws their rates."""

from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._checks import as_table
from cmarkov._typing import FloatArray
from cmarkov.chain.events import column_values
from cmarkov.chain.limits import whole_number
from cmarkov.chain.times import read_times
from cmarkov.ctmc import CTMC, FirstPassage, HiddenCTMC
from cmarkov.ctmc.generator import as_times
from cmarkov.plot._axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POINTS = 200
_MAX_FORECASTS = 300


def plot_transient(
    chain: CTMC, start: Any, until: float, *, top: int = 8, ax: "Axes | None" = None
) -> "Axes":
    """The probability of each state from time 0 to ``until``, for the ``top`` that rise highest."""
    times = _grid(until, chain.time_unit, min(_POINTS, max(10**8 // chain.n_states, 2)))
    shares = chain.transient(start, times)
    shown = np.sort(np.argsort(-shares.max(axis=0), kind="stable")[: whole_number(top, "top", 1)])
    ax, labels = axes_or_new(ax), chain.states
    _legend(ax, ax.plot(times, shares[:, shown]), [labels[state] for state in shown])
    ax.set(xlabel=_time_label("time", chain.time_unit), ylabel="probability")
    ax.set(xlim=(0, times[-1]), ylim=(0, None))
    return ax


def plot_survival(
    passage: FirstPassage, until: float | None = None, *, ax: "Axes | None" = None
) -> "Axes":
    """The survival curve of a first passage or a remaining life, with its median marked.

    By default it runs until 99% of those who will ever arrive have.
    """
    if until is None:
        until = float(passage.quantile(0.99 * passage.probability)) or 1.0
    unit = passage._chain.unit
    times, ax = _grid(until, unit, _POINTS), axes_or_new(ax)
    (line,) = ax.plot(times, passage.survival(times))
    if 0 < (median := passage.median) <= times[-1]:
        ax.plot([0, median, median], [0.5, 0.5, 0], ":", color=line.get_color())
        ax.annotate(f"median {median:.4g}", (median, 0.5), (6, 4), textcoords="offset points")
    ax.set(xlabel=_time_label("time", unit), ylabel="probability of lasting longer")
    ax.set(xlim=(0, times[-1]), ylim=(0, 1.02))
    return ax


def plot_stages(
    model: HiddenCTMC,
    X: Any,
    times: Any,
    known: Any = None,
    *,
    smooth: bool = True,
    ax: "Axes | None" = None,
) -> "Axes":
    """The probability of each hidden state along one sequence, stacked, under its readings.

    With ``smooth=False`` each time uses only the readings up to it. The points are the first column
    of X, on the right-hand axis.
    """
    shares = (model.predict_proba if smooth else model.filter_proba)(X, times, None, known)
    stamps, ax = _stamps(times), axes_or_new(ax)
    live = model._structure.live
    rows = np.flatnonzero(shares[:, live].any(axis=1))
    shares = shares[np.ix_(rows, live)]
    if len(rows) < len(stamps):  # the last stage lasts until the exact state is entered
        shares = np.concatenate([shares, shares[-1:]]) if len(rows) else np.zeros((1, len(live)))
        ax.axvline(stamps[-1], color="black", linestyle="--")
    areas = ax.stackplot(stamps, shares.T, alpha=0.45, linewidth=0)
    ax.set(ylabel="probability", ylim=(0, 1))
    if model._structure.emission != "misclassification":
        right = ax.twinx()
        right.plot(stamps[rows], as_table(X)[rows, 0], ".", color="black", markersize=4)
        right.set_ylabel(literal((model._model.columns or ["reading"])[0]))
    _label_times(ax, times)
    names = [literal(label) for label in model._structure.live_labels]
    ax.legend(areas, names, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=5, frameon=False)
    return ax


def plot_remaining_life(
    model: HiddenCTMC,
    X: Any,
    times: Any,
    known: Any = None,
    *,
    targets: Any = None,
    level: float = 0.9,
    ax: "Axes | None" = None,
) -> "Axes":
    """The median remaining life as it was forecast at each reading of one sequence, with a band."""
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level!r}")
    filtered, stopped = (
        model.filter_proba(X, times, None, known),
        model._model.stopped_chain(targets),
    )
    rows = np.linspace(0, len(filtered) - 1, min(len(filtered), _MAX_FORECASTS)).round().astype(int)
    levels = [(1 - level) / 2, 0.5, (1 + level) / 2]
    forecasts = np.array([FirstPassage(stopped, filtered[row]).quantile(levels) for row in rows])
    low, median, high = np.where(np.isfinite(forecasts), forecasts, np.nan).reshape(-1, 3).T
    stamps, ax = _stamps(times)[rows], axes_or_new(ax)
    (line,) = ax.plot(stamps, median, label="median")
    band = f"{100 * level:g}% interval"
    ax.fill_between(stamps, low, high, color=line.get_color(), alpha=0.2, linewidth=0, label=band)
    ax.legend(frameon=False)
    ax.set(ylabel=_time_label("remaining life", model.chain.time_unit), ylim=(0, None))
    _label_times(ax, times)
    return ax


def _grid(until: float, unit: str | None, points: int) -> FloatArray:
    end = as_times(until, "until", unit)
    if end.ndim or end == 0:
        raise ValueError(f"until must be one positive number, not {until!r}")
    return np.linspace(0, float(end), points)


def _stamps(times: Any) -> Any:
    """Numbers or dates; durations become days, since Matplotlib has no axis for them."""
    stamps = read_times(column_values(times).ravel(), "times")
    return stamps / np.timedelta64(1, "D") if stamps.dtype.kind == "m" else stamps


def _label_times(ax: "Axes", times: Any) -> None:
    from matplotlib.dates import ConciseDateFormatter

    kind = read_times(column_values(times).ravel()[:1], "times").dtype.kind
    ax.set_xlabel(_time_label("time", "day" if kind == "m" else None))
    ax.margins(x=0.01)
    if kind == "M":  # whole dates run into each other
        formatter: Any = ConciseDateFormatter
        ax.xaxis.set_major_formatter(formatter(ax.xaxis.get_major_locator()))


def _time_label(name: str, unit: str | None) -> str:
    return f"{name} ({literal(unit)})" if unit else name


def _legend(ax: "Axes", lines: Any, labels: list[Any]) -> None:
    names = [literal(label) for label in labels]
    ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
