"""The runs of one task over the same samples as EvalPort documents, and through those as runs."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from evalferry.diagnostics import carrying_on, error, show, warn
from evalferry.evalport.aggregation import skip_reason
from evalferry.evalport.casekeys import in_metadata
from evalferry.evalport.model import (
    Grader,
    Metadata,
    Result,
    ResultError,
    ResultStream,
    RunProvider,
    SuiteStream,
    TestCase,
)
from evalferry.evalport.reserved import (
    CAVEATS,
    CONTROLS,
    CONVERSATION,
    INPUT,
    LOWER_IS_BETTER,
    OWN_CASES,
    PARTIAL,
    SCORE_MODE,
    SHARDS,
)
from evalferry.evalport.timestamps import is_timestamp, modified_at, moment
from evalferry.evalport.writer import new_result_set, new_suite
from evalferry.files.names import short_hash
from evalferry.model.cases import Fields
from evalferry.model.runs import Run
from evalferry.sources.contract import Source
from evalferry.sources.generic.account import short_account
from evalferry.sources.generic.run_reader import evidence_in, read_run
from evalferry.sources.generic.shelf import Document
from evalferry.sources.inspect import Options
from evalferry.sources.inspect.caveats import caveats_of
from evalferry.sources.inspect.log_samples import MAX_TRIALS, Sample, Trial, may_be_thinned, target_of, turns_of
from evalferry.sources.inspect.privacy import sample_metadata
from evalferry.sources.inspect.scorers import Scorer, TaskScorers, leaves
from evalferry.sources.inspect.settings import controls_of, factors_of
from evalferry.sources.inspect.shards import LoggedRun

_BATCH = 500
_INVALIDATED = "the sample was invalidated in Inspect"
_STOPPED = "early stopping skipped this attempt"


class TaskSource(Source):
    """The runs of one task on the same samples. `paths` are all of the task's logs, with those that were left out."""

    def __init__(self, runs: list[LoggedRun], paths: list[Path], scoring: TaskScorers, options: Options) -> None:
        self.name, self.path = runs[0].first.header.eval.task, runs[0].path
        self._logged, self._paths, self._scoring, self._options = runs, paths, scoring, options

    def inputs(self) -> list[Path]:
        return self._paths

    def labels(self) -> list[str]:
        return [logged.first.header.eval.model for logged in self._logged]

    def invertible(self) -> Collection[str]:
        return [scorer.name for scorer in self.scorers]

    @cached_property
    def scorers(self) -> list[Scorer]:
        return self._scoring.of(self.name)

    def suite(self) -> SuiteStream | None:
        ids, cases = self._logged[0].ids, dict[str, TestCase]()
        for logged in self._logged:
            for sample in logged.whole_samples() if len(cases) < len(ids) else ():
                if case := _case(sample, [scorer.name for scorer in self.scorers], logged.path):
                    cases.setdefault(case.id, case)
        if lacking := [name for name in ids if name not in cases]:
            warn("NO_SUITE", f"no suite is written, since no log has the input of sample {show(lacking[0])}", self.path)
        if lacking or not self.scorers:
            return None
        graders = [Grader(scorer.name, "custom", {"handler": "inspect_ai.scorer"}) for scorer in self.scorers]
        head = new_suite(id=self._options.suite_id or self.name, name=self.name, graders=graders)
        return SuiteStream(head, lambda: [[cases[name] for name in ids]], str(self.path))

    def result_sets(self) -> Iterator[ResultStream]:
        for logged, run in self._runs():
            stream = self._result_set(logged, whole=True)
            stream.figures = short_account(run)
            yield stream

    def runs(self) -> Iterator[Run]:
        return (run for _, run in self._runs())

    def _runs(self) -> Iterator[tuple[LoggedRun, Run]]:
        for logged in self._logged:
            with carrying_on(logged.path):
                run = read_run(Document.made(self._result_set(logged, whole=False)))
                run.cases.fields = _SampleFields(logged, run.cases.fields)
                run.cases.prompts, run.cases.digests = logged.prompts, partial(getattr, logged, "digests")
                run.evidence = partial(evidence_in, partial(self._result_set, logged, True))
                yield logged, run

    def _result_set(self, logged: LoggedRun, whole: bool) -> ResultStream:
        """A run's result set. Unless `whole`, it is made from summaries, and so has no outputs and no digests."""
        spec, ids, epochs = logged.first.header.eval, logged.ids, logged.first.epochs
        if not 0 < epochs * len(ids) <= MAX_TRIALS:
            message = f"plans {epochs * len(ids):,} results; expected 1 to the limit of {MAX_TRIALS:,}"
            raise error("LIMIT", message, logged.path)
        stats = [log.header.stats for log in logged.logs]
        starts, ends = _in_order([one.started_at for one in stats]), _in_order([one.completed_at for one in stats])
        times = (*starts, spec.created, self._options.start)
        head = new_result_set(
            suite_id=self._options.suite_id or self.name,
            run_id=logged.run_id,
            started_at=next(filter(is_timestamp, times), None) or modified_at(logged.path),
            completed_at=ends[-1] if len(ends) == len(stats) else UNSET,
            provider=RunProvider(spec.model),
            metadata=self._metadata(logged),
        )

        def batches() -> Iterator[list[Result]]:
            samples = {sample.trial: sample for sample in (logged.whole_samples() if whole else logged.samples)}
            stopped = {trial for log in logged.logs for trial in log.stopped_early}
            digests = logged.digests if whole else {}

            def result(trial: Trial) -> Result:
                (name, epoch), sample = trial, samples.get(trial)
                made = self._result(name, sample, _STOPPED if trial in stopped else None)
                metadata = sample_metadata(sample, logged.path) if sample else {}
                made.metadata = (metadata | {INPUT: digests[name]} if name in digests else metadata) or UNSET
                made.attempt = epoch if epochs > 1 else UNSET
                return made

            planned = spec.config.epochs or epochs
            for start in range(0, len(ids), _BATCH):
                trials = ((name, epoch) for name in ids[start : start + _BATCH] for epoch in range(1, epochs + 1))
                yield [result(trial) for trial in trials if trial[1] <= planned or trial in samples]

        return ResultStream(head=head, batches=batches, origin=str(logged.path), name=spec.model)

    def _metadata(self, logged: LoggedRun) -> Metadata:
        samples = f"{len(logged.ids):,} with hash {short_hash(json.dumps(sorted(logged.ids)), 6)}"
        metadata: Metadata = {
            SCORE_MODE: self._options.score,
            CONTROLS: controls_of(logged.first) | {"samples": samples},
            OWN_CASES: True,
            "task_version": logged.first.header.eval.task_version,
            **factors_of(logged.first),
        }
        if lower := [scorer.name for scorer in self.scorers if scorer.lower_is_better]:
            metadata[LOWER_IS_BETTER] = lower
        if len(logged.logs) > 1:
            metadata[SHARDS] = {log.run_id: log.ids for log in logged.logs}
        if logged.is_open_ended:
            metadata[PARTIAL] = True
        if caveats := list(caveats_of(logged, self.scorers, self._has_failed)):
            metadata[CAVEATS] = [{"code": code, "message": message} for code, message in caveats]
        return metadata

    def _has_failed(self, sample: Sample) -> bool:
        grades = self._result(str(sample.id), sample).grader_results
        return any(graded.score is not None and not graded.passed for graded in grades)

    def _result(self, name: str, sample: Sample | None, excuse: str | None = None) -> Result:
        """A sample's result. With an `excuse`, it is unscored without being an error."""
        scores = dict(leaves(sample)) if sample else {}
        excuse = _INVALIDATED if sample and sample.invalidation else excuse
        as_outcome = self._options.score == "outcome"
        grades = [scorer.graded(scores.get(scorer.name), as_outcome, excuse) for scorer in self.scorers]
        marked = [graded for graded in grades if not skip_reason(graded)]
        result = Result(name, bool(marked) and all(graded.passed for graded in marked), grades)
        if not scores and not (excuse and grades):
            cause = _failure(sample.error) if sample else "the log has no result for this sample"
            result.error = ResultError("runner_error", excuse or cause)
        if sample and sample.output and sample.output.completion:
            result.actual_output = sample.output.completion
        if sample and sample.total_time is not None and 0 <= sample.total_time < 1e9:
            result.duration_ms = round(sample.total_time * 1000)
        return result


