"""AgentLens result sets back as <run>/<session>/judge.jsonl."""

import json
from collections.abc import Callable

import msgspec

from evalferry.diagnostics import error, show, warn
from evalferry.evalport.model import Metadata, ResultStream, SuiteStream
from evalferry.files.jsontext import parse_json
from evalferry.files.names import name_of
from evalferry.files.output import Destination, Written
from evalferry.options import ImportOptions
from evalferry.sources.agentlens import keys
from evalferry.sources.agentlens.sessions import CarriedVerdict, session_of, sessions_of, verdicts_in
from evalferry.sources.agentlens.verdicts import JUDGE_FILE


class Restorer:
    def __init__(self, destination: Destination, options: ImportOptions) -> None:
        self._to = destination

    def take_suite(self, suite: SuiteStream) -> Callable[[], list[Written]] | None:
        """Writes nothing for a suite: its prompts and rubric have no place in judge.jsonl."""
        return list if keys.RUN in (suite.head.metadata or {}) else None

    def take_result_set(self, run: ResultStream) -> list[Written] | None:
        metadata = run.head.metadata or {}
        if keys.RUN not in metadata:
            return None
        sessions, names = verdicts_by_session(run), self._to.names
        folder = names.claim(self._to.folder, str(metadata[keys.RUN]), owner=run.origin)
        if name_of(folder) != metadata[keys.RUN]:
            warn("RENAMED", f"the run {show(metadata[keys.RUN])} is written as {show(name_of(folder))}", run.origin)
        written = []
        for session, verdicts in sessions.items():
            path = names.claim(folder, session) / JUDGE_FILE
            with self._to.output.open(path) as file:
                file.write("".join(json.dumps(verdict) + "\n" for verdict in verdicts).encode())
            written.append(Written(path=path, kind="verdicts", name=session, count=len(verdicts)))
        for entry in sessions_of(run):  # an unjudged session is a folder without the file, and must stay countable
            names.claim(folder, entry.session).mkdir(parents=True, exist_ok=True)
        return written


def verdicts_by_session(run: ResultStream) -> dict[str, list[Metadata]]:
    sessions: dict[str, list[Metadata]] = {}
    without_reply = False
    for result in run.results():
        for verdict in verdicts_in(result, run.origin):
            without_reply |= verdict.raw is msgspec.UNSET and "raw" not in verdict.absent
            sessions.setdefault(session_of(result), []).append(_line(verdict, run.origin))
    if without_reply:
        warn("NO_RAW", 'the result set has no raw replies of the judge; "raw" is left empty', run.origin)
    return sessions


def _line(verdict: CarriedVerdict, origin: str | None) -> Metadata:
    line = {
        "turn": verdict.turn,
        "flagged": verdict.flagged,
        "reason": verdict.reason,
        "confidence": verdict.confidence,
        "raw": "" if verdict.raw is msgspec.UNSET else verdict.raw,
        "error": verdict.error,
    }
    extra = parse_json(verdict.extra.encode(), origin) if isinstance(verdict.extra, str) else verdict.extra
    if not isinstance(extra, dict):
        raise error("INVALID_VERDICT", f"{keys.VERDICT_EXTRA} is {show(extra)}; expected an object", origin)
    kept = {key: value for key, value in line.items() if key not in verdict.absent}
    return kept | {key: value for key, value in extra.items() if key not in line}
