"""Small inputs for which other libraries return wrong numbers, in every class they apply to."""

import hmm_kinds as kinds
import numpy as np
import pytest
import reference
from hmm_kinds import each_class, each_kind, each_normal_kind, make, starting_from
from hmmlearn import hmm as their_hmm
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov import hmm

FITTED_BY_EM = [kind for kind in kinds.NORMAL_KINDS if "variational" not in kind]
each_em_normal_kind = pytest.mark.parametrize("kind", FITTED_BY_EM)


def single(kind, n_states=1, **options):
    """A model with one Gaussian in each state."""
    return make(kind, n_states, **({"n_mix": 1} if "mixture" in kind else {}), **options)


def unit_normals(kind, start, transmat, means, **options):
    model = single(kind, len(start), **options)
    model.startprob_, model.transmat_ = np.array(start, float), np.array(transmat, float)
    n = len(start)
    if "mixture" in kind:
        model.weights_, model.means_ = np.ones((n, 1)), np.reshape(means, (n, 1, 1))
        axes = {"spherical": 1, "diag": 2, "tied": 2, "full": 3}[model.covariance_type]
        model.covars_ = np.ones((n, *[1] * axes))
    else:
        model.means_, model.covars_ = np.reshape(means, (n, 1)), np.ones((n, 1, 1))
    return model


def variances(model):
    return np.diagonal(kinds.matrices(model), 0, -2, -1)


def accuracy(path, states):
    agreement = np.mean(path == states)
    return max(agreement, 1 - agreement)


@each_normal_kind
@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_no_state_is_lost_to_underflow(kind, implementation):
    options = {"implementation": implementation}
    model = unit_normals(kind, [0.5, 0.5], np.eye(2), [0, 10], **options)
    X = np.repeat([0, 10], [16, 30])
    assert model.score(X) == pytest.approx(-842.9643197079749, rel=1e-12)
    assert_allclose(model.predict_proba(X)[:, 1], 1)
    model = unit_normals(kind, [1, 0], [[0.9, 0.1], [0, 1]], [0, 10], **options)
    assert model.score(np.repeat([0, 10, 0], [1, 16, 30])) == pytest.approx(-848.0366947808806)
    model = unit_normals(kind, [0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [0, 3], **options)
    assert model.score([0, 100, 3]) == pytest.approx(-4710.261381938436, rel=1e-12)


def test_an_outlier_does_not_stop_a_scaled_fit():
    X = np.random.default_rng(0).normal(np.tile([0, 5], 2).repeat(100))[:, None]
    X[40] = 10_000
    options = {"n_iter": 3, "init_params": "", "implementation": "scaling", "min_covar": 0}
    model = unit_normals("gaussian-diag", [0, 1], [[0.4, 0.6], [0.6, 0.4]], [0, 5], **options)
    model.n_features = 1
    peer = starting_from(model, their_hmm.GaussianHMM(2, n_iter=3))
    kinds.assert_same_parameters(model.fit(X), peer.fit(X), rtol=1e-6)


@each_normal_kind
def test_fits_do_not_depend_on_units_or_offset(kind):
    rng = np.random.default_rng(1)
    states = np.tile([0, 1], 4).repeat(100)
    X = rng.normal(size=(800, 2)) * np.array([1, 4])[states, None]
    if "tied" in kind or "mixture" in kind:
        X += 8 * states[:, None]
    plain = make(kind, n_iter=40).fit(X)
    assert accuracy(plain.predict(X), states) > 0.98
    scales = [1e-3, 1e-30, 1e12] + ([] if "spherical" in kind else [np.array([1e-6, 1e6])])
    for scale, offset in [*((scale, 0) for scale in scales), (1, 1e9)]:
        model = make(kind, n_iter=40).fit(X * scale + offset)
        assert accuracy(model.predict(X * scale + offset), states) > 0.98
        assert_allclose(variances(model) / np.square(scale), variances(plain), rtol=0.02)


@each_normal_kind
@pytest.mark.parametrize(("offset", "dtype"), [(1e9, np.float64), (30000, np.float32)])
def test_an_offset_costs_no_variance(kind, offset, dtype):
    X = (np.random.default_rng(0).normal(size=2000) + offset).astype(dtype)
    expected = X.astype(np.longdouble).var()
    assert_allclose(variances(single(kind).fit(X)), float(expected), rtol=1e-3)


@each_normal_kind
def test_states_far_apart_keep_their_own_variance(kind):
    X = np.random.default_rng(0).normal(np.repeat([0, 1e9], 500))
    assert_allclose(variances(single(kind, 2).fit(X)), 1, rtol=0.15)


@each_normal_kind
def test_small_integers_do_not_wrap(kind):
    model = single(kind).fit(np.array([197, 199, 201, 203], np.uint8))
    # The variational prior is worth one more row.
    assert_allclose(variances(model), 4 if "variational" in kind else 5, atol=0.005)


@each_normal_kind
def test_variances_about_a_fixed_mean(kind):
    model = single(kind, params="c", n_iter=0).fit([-1.0, 1, -1, 1])
    model.means_ = np.zeros_like(model.means_)
    model.set_params(init_params="", n_iter=10).fit([-1.0, 1, -1, 1])
    assert_allclose(variances(model), 0.8 if "variational" in kind else 1, atol=0.005)


@pytest.mark.parametrize("kind", [k for k in kinds.NORMAL_KINDS if k.endswith(("full", "tied"))])
def test_small_data_gain_no_correlation(kind):
    X = 1e-3 * np.random.default_rng(0).normal(size=(3000, 2))
    matrix = kinds.matrices(single(kind).fit(X)).reshape(2, 2)
    assert_allclose(matrix, np.cov(X.T), atol=2e-9)


@pytest.mark.parametrize("kind", ["gaussian-spherical", "variational_gaussian-spherical"])
def test_spherical_covariances_have_one_matrix_per_state(kind):
    X = np.random.default_rng(0).normal(np.repeat([0, 50], 200), np.repeat([1, 5], 200), (3, 400))
    model = make(kind).fit(X.T)
    assert model.covars_.shape == (2, 3, 3)
    model.transmat_ = np.full((2, 2), 0.5)
    rows, states = model.sample(4000)
    for state in (0, 1):
        assert_allclose(rows[states == state].var(axis=0), variances(model)[state], rtol=0.15)


@each_em_normal_kind
def test_one_step_takes_variances_about_the_new_mean(kind):
    model = unit_normals(kind, [1], [[1]], [0], n_iter=1, init_params="").fit([9, 11, 9, 11])
    assert_allclose(model.means_, 10)
    assert_allclose(variances(model), 1, atol=0.005)


@pytest.mark.parametrize("covariance", kinds.COVARIANCES)
def test_information_criteria_count_a_mixtures_parameters(covariance):
    X = kinds.data("mixture", width=1)
    model = hmm.GMMHMM(3, n_mix=4, covariance_type=covariance, n_iter=1).fit(X)
    expected = 32 if covariance == "tied" else 41
    assert model.aic(X) + 2 * model.score(X) == pytest.approx(2 * expected)
    assert model.bic(X) + 2 * model.score(X) == pytest.approx(expected * np.log(len(X)))


def test_map_decoding_by_hand():
    model = hmm.CategoricalHMM(2)
    model.startprob_, model.transmat_ = [0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]]
    model.emissionprob_ = [[0.9, 0.1], [0.3, 0.7]]
    assert model.decode([0, 1, 1, 0], algorithm="map")[0] == pytest.approx(-4.183768738581573)


