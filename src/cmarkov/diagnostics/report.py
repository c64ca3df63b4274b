"""The result of `diagnose_hmm`, as text, HTML or a dict."""

import dataclasses
import html
import math
import textwrap
from typing import Any

import numpy as np

from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.summary import align
from cmarkov.diagnostics.advice import Advice, counted, percent, printable

_ROWS_SHOWN = 20
_WIDTH = 88
_NO_ADVICE = "No problems found."


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Report:
    """Measures of a hidden Markov model on some data, and advice. Arrays have one entry per state.

    Attributes:
        model: the name of the model's class.
        n_steps, n_sequences, log_likelihood: of the data, less any impossible sequences.
        state_names: the names as text, or else the indices.
        occupancy: the mean posterior probability.
        mean_stay: the expected steps before leaving, by ``transmat_``; inf for an end state.
        n_successors: how many entries of the state's row are not zero.
        row_entropy: the entropy of the row, in bits.
        relative_row_entropy: that over log2(n_successors), from 0 (certain) to 1 (even).
        emission_sparsity: the share of the symbols that can be dropped while keeping 99% of the
            state's probability. This and the next two are None without ``emissionprob_``.
        emission_perplexity: the effective number of symbols, 2 to the power of their entropy.
        top_symbols: up to three likeliest symbols.
        residual_autocorrelation: by lag from 0, for the most suspect series of residuals; NaN
            where there are too few pairs, and empty if the data are too few or do not vary.
        residual_pairs: the number of pairs behind each lag.
        residual_name: what that series belongs to.
        advice: what is wrong and what to do, in the order to deal with it. Empty if all is well.
    """

    model: str
    n_steps: int
    n_sequences: int
    log_likelihood: float
    state_names: list[str]
    occupancy: FloatArray
    mean_stay: FloatArray
    n_successors: IntArray
    row_entropy: FloatArray
    relative_row_entropy: FloatArray
    emission_sparsity: FloatArray | None
    emission_perplexity: FloatArray | None
    top_symbols: list[list[str]] | None
    residual_autocorrelation: FloatArray
    residual_pairs: FloatArray
    residual_name: str
    advice: list[Advice]

    def to_dict(self) -> dict[str, Any]:
        """Every attribute as strict JSON types. Numbers that are not finite become None."""
        return {field.name: _plain(getattr(self, field.name)) for field in dataclasses.fields(self)}

    def notable_states(self, limit: int) -> IntArray:
        """At most this many states, in order: some from each piece of advice, then the busiest."""
        priority = self.occupancy.copy()
        for advice in self.advice:
            priority[list(advice.states[:3])] += 1
        return np.sort(np.argsort(-priority, kind="stable")[:limit])

    def __repr__(self) -> str:
        lines = [self._title(), "", *align(self._table(), 1), *self._notes(), ""]
        for number, advice in enumerate(self.advice, 1):
            lead = f"{number}. "
            lines += textwrap.wrap(
                advice,
                _WIDTH,
                initial_indent=lead,
                subsequent_indent=" " * len(lead),
                break_on_hyphens=False,
            )
        return "\n".join(lines if self.advice else [*lines, _NO_ADVICE])

    def _repr_html_(self) -> str:
        def tags(name: str, texts: list[str]) -> str:
            # Notebooks typeset what lies between two dollar signs in one piece of text.
            safe = (html.escape(text).replace("$", "<span>$</span>") for text in texts)
            return "".join(f"<{name}>{text}</{name}>" for text in safe)

        header, *rows = self._table()
        body = "".join(f"<tr>{tags('td', row)}</tr>" for row in rows)
        advice = (
            f"<ol>{tags('li', [*self.advice])}</ol>" if self.advice else tags("p", [_NO_ADVICE])
        )
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p>{tags("strong", [self._title()])}</p>'
            f"<table><thead><tr>{tags('th', header)}</tr></thead><tbody>{body}</tbody></table>"
            f"{tags('p', self._notes())}{advice}</div>"
        )

    def _title(self) -> str:
        return (
            f"{self.model} with {counted(len(self.occupancy), 'state')} on "
            f"{counted(self.n_steps, 'step')} in {counted(self.n_sequences, 'sequence')}: "
            f"log-likelihood {self.log_likelihood:,.2f}"
        )

    def _table(self) -> list[list[str]]:
        columns: list[tuple[str, Any, Any]] = [
            ("state", self.state_names, printable),
            ("occupancy", self.occupancy, percent),
            ("mean stay", self.mean_stay, _stay),
            ("row entropy", self.row_entropy, "{:.2f} bits".format),
            ("relative", self.relative_row_entropy, "{:.2f}".format),
            ("sparsity", self.emission_sparsity, "{:.2f}".format),
            ("perplexity", self.emission_perplexity, "{:,.1f}".format),
            ("likeliest", self.top_symbols, lambda top: " ".join(map(printable, top))),
        ]
        columns = [column for column in columns if column[1] is not None]
        shown = self.notable_states(_ROWS_SHOWN)
        rows = [[write(values[state]) for _, values, write in columns] for state in shown]
        return [[title for title, _, _ in columns], *rows]

    def _notes(self) -> list[str]:
        hidden = len(self.occupancy) - _ROWS_SHOWN
        notes = [f"… and {counted(hidden, 'more state')}"] if hidden > 0 else []
        if not np.isfinite(self.residual_autocorrelation[1:]).any():
            notes.append("The residuals were not checked: too few steps, or too little variation.")
        return notes


def _stay(steps: float) -> str:
    return "forever" if steps > 1e12 else f"{steps:,.1f}" if steps < 1e3 else f"{steps:,.0f}"


def _plain(value: Any) -> Any:
    if isinstance(value, Advice):
        return {"kind": value.kind, "states": list(value.states), "message": str(value)}
    if isinstance(value, np.ndarray | list):
        return [_plain(item) for item in (value if isinstance(value, list) else value.tolist())]
    return None if isinstance(value, float) and not math.isfinite(value) else value
