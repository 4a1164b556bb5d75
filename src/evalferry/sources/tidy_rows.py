"""One tidy row for each grader result."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from evalferry.evalport.aggregation import settled_outcome
from evalferry.evalport.model import GraderResult, Result
from evalferry.evalport.native_scores import native_number
from evalferry.evalport.reserved import AGGREGATION, INPUT, NO_PASS_MARK, SKIP_REASON, outcome_of, reserved
from evalferry.model.cases import input_digest
from evalferry.sources.contract import SourceKind
from evalferry.sources.generic.run_reader import label_of, own_grades
from evalferry.sources.generic.shelf import Document, SuiteAtHand


class Row(NamedTuple):
    """One row of `table`.

    `outcome` is the grader's and `case_outcome` the whole result's. `label` is a sample's ground truth.
    """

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
    input: str | None
    output: str | None


def _inputs(suite: SuiteAtHand | None) -> dict[str, tuple[str, str]]:
    """Each case's digest and text, by id."""
    prompts = suite.prompts({case.id for case in suite.cases()}) if suite else {}
    return {name: (input_digest(prompt.turns), _text(prompt.turns)) for name, prompt in prompts.items()}


def _text(turns: list[tuple[str, str]]) -> str:
    return turns[0][1] if len(turns) == 1 else "\n\n".join(f"{role or 'turn'}: {text}" for role, text in turns)


def _input_of(result: Result, inputs: dict[str, tuple[str, str]]) -> str | None:
    """None where the result says that it had another input than the suite holds."""
    digest, text = inputs.get(result.test_case_id, (None, None))
    return text or None if (result.metadata or {}).get(INPUT, digest) == digest else None


def rows_of(kind: SourceKind | None, document: Document) -> Iterator[list[Row]]:
    """A document's rows, in batches. A result without grader results gets a row too, so that no outage disappears."""
    stream, head = document.stream, document.stream.head
    own_fields = kind.exports().row_fields(stream) if kind and kind.exports else None
    suite = None if kind else document.suite()
    declared = reserved(suite.head.metadata, AGGREGATION) if suite else None
    label = label_of(stream)
    inputs = {} if kind else _inputs(suite or document.source_suite())

    def row(result: Result, graded: GraderResult | None) -> Row:
        outcome: str = outcome_of(result)
        own_outcome = outcome
        if graded and outcome != "unscored":
            own_outcome = "unscored" if graded.score is None else "passed" if graded.passed else "failed"
        if suite or len(result.grader_results) != 1 or (graded and graded.passed is not result.passed):
            graders = suite.facts.graders.get(result.test_case_id) if suite else None
            outcome = settled_outcome(result, reserved(result.metadata, AGGREGATION, declared), graders)
        native = native_number(graded) if graded else math.nan
        if graded and graded.metadata and graded.metadata.get(SKIP_REASON) == NO_PASS_MARK and math.isfinite(native):
            own_outcome = "measured"
        own: Any = own_fields(result, graded, own_outcome) if own_fields else {}
        turn = (result.metadata or {}).get("turn")
        return Row(
            run=own.get("run", label),
            run_id=head.run_id,
            suite=head.suite_id,
            model=head.model,
            engine=own.get("engine"),
            case=result.test_case_id,
            attempt=result.attempt if result.attempt and result.attempt < 2**63 else None,
            grader=graded.grader_id if graded else None,
            grader_type=graded.type if graded else None,
            outcome=own.get("outcome", own_outcome if graded else outcome),
            case_outcome=own.get("outcome", outcome),
            score=float(graded.score) if graded and graded.score is not None and own_outcome != "unscored" else None,
            native=native if math.isfinite(native) else None,
            label=own.get("label"),
            flagged=own.get("flagged"),
            session=own.get("session"),
            turn=turn if type(turn) is int and abs(turn) < 2**63 else None,
            task=own.get("task"),
            reason=graded.reason or None if graded else None,
            error_type=(result.error.type or None) if result.error else None,
            error=(result.error.message or None) if result.error else None,
            input=_input_of(result, inputs) if inputs else None,
            output=None if kind else result.actual_output or None,
        )

    for batch in stream.batches():
        yield [row(result, graded) for result in batch for graded in own_grades(result) or (None,)]
