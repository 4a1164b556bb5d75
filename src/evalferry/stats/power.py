"""How many items a test needs to show a difference."""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np

from evalferry.stats.classification import Ints
from evalferry.stats.intervals import ALPHA

_NORMAL = NormalDist()
_MOST_EXACT = 5000  # past so many items, the exact tests' power is the corrected normal one to within 0.2 points
MOST_ITEMS = 10**9


def normal_power(difference: float, error: float, step: float = 0.0, alpha: float = ALPHA) -> float:
    """A test's power by the normal approximation. `step` is the continuity correction that mimics an exact test."""
    if not error:
        return float(abs(difference) > step)
    return _NORMAL.cdf((abs(difference) - step) / error - _NORMAL.inv_cdf(1 - alpha / 2))


def rough_size(difference: float, variance: float, power: float = 0.8) -> int:
    """Items in each run, by the normal approximation with a continuity correction. `variance` is that of one item."""
    plain = ((_NORMAL.inv_cdf(1 - ALPHA / 2) + _NORMAL.inv_cdf(power)) / difference) ** 2 * variance
    return math.ceil(plain + 2 / abs(difference))


def t_power(difference: float, variance: float, size: int, alpha: float = ALPHA) -> float:
    """The power of a t-test on `size` differences with this variance."""
    from scipy.special import stdtr, stdtrit

    if 0.5 ** (size - 1) >= alpha:
        return 0.0
    shift = abs(difference) / math.sqrt(variance / size) if variance else math.inf
    return float(stdtr(size - 1, shift - stdtrit(size - 1, 1 - alpha / 2)))


def _likely(size: int, rate: float) -> Ints:
    reach = 7 * math.sqrt(size * rate * (1 - rate)) + 7
    return np.arange(max(0, int(size * rate - reach)), min(size, int(size * rate + reach)) + 1)


def fisher_power(size: int, rate_a: float, rate_b: float, alpha: float = ALPHA) -> float:
    """The power of Fisher's exact test with `size` items in each run, counting only findings in the right direction."""
    from scipy.special import gammaln, xlog1py, xlogy

    low, high = sorted((rate_a, rate_b))
    if size > _MOST_EXACT:
        return normal_power(high - low, math.sqrt((low * (1 - low) + high * (1 - high)) / size), 1 / size, alpha)
    counts = np.arange(size + 1)
    ways = gammaln(size + 1) - gammaln(counts + 1) - gammaln(size - counts + 1)
    chance_a, chance_b = (np.exp(ways + xlogy(counts, rate) + xlog1py(size - counts, -rate)) for rate in (low, high))
    in_a, in_b = _likely(size, low), _likely(size, high)
    totals = np.arange(in_a[0] + in_b[0], in_a[-1] + in_b[-1] + 1)[:, None]
    reach = int(abs(high - low) * size / 2 + 6 * math.sqrt(size)) + 6
    of_a = totals // 2 + np.arange(-reach, reach + 1)
    possible = (of_a >= 0) & (of_a <= size) & (totals - of_a >= 0) & (totals - of_a <= size)
    of_a, of_b = of_a.clip(0, size), (totals - of_a).clip(0, size)
    logs = np.where(possible, ways[of_a] + ways[of_b], -np.inf)
    null = np.exp(logs - logs.max(axis=1, keepdims=True))
    rejected = possible & (2 * np.cumsum(null, axis=1) / null.sum(axis=1, keepdims=True) < alpha)
    return float((chance_a[of_a] * chance_b[of_b])[rejected].sum())


def mcnemar_power(size: int, discordant: float, difference: float, alpha: float = ALPHA) -> float:
    """The power of the exact McNemar test, where the share `discordant` of the `size` pairs disagree."""
    from scipy.stats import binom

    difference = abs(difference)
    if size > _MOST_EXACT:
        return normal_power(difference, math.sqrt((discordant - difference**2) / size), 1 / size, alpha)
    moved = _likely(size, discordant)
    critical = binom.ppf(alpha / 2, moved, 0.5) - 1
    against = max(0.0, (discordant - difference) / (2 * discordant))
    return float(binom.pmf(moved, size, discordant) @ binom.cdf(critical, moved, against))


def smallest_size(power_at: Callable[[int], float], power: float) -> int | None:
    """The sample size that reaches this power, found by bisection.

    An exact test's power does not rise steadily, so a slightly smaller size may reach it too.
    """
    low, high = 1, 2
    while power_at(high) < power:
        low, high = high, 2 * high
        if high > MOST_ITEMS:
            return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if power_at(middle) >= power else (middle, high)
    return high


def smallest_difference(power_of: Callable[[float], float], largest: float, power: float) -> float | None:
    """The smallest difference that is detected with this power; None if not even the `largest` is."""
    if largest <= 0 or power_of(largest) < power:
        return None
    low, high = 0.0, largest
    while high - low > 1e-3 * high and high > 1e-9 * largest:
        middle = (low + high) / 2
        low, high = (low, middle) if power_of(middle) >= power else (middle, high)
    return high
