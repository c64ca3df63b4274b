"""One short sequence goes straight to the kernels, and gets what the engine would give it."""

import hmm_kinds as kinds
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from cmarkov import hmm


@kinds.each_kind
@pytest.mark.parametrize("n_rows", [1, 2, 30, 100])
def test_same_bits_as_with_lengths(kind, n_rows):
    model, X = kinds.fitted(kind)
    X, lengths = kinds.with_gaps(X)[:n_rows], [n_rows]
    assert model.score(X) == model.score(X, lengths)
    assert_array_equal(model.filter_proba(X), model.filter_proba(X, lengths), strict=True)
    for method in (model.decode, model.score_samples):
        short, usual = method(X), method(X, lengths)
        assert type(short[0]) is float
        assert short[0] == usual[0]
        assert_array_equal(short[1], usual[1], strict=True)


def test_a_strided_column_of_symbols():
    model, X = kinds.fitted("categorical")
    column = X[::-3, 0].astype(np.int16)[::2]
    assert_array_equal(model.predict(column), model.predict(column.tolist()))


def test_an_overridden_score_is_used():
    class Doubled(hmm.CategoricalHMM):
        def score_sequences(self, X, lengths=None):
            return 2 * super().score_sequences(X, lengths)

    model, X = kinds.fitted("categorical")
    twin = Doubled(model.n_components)
    twin.startprob_, twin.transmat_ = model.startprob_, model.transmat_
    twin.emissionprob_ = model.emissionprob_
    assert twin.score(X) == 2 * model.score(X)
    model._compute_log_likelihood = lambda X: np.zeros((len(X), model.n_components))
    assert model.score(X) == pytest.approx(0, abs=1e-12)


def test_faults_are_still_named():
    model, X = kinds.fitted("categorical")
    with pytest.raises(ValueError, match=r"X\[1, 0\] is 99"):
        model.predict(np.array([0, 99]))
    model.transmat_[1, 0] += 0.5
    with pytest.raises(ValueError, match=r"transmat_\[1\] must sum to 1"):
        model.score(X)
