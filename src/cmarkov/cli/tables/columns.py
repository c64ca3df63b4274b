"""The cells of one column. Where they repeat, each distinct one is held and converted once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cmarkov._native.cells import TextNumbering
from cmarkov._threads import map_chunks
from cmarkov._typing import Array, BoolArray
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa

Result = TypeVar("Result")

_PIECE_CELLS, _FEWEST_CELLS, _MOST_JOINED = 1 << 16, 1 << 13, 32


class Column(NamedTuple):
    """Row ``i`` holds cell ``codes[i]`` of the pieces, or cell ``i`` if there are no codes.

    Every cell belongs to some row.
    """

    pieces: list[Cells]
    codes: Array | None = None

    @classmethod
    def from_chunks(cls, chunked: Any) -> "Column":
        chunks = [chunk for chunk in chunked.chunks if len(chunk)]
        if not pa.types.is_dictionary(chunked.type) or not chunks:
            return cls([piece for chunk in chunks for piece in _cut(chunk)])
        # Each chunk has its own dictionary, in which some entries may have no row.
        numbering, rows = TextNumbering(), []
        for chunk in chunks:
            entries = pa.concat_arrays([arrow.as_text(chunk.dictionary), arrow.from_texts([""])])
            indices = arrow.to_numpy(arrow.cast(chunk.indices, pa.int32()), "i4", len(entries) - 1)
            is_used, numbers = np.zeros(len(entries), bool), np.zeros(len(entries), np.int32)
            is_used[indices] = True
            numbers[is_used] = _number(numbering, [arrow.select(entries, is_used)])
            rows.append(arrow.look_up(numbers, indices))
        return cls([arrow.from_bytes(*numbering.texts())], np.concatenate(rows))

    @property
    def kind(self) -> Any:
        """The Arrow type of the cells."""
        return self.pieces[0].type

    @property
    def n_rows(self) -> int:
        return sum(map(len, self.pieces)) if self.codes is None else len(self.codes)

    def map(self, convert: Callable[[Cells], Result], n_jobs: int | None) -> list[Result]:
        """What a function makes of each piece."""
        return list(map_chunks(convert, self.pieces, n_jobs))

    def convert(self, how: Callable[[Cells], Array | None], n_jobs: int | None) -> Any:
        """A value for each row from a function of a piece, or None as soon as that gives None."""
        values, end = None, 0
        for some in map_chunks(how, self.pieces, n_jobs):
            if some is None:
                return None
            if values is None:  # filling it as they come lets each piece reuse the last's memory
                values = np.empty(sum(map(len, self.pieces)), some.dtype)
            values[end : (end := end + len(some))] = some
        return None if values is None else self.per_row(values)

    def per_row(self, values: Array) -> Array:
        """From a value for each cell, one for each row."""
        return values if self.codes is None else arrow.look_up(values, self.codes)

    def cell_of(self, row: int) -> int:
        return row if self.codes is None else int(self.codes[row])

    def first_row(self, where: BoolArray) -> int:
        """The first row that holds one of some cells."""
        return int(np.argmax(where if self.codes is None else where[self.codes]))

    def rows(self) -> Any:
        """A chunked array with a cell for each row."""
        if self.codes is None:
            return pa.chunked_array(self.pieces)
        return pa.chunked_array([arrow.take(self.pieces[0], part) for part in _cut(self.codes)])

    def texts(self, start: int, stop: int) -> Cells:
        """Some rows, as text."""
        if self.codes is not None:
            return arrow.take(self.pieces[0], self.codes[start:stop])
        return pa.concat_arrays(list(map(arrow.as_text, self.rows()[start:stop].chunks)))

    def distinct(self) -> tuple[Cells, Array]:
        """The distinct cells, as text, and each row's position among them."""
        return distinct(self.pieces) if self.codes is None else (self.pieces[0], self.codes)


class ColumnBuilder:
    """Takes text block by block. The first block shows whether it repeats."""

    def __init__(self, may_repeat: bool) -> None:
        self._numbering = TextNumbering() if may_repeat else None
        self._parts: list[Cells] = []
        self._codes: list[Array] = []
        self._n_loose = 0

    def add(self, cells: Cells) -> None:
        parts = self._parts
        if self._numbering is not None:
            codes = _number(self._numbering, [cells])
            if self._codes or 2 * self._numbering.n_known <= len(cells):
                self._codes.append(codes)
                return
            self._numbering = None
        parts.append(cells)
        # A wide block has few rows, and a call on each would cost more than the work.
        self._n_loose += 1
        if self._n_loose == _MOST_JOINED or self._n_loose * len(cells) >= _FEWEST_CELLS:
            self._join()

    def _join(self) -> None:
        if self._n_loose > 1:
            self._parts[-self._n_loose :] = [pa.concat_arrays(self._parts[-self._n_loose :])]
        self._n_loose = 0

    def finish(self) -> Column:
        self._join()
        if self._numbering is None or not self._codes:
            return Column(self._parts)
        texts = arrow.from_bytes(*self._numbering.texts())
        return Column([texts], np.concatenate(self._codes))


def distinct(pieces: Sequence[Cells]) -> tuple[Cells, Array]:
    """The distinct cells of some pieces, as text, and each cell's position among them."""
    if pa.types.is_primitive(kind := pieces[0].type) and kind != pa.null():
        options = arrow.kernels.DictionaryEncodeOptions("encode")
        coded = arrow.call("dictionary_encode", pa.chunked_array(pieces), options=options).chunks
        codes = np.concatenate([arrow.to_numpy(piece.indices, np.int32) for piece in coded])
        return arrow.as_text(coded[-1].dictionary), codes
    codes = _number(numbering := TextNumbering(), pieces)
    return arrow.from_bytes(*numbering.texts()), codes


def _number(numbering: TextNumbering, pieces: Sequence[Cells]) -> Array:
    codes, end = np.empty(sum(map(len, pieces)), np.int32), 0
    for piece in pieces:
        numbering.add(*arrow.to_bytes(arrow.as_text(piece)), codes[end : (end := end + len(piece))])
    return codes


def _cut(cells: Any) -> list[Any]:
    return [cells[start : start + _PIECE_CELLS] for start in range(0, len(cells), _PIECE_CELLS)]
