"""A representative subset of the data, and k-means on it."""

import math

import numpy as np

from cmarkov._native.kmeans import Points
from cmarkov._typing import Array, FloatArray, IntArray, Random

# Roughly how many distance terms the restarts of one clustering may spend on a step.
_RESTART_BUDGET = 1_000_000


def subsample(X: Array, n_groups: int) -> FloatArray:
    """A float64 copy of enough rows to tell ``n_groups`` apart. NaN replaces infinities.

    A column that has values anywhere has some in the copy.
    """
    n_rows = len(X)
    size = max(2048, 50 * n_groups, min(n_rows // 32, 32768))
    rows = X[scattered(n_rows, size)].astype(np.float64)
    if X.dtype.kind != "f":
        return rows
    present = np.isfinite(rows)
    if present.all():
        return rows
    if n_rows > size:
        for column in np.flatnonzero(present.sum(axis=0) < size // 16):
            if np.isfinite(rows[:, column]).sum() < size // 16:
                known = np.flatnonzero(np.isfinite(X[:, column]))
                rows = np.concatenate([rows, X[known[scattered(len(known), size // 8)]]])
    rows[np.isinf(rows)] = np.nan
    return rows


def scattered(n_rows: int, size: int) -> slice | IntArray:
    """Multiples of the golden ratio cover the rows evenly and fall in step with no period."""
    if n_rows <= size:
        return slice(None)
    positions = np.arange(size) * ((math.sqrt(5) - 1) / 2)
    return np.asarray((positions - np.floor(positions)) * n_rows, dtype=np.int64)


def completed(rows: FloatArray, n_groups: int) -> FloatArray:
    """Rows without NaN: the complete ones if they are plenty, else gaps take the column's mean."""
    missing = np.isnan(rows)
    if not missing.any():
        return rows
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
) -> tuple[FloatArray, IntArray]:
    """The centers and labels of finite rows, with distances measured in units of ``scale``.

    A thorough search keeps the best of several runs, and ends once three have found it. Otherwise
    the result is one step from random k-means++ seeds, and varies, which is what restarts need.
    """
    origin = rows.mean(axis=0)
    points = Points((rows - origin) / scale)
    if thorough:
        n_runs = min(10, max(3, _RESTART_BUDGET // (rows.size * n_clusters)))
        uniforms = random.random((n_runs, n_clusters, 2 + int(math.log(n_clusters))))
        best, centers, agreeing = math.inf, np.empty(0), 0
        for draws in uniforms:
            candidate = points.seed(draws)
            inertia, _ = points.refine(candidate, 20, 1e-3)
            agreeing = 1 if inertia < 0.995 * best else agreeing + (inertia <= 1.005 * best)
            if inertia < best * (1 - 1e-9):
                best, centers = inertia, candidate
            if agreeing == 3:
                break
        _, labels = points.refine(centers, 50, 1e-6)
    else:
        centers = points.seed(random.random((n_clusters, 1)))
        _, labels = points.refine(centers, 1, 0.0)
    return origin + centers * scale, labels.astype(np.int64)


def cluster_means(rows: FloatArray, labels: IntArray, n_clusters: int, pull: float) -> FloatArray:
    """Each cluster's mean, as if it also held ``pull`` rows at the overall mean."""
    sums = np.array([np.bincount(labels, column, n_clusters) for column in rows.T]).T
    counts = np.bincount(labels, minlength=n_clusters)
    return np.asarray((sums + pull * rows.mean(axis=0)) / (counts[:, None] + pull))
