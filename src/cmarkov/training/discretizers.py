"""Turns continuous readings into symbols for a categorical model."""

import math
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from cmarkov._checks import as_table, require
from cmarkov._native.discretize import intervals, nearest
from cmarkov._threads import map_chunks
from cmarkov._typing import Array, ArrayLike, IntArray, Seed
from cmarkov.base.abstract import _column_names
from cmarkov.base.estimator import as_random, check_integer
from cmarkov.emissions.clustering import kmeans, subsample
from cmarkov.emissions.parameters import check_axes, finite, positive, spread_over

MAX_SYMBOLS = 2**24
MAX_CENTERS = 2**14
_BLOCK_VALUES, _BLOCK_ROWS = 2**15, 512


class _Discretizer:
    n_features: int
    #: The names of the columns it was made from, if they had any.
    columns: list[Any] | None = None

    def encode(self, X: ArrayLike, *, n_jobs: int | None = None) -> Array:
        """The symbol of each row. A row with a missing value gets NaN, which makes them float."""
        table = as_table(X)
        n_rows, width = table.shape
        if width != self.n_features:
            raise ValueError(f"X has {width} features, but expected {self.n_features}")
        if self.columns is not None and (names := _column_names(X)) not in (None, self.columns):
            raise ValueError(f"X has the columns {names}, but expected {self.columns}, in order")
        symbols = np.empty(n_rows, np.int64)
        if n_rows * width <= _BLOCK_VALUES:
            gaps = self._fill(table, symbols, 0)
        else:
            gaps = self._fill_in_blocks(table, symbols, n_jobs)
        return np.where(symbols < 0, np.nan, symbols) if gaps else symbols

    def _fill_in_blocks(self, table: Array, symbols: IntArray, n_jobs: int | None) -> bool:
        step = max(_BLOCK_ROWS, _BLOCK_VALUES // self.n_features)

        def work(first: int) -> bool:
            return self._fill(table[first : first + step], symbols[first : first + step], first)

        firsts = range(0, len(table), step)
        return sum(map_chunks(work, firsts, n_jobs) if len(firsts) > 8 else map(work, firsts)) > 0

    def _fill(self, rows: Array, symbols: IntArray, first: int) -> bool:
        """Write the symbols of a block, or -1 where a value is missing. Returns whether any is."""
        raise NotImplementedError

    def _named(self, columns: Any) -> Self:
        if columns is not None and not (
            isinstance(columns, list) and len(columns) == self.n_features
        ):
            raise ValueError("there must be a name for each feature")
        self.columns = columns
        return self


class Thresholds(_Discretizer):
    """Symbols by interval: 0 below the first edge, 1 from it to below the second, and so on.

    ``edges`` is an increasing list, or one such list for each feature. With several features, a
    symbol is a combination of intervals, in which the last feature varies fastest.

    Attributes:
        edges: an array for each feature.
        n_symbols: the size of the alphabet, to pass as the model's ``n_features``.
    """

    def __init__(self, edges: Any) -> None:
        lists = list(edges) if isinstance(edges, Iterable) else [edges]
        if not any(map(np.ndim, lists)):
            lists = [lists]
        self.edges = [finite("edges", each).copy() for each in lists]
        for each in self.edges:
            if each.ndim != 1:
                raise ValueError("edges must be a list of numbers, or one for each feature")
            require(np.diff(each, prepend=-np.inf) > 0, each, "edges", "must exceed the one before")
        self.n_features = len(self.edges)
        self.n_symbols = math.prod(len(each) + 1 for each in self.edges)
        if self.n_symbols > MAX_SYMBOLS:
            raise ValueError(
                f"these edges make more than {MAX_SYMBOLS:,} symbols; for many features use "
                "VectorQuantizer"
            )

    @classmethod
    def from_quantiles(cls, X: ArrayLike, n_bins: int) -> Self:
        """``n_bins`` equally frequent intervals a feature; fewer where many values are equal."""
        shares = np.arange(1, check_integer("n_bins", n_bins, 1, MAX_SYMBOLS)) / n_bins
        edges = []
        for index, column in enumerate(_filled_table(X).T):
            # Sorting is vectorised, and so quicker than selecting several ranks.
            values = np.sort(column).astype(np.float64, copy=False)
            values = values[values.searchsorted(-np.inf, "right") : values.searchsorted(np.inf)]
            if not values.size:
                raise ValueError(f"column {index} of X has no finite value")
            ranks = shares * (len(values) - 1)
            low, high = values[np.floor(ranks).astype(int)], values[np.ceil(ranks).astype(int)]
            cuts = low + (high - low) * (ranks % 1)
            # Nothing lies below the least value, so cut just above it instead.
            above = values[values.searchsorted(values[0], "right") :][:1]
            edges.append(
                np.unique(np.where(cuts > values[0], cuts, above)) if above.size else above
            )
        return cls(edges)._named(_column_names(X))

    def _fill(self, rows: Array, symbols: IntArray, first: int) -> bool:
        return intervals(rows, self.edges, symbols)

    def __repr__(self) -> str:
        return f"Thresholds({[each.tolist() for each in self.edges]})"

    def _to_state(self) -> dict[str, Any]:
        return {"edges": self.edges, "columns": self.columns}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["edges"])._named(state["columns"])


