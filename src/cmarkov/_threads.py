"""Runs chunks of work on a pool that lives for one call.

A pool that outlived the call would hang after ``fork``.
"""

import operator
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")


def thread_count(n_jobs: int | None) -> int:
    """The threads that ``n_jobs`` asks for.

    None is every CPU the process may use, capped by ``OMP_NUM_THREADS``. Negative values count
    back from all CPUs, as in joblib.
    """
    if n_jobs is not None and operator.index(n_jobs) > 0:
        return int(n_jobs)
    if n_jobs == 0:
        raise ValueError("n_jobs must be None, positive or negative, not 0")
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if n_jobs is not None:
        return max(1, cpus + 1 + n_jobs)
    cap = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    return min(cpus, int(cap)) if cap.isdecimal() and int(cap) > 0 else cpus


def map_chunks(
    work: Callable[[Chunk], Result],
    chunks: Sequence[Chunk],
    n_jobs: int | None,
    cancel: Callable[[], None] | None = None,
) -> Iterator[Result]:
    """Yield ``work(chunk)`` in chunk order, whatever the number of threads.

    Only a few results are held at once. After an error or Ctrl-C, waiting chunks are dropped and
    ``cancel`` is called, which should make the running ones end early.
    """
    threads = min(thread_count(n_jobs), len(chunks)) if len(chunks) > 1 else 1
    if threads == 1:
        yield from map(work, chunks)
        return
    from concurrent.futures import Future, ThreadPoolExecutor

    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Result]] = deque()
    try:
        for chunk in chunks:
            pending.append(pool.submit(work, chunk))
            if len(pending) > 4 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    except BaseException:
        if cancel is not None:
            cancel()
        raise
    finally:
        pool.shutdown(cancel_futures=True)
