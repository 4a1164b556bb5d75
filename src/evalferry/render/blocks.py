"""The one model of an output: headings, sentences and tables. Each format only has to write these."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from evalferry.analysis.matchups import Matchup
from evalferry.diagnostics import Diagnostic

Style = Literal["", "best", "second", "gap"]
AHEAD = "†"
OPEN = "?"


class Cell(NamedTuple):
    """`limits` are its interval's. `marks` are explained by the table's notes, and `shown` backs a best with a test."""

    text: str
    limits: tuple[str, str] | None = None
    style: Style = ""
    marks: str = ""
    shown: bool = False


@dataclass
class Grid:
    """The first `text_columns` hold names, and the rest numbers. The last `summaries` rows sum up the others.

    A `matrix` has a model over each column, and marks the best value whether or not a test backs it.
    """

    header: list[str]
    rows: Sequence[Sequence[Cell | str]]
    text_columns: int = 1
    caption: str = ""
    notes: list[str] = field(default_factory=list)
    matrix: bool = False
    summaries: int = 0

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(cell) if isinstance(cell, str) else cell for cell in row] for row in self.rows]


class Heading(NamedTuple):
    text: str
    level: int = 1


class Sentence(NamedTuple):
    text: str


class Conclusions(NamedTuple):
    """A terminal gives the sentences, with the numbers of the `detailed`; documents give a table of them all."""

    matchups: list[Matchup]
    detailed: bool = True
    others: Sequence[str] = ()


class Notices(NamedTuple):
    """What the command says on stderr, for the formats that get passed on without it."""

    gates: Sequence[str]
    diagnostics: Sequence[Diagnostic]


Block = Grid | Heading | Sentence | Conclusions | Notices
