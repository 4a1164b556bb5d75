"""--missing for any result set: a grade whose value it names is unscored."""

from dataclasses import replace

import numpy as np
from msgspec import UNSET, structs

from evalferry.evalport.model import GraderResult, Result, ResultStream
from evalferry.evalport.native_scores import native_value
from evalferry.evalport.reserved import AGGREGATION_STATUS, OWN_RULE, RAW_SCORE, reserved
from evalferry.evalport.result_map import rewritten
from evalferry.model.cases import UNKNOWN
from evalferry.model.runs import FAILED, MEASURED, PASSED, UNSCORED, Measure, Run
from evalferry.sources.generic.shelf import Document
from evalferry.sources.missing import Missing


def blanked(document: Document, missing: Missing) -> Document:
    """The document with the grades that --missing names unscored.

    A result stays scored if its other graders settle it.
    """

    def is_missing(graded: GraderResult) -> bool:
        value = native_value(graded)
        return isinstance(value, str | int | float) and value in missing

    def without_value(graded: GraderResult) -> GraderResult:
        kept = {key: value for key, value in (graded.metadata or {}).items() if key != RAW_SCORE}
        if isinstance(kept.get("openeval"), dict):
            kept["openeval"] = {key: value for key, value in kept["openeval"].items() if key != "raw_score"}
        return structs.replace(graded, score=None, passed=False, metadata=kept or UNSET)

    def changed(result: Result) -> Result:
        if not any(map(is_missing, result.grader_results)):
            return result
        grades = [without_value(graded) if is_missing(graded) else graded for graded in result.grader_results]
        if reserved(result.metadata, OWN_RULE):
            metadata = (result.metadata or {}) | {AGGREGATION_STATUS: "unscored"}
            return structs.replace(result, grader_results=grades, passed=False, metadata=metadata)
        is_scored = any(graded.score is not None for graded in grades)
        return structs.replace(result, grader_results=grades, passed=result.passed and is_scored)

    def stream(original: ResultStream) -> ResultStream:
        return rewritten(original, changed)

    return replace(document, stream=stream(document.stream), reopen=lambda: stream(document.reopen()))


def blank_run(run: Run, missing: Missing) -> None:
    """Makes the values that --missing names unscored, and each overall outcome that the other graders don't settle."""
    unsure, settled = np.zeros(len(run.case), bool), np.zeros(len(run.case), bool)
    settling = {"all": FAILED, "any": PASSED}.get(run.aggregation)
    for measure in run.measures.values():
        if measure.value is not None:
            named = measure.scored & ~np.isnan(measure.value) & np.isnan(missing.blanked(measure.value))
            _lose(measure, named)
            unsure |= named & (measure.has_pass_mark | (run.overall.outcome == MEASURED))
        settled |= (measure.outcome == settling) & (run.overall.outcome == settling)
    _lose(run.overall, unsure & ~settled & run.overall.scored)


def _lose(measure: Measure, trials: np.typing.NDArray[np.bool_]) -> None:
    measure.outcome = np.where(trials, UNSCORED, measure.outcome).astype(np.int8)
    if measure.value is not None:
        measure.value = np.where(trials, np.nan, measure.value)
    if measure.flagged is not None:
        measure.flagged = np.where(trials, UNKNOWN, measure.flagged).astype(np.int8)