@each_class
def test_map_decoding_gives_the_paths_joint_probability(kind):
    model, X = kinds.fitted(kind)
    log_prob, path = model.decode(X[:20], algorithm="map")
    densities = kinds.log_densities(model, X[:20])
    expected = reference.path_log_prob(model.startprob_, model.transmat_, densities, path)
    assert log_prob == pytest.approx(expected)


def test_a_gamma_prior_counts_each_states_own_rows():
    model = hmm.PoissonHMM(2, lambdas_prior=100, lambdas_weight=10, n_iter=1, init_params="")
    model.startprob_, model.transmat_, model.lambdas_ = [1, 0], [[0, 1], [0, 1]], [[2], [5]]
    assert_allclose(model.fit([2, 5, 6, 7]).lambdas_, [[102 / 11], [118 / 13]])


@each_em_normal_kind
def test_min_covar_is_a_floor(kind):
    assert_allclose(variances(single(kind, min_covar=0.5).fit(np.full((100, 2), 3.0))), 0.5, 1e-3)
    model = make(kind, min_covar=2.5).fit(kinds.data(kind))
    assert np.linalg.eigvalsh(kinds.matrices(model)).min() == pytest.approx(2.5)


@each_class
def test_set_params_reaches_the_monitor(kind):
    model = make(kind, n_iter=10).set_params(n_iter=40, tol=-np.inf).fit(kinds.data(kind))
    assert model.monitor_.iter == len(model.monitor_.history) == 40
    assert model.monitor_.converged
    assert not model.converged_
    assert model.set_params(n_iter=500, tol=0.1).fit(kinds.data(kind)).converged_


