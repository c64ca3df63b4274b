"""What every plot needs."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def pyplot() -> Any:
    """``matplotlib.pyplot``, or an error that says how to get it."""
    try:
        import matplotlib.pyplot
    except ImportError as error:
        raise ImportError("plots need Matplotlib: pip install matplotlib") from error
    return matplotlib.pyplot


def axes_or_new(ax: "Axes | None", size: tuple[float, float] = (7, 4)) -> "Axes":
    """The given axes, or those of a new figure."""
    chosen: Axes = pyplot().subplots(figsize=size, layout="constrained")[1] if ax is None else ax
    return chosen


def literal(label: object, limit: int = 28) -> str:
    """A user's label as text that Matplotlib shows as it is, not as mathtext."""
    text = str(label)
    return (text if len(text) <= limit else f"{text[: limit - 1]}…").replace("$", r"\$")
