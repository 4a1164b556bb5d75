"""Storing a tool's own number in a grader result, whose `score` must be null or lie between 0 and 1."""

import json
import math
from typing import TypeGuard

from evalferry.evalport.model import GraderResult, Metadata
from evalferry.evalport.reserved import NO_PASS_MARK, RAW_SCORE, SCORE_MODE, SKIP_REASON, reserved
from evalferry.options import ScoreMode

_NON_FINITE = ("NaN", "Infinity", "-Infinity")


def carry(
    native: float | None, passed: bool | None, mode: ScoreMode, fit: bool = True
) -> tuple[float | None, Metadata]:
    """The score and its metadata. `passed` is None where unscored; `fit` is false for a number on another scale."""
    if passed is not None and mode == "native" and fit and native is not None and 0 <= native <= 1:
        return native, {}
    raw = json.dumps(native) if isinstance(native, float) and not math.isfinite(native) else native
    if passed is None:
        return None, {} if native is None else {RAW_SCORE: raw}
    return float(passed), {RAW_SCORE: raw, SCORE_MODE: "outcome"} if mode == "native" else {RAW_SCORE: raw}


def without_pass_mark(grader_id: str, number: float | None) -> GraderResult:
    """The grader result for a number without a pass mark.

    Its score is null, so that it counts as neither a pass nor a failure. The number goes in the metadata.
    """
    metadata: Metadata = {SKIP_REASON: NO_PASS_MARK} | ({} if number is None else {RAW_SCORE: number})
    return GraderResult(grader_id=grader_id, type="custom", score=None, passed=False, metadata=metadata)


def native_value(graded: GraderResult) -> object:
    """The tool's own value: a number or None in our documents, anything in another tool's."""
    raw = reserved(graded.metadata, RAW_SCORE, graded.score)
    return float(raw) if isinstance(raw, str) and raw in _NON_FINITE else raw


def native_number(graded: GraderResult) -> float:
    """The tool's own value if that is a number or a boolean, else the score; NaN without either."""
    raw = native_value(graded)
    if is_number(raw) or isinstance(raw, bool):
        return float(raw)
    is_outcome = raw is None or (graded.metadata and graded.metadata.get(SCORE_MODE) == "outcome")
    return math.nan if graded.score is None or is_outcome else float(graded.score)


def is_number(value: object) -> TypeGuard[float]:
    """Whether it is a number that a float can hold; NaN and the infinities count, booleans do not."""
    return isinstance(value, float) or (type(value) is int and abs(value) < 10**308)
