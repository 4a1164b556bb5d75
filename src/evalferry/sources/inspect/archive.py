"""An .eval file: a zip archive whose members are Zstandard frames, which zipfile reads only in part."""

import copy
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalferry.diagnostics import error, show

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MAX_MEMBER_BYTES = 512 << 20
MAX_TOTAL_BYTES = 32 << 30
_ZSTANDARD = 93


class Archive:
    def __init__(self, file: zipfile.ZipFile, path: Path) -> None:
        self._file, self._path = file, path
        self.names = list(dict.fromkeys(file.namelist()))
        for member in file.infolist():
            if member.file_size > MAX_MEMBER_BYTES:
                raise error(
                    "LIMIT", f"{show(member.filename)} expands past the limit of {MAX_MEMBER_BYTES >> 20} MiB", path
                )
        if sum(member.file_size for member in file.infolist()) > MAX_TOTAL_BYTES:
            raise error("LIMIT", f"the archive expands past the limit of {MAX_TOTAL_BYTES >> 30} GiB", path)

    def read(self, name: str) -> bytes:
        """A member's bytes, never expanded beyond the size that the archive declares."""
        member = self._file.getinfo(name)
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._file.open(member) as plain:
                return plain.read(member.file_size + 1)
        if member.compress_type != _ZSTANDARD:
            raise zipfile.BadZipFile(f"{name} has a compression that Inspect does not use")
        frames = copy.copy(member)
        frames.compress_type, frames.file_size = zipfile.ZIP_STORED, member.compress_size
        del frames.CRC  # which is that of the expanded bytes
        with self._file.open(frames) as compressed, zstd.ZstdFile(compressed) as expanding:
            data: bytes = expanding.read(member.file_size + 1)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise zipfile.BadZipFile(f"{name} is not of the size or checksum that is declared")
        return data


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    damage = (
        zipfile.BadZipFile,
        zstd.ZstdError,
        zlib.error,
        EOFError,
        NotImplementedError,
        UnicodeDecodeError,
        RuntimeError,
    )
    try:
        with zipfile.ZipFile(path) as file:
            yield Archive(file, path)
    except RecursionError:
        raise
    except damage as cause:
        raise error("INVALID_LOG", f"the archive is damaged or truncated: {cause}", path) from None
