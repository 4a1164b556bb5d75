"""A result set as a run."""

import re
from collections.abc import Callable, Collection
from datetime import datetime
from functools import partial

import numpy as np
from msgspec import UNSET

from evalferry.diagnostics import error, plural, show, warn
from evalferry.evalport.aggregation import skip_reason
from evalferry.evalport.casekeys import carried, keys_of, text_in
from evalferry.evalport.model import GraderResult, Result, ResultSet, ResultStream, RunProvider
from evalferry.evalport.native_scores import native_number
from evalferry.evalport.reserved import (
    BATCH_SIZE,
    CAVEATS,
    CONTROLS,
    FLAG_MEANS,
    LOWER_IS_BETTER,
    NO_PASS_MARK,
    NOT_APPLIED,
    OVERALL_GRADER,
    OWN_CASES,
    PARTIAL,
    REMARKS,
    RUN_LABEL,
    SHARDS,
    reserved,
)
from evalferry.evalport.timestamps import moment
from evalferry.model.cases import UNKNOWN, Cases, Prompt
from evalferry.model.runs import ABSENT, PASSED, UNSCORED, Evidence, Measure, Remark, Run, SourceId
from evalferry.sources.generic.grades import Grades, digests_in
from evalferry.sources.generic.privacy import without_addresses
from evalferry.sources.generic.run_facts import TrialFacts, facts_in
from evalferry.sources.generic.shelf import Document, DocumentFields, SuiteAtHand

_CODE = re.compile("[A-Z_]{1,40}")
_NO_ARGUMENTS = "hash 44136f"  # as the release e9af3c9 wrote an Inspect task without arguments


def label_of(stream: ResultStream) -> str:
    head = stream.head
    own = stream.name or text_in(head.metadata, RUN_LABEL)
    return own or head.model or (head.group and head.group.label) or head.run_id or "run"


def read_run(
    document: Document,
    *,
    against_suite: bool = True,
    tool: str = "openeval",
    each_batch: Callable[[list[Result]], None] = lambda _: None,
) -> Run:
    """The run in any result set.

    A source that reads its own exports passes `each_batch` to see the results, and the prefix of its own keys.
    """
    stream, head, origin = document.stream, document.stream.head, str(document.stream.origin)
    suite = document.suite() if against_suite else None
    grades = Grades(origin, suite.facts if suite else None, keep_digests=against_suite)
    facts = facts_in(head, origin)
    stored = TrialFacts(facts, origin) if facts else None
    for batch in stream.batches():
        grades.add(batch)
        if stored:
            stored.add(batch)
        each_batch(batch)
    grades.warn_of_faults()

    ids = list(suite.facts.graders if suite else dict.fromkeys(grades.ids))
    if facts and (facts.is_subset or not suite):
        ids = list(dict.fromkeys([*grades.ids, *facts.untried]))
    marked = bool(reserved(head.metadata, PARTIAL))
    cases = Cases(
        name=head.suite_id,
        unit="test case",
        ids=ids,
        size=len(ids) if suite or not marked else None,
        listed=bool(suite),
    )
    cases.fields = DocumentFields(ids=ids, suite=document.suite, reopen=document.reopen, tool=tool)
    cases.prompts = partial(_prompts, document.suite)
    if grades.digests:
        cases.digests = partial(_digests, grades.digests, suite)
    elif not against_suite:  # such a result set has a fingerprint, so its digests are seldom needed
        cases.digests = lambda: digests_in(document.reopen().results())
    elif suite:
        cases.digests = suite.digests  # the same for all its runs, which then need no look at the texts
    overall, measures = grades.measures()
    run = Run(
        label=label_of(stream),
        origin=origin,
        cases=cases,
        case=_positions(grades.ids, cases, origin),
        overall=overall,
        measures=measures,
    )
    run.run_id, run.factors, run.evidence = head.run_id, _factors(head, tool), partial(evidence_in, document.reopen)
    run.started, run.finished = head.started_at, partial(_finished, document.reopen)
    run.partial, run.resumed = marked, document.merged
    run.aggregation = grades.strategies.pop() if len(grades.strategies) == 1 else "several"
    if grades.attempts:
        run.attempt = np.zeros(len(grades.ids), np.int64)
        run.attempt[list(grades.attempts)] = list(grades.attempts.values())
    if grades.latency:
        run.latency = np.append(np.frombuffer(grades.latency), [np.nan] * (len(grades.ids) - len(grades.latency)))
    _apply_summary(run, head)
    _apply_own_keys(run, head)
    if stored:
        stored.apply(run, document.reopen)
    if reserved(head.metadata, OWN_CASES) is True:
        run.cases.listed = False
    run.controls = run.controls or _provider_settings(head)
    return run


def _positions(ids: list[str], cases: Cases, origin: str) -> np.typing.NDArray[np.int64]:
    if ids == cases.ids:
        return np.arange(len(ids))
    positions = {name: position for position, name in enumerate(cases.ids)}
    if strangers := [name for name in dict.fromkeys(ids) if name not in positions]:
        count = plural(len(strangers), "id")
        message = f"has {count} that the suite {show(cases.name)} lacks (first: {show(strangers[0])})"
        raise error("UNKNOWN_IDS", message, origin)
    return np.fromiter(map(positions.__getitem__, ids), np.int64, len(ids))


