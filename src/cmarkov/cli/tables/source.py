"""A text file, a block at a time, as UTF-8 whose lines end in line feeds."""

import codecs
from typing import IO

from cmarkov._decoding import new_decoder, text_before
from cmarkov._native.rows import with_line_feeds

BLOCK_BYTES = 1 << 18  # several passes over a block stay in the cache
_END_OF_FILE = b"\x1a"  # Windows' copy command adds it
_NUL = "a NUL character is not text; delete it, or if the file is UTF-16, give --encoding utf-16"


class Source:
    """``text`` has been read but not yet used, and starts on line ``line``."""

    def __init__(self, file: IO[bytes], name: str, encoding: str) -> None:
        self._file, self._name, self._encoding = file, name, encoding
        self._decoder = new_decoder(encoding)
        self.is_utf8 = codecs.lookup(encoding).name == "utf-8"
        self.text, self.line, self.has_ended = b"", 1, False
        self._follows_return = False
        self._problem: str | None = None

    def read_more(self) -> None:
        """Add a block. A fault in it waits for the next call, so that earlier ones come first."""
        if self._problem:
            line = self.line + self.text.count(b"\n")
            raise ValueError(f"{self._name}, line {line}: {self._problem}")
        content = self._file.read(BLOCK_BYTES)
        block = self._recoded(content)
        if 0 in block:
            block, self._problem = block[: block.index(0)], _NUL
        if block:
            ends_in_return = block.endswith(b"\r")
            self.text += with_line_feeds(block.removeprefix(b"\n" * self._follows_return))
            self._follows_return = ends_in_return
        if not (content or self._problem):
            self.has_ended, self.text = True, self.text.removesuffix(_END_OF_FILE)
            self.text += b"\n" * (self.text[-1:] not in b"\n")

    def use(self, size: int, next_line: int) -> None:
        self.text, self.line = self.text[size:], next_line

    def _recoded(self, content: bytes) -> bytes:
        try:
            decoded = self._decoder.decode(content, final=not content)
            return decoded.encode()
        except UnicodeError as error:
            self._problem = (
                f"the text is not {self._encoding}; give its encoding, such as cp1252, utf-16 or "
                "gbk, with --encoding"
            )
            return text_before(error, self._encoding).encode(errors="replace")
