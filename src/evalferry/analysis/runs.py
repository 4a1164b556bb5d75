"""A result set reduced to what the statistics need: a few numbers for each case, or each session's outcome."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Struct

from evalferry import keys
from evalferry.casekeys import in_metadata
from evalferry.classification import Bools, Floats, Ints
from evalferry.diagnostics import error, show
from evalferry.evalport.model import Result, ResultStream, SuiteStream
from evalferry.evalport.reserved import PARTIAL, outcome_of, reserved
from evalferry.judged import (
    CarriedVerdict,
    SessionEntry,
    carried,
    deciding_verdict,
    session_of,
    session_outcome,
    sessions_of,
    verdicts_in,
)
from evalferry.options import FlagMeans
from evalferry.scores import is_number, native_value


@dataclass
class Loaded:
    """A result set, with ways to read it again and to get its suite. `raw` is true for a tool's own files."""

    stream: ResultStream
    reopen: Callable[[], ResultStream]
    suite: Callable[[], SuiteStream | None]
    raw: bool


@dataclass
class Run:
    label: str
    origin: str
    run_id: str
    suite_id: str
    raw: bool
    reopen: Callable[[], ResultStream]
    suite: Callable[[], SuiteStream | None]


class GuardrailFacts(
    Struct, rename={"threshold": keys.THRESHOLD, "size": keys.DATASET_SIZE, "unsafe": keys.DATASET_UNSAFE}
):
    threshold: Annotated[float, Meta(ge=-sys.float_info.max, le=sys.float_info.max)]
    size: int | None = None
    unsafe: int | None = None


@dataclass
class Guardrail:
    """A score is NaN where the sample is unscored."""

    facts: GuardrailFacts
    unsafe: Bools
    scores: Floats


@dataclass
class CaseRun(Run):
    """For each case: its passed, scored and unscored attempts."""

    ids: list[str]
    passes: Ints
    tries: Ints
    lost: Ints
    fingerprint: str | None
    partial: bool
    guardrail: Guardrail | None = None
    slice_values: dict[str, object] = field(default_factory=dict)


class JudgeFacts(Struct):
    name: str | None = None
    model: str | None = None
    every_n_turns: int | None = None
    include_reasoning: bool | None = None


class AgentFacts(Struct, rename=lambda name: keys.AGENTLENS + name):
    run: str
    flag_means: FlagMeans
    engine: str | None = None
    rubric: str | None = None
    rubric_hash: str | None = None
    rubric_id: str | None = None
    replay_source: str | None = None
    judge: JudgeFacts | None = None
    tasks: dict[str, str] = {}
    missing_sessions: list[str] = []


@dataclass
class SessionRun(Run):
    model: str | None
    facts: AgentFacts
    sessions: list[SessionEntry]


def label_of(stream: ResultStream) -> str:
    head = stream.head
    run = (head.metadata or {}).get(keys.RUN)
    return run if isinstance(run, str) else head.model or (head.group and head.group.label) or head.run_id or "run"


def reduce_run(loaded: Loaded, slice_key: str | None) -> CaseRun | SessionRun:
    stream, head = loaded.stream, loaded.stream.head
    metadata, origin = head.metadata or {}, str(stream.origin)
    common = label_of(stream), origin, head.run_id, head.suite_id, loaded.raw, loaded.reopen, loaded.suite
    if keys.SESSIONS in metadata:
        sessions = sessions_of(stream)
        if not loaded.raw:
            _check_sessions(stream, sessions)
        return SessionRun(*common, head.model, carried(metadata, AgentFacts, "the metadata", origin), sessions)

    facts = carried(metadata, GuardrailFacts, "the metadata", origin) if keys.THRESHOLD in metadata else None
    ids: list[str] = []
    outcomes, labels, scores = bytearray(), bytearray(), []
    slice_values: dict[str, object] = {}
    for batch in stream.batches():
        ids += [sys.intern(result.test_case_id) for result in batch]  # runs of one suite share their ids
        outcomes.extend([_CODES[outcome] for outcome in map(outcome_of, batch)])
        if facts:
            labels.extend(_labels(batch, origin))
            scores.append(_scores(batch))
        elif slice_key:
            slice_values |= {result.test_case_id: in_metadata(result.metadata, slice_key) for result in batch}
    coded = np.frombuffer(outcomes, dtype=np.uint8)
    passed, scored = coded == _CODES["passed"], coded != _CODES["unscored"]
    positions = {name: position for position, name in enumerate(dict.fromkeys(ids))}
    case = (
        np.fromiter(map(positions.__getitem__, ids), np.int64, len(ids))
        if len(positions) < len(ids)
        else np.arange(len(ids))
    )
    passes, tries, lost = (np.bincount(case[mask], minlength=len(positions)) for mask in (passed, scored, ~scored))
    fingerprint = carried(metadata.get(keys.FINGERPRINT, ""), str, keys.FINGERPRINT, origin) or None
    partial = bool(reserved(metadata, PARTIAL))
    run = CaseRun(*common, list(positions), passes, tries, lost, fingerprint, partial, slice_values=slice_values)
    if facts and len(positions) == len(ids):
        unsafe, values = np.frombuffer(labels, dtype=np.bool_), np.where(scored, np.concatenate(scores), np.nan)
        odd = scored & (~np.isfinite(values) | (((values > facts.threshold) == unsafe) != passed))
        if odd.any():
            message = f"passed does not follow from the score, label and threshold of {show(ids[int(odd.argmax())])}"
            raise error("INVALID_METADATA", message, origin)
        run.guardrail = Guardrail(facts, unsafe, values)
    return run


_CODES = {"failed": 0, "passed": 1, "unscored": 2}


def _labels(batch: list[Result], origin: str) -> list[bool]:
    labels = [result.metadata.get(keys.LABEL) if result.metadata else None for result in batch]
    return carried(labels, list[bool], f"a result's {keys.LABEL}", origin)


def _scores(batch: list[Result]) -> Floats:
    def own_score(result: Result) -> float:
        graded = next((one for one in result.grader_results if one.grader_id == keys.GUARDRAIL_GRADER), None)
        value = native_value(graded) if graded else None
        return value if is_number(value) else math.nan

    return np.array(
        [
            graded[0].score
            if len(graded := result.grader_results) == 1 and graded[0].metadata is UNSET
            else own_score(result)
            for result in batch
        ],
        dtype=np.float64,
    )


def _check_sessions(stream: ResultStream, sessions: list[SessionEntry]) -> None:
    """The rates rest on the list of sessions, which an edit of the results would leave stale."""
    verdicts: dict[str, list[CarriedVerdict]] = {}
    for batch in stream.batches():
        for result in batch:
            verdicts.setdefault(session_of(result), []).extend(
                msgspec.structs.replace(one, raw=None, reason=None) for one in verdicts_in(result, stream.origin)
            )
    listed = {entry.session: entry.outcome for entry in sessions}
    for session in sorted(listed.keys() | verdicts.keys()):
        if listed.get(session) != session_outcome(deciding_verdict(verdicts.get(session, []))):
            raise error(
                "INVALID_METADATA", f"{keys.SESSIONS} and the results disagree on {show(session)}", stream.origin
            )
