"""One estimator for each method in the table of metrics: a run's value and interval, and a pair's difference."""

from evalferry.analysis.estimators.base import Estimator
from evalferry.analysis.estimators.confusion import Cells
from evalferry.analysis.estimators.curves import Calibration, OperatingPoints, Ranking
from evalferry.analysis.estimators.means import Latency, Means
from evalferry.analysis.estimators.rates import Shares
from evalferry.analysis.estimators.unpaired_rates import StratifiedShares
from evalferry.analysis.estimators.weighted import WeightedCells, WeightedMeans
from evalferry.analysis.samples import Samples
from evalferry.model.metrics import Method, Metric

_BY_METHOD: dict[Method, type[Estimator]] = {
    "share": Shares,
    "cells": Cells,
    "mean": Means,
    "ranking": Ranking,
    "operating point": OperatingPoints,
    "calibration": Calibration,
    "latency": Latency,
}
_WEIGHTED: dict[Method, type[Estimator]] = {"share": WeightedMeans, "mean": WeightedMeans, "cells": WeightedCells}


def estimator_for(samples: Samples, metric: Metric, reuse: bool = False) -> Estimator:
    """With `reuse`, the bootstraps of a table share their random numbers."""
    if samples.table.weight is not None and metric.method in _WEIGHTED:
        return _WEIGHTED[metric.method](samples, metric, reuse)
    is_unpaired = samples.table.is_stratified and metric.method == "share" and not metric.is_over_attempts
    return (StratifiedShares if is_unpaired else _BY_METHOD[metric.method])(samples, metric, reuse)
