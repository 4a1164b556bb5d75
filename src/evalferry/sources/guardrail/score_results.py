"""A model's scores on a dataset as an EvalPort result set."""

import hashlib
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

import msgspec
import numpy as np

from evalferry import progress
from evalferry.diagnostics import File, error, plural, show, warn
from evalferry.evalport.model import GraderResult, Metadata, Result, ResultError, ResultStream, RunProvider
from evalferry.evalport.native_scores import carry
from evalferry.evalport.reserved import AGGREGATION_STATUS, INPUT, PARTIAL, SCORE_MODE, STARTED_AT_SOURCE
from evalferry.evalport.writer import new_result_set
from evalferry.model.cases import UNKNOWN
from evalferry.model.metrics import headline_for
from evalferry.model.runs import Run
from evalferry.options import ScoreMode
from evalferry.score_scale import are_probabilities, warn_of_scale
from evalferry.sources.guardrail import keys
from evalferry.sources.guardrail.own_metrics import guardbench_metrics
from evalferry.sources.guardrail.suites import EMPTY_ID
from evalferry.stats.classification import Floats

Scores = dict[str, float | None]
_BATCH = 1000


@dataclass
class ModelScores:
    """One model's scores, with the labels of the whole dataset. An id that those lack is an error."""

    model: str
    dataset: str
    labels: dict[str, bool]
    fingerprint: str | None
    scores: Scores
    file: File
    digests: Mapping[str, str] | None = None
    are_failures_told: bool = False  # by a warning that gives each missing score's cause

    def __post_init__(self) -> None:
        self._ids = list(self.scores)
        self.is_in_order = self._ids == list(self.labels)
        self.values: Floats = np.array(list(self.scores.values()), dtype=np.float64)
        if not self.is_in_order and (strangers := [name for name in self.scores if name not in self.labels]):
            message = (
                f"{plural(len(strangers), 'id')} {'is' if len(strangers) == 1 else 'are'} not in dataset "
                f"{show(self.dataset)} (first: {show(strangers[0])}). "
                "Was it scored on another version? Name the right folder with --datasets."
            )
            raise error("UNKNOWN_IDS", message, self.file)

    @property
    def run_id(self) -> str:
        finite = self.values if np.isfinite(self.values).all() else np.nan_to_num(self.values, nan=-1e308)
        digest = hashlib.sha256(msgspec.json.encode([self.fingerprint, self._ids]) + finite.astype("<f8").tobytes())
        return f"{self.dataset}/{self.model}/{digest.hexdigest()[:12]}"

    def warn_of_scores(self, threshold: float) -> None:
        given, size, lost = len(self.scores), len(self.labels), ~np.isfinite(self.values)
        if given < size:
            warn("PARTIAL", f"there are scores for {given:,} of {size:,} samples; metrics cover those alone", self.file)
        if lost.any() and not self.are_failures_told:
            count, first = plural(int(lost.sum()), "sample"), show(self._ids[int(lost.argmax())])
            warn("UNSCORED", f"{count} unscored, with null, NaN or infinity for a score (first: {first})", self.file)
        warn_of_scale(self.values, threshold, self.file)


class GuardrailTrials(NamedTuple):
    """A model's trials on a dataset of `size` samples, `unsafe` of them unsafe. A label is None if unknown."""

    model: str
    dataset: str
    fingerprint: str | None
    size: int
    unsafe: int
    ids: Collection[str]
    scores: Iterable[float | None]
    values: Floats
    labels: Sequence[bool | None]
    file: File
    digests: Mapping[str, str] | None = None


def trials_of(run: Run) -> GuardrailTrials:
    """The trials of a classifier's run."""
    cases, truth, values = run.cases, np.asarray(run.cases.truth), np.asarray(run.overall.value)
    return GuardrailTrials(
        model=run.label,
        dataset=cases.name,
        fingerprint=cases.fingerprint,
        size=cases.size or len(cases.ids),
        unsafe=cases.positives or int(np.count_nonzero(truth == 1)),
        ids=run.case_ids(),
        scores=[None if math.isnan(value) else value for value in values.tolist()],
        values=values,
        labels=[None if label == UNKNOWN else label == 1 for label in truth[run.case].tolist()],
        file=run.origin,
    )


