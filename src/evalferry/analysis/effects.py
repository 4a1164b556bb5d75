"""The effect of a factor: in each model, over all of them, and whether it differs between them."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from evalferry.analysis.estimates import width_finding
from evalferry.analysis.estimators import estimator_for
from evalferry.analysis.estimators.rates import Shares
from evalferry.analysis.findings import conclude
from evalferry.analysis.metric_selection import choose
from evalferry.analysis.request import Request
from evalferry.analysis.results import Comparison, Finding, Pair
from evalferry.analysis.samples import Samples
from evalferry.analysis.tables import Table
from evalferry.model.runs import Run
from evalferry.stats.contrasts import cochran, hotelling, mean_spread
from evalferry.stats.correction import p_from
from evalferry.stats.intervals import ALPHA, Interval
from evalferry.stats.ranks import mean_of


class Within(Struct, kw_only=True):
    """A run against its twin. `factors` are those that both have."""

    factors: dict[str, str]
    run: str
    twin: str
    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    p_adjusted: float | None
    finding: Finding


class Overall(Struct, kw_only=True):
    """The unweighted mean of the differences, which is a claim about these models only."""

    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    p_adjusted: float | None
    finding: Finding
    method: str
    bounds: list[float] | None


class Varies(Struct, frozen=True):
    """The test that the effect is the same in all. `p` is None where the data can't support it."""

    p: float | None = None
    method: str | None = None

    @property
    def is_shown(self) -> bool:
        return self.p is not None and self.p < ALPHA


class Effect(Struct, kw_only=True):
    """One value of a factor against the baseline's, in one metric. Only rates and means have an `overall`."""

    comparison: str
    metric: str
    factor: str
    baseline: str
    value: str
    within: list[Within]
    overall: Overall | None = None
    varies: Varies = Varies()


class Combined(NamedTuple):
    interval: Interval
    p: float
    method: str
    varies: Varies


def effects_of(tables: Sequence[Table], comparisons: Sequence[Comparison], request: Request) -> list[Effect]:
    by_name = {one.name: one for one in comparisons}
    return [
        effect
        for table in tables
        if table.twins and table.name in by_name
        for effect in _effects(table, by_name[table.name], request)
    ]


def _effects(table: Table, comparison: Comparison, request: Request) -> Iterator[Effect]:
    twins, runs = table.twins, {run.label: run for run in table.runs}
    assert twins is not None
    metrics, samples = choose(table, request).metrics, Samples(table)
    for name in dict.fromkeys([*comparison.columns, *(pair.metric for pair in comparison.pairs)]):
        by_value: dict[str, list[Pair]] = {}
        for pair in sorted((pair for pair in comparison.pairs if pair.metric == name), key=lambda pair: pair.b):
            by_value.setdefault(twins.values[pair.b], []).append(pair)
        estimator, means, effects = estimator_for(samples, metrics[name]), {}, {}
        for value, pairs in by_value.items():
            within = [_within(pair, twins.others[pair.b]) for pair in pairs]
            effects[value] = Effect(
                comparison=table.name,
                metric=name,
                factor=twins.factor,
                baseline=twins.baseline,
                value=value,
                within=within,
            )
            if isinstance(estimator, Shares) and all(pair.difference is not None for pair in pairs):
                means[value], effects[value].varies = _mean_pair(estimator, pairs, runs)
        conclude(means.values(), comparison.lower_is_better)
        for value, mean in means.items():
            effects[value].overall = Overall(**{key: getattr(mean, key) for key in Overall.__struct_fields__})
        yield from effects.values()


def _within(pair: Pair, factors: dict[str, str]) -> Within:
    numbers = {key: getattr(pair, key) for key in ("difference", "low", "high", "p", "p_adjusted", "finding")}
    return Within(factors=factors, run=pair.b, twin=pair.a, **numbers)


def _mean_pair(estimator: Shares, pairs: list[Pair], runs: dict[str, Run]) -> tuple[Pair, Varies]:
    """The mean of the pairs, as a pair whose p is not yet adjusted."""
    intervals = [Interval(pair.difference or 0, pair.low or 0, pair.high or 0) for pair in pairs]
    if len(pairs) == 1:
        found = Combined(intervals[0], 1.0 if pairs[0].p is None else pairs[0].p, pairs[0].method, Varies())
    else:
        found = combined(estimator, [(runs[pair.a], runs[pair.b]) for pair in pairs], intervals)
    value, low, high = found.interval
    mean = Pair("", "", pairs[0].metric, value, low, high, p=found.p, method=found.method, shared=pairs[0].shared)
    if all(pair.bounds for pair in pairs):
        mean.bounds = [
            math.fsum(side) / len(pairs) for side in zip(*(pair.bounds or () for pair in pairs), strict=True)
        ]
    mean.finding = width_finding(
        estimator, found.interval, testable=any(pair.finding != "untestable" for pair in pairs)
    )
    # Where the unscored move a difference by more than its margin, a test of the scored alone would mislead.
    is_open = any(
        pair.bounds and 2 * (pair.bounds[1] - pair.bounds[0]) > one.high - one.low
        for pair, one in zip(pairs, intervals, strict=True)
    )
    return mean, Varies() if is_open else found.varies


def combined(estimator: Shares, twins: Sequence[tuple[Run, Run]], intervals: Sequence[Interval]) -> Combined:
    """Models that share their cases err together, so the jackknife leaves each case or cluster out of all at once.

    With few events it sees too little variation, so the interval is never narrower than for independent models.
    """
    apart = mean_of(intervals)
    spreads = [spread for pair in twins if (spread := estimator.difference_spread(*pair))]
    if len(spreads) < len(twins):  # sessions, which are each run's own
        p = cochran(intervals, [min(estimator.sample(run).size for run in pair) for pair in twins])
        return Combined(
            apart, p_from(apart), "mean of independent differences", Varies(p, None if p is None else "Cochran's Q")
        )
    spread, span = mean_spread(spreads), estimator.scale[1] - estimator.scale[0]
    interval = spread.around(apart.value).within(-span, span).hull(apart)
    p = hotelling([one.value for one in intervals], spreads)
    method = f"jackknife by {'case' if estimator.table.cluster is None else 'cluster'}"
    varies = Varies(p, None if p is None else "Hotelling's T-squared")
    return Combined(interval, max(spread.p(apart.value), p_from(apart)), method, varies)
