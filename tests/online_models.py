"""A small model of every family, with densities from SciPy to check it by."""

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from cmarkov import base, hmm, vhmm

START = np.array([0.5, 0.3, 0.2])
TRANSMAT = np.array([[0.8, 0.2, 0], [0.1, 0.7, 0.2], [0.3, 0, 0.7]])
TABLE = np.array([[0.7, 0.1, 0.1, 0.1], [0.1, 0.5, 0.3, 0.1], [0.05, 0.05, 0.3, 0.6]])
MEANS = np.array([[1.0, 4], [3, 0.5], [6, 2]])
COVARS = np.array([[[1, 0.6], [0.6, 2]], [[0.5, 0], [0, 1]], [[2, -1], [-1, 1.5]]])
FAMILIES = ["categorical", "diag", "full", "mixture", "poisson", "multinomial", "variational"]
FAMILIES += ["custom"]


class ExponentialHMM(base.BaseHMM):
    def _compute_log_likelihood(self, X):
        return np.nan_to_num(-np.log(self.scales_) - X / self.scales_)

    def _generate_sample_from_state(self, state, random_state=None):
        return [random_state.exponential(self.scales_[state])]

    def _observation_moments(self):
        return self.scales_[:, None], self.scales_[:, None] ** 2


def make_model(family):
    if family == "categorical":
        model = hmm.CategoricalHMM(3)
        model.emissionprob_ = TABLE
    elif family in ("diag", "full"):
        model = hmm.GaussianHMM(3, family)
        model.means_ = MEANS
        model.covars_ = COVARS if family == "full" else COVARS.diagonal(0, 1, 2)
    elif family == "mixture":
        model = hmm.GMMHMM(3, n_mix=2, covariance_type="full")
        model.weights_ = np.array([[0.3, 0.7], [0.5, 0.5], [1, 0]])
        model.means_ = np.stack([MEANS, -MEANS], 1)
        model.covars_ = np.stack([COVARS, 2 * COVARS], 1)
    elif family == "poisson":
        model = hmm.PoissonHMM(3)
        model.lambdas_ = MEANS
    elif family == "multinomial":
        model = hmm.MultinomialHMM(3, n_trials=6)
        model.emissionprob_ = TABLE
    elif family == "variational":
        X = make_model("full").sample(300, random_state=0)[0]
        return vhmm.VariationalGaussianHMM(3, n_iter=10, random_state=0).fit(X)
    else:
        model = ExponentialHMM(3)
        model.scales_ = np.array([0.5, 2, 9])
    model.startprob_, model.transmat_ = START.copy(), TRANSMAT.copy()
    return model


def _normal(x, mean, covariance):
    seen = ~np.isnan(x)
    return stats.multivariate_normal.logpdf(x[seen], mean[seen], covariance[np.ix_(seen, seen)])


def _log_density(model, state, x):
    if np.isnan(x).all():
        return 0
    if isinstance(model, ExponentialHMM):
        return stats.expon.logpdf(x[0], scale=model.scales_[state])
    if isinstance(model, hmm.CategoricalHMM):
        return np.log(model.emissionprob_[state, int(x[0])])
    if isinstance(model, hmm.MultinomialHMM):
        return 0 if np.isnan(x).any() else stats.multinomial.logpmf(x, x.sum(), TABLE[state])
    if isinstance(model, hmm.PoissonHMM):
        return np.nansum(stats.poisson.logpmf(x, model.lambdas_[state]))
    if isinstance(model, hmm.GMMHMM):
        parts = zip(model.means_[state], model.covars_[state], strict=True)
        return logsumexp([_normal(x, *part) for part in parts], b=model.weights_[state])
    return _normal(x, model.means_[state], model.covars_[state])


def log_densities(model, X):
    return np.array([[_log_density(model, state, x) for state in range(3)] for x in X], float)


def with_gaps(X):
    """A whole row and a single feature go missing."""
    X = X.astype(float)
    X[1], X[3, 0] = np.nan, np.nan
    return X
