"""A judge's rate, corrected with people's labels on a sample that is stratified by the judge's verdict."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from evalferry.stats.bootstrap import SEED, around
from evalferry.stats.classification import Floats
from evalferry.stats.intervals import Interval, Z

_DRAWS = 10_000
_JEFFREYS = 0.5


class Layer(NamedTuple):
    """One stratum: the `size` items with the same verdict.

    People have labelled `labelled` of them, and said of `yes` of those that they should be flagged.
    """

    size: float
    labelled: float
    yes: float


def flag_rate(tp: Any, fn: Any, fp: Any, tn: Any) -> Any:
    return (tp + fn) / (tp + fn + fp + tn)


def kappa(tp: Any, fn: Any, fp: Any, tn: Any) -> Any:
    """Cohen's kappa."""
    return 2 * (tp * tn - fn * fp) / ((tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


class Agreement:
    """The confusion matrix of a judge against people, with Jeffreys posteriors for the strata and their shares."""

    def __init__(self, flagged: Layer, clear: Layer, seed: int = 0) -> None:
        # A layer without a label keeps the judge's word as its value, and its interval is the prior's.
        of_flagged = flagged.yes / flagged.labelled if flagged.labelled else 1.0
        of_clear = clear.yes / clear.labelled if clear.labelled else 0.0
        self.shares = of_clear, of_flagged
        self._cells = _cells(flagged.size / (flagged.size + clear.size), of_flagged, of_clear)
        chance = np.random.default_rng([SEED, seed])
        counts = [(flagged.size, clear.size), *((one.yes, max(0, one.labelled - one.yes)) for one in (flagged, clear))]
        self._draws = _cells(*(chance.beta(yes + _JEFFREYS, no + _JEFFREYS, _DRAWS) for yes, no in counts))

    def draws(self, formula: Callable[..., Any]) -> Floats:
        return np.asarray(formula(*self._draws))

    def interval(self, formula: Callable[..., Any]) -> Interval | None:
        """The posterior interval of a formula of tp, fn, fp and tn. None where it divides zero by zero."""
        with np.errstate(invalid="ignore"):
            value = float(formula(*np.array(self._cells)))
        return None if math.isnan(value) else around(value, self.draws(formula))


def _cells(flagged: Any, of_flagged: Any, of_clear: Any) -> tuple[Any, Any, Any, Any]:
    return flagged * of_flagged, (1 - flagged) * of_clear, flagged * (1 - of_flagged), (1 - flagged) * (1 - of_clear)


def p_from(interval: Interval) -> float:
    """A p-value that agrees with a 95% interval: it is below 0.05 exactly if the interval excludes zero."""
    margin = interval.value - interval.low if interval.value > 0 else interval.high - interval.value
    if not interval.value:
        return 1.0
    return math.erfc(Z * abs(interval.value) / margin / math.sqrt(2)) if margin > 0 else 0.0
