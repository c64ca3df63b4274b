"""Cuts a text file into blocks of whole rows, and knows the line on which each row starts.

PyArrow's parser is quick but forgiving: a stray quotation mark can make it swallow the rows that
follow. So it is given only blocks whose marks pair up. The strict `csv` module rewrites the rest.
"""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, NamedTuple

import numpy as np

from cmarkov._native.cells import survey
from cmarkov._typing import Array

MAX_ROW_BYTES = 2_000_000
NO_SEPARATOR = "\x1f"
BLOCK_BYTES = 1 << 21
_MOST_SPACES = 4
_NEWLINE, _QUOTE = b'\n"'

Record = tuple[int, list[str]]  #: the first line of a row, and its cells


class Block(NamedTuple):
    """UTF-8 in which every line ends in a line feed."""

    text: bytes
    lines: range | Array  #: the number of each line, or of the one on which each row starts
    has_quotes: bool = True  #: if not, any quotation mark is an ordinary character


def read_lines(file: IO[bytes], name: str, encoding: str) -> Iterator[Block]:
    """Blocks of whole lines. A small file is one block."""
    pieces = _pieces(file) if is_utf8(encoding) else _recoded(file, name, encoding)
    rest, line = b"", 1
    for piece in chain(pieces, [b""]):
        if 0 < len(piece) < BLOCK_BYTES:  # the last, whose final line may have no end
            rest += piece
            continue
        if piece:
            # A carriage return at the very end may be half of a line end.
            cut = piece.rfind(b"\n") + 1 or piece.rfind(b"\r", 0, -1) + 1
            text = rest + piece[:cut] if cut else b""
            rest = piece[cut:] if cut else rest + piece
        else:
            text, rest = rest + b"\n" * (rest[-1:] not in b"\n"), b""
        n_lines, has_returns, has_quotes, has_other_bytes = survey(text)
        if has_returns:
            text, n_lines = _with_line_feeds(text, n_lines)
        if has_other_bytes:
            try:
                text.decode()
            except UnicodeDecodeError as error:
                place = line + text.count(b"\n", 0, error.start)
                raise _undecodable(name, f", line {place}: the text is not {encoding}") from None
        if text:
            yield Block(text, range(line, line := line + n_lines), has_quotes)
        if len(rest) > MAX_ROW_BYTES:
            raise ValueError(f"{name}, line {line}: a row may have at most 2 MB")


def first_lines(block: Block) -> Array:
    """The line on which each row starts, in a block whose quotation marks pair up."""
    codes = np.frombuffer(block.text, np.uint8)
    marks_before = np.flatnonzero(codes == _QUOTE).searchsorted(np.flatnonzero(codes == _NEWLINE))
    return np.asarray(block.lines[0] + np.flatnonzero(np.append(0, marks_before[:-1]) % 2 == 0))


def is_utf8(encoding: str) -> bool:
    try:
        return codecs.lookup(encoding).name == "utf-8"
    except LookupError:
        return False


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


def _recoded(file: IO[bytes], name: str, encoding: str) -> Iterator[bytes]:
    from cmarkov.segment.textfile import read_blocks

    piece = b""
    try:
        for text in read_blocks(file, encoding, BLOCK_BYTES):
            piece += text.encode()
            if len(piece) >= BLOCK_BYTES:
                yield piece
                piece = b""
    except ValueError as error:
        if not (found := re.search(r", line \d+: the text is not [^;]+", str(error))):
            raise
        raise _undecodable(name, found[0]) from None
    if piece:
        yield piece


def _undecodable(name: str, problem: str) -> ValueError:
    return ValueError(
        f"{name}{problem}; give its encoding, such as cp1252, utf-16 or gbk, with --encoding"
    )


class Layout(NamedTuple):
    """What the rows of one file look like."""

    name: str
    separator: str
    n_names: int
    width: int  #: the cells of a usual row, of which those beyond the names are empty
    widest: int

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
        except csv.Error:
            raise ValueError(
                f"{self.name}, line {line}: a quotation mark is not closed where its cell ends; "
                'inside a quoted cell, write it twice ("")'
            ) from None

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
    return not "".join(cells).strip(" \t")
