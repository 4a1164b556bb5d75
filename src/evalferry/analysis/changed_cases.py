"""The cases that a run fails and its baseline passed, and the other way round."""

import heapq
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from evalferry.analysis.case_details import case_states
from evalferry.analysis.results import ChangedCases, Comparison, Pair
from evalferry.analysis.samples import measure_for
from evalferry.analysis.tables import Table
from evalferry.diagnostics import warn_of
from evalferry.model.cases import Codes, Prompt
from evalferry.model.metrics import Metric
from evalferry.model.runs import FAILED, PASSED, UNSCORED, Bools, Run

MOST_IDS = 100

Inputs = Mapping[str, Mapping[str, Prompt]]  # by the table's name, and then by the case's id


def first_ids(ids: Iterable[str]) -> list[str]:
    """Shorter ones first, and then by alphabet: c9 comes before c10, whatever the order of the rows."""
    return heapq.nsmallest(MOST_IDS, ids, key=lambda name: (len(name), name))


def add_changed_cases(
    pairs: Sequence[Pair], table: Table, metrics: Mapping[str, Metric], *, baseline: Run, run: Run
) -> None:
    """Fill in `newly_failing` and `newly_passing` of these two runs' pairs, where the metric counts cases."""
    if table.is_stratified:  # a session has no counterpart in the other run
        return
    found: dict[object, tuple[ChangedCases, ChangedCases] | None] = {}
    for pair in pairs:
        metric = metrics[pair.metric]
        if (metric.method in ("share", "cells") or metric.counted == "value") and metric.attempts is None:
            key = metric.grader, metric.among, metric.counted == "any passed"
            if key not in found:
                found[key] = _changes(table, metric, before=_states(baseline, metric), after=_states(run, metric))
            pair.newly_failing, pair.newly_passing = found[key] or (None, None)


def _states(run: Run, metric: Metric) -> Codes | None:
    """A case fails if any attempt does, and passes if all are scored and pass. For any_passed it is the reverse."""
    measure = measure_for(run, metric)
    if measure is None or not measure.has_pass_mark:
        return None
    states = case_states(run, measure)
    if metric.counted == "any passed":
        for outcome in (UNSCORED, PASSED):
            states[run.case[measure.outcome == outcome]] = outcome
    return states


def _changes(
    table: Table, metric: Metric, *, before: Codes | None, after: Codes | None
) -> tuple[ChangedCases, ChangedCases] | None:
    if before is None or after is None:
        return None

    def listed(changed: Bools) -> ChangedCases:
        positions = np.flatnonzero(changed if metric.among is None else changed & (table.cases.truth == metric.among))
        return ChangedCases(count=len(positions), ids=first_ids(table.cases.ids[at] for at in positions.tolist()))

    return listed((before == PASSED) & (after == FAILED)), listed((before == FAILED) & (after == PASSED))


def inputs_of_newly_failing(tables: Sequence[Table], comparisons: Sequence[Comparison]) -> Inputs:
    """For --show-inputs. Warns where the sources hold none."""
    by_name, inputs = {one.name: one.pairs for one in comparisons}, {}
    for table in tables:
        pairs = by_name.get(table.name, [])
        wanted = {name for pair in pairs if pair.newly_failing for name in pair.newly_failing.ids}
        prompts = table.cases.prompts(wanted) if wanted else {}
        inputs[table.name] = {name: one for name, one in prompts.items() if any(text for _, text in one.turns)}
        if wanted and not inputs[table.name]:
            warn_of(table.name, "NO_EFFECT", "--show-inputs: these files hold no inputs; add the suite or dataset")
        elif not any(pair.newly_failing for pair in pairs):
            warn_of(table.name, "NO_EFFECT", "--show-inputs changes nothing here: no case is paired with a baseline's")
    return inputs
