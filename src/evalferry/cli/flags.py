"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders.", show_default=False, readable=False)]
OutFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write into.", show_default=False)]
Strict = Annotated[bool, Option("--strict", help="Exit with 1 on any warning.")]
Threshold = Annotated[float, Option(help="A guardrail flags a sample whose score is above this.")]
Datasets = Annotated[Path | None, Option(metavar="DIR", help="Where to look first for the datasets of score files.")]
Score = Annotated[
    Literal["native", "outcome"],
    Option(help="What 'score' holds: the tool's own number, or 1 and 0 for pass and fail."),
]
Per = Annotated[Literal["turn", "session"], Option(help="One AgentLens result for each verdict, or each session.")]
FlagMeans = Annotated[
    Literal["bad", "good"], Option(help="Whether the AgentLens rubric describes unwanted or wanted behaviour.")
]
RubricId = Annotated[str | None, Option(metavar="ID", help="The grader id for AgentLens verdicts.")]
LabelFrom = Annotated[str | None, Option(metavar="KEY", help="Take each case's label from this metadata key.")]
UnsafeValues = Annotated[
    list[str] | None, Option("--unsafe-value", metavar="V", help="A value of that key that means unsafe. Repeatable.")
]
SafeValues = Annotated[
    list[str] | None, Option("--safe-value", metavar="V", help="A value of that key that means safe. Repeatable.")
]
Roles = Annotated[
    Literal["user", "alternate"] | None,
    Option(help="Whose turns a list of plain strings holds: all the user's, or user and assistant in turn."),
]
SystemTurns = Annotated[
    Literal["drop", "user"] | None,
    Option(help="Drop turns whose role GuardBench refuses, such as system, or make them user turns."),
]
