"""Fits a hidden model by maximum likelihood."""

import numpy as np

from cmarkov._typing import FloatArray, Random
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.guesses import EmissionGuesser
from cmarkov.ctmc.hidden_likelihood import Likelihood, Search, Values
from cmarkov.ctmc.hidden_start import find_start
from cmarkov.ctmc.optimize import maximize
from cmarkov.ctmc.readings import Readings
from cmarkov.ctmc.structure import Structure


def fit_hidden(
    structure: Structure,
    readings: Readings,
    initial: Values | None,
    *,
    n_init: int,
    max_iter: int,
    random: Random,
    n_jobs: int | None,
) -> tuple[Values, Estimates, dict[str, FloatArray]]:
    if not readings.timeline.waits.any():
        raise ValueError(
            "no sequence has readings at two different times, so no rate can be fitted"
        )
    likelihood = Likelihood(structure, readings, n_jobs)
    guesser = EmissionGuesser(structure, readings)
    n_sequences = int(np.count_nonzero(np.diff(readings.timeline.bounds)))
    if initial is None:
        initial = find_start(likelihood, guesser, n_init, random, n_jobs)
    search = Search(likelihood, guesser, initial)
    optimum = maximize(search, search.start, max_iter)
    estimates = search.rates.estimates(optimum, n_sequences, len(readings.X), snap_to_zero=False)
    return search.values(optimum.parameters), estimates, search.errors(optimum)
