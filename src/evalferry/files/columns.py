"""A table as columns of text, kept compactly until someone says what each column means."""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from evalferry.diagnostics import EvalferryError, error, show

_JOINT = "\0"
_NUMBERS = msgspec.json.Decoder(list[float])


def cell_text(value: Any) -> str:
    """A typed value as a CSV file would hold it. What stands for "missing" is an empty cell."""
    if isinstance(value, str):
        return value
    if isinstance(value, float):
        return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    return json.dumps(value, ensure_ascii=False, default=str) if isinstance(value, bool | list | dict) else str(value)


def number_in(cell: str) -> float | None:
    """NaN for an empty cell, and None for one that holds no number."""
    try:
        return None if "_" in cell else float(cell.strip() or "nan")
    except ValueError:
        return None


class Column:
    def __init__(self) -> None:
        self._chunks: list[str | Sequence[str] | NDArray[np.float64]] = []

    @classmethod
    def of(cls, values: Iterable[Any]) -> "Column":
        column = cls()
        column._chunks.append(values if isinstance(values, np.ndarray) else list(map(cell_text, values)))
        return column

    def extend(self, cells: Sequence[str]) -> None:
        """A million cells take a tenth of the memory as one string."""
        joined = _JOINT.join(cells)
        self._chunks.append(joined if joined.count(_JOINT) == len(cells) - 1 else cells)

    def texts(self) -> list[str]:
        return list(self._texts())

    def _texts(self) -> Iterator[str]:
        return chain.from_iterable(
            map(cell_text, chunk.tolist()) if isinstance(chunk, np.ndarray) else _cells(chunk) for chunk in self._chunks
        )

    def names(self) -> list[str]:
        """Its texts without the spaces around them."""
        return list(map(str.strip, self._texts()))

    def numbers(self) -> NDArray[np.float64] | None:
        """None if some cell holds no number. Otherwise the numbers replace the column's texts."""
        parts = []
        for chunk in self._chunks:
            if (part := chunk if isinstance(chunk, np.ndarray) else _numbers(chunk)) is None:
                return None
            parts.append(part)
        self._chunks = [whole := np.concatenate([np.empty(0), *parts])]
        return whole


def _cells(chunk: str | Sequence[str]) -> Sequence[str]:
    return chunk.split(_JOINT) if isinstance(chunk, str) else chunk


def _numbers(chunk: str | Sequence[str]) -> NDArray[np.float64] | None:
    if isinstance(chunk, str) and chunk.strip() and "," not in chunk:
        try:
            return np.array(_NUMBERS.decode(f"[{chunk.replace(_JOINT, ',')}]"))
        except msgspec.MsgspecError:
            pass
    numbers = list(map(number_in, _cells(chunk)))
    return None if None in numbers else np.array(numbers, np.float64)


@dataclass(eq=False)
class RawTable:
    """`line_of` gives the line of a file on which a row begins, or for a frame its number from 1."""

    origin: str
    header: list[str]
    columns: list[Column]
    size: int
    line_of: Callable[[int], int] = lambda row: row + 1

    def fault(self, code: str, message: str, row: int, column: int | None = None) -> EvalferryError:
        place = "" if column is None else f"in the column {show(self.header[column])}, "
        return error(code, place + message, self.origin, self.line_of(row))
