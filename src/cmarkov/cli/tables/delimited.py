"""CSV and TSV files. PyArrow parses them block by block, and keeps each cell as text."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import IO, Any, NamedTuple

import numpy as np

from cmarkov._native.cells import survey
from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import Array, BoolArray
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.blocks import (
    MAX_ROW_BYTES,
    NO_SEPARATOR,
    SPACES,
    Block,
    Layout,
    Record,
    is_blank,
    is_utf8,
    read_lines,
    row_starts,
)
from cmarkov.cli.tables.columns import ColumnBuilder
from cmarkov.cli.tables.header import SEPARATORS, Header, find_header
from cmarkov.cli.tables.numbers import may_group_with_points
from cmarkov.cli.tables.strays import SUMMARY_ADVICE, nameless_end, summaries, unit_in
from cmarkov.cli.tables.table import Table

_HEAD_LINES, _LAST_ROWS, _BLOCKS_PER_THREAD = 1000, 200, 4


class _Parsed(NamedTuple):
    block: Block
    cells: dict[int, Cells]
    lines: range | Array  #: of the rows that are not blank
    joined: list[int]  #: the first line, if any, at which stray quotation marks may join rows


class DelimitedTable(Table):
    def load(self, file: IO[bytes], wanted: Sequence[str], whole: bool) -> None:
        csv.field_size_limit(4 * MAX_ROW_BYTES)  # a row within a few blocks may exceed its limit
        blocks = read_lines(file, self.name, self.options.encoding)
        header, below = self._read_header(next(blocks, Block(b"", range(1, 1))), wanted)
        self.names, self.separator = header.names, header.separator
        self._loaded, used = self._chosen(wanted, whole), list(map(self.column, wanted))
        self._layout = Layout.of(self.name, header)
        self.doubts_point = self._layout.separator == ";" or may_group_with_points(header.below)
        blocks = self._layout.whole_rows(chain([below] * bool(below.text), blocks))
        last = self._read_rows(blocks, used)
        if not self.options.all_rows:
            self._check_strays(header, last, used)

    def places(self, rows: Sequence[int]) -> list[str]:
        lines = np.concatenate([np.asarray(part, np.int64) for part in self._lines])
        return [f"line {lines[row]}" for row in rows]

    def _read_header(self, first: Block, wanted: Sequence[str]) -> tuple[Header, Block]:
        """The header, and the lines of the first block that follow it."""
        head = b"".join(islice(io.BytesIO(first.text), _HEAD_LINES)).decode()
        self.needs_mark = head.startswith("\ufeff") or not is_utf8(self.options.encoding)
        head = head.lstrip("\ufeff")
        header = find_header(self.name, head[:MAX_ROW_BYTES], wanted)
        if "".join(head.split("\n", header.first_line - 1)[:-1]).strip(SEPARATORS):
            self.note(f"the header is on line {header.first_line}; the lines above it are skipped")
        below = first.text.split(b"\n", header.last_line)[-1]
        return header, Block(below, first.lines[header.last_line :], b'"' in below)

    def _read_rows(self, blocks: Iterator[Block], used: list[int]) -> list[Block]:
        """Fill the columns, and return the last blocks that hold data."""
        self._lines: list[range | Array] = []
        builders = {column: ColumnBuilder(column in used) for column in self._loaded}
        last: list[Block] = []
        joined: list[int] = []
        n_seen = n_inner = 0
        for block, cells, lines, doubted in self._parse_all(blocks):
            joined += doubted
            if len(lines):
                for column, builder in builders.items():
                    builder.add(cells[column])
                self._lines.append(lines)
                last = [*last[-1:], block]
                trailing = 0 if lines is block.lines else np.greater(block.lines, lines[-1]).sum()
                n_inner = n_seen + len(block.lines) - int(trailing)
            n_seen += len(block.lines)
        self.columns = {column: builders.pop(column).finish() for column in self._loaded}
        self._count_rows()
        if blank := n_inner - self.n_rows:
            self.note(
                f"skipped {blank:,} blank row{'s' * (blank > 1)}; write NA for a missing value"
            )
        if joined:
            self.note(
                f"a quotation mark on line {joined[0]} joins the next line to its row; if they are "
                "separate rows, delete the mark"
            )
        return last

    def _parse_all(self, blocks: Iterator[Block]) -> Iterator[_Parsed]:
        n_threads = thread_count(self.options.jobs)
        while some := list(islice(blocks, _BLOCKS_PER_THREAD * n_threads if n_threads > 1 else 1)):
            yield from map_chunks(self._parse, some, n_threads)

    def _parse(self, block: Block) -> _Parsed:
        layout = self._layout
        unnamed = range(layout.n_names, layout.width)
        columns = sorted({0, *self._loaded, *unnamed})
        try:
            cells = self._cells(block, columns)
        except pa.ArrowInvalid:  # some row has more or fewer cells than the usual one
            block = layout.rewritten(layout.records([block.text], int(block.lines[0])))
            cells = self._cells(block, columns)
        joined = []
        if block.has_quotes and len(cells[0]) != survey(block.text)[0]:  # a cell has a line break
            starts = row_starts(block.text)
            block = block._replace(lines=block.lines[0] + starts)
            joined = [int(block.lines[row]) for row in layout.joined_rows(block.text, starts)[:1]]
        if len(cells[0]) != len(block.lines):
            raise ValueError(
                f"{self.name}: it is unclear whether lines {block.lines[0]} to {block.lines[-1]} "
                f"hold {len(cells[0]):,} or {len(block.lines):,} rows"
            )
        for column in unnamed:
            if not (is_empty := _is_blank(cells[column])).all():
                raise layout.wrong_width(block.lines[is_empty.argmin()], "more")
        if not (doubtful := self._doubtful_rows(cells)).size:
            return _Parsed(block, cells, block.lines, joined)
        is_kept = np.ones(len(block.lines), bool)
        is_kept[self._blank_rows(block, doubtful, cells)] = False
        kept = {column: arrow.select(cells[column], is_kept) for column in self._loaded}
        return _Parsed(block, kept, np.asarray(block.lines)[is_kept], joined)

    def _cells(self, block: Block, columns: Iterable[int], nulls: bool = False) -> dict[int, Cells]:
        """Some columns of a block. With ``nulls``, a cell without even quotation marks is null."""
        from pyarrow import csv as parser

        names = list(map(str, columns))
        table: Any = parser.read_csv(
            pa.BufferReader(block.text),
            parser.ReadOptions(
                use_threads=False,
                block_size=len(block.text) + 1,
                column_names=list(map(str, range(self._layout.width))),
            ),
            parser.ParseOptions(
                delimiter=self._layout.separator,
                quote_char=block.has_quotes and '"',
                ignore_empty_lines=False,
            ),
            parser.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                include_columns=names,
                null_values=[""],
                strings_can_be_null=nulls,
                quoted_strings_can_be_null=False,
            ),
        )
        return {
            int(name): column.chunk(0)
            if column.num_chunks == 1
            else pa.concat_arrays(column.chunks)
            for name, column in zip(names, table.columns, strict=True)
        }

    def _doubtful_rows(self, cells: dict[int, Cells]) -> Array:
        """The rows whose cells all start as those of a blank row or of the header could."""
        rows = np.empty(0, np.int64)
        for column, name in enumerate(self.names):
            if column not in cells:
                continue
            first = arrow.first_bytes(arrow.take(cells[column], rows) if column else cells[0])
            # Files joined end to end keep their byte order marks.
            starts = (name.lower(), name.upper(), "\ufeff", *SPACES)
            is_doubtful = first <= ord('"')
            for initial in {start.encode()[0] for start in starts if start}:
                is_doubtful |= first == initial
            rows = rows[is_doubtful] if column else np.flatnonzero(is_doubtful)
            if not rows.size:
                break
        return rows

    def _blank_rows(self, block: Block, rows: Array, cells: dict[int, Cells]) -> Array:
        """Those of some rows that are blank. One that repeats the header is refused."""
        if self._layout.separator == NO_SEPARATOR:
            lone = arrow.take(self._cells(block, [0], nulls=True)[0], rows)
            return rows[_is_blank(lone) & ~arrow.is_among(lone, [""])]
        blank = repeats = rows
        for column, name in enumerate(self.names):
            if column not in cells:
                cells = self._cells(block, range(len(self.names)))
            blank = blank[_is_blank(arrow.take(cells[column], blank))]
            bare = arrow.trim(arrow.take(cells[column], repeats), '\ufeff "')
            repeats = repeats[arrow.is_among(arrow.call("utf8_lower", bare), [name.lower()])]
            if not blank.size + repeats.size:
                break
        if repeats.size:
            raise ValueError(
                f"{self.name}, line {block.lines[repeats[0]]}: the header is repeated; "
                "delete this row"
            )
        return blank

    def _check_strays(self, header: Header, last: list[Block], used: list[int]) -> None:
        if self._layout.separator == NO_SEPARATOR:
            return
        head = [row for row in header.below if not is_blank(row)]
        if (unit := unit_in(head, used, self.options.missing)) is not None:
            raise ValueError(
                f"{self.name}, {self.places([0])[0]}: {unit!r:.40} looks like a unit; "
                + SUMMARY_ADVICE
            )
        tail = self._last_records(last)
        lines = [self._lines[0][0], *(line for line, _ in tail)]
        end = [row for _, row in tail]
        rows = [*head[:1], *end]
        self.n_nameless = 0 if 0 in used else len(nameless_end(head, end))
        for summary in summaries(head, end, used):
            shown = " ".join(" ".join(summary).split())
            raise ValueError(
                f"{self.name}, line {lines[rows.index(summary)]}: the row {f'{shown:.40}'!r} "
                f"looks like a summary or a footnote; {SUMMARY_ADVICE}"
            )

    def _last_records(self, blocks: list[Block]) -> list[Record]:
        found: list[Record] = []
        for block, lines in zip(blocks[::-1], self._lines[::-1], strict=False):
            if len(found) < _LAST_ROWS:
                first = int(lines[-_LAST_ROWS:][0])
                text = block.text.split(b"\n", first - int(block.lines[0]))[-1]
                records = self._layout.records([text], first)
                found[:0] = (record for record in records if not is_blank(record[1]))
        return found[-_LAST_ROWS:]


def _is_blank(cells: Cells) -> BoolArray:
    offsets, _ = arrow.to_bytes(arrow.trim(cells, SPACES))
    return np.asarray(offsets[1:] == offsets[:-1])
