"""Whether a result set agrees with itself: `passed` with its graders, and the summary with the results."""

from collections.abc import Mapping

from msgspec import UNSET, UnsetType

from evalferry.diagnostics import show
from evalferry.evalport.findings import Findings, Place
from evalferry.evalport.model import Grader, Result, Summary
from evalferry.evalport.summary import Tally

_ROUNDING = 0.00501  # a summary may round to two decimals


def aggregation_fault(result: Result, declared: object, graders: Mapping[str, Grader] | None) -> str | None:
    """How `passed` contradicts the aggregation, if it does. `graders` gives the weights, where the suite is known."""
    scored = [graded for graded in result.grader_results if graded.score is not None]
    if result.error is not UNSET:
        return "is true, although the result has an error" if result.passed and scored else None
    if not scored:
        return "is true, although no grader looked at the case" if result.passed and not result.grader_results else None
    settings = declared if isinstance(declared, dict) else {"strategy": declared or "all"}
    strategy, threshold = settings.get("strategy", "all"), settings.get("threshold")
    share = sum(graded.passed for graded in scored) / len(scored)
    if strategy in ("all", "any"):
        follows = share == 1 if strategy == "all" else share > 0
    elif strategy == "majority" and threshold is None:
        follows = share > 0.5
    elif strategy in ("majority", "weighted") and isinstance(threshold, int | float) and 0 <= threshold <= 1:
        if strategy == "weighted":
            if graders is None and len(scored) > 1:
                return None
            weights = [_weight(graders, graded.grader_id) for graded in scored]
            if not sum(weights):
                return None
            share = sum(weight * (one.score or 0) for weight, one in zip(weights, scored, strict=True)) / sum(weights)
        if abs(share - threshold) < 1e-9:  # reaching it is enough for "weighted"; for "majority" the prose is open
            follows = True if strategy == "weighted" else result.passed
        else:
            follows = share > threshold
    else:
        return None
    if follows == result.passed:
        return None
    source = "" if declared else ", the default,"
    return f"is {show(result.passed)}, but the aggregation {show(strategy)}{source} gives {show(follows)}"


def _weight(graders: Mapping[str, Grader] | None, grader_id: str) -> float:
    grader = graders.get(grader_id) if graders else None
    return 1.0 if grader is None or grader.weight is UNSET else float(min(grader.weight, 1e100))


def check_summary(summary: Summary, tally: Tally, place: Place, findings: Findings) -> None:
    """The specification has no formulas, so unscored results may be counted as failed, as skipped, or not at all."""

    def expect(at: Place, stated: float | UnsetType, *bounds: float, slack: float = 0) -> None:
        if stated is not UNSET and not min(bounds) - slack <= stated <= max(bounds) + slack:
            findings.warning(at, "SUMMARY_MISMATCH", f"is {show(stated)}, but the results give {round(bounds[0], 4)}")

    total, claimed = tally.outcomes.total(), tally.claimed_passes
    passed, failed, unscored = (tally.outcomes[outcome] for outcome in ("passed", "failed", "unscored"))
    expect(place / "total", summary.total, total)
    expect(place / "passed", summary.passed, passed, claimed)
    expect(place / "failed", summary.failed, failed, total - passed)
    expect(place / "skipped", summary.skipped, unscored, tally.null_grades.total(), 0)
    rates = [passed / (passed + failed)] if passed + failed else []
    expect(place / "pass_rate", summary.pass_rate, *rates, claimed / total, slack=_ROUNDING)
    expect(place / "avg_score", summary.avg_score, tally.score_sum / (tally.grades.total() or 1), slack=_ROUNDING)
    for grader, stated in (summary.by_grader or {}).items():
        at, failures = place / "by_grader" / grader, tally.grades[grader, False]
        expect(at / "passed", stated.passed, tally.grades[grader, True])
        expect(at / "failed", stated.failed, failures, failures + tally.null_grades[grader])
