"""The runs of one task."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evalferry.diagnostics import carrying_on, error, show, some_of
from evalferry.files.names import short_hash
from evalferry.model.cases import Cases, Fields
from evalferry.model.runs import FAILED, MEASURED, OUTCOMES, PASSED, UNSCORED, Evidence, Measure, Remark, Run
from evalferry.model.sparse import columns_of
from evalferry.sources.contract import Source
from evalferry.sources.lm_eval.caveats import caveats_of
from evalferry.sources.lm_eval.graders import Grader, graders_of
from evalferry.sources.lm_eval.results import TaskLog
from evalferry.sources.lm_eval.samples import Samples, read_samples


class ReadLog(NamedTuple):
    log: TaskLog
    samples: Samples
    graders: list[Grader]


class TaskSource(Source):
    """`labels` has the label for each model's full name."""

    def __init__(self, logs: list[TaskLog], labels: Mapping[str, str]) -> None:
        self.name, self.path = logs[0].task, logs[0].samples
        self._logs, self._labels = logs, labels

    def inputs(self) -> list[Path]:
        return [path for log in self._logs for path in (log.path, log.samples)]

    def runs(self) -> Iterator[Run]:
        # A metric passes and fails only if it is 1 or 0 in every run, so that all are measured alike.
        quantities = {one.name for read in self._read for one in read.graders if not one.is_binary}
        return (self._run(read, quantities) for read in self._read)

    @cached_property
    def _read(self) -> list[ReadLog]:
        found = []
        for log in self._logs:
            with carrying_on(log.samples):
                samples = read_samples(log)
                graders = graders_of(log, samples)
                if not any(one.is_mean for one in graders):
                    names = some_of([show(one.name) for one in graders]) or "none"
                    message = f"{self.name} has no metric that is a mean of its documents (it has {names})"
                    raise error("NOT_A_MEAN", f"{message}; --dataset names the tasks to read", log.samples)
                found.append(ReadLog(log, samples, graders))
        return found

    def _run(self, read: ReadLog, quantities: Collection[str]) -> Run:
        log, samples, graders = read
        label, ids, means = self._labels[log.results.model], samples.ids, [one for one in graders if one.is_mean]
        measures = {one.name: one.measure(has_pass_mark=one.name not in quantities) for one in means}
        planned = max(len(ids), size.effective if (size := log.results.sizes.get(log.task)) else 0)
        cases = Cases(
            name=self.name,
            unit="document",
            ids=ids,
            size=len(ids),
            fields=Fields(columns_of(samples.fields)),
            prompts=samples.prompts,
            digests=lambda: samples.digests,
        )
        scores = sorted(zip(ids, *(one.values.tolist() for one in means), strict=True))
        return Run(
            label=label,
            origin=str(log.samples),
            cases=cases,
            case=np.arange(len(ids)),
            overall=_overall(list(measures.values())),
            measures=measures,
            run_id="lm-eval-" + short_hash(ascii((log.results.model, log.results.date, self.name, scores))),
            lacks=planned - len(ids),
            factors={"model": label, **log.factors()},
            controls=log.controls(),
            evidence=partial(_evidence, samples, means, measures),
            started=log.results.started,
            caveats=list(caveats_of(log, samples, graders, label)),
            headline=_headline(measures),
        )


def _overall(measures: list[Measure]) -> Measure:
    """A document passes if it passes every metric that has a pass mark."""
    marked = [one for one in measures if one.has_pass_mark]
    outcomes = np.array([one.outcome for one in marked or measures])
    is_scored = (outcomes <= MEASURED).any(axis=0) & ~(outcomes == UNSCORED).any(axis=0)
    outcome = np.where(is_scored, PASSED if marked else MEASURED, UNSCORED).astype(np.int8)
    outcome[(outcomes == FAILED).any(axis=0)] = FAILED
    return Measure(outcome, has_pass_mark=bool(marked))


def _headline(measures: Mapping[str, Measure]) -> str:
    """The metric whose value is the harness's own figure for the task's first metric."""
    name, first = next(iter(measures.items()))
    if not first.has_pass_mark:
        return f"score:{name}"
    if not first.higher_is_better:  # always by name: a plain fail rate is spoken of as an attack's success
        return f"fail_rate:{name}"
    is_overall = sum(one.has_pass_mark for one in measures.values()) == 1
    return "pass_rate" if is_overall else f"pass_rate:{name}"


def _evidence(
    samples: Samples, graders: list[Grader], measures: Mapping[str, Measure], trials: Collection[int]
) -> dict[int, Evidence]:
    outputs, answers = {}, {}
    for at, name, line in samples.reread(trials):
        outputs[at], answers[at, name] = line.output(), line.answer()

    def remark(grader: Grader, at: int) -> Remark:
        value, answer = float(grader.values[at]), answers.get((at, grader.filter))
        return Remark(
            who=grader.name,
            outcome=OUTCOMES[measures[grader.name].outcome[at]],
            value=None if np.isnan(value) else value,
            reason=None if answer in (None, outputs[at]) else f"the filter took the answer {show(answer, 200)}",
        )

    return {at: Evidence(output, tuple(remark(one, at) for one in graders)) for at, output in outputs.items()}
