"""What the user asks of a comparison."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from evalferry.diagnostics import show, usage_error
from evalferry.metricnames import TITLES
from evalferry.options import check_choice, finite

By = Literal["engine", "model"]
UNSCORED = "unscored"


@dataclass
class Request:
    baseline: str | None = None
    by: By | None = None
    slice: str | None = None
    threshold: float | None = None
    at_fpr: float | None = None
    metrics: list[str] = field(default_factory=list)
    together: bool = False
    min: Mapping[str, float] = field(default_factory=dict)
    max: Mapping[str, float] = field(default_factory=dict)
    fail_on_regression: bool = False

    def __post_init__(self) -> None:
        if self.by is not None:
            check_choice("by", self.by, By)
        if self.threshold is not None:
            self.threshold = finite("the threshold", self.threshold)
        if self.at_fpr is not None and not 0 <= finite("--at-fpr", self.at_fpr) < 1:
            raise usage_error(f"--at-fpr is {self.at_fpr}; expected a rate from 0 to below 1, such as 0.01")
        for name in (*self.metrics, *self.min, *(self.max.keys() - {UNSCORED})):
            if name not in TITLES:
                raise usage_error(f"there is no metric {show(name)}; there are {', '.join(TITLES)}")
            if name == "recall_at_fpr" and self.at_fpr is None:
                raise usage_error("recall_at_fpr needs --at-fpr RATE")
        for name, bound in (*self.min.items(), *self.max.items()):
            lowest, highest = (0, float("inf")) if name == UNSCORED else (-1 if name == "mcc" else 0, 1)
            if not lowest <= finite(f"the bound for {name}", bound) <= highest:
                raise usage_error(f"the bound for {name} is {bound:g}; expected a number from {lowest} to {highest}")
        if self.fail_on_regression and self.baseline is None:
            raise usage_error("--fail-on-regression needs --baseline LABEL")
        if self.together and self.slice:
            raise usage_error("--slice cannot be used with --together, whose runs need share no keys")
