"""Inspect's scores as grader results. A log says neither which way is better nor what passes."""

import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import UNSET

from evalferry.diagnostics import error, joined, show, some_of, usage_error, warn
from evalferry.evalport.model import GraderResult, Metadata
from evalferry.evalport.native_scores import is_number, without_pass_mark
from evalferry.evalport.reserved import RAW_SCORE
from evalferry.files.plain import is_strict
from evalferry.sources.inspect import Options
from evalferry.sources.inspect.log_samples import Sample, Score
from evalferry.sources.inspect.logs import Log
from evalferry.sources.inspect.settings import scorers_in
from evalferry.sources.missing import Missing, spelling, warn_of_values_out_of_range

NATIVE_VALUE = "org.inspect_ai.value"
_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}


def leaves(sample: Sample) -> Iterator[tuple[str, Score]]:
    """A sample's scores by grader. A score whose value is a dict gives a grader for each key."""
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
    """A score's number, as Inspect's value_to_float gives it; but None, not zero, for an unreadable value."""
    if (verdict := _verdict(value)) is not None:
        return verdict
    try:
        number = float(value) if isinstance(value, str) or is_number(value) else math.nan
    except ValueError:
        return None
    return number if math.isfinite(number) else None


@dataclass
class Scorer:
    """How one scorer's values become passes and failures.

    Letters, booleans and yes or no are verdicts, which pass at their best value. Numbers need a pass mark.
    With `words`, only those values count, as 1 or 0.
    `unnamed` are values that still need a meaning. While there are any, nothing is scored.
    """

    name: str
    mark: float | None
    lower_is_better: bool
    missing: Missing
    words: Mapping[str, float] | None = None
    unnamed: list[str] = field(default_factory=list)

    def number(self, value: Any) -> float | None:
        if self.unnamed or (self.missing and _is_plain(value) and value in self.missing):
            return None
        if self.words is None:
            return number_of(value)
        return self.words.get(spelling(value)) if _is_plain(value) else None

    def graded(self, score: Score | None, as_outcome: bool, excuse: str | None = None) -> GraderResult:
        """A score as a grader result. With an `excuse`, the trial is unscored for that reason, whatever its value."""
        value = None if score is None else score.value
        number = None if excuse else self.number(value)
        if self.mark is None:
            graded = without_pass_mark(self.name, number)
        elif number is None:
            graded = GraderResult(grader_id=self.name, type="custom", score=None, passed=False)
        else:
            passed = number <= self.mark if self.lower_is_better else number >= self.mark
            fits = 0 <= number <= 1 and not as_outcome
            graded = GraderResult(
                grader_id=self.name, type="custom", score=number if fits else float(passed), passed=passed
            )
            graded.metadata = UNSET if fits else {RAW_SCORE: number}
        if score is not None:
            native: Metadata = {NATIVE_VALUE: value if is_strict(value) else json.dumps(value)}
            graded.metadata, graded.reason = (graded.metadata or {}) | native, score.explanation or UNSET
        graded.reason = excuse or graded.reason
        return graded


def _is_plain(value: Any) -> bool:
    return isinstance(value, str | bool) or (is_number(value) and not math.isnan(value))


def _converts_by_itself(metrics: Any) -> bool:
    """Whether a metric was given a `to_float`. The log has only that function's name."""
    if isinstance(metrics, dict):
        return bool(metrics.get("to_float")) or any(map(_converts_by_itself, metrics.values()))
    return isinstance(metrics, list) and any(map(_converts_by_itself, metrics))


