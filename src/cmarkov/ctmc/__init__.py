"""Continuous-time Markov chains, observed and hidden."""

from typing import TYPE_CHECKING

from cmarkov._lazy import lazy_names
from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.model import CTMC
from cmarkov.ctmc.passage import FirstPassage
from cmarkov.ctmc.uncertainty import Estimate

if TYPE_CHECKING:
    from cmarkov.ctmc.hidden import HiddenCTMC
    from cmarkov.ctmc.stream import TimedStream

__getattr__, __dir__ = lazy_names(globals(), {"HiddenCTMC": "hidden", "TimedStream": "stream"})
__all__ = ["CTMC", "Estimate", "Estimates", "FirstPassage", "HiddenCTMC", "TimedStream"]
