"""Which of a task's metrics are means of its documents, and each such metric as a measure."""

import math
from dataclasses import dataclass

import numpy as np

from evalferry.model.runs import FAILED, MEASURED, PASSED, SKIPPED, UNSCORED, Measure
from evalferry.sources.lm_eval.results import NO_FILTER, MetricConfig, TaskLog
from evalferry.sources.lm_eval.samples import Samples

_MEANS_BY_DEFAULT = ("acc", "acc_norm", "acc_mutual_info", "exact_match")


@dataclass
class Grader:
    """A metric with a filter, in one run.

    `values` has an entry for each document, NaN where there is no number. `is_skipped` marks those whose line lacks
    the metric, as the harness's own mean leaves them out. `stated` is the harness's figure.
    """

    metric: str
    filter: str
    values: np.typing.NDArray[np.float64]
    is_skipped: np.typing.NDArray[np.bool_]
    stated: float
    aggregation: object
    higher_is_better: bool | None

    @property
    def name(self) -> str:
        return self.metric if self.filter == NO_FILTER else f"{self.metric},{self.filter}"

    @property
    def numbers(self) -> np.typing.NDArray[np.float64]:
        return self.values[~np.isnan(self.values)]

    @property
    def mean(self) -> float:
        return float((self.numbers / len(self.numbers)).sum()) if len(self.numbers) else math.nan

    @property
    def matches_stated(self) -> bool:
        return math.isclose(self.mean, self.stated, rel_tol=1e-6, abs_tol=1e-9)

    @property
    def is_mean(self) -> bool:
        """Whether the task says so. If it names no aggregation, the harness's default or its figure must show it."""
        if self.aggregation is None:
            return self.metric in _MEANS_BY_DEFAULT or self.matches_stated
        return self.aggregation in ("mean", "nanmean")

    @property
    def is_binary(self) -> bool:
        return bool(np.isin(self.numbers, (0, 1)).all())

    def measure(self, has_pass_mark: bool) -> Measure:
        is_higher = self.higher_is_better is not False
        outcome = np.full(len(self.values), MEASURED, np.int8)
        if has_pass_mark:
            outcome[:] = np.where(self.values == int(is_higher), PASSED, FAILED)
        outcome[np.isnan(self.values)] = UNSCORED
        outcome[self.is_skipped] = SKIPPED
        return Measure(outcome, self.values.copy(), "quantity", higher_is_better=is_higher, has_pass_mark=has_pass_mark)


def graders_of(log: TaskLog, samples: Samples) -> list[Grader]:
    """Every metric with each of its filters, in the order of the task's configuration."""
    configs = {str(one.metric): one for one in log.config.metric_list or ()}
    directions, documents = log.results.higher_is_better.get(log.task, {}), range(len(samples.ids))
    graders = []
    for (metric, name), values in samples.values.items():
        config, stated = configs.get(metric, MetricConfig()), log.results.results[log.task][f"{metric},{name}"]
        graders.append(
            Grader(
                metric=metric,
                filter=name,
                values=np.array([values.get(at, math.nan) for at in documents]),
                is_skipped=np.array(
                    [bool(values) and at in samples.lines[name] and at not in values for at in documents]
                ),
                stated=float(stated) if isinstance(stated, int | float) and abs(stated) < 1e300 else math.nan,
                aggregation=config.aggregation,
                higher_is_better=directions.get(metric, config.higher_is_better),
            )
        )
    metrics, filters = [*configs, *(one.metric for one in graders)], list(samples.lines)
    return sorted(graders, key=lambda one: (metrics.index(one.metric), filters.index(one.filter)))
