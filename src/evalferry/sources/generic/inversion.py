"""--invert for any result set: swaps the passes and failures of some graders, or of the overall outcome."""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from evalferry.diagnostics import File, show, warn
from evalferry.evalport.aggregation import Aggregation, settled_outcome, skip_reason
from evalferry.evalport.model import Grader, GraderResult, Result, ResultStream
from evalferry.evalport.native_scores import native_number, native_value
from evalferry.evalport.reserved import AGGREGATION, AGGREGATION_STATUS, OWN_RULE, RAW_SCORE, reserved
from evalferry.evalport.result_map import rewritten
from evalferry.sources.generic.shelf import SuiteAtHand

_OPPOSITE = {"all": "any", "any": "all"}


@dataclass
class Span:
    """The count, sum and range of some numbers."""

    count: int = 0
    total: float = 0
    lowest: float = math.inf
    highest: float = -math.inf

    def add(self, number: float) -> None:
        self.count, self.total = self.count + 1, self.total + number
        self.lowest, self.highest = min(self.lowest, number), max(self.highest, number)


@dataclass
class Passes:
    """The numbers that one grader passed and failed in one run. `decides` is false if it passed and failed nothing."""

    passed: Span = field(default_factory=Span)
    failed: Span = field(default_factory=Span)
    decides: bool = False

    @property
    def has_both(self) -> bool:
        return bool(self.passed.count and self.failed.count)

    @property
    def has_pass_mark(self) -> bool:
        """Whether a single threshold separates the numbers that passed from those that failed."""
        return self.passed.lowest > self.failed.highest or self.passed.highest < self.failed.lowest


def passes_in(stream: ResultStream) -> dict[str, Passes]:
    """The numbers that each grader passed and failed."""
    found: dict[str, Passes] = {}
    for graded in (graded for result in stream.results() for graded in result.grader_results):
        passes = found.get(graded.grader_id) or found.setdefault(graded.grader_id, Passes())
        passes.decides |= graded.score is not None
        if graded.score is not None and math.isfinite(number := native_number(graded)):
            (passes.passed if graded.passed else passes.failed).add(number)
    return found


def _mean(spans: Iterable[Span]) -> float | None:
    spans = list(spans)
    count = sum(span.count for span in spans)
    return sum(span.total for span in spans) / count if count else None


def passes_need_turning(grader: str, own: Passes, of_all_runs: list[Passes], file: File) -> bool:
    """Whether a grader whose numbers should be low passes the high ones, so that its passes must be inverted.

    All runs are looked at together, so that a run without a failure is read like the others.
    """
    if not own.passed.count + own.failed.count:
        return own.decides
    is_clear = all(one.has_pass_mark for one in of_all_runs)
    if is_clear and own.has_both:
        return own.passed.lowest > own.failed.highest
    telling = [one for one in of_all_runs if one.has_both] or of_all_runs
    passed, failed = _mean(one.passed for one in telling), _mean(one.failed for one in telling)
    if passed is not None and failed is not None:
        turn = passed > failed
        ways = {one.passed.lowest > one.failed.highest for one in telling if one.has_both}
        is_guess = len(ways) > 1 if is_clear else turn
    else:  # nothing but passes, or nothing but failures: the middle of the scale is all there is to go by
        span = own.passed if own.passed.count else own.failed
        is_share = span.lowest >= 0 and span.highest <= 1
        turn = is_share and (span.total / span.count > 0.5) == bool(own.passed.count)
        is_guess = not (span.lowest == span.highest and span.lowest in (0, 1))
    if is_guess:
        fate = "its passes and failures were swapped" if turn else "its passes and failures stay as they are"
        warn("ASSUMED", f"--invert: the results do not show which numbers of {show(grader)} pass; {fate}", file)
    return turn


def with_graders_turned(stream: ResultStream, suite: SuiteAtHand | None, names: Collection[str]) -> ResultStream:
    """The result set with these graders' passes and failures swapped, and each result's outcome aggregated again."""

    def turned(result: Result) -> Result:
        if not any(graded.grader_id in names and graded.score is not None for graded in result.grader_results):
            return result
        declared, graders = _rules(result, suite)
        grades = [_turned(graded) if graded.grader_id in names else graded for graded in result.grader_results]
        if reserved(result.metadata, OWN_RULE):
            return _unscored(replace(result, grader_results=grades))
        aggregation, scored = Aggregation.declared_as(declared), _scored(result.grader_results)
        before, after = aggregation.of(scored, graders), aggregation.of(_scored(grades), graders)
        if after is not None and result.passed in (before, after):
            if before is result.passed or len(scored) > 1:
                return replace(result, grader_results=grades, passed=after and not result.error)
        elif after is None and all(graded.grader_id in names for graded in scored):
            return replace(result, grader_results=grades, passed=not result.passed and not result.error)
        return _unscored(replace(result, grader_results=grades))  # `passed` never followed from its graders

    return rewritten(stream, turned)


def with_outcome_turned(stream: ResultStream, suite: SuiteAtHand | None) -> ResultStream:
    """The result set with every pass and failure swapped. If all graders had to pass before, any one will do now."""

    def turned(result: Result) -> Result:
        declared, graders = _rules(result, suite)
        changed = replace(result, grader_results=list(map(_turned, result.grader_results)), passed=not result.passed)
        counted = {graded.grader_id for graded in result.grader_results if not skip_reason(graded)}
        strategy, threshold = Aggregation.declared_as(declared)
        if strategy in ("all", "any") and len(counted | set(graders or ())) > 1:
            changed.metadata = (result.metadata or {}) | {AGGREGATION: {"strategy": _OPPOSITE[str(strategy)]}}
        elif isinstance(threshold, int | float):
            changed.metadata = (result.metadata or {}) | {
                AGGREGATION: {"strategy": strategy, "threshold": 1 - threshold}
            }
        if settled_outcome(result, declared, graders) != "unscored":
            return changed
        return _unscored(changed) if _scored(result.grader_results) else result

    return rewritten(stream, turned)


def _rules(result: Result, suite: SuiteAtHand | None) -> tuple[object, Mapping[str, Grader] | None]:
    """The aggregation that is declared for a result, and the graders that its case should have."""
    if suite is None:
        return reserved(result.metadata, AGGREGATION), None
    declared = reserved(result.metadata, AGGREGATION, reserved(suite.head.metadata, AGGREGATION))
    return declared, suite.facts.graders.get(result.test_case_id)


def _scored(grades: list[GraderResult]) -> list[GraderResult]:
    return [graded for graded in grades if graded.score is not None]


def _turned(graded: GraderResult) -> GraderResult:
    """The inverted grader result.

    Its score is inverted too, for weighted aggregations; the tool's own number is kept.
    """
    if graded.score is None:
        return graded
    metadata = (graded.metadata or {}) | {RAW_SCORE: reserved(graded.metadata, RAW_SCORE, native_value(graded))}
    return replace(graded, score=round(1.0 - graded.score, 15), passed=not graded.passed, metadata=metadata)


def _unscored(result: Result) -> Result:
    return replace(result, passed=False, metadata=(result.metadata or {}) | {AGGREGATION_STATUS: "unscored"})
