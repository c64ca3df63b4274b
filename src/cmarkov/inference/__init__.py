"""Forward, backward, smoothing and Viterbi on plain arrays.

Every function takes:

- ``startprob``: (K,) weights of the first state.
- ``transmat``: (K, K), dense or SciPy sparse. Or T - 1 or T dense matrices, of which matrix t leads
  from row t to row t + 1; those at the last row of a sequence are ignored.
- ``log_emissions``: (T, K) log densities, where -inf rules a state out.
- ``lengths``: the lengths of the sequences that the rows hold, end to end; by default one.
- ``endprob``: (K,) weights of the last state; by default all 1.
- ``n_jobs``: threads; by default every CPU that the process may use.

Weights must be finite and not negative. They need not sum to 1.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

from cmarkov._typing import ArrayLike, FloatArray, IntArray, Seed
from cmarkov.inference import engine, problem
from cmarkov.inference.densities import given
from cmarkov.inference.engine import Decoded, Model, Smoothed
from cmarkov.inference.errors import ImpossibleSequenceError

if TYPE_CHECKING:
    from cmarkov.inference.paths import RankedPaths

__all__ = [
    "Backward",
    "Decoded",
    "Forward",
    "ImpossibleSequenceError",
    "Smoothed",
    "backward",
    "forward",
    "n_best",
    "sample_paths",
    "score",
    "smooth",
    "viterbi",
]


class Forward(NamedTuple):
    """Per sequence, the log-likelihood; per row, log P(rows up to this one, state)."""

    log_prob: FloatArray
    log_alpha: FloatArray


class Backward(NamedTuple):
    """Per sequence, the log-likelihood; per row, log P(later rows and the end | state)."""

    log_prob: FloatArray
    log_beta: FloatArray


def _lattice(
    kind: int, model: Model, log_emissions: ArrayLike, lengths: ArrayLike | None, n_jobs: int | None
) -> tuple[FloatArray, FloatArray]:
    task = problem.Task(kind, model, log_emissions, lengths)
    task.run(n_jobs, True)
    return task.log_prob, task.rows


def score(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> FloatArray:
    """The log-likelihood of each sequence, without building a lattice; -inf if it is impossible."""
    model = Model(startprob, transmat, given(), endprob)
    return engine.score(model, log_emissions, lengths, n_jobs=n_jobs)


def forward(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Forward:
    """The forward lattice. An impossible sequence has a ``log_prob`` of -inf."""
    model = Model(startprob, transmat, given(), endprob)
    return Forward(*_lattice(problem.FORWARD, model, log_emissions, lengths, n_jobs))


def backward(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Backward:
    """The backward lattice. An impossible sequence has a ``log_prob`` of -inf."""
    model = Model(startprob, transmat, given(), endprob)
    return Backward(*_lattice(problem.BACKWARD, model, log_emissions, lengths, n_jobs))


def smooth(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Smoothed:
    """State posteriors (γ), and the summed posteriors of first states and of transitions (ξ).

    Raises:
        ImpossibleSequenceError: naming the sequence and its first impossible step.
    """
    model = Model(startprob, transmat, given(), endprob)
    return engine.smooth(model, log_emissions, lengths, counts=True, n_jobs=n_jobs)


def viterbi(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    beam: float | None = None,
    top_k: int | None = None,
    *,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> Decoded:
    """The most probable path of each sequence.

    Ties go to the lowest state at the last step and to the highest before it.

    Args:
        beam: drop states whose log score is more than this below the step's best.
        top_k: keep this many states at each step, and any tied with the last of them.

    The result is exact unless one of these is given. If pruning loses every path of a sequence,
    that sequence is decoded again without it.

    Raises:
        ImpossibleSequenceError: naming the sequence and its first impossible step.
    """
    model = Model(startprob, transmat, given(), endprob)
    return engine.viterbi(model, log_emissions, lengths, beam=beam, top_k=top_k, n_jobs=n_jobs)


def n_best(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    n: int = 5,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> "RankedPaths":
    """The n most probable paths: ``log_prob`` (n, n_sequences) and ``states`` (n, T), best first.

    There are fewer if no sequence has n possible paths; one with fewer than the others has -inf and
    -1 in their place.

    Raises:
        ImpossibleSequenceError: naming the sequence and its first impossible step.
    """
    from cmarkov.inference import paths

    model = Model(startprob, transmat, given(), endprob)
    return paths.n_best(model, log_emissions, lengths, n, n_jobs)


def sample_paths(
    startprob: ArrayLike,
    transmat: Any,
    log_emissions: ArrayLike,
    lengths: ArrayLike | None = None,
    *,
    n: int = 1,
    random_state: Seed = None,
    endprob: ArrayLike | None = None,
    n_jobs: int | None = None,
) -> IntArray:
    """(n, T) independent paths from the posterior. A seed gives the same at any ``n_jobs``.

    Raises:
        ImpossibleSequenceError: naming the sequence and its first impossible step.
    """
    from cmarkov.inference import paths

    model = Model(startprob, transmat, given(), endprob)
    return paths.sample_paths(model, log_emissions, lengths, n, random_state, n_jobs)
