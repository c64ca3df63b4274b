"""A Markov chain from the transition counts of each partition."""

from collections.abc import Hashable, Iterable
from typing import Any

from cmarkov.chain import MarkovChain, TransitionCounts
from cmarkov.chain.labels import States
from cmarkov.chain.limits import MAX_ORDER, whole_number
from cmarkov.distributed import partitions


def fit_chain(
    sequences: Any,
    order: int = 1,
    smoothing: float = 0,
    *,
    states: Iterable[Hashable] | None = None,
    end: Hashable | None = None,
    sparse: bool | None = None,
    client: Any = None,
) -> MarkovChain:
    """The chain that `MarkovChain.from_sequences` would give. Only counts leave the workers.

    Args:
        sequences: a Dask bag whose items are sequences of labels, or a list with a Delayed or a
            Future for each partition. Such a partition is a list of sequences, or a tuple
            ``(labels, lengths)``.
        client: by default the current one.
    """
    whole_number(order, "order", 1, MAX_ORDER)
    labels = None if states is None else States(states).labels
    tasks = partitions.on_each(_count, partitions.as_partitions(sequences), order, end)
    counts = partitions.result(partitions.client_or_current(client), partitions.summed(tasks))
    if counts is None:
        raise ValueError("there is nothing to estimate from: every partition is empty")
    return MarkovChain.from_counts(counts, smoothing, states=labels, sparse=sparse)


def _count(partition: Any, order: int, end: Hashable | None) -> TransitionCounts | None:
    if isinstance(partition, tuple):
        if len(partition) != 2:
            raise ValueError("a tuple must be (labels, lengths)")
        sequences, lengths = partition
    else:
        # A string is a sequence here, whatever the other items of this partition look like.
        sequences = [list(each) if isinstance(each, str) else each for each in partition]
        lengths = None
        for index, each in enumerate(sequences[:1]):
            if not isinstance(each, Iterable):
                raise ValueError(f"item {index} is {each!r:.60}, but each must be a whole sequence")
    if not len(sequences):
        return None
    return TransitionCounts.from_sequences(sequences, order, lengths=lengths, end=end, n_jobs=1)
