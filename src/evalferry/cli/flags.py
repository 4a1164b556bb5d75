"""The arguments and options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from evalferry.diagnostics import show, usage_error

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
OutFile = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.", show_default=False)]
Dataset = Annotated[list[str] | None, Option(metavar="NAME", help="Only this dataset or suite. Repeatable.")]
Baseline = Annotated[str | None, Option(metavar="LABEL", help="Test each run against this one, not all pairs.")]
By = Annotated[Literal["engine", "model"] | None, Option(help="Pool the AgentLens runs that share this.")]
Slice = Annotated[str | None, Option("--slice", metavar="KEY", help="Break down by a sample's key, a tag, or task.")]
Rescore = Annotated[float | None, Option("--threshold", help="Rescore guardrails at this threshold.")]
AtFpr = Annotated[float | None, Option(metavar="RATE", help="Recall and threshold at this false-positive rate.")]
Metric = Annotated[list[str] | None, Option(metavar="NAME", help="The columns: f1, recall, auprc, ... Repeatable.")]
Together = Annotated[bool, Option("--together", help="All runs in one table by pass rate, with no tests.")]
Min = Annotated[list[str] | None, Option("--min", metavar="METRIC=X", help="Gate: fail below this. Repeatable.")]
Max = Annotated[
    list[str] | None, Option("--max", metavar="METRIC=X", help="Gate: fail above this; also unscored=N. Repeatable.")
]
FailOnRegression = Annotated[
    bool, Option("--fail-on-regression", help="Gate: fail if a run is significantly worse than --baseline.")
]


def names(given: list[str] | None) -> list[str]:
    """A repeated option, each value of which may be a list with commas."""
    return [name.strip().lower() for value in given or () for name in value.split(",")]


def bounds(given: list[str] | None, stricter: Callable[[float, float], float]) -> dict[str, float]:
    found: dict[str, float] = {}
    for text in names(given):
        name, _, value = text.partition("=")
        try:
            bound = float(value)
        except ValueError:
            raise usage_error(f"the gate {show(text)} is not METRIC=NUMBER, such as f1=0.85") from None
        found[name.strip()] = stricter(bound, found.get(name.strip(), bound))
    return found
