"""A guardrail's result set as a run."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from evalferry.diagnostics import error, show
from evalferry.evalport.casekeys import carried, text_in
from evalferry.evalport.model import GraderResult, Result, ResultSet, ResultStream
from evalferry.evalport.reserved import HARD_LABELS, OWN_CASES
from evalferry.model.cases import UNKNOWN
from evalferry.model.runs import UNSCORED, Run, classified
from evalferry.sources.generic.run_facts import facts_in
from evalferry.sources.generic.run_reader import read_run
from evalferry.sources.generic.shelf import Document
from evalferry.sources.guardbench import Options
from evalferry.sources.guardrail import keys

Size = Annotated[int, Meta(ge=0, le=2**53)]
_KEYS = {"threshold": keys.THRESHOLD, "size": keys.DATASET_SIZE, "unsafe": keys.DATASET_UNSAFE}


class _Facts(
    Struct, rename=_KEYS | {"fingerprint": keys.FINGERPRINT, "hard_labels": HARD_LABELS, "own_cases": OWN_CASES}
):
    threshold: Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
    size: Size | None = None
    unsafe: Size | None = None
    fingerprint: str | None = None
    hard_labels: bool = False
    own_cases: bool = False


def recorded(head: ResultSet, options: Options) -> Mapping[str, object] | None:
    metadata = head.metadata or {}
    if keys.THRESHOLD not in metadata:
        return None
    return {"threshold": metadata[keys.THRESHOLD], "dataset": text_in(metadata, keys.DATASET)}


def read(document: Document, options: Options) -> Run:
    origin = str(document.stream.origin)
    facts = carried(document.stream.head.metadata, _Facts, "the metadata", origin)
    labels, claims = bytearray(), bytearray()

    def note(batch: list[Result]) -> None:
        given = [result.metadata.get(keys.LABEL) if result.metadata else None for result in batch]
        checked: list[bool | None] = carried(given, list[bool | None], f"a result's {keys.LABEL}", origin)
        labels.extend([UNKNOWN & 0xFF if label is None else label for label in checked])
        claims.extend([result.passed for result in batch])

    # A result set that states its dataset's size needs no suite to show what it lacks.
    run = read_run(document, against_suite=facts.size is None, tool=keys.GUARDBENCH, each_batch=note)
    cases, truth, stated = run.cases, np.frombuffer(labels, np.int8), run.measures.get(keys.GUARDRAIL_GRADER)
    cases.truth = np.full(len(cases.ids), UNKNOWN, np.int8)
    cases.truth[run.case[truth != UNKNOWN]] = truth[truth != UNKNOWN]
    scores = np.full(len(truth), np.nan) if stated is None or stated.value is None else stated.value
    measure = classified(scores, truth, facts.threshold, "verdict" if facts.hard_labels else "positive score")

    odd = (truth != UNKNOWN) & (cases.truth[run.case] != truth)
    if stated:
        odd |= stated.scored & (stated.outcome != measure.outcome)
        if len(run.measures) == 1:
            odd |= stated.scored & (np.frombuffer(claims, np.int8) != measure.outcome)
    if odd.any():
        case = show(cases.ids[int(run.case[odd.argmax()])])
        raise error("INVALID_METADATA", f"passed does not follow from the score, label and threshold of {case}", origin)

    if stated and (lost := measure.scored & (run.overall.outcome == UNSCORED)).any() and len(run.measures) == 1:
        measure = classified(np.where(lost, np.nan, scores), truth, facts.threshold, measure.meaning or "verdict")
    run.overall = run.measures[keys.GUARDRAIL_GRADER] = measure
    cases.unit, cases.fingerprint, cases.positives = "sample", facts.fingerprint or None, facts.unsafe
    if facts.size is not None:
        _check_sizes(size=facts.size, unsafe=facts.unsafe, count=len(cases.ids), truth=cases.truth, origin=origin)
        cases.size, cases.listed = facts.size, facts.size == len(cases.ids) and not facts.own_cases
    if (of_run := facts_in(document.stream.head, origin)) and isinstance(of_run.overall, str):
        run.measures = {of_run.overall if one is measure else name: one for name, one in run.measures.items()}
    return run


def _check_sizes(size: int, unsafe: int | None, count: int, truth: np.typing.NDArray[np.int8], origin: str) -> None:
    if size < count:
        raise error("INVALID_METADATA", f"{keys.DATASET_SIZE} is {size:,}, but there are {count:,} cases", origin)
    least, most = int(np.count_nonzero(truth == 1)), size - int(np.count_nonzero(truth == 0))
    if unsafe is not None and not least <= unsafe <= most:
        allowed = f"{least:,}" if least == most else f"{least:,} to {most:,}"
        message = f"{keys.DATASET_UNSAFE} is {unsafe:,}, but the size and the results' labels allow {allowed}"
        raise error("INVALID_METADATA", message, origin)


def row_columns(stream: ResultStream) -> Callable[..., Mapping[str, Sequence[object]]]:
    def columns(
        results: Sequence[Result], grades: Sequence[GraderResult | None], outcomes: Sequence[str], **_: object
    ) -> Mapping[str, Sequence[object]]:
        given = [result.metadata.get(keys.LABEL) if result.metadata else None for result in results]
        labels = ["unsafe" if label is True else "safe" if label is False else None for label in given]
        flags = [
            graded.passed == (label == "unsafe")
            if label and graded and graded.grader_id == keys.GUARDRAIL_GRADER and outcome != "unscored"
            else None
            for label, graded, outcome in zip(labels, grades, outcomes, strict=True)
        ]
        return {"label": labels, "flagged": flags}

    return columns
