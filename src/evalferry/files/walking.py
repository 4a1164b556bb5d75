"""Visiting the files under a folder."""

from collections.abc import Callable, Iterator
from pathlib import Path

_NEVER_DATA = {"__pycache__", "__MACOSX", "node_modules"}


def walk(root: Path, claimed: Callable[[Path], bool]) -> Iterator[Path]:
    """Regular files in a fixed order. Hidden names are passed over, and so is each folder that is `claimed`."""
    visited: set[Path] = set()
    pending = [root]
    while pending:
        path = pending.pop()
        if path.is_dir():
            if path.resolve() not in visited and not claimed(path):
                visited.add(path.resolve())
                entries = [entry for entry in path.iterdir() if entry.name[0] != "." and entry.name not in _NEVER_DATA]
                pending += sorted(entries, reverse=True)
        elif path.is_file() or not path.exists():  # a dangling link may be data that is missing
            yield path
