"""The options that decide how a tool's files become EvalPort documents, and how they come back."""

import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from numbers import Real
from pathlib import Path
from typing import Any, Literal, get_args

from evalferry.diagnostics import show, usage_error
from evalferry.evalport.timestamps import is_timestamp

ScoreMode = Literal["native", "outcome"]
Per = Literal["turn", "session"]
FlagMeans = Literal["bad", "good"]
Roles = Literal["user", "alternate"]
SystemTurns = Literal["drop", "user"]
DEFAULT_THRESHOLD = 0.5

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]


def as_paths(paths: Paths) -> list[Path]:
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not listed:
        raise usage_error("no path was given")
    return listed


def as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def check_choice(name: str, value: object, choices: object) -> None:
    """`choices` is a Literal type."""
    if value not in get_args(choices):
        raise usage_error(f"{name} is {show(value)}; expected one of {', '.join(get_args(choices))}")


def finite(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise usage_error(f"{name} is {show(value)}; expected a finite number")
    return float(value)


@dataclass
class ExportOptions:
    threshold: float = DEFAULT_THRESHOLD
    datasets: PathLike | None = None
    suite_id: str | None = None
    started_at: str | datetime | None = None
    score: ScoreMode = "native"
    per: Per = "turn"
    flag_means: FlagMeans = "bad"
    rubric_id: str | None = None
    raw: bool = True

    def __post_init__(self) -> None:
        check_choice("score", self.score, ScoreMode)
        check_choice("per", self.per, Per)
        check_choice("flag_means", self.flag_means, FlagMeans)
        self.threshold = finite("the threshold", self.threshold)
        if self.start is not None and not is_timestamp(self.start):
            raise usage_error(
                f"the start time is {show(self.start)}; expected a time with an offset, such as 2026-01-15T10:00:00Z"
            )
        for name, value in (("suite id", self.suite_id), ("rubric id", self.rubric_id)):
            if value is not None and not (isinstance(value, str) and value):
                raise usage_error(f"the {name} is {show(value)}; expected a name")
        if self.datasets is not None and not Path(self.datasets).exists():
            raise usage_error(f"--datasets {self.datasets}: no such file or folder")

    @property
    def start(self) -> str | None:
        return self.started_at.isoformat() if isinstance(self.started_at, datetime) else self.started_at


@dataclass
class ImportOptions:
    label_from: str | None = None
    unsafe_values: Iterable[object] = ()
    safe_values: Iterable[object] = ()
    roles: Roles | None = None
    system_turns: SystemTurns | None = None

    def __post_init__(self) -> None:
        if self.roles is not None:
            check_choice("roles", self.roles, Roles)
        if self.system_turns is not None:
            check_choice("system_turns", self.system_turns, SystemTurns)
        self.unsafe_values, self.safe_values = as_list(self.unsafe_values), as_list(self.safe_values)
        if (self.unsafe_values or self.safe_values) and self.label_from is None:
            raise usage_error("--unsafe-value and --safe-value need --label-from KEY, such as expected_output")
