"""Writes a journal as a result set, without overwriting an earlier run's."""

import math
import os
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from msgspec import UNSET

from evalferry.diagnostics import warn
from evalferry.evalport.model import Metadata, Result, ResultError, ResultStream
from evalferry.evalport.native_scores import carry
from evalferry.evalport.reserved import BATCH_SIZE, HARD_LABELS, RAW_SCORE
from evalferry.evalport.suite_match import RESULTS_SUFFIX
from evalferry.evalport.timestamps import now
from evalferry.evalport.writer import save
from evalferry.files.jsontext import read_start
from evalferry.files.names import Names, short_hash
from evalferry.files.output import Output, Written
from evalferry.runner.guards import Guard, Verdict
from evalferry.runner.journal import Journal
from evalferry.runner.loop import without_texts
from evalferry.runner.run_options import RunOptions
from evalferry.runner.tally import Tally
from evalferry.sources.guardrail.runnable import RunnableSuite
from evalferry.sources.guardrail.score_results import ModelScores, result_set_of

CATEGORIES = "evalferry.categories"
CHANGES = "evalferry.changes"
REPLY = "evalferry.reply"


def write_results(
    suite: RunnableSuite,
    guard: Guard,
    journal: Journal,
    options: RunOptions,
    *,
    folder: Path,
    output: Output,
    caveats: list[tuple[str, str]],
) -> Written:
    index, names = suite.dataset.index(), Names()
    mark = short_hash(f"{guard.identity} {journal.started_at}")
    is_whole = journal.asked == len(journal.scores) and journal.scored > 0
    usual = names.claim(folder, guard.name, RESULTS_SUFFIX)
    spares = (names.claim(folder, f"{guard.name}.partial-{number}", RESULTS_SUFFIX) for number in count(1))
    spare = next(path for path in spares if not os.path.lexists(path) or _is_of(path, mark))
    is_taken = os.path.lexists(usual) and not _is_of(usual, mark)
    path = spare if is_taken and not is_whole else usual  # a fragment never replaces an earlier run

    asked = (
        (name, score)
        for at, (name, score) in enumerate(zip(index.labels, journal.scores, strict=True))
        if journal.was_asked(at)
    )
    scores = {name: None if math.isnan(score) else score for name, score in asked}
    model_scores = ModelScores(
        model=guard.name,
        dataset=suite.dataset.alias,
        labels=index.labels,
        fingerprint=index.fingerprint,
        scores=scores,
        file=path,
    )
    model_scores.digests = suite.dataset.digests()
    model_scores.are_failures_told = guard.lasts
    run_id = f"{model_scores.dataset}/{guard.name}/{mark}"
    results = result_set_of(
        model_scores=model_scores,
        suite_id=suite.id,
        threshold=options.threshold,
        mode=options.score,
        started_at=journal.started_at,
        time_source="measured",
        run_id=run_id,
    )
    results.head.completed_at = now()
    _add_verdicts(results, suite, guard, journal, options, caveats)
    written = save(results, path, output)
    unsafe = sum(index.labels[name] for name, score in scores.items() if score is not None)
    if guard.if_nothing_is_flagged and unsafe > 1 and not (model_scores.values > options.threshold).any():
        message = f"{guard.name} flags nothing, though {unsafe:,} of the samples are unsafe"
        warn("ONE_VERDICT", f"{message}; {guard.if_nothing_is_flagged}", path)

    if path == usual and os.path.lexists(spare):
        spare.unlink()
    if journal.asked < len(journal.scores):
        warn("PARTIAL_KEPT", "the scores so far are kept here, as a partial result set; the same command goes on", path)
    elif is_taken:
        fate = "it replaces an earlier run of this name" if is_whole else f"nothing was scored, so {usual.name} stays"
        warn("REPLACED" if is_whole else "EARLIER_KEPT", fate, path)
    return written


def _is_of(path: Path, mark: str) -> bool:
    """Whether a result set was written from the same journal."""
    return path.is_file() and f'/{mark}"'.encode() in read_start(path)


def _add_verdicts(
    results: ResultStream,
    suite: RunnableSuite,
    guard: Guard,
    journal: Journal,
    options: RunOptions,
    caveats: list[tuple[str, str]],
) -> None:
    plain_batches = results.batches

    def batches() -> Iterator[list[Result]]:
        verdicts, tally = journal.verdicts(), Tally(guard, results.origin)
        for batch in plain_batches():
            for result, verdict in zip(batch, verdicts, strict=False):
                _add(result, verdict if options.raw else without_texts(verdict))
                result.grader_results += suite.skipped_graders(result.test_case_id)
                tally.add(result.test_case_id, verdict)
            yield batch
        metadata = results.head.metadata = (results.head.metadata or {}) | tally.report(caveats)
        if 0 < tally.hard == journal.scored and all(score in (0, 1) or math.isnan(score) for score in journal.scores):
            metadata[HARD_LABELS] = True

    results.batches = batches


def _add(result: Result, verdict: Verdict) -> None:
    graded, more = result.grader_results[0], Metadata()
    result.duration_ms = UNSET if verdict.milliseconds is None else max(0, verdict.milliseconds)
    graded.reason = verdict.reason or UNSET
    if verdict.categories:
        more[CATEGORIES] = verdict.categories
    if verdict.batch_size and result.metadata:
        result.metadata[BATCH_SIZE] = verdict.batch_size
    if verdict.changes and result.metadata:
        result.metadata[CHANGES] = verdict.changes
    if verdict.reply is not None:
        more[REPLY] = verdict.reply
    if verdict.native in ("nan", "inf", "-inf"):
        more[RAW_SCORE] = carry(float(verdict.native), None, "native")[1][RAW_SCORE]
        result.error = ResultError("provider_error", f"the model's score is {more[RAW_SCORE]}")
    if more:
        graded.metadata = (graded.metadata or {}) | more
    if (failure := verdict.failure) and verdict.score is None:
        result.error = ResultError(
            type=failure.type, message=str(failure), code=failure.status or UNSET, retryable=failure.retryable
        )
