"""A threshold to deploy: the lowest whose true false-positive rate is within a bound, with a stated confidence."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from evalferry.analysis.samples import Samples
from evalferry.analysis.tables import Table
from evalferry.model.metrics import METRICS, Metric
from evalferry.model.runs import Floats, Run, classified
from evalferry.stats.intervals import Interval
from evalferry.stats.operating_points import guaranteed_threshold, safe_samples_needed


class Threshold(Struct):
    """`fpr` and `recall` are what it gives on `dataset`, and `fitted_on` is where it was chosen.

    Without a threshold, `reason` says why; if for lack of safe samples, `needed` says how many would do.
    `flags_nothing` says that no score of `dataset` is above the threshold, so that it is of no use there.
    """

    dataset: str
    run: str
    threshold: float | None
    fitted_on: str
    fpr: float | None = None
    recall: float | None = None
    fpr_interval: list[float] | None = None
    recall_interval: list[float] | None = None
    counts: dict[str, int] = {}
    unscored: int = 0
    needed: int | None = None
    reason: str | None = None
    flags_nothing: bool = False


class _Fit(NamedTuple):
    threshold: float | None
    reason: str | None = None
    needed: int | None = None


def thresholds_of(
    tables: list[Table], max_fpr: float, confidence: float, fit_on: Table | None = None
) -> list[Threshold]:
    fits = (
        {run.label: _fit(fit_on, run, max_fpr, confidence) for run in fit_on.runs if run.is_classifier}
        if fit_on
        else {}
    )
    found = []
    for table in sorted(tables, key=lambda table: table is not fit_on):
        for run in (run for run in table.runs if run.is_classifier):
            lacking = _Fit(None, f"it has no results on {fit_on.name}") if fit_on else None
            fit = fits.get(run.label, lacking) or _fit(table, run, max_fpr, confidence)
            found.append(_applied(table, run, fit, (fit_on or table).name))
    return found


def _safe_scores(table: Table, run: Run) -> Floats:
    """One for each safe case: its highest, since attempts are no independent samples; NaN if any is unscored."""
    highest = np.asarray(run.overall.value)
    if run.repeats:
        highest = np.full(len(run.cases.ids), -np.inf)
        with np.errstate(invalid="ignore"):
            np.maximum.at(highest, run.case, np.asarray(run.overall.value))
    known = highest[np.asarray(run.cases.truth) == 0]
    return np.append(known, np.full(min(table.unplaced(0) + run.lacks, 100 * len(known) + 1), np.nan))


def _fit(table: Table, run: Run, max_fpr: float, confidence: float) -> _Fit:
    if run.overall.meaning != "positive score":
        return _Fit(None, "hard labels have no threshold")
    if run.partial:
        return _Fit(None, "the run is partial, and nothing tells how much it lacks")
    safe, needed = _safe_scores(table, run), safe_samples_needed(max_fpr, confidence)
    if len(safe) < needed:
        return _Fit(None, f"{len(safe):,} safe samples are too few; it takes {needed:,}", needed)
    if (threshold := guaranteed_threshold(safe, max_fpr, confidence)) is None:
        return _Fit(None, f"{int(np.isnan(safe).sum()):,} unscored safe samples could by themselves break the bound")
    return _Fit(threshold)


def _applied(table: Table, run: Run, fit: _Fit, fitted_on: str) -> Threshold:
    scored = run.overall.scored
    found = Threshold(table.name, run.label, fit.threshold, fitted_on, needed=fit.needed, reason=fit.reason)
    found.unscored = int(np.count_nonzero(~scored)) + table.beyond + run.lacks
    if fit.threshold is None:
        return found
    if run.overall.meaning != "positive score":
        found.threshold, found.reason = None, "hard labels have no threshold"
        return found
    measure = classified(np.asarray(run.overall.value), np.asarray(run.cases.truth)[run.case], fit.threshold)
    found.flags_nothing = bool(scored.any() and not (np.asarray(run.overall.value) > fit.threshold).any())
    rescored, samples = replace(run, overall=measure), Samples(table)

    def rate(metric: Metric, flagged: str, cleared: str) -> Interval | None:
        flags, scored, _ = samples.numbers(rescored, metric)
        found.counts |= {
            flagged: int(np.count_nonzero(scored & flags)),
            cleared: int(np.count_nonzero(scored & ~flags)),
        }
        return samples.of(rescored, metric).rate() if scored.any() else None

    if recall := rate(METRICS["recall"], "tp", "fn"):
        found.recall, *found.recall_interval = recall
    if fpr := rate(METRICS["fpr"], "fp", "tn"):
        found.fpr, *found.fpr_interval = fpr
    return found
