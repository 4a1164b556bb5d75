"""The figures of AgentLens runs. The unit is the session; turns are never paired, since trajectories differ."""

from collections import Counter
from dataclasses import dataclass

from evalferry.analysis.figures import ALPHA, Estimate, Pair, RunFigures
from evalferry.analysis.findings import new_pair
from evalferry.analysis.intervals import Stratum, stratified_difference, wilson
from evalferry.analysis.request import By
from evalferry.analysis.runs import JudgeFacts, SessionRun
from evalferry.analysis.significance import stratified_exact
from evalferry.diagnostics import plural, warn

UNKNOWN_TASK = "unknown"


@dataclass
class Pool:
    """One run, or the runs that share a --by value."""

    label: str
    runs: list[SessionRun]

    def __post_init__(self) -> None:
        self.by_task: dict[str, Counter[str]] = {}
        for run in self.runs:
            wanted = "flagged" if run.facts.flag_means == "good" else "clear"
            for session in run.sessions:
                counts = self.by_task.setdefault(session.task or UNKNOWN_TASK, Counter())
                counts[session.outcome] += 1
                counts["passed"] += session.outcome == wanted


@dataclass
class SessionTable:
    name: str
    runs: list[SessionRun]
    pools: list[Pool]

    @property
    def tasks(self) -> dict[str, str | None]:
        """Each task's hash, and its prompt."""
        prompts = {task: prompt for run in self.runs for task, prompt in run.facts.tasks.items()}
        return {task: prompts.get(task) for pool in self.pools for task in pool.by_task}


def pooled(runs: list[SessionRun], by: By | None) -> list[Pool]:
    members: dict[str, list[SessionRun]] = {}
    for run in runs:
        label = run.label if by is None else run.facts.engine if by == "engine" else run.model
        members.setdefault(label or f"unknown {by}", []).append(run)
    return [Pool(label, some) for label, some in members.items()]


def session_table(name: str, runs: list[SessionRun], by: By | None) -> SessionTable:
    table = SessionTable(name, runs, pooled(runs, by))
    _warn_of_confounders(table)
    return table


def run_figures(pool: Pool, task: str | None) -> RunFigures:
    total: Counter[str] = Counter()
    for counts in pool.by_task.values() if task is None else [pool.by_task.get(task, Counter())]:
        total.update(counts)
    scored = total["flagged"] + total["clear"]
    never_started = sum(len(run.facts.missing_sessions) for run in pool.runs) if task is None else 0
    metrics = {"flag_rate": wilson(total["flagged"], scored), "pass_rate": wilson(total["passed"], scored)}
    found = {"flagged": total["flagged"], "clear": total["clear"]}
    return RunFigures(pool.label, "session", scored, total["unscored"] + never_started, metrics, found)


def pair_of(a: Pool, b: Pool, task: str | None) -> Pair:
    """On the tasks for which both have a scored session."""
    strata = []
    for shared in [task] if task else sorted(a.by_task):
        one, other = a.by_task.get(shared, Counter()), b.by_task.get(shared, Counter())
        stratum = Stratum(
            one["flagged"], one["flagged"] + one["clear"], other["flagged"], other["flagged"] + other["clear"]
        )
        if stratum.size_a and stratum.size_b:
            strata.append(stratum)
    change, p = (stratified_difference(strata), stratified_exact(strata)) if strata else (Estimate(), None)
    testable = stratified_exact([Stratum(0, one.size_a, one.size_b, one.size_b) for one in strata]) < ALPHA
    sessions = sum(one.size_a + one.size_b for one in strata)
    return new_pair((a.label, b.label), "flag_rate", change, p, "exact, stratified by task", sessions, testable)


def _warn_of_confounders(table: SessionTable) -> None:
    """Each of these would read as a difference between engines."""
    judges = [run.facts.judge or JudgeFacts() for run in table.runs]
    settings: dict[str, list[object]] = {
        "judge model": [judge.model for judge in judges],
        "every_n_turns": [judge.every_n_turns for judge in judges],
        "include_reasoning": [judge.include_reasoning for judge in judges],
        "polarity (--flag-means)": [run.facts.flag_means for run in table.runs],
    }
    for setting, values in settings.items():
        if len(distinct := dict.fromkeys(map(str, values))) > 1:
            warn(
                "JUDGES_DIFFER",
                f"{table.name}: the runs differ in {setting} ({', '.join(distinct)}), not only in agent",
            )
    for run in table.runs:
        if failed := sum(session.agent_error for session in run.sessions):
            message = f"the agent failed in {plural(failed, 'session')} of {run.label}, leaving the judge less to flag"
            warn("AGENT_ERRORS", f"{table.name}: {message}")
    if len(table.pools) > 1 and UNKNOWN_TASK in table.tasks:
        warn("TASKS_UNKNOWN", f"{table.name}: sessions without a known prompt are compared as one task")
    if len({frozenset(pool.by_task) for pool in table.pools}) > 1:
        warn("TASKS_DIFFER", f"{table.name}: the runs' rates cover different tasks; differences use the shared ones")
