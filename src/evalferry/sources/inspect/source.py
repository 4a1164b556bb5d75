"""The logs of one task as EvalPort documents, and through those as runs."""

import json
import re
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from msgspec import UNSET

from evalferry.diagnostics import carrying_on, error, plural, show, warn
from evalferry.evalport.aggregation import skip_reason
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
from evalferry.evalport.reserved import CONTROLS, CONVERSATION, LOWER_IS_BETTER, PARTIAL, SCORE_MODE
from evalferry.evalport.timestamps import is_timestamp, modified_at
from evalferry.evalport.writing import new_result_set, new_suite
from evalferry.files.names import short_hash
from evalferry.files.plain import is_strict
from evalferry.model.runs import Run
from evalferry.sources.contract import Source
from evalferry.sources.generic.figures import short_account
from evalferry.sources.generic.reading import evidence_in, read_run
from evalferry.sources.generic.suites import Document, SuiteAtHand
from evalferry.sources.inspect import Options
from evalferry.sources.inspect.logs import MAX_TRIALS, Log, Sample
from evalferry.sources.inspect.scorers import Scorer, leaves, scorers_of

_BATCH = 500
_SECRET_NAME = re.compile(r"api[\W_]?key|(^|[\W_])(secret|password|token|credentials?|authorization)$", re.IGNORECASE)
_LOCAL_PATH = re.compile(r"(file://|~?/[\w.-]+/|[A-Za-z]:\\)\S*")


class TaskSource(Source):
    def __init__(self, logs: list[Log], superseded: list[Path], options: Options) -> None:
        self.name, self.path = logs[0].header.eval.task, logs[0].path
        self._logs, self._superseded, self._options = logs, superseded, options

    def inputs(self) -> list[Path]:
        return [*(log.path for log in self._logs), *self._superseded]

    def labels(self) -> list[str]:
        return [log.header.eval.model for log in self._logs]

    @cached_property
    def scorers(self) -> list[Scorer]:
        return scorers_of(self._logs, self._options, self.name)

    @cached_property
    def _ids(self) -> list[str]:
        """Every sample that any of the logs planned or ran."""
        return list(dict.fromkeys(name for log in self._logs for name in _ids_of(log)))

    def suite(self) -> SuiteStream | None:
        cases = self._cases()
        if lacking := [name for name in self._ids if name not in cases]:
            warn("NO_SUITE", f"no suite is written, since no log has the input of sample {show(lacking[0])}", self.path)
        return None if lacking or not self.scorers else self._suite_of(cases)

    def _cases(self) -> dict[str, TestCase]:
        cases: dict[str, TestCase] = {}
        for log in self._logs:
            for sample in log.whole_samples() if len(cases) < len(self._ids) else ():
                if case := _case(sample, [scorer.name for scorer in self.scorers], log.path):
                    cases.setdefault(case.id, case)
        return cases

    def _suite_of(self, cases: dict[str, TestCase]) -> SuiteStream:
        graders = [Grader(scorer.name, "custom", {"handler": "inspect_ai.scorer"}) for scorer in self.scorers]
        head = new_suite(id=self._options.suite_id or self.name, name=self.name, graders=graders)
        return SuiteStream(head, lambda: [[cases[name] for name in self._ids if name in cases]], str(self.path))

    def result_sets(self) -> Iterator[ResultStream]:
        for log, run in self._runs():
            stream = self._result_set(log, whole=True)
            stream.figures = short_account(run)
            yield stream

    def runs(self) -> Iterator[Run]:
        return (run for _, run in self._runs())

    def _runs(self) -> Iterator[tuple[Log, Run]]:
        for log in self._logs:
            with carrying_on(log.path):
                _warn_of(log)
                brief = self._result_set(log, whole=False)
                run = read_run(Document(brief, partial(self._result_set, log, False), lambda: None))
                run.cases.prompts = lambda wanted: SuiteAtHand.of(self._suite_of(self._cases())).prompts(wanted)
                run.evidence = partial(evidence_in, partial(self._result_set, log, True))
                yield log, run

    def _result_set(self, log: Log, whole: bool) -> ResultStream:
        header, spec = log.header, log.header.eval
        epochs = max(spec.config.epochs or 1, *(sample.epoch for sample in log.samples), 1)
        if not 0 < epochs * len(self._ids) <= MAX_TRIALS:
            message = f"plans {epochs * len(self._ids):,} results; expected 1 to the limit of {MAX_TRIALS:,}"
            raise error("LIMIT", message, log.path)
        own = _ids_of(log)
        controls = {
            "task version": str(spec.task_version),
            "task arguments": f"hash {short_hash(json.dumps(spec.task_args, sort_keys=True), 6)}",
            "samples": f"{len(own):,} with hash {short_hash(json.dumps(sorted(own)), 6)}",
        }
        metadata: Metadata = {SCORE_MODE: self._options.score, CONTROLS: controls, "task_version": spec.task_version}
        if lower := [scorer.name for scorer in self.scorers if scorer.lower_is_better]:
            metadata[LOWER_IS_BETTER] = lower
        if header.status != "success" and spec.dataset.sample_ids is None:
            metadata[PARTIAL] = True
        times = (header.stats.started_at, spec.created, self._options.start)
        head = new_result_set(
            suite_id=self._options.suite_id or self.name,
            run_id=spec.eval_id or f"{spec.task}/{spec.model}/{spec.created}",
            started_at=next(filter(is_timestamp, times), None) or modified_at(log.path),
            completed_at=header.stats.completed_at if is_timestamp(header.stats.completed_at) else UNSET,
            provider=RunProvider(spec.model),
            metadata=metadata,
        )

        def batches() -> Iterator[list[Result]]:
            samples = {(str(one.id), one.epoch): one for one in (log.whole_samples() if whole else log.samples)}
            for start in range(0, len(self._ids), _BATCH):
                trials = ((name, epoch) for name in self._ids[start : start + _BATCH] for epoch in range(1, epochs + 1))
                yield [self._result(*trial, samples.get(trial), epochs > 1, log.path) for trial in trials]

        return ResultStream(head, batches, str(log.path), spec.model)

    def _result(self, name: str, epoch: int, sample: Sample | None, numbered: bool, path: Path) -> Result:
        scores = dict(leaves(sample)) if sample else {}
        grades = [scorer.graded(scores.get(scorer.name), self._options.score == "outcome") for scorer in self.scorers]
        marked = [graded for graded in grades if not skip_reason(graded)]
        result = Result(name, bool(marked) and all(graded.passed for graded in marked), grades)
        result.attempt = epoch if numbered else UNSET
        if sample is None:
            result.error = ResultError("runner_error", "the log has no result for this sample")
            return result
        if not scores:
            result.error = ResultError("runner_error", _failure(sample.error))
        result.metadata = _fields(sample, path) or UNSET
        result.actual_output = sample.output.completion if sample.output and sample.output.completion else UNSET
        if sample.total_time is not None and 0 <= sample.total_time < 1e9:
            result.duration_ms = round(sample.total_time * 1000)
        return result