class _SampleFields(Fields):
    """The samples' metadata: from the summaries, but from whole samples for a key that summaries may have thinned."""

    def __init__(self, logged: LoggedRun, summarised: Fields) -> None:
        self._logged, self._summarised = logged, summarised

    def names(self) -> list[str]:
        return self._summarised.names()

    def column(self, key: str) -> Sequence[object] | None:
        paths = (f"{key}.", f"{key.removeprefix('metadata.')}.")
        if not any(path.startswith(f"{name}.") for name in self._thinned for path in paths):
            return self._summarised.column(key)
        values = [in_metadata(self._whole.get(name, {}), key) for name in self._logged.ids]
        return values if any(value is not None for value in values) else None

    @cached_property
    def _thinned(self) -> set[str]:
        samples = (sample for log in self._logged.logs if log.is_summarised for sample in log.samples)
        return {name for sample in samples for name, value in (sample.metadata or {}).items() if may_be_thinned(value)}

    @cached_property
    def _whole(self) -> dict[str, Metadata]:
        return {str(one.id): sample_metadata(one, self._logged.path) for one in self._logged.whole_samples()}


def _in_order(times: list[str]) -> list[str]:
    moments = {text: time for text in times if (time := moment(text))}
    return sorted((text for text in times if text in moments), key=moments.__getitem__)


def _failure(cause: Any) -> str:
    """The message for a failed sample. An error's text may hold paths and keys, so only its type is kept."""
    text = cause.get("message") if isinstance(cause, dict) else cause
    kind = re.match(r"[A-Z][A-Za-z]{0,60}(?=\()", text) if isinstance(text, str) else None
    return "the sample has no score" if cause is None else f"the sample failed{f' with {kind[0]}' if kind else ''}"


def _case(sample: Sample, graders: list[str], path: Path) -> TestCase | None:
    if not (turns := turns_of(sample.input)):
        return None
    metadata, given = sample_metadata(sample, path), sample.input
    metadata.pop(CONVERSATION, None)
    if isinstance(given, list):
        given = [text for _, text in turns]
        metadata[CONVERSATION] = [{"role": role, "content": text} for role, text in turns]
    return TestCase(
        id=str(sample.id),
        input=given,
        graders=[*graders],
        expected_output=target_of(sample) or UNSET,
        metadata=metadata or UNSET,
    )
