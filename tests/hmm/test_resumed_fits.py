"""A fit that initialises nothing skips the start, and must end as if it had not."""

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


def twins(kind):
    """A model that may skip the start, one that may not, and data."""
    model, X = kinds.fitted(kind)
    resumed = copy.deepcopy(model).set_params(init_params="", n_iter=3, tol=-np.inf)
    return resumed, copy.deepcopy(resumed).set_params(init_params="x"), X


def state(model):
    return {**vars(model), "init_params": "", "monitor_": list(model.monitor_.history)}


@kinds.each_em_kind
@pytest.mark.parametrize(("n_rows", "lengths"), [(3, None), (60, [20, 0, 40]), (60, 60)])
def test_same_model_and_warnings_as_after_a_start(kind, n_rows, lengths, caplog):
    *models, X = twins(kind)
    messages = []
    for model in models:
        model.stepwise_, model.feature_names_in_ = {}, np.array(["stale"])
        if "gaussian" in kind:
            model._covars_ = 1e-12 * model._covars_  # below the floor
        caplog.clear()
        model.fit(X[:n_rows], lengths)
        messages.append(caplog.messages)
    assert_equal(*map(state, models))
    assert messages[0] == messages[1]


@kinds.each_em_kind
@pytest.mark.parametrize("fault", ["infinity", "columns", "lengths", "n_iter", "transmat_"])
def test_same_error_as_after_a_start_and_no_change(kind, fault):
    *models, X = twins(kind)
    X = np.c_[X, X] if fault == "columns" else X.astype(float)
    X[5, 0] = np.inf if fault == "infinity" else X[5, 0]
    errors = []
    for model in models:
        if fault in ("n_iter", "transmat_"):
            setattr(model, fault, -getattr(model, fault))
        before = copy.deepcopy(state(model))
        with pytest.raises(ValueError, match=r"must|but") as error:
            model.fit(X, [7] if fault == "lengths" else None)
        errors.append(str(error.value))
        assert_equal(state(model), before)
    assert errors[0] == errors[1]


@pytest.mark.parametrize("hook", HOOKS)
def test_no_hook_is_passed_by(hook):
    *models, X = twins("categorical")
    for model in models:
        calls, method = [], getattr(model, hook)
        setattr(model, hook, lambda *a, calls=calls, method=method: calls.append(a) or method(*a))
        model.fit(X)
        assert calls
