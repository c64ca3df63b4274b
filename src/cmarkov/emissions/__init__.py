"""Emission families: parameters, checks, density, starting values, M-step and sampling.

A family object holds checked parameters and never changes them: `updated` returns a new one.
Nothing here knows about transitions or estimators.
"""

from cmarkov.emissions.categorical import Categorical
from cmarkov.emissions.covariances import COVARIANCE_TYPES
from cmarkov.emissions.family import Emissions
from cmarkov.emissions.gaussian import Gaussian, GaussianPrior
from cmarkov.emissions.mixture import GaussianMixture
from cmarkov.emissions.moments import Moments
from cmarkov.emissions.multinomial import Multinomial
from cmarkov.emissions.poisson import GammaPrior, Poisson
from cmarkov.emissions.scale import DataScale

__all__ = [
    "COVARIANCE_TYPES",
    "Categorical",
    "DataScale",
    "Emissions",
    "GammaPrior",
    "Gaussian",
    "GaussianMixture",
    "GaussianPrior",
    "Moments",
    "Multinomial",
    "Poisson",
]
