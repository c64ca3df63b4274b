"""Partitions of whole sequences, and sums over them that are taken on the workers."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import dask.bag
from dask.delayed import Delayed, delayed
from distributed import Future, get_client

_FAN_IN = 8


def client_or_current(client: Any) -> Any:
    try:
        return get_client() if client is None else client
    except ValueError:
        raise ValueError("there is no Dask client: start one, or pass client=") from None


def as_partitions(sequences: Any) -> list[Any]:
    """A Delayed or a Future for each partition."""
    if isinstance(sequences, dask.bag.Bag):
        return list(sequences.to_delayed())  # type: ignore[no-untyped-call]
    listed = list(sequences) if isinstance(sequences, list | tuple) else []
    if listed and all(isinstance(partition, Delayed | Future) for partition in listed):
        return listed
    raise ValueError(
        "sequences must be a Dask bag of sequences, or a list with a Delayed or a Future for each "
        f"partition, not {sequences!r:.60}"
    )


@contextlib.contextmanager
def naming(index: int) -> Iterator[None]:
    """Say which partition the bad input is in."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"in partition {index}, {error}") from None


def on_each(function: Callable[..., Any], partitions: list[Any], *shared: Any) -> list[Any]:
    """The tasks ``function(partition, *shared)``."""
    task = delayed(_run_named, pure=False)
    return [task(function, index, each, *shared) for index, each in enumerate(partitions)]


def _run_named(function: Callable[..., Any], index: int, *arguments: Any) -> Any:
    with naming(index):
        return function(*arguments)


def summed(tasks: list[Any]) -> Any:
    """The task that adds them up, in an order that does not depend on where they run."""
    add = delayed(_add, pure=False)
    while len(tasks) > 1:
        tasks = [add(*tasks[first : first + _FAN_IN]) for first in range(0, len(tasks), _FAN_IN)]
    return tasks[0]


def _add(*terms: Any) -> Any:
    present = [term for term in terms if term is not None]
    return functools.reduce(operator.add, present) if present else None


def result(client: Any, task: Any) -> Any:
    return client.compute(task, sync=True, optimize_graph=False)
