"""What a report shows of each comparison beyond its figures."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from msgspec import Struct

from evalferry.analysis.casetable import CaseTable
from evalferry.analysis.comparing import Table
from evalferry.analysis.excerpts import TOTAL_BYTES, Allowance, turns_of
from evalferry.analysis.figures import Comparison, Estimate, RunFigures
from evalferry.analysis.guarddetails import GuardDetails, guard_details
from evalferry.analysis.intervals import clustered_rate
from evalferry.analysis.runs import CaseRun
from evalferry.analysis.sessions import SessionTable, pooled, run_figures
from evalferry.evalport.model import Result
from evalferry.evalport.reserved import Outcome, outcome_of
from evalferry.judged import SessionOutcome, session_of, session_outcome, verdicts_in

_MAX_GRID_CELLS = 20_000
_MAX_SESSIONS = 1000
_MAX_FAILURES = 500
_URGENCY = {"flagged": 0, "failed": 0, "unscored": 1, "clear": 2}


class VerdictDetails(Struct):
    state: SessionOutcome
    confidence: str | None
    text: str | None


class SessionDetails(Struct):
    run: str
    session: str
    outcome: SessionOutcome
    agent_error: bool
    verdicts: dict[int, VerdictDetails]


@dataclass
class RubricDetails:
    rubric: str | None
    judges: list[str]
    by_engine: list[RunFigures]
    by_task: list[tuple[str, str | None, list[RunFigures]]]
    turns: list[int]
    sessions: list[SessionDetails]
    session_count: int


class Failure(Struct):
    """`reasons` pairs each grader that did not pass the case, or the kind of error, with what it said."""

    case: str
    attempt: int | None
    outcome: Outcome
    reasons: list[tuple[str, str | None]]
    output: str | None
    turns: list[tuple[str, str | None]] = []


@dataclass
class OtherDetails:
    label: str
    graders: list[tuple[str, Estimate, Counter[str]]]
    failures: list[Failure]
    failure_count: int


@dataclass
class Details:
    name: str
    guard: GuardDetails | None = None
    rubric: RubricDetails | None = None
    others: list[OtherDetails] = field(default_factory=list)


def details_of(tables: list[Table], comparisons: list[Comparison], text: bool) -> list[Details]:
    by_name = {comparison.name: comparison for comparison in comparisons if comparison.kind != "together"}
    found = []
    for table in tables:
        share = TOTAL_BYTES // len(tables)
        if isinstance(table, SessionTable):
            found.append(Details(table.name, rubric=_rubric(table, Allowance(share, text))))
            continue
        comparison = by_name.get(table.name)
        order = [run.label for run in comparison.ranked(comparison.runs)] if comparison else []
        columns = sorted(table.columns, key=lambda column: order.index(column.run.label) if order else 0)
        guards = [column for column in columns if column.scores is not None]
        others = [column.run for column in columns if column.scores is None]
        allowance = Allowance(share // (len(others) + bool(guards)), text)
        guard = guard_details(table, guards, allowance) if guards else None
        found.append(Details(table.name, guard, others=[_other(run, table, allowance) for run in others]))
    return found


def _rubric(table: SessionTable, allowance: Allowance) -> RubricDetails:
    entries = [(run.label, entry) for run in table.runs for entry in run.sessions]
    urgent = sorted(entries, key=lambda pair: _URGENCY[pair[1].outcome])[:_MAX_SESSIONS]
    chosen = {
        (run, one.session): SessionDetails(run, one.session, one.outcome, one.agent_error, {}) for run, one in urgent
    }
    for run in table.runs:
        for result in (result for batch in run.reopen().batches() for result in batch):
            if (session := chosen.get((run.label, session_of(result)))) is None:
                continue
            for verdict in verdicts_in(result, run.origin):
                said = verdict.reason if verdict.error is None else verdict.error or "The judge call timed out."
                confidence = None if verdict.confidence is None else f"{verdict.confidence:g}"
                session.verdicts[verdict.turn] = VerdictDetails(
                    session_outcome(verdict), confidence, allowance.clip(said)
                )
    sessions = allowance.take(chosen.values())
    sessions = sessions[: max(1, _MAX_GRID_CELLS // (len({turn for one in sessions for turn in one.verdicts}) or 1))]
    place = {(run, entry.session): index for index, (run, entry) in enumerate(entries)}
    return RubricDetails(
        rubric=table.runs[0].facts.rubric,
        judges=list(
            dict.fromkeys(run.facts.judge.model for run in table.runs if run.facts.judge and run.facts.judge.model)
        ),
        by_engine=[run_figures(pool, None) for pool in pooled(table.runs, "engine")],
        by_task=[
            (task, allowance.clip(prompt, 10), [run_figures(pool, task) for pool in table.pools])
            for task, prompt in list(table.tasks.items())[: _MAX_GRID_CELLS // 10 // len(table.pools)]
        ],
        turns=sorted({turn for session in sessions for turn in session.verdicts}),
        sessions=sorted(sessions, key=lambda session: place[session.run, session.session]),
        session_count=len(entries),
    )


def _other(run: CaseRun, table: CaseTable, allowance: Allowance) -> OtherDetails:
    counts: dict[str, Counter[str]] = {}
    passes: dict[str, dict[str, list[bool]]] = {}
    kept: dict[Outcome, list[Failure]] = {"failed": [], "unscored": []}
    total = 0
    for result in (result for batch in run.reopen().batches() for result in batch):
        outcome = outcome_of(result)
        for graded in result.grader_results:
            unscored = outcome == "unscored" or graded.score is None
            counts.setdefault(graded.grader_id, Counter())[
                "unscored" if unscored else "passed" if graded.passed else "failed"
            ] += 1
            if not unscored:
                passes.setdefault(graded.grader_id, {}).setdefault(result.test_case_id, []).append(graded.passed)
        if outcome != "passed":
            total += 1
            if len(kept[outcome]) < _MAX_FAILURES:
                kept[outcome].append(_failure(result, outcome, allowance))
    failures = [*kept["failed"], *kept["unscored"]][:_MAX_FAILURES]
    turns = turns_of(table, {failure.case for failure in failures}, allowance)
    for failure in failures:
        failure.turns = turns.get(failure.case, [])
    graders = [
        (name, _rate_by_case(passes.get(name, {})), tally) for name, tally in list(counts.items())[:_MAX_FAILURES]
    ]
    return OtherDetails(run.label, graders, allowance.take(failures), total)


def _rate_by_case(passes: dict[str, list[bool]]) -> Estimate:
    means = np.array([sum(attempts) / len(attempts) for attempts in passes.values()])
    return clustered_rate(means, sum(map(len, passes.values()))).estimate() if passes else Estimate()


def _failure(result: Result, outcome: Outcome, allowance: Allowance) -> Failure:
    reasons = [(one.grader_id, allowance.clip(one.reason or None)) for one in result.grader_results if not one.passed]
    if result.error:
        reasons.append((result.error.type or "error", allowance.clip(result.error.message or None)))
    return Failure(
        result.test_case_id, result.attempt or None, outcome, reasons, allowance.clip(result.actual_output or None)
    )
