"""Tidy rows as CSV, JSON Lines or Parquet."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, BinaryIO, get_args, get_type_hints

import msgspec

from evalferry.diagnostics import error, how_to_install

_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_NEEDS_QUOTES = re.compile('[",\r\n]')
_PARQUET_GROUP = 50_000

Row = Any  # a named tuple, which gives the columns' names and types
Columns = Mapping[str, Sequence[Any]]  # a batch of at least one row


def csv_text(rows: Iterable[Sequence[object]]) -> str:
    """A text that a spreadsheet would take for a formula gets an apostrophe in front. Numbers stay numbers."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(
        [f"'{cell}" if type(cell) is str and cell.lstrip().startswith(_FORMULA_STARTS) else cell for cell in row]
        for row in rows
    )
    return buffer.getvalue()


def records(columns: Columns) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _column_types(kind: type[Row]) -> dict[str, type]:
    return {name: (get_args(hint) or [hint])[0] for name, hint in get_type_hints(kind).items()}


def _write_csv(kind: type[Row], batches: Iterator[Columns], file: BinaryIO) -> None:
    """Writes what `csv_text` would, but a column at a time, which is several times as fast."""
    file.write(csv_text([kind._fields]).encode("utf-8-sig"))  # without the mark, Excel misreads all but ASCII
    types = _column_types(kind)
    for columns in batches:
        cells, size = list[Sequence[str]](), len(next(iter(columns.values())))
        for is_constant, named in groupby(columns.items(), key=lambda item: _is_constant(item[1])):
            some = dict(named)
            if is_constant:  # as most columns are, and neighbours are then joined once
                cells.append([",".join(_cell(column[0]) for column in some.values())] * size)
            else:
                cells += [(_float_cells if types[name] is float else _cells)(column) for name, column in some.items()]
        file.write("\r\n".join([*map(",".join, zip(*cells, strict=True)), ""]).encode())


def _is_constant(column: Sequence[Any]) -> bool:
    return not isinstance(column[0], float) and column[0] == column[-1] and column.count(column[0]) == len(column)


def _cell(value: str | int | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(column: Sequence[Any]) -> Sequence[str]:
    """The cells of a column of texts, whole numbers or booleans. Each distinct value is spelled once."""
    distinct = set(column)
    if isinstance(column[0], str) and None not in distinct and _are_plain(distinct):
        return column
    spelled = {value: _cell(value) for value in distinct}
    return list(map(spelled.__getitem__, column))


def _are_plain(texts: set[str]) -> bool:
    """Whether each of the texts is its own cell."""
    starts = {text.lstrip()[:1] for text in texts}
    return starts.isdisjoint(_FORMULA_STARTS) and not _NEEDS_QUOTES.search("".join(texts))


def _float_cells(column: Sequence[float | None]) -> list[str]:
    """The cells of a column of finite numbers. msgspec finds the digits of `repr` in a tenth of the time."""
    text = msgspec.json.encode(column).decode()[1:-1].replace("null", "")
    cells = text.split(",")
    if "e" in text or "0.0000" in text:  # the two differ in when and how they write an exponent
        return [repr(float(cell)) if "e" in cell or "0.0000" in cell else cell for cell in cells]
    return cells


def _write_jsonl(kind: type[Row], batches: Iterator[Columns], file: BinaryIO) -> None:
    encoder, record = msgspec.json.Encoder(), msgspec.defstruct("Record", kind._fields, gc=False)
    for columns in batches:
        file.write(encoder.encode_lines(map(record, *columns.values())))


def _write_parquet(kind: type[Row], batches: Iterator[Columns], file: BinaryIO) -> None:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise error("NO_PYARROW", f"Parquet needs PyArrow; {how_to_install('parquet')}") from None
    types = {str: pyarrow.string(), int: pyarrow.int64(), float: pyarrow.float64(), bool: pyarrow.bool_()}
    schema = pyarrow.schema({name: types[held] for name, held in _column_types(kind).items()})
    with pyarrow.parquet.ParquetWriter(file, schema) as writer:
        for group in _regrouped(batches):
            writer.write_table(pyarrow.table(group, schema=schema))


def _regrouped(batches: Iterator[Columns]) -> Iterator[Columns]:
    group: dict[str, list[Any]] = {}
    for columns in batches:
        for name, column in columns.items():
            group.setdefault(name, []).extend(column)
        if max(map(len, group.values())) >= _PARQUET_GROUP:
            yield group
            group = {}
    if group:
        yield group


WRITERS: dict[str, Callable[[type[Row], Iterator[Columns], BinaryIO], None]] = {
    ".csv": _write_csv,
    ".jsonl": _write_jsonl,
    ".parquet": _write_parquet,
}
