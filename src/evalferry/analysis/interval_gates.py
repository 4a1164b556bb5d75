"""--gate-on interval: a bound must hold for the far end of a metric's interval, and not only for its value."""

import math
from typing import NamedTuple

from evalferry.analysis.results import Comparison, Estimate, RunFigures
from evalferry.model.metrics import Metric, metric_named
from evalferry.stats.intervals import Interval, Rate
from evalferry.stats.limits import far_limit, size_behind, size_to_clear


class Ruling(NamedTuple):
    """`doubt` is the caveat of a pass."""

    passed: bool
    reason: str
    doubt: str | None = None


def rule_on_interval(comparison: Comparison, run: RunFigures, name: str, *, bound: float, is_min: bool) -> Ruling:
    """For a run whose value itself meets the bound."""
    found, metric, title = run.estimate(name), metric_named(name), comparison.title_of(name)
    assert found.value is not None and metric is not None
    stated = f"{title} is {found.value:.4f}"
    if found.low is None or found.high is None:
        return Ruling(False, f"{stated}, but it has no interval; gate it with --gate-on value")

    def holds(limit: float) -> bool:
        return limit >= bound if is_min else limit <= bound

    end, rate = far_end(found, metric, is_min=is_min)
    shown = f"{end:.4f}" if round(end, 4) != round(bound, 4) else f"{end:.8g}"
    if not holds(end):
        if rate:
            growth = size_to_clear(rate, bound, is_lower=is_min) / rate.size
        else:  # an interval narrows with the root of the size
            growth = ((end - found.value) / (bound - found.value)) ** 2 if bound != found.value else math.inf
        reach = f"{stated}, but could be as {'low' if is_min else 'high'} as {shown}"
        return Ruling(False, f"{reach}; {_what_it_takes(comparison, run, metric, growth)}")

    doubts = []
    worst = found.value if found.bounds is None else found.bounds[0 if is_min else 1]
    if worst != found.value:
        worst_end = far_limit(Rate(worst, rate.size), is_lower=is_min) if rate else end + worst - found.value
        if not holds(worst_end):
            doubts.append(f"the unscored could take that to {worst_end:.4f}")
    is_exact = rate and not comparison.cluster and run.scored_trials == run.scored
    if name in run.rough_because and not is_exact:
        doubts.append(f"it has {run.rough_because[name]}, so the interval may be too narrow")
    reason = f"{stated}, and at {'least' if is_min else 'most'} {shown} by its interval"
    return Ruling(True, reason, " and ".join(doubts) or None)


def far_end(found: Estimate, metric: Metric, *, is_min: bool) -> tuple[float, Rate | None]:
    """The limit that a bound must hold for; and, if the metric is a proportion, that with its effective size."""
    assert found.value is not None and found.low is not None and found.high is not None
    end = found.low if is_min else found.high
    if (metric.method != "share" and metric.name != "precision") or found.low == found.high:
        return end, None
    rate = Rate(found.value, size_behind(Interval(found.value, found.low, found.high), is_lower=is_min))
    return (min if is_min else max)(end, far_limit(rate, is_lower=is_min)), rate


def _what_it_takes(comparison: Comparison, run: RunFigures, metric: Metric, growth: float) -> str:
    """`growth` is how many times the data it would take, if the value stayed as it is."""
    size, items = float(run.scored), f"{run.unit}s"
    if "labelled" in run.counts:
        size, items = run.counts["labelled"], "labels"
    elif metric.among is not None and "tp" in run.counts:
        cells = ("tp", "fn") if metric.among else ("fp", "tn")
        size *= sum(run.counts[cell] for cell in cells) / run.scored_trials
        items = f"{'unsafe' if metric.among else 'safe'} {items}"
    if math.isinf(growth):
        return f"at this value, no number of {items} would show it"
    needed = max(math.ceil(size * growth), round(size) + 1)
    in_clusters = ", in clusters like these," if comparison.cluster else ""
    return f"at this value it would take about {needed:,} {items}{in_clusters} instead of {size:,.0f}"
