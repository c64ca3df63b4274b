"""Where commands write, and how they show progress."""

import argparse
import errno
import io
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any, TypeAlias

from cmarkov._atomic import atomic_write

if TYPE_CHECKING:
    Subparsers: TypeAlias = argparse._SubParsersAction[Any]
else:
    Subparsers = Any

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def blaming(path: str) -> Iterator[None]:
    """Names the file in the error for a full disk, which the system does not."""
    try:
        yield
    except OSError as error:
        if error.errno in _NO_ROOM and error.filename is None:
            error.filename = path
        raise


@contextmanager
def open_output(path: str | None) -> Iterator[IO[str]]:
    """UTF-8 text for a file, which is replaced only if the block succeeds.

    None and "-" are standard output. Line ends are written as given.
    """
    if path is None or path == "-":
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        with blaming("standard output"):
            yield sys.stdout
            sys.stdout.flush()
    else:
        with blaming(path), atomic_write(path, "w", encoding="utf-8", newline="") as file:
            yield file


@contextmanager
def progress(
    label: str, unit: str, total: int | None = None, shown: bool = True
) -> Iterator[Callable[[int], object]]:
    """A function that counts work done. On a terminal, a bar appears after a second."""
    if not (shown and sys.stderr.isatty()):
        yield lambda amount: None
        return
    from tqdm import tqdm

    large = total is None or total > 9999
    with tqdm(desc=label, unit=unit, unit_scale=large, total=total, delay=1, leave=False) as bar:
        yield bar.update
