"""Writes a file so that readers see the old contents or the new, never a part."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any


@contextmanager
def atomic_write(
    path: str | os.PathLike[str], mode: str = "wb", **options: Any
) -> Iterator[IO[Any]]:
    """Like ``open(path, mode, **options)``, but ``path`` changes only if the block succeeds.

    An existing file keeps its permissions, and a symbolic link keeps pointing at it. Pipes and
    devices cannot be replaced, so they are written directly, and so is a file that standard
    output is redirected to.
    """
    path = os.fspath(path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        old = None
    stream = None if old is None else _standard_stream(old)
    if stream is not None or (old is not None and not stat.S_ISREG(old.st_mode)):
        with open(stream or path, mode, closefd=stream is None, **options) as file:
            yield file
        return
    if old is not None and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)

    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".cmarkov-{os.urandom(8).hex()}.tmp")
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0)
    try:
        # The draft of a private file must be private from its first byte.
        descriptor = os.open(draft, flags, 0o666 if old is None else 0o600)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    try:
        with open(descriptor, mode, **options) as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            new = os.fstat(descriptor)
        if old is not None:
            _copy_access(old, new, draft)
        os.replace(draft, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _standard_stream(file: os.stat_result) -> int | None:
    """The descriptor, if ``/dev/stdout`` or the like names a file that the shell has opened."""
    for descriptor in (1, 2):
        with suppress(OSError):
            if stat.S_ISREG(file.st_mode) and os.path.samestat(file, os.fstat(descriptor)):
                return descriptor
    return None


def _copy_access(old: os.stat_result, new: os.stat_result, path: str) -> None:
    if hasattr(os, "chown") and (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        # Apart, because most users may change the group but not the owner.
        for owner, group in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):
                os.chown(path, owner, group)
    with suppress(PermissionError):  # some mounted file systems have no modes
        os.chmod(path, stat.S_IMODE(old.st_mode))
