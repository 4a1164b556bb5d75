"""Means and quantiles of a number on any scale."""

import math
from functools import cached_property

import numpy as np

from evalferry.analysis.choosing import is_defined, measure_for
from evalferry.analysis.estimators.base import Change, Estimator, Found
from evalferry.analysis.estimators.shares import Series, Shares, by_sign_flip, series_of
from evalferry.model.runs import UNSCORED, Bools, Floats, Run
from evalferry.stats.intervals import Interval
from evalferry.stats.means import mean_interval, quantile_interval
from evalferry.stats.rough import rough_mean


class Means(Shares):
    """A number that is only ever 0 or 1 is a share, and gets the methods for those."""

    def _numbers(self, run: Run) -> tuple[Floats, Bools, Bools]:
        measure = measure_for(run, self.metric)
        assert measure is not None and measure.value is not None
        value = measure.value
        if self.metric.counted == "squared error":
            value = value - np.asarray(run.cases.truth)[run.case]
            value *= value
        scored = measure.scored & ~np.isnan(value)
        return value, scored, (measure.outcome <= UNSCORED) & ~scored

    def _series(self, run: Run) -> Series:
        return series_of(run, *self._numbers(run))

    @cached_property
    def _seen(self) -> tuple[float, float, bool]:
        """The least and the greatest number in the table, and whether all are 0 or 1."""
        least, most, is_binary = math.inf, -math.inf, True
        for run in self.table.runs:
            if is_defined(self.table, run, self.metric):
                value, scored, _ = self._numbers(run)
                least, most = min(least, value.min(initial=least, where=scored)), value.max(initial=most, where=scored)
                is_binary = is_binary and bool(((value == 0) | (value == 1) | ~scored).all())
        return float(least), float(most), is_binary

    @property
    def _is_unit(self) -> bool:
        return self.metric.counted == "squared error" or (self._seen[0] >= 0 and self._seen[1] <= 1)

    @property
    def scale(self) -> tuple[float, float]:
        """For a number without known limits, the range that the table shows."""
        return (0.0, 1.0) if self._is_unit else self._seen[:2]

    def estimate(self, run: Run, with_interval: bool) -> Found:
        if self.metric.counted == "squared error" and not with_interval:
            value, scored, _ = self._numbers(run)
            return Found(float(value.mean(where=scored)) if scored.any() else None)
        series = self.series(run)
        if self._seen[2] or not series.scored.any():
            return super().estimate(run, with_interval)
        values, limits = series.means(series.scored), self.scale if self._is_unit else None
        found, rough = mean_interval(values, limits), rough_mean(values)
        if found and (spread := self.spread(series.value, series.scored)):
            wide = spread.around(found.value).hull(found).within(*limits or self.metric.bounds)
            found = None if math.isinf(wide.high) else wide
            cluster = np.asarray(self.table.cluster)[series.scored]
            rough |= rough_mean(np.bincount(cluster, values - values.mean())[np.unique(cluster)])
        bounds = self.bounds(run, series)
        return Found(*found, bounds, rough) if found else Found(float(values.mean()), bounds=bounds)

    def on_shared(self, one: Series, other: Series, shared: Bools, count: int) -> Change:
        if self._seen[2] or not count:
            return super().on_shared(one, other, shared, count)
        differences, span = other.means(shared) - one.means(shared), self.scale[1] - self.scale[0]
        alone = Interval(float(differences.mean()), -span, span)
        return by_sign_flip(mean_interval(differences, (-span, span)) or alone, differences)


class Latency(Estimator):
    def estimate(self, run: Run, with_interval: bool) -> Found:
        """Of the trials that were scored: a quick refusal is no quick answer."""
        times = np.asarray(run.latency)[run.overall.scored]
        times = times[~np.isnan(times)]
        return Found(*quantile_interval(times, self.metric.level or 0.5)) if len(times) else Found()
