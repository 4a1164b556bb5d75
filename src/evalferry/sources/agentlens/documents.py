"""An AgentLens run as an EvalPort suite and result set."""

import os
from collections import Counter
from collections.abc import Iterator

import msgspec
from msgspec import UNSET

from evalferry import progress
from evalferry.diagnostics import show, warn
from evalferry.evalport.model import Grader, Metadata, Result, ResultStream, RunProvider, SuiteStream, TestCase
from evalferry.evalport.reserved import PARTIAL, PROFILE, SCORE_MODE, STARTED_AT_SOURCE
from evalferry.evalport.timestamps import is_timestamp, modified_at, moment
from evalferry.evalport.writer import new_result_set, new_suite
from evalferry.files.names import short_hash
from evalferry.sources.agentlens import Options, keys
from evalferry.sources.agentlens.config import CONFIG_FILE, META_FILE, Judge, SharedSettings
from evalferry.sources.agentlens.run_folder import Run, Session
from evalferry.sources.agentlens.sessions import SessionEntry
from evalferry.sources.agentlens.verdict_results import results_of, turn_case

_DEFAULT_RUBRIC_ID = "judge"


def rubric_id_of(run: Run, options: Options) -> str:
    """The grader id of a run's verdicts."""
    return options.rubric_id or (run.judge.name if run.judge else _DEFAULT_RUBRIC_ID)


def suite_of(run: Run, options: Options) -> SuiteStream | None:
    """The run's suite; None if the judge or a prompt is unknown, since a suite would have to invent them."""
    judge = run.judge
    promptless = next((session.folder for session in run.sessions if not session.prompt), None)
    if judge is None or promptless:
        if run.path.is_dir():
            lack = f"a prompt for {promptless}" if judge else "a judge block" if run.config else "the file itself"
            warn("NO_SUITE", f"no suite is written, for lack of {lack}", run.path / CONFIG_FILE)
        return None
    grader = _grader(judge, rubric_id_of(run, options))
    described = _described(run)
    head = new_suite(
        id=options.suite_id or run.name,
        name=run.name,
        tags=described.get("tags", UNSET),
        graders=[grader],
        metadata={PROFILE: "agent", **_shared_metadata(run, options)},
    )

    def cases() -> Iterator[list[TestCase]]:
        replicates: dict[str, list[Session]] = {}
        for session in run.sessions:
            replicates.setdefault(session.case, []).append(session)
        for sessions in replicates.values():
            turns = sorted({turn for session in sessions for turn in session.turns})
            yield [_case(sessions[0], turn, grader.id) for turn in (turns if options.per == "turn" else [None])]

    return SuiteStream(head, cases, str(run.path))


def result_set_of(run: Run, options: Options) -> ResultStream:
    rubric_id = rubric_id_of(run, options)
    if not (options.rubric_id or run.judge):
        message = f'the rubric is unknown, so the grader is called "{rubric_id}"; name it with --rubric-id'
        warn("NO_RUBRIC", message, run.path)
    described = _described(run)
    model = described.pop("model", None)
    started_at, time_source = _start(run, options)
    metadata: Metadata = {SCORE_MODE: options.score, STARTED_AT_SOURCE: time_source}
    metadata |= _shared_metadata(run, options) | {keys.AGENTLENS + key: value for key, value in described.items()}
    if options.rubric_id:
        metadata[keys.RUBRIC_ID] = options.rubric_id
    if run.judge:
        settings = {key: value for key, value in msgspec.structs.asdict(run.judge).items() if value is not None}
        metadata |= {keys.RUBRIC: settings.pop("rubric"), keys.JUDGE: settings}
    if run.replay:
        metadata[keys.REPLAY_SOURCE] = run.replay.source_run or "unknown"
        metadata[keys.REPLAY] = msgspec.to_builtins(run.replay)
    if run.missing:
        metadata |= {PARTIAL: True, keys.MISSING_SESSIONS: run.missing}
    metadata[keys.TASKS] = {session.task: session.prompt for session in run.sessions if session.task}
    if run.config:
        own = {session.case: session.own_system_prompt for session in run.sessions if session.own_system_prompt}
        metadata[keys.TAGS] = _described(run).get("tags") or []
        metadata[keys.SYSTEM_PROMPTS] = {"run": run.config.system_prompt or "", "sessions": own}
    metadata[keys.SESSIONS] = msgspec.to_builtins(session_entries(run))

    def batches() -> Iterator[list[Result]]:
        for done, session in enumerate(run.sessions):
            progress.advance(f"writing {run.name}", done, len(run.sessions))
            yield results_of(session, run.verdicts(session), rubric_id, options)

    head = new_result_set(
        suite_id=options.suite_id or run.name,
        run_id=f"{run.name}/{run.content_hash}",
        started_at=started_at,
        completed_at=_end(run) or UNSET,
        provider=RunProvider(model) if model else UNSET,
        metadata=metadata,
    )
    counts = Counter(session.outcome for session in run.sessions)
    figures: dict[str, float | None] = {
        "flagged": counts["flagged"],
        "clear": counts["clear"],
        "unscored": counts["unscored"] + len(run.missing),
    }
    return ResultStream(
        head=head,
        batches=batches,
        origin=str(run.path),
        name=run.name,
        figures=figures,
        scores_are_outcomes=options.score == "outcome",
    )


