"""Shares of the cases: first over each case's attempts, then over the cases."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evalferry.analysis.choosing import measure_for
from evalferry.analysis.estimators.base import FEWEST_PAIRED, Change, Estimator, Found, Pilot
from evalferry.model.runs import MEASURED, PASSED, UNSCORED, Bools, Floats, Ints, Measure, Run
from evalferry.stats.clusters import Spread, jackknife, ratio
from evalferry.stats.intervals import Interval, clustered_difference, clustered_rate, paired_difference, wilson
from evalferry.stats.rough import FEW_CLUSTERS, rough_share
from evalferry.stats.significance import mcnemar, sign_flip


class Series(NamedTuple):
    """For each case: the mean of its scored trials (0 without any), whether it has one, and how many are unscored.

    `tries` counts the scored trials, and is None where a case has one at most.
    """

    value: NDArray[Any]
    scored: Bools
    lost: NDArray[Any]
    tries: Ints | None = None

    def attempts(self, among: Bools) -> int:
        return int(np.count_nonzero(among) if self.tries is None else self.tries[among].sum())

    def means(self, among: Bools) -> Floats:
        return self.value[among].astype(np.float64)


def series_of(run: Run, value: NDArray[Any], scored: Bools, lost: Bools) -> Series:
    """From the same three for each trial."""
    value = value & scored if value.dtype == np.bool_ else np.where(scored, value, 0)
    if not run.repeats:
        return Series(value, scored, lost)
    size = len(run.cases.ids)
    tries = np.bincount(run.case[scored], minlength=size)
    means = np.bincount(run.case, value, size) / tries.clip(1)
    return Series(means, tries > 0, np.bincount(run.case[lost], minlength=size), tries)


class Shares(Estimator):
    def series(self, run: Run) -> Series:
        metric = self.metric
        return self.remembered((run, metric.counted, metric.among, metric.grader), lambda: self._series(run))

    def _trials(self, run: Run, measure: Measure, among: int | None) -> tuple[Bools, Bools]:
        """The scored and the unscored ones. The metrics of a run share them, since a run may have millions."""

        def make() -> tuple[Bools, Bools]:
            if among is None:
                return measure.outcome < MEASURED, measure.outcome == UNSCORED
            (scored, lost), inside = self._trials(run, measure, None), np.asarray(run.cases.truth) == among
            inside = inside[run.case] if run.repeats else inside
            return scored & inside, lost & inside if lost.any() else lost

        return self.remembered((run, "trials", among, self.metric.grader), make)

    def _series(self, run: Run) -> Series:
        metric, measure = self.metric, measure_for(run, self.metric)
        assert measure is not None
        scored, lost = self._trials(run, measure, metric.among)
        if metric.counted in ("flagged", "cleared"):
            return series_of(run, np.asarray(measure.flagged) == (metric.counted == "flagged"), scored, lost)
        series = series_of(run, measure.outcome == PASSED, scored, lost)
        if metric.counted == "passed":
            return series
        # One failure settles that not all passed, and one pass that some did; otherwise every attempt must be in.
        holds = series.value == 1 if metric.counted == "all passed" else series.value > 0
        settled = series.scored & ((series.lost == 0) | (holds == (metric.counted == "any passed")))
        return Series(holds & settled, settled, ~settled & (series.lost > 0))

    def estimate(self, run: Run, with_interval: bool) -> Found:
        series = self.series(run)
        count, bounds = int(np.count_nonzero(series.scored)), self.bounds(run, series)
        if not count:
            return Found(bounds=bounds)
        if series.tries is None:
            found = wilson(int(np.count_nonzero(series.value)), count)
        else:
            found = clustered_rate(series.means(series.scored), series.attempts(series.scored)).estimate()
        rough = rough_share(found.value, count) or (series.tries is not None and count < FEW_CLUSTERS)
        if spread := self.spread(series.value, series.scored):
            found = spread.rate(found.value, series.attempts(series.scored)).hull(found)
            rough |= rough_share(found.value, round(spread.effective))
        return Found(*found, bounds, rough)

    def bounds(self, run: Run, series: Series) -> tuple[float, float] | None:
        (lowest, highest), unplaced = self.scale, self.table.unplaced(self.metric.among) + run.lacks
        if run.partial:
            return lowest, highest
        if not (unplaced or series.lost.any()):
            return (float(series.value[series.scored].mean()),) * 2 if series.scored.any() else None
        tries = series.scored if series.tries is None else series.tries
        trials = tries.astype(np.int64) + series.lost
        known, open_ = (
            float((part[trials > 0] / trials[trials > 0]).sum()) for part in (series.value * tries, series.lost)
        )
        cases = np.count_nonzero(trials) + unplaced
        low, high = ((known + (open_ + unplaced) * limit) / int(cases) for limit in (lowest, highest))
        return max(low, lowest), min(high, highest)

    def spread(self, values: NDArray[Any], among: Bools) -> Spread | None:
        cluster = self.table.cluster
        return None if cluster is None else jackknife(ratio, [np.where(among, values, 0), among], cluster, among)

    def change(self, a: Run, b: Run) -> Change:
        one, other = self.series(a), self.series(b)
        shared = one.scored & other.scored
        count = int(np.count_nonzero(shared))
        found = self.on_shared(one, other, shared, count)
        if count and self.table.cluster is not None:
            spread = self.spread(other.value.astype(np.float64) - one.value, shared)
            return self.by_cluster(found, spread) if spread else found
        return found

    def on_shared(self, one: Series, other: Series, shared: Bools, count: int) -> Change:
        is_single = one.tries is None and other.tries is None
        method, testable = "exact McNemar" if is_single else "sign-flip by case", count >= FEWEST_PAIRED
        if not count:
            return Change(None, None, method, 0)
        if not is_single:
            means_a, means_b = one.means(shared), other.means(shared)
            interval = clustered_difference(means_a, one.attempts(shared), means_b, other.attempts(shared))
            return by_sign_flip(interval, means_b - means_a)
        in_a, in_b = np.logical_and(one.value, shared), np.logical_and(other.value, shared)
        both = int(np.count_nonzero(in_a & in_b))
        only_a, only_b = int(np.count_nonzero(in_a)) - both, int(np.count_nonzero(in_b)) - both
        interval = paired_difference(both, only_a, only_b, count - both - only_a - only_b)

        def pilot() -> Pilot:
            return Pilot("mcnemar", count, (only_a + only_b) / count)

        return Change(interval, mcnemar(only_a, only_b), method, count, testable, pilot)


def by_sign_flip(interval: Interval | None, differences: Floats) -> Change:
    count = len(differences)
    variance = float(differences.var(ddof=1)) if count > 1 else 0.0
    p = sign_flip(differences)
    return Change(interval, p, "sign-flip by case", count, count >= FEWEST_PAIRED, lambda: Pilot("t", count, variance))
