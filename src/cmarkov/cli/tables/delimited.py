"""CSV and TSV files. PyArrow parses them block by block, and keeps each cell as text."""

import codecs
import csv
import io
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import IO, Any, NamedTuple

import numpy as np

from cmarkov._threads import map_chunks, thread_count
from cmarkov._typing import Array, BoolArray
from cmarkov.cli.tables import arrow
from cmarkov.cli.tables.arrow import Cells, pa
from cmarkov.cli.tables.blocks import (
    NO_SEPARATOR,
    SPACES,
    TOO_LONG,
    Block,
    Fault,
    Layout,
    Record,
    is_blank,
    row_starts,
)
from cmarkov.cli.tables.columns import ColumnBuilder
from cmarkov.cli.tables.header import SEPARATORS, Header, find_header
from cmarkov.cli.tables.numbers import may_group_with_points
from cmarkov.cli.tables.source import MAX_ROW_BYTES, Source
from cmarkov.cli.tables.strays import SUMMARY_ADVICE, nameless_end, summaries, unit_in
from cmarkov.cli.tables.table import Table

_HEAD_LINES, _LAST_ROWS, _BLOCKS_PER_THREAD = 1000, 200, 4


class _Parsed(NamedTuple):
    block: Block
    cells: dict[int, Cells]
    lines: range | Array  #: of the rows that are not blank
    n_blank: int
    n_trailing: int  #: the blank rows after the last that is not
    joined: list[int]  #: the first line, if any, at which stray quotation marks may join rows


