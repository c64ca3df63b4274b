"""Cuts a text file into blocks of whole rows, and knows the line on which each row starts.

PyArrow's parser is quick but forgiving: a stray quotation mark can make it swallow the rows that
follow. So it is given only blocks whose marks pair up. The strict `csv` module rewrites the rest.
"""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np

from cmarkov._decoding import new_decoder, text_before
from cmarkov._native.cells import survey
from cmarkov._typing import Array
from cmarkov.cli.tables.header import Header

MAX_ROW_BYTES = 2_000_000
NO_SEPARATOR = "\x1f"
BLOCK_BYTES = 1 << 21
SPACES = " \t\xa0\u3000"  #: what a blank cell may hold
_MOST_SPACES = 4
_NEWLINE, _QUOTE = b'\n"'
_END_OF_FILE = b"\x1a"  # Windows' copy command adds it
_TOO_LONG = "a row may have at most 2 MB"

Record = tuple[int, list[str]]  #: the first line of a row, and its cells


class Block(NamedTuple):
    """UTF-8 in which every line ends in a line feed."""

    text: bytes
    lines: range | Array  #: the number of each line, or of the one on which each row starts
    has_quotes: bool = True  #: if not, any quotation mark is an ordinary character


def read_lines(file: IO[bytes], name: str, encoding: str) -> Iterator[Block]:
    """Blocks of whole lines. A small file is one block."""
    decoder, needs_recoding = new_decoder(encoding), not is_utf8(encoding)
    rest, line = b"", 1
    for content in chain(_pieces(file), [b""]):
        try:
            decoded = decoder.decode(content, final=not content)
        except UnicodeError as error:
            before = rest + text_before(error, encoding).encode()
            raise ValueError(
                f"{name}, line {line + _line_ends(before)}: the text is not {encoding}; "
                "give its encoding, such as cp1252, utf-16 or gbk, with --encoding"
            ) from None
        piece = decoded.encode() if needs_recoding else content
        del decoded
        if len(content) >= BLOCK_BYTES:
            # A carriage return at the very end may be half of a line end.
            cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
            text = rest + piece[:cut] if cut else b""
            rest = piece[cut:] if cut else rest + piece
        elif content:  # the last, whose final line may have no end
            rest += piece
            continue
        else:
            rest = (rest + piece).removesuffix(_END_OF_FILE)
            text, rest = rest + b"\n" * (rest[-1:] not in b"\n"), b""
        n_lines, has_returns, has_quotes, has_nuls = survey(text)
        if has_nuls:
            raise ValueError(
                f"{name}, line {line + _line_ends(text[: text.index(0)])}: a NUL character is not "
                "text; delete it, or if the file is UTF-16, give --encoding utf-16"
            )
        if has_returns:
            text, n_lines = _with_line_feeds(text, n_lines)
        if text:
            yield Block(text, range(line, line := line + n_lines), has_quotes)
        if len(rest) > MAX_ROW_BYTES:
            raise ValueError(f"{name}, line {line}: {_TOO_LONG}")


def row_starts(text: bytes) -> Array:
    """The line, from 0, on which each row starts, in text whose quotation marks pair up."""
    codes = np.frombuffer(text, np.uint8)
    marks_before = np.flatnonzero(codes == _QUOTE).searchsorted(np.flatnonzero(codes == _NEWLINE))
    return np.flatnonzero(np.append(0, marks_before[:-1]) % 2 == 0)


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name == "utf-8"


def _line_ends(text: bytes) -> int:
    return text.count(b"\n") + text.count(b"\r") - text.count(b"\r\n")


def _with_line_feeds(text: bytes, n_lines: int) -> tuple[bytes, int]:
    """The text without carriage returns, and its lines, of which line feeds ended ``n_lines``."""
    codes = np.frombuffer(text, np.uint8)
    if (codes.take(np.flatnonzero(codes == ord("\r")) + 1, mode="clip") == _NEWLINE).all():
        return text.replace(b"\r", b""), n_lines  # several times quicker than looking for pairs
    text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return text, survey(text)[0]


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """The bytes, cut at line ends if looking ahead is cheap. That saves copying them."""
    can_look = isinstance(file, io.BufferedReader) and file.seekable()
    while True:
        size = BLOCK_BYTES
        if can_look:
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 16))
            file.seek(start)
        if not (piece := file.read(size)):
            return
        yield piece


