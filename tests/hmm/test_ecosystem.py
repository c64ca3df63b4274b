"""scikit-learn, pickle, joblib, saved files, and life with and without hmmlearn."""

import json
import pickle
import subprocess
import sys

import hmm_kinds as kinds
import joblib
import numpy as np
import pytest
from hmm_kinds import each_class, each_kind, make
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import check_is_fitted

import cmarkov
from cmarkov import hmm


@each_class
def test_clone_gives_an_unfitted_twin(kind):
    X = kinds.data(kind) * (1e-6 if kind in kinds.NORMAL_KINDS else 1)
    model = make(kind, n_iter=3).fit(X)
    twin = clone(model)
    check_is_fitted(model)
    with pytest.raises(NotFittedError):
        check_is_fitted(twin)
    assert repr(twin) == repr(model)
    kinds.assert_same_parameters(twin.fit(X), model)


@each_class
def test_pipelines_and_searches(kind):
    X, model = kinds.data(kind), make(kind, n_iter=3)
    expected = [clone(model).fit(X[a]).score(X[b]) for a, b in KFold(2).split(X)]
    assert_array_equal(cross_val_score(model, X, cv=2), expected)
    pipeline = make_pipeline(FunctionTransformer(np.abs), model)
    step = pipeline.steps[-1][0]
    pipeline.fit(X)
    assert_array_equal(pipeline.predict(X), clone(model).fit(np.abs(X)).predict(np.abs(X)))
    search = GridSearchCV(pipeline, {f"{step}__n_components": [1, 2]}, cv=2, error_score="raise")
    assert search.fit(X).score(X) == search.best_estimator_[-1].score(np.abs(X))


@each_kind
def test_round_trips_change_no_bit_and_training_goes_on_alike(kind, tmp_path):
    X = kinds.data(kind) * (1e-6 if kind in kinds.NORMAL_KINDS else 1)
    model = make(kind, n_iter=2).fit(X).set_params(init_params="")
    model.endprob_ = np.array([0.5, 1.0])
    if "variational" not in kind:
        model.transmat_ = sparse.csr_array(model.transmat_)
    cmarkov.save(model, tmp_path / "saved")
    joblib.dump(model, tmp_path / "dumped")
    copies = [
        cmarkov.load(tmp_path / "saved"),
        pickle.loads(pickle.dumps(model)),
        joblib.load(tmp_path / "dumped", mmap_mode="r"),
    ]
    for copy in copies:
        assert repr(copy) == repr(model)
        assert (copy.monitor_.history, copy.converged_) == (model.monitor_.history, False)
        assert copy.score(X) == model.score(X)
        kinds.assert_same_parameters(copy, model)
    model.fit(X)
    for copy in copies:
        kinds.assert_same_parameters(copy.fit(X), model)


WITHOUT_PEERS = """
import pickle, sys
sys.modules.update(hmmlearn=None, sklearn=None)  # importing them now fails
import cmarkov.hmm
assert not {"scipy", "tqdm", "narwhals"} & sys.modules.keys()

cmarkov.install_as_hmmlearn()
import hmmlearn.base
from hmmlearn import hmm
from hmmlearn.vhmm import VariationalGaussianHMM
assert hmm.GaussianHMM is cmarkov.hmm.GaussianHMM

results = []
for model, X in pickle.load(sys.stdin.buffer):
    assert type(model).__module__.startswith("cmarkov.")
    score, path = model.score(X), model.predict(X)
    assert len(model.sample(3)[0]) == 3
    refitted = model.set_params(init_params="").fit(X).score(X)
    assert type(model)(2, n_iter=2).fit(X).score(X) < 0
    results.append((score, path, refitted))
pickle.dump(results, sys.stdout.buffer)
"""


def test_hmmlearns_pickles_load_where_neither_it_nor_scikit_learn_is_installed():
    pairs = [kinds.fitted(kind, library="hmmlearn") for kind in kinds.KINDS]
    command = [sys.executable, "-c", WITHOUT_PEERS]
    results = pickle.loads(subprocess.check_output(command, input=pickle.dumps(pairs)))
    for (peer, X), (score, path, refitted) in zip(pairs, results, strict=True):
        assert_allclose(score, peer.score(X), rtol=1e-10)
        assert_array_equal(path, peer.predict(X))
        assert refitted > score


def test_the_defaults_in_hmmlearns_pickles_follow_the_scale_of_the_data():
    X = 1e-3 * kinds.data("gaussian-diag")
    old = hmm.GaussianHMM.__new__(hmm.GaussianHMM)
    old.__setstate__(vars(kinds.make("gaussian-diag", library="hmmlearn")))
    assert_allclose(old.fit(X).covars_, kinds.make("gaussian-diag", n_iter=10).fit(X).covars_)
    explicit = pickle.loads(pickle.dumps(hmm.GaussianHMM(min_covar=1e-3)))
    assert explicit.fit(X).covars_[0, 0, 0] == 1e-3


def test_lengths_as_one_number_or_a_column():
    X = kinds.data("poisson")
    for given, plain in [(120, None), (np.array([[50], [70]]), [50, 70])]:
        model = kinds.make("poisson").fit(X, given)
        assert model.score(X, given) == kinds.make("poisson").fit(X, plain).score(X, plain)


@pytest.mark.parametrize("kind", ["gaussian-diag", "mixture-diag"])
def test_arguments_written_as_text_still_mean_the_defaults(kind):
    model, X = kinds.make(kind, n_iter=3), 1e-4 * kinds.data(kind)
    arguments = model.get_params()
    assert {type(value) for value in arguments.values()} <= {type(None), bool, int, float, str}
    twin = type(model)(**json.loads(json.dumps(arguments)))
    assert repr(twin) == repr(model) and twin.min_covar == 1e-3
    kinds.assert_same_parameters(twin.fit(X), model.fit(X))
