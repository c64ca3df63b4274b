"""An estimator frozen for repeated use."""

import copy
from typing import Any

from cmarkov.base.abstract import _AbstractHMM
from cmarkov.base.hooks import is_overridden
from cmarkov.inference import densities
from cmarkov.inference.problem import Model


def snapshot(model: Any) -> tuple[_AbstractHMM, Model]:
    """A checked copy of the estimator, and the same as the engine reads it."""
    if not isinstance(model, _AbstractHMM):
        raise ValueError(f"the model must be an HMM estimator, not a {type(model).__name__}")
    twin = copy.deepcopy(model)
    twin._fitted("startprob_")
    twin._check()
    startprob, transmat, endprob = twin._chain()
    custom = is_overridden(twin._compute_log_likelihood) or is_overridden(twin._compute_likelihood)
    emissions = None if custom else twin._emissions()
    density = densities.given() if emissions is None else emissions.density()
    return twin, Model(startprob, transmat, density, endprob)