def _grader(judge: Judge, grader_id: str) -> Grader:
    prompt = f"{judge.rubric}\n\nThe agent's session so far:\n{{output}}"
    params: Metadata = {"model": judge.model, "prompt": prompt, "provider": judge.provider}
    if 0 <= judge.temperature <= 2:
        params["temperature"] = judge.temperature
    return Grader(grader_id, "llm_judge", params)


def _case(session: Session, turn: int | None, grader_id: str) -> TestCase:
    metadata: Metadata = {keys.TASK: session.task}
    if turn is not None:
        metadata["turn"] = turn
    if session.system_prompt:
        metadata[keys.AGENTLENS + "system_prompt"] = session.system_prompt
    case = session.case if turn is None else turn_case(session.case, turn)
    return TestCase(case, session.prompt or "", [grader_id], metadata=metadata)


def _shared_metadata(run: Run, options: Options) -> Metadata:
    metadata: Metadata = {keys.RUN: run.name, keys.PER: options.per, keys.FLAG_MEANS: options.flag_means}
    if run.judge:
        metadata[keys.RUBRIC_HASH] = short_hash(run.judge.rubric.strip())
    return metadata


def _described(run: Run) -> Metadata:
    """The run's settings, from run_meta.json or else config.yaml. Before AgentLens 0.2.0 neither names the engine."""
    described: Metadata = {"engine": "claude_code"} if run.config or run.meta else {}
    for settings in filter(None, (run.config, run.meta)):
        described |= {key: value for key in SharedSettings.__struct_fields__ if (value := getattr(settings, key))}
    if run.meta and run.meta.harness_version:
        described["harness_version"] = run.meta.harness_version
    return described


def session_entries(run: Run) -> list[SessionEntry]:
    return [
        SessionEntry(
            session=one.folder,
            case=one.case,
            attempt=one.attempt,
            outcome=one.outcome,
            verdicts=len(one.turns),
            task=one.task,
            agent_error=one.agent_error,
            forked=one.forked,
        )
        for one in run.sessions
    ]


def _start(run: Run, options: Options) -> tuple[str, str]:
    recorded = run.meta.started_at if run.meta else None
    if recorded and is_timestamp(recorded):
        return recorded, META_FILE
    if recorded:
        warn("BAD_TIME", f"started_at is {show(recorded)}, not a time with an offset; left aside", run.path / META_FILE)
    if options.start:
        return options.start, "given"
    written_first = [run.path / CONFIG_FILE] if run.config else [s.judge_file for s in run.sessions if s.judge_file]
    return min(
        map(modified_at, filter(os.path.exists, written_first)), default=modified_at(run.path)
    ), "file modification time"


def _end(run: Run) -> str | None:
    """When the run ended. Resampling adds sessions without updating the run's own finished_at."""
    recorded = [run.meta.finished_at, *(session.finished_at for session in run.meta.sessions)] if run.meta else []
    times = {when: time for time in reversed(recorded) if (when := moment(time))}
    return times[max(times)] if times else None
