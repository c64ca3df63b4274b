"""Simulates a hidden model at planned reading times."""

from typing import NamedTuple

import numpy as np

from cmarkov._checks import as_doubles
from cmarkov._typing import Array, ArrayLike, FloatArray, IntArray, Random
from cmarkov.ctmc.hidden_model import HiddenModel
from cmarkov.ctmc.readings import read_readings
from cmarkov.ctmc.simulation import draw_starts


class Sample(NamedTuple):
    """The first four fields are the arguments of `HiddenCTMC.fit`; `states` is the truth."""

    X: Array
    times: FloatArray
    lengths: IntArray
    known: Array
    states: Array


def sample_hidden(
    model: HiddenModel, times: ArrayLike, lengths: ArrayLike | None, random: Random
) -> Sample:
    structure, planned = model.structure, as_doubles(times, "times").ravel()
    blank = np.full(len(planned), np.nan)
    bounds = read_readings(structure, blank, planned, lengths, None, "day").timeline.bounds
    if not len(planned):
        raise ValueError("times is empty, so there is nothing to sample")
    sizes = np.diff(bounds)
    owners = np.repeat(np.arange(len(sizes)), sizes)
    origins = planned[bounds[owners]]
    elapsed = planned - origins
    starts = draw_starts(structure.widened(model.values.start), len(sizes), random)
    paths, jump_times, visited = model.chain._jumps.simulate(
        starts, len(starts), elapsed.max(), random
    )

    # Complex numbers sort by their real part and then their imaginary part.
    jumps = np.searchsorted(paths + 1j * jump_times, owners + 1j * elapsed, side="right") - 1
    states = visited[jumps]
    ended = structure.is_exact[states]
    moments = np.where(ended, np.minimum(origins + jump_times[jumps], planned), planned)
    kept = ~(ended & np.r_[False, ended[:-1]])
    states, ended = states[kept], ended[kept]

    live_place = np.cumsum(~structure.is_exact) - 1
    X = model.values.emissions.sample(np.maximum(live_place[states], 0), random)
    labels = structure.states.array
    if structure.emission == "misclassification":
        X = labels[np.where(ended, states, structure.live[X[:, 0]])]
    elif structure.is_exact.any():
        X = np.where(ended[:, None], np.nan, X)
    known = np.full(len(states), None, object)
    known[ended] = labels[states[ended]]
    sizes = np.bincount(owners[kept], minlength=len(sizes))
    return Sample(X, moments[kept], sizes, known, labels[states])
