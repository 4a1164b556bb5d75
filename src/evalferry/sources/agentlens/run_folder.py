"""An AgentLens run: its settings, and what became of each session. Verdicts' texts are read again when needed."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

from evalferry import progress
from evalferry.diagnostics import EvalferryError, current_log, error, own_errors, plural, show, warn
from evalferry.files.names import name_of, short_hash
from evalferry.sources.agentlens.config import (
    CONFIG_FILE,
    META_FILE,
    REPLAY_FILE,
    Config,
    Judge,
    RecordedSession,
    ReplayMeta,
    RunMeta,
    read_config,
    read_json_settings,
)
from evalferry.sources.agentlens.scrubber import Scrubber
from evalferry.sources.agentlens.sessions import SessionOutcome, deciding_verdict, session_outcome
from evalferry.sources.agentlens.verdicts import (
    JUDGE_FILE,
    Verdict,
    read_verdicts,
)

MAX_MISSING_SESSIONS = 100_000
SESSION_FOLDER = re.compile(r"session_([0-9]{1,7})(?:_r([0-9]{1,7}))?")


@dataclass
class Session:
    """One session of a run. `case` names the task that its replicates share, as in session_02."""

    folder: str
    case: str
    attempt: int
    judge_file: Path | None
    prompt: str | None = None
    system_prompt: str | None = None
    own_system_prompt: str | None = None
    agent_error: bool = False
    forked: bool = False
    failed_calls: int = 0
    turns: list[int] = field(default_factory=list)
    outcome: SessionOutcome = "unscored"

    @property
    def task(self) -> str | None:
        return None if self.prompt is None else _task_of(self.prompt)


@lru_cache(maxsize=256)
def _task_of(prompt: str) -> str:
    return short_hash(prompt.strip())


@dataclass
class Run:
    """An AgentLens run folder. `missing` names the sessions that an unfinished run had yet to start."""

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
        """A session's verdicts. From a damaged file only a flag counts, since the damaged part may have held one."""
        verdicts: list[Verdict] = []
        try:
            with own_errors(session.judge_file):
                verdicts.extend(read_verdicts(session.judge_file, self.scrubber) if session.judge_file else ())
        except EvalferryError as failure:
            if self.path == session.judge_file:
                raise
            stands = session_outcome(deciding_verdict(verdicts)) == "flagged"
            fate = f"{session.folder} of the run {show(self.name)} {'keeps its flag' if stands else 'is unscored'}"
            for fault in failure.diagnostics:
                current_log().add(replace(fault, message=f"{fault.message} ({fate})"))
            return verdicts if stands else []
        return verdicts

    def survey(self) -> "Run":
        """Read each session's verdicts once, for its outcome and the run's content hash."""
        digest = hashlib.sha256(repr((self.judge, self.meta and self.meta.started_at)).encode())
        for done, session in enumerate(self.sessions):
            progress.advance(f"reading {self.name}", done, len(self.sessions))
            verdicts = self.verdicts(session)
            session.turns = [verdict.turn for verdict in verdicts]
            session.failed_calls = sum(not verdict.usable for verdict in verdicts)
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
    planned = {entry.session_index: entry for entry in (config.sessions if config else [])}
    on_disk = {entry.name for entry in os.scandir(path) if SESSION_FOLDER.fullmatch(entry.name) and entry.is_dir()}
    recorded = dict(_recorded(meta.sessions if meta else []))
    unseen = [folder_for(index, entry.replicate and attempt) for (index, attempt), entry in recorded.items()]

    sessions: dict[tuple[int, int], Session] = {}
    for folder in [only] if only else [*sorted(on_disk), *sorted(set(unseen) - on_disk)]:
        index, attempt = _numbers(folder)
        if (index, attempt) in sessions:
            if folder not in on_disk:
                continue
            other = sessions[index, attempt].folder
            raise error("DUPLICATE_ID", f"{other} and {folder} are both attempt {attempt} of session {index}", path)
        session = Session(
            folder=folder, case=folder_for(index, None), attempt=attempt, judge_file=_judge_file(path / folder)
        )
        if config and (plan := planned.get(index)):
            session.prompt, session.system_prompt = plan.prompt, plan.system_prompt or config.system_prompt
            session.own_system_prompt = plan.system_prompt
            session.forked = plan.fork_from is not None
        session.agent_error = (index, attempt) in recorded and recorded[index, attempt].error is not None
        sessions[index, attempt] = session

    run = Run(
        name=name_of(path),
        path=path,
        sessions=[sessions[key] for key in sorted(sessions)],
        scrubber=scrubber,
        config=config,
        meta=meta,
        replay=replay,
    )
    if replay is None and only is None:  # a replay's config repeats sessions that it never meant to run
        if (declared := sum(plan.count for plan in planned.values())) > len(sessions) + MAX_MISSING_SESSIONS:
            message = (
                f"plans {declared:,} sessions, of which {len(sessions):,} are there; "
                f"the limit is {MAX_MISSING_SESSIONS:,} that never started"
            )
            raise error("LIMIT", message, path / CONFIG_FILE)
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


def _recorded(entries: list[RecordedSession]) -> Iterator[tuple[tuple[int, int], RecordedSession]]:
    """The entries, each with its index and attempt. A replay records no replicate, so those are numbered in order."""
    unnumbered = Counter(entry.session_index for entry in entries if entry.replicate is None)
    seen: Counter[int] = Counter()
    for entry in entries:
        if entry.replicate is None and unnumbered[entry.session_index] > 1:
            seen[entry.session_index] += 1
            entry.replicate = seen[entry.session_index]
        yield (entry.session_index, entry.replicate or 1), entry


def _judge_file(folder: Path) -> Path | None:
    """A session's judge.jsonl; None only if it surely has none.

    An unreadable folder is reported when the file is read.
    """
    path = folder / JUDGE_FILE
    try:
        os.lstat(path)
    except FileNotFoundError:
        return None
    except OSError:
        pass
    return path


def read_bare_file(path: Path, name: str, session_id: str | None = None) -> Run:
    """A judge.jsonl on its own. Its session is named after its folder if that is a session folder."""
    folder = name_of(path.parent)
    if session_id is None and SESSION_FOLDER.fullmatch(folder):
        index, attempt = _numbers(folder)
        session = Session(folder=folder, case=folder_for(index, None), attempt=attempt, judge_file=path)
    else:
        session = Session(folder=session_id or "session", case=session_id or "session", attempt=1, judge_file=path)
    return Run(name, path, [session]).survey()


def _numbers(folder: str) -> tuple[int, int]:
    """The session's index and attempt, from its folder's name. Without a replicate's suffix it is the first attempt."""
    index, _, replicate = folder.removeprefix("session_").partition("_r")
    return int(index), int(replicate or 1)
