"""Reads lines of text, and names the place where a file cannot be decoded."""

import io
import os
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO, TypeAlias

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

_ADVICE = "give its encoding, such as gbk, big5 or utf-16, with --encoding (encoding= in Python)"


def name_of(source: Source) -> str:
    """What messages call this file."""
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    return str(getattr(source, "name", "the input"))


def read_lines(source: Source, encoding: str, limit: int = -1) -> Iterator[tuple[int, str]]:
    """Each line, with its number and its line end. A line over `limit` comes in pieces."""
    with ExitStack() as stack:
        if isinstance(source, str | os.PathLike):
            source = stack.enter_context(open(source, "rb"))
        try:
            file = io.TextIOWrapper(source, encoding, errors="surrogateescape")
        except LookupError:
            raise ValueError(f"there is no text encoding called {encoding!r}") from None
        stack.callback(lambda: file.closed or file.detach())  # an open file stays its owner's
        number = 1
        try:
            while line := file.readline(limit):
                line.encode()  # fails on the surrogates that stand for undecodable bytes
                yield number, line.lstrip("\ufeff")
                number += line.endswith("\n")
        except UnicodeError as error:
            exact = isinstance(error, UnicodeEncodeError)
            place = f"line {number}" if exact else f"line {number} or later"
            message = f"{name_of(source)}, {place}: the text is not {encoding}; {_ADVICE}"
            raise ValueError(message) from None
