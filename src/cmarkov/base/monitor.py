"""Records the progress of EM and says when to stop."""

import functools
import math
import sys
from collections import deque
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import logging


@functools.cache
def _logger() -> "logging.Logger":
    import logging  # which is slow

    return logging.getLogger("cmarkov.base")


def log_warning(message: str, *values: object) -> None:
    """Log to the ``cmarkov.base`` logger."""
    _logger().warning(message, *values)


def is_descent(before: float, after: float, tol: float) -> bool:
    """Whether the objective fell by more than the tolerance and more than rounding explains."""
    return before - after > max(tol, 1.5e-8, 1e-10 * abs(before))


class ConvergenceMonitor:
    """The objective of each iteration. Assign a subclass to ``monitor_`` for another criterion.

    Args:
        tol: stop when an iteration gains less than this.
        n_iter: stop after this many iterations.
        verbose: print each iteration to standard error.

    Attributes:
        history: the objective before each M-step.
        iter: the number of iterations so far.
    """

    _template = "{iter:>10d} {log_prob:>16.8f} {delta:>+16.8f}"

    def __init__(self, tol: float, n_iter: int, verbose: bool) -> None:
        self.tol = tol
        self.n_iter = n_iter
        self.verbose = verbose
        self.history: deque[float] = deque()
        self.iter = 0

    def __repr__(self) -> str:
        fields = {**vars(self), "history": list(self.history)}
        lines = [f"    {name}={fields[name]}," for name in sorted(fields)]
        return "\n".join([f"{type(self).__name__}(", *lines, ")"])

    def _reset(self) -> None:
        self.history.clear()
        self.iter = 0

    def report(self, log_prob: float) -> None:
        """Record the objective of one more iteration."""
        previous = self.history[-1] if self.history else math.nan
        if self.verbose:
            gain = log_prob - previous
            line = self._template.format(iter=self.iter + 1, log_prob=log_prob, delta=gain)
            print(line, file=sys.stderr)
        if log_prob < previous and is_descent(previous, log_prob, self.tol):
            log_warning("Model is not converging: it fell from %s to %s.", previous, log_prob)
        self.history.append(log_prob)
        self.iter += 1

    @property
    def converged(self) -> bool:
        """Whether to stop, for either reason. The model's ``converged_`` tells them apart."""
        if self.iter == self.n_iter:
            return True
        return len(self.history) > 1 and self.history[-1] - self.history[-2] < self.tol
