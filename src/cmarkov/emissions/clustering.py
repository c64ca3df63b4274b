"""A representative subset of the data, and k-means on it."""

import math

import numpy as np

from cmarkov._native.kmeans import Points
from cmarkov._native.small import all_finite_above
from cmarkov._typing import Array, FloatArray, IntArray, Random

# Roughly how many distance terms the restarts of one clustering may spend on a step.
_RESTART_BUDGET = 1_000_000


def subsample(X: Array, n_groups: int) -> FloatArray:
    """Enough rows to tell ``n_groups`` apart, as float64; a view if they are X as it is.

    NaN replaces infinities. A column that has values anywhere has some in the sample.
    """
    n_rows = len(X)
    size = max(2048, 50 * n_groups, min(n_rows // 32, 32768))
    rows = np.ascontiguousarray(rows_at(X, scattered(n_rows, size)), np.float64)
    if X.dtype.kind != "f" or all_finite_above(rows, -np.inf):
        return rows
    if n_rows > size:
        for column in np.flatnonzero(column_means(np.isfinite(rows)) < 1 / 16):
            if np.isfinite(rows[:, column]).sum() < size // 16:
                known = np.flatnonzero(np.isfinite(X[:, column]))
                rows = np.concatenate([rows, X[known[scattered(len(known), size // 8)]]])
    infinite = np.isinf(rows)
    return np.where(infinite, np.nan, rows) if infinite.any() else rows


def rows_at(X: Array, index: slice | IntArray) -> Array:
    """As ``X[index]``, which is several times slower for a few columns."""
    return X[index] if isinstance(index, slice) or not X.flags.c_contiguous else X.take(index, 0)


def scattered(n_rows: int, size: int) -> slice | IntArray:
    """Multiples of the golden ratio cover the rows evenly and fall in step with no period."""
    if n_rows <= size:
        return slice(None)
    positions = np.arange(size) * ((math.sqrt(5) - 1) / 2)
    return np.asarray((positions - np.floor(positions)) * n_rows, dtype=np.int64)


def stretches(n_rows: int, width: int, count: int) -> slice | IntArray:
    """So many runs of successive rows, evenly spaced; or all the rows, if there are no more."""
    if n_rows <= width * count:
        return slice(None)
    return (np.arange(count)[:, None] * (n_rows // count) + np.arange(width)).ravel()


def completed(rows: FloatArray, n_groups: int) -> FloatArray:
    """Rows without NaN: the complete ones if they are plenty, else gaps take the column's mean."""
    if all_finite_above(rows, -np.inf):
        return rows
    missing = np.isnan(rows)
    empty = missing.all(axis=0)
    if empty.any():
        raise ValueError(f"column {empty.argmax()} of X has no usable value to start a fit from")
    whole, informative = ~missing.any(axis=1), ~missing.all(axis=1)
    if whole.sum() >= min(10 * n_groups, informative.sum()):
        return rows[whole]
    return np.where(missing, np.nanmean(rows, axis=0), rows)[informative]


def kmeans(
    rows: FloatArray,
    n_clusters: int,
    random: Random,
    scale: FloatArray | float = 1.0,
    thorough: bool = True,
    steps: int = 1,
    most_runs: int = 10,
) -> tuple[FloatArray, IntArray]:
    """The centers and labels of finite rows, with distances measured in units of ``scale``.

    A thorough search keeps the best of several runs, and ends once three have found it. Otherwise
    the result is ``steps`` from random k-means++ seeds, and varies, which is what restarts need.
    """
    points = Points(rows, scale)
    if not thorough:
        return points.finish(points.seed(random.random((n_clusters, 1))), steps, 0.0)
    n_runs = min(most_runs, max(3, _RESTART_BUDGET // (rows.size * n_clusters)))
    uniforms = random.random((n_runs, n_clusters, 2 + int(math.log(n_clusters))))
    # Wide rows tell clusters apart so well that a part of them will do to compare the runs.
    enough = max(256, 50 * n_clusters, 2**16 // rows.shape[1])
    wide = rows.shape[1] > 32 and len(rows) > 2 * enough
    trial = Points(rows_at(rows, scattered(len(rows), enough)), points) if wide else points
    best, centers, agreeing = math.inf, uniforms, 0
    for run in range(n_runs):
        candidate = trial.seed(uniforms[run])
        inertia = trial.refine(candidate, 20, 1e-3)
        agreeing = 1 if inertia < 0.995 * best else agreeing + (inertia <= 1.005 * best)
        if not run or inertia < best * (1 - 1e-9):
            best, centers = inertia, candidate
        if agreeing == 3:
            break
    return points.finish(centers, 50, 1e-6)


def column_means(rows: Array) -> FloatArray:
    """As ``rows.mean(axis=0)``, which is several times slower for a few columns."""
    return np.asarray(np.ones(len(rows)) @ rows / len(rows))


def matching(centers: FloatArray, targets: FloatArray, scale: FloatArray | float = 1.0) -> IntArray:
    """The order of the centers that puts each nearest to the target in its place."""
    if (targets == targets[0]).all():
        return np.arange(len(centers))
    from scipy.optimize import linear_sum_assignment

    origin = centers.mean(axis=0)
    closeness = ((targets - origin) / scale) @ ((centers - origin) / scale).T
    return np.asarray(linear_sum_assignment(closeness, maximize=True)[1])
