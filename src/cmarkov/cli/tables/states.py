"""The states that options name, for ``chain`` and ``ctmc`` alike."""

from collections.abc import Sequence
from typing import Any

from cmarkov.chain.labels import preview
from cmarkov.cli.tables.labels import label_finder
from cmarkov.cli.tables.output import lines

_ROWS_SHOWN = 20


def state_named(text: str, states: Sequence[Any], flag: str) -> Any:
    """The state that an option spells."""
    if (at := label_finder(states)(text)) is None:
        raise ValueError(f"{flag}: there is no state {text!r}; the states are {preview(states)}")
    return states[at]


def reach_table(model: Any, texts: list[str], unit: str) -> tuple[dict[str, Any], str]:
    """How surely and how soon each state of a chain or a CTMC leads to the ``--target`` ones."""
    states = model.states
    targets = [state_named(text, states, "--target") for text in texts]
    chances, waits = model.hitting_probability(targets), model.hitting_time(targets)
    others = [at for at, state in enumerate(states) if state not in targets]
    rows = [
        [f"{states[at]!s:.40}", f"{chances[at]:.4f}", f"{waits[at]:,.5g}".replace("inf", "-")]
        for at in others[:_ROWS_SHOWN]
    ]
    text = f"Reaching {', '.join(map(str, targets))}\n"
    text += lines([["from", "probability", f"mean {unit}"], *rows])
    if len(others) > len(rows):
        text += f"\n… and {len(others) - len(rows):,} more"
    return {"targets": targets, "hitting_probability": chances, "hitting_time": waits}, text
