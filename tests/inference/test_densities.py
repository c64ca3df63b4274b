"""Fused emission densities and statistics against SciPy and direct sums."""

import numpy as np
import pytest
import reference
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from cmarkov import inference
from cmarkov.inference import densities, engine

sizes = {
    "seed": st.integers(0, 2**32),
    "n_states": st.integers(1, 9),
    "width": st.integers(1, 11),
    "n_rows": st.sampled_from([1, 3, 17, 64, 70, 131]),
    "missing": st.sampled_from([0, 0, 0.3]),
}


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def with_gaps(rng, X, share):
    return np.where(rng.random(X.shape) < share, np.nan, X) if share else X


def check_fused(rng, density, X, logs):
    """The fused recursions equal the two-stage ones. Returns the posteriors and statistics."""
    close(engine.log_densities(density, X), logs)
    start, transmat = reference.random_chain(rng, logs.shape[1])
    model = engine.Model(start, transmat, density)
    lengths = [len(X) // 3, len(X) - len(X) // 3]
    expected = inference.smooth(start, transmat, logs, lengths)
    fused = engine.smooth(model, X, lengths, counts=True)
    close(engine.score(model, X, lengths), expected.log_prob)
    close(fused.posteriors, expected.posteriors)
    close(fused.transition_counts, expected.transition_counts)
    best = inference.viterbi(start, transmat, logs, lengths)
    close(engine.viterbi(model, X, lengths).log_prob, best.log_prob)
    separate = engine.statistics(density, X, fused.posteriors)
    for ours, theirs in zip(fused.statistics, separate, strict=True):
        if ours is not None:
            close(ours, theirs)
    return fused.posteriors, fused.statistics


@given(**sizes)
def test_table(isa, seed, n_states, width, n_rows, missing):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.ones(width), n_states)
    X = with_gaps(rng, rng.integers(width, size=n_rows), missing)
    seen = X[:, None] == np.arange(width)
    posteriors, found = check_fused(rng, densities.table(table), X, seen @ np.log(table).T)
    close(found.first, posteriors.T @ seen)
    close(found.occupancy, posteriors.sum(0))


def conditional(x, mean, covariance):
    """The log density of the observed features, and the mean and covariance of the whole row."""
    seen = ~np.isnan(x)
    block = covariance[np.ix_(seen, seen)]
    pull = np.linalg.solve(block, covariance[seen]).T
    deviation = x[seen] - mean[seen]
    squares = deviation @ np.linalg.solve(block, deviation)
    log_density = -(squares + np.linalg.slogdet(2 * np.pi * block)[1]) / 2
    return log_density, mean + pull @ deviation, covariance - pull @ covariance[seen]


