"""A few lines of text about a chain."""

import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cmarkov._loaded import is_sparse
from cmarkov.chain.labels import preview

if TYPE_CHECKING:
    from cmarkov.chain.model import MarkovChain

_FULL_TABLE = 10
_ROWS_SHOWN = 12
#: A summary should not take long, so larger chains go without classes and long-run shares.
_ANALYSED_ENTRIES = 1 << 22
_ANALYSED_STATES = 2048


def summarize(chain: "MarkovChain") -> str:
    """Size, classes and the transition matrix, or for many states the likeliest transitions."""
    states = chain.states
    lines = [repr(chain)[1:-1]]
    long_run = None
    if chain._rows.size <= _ANALYSED_STATES or (
        chain.order == 1 and chain._is_sparse and chain.transmat.nnz <= _ANALYSED_ENTRIES
    ):
        closed = len(chain.recurrent_classes)
        kind = "Irreducible" if chain.is_irreducible else "Reducible"
        period = "aperiodic" if chain.period == 1 else f"period {chain.period}"
        lines.append(f"{kind}, {period}, {closed:,} closed class{'es' * (closed > 1)}")
        if chain.absorbing_states:
            lines.append(f"Absorbing: {preview(chain.absorbing_states)}")
        elif closed == 1 and chain._rows.size <= _ANALYSED_STATES:
            long_run = chain.stationary()
    shown = range(min(len(states), _ROWS_SHOWN))
    if long_run is not None and len(states) > _ROWS_SHOWN:
        shown = np.argsort(-long_run, kind="stable")[:_ROWS_SHOWN].tolist()
    if len(states) <= _FULL_TABLE and chain._rows.size <= _ANALYSED_STATES:
        rows = chain.transmat[: len(states)]
        cells = [[*map(_share, row)] for row in (rows.toarray() if is_sparse(rows) else rows)]
        header, left = ["from \\ to", *map(_name, states)], 1
    else:
        nexts = (chain.predict_next([states[index]]) for index in shown)
        cells = [[", ".join(f"{_name(to)} {_share(p)}" for to, p in best)] for best in nexts]
        header, left = ["from", "likeliest next"], 2
    table = [header, *([_name(states[i]), *row] for i, row in zip(shown, cells, strict=True))]
    if long_run is not None:
        for row, text in zip(table, ["long run", *map(_share, long_run[shown])], strict=True):
            row.append(text)
    lines += ["", *align(table, left)]
    if len(states) > len(shown):
        lines.append(f"… and {len(states) - len(shown):,} more")
    if chain.order > 1:
        lines.append("Rows are for a history of one state; transmat has the longer ones.")
    return "\n".join(lines)


def align(table: Sequence[Sequence[str]], left: int = 1) -> list[str]:
    """The lines of a table whose first ``left`` columns are flush left, and the rest right."""
    widths = [max(map(_width, column)) for column in zip(*table, strict=True)]

    def pad(index: int, cell: str) -> str:
        spaces = " " * (widths[index] - _width(cell))
        return cell + spaces if index < left else spaces + cell

    return ["  ".join(pad(*cell) for cell in enumerate(row)).rstrip() for row in table]


def _width(text: str) -> int:
    """Columns in a terminal: two for a Chinese character, none for a combining accent."""
    letters = (letter for letter in text if not unicodedata.combining(letter))
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in letters)


def _name(label: Any) -> str:
    text = str(label) if str(label).isprintable() and str(label) else repr(label)
    return text if len(text) <= 20 else f"{text[:19]}…"


def _share(value: float) -> str:
    return "0" if value == 0 else f"{value:.4f}" if value >= 5e-4 else f"{value:.1e}"
