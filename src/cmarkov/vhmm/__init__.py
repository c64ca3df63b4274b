"""Hidden Markov models trained by variational Bayes, with hmmlearn's interface."""

from cmarkov.vhmm.categorical import VariationalCategoricalHMM
from cmarkov.vhmm.gaussian import VariationalGaussianHMM

__all__ = ["VariationalCategoricalHMM", "VariationalGaussianHMM"]
