"""CSV and TSV files. They are split block by block, and each cell is kept as text."""

import csv
import io
from collections import Counter, deque
from collections.abc import Sequence
from itertools import islice
from typing import IO, NamedTuple

import numpy as np

from cmarkov._native import rows as native
from cmarkov._native.cells import TextColumn, gather
from cmarkov._typing import Array
from cmarkov.cli.tables.columns import Column
from cmarkov.cli.tables.header import SEPARATORS, Header, find_header, sample_rows
from cmarkov.cli.tables.numbers import may_group_with_points
from cmarkov.cli.tables.source import Source
from cmarkov.cli.tables.strays import SUMMARY_ADVICE, nameless_end, summaries, unit_in
from cmarkov.cli.tables.table import Table

MAX_ROW_BYTES = 1 << 21
_HEAD_LINES, _LAST_ROWS = 1000, 200
_SPACES = " \t\xa0\u3000"  #: what a blank cell may hold
_FAULTS = {
    native.TOO_FEW: (
        "this row has fewer cells than the header's {}; complete it, or delete it if it is not data"
    ),
    native.TOO_MANY: (
        "this row has more cells than the header's {}; put quotes round a value that holds the "
        "separator, and name every column"
    ),
    native.OPEN_QUOTE: (
        "a quotation mark is not closed where its cell ends; inside a quoted cell, write it "
        'twice ("")'
    ),
    native.TOO_LONG: "a row may have at most 2 MB; check that its quotation marks are closed",
    native.HEADER_AGAIN: "the header is repeated; delete this row",
}


class _Block(NamedTuple):
    """Whole rows from a given line on, and the lines of those that hold data."""

    text: bytes
    line: int
    lines: range | Array


class DelimitedTable(Table):
    def load(self, file: IO[bytes], wanted: Sequence[str], whole: bool) -> None:
        source = Source(file, self.name, self.options.encoding)
        self._header = header = self._read_header(source, wanted)
        self.names, self.separator = header.names, header.separator
        loaded, used = self._chosen(wanted, whole), list(map(self.column, wanted))
        # With no separator in the header, a comma below it belongs to the value.
        self._is_split = len(header.cells) > 1
        has_semicolons = self._is_split and self.separator == ";"
        self.doubts_point = has_semicolons or may_group_with_points(header.below)
        last = self._read_rows(source, loaded, used)
        if self._is_split and not self.options.all_rows:
            self._check_strays(last, used)

    def places(self, rows: Sequence[int]) -> list[str]:
        lines = np.concatenate([np.asarray(part, np.int64) for part in self._lines])
        return [f"line {lines[row]}" for row in rows]

    def _read_header(self, source: Source, wanted: Sequence[str]) -> Header:
        while len(source.text) <= MAX_ROW_BYTES and not source.has_ended:
            source.read_more()
        lines = list(islice(io.BytesIO(source.text[: MAX_ROW_BYTES + 1]), _HEAD_LINES))
        if lines and not lines[-1].endswith(b"\n"):
            del lines[-1]
            if not lines:
                raise ValueError(f"{self.name}, line 1: {_FAULTS[native.TOO_LONG]}")
        head = b"".join(lines).decode()
        self.needs_mark = head.startswith("\ufeff") or not source.is_utf8
        head = head.lstrip("\ufeff")
        csv.field_size_limit(2 * MAX_ROW_BYTES)
        header = find_header(self.name, head, wanted)
        if "".join(head.split("\n", header.first_line - 1)[:-1]).strip(SEPARATORS):
            self.note(f"the header is on line {header.first_line}; the lines above it are skipped")
        source.use(sum(map(len, lines[: header.last_line])), header.last_line + 1)
        return header

    def _splitter(self, columns: list[int], line: int) -> native.Splitter:
        separator = self.separator if self._is_split else "\n"
        width, widest = _widths(self._header) if self._is_split else (1, 1)
        names = map(_in_both_cases, self.names)
        return native.Splitter(ord(separator), names, width, widest, MAX_ROW_BYTES, columns, line)

    def _read_rows(self, source: Source, loaded: list[int], used: list[int]) -> deque[_Block]:
        """Fill the columns, and return the blocks that hold the last rows."""
        self._lines: list[range | Array] = []
        splitter = self._splitter(loaded, source.line)
        builders = [TextColumn(may_repeat) for may_repeat in np.isin(loaded, used).tolist()]
        last: deque[_Block] = deque()
        while True:
            content, spans, lines = splitter.split(source.text)
            progress = splitter.progress
            if splitter.fault:
                raise self._fault(progress["line"], splitter.fault)
            if len(lines):
                gather(content, spans, builders)
                self._lines.append(lines)
                last.append(_Block(source.text[: progress["offset"]], source.line, lines))
                while sum(len(block.lines) for block in islice(last, 1, None)) >= _LAST_ROWS:
                    last.popleft()
            source.use(progress["offset"], progress["line"])
            if source.has_ended:
                break
            source.read_more()
        if source.text:
            raise self._fault(source.line, native.OPEN_QUOTE)
        self.columns = dict(zip(loaded, map(Column.from_text, builders), strict=True))
        self._count_rows()
        if blank := progress["n_inner"]:
            self.note(
                f"skipped {blank:,} blank row{'s' * (blank > 1)}; write NA for a missing value"
            )
        if joined := progress["joined_line"]:
            self.note(
                f"a quotation mark on line {joined} joins the next line to its row; if they are "
                "separate rows, delete the mark"
            )
        return last

    def _fault(self, line: int, fault: int) -> ValueError:
        return ValueError(f"{self.name}, line {line}: {_FAULTS[fault].format(len(self.names))}")

    def _check_strays(self, last: deque[_Block], used: list[int]) -> None:
        head = [row for row in self._header.below if not _is_blank(row)]
        if (unit := unit_in(head, used, self.options.missing)) is not None:
            raise ValueError(
                f"{self.name}, {self.places([0])[0]}: {unit!r:.40} looks like a unit; "
                + SUMMARY_ADVICE
            )
        tail = self._last_rows(last)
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

    def _last_rows(self, blocks: deque[_Block]) -> list[tuple[int, list[str]]]:
        """Their lines and all their cells, read as the rows below the header were."""
        lines = [int(line) for block in blocks for line in block.lines[-_LAST_ROWS:]][-_LAST_ROWS:]
        rows: list[list[str]] = []
        for text, line, _ in blocks:
            text = text.split(b"\n", max(lines[0] - line, 0))[-1]
            rows += (
                row for row in sample_rows(text.decode(), self.separator) if not _is_blank(row)
            )
        return list(zip(lines, rows, strict=False))


def _widths(header: Header) -> tuple[int, int]:
    """The cells of a usual row, and the most that any may have."""
    n_names, n_cells = len(header.names), len(header.cells)
    rows = [row for row in header.below if len(row) >= n_names and not _is_blank(row)]
    # One more empty cell is harmless, unless it may have been pushed along, as by 1,234.
    may_end_empty = any(len(row) <= n_cells and not row[n_names - 1] for row in rows)
    widest = n_cells + (not may_end_empty)
    widths = Counter(len(row) for row in rows if len(row) <= widest)
    return max(widths, key=widths.__getitem__, default=n_names), widest


def _in_both_cases(name: str) -> tuple[bytes, bytes]:
    lower, upper, given = name.lower().encode(), name.upper().encode(), name.encode()
    return (lower, upper) if len(lower) == len(upper) == len(given) else (given, given.swapcase())


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(_SPACES)
