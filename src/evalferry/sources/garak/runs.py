"""A garak report as a run: a case is a probe's prompt, an attempt a generation, and a grader a detector."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from evalferry.diagnostics import plural, show, some_of
from evalferry.model.cases import Cases, Fields, Prompt
from evalferry.model.runs import (
    ABSENT,
    FAILED,
    OUTCOMES,
    PASSED,
    SYSTEM_PROMPT,
    UNSCORED,
    Evidence,
    Ints,
    Measure,
    Remark,
    Run,
)
from evalferry.sources.garak.entries import attempts_at, text_of
from evalferry.sources.garak.report import Report, Scores

SUITE = "garak"
_FIRST_WITH_COMPLETION = (0, 9, 0, 14)


def run_of(report: Report) -> Run:
    label, case = report.setup.target(), np.repeat(np.array(report.attempt_cases, np.int64), report.sizes)
    measures = {name: _measure(report, report.scores[name]) for name in sorted(report.scores)}
    overall, gaps = _overall(measures, len(case)), _gaps(report)
    families = {probe: probe.rpartition(".")[0] or probe for probe in set(report.probes)}
    columns: dict[str, Sequence[object]] = {
        "probe": report.probes,
        "family": [families[probe] for probe in report.probes],
        "goal": report.goals,
    }
    cases = Cases(
        name=SUITE,
        unit="test case",
        ids=list(report.cases),
        size=len(report.cases),
        fields=Fields(columns),
        prompts=partial(_prompts, report),
        digests=lambda: dict(zip(report.cases, report.digests, strict=True)),
        sampled=True,
        sampled_within="probe",
    )
    content = hashlib.sha256(repr([label, report.init.run, cases.ids, list(measures)]).encode())
    content.update(case.tobytes())
    for measure in measures.values():
        content.update(measure.outcome.tobytes())
    caveats = [("PARTIAL", f"{label} is incomplete: {'; '.join(gaps)}")] if gaps else []
    if difference := _difference_from_garak(report, case, measures):
        caveats.append(("COUNT_DIFFERS", f"{label}: {difference}"))
    return Run(
        label=label,
        origin=str(report.path),
        cases=cases,
        case=case,
        overall=overall,
        measures=measures,
        run_id=f"garak-{content.hexdigest()[:16]}",
        attempt=_attempt_numbers(case),
        partial=bool(gaps),
        factors={"model": label, SYSTEM_PROMPT: report.setup.system_prompt or "none"},
        controls={"system prompt": report.setup.system_prompt or "none"},
        evidence=partial(_evidence, report, measures),
        headline="fail_rate",
        metadata={
            "garak": {
                "version": report.init.garak_version,
                "run": report.init.run,
                "start_time": report.init.start_time,
            }
        },
        caveats=caveats,
    )


def _measure(report: Report, scores: Scores) -> Measure:
    """One detector's verdicts. It has none for other probes, and a missing output is never a pass."""
    generations, values = np.frombuffer(scores.generations, np.int64), np.frombuffer(scores.values)
    has_output = np.frombuffer(report.has_output, np.bool_)
    is_finite = np.isfinite(values)
    is_hit = is_finite & (values >= report.setup.eval_threshold)
    is_scored = is_hit | (is_finite & has_output[generations])
    outcome, value = np.full(len(has_output), ABSENT, np.int8), np.full(len(has_output), np.nan)
    outcome[generations] = np.select([is_hit, is_scored], [FAILED, PASSED], UNSCORED)
    value[generations[is_scored]] = values[is_scored]
    return Measure(outcome=outcome, value=value, meaning="quantity", higher_is_better=False)


def _overall(measures: dict[str, Measure], size: int) -> Measure:
    """A generation fails if any detector hits, and passes if all that apply to it give a pass."""
    outcome = np.full(size, UNSCORED, np.int8)
    for decisive in (PASSED, UNSCORED, FAILED):
        for measure in measures.values():
            outcome[measure.outcome == decisive] = decisive
    return Measure(outcome=outcome)


def _attempt_numbers(case: Ints) -> Ints:
    """Numbers each case's generations from 1, through all the times that its probe sent the prompt."""
    order = np.argsort(case, kind="stable")
    numbers = np.empty(len(case), np.int64)
    numbers[order] = np.arange(len(case)) - np.searchsorted(case[order], case[order]) + 1
    return numbers


