"""GuardBench to and from EvalPort, in plain dicts. GuardBench itself need not be installed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from evalferry.diagnostics import public
from evalferry.evalport.timestamps import now
from evalferry.evalport.writing import as_dict
from evalferry.guardbench.objects import dataset_from, keyed_by_id, labels_from
from evalferry.guardbench.results import Scoring, result_set_of
from evalferry.guardbench.scorefile import checked_scores
from evalferry.guardbench.suites import suite_of
from evalferry.options import ExportOptions, ScoreMode

__all__ = ["guardbench_dataset_to_openeval", "guardbench_predictions_to_openeval", "to_openeval"]


@public
def guardbench_dataset_to_openeval(dataset: Any, suite_id: str | None = None) -> dict[str, Any]:
    """A suite from a loaded GuardBench `Dataset`, or from rows with `id`, `label` and `conversation`."""
    options = ExportOptions(suite_id=suite_id)
    return as_dict(suite_of(*dataset_from(dataset, options.suite_id), options.suite_id))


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
    options = ExportOptions(threshold=threshold, suite_id=suite_id, score=score, started_at=started_at)
    scores = checked_scores(keyed_by_id(y_pred_prob, "y_pred_prob"), "y_pred_prob")
    scoring = Scoring(model_name, suite_id, labels_from(y_true), None, scores, "y_pred_prob")
    start = (options.start, "given") if options.start else (now(), "time of conversion")
    return as_dict(result_set_of(scoring, suite_id, options.threshold, score, *start, run_id))


to_openeval = guardbench_dataset_to_openeval
