"""Cuts a text file into blocks of whole rows, and knows the line on which each row starts.

PyArrow's parser is quick but forgiving: a stray quotation mark can make it swallow the rows that
follow. So it is given only blocks whose marks pair up. The strict `csv` module rewrites the rest.
"""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cmarkov._typing import Array
from cmarkov.cli.tables.header import Header
from cmarkov.cli.tables.source import Source, count_lines

NO_SEPARATOR = "\x1f"
SPACES = " \t\xa0\u3000"  #: what a blank cell may hold
TOO_LONG = "a row may have at most 2 MB; check that its quotation marks are closed"
_MISQUOTED = (
    'a quotation mark is not closed where its cell ends; inside a quoted cell, write it twice ("")'
)
_MOST_SPACES = 4
_NEWLINE, _QUOTE = b'\n"'

Record = tuple[int, list[str]]  #: the first line of a row, and its cells
Fault = tuple[int, str]  #: a line, and what is wrong with it


class Block(NamedTuple):
    """Whole rows of a `Source`."""

    text: bytes
    lines: range
    has_quotes: bool = True  #: if not, any quotation mark is an ordinary character
    fault: Fault | None = None  #: of what follows. It waits, so that earlier ones come first.


def row_starts(text: bytes) -> Array:
    """The line, from 0, on which each row starts, in text whose quotation marks pair up."""
    codes = np.frombuffer(text, np.uint8)
    marks_before = np.flatnonzero(codes == _QUOTE).searchsorted(np.flatnonzero(codes == _NEWLINE))
    return np.flatnonzero(np.append(0, marks_before[:-1]) % 2 == 0)


class Layout(NamedTuple):
    """What the rows of one file look like."""

    separator: str
    n_names: int
    width: int  #: the cells of a usual row, of which those beyond the names are empty
    widest: int

    @classmethod
    def of(cls, header: Header) -> "Layout":
        n_names, n_cells = len(header.names), len(header.cells)
        if n_cells == 1:  # with no separator in the header, a comma below it belongs to the value
            return cls(NO_SEPARATOR, 1, 1, 1)
        rows = [row for row in header.below if len(row) >= n_names and not is_blank(row)]
        # One more empty cell is harmless, unless it may have been pushed along, as by 1,234.
        may_end_empty = any(len(row) <= n_cells and not row[n_names - 1] for row in rows)
        widest = n_cells + (not may_end_empty)
        widths = Counter(len(row) for row in rows if len(row) <= widest)
        width = max(widths, key=widths.__getitem__, default=n_names)
        return cls(header.separator, n_names, width, widest)

    def blocks(self, source: Source) -> Iterator[Block]:
        """The rest of a file, up to its first fault."""
        size = 0
        while True:
            block, n_used = self._leading_rows(*source.peek(size))
            if block.text or block.fault:
                yield block
                if block.fault:
                    return
                source.use(n_used, len(block.lines))
                size = 0
            elif source.can_grow:
                size = 2 * source.n_bytes
            else:
                if source.n_bytes or source.fault:
                    problem = TOO_LONG if source.is_full else _MISQUOTED
                    yield block._replace(fault=source.fault or (source.line, problem))
                return

    def _leading_rows(self, text: bytes, lines: range) -> tuple[Block, int]:
        """The rows that end within some lines, and how many of the bytes they took."""
        if has_quotes := _QUOTE in text:
            codes = np.frombuffer(text, np.uint8)
            marks = np.flatnonzero(codes == _QUOTE)
            has_quotes = self._opens_a_cell(codes, marks)  # unlike that of 5" pipe
            if has_quotes and not self._pair_up(codes, marks):
                block = self.rewritten(text, lines[0])
                ends = np.append(0, np.flatnonzero(codes == _NEWLINE) + 1)
                return block, int(ends[len(block.lines)])
            cut = len(text)
            while has_quotes and (before := int(marks.searchsorted(cut))) % 2:  # inside a cell
                cut = text.rfind(b"\n", 0, marks[before - 1]) + 1
            text, lines = text[:cut], lines[: len(lines) - count_lines(text[cut:])]
        return Block(text, lines, has_quotes), len(text)

    def _opens_a_cell(self, codes: Array, marks: Array) -> bool:
        """Whether some mark may be the first thing in its cell, but for spaces."""
        for some in (marks[:1], marks):
            before = some - 1
            for _ in range(_MOST_SPACES):
                found = codes.take(before)
                if ((found == ord(self.separator)) | (found == _NEWLINE)).any():
                    return True
                before = before[found == ord(" ")] - 1
            if before.size:
                return True
        return False

    def _pair_up(self, codes: Array, marks: Array) -> bool:
        """Whether marks open cells and close them by turns. A doubled one closes and reopens."""
        # Before the first byte comes, in effect, the last, which is a line end.
        beside = np.concatenate([codes.take(marks[::2] - 1), codes.take(marks[1::2] + 1)])
        return not beside.tobytes().translate(None, f'{self.separator}\r\n"'.encode())

    def records(self, text: bytes, first_line: int) -> Iterator[Record]:
        """The rows that end within some lines, slowly and strictly."""
        edge = re.escape(self.separator)
        # A cell that is still open at the end matches too, so that nothing inside it does.
        padded = rf'(?<![^{edge}\n]) *+("(?:[^"]++|"")*+(?:"|\Z)) *+(?![^{edge}\n])'
        decoded = text.replace(b"\r", b"").decode()
        if ' "' in decoded or '" ' in decoded:
            decoded = "".join(re.split(padded, decoded))
        reader = csv.reader(io.StringIO(decoded), delimiter=self.separator, strict=True)
        line = first_line
        try:
            for cells in reader:
                yield line, cells
                line = first_line + reader.line_num
        except csv.Error as error:
            if "end of data" not in str(error):
                raise

    def joined_rows(self, text: bytes, starts: Array) -> Array:
        """Which rows span lines that would each be a whole row, were it not for quotation marks."""
        codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(codes == _NEWLINE)
        counts = np.diff(np.flatnonzero(codes == ord(self.separator)).searchsorted(ends), prepend=0)
        is_whole = np.logical_and.reduceat(counts == self.width - 1, starts)
        return np.flatnonzero(is_whole & (np.diff(starts, append=len(ends)) > 1))

    def rewritten(self, text: bytes, first_line: int) -> Block:
        """The `records` on the same lines, with the usual number of cells and paired marks."""
        rows, width, problem = io.StringIO(), self.width, None
        write = csv.writer(rows, delimiter=self.separator, lineterminator="\n").writerow
        try:
            for _, cells in self.records(text, first_line):
                if len(cells) == width:
                    write(cells)
                elif is_blank(cells):
                    write([])
                elif self.n_names <= len(cells) <= self.widest and is_blank(cells[width:]):
                    write([*cells, *[""] * width][:width])
                else:
                    problem = self.wrong_width("fewer" if len(cells) < width else "more")
                    break
        except csv.Error:
            problem = _MISQUOTED
        text = rows.getvalue().encode()
        end = first_line + count_lines(text)
        return Block(text, range(first_line, end), fault=(end, problem) if problem else None)

    def wrong_width(self, how: str) -> str:
        advice = "put quotes round a value that holds the separator, and name every column"
        return f"this row has {how} cells than the header's {self.n_names}; " + (
            advice if how == "more" else "complete it, or delete it if it is not data"
        )


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(SPACES)
