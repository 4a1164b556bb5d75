"""Tables from any file or data frame that holds one."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from evalferry.diagnostics import error, how_to_install, show
from evalferry.files.columns import Column, RawTable, cell_text
from evalferry.files.csvtext import MAX_COLUMNS, CsvText, Known
from evalferry.files.jsontext import json_lines, numbered_lines, parse_json
from evalferry.files.plain import mend_text

TEXT_SUFFIXES = (".csv", ".tsv")
LINES_SUFFIXES = (".jsonl", ".ndjson")
PARQUET_SUFFIX = ".parquet"
MAX_PARQUET_CELLS = 200_000_000


class UnreadTable(NamedTuple):
    """A table of which only the header has been read."""

    origin: str
    header: list[str]
    read: Callable[[], RawTable]


def open_table(path: Path, known: Known) -> UnreadTable:
    if path.suffix.lower() == PARQUET_SUFFIX:
        return _parquet(path)
    if path.suffix.lower() in LINES_SUFFIXES:
        first = next((record for _, record in json_lines(path)), None)
        return UnreadTable(
            str(path), list(first) if isinstance(first, dict) else [], lambda: _records(json_lines(path), str(path))
        )
    text = CsvText(path, str(path), known)
    return UnreadTable(str(path), text.head.header, text.read)


def open_held(content: Any, origin: str, known: Known) -> UnreadTable | None:
    """Opens a data frame, or the bytes of a table; None for anything else."""
    if not isinstance(content, bytes):
        table = _frame(content, origin)
    elif content.lstrip().startswith(b"{"):
        table = _records(((at, parse_json(line, origin, at)) for at, line in numbered_lines(content, 1)), origin)
    else:
        table = CsvText(content, origin, known).read()
    return None if table is None else UnreadTable(origin, table.header, lambda: table)


def _records(records: Any, origin: str) -> RawTable:
    cells: dict[str, list[str]] = {}
    lines: list[int] = []
    for line, record in records:
        if not isinstance(record, dict):
            raise error("INVALID_TABLE", f"the line holds {show(record)}; expected an object", origin, line)
        for name in record:
            if name not in cells:
                cells[name] = [""] * len(lines)
        if len(cells) > MAX_COLUMNS:
            raise error("LIMIT", f"the table has more columns than the limit of {MAX_COLUMNS:,}", origin, line)
        for name, column in cells.items():
            column.append(mend_text(cell_text(record.get(name))))
        lines.append(line)
    if not cells:
        raise error("EMPTY", "the file holds no records", origin)
    header = [mend_text(name) for name in cells]
    return RawTable(
        origin=origin,
        header=header,
        columns=list(map(Column.of, cells.values())),
        size=len(lines),
        line_of=lines.__getitem__,
    )


def _parquet(path: Path) -> UnreadTable:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise error("NO_PYARROW", f"Parquet needs PyArrow; {how_to_install('parquet')}", path) from None

    def attempt(read: Callable[[Any], Any]) -> Any:
        try:
            with pyarrow.parquet.ParquetFile(path) as file:
                if file.metadata.num_rows * file.metadata.num_columns > MAX_PARQUET_CELLS:
                    raise error("LIMIT", f"the table has more cells than the limit of {MAX_PARQUET_CELLS:,}", path)
                return read(file)
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as cause:
            raise error("INVALID_TABLE", f"not valid Parquet: {cause}", path) from None

    header = attempt(lambda file: file.schema_arrow.names)
    return UnreadTable(str(path), header, lambda: attempt(lambda file: _frame(file.read(), str(path))))


def _frame(native: Any, origin: str) -> RawTable | None:
    import narwhals

    if any(getattr(getattr(native, "index", None), "names", ())):  # pandas keeps ids in a named index
        native = native.reset_index(drop=set(native.index.names) <= set(native.columns))
    try:
        frame = narwhals.from_native(native, pass_through=True)
    except narwhals.exceptions.DuplicateError as cause:
        raise error("INVALID_TABLE", " ".join(str(cause).split()), origin) from None
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        return None
    columns = []
    for series in frame.iter_columns():
        if series.dtype.is_float():
            numbers = series.to_numpy()
            columns.append(Column.of_floats(numbers if numbers.dtype.kind == "f" else numbers.astype(np.float64)))
        else:
            columns.append(Column.of(series.to_list()))
    return RawTable(origin=origin, header=list(map(str, frame.columns)), columns=columns, size=len(frame))
