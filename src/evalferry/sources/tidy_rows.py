"""One tidy row for each grader result."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from msgspec import UNSET

from evalferry.evalport.aggregation import settled_outcome
from evalferry.evalport.model import GraderResult, Result
from evalferry.evalport.native_scores import native_number
from evalferry.evalport.reserved import (
    AGGREGATION,
    INPUT,
    NO_PASS_MARK,
    OVERALL_GRADER,
    SKIP_REASON,
    outcome_of,
    reserved,
)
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


class _Grades(NamedTuple):
    """The columns of a batch that tell how each row was graded."""

    results: Sequence[Result]
    graded: Sequence[GraderResult | None]
    outcome: Sequence[str]
    case_outcome: Sequence[str]
    score: Sequence[float | None]
    native: Sequence[float | None]


def _plain_grades(batch: list[Result]) -> _Grades | None:
    """The grades of the usual batch, in which each result has one bare score that decides it; None for any other."""
    grades = [one.grader_results[0] for one in batch if len(one.grader_results) == 1 and one.error is UNSET]
    scores = [float(one.score) for one in grades if one.score is not None and not one.metadata]
    passes = [one.passed for one in grades if one.grader_id != OVERALL_GRADER]
    if len(scores) < len(batch) or passes != [result.passed for result in batch]:
        return None
    outcomes = ["passed" if passed else "failed" for passed in passes]
    return _Grades(results=batch, graded=grades, outcome=outcomes, case_outcome=outcomes, score=scores, native=scores)


def _grades(batch: list[Result], suite: SuiteAtHand | None) -> _Grades:
    declared = reserved(suite.head.metadata, AGGREGATION) if suite else None

    def row(result: Result, graded: GraderResult | None) -> tuple[object, ...]:
        outcome: str = outcome_of(result)
        own_outcome = outcome
        if graded and outcome != "unscored":
            own_outcome = "unscored" if graded.score is None else "passed" if graded.passed else "failed"
        if suite or len(result.grader_results) != 1 or (graded and graded.passed is not result.passed):
            graders = suite.facts.graders.get(result.test_case_id) if suite else None
            outcome = settled_outcome(result, reserved(result.metadata, AGGREGATION, declared), graders)
        if graded is None:
            return result, None, outcome, outcome, None, None
        native = native_number(graded)
        if graded.metadata and graded.metadata.get(SKIP_REASON) == NO_PASS_MARK and math.isfinite(native):
            own_outcome = "measured"
        score = float(graded.score) if graded.score is not None and own_outcome != "unscored" else None
        return result, graded, own_outcome, outcome, score, native if math.isfinite(native) else None

    rows = [row(result, graded) for result in batch for graded in own_grades(result) or (None,)]
    return _Grades._make(zip(*rows, strict=True))


def columns_of(kind: SourceKind | None, document: Document) -> Iterator[dict[str, Sequence[Any]]]:
    """A document's rows in batches, each with a column for every field of `Row`, in that order.

    A result without grader results gets a row too, so that no outage disappears.
    """
    stream, head = document.stream, document.stream.head
    own_columns = kind.exports().row_columns(stream) if kind and kind.exports else None
    suite = None if kind else document.suite()
    inputs = {} if kind else _inputs(suite or document.source_suite())
    of_run = {"run": label_of(stream), "run_id": head.run_id, "suite": head.suite_id, "model": head.model}
    for batch in filter(None, stream.batches()):
        grades = (None if suite else _plain_grades(batch)) or _grades(batch, suite)
        results, graded = grades.results, grades.graded
        turns = [one.metadata.get("turn") if one.metadata else None for one in results]
        columns: dict[str, Sequence[Any]] = {name: [of_run.get(name)] * len(results) for name in Row._fields}
        columns |= {
            "case": [one.test_case_id for one in results],
            "attempt": [one.attempt if one.attempt and one.attempt < 2**63 else None for one in results],
            "grader": [one.grader_id if one else None for one in graded],
            "grader_type": [one.type if one else None for one in graded],
            "outcome": grades.outcome,
            "case_outcome": grades.case_outcome,
            "score": grades.score,
            "native": grades.native,
            "turn": [turn if type(turn) is int and abs(turn) < 2**63 else None for turn in turns],
            "reason": [one.reason or None if one else None for one in graded],
        }
        if any(one.error is not UNSET for one in results):
            columns["error_type"] = [one.error.type or None if one.error else None for one in results]
            columns["error"] = [one.error.message or None if one.error else None for one in results]
        if inputs:
            columns["input"] = [_input_of(one, inputs) for one in results]
        if not kind:
            columns["output"] = [one.actual_output or None for one in results]
        if own_columns:
            columns |= own_columns(results, graded, outcomes=grades.outcome, case_outcomes=grades.case_outcome)
        yield columns
