"""Atomic writing of output files, which never overwrites an input."""

import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO, Literal

from evalferry.diagnostics import error
from evalferry.files.names import Names


@dataclass(frozen=True)
class Written:
    """A file that was written, with `count` items. `figures` has a result set's headline numbers."""

    path: Path
    kind: Literal["suite", "resultset", "dataset", "scores", "verdicts"]
    name: str
    count: int
    figures: dict[str, float | None] = field(default_factory=dict)


class _Rehearsed(Exception):
    pass


class Output:
    """Writes the files of one command."""

    def __init__(self, inputs: Iterable[Path] = (), *, overwrite: bool = True) -> None:
        self._inputs: set[tuple[int, int]] = set()
        self._overwrite = overwrite
        self.protect(inputs)

    def protect(self, inputs: Iterable[Path]) -> None:
        self._inputs.update(_identity(path) for path in inputs if path.exists())

    def rehearse(self, path: Path) -> None:
        """Checks that `path` can be written, so that a failure comes now and not after hours of work."""
        with suppress(_Rehearsed), self.open(path):
            raise _Rehearsed

    def _check(self, path: Path) -> None:
        # /dev/stdout can lead to a file, which is not ours to replace.
        if path.parent in (Path("/dev"), Path("/dev/fd"), Path("/proc/self/fd")) or (
            path.exists() and not path.is_file()
        ):
            raise error("FILE_ERROR", "cannot be written: it is a folder or a device, not a file", path)
        if path.exists() and _identity(path) in self._inputs:
            raise error("OVERWRITES_INPUT", "this is one of the inputs, and stays as it is; choose another -o", path)

    @contextmanager
    def open(self, path: Path) -> Iterator[BinaryIO]:
        """Write beside `path` under a hidden name, and rename when the block ends well.

        A file that is replaced keeps its permissions, and a link stays a link to the new file.
        """
        self._check(path)
        target = Path(os.path.realpath(path)) if path.is_symlink() else path
        new_folders = list(takewhile(lambda folder: not folder.exists(), target.parents))
        draft = target.with_name(f".evalferry-{os.urandom(6).hex()}.tmp")
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("xb") as file:
                if target.exists():  # before any text is in it
                    shutil.copymode(target, draft)
                yield file
            if not self._overwrite and path.exists() and not filecmp.cmp(draft, path, shallow=False):
                raise error("EXISTS", "a different file is already there; replace it with --force", path)
            draft.replace(target)
        except BaseException as cause:
            with suppress(OSError):
                draft.unlink(missing_ok=True)
                for folder in new_folders:
                    folder.rmdir()
            if isinstance(cause, OSError) and cause.filename in (None, str(draft), *map(str, target.parents)):
                raise error("FILE_ERROR", f"cannot be written: {cause.strerror or cause}", path) from cause
            raise


@dataclass
class Destination:
    """An output folder, with the names handed out below it."""

    folder: Path
    output: Output
    names: Names = field(default_factory=Names)


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
