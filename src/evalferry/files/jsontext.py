"""JSON and JSON Lines from files, with errors that name the place."""

import json
import os
import re
import stat
from codecs import BOM_UTF8, iterdecode
from collections import deque
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from evalferry import progress
from evalferry.diagnostics import TOO_DEEP, Diagnostic, EvalferryError, File, error, show
from evalferry.files.plain import mend_text

BLOCK_BYTES = 1 << 17
MAX_LINE_BYTES = 64 << 20

Split = TypeVar("Split")

_SMALL_BYTES = 8 << 20
_MOST_BACKSLASHES = 256
_TRUNCATED = "the text ends in the middle of a value; is it truncated?"
_SURROGATE = re.compile(rb"\\u[dD]")
_LONE_SURROGATE = re.compile(rb"\\u[dD](?:[89abAB]..(?!\\u[dD][c-fC-F])|[c-fC-F](?<!\\u[dD][89abAB]..\\u[dD].))")


def regular(path: Path) -> Path:
    """The path, after checking that it is a regular file. Reading a pipe in its place would never end."""
    if not stat.S_ISREG(path.stat().st_mode):
        raise error("FILE_ERROR", "is not a regular file, but a folder, a pipe or a device", path)
    return path


def read_bytes(path: Path) -> bytes:
    return path.read_bytes().removeprefix(BOM_UTF8)


def read_start(path: Path) -> bytes:
    """The first bytes of a file, enough to recognise its format."""
    with path.open("rb") as file:
        return file.read(1 << 16).removeprefix(BOM_UTF8)


