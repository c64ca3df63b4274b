"""EM whose E-step runs where the data are. The loop and the M-step are those of a local fit."""

import copy
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
from dask.delayed import delayed

from cmarkov._typing import Array, FloatArray, IntArray
from cmarkov.base import _AbstractHMM, training
from cmarkov.base.abstract import _column_names
from cmarkov.base.expectations import Expectations
from cmarkov.base.joining import joined
from cmarkov.distributed import partitions, start

Model = TypeVar("Model", bound=_AbstractHMM)

_LEFT_BEHIND = ("monitor_", "stepwise_", "vocabulary_", "discretizer_")


class _Batch(NamedTuple):
    table: Array
    lengths: IntArray
    weights: FloatArray | None
    columns: list[Any] | None


def fit_hmm(model: Model, sequences: Any, *, client: Any = None, progress: bool = False) -> Model:
    """Fit ``model`` as its own `fit` would to all the sequences, and return it.

    Each iteration sends the parameters out and brings sums back. A partition on a worker that
    dies is computed again, and the result is the same to the bit.

    Args:
        sequences: a Dask bag whose items are sequences, or a list with a Delayed or a Future for
            each partition. Such a partition is a list of sequences, or a tuple ``(X, lengths)``
            or ``(X, lengths, sample_weight)``.
        client: by default the current one.
        progress: show a bar.
    """
    if not isinstance(model, _AbstractHMM):
        raise ValueError(f"model must be an HMM such as GaussianHMM(3), not {model!r:.80}")
    model._check_arguments()
    pieces, client = partitions.as_partitions(sequences), partitions.client_or_current(client)
    fit = _Fit(model, client, pieces)
    training.train(model, fit.start, fit.expect, n_rows=0, progress=progress)
    return model


class _Fit:
    """The partitions as checked arrays, which the workers hold while this object lives."""

    def __init__(self, model: Any, client: Any, pieces: list[Any]) -> None:
        shared = delayed(_packed(model), pure=False, traverse=False)
        self.client, self.batches = (
            client,
            client.compute(partitions.on_each(_read, pieces, shared)),
        )
        outlines = partitions.result(client, partitions.on_each(_outline, self.batches))
        self.sizes = np.array([n_rows for n_rows, _, _ in outlines])
        self.n_sequences = sum(n_sequences for _, n_sequences, _ in outlines)
        self.filled = np.flatnonzero(self.sizes).tolist()
        if not self.filled:
            raise ValueError("there is nothing to fit: every partition is empty")
        layout = outlines[self.filled[0]][2]
        for index in self.filled:
            if outlines[index][2] != layout:
                raise ValueError(
                    f"partition {index} has {_in_words(*outlines[index][2])}, but partition "
                    f"{self.filled[0]} has {_in_words(*layout)}"
                )
        self.columns = model._training_columns(SimpleNamespace(columns=layout[1]))

    def start(self, model: Any) -> None:
        ends, packed = np.cumsum(self.sizes), _packed(model, with_random_state=True)
        positions = start.sample_positions(model, int(ends[-1]))
        owners = ends.searchsorted(positions, "right")
        ranks = np.argsort(owners, kind="stable")
        own = np.split(positions[ranks], np.cumsum(np.bincount(owners, minlength=len(ends))))
        shared = delayed(packed, pure=False, traverse=False)
        describe = delayed(_describe, pure=False)
        pieces = [
            describe(self.batches[at], at, shared, own[at] - (ends[at] - self.sizes[at]))
            for at in self.filled
        ]
        shape = int(ends[-1]), self.n_sequences
        task = delayed(_started, pure=False)(shared, pieces, ranks, shape, self.columns)
        started = cloudpickle.loads(partitions.result(self.client, task))
        _copy_random_state(started.random_state, model.random_state)
        kept = {*model.get_params(deep=False), *_LEFT_BEHIND, "n_jobs"} - {"stepwise_"}
        found = {name: value for name, value in vars(started).items() if name not in kept}
        model.__dict__ = {
            **found,
            **{name: vars(model)[name] for name in kept & vars(model).keys()},
        }

    def expect(self, model: Any) -> Expectations:
        shared = delayed(_packed(model), pure=False, traverse=False)
        tasks = partitions.on_each(_expect, self.batches, shared)
        stats: Expectations = partitions.result(self.client, partitions.summed(tasks))
        model._estep_begin()
        return stats


def _in_words(width: int, names: list[Any] | None) -> str:
    return f"{width} features" if names is None else f"the columns {names}"


def _packed(model: Any, with_random_state: bool = False) -> bytes:
    """The model without what workers do not need. Dask runs partitions side by side itself."""
    light = copy.copy(model)
    for name in _LEFT_BEHIND:
        vars(light).pop(name, None)
    light.n_jobs = model.n_jobs or 1
    if not with_random_state:
        light.random_state = 0
    elif model.random_state is None:
        light.random_state = np.random.mtrand._rand
    return bytes(cloudpickle.dumps(light))


def _copy_random_state(used: Any, own: Any) -> None:
    """Advance the client's generator as far as the worker advanced its copy."""
    if isinstance(own, np.random.Generator):
        own.bit_generator.state = used.bit_generator.state
    elif isinstance(used, np.random.RandomState):
        (np.random.mtrand._rand if own is None else own).set_state(used.get_state(legacy=False))


def _read(partition: Any, packed: bytes) -> _Batch | None:
    model = cloudpickle.loads(packed)
    if isinstance(partition, tuple):
        if len(partition) not in (2, 3):
            raise ValueError("a tuple must be (X, lengths) or (X, lengths, sample_weight)")
        (X, lengths), weights = partition[:2], partition[2] if len(partition) == 3 else None
    else:
        (X, lengths), weights = _joined(list(partition)), None
    if not len(X) or (weights is not None and not np.any(weights)):
        return None
    table, lengths, weights = model._training_data(X, lengths, weights)
    return _Batch(table, lengths, weights, _column_names(X))


def _joined(sequences: list[Any]) -> tuple[Array, list[int]]:
    for index, sequence in enumerate(sequences):
        if not hasattr(sequence, "__len__"):
            raise ValueError(f"item {index} is {sequence!r:.60}, but each must be a whole sequence")
    return joined(sequences, "item {}")


def _outline(batch: _Batch | None) -> tuple[int, int, Any]:
    if batch is None:
        return 0, 0, None
    return (
        len(batch.table),
        int(np.count_nonzero(batch.lengths)),
        (batch.table.shape[1], batch.columns),
    )


def _describe(batch: _Batch, index: int, packed: bytes, positions: IntArray) -> Any:
    model = cloudpickle.loads(packed)
    with partitions.naming(index):
        if batch.table.dtype.kind != "f" or not np.isnan(batch.table).all():
            vars(model).pop("_found_n_trials", None)
            model._check_and_set_n_features(batch.table)
        return start.describe(model, batch.table, positions)


def _started(packed: bytes, *arguments: Any) -> bytes:
    model = cloudpickle.loads(packed)
    start.initialize(model, *arguments)
    return bytes(cloudpickle.dumps(model))


def _expect(batch: _Batch | None, packed: bytes) -> Expectations | None:
    if batch is None:
        return None
    model = cloudpickle.loads(packed)
    stats: Expectations = model._expect(batch.table, batch.lengths, None, batch.weights)
    return stats