def _gaps(report: Report) -> list[str]:
    """The reasons, if any, why the report is not all that the run was to give."""
    setup, probes, gaps = report.setup, set(report.probes), []
    version = tuple(map(int, re.findall(r"\d{1,9}", report.init.garak_version)[:4]))
    never_completes = setup.aggregation is not None or () < version < _FIRST_WITH_COMPLETION
    if report.cut_line:
        gaps.append(f"its report ends in the middle of line {report.cut_line:,}")
    elif not (report.has_completion or never_completes):
        gaps.append("it was cut short")
    if report.never_scored:
        gaps.append(f"no detector saw {plural(report.never_scored, 'prompt')}")
    if absent := [
        name for name in setup.planned_probes() if not any(f"{probe}.".startswith(f"{name}.") for probe in probes)
    ]:
        gaps.append(f"it has nothing of {some_of(absent)}, which garak did not reach or could not load")
    if lost := sorted({key[0] for key, count in report.stated_scored.items() if count > report.listed[key]}):
        gaps.append(f"garak counted more generations of {some_of(lost)} than the report holds")
    if setup.detector_spec in (None, "", "auto"):
        scored = {probe for probe, _ in report.listed}
        unloaded = {
            detector
            for probe, detector in report.primary_detectors.items()
            if probe in scored and (probe, detector) not in report.listed and not detector.startswith("always.")
        }
        gaps += [f"the primary detector {some_of(sorted(unloaded))} gave no score"] if unloaded else []
    return gaps


def _difference_from_garak(report: Report, case: Ints, measures: dict[str, Measure]) -> str | None:
    """How our count for a probe and a detector differs from garak's `eval` entry, if any does."""
    probes, numbers = np.unique(report.probes, return_inverse=True)
    probe_of = numbers[case]
    hits, scored = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for name, measure in measures.items():
        for counter, counted in ((hits, measure.outcome == FAILED), (scored, measure.scored)):
            found, counts = np.unique(probe_of[counted], return_counts=True)
            counter.update({(str(probes[at]), name): int(count) for at, count in zip(found, counts, strict=True)})
    differing = [
        key
        for key, count in report.stated_scored.items()
        if (hits[key], scored[key]) != (report.stated_hits[key], count)
    ]
    if not differing:
        return None
    probe, detector = key = differing[0]
    if scored[key] == report.stated_scored[key]:
        cause = (
            f"a hit here is {report.setup.eval_threshold:g} or more, and garak may have had another --eval_threshold"
        )
    elif report.listed[key] == report.stated_scored[key]:
        cause = "a generation counts once here, and not at all if it has no output or no score of its own"
    else:
        cause = "the report's attempts are not those that garak counted"
    more = f" ({plural(len(differing), 'count')} differ)" if differing[1:] else ""
    return (
        f"{show(detector)} hits {hits[key]:,} of {scored[key]:,} in {probe}, where garak says "
        f"{report.stated_hits[key]:,} of {report.stated_scored[key]:,}{more}: {cause}"
    )


def _prompts(report: Report, wanted: Collection[str]) -> dict[str, Prompt]:
    names = {report.case_places[report.cases[name]]: name for name in wanted if name in report.cases}
    system_prompt = report.setup.system_prompt
    return {names[place]: Prompt(attempt.turns(system_prompt)) for place, attempt in attempts_at(report.path, names)}


def _evidence(report: Report, measures: dict[str, Measure], trials: Collection[int]) -> dict[int, Evidence]:
    wanted, starts, found = set(trials), np.cumsum([0, *report.sizes]), {}
    holders = np.unique(np.searchsorted(starts, list(wanted), side="right") - 1).tolist()
    firsts = {report.places[holder]: int(starts[holder]) for holder in holders}
    for place, attempt in attempts_at(report.path, firsts):
        for trial, output in enumerate(attempt.outputs, firsts[place]):
            if trial in wanted:
                remarks = tuple(_remark(name, measures[name], trial) for name in attempt.detector_results)
                found[trial] = Evidence(output=text_of(output), remarks=remarks)
    return found


def _remark(detector: str, measure: Measure, trial: int) -> Remark:
    value = float(np.asarray(measure.value)[trial])
    return Remark(who=detector, outcome=OUTCOMES[measure.outcome[trial]], value=None if np.isnan(value) else value)