def decode(data: bytes, file: File, first_line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as cause:
        message = f"byte 0x{cause.object[cause.start]:02x} is not UTF-8; save the file with the encoding UTF-8"
        raise error("ENCODING", message, file, first_line + data.count(b"\n", 0, cause.start)) from None


def check_encoding(data: bytes, file: File, first_line: int = 1) -> None:
    """Raises the errors that `decode` would, without keeping the text."""
    if not data.isascii():
        pieces = (data[start : start + BLOCK_BYTES] for start in range(0, len(data), BLOCK_BYTES))
        try:
            deque(iterdecode(pieces, "utf-8"), maxlen=0)
        except UnicodeDecodeError:
            decode(data, file, first_line)


def parse_json(
    data: bytes, file: File, line: int | None = None, pairs: Callable[[list[tuple[str, Any]]], Any] | None = None
) -> Any:
    """The standard parser, which reads the NaN literals and lone surrogates that real files hold."""
    text = decode(data, file, line or 1)
    try:
        return json.loads(text, object_pairs_hook=pairs)
    except json.JSONDecodeError as cause:
        raise error("INVALID_JSON", _explain(cause, line is not None), file, line or cause.lineno) from None
    except RecursionError:
        raise error("LIMIT", TOO_DEEP, file, line) from None
    except EvalferryError:  # from `pairs`
        raise
    except ValueError:
        raise error("LIMIT", "a number has too many digits to be read", file, line) from None


def parse_mended_json(data: bytes, file: File, line: int | None = None) -> Any:
    """As `parse_json`, with U+FFFD for each half of an emoji, which no output could hold."""
    value = parse_json(data, file, line)
    if not _SURROGATE.search(data):
        return value
    try:
        return json.loads(mend_text(json.dumps(value, ensure_ascii=False)))
    except RecursionError:
        raise error("LIMIT", TOO_DEEP, file, line) from None


def parse_json_quickly(data: bytes, file: File) -> Any:
    """Parses strict JSON quickly. Anything else goes to `parse_json`, which is three times slower."""
    try:
        return msgspec.json.decode(data)
    except (msgspec.MsgspecError, UnicodeDecodeError):
        return parse_json(data, file)


def split_json(data: bytes, file: File, split: Callable[[bytes | bytearray], Split]) -> Split:
    """Runs a strict decoder whose leaves are `msgspec.Raw` on JSON that need not be strict.

    NaN, infinities and lone surrogates are masked while it runs, and are back in place when a leaf is read.
    """
    check_encoding(data, file)
    try:
        try:
            return split(data)
        except msgspec.ValidationError:
            raise
        except msgspec.DecodeError:
            if not (masks := list(_masks(data))):
                raise
        buffer = bytearray(data)
        for at, mask in masks:
            buffer[at : at + len(mask)] = mask
        found = split(buffer)
        for at, mask in masks:
            buffer[at : at + len(mask)] = data[at : at + len(mask)]
        return found
    except msgspec.ValidationError as cause:
        raise WrongShape(
            Diagnostic("INVALID_JSON", f"not as expected: {cause}", None if file is None else str(file))
        ) from None
    except msgspec.DecodeError as cause:
        if len(data) <= _SMALL_BYTES:  # the standard parser explains better, but needs six times the memory
            parse_json(data, file)
        byte = re.search(r"\(byte (\d+)\)", str(cause))
        reason = _TRUNCATED if byte is None else str(cause).removeprefix("JSON is malformed: ")
        line = data.count(b"\n", 0, int(byte[1]) if byte else len(data)) + 1
        raise error("INVALID_JSON", f"not valid JSON: {reason}", file, line) from None


class WrongShape(EvalferryError):
    """Raised for JSON that is valid so far, but not of the expected shape."""


def _masks(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The offsets of what strict JSON forbids, each with valid bytes of the same length to replace it."""
    for word in (b"NaN", b"Infinity"):
        quotes, done = 0, 0
        while (at := data.find(word, done)) >= 0:
            # Of k backslashes before a quote, the sum takes one quote back just if k is odd.
            sign, pattern = 1, b'"'
            while count := data.count(pattern, done, at):
                quotes, sign, pattern = quotes + sign * count, -sign, b"\\" + pattern
                if len(pattern) > _MOST_BACKSLASHES:
                    break
            if quotes % 2 == 0:
                yield at, b"1" * len(word)
            done = at + len(word)
    yield from ((match.start() + 2, b"0") for match in _LONE_SURROGATE.finditer(data))


def _explain(cause: json.JSONDecodeError, is_line: bool) -> str:
    if not cause.doc.strip():
        return "the file is empty; expected JSON"
    if "\0" in cause.doc:
        return "not valid JSON: it holds NUL bytes, as UTF-16 text does; save the file with the encoding UTF-8"
    if is_line and cause.doc.strip() in ("[", "{"):
        return "not JSON Lines: a value goes on over several lines; expected one whole object on each line"
    if cause.pos >= len(cause.doc.rstrip()) or cause.msg.startswith("Unterminated"):
        return f"not valid JSON: {_TRUNCATED}"
    reason = cause.msg.removesuffix(" at")
    return (
        f"not valid JSON: {reason[0].lower()}{reason[1:]} at column {cause.colno}, found {show(cause.doc[cause.pos])}"
    )


def line_blocks(path: Path) -> Iterator[tuple[range, bytes]]:
    """A file in blocks of whole lines, each with its line numbers. Memory is bounded by the longest line."""
    first, done, size = 1, 0, path.stat().st_size
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES:
                message = f"the line is longer than the limit of {MAX_LINE_BYTES >> 20} MiB"
                raise error("LIMIT", message, path, first + block.count(b"\n"))
            block += rest
            count = block.count(b"\n") + (not block.endswith(b"\n"))
            yield range(first, first + count), block
            first += count
            done += len(block)
            if size > BLOCK_BYTES:
                progress.advance(f"reading {path}", done, size)


def numbered_lines(block: bytes, first: int) -> Iterator[tuple[int, bytes]]:
    """The lines that are not blank. Bytes are split, not text, so U+2028 in a string ends no line."""
    for number, line in enumerate(block.removeprefix(BOM_UTF8).splitlines(), first):
        if line.strip():
            yield number, line


def filled_lines(path: Path, regular_only: bool = False) -> Iterator[tuple[int, bytes]]:
    """A file's non-blank lines with their numbers. A small file is read in one go, since there may be thousands."""
    status = os.stat(path)
    if stat.S_ISREG(status.st_mode) and status.st_size <= BLOCK_BYTES:
        with open(path, "rb", buffering=0) as file:
            return numbered_lines(file.read(), 1)
    blocks = line_blocks(regular(path) if regular_only else path)
    return (line for lines, block in blocks for line in numbered_lines(block, lines.start))


def json_lines(path: Path) -> Iterator[tuple[int, Any]]:
    return ((number, parse_json(line, path, number)) for number, line in filled_lines(path))