def _apply_summary(run: Run, head: ResultSet) -> None:
    """Checks the run against the summary. One that counts more than there is shows that results or grades were lost."""
    summary, count = head.summary, len(run.case)
    if not summary:
        return
    stated = max(summary.total or 0, (summary.passed or 0) + (summary.failed or 0))
    if stated > count:
        run.lacks = min(stated - count, 2**53)
        message = f"the summary counts {stated:,} results, but there are {count:,}; the rest are unscored"
        warn("SUMMARY_MISMATCH", message, run.origin)
    for name, counted in (summary.by_grader or {}).items():
        expected = (counted.passed or 0) + (counted.failed or 0) - run.lacks
        if name and expected > 0:
            measure = run.measures.setdefault(name, Measure(np.full(count, ABSENT, np.int8)))
            if expected > np.count_nonzero(measure.outcome != ABSENT):
                run.lose_grades(name, measure.outcome == ABSENT)


def _apply_own_keys(run: Run, head: ResultSet) -> None:
    """Applies the metadata that evalferry's own exports record, whatever their source."""
    metadata = head.metadata or {}
    if isinstance(controls := metadata.get(CONTROLS), dict):
        run.controls = {name: str(value) for name, value in controls.items()}
        if run.controls.get("task arguments") == _NO_ARGUMENTS:
            run.controls = {**run.controls, "task arguments": "none"}
    for caveat in caveats if isinstance(caveats := metadata.get(CAVEATS), list) else ():
        if isinstance(caveat, dict) and _CODE.fullmatch(code := str(caveat.get("code"))):
            run.caveats.append((code, str(caveat.get("message"))))
            warn(*run.caveats[-1], run.origin)
    run.batch_size = carried(metadata.get(BATCH_SIZE, 1), int, BATCH_SIZE, run.origin)
    if SHARDS in metadata:
        shards = carried(metadata[SHARDS], dict[str, list[str]], SHARDS, run.origin)
        run.source_ids = {case: SourceId(run_id, case) for run_id, cases in shards.items() for case in cases}
    lower = metadata.get(LOWER_IS_BETTER)
    for name, measure in run.measures.items():
        measure.higher_is_better = not (isinstance(lower, list) and name in lower)
    if metadata.get(FLAG_MEANS) in ("bad", "good") and len(run.measures) == 1:
        overall = run.overall
        overall.flag_is_good = metadata[FLAG_MEANS] == "good"
        flagged = (overall.outcome == PASSED) == overall.flag_is_good
        overall.flagged = np.where(overall.outcome < UNSCORED, flagged, UNKNOWN).astype(np.int8)
        if scores := run.measures.get("score"):  # a table's scores, of which --missing left only 1 and 0
            overall.value, overall.meaning, overall.higher_is_better = scores.value, "quantity", overall.flag_is_good
        run.measures = dict.fromkeys(run.measures, overall)


def _provider_settings(head: ResultSet) -> dict[str, str]:
    provider = head.provider or RunProvider()
    stated = {"temperature": provider.temperature, "max_tokens": provider.max_tokens}
    return {
        name: f"{value:g}" if name == "temperature" else str(value)
        for name, value in stated.items()
        if value is not UNSET
    }


def _factors(head: ResultSet, tool: str) -> dict[str, str]:
    metadata = head.metadata or {}
    extra = (head.provider and head.provider.extra) or {}
    named = {
        "model": head.model,
        "runner": head.runner and head.runner.name,
        "group": head.group and head.group.group_id,
        "role": head.group and head.group.role,
        "temperature": head.provider.temperature if head.provider else None,
        **extra,
        **{key: metadata.get(key) for key in keys_of(metadata, tool)},
    }
    plain = {name: str(value) for name, value in named.items() if isinstance(value, str | int | float)}
    public: dict[str, str] = without_addresses(plain)  # since labels and answers show them
    return public | ({"model": plain["model"]} if "model" in plain else {})


def _prompts(suite: Callable[[], SuiteAtHand | None], wanted: Collection[str]) -> dict[str, Prompt]:
    found = suite()
    return found.prompts(wanted) if found else {}


def _digests(stated: dict[str, str], suite: SuiteAtHand | None) -> dict[str, str]:
    """The inputs' digests by id. The suite supplies those of cases without a result, if it agrees on the others."""
    if suite and len(stated) < len(suite.facts.graders) and stated.items() <= suite.digests().items():
        return suite.digests()
    return stated


def _finished(reopen: Callable[[], ResultStream]) -> datetime | None:
    stream = reopen()
    times = {stream.head.completed_at, *(result.completed_at for result in stream.results())}
    return max(filter(None, map(moment, times)), default=None)


def evidence_in(reopen: Callable[[], ResultStream], trials: Collection[int]) -> dict[int, Evidence]:
    found = {}
    for trial, result in enumerate(reopen().results() if trials else ()):
        if trial in trials:
            remarks = [_remark(graded, result) for graded in own_grades(result)]
            remarks += carried(reserved(result.metadata, REMARKS, []), list[Remark], REMARKS, None)
            if result.error:
                remarks.append(
                    Remark(
                        who=result.error.type or "error",
                        outcome="unscored",
                        value=None,
                        reason=result.error.message or None,
                    )
                )
            found[trial] = Evidence(result.actual_output or None, tuple(remarks))
    return found


def own_grades(result: Result) -> list[GraderResult]:
    """A result's grader results, without those that the one writer adds to keep it valid."""
    return [one for one in result.grader_results if one.grader_id != OVERALL_GRADER and skip_reason(one) != NOT_APPLIED]


def _remark(graded: GraderResult, result: Result) -> Remark:
    value, skipped = native_number(graded), skip_reason(graded)
    if skipped:
        outcome = "skipped" if skipped != NO_PASS_MARK else "measured" if np.isfinite(value) else "unscored"
    elif graded.score is None or result.error is not UNSET:
        outcome = "unscored"
    else:
        outcome = "passed" if graded.passed else "failed"
    reason = graded.reason or text_in(graded.metadata, "error")
    return Remark(who=graded.grader_id, outcome=outcome, value=value if np.isfinite(value) else None, reason=reason)
