"""Combining a result's graders into one outcome, when some of them may be missing."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec import UNSET

from evalferry.evalport.model import Grader, GraderResult, Result
from evalferry.evalport.reserved import AGGREGATION_STATUS, SKIP_REASON, Outcome, reserved


class Aggregation(NamedTuple):
    strategy: object = "all"
    threshold: object = None

    @classmethod
    def declared_as(cls, declared: object) -> "Aggregation":
        if isinstance(declared, dict):
            return cls(declared.get("strategy", "all"), declared.get("threshold"))
        return cls(declared or "all")

    def of(self, grades: Sequence[GraderResult], graders: Mapping[str, Grader] | None) -> bool | None:
        """Whether the grades pass together; None if that is undecided.

        `graders` gives the weights, if the suite is known.
        """
        strategy, threshold = self
        share = sum(graded.passed for graded in grades) / len(grades)
        if strategy in ("all", "any"):
            return share == 1 if strategy == "all" else share > 0
        if strategy == "majority" and threshold is None:
            return share > 0.5
        if strategy not in ("majority", "weighted") or not (isinstance(threshold, int | float) and 0 <= threshold <= 1):
            return None
        if strategy == "weighted":
            weights = [_weight(graders, graded.grader_id) for graded in grades]
            if not sum(weights) or (graders is None and len(grades) > 1):
                return None
            share = sum(weight * (one.score or 0) for weight, one in zip(weights, grades, strict=True)) / sum(weights)
        if abs(share - threshold) < 1e-9:  # reaching it is enough for "weighted"; for "majority" the prose is open
            return True if strategy == "weighted" else None
        return share > threshold


def _weight(graders: Mapping[str, Grader] | None, grader_id: str) -> float:
    grader = graders.get(grader_id) if graders else None
    return 1.0 if grader is None or grader.weight is UNSET else float(min(grader.weight, 1e100))


def skip_reason(graded: GraderResult) -> object:
    """Why a grader was left out on purpose, if it was."""
    return graded.metadata.get(SKIP_REASON) if graded.score is None and graded.metadata else None


def settled_outcome(result: Result, declared: object, graders: Mapping[str, Grader] | None) -> Outcome:
    """A result's outcome, allowing for missing graders.

    It is scored only if no value of those could change it, and its `passed` is a value that they could lead to.
    """
    if result.error is not UNSET or reserved(result.metadata, AGGREGATION_STATUS) == "unscored":
        return "unscored"
    stated: Outcome = "passed" if result.passed else "failed"
    given = [graded for graded in result.grader_results if graded.score is not None]
    missing = [graded.grader_id for graded in result.grader_results if graded.score is None and not skip_reason(graded)]
    if graders:
        missing += graders.keys() - {graded.grader_id for graded in result.grader_results}
    if not given:
        return "unscored" if missing or result.grader_results else stated
    aggregation = Aggregation.declared_as(declared)
    if missing:
        extremes = (
            [GraderResult(grader_id=name, type="", score=float(best), passed=best) for name in missing]
            for best in (False, True)
        )
        return (
            stated if all(aggregation.of(given + rest, graders) is result.passed for rest in extremes) else "unscored"
        )
    if any(graded.passed is result.passed for graded in given):
        return stated
    follows = aggregation.of(given, graders)
    return (
        stated if follows is result.passed or (follows is None and aggregation.strategy == "weighted") else "unscored"
    )
