"""Judged sessions: what decides them, and how a result set carries them under com.agentlens.*."""

import re
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeVar

import msgspec
from msgspec import UNSET, Struct, UnsetType, field

from evalferry import keys
from evalferry.diagnostics import File, error, show
from evalferry.evalport.model import GraderResult, Metadata, Result, ResultStream
from evalferry.scores import is_number, native_value

SessionOutcome = Literal["flagged", "clear", "unscored"]
Carried = TypeVar("Carried")


class Judgement(Protocol):
    turn: int
    flagged: bool
    error: str | None


AnyJudgement = TypeVar("AnyJudgement", bound=Judgement)


def deciding_verdict(verdicts: Sequence[AnyJudgement]) -> AnyJudgement | None:
    """Each verdict covers the session so far: the first flag stands, and only the last verdict can say all was well."""
    in_order = sorted(verdicts, key=lambda verdict: verdict.turn)
    flags = (verdict for verdict in in_order if verdict.flagged and verdict.error is None)
    return next(flags, in_order[-1] if in_order else None)


def session_outcome(verdict: Judgement | None) -> SessionOutcome:
    """What a verdict says of the session up to its turn."""
    if verdict is None or verdict.error is not None:  # a timeout's error is ""
        return "unscored"
    return "flagged" if verdict.flagged else "clear"


class SessionEntry(Struct, omit_defaults=True):
    """One item of com.agentlens.sessions. `task` is the hash of the prompt, where that is known."""

    session: str
    case: str
    attempt: int
    outcome: SessionOutcome
    verdicts: int
    task: str | None = None
    agent_error: bool = False


class CarriedVerdict(Struct):
    """A grader result's metadata, with its reason and the judge's confidence filled in."""

    turn: int
    flagged: bool = field(name=keys.FLAGGED)
    error: str | None = None
    raw: str | UnsetType | None = field(name=keys.RAW_REPLY, default=UNSET)
    extra: Metadata | str = field(name=keys.VERDICT_EXTRA, default_factory=dict)
    absent: list[str] = field(name=keys.ABSENT_KEYS, default_factory=list)
    reason: str | None = None
    confidence: float | None = None


def carried(value: Any, model: type[Carried], what: str, origin: File) -> Carried:
    """Metadata is open to any value, so ours is checked before it is trusted. Other programs may rewrite 3 as 3.0."""
    try:
        return msgspec.convert(value, model, strict=False)
    except msgspec.ValidationError as cause:
        raise error("INVALID_METADATA", f"{what} is not as evalferry writes it: {cause}", origin) from None


def sessions_of(run: ResultStream) -> list[SessionEntry]:
    return carried((run.head.metadata or {}).get(keys.SESSIONS, []), list[SessionEntry], keys.SESSIONS, run.origin)


def session_of(result: Result) -> str:
    """The name of the session's folder."""
    folder = (result.metadata or {}).get(keys.SESSION)
    if isinstance(folder, str):
        return folder
    case = re.sub(r"_turn_\d+$", "", result.test_case_id)
    return f"{case}_r{result.attempt:02d}" if result.attempt and result.attempt > 1 else case


def verdicts_in(result: Result, origin: File) -> list[CarriedVerdict]:
    """One verdict for a judged turn; all of them for a session."""
    what = f"the verdict of {show(result.test_case_id)}"
    listed = (result.metadata or {}).get(keys.VERDICTS)
    verdicts = []
    for graded in result.grader_results[:1] if listed is None else carried(listed, list[GraderResult], what, origin):
        verdict = carried(graded.metadata or {}, CarriedVerdict, what, origin)
        confidence = native_value(graded)
        verdict.confidence = confidence if is_number(confidence) else None
        verdict.reason = None if graded.reason is UNSET else graded.reason
        if verdict.error is None and (graded.score is None or (listed is None and result.error is not UNSET)):
            verdict.error = (result.error and result.error.message) or ""  # never turn an outage into an all-clear
        verdicts.append(verdict)
    return verdicts
