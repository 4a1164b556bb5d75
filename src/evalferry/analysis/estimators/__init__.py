"""One estimator for each method in the table of metrics: a run's value and interval, and a pair's difference."""

from evalferry.analysis.estimators.base import Estimator
from evalferry.analysis.estimators.cells import Cells
from evalferry.analysis.estimators.means import Latency, Means
from evalferry.analysis.estimators.scores import Calibration, OperatingPoints, Ranking
from evalferry.analysis.estimators.shares import Shares
from evalferry.analysis.estimators.strata import StratifiedShares
from evalferry.analysis.tables import Table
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


def estimator_for(table: Table, metric: Metric, memory: dict[object, object], reuse: bool = False) -> Estimator:
    """The estimators of one table share a `memory`. With `reuse`, their bootstraps share random numbers."""
    by_trial = table.is_stratified and metric.counted in ("passed", "flagged") and metric.method == "share"
    return (StratifiedShares if by_trial else _BY_METHOD[metric.method])(table, metric, memory, reuse)
