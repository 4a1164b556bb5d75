"""The judge's verdicts, as judge.jsonl holds them, and what they say about a session."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalferry.agentlens.scrubbing import Scrubber
from evalferry.diagnostics import File, error, show, warn
from evalferry.evalport.model import Metadata
from evalferry.files.jsontext import json_lines
from evalferry.scores import is_number

JUDGE_FILE = "judge.jsonl"
VERDICT_KEYS = ("turn", "flagged", "reason", "confidence", "raw", "error")
_STATED_FLAG = re.compile(r'(?<!\\)"flagged"\s*:\s*"?(true|false|yes|no|null)\b', re.IGNORECASE)


@dataclass(slots=True)
class Verdict:
    """`absent` names the usual keys that the line lacked, and `extra` holds its other keys."""

    turn: int
    flagged: bool
    reason: str | None
    confidence: float | None
    raw: str | None
    error: str | None
    extra: Metadata = field(default_factory=dict)
    absent: list[str] = field(default_factory=list)


def read_verdicts(path: Path, scrubber: Scrubber) -> list[Verdict]:
    verdicts: dict[int, Verdict] = {}
    for line, record in json_lines(path):
        verdict = verdict_from(record, scrubber, path, line)
        if verdict.turn in verdicts:
            raise error("DUPLICATE_ID", f"turn {verdict.turn} has a verdict on an earlier line too", path, line)
        verdicts[verdict.turn] = verdict
    if not verdicts:
        warn("EMPTY", "the file is empty, which AgentLens never writes; the session is unscored", path)
    return list(verdicts.values())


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
    """AgentLens stores the truthiness of the judge's answer, so "false" becomes a flag, and no answer an all-clear."""
    if verdict.error is not None or not verdict.raw or "{" not in verdict.raw:
        return
    stated = _STATED_FLAG.search(verdict.raw)
    if stated is None and '"flagged"' not in verdict.raw:
        said = 'has no "flagged"'
    elif stated and (stated[1].lower() == "null" or (stated[1].lower() in ("true", "yes")) != verdict.flagged):
        said = f"says {stated[1]}"
    else:
        return
    message = f"flagged is {json.dumps(verdict.flagged)}, but the judge's raw reply {said}; the stored value is used"
    warn("RAW_CONTRADICTS", message, file, line)
