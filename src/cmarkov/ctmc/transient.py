"""Solves dπ/dt = πQ by the cheapest route: stepping a vector, squaring, or reaching the limit."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cmarkov._checks import SUM_TOLERANCE
from cmarkov._loaded import is_sparse
from cmarkov._native import ctmc as native
from cmarkov._native import exponential
from cmarkov._threads import map_chunks
from cmarkov._typing import FloatArray, IntArray
from cmarkov.chain.graph import Matrix, reachable
from cmarkov.chain.limits import check_result_size
from cmarkov.ctmc.generator import as_dense, compressed_rows, is_plain_time
from cmarkov.ctmc.long_run import limit_distribution
from cmarkov.ctmc.matrices import (
    MAX_DENSE_STATES,
    in_chunks,
    squaring_seconds,
    transition_matrices,
)

# Budgets, in estimated seconds of one core. They depend on the input alone, never on a clock.
_CALL_SECONDS = 2e-5
_NOT_WORTH_PLANNING = 0.05
_PATIENCE = 0.5
_MAX_WAIT_TO_SETTLE = 60.0
_MAX_SECONDS = 1000.0

_SMALL = 32  # states, up to which planning would cost more than squaring
_MODEST = 256
_NEGLIGIBLE = 1e-280
_CLOSE_IN_TOTAL = 1e-10


class Solution(NamedTuple):
    """One row for each time. `occupancies` is the integral of `distributions`, if asked for."""

    distributions: FloatArray
    occupancies: FloatArray | None

    @classmethod
    def empty(cls, rows: int, n: int, integrate: bool) -> "Solution":
        return cls(np.empty((rows, n)), np.empty((rows, n)) if integrate else None)

    def rows(self, which: slice | IntArray) -> "Solution":
        occupancies = None if self.occupancies is None else self.occupancies[which]
        return Solution(self.distributions[which], occupancies)


class Uniformizer:
    """A generator in the form that the kernel steps through."""

    def __init__(self, generator: Matrix) -> None:
        self.generator = generator
        self.n = n = int(generator.shape[0])
        self._is_modest = n <= _MODEST and type(generator) is np.ndarray
        self._kept_stepper: native.Stepper | None = None

    @cached_property
    def rate(self) -> float:
        """The largest exit rate."""
        # Only the diagonal is negative, and SciPy is slow to extract it.
        values = self.generator.data if is_sparse(self.generator) else self.generator.diagonal()
        return abs(float(values.min(initial=0)))

    @cached_property
    def _arrays(self) -> tuple[IntArray | None, IntArray | None, FloatArray]:
        generator, n = self.generator, self.n
        if is_sparse(generator):
            return (
                generator.indptr.astype(np.int64),
                generator.indices.astype(np.int64),
                generator.data,
            )
        # Some rows are enough to tell which layout is the faster.
        if n > 32 and 8 * np.count_nonzero(rows := generator[:: n // 16]) < rows.size:
            return compressed_rows(generator)
        return None, None, generator.ravel()

    @cached_property
    def step_seconds(self) -> float:
        per_rate = 1.2e-10 if self._arrays[0] is None else 4e-10
        return per_rate * len(self._arrays[2]) + 3e-10 * self.n + 2e-8

    def stepping_seconds(self, times: FloatArray | tuple[float]) -> float:
        """About what it costs to step through these ascending times."""
        jumps = self.rate * float(times[-1])
        if jumps > native.MAX_STEPS:
            return math.inf
        # Up to 16 times share the steps of a dense matrix.
        runs = len(times) if self._arrays[0] is not None else 1 + len(times) * (1 / 16 + 2 / self.n)
        return (jumps + 15 * math.sqrt(jumps * runs) + 30 * runs) * self.step_seconds

    def step(self, start: FloatArray, times: FloatArray, out: Solution) -> None:
        self._stepper().follow(start, times, *out)

    def _stepper(self) -> native.Stepper:
        """Laying out the generator takes as long as a dozen steps, so that is done once."""
        stepper = self._kept_stepper
        if stepper is None or not stepper.is_current:
            self._kept_stepper = stepper = native.Stepper(self.n, *self._arrays)
        return stepper

    def solve_once(self, start: object, t: object, integrate: bool = False) -> FloatArray | None:
        """One time, if that is quick work for one thread.

        Gives None for anything else, and unless the start is a plain array of probabilities.
        """
        if not is_plain_time(t):
            return None
        if self.n > _SMALL or not self._is_modest:
            stepping = self.stepping_seconds((t,))
            if stepping < _CALL_SECONDS / 2 or stepping <= min(
                self._squaring_seconds((t,)), _NOT_WORTH_PLANNING
            ):
                return self._stepper().follow_once(start, t, integrate, SUM_TOLERANCE)
            if not self._is_modest:
                return None
        return exponential.follow_once(self.generator, start, t, integrate, SUM_TOLERANCE)

    def solve(self, start: FloatArray, times: FloatArray, integrate: bool = False) -> Solution:
        """The solution at times in any order."""
        is_single = len(times) == 1 and not integrate
        if is_single and (found := self.solve_once(start, times[0])) is not None:
            return Solution(found[None], None)
        check_result_size((len(times), self.n), "the distributions")
        if len(times) > 1 and not (times[1:] >= times[:-1]).all():
            ascending, place = np.unique(times, return_inverse=True)
            return self.solve(start, ascending, integrate).rows(place)
        out = Solution.empty(len(times), self.n, integrate)
        if not len(times):
            return out
        stepping = self.stepping_seconds(times)
        if stepping < _CALL_SECONDS / 2:
            self.step(start, times, out)
            return out
        squaring = self._squaring_seconds(times)
        if squaring < min(stepping, _PATIENCE):
            self._square(start, times, out)
        elif stepping < _NOT_WORTH_PLANNING or self.rate * float(times[-1]) < 5000:
            self.step(start, times, out)
        elif is_sparse(self.generator) and not (part := reachable(self.generator, start > 0)).all():
            # What the start never leads to may be what makes the chain large or stiff.
            smaller = Uniformizer(self.generator[part][:, part])
            for whole, found in zip(out, smaller.solve(start[part], times, integrate), strict=True):
                if whole is not None:
                    whole[:, ~part], whole[:, part] = 0, found
        else:
            try:
                limit = limit_distribution(self.generator, start)
            except ValueError:  # beyond the solvers, which only matters if stepping is too
                if stepping > _MAX_SECONDS:
                    raise
                self.step(start, times, out)
            else:
                self._step_until_settled(start, times, limit, out)
        return out

    def matrices(self, times: FloatArray, n_jobs: int | None) -> FloatArray:
        """P(t) for each time: by squaring, or row by row where the generator is sparse enough."""
        n = self.n
        check_result_size((len(times), n, n), "P(t), of which transient() gives single rows,")
        if n <= MAX_DENSE_STATES and (n <= 256 or self._arrays[0] is None):
            return transition_matrices(as_dense(self.generator), times, n_jobs)
        if not len(times):
            return np.empty((0, n, n))
        ascending, place = np.unique(times, return_inverse=True)
        # From a single state, the series runs on until the farthest states underflow.
        by_rows = n * (3 * self.stepping_seconds(ascending) + 1e-5)
        squaring = self._squaring_seconds(np.sort(times))
        if squaring <= 3 * by_rows and squaring < math.inf:  # its estimate ignores the zeros
            return transition_matrices(as_dense(self.generator), times, n_jobs)
        if by_rows > _MAX_SECONDS:
            raise ValueError(
                f"P(t) for {n:,} states at (largest exit rate) x t = "
                f"{self.rate * float(ascending[-1]):.3g} is too much work; use transient() for the "
                "rows you need"
            )
        matrices = np.empty((len(times), n, n))

        def fill(first: int) -> None:
            out = Solution.empty(len(ascending), n, integrate=False)
            for state in range(first, min(first + size, n)):
                self.step(np.eye(1, n, state)[0], ascending, out)
                matrices[:, state] = out.distributions[place]

        size = max(1, int(n * 5e-3 / by_rows))
        for _ in map_chunks(fill, range(0, n, size), n_jobs):
            pass
        return matrices

    def _square(self, start: FloatArray, times: FloatArray, out: Solution) -> None:
        dense = as_dense(self.generator)

        def fill(part: slice) -> None:
            exponential.follow(dense, start, times[part], *out.rows(part))

        in_chunks(fill, self.n, len(times), None)

    def _squaring_seconds(self, times: FloatArray | tuple[float]) -> float:
        """For ascending times."""
        jumps = self.rate * float(times[-1])
        return squaring_seconds(self.n, jumps, len(times), self._arrays[0] is None)

    def _step_until_settled(
        self, current: FloatArray, times: FloatArray, limit: FloatArray, out: Solution
    ) -> None:
        """Step through ever longer stretches, and stop once the distribution is at its limit.

        The distance to the limit never grows, so this is safe. A test of whether the
        distribution has stopped moving is not: it would miss a slow leak.
        """
        integrate = out.occupancies is not None
        so_far = np.zeros(self.n)
        now = spent = 0.0
        stretch = min(max(0.1 / self.step_seconds, 32), 1024) / self.rate
        distance = float(np.abs(current - limit).sum())
        while True:
            end = min(now + stretch, float(times[-1]))
            count = int(np.searchsorted(times, end, side="right"))
            stops = np.append(times[:count], end) - now
            part = Solution.empty(count + 1, self.n, integrate)
            self.step(current, stops, part)
            reached = np.flatnonzero(current + part.distributions[-1])
            out.distributions[:count], current = part.distributions[:-1], part.distributions[-1]
            if out.occupancies is not None and part.occupancies is not None:
                out.occupancies[:count] = so_far + part.occupancies[:-1]
                so_far += part.occupancies[-1]
            times, out, now = times[count:], out.rows(slice(count, None)), end
            if not len(times):
                return
            # Adding up the weighty terms takes about as long as the steps.
            cost = 2 * self.stepping_seconds(stops) * (reached[-1] - reached[0] + 1) / self.n
            spent += max(cost, self.rate * stretch * 3e-8)
            error = np.abs(current - limit)
            before, distance = distance, float(error.sum())
            stepping = self.stepping_seconds(times - now)
            squaring = self._squaring_seconds(times - now)
            tolerance = 1e-12 + 1e-15 * self.rate * now
            settled = (error <= tolerance * limit + _NEGLIGIBLE).all()
            if not settled and spent > min(_PATIENCE, squaring):
                settling = _stretches_to_settle(before, distance) * cost
                if squaring < min(stepping, max(settling, 20 * _PATIENCE - spent), _MAX_SECONDS):
                    self._square(current, times - now, out)
                    break
                if stepping > _MAX_SECONDS:
                    settled = distance <= _CLOSE_IN_TOTAL and spent > 10 * _PATIENCE
                    if distance > _CLOSE_IN_TOTAL and spent + settling > _MAX_WAIT_TO_SETTLE:
                        raise ValueError(self._refusal(float(times[-1]), now, distance))
            if settled:
                out.distributions[...] = limit
                if out.occupancies is not None:
                    np.multiply.outer(times - now, limit, out=out.occupancies)
                break
            stretch *= 2
        if out.occupancies is not None:
            out.occupancies[...] += so_far

    def _refusal(self, time: float, now: float, distance: float) -> str:
        return (
            f"t = {time:.3g} needs about {self.rate * time:.3g} uniformization steps over "
            f"{self.n:,} states, and the chain is too slow to settle: at t = {now:.3g} it is still "
            f"{distance / 2:.3g} from its limit in total variation. Ask for a shorter time, or use "
            f"limit() for the long run; squaring takes any time for up to {MAX_DENSE_STATES:,} "
            "states"
        )


def _stretches_to_settle(before: float, after: float) -> float:
    """How many more stretches like the last one the distance needs, if it decays geometrically."""
    if after <= _CLOSE_IN_TOTAL:
        return 0.0
    shrinkage = math.log(before / after) if before > after else 0.0
    return math.log(after / _CLOSE_IN_TOTAL) / shrinkage if shrinkage > 0 else math.inf
