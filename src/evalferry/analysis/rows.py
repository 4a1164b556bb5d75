"""One tidy row for each grader result."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from evalferry import keys
from evalferry.analysis.runs import label_of
from evalferry.casekeys import text_in
from evalferry.evalport.model import GraderResult, Result, ResultStream
from evalferry.evalport.reserved import outcome_of
from evalferry.scores import is_number, native_value


class Row(NamedTuple):
    """`outcome` is the grader's and `case_outcome` the whole result's. `label` is a sample's ground truth."""

    run: str
    run_id: str
    suite: str
    model: str | None
    engine: str | None
    case: str
    attempt: int | None
    grader: str | None
    grader_type: str | None
    outcome: str
    case_outcome: str
    score: float | None
    native: float | None
    label: str | None
    flagged: bool | None
    session: str | None
    turn: int | None
    task: str | None
    reason: str | None
    error_type: str | None
    error: str | None


def rows_of(stream: ResultStream) -> Iterator[list[Row]]:
    """A result without grader results gets a row too, so that no outage disappears."""
    head = stream.head
    of_run = label_of(stream), head.run_id, head.suite_id, head.model, text_in(head.metadata or {}, keys.ENGINE)
    for batch in stream.batches():
        yield [_row(of_run, result, graded) for result in batch for graded in result.grader_results or (None,)]


def _row(of_run: tuple[str, str, str, str | None, str | None], result: Result, graded: GraderResult | None) -> Row:
    metadata, outcome = result.metadata or {}, outcome_of(result)
    own_outcome, label, turn = outcome, metadata.get(keys.LABEL), metadata.get("turn")
    if graded and outcome != "unscored":
        own_outcome = "unscored" if graded.score is None else "passed" if graded.passed else "failed"
    native = native_value(graded) if graded else None
    flagged = None
    if graded and own_outcome != "unscored":
        flagged = graded.passed == label if isinstance(label, bool) else (graded.metadata or {}).get(keys.FLAGGED)
    return Row(
        *of_run,
        result.test_case_id,
        result.attempt if result.attempt and result.attempt < 2**63 else None,
        graded.grader_id if graded else None,
        graded.type if graded else None,
        own_outcome,
        outcome,
        float(graded.score) if graded and graded.score is not None and own_outcome != "unscored" else None,
        float(native) if is_number(native) and math.isfinite(native) else None,
        ("unsafe" if label else "safe") if isinstance(label, bool) else None,
        flagged if isinstance(flagged, bool) else None,
        text_in(metadata, keys.SESSION),
        turn if type(turn) is int and abs(turn) < 2**63 else None,
        text_in(metadata, keys.TASK),
        graded.reason or None if graded else None,
        (result.error.type or None) if result.error else None,
        (result.error.message or None) if result.error else None,
    )
