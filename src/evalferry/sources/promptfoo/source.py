"""The runs in the files of one promptfoo suite: one for each provider with each prompt."""

import math
from collections import Counter
from collections.abc import Collection, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from evalferry.diagnostics import error, plural
from evalferry.files.names import name_of, short_hash
from evalferry.model.runs import ABSENT, OUTCOMES, Evidence, Measure, Remark, Run
from evalferry.sources.contract import Source
from evalferry.sources.generic.grades import MAX_GRADERS
from evalferry.sources.promptfoo.cases import as_text, case_id, cases_of
from evalferry.sources.promptfoo.caveats import caveats_of
from evalferry.sources.promptfoo.labels import factors_of, public_text
from evalferry.sources.promptfoo.outcomes import Graded, Outcome, outcome_of
from evalferry.sources.promptfoo.result_file import ResultFile, Setup
from evalferry.sources.promptfoo.rows import Row


class EvalSource(Source):
    def __init__(self, files: list[ResultFile]) -> None:
        self._files = files
        self.path = files[0].path
        self.name = min((file.description for file in files if file.description), default="promptfoo")

    def inputs(self) -> list[Path]:
        return [file.path for file in self._files]

    def runs(self) -> Iterator[Run]:
        factors = factors_of(self._files)
        has_several_prompts = len({own["prompt"] for own in factors.values()}) > 1
        for (file, setup), own in factors.items():
            label = f"{own['model']}, prompt={own['prompt']}" if has_several_prompts else own["model"]
            yield self._run(file, setup, label, own)

    def _run(self, file: ResultFile, setup: Setup, label: str, factors: dict[str, str]) -> Run:
        rows = file.rows[setup]
        ids, outcomes = list(map(case_id, rows)), list(map(outcome_of, rows))
        cases = cases_of(self.name, dict(zip(ids, rows, strict=True)))
        positions = {name: position for position, name in enumerate(cases.ids)}
        caveats = list(caveats_of(rows, ids, outcomes, file.release))
        if lacks := file.lacks.get(setup, 0):
            caveats.append(("SUMMARY_MISMATCH", f"its totals count {plural(lacks, 'result')} more than it has rows"))
        latency = [math.nan if row.latency_ms is None or row.is_error else row.latency_ms for row in rows]
        return Run(
            label=label,
            origin=str(file.path),
            cases=cases,
            case=np.array([positions[name] for name in ids], np.int64),
            overall=Measure(np.array([outcome.code for outcome in outcomes], np.int8)),
            measures=_measures(outcomes, file.path),
            run_id=_run_id(file, setup),
            attempt=np.array(list(_attempt_numbers(ids)), np.int64) if len(ids) > len(cases.ids) else None,
            lacks=lacks,
            partial=file.is_partial,
            factors=factors,
            aggregation="several" if any(map(_has_own_rule, rows)) else "all",
            latency=np.array(latency),
            evidence=partial(_evidence, rows, outcomes),
            started=file.started,
            caveats=[(code, f"{label}: {message}") for code, message in caveats],
        )


def _attempt_numbers(ids: list[str]) -> Iterator[int]:
    made: Counter[str] = Counter()
    for name in ids:
        made[name] += 1
        yield made[name]


def _has_own_rule(row: Row) -> bool:
    """Whether the test may pass though one of its graders fails."""
    test = row.test_case
    has_sets = any(assertion.is_set for assertion in test.assertions or ())
    return test.threshold is not None or has_sets or bool(test.assert_scoring_function)


def _run_id(file: ResultFile, setup: Setup) -> str:
    """A digest of the rows' ids, which a run's JSON and JSON Lines share. Version 2 has none, so its file names it."""
    rows = file.rows[setup]
    marks = sorted(row.id or as_text([name_of(file.path), case_id(row), row.success, row.output]) for row in rows)
    return f"promptfoo-{short_hash(as_text([setup, marks]))}"


def _measures(outcomes: list[Outcome], path: Path) -> dict[str, Measure]:
    names = dict.fromkeys(name for outcome in outcomes for name in outcome.graders)
    if len(names) > MAX_GRADERS:
        raise error("LIMIT", f"the results have more metrics than the limit of {MAX_GRADERS:,}", path)
    measures = {}
    for name in names:
        grades = [outcome.graders.get(name, Graded(ABSENT)) for outcome in outcomes]
        measures[name] = Measure(
            outcome=np.array([graded.outcome for graded in grades], np.int8),
            value=np.array([math.nan if graded.value is None else graded.value for graded in grades]),
            meaning="quantity",
        )
    return measures


def _evidence(rows: list[Row], outcomes: list[Outcome], trials: Collection[int]) -> dict[int, Evidence]:
    found = {}
    for trial in trials:
        row, outcome = rows[trial], outcomes[trial]
        failure = row.is_error and (row.error or (row.response and row.response.error))
        cause = public_text(as_text(failure).partition("\n")[0][:300]) if failure else outcome.cause
        remarks = [
            Remark(
                who=name,
                outcome=OUTCOMES[graded.outcome],
                value=graded.value,
                reason=public_text(graded.reason) if graded.reason else cause,
            )
            for name, graded in outcome.graders.items()
        ]
        if cause and not remarks:
            remarks.append(Remark(who="promptfoo", outcome="unscored", reason=cause))
        found[trial] = Evidence(None if row.output is None else as_text(row.output), tuple(remarks))
    return found
