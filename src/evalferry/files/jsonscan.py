"""A JSON object whose one long list is left in its file, so that memory does not grow with that list's texts."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import msgspec

from evalferry.diagnostics import EvalferryError
from evalferry.files.jsontext import BLOCK_BYTES, MAX_LINE_BYTES, check_encoding, parse_json, split_json

_SPACE = re.compile("[ \t\r\n]*")
_BOM = "\xef\xbb\xbf"
_FIRST_KEY = re.compile(r'\{[ \t\r\n]*"[^"]*"')
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])


class Stretch(NamedTuple):
    """Where some neighbouring items of a list are in the file, and their number."""

    start: int
    end: int
    size: int


@dataclass(frozen=True)
class ListText:
    """Some items of a list, as the text of a JSON list of their own."""

    text: bytes
    path: Path

    def items(self) -> list[msgspec.Raw]:
        return split_json(self.text, self.path, _ITEMS.decode)


class ListOnDisk(list[msgspec.Raw]):
    """A JSON list that stays in its file. It has a length, and is read a stretch at a time."""

    def __init__(self, path: Path, stretches: list[Stretch]) -> None:
        super().__init__()
        self._path, self._stretches = path.absolute(), stretches
        self._size = sum(stretch.size for stretch in stretches)

    def __len__(self) -> int:
        return self._size

    def texts(self) -> Iterator[tuple[int, ListText]]:
        """Each stretch, after the position of its first item."""
        position = 0
        with self._path.open("rb") as file:
            for start, end, size in self._stretches:
                file.seek(start)
                yield position, ListText(b"[%b]" % file.read(end - start), self._path)
                position += size


class _Scanner:
    """Finds the bounds of JSON values in a file.

    It reads Latin-1, in which each character is one byte and JSON's structure is unchanged.
    """

    def __init__(self, file: BinaryIO, path: Path) -> None:
        self._file, self._path, self._text, self._at, self._dropped = file, path, "", 0, 0
        self._decode = json.JSONDecoder().raw_decode
        self._read_on()
        self._at = len(_BOM) if self._text.startswith(_BOM) else 0

    def _read_on(self) -> bool:
        more = self._file.read(max(BLOCK_BYTES, len(self._text) - self._at))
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

    def value(self) -> bytes:
        """The text of the next value."""
        self.peek()
        while True:
            try:
                end = self._decode(self._text, self._at)[1]
            except json.JSONDecodeError:
                end = len(self._text)
            if end < len(self._text):
                start, self._at = self._at, end
                return self._text[start:end].encode("latin-1")
            if not self._read_on():
                raise ValueError("the value does not end")

    def stretches(self) -> Iterator[Stretch]:
        """The items of the list that comes next."""
        self.take("[")
        mark = ","
        while mark == ",":
            self.peek()
            start, size = self._dropped + self._at, self._skip_like_items()
            while True:
                check_encoding(self.value(), self._path)
                size, end, mark = size + 1, self._dropped + self._at, self.take(",]")
                if mark == "]" or end - start >= BLOCK_BYTES:
                    break
            yield Stretch(start=start, end=end, size=size)

    def _skip_like_items(self) -> int:
        """Skips a block of items at once, up to the last that opens as the first does. Returns their number.

        That place is a guess, which holds if the text before it is a list of whole items. Otherwise none is skipped.
        """
        if len(self._text) - self._at < BLOCK_BYTES:
            self._read_on()
        opening = _FIRST_KEY.match(self._text, self._at)
        last = self._text.rfind(opening[0], self._at + 1, self._at + BLOCK_BYTES) if opening else -1
        before = self._text[self._at : max(last, 0)].encode("latin-1")
        try:
            size = len(_ITEMS.decode(b"[%b{}]" % before)) - 1
        except msgspec.MsgspecError:
            return 0
        check_encoding(before, self._path)
        self._at += len(before)
        return size


def scan_object(path: Path, lists: Collection[str]) -> dict[str, Any] | None:
    """A file's JSON object, with the lists under these keys left on disk.

    None for anything unusual, which is left to a parser that can say what is wrong.
    """
    fields: dict[str, Any] = {}
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - BLOCK_BYTES))
        if not file.read().rstrip().endswith(b"}"):  # truncated
            return None
        file.seek(0)
        scanner = _Scanner(file, path)
        try:
            mark = scanner.take("{")
            while mark != "}":
                if scanner.peek() != '"':
                    return None
                name, _ = parse_json(scanner.value(), path), scanner.take(":")
                is_long = name in lists
                fields[name] = (
                    ListOnDisk(path, [*scanner.stretches()]) if is_long else parse_json(scanner.value(), path)
                )
                mark = scanner.take(",}")
        except (ValueError, RecursionError, EvalferryError):
            return None
        return None if scanner.peek() else fields
