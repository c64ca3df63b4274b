"""Subclasses that use hmmlearn's hooks get what they would get from hmmlearn."""

import copy
import pickle

import hmm_kinds as kinds
import hmmlearn.base
import numpy as np
import pytest
from hmm_kinds import data, each_em_kind, each_kind, make, starting_from, with_gaps
from numpy.testing import assert_allclose, assert_array_equal

from cmarkov import base, hmm

each_implementation = pytest.mark.parametrize("implementation", ["log", "scaling"])


def exponential_model(parent, **options):
    class Exponential(parent):
        def _compute_log_likelihood(self, X):
            return np.log(self.rates_) - X * self.rates_

        def _generate_sample_from_state(self, state, random_state):
            return [random_state.exponential(1 / self.rates_[state])]

        def _get_n_fit_scalars_per_param(self):
            return {"s": 1, "t": 2, "r": 2}

        def _initialize_sufficient_statistics(self):
            self.received = []
            return {**super()._initialize_sufficient_statistics(), "rows": 0, "sums": 0}

        def _accumulate_sufficient_statistics(self, stats, X, lattice, posteriors, *lattices):
            super()._accumulate_sufficient_statistics(stats, X, lattice, posteriors, *lattices)
            self.received += [X, lattice, posteriors, *lattices]
            stats["rows"] += posteriors.sum(axis=0)
            stats["sums"] += X[:, 0] @ posteriors

        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            self.rates_ = stats["rows"] / stats["sums"]

    model = Exponential(2, n_iter=4, params="str", init_params="", **options)
    model.startprob_, model.transmat_ = np.array([0.4, 0.6]), np.array([[0.9, 0.1], [0.2, 0.8]])
    model.rates_ = np.array([0.2, 3.0])
    return model


@each_implementation
def test_custom_emissions(implementation):
    model, peer = (
        exponential_model(module.BaseHMM, implementation=implementation)
        for module in (base, hmmlearn.base)
    )
    X, lengths = model.sample(90, 0)[0], [1, 39, 50]
    assert_array_equal(X, peer.sample(90, 0)[0])
    kinds.assert_same_parameters(model.fit(X, lengths), peer.fit(X, lengths), rtol=1e-9)
    for ours, theirs in zip(model.received, peer.received, strict=True):
        assert_allclose(ours, theirs, rtol=1e-8)
    assert model.bic(X, lengths) == pytest.approx(peer.bic(X, lengths))
    assert_array_equal(model.predict(X, lengths), peer.predict(X, lengths))


def test_custom_emissions_with_weights_and_restarts():
    model, expected = (exponential_model(base.BaseHMM, n_init=n_init) for n_init in (2, 1))
    X = model.sample(60, 0)[0]
    model.fit(X, [20, 40], sample_weight=[2, 1])
    kinds.assert_same_parameters(model, expected.fit(np.vstack([X[:20], X]), [20, 20, 40]), 1e-9)


@each_kind
@each_implementation
def test_the_hooked_path_equals_the_fused_one(kind, implementation):
    sizes = []

    class Watched(kinds.class_of(kind)):
        def _accumulate_sufficient_statistics(self, stats, X, *lattices):
            sizes.append(len(X))
            super()._accumulate_sufficient_statistics(stats, X, *lattices)

    start, X = kinds.fitted(kind, implementation=implementation)
    X = kinds.with_gaps(X, 0.1)
    model = starting_from(start, Watched(**start.get_params())).fit(X, [50, 70])
    assert sizes == [50, 70] * 2
    start.set_params(init_params="").fit(X, [50, 70])
    kinds.assert_same_parameters(model, start, rtol=1e-8)
    assert_allclose(model.monitor_.history, start.monitor_.history)


@pytest.mark.parametrize("kind", [k for k in kinds.KINDS if "variational_gaussian" not in k])
def test_an_m_step_hook_reads_and_edits_hmmlearns_statistics(kind):
    start, X = kinds.fitted(kind)
    seen, models = [], []
    for library in ("cmarkov", "hmmlearn"):

        class Doubling(kinds.class_of(kind, library)):
            def _init(self, X, lengths=None):
                pass

            def _do_mstep(self, stats):
                seen.append({key: np.copy(stats[key]) for key in stats if key != "moments"})
                for key in seen[-1]:
                    stats[key] = 2 * stats[key]
                super()._do_mstep(stats)

        options = {**make(kind, 2, library).get_params(), "n_iter": 1}
        models.append(starting_from(start, Doubling(**options)).fit(X))
    if "obs*obs.T" in seen[1]:
        del seen[1]["obs**2"]  # hmmlearn leaves it at zero
    for key, value in seen[1].items():
        assert_allclose(seen[0][key], value, rtol=1e-8, atol=1e-12, err_msg=key)
    skip = ["covars_"] if "mixture" in kind else []
    kinds.assert_same_parameters(*models, rtol=1e-8, skip=skip)


