"""The compiled steps on parameter-sized arrays, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from cmarkov import hmm
from cmarkov._native import small, variational


def test_expected_logs_at_any_concentration(isa):
    rows = np.column_stack([np.logspace(-12, 12, 400), np.full(400, 0.7)])
    expected = special.digamma(rows) - special.digamma(rows.sum(axis=1, keepdims=True))
    assert_allclose(variational.expected_log(rows), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("width", [1, 2, 3, 4, 7, 9, 16, 18, 33, 75])
def test_inverse_factors_whiten_columns_of_any_scale(isa, width):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(3, 200, width)) * 10.0 ** rng.integers(-60, 60, width)
    matrices = rows.transpose(0, 2, 1) @ rows
    matrices[1] = matrices[0]
    factors = small.inverse_cholesky(small.covariance_factors(matrices))
    assert not np.triu(factors, 1).any()
    assert_allclose(
        factors @ matrices @ factors.transpose(0, 2, 1), [np.eye(width)] * 3, atol=1e-12
    )
    matrices[2, -1, -1] = 0
    assert small.covariance_factors(matrices) is None


def test_arrays_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="expected 4 values"):
        small.normalized_rows(np.ones(3), np.ones((2, 2)), False)
    with pytest.raises(ValueError, match="expected 2 values"):
        variational.kl_dirichlet([1, 2], [1])
    with pytest.raises(ValueError, match="square"):
        small.covariance_factors(np.ones((2, 3)))


def test_inverse_roots_of_any_size(isa):
    values = np.r_[5e-324, np.logspace(-308, 308, 1001), 1, 4, np.finfo(float).max]
    assert_allclose(small.inverse_roots(values), 1 / np.sqrt(values), rtol=4e-16)


@pytest.mark.parametrize("width", [2, 9, 37])
def test_the_divergence_of_dirichlet_distributions(isa, width):
    q, p = 10.0 ** np.random.default_rng(width).uniform(-6, 3, (2, 3, width))
    p[1] = 0.5
    logs = special.digamma(q) - special.digamma(q.sum(axis=1, keepdims=True))
    sizes = special.gammaln(q.sum(axis=1)) - special.gammaln(p.sum(axis=1))
    expected = sizes.sum() + (special.gammaln(p) - special.gammaln(q) + (q - p) * logs).sum()
    assert_allclose(variational.kl_dirichlet(q, p), expected, rtol=1e-12)
    assert variational.kl_dirichlet(q, q) == 0


@pytest.mark.parametrize("place", [0, 7, 8, 18])
def test_a_wrong_count_is_found_in_any_lane(isa, place):
    values = np.r_[np.arange(17.0), np.nan, 2.0**60]
    assert small.largest_count(values) == 2.0**60
    for wrong in (-1, 0.5, 2.0**51 + 0.5, -np.inf):
        values[place] = wrong
        assert np.isnan(small.largest_count(values))


def test_exponentials_that_underflow_or_overflow(isa):
    logs = np.r_[np.linspace(-760, 0, 77), -np.inf]
    weights, _ = variational.relative_weights(np.stack([logs, np.zeros_like(logs)]))
    with np.errstate(under="ignore"):
        assert_allclose(weights[0], np.exp(logs), rtol=1e-15, atol=1e-323)


@pytest.mark.parametrize("width", [2, 7, 8, 21])
@pytest.mark.parametrize("fault", [1e-9, 0.1, np.nan, np.inf])
def test_a_fault_in_any_entry_above_the_diagonal_is_noticed(isa, width, fault):
    model = hmm.GaussianHMM(2, "full")
    model.startprob_, model.transmat_ = np.full(2, 0.5), np.full((2, 2), 0.5)
    model.means_, X = np.zeros((2, width)), np.ones((3, width))
    covars = np.array([np.eye(width) + 0.2, np.eye(width)])
    model.covars_ = covars
    expected = model.score(X)
    for row, column in zip(*np.triu_indices(width, 1), strict=True):
        model._covars_ = covars.copy()
        model._covars_[1, row, column] = fault
        if fault < 1e-5:  # taken for rounding, so the lower triangle counts
            assert model.score(X) == expected
            continue
        with pytest.raises(ValueError, match=r"covars_\[1.* must be (symmetric|finite)"):
            model.score(X)
