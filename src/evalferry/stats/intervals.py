"""95% intervals for proportions, and for differences between them."""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evalferry.stats.classification import Floats

ALPHA = 0.05
Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Interval(NamedTuple):
    value: float
    low: float
    high: float

    def hull(self, other: "Interval") -> "Interval":
        """This value, with limits widened to cover the other interval too."""
        return Interval(self.value, min(self.low, other.low), max(self.high, other.high))

    def within(self, lowest: float, highest: float) -> "Interval":
        return Interval(self.value, max(self.low, lowest), min(self.high, highest))


@lru_cache(maxsize=1 << 10)
def student(freedom: float) -> float:
    """Student's t quantile for a 95% interval, which replaces Z when the variance is estimated."""
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - ALPHA / 2))


class Rate(NamedTuple):
    """A proportion with its effective sample size."""

    value: float
    size: float

    def limits(self) -> tuple[float, float]:
        """Wilson's score interval."""
        spread = Z * math.sqrt(self.value * (1 - self.value) / self.size + (Z / (2 * self.size)) ** 2)
        centre, scale = self.value + Z**2 / (2 * self.size), 1 + Z**2 / self.size
        return (centre - spread) / scale if self.value > 0 else 0.0, (
            centre + spread
        ) / scale if self.value < 1 else 1.0

    def estimate(self) -> Interval:
        return Interval(self.value, *self.limits())


@lru_cache(maxsize=1 << 12, typed=True)
def wilson(events: int, size: int) -> Interval:
    """Wilson's interval for a proportion. Assumes independent items, and at least one."""
    return Rate(events / size, size).estimate()


def clustered_rate(case_means: Floats, attempts: int) -> Rate:
    """The mean over cases, each weighing the same, on Korn and Graubard's effective sample size.

    That size lies between the number of cases (attempts always agree) and of attempts (they are independent). Where the
    spread between cases cannot be estimated, it is the number of cases.
    """
    cases, mean = len(case_means), float(case_means.mean())
    variance = float(case_means.var(ddof=1)) / cases if cases > 1 else 0.0
    if attempts == cases or variance < 1e-20:
        return Rate(mean, cases)
    size = min(mean * (1 - mean) / variance, attempts) * (Z / student(cases - 1)) ** 2
    return Rate(mean, max(size, cases))


def difference(a: Interval, b: Interval, correlation: float = 0.0) -> Interval:
    """b minus a, by Newcombe's square-and-add of the two intervals."""
    value = b.value - a.value
    below = _joint_margin(b.value - b.low, a.high - a.value, correlation)
    above = _joint_margin(b.high - b.value, a.value - a.low, correlation)
    return Interval(value, value - below, value + above)


def _joint_margin(one: float, other: float, correlation: float) -> float:
    return math.sqrt(max(0.0, one**2 - 2 * correlation * one * other + other**2))


def paired_difference(both: int, only_a: int, only_b: int, neither: int) -> Interval:
    """Newcombe's method 10 for paired proportions, with its continuity-corrected correlation."""
    size = both + only_a + only_b + neither
    margins = math.sqrt((both + only_a) * (only_b + neither) * (both + only_b) * (only_a + neither))
    agreement: float = both * neither - only_a * only_b
    if agreement > 0:
        agreement = max(agreement - size / 2, 0)
    a, b = wilson(both + only_a, size), wilson(both + only_b, size)
    return difference(a, b, agreement / margins if margins else 0.0)


def clustered_difference(means_a: Floats, attempts_a: int, means_b: Floats, attempts_b: int) -> Interval:
    """The interval of a paired difference in rates, where cases have several attempts.

    It is Newcombe's, on effective sample sizes. With few cases, the correlation of their means is shrunk.
    """
    a, b = clustered_rate(means_a, attempts_a), clustered_rate(means_b, attempts_b)
    return difference(a.estimate(), b.estimate(), cautious_correlation(means_a, means_b))


def cautious_correlation(a: Floats, b: Floats) -> float:
    """The correlation of paired values, shrunk if the pairs are few, since a positive one narrows an interval."""
    if len(a) < 2 or a.std() <= 1e-10 or b.std() <= 1e-10:
        return 0.0
    correlation = float(np.corrcoef(a, b)[0, 1])
    return max(0.0, correlation - 2 / len(a)) if correlation > 0 else correlation
