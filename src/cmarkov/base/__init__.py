"""Base classes of the HMM estimators. Subclass `BaseHMM` to define your own emissions."""

from cmarkov.base.abstract import DECODER_ALGORITHMS, _AbstractHMM
from cmarkov.base.em import BaseHMM
from cmarkov.base.monitor import ConvergenceMonitor
from cmarkov.base.variational import VariationalBaseHMM

_BaseHMM = BaseHMM

__all__ = [
    "DECODER_ALGORITHMS",
    "BaseHMM",
    "ConvergenceMonitor",
    "VariationalBaseHMM",
    "_AbstractHMM",
    "_BaseHMM",
]
