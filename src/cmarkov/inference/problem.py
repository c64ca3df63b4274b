"""Describes a task to the kernels, and runs it in chunks of whole sequences."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from cmarkov._checks import as_bounds, as_doubles, as_integers, as_table
from cmarkov._loaded import is_sparse
from cmarkov._native.hmm import InvalidValue, Problem
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import ArrayLike, FloatArray
from cmarkov.inference import errors
from cmarkov.inference.densities import Density

# The values of cm_task in csrc/hmm.h.
SCORE, FILTER, FORWARD, BACKWARD, SMOOTH, EXPECT, VITERBI, DENSITIES, STATISTICS, STREAM = range(10)

# In operations. A chunk is worth a thread's while, and large work has enough chunks to balance.
_SMALLEST_CHUNK = 6e6
_LARGEST_CHUNK = 2e9
_CHUNKS = 16


class Model(NamedTuple):
    """A hidden Markov model as arrays. The weights need not sum to 1.

    Attributes:
        startprob: (K,).
        transmat: (K, K) dense or SciPy sparse; or T - 1 or T matrices, of which matrix t leads
            from row t to row t + 1. Those at the last row of a sequence are ignored.
        density: the emissions.
        endprob: (K,) weights of the last state, or None.
    """

    startprob: ArrayLike
    transmat: Any
    density: Density
    endprob: ArrayLike | None = None


class Task:
    """One call of the kernels. After ``run``, the results are attributes of ``problem``."""

    __slots__ = ("X", "bounds", "density", "labels", "model", "pattern", "possible", "problem")

    def __init__(
        self,
        kind: int,
        model: Model | Density,
        X: ArrayLike,
        lengths: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> None:
        self.model = model if isinstance(model, Model) else None
        self.density = model.density if isinstance(model, Model) else model
        self.X = as_table(X, "X" if self.density.family else "log_emissions")
        self.bounds = None if lengths is None else as_bounds(lengths, len(self.X))
        self.labels = None if labels is None else as_integers(labels, "labels")
        self.problem = Problem(kind, self.density, self.X, self.bounds)
        self.pattern: Any = None
        self.possible = True
        if self.labels is not None:
            self.problem.set_labels(self.labels)
        if self.model is not None:
            self._set_chain(self.model)

    def _set_chain(self, model: Model) -> None:
        startprob, transmat, _, endprob = model
        self.problem.set_ends(
            as_doubles(startprob, "startprob"),
            None if endprob is None else as_doubles(endprob, "endprob"),
        )
        if type(transmat) is np.ndarray or not is_sparse(transmat):
            self.problem.set_dense(as_doubles(transmat, "transmat"))
            return
        self.pattern = csr = transmat.tocsr(copy=True)
        csr.check_format()
        csr.sum_duplicates()
        self.problem.set_sparse(
            csr.shape,
            csr.indptr.astype(np.int64),
            csr.indices.astype(np.int64),
            as_doubles(csr.data, "transmat"),
        )

    def run(self, n_jobs: int | None, summing: bool = False) -> FloatArray | None:
        """Fill the problem's results, and return the sums if ``summing``."""
        problem = self.problem
        n_sequences = 1 if self.bounds is None else len(self.bounds) - 1
        cost = len(self.X) * problem.row_cost
        size = sum(problem.sum_sizes) if summing else 0
        try:
            if cost < 2 * _SMALLEST_CHUNK:
                sums = np.zeros(size) if summing else None
                self.possible = problem.run(0, n_sequences, False, sums)
                return sums
            return self._run_chunks(self._cut(cost, n_sequences), size, thread_count(n_jobs))
        except InvalidValue:
            pass
        self.explain()
        raise ValueError("the data or the model changed while they were being read")

    def _cut(self, cost: float, n_sequences: int) -> list[tuple[int, int]]:
        """Ranges of sequences. They do not depend on the threads, so neither does the rounding."""
        if self.bounds is None:
            return [(0, 1)]
        count = min(cost / _SMALLEST_CHUNK, max(_CHUNKS, cost / _LARGEST_CHUNK))
        # Each chunk prepares its own tables, which takes as long as a few rows for each symbol.
        width = 1 if self.density.parameters is None else self.density.parameters.shape[1]
        count = min(count, len(self.X) / (64 + 16 * width))
        even_count = max(2 * int(count / 2), 1)
        targets = np.arange(1, even_count) * (len(self.X) / even_count)
        cuts = {0, n_sequences, *self.bounds.searchsorted(targets.astype(np.int64)).tolist()}
        return list(pairwise(sorted(cuts)))

    def _run_chunks(
        self, chunks: list[tuple[int, int]], size: int, threads: int
    ) -> FloatArray | None:
        # Few chunks are usually long sequences, each of which can use two threads.
        second_thread = threads > 1 and len(chunks) < 2 * threads

        def work(chunk: tuple[int, int]) -> tuple[bool, FloatArray | None]:
            sums = np.zeros(size) if size else None
            return self.problem.run(*chunk, second_thread, sums), sums

        total = None
        for possible, sums in map_chunks(work, chunks, threads, self.problem.host.cancel):
            self.possible &= possible
            total = sums if total is None or sums is None else np.add(total, sums, out=total)
        return total

    def explain(self) -> None:
        """Raise a ValueError that names the first invalid value."""
        errors.check_density(self.density)
        if self.model is not None:
            errors.check_chain(self.model, self.bounds)
        errors.check_data(self.density, self.X)
        if self.labels is not None:
            errors.check_labels(self.labels, self.problem.sum_sizes[0])

    def require_possible(self) -> None:
        """Raise ImpossibleSequenceError for the first sequence of probability zero."""
        if self.possible or self.model is None:
            return
        sequence = int(np.argmin(self.problem.log_prob > -np.inf))
        first, end = (0, len(self.X)) if self.bounds is None else self.bounds[sequence:][:2]
        model = self.model
        if self.pattern is None and np.ndim(model.transmat) == 3:
            model = model._replace(transmat=model.transmat[first : end - 1])
        labels = None if self.labels is None else self.labels[first:end]
        prefixes = Task(FILTER, model, self.X[first:end], labels=labels)
        prefixes.problem.allocate(running=True)
        prefixes.run(1)
        running = prefixes.problem.running
        if running[-1] > -np.inf:
            cause = "no path ends in a state that endprob allows"
            raise errors.ImpossibleSequenceError(sequence, len(running) - 1, cause)
        step = int(np.argmin(running > -np.inf))
        cause = f"no state that can be reached there can emit row {first + step}"
        if labels is not None:
            cause += " and agree with the labels"
        raise errors.ImpossibleSequenceError(sequence, step, cause)
