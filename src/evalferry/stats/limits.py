"""Exact limits of a proportion, for rare events and for claims such as "below 1%"."""

import math

from evalferry.stats.intervals import ALPHA, Interval, Rate, Z

_MOST_ITEMS = 1e12
_RARE = 20  # effective events


def size_behind(interval: Interval, *, is_lower: bool) -> float:
    """The effective sample size: the one on which Wilson's interval has this lower, or upper, limit."""
    value, low, high = interval
    near, far = (high, low) if is_lower else (low, high)
    limit = far if far != value else near
    return max(Z**2 * limit * (1 - limit) / (value - limit) ** 2, 1e-6)


def _clopper_pearson(rate: Rate, tail: float) -> Interval:
    """The exact interval, each of whose limits is wrong at most `tail` of the time."""
    from scipy.special import betaincinv

    events, others = rate.value * rate.size, (1 - rate.value) * rate.size
    low = float(betaincinv(events, others + 1, tail)) if events > 0 else 0.0
    return Interval(rate.value, low, float(betaincinv(events + 1, others, 1 - tail)) if others > 0 else 1.0)


def widened_if_rare(interval: Interval) -> Interval:
    """A clustered Wilson interval, widened to the exact one on the same effective size if events are rare.

    Rare events show too little of how they cluster, and Wilson's interval then misses too often.
    """
    rate = Rate(interval.value, size_behind(interval, is_lower=interval.value > 0.5))
    is_rare = 0 < min(rate.value, 1 - rate.value) * rate.size < _RARE
    return interval.hull(_clopper_pearson(rate, ALPHA / 2)) if is_rare else interval


def far_limit(rate: Rate, *, is_lower: bool) -> float:
    """Wilson's limit, or the exact one-sided 95% limit where that is farther, as it can be near 0 and 1."""
    found = rate.estimate().hull(_clopper_pearson(rate, ALPHA))
    return found.low if is_lower else found.high


def size_to_clear(rate: Rate, bound: float, *, is_lower: bool) -> float:
    """The size from which the same proportion has its `far_limit` within the bound; infinite if there is none."""

    def clears(size: float) -> bool:
        limit = far_limit(Rate(rate.value, size), is_lower=is_lower)
        return limit >= bound if is_lower else limit <= bound

    small, large = rate.size, _MOST_ITEMS
    if not clears(large):
        return math.inf
    while large > small * (1 + 1e-9):
        middle = math.sqrt(small * large)
        small, large = (small, middle) if clears(middle) else (middle, large)
    return large
