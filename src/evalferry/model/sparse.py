"""Columns that few rows have a value in. Where each row has a key of its own, full columns would be quadratic."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any, TypeVar

Cell = TypeVar("Cell")
_RARE = 20  # a key is rare if fewer than one row in so many has it


def is_rare(filled: int, rows: int) -> bool:
    return filled * _RARE < rows


@dataclass(eq=False)
class Sparse(Sequence[Cell]):
    """A column of `size` cells. `cells` has some by position, and the others are `blank` and take no memory."""

    size: int
    cells: Mapping[int, Cell]
    blank: Cell

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, at: Any) -> Any:
        return list(self)[at] if isinstance(at, slice) else self.cells.get(range(self.size)[at], self.blank)

    def __iter__(self) -> Iterator[Cell]:
        return map(self.cells.get, range(self.size), repeat(self.blank))


def columns_of(rows: Sequence[Mapping[str, object]]) -> dict[str, Sequence[object]]:
    """A column for each key of these rows, with None where a row lacks it."""
    by_key: defaultdict[str, dict[int, object]] = defaultdict(dict)
    for at, row in enumerate(rows):
        for key, value in row.items():
            by_key[key][at] = value
    columns = {key: Sparse(len(rows), cells, None) for key, cells in by_key.items()}
    return {key: one if is_rare(len(one.cells), len(rows)) else list(one) for key, one in columns.items()}


def row_reader(columns: Mapping[str, Sequence[object]]) -> Callable[[int], dict[str, Any]]:
    """A function from a row's position to a new dict of its values, without those that are None."""
    full = {name: one for name, one in columns.items() if not isinstance(one, Sparse)}
    rare: dict[int, dict[str, object]] = {}
    for name, column in columns.items():
        for at, value in column.cells.items() if isinstance(column, Sparse) else ():
            if value is not None:
                rare.setdefault(at, {})[name] = value

    def row(at: int) -> dict[str, Any]:
        values = {name: column[at] for name, column in full.items() if column[at] is not None}
        return values | rare[at] if at in rare else values

    return row
