"""Gzip files, and the limit on what any compressed table may expand to."""

import gzip
import io
import zlib
from codecs import BOM_UTF8
from pathlib import Path

from evalferry.diagnostics import File, error

GZIP_MAGIC = b"\x1f\x8b"
MAX_GZIP_BYTES = 2 << 30
MAX_RATIO = 500
_ANY_RATIO_BYTES = 16 << 20
_PIECE_BYTES = 1 << 16


def inner_name(path: Path) -> Path:
    """The path without its `.gz`, whose ending says what the file holds."""
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def check_expansion(*, packed: int, expanded: int, most: int, file: File) -> None:
    if expanded > most:
        raise error("LIMIT", f"it expands to more than the limit of {most >> 20:,} MiB; use a plain CSV file", file)
    if expanded > max(_ANY_RATIO_BYTES, MAX_RATIO * packed):
        message = f"it expands to more than the limit of {MAX_RATIO} times its size; if it is sound, use a plain file"
        raise error("LIMIT", message, file)


def gunzip(source: Path | bytes, origin: str, *, only_start: bool = False) -> bytes:
    """What a gzip file holds; with `only_start`, enough to recognise its format."""
    expanded = io.BytesIO()
    with io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as raw, gzip.open(raw) as file:
        try:
            while not (only_start and expanded.tell() >= _PIECE_BYTES) and (piece := file.read1(_PIECE_BYTES)):
                expanded.write(piece)
                check_expansion(packed=raw.tell(), expanded=expanded.tell(), most=MAX_GZIP_BYTES, file=origin)
        except (gzip.BadGzipFile, EOFError, zlib.error) as cause:
            reason = "it is cut off" if isinstance(cause, EOFError) else str(cause)
            message = f"not valid gzip: {reason}; copy it again, or if it is not compressed, take .gz off its name"
            raise error("INVALID_TABLE", message, origin, expanded.getvalue().count(b"\n") + 1) from None
    return expanded.getvalue().removeprefix(BOM_UTF8)
