"""Continuous-time Markov chains, observed and hidden."""

from cmarkov.ctmc.estimates import Estimates
from cmarkov.ctmc.hidden import HiddenCTMC
from cmarkov.ctmc.model import CTMC
from cmarkov.ctmc.passage import FirstPassage
from cmarkov.ctmc.stream import TimedStream
from cmarkov.ctmc.uncertainty import Estimate

__all__ = ["CTMC", "Estimate", "Estimates", "FirstPassage", "HiddenCTMC", "TimedStream"]
