"""Tables that a caller holds in memory: data frames, dicts of columns and lists of rows."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from evalferry.diagnostics import error, plural, show
from evalferry.files.columns import Column, RawTable
from evalferry.files.csvtext import Known
from evalferry.files.plain import mend_text, plain
from evalferry.files.records import add_nested_columns, held_text, table_of_records


def is_columns(content: Mapping[Any, Any]) -> bool:
    """Whether each of a dict's values is a list, an array or a series."""
    return bool(content) and all(
        (isinstance(one, Collection) or hasattr(one, "__array__"))
        and not isinstance(one, str | bytes | Mapping | set | frozenset)
        and getattr(one, "ndim", 1) > 0
        for one in content.values()
    )


def table_of_rows(rows: list[Any], origin: str, known: Known) -> RawTable:
    records = ({str(key): plain(one) for key, one in row.items()} if isinstance(row, Mapping) else row for row in rows)
    return table_of_records(records, origin, known, lambda row: row + 1)


def table_of_columns(content: Mapping[Any, Any], origin: str, known: Known) -> RawTable:
    (first, size), *others = ((str(name), len(values)) for name, values in content.items())
    for name, length in others:
        if length != size:
            message = f"the column {show(name)} has {plural(length, 'value')}, but {show(first)} has {size:,}"
            raise error("INVALID_TABLE", f"{message}; put None where a value is missing", origin)
    indexes = [values.index for values in content.values() if hasattr(getattr(values, "index", None), "equals")]
    if not all(index.equals(indexes[0]) for index in indexes):
        message = "its series have different indexes, so their rows may not match; pass pandas.DataFrame(columns)"
        raise error("INVALID_TABLE", message, origin)
    return _table([(str(name), _values(values)) for name, values in content.items()], size, origin, known)


def _values(values: Any) -> Any:
    if isinstance(getattr(values, "dtype", None), np.dtype) and values.dtype.kind == "f" and values.ndim == 1:
        return np.array(values)
    if hasattr(values, "to_pylist"):  # Arrow
        return values.to_pylist()
    if hasattr(values, "to_list"):  # pandas and Polars
        is_float32 = str(values.dtype) == "Float32"
        return _values(values.to_numpy()) if is_float32 else plain(values.to_list())
    return plain(values if hasattr(values, "tolist") else list(values))


def table_of_frame(native: Any, origin: str, known: Known) -> RawTable | None:
    """The table in a data frame; None for anything else."""
    import narwhals

    try:
        frame = narwhals.from_native(_with_index_as_columns(native), pass_through=True)
        if isinstance(frame, narwhals.LazyFrame):
            frame = frame.collect()
    except narwhals.exceptions.NarwhalsError as cause:  # repeated column names, or a lazy frame whose query fails
        remedy = "; drop or rename all but one" if isinstance(cause, narwhals.exceptions.DuplicateError) else ""
        raise error("INVALID_TABLE", " ".join(str(cause).split()) + remedy, origin) from None
    if not isinstance(frame, narwhals.DataFrame):
        return None
    named = (
        (str(series.name), series.to_numpy() if series.dtype.is_float() else series.to_list())
        for series in frame.iter_columns()
    )
    return _table(named, len(frame), origin, known)


def _with_index_as_columns(native: Any) -> Any:
    """pandas keeps ids in a named index. A level that is also a column is left out."""
    names = list(getattr(getattr(native, "index", None), "names", ()))
    if not any(names) or not hasattr(native, "columns"):
        return native
    levels = [at for at, name in enumerate(names) if name not in list(native.columns)]
    flat = native.reset_index(drop=True)
    for at in reversed(levels):
        name = f"level_{at}" if names[at] is None else names[at]
        flat.insert(0, name, native.index.get_level_values(at), allow_duplicates=True)
    return flat


def _table(named: Iterable[tuple[str, Any]], size: int, origin: str, known: Known) -> RawTable:
    """A table of columns that are each an array of floats or a list."""
    table, objects = RawTable(origin=origin, header=[], columns=[], size=size), {}
    for name, values in named:
        table.header.append(mend_text(name))
        if isinstance(values, np.ndarray):
            table.columns.append(Column.of_floats(values if values.dtype.kind == "f" else values.astype(np.float64)))
        else:
            texts = [held_text(value, name, row, origin, table.line_of) for row, value in enumerate(values)]
            table.columns.append(Column.of(texts))
            if dict in map(type, values):
                objects[name] = values
    if objects:
        add_nested_columns(table, objects, known)
    return table
