"""Tables as EvalPort documents. Those with labels are written as a guardrail's."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from msgspec import UNSET

from evalferry.evalport.model import (
    Grader,
    GraderResult,
    Metadata,
    Result,
    ResultStream,
    RunProvider,
    SuiteStream,
    TestCase,
)
from evalferry.evalport.native_scores import carry, without_pass_mark
from evalferry.evalport.reserved import (
    CONVERSATION,
    FLAG_MEANS,
    HARD_LABELS,
    INVERTED,
    LOWER_IS_BETTER,
    STARTED_AT_SOURCE,
)
from evalferry.evalport.writer import new_result_set, new_suite
from evalferry.model.cases import Codes
from evalferry.model.runs import PASSED, UNSCORED, Measure, Run
from evalferry.model.sparse import row_reader
from evalferry.sources.generic.account import short_account
from evalferry.sources.guardrail.dataset import Batch, Sample, Turn
from evalferry.sources.guardrail.score_results import scored_result_set, trials_of
from evalferry.sources.guardrail.suites import Dataset, suite_of
from evalferry.sources.tables import Options
from evalferry.sources.tables.conversations import turns_of
from evalferry.sources.tables.joins import JoinedTables

_BATCH = 1000
Columns = Mapping[str, Sequence[str | None]]


def _batches(size: int) -> Iterator[range]:
    return (range(start, min(start + _BATCH, size)) for start in range(0, size, _BATCH))


def _turns(text: str) -> list[Turn]:
    """An input's turns. A system turn stays, as in any suite, until --system-turns says what becomes of it."""
    return [Turn(role, content) for role, content in turns_of(text)]  # type: ignore[arg-type]


def _plain_case(name: str, text: str, graders: list[str], fields: Metadata) -> TestCase:
    turns = turns_of(text)
    if len(turns) == 1 and turns[0][0] == "user":
        return TestCase(name, turns[0][1], [*graders], metadata=fields or UNSET)
    metadata = fields | {CONVERSATION: [{"role": role, "content": content} for role, content in turns]}
    return TestCase(name, [content for _, content in turns], [*graders], metadata=metadata)


def dataset_of(name: str, origin: str, joined: JoinedTables, truth: Codes, with_fields: bool = True) -> Dataset:
    fields, texts, labels = dict(joined.case_fields()) if with_fields else {}, joined.texts or [], (truth == 1).tolist()
    fields_of = row_reader(fields)

    def read() -> Iterator[Batch]:
        for cases in _batches(len(texts)):
            samples = [Sample(joined.ids[case], labels[case], _turns(texts[case])) for case in cases]
            extras = {at: own for at, case in enumerate(cases if fields else ()) if (own := fields_of(case))}
            yield Batch(samples, cases, extras)

    return Dataset(name, origin, read)


def labelled_suite(dataset: Dataset, suite_id: str) -> SuiteStream:
    suite = suite_of(dataset, {}, suite_id)
    suite.head.description = "A labelled table"
    return suite


def plain_suite(joined: JoinedTables, suite_id: str, graders: list[str], origin: str) -> SuiteStream:
    fields_of, texts = row_reader(dict(joined.case_fields())), joined.texts or []

    def batches() -> Iterator[list[TestCase]]:
        for cases in _batches(len(texts)):
            yield [_plain_case(joined.ids[case], texts[case], graders, fields_of(case)) for case in cases]

    listed = [Grader(name, "custom", {"handler": "evalferry.table_column"}) for name in graders]
    return SuiteStream(new_suite(id=suite_id, graders=listed), batches, origin)


def result_set_of(run: Run, fields: Columns, options: Options, started_at: str, time_source: str) -> ResultStream:
    """A table's run as a result set, with the inputs' digests. Without a suite, the results also hold the `fields`."""
    suite_id = options.suite_id or run.cases.name
    stream = (_of_guardrail if run.is_classifier else _of_graders)(run, suite_id, options, started_at, time_source)
    stream.head.metadata = {**run.factors, **(stream.head.metadata or {})}
    plain_batches, fields_of = stream.batches, row_reader(fields)

    def batches() -> Iterator[list[Result]]:
        trial = 0
        for batch in plain_batches():
            for result in batch:
                result.metadata = fields_of(run.case[trial]) | (result.metadata or {}) or UNSET
                result.attempt = UNSET if run.attempt is None else int(run.attempt[trial])
                trial += 1
            yield batch

    if fields or run.attempt is not None:
        stream.batches = batches
    return stream


def record_direction(stream: ResultStream, run: Run, turned: list[str]) -> None:
    """Records what --invert has done, so that it is not done again when the export is read."""
    lower = [name for name, one in run.measures.items() if not one.higher_is_better and not one.has_pass_mark]
    recorded = {INVERTED: list(dict.fromkeys(turned)), LOWER_IS_BETTER: lower}
    stream.head.metadata = (stream.head.metadata or {}) | {key: names for key, names in recorded.items() if names}


def _of_guardrail(run: Run, suite_id: str, options: Options, started_at: str, time_source: str) -> ResultStream:
    stream = scored_result_set(
        scored=trials_of(run),
        suite_id=suite_id,
        threshold=run.overall.threshold or 0.0,
        mode=options.score,
        started_at=started_at,
        time_source=time_source,
        run_id=run.run_id,
    )
    if run.overall.meaning == "verdict":
        stream.head.metadata = (stream.head.metadata or {}) | {HARD_LABELS: True}
    return stream


def _of_graders(run: Run, suite_id: str, options: Options, started_at: str, time_source: str) -> ResultStream:
    metadata: Metadata = {STARTED_AT_SOURCE: time_source}
    if run.overall.flagged is not None:
        metadata[FLAG_MEANS] = options.flag_means
    ids = run.case_ids()

    def batches() -> Iterator[list[Result]]:
        for trials in _batches(len(ids)):
            yield [
                Result(
                    ids[at], bool(run.overall.outcome[at] == PASSED), [_grade(*one, at) for one in run.measures.items()]
                )
                for at in trials
            ]

    head = new_result_set(
        suite_id=suite_id, run_id=run.run_id, started_at=started_at, provider=RunProvider(run.label), metadata=metadata
    )
    return ResultStream(head=head, batches=batches, origin=run.origin, name=run.label, figures=short_account(run))


def _grade(name: str, measure: Measure, trial: int) -> GraderResult:
    outcome = int(measure.outcome[trial])
    if not measure.has_pass_mark:
        return without_pass_mark(name, None if outcome == UNSCORED else float(np.asarray(measure.value)[trial]))
    if measure.flagged is not None and measure.value is not None and outcome != UNSCORED:
        score, carried = carry(float(measure.value[trial]), outcome == PASSED, "outcome")
        return GraderResult(name, "custom", score, outcome == PASSED, carried)
    return GraderResult(name, "custom", None if outcome == UNSCORED else float(outcome), outcome == PASSED)
