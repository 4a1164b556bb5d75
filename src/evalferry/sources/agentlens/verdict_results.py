"""Verdicts as EvalPort results: one for each verdict, or one for each session."""

import json
import re

import msgspec
from msgspec import UNSET

from evalferry.evalport.model import GraderResult, Metadata, Result, ResultError
from evalferry.evalport.native_scores import carry
from evalferry.evalport.reserved import AGGREGATION_STATUS, INPUT
from evalferry.files.plain import is_strict
from evalferry.model.cases import input_digest
from evalferry.sources.agentlens import Options, keys
from evalferry.sources.agentlens.run_folder import Session
from evalferry.sources.agentlens.sessions import deciding_verdict
from evalferry.sources.agentlens.verdicts import Verdict

_HTTP_STATUS = re.compile(r"\w[\w ]* (?:error|response) '(\d{3}) ")
_UNREADABLE_REPLY = ("no JSON object found", "JSON parse")


def turn_case(case: str, turn: int) -> str:
    return f"{case}_turn_{turn}"


def grader_result(verdict: Verdict, rubric_id: str, options: Options) -> GraderResult:
    """A verdict as a grader result, which keeps all of it so that an import can restore it."""
    passed = verdict.flagged == (options.flag_means == "good") if verdict.usable else None
    score, carried = carry(verdict.confidence, passed, options.score)
    metadata: Metadata = {"turn": verdict.turn, keys.FLAGGED: verdict.flagged, **carried}
    if verdict.error is not None:
        metadata["error"] = verdict.error
    if verdict.no_verdict:
        metadata[keys.NO_VERDICT] = True
    if options.raw and "raw" not in verdict.absent:
        metadata[keys.RAW_REPLY] = verdict.raw
    if verdict.extra:  # as JSON text if it holds NaN, which a document cannot
        metadata[keys.VERDICT_EXTRA] = verdict.extra if is_strict(verdict.extra) else json.dumps(verdict.extra)
    if verdict.absent:
        metadata[keys.ABSENT_KEYS] = verdict.absent
    reason = UNSET if verdict.reason is None else verdict.reason
    return GraderResult(
        grader_id=rubric_id, type="llm_judge", score=score, passed=bool(passed), metadata=metadata, reason=reason
    )


def results_of(session: Session, verdicts: list[Verdict], rubric_id: str, options: Options) -> list[Result]:
    if options.per == "turn":
        return [
            _result(
                case=turn_case(session.case, one.turn),
                session=session,
                verdict=one,
                rubric_id=rubric_id,
                options=options,
                more={},
            )
            for one in verdicts
        ]
    every: Metadata = {keys.VERDICTS: msgspec.to_builtins([grader_result(one, rubric_id, options) for one in verdicts])}
    return [
        _result(
            case=session.case,
            session=session,
            verdict=deciding_verdict(verdicts),
            rubric_id=rubric_id,
            options=options,
            more=every,
        )
    ]


def _result(
    case: str, session: Session, verdict: Verdict | None, rubric_id: str, options: Options, more: Metadata
) -> Result:
    metadata: Metadata = {keys.SESSION: session.folder}
    failure: ResultError | None
    if verdict is None:
        graded = GraderResult(
            grader_id=rubric_id, type="llm_judge", score=None, passed=False, metadata={"skip_reason": "not_judged"}
        )
        failure = ResultError("runner_error", "the session has no verdict")
    else:
        graded = grader_result(verdict, rubric_id, options)
        failure = None if verdict.usable else _failure(verdict.error)
        metadata["turn"] = verdict.turn
    if session.task:
        metadata[keys.TASK] = session.task
    if session.prompt:
        metadata[INPUT] = input_digest(session.prompt)
    if failure:
        metadata[AGGREGATION_STATUS] = "unscored"
    return Result(
        case, graded.passed, [graded], metadata=metadata | more, attempt=session.attempt, error=failure or UNSET
    )


def _failure(text: str | None) -> ResultError:
    if text is None:
        return ResultError("runner_error", "the judge's reply holds no verdict")
    if not text:
        return ResultError("timeout", "the judge call timed out (AgentLens records an empty error)")
    if text.startswith(_UNREADABLE_REPLY):
        return ResultError("runner_error", text)
    if status := _HTTP_STATUS.match(text):
        return ResultError("provider_error", text, int(status[1]))
    return ResultError("timeout" if re.search("timed out|timeout", text, re.IGNORECASE) else "provider_error", text)
