"""The result of a comparison. These fields are also the JSON that `compare --format json` prints."""

from typing import Literal

from msgspec import Struct

ALPHA = 0.05
Kind = Literal["guardrail", "rubric", "other", "together"]
Finding = Literal["better", "worse", "no detectable difference", "too few to tell", "untestable"]


class Estimate(Struct):
    """A value with its 95% interval. All are None where the metric is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None


class OperatingPoint(Struct):
    """`threshold` is None where every sample is flagged."""

    threshold: float | None
    fpr: float
    recall: float


class AtFpr(Struct):
    """The best point within the target rate; and the next one, if tied scores keep the model short of the target."""

    target: float
    reached: OperatingPoint
    beyond: OperatingPoint | None


class RunFigures(Struct):
    """`incomplete` marks a partial run of a suite of unknown size: more are unscored than can be counted."""

    label: str
    unit: str
    scored: int
    unscored: int
    metrics: dict[str, Estimate]
    counts: dict[str, int]
    threshold: float | None = None
    at_fpr: AtFpr | None = None
    incomplete: bool = False


class Pair(Struct):
    """`difference` is b minus a on the `shared` items, and `finding` is said of b.

    A pair is untestable if the items are so few that not even the most lopsided outcome would be significant.
    """

    a: str
    b: str
    metric: str
    difference: float | None
    low: float | None
    high: float | None
    p: float | None
    method: str
    shared: int
    p_adjusted: float | None = None
    finding: Finding = "untestable"


class Slice(Struct):
    key: str
    value: str
    runs: list[RunFigures]
    pairs: list[Pair]
    description: str | None = None


class Comparison(Struct):
    """Runs that can be set side by side. `defined` names the metrics that the data can have at all."""

    name: str
    kind: Kind
    unit: str
    headline: str
    columns: list[str]
    defined: list[str]
    lower_is_better: list[str]
    runs: list[RunFigures]
    pairs: list[Pair]
    size: int | None = None
    unsafe: int | None = None
    baseline: str | None = None
    slices: list[Slice] = []

    def ranked(self, runs: list[RunFigures], metric: str | None = None) -> list[RunFigures]:
        """Best first, by the headline unless told otherwise; runs without the metric come last."""
        name = metric or self.headline
        sign = 1 if name in self.lower_is_better else -1

        def rank(run: RunFigures) -> tuple[bool, float]:
            value = run.metrics.get(name, Estimate()).value
            return value is None, sign * (value or 0)

        return sorted(runs, key=rank)


class GateCheck(Struct):
    gate: str
    status: Literal["passed", "failed", "skipped"]
    reason: str
    comparison: str | None = None
    run: str | None = None