@given(
    **sizes | {"n_states": st.integers(1, 5), "n_rows": st.sampled_from([1, 17, 70])},
    full=st.booleans(),
    n_mix=st.integers(1, 2),
    recentre=st.booleans(),
)
@example(seed=0, n_states=2, width=53, n_rows=70, missing=0.3, full=True, n_mix=1, recentre=True)
@example(seed=1, n_states=2, width=37, n_rows=70, missing=0.02, full=True, n_mix=1, recentre=False)
@example(seed=2, n_states=2, width=53, n_rows=70, missing=0.1, full=False, n_mix=2, recentre=True)
def test_gaussian(isa, seed, n_states, width, n_rows, missing, full, n_mix, recentre):
    rng = np.random.default_rng(seed)
    n = n_states * n_mix
    means, factors = rng.normal(size=(n, width)), rng.normal(size=(n, width, width))
    matrices = (factors @ factors.swapaxes(1, 2) + np.eye(width)) * (1 if full else np.eye(width))
    covariances = matrices if full else matrices.diagonal(axis1=1, axis2=2)
    log_weights = np.log(rng.dirichlet(np.ones(n_mix), n_states)).ravel()
    centers = rng.normal(size=means.shape) if recentre else None
    X = with_gaps(rng, rng.normal(0, 2, (n_rows, width)), missing)
    rows = [[conditional(x, means[c], matrices[c]) for c in range(n)] for x in X]
    logs, filled, spread = (np.array([[part[i] for part in row] for row in rows]) for i in range(3))
    if not missing:
        close(logs[:, 0], stats.multivariate_normal(means[0], matrices[0]).logpdf(X))
    components = (logs + log_weights).reshape(n_rows, n_states, n_mix)
    states = logsumexp(components, 2)

    density = densities.gaussian(means, covariances, log_weights, n_mix, centers)
    posteriors, found = check_fused(rng, density, X, states)
    weights = (posteriors[..., None] * np.exp(components - states[..., None])).reshape(n_rows, n)
    close(found.occupancy, weights.sum(0))
    seen = ~np.isnan(X)
    counted = weights[..., None] * (seen.any(1, keepdims=True) | seen if full else seen)[:, None]
    deviations = filled - (centers if recentre else means)
    close(found.observed, counted.sum(0))
    close(found.first, (counted * deviations).sum(0))
    if full:
        squares = deviations[..., None] * deviations[..., None, :] + spread
        close(found.second, (counted[..., None] * squares).sum(0))
    else:
        close(found.second, (counted * deviations**2).sum(0))


@pytest.mark.parametrize("noise", [1e-3, 1e-7, 1e-10, 1e-13])
@pytest.mark.parametrize("width", [4, 11])
def test_missing_features_that_all_but_determine_each_other(isa, width, noise):
    """The covariance is nearly of rank 3, but the part that each row observes is ordinary."""
    rng = np.random.default_rng(width)
    factor = np.vstack([np.eye(3) + 0.2, rng.normal(size=(width - 3, 3))])
    order, mean = rng.permutation(width), rng.normal(size=width)
    covariance = (factor @ factor.T + noise * np.eye(width))[np.ix_(order, order)]
    X = with_gaps(rng, rng.normal(size=(70, width)), 0.4)
    X[:, order >= 3] = np.nan
    X = X[~np.isnan(X).all(1)]
    rows = [conditional(x, mean, covariance) for x in X]
    logs, filled, spread = map(np.array, zip(*rows, strict=True))
    density, deviations = densities.gaussian([mean], [covariance]), filled - mean
    found = engine.statistics(density, X, np.full((len(X), 1), 1 / len(X)))
    tolerance = {"rtol": 0, "atol": max(1e-10, 1e-14 / noise**0.5)}
    assert_allclose(engine.log_densities(density, X)[:, 0], logs, **tolerance)
    assert_allclose(found.first[0], deviations.mean(0), **tolerance)
    second = deviations.T @ deviations / len(X) + spread.mean(0)
    assert_allclose(found.second[0], second, **tolerance)


def test_gaps_under_a_covariance_whose_inverse_overflows(isa):
    covariance = np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1 + 1e-12]])
    X = np.array([[0, 0, 0], [np.nan] * 3, [0, np.nan, 0]])
    density = densities.gaussian(np.zeros((2, 3)), [covariance, covariance * 1e-290])
    assert_allclose(engine.log_densities(density, X)[2, 1], -np.log(2e-290 * np.pi), rtol=1e-6)
    density = densities.gaussian(np.zeros((2, 3)), [covariance, covariance * 1e-300])
    assert np.isfinite(engine.log_densities(density, X[:2])).all()
    with pytest.raises(ValueError, match="variance of feature 1 in component 1 is below"):
        engine.log_densities(density, X)


@given(**sizes, size=st.sampled_from([2, 250, 5000]))
def test_poisson(isa, seed, n_states, width, n_rows, missing, size):
    rng = np.random.default_rng(seed)
    rates = rng.uniform(0.9, 1.1, (n_states, width)) * size
    rates[1:, 0] = 0
    X = with_gaps(rng, rng.poisson(size, (n_rows, width)), missing)
    logs = np.nansum(stats.poisson.logpmf(X[:, None], rates), 2)
    posteriors, found = check_fused(rng, densities.poisson(rates), X, logs)
    close(found.first, posteriors.T @ np.nan_to_num(X))
    close(found.observed, posteriors.T @ ~np.isnan(X))


