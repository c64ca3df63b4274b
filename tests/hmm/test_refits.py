"""Fits that go on from the parameters there are."""

import copy

import hmm_kinds as kinds
import numpy as np
import pytest
from numpy.testing import assert_equal

HOOKS = [
    "_init",
    "_check",
    "_estep_begin",
    "_do_estep",
    "_compute_log_likelihood",
    "_initialize_sufficient_statistics",
    "_accumulate_sufficient_statistics",
    "_fit_log",
    "_compute_posteriors_log",
    "_compute_lower_bound",
    "_do_mstep",
]


def fitted(kind):
    model, X = kinds.fitted(kind)
    return copy.deepcopy(model).set_params(init_params="", n_iter=3, tol=-np.inf), X


def state(model):
    return {**vars(model), "monitor_": list(model.monitor_.history)}


@kinds.each_em_kind
@pytest.mark.parametrize("fault", ["infinity", "columns", "lengths", "n_iter", "transmat_"])
def test_an_error_changes_nothing(kind, fault):
    model, X = fitted(kind)
    X = np.c_[X, X] if fault == "columns" else X.astype(float)
    X[5, 0] = np.inf if fault == "infinity" else X[5, 0]
    if fault in ("n_iter", "transmat_"):
        setattr(model, fault, -getattr(model, fault))
    before = copy.deepcopy(state(model))
    with pytest.raises(ValueError, match=r"must|but"):
        model.fit(X, [7] if fault == "lengths" else None)
    assert_equal(state(model), before)


@pytest.mark.parametrize("hook", HOOKS)
def test_no_hook_is_passed_by(hook):
    model, X = fitted("categorical")
    calls, method = [], getattr(model, hook)
    setattr(model, hook, lambda *arguments: calls.append(arguments) or method(*arguments))
    model.fit(X)
    assert calls
