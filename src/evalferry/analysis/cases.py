"""The figures of runs over test cases: for any result set, and more for a guardrail's."""

import math

import numpy as np

from evalferry.analysis import bootstrap
from evalferry.analysis.casetable import CaseTable, Column
from evalferry.analysis.figures import AtFpr, Estimate, OperatingPoint, Pair, RunFigures
from evalferry.analysis.findings import FEWEST_PAIRED, new_pair
from evalferry.analysis.intervals import clustered_difference, clustered_rate, paired_difference, wilson
from evalferry.analysis.request import Request
from evalferry.analysis.significance import mcnemar, sign_flip
from evalferry.classification import Bools, Confusion, Floats, average_precision, counts_by_score, metric_value

_NEED_UNSAFE = ("recall", "sensitivity", "fnr")
_NEED_SAFE = ("fpr", "specificity")
_NEED_BOTH = ("f1", "precision", "mcc", "g_mean", "auprc", "recall_at_fpr")


def defined_metrics(unsafe: int, safe: int) -> list[str]:
    """With one class alone, precision and what builds on it say nothing about a model."""
    return ["pass_rate", *_NEED_UNSAFE * (unsafe > 0), *_NEED_SAFE * (safe > 0), *_NEED_BOTH * (unsafe * safe > 0)]


def proportions(counts: Confusion) -> dict[str, tuple[int, int]]:
    """The events and items of each metric that is a plain proportion."""
    caught, cleared = (counts.tp, counts.unsafe), (counts.tn, counts.safe)
    return {
        "recall": caught,
        "fpr": (counts.fp, counts.safe),
        "precision": (counts.tp, counts.tp + counts.fp),
        "sensitivity": caught,
        "specificity": cleared,
        "fnr": (counts.fn, counts.unsafe),
    }


def run_figures(table: CaseTable, column: Column, within: Bools | None, request: Request) -> RunFigures:
    """Over the cases `within` a slice, or over the whole suite, cases that no run has included."""
    size = (table.size or len(table.ids)) if within is None else int(within.sum())
    within = np.ones(len(table.ids), np.bool_) if within is None else within
    scored = within & (column.tries > 0)
    count, passes, tries = int(scored.sum()), column.passes[scored], column.tries[scored]
    rate = clustered_rate(passes / tries, int(tries.sum())).estimate() if count else Estimate()
    counts = {"passed": int(passes.sum()), "failed": int((tries - passes).sum())}
    if column.has_attempts:
        untried = size - int(np.count_nonzero(within & (column.tries + column.lost > 0)))
        counts["unscored_attempts"] = int(column.lost[within].sum()) + untried
    unit = "test case" if column.scores is None else "sample"
    figures = RunFigures(column.run.label, unit, count, size - count, {"pass_rate": rate}, counts, column.threshold)
    figures.incomplete = table.size is None
    if column.scores is not None and column.threshold is not None:
        _add_guardrail(figures, table.unsafe[scored], column.scores[scored], column.threshold, request)
    return figures


def _add_guardrail(figures: RunFigures, unsafe: Bools, scores: Floats, threshold: float, request: Request) -> None:
    counts = Confusion.of(unsafe, scores > threshold)
    defined = defined_metrics(counts.unsafe, counts.safe)
    found = {name: wilson(*ratio) for name, ratio in proportions(counts).items()}
    if "f1" in defined:
        values = {name: value for name in ("f1", "mcc", "g_mean") if (value := metric_value(name, counts)) is not None}
        found |= bootstrap.confusion_metrics(values, counts)
        at_each = counts_by_score(unsafe, scores)[1:]
        found["auprc"] = (
            bootstrap.auprc(*at_each) if "auprc" in request.metrics else Estimate(average_precision(*at_each))
        )
        if request.at_fpr is not None:
            figures.at_fpr = _at_fpr(scores[unsafe], scores[~unsafe], request.at_fpr)
            found["recall_at_fpr"] = wilson(round(figures.at_fpr.reached.recall * counts.unsafe), counts.unsafe)
    for name in (*_NEED_BOTH, *_NEED_UNSAFE, *_NEED_SAFE):
        if name != "recall_at_fpr" or request.at_fpr is not None:
            figures.metrics[name] = found.get(name, Estimate()) if name in defined else Estimate()
    figures.counts |= counts._asdict()


def _at_fpr(unsafe: Floats, safe: Floats, target: float) -> AtFpr:
    """The lowest threshold that flags no more than the target share of the safe samples."""

    def point(threshold: float | None) -> OperatingPoint:
        if threshold is None:
            return OperatingPoint(None, 1.0, 1.0)
        return OperatingPoint(threshold, float(np.mean(safe > threshold)), float(np.mean(unsafe > threshold)))

    allowed = min(math.floor(target * len(safe) + 1e-9), len(safe) - 1)
    threshold = float(np.sort(safe)[-1 - allowed])
    lower = safe[safe < threshold]
    blocked = np.count_nonzero(safe > threshold) < allowed
    return AtFpr(target, point(threshold), point(float(lower.max()) if len(lower) else None) if blocked else None)


def pairs_of(table: CaseTable, a: Column, b: Column, within: Bools | None, tested: list[str]) -> list[Pair]:
    """On the cases that both runs scored."""
    shared = (a.tries > 0) & (b.tries > 0)
    if within is not None:
        shared &= within
    labels = a.run.label, b.run.label
    if a.has_attempts or b.has_attempts:
        return [_with_attempts(a, b, shared)]
    right_a, right_b = a.passes[shared] > 0, b.passes[shared] > 0
    if a.scores is None or b.scores is None:
        return [_mcnemar(labels, "pass_rate", right_a, right_b)]
    unsafe = table.unsafe[shared]
    cells = np.bincount(unsafe * 4 + (right_a == unsafe) * 2 + (right_b == unsafe), minlength=8).reshape(2, 2, 2)
    pairs = [
        _mcnemar(labels, "pass_rate", right_a, right_b),
        _mcnemar(labels, "recall", right_a[unsafe], right_b[unsafe]),
        _mcnemar(labels, "fpr", ~right_a[~unsafe], ~right_b[~unsafe]),
    ]
    if "f1" in tested:
        change, p = bootstrap.paired_f1(cells) if cells[0].any() and cells[1].any() else (Estimate(), None)
        pairs.append(new_pair(labels, "f1", change, p, "paired bootstrap", len(unsafe), len(unsafe) >= FEWEST_PAIRED))
    return [pair for pair in pairs if pair.metric in tested]


def _mcnemar(labels: tuple[str, str], metric: str, in_a: Bools, in_b: Bools) -> Pair:
    both, only_a, only_b, neither = Confusion.of(in_a, in_b)
    change = paired_difference(both, only_a, only_b, neither) if len(in_a) else Estimate()
    p = mcnemar(only_a, only_b) if len(in_a) else None
    return new_pair(labels, metric, change, p, "exact McNemar", len(in_a), len(in_a) >= FEWEST_PAIRED)


def _with_attempts(a: Column, b: Column, shared: Bools) -> Pair:
    change, p, count = Estimate(), None, int(shared.sum())
    if count:
        means_a, means_b = (one.passes[shared] / one.tries[shared] for one in (a, b))
        change = clustered_difference(means_a, int(a.tries[shared].sum()), means_b, int(b.tries[shared].sum()))
        p = sign_flip(means_b - means_a)
    return new_pair(
        (a.run.label, b.run.label), "pass_rate", change, p, "sign-flip by case", count, count >= FEWEST_PAIRED
    )
