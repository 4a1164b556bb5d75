"""What the user asks of a comparison. Whatever is impossible is refused here, before any work."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from evalferry.diagnostics import show, usage_error
from evalferry.model.metrics import Metric, listed_names, metric_named
from evalferry.options import finite

UNSCORED = "unscored"
EVERY_MODEL = "*"


def by_model(threshold: float | Mapping[str, float] | None) -> Mapping[str, float]:
    return threshold if isinstance(threshold, Mapping) else {} if threshold is None else {EVERY_MODEL: threshold}


@dataclass(kw_only=True)
class Request:
    """`thresholds` is keyed by label, or by EVERY_MODEL."""

    baseline: str | None = None
    by: str | None = None
    slices: list[str] = field(default_factory=list)
    cluster: str | None = None
    thresholds: Mapping[str, float] = field(default_factory=dict)
    at_fpr: list[float] = field(default_factory=list)
    metrics: list[str] = field(default_factory=list)
    together: bool = False
    min: Mapping[str, float] = field(default_factory=dict)
    max: Mapping[str, float] = field(default_factory=dict)
    tolerance: Mapping[str, float] = field(default_factory=dict)
    fail_on_regression: bool = False
    gate_slices: bool = False

    def __post_init__(self) -> None:
        self.thresholds = {label: finite("the threshold", value) for label, value in self.thresholds.items()}
        self.slices = list(dict.fromkeys(self.slices))
        self.at_fpr = list(dict.fromkeys(finite("--at-fpr", rate) for rate in self.at_fpr))
        for rate in self.at_fpr:
            if not 0 <= rate < 1:
                raise usage_error(f"--at-fpr is {rate}; expected a rate from 0 to below 1, such as 0.01")
        self.metrics = list(dict.fromkeys(self._metric(name).name for name in self.metrics))
        self.min = dict(self._bound(name, bound) for name, bound in self.min.items())
        self.max = dict(self._bound(name, bound, name == UNSCORED) for name, bound in self.max.items())
        self.tolerance = dict(self._tolerance(name, loss) for name, loss in self.tolerance.items())
        for flag, is_asked in (("--fail-on-regression", self.fail_on_regression), ("--tolerance", self.tolerance)):
            if is_asked and self.baseline is None:
                raise usage_error(f"{flag} needs --baseline LABEL")
        if self.gate_slices and not (self.slices and self.gated):
            raise usage_error("--gate-slices needs --slice KEY, and a gate such as --min")
        if self.together and self.slices:
            raise usage_error("--slice cannot be used with --together, whose runs need share no keys")

    @property
    def gated(self) -> bool:
        return bool(self.min or self.max or self.tolerance or self.fail_on_regression)

    @property
    def asked(self) -> list[str]:
        """Every metric that an option names."""
        return [
            name for name in dict.fromkeys([*self.metrics, *self.min, *self.max, *self.tolerance]) if name != UNSCORED
        ]

    @property
    def at_fpr_metrics(self) -> dict[str, float]:
        """The first rate's metric has the plain name."""
        return {f"recall_at_fpr:{rate:g}" if place else "recall_at_fpr": rate for place, rate in enumerate(self.at_fpr)}

    def _metric(self, name: str) -> Metric:
        metric = metric_named(name) if isinstance(name, str) else None
        if metric is None:
            raise usage_error(f"there is no metric {show(name)}; there are {listed_names()}")
        if metric.method != "operating point":
            return metric
        for own, rate in self.at_fpr_metrics.items():
            if metric.level in (None, rate):
                return metric_named(own) or metric
        raise usage_error(f"{name} needs --at-fpr {'RATE' if metric.level is None else metric.level}")

    def _bound(self, name: str, bound: float, is_count: bool = False) -> tuple[str, float]:
        metric = None if is_count else self._metric(name)
        lowest, highest = metric.bounds if metric else (0, math.inf)
        if not lowest <= finite(f"the bound for {name}", bound) <= highest:
            raise usage_error(f"the bound for {name} is {bound:g}; expected a number from {lowest} to {highest}")
        return metric.name if metric else name, float(bound)

    def _tolerance(self, name: str, loss: float) -> tuple[str, float]:
        metric = self._metric(name)
        if metric.method in ("calibration", "latency"):
            raise usage_error(f"--tolerance: differences in {metric.title} have no interval; use --max")
        span = metric.bounds[1] - metric.bounds[0]
        if not 0 <= finite(f"the tolerance for {name}", loss) < span:
            most = "" if math.isinf(span) else f" to below {span:g}"
            raise usage_error(f"the tolerance for {name} is {loss:g}; expected a loss from 0{most}, such as 0.02")
        return metric.name, float(loss)
