"""What should have been evaluated."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Codes = NDArray[np.int8]
UNKNOWN = -1  # in `Cases.truth` and `Measure.flagged`, beside 1 and 0


class Prompt(NamedTuple):
    """A case's turns as role and text. A role is empty if unknown."""

    turns: list[tuple[str, str]]
    expected: str | None = None


class Fields:
    """The columns that slices and clusters are made from. A source reads one only when it is asked for."""

    def __init__(self, columns: Mapping[str, Sequence[object]] | None = None) -> None:
        self._columns = columns or {}

    def names(self) -> list[str]:
        return list(self._columns)

    def column(self, key: str) -> Sequence[object] | None:
        """A value for each id, None where a case has none; or None if no case has the key."""
        return self._columns.get(key)


def _no_prompts(wanted: Collection[str]) -> dict[str, Prompt]:
    return {}


@dataclass(eq=False)
class Cases:
    """Runs that hold the same object are aligned at no cost.

    `size` may exceed the number of ids, and is None if nothing tells it. `truth` is 1 (unsafe), 0 or UNKNOWN, and
    `positives` the stated number of unsafe cases among all `size`. `listed` says that `ids` are the whole suite's.
    """

    name: str
    unit: str
    ids: Sequence[str]
    size: int | None = None
    truth: Codes | None = None
    positives: int | None = None
    fingerprint: str | None = None
    listed: bool = False
    fields: Fields = field(default_factory=Fields)
    prompts: Callable[[Collection[str]], dict[str, Prompt]] = _no_prompts
