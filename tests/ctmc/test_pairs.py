"""The panel likelihood, whether its entries come from the series or from squaring."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, stats

from cmarkov import CTMC
from cmarkov.ctmc import pairs, runs
from cmarkov.ctmc.censoring import CensoredLikelihood
from cmarkov.ctmc.history import History
from cmarkov.ctmc.transitions import Transitions


def likelihood(mask, before, after, waits, pattern=None, exact=(), n_jobs=1):
    n, before = len(mask), np.asarray(before)
    history = History(None, None, before, before, before, np.asarray(after), np.asarray(waits))
    transitions = Transitions.from_keys(n, np.flatnonzero(mask))
    pattern = np.zeros_like(before) if pattern is None else pattern
    return pairs.PairLikelihood(history, pattern, transitions, np.isin(range(n), exact), n_jobs)


def by_scipy(mask, rates, before, after, waits, pattern, exact):
    total, gradient = 0.0, np.zeros(rates.shape)
    for i, j, wait, own in zip(before, after, waits, pattern, strict=True):
        Q = np.zeros(mask.shape)
        Q[mask] = rates[own]
        Q -= np.diag(Q.sum(axis=1))
        start, end = np.eye(len(Q))[i], Q[:, j] if j == exact else np.eye(len(Q))[j]
        P, by_Q = linalg.expm_frechet(Q.T * wait, np.outer(start, end) * wait)
        if j == exact:
            by_Q[:, j] += P[:, i] * (1 - np.eye(len(Q))[j])
        entry = P[:, i] @ end
        total += np.log(entry)
        gradient[own] += (by_Q - by_Q.diagonal()[:, None])[mask] / entry
    return total, gradient


@pytest.mark.parametrize(("longest", "chunk"), [(4, 1e3), (4, 1e9), (30, 1e3), (1e4, 1e3)])
@pytest.mark.parametrize(("n", "groups"), [(2, 1), (4, 11), (13, 3)])
def test_the_likelihood_and_its_gradient_match_scipy(n, groups, longest, chunk, isa, monkeypatch):
    monkeypatch.setattr(pairs, "_longest_series", lambda *_: longest)
    monkeypatch.setattr(pairs, "_CHUNK_NANOSECONDS", chunk)
    random = np.random.default_rng(n)
    mask = (random.random((n, n)) < 0.4) | np.roll(np.eye(n, dtype=bool), 1, axis=1)
    mask[-2, 0], mask[-1] = True, False
    mask &= ~np.eye(n, dtype=bool)
    rates = random.uniform(0.2, 3, (groups, mask.sum()))
    rates[:, np.nonzero(mask)[1] == n - 1] /= 50
    before, after = random.integers(n - 1, size=60), random.integers(n, size=60)
    waits, pattern = random.choice(np.geomspace(0.5, 60, 15), 60), random.integers(groups, size=60)
    expected = by_scipy(mask, rates, before, after, waits, pattern, n - 1)
    serial, threaded = (
        likelihood(mask, before, after, waits, pattern, [n - 1], n_jobs)(rates) for n_jobs in (1, 3)
    )
    assert serial[0] == threaded[0] == pytest.approx(expected[0], rel=1e-11)
    assert (serial[1] == threaded[1]).all()
    assert_allclose(serial[1], expected[1], rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize(("jumps", "wait"), [(20, 0.01), (150, 2.0), (0, 600.0), (3, 500.0)])
@pytest.mark.parametrize("longest", [1.5, 1e4])
def test_both_tails_keep_their_relative_accuracy(jumps, wait, longest, monkeypatch):
    monkeypatch.setattr(pairs, "_longest_series", lambda *_: longest)
    value, gradient = likelihood(np.eye(200, k=1), [0], [jumps], [wait])(np.ones((1, 199)))
    assert value == pytest.approx(stats.poisson.logpmf(jumps, wait), abs=1e-11)
    assert gradient.sum() == pytest.approx(jumps - wait, rel=1e-11)


@pytest.mark.parametrize("fast", [1e6, 1e12])
def test_rates_far_apart_are_found_with_their_errors(fast):
    n, size, random = 5, 4000, np.random.default_rng(0)
    rates = np.eye(n, k=1) + np.eye(n, k=-1)
    rates[0, 1], rates[1, 0] = fast, 2 * fast
    waits = random.uniform(0.1, 2, size) / random.choice([1, 3 * fast], size)
    before = random.integers(n, size=size)
    reached = CTMC.from_rates(rates).transition_matrix(waits)[np.arange(size), before]
    after = (reached.cumsum(axis=1) < random.random((size, 1))).sum(axis=1)
    table = {"id": np.arange(size).repeat(2), "t": np.c_[0 * waits, waits].ravel()}
    table["state"] = np.c_[before, after].ravel()
    fit = CTMC.from_panel(table, id="id", time="t", state="state", allowed=rates)
    entries = fit.transition_matrix(waits)[np.arange(size), before, after]
    assert fit.estimates.converged
    assert fit.log_likelihood == pytest.approx(np.log(entries).sum(), rel=1e-12)
    value, error = (part[rates > 0] for part in fit.estimates.rates()[:2])
    assert (abs(value - rates[rates > 0]) < 3 * error).all() and (error < 0.25 * value).all()


def test_rates_of_zero_have_a_derivative():
    value, gradient = likelihood(1 - np.eye(2), [0], [0], [3.0])(np.zeros((1, 2)))
    assert value == pytest.approx(0, abs=1e-15)
    assert_allclose(gradient, [[-3, 0]])


def test_many_states_and_waits_are_fitted_without_a_matrix_for_each_wait(monkeypatch):
    n, size, random = 40, 6000, np.random.default_rng(0)
    rates = (np.eye(n, k=1) + np.eye(n, k=-1)) * random.uniform(0.3, 1, (n, n))
    chain, waits = CTMC.from_rates(rates), random.uniform(0.1, 3, (n, size // n))
    reached = np.array([chain.transient(state, waits[state]) for state in range(n)])
    after = (reached.cumsum(axis=2) < random.random((*waits.shape, 1))).sum(axis=2)
    table = {
        "id": np.arange(size).repeat(2),
        "time": np.c_[np.zeros(size), waits.ravel()].ravel(),
        "state": np.c_[np.arange(n).repeat(size // n), after.ravel()].ravel(),
    }
    monkeypatch.delattr(pairs.PairLikelihood, "_stiff_chunks")
    fit = CTMC.from_panel(table, id="id", time="time", state="state", allowed=rates > 0)
    found = fit.estimates.rates()
    assert fit.estimates.converged
    assert ((found.lower < rates) & (rates < found.upper))[rates > 0].mean() > 0.88


@pytest.mark.parametrize(
    ("n", "scale", "carried"), [(3, 1, True), (14, 9, True), (25, 0.01, True), (5, 1e4, False)]
)
def test_censored_runs_by_vectors_equal_those_by_matrices(n, scale, carried, monkeypatch):
    monkeypatch.setattr(runs, "_CHUNK_NANOSECONDS", 1)
    random = np.random.default_rng(n)
    mask = np.eye(n, k=1) + np.eye(n, k=-1)
    mask[-1] = 0
    transitions = Transitions.from_keys(n, np.flatnonzero(mask))
    is_exact = np.arange(n) == n - 1
    meanings = np.vstack([np.eye(n, dtype=bool), ~is_exact, np.arange(n) < 2])
    sequences = [
        [random.choice([0, 1, n]), *random.integers(n, n + 2, length), random.integers(n + 2)]
        for length in random.integers(0, 5, 30)
    ]
    codes = np.concatenate(sequences)
    starts = np.delete(np.arange(len(codes)), np.cumsum([len(own) for own in sequences]) - 1)
    waits, pattern = 10 ** random.uniform(-3, 1, len(starts)), random.integers(4, size=len(starts))
    history = History(None, None, starts, starts + 1, codes[starts], codes[starts + 1], waits)
    rates = scale * random.uniform(0.1, 2, (5, transitions.size))
    rates[:, -1] /= scale

    def build(cost):
        monkeypatch.setattr(runs, "_MATRIX_NANOSECONDS", cost)
        return CensoredLikelihood(history, pattern, transitions, is_exact, meanings, 2)

    vectors, matrices = build(1e9), build(0)
    assert (vectors._runs.evaluate(rates) is not None) == carried
    assert matrices._runs.evaluate(rates) is None
    assert vectors(rates)[0] == pytest.approx(matrices(rates)[0], rel=1e-12)
    assert_allclose(vectors(rates)[1], matrices(rates)[1], rtol=1e-9, atol=1e-11)
