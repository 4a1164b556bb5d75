"""A file's SHA-256, computed only when it is wanted, and only if the file is still the one that was read."""

import hashlib
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fingerprint:
    """`state` is the file's size and times when it was read. It is None where no digest can be vouched for."""

    name: str
    path: Path | None = None
    state: tuple[int, int, int] | None = None

    @classmethod
    def of(cls, path: Path, read_since: int) -> "Fingerprint":
        """For a file that was read at some time after `read_since`, in nanoseconds as from `time.time_ns`."""
        with suppress(OSError):
            _, modified, _ = state = _state_of(path)
            if path.is_file() and not read_since < modified <= time.time_ns():
                return cls(name=str(path), path=path.absolute(), state=state)
        return cls(name=str(path))

    def sha256(self) -> str | None:
        if self.path is None:
            return None
        digest = hashlib.sha256()
        with suppress(OSError), self.path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            return digest.hexdigest() if _state_of(self.path) == self.state else None
        return None


def _state_of(path: Path) -> tuple[int, int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
