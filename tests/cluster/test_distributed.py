import os
import signal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from training_models import FAMILIES, assert_same, draw, estimator

from cmarkov import MarkovChain, base, hmm

distributed = pytest.importorskip("distributed")
import dask.bag  # noqa: E402

from cmarkov.distributed import fit_chain, fit_hmm  # noqa: E402


@pytest.fixture(scope="module")
def client():
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    )
    with cluster, distributed.Client(cluster) as client:
        yield client


def bag_of(X, lengths, n_partitions=3):
    return dask.bag.from_sequence(np.split(X, np.cumsum(lengths)[:-1]), npartitions=n_partitions)


def delayed_list(*partitions):
    return [dask.delayed(partition, traverse=False) for partition in partitions]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_fit_is_the_local_one(client, family):
    X, _, lengths = draw(family, 100)
    model = estimator(family, n_iter=3)
    arguments = model.get_params()
    assert fit_hmm(model, bag_of(X, lengths)) is model
    local = estimator(family, n_iter=3).fit(X, lengths)
    assert_same(model, local, 1e-8, 1e-10)
    assert_allclose(model.monitor_.history, local.monitor_.history)
    assert model.get_params() == arguments and vars(model).keys() == vars(local).keys()


@pytest.mark.parametrize("family", ["full", "variational-categorical", "variational-full"])
def test_large_data_with_gaps_weights_and_empty_partitions(client, family):
    X, _, lengths = draw(family, 3000)
    X, weights = X.astype(float), np.arange(3000) % 3
    X[::11, 0] = np.nan
    parts = zip(*(np.split(each, 10) for each in (X, lengths, weights)), strict=True)
    model = fit_hmm(estimator(family, n_iter=2), delayed_list([], *parts, (X[:0], [])))
    assert_same(model, estimator(family, n_iter=2).fit(X, lengths, sample_weight=weights), 1e-8)


@pytest.mark.parametrize("n_init", [1, 2])
@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_restarts_and_generators(client, make, n_init):
    X, _, lengths = draw("poisson")
    ours, theirs = (
        estimator("poisson", n_iter=1, n_init=n_init, random_state=make(1)) for _ in "ab"
    )
    assert_same(fit_hmm(ours, bag_of(X, lengths), client=client), theirs.fit(X, lengths))
    assert ours.random_state.random() == theirs.random_state.random()


def test_a_subclass_with_hooks(client):
    class Counting(hmm.PoissonHMM):
        def _initialize_sufficient_statistics(self):
            return {**super()._initialize_sufficient_statistics(), "rows": 0}

        def _accumulate_sufficient_statistics(self, stats, X, *lattices):
            super()._accumulate_sufficient_statistics(stats, X, *lattices)
            stats["rows"] += len(X)

        def _do_mstep(self, stats):
            super()._do_mstep(stats)
            self.rows_ = stats["rows"]

    X, _, lengths = draw("poisson")
    model = fit_hmm(Counting(3, n_iter=2, random_state=0), bag_of(X, lengths))
    assert_same(model, estimator("poisson", n_iter=2).fit(X, lengths))
    assert model.rows_ == len(X)


def test_what_the_sample_misses(client):
    X = np.random.default_rng(0).normal(size=(9000, 2))
    X[5:, 1] = np.nan
    model = fit_hmm(hmm.GaussianHMM(1, n_iter=1), bag_of(X, [3000] * 3))
    assert_allclose(model.means_[0], np.nanmean(X, axis=0))
    counts = np.ones((9000, 2), int)
    counts[1] = 5
    assert fit_hmm(hmm.MultinomialHMM(n_iter=1), bag_of(counts, [3000] * 3)).n_trials is None


def test_no_row_reaches_the_client(client):
    def make(seed):
        return np.random.default_rng(seed).normal(size=(200_000, 2)), [200] * 1000

    def sent(dask_worker):
        return sum(each["total"] for each in dask_worker.transfer_outgoing_log)

    partitions = [client.submit(make, seed) for seed in range(2)]
    before = sum(client.run(sent).values())
    assert fit_hmm(hmm.GaussianHMM(2, n_iter=3), partitions).monitor_.iter == 3
    assert sum(client.run(sent).values()) - before < 6_400_000 / 20


@pytest.mark.parametrize(
    ("partitions", "message"),
    [
        (([[0, 1]], [[0], [1, -1]]), "in partition 1, X has -1 in row 2"),
        ((([0, 1], [3]),), "in partition 0, lengths sum to 3"),
        (([0, 1],), "whole sequence"),
        (([], [[]]), "every partition is empty"),
        (([pd.DataFrame({"a": [0]})], [pd.DataFrame({"b": [0]})]), "partition 1 has the columns"),
    ],
)
def test_bad_data_name_their_partition(client, partitions, message):
    model = hmm.CategoricalHMM(2)
    with pytest.raises(ValueError, match=message):
        fit_hmm(model, delayed_list(*partitions))
    assert not hasattr(model, "startprob_")


def test_local_data_are_refused(client):
    with pytest.raises(ValueError, match="Dask bag"):
        fit_hmm(hmm.GaussianHMM(), [np.zeros(5)])


@pytest.mark.parametrize("arguments", [{}, {"order": 2, "smoothing": 0.5, "end": "$"}])
def test_the_chain_is_the_local_one(client, arguments):
    rng = np.random.default_rng(0)
    visits = ["".join(rng.choice(list("abcdefghijkl"[: 2 + n // 4]), n % 7)) for n in range(40)]
    bag = dask.bag.from_sequence(visits, npartitions=20).filter(lambda visit: len(visit) > 2)
    chain = fit_chain(bag, **arguments)
    local = MarkovChain.from_sequences([list(v) for v in visits if len(v) > 2], **arguments)
    assert chain.contexts == local.contexts
    assert_array_equal(chain.transmat, local.transmat)
    assert_array_equal(chain.startprob, local.startprob)


def test_a_chain_from_columns_and_empty_sequences(client):
    chain = fit_chain(delayed_list((np.array([5, 7, 5, 5]), [2, 2]), [[], []], [[7, 7]]), end=9)
    assert_array_equal(chain.counts, [[1, 1, 1], [0, 1, 2], [0, 0, 0]])


def test_a_worker_killed_mid_fit_changes_no_bit(client):
    X, _, lengths = draw("full", 60)
    workers = client.run(os.getpid)
    killed = []

    class Killing(base.ConvergenceMonitor):
        def report(self, log_prob):
            super().report(log_prob)
            if self.iter == 2:
                held = client.has_what()
                killed.append(workers[max(held, key=lambda address: len(held[address]))])
                os.kill(killed[0], getattr(signal, "SIGKILL", signal.SIGTERM))

    calm, model = (estimator("full", n_iter=5, tol=-np.inf) for _ in "ab")
    fit_hmm(calm, bag_of(X, lengths, 6))
    model.monitor_ = Killing(-np.inf, 5, False)
    fit_hmm(model, bag_of(X, lengths, 6))
    assert killed[0] not in client.run(os.getpid).values()
    assert_same(model, calm, 0, 0)
    assert_same(model, estimator("full", n_iter=5, tol=-np.inf).fit(X, lengths))
