"""Whatever takes a sparse matrix checks its indices before SciPy uses them."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

import cmarkov
from cmarkov import CTMC, MarkovChain, inference
from cmarkov.hmm import PoissonHMM
from cmarkov.inference import densities, engine

MOVES = (1 - np.eye(3)) / 2
FORMATS = [sparse.csr_array, sparse.csc_array, sparse.csc_matrix, sparse.bsr_array]
PATHS = {"time": [0.0, 1, 2, 3], "state": [0, 1, 2, 0]}


def poisson(transmat, **options):
    model = PoissonHMM(3, init_params="", params="t", n_iter=1, **options)
    model.startprob_, model.transmat_, model.lambdas_ = np.ones(3) / 3, transmat, np.ones((3, 1))
    return model


def filtered(transmat):
    model = engine.Model([1, 0, 0], transmat, densities.given())
    return engine.filter(model, np.zeros((3, 3))).probabilities


def saved(model):
    with tempfile.TemporaryDirectory() as folder:
        cmarkov.save(model, Path(folder, "model"))
        return cmarkov.load(Path(folder, "model"))


USES = {
    "chain": lambda matrix: MarkovChain(matrix).transmat.toarray(),
    "rates": lambda matrix: CTMC.from_rates(matrix).generator.toarray(),
    "allowed": lambda matrix: (
        CTMC.from_paths(PATHS, time="time", state="state", allowed=matrix).generator
    ),
    "hmm": lambda matrix: poisson(matrix).predict_proba([[1], [2]]),
    "prior": lambda matrix: (
        poisson(sparse.csr_array(MOVES), transmat_prior=matrix).fit([[1]] * 30).transmat_.toarray()
    ),
    "engine": filtered,
    "data": lambda matrix: inference.score([1, 0, 0], MOVES, matrix),
    "dense prior": lambda matrix: poisson(MOVES, transmat_prior=matrix).fit([[1]] * 30).transmat_,
    "labels": lambda matrix: poisson(matrix).fit_labeled([1] * 4, [0, 1, 2, 0]).transmat_.toarray(),
    "sorting": lambda matrix: poisson(MOVES, transmat_prior=matrix).sort_states([2, 1, 0]),
    "saving": lambda matrix: saved(poisson(MOVES, transmat_prior=matrix)).transmat_prior.toarray(),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("part", "place", "value"),
    [
        ("indices", 1, 3),
        ("indices", 1, 10**9),
        ("indices", 0, -1),
        ("indptr", 0, 1),
        ("indptr", 1, 9),
        ("indptr", 2, 0),
        ("indptr", 3, 0),
    ],
)
def test_a_malformed_matrix_is_refused(use, form, part, place, value):
    matrix = form(sparse.csr_array(MOVES))
    getattr(matrix, part)[place] = value
    with pytest.raises(ValueError, match=r"malformed sparse matrix|index pointer"):
        USES[use](matrix)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csc_matrix])
def test_repeated_entries_add_up_and_stay_as_they_were_given(use, form):
    parts = np.full(12, 0.25), np.array([2, 1, 2, 1, 2, 0, 0, 2, 1, 1, 0, 0]), np.arange(4) * 4
    matrix = form(tuple(part.copy() for part in parts))
    assert_array_equal(USES[use](matrix), USES[use](sparse.csr_array(MOVES)))
    for kept, part in zip((matrix.data, matrix.indices, matrix.indptr), parts, strict=True):
        assert_array_equal(kept, part)
        assert kept.flags.writeable
