"""Hidden Markov models trained by Baum-Welch, with hmmlearn's interface."""

from cmarkov.base import BaseHMM as BaseHMM
from cmarkov.emissions import COVARIANCE_TYPES as COVARIANCE_TYPES
from cmarkov.hmm.categorical import CategoricalHMM
from cmarkov.hmm.gaussian import GaussianHMM
from cmarkov.hmm.mixture import GMMHMM
from cmarkov.hmm.multinomial import MultinomialHMM
from cmarkov.hmm.poisson import PoissonHMM

__all__ = ["GMMHMM", "CategoricalHMM", "GaussianHMM", "MultinomialHMM", "PoissonHMM"]
