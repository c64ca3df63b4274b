"""EM on a local Dask cluster of processes: time and bytes for each iteration."""

import harness  # isort: skip

import os
import time

import numpy as np
from distributed import Client, LocalCluster
from distributed.comm.tcp import TCP

from cmarkov import base, hmm
from cmarkov.distributed import fit_hmm

N_PARTITIONS, N_STATES, N_FEATURES, N_ITERATIONS = 4, 16, 8, 6


def partition(seed, n_rows):
    rng = np.random.default_rng(seed)
    states = rng.integers(N_STATES, size=n_rows // 10).repeat(10)
    return rng.normal(size=(n_rows, N_FEATURES)) + states[:, None], np.full(n_rows // 500, 500)


def count_bytes():
    """Make this process add up all that it writes to Dask's connections."""
    write = TCP.write

    async def counting(comm, *arguments, **options):
        size = await write(comm, *arguments, **options)
        TCP.written += size or 0
        return size

    TCP.write, TCP.written = counting, 0


def bytes_written():
    return TCP.written


class Stopwatch(base.ConvergenceMonitor):
    def __init__(self, traffic):
        super().__init__(-np.inf, N_ITERATIONS, False)
        self.traffic, self.times, self.totals = traffic, [], []

    def report(self, log_prob):
        super().report(log_prob)
        self.times.append(time.perf_counter())
        if self.iter in (1, N_ITERATIONS):
            self.totals.append(self.traffic())


def measured(fit, traffic=int):
    """The model, and the median seconds and mean bytes of an iteration."""
    model = hmm.GaussianHMM(N_STATES, "full", n_iter=N_ITERATIONS, random_state=0, n_jobs=1)
    watch = model.monitor_ = Stopwatch(traffic)
    fit(model)
    moved = (watch.totals[1] - watch.totals[0]) / (N_ITERATIONS - 1)
    return model, np.median(np.diff(watch.times)), moved


def compare(clients, n_rows):
    parts = [partition(seed, n_rows // N_PARTITIONS) for seed in range(N_PARTITIONS)]
    X, lengths = map(np.concatenate, zip(*parts, strict=True))
    local, alone, _ = measured(lambda model: model.fit(X, lengths))
    print(f"| {n_rows:,} | {X.nbytes / 1e6:,.0f} MB | none | {alone * 1e3:,.0f} ms | 1× | |")
    for n_workers, client in clients.items():
        futures = client.map(partition, range(N_PARTITIONS), n_rows=n_rows // N_PARTITIONS)
        model, seconds, moved = measured(
            lambda model, client=client, futures=futures: fit_hmm(model, futures, client=client),
            lambda client=client: bytes_written() + sum(client.run(bytes_written).values()),
        )
        np.testing.assert_allclose(model.means_, local.means_, atol=1e-8)
        figures = f"{seconds * 1e3:,.0f} ms | {alone / seconds:.2f}× | {moved / 1e3:,.0f} kB"
        print(f"| | | {n_workers} | {figures} |", flush=True)


if __name__ == "__main__":
    count_bytes()
    clients = {}
    for n_workers in (n for n in (1, 2, 4) if n <= os.cpu_count()):
        cluster = LocalCluster(
            n_workers=n_workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        )
        clients[n_workers] = Client(cluster, set_as_default=False)
        clients[n_workers].run(count_bytes)
    print(f"\n### An EM iteration on Dask: {N_STATES} states, {N_FEATURES} features, full\n")
    print("| Rows | Data | Workers | Time | Speed-up | Sent by all processes |")
    print("|---|---|---|---|---|---|")
    for n_rows in (200_000, 2_000_000):
        if harness.selected(f"{n_rows:,} rows"):
            compare(clients, n_rows)
    for client in reversed(clients.values()):
        client.close()
        client.cluster.close()
