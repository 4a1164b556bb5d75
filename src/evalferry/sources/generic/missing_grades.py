"""--missing for any result set: a grade whose value it names is unscored."""

from dataclasses import replace

from msgspec import UNSET, structs

from evalferry.evalport.model import GraderResult, Result, ResultStream
from evalferry.evalport.native_scores import native_value
from evalferry.evalport.reserved import RAW_SCORE
from evalferry.evalport.result_map import rewritten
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
        is_scored = any(graded.score is not None for graded in grades)
        return structs.replace(result, grader_results=grades, passed=result.passed and is_scored)

    def stream(original: ResultStream) -> ResultStream:
        return rewritten(original, changed)

    return replace(document, stream=stream(document.stream), reopen=lambda: stream(document.reopen()))
