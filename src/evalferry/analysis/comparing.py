"""From runs to comparisons: figures for each run, tests for each pair, and the same for each slice."""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from evalferry import progress
from evalferry.analysis import cases, sessions
from evalferry.analysis.casetable import CaseTable, case_table
from evalferry.analysis.figures import Comparison, Pair, RunFigures, Slice
from evalferry.analysis.findings import conclude
from evalferry.analysis.grouping import grouped
from evalferry.analysis.request import Request
from evalferry.analysis.runs import CaseRun, SessionRun
from evalferry.analysis.sessions import SessionTable, session_table
from evalferry.analysis.smallsamples import warn_of_small_samples
from evalferry.classification import Bools, headline_metric
from evalferry.diagnostics import error, show, warn

Table = CaseTable | SessionTable
Member = TypeVar("Member")
_MAX_SLICES = 200
_NO_VALUE = "(none)"


def tables_of(runs: Sequence[CaseRun | SessionRun], request: Request) -> list[Table]:
    tables: list[Table | None] = []
    for name, members in grouped(runs):
        judged = [run for run in members if isinstance(run, SessionRun)]
        others = [run for run in members if isinstance(run, CaseRun)]
        tables.append(session_table(name, judged, request.by) if judged else case_table(name, others, request))
    return [table for table in tables if table]


def comparisons_of(tables: list[Table], request: Request) -> list[Comparison]:
    """One for each table, or with `together` one for all."""
    found = [_of_cases(one, request) if isinstance(one, CaseTable) else _of_sessions(one, request) for one in tables]
    if request.slice and not any(comparison.slices for comparison in found):
        known = [key for one in tables for key in (one.slice_keys if isinstance(one, CaseTable) else ["task"])]
        hint = f"there are {', '.join(map(show, dict.fromkeys(known)))}" if known else "are the suites among the paths?"
        raise error("NO_SUCH_KEY", f"--slice: no case has the key or tag {show(request.slice)}; {hint}")
    if request.by and not any(comparison.kind == "rubric" for comparison in found):
        warn("NO_EFFECT", "--by pools AgentLens runs, and there is none")
    for name in request.metrics:
        if not any(name in run.metrics for comparison in found for run in comparison.runs):
            warn("NO_EFFECT", f"--metric: none of these runs has the metric {name}")
    if request.together:
        found = [_together(found)]
    labels = list(dict.fromkeys(run.label for comparison in found for run in comparison.runs))
    if request.baseline is not None and request.baseline not in labels:
        message = (
            f"--baseline: no run is called {show(request.baseline)}; there are {', '.join(map(show, labels[:12]))}"
        )
        raise error("NO_SUCH_RUN", message)
    for comparison in found:
        if any(run.label == request.baseline for run in comparison.runs):
            comparison.baseline = request.baseline
        present = {name for run in comparison.runs for name in run.metrics}
        comparison.columns = [name for name in dict.fromkeys(request.metrics) if name in present] or comparison.columns
        conclude(comparison.pairs, comparison.lower_is_better)
        conclude([pair for part in comparison.slices for pair in part.pairs], comparison.lower_is_better)
        warn_of_small_samples(comparison)
    return found


def _pairings(members: dict[str, Member], request: Request) -> list[tuple[Member, Member]]:
    if request.together:
        return []
    if request.baseline is None:
        return list(combinations(members.values(), 2))
    baseline = members.get(request.baseline)
    return [(baseline, other) for other in members.values() if baseline is not None and other is not baseline]


def _of_cases(table: CaseTable, request: Request) -> Comparison:
    comparison = Comparison(
        table.name, "other", "test case", "pass_rate", ["pass_rate"], ["pass_rate"], [], [], [], table.size
    )
    if table.unsafe_count is not None:
        unsafe, safe = table.unsafe_count, (table.size or len(table.ids)) - table.unsafe_count
        comparison.kind, comparison.unit, comparison.unsafe = "guardrail", "sample", unsafe
        comparison.headline, comparison.defined = headline_metric(unsafe, safe), cases.defined_metrics(unsafe, safe)
        comparison.columns, comparison.lower_is_better = ["f1", "recall", "fpr", "pass_rate"], ["fpr", "fnr"]
    pairings = _pairings({column.run.label: column for column in table.columns}, request)

    def figures(within: Bools | None, defined: list[str]) -> tuple[list[RunFigures], list[Pair]]:
        pairs = []
        for done, (a, b) in enumerate(pairings):
            progress.advance(f"comparing on {table.name}", done, len(pairings))
            pairs += cases.pairs_of(table, a, b, within, defined)
        return [cases.run_figures(table, column, within, request) for column in table.columns], pairs

    comparison.runs, comparison.pairs = figures(None, comparison.defined)
    for value, positions in _slices(table, request.slice).items():
        within = np.zeros(len(table.ids), np.bool_)
        within[positions] = True
        unsafe = int(table.unsafe[within].sum())
        defined = cases.defined_metrics(unsafe, len(positions) - unsafe)
        comparison.slices.append(Slice(request.slice or "", value, *figures(within, defined)))
    return comparison


def _slices(table: CaseTable, key: str | None) -> dict[str, list[int]]:
    """The positions of the cases with each value. A case with a list of values is in several slices."""
    if all(value is None for value in table.slice_values):
        return {}
    positions: dict[str, list[int]] = {}
    for position, value in enumerate(table.slice_values):
        values = value if isinstance(value, list) and value else [value]
        names = (
            _NO_VALUE if one in (None, "", []) else one if isinstance(one, str) else json.dumps(one) for one in values
        )
        for name in dict.fromkeys(names):
            positions.setdefault(name, []).append(position)
    if len(positions) > _MAX_SLICES:
        message = f"--slice: {show(key)} has {len(positions):,} values in {table.name}; the limit is {_MAX_SLICES}"
        raise error("LIMIT", message)
    return dict(sorted(positions.items(), key=lambda item: (item[0] == _NO_VALUE, item[0])))


def _of_sessions(table: SessionTable, request: Request) -> Comparison:
    pools = {pool.label: pool for pool in table.pools}
    pairings = _pairings(pools, request)

    def figures(task: str | None) -> tuple[list[RunFigures], list[Pair]]:
        return [sessions.run_figures(pool, task) for pool in table.pools], [
            sessions.pair_of(a, b, task) for a, b in pairings
        ]

    flags_are_bad = pools.get(request.baseline or "", table.pools[0]).runs[0].facts.flag_means == "bad"
    lower_is_better = ["flag_rate"] * flags_are_bad
    defined = ["flag_rate", "pass_rate"]
    comparison = Comparison(
        table.name, "rubric", "session", "flag_rate", ["flag_rate"], defined, lower_is_better, *figures(None)
    )
    if request.slice == "task":
        comparison.slices = [Slice("task", task, *figures(task), prompt) for task, prompt in table.tasks.items()]
    return comparison


def _together(comparisons: list[Comparison]) -> Comparison:
    warn(
        "TOGETHER",
        "--together: pass rates of different suites, graders and units measure different things; none is tested",
    )
    uses = Counter(run.label for comparison in comparisons for run in comparison.runs)
    runs = [
        replace(run, label=run.label if uses[run.label] == 1 else f"{run.label} ({comparison.name})")
        for comparison in comparisons
        for run in comparison.runs
    ]
    return Comparison("together", "together", "item", "pass_rate", ["pass_rate"], ["pass_rate"], [], runs, [])
