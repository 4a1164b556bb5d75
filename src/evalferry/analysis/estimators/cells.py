"""Functions of the confusion matrix that are no plain share of the cases: F1 and its kin."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evalferry.analysis.estimators.base import FEWEST_PAIRED, Change, Estimator, Found, pilot_from
from evalferry.analysis.estimators.shares import Series, series_of
from evalferry.model.runs import UNSCORED, Bools, Floats, Ints, Run
from evalferry.stats import bootstrap
from evalferry.stats.classification import Confusion, Formula, value_of
from evalferry.stats.clusters import jackknife
from evalferry.stats.intervals import Rate
from evalferry.stats.rough import FEW_CLUSTERS, rough_cells, rough_share


class Cells(Estimator):
    """A case with several attempts is split between the cells by the share of them that were flagged."""

    @property
    def _formula(self) -> Formula:
        assert self.metric.formula is not None
        return self.metric.formula

    @property
    def _unsafe(self) -> Bools:
        return self.remembered("unsafe", lambda: np.asarray(self.table.cases.truth == 1))

    def _flags(self, run: Run) -> Series:
        measure = run.overall
        return self.remembered(
            (run, "flags"),
            lambda: series_of(run, np.asarray(measure.flagged) == 1, measure.scored, measure.outcome == UNSCORED),
        )

    def _cells(self, flags: NDArray[Any], among: NDArray[Any]) -> list[NDArray[Any]]:
        """What each case adds to tp, fn, fp and tn."""
        cleared = ~flags if flags.dtype == np.bool_ else 1 - flags
        return [share * among * truth for truth in (self._unsafe, ~self._unsafe) for share in (flags, cleared)]

    def _totals(self, run: Run) -> list[float]:
        series = self._flags(run)
        add = np.count_nonzero if series.tries is None else np.sum
        return self.remembered(
            (run, "cells"), lambda: [float(add(cell)) for cell in self._cells(series.value, series.scored)]
        )

    def _groups(self, *runs: Run) -> tuple[Ints, str] | None:
        if self.table.cluster is not None:
            return self.table.cluster, "cluster"
        return (np.arange(len(self._unsafe)), "case") if any(run.repeats for run in runs) else None

    def estimate(self, run: Run, with_interval: bool) -> Found:
        series, totals = self._flags(run), self._totals(run)
        tp, fn, fp, tn = totals
        value, bounds = value_of(self._formula, totals), self._bounds(run, series)
        if value is None or not (tp + fn and fp + tn):
            return Found(bounds=bounds)
        per_case = series.attempts(series.scored) / sum(totals)
        counts = Confusion(*(round(cell * per_case) for cell in totals))
        if self.metric.name == "precision":
            found, rough = Rate(value, (tp + fp) * per_case).estimate(), rough_share(value, round(tp + fp))
        else:
            found = bootstrap.around(value, self._formula(*bootstrap.confusion_weights(counts, self.reuse)))
            rough = rough_cells(Confusion(*map(round, totals)))
        if groups := self._groups(run):
            spread = jackknife(self._formula, self._cells(series.value, series.scored), groups[0], series.scored)
            wide = spread.rate(value, 1e12) if self.metric.bounds[0] == 0 else spread.around(value)
            found, rough = wide.hull(found).within(*self.metric.bounds), rough or spread.effective < FEW_CLUSTERS
        return Found(*found, bounds, rough)

    def _bounds(self, run: Run, series: Series) -> tuple[float, float] | None:
        if run.partial:
            return self.metric.bounds
        open_unsafe, open_safe = (float(self.table.unplaced(among) + run.lacks) for among in (1, 0))
        tp, fn, fp, tn = self._totals(run)
        if series.lost.any():
            trials = ((series.scored if series.tries is None else series.tries).astype(np.int64) + series.lost).clip(1)
            open_share, truth = series.lost / trials, self.table.cases.truth
            tp, fn, fp, tn = (float(cell.sum()) for cell in self._cells(series.value, series.scored * (1 - open_share)))
            open_unsafe += float(open_share[truth == 1].sum())
            open_safe += float(open_share[truth == 0].sum())
        worst = value_of(self._formula, (tp, fn + open_unsafe, fp + open_safe, tn))
        best = value_of(self._formula, (tp + open_unsafe, fn, fp, tn + open_safe))
        if worst is None and best is None:
            return None
        return self.metric.bounds[0] if worst is None else worst, self.metric.bounds[1] if best is None else best

    def change(self, a: Run, b: Run) -> Change:
        one, other = self._flags(a), self._flags(b)
        shared = one.scored & other.scored
        count = int(np.count_nonzero(shared))
        cells = self._joint(one, other, shared)
        tested = (
            bootstrap.paired_change(self._formula, cells, self.reuse) if cells[0].any() and cells[1].any() else None
        )
        if tested is None:
            return Change(None, None, "paired bootstrap", count)
        found = Change(*tested, "paired bootstrap", count, count >= FEWEST_PAIRED, pilot_from(tested[0], count))
        if (groups := self._groups(a, b)) is None:
            return found

        def gap(*totals: Floats) -> Any:
            return self._formula(*totals[4:]) - self._formula(*totals[:4])

        parts = [*self._cells(one.value, shared), *self._cells(other.value, shared)]
        return self.by_cluster(found, jackknife(gap, parts, groups[0], shared), groups[1])

    def _joint(self, one: Series, other: Series, shared: Bools) -> NDArray[Any]:
        """The cases by label, by a's flag and by b's flag."""
        if one.tries is None and other.tries is None:
            codes = self._unsafe.view(np.int8) * 4 + one.value.view(np.int8) * 2 + other.value.view(np.int8)
            return np.bincount(codes[shared], minlength=8).reshape(2, 2, 2)
        sides = [
            np.array([1 - share, share])
            for share in (self._unsafe[shared] * 1.0, one.means(shared), other.means(shared))
        ]
        per_case = min(one.attempts(shared), other.attempts(shared)) / max(1, int(shared.sum()))
        return np.asarray(np.einsum("in,jn,kn->ijk", *sides) * per_case)
