"""Intervals for the mean and the quantiles of a number on any scale."""

import math

import numpy as np

from evalferry.stats.classification import Floats
from evalferry.stats.intervals import ALPHA, Interval, student, wilson


def skewness(values: Floats) -> float:
    centred = values - values.mean()
    spread = float(centred.std())
    return float(np.mean((centred / spread) ** 3)) if spread > 1e-12 * float(np.abs(values).max()) else 0.0


def mean_interval(values: Floats, limits: tuple[float, float] | None = None) -> Interval | None:
    """Student's interval, stretched on the side of a long tail to Hall's (1992). None for a single value.

    Values that are all alike show no spread. Within known `limits`, the interval then allows for as many unseen
    values at either limit as Wilson's does for a count of zero.
    """
    size, mean = len(values), float(values.mean())
    if size < 2:
        return None
    error = float(values.std(ddof=1)) / math.sqrt(size)
    if error <= 1e-12 * abs(mean):
        unseen = wilson(0, size).high
        lowest, highest = limits or (mean, mean)
        return Interval(mean, mean - unseen * (mean - lowest), mean + unseen * (highest - mean))
    t, bend = student(size - 1), skewness(values) / (3 * math.sqrt(size))

    def limit(quantile: float) -> float:
        if abs(bend) < 1e-9:
            return mean - error * quantile
        return mean - error * (math.cbrt(1 + 3 * bend * (quantile - bend / 2)) - 1) / bend

    found = Interval(mean, mean - t * error, mean + t * error).hull(Interval(mean, limit(t), limit(-t)))
    return found.within(*limits) if limits else found


def quantile_interval(values: Floats, level: float) -> tuple[float, float | None, float | None]:
    """A quantile with its distribution-free interval, from order statistics.

    A limit is None if the values are too few.
    """
    from scipy.special import bdtr

    ordered = np.sort(values)
    at_most = bdtr(np.arange(len(ordered)), len(ordered), level)
    lower, upper = int(np.searchsorted(at_most, ALPHA / 2)) - 1, int(np.searchsorted(at_most, 1 - ALPHA / 2))
    value = float(np.quantile(ordered, level))
    if lower < 0 or upper >= len(ordered):
        return value, None, None
    return value, min(value, float(ordered[lower])), max(value, float(ordered[upper]))
