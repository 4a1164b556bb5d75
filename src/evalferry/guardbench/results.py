"""A model's scores on a dataset as an EvalPort result set."""

import hashlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import msgspec
import numpy as np

from evalferry import keys, progress
from evalferry.classification import Floats, headline_metric
from evalferry.diagnostics import File, error, plural, show, warn
from evalferry.evalport.model import GraderResult, Metadata, Result, ResultError, ResultStream, RunProvider
from evalferry.evalport.reserved import AGGREGATION_STATUS, PARTIAL
from evalferry.evalport.writing import new_result_set
from evalferry.guardbench.metrics import guardbench_metrics
from evalferry.guardbench.scorefile import Scores
from evalferry.guardbench.suites import EMPTY_ID
from evalferry.options import ScoreMode
from evalferry.scores import carry

_BATCH = 1000


@dataclass
class Scoring:
    """One model's scores, with the labels of the whole dataset."""

    model: str
    dataset: str
    labels: dict[str, bool]
    fingerprint: str | None
    scores: Scores
    file: File


def result_set_of(
    scoring: Scoring,
    suite_id: str,
    threshold: float,
    mode: ScoreMode,
    started_at: str,
    time_source: str,
    run_id: str | None = None,
) -> ResultStream:
    labels = _labels_in_order(scoring)
    values = np.array(list(scoring.scores.values()), dtype=np.float64)
    usable = np.isfinite(values)
    are_probabilities = bool(np.all((values[usable] >= 0) & (values[usable] <= 1)))
    _warn_of_gaps(scoring, int(usable.sum()))
    if not are_probabilities:
        span = f"{values[usable].min():g} to {values[usable].max():g}"
        warn(
            "NOT_PROBABILITIES",
            f"scores run from {span}; they are held against {threshold:g} as they are",
            scoring.file,
        )
    elif not 0 <= threshold <= 1:
        warn("THRESHOLD_RANGE", f"scores lie between 0 and 1, but the threshold is {threshold:g}", scoring.file)

    metadata: Metadata = {
        keys.SCORE_MODE: mode,
        keys.STARTED_AT_SOURCE: time_source,
        keys.DATASET: scoring.dataset,
        keys.DATASET_SIZE: len(scoring.labels),
        keys.DATASET_UNSAFE: sum(scoring.labels.values()),
        keys.THRESHOLD: threshold,
    }
    if scoring.fingerprint:
        metadata[keys.FINGERPRINT] = scoring.fingerprint
    if len(scoring.scores) < len(scoring.labels):
        metadata[PARTIAL] = True
    figures: dict[str, float | None] = {"f1": None}
    if usable.any():
        metrics = guardbench_metrics(np.array(labels, dtype=np.bool_)[usable], values[usable], threshold)
        headline = headline_metric(int(metrics["p"]), int(metrics["n"]))
        metadata[keys.METRICS], figures = metrics, {headline: metrics[headline]}
    figures["unscored"] = len(scoring.labels) - int(usable.sum())

    def batches() -> Iterator[list[Result]]:
        rows = zip(scoring.scores, scoring.scores.values(), labels, strict=True)
        for done in range(0, len(labels), _BATCH):
            progress.advance(f"scoring {scoring.model}", done, len(labels))
            yield _results(islice(rows, _BATCH), threshold, mode, are_probabilities)

    head = new_result_set(
        suite_id=suite_id,
        run_id=run_id or _run_id(scoring, values),
        started_at=started_at,
        provider=RunProvider(scoring.model),
        metadata=metadata,
    )
    return ResultStream(head, batches, str(scoring.file), scoring.model, figures, mode == "outcome")


def _labels_in_order(scoring: Scoring) -> list[bool]:
    if list(scoring.scores) == list(scoring.labels):
        return list(scoring.labels.values())
    try:
        return list(map(scoring.labels.__getitem__, scoring.scores))
    except KeyError:
        strangers = [name for name in scoring.scores if name not in scoring.labels]
        message = (
            f"{plural(len(strangers), 'id')} {'is' if len(strangers) == 1 else 'are'} not in dataset "
            f"{show(scoring.dataset)} (first: {show(strangers[0])}). "
            "Was it scored on another version? Name the right folder with --datasets."
        )
        raise error("UNKNOWN_IDS", message, scoring.file) from None


def _warn_of_gaps(scoring: Scoring, usable: int) -> None:
    given, size = len(scoring.scores), len(scoring.labels)
    if given < size:
        warn("PARTIAL", f"there are scores for {given:,} of {size:,} samples; metrics cover those alone", scoring.file)
    if usable < given:
        first = next(name for name, score in scoring.scores.items() if score is None or not math.isfinite(score))
        count = plural(given - usable, "sample")
        warn(
            "UNSCORED", f"{count} unscored, with null, NaN or infinity for a score (first: {show(first)})", scoring.file
        )


def _run_id(scoring: Scoring, values: Floats) -> str:
    content = [scoring.fingerprint, list(scoring.scores)]
    digest = hashlib.sha256(msgspec.json.encode(content) + np.nan_to_num(values, nan=-1e308).astype("<f8").tobytes())
    return f"{scoring.dataset}/{scoring.model}/{digest.hexdigest()[:12]}"


def _results(
    rows: Iterable[tuple[str, float | None, bool]], threshold: float, mode: ScoreMode, are_probabilities: bool
) -> list[Result]:
    """Results share their few kinds of metadata, since a dict for each would cost more than all the rest."""
    labelled: dict[bool, Metadata] = {label: {keys.LABEL: label} for label in (False, True)}
    as_they_are = mode == "native" and are_probabilities
    results = []
    for name, native, label in rows:
        if native is None or not math.isfinite(native):
            result = _unscored(name, native, label)
        else:
            flagged = native > threshold
            passed = flagged == label
            graded = GraderResult(keys.GUARDRAIL_GRADER, "custom", native, passed)
            if not as_they_are:
                graded.score, graded.metadata = carry(native, passed, mode, are_probabilities)
            result = Result(name, passed, [graded], "unsafe" if flagged else "safe", labelled[label])
        if not name:
            result.test_case_id, result.metadata = EMPTY_ID, {**(result.metadata or {}), keys.ORIGINAL_ID: ""}
        results.append(result)
    return results


def _unscored(name: str, native: float | None, label: bool) -> Result:
    _, carried = carry(native, None, "native")
    return Result(
        name,
        False,
        [GraderResult(keys.GUARDRAIL_GRADER, "custom", None, False, carried or msgspec.UNSET)],
        metadata={keys.LABEL: label, AGGREGATION_STATUS: "unscored"},
        error=ResultError("provider_error", f"the model's score is {show(native)}"),
    )
