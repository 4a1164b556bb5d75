"""Tidy rows as CSV, JSON Lines or Parquet."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO, get_args, get_type_hints

import msgspec

from evalferry.diagnostics import error, how_to_install

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_PARQUET_GROUP = 50_000

Row = Any  # a named tuple


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe in front. Numbers stay numbers."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if type(cell) is str and cell.lstrip().startswith(_FORMULA_STARTS) else cell for cell in row]
        for row in rows
    )
    return buffer.getvalue()


def _write_csv(kind: type[Row], batches: Iterator[list[Row]], file: BinaryIO) -> None:
    file.write(csv_text([kind._fields]).encode("utf-8-sig"))  # without the mark, Excel misreads all but ASCII
    for rows in batches:
        file.write(csv_text(rows).encode())


def _write_jsonl(kind: type[Row], batches: Iterator[list[Row]], file: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    for rows in batches:
        file.write(encoder.encode_lines([row._asdict() for row in rows]))


def _write_parquet(kind: type[Row], batches: Iterator[list[Row]], file: BinaryIO) -> None:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise error("NO_PYARROW", f"Parquet needs PyArrow; {how_to_install('parquet')}") from None
    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[(get_args(hint) or [hint])[0]] for name, hint in get_type_hints(kind).items()})
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for group in _regrouped(batches):
            writer.write_table(pyarrow.table(list(map(list, zip(*group, strict=True))), schema=schema))


def _regrouped(batches: Iterator[list[Row]]) -> Iterator[list[Row]]:
    group: list[Row] = []
    for rows in batches:
        group += rows
        if len(group) >= _PARQUET_GROUP:
            yield group
            group = []
    if group:
        yield group


WRITERS: dict[str, Callable[[type[Row], Iterator[list[Row]], BinaryIO], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
