"""The judge's verdicts, as judge.jsonl holds them, and what they say about a session."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import msgspec

from evalferry.diagnostics import File, error, show, warn
from evalferry.evalport.model import Metadata
from evalferry.evalport.native_scores import is_number
from evalferry.files.jsontext import filled_lines, parse_json
from evalferry.sources.agentlens.scrubber import Scrubber
from evalferry.sources.agentlens.sessions import holds_no_verdict, stated_flag

JUDGE_FILE = "judge.jsonl"
VERDICT_KEYS = ("turn", "flagged", "reason", "confidence", "raw", "error")


@dataclass(slots=True)
class Verdict:
    """One line of judge.jsonl. `absent` names the usual keys that the line lacked, and `extra` holds its other keys."""

    turn: int
    flagged: bool
    reason: str | None
    confidence: float | None
    raw: str | None
    error: str | None
    extra: Metadata = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)
    no_verdict: bool = field(default=False, repr=False)  # a run's id is a hash of the stored fields alone

    @property
    def usable(self) -> bool:
        return self.error is None and not self.no_verdict  # a timeout's error is ""


class _Usual(msgspec.Struct, forbid_unknown_fields=True):
    """A line as AgentLens writes it for a call that worked. Most lines are, and they need no closer look."""

    turn: Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
    flagged: bool
    reason: str
    confidence: int | float | None
    raw: str
    error: None


_DECODE_USUAL = msgspec.json.Decoder(_Usual).decode


def _verdict_on(text: bytes, scrubber: Scrubber, path: Path, line: int) -> Verdict:
    try:
        usual = None if scrubber.has_secrets else _DECODE_USUAL(text)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        usual = None
    if usual is None or not (usual.confidence is None or is_number(usual.confidence)):
        return verdict_from(parse_json(text, path, line), scrubber, path, line)
    verdict = Verdict(
        turn=usual.turn,
        flagged=usual.flagged,
        reason=usual.reason,
        confidence=usual.confidence,
        raw=usual.raw,
        error=None,
        extra={},
        absent=[],
    )
    _check_against_reply(verdict, path, line)
    return verdict


def read_verdicts(path: Path, scrubber: Scrubber) -> Iterator[Verdict]:
    turns: set[int] = set()
    for line, text in filled_lines(path, regular_only=True):
        verdict = _verdict_on(text, scrubber, path, line)
        if verdict.turn in turns:
            raise error("DUPLICATE_ID", f"turn {verdict.turn} has a verdict on an earlier line too", path, line)
        turns.add(verdict.turn)
        yield verdict
    if not turns:
        warn("EMPTY", "the file is empty, which AgentLens never writes; the session is unscored", path)


def verdict_from(record: Any, scrubber: Scrubber, file: File, line: int | None = None) -> Verdict:
    def refuse(key: str, expected: str) -> Exception:
        found = f"{key} is {show(record[key])}" if key in record else f'the verdict has no "{key}"'
        return error("INVALID_VERDICT", f"{found}; expected {expected}", file, line)

    if not isinstance(record, dict):
        raise error(
            "INVALID_VERDICT", f"expected a verdict, an object with turn and flagged; not {show(record)}", file, line
        )
    turn, flagged, confidence = record.get("turn"), record.get("flagged"), record.get("confidence")
    if not is_number(turn) or not 0 <= record["turn"] < 2**53 or record["turn"] % 1:
        raise refuse("turn", "a whole number, 0 or more")
    if flagged not in (False, True):
        raise refuse("flagged", "true or false")
    if not isinstance(flagged, bool):
        warn("FLAG_NOT_BOOLEAN", f"flagged is {flagged}; read as {json.dumps(bool(flagged))}", file, line)
    if confidence is not None and not is_number(confidence):
        raise refuse("confidence", "a number or null")
    for key in ("reason", "raw", "error"):
        if not isinstance(record.get(key), str | None):
            raise refuse(key, "a string or null")
    failure = record.get("error")
    verdict = Verdict(
        turn=int(record["turn"]),
        flagged=bool(flagged),
        reason=scrubber.value(record.get("reason"), file, line),
        confidence=confidence,
        raw=scrubber.value(record.get("raw"), file, line),
        error=None if failure is None else scrubber.error_text(failure, file, line),
        extra=scrubber.value({key: value for key, value in record.items() if key not in VERDICT_KEYS}, file, line),
        absent=[key for key in VERDICT_KEYS if key not in record],
    )
    if "error" in verdict.absent and verdict.reason == "" and confidence is None and not flagged:
        raise refuse("error", "it here, since this is just how a failed judge call looks otherwise")
    _check_against_reply(verdict, file, line)
    return verdict


def _check_against_reply(verdict: Verdict, file: File, line: int | None) -> None:
    """Checks a stored flag against the judge's raw reply.

    AgentLens stores the truthiness of the answer, so the text "false" becomes a flag, and no answer an all-clear.
    """
    if verdict.error is not None or not verdict.raw or "{" not in verdict.raw:
        return
    stated = stated_flag(verdict.raw)
    if stated == verdict.flagged and verdict.raw.count("{") == 1:
        return
    if not verdict.flagged and holds_no_verdict(verdict.raw):
        verdict.no_verdict = True
        warn(
            "NO_VERDICT",
            'the judge\'s raw reply has no "flagged", which is stored as false; it is unscored',
            file,
            line,
        )
    elif stated != verdict.flagged:
        said = "holds no clear answer" if stated is None else f"says {json.dumps(stated)}"
        message = (
            f"flagged is {json.dumps(verdict.flagged)}, but the judge's raw reply {said}; the stored value is used"
        )
        warn("RAW_CONTRADICTS", message, file, line)