@kinds.each_em_kind
def test_a_strong_prior_does_not_end_the_fit_early(kind):
    X = np.sort(kinds.data(kind), axis=0) if kind == "categorical" else kinds.data(kind)
    start = make(kind, n_iter=30).fit(X)
    model = starting_from(start, make(kind, transmat_prior=50, tol=1e-6, n_iter=2000)).fit(X)
    assert model.score(X) < start.score(X) - 0.1
    assert model.converged_
    further = starting_from(model, make(kind, transmat_prior=50, n_iter=1)).fit(X)
    assert_allclose(further.transmat_, model.transmat_, atol=1e-3)


@pytest.mark.parametrize("kind", ["gaussian-diag", "mixture-diag", "variational_gaussian-full"])
def test_the_default_start_is_reliable(kind):
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(1000) < 0.05) % 2
    X = rng.normal(3 * states)
    for seed in range(30):
        model = make(kind, random_state=seed, n_iter=20).fit(X)
        assert accuracy(model.predict(X), states) > 0.97


@pytest.mark.parametrize("kind", kinds.DISCRETE_KINDS)
def test_the_default_start_is_reliable_for_counts(kind):
    rng = np.random.default_rng(0)
    states = np.cumsum(rng.random(1000) < 0.02) % 2
    tables = np.array([[0.6, 0.3, 0.05, 0.05], [0.05, 0.05, 0.3, 0.6]])[states]
    X = {
        "poisson": rng.poisson(10 * tables),
        "multinomial": rng.multinomial(12, tables),
        "categorical": rng.multinomial(1, tables).argmax(axis=1),
    }[kind.removeprefix("variational_")]
    for seed in range(30):
        assert accuracy(make(kind, random_state=seed, tol=0.01).fit(X).predict(X), states) > 0.95, (
            seed
        )


def test_stationary_distribution_of_a_nearly_split_chain():
    model = hmm.CategoricalHMM(2)
    model.transmat_ = np.array([[1 - 1e-17, 1e-17], [2e-17, 1 - 2e-17]])
    assert_allclose(model.get_stationary_distribution(), [2 / 3, 1 / 3], rtol=1e-14)


@each_kind
def test_fits_do_not_depend_on_dtype_or_layout(kind, tmp_path):
    X = np.round(np.abs(kinds.data(kind)) * (1 if kind in kinds.DISCRETE_KINDS else 9))
    expected = make(kind, n_iter=2).fit(X)
    np.save(tmp_path / "X.npy", X.astype(np.int16))
    frozen = X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    for form in [
        *(X.astype(dtype) for dtype in ("u1", "i1", "u8", "f2", "f4", ">i4", "g", object)),
        *(np.asfortranarray(X), X.repeat(2, axis=0)[::2], X[::-1].copy()[::-1], X.tolist()),
        *(frozen, unaligned, np.load(tmp_path / "X.npy", mmap_mode="r")),
    ]:
        model = make(kind, n_iter=2).fit(form)
        kinds.assert_same_parameters(model, expected, rtol=1e-10)
        assert_array_equal(model.predict(form), expected.predict(X))


def test_earthquakes(data_dir):
    X = np.loadtxt(data_dir / "hmm" / "earthquakes.csv", delimiter=",", skiprows=1, usecols=1)
    two, three = (make("poisson", n, tol=1e-9, n_iter=1000).fit(X) for n in (2, 3))
    assert two.score(X) == pytest.approx(-341.8787, abs=1e-4)
    assert three.score(X) == pytest.approx(-328.5275, abs=1e-4)
    assert_allclose(np.sort(three.lambdas_.ravel()), [13.134, 19.713, 29.710], atol=1e-3)


@each_normal_kind
def test_geyser_collapses_no_variance(data_dir, kind):
    X = np.loadtxt(data_dir / "hmm" / "geyser.csv", delimiter=",", skiprows=1)
    for rows, n_states in [(X, 2), (X, 3), (X[:, 1:], 2), (X[:, 1:], 3)]:
        model = make(kind, n_states).fit(rows)
        kinds.assert_usable(model, rows)
        assert variances(model).min() > 1e-4


@pytest.mark.parametrize("kind", ["gaussian-diag", "mixture-full", "variational_gaussian-full"])
def test_sp500_fits_alike_in_any_unit(data_dir, kind):
    X = np.loadtxt(data_dir / "hmm" / "sp500_daily_1990s.csv", skiprows=1)
    percent = make(kind).fit(X)
    for unit in (100, 10_000):
        model = make(kind).fit(X / unit)
        assert_allclose(variances(model) * unit**2, variances(percent), rtol=0.01)
        assert_allclose(model.transmat_, percent.transmat_, atol=0.01)
