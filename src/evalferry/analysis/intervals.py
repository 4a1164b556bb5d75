"""95% intervals for proportions, and for differences between them."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evalferry.analysis.figures import ALPHA, Estimate
from evalferry.classification import Floats

Z = NormalDist().inv_cdf(1 - ALPHA / 2)


class Rate(NamedTuple):
    """A proportion, and the number of independent observations that it is worth."""

    value: float
    size: float

    def limits(self) -> tuple[float, float]:
        """Wilson's score interval."""
        spread = Z * math.sqrt(self.value * (1 - self.value) / self.size + (Z / (2 * self.size)) ** 2)
        centre, scale = self.value + Z**2 / (2 * self.size), 1 + Z**2 / self.size
        return (centre - spread) / scale if self.value > 0 else 0.0, (
            centre + spread
        ) / scale if self.value < 1 else 1.0

    def estimate(self) -> Estimate:
        return Estimate(self.value, *self.limits())


class Stratum(NamedTuple):
    """One task: each run's flagged and scored sessions."""

    events_a: int
    size_a: int
    events_b: int
    size_b: int


def wilson(events: int, size: int) -> Estimate:
    """Assumes independent items. Undefined without any."""
    return Rate(events / size, size).estimate() if size else Estimate()


def clustered_rate(case_means: Floats, attempts: int) -> Rate:
    """The mean over cases, each weighing the same, on Korn and Graubard's effective sample size.

    That size lies between the number of cases (attempts always agree) and of attempts (they are independent). Where the
    spread between cases cannot be estimated, it is the number of cases.
    """
    cases, mean = len(case_means), float(case_means.mean())
    variance = float(case_means.var(ddof=1)) / cases if cases > 1 else 0.0
    if attempts == cases or variance < 1e-20:
        return Rate(mean, cases)
    from scipy.special import stdtrit

    size = min(mean * (1 - mean) / variance, attempts) * (Z / float(stdtrit(cases - 1, 1 - ALPHA / 2))) ** 2
    return Rate(mean, max(size, cases))


def difference(a: Rate, b: Rate, correlation: float = 0.0) -> Estimate:
    """b minus a, by Newcombe's square-and-add of the two Wilson intervals."""

    def margin(one: float, other: float) -> float:
        return math.sqrt(max(0.0, one**2 - 2 * correlation * one * other + other**2))

    (low_a, high_a), (low_b, high_b), value = a.limits(), b.limits(), b.value - a.value
    return Estimate(
        value, value - margin(b.value - low_b, high_a - a.value), value + margin(high_b - b.value, a.value - low_a)
    )


def paired_difference(both: int, only_a: int, only_b: int, neither: int) -> Estimate:
    """Newcombe's method 10 for paired proportions, with its continuity-corrected correlation."""
    size = both + only_a + only_b + neither
    margins = math.sqrt((both + only_a) * (only_b + neither) * (both + only_b) * (only_a + neither))
    agreement: float = both * neither - only_a * only_b
    if agreement > 0:
        agreement = max(agreement - size / 2, 0)
    a, b = Rate((both + only_a) / size, size), Rate((both + only_b) / size, size)
    return difference(a, b, agreement / margins if margins else 0.0)


def clustered_difference(means_a: Floats, attempts_a: int, means_b: Floats, attempts_b: int) -> Estimate:
    """As for paired proportions, on effective sizes, with the correlation of the case means shrunk where few."""
    correlation = 0.0
    if means_a.std() > 1e-10 and means_b.std() > 1e-10:
        correlation = float(np.corrcoef(means_a, means_b)[0, 1])
        if correlation > 0:
            correlation = max(0.0, correlation - 2 / len(means_a))
    return difference(clustered_rate(means_a, attempts_a), clustered_rate(means_b, attempts_b), correlation)


def stratified_difference(strata: Sequence[Stratum]) -> Estimate:
    """The Mantel-Haenszel difference, with Newcombe's interval on the weighted rates, which never has zero width."""
    events_a, size_a, events_b, size_b = np.array(strata, dtype=np.float64).T
    weights = size_a * size_b / (size_a + size_b)

    def weighted(events: Floats, size: Floats) -> Rate:
        mean = float(np.average(events / size, weights=weights))
        return Rate(min(mean, 1.0), float(weights.sum() ** 2 / np.sum(weights**2 / size)))

    return difference(weighted(events_a, size_a), weighted(events_b, size_b))
