"""A guardrail's scores of "safe" as scores of "unsafe"."""

import math

import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from evalferry.evalport.model import Result, ResultStream
from evalferry.evalport.native_scores import carry, is_number, native_number
from evalferry.evalport.reserved import RAW_SCORE, SCORE_MODE
from evalferry.evalport.result_map import rewritten
from evalferry.model.runs import Floats
from evalferry.score_scale import are_probabilities
from evalferry.sources.guardrail import keys

_DECIMALS = 15


def turned_scores(scores: Floats) -> Floats:
    """Scores of "safe" as scores of "unsafe": 1 - p for probabilities, and the opposite sign for any other scale.

    A short decimal stays short: 1 - 0.7 is 0.3, and not just above a threshold of 0.3.
    """
    if not are_probabilities(scores):
        return 0.0 - scores
    return np.where(np.round(scores, _DECIMALS) == scores, np.round(1 - scores, _DECIMALS), 1 - scores)


def turned_result_set(stream: ResultStream) -> ResultStream:
    """The result set with inverted scores, and each verdict made again at the recorded threshold."""
    metadata = stream.head.metadata or {}
    threshold, is_outcome = metadata[keys.THRESHOLD], metadata.get(SCORE_MODE) == "outcome"
    if not is_number(threshold):  # reading it as a run says so
        return stream
    grades = (graded for result in stream.results() for graded in result.grader_results)
    scores = np.array([native_number(graded) for graded in grades if graded.grader_id == keys.GUARDRAIL_GRADER])
    opposite, fit = dict(zip(scores.tolist(), turned_scores(scores).tolist(), strict=True)), are_probabilities(scores)

    def turned(result: Result) -> Result:
        label, changed = (result.metadata or {}).get(keys.LABEL), replace(result, grader_results=[])
        for graded in result.grader_results:
            is_verdict = graded.grader_id == keys.GUARDRAIL_GRADER and math.isfinite(native_number(graded))
            if is_verdict:
                score = opposite[native_number(graded)]
                passed = None if graded.score is None else (score > threshold) == label
                shown, carried = carry(score, passed, "outcome" if is_outcome else "native", fit)
                kept = {key: value for key, value in (graded.metadata or {}).items() if key != RAW_SCORE}
                graded = replace(graded, score=shown, passed=bool(passed), metadata=kept | carried or UNSET)
                if result.actual_output in ("safe", "unsafe"):
                    changed.actual_output = "unsafe" if score > threshold else "safe"
            changed.grader_results.append(graded)
        verdicts = [graded.passed for graded in changed.grader_results if graded.score is not None]
        changed.passed = bool(verdicts) and all(verdicts) and not result.error
        return changed

    changed = rewritten(stream, turned)
    changed.head = replace(stream.head, metadata={key: one for key, one in metadata.items() if key != keys.METRICS})
    return changed
