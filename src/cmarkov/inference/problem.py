"""Describes a task to the kernels, and runs it in chunks of whole sequences."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_bounds, as_doubles, as_integers, as_table, tidy_csr
from cmarkov._loaded import is_sparse
from cmarkov._native.hmm import SMALLEST_CHUNK, Problem
from cmarkov._native.host import Host
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.inference import errors
from cmarkov.inference.densities import Density

# The values of cm_task in csrc/hmm.h.
SCORE, FILTER, FORWARD, BACKWARD, SMOOTH, EXPECT, VITERBI, DENSITIES, STATISTICS, STREAM = range(10)

# Large work has enough chunks to balance the threads.
_LARGEST_CHUNK = 2e9  # operations
_CHUNKS = 16


class Model(NamedTuple):
    """A hidden Markov model as arrays. The weights need not sum to 1.

    Attributes:
        startprob: (K,).
        transmat: (K, K) dense or SciPy sparse; or T - 1 or T matrices, of which matrix t leads
            from row t to row t + 1. Those at the last row of a sequence are ignored.
        density: the emissions.
        endprob: (K,) weights of the last state, or None.
        stochastic: the caller has checked that the rows of ``transmat`` and of a table of
            emissions are distributions, and that the factors of covariances are finite. So the
            kernels need not read them for that again.
    """

    startprob: ArrayLike
    transmat: Any
    density: Density
    endprob: ArrayLike | None = None
    stochastic: bool = False


class Task(Problem):
    """One call of the kernels, on a `Model`, or on a density if the task needs no chain."""

    __slots__ = ()

    _as_table = staticmethod(as_table)
    _as_bounds = staticmethod(as_bounds)
    _as_doubles = staticmethod(as_doubles)
    _as_integers = staticmethod(as_integers)

    @staticmethod
    def _as_csr(transmat: Any) -> Any:
        """A copy without duplicate entries, or None if the matrix is dense."""
        return tidy_csr(transmat, "transmat") if is_sparse(transmat) else None

    def _cut(self) -> list[tuple[int, int]]:
        """Ranges of sequences. They do not depend on the threads, so neither does the rounding."""
        if self.bounds is None:
            return [(0, 1)]
        cost, n_sequences = len(self.X) * self.row_cost, len(self.bounds) - 1
        count = min(cost / SMALLEST_CHUNK, max(_CHUNKS, cost / _LARGEST_CHUNK))
        # Each chunk prepares its own tables, which takes as long as a few rows for each symbol.
        width = 1 if self.density.parameters is None else self.density.parameters.shape[1]
        count = min(count, len(self.X) / (64 + 16 * width))
        even_count = max(2 * int(count / 2), 1)
        targets = np.arange(1, even_count) * (len(self.X) / even_count)
        cuts = {0, n_sequences, *self.bounds.searchsorted(targets.astype(np.int64)).tolist()}
        return list(pairwise(sorted(cuts)))

    def _run_in_chunks(self, n_jobs: int | None) -> FloatArray | None:
        chunks, threads, host = self._cut(), thread_count(n_jobs), Host()
        # Few chunks are usually long sequences, each of which can use two threads.
        second_thread = threads > 1 and len(chunks) < 2 * threads

        def work(chunk: tuple[int, int]) -> FloatArray | None:
            return self.run_range(*chunk, host, second_thread)

        total = None
        for sums in map_chunks(work, chunks, threads, host.cancel):
            total = sums if total is None or sums is None else np.add(total, sums, out=total)
        return total

    def explain(self) -> None:
        """Raise a ValueError that names the first invalid value."""
        errors.check_density(self.density)
        if self.model is not None:
            errors.check_chain(self.model, self.bounds)
        errors.check_data(self.density, self.X)
        if self.labels is not None:
            errors.check_labels(self.labels, self.sum_sizes[0])

    def require_possible(self) -> None:
        """Raise ImpossibleSequenceError for the first sequence of probability zero."""
        if self.possible:
            return
        sequence = int(np.argmin(self.log_prob > -np.inf))
        first, end = (0, len(self.X)) if self.bounds is None else self.bounds[sequence:][:2]
        model = self.model
        if self.pattern is None and np.ndim(model.transmat) == 3:
            model = model._replace(transmat=model.transmat[first : end - 1])
        labels = None if self.labels is None else self.labels[first:end]
        prefixes = Task(FILTER, model, self.X[first:end], labels=labels)
        prefixes.run(1, running=True)
        running = prefixes.running
        if running[-1] > -np.inf:
            cause = "no path ends in a state that endprob allows"
            raise errors.ImpossibleSequenceError(sequence, len(running) - 1, cause)
        step = int(np.argmin(running > -np.inf))
        cause = f"no state that can be reached there can emit row {first + step}"
        if labels is not None:
            cause += " and agree with the labels"
        raise errors.ImpossibleSequenceError(sequence, step, cause)
