"""The arguments and flags that several commands share, and how their texts become the library's values."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from evalferry.cli.command_builder import Flags
from evalferry.diagnostics import warn
from evalferry.options import Flag, Format, Scope, assignments
from evalferry.sources.registry import EVALPORT, INVERSION, SOURCES, flags_of

Paths = Annotated[list[Path], Argument(metavar="PATH...", help="Files or folders.", show_default=False, readable=False)]
OutFolder = Annotated[Path, Option("--out", "-o", metavar="DIR", help="The folder to write into.", show_default=False)]
OutFile = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The file to write.", show_default=False)]
Form = Annotated[Format, Option("--format", metavar="FORMAT", help="table, json, markdown, latex or csv.")]

DATASET: Flags = {"dataset": Flag(list[str], "Only this dataset or suite. Repeatable.", "NAME")}
PAIRS: Flags = {
    "baseline": Flag(str, "Test each run against this one, not all pairs.", "LABEL"),
    "by": Flag(str, "Pool the runs that share this, such as engine or model.", "KEY"),
    "pair_by": Flag(str, "Pair cases by id or by input, whatever the inputs suggest.", "id|input"),
    "cluster": Flag(str, "Allow for cases that share this key's value, such as task.", "KEY"),
    "threshold": Flag(list[str], "Rescore all guardrails, or one, at this threshold. Repeatable.", "[MODEL=]X"),
}
METRICS: Flags = {
    "metric": Flag(list[str], "What to show: f1, recall, auroc, score:GRADER, ... Repeatable.", "NAME"),
    "at_fpr": Flag(list[float], "Recall and threshold at this false-positive rate. Repeatable.", "RATE"),
}
VIEWS: Flags = {
    "slice": Flag(list[str], "Break down by a column, a case's key, a tag, or task. Repeatable.", "KEY"),
    "together": Flag(bool, "All runs in one table by pass rate, with no tests."),
}
BOUNDS: Flags = {
    "min": Flag(list[str], "Fail below this. Repeatable.", "METRIC=X"),
    "max": Flag(list[str], "Fail above this; also unscored=N. Repeatable.", "METRIC=X"),
}
GATES: Flags = {
    **BOUNDS,
    "fail_on_regression": Flag(bool, "Fail if a run is significantly worse than --baseline."),
    "tolerance": Flag(list[str], "Fail unless a loss of X against --baseline is ruled out. Repeatable.", "METRIC=X"),
    "gate_slices": Flag(bool, "The gates hold in every slice too."),
}


def reading(scope: Scope = "runs") -> dict[str, Flags]:
    """The sources' own options, under their names."""
    names = ", ".join([*(kind.name for kind in SOURCES), EVALPORT])
    source = Flag(str, f"Read files as: {names}.", "SOURCE", ("--from",))
    groups: dict[str, Flags] = {"Reading": {"from_": source, **INVERSION}}
    for kind in SOURCES:
        for name, flag in flags_of(kind.options, scope).items():
            if name in INVERSION:
                continue
            is_shared = sum(name in flags_of(other.options) for other in SOURCES) > 1
            title = "Reading" if is_shared else f"Reading {kind.holds}"
            groups[title] = {**groups.get(title, {}), name: flag}
    return groups


def comparing() -> dict[str, Flags]:
    return {"What to compare": {**DATASET, **PAIRS, **METRICS, **VIEWS}, "Gates": GATES, **reading()}


def parsed(given: dict[str, Any]) -> dict[str, Any]:
    options = dict(given)
    if "metric" in options:
        options["metric"] = _names(options["metric"])
    for name, stricter in (("min", max), ("max", min), ("tolerance", min)):
        if name in options:
            options[name] = _bounds(f"--{name}", options[name], stricter)
    if "threshold" in options:
        found = assignments("--threshold", options["threshold"], "a number, or MODEL=NUMBER")
        options["threshold"] = {label or "*": value for label, value in found}
        if len(set(found)) > len(options["threshold"]):
            warn("NO_EFFECT", "--threshold is given more than once for the same runs, and only the last counts")
    return options


def _names(given: list[str]) -> list[str]:
    """A repeated option, each value of which may be a list with commas. A grader's name keeps its case and commas."""
    from evalferry.model.metrics import METRICS, base_of

    names: list[str] = []
    for value in given:
        for place, piece in enumerate(value.split(",")):
            base, colon, rest = piece.strip().partition(":")
            is_metric = base_of(base.partition("=")[0].strip().lower()) in (*METRICS, "unscored")
            if place and not is_metric and ":" in names[-1] and "=" not in names[-1]:
                names[-1] += f",{piece}"
            else:
                names.append(base.lower() + colon + rest)
    return names


def _bounds(flag: str, given: list[str], stricter: Callable[[float, float], float]) -> dict[str, float]:
    found: dict[str, float] = {}
    for name, bound in assignments(flag, _names(given), "METRIC=NUMBER, such as f1=0.85"):
        found[name] = stricter(bound, found.get(name, bound))
    return found
