"""What ``--plot`` draws for a hidden Markov model."""

from typing import Any

import numpy as np

from cmarkov._typing import FloatArray
from cmarkov.cli.tables.observations import Observations
from cmarkov.cli.tables.output import Results

_COLUMNS_DRAWN = 4


def draw_states(results: Results, model: Any, data: Observations, filtered: bool = False) -> None:
    """The first columns over their decoded states, and below them the states' probabilities."""
    from cmarkov.plot import plot_posteriors, plot_states

    times = data.sequences.times
    if times is not None and (times.dtype.kind == "m" or not (times[1:] > times[:-1]).all()):
        times = None
    n_drawn = min(data.X.shape[1], _COLUMNS_DRAWN)
    with results.figure(10, 2.4 * n_drawn + 2.2) as figure:
        *above, below = figure.subplots(n_drawn + 1, sharex=True)
        for feature, ax in enumerate(above):
            plot_states(model, data.X, data.lengths, feature=feature, times=times, ax=ax)
            ax.set_xlabel("")
        plot_posteriors(model, data.X, data.lengths, filtered=filtered, times=times, ax=below)


def draw_scores(results: Results, per_row: FloatArray) -> None:
    """How the sequences' log-likelihoods per row are spread."""
    with results.figure(7, 4) as figure:
        ax = figure.subplots()
        finite = per_row[np.isfinite(per_row)]
        ax.hist(finite, bins=min(max(int(2 * len(finite) ** 0.5), 10), 100))
        ax.set(xlabel="log-likelihood per row", ylabel="sequences")
        ax.locator_params(axis="y", integer=True)
        if len(finite) < len(per_row):
            ax.set_title(f"{len(per_row) - len(finite):,} impossible, not shown", loc="left")