class DelimitedTable(Table):
    def load(self, file: IO[bytes], wanted: Sequence[str], whole: bool) -> None:
        csv.field_size_limit(2 * MAX_ROW_BYTES)
        source = Source(file, self.options.encoding)
        header = self._read_header(source, wanted)
        self.names, self.separator = header.names, header.separator
        self._loaded, used = self._chosen(wanted, whole), list(map(self.column, wanted))
        self._layout = Layout.of(header)
        self.doubts_point = self._layout.separator == ";" or may_group_with_points(header.below)
        last = self._read_rows(self._layout.blocks(source), used)
        if not self.options.all_rows:
            self._check_strays(header, last, used)

    def places(self, rows: Sequence[int]) -> list[str]:
        lines = np.concatenate([np.asarray(part, np.int64) for part in self._lines])
        return [f"line {lines[row]}" for row in rows]

    def _error(self, fault: Fault) -> ValueError:
        return ValueError(f"{self.name}, line {fault[0]}: {fault[1]}")

    def _read_header(self, source: Source, wanted: Sequence[str]) -> Header:
        lines = list(islice(io.BytesIO(source.peek(MAX_ROW_BYTES)[0]), _HEAD_LINES))
        if len(lines) < _HEAD_LINES and source.fault:
            raise self._error(source.fault)
        if source.is_full and not lines:
            raise self._error((1, TOO_LONG))
        head = b"".join(lines).replace(b"\r", b"").decode()
        self.needs_mark = head.startswith("\ufeff") or not source.is_utf8
        head = head.lstrip("\ufeff")
        header = find_header(self.name, head, wanted)
        if "".join(head.split("\n", header.first_line - 1)[:-1]).strip(SEPARATORS):
            self.note(f"the header is on line {header.first_line}; the lines above it are skipped")
        source.use(sum(map(len, lines[: header.last_line])), header.last_line)
        return header

    def _read_rows(self, blocks: Iterator[Block], used: list[int]) -> deque[_Parsed]:
        """Fill the columns, and return the blocks that hold the last rows."""
        self._lines: list[range | Array] = []
        may_repeat = set(used)
        builders = {column: ColumnBuilder(column in may_repeat) for column in self._loaded}
        last: deque[_Parsed] = deque()
        joined: list[int] = []
        n_blank = n_inner = 0
        for parsed in self._parse_all(blocks):
            joined += parsed.joined
            n_blank += parsed.n_blank
            if len(parsed.lines):
                for column, builder in builders.items():
                    builder.add(parsed.cells[column])
                self._lines.append(parsed.lines)
                n_inner = n_blank - parsed.n_trailing
                last.append(parsed._replace(cells={}))
                while sum(len(later.lines) for later in islice(last, 1, None)) >= _LAST_ROWS:
                    last.popleft()
        self.columns = {column: builders.pop(column).finish() for column in self._loaded}
        self._count_rows()
        if n_inner:
            self.note(
                f"skipped {n_inner:,} blank row{'s' * (n_inner > 1)}; write NA for a missing value"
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
        if block.fault and not block.text:
            raise self._error(block.fault)
        layout = self._layout
        unnamed = range(layout.n_names, layout.width)
        try:
            cells = self._cells(block, sorted({0, *self._loaded, *unnamed}))
        except pa.ArrowInvalid:  # some row has more or fewer cells than the usual one
            if (rewritten := layout.rewritten(block.text, block.lines[0])).text == block.text:
                raise
            return self._parse(rewritten._replace(fault=rewritten.fault or block.fault))
        lines: range | Array = block.lines
        joined = []
        if block.has_quotes and len(cells[0]) != len(lines):  # a cell has a line break
            if b"\r" in block.text:
                return self._parse(block._replace(text=block.text.replace(b"\r", b"")))
            starts = row_starts(block.text)
            lines = block.lines[0] + starts
            joined = lines[layout.joined_rows(block.text, starts)[:1]].tolist()
        if len(cells[0]) != len(lines):
            raise ValueError(
                f"{self.name}: it is unclear whether lines {lines[0]} to {lines[-1]} "
                f"hold {len(cells[0]):,} or {len(lines):,} rows"
            )
        blank, repeats = self._blanks_and_headers(block, cells)
        faults = [(lines[row], "the header is repeated; delete this row") for row in repeats[:1]]
        for column in unnamed:
            if not (is_empty := _is_blank(cells[column])).all():
                faults.append((lines[is_empty.argmin()], layout.wrong_width("more")))
        if fault := min(faults, default=block.fault):
            raise self._error(fault)
        if not blank.size:
            return _Parsed(block, cells, lines, 0, 0, joined)
        is_kept = np.ones(len(lines), bool)
        is_kept[blank] = False
        kept = {column: arrow.select(cells[column], is_kept) for column in self._loaded}
        n_trailing = int(is_kept[::-1].argmax())
        return _Parsed(block, kept, np.asarray(lines)[is_kept], blank.size, n_trailing, joined)

    def _cells(self, block: Block, columns: Iterable[int], nulls: bool = False) -> dict[int, Cells]:
        """Some columns of a block. With ``nulls``, a cell without even quotation marks is null."""
        from pyarrow import csv as parser

        names = list(map(str, columns))
        # PyArrow drops one byte order mark from the start, where it belongs to a cell.
        text = codecs.BOM_UTF8 * block.text.startswith(codecs.BOM_UTF8) + block.text
        table: Any = parser.read_csv(
            pa.BufferReader(text),
            parser.ReadOptions(
                use_threads=False,
                block_size=len(text) + 1,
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

    def _blanks_and_headers(self, block: Block, cells: dict[int, Cells]) -> tuple[Array, Array]:
        """The rows that are blank, and those that repeat the header."""
        if not (rows := self._doubtful_rows(cells)).size:
            return rows, rows
        if self._layout.separator == NO_SEPARATOR:
            lone = arrow.take(self._cells(block, [0], nulls=True)[0], rows)
            return rows[_is_blank(lone) & ~arrow.is_among(lone, [""])], rows[:0]
        blank = repeats = rows
        for column, name in enumerate(self.names):
            if column not in cells:
                cells = self._cells(block, range(len(self.names)))
            blank = blank[_is_blank(arrow.take(cells[column], blank))]
            bare = arrow.trim(arrow.take(cells[column], repeats), '\ufeff "')
            repeats = repeats[arrow.is_among(arrow.call("utf8_lower", bare), [name.lower()])]
            if not blank.size + repeats.size:
                break
        return blank, repeats

    def _check_strays(self, header: Header, last: deque[_Parsed], used: list[int]) -> None:
        if self._layout.separator == NO_SEPARATOR:
            return
        head = [row for row in header.below if not is_blank(row)]
        if (unit := unit_in(head, used, self.options.missing)) is not None:
            raise ValueError(
                f"{self.name}, {self.places([0])[0]}: {unit!r:.40} looks like a unit; "
                + SUMMARY_ADVICE
            )
        tail = self._last_records(last)
        lines = [self._lines[0][0]] * len(head[:1]) + [line for line, _ in tail]
        end = [row for _, row in tail]
        rows = [*head[:1], *end]
        self.n_nameless = 0 if 0 in used else len(nameless_end(head, end))
        for summary in summaries(head, end, used):
            shown = " ".join(" ".join(summary).split())
            raise ValueError(
                f"{self.name}, line {lines[rows.index(summary)]}: the row {f'{shown:.40}'!r} "
                f"looks like a summary or a footnote; {SUMMARY_ADVICE}"
            )

    def _last_records(self, last: deque[_Parsed]) -> list[Record]:
        """Without spaces before the cells, like the rows below the header."""
        first = [int(line) for each in last for line in each.lines[-_LAST_ROWS:]][-_LAST_ROWS:][0]
        found: list[Record] = []
        for block, *_ in last:
            start = max(first, block.lines[0])
            text = block.text.split(b"\n", start - block.lines[0])[-1]
            for line, cells in self._layout.records(text, start):
                if not is_blank(cells):
                    found.append((line, [cell.lstrip(" ") for cell in cells]))
        return found


def _is_blank(cells: Cells) -> BoolArray:
    offsets, _ = arrow.to_bytes(arrow.trim(cells, SPACES))
    return np.asarray(offsets[1:] == offsets[:-1])
