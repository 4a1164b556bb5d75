"""A file's SHA-256, computed only when it is wanted, and only if the file is still the one that was read."""

import hashlib
import os
import stat
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Fingerprint:
    """`state` is the file's size and times when it was read. It is None where no digest can be vouched for."""

    name: str
    path: str | None = None
    state: tuple[int, int, int] | None = None

    @classmethod
    def of(cls, path: Path, read_since: int) -> "Fingerprint | None":
        """For a file that was read at some time after `read_since`, in nanoseconds as from `time.time_ns`.

        None for a folder, and for a file that is absent or forbidden, which its reader has reported.
        """
        try:
            status = os.stat(path)
        except OSError:
            return None
        if stat.S_ISREG(status.st_mode) and not read_since < status.st_mtime_ns <= time.time_ns():
            return cls(name=str(path), path=os.path.join(os.getcwd(), path), state=_state_of(status))
        return None if stat.S_ISDIR(status.st_mode) else cls(name=str(path))

    def sha256(self) -> str | None:
        if self.path is None:
            return None
        digest = hashlib.sha256()
        with suppress(OSError), open(self.path, "rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            return digest.hexdigest() if _state_of(os.stat(self.path)) == self.state else None
        return None


def _state_of(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
