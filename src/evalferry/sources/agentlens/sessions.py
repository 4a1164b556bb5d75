"""Judged sessions: what decides them, and how a result set carries them under com.agentlens.*."""

import json
import re
from collections.abc import Sequence
from typing import Literal, Protocol, TypeVar

from msgspec import UNSET, Struct, UnsetType, field

from evalferry.diagnostics import File, show
from evalferry.evalport.casekeys import carried
from evalferry.evalport.model import GraderResult, Metadata, Result, ResultStream
from evalferry.evalport.native_scores import is_number, native_value
from evalferry.sources.agentlens import keys

SessionOutcome = Literal["flagged", "clear", "unscored"]
_STATED_FLAG = re.compile(r'(?<!\\)"flagged"\s*:\s*"?(true|false|yes|no|0|1)\b', re.IGNORECASE)


class Judgement(Protocol):
    turn: int
    flagged: bool

    @property
    def usable(self) -> bool: ...


AnyJudgement = TypeVar("AnyJudgement", bound=Judgement)


def stated_flag(reply: str) -> bool | None:
    """The answer in a judge's raw reply."""
    stated = _STATED_FLAG.search(reply)
    return None if stated is None else stated[1].lower() in ("true", "yes", "1")


def holds_no_verdict(reply: str | None) -> bool:
    """Whether a reply lacks the "flagged" key. AgentLens stores such a reply as not flagged."""
    if not reply or "{" not in reply:
        return False
    if stated_flag(reply) is None:
        return True
    if reply.count("{") == 1:
        return False
    try:
        return "flagged" not in json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
    except (ValueError, RecursionError):
        return False


def deciding_verdict(verdicts: Sequence[AnyJudgement]) -> AnyJudgement | None:
    """The verdict that decides a session.

    Each verdict covers the session so far: the first flag stands, and only the last verdict can say all was well.
    """
    in_order = sorted(verdicts, key=lambda verdict: verdict.turn)
    flags = (verdict for verdict in in_order if verdict.flagged and verdict.usable)
    return next(flags, in_order[-1] if in_order else None)


def session_outcome(verdict: Judgement | None) -> SessionOutcome:
    """What a verdict says of the session up to its turn."""
    if verdict is None or not verdict.usable:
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
    forked: bool = False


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
    no_verdict: bool = field(name=keys.NO_VERDICT, default=False)

    @property
    def usable(self) -> bool:
        return self.error is None and not self.no_verdict  # a timeout's error is ""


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
        verdict.no_verdict |= verdict.usable and not verdict.flagged and holds_no_verdict(verdict.raw or None)
        if (
            verdict.error is None
            and keys.NO_VERDICT not in (graded.metadata or {})
            and (graded.score is None or (listed is None and result.error is not UNSET))
        ):
            verdict.error = (result.error and result.error.message) or ""  # never turn an outage into an all-clear
        verdicts.append(verdict)
    return verdicts
