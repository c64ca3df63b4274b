"""The only classes that a model file can name."""

from importlib import import_module
from typing import Any

# Class name: a module that exports it. Each needs a file tests/fixtures/<name>*.cmarkov.
MODELS: dict[str, str] = {
    # One line a model, in alphabetical order.
    "AnomalyScorer": "cmarkov",
    "CategoricalHMM": "cmarkov.hmm",
    "CTMC": "cmarkov.ctmc",
    "GaussianHMM": "cmarkov.hmm",
    "GMMHMM": "cmarkov.hmm",
    "HiddenCTMC": "cmarkov.ctmc",
    "HMMClassifier": "cmarkov",
    "MarkovChain": "cmarkov.chain",
    "MultinomialHMM": "cmarkov.hmm",
    "PoissonHMM": "cmarkov.hmm",
    "Segmenter": "cmarkov.segment",
    "Stream": "cmarkov",
    "Thresholds": "cmarkov.training",
    "TimedStream": "cmarkov.ctmc",
    "TransitionCounts": "cmarkov.chain",
    "VariationalCategoricalHMM": "cmarkov.vhmm",
    "VariationalGaussianHMM": "cmarkov.vhmm",
    "VectorQuantizer": "cmarkov.training",
    "Vocabulary": "cmarkov.training",
}


def find_class(name: str) -> Any:
    """The registered class of this name, or None."""
    return getattr(import_module(MODELS[name]), name) if name in MODELS else None


def name_of(cls: type) -> str:
    """The name under which a class is saved. A subclass has none: it would load as its parent."""
    name = cls.__name__
    if find_class(name) is not cls:
        raise ValueError(
            f"cannot save a {cls.__module__}.{cls.__qualname__}: model files hold cmarkov's own "
            "classes only; use pickle for subclasses and other objects"
        )
    return name