@given(**sizes)
def test_multinomial(isa, seed, n_states, width, n_rows, missing):
    rng = np.random.default_rng(seed)
    table = rng.dirichlet(np.ones(width), n_states)
    counts = rng.multinomial(rng.integers(0, 400, n_rows), table[0])
    X = with_gaps(rng, counts, missing / width)
    counts = counts * ~np.isnan(X).any(1, keepdims=True)
    logs = np.array([stats.multinomial.logpmf(counts, counts.sum(1), row) for row in table]).T
    posteriors, found = check_fused(rng, densities.multinomial(table), X, logs)
    close(found.first, posteriors.T @ counts)


@pytest.mark.parametrize("full", [False, True])
def test_six_hundred_columns(isa, full):
    rng = np.random.default_rng(0)
    means = rng.normal(0, 2, (3, 600))
    X = means[np.repeat([0, 2, 1], 7)] + rng.normal(size=(21, 600))
    density = densities.gaussian(
        means, np.tile(np.eye(600), (3, 1, 1)) if full else np.ones((3, 600))
    )
    start, transmat = reference.random_chain(rng, 3, "left-to-right")
    expected = reference.forward_backward(
        start, transmat, stats.norm.logpdf(X[:, None], means).sum(2)
    )
    found = engine.smooth(engine.Model(start, transmat, density), X)
    close(found.log_prob, expected.log_prob)
    close(found.posteriors, expected.posteriors)


@pytest.mark.parametrize("full", [False, True])
def test_a_large_offset_costs_no_precision(isa, full):
    noise = np.round(np.random.default_rng(0).normal(size=(200, 2)) * 1024) / 1024
    covariance = [[[1, 0.5], [0.5, 1]]] if full else [[1, 2]]
    near, far = (densities.gaussian([[offset] * 2], covariance) for offset in (0, 1e9))
    assert_array_equal(engine.log_densities(far, noise + 1e9), engine.log_densities(near, noise))
    weights = np.ones((200, 1))
    assert_array_equal(
        engine.statistics(far, noise + 1e9, weights).second,
        engine.statistics(near, noise, weights).second,
    )


@pytest.mark.parametrize("kind", ["dense", "left-to-right"])
def test_statistics_of_long_weighted_labelled_sequences(isa, kind):
    rng = np.random.default_rng(0)
    start, transmat = reference.random_chain(rng, 8, kind)
    lengths, weights = [5000, 40, 9000], [0.5, 0, 3e40]
    X = rng.normal(0, 5, (sum(lengths), 2))
    density = densities.gaussian(rng.normal(0, 5, (8, 2)), np.ones((8, 2)))
    logs = engine.log_densities(density, X)
    path = inference.viterbi(start, transmat, logs, lengths).states
    labels = np.where(rng.random(len(X)) < 0.01, path, -1)
    logs[(labels[:, None] >= 0) & (labels[:, None] != np.arange(8))] = -np.inf
    parts = [
        inference.smooth(start, transmat, part) for part in np.split(logs, np.cumsum(lengths)[:-1])
    ]

    model = engine.Model(start, transmat, density)
    found = engine.smooth(model, X, lengths, labels=labels, weights=weights, counts=True)
    posteriors = np.concatenate([part.posteriors for part in parts])
    close(found.posteriors, posteriors)
    pairs = sum(w * part.transition_counts for w, part in zip(weights, parts, strict=True))
    assert_allclose(found.transition_counts, pairs, rtol=1e-9)
    expected = engine.statistics(density, X, posteriors * np.repeat(weights, lengths)[:, None])
    assert_allclose(found.statistics.second, expected.second, rtol=1e-9)
