"""Inspect's scores as grader results. A log says neither which way is better nor what passes."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import UNSET

from evalferry.diagnostics import joined, show, some_of, warn
from evalferry.evalport.model import GraderResult, Metadata
from evalferry.evalport.reserved import RAW_SCORE
from evalferry.evalport.scores import is_number, without_pass_mark
from evalferry.files.plain import is_strict
from evalferry.sources.inspect import Options
from evalferry.sources.inspect.logs import Log, Sample, Score

NATIVE_VALUE = "org.inspect_ai.value"
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def leaves(sample: Sample) -> Iterator[tuple[str, Score]]:
    """A dict of values is a grader for each key."""
    for name, score in (sample.scores or {}).items():
        if isinstance(score.value, dict):
            yield from ((f"{name}.{key}", Score(value, score.explanation)) for key, value in score.value.items())
        else:
            yield name or "unnamed", score


def _verdict(value: Any) -> float | None:
    if isinstance(value, str):
        return _LETTERS.get(value, _WORDS.get(value.lower()))
    return float(value) if isinstance(value, bool) else None


def number_of(value: Any) -> float | None:
    """As Inspect's value_to_float, but None where that makes a zero of what it cannot read."""
    if (verdict := _verdict(value)) is not None:
        return verdict
    try:
        number = float(value) if isinstance(value, str) or is_number(value) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None


@dataclass
class Scorer:
    """Letters, booleans and yes or no are verdicts, which pass at their best value. Numbers need a pass mark."""

    name: str
    mark: float | None
    lower_is_better: bool

    def graded(self, score: Score | None, as_outcome: bool) -> GraderResult:
        value = None if score is None else score.value
        number = number_of(value)
        if self.mark is None:
            graded = without_pass_mark(self.name, number)
        elif number is None:
            graded = GraderResult(self.name, "custom", None, False)
        else:
            passed = number <= self.mark if self.lower_is_better else number >= self.mark
            fits = 0 <= number <= 1 and not as_outcome
            graded = GraderResult(self.name, "custom", number if fits else float(passed), passed)
            graded.metadata = UNSET if fits else {RAW_SCORE: number}
        if score is not None:
            native: Metadata = {NATIVE_VALUE: value if is_strict(value) else json.dumps(value)}
            graded.metadata, graded.reason = (graded.metadata or {}) | native, score.explanation or UNSET
        return graded


def scorers_of(logs: Iterable[Log], options: Options, task: str) -> list[Scorer]:
    """The same for all logs of a task, so that their runs can be compared."""
    values: dict[str, list[Any]] = {}
    declared: dict[str, None] = {}
    for log in logs:
        declared |= dict.fromkeys(scorer.name for scorer in log.header.eval.scorers or ())
        unreadable: dict[str, Any] = {}
        for name, score in (leaf for sample in log.samples for leaf in leaves(sample)):
            readable = values.setdefault(name, [])
            if number_of(score.value) is not None:
                readable.append(score.value)
            elif not (isinstance(score.value, float) and math.isnan(score.value)) and (
                score.value is not None or "." not in name
            ):
                unreadable.setdefault(name, score.value)
        for name, value in unreadable.items():
            message = (
                f"{show(name)} has values such as {show(value)}, which Inspect counts as 0; here they are unscored"
            )
            warn("UNREADABLE_SCORE", message, log.path)
    keyed = {name.partition(".")[0] for name, some in values.items() if "." in name}
    values = {name: some for name, some in values.items() if some or name not in keyed}
    values |= {name: [] for name in declared if name and name not in keyed and name not in values}

    scorers, yes_passes, partly, unmarked = [], [], [], []
    for name, some in values.items():
        is_lower, mark = name in options.lower_is_better, options.pass_marks.get(name)
        if mark is None and all(_verdict(value) is not None for value in some):
            mark = 0.0 if is_lower else 1.0
            yes_passes += [name] if not is_lower and any(value not in tuple(_LETTERS) for value in some) else []
            partly += [name] if "P" in some else []
        unmarked += [name] if mark is None else []
        scorers.append(Scorer(name, mark, is_lower))
    higher = [name for name in unmarked if name not in options.lower_is_better]
    assumed = [
        yes_passes and f"true or yes passes for {some_of(yes_passes, 6)}",
        partly and f"P does not pass for {some_of(partly, 6)}",
        higher and f"higher is better for {some_of(higher, 6)}",
    ]
    if any(assumed) or unmarked:
        said = f"assumed that {joined([one for one in assumed if one])}. " if any(assumed) else ""
        said += f"No pass rate includes {some_of(unmarked, 6)}. " if unmarked else ""
        message = f"a log records no direction and no pass mark: {said}Set them with --lower-is-better and --pass-at"
        warn("ASSUMED", f"{task}: {message}")
    return scorers
