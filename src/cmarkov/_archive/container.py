"""Reads and writes the zip that holds a manifest and its arrays."""

import io
import json
import os
import struct
import zipfile
import zlib
from collections.abc import Callable
from typing import IO, Any

from cmarkov import __version__
from cmarkov._archive.decode import Allocate, Decoder

FORMAT_VERSION = 1
MANIFEST = "cmarkov.json"
MAX_EXPANSION = 32
ALWAYS_ALLOWED_BYTES = 16 << 20
_BLOCK = 1 << 18

# Everything that the zip, JSON and model layers raise on contents they do not expect.
_DAMAGE = (
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    struct.error,
    zipfile.BadZipFile,
    zlib.error,
)


def write_model(
    path: str | os.PathLike[str],
    model: Any,
    name_of: Callable[[type], str] = lambda cls: cls.__name__,
    compress: bool = False,
) -> None:
    """Write ``model._to_state()`` atomically. ``name_of`` names the class of each model met."""
    from cmarkov._archive.encode import Encoder  # reading may need no NumPy
    from cmarkov._atomic import atomic_write

    encoder = Encoder(name_of)
    try:
        root = encoder.model(model)
    except RecursionError:
        raise ValueError("cannot save a model that contains itself") from None
    manifest = {"version": FORMAT_VERSION, "written_by": f"cmarkov {__version__}", "root": root}
    text = json.dumps(manifest, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    members = {MANIFEST: memoryview(text.encode("utf-8", "surrogatepass"))}
    members.update((f"arrays/{index}", raw.data) for index, raw in enumerate(encoder.arrays))
    size = sum(map(len, members.values()))
    with atomic_write(path) as file:
        # zipfile goes back to finish each header, which in memory costs no system calls.
        if compress or size <= _BLOCK:
            packed = io.BytesIO()
            _write_zip(packed, members, zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED)
            if size <= _size_limit(packed.tell()):
                file.write(packed.getbuffer())
                return
        _write_zip(file, members, zipfile.ZIP_STORED)


def read_model(path: str | os.PathLike[str], find_class: Callable[[str], Any]) -> Any:
    """The model in a file. ``find_class`` gives the class for a model name, or None."""
    path = os.fspath(path)
    with open(path, "rb", buffering=0) as file:
        # zipfile seeks a dozen times, which a pipe cannot and a small file need not.
        in_place = file.seekable() and not 0 < os.fstat(file.fileno()).st_size <= _BLOCK
        source = io.BufferedReader(file) if in_place else io.BytesIO(file.readall())
        try:
            return _read_zip(source, find_class)
        except ValueError as error:
            raise ValueError(f"cannot load {path}: {error}") from error
        except _DAMAGE as error:
            cause = f"{type(error).__name__}: {error}"
            raise ValueError(f"cannot load {path}: the file is corrupt ({cause})") from error


def _size_limit(file_size: int) -> int:
    return max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * file_size)


def _write_zip(file: IO[bytes], members: dict[str, memoryview], method: int) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        for name, raw in members.items():
            # ZipInfo's fixed date makes equal models give equal files.
            info = zipfile.ZipInfo(name)
            info.compress_type, info.file_size, info.external_attr = method, len(raw), 0o644 << 16
            with archive.open(info, "w") as member:
                member.write(raw)


def _read_zip(file: IO[bytes], find_class: Callable[[str], Any]) -> Any:
    if file.read(2) != b"PK":
        raise ValueError("it is not a cmarkov model file")
    file_size = file.seek(0, os.SEEK_END)
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, OSError) as error:
        raise ValueError("the file is truncated or corrupt") from error
    with archive:
        unread = {info.filename: info for info in archive.infolist()}
        if MANIFEST not in unread:
            raise ValueError(f"it is not a cmarkov model file (it has no {MANIFEST})")
        _check_members(archive.infolist(), file_size)

        def take(name: str, allocate: Allocate = None) -> memoryview:
            # Each member is read once, so memory stays within the total checked above.
            if name not in unread:
                raise ValueError(f"the file is corrupt: {name} is missing or is used twice")
            return _read_member(archive, unread.pop(name), allocate)

        manifest = json.loads(str(take(MANIFEST), "utf-8", "surrogatepass"))
        version = manifest["version"]
        if type(version) is not int or version < 1:
            raise ValueError(f"the file is corrupt: its format version is {version!r:.40}")
        if version > FORMAT_VERSION:
            raise ValueError(
                f"it has the newer format version {version}, and cmarkov {__version__} reads up "
                f"to {FORMAT_VERSION}; upgrade cmarkov"
            )
        decoder = Decoder(lambda index, allocate: take(f"arrays/{index}", allocate), find_class)
        return decoder.model(manifest["root"]["model"])


def _check_members(members: list[zipfile.ZipInfo], file_size: int) -> None:
    claimed = sum(info.file_size for info in members)
    if claimed > _size_limit(file_size):
        raise ValueError(f"the file is oversized: {file_size:,} bytes claim to hold {claimed:,}")
    for info in members:
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"the file is corrupt: {info.filename} has an unknown compression")
        if not 0 <= info.header_offset <= file_size - info.compress_size:
            raise ValueError(f"the file is truncated or corrupt: {info.filename} lies outside it")


def _read_member(archive: zipfile.ZipFile, info: zipfile.ZipInfo, allocate: Allocate) -> memoryview:
    """The member's bytes. zipfile checks the CRC at the last one."""
    with archive.open(info) as member:

        def read(size: int) -> bytes:
            if len(content := member.read(size)) != size:
                raise ValueError(f"the file is truncated or corrupt: {info.filename} ends early")
            return content

        if allocate is None:
            return memoryview(read(info.file_size))
        raw = allocate(info.file_size)
        for start in range(0, len(raw), _BLOCK):
            block = raw[start : start + _BLOCK]
            block[:] = read(len(block))
    return raw