def test_an_overridden_density_is_used_everywhere():
    class Tempered(hmm.GaussianHMM):
        def _compute_log_likelihood(self, X):
            return super()._compute_log_likelihood(X) - 1

    plain, X = kinds.fitted("gaussian-diag")
    model = starting_from(plain, Tempered(2, n_iter=1))
    assert model.score(X) == pytest.approx(plain.score(X) - len(X))
    assert model.decode(X)[0] == pytest.approx(plain.decode(X)[0] - len(X))
    assert model.fit(X).monitor_.history[0] == pytest.approx(plain.score(X) - len(X))


@pytest.mark.parametrize("n_init", [1, 2])
def test_a_replaced_monitor_decides_when_to_stop(n_init):
    class ThreeRounds(base.ConvergenceMonitor):
        @property
        def converged(self):
            return self.iter == 3

    model = make("gaussian-diag", n_init=n_init)
    model.monitor_ = monitor = ThreeRounds(-np.inf, 100, False)
    model.fit(kinds.data("gaussian"))
    assert model.monitor_ is monitor
    assert len(monitor.history) == 3


@pytest.mark.parametrize("params", ["stmcwel", "sc", "tmel"])
@kinds.each_em_kind
def test_a_subclass_that_overrides_nothing_gets_the_same_bits(kind, params):
    X, lengths = kinds.with_gaps(kinds.data(kind)), [50, 0, 70]
    model = kinds.make(kind, n_iter=4, params=params)
    twin = type("Plain", (type(model),), {})(**model.get_params())
    kinds.assert_same_parameters(model.fit(X, lengths), twin.fit(X, lengths))
    assert model.monitor_.history == twin.monitor_.history


@pytest.mark.parametrize("implementation", ["log", "scaling"])
def test_short_sequences_get_the_lattices_of_the_engine(implementation, monkeypatch):
    model, X = kinds.fitted("gaussian-diag")
    model.endprob_ = [0.3, 0.9]
    logs, scaled = model._compute_log_likelihood(X), implementation == "scaling"
    quick, quick_counts = model._lattices(logs, scaled)
    monkeypatch.setattr("cmarkov.base.hooks._SHORT", 0)
    general, counts = model._lattices(logs, scaled)
    for ours, expected in zip((*quick, quick_counts), (*general, counts), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-12)


def fitted_state(model):
    return {name: value for name, value in vars(model).items() if isinstance(value, np.ndarray)}


@pytest.mark.parametrize("params", ["stmcwel", "tmw", "sc"])
@pytest.mark.parametrize("with_priors", [False, True])
@each_em_kind
def test_compiled_iterations_equal_checked_ones(kind, with_priors, params):
    X, lengths = with_gaps(data(kind, 200, 3)), [80, 0, 120]
    start = make(kind, 3, n_iter=0, random_state=0).fit(X, lengths)
    start.transmat_ = np.array([[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6]])
    start.set_params(n_iter=4, tol=-np.inf, init_params="", params=params)
    priors = {"startprob_prior": 2, "transmat_prior": 1 + 5 * np.eye(3), "emissionprob_prior": 1.5}
    priors |= {"covars_prior": 0.3} if "gaussian" in kind else {"weights_prior": 3}
    if with_priors:
        start.set_params(**{name: priors[name] for name in priors.keys() & start.get_params()})
    compiled, checked = pickle.loads(pickle.dumps(start)), copy.deepcopy(start)
    checked._estep_begin = lambda: None
    given = fitted_state(compiled)
    compiled.fit(X, lengths), checked.fit(X, lengths)
    assert_allclose(compiled.monitor_.history, checked.monitor_.history, rtol=1e-12)
    assert fitted_state(compiled).keys() == fitted_state(checked).keys()
    for name, value in fitted_state(checked).items():
        assert_allclose(getattr(compiled, name), value, rtol=1e-9, atol=1e-12, err_msg=name)
    for name, value in given.items():  # the arrays that the user assigned are never written to
        assert_array_equal(value, getattr(start, name))


@each_em_kind
def test_a_callback_put_on_the_monitor_may_keep_each_iterations_arrays(kind):
    X, model, kept = data(kind), make(kind, n_iter=3, tol=-np.inf), []
    report = model.monitor_.report
    model.monitor_.report = lambda value: (kept.append(model.transmat_), report(value))
    model.fit(X)
    expected = [make(kind, n_iter=n, tol=-np.inf).fit(X).transmat_ for n in (1, 2, 3)]
    assert_allclose(kept, expected, rtol=1e-9)


@each_em_kind
def test_parameters_score_alike_in_any_layout(kind):
    X = data(kind, 100, 3)
    model = make(kind, 3, n_iter=2, random_state=0).fit(X)
    expected = model.score(X)
    for name, value in fitted_state(model).items():
        setattr(model, name, np.repeat(value, 2, axis=-1)[..., ::2])
        assert model.score(X) == expected
        setattr(model, name, value)