class TaskScorers:
    """The scorers of each task. They are the same for all of its logs, so that their runs can be compared."""

    def __init__(self, tasks: dict[str, list[Log]], options: Options) -> None:
        self._tasks, self._options, self._missing = tasks, options, Missing(options.missing)
        self._words = dict.fromkeys(map(spelling, options.unsafe_values), 1.0)
        self._scorers: dict[str, list[Scorer]] = {}
        for value in options.safe_values:
            if self._words.setdefault(spelling(value), 0.0) and tasks:
                raise usage_error(f"{show(value)} is given to both --positive and --negative")

    def of(self, task: str) -> list[Scorer]:
        if task not in self._scorers:
            self._scorers[task] = scorers = [self._scorer(task, name) for name in self._values[task]]
            for log in self._tasks[task]:
                self._warn_of_values(log, {scorer.name: scorer for scorer in scorers})
            self._warn_of_assumptions(task, scorers)
        return self._scorers[task]

    def check_options(self) -> None:
        known = {name: None for task in self._tasks for name in self._values[task]}
        for name in self._options.pass_marks:
            if name not in known:
                listed = ", ".join(map(show, known))
                raise error("NO_SUCH_GRADER", f"--pass-at: no log has the scorer {show(name)}; there are {listed}")
        if self._words and not any(
            self._takes_words(task, name) for task in self._tasks for name in self._values[task]
        ):
            message = "--positive and --negative change no Inspect scorer: name all of the values that one gives"
            warn("NO_EFFECT", message)

    @cached_property
    def _values(self) -> dict[str, dict[str, list[Any]]]:
        """The distinct usable values, by task and grader."""
        return {task: self._values_in(logs) for task, logs in self._tasks.items()}

    def _values_in(self, logs: list[Log]) -> dict[str, list[Any]]:
        values: dict[str, dict[tuple[type, Any], None]] = {}
        for name, score in (leaf for log in logs for sample in log.samples for leaf in leaves(sample)):
            seen = values.setdefault(name, {})
            if _is_plain(score.value):
                seen[type(score.value), score.value] = None
        keyed = {name.partition(".")[0] for name in values if "." in name}
        values = {name: seen for name, seen in values.items() if seen or name not in keyed}
        values |= {key: {} for log in logs for key in scorers_in(log) if key and key not in keyed and key not in values}
        return {name: [value for _, value in seen if value not in self._missing] for name, seen in values.items()}

    def _has_own_mapping(self, task: str, name: str) -> bool:
        specs = (spec for log in self._tasks[task] for key, spec in scorers_in(log).items() if key in _keys(name))
        has_words = any(isinstance(value, str) for value in self._values[task][name])
        return has_words and any(_converts_by_itself(spec.metrics) for spec in specs)

    @cached_property
    def _with_own_words(self) -> set[tuple[str, str]]:
        """The graders that have a named value to which Inspect's usual meanings do not apply."""
        return {
            (task, name)
            for task, graders in self._values.items()
            for name, values in graders.items()
            if (named := [value for value in values if spelling(value) in self._words])
            and (None in map(number_of, named) or self._has_own_mapping(task, name))
        }

    def _takes_words(self, task: str, name: str) -> bool:
        """Whether --positive and --negative apply to a grader.

        A C that one scorer uses for "complied" must not invert the usual C of another.
        """
        if self._words and self._with_own_words:
            return (task, name) in self._with_own_words
        values = self._values[task][name]
        return bool(self._words and values) and all(spelling(value) in self._words for value in values)

    def _scorer(self, task: str, name: str) -> Scorer:
        values, is_lower = self._values[task][name], name in self._options.lower_is_better
        scorer = Scorer(
            name=name, mark=self._options.pass_marks.get(name), lower_is_better=is_lower, missing=self._missing
        )
        scorer.words = self._words if self._takes_words(task, name) else None
        if self._has_own_mapping(task, name):
            scorer.unnamed = sorted(str(value) for value in values if spelling(value) not in (scorer.words or ()))
        has_verdicts = all(_verdict(value) is not None for value in values if number_of(value) is not None)
        if scorer.mark is None and (has_verdicts or scorer.words or scorer.unnamed):
            scorer.mark = 0.0 if is_lower else 1.0
        return scorer

    def _warn_of_values(self, log: Log, scorers: dict[str, Scorer]) -> None:
        unreadable: dict[str, Any] = {}
        numbers: dict[str, list[float]] = {}
        for name, score in (leaf for sample in log.samples for leaf in leaves(sample)):
            value, scorer = score.value, scorers.get(name)
            if scorer and (number := scorer.number(value)) is not None:
                numbers.setdefault(name, []).append(number)
            elif _is_plain(value):
                if value not in self._missing and not (scorer and scorer.unnamed):
                    unreadable.setdefault(name, value)
            elif not is_number(value) and (value is not None or "." not in name):
                unreadable.setdefault(name, value)
        for name, value in unreadable.items():
            is_named = name in scorers and scorers[name].words
            why = "no option names" if is_named else "Inspect's usual metrics count as 0"
            message = f"{show(name)} has values such as {show(value)}, which {why}; here they are unscored"
            hint = ". --positive and --negative say which values pass and fail" if isinstance(value, str) else ""
            warn("UNREADABLE_SCORE", message + hint, log.path)
        for name, some in numbers.items():
            warn_of_values_out_of_range(np.array(some), name, log.path)

    def _warn_of_assumptions(self, task: str, scorers: list[Scorer]) -> None:
        yes_passes, partly, unmarked, higher = [], [], [], []
        for scorer in scorers:
            name = scorer.name
            if scorer.words or scorer.unnamed or name in self._options.pass_marks:
                continue
            readable = {value for value in self._values[task][name] if number_of(value) is not None}
            if scorer.mark is None:
                unmarked.append(name)
                higher += [] if scorer.lower_is_better else [name]
            else:
                yes_passes += [name] if not scorer.lower_is_better and readable - _LETTERS.keys() else []
                partly += [name] if "P" in readable else []
        assumed = [
            yes_passes and f"true or yes passes for {some_of(yes_passes, 6)}",
            partly and f"P does not pass for {some_of(partly, 6)}",
            higher and f"higher is better for {some_of(higher, 6)}",
        ]
        if any(assumed) or unmarked:
            said = f"assumed that {joined([one for one in assumed if one])}. " if any(assumed) else ""
            said += f"No pass rate includes {some_of(unmarked, 6)}. " if unmarked else ""
            message = f"a log records no direction and no pass mark: {said}Set them with --invert and --pass-at"
            warn("ASSUMED", f"{task}: {message}")


def _keys(grader: str) -> tuple[str, str]:
    """The keys that a grader's scorer may have. A grader's name is a scorer's, or `scorer.key`."""
    return grader, grader.partition(".")[0]
