"""Markov chains, continuous-time Markov chains and hidden Markov models."""

from typing import TYPE_CHECKING

from cmarkov._lazy import lazy_names

__version__ = "0.1.0"

_HOMES = {
    "AnomalyScorer": "hmm.anomaly",
    "HMMClassifier": "hmm.classifier",
    "Stream": "base.stream",
    "CTMC": "ctmc",
    "HiddenCTMC": "ctmc",
    "MarkovChain": "chain",
    "TransitionCounts": "chain",
    "diagnose_hmm": "diagnostics",
    "markov_test": "chain",
    "select_order": "chain",
    "install_as_hmmlearn": "_alias",
    "Segmenter": "segment",
    "Thresholds": "training",
    "VectorQuantizer": "training",
    "Vocabulary": "training",
    "select_n_components": "training",
    "load": "io",
    "save": "io",
    "get_include": "_config",
    "show_config": "_config",
}
_SUBMODULES = {
    "base",
    "capi",
    "chain",
    "ctmc",
    "diagnostics",
    "distributed",
    "plot",
    "hmm",
    "segment",
    "inference",
    "stats",
    "training",
    "utils",
    "vhmm",
}

if TYPE_CHECKING:
    from cmarkov._alias import install_as_hmmlearn as install_as_hmmlearn
    from cmarkov._config import get_include as get_include
    from cmarkov._config import show_config as show_config
    from cmarkov.base.stream import Stream as Stream
    from cmarkov.chain import MarkovChain as MarkovChain
    from cmarkov.chain import TransitionCounts as TransitionCounts
    from cmarkov.chain import markov_test as markov_test
    from cmarkov.chain import select_order as select_order
    from cmarkov.ctmc import CTMC as CTMC
    from cmarkov.ctmc import HiddenCTMC as HiddenCTMC
    from cmarkov.diagnostics import diagnose_hmm as diagnose_hmm
    from cmarkov.hmm.anomaly import AnomalyScorer as AnomalyScorer
    from cmarkov.hmm.classifier import HMMClassifier as HMMClassifier
    from cmarkov.io import load as load
    from cmarkov.io import save as save
    from cmarkov.segment import Segmenter as Segmenter
    from cmarkov.training import Thresholds as Thresholds
    from cmarkov.training import VectorQuantizer as VectorQuantizer
    from cmarkov.training import Vocabulary as Vocabulary
    from cmarkov.training import select_n_components as select_n_components

__getattr__, __dir__ = lazy_names(globals(), _HOMES | {name: name for name in _SUBMODULES})
__all__ = sorted(_HOMES)