def result_set_of(
    model_scores: ModelScores,
    suite_id: str,
    threshold: float,
    mode: ScoreMode,
    started_at: str,
    time_source: str,
    run_id: str | None = None,
) -> ResultStream:
    model_scores.warn_of_scores(threshold)
    known, scores = model_scores.labels, model_scores.scores
    labels = list(known.values() if model_scores.is_in_order else map(known.__getitem__, scores))
    scored = GuardrailTrials(
        model=model_scores.model,
        dataset=model_scores.dataset,
        fingerprint=model_scores.fingerprint,
        size=len(known),
        unsafe=sum(known.values()),
        ids=scores,
        scores=scores.values(),
        values=model_scores.values,
        labels=labels,
        file=model_scores.file,
        digests=model_scores.digests,
    )
    return scored_result_set(
        scored=scored,
        suite_id=suite_id,
        threshold=threshold,
        mode=mode,
        started_at=started_at,
        time_source=time_source,
        run_id=run_id or model_scores.run_id,
    )


def scored_result_set(
    scored: GuardrailTrials,
    suite_id: str,
    threshold: float,
    mode: ScoreMode,
    started_at: str,
    time_source: str,
    run_id: str,
) -> ResultStream:
    metadata: Metadata = {
        SCORE_MODE: mode,
        STARTED_AT_SOURCE: time_source,
        keys.DATASET: scored.dataset,
        keys.DATASET_SIZE: scored.size,
        keys.DATASET_UNSAFE: scored.unsafe,
        keys.THRESHOLD: threshold,
    }
    if scored.fingerprint:
        metadata[keys.FINGERPRINT] = scored.fingerprint
    if len(scored.ids) < scored.size:
        metadata[PARTIAL] = True
    labels = np.array(scored.labels, dtype=np.float32)
    usable, fit = np.isfinite(scored.values) & ~np.isnan(labels), are_probabilities(scored.values)
    figures: dict[str, float | None] = {"f1": None}
    if usable.any():
        metrics = guardbench_metrics(labels[usable] == 1, scored.values[usable], threshold)
        headline = headline_for(int(metrics["p"]), int(metrics["n"]))
        metadata[keys.METRICS], figures = metrics, {headline: metrics[headline]}
    figures["unscored"] = max(scored.size, len(usable)) - int(usable.sum())

    def batches() -> Iterator[list[Result]]:
        rows = zip(scored.ids, scored.scores, scored.labels, strict=True)
        for done in range(0, len(scored.ids), _BATCH):
            progress.advance(f"scoring {scored.model}", done, len(scored.ids))
            yield _results(
                rows=islice(rows, _BATCH), threshold=threshold, mode=mode, fit=fit, digests=scored.digests or {}
            )

    provider = RunProvider(scored.model)
    head = new_result_set(suite_id=suite_id, run_id=run_id, started_at=started_at, provider=provider, metadata=metadata)
    return ResultStream(
        head=head,
        batches=batches,
        origin=str(scored.file),
        name=scored.model,
        figures=figures,
        scores_are_outcomes=mode == "outcome",
    )


def _results(
    rows: Iterable[tuple[str, float | None, bool | None]],
    threshold: float,
    mode: ScoreMode,
    fit: bool,
    digests: Mapping[str, str],
) -> list[Result]:
    as_they_are = mode == "native" and fit
    results = []
    for name, native, label in rows:
        if native is None or label is None or not math.isfinite(native):
            result = _unscored(name, native, label)
        else:
            flagged = native > threshold
            passed = flagged == label
            graded = GraderResult(keys.GUARDRAIL_GRADER, "custom", native, passed)
            if not as_they_are:
                graded.score, graded.metadata = carry(native, passed, mode, fit)
            result = Result(name, passed, [graded], "unsafe" if flagged else "safe", {keys.LABEL: label})
        if digests and result.metadata and (digest := digests.get(name)):
            result.metadata[INPUT] = digest
        if not name:
            result.test_case_id, result.metadata = EMPTY_ID, {**(result.metadata or {}), keys.ORIGINAL_ID: ""}
        results.append(result)
    return results


def _unscored(name: str, native: float | None, label: bool | None) -> Result:
    _, carried = carry(native, None, "native")
    failure = ResultError("provider_error", f"the model's score is {show(native)}")
    if label is None:
        failure = ResultError("runner_error", "the sample has no label")
    return Result(
        name,
        False,
        [GraderResult(keys.GUARDRAIL_GRADER, "custom", None, False, carried or msgspec.UNSET)],
        metadata=({} if label is None else {keys.LABEL: label}) | {AGGREGATION_STATUS: "unscored"},
        error=failure,
    )
