"""The mean over independent datasets, and the range of ranks that is consistent with such means."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from evalferry.stats.intervals import ALPHA, Interval, Z


def mean_if_errors_add_up(parts: Sequence[Interval]) -> Interval:
    """The unweighted mean, with the widest interval that any dependence between the parts can give."""
    return Interval(*(math.fsum(numbers) / len(parts) for numbers in zip(*parts, strict=True)))


def mean_of(parts: Sequence[Interval]) -> Interval:
    """The unweighted mean of independent estimates. Their margins add in quadrature."""
    value, lowest, highest = mean_if_errors_add_up(parts)
    below = math.hypot(*(part.value - part.low for part in parts)) / len(parts)
    above = math.hypot(*(part.high - part.value for part in parts)) / len(parts)
    # Each margin leans away from the scale's nearer end. In a mean those leanings add up, and the errors do not.
    margin = max(below, above)
    return Interval(value, max(value - margin, lowest), min(value + margin, highest))


def rank_range(leads: Sequence[Interval], slack: Sequence[tuple[float, float]]) -> tuple[int, int]:
    """The best and the worst rank of a model, from its lead over each of the others.

    The leads' intervals are widened to hold all at once (Bonferroni), and by the `slack` below and above each.
    """
    widening = NormalDist().inv_cdf(1 - ALPHA / 2 / max(len(leads), 1)) / Z
    ahead = behind = 0
    for lead, (below, above) in zip(leads, slack, strict=True):
        ahead += lead.value - widening * (lead.value - lead.low) - below > 0
        behind += lead.value + widening * (lead.high - lead.value) + above < 0
    return 1 + behind, 1 + len(leads) - ahead
