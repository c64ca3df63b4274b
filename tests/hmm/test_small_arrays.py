"""The compiled steps on parameter-sized arrays, against NumPy and SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from cmarkov._native import small


def test_expected_logs_at_any_concentration():
    rows = np.column_stack([np.logspace(-12, 12, 400), np.full(400, 0.7)])
    expected = special.digamma(rows) - special.digamma(rows.sum(axis=1, keepdims=True))
    assert_allclose(small.expected_log(rows), expected, rtol=1e-13, atol=1e-14)


@pytest.mark.parametrize("width", [1, 2, 7, 16, 33, 75])
def test_inverse_factors_whiten_columns_of_any_scale(isa, width):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(3, 200, width)) * 10.0 ** rng.integers(-60, 60, width)
    matrices = rows.transpose(0, 2, 1) @ rows
    matrices[1] = matrices[0]
    factors = small.inverse_factors(matrices)
    assert not np.triu(factors, 1).any()
    assert_allclose(
        factors @ matrices @ factors.transpose(0, 2, 1), [np.eye(width)] * 3, atol=1e-12
    )
    matrices[2, -1, -1] = 0
    assert small.inverse_factors(matrices) is None


def test_arrays_of_the_wrong_size_are_refused():
    with pytest.raises(ValueError, match="expected 4 values"):
        small.normalized_rows(np.ones(3), np.ones((2, 2)), False, 0)
    with pytest.raises(ValueError, match="expected 2 values"):
        small.kl_dirichlet([1, 2], [1])
    with pytest.raises(ValueError, match="square"):
        small.inverse_factors(np.ones((2, 3)))
