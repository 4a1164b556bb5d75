"""Two-sided significance tests for paired runs, and Holm's correction for multiple tests."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache, lru_cache
from itertools import accumulate

import numpy as np

from evalferry.stats.classification import Floats, Ints

_EXACT_WORK = 2e8
_COUNTED = 1000  # up to so many discordant items, counting is quicker than importing SciPy
_ENUMERATED = 30
_FINEST_LATTICE = 10**6


@lru_cache(maxsize=1 << 12)
def mcnemar(only_a: int, only_b: int) -> float:
    """The p-value of McNemar's exact test; 1 if no item is discordant."""
    fewer, size = min(only_a, only_b), only_a + only_b
    if only_a == only_b:
        return 1.0
    if size <= _COUNTED:
        return min(1.0, 2 * _lower_tail(size)[fewer])
    from scipy.special import bdtr

    return min(1.0, 2 * float(bdtr(fewer, size, 0.5)))


@cache
def _lower_tail(tosses: int) -> list[float]:
    """The chance of at most 0, 1, ... heads, up to half of the tosses."""
    ways = accumulate(range(tosses // 2), lambda ways, heads: ways * (tosses - heads) // (heads + 1), initial=1)
    outcomes = 1 << tosses
    return [total / outcomes for total in accumulate(ways)]


def sign_flip(differences: Floats) -> float:
    """The p-value of the sign-flip permutation test.

    Assumes that each case's difference is as likely to have either sign.

    Exact for up to 30 cases that differ, and for many more whose differences are simple fractions; otherwise the paired
    t-test, which it approaches.
    """
    scale = float(np.abs(differences).max(initial=0))
    moved = differences[np.abs(differences) > 1e-12 * scale]
    if abs(moved.sum()) <= 1e-9 * scale:
        return 1.0
    if len(moved) <= _ENUMERATED:
        return _by_enumeration(moved / scale)
    steps = _as_whole_numbers(moved)
    if steps is not None and len(steps) * float(np.abs(steps).sum()) <= _EXACT_WORK:
        return _on_lattice(steps)
    error = float((differences / scale).std(ddof=1)) / math.sqrt(len(differences))
    return max(t_test(float(differences.mean()) / scale, error, len(differences) - 1), 0.5 ** (len(moved) - 1))


def t_test(value: float, error: float, freedom: float) -> float:
    from scipy.special import stdtr

    if not value or freedom <= 0:
        return 1.0
    return 2 * float(stdtr(freedom, -abs(value) / error)) if error else 0.0


def _by_enumeration(moved: Floats) -> float:
    def signed_sums(some: Floats) -> Floats:
        sums = np.zeros(1)
        for one in some:
            sums = np.concatenate([sums - one, sums + one])
        return np.sort(sums)

    first, second = signed_sums(moved[::2]), signed_sums(moved[1::2])
    reached = len(second) - np.searchsorted(second, abs(moved.sum()) - 1e-10 - first)
    return min(1.0, 2 * float(reached.sum()) / 2 ** len(moved))


def _as_whole_numbers(moved: Floats) -> Ints | None:
    lattice = 1
    for size in np.unique(np.abs(moved).round(12)).tolist():
        fraction = Fraction(size).limit_denominator(10_000)
        lattice = math.lcm(lattice, fraction.denominator)
        if not fraction or abs(fraction - size) > 1e-11 or lattice * max(size, 1) > _FINEST_LATTICE:
            return None
    steps = np.rint(moved * lattice).astype(np.int64)
    return np.asarray(steps // np.gcd.reduce(steps))


def _on_lattice(steps: Ints) -> float:
    smaller_side = int(min(steps[steps > 0].sum(), -steps[steps < 0].sum()))
    chances = np.zeros(smaller_side + 1)
    chances[0] = 1.0
    for size in np.abs(steps).tolist():
        chances[size:] += chances[: max(0, len(chances) - size)].copy()
        chances *= 0.5
    return min(1.0, 2 * float(chances.sum()))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, which control the family-wise error rate under any dependence between the tests."""
    adjusted, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = adjusted[index] = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