class VectorQuantizer(_Discretizer):
    """Symbols by the nearest of (n_symbols, n_features) ``centers``.

    Distances are Euclidean after each feature is divided by its ``scale``.

    Attributes:
        centers, scale: as given.
        n_symbols: the size of the alphabet, to pass as the model's ``n_features``.
    """

    def __init__(self, centers: ArrayLike, scale: ArrayLike = 1.0) -> None:
        self.centers = finite("centers", as_table(centers, "centers")).copy()
        check_axes("centers", self.centers, "n_symbols", "n_features")
        self.n_symbols, self.n_features = self.centers.shape
        self.scale = spread_over("scale", positive("scale", scale), (self.n_features,))

    @classmethod
    def from_data(
        cls, X: ArrayLike, n_symbols: int, *, standardize: bool = True, random_state: Seed = 0
    ) -> Self:
        """Centers from k-means on an evenly spread sample of the complete rows, in sorted order.

        With ``standardize``, the scale is each feature's standard deviation, so units do not
        matter. There are fewer symbols if there are fewer distinct rows.
        """
        check_integer("n_symbols", n_symbols, 1, MAX_CENTERS)
        table = _filled_table(X)
        if table.dtype.kind == "f" and not np.isfinite(table.sum()):
            table = table[np.isfinite(table).all(axis=1)]
        if len(table) < n_symbols:
            raise ValueError(f"X has {len(table):,} complete rows, too few for {n_symbols} symbols")
        rows = subsample(table, 4 * n_symbols)
        scale: Any = (
            np.where(np.ptp(rows, axis=0) > 0, rows.std(axis=0), 1.0) if standardize else 1.0
        )
        centers, labels = kmeans(rows, n_symbols, as_random(random_state), scale)
        return cls(np.unique(centers[np.unique(labels)], axis=0), scale)._named(_column_names(X))

    def _fill(self, rows: Array, symbols: IntArray, first: int) -> bool:
        if not nearest(rows, self.centers, self.scale, symbols):
            return False
        for row in np.flatnonzero((symbols < 0) & ~np.isnan(rows).any(axis=1))[:1]:
            raise ValueError(f"row {first + row} of X is infinitely far from every center")
        return True

    def __repr__(self) -> str:
        return f"<VectorQuantizer: {self.n_symbols:,} centers of {self.n_features:,} features>"

    def _to_state(self) -> dict[str, Any]:
        return {"centers": self.centers, "scale": self.scale, "columns": self.columns}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(state["centers"], state["scale"])._named(state["columns"])


def _filled_table(X: ArrayLike) -> Array:
    table = as_table(X)
    if not table.size:
        raise ValueError(f"there is nothing to learn from: X has shape {table.shape}")
    return table
