"""A JSON object whose one long list is left in its file, so that memory does not grow with that list's texts."""

import json
import re
from array import array
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from evalferry.files.jsontext import MAX_LINE_BYTES, check_encoding, parse_json

_WINDOW = 1 << 20
_SPACE = re.compile("(?:\xef\xbb\xbf)?[ \t\r\n]*")


class ListOnDisk(list[msgspec.Raw]):
    """A JSON list that stays in its file. It has a length, and its slices are read on demand."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path, self.starts, self.ends = path, array("q"), array("q")

    def __len__(self) -> int:
        return len(self.starts)

    @property
    def in_a_window(self) -> int:
        """Roughly how many items can be held in memory at a time."""
        return 1 + _WINDOW // 4 * len(self) // (self.ends[-1] - self.starts[0])

    def __getitem__(self, part: Any) -> Any:
        starts, ends = self.starts[part], self.ends[part]
        with self._path.open("rb") as file:
            file.seek(starts[0])
            data = file.read(ends[-1] - starts[0])
        check_encoding(data, self._path)
        return [msgspec.Raw(data[start - starts[0] : end - starts[0]]) for start, end in zip(starts, ends, strict=True)]


class _Scanner:
    """Finds the bounds of JSON values in a file.

    It reads Latin-1, in which each character is one byte and JSON's structure is unchanged.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._text, self._at, self._dropped = file, "", 0, 0
        self._decode = json.JSONDecoder().raw_decode

    def _read_on(self) -> bool:
        more = self._file.read(max(_WINDOW, len(self._text) - self._at))
        self._dropped += self._at
        self._text, self._at = self._text[self._at :] + more.decode("latin-1"), 0
        return bool(more) and len(self._text) < 2 * MAX_LINE_BYTES

    def peek(self) -> str:
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def take(self, expected: str) -> str:
        if not (char := self.peek()) or char not in expected:
            raise ValueError(expected)
        self._at += 1
        return char

    def value(self) -> tuple[int, int]:
        """Where in the file the next value begins and ends."""
        self.peek()
        while True:
            try:
                end = self._decode(self._text, self._at)[1]
            except json.JSONDecodeError:
                end = len(self._text)
            if end < len(self._text):
                start, self._at = self._at, end
                return self._dropped + start, self._dropped + end
            if not self._read_on():
                raise ValueError("the value does not end")

    def parsed(self, path: Path) -> Any:
        start, end = self.value()
        return parse_json(self._text[start - self._dropped : end - self._dropped].encode("latin-1"), path)


def scan_object(path: Path, key: str) -> dict[str, Any] | None:
    """A file's JSON object, with the list under `key` left on disk.

    None for anything unusual, which is left to a parser that can say what is wrong.
    """
    fields: dict[str, Any] = {}
    with path.open("rb") as file:
        scanner = _Scanner(file)
        try:
            mark = scanner.take("{")
            while mark != "}":
                name, _ = scanner.parsed(path), scanner.take(":")
                fields[name] = items = ListOnDisk(path) if name == key else scanner.parsed(path)
                mark = scanner.take("[") if name == key else "]"
                while mark != "]":
                    start, end = scanner.value()
                    items.starts.append(start)
                    items.ends.append(end)
                    mark = scanner.take(",]")
                mark = scanner.take(",}")
        except (ValueError, TypeError):
            return None
        return None if scanner.peek() else fields