def _ids_of(log: Log) -> list[str]:
    ids = dict.fromkeys([*(log.header.eval.dataset.sample_ids or ()), *(sample.id for sample in log.samples)])
    names = list(dict.fromkeys(map(str, ids)))
    if len(names) < len(ids) or "" in names:
        raise error("DUPLICATE_ID", "a sample's id is empty, or is both a number and that number's text", log.path)
    return names


def _warn_of(log: Log) -> None:
    header, reducers = log.header, log.header.eval.config.epochs_reducer
    if header.status != "success":
        warn("PARTIAL", f"the run's status is {show(header.status)}; what it did not finish is unscored", log.path)
    if header.invalidated:
        warn("INVALIDATED", "some of its samples were invalidated in Inspect, and are counted all the same", log.path)
    if reducers and "mean" not in reducers:
        warn(
            "OTHER_REDUCER", f"epochs are averaged here, where Inspect reduced them by {', '.join(reducers)}", log.path
        )
    if scored := sum(bool(sample.error and sample.scores) for sample in log.samples):
        warn(
            "SCORED_ON_ERROR", f"{plural(scored, 'sample')} failed, yet got scores, which count as in Inspect", log.path
        )


def _failure(cause: Any) -> str:
    """An error's text may hold paths and keys, so only its type is kept."""
    text = cause.get("message") if isinstance(cause, dict) else cause
    kind = re.match(r"[A-Z][A-Za-z]{0,60}(?=\()", text) if isinstance(text, str) else None
    return "the sample has no score" if cause is None else f"the sample failed{f' with {kind[0]}' if kind else ''}"


def _fields(sample: Sample, path: Path) -> Metadata:
    """Its metadata that can be sliced by: plain values, lists and objects of them, but no secrets or local paths."""

    def cleaned(fields: Metadata) -> Metadata:
        kept = {}
        for name, value in fields.items():
            texts = value if isinstance(value, list) else [value]
            if _SECRET_NAME.search(name) or any(isinstance(one, str) and _LOCAL_PATH.fullmatch(one) for one in texts):
                warn(
                    "LEFT_BEHIND",
                    f"the samples' metadata {show(name)} looks like a key or a local path, and is left out",
                    path,
                )
            elif isinstance(value, dict):
                kept[name] = cleaned(value)
            elif (
                not name.startswith(("openeval", "evalferry."))
                and is_strict(value)
                and not any(isinstance(one, dict) for one in texts)
            ):
                kept[name] = value
        return kept

    return cleaned(sample.metadata or {})


def _case(sample: Sample, graders: list[str], path: Path) -> TestCase | None:
    metadata, given = _fields(sample, path), sample.input
    metadata.pop(CONVERSATION, None)
    if isinstance(given, list):
        turns = [
            {"role": str(one.get("role")), "content": _text(one.get("content"))}
            for one in given
            if isinstance(one, dict)
        ]
        given, metadata[CONVERSATION] = [turn["content"] for turn in turns], turns
    if not given or not isinstance(given, str | list):
        return None
    target = "\n".join(map(str, sample.target)) if isinstance(sample.target, list) else str(sample.target or "")
    return TestCase(str(sample.id), given, [*graders], target or UNSET, metadata or UNSET)


def _text(content: Any) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "\n".join(str(part.get("text") or f"[{part.get('type')}]") for part in content if isinstance(part, dict))
