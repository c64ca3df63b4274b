"""Reads text, and names the place where a file cannot be decoded."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, TypeAlias

from cmarkov._decoding import new_decoder, text_before

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

_ADVICE = (
    "give its encoding, such as gb18030 (which includes GBK), big5 or utf-16, "
    "with --encoding (encoding= in Python)"
)


def name_of(source: Source) -> str:
    """What messages call this file."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", "the input"))


def read_blocks(source: Source, encoding: str, size: int = 1 << 16) -> Iterator[str]:
    """The text of up to `size` bytes at a time, as soon as they come. Lines end in "\\n"."""
    is_file = hasattr(source, "read") and not isinstance(source, io.TextIOBase)
    if not (is_file or isinstance(source, str | os.PathLike)):
        raise TypeError(f"give a path or a file open in binary mode, not {type(source).__name__}")
    decoder = new_decoder(encoding)
    newlines = io.IncrementalNewlineDecoder(None, translate=True)
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(open(source, "rb"))
        read, line, ended = getattr(source, "read1", source.read), 1, False
        while not ended:
            content = read(size)
            ended = not content
            try:
                block = newlines.decode(decoder.decode(content, ended), ended)
            except UnicodeError as error:
                line += newlines.decode(text_before(error, encoding), True).count("\n")
                message = f"{name_of(source)}, line {line}: the text is not {encoding}; {_ADVICE}"
                raise ValueError(message) from None
            line += block.count("\n")
            yield block


def read_whole_lines(source: Source, encoding: str) -> Iterator[str]:
    """Blocks that end in "\\n", which a last line without one is given."""
    unfinished: list[str] = []
    for block in read_blocks(source, encoding):
        if end := block.rfind("\n") + 1:
            yield "".join([*unfinished, block[:end]])
            unfinished = []
        unfinished.append(block[end:])
    if last := "".join(unfinished):
        yield last + "\n"


def read_lines(source: Source, encoding: str) -> Iterator[tuple[int, str]]:
    """Each line with its number, and without its end or a byte order mark."""
    blocks = read_whole_lines(source, encoding)
    return enumerate(
        (line.lstrip("\ufeff") for text in blocks for line in text[:-1].split("\n")), 1
    )
