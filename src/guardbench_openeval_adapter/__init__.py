"""GuardBench to and from EvalPort, in plain dicts. GuardBench itself need not be installed."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from evalferry.api.entry import public
from evalferry.evalport.reader import suite_from
from evalferry.evalport.timestamps import now
from evalferry.evalport.writer import as_dict
from evalferry.options import ImportOptions, Roles, ScoreMode, SystemTurns
from evalferry.sources.guardbench import Options
from evalferry.sources.guardbench.catalog import warn_of_terms
from evalferry.sources.guardbench.objects import dataset_from, keyed_by_id, labels_from
from evalferry.sources.guardbench.scorefile import checked_scores
from evalferry.sources.guardrail.rows import RowMaker
from evalferry.sources.guardrail.score_results import ModelScores, result_set_of
from evalferry.sources.guardrail.suites import suite_of

__all__ = [
    "from_openeval",
    "guardbench_dataset_to_openeval",
    "guardbench_predictions_to_openeval",
    "openeval_suite_to_guardbench_rows",
    "to_openeval",
]


@public
def guardbench_dataset_to_openeval(dataset: Any, suite_id: str | None = None) -> dict[str, Any]:
    """A suite from a loaded GuardBench `Dataset`, or from rows with `id`, `label` and `conversation`."""
    options = Options(suite_id=suite_id)
    samples, attributes = dataset_from(dataset, options.suite_id)
    warn_of_terms(samples.alias, attributes, samples.file)
    return as_dict(suite_of(samples, attributes, options.suite_id))


@public
def guardbench_predictions_to_openeval(
    y_true: Mapping[Any, Any],
    y_pred_prob: Mapping[Any, Any],
    suite_id: str,
    run_id: str,
    model_name: str,
    threshold: float = 0.5,
    *,
    score: ScoreMode = "native",
    started_at: str | datetime | None = None,
) -> dict[str, Any]:
    """A result set from labels and unsafe probabilities, both keyed by sample id. None and NaN are unscored."""
    options = Options(threshold=threshold, suite_id=suite_id, score=score, started_at=started_at)
    scores = checked_scores(keyed_by_id(y_pred_prob, "y_pred_prob"), "y_pred_prob")
    model_scores = ModelScores(model_name, suite_id, labels_from(y_true), None, scores, "y_pred_prob")
    start = (options.start, "given") if options.start else (now(), "time of conversion")
    return as_dict(result_set_of(model_scores, suite_id, options.threshold, score, *start, run_id))


@public
def openeval_suite_to_guardbench_rows(
    suite: Mapping[str, Any],
    *,
    label_from: str | None = None,
    unsafe_values: Iterable[object] = (),
    safe_values: Iterable[object] = (),
    roles: Roles | None = None,
    system_turns: SystemTurns | None = None,
) -> list[dict[str, Any]]:
    """GuardBench's rows for a suite. Raises `ValueError` if a case has no ground truth."""
    options = ImportOptions(
        label_from=label_from,
        unsafe_values=unsafe_values,
        safe_values=safe_values,
        roles=roles,
        system_turns=system_turns,
    )
    return [row for batch in RowMaker(options, "suite").dataset_rows(suite_from(suite, "suite")) for row in batch]


to_openeval = guardbench_dataset_to_openeval
from_openeval = openeval_suite_to_guardbench_rows
