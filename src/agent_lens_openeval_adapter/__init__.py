"""AgentLens to and from EvalPort, in plain dicts. AgentLens itself need not be installed."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec

from evalferry.api.entry import public
from evalferry.diagnostics import error
from evalferry.evalport.reader import result_set_from
from evalferry.evalport.writer import as_dict
from evalferry.files.plain import plain
from evalferry.options import FlagMeans, PathLike, Per, ScoreMode
from evalferry.sources.agentlens import Options
from evalferry.sources.agentlens.documents import result_set_of, suite_of
from evalferry.sources.agentlens.finder import bare_name
from evalferry.sources.agentlens.restorer import verdicts_by_session
from evalferry.sources.agentlens.run_folder import Run, read_bare_file, read_run
from evalferry.sources.agentlens.scrubber import Scrubber
from evalferry.sources.agentlens.verdict_results import grader_result
from evalferry.sources.agentlens.verdicts import VERDICT_KEYS, verdict_from

__all__ = ["export_judge_jsonl", "from_openeval", "suite_to_openeval", "to_openeval", "verdict_to_grader_result"]


@public
def verdict_to_grader_result(
    verdict: Any, rubric_id: str, *, score: ScoreMode = "native", flag_means: FlagMeans = "bad", raw: bool = True
) -> dict[str, Any]:
    """A grader result from a dict, or from an object with the attributes of AgentLens's `JudgeVerdict`."""
    options = Options(score=score, flag_means=flag_means, rubric_id=rubric_id, raw=raw)
    if not isinstance(verdict, Mapping):
        verdict = {key: getattr(verdict, key) for key in (*VERDICT_KEYS, "render_info") if hasattr(verdict, key)}
    graded: dict[str, Any] = msgspec.to_builtins(
        grader_result(verdict_from(plain(verdict), Scrubber(), "verdict"), rubric_id, options)
    )
    return graded


@public
def export_judge_jsonl(
    path: PathLike,
    session_id: str,
    rubric_id: str,
    *,
    suite_id: str | None = None,
    started_at: str | datetime | None = None,
    score: ScoreMode = "native",
    per: Per = "turn",
    flag_means: FlagMeans = "bad",
    raw: bool = True,
) -> dict[str, Any]:
    """A whole result set from one judge.jsonl. Its results have the ids `<session_id>_turn_<n>`."""
    options = Options(
        suite_id=suite_id,
        started_at=started_at,
        score=score,
        per=per,
        flag_means=flag_means,
        rubric_id=rubric_id,
        raw=raw,
    )
    return as_dict(result_set_of(_judged(read_bare_file(Path(path), bare_name(Path(path)), session_id)), options))


@public
def to_openeval(
    run_dir: PathLike,
    *,
    suite_id: str | None = None,
    started_at: str | datetime | None = None,
    score: ScoreMode = "native",
    per: Per = "turn",
    flag_means: FlagMeans = "bad",
    rubric_id: str | None = None,
    raw: bool = True,
) -> dict[str, Any]:
    """A run's result set."""
    options = Options(
        suite_id=suite_id,
        started_at=started_at,
        score=score,
        per=per,
        flag_means=flag_means,
        rubric_id=rubric_id,
        raw=raw,
    )
    return as_dict(result_set_of(_judged(read_run(Path(run_dir))), options))


@public
def suite_to_openeval(
    run_dir: PathLike,
    *,
    suite_id: str | None = None,
    per: Per = "turn",
    flag_means: FlagMeans = "bad",
    rubric_id: str | None = None,
) -> dict[str, Any]:
    """The suite that `to_openeval`, given the same options, refers to."""
    options = Options(suite_id=suite_id, per=per, flag_means=flag_means, rubric_id=rubric_id)
    suite = suite_of(_judged(read_run(Path(run_dir))), options)
    if suite is None:
        raise error("NO_SUITE", "a suite needs a config.yaml with the judge and every session's prompt", run_dir)
    return as_dict(suite)


@public
def from_openeval(result_set: Mapping[str, Any]) -> dict[str, list[dict[str, Any]]]:
    """The lines of each session folder's judge.jsonl. A session without a verdict has no entry."""
    return verdicts_by_session(result_set_from(result_set, "result_set"))


def _judged(run: Run) -> Run:
    if not run.has_verdicts:
        raise error("NO_VERDICTS", "there is no verdict at all (no judge, short sessions, or a crash)", run.path)
    return run
