"""Ways to train an HMM besides plain EM, and to prepare its data."""

from cmarkov.training.discretizers import Thresholds, VectorQuantizer
from cmarkov.training.selection import ComponentSelection, select_n_components
from cmarkov.training.vocabulary import Vocabulary

__all__ = [
    "ComponentSelection",
    "Thresholds",
    "VectorQuantizer",
    "Vocabulary",
    "select_n_components",
]