class Layout(NamedTuple):
    """What the rows of one file look like."""

    name: str
    separator: str
    n_names: int
    width: int  #: the cells of a usual row, of which those beyond the names are empty
    widest: int

    @classmethod
    def of(cls, name: str, header: Header) -> "Layout":
        n_names, n_cells = len(header.names), len(header.cells)
        if n_cells == 1:  # with no separator in the header, a comma below it belongs to the value
            return cls(name, NO_SEPARATOR, 1, 1, 1)
        rows = [row for row in header.below if len(row) >= n_names and not is_blank(row)]
        # One more empty cell is harmless, unless it may have been pushed along, as by 1,234.
        may_end_empty = any(len(row) <= n_cells and not row[n_names - 1] for row in rows)
        widest = n_cells + (not may_end_empty)
        widths = Counter(len(row) for row in rows if len(row) <= widest)
        width = max(widths, key=widths.__getitem__, default=n_names)
        return cls(name, header.separator, n_names, width, widest)

    def whole_rows(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """The blocks, cut again so that no quoted cell with a line break is split."""
        rest, line = b"", 0
        for text, lines, has_quotes in blocks:
            if not (rest or has_quotes):
                yield Block(text, lines, has_quotes=False)
                continue
            text, line = rest + text, line if rest else int(lines[0])
            codes = np.frombuffer(text, np.uint8)
            marks = np.flatnonzero(codes == _QUOTE)
            if not self._opens_a_cell(codes, marks):  # as in 5" pipe
                yield Block(text, lines, has_quotes=False)
                continue
            if not self._pair_up(codes, marks):
                rest = text
                break
            cut = len(text)
            while (before := int(marks.searchsorted(cut))) % 2:  # the line ends inside a cell
                cut = text.rfind(b"\n", 0, marks[before - 1]) + 1
            if len(text) - cut > MAX_ROW_BYTES:
                rest = text
                break
            rest = text[cut:]
            if cut:
                yield Block(text[:cut], range(line, line := int(lines[-1]) + 1 - rest.count(b"\n")))
        records = self.records(chain([rest], (block.text for block in blocks)), line)
        while (block := self.rewritten(islice(records, BLOCK_BYTES // 16 // self.width + 1))).text:
            yield block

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
        return not beside.tobytes().translate(None, f'{self.separator}\n"'.encode())

    def records(self, texts: Iterable[bytes], first_line: int) -> Iterator[Record]:
        """Every row of some text, slowly and strictly."""
        edge = re.escape(self.separator)
        padded = re.compile(rf'(?<![^{edge}\n]) *+("(?:[^"]++|"")*+") *(?=[{edge}\n])')
        decoded = (text.decode() for text in texts)
        unpadded = (
            padded.sub(r"\1", text) if re.search(rf'" +[{edge}\n]|(?m:^) +"', text) else text
            for text in decoded
        )
        reader = csv.reader(
            chain.from_iterable(map(io.StringIO, unpadded)),
            delimiter=self.separator,
            skipinitialspace=self.separator != NO_SEPARATOR,
            strict=True,
        )
        line = first_line
        try:
            for cells in reader:
                yield line, cells
                line = first_line + reader.line_num
        except csv.Error as error:
            problem = (
                f"{_TOO_LONG}; check that its quotation marks are closed"
                if "limit" in str(error)
                else "a quotation mark is not closed where its cell ends; inside a quoted cell, "
                'write it twice ("")'
            )
            raise ValueError(f"{self.name}, line {line}: {problem}") from None

    def joined_rows(self, text: bytes, starts: Array) -> Array:
        """Which rows span lines that would each be a whole row, were it not for quotation marks."""
        codes = np.frombuffer(text, np.uint8)
        ends = np.flatnonzero(codes == _NEWLINE)
        counts = np.diff(np.flatnonzero(codes == ord(self.separator)).searchsorted(ends), prepend=0)
        is_whole = np.logical_and.reduceat(counts == self.width - 1, starts)
        return np.flatnonzero(is_whole & (np.diff(starts, append=len(ends)) > 1))

    def rewritten(self, records: Iterable[Record]) -> Block:
        """The rows with the usual number of cells, and with quotation marks that pair up."""
        text, lines = io.StringIO(), []
        write, width = (
            csv.writer(text, delimiter=self.separator, lineterminator="\n").writerow,
            self.width,
        )
        for line, cells in records:
            lines.append(line)
            if len(cells) == width:
                write(cells)
            elif is_blank(cells):
                write([])
            elif not self.n_names <= len(cells) <= self.widest or not is_blank(cells[width:]):
                raise self.wrong_width(line, "fewer" if len(cells) < width else "more")
            else:
                write([*cells, *[""] * width][:width])
        return Block(text.getvalue().encode(), np.array(lines))

    def wrong_width(self, line: int, how: str) -> ValueError:
        advice = "put quotes round a value that holds the separator, and name every column"
        return ValueError(
            f"{self.name}, line {line}: this row has {how} cells than the header's {self.n_names}; "
            + (advice if how == "more" else "complete it, or delete it if it is not data")
        )


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip(SPACES)
