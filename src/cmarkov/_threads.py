"""Runs chunks of work on a pool that lives for one call.

A pool that outlived the call would hang after ``fork``.
"""

import _thread
import operator
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

Chunk = TypeVar("Chunk")
Result = TypeVar("Result")

_CHUNKS_AHEAD = 4  # per thread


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

    The calling thread works too: waking it for each result would cost more than a small chunk
    takes. Only a few results are held at once. After an error or Ctrl-C, waiting chunks are dropped
    and ``cancel`` is called, which should make the running ones end early.
    """
    threads = min(thread_count(n_jobs), len(chunks)) if len(chunks) > 1 else 1
    if threads == 1:
        yield from map(work, chunks)
        return
    from queue import Empty, SimpleQueue

    todo: SimpleQueue[int | None] = SimpleQueue()
    done: SimpleQueue[tuple[int, Any, BaseException | None]] = SimpleQueue()
    finished: dict[int, tuple[int, Any, BaseException | None]] = {}
    helping: list[_thread.LockType] = []
    stopped = False

    def attempt(index: int, caught: type[BaseException]) -> tuple[int, Any, BaseException | None]:
        try:
            return index, work(chunks[index]), None
        except caught as error:
            return index, None, error

    def help_out(running: _thread.LockType) -> None:
        try:
            while (index := todo.get()) is not None and not stopped:
                done.put(attempt(index, BaseException))
        finally:
            running.release()

    def next_outcome() -> tuple[int, Any, BaseException | None]:
        try:
            index = todo.get_nowait() if done.empty() else None
        except Empty:
            index = None
        return done.get() if index is None else attempt(index, Exception)

    window = _CHUNKS_AHEAD * threads
    try:
        for index in range(min(window, len(chunks))):
            todo.put(index)
        for _ in range(threads - 1):
            running = _thread.allocate_lock()
            running.acquire()
            # Unlike threading.Thread.start, this does not wait for the thread to wake.
            _thread.start_new_thread(help_out, (running,))
            helping.append(running)
        for wanted in range(len(chunks)):
            while wanted not in finished:
                outcome = next_outcome()
                finished[outcome[0]] = outcome
            _, result, error = finished.pop(wanted)
            if error is not None:
                raise error
            if wanted + window < len(chunks):
                todo.put(wanted + window)
            yield result
    except BaseException:
        if cancel is not None:
            cancel()
        raise
    finally:
        stopped = True
        for _ in range(threads - 1):
            todo.put(None)
        for running in helping:
            running.acquire()
