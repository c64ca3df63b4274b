"""Pictures of transition matrices and of where a chain spends its time."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._checks import well_formed
from cmarkov._loaded import is_sparse
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain import MarkovChain
from cmarkov.chain.graph import Matrix, off_diagonal
from cmarkov.chain.limits import whole_number
from cmarkov.plot._axes import axes_or_new, literal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ANNOTATED = 12
_MAX_NAMED = 40
_MAX_PIXELS = 400
_MAX_POINTS = 500


def plot_transitions(
    model: Any, states: Iterable[Any] | None = None, *, log: bool = False, ax: "Axes | None" = None
) -> "Axes":
    """A heat map of the transitions of a chain, an HMM, a continuous-time model or a matrix.

    Impossible transitions are white, and a generator's diagonal is left out. ``log`` shows small
    entries better. Beyond 400 states, each pixel is the largest entry of a block.
    """
    matrix, are_rates = _transitions_of(model)
    n = matrix.shape[0]
    own = getattr(model, "states", getattr(model, "state_names_", None))
    labels = own if states is None else list(states)
    if labels is not None and len(labels) != n:
        raise ValueError(f"states has {len(labels):,} labels, but there are {n:,} states")
    side = 3 + 0.3 * min(n, 14)
    ax = axes_or_new(ax, (side + 1.2, side))
    from matplotlib.colors import LinearSegmentedColormap, LogNorm, Normalize

    pixels = np.ma.MaskedArray(values := _pixels(matrix), values <= 0)
    top = (values.max() or 1.0) if are_rates or n > _MAX_ANNOTATED else 1.0
    bottom = max(values.min(where=values > 0, initial=top / 10), top * 1e-12)
    norm = LogNorm(bottom, top, clip=True) if log else Normalize(0, top)
    colours = LinearSegmentedColormap.from_list("transitions", ["#d6e6f4", "#4a98c9", "#08306b"])
    extent = (-0.5, n - 0.5, n - 0.5, -0.5)
    image = ax.imshow(pixels, colours, norm, interpolation="nearest", extent=extent)
    ax.figure.colorbar(image, ax=ax, label="rate" if are_rates else "probability", shrink=0.8)
    if n <= _MAX_NAMED:
        names = [literal(label) for label in (range(n) if labels is None else labels)]
        slanted = max(map(len, names)) * n > 36
        slant: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
        ax.set_xticks(range(n), names, **slant)
        ax.set_yticks(range(n), names)
    if n <= _MAX_ANNOTATED:
        for row, column in np.argwhere(values > 0):
            value = values[row, column]
            colour = "white" if norm(value) > 0.5 else "black"
            text = _number(value)
            ax.text(column, row, text, color=colour, ha="center", va="center", fontsize=9 - n // 6)
    ax.set(xlabel="to", ylabel="from")
    return ax


def plot_distribution(
    chain: MarkovChain, start: Any, steps: int = 30, *, top: int = 8, ax: "Axes | None" = None
) -> "Axes":
    """The probability of each state over the coming steps, for the ``top`` that rise highest."""
    steps = whole_number(steps, "steps", 1)
    points = min(steps + 1, _MAX_POINTS, max(10**8 // len(chain.states), 2))
    times = np.linspace(0, steps, points).round()
    shares = chain.distribution(start, times)
    shown = np.sort(_largest(shares.max(axis=0), top))
    ax = axes_or_new(ax)
    lines = ax.plot(times, shares[:, shown], marker="o" if steps <= 40 else "", markersize=3)
    names = [literal(chain.states[state]) for state in shown]
    ax.legend(lines, names, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="steps", ylabel="probability", xlim=(0, steps), ylim=(0, None))
    return ax


def plot_stationary(model: Any, *, top: int = 20, ax: "Axes | None" = None) -> "Axes":
    """The ``top`` largest long-run shares of a discrete or continuous-time chain."""
    shares = model.stationary()
    shown = _largest(shares, top)
    ax = axes_or_new(ax, (7, 1.2 + 0.28 * shown.size))
    bars = ax.barh(range(shown.size), shares[shown])
    ax.bar_label(bars, [_number(share) for share in shares[shown]], padding=3)
    ax.set_yticks(range(shown.size), [literal(model.states[state]) for state in shown])
    ax.set(xlabel="long-run share", ylim=(shown.size - 0.4, -0.6), xlim=(0, 1.12 * shares.max()))
    return ax


def _largest(values: FloatArray, top: int) -> IntArray:
    return np.argsort(-values, kind="stable")[: whole_number(top, "top", 1)]


def _number(value: float) -> str:
    """Two or three figures, and never a 1 for something that is not certain."""
    if 0.995 <= value < 1:
        return f"{value:.3f}" if value < 0.9995 else "≈1"
    return f"{value:.3g}" if value >= 1 else f"{value:.2g}" if value >= 0.001 else f"{value:.0e}"


def _transitions_of(model: Any) -> tuple[Matrix, bool]:
    """The square matrix to draw, and whether it holds rates."""
    if isinstance(model, MarkovChain):
        return model.transmat[: len(model.states)], False
    names = [name for name in ("generator", "generator_", "transmat_") if hasattr(model, name)]
    matrix = getattr(model, names[0]) if names else model
    matrix = well_formed(matrix, "the matrix") if is_sparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or not matrix.shape[0] == matrix.shape[1] > 0:
        raise ValueError("expected a fitted model or a square matrix of transitions")
    are_rates = bool((matrix.diagonal() < 0).any()) or "generator" in "".join(names)
    return off_diagonal(matrix) if are_rates else matrix, are_rates


def _pixels(matrix: Matrix) -> FloatArray:
    n = matrix.shape[0]
    size = min(n, _MAX_PIXELS)
    if not is_sparse(matrix):
        edges = np.arange(size) * n // size
        return np.asarray(np.maximum.reduceat(np.maximum.reduceat(matrix, edges, 1), edges), float)
    entries, pixels = matrix.tocoo(), np.zeros((size, size))
    rows, columns = (part.astype(np.int64) * size // n for part in (entries.row, entries.col))
    np.maximum.at(pixels, (rows, columns), entries.data)
    return pixels
