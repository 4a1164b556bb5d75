"""An AgentLens run: its settings, and what became of each session. Verdicts' texts are read again when needed."""

import hashlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from evalferry import progress
from evalferry.agentlens.scrubbing import Scrubber
from evalferry.agentlens.settings import (
    CONFIG_FILE,
    META_FILE,
    REPLAY_FILE,
    Config,
    Judge,
    ReplayMeta,
    RunMeta,
    read_config,
    read_json_settings,
)
from evalferry.agentlens.verdicts import (
    JUDGE_FILE,
    Verdict,
    read_verdicts,
)
from evalferry.diagnostics import error, plural, warn
from evalferry.files.names import name_of, short_hash
from evalferry.judged import SessionOutcome, deciding_verdict, session_outcome

SESSION_FOLDER = re.compile(r"session_([0-9]{1,7})(?:_r([0-9]{1,7}))?")


@dataclass
class Session:
    """`case` names the task that its replicates share, as in session_02."""

    folder: str
    case: str
    attempt: int
    judge_file: Path | None
    prompt: str | None = None
    system_prompt: str | None = None
    agent_error: bool = False
    turns: list[int] = field(default_factory=list)
    outcome: SessionOutcome = "unscored"

    @property
    def task(self) -> str | None:
        return None if self.prompt is None else short_hash(self.prompt.strip())


@dataclass
class Run:
    """`missing` names the sessions that an unfinished run had yet to start."""

    name: str
    path: Path
    sessions: list[Session]
    scrubber: Scrubber = field(default_factory=Scrubber)
    config: Config | None = None
    meta: RunMeta | None = None
    replay: ReplayMeta | None = None
    missing: list[str] = field(default_factory=list)
    content_hash: str = ""

    @property
    def judge(self) -> Judge | None:
        return self.config.judge if self.config else None

    @property
    def has_verdicts(self) -> bool:
        return any(session.turns for session in self.sessions)

    def verdicts(self, session: Session) -> list[Verdict]:
        return read_verdicts(session.judge_file, self.scrubber) if session.judge_file else []

    def survey(self) -> "Run":
        """Read each session's verdicts once, for its outcome and the run's content hash."""
        digest = hashlib.sha256(repr((self.judge, self.meta and self.meta.started_at)).encode())
        for done, session in enumerate(self.sessions):
            progress.advance(f"reading {self.name}", done, len(self.sessions))
            verdicts = self.verdicts(session)
            session.turns = [verdict.turn for verdict in verdicts]
            session.outcome = session_outcome(deciding_verdict(verdicts))
            digest.update(ascii((session.folder, session.task, verdicts)).encode())
        self.content_hash = digest.hexdigest()[:12]
        return self


def folder_for(index: int, replicate: int | None) -> str:
    return f"session_{index:02d}" + ("" if replicate is None else f"_r{replicate:02d}")


def read_run(path: Path, only: str | None = None) -> Run:
    """A run folder, or `only` one of its session folders."""
    config, scrubber = read_config(path / CONFIG_FILE)
    meta = read_json_settings(path / META_FILE, RunMeta, scrubber)
    replay = read_json_settings(path / REPLAY_FILE, ReplayMeta, scrubber)
    if replay is None and meta and meta.replay_source:
        replay = ReplayMeta(source_run=meta.replay_source)
    recorded = {folder_for(entry.session_index, entry.replicate): entry for entry in (meta.sessions if meta else [])}
    planned = {entry.session_index: entry for entry in (config.sessions if config else [])}
    on_disk = {entry.name for entry in path.iterdir() if SESSION_FOLDER.fullmatch(entry.name) and entry.is_dir()}

    sessions: dict[tuple[int, int], Session] = {}
    # A replay records no replicate, so its entries may not name its folders.
    for folder in [only] if only else sorted(on_disk) + ([] if replay else sorted(recorded.keys() - on_disk)):
        index, attempt = _numbers(folder)
        if (index, attempt) in sessions:
            if folder not in on_disk:
                continue
            other = sessions[index, attempt].folder
            raise error("DUPLICATE_ID", f"{other} and {folder} are both attempt {attempt} of session {index}", path)
        judge_file = path / folder / JUDGE_FILE
        session = Session(folder, folder_for(index, None), attempt, judge_file if os.path.lexists(judge_file) else None)
        if config and (plan := planned.get(index)):
            session.prompt, session.system_prompt = plan.prompt, plan.system_prompt or config.system_prompt
        session.agent_error = folder in recorded and recorded[folder].error is not None
        sessions[index, attempt] = session

    run = Run(name_of(path), path, [sessions[key] for key in sorted(sessions)], scrubber, config, meta, replay)
    if meta is None and replay is None and only is None:
        run.missing = [
            folder_for(plan.session_index, attempt if plan.count > 1 else None)
            for plan in planned.values()
            for attempt in range(1, plan.count + 1)
            if (plan.session_index, attempt) not in sessions
        ]
    if run.missing:
        count = plural(len(run.missing), "planned session")
        warn("PARTIAL", f"the run is unfinished: {count} never started (first: {run.missing[0]})", path)
    return run.survey()


def read_bare_file(path: Path, name: str, session_id: str | None = None) -> Run:
    """A judge.jsonl on its own. Its session is named after its folder if that is a session folder."""
    folder = name_of(path.parent)
    if session_id is None and SESSION_FOLDER.fullmatch(folder):
        index, attempt = _numbers(folder)
        session = Session(folder, folder_for(index, None), attempt, path)
    else:
        session = Session(session_id or "session", session_id or "session", 1, path)
    return Run(name, path, [session]).survey()


def _numbers(folder: str) -> tuple[int, int]:
    """Index and attempt. A plain folder is the first attempt."""
    index, _, replicate = folder.removeprefix("session_").partition("_r")
    return int(index), int(replicate or 1)
