"""A text file, a block at a time, as UTF-8 whose lines end in LF or CRLF."""

import codecs
import io
from typing import IO

from cmarkov._decoding import new_decoder, text_before
from cmarkov._native.cells import survey

MAX_ROW_BYTES = 1 << 21
BLOCK_BYTES = 15 << 17  # with the end of its last line, `peek` shows it whole and copies nothing
_END_OF_FILE = b"\x1a"  # Windows' copy command adds it
_NUL = "a NUL character is not text; delete it, or if the file is UTF-16, give --encoding utf-16"


class Source:
    """Holds what has been read but not yet used, which starts on line ``line``."""

    def __init__(self, file: IO[bytes], encoding: str) -> None:
        self._file, self._encoding = file, encoding
        self._decoder = new_decoder(encoding)
        self.is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self.line, self._n_lines = 1, 0
        self._text = self._held = b""
        self._has_ended = False
        self._problem: str | None = None

    def peek(self, size: int) -> tuple[bytes, range]:
        """Whole lines and their numbers, from over ``size`` bytes but no more than a row's."""
        while len(self._text) <= min(size, MAX_ROW_BYTES) and not self._has_ended:
            self._read()
        cut = self._text.rfind(b"\n", 0, MAX_ROW_BYTES) + 1
        n_lines = self._n_lines - count_lines(self._text[cut:])
        return self._text[:cut], range(self.line, self.line + n_lines)

    def use(self, size: int, n_lines: int) -> None:
        self._text = self._text[size:]
        self.line += n_lines
        self._n_lines -= n_lines

    @property
    def n_bytes(self) -> int:
        return len(self._text)

    @property
    def is_full(self) -> bool:
        """Whether `peek` has shown as much as any row may have."""
        return len(self._text) > MAX_ROW_BYTES

    @property
    def can_grow(self) -> bool:
        return not (self._has_ended or self.is_full)

    @property
    def fault(self) -> tuple[int, str] | None:
        """The line at which `peek` stopped because what follows is not text, and why."""
        if self._problem is None or self.is_full:
            return None
        return self.line + self._n_lines, self._problem

    def _read(self) -> None:
        content = self._next_bytes()
        block = self._held + self._recoded(content)
        self._has_ended = not content or self._problem is not None
        self._held = b""
        if block.endswith(b"\r") and not self._has_ended:  # it may be half of a line end
            block, self._held = block[:-1], b"\r"
        n_lines, has_nuls, has_lone_returns = survey(block)
        if has_nuls:
            block, self._problem, self._has_ended = block[: block.index(0)], _NUL, True
        if has_lone_returns:
            block = b"\r\n".join([part.replace(b"\r", b"\n") for part in block.split(b"\r\n")])
        self._text += block
        self._n_lines += count_lines(block) if has_nuls or has_lone_returns else n_lines
        if self._has_ended and not self._problem:
            self._text = self._text.removesuffix(_END_OF_FILE)
            if self._text[-1:] not in b"\n":
                self._text += b"\n"
                self._n_lines += 1

    def _next_bytes(self) -> bytes:
        """They stop at a line end if looking ahead is cheap, which saves copying them."""
        file, size = self._file, BLOCK_BYTES
        if isinstance(file, io.BufferedReader) and file.seekable():
            start = file.tell()
            file.seek(start + size)
            size += len(file.readline(size // 16))
            file.seek(start)
        return file.read(size)

    def _recoded(self, content: bytes) -> bytes:
        pending = self._decoder.getstate()[0] if self.is_utf8 else b""
        try:
            decoded = self._decoder.decode(content, final=not content)
            if self.is_utf8 and not (pending or self._decoder.getstate()[0]):
                return content
            return decoded.encode()
        except UnicodeError as error:
            self._problem = (
                f"the text is not {self._encoding}; give its encoding, such as cp1252, utf-16 or "
                "gbk, with --encoding"
            )
            return text_before(error, self._encoding).encode(errors="replace")


def count_lines(text: bytes) -> int:
    """Ten times as quick as ``bytes.count``."""
    return survey(text)[0]
